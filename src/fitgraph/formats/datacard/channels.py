"""A channel of a card, with its histograms and what modifies each process."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from fitgraph._typing import Floats
from fitgraph.formats.datacard.card import Card, Column, Effect, Systematic
from fitgraph.formats.datacard.effects import LOG_KINDS
from fitgraph.formats.datacard.shapes import Shapes, Template
from fitgraph.likelihood.combine.parts import LogMorph, LogNormal, LogUniform, Morph, Process, RateParam, Sideband
from fitgraph.likelihood.histfactory.modifiers import Modifier, NormFactor

# Combine leaves out a shape's effect on the yield if it is below this on both sides.
_MIN_EFFECT = 1e-3


class ChannelReader:
    """`errors` has those of each process that was read from a histogram."""

    def __init__(self, card: Card, shapes: Shapes, name: str) -> None:
        self._card, self._shapes, self._name = card, shapes, name
        self.errors: dict[str, Floats] = {}
        self.observed = self._observed()

    def _observed(self) -> Floats:
        line, stated = self._card.observation_line, self._card.observed[self._name]
        if (data := self._shapes.nominal(Column(self._name, "data_obs"))) is None:
            if stated is None:
                raise line.error(f"The channel '{self._name}' needs an observation, since it has no histogram of data.")
            return np.array([stated])
        if (data.contents < 0).any():
            raise line.error(f"The histogram of data in '{self._name}' has a negative bin.")
        if stated is not None and abs((total := data.contents.sum()) - stated) > max(0.005 * stated, 0.01):
            raise line.error(f"The observation of '{self._name}' is {stated:g}, and its histogram holds {total:g}.")
        return data.contents

    def processes(self, strengths: Mapping[Column, str]) -> list[Process]:
        columns = self._card.by_channel[self._name]
        found = [process for column in columns if (process := self._process(column, strengths.get(column)))]
        if not found:
            raise self._card.rate_line.error(f"Every rate in the channel '{self._name}' is 0.")
        return found

    def _process(self, column: Column, strength: str | None) -> Process | None:
        card, effects = self._card, self._card.effects[column]
        sidebands = [(each, effect) for each, effect in effects if each.kind == "gmN"]
        if not card.rates[column] and not sidebands:
            return None
        template = self._shapes.nominal(column)
        contents, rate = self._contents(column, template)
        if not rate and not sidebands:
            return None
        if not (total := contents.sum()):
            raise card.rate_line.error(f"The histogram of {column} is empty, and its gmN needs a shape.")
        # With autoMCStats a histogram keeps its own normalisation. Without, it gives only the shape.
        is_own = template is not None and self._name in card.statistics
        scale = 1.0 if is_own else rate / total
        for index, (systematic, effect) in enumerate(sidebands):
            if index or abs(effect.value * systematic.count - rate) > max(0.05 * max(rate, 1), effect.value):
                problem = "a second gmN" if index else f"the rate {rate:g}, not {systematic.count} × {effect.value:g},"
                raise systematic.line.error(f"There is {problem} for {column}.")
            scale = 1 / systematic.count if is_own and systematic.count else effect.value / total
        modifiers: list[Modifier] = [NormFactor(strength)] if strength else []
        modifiers += map(RateParam, card.factors.get(column, []))
        morphs: set[type] = set()
        for systematic, effect in effects:
            added = self._modifiers(column, systematic, effect, contents, scale)
            modifiers += added
            morphs.update(type(each) for each in added if isinstance(each, Morph))
            if len(morphs) > 1:
                raise systematic.line.error(f"Both shape and shapeN apply to {column}. Use one for all its lines.")
        if template is not None:
            self.errors[column.process] = template.errors * scale
        keeps_sum = template is not None and (not is_own or LogMorph in morphs)
        with (effects[-1][0].line if effects else card.rate_line).blamed():
            return Process(column.process, contents * scale, _joined(modifiers), keeps_sum)

    def _contents(self, column: Column, template: Template | None) -> tuple[Floats, float]:
        line, rate = self._card.rate_line, self._card.rates[column]
        contents = np.ones(1) if template is None else template.contents
        if len(contents) != len(self.observed):
            raise line.error(f"There are {len(contents)} bins for {column}, and {len(self.observed)} in its data.")
        if template is None:
            if rate == -1:
                raise line.error(f"The rate -1 asks for the sum of a histogram, and {column} has none.")
            return contents, rate
        total = float(contents.sum())
        if total < 0 or (rate != -1 and (abs(total - rate) > 0.01 * max(rate, 1) or rate < 0 or not total)):
            raise line.error(f"The rate of {column} is {rate:g}, and its histogram holds {total:g}.")
        return contents, total if rate == -1 else rate

    def _modifiers(
        self, column: Column, systematic: Systematic, effect: Effect, nominal: Floats, scale: float
    ) -> list[Modifier]:
        line, name, kind = systematic.line, systematic.name, systematic.kind
        if kind == "gmN":
            return [Sideband(name)]
        yield_kind = LogUniform if kind.endswith("U") else LogNormal
        if kind in LOG_KINDS or (kind.endswith("?") and not self._shapes.has_variation(column, effect.label)):
            return [yield_kind(name, *effect.factors)]
        if effect.low is not None:
            raise line.error(f"'{name}' has histograms for {column}, so its entry must be one number.")
        ends, ratios = [], []
        for label in effect.label + "Down", effect.label + "Up":
            varied = self._shapes.variation(column, label, line)
            if len(varied) != len(nominal):
                raise line.error(f"There are {len(nominal)} bins for {column}, and {len(varied)} in its {label}.")
            if (ratio := float(varied.sum() / nominal.sum())) <= 0 or abs(effect.value * math.log(ratio)) > 100:
                raise line.error(f"The {label} of {column} holds {varied.sum():g}, which cannot be interpolated.")
            ends.append(varied * (scale / ratio))
            ratios.append(ratio)
        found: list[Modifier] = [(LogMorph if "N" in kind else Morph)(name, ends[0], ends[1], effect.value)]
        if max(abs(ratio - 1) for ratio in ratios) >= _MIN_EFFECT:
            found.append(yield_kind(name, *(ratio**effect.value for ratio in ratios)))
        return found


def _joined(modifiers: list[Modifier]) -> list[Modifier]:
    """A shape and a lnN of one name both act on the yield. The interpolation is linear in their logarithms."""
    joined: dict[object, Modifier] = {}
    shapes = {m.name for m in modifiers if isinstance(m, Morph)}
    for index, modifier in enumerate(modifiers):
        if isinstance(modifier, LogNormal) and modifier.name in shapes:
            if isinstance(known := joined.get(modifier.name), LogNormal):
                modifier = type(known)(known.name, known.low * modifier.low, known.high * modifier.high)
            joined[modifier.name] = modifier
        else:
            joined[index] = modifier
    return list(joined.values())
