"""What a card says, before any histogram is read."""

from __future__ import annotations

import fnmatch
import functools
from collections import ChainMap
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fitgraph.formats.datacard.lines import Line
from fitgraph.likelihood.combine.parts import CardParameter
from fitgraph.model.formula.parser import Expression

# fnmatch takes time in the square of a pattern's length.
_LONGEST_WILDCARD = 1000
# Gives the names that a pattern stands for.
Chooser = Callable[[str, Collection[str]], list[str]]


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The name itself, or else those that fit its wildcards."""
    if pattern in names:
        return [pattern]
    return [name for name in names if fnmatch.fnmatchcase(name, pattern)] if len(pattern) <= _LONGEST_WILDCARD else []


def combine_name(name: str) -> str:
    """What Combine calls a parameter, since RooFit's names cannot begin with a digit."""
    return f"theta{name}" if name[:1].isdigit() else name


class Column(NamedTuple):
    channel: str
    process: str

    def __str__(self) -> str:
        return f"the process '{self.process}' in the channel '{self.channel}'"


class Effect(NamedTuple):
    """An entry of a systematic: `value`, or `low`/`value`. A renamed shape keeps its histograms' `label`."""

    value: float
    low: float | None
    label: str

    @property
    def factors(self) -> tuple[float, float]:
        return self.low or 1 / self.value, self.value


@dataclass
class Systematic:
    line: Line
    name: str
    kind: str
    effects: dict[Column, Effect]
    # The events in the control region of a gmN.
    count: int = 0
    # Of a unif.
    bounds: tuple[float, float] = (-7.0, 7.0)


class Declared(NamedTuple):
    line: Line
    parameter: CardParameter


class Derived(NamedTuple):
    line: Line
    expression: Expression
    arguments: tuple[str, ...]


class Statistics(NamedTuple):
    line: Line
    threshold: float
    includes_signal: bool
    # In mode 2, a variation changes the yield through the bins, and not as a lnN.
    morphs_yield: bool


@dataclass
class Card:
    rate_line: Line
    observation_line: Line
    # None where the card leaves it to the histogram.
    observed: dict[str, float | None]
    rates: dict[Column, float]
    signals: set[str]
    shapes: dict[Column, Line]
    systematics: list[Systematic] = field(default_factory=list)
    systematics_named: dict[str, list[Systematic]] = field(default_factory=dict)
    # The `param` lines.
    constraints: dict[str, Declared] = field(default_factory=dict)
    # The `rateParam` and `extArg` lines.
    definitions: dict[str, Declared | Derived] = field(default_factory=dict)
    # The `flatParam` lines.
    flat: dict[str, Line] = field(default_factory=dict)
    factors: dict[Column, dict[str, Line]] = field(default_factory=dict)
    statistics: dict[str, Statistics] = field(default_factory=dict)
    groups: dict[str, dict[str, Line]] = field(default_factory=dict)
    groups_with: dict[str, set[str]] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)
    # The `rateParam` and `extArg` lines that name a workspace, each with "FILE:WORKSPACE".
    imported: dict[str, tuple[Line, str]] = field(default_factory=dict)
    discrete: dict[str, Line] = field(default_factory=dict)
    # The `constr` lines, each with its width.
    penalties: dict[str, tuple[Derived, float | str]] = field(default_factory=dict)
    # A workspace's variables: their names after `nuisance edit rename`, and Combine's names for each `_norm`.
    renamed: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.by_channel: dict[str, list[Column]] = {}
        self.by_process: dict[str, list[Column]] = {}
        for column in self.rates:
            self.by_channel.setdefault(column.channel, []).append(column)
            self.by_process.setdefault(column.process, []).append(column)

    def add(self, systematic: Systematic) -> None:
        self.systematics.append(systematic)
        self.systematics_named.setdefault(systematic.name, []).append(systematic)

    @property
    def names(self) -> ChainMap[str, Any]:
        """Its keys are all that is declared."""
        return ChainMap[str, Any](
            self.definitions, self.constraints, self.systematics_named, self.imported, self.penalties
        )

    @functools.cached_property
    def effects(self) -> dict[Column, list[tuple[Systematic, Effect]]]:
        """To be asked for only once every line is read."""
        found: dict[Column, list[tuple[Systematic, Effect]]] = {column: [] for column in self.rates}
        for systematic in self.systematics:
            for column, effect in systematic.effects.items():
                found[column].append((systematic, effect))
        return found

    def columns(
        self, channel: str, process: str, choose: Chooser = matching, choose_channel: Chooser = matching
    ) -> list[Column]:
        """A plain name or * needs no search, so a line for each channel or process does not cost their square."""
        if channel == "*":
            return [column for name in choose(process, self.by_process) for column in self.by_process[name]]
        channels = choose_channel(channel, self.by_channel)
        if process == "*":
            return [column for name in channels for column in self.by_channel[name]]
        if len(processes := set(choose(process, self.by_process))) == 1:
            return [column for name in channels if (column := Column(name, *processes)) in self.rates]
        return [column for name in channels for column in self.by_channel[name] if column.process in processes]
