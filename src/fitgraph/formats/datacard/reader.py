"""A datacard as a workspace."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from fitgraph._iterables import first_of
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.formats.datacard.bin_errors import with_bin_errors
from fitgraph.formats.datacard.card import Card, Column, matching
from fitgraph.formats.datacard.channels import ChannelReader
from fitgraph.formats.datacard.lines import is_number, read_lines
from fitgraph.formats.datacard.parameters import Parameters
from fitgraph.formats.datacard.parser import parse
from fitgraph.formats.datacard.shapes import Shapes
from fitgraph.likelihood.combine.parts import CardParameter, free
from fitgraph.likelihood.combine.workspace import Datacard
from fitgraph.likelihood.histfactory.channels import Channel
from fitgraph.likelihood.histfactory.contents import Contents
from fitgraph.likelihood.histfactory.interpolation import COMBINE
from fitgraph.likelihood.histfactory.measurement import Measurement
from fitgraph.model.variables import number, unknown_name

Names = str | Sequence[str]

CARD_ONLY = "A datacard takes mass, keywords, strengths, mask and freeze."


class CardOptions(TypedDict, total=False):
    mass: float | str | None
    keywords: Mapping[str, Any] | None
    strengths: Mapping[str, Names] | Names | None
    mask: Names | None
    freeze: Names | None


def read_datacard(source: Any, poi: Any = None, **options: Unpack[CardOptions]) -> Datacard:
    if (option := first_of(sorted(options.keys() - CardOptions.__optional_keys__))) is not None:
        raise InputError(f"There is no option '{option}'. {CARD_ONLY}")
    file, mass = Path(os.path.expanduser(source)), options.get("mass")
    if not (lines := read_lines(file, _keywords(options.get("keywords") or {}))):
        raise InputError(f"There is no datacard in '{file}'.")
    card = parse(lines)
    strengths = _strengths(card, options.get("strengths") or {})
    given = [free(name, 1.0, (0.0, 20.0)) for name in dict.fromkeys(strengths.values())]
    if isinstance(mass, int | float) and "MH" not in card.names:
        given.append(free("MH", float(mass), (-math.inf, math.inf), fixed=True))
    parameters = Parameters(card, given)
    masked = chosen(options.get("mask") or (), card.observed, "channel")
    if masked.issuperset(card.observed):
        raise InputError(f"Every channel of '{file}' is masked.")
    built = []
    with Shapes(card, _spelt(mass)) as shapes:
        for name in card.observed:
            try:
                built.append(_channel(card, shapes, name, strengths, parameters))
            except InputError as error:
                if name not in masked:
                    raise
                message = f"The masked channel '{name}' cannot be read, so yields and plots will lack it. {error}"
                warnings.warn(message, FitgraphWarning, stacklevel=3)
    channels, of_bins = [channel for channel, _ in built], [name for _, names in built for name in names]
    groups = {name: list(members) for name, members in card.groups.items()}
    if card.statistics:
        groups.setdefault("autoMCStats", []).extend(of_bins)
    frozen = chosen(options.get("freeze") or (), {**groups, **parameters.declared}, "group or parameter")
    frozen = card.frozen.union(frozen, *(groups[name] for name in frozen & groups.keys()))
    modifiers = (m.name for channel in channels for sample in channel.samples for m in sample.modifiers)
    used, formulas = parameters.used([*modifiers, *of_bins, *card.constraints], frozen)
    declared = {each.name: dataclasses.replace(each, standalone=each.name in card.constraints) for each in used}
    poi = getattr(poi, "name", poi)
    contents = Contents(
        channels,
        codes := {channel.name: COMBINE for channel in channels},
        [Measurement("datacard", poi or next(iter(strengths.values()), "r"))],
        "datacard",
        declared=declared,
        formulas=formulas,
        groups={group: tuple(name for name in members if name in declared) for group, members in groups.items()},
        masked=frozenset(masked & codes.keys()),
    )
    if poi is not None and poi not in (names := [each.name for each in contents.fitted_sets()]):
        raise unknown_name(poi, names)
    return Datacard._of(contents)


def _channel(
    card: Card, shapes: Shapes, name: str, strengths: Mapping[Column, str], parameters: Parameters
) -> tuple[Channel, list[str]]:
    """With the names of its bins' parameters, which are added to `parameters`."""
    reader = ChannelReader(card, shapes, name)
    processes = reader.processes(strengths)
    added: list[CardParameter] = []
    if (statistics := card.statistics.get(name)) and statistics.threshold >= 0 and reader.errors:
        left_out = set() if statistics.includes_signal else card.signals
        processes, added = with_bin_errors(
            name, processes, reader.errors, parameters.starts, statistics.threshold, left_out
        )
        for each in added:
            if each.name in parameters.formulas or parameters.declared.setdefault(each.name, each) is not each:
                raise statistics.line.error(f"The name '{each.name}' is needed for a bin, and is already taken.")
    return Channel(name, reader.observed, processes), [each.name for each in added]


def _strengths(card: Card, given: Mapping[str, Names] | Names) -> dict[Column, str]:
    """Signals that are not named keep r."""
    if not isinstance(given, Mapping):
        given = {f"r_{process}": process for process in _listed(given)}
    found: dict[Column, str] = {}
    for name, patterns in given.items():
        _check_strength_name(str(name), [*_listed(patterns), *card.by_process])
        for pattern in _listed(patterns):
            channel, _, process = pattern.rpartition("/")
            if not (columns := card.columns(channel or "*", process)):
                known = dict.fromkeys("/".join(each) if channel else each.process for each in card.rates)
                raise unknown_name(pattern, known, "process name")
            for column in columns:
                if found.setdefault(column, name) != name:
                    raise InputError(f"Both '{found[column]}' and '{name}' would be the strength of {column}.")
    return found | {column: "r" for column in card.rates if column.process in card.signals and column not in found}


def _check_strength_name(name: str, processes: Sequence[str]) -> None:
    """A formula would become one new parameter, on which the yield depends linearly."""
    is_default = name.startswith("r_") and name[2:] in processes
    if is_number(name) or (re.search(r"[-+*/%^()\[\]@,<>?!=&|]", name) and not is_default):
        raise InputError(
            f"A strength is the name of one parameter, and {name!r:.60} reads as a formula or a number. For a formula, "
            "add lines such as 'kV extArg 1 [0,5]' and 'scale rateParam * PROCESS @0*@0 kV' to the card, and freeze r."
        )


def chosen(patterns: Names, names: Collection[str], kind: str) -> set[str]:
    found: set[str] = set()
    for pattern in _listed(patterns):
        if not (matches := matching(pattern, names)):
            raise unknown_name(pattern, names, kind)
        found.update(matches)
    return found


def _listed(names: Any) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise InputError(f"Expected a name or a list of names, and got {names!r:.60}.")
    return listed


def _keywords(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping) or given.keys() & {"PROCESS", "CHANNEL", "SYSTEMATIC", "MASS", ""}:
        raise InputError("The keywords must be a mapping, without PROCESS, CHANNEL, SYSTEMATIC and MASS.")
    return {str(word): str(value) for word, value in given.items()}


def _spelt(mass: float | str | None) -> str | None:
    """A whole number has no decimal point."""
    return mass if mass is None or isinstance(mass, str) else repr(number(mass, "The mass")).removesuffix(".0")
