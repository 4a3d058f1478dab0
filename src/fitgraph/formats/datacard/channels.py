"""A channel of a card, with its histograms and what modifies each process."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from fitgraph._typing import Floats
from fitgraph.formats.datacard.card import Card, Column, Effect, Systematic
from fitgraph.formats.datacard.densities import shares_of, with_variations
from fitgraph.formats.datacard.effects import LINEAR_KINDS, LOG_KINDS
from fitgraph.formats.datacard.shapes import Shapes, Template
from fitgraph.likelihood.combine.parts import LogMorph, LogNormal, LogUniform, Morph, Process, RateParam, Sideband
from fitgraph.likelihood.histfactory.axes import axis_with, flattened
from fitgraph.likelihood.histfactory.modifiers import Bins, Modifier, NormFactor

# Combine leaves out a shape's effect on the yield if it is below this on both sides.
_MIN_EFFECT = 1e-3


class ChannelReader:
    """`errors` has those of each process that was read from a histogram. `is_binned` is whether tables can hold it."""

    def __init__(self, card: Card, shapes: Shapes, name: str) -> None:
        self._card, self._shapes, self.name = card, shapes, name
        self.errors: dict[str, Floats] = {}
        self.data = shapes.nominal(Column(name, "data_obs"))
        self.observed = self._observed()
        is_used = (
            c for c in card.by_channel[name] if card.rates[c] or any(s.kind == "gmN" for s, _ in card.effects[c])
        )
        self._templates = {column: shapes.nominal(column) for column in is_used}
        self.is_binned = not (self.data and self.data.data) or all(map(self._has_same_bins, self._templates.values()))
        self._morphs_yield = name in card.statistics and card.statistics[name].morphs_yield
        self.shapes: dict[str, Template] = {}

    def _has_same_bins(self, shape: Template | None) -> bool:
        own, edges = shape and shape.edges, self.data and self.data.edges
        if (
            not own
            or not edges
            or not shape
            or (sorted(own) != sorted(edges) if shape.is_parametric else list(own) != list(edges))
        ):
            return False
        return all(
            len(own[k]) == len(each) and abs(own[k] - each).max() < 1e-6 * np.ptp(each) for k, each in edges.items()
        )

    def _observed(self) -> Floats:
        line, stated = self._card.observation_line, self._card.observed[self.name]
        if self.data is None:
            if stated is None:
                raise line.error(f"The channel '{self.name}' needs an observation, since it has no histogram of data.")
            return np.array([stated])
        if self.data.density:
            raise line.error(f"The data of '{self.name}' are a density.")
        if ((contents := self.data.contents()) < 0).any():
            raise line.error(f"The histogram of data in '{self.name}' has a negative bin.")
        if stated is not None and abs((total := contents.sum()) - stated) > max(0.005 * stated, 0.01):
            raise line.error(f"The observation of '{self.name}' is {stated:g}, and its histogram holds {total:g}.")
        return contents

    def histogram(self) -> Bins:
        """The observed counts, on the axes of the data's histogram. A process's may have the titles that it lacks."""
        if self.data is None or not (self.data.edges or self.data.axes):
            return self.observed
        axes = [axis_with(edges, name) for name, edges in (self.data.edges or {}).items()]
        others = [each.axes for each in self._templates.values() if each and len(each.axes) == len(self.data.axes)]
        for own, *alike in zip(self.data.axes, *others, strict=True):
            axes.append(axis_with(own.edges, title=next(filter(None, (each.title for each in (own, *alike))), "")))
        return flattened(self.observed.tolist(), axes)

    def processes(self, strengths: Mapping[Column, str]) -> list[Process]:
        found = [process for column in self._templates if (process := self._process(column, strengths.get(column)))]
        if not found:
            raise self._card.rate_line.error(f"Every rate in the channel '{self.name}' is 0.")
        return found

    def _process(self, column: Column, strength: str | None) -> Process | None:
        card, effects, template = self._card, self._card.effects[column], self._templates[column]
        sidebands = [(each, effect) for each, effect in effects if each.kind == "gmN"]
        contents, rate = self._contents(column, template)
        if not rate and not sidebands:
            return None
        if not (total := contents.sum()):
            raise card.rate_line.error(f"The histogram of {column} is empty, and its gmN needs a shape.")
        # With autoMCStats a histogram keeps its own normalisation. Without, it gives only the shape.
        is_own = template is not None and template.errors is not None and self.name in card.statistics
        scale = 1.0 if is_own else rate / total
        for index, (systematic, effect) in enumerate(sidebands):
            if index or abs(effect.value * systematic.count - rate) > max(0.05 * max(rate, 1), effect.value):
                problem = "a second gmN" if index else f"the rate {rate:g}, not {systematic.count} × {effect.value:g},"
                raise systematic.line.error(f"There is {problem} for {column}.")
            scale = 1 / systematic.count if is_own and systematic.count else effect.value / total
        modifiers: list[Modifier] = [NormFactor(strength)] if strength else []
        modifiers += map(
            RateParam, [*card.factors.get(column, []), *([template.norm] if template and template.norm else [])]
        )
        morphs: set[type] = set()
        for systematic, effect in effects:
            added = self._modifiers(column, systematic, effect, template, scale)
            modifiers += added
            morphs.update(type(each) for each in added if isinstance(each, Morph))
            if len(morphs) > 1:
                raise systematic.line.error(f"Both shape and shapeN apply to {column}. Use one for all its lines.")
        keeps_sum = template is not None and (not is_own or LogMorph in morphs)
        with (effects[-1][0].line if effects else card.rate_line).blamed():
            if template is not None:
                self.shapes[column.process] = template
                self.errors |= {} if template.errors is None else {column.process: template.errors * scale}
            if template is not None and template.is_parametric:
                return self._parametric(column.process, total * scale, _joined(modifiers))
            return Process(column.process, contents * scale, _joined(modifiers), keeps_sum)

    def _parametric(self, name: str, rate: float, modifiers: list[Modifier]) -> Process:
        """In a table, each bin has the whole rate, times its share."""
        imports, others = self._shapes.imports, [each for each in modifiers if not isinstance(each, Morph)]
        if morphs := [each for each in modifiers if isinstance(each, Morph)]:
            self.shapes[name] = with_variations(imports, self.shapes[name], morphs)
        if not (self.is_binned and self.data and self.data.edges):
            return Process(name, [rate], others)
        others = [each for each in others if each != RateParam(self.shapes[name].norm or "none")]
        shares = shares_of(imports, self.shapes[name], list(self.data.edges))
        return Process(name, np.full(len(self.observed), rate), [*others, *shares])

    def _contents(self, column: Column, template: Template | None) -> tuple[Floats, float]:
        line, rate = self._card.rate_line, self._card.rates[column]
        is_in_workspace = bool(template and (template.data or template.density))
        if is_in_workspace != bool(self.data and self.data.data):
            raise line.error(f"Either both {column} and its data must come from a RooWorkspace, or neither.")
        if template and template.data and not template.edges:
            raise line.error(f"The shape of {column} is a list of events. Make a histogram or a density of it.")
        is_rate_only = template is None or template.is_parametric or bool(template.density and not template.edges)
        contents = np.ones(1) if template is None or is_rate_only else template.contents()
        if not is_in_workspace and len(contents) != len(self.observed):
            raise line.error(f"There are {len(contents)} bins for {column}, and {len(self.observed)} in its data.")
        if template is None or template.density:
            if rate == -1:
                raise line.error(f"The rate -1 asks for the sum of a histogram, and {column} has none.")
            return contents, rate
        total = float(contents.sum())
        if total < 0 or (rate != -1 and (abs(total - rate) > 0.01 * max(rate, 1) or rate < 0 or not total)):
            raise line.error(f"The rate of {column} is {rate:g}, and its histogram holds {total:g}.")
        return contents, total if rate == -1 else rate

    def _modifiers(
        self, column: Column, systematic: Systematic, effect: Effect, template: Template | None, scale: float
    ) -> list[Modifier]:
        line, name, kind = systematic.line, systematic.name, systematic.kind
        if kind == "gmN":
            return [Sideband(name)]
        if kind in ("gmM", *LINEAR_KINDS):
            return [RateParam(name)] if kind == "gmM" else []
        yield_kind = LogUniform if kind.endswith("U") else LogNormal
        if kind in LOG_KINDS or (kind.endswith("?") and not self._shapes.has_variation(column, effect.label)):
            return [yield_kind(name, *effect.factors)]
        if effect.low is not None:
            raise line.error(f"'{name}' has histograms for {column}, so its entry must be one number.")
        ends, ratios = [], []
        for label in effect.label + "Down", effect.label + "Up":
            varied = self._shapes.variation(column, label, line)
            assert template is not None
            if len(varied) != len(nominal := template.contents()):
                raise line.error(f"There are {len(nominal)} bins for {column}, and {len(varied)} in its {label}.")
            if (ratio := float(varied.sum() / nominal.sum())) <= 0 or abs(effect.value * math.log(ratio)) > 100:
                raise line.error(f"The {label} of {column} holds {varied.sum():g}, which cannot be interpolated.")
            ends.append(varied if template.is_parametric else varied * (scale if self._morphs_yield else scale / ratio))
            ratios.append(ratio)
        found: list[Modifier] = [(LogMorph if "N" in kind else Morph)(name, ends[0], ends[1], effect.value)]
        # The variations of a RooHistPdf are only shapes.
        is_shape_only = self._morphs_yield or (template and template.density and not template.is_parametric)
        if not is_shape_only and max(abs(ratio - 1) for ratio in ratios) >= _MIN_EFFECT:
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
