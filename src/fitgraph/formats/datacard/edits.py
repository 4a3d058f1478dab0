"""`nuisance edit` lines, which change the nuisances above them. They choose by regular expression, or by *."""

from __future__ import annotations

import dataclasses
import math
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Collection
from typing import Any

from fitgraph.formats.datacard.card import Card, Column, Declared, Effect, Systematic, combine_name
from fitgraph.formats.datacard.effects import LOG_KINDS, SHAPE_KINDS, effect_of
from fitgraph.formats.datacard.lines import Line

_MAX_WAYS = 10**8


class _Edit:
    """Each action says whether it changed anything, and refuses to match nothing where Combine does."""

    def __init__(self, card: Card, line: Line, options: tuple[str, ...]) -> None:
        self.card, self.line, self.options = card, line, options

    def add(self, process: str, channel: str, name: str, kind: str, value: str) -> bool:
        if kind not in LOG_KINDS + SHAPE_KINDS:
            raise self.line.error(f"A nuisance of the type {kind!r:.60} cannot be added.")
        columns, effect = self._columns(process, channel), effect_of(self.line, value, name, kind)
        target = self._target(name, kind)
        for column in columns:
            self._put(target, column, effect, self.options)
        return bool(columns)

    def drop(self, process: str, channel: str, name: str) -> bool:
        return bool(self._taken(process, channel, name))

    def rename(self, process: str, channel: str, old: str, new: str) -> bool:
        columns, sources = self._columns(process, channel), self._systematics(old)
        self._require(bool(columns) and (bool(sources) or old in self.card.constraints))
        taken = self._taken(process, channel, old) if columns and sources else []
        for source in sources:
            target = self._target(new, source.kind, source.count)
            # Combine copies the entries over the new name's, the empty ones too.
            if lost := [column for column in columns if target.effects.pop(column, None)]:
                self.line.warn(f"As in Combine, '{new}' loses the effect that it had on {lost[0]}. 'merge' keeps both.")
        for source, column, effect in taken:
            self._put(self._target(new, source.kind, source.count), column, effect, ())
        return bool(taken)

    def rename_everywhere(self, old: str, new: str) -> bool:
        card = self.card
        if old in card.definitions or (old in card.constraints and new in card.constraints):
            raise self.line.error("A rateParam or extArg cannot be renamed, nor one param to another.")
        self._require(found := old in card.names)
        for systematic in card.systematics_named.pop(old, []):
            systematic.name = new
            card.systematics_named.setdefault(new, []).append(systematic)
        if old in card.constraints:
            line, parameter = card.constraints.pop(old)
            card.constraints[new] = Declared(line, dataclasses.replace(parameter, name=new))
            card.renamed[old] = new
        if old in card.frozen:
            card.frozen.add(new)
        for group in card.groups_with.pop(old, ()):
            card.groups[group][new] = card.groups[group].pop(old)
            card.groups_with.setdefault(new, set()).add(group)
        return found

    def merge(self, process: str, channel: str, kept: str, merged: str) -> bool:
        taken = self._taken(process, channel, merged)
        for systematic, column, effect in taken:
            self._put(self._target(kept, systematic.kind, systematic.count), column, effect, ("addq",))
        return bool(taken)

    def split(self, process: str, channel: str, old: str, first: str, second: str, one: str, other: str) -> bool:
        taken = self._taken(process, channel, old)
        for systematic, column, _ in taken:
            for name, value in (first, one), (second, other):
                effect = effect_of(self.line, value, name, systematic.kind)
                self._put(self._target(name, systematic.kind, systematic.count), column, effect, ("overwrite",))
        return bool(taken)

    def changepdf(self, name: str, kind: str) -> bool:
        chosen = self._systematics(name)
        for systematic in chosen:
            if systematic.kind in LOG_KINDS and kind == "trG" and not any(e.low for e in systematic.effects.values()):
                systematic.effects = {c: e._replace(value=math.log(e.value)) for c, e in systematic.effects.items()}
            elif not any({systematic.kind, kind} <= set(kinds) for kinds in (LOG_KINDS, SHAPE_KINDS)):
                raise self.line.error(f"'{systematic.name}' cannot change from {systematic.kind} to {kind}.")
            systematic.kind = kind
        return bool(chosen)

    def freeze(self, name: str) -> bool:
        card = self.card
        # Combine turns to the constrained nuisances only if no free parameter matches.
        free = [] if name == "*" else self._matching(name, ChainMap[str, Any](card.definitions, card.flat), "^{}$")
        chosen = free or self._matching(name, card.names, "^{}$")
        self._require(bool(chosen))
        card.frozen.update(chosen)
        return bool(chosen)

    def _require(self, matches: bool) -> None:
        if not matches and "ifexists" not in self.options:
            raise self.line.error("The edit matches nothing. Add 'ifexists' to allow that.")

    def _matching(self, pattern: str, names: Collection[str], form: str = "{}") -> list[str]:
        if pattern == "*":
            return list(names)
        if re.fullmatch(r"[\w-]+", pattern):
            return [pattern] if pattern in names else []
        repeats, groups = len(re.findall(r"[*+?{]", pattern)), pattern.count("(")
        # Repeated groups, and many repeats or groups, can take a matcher exponential time.
        if re.search(r"\)[*+{]", pattern) or max(repeats, groups) > 3:
            raise self.line.error(f"The pattern {pattern!r:.60} has too many repeats or groups. Use several lines.")
        longest = max(map(len, names), default=0)
        if (pattern.count("|") + 1) ** groups * longest**repeats > _MAX_WAYS:
            raise self.line.error(
                f"The pattern {pattern!r:.60} has too many ways to match a name of {longest} characters. "
                "Use several lines."
            )
        try:
            with warnings.catch_warnings(action="error"):
                re.compile(pattern)
                compiled = re.compile(form.format(pattern))
        except (re.error, OverflowError, Warning) as error:
            raise self.line.error(f"{pattern!r:.60} is not a regular expression: {error}.") from None
        return [name for name in names if name == pattern or self._fits(compiled, name)]

    def _fits(self, pattern: re.Pattern[str], name: str) -> bool:
        """Combine takes the first way that a pattern matches, and only then asks whether that is the whole name."""
        if any((match := pattern.match(each)) and match[0] == each for each in {name, combine_name(name)}):
            return True
        if pattern.fullmatch(name):
            self.line.warn(f"As in Combine, the pattern misses '{name}'. Put the longer alternative first.")
        return False

    def _channels(self, pattern: str, names: Collection[str]) -> list[str]:
        """A plus is part of the name, as in e+jets."""
        return [pattern] if pattern in names else self._matching(re.sub(r"\\?\+", r"\\+", pattern), names)

    def _columns(self, process: str, channel: str) -> list[Column]:
        return self.card.columns(channel, process, self._matching, self._channels)

    def _systematics(self, name: str) -> list[Systematic]:
        named = self.card.systematics_named
        return [each for chosen in self._matching(name, named) for each in named[chosen]]

    def _taken(self, process: str, channel: str, name: str) -> list[tuple[Systematic, Column, Effect]]:
        columns, systematics = self._columns(process, channel), self._systematics(name)
        self._require(channel == "*" or bool(columns and systematics))
        return [(s, c, s.effects.pop(c)) for s in systematics for c in columns if c in s.effects]

    def _target(self, name: str, kind: str, count: int = 0) -> Systematic:
        alike = (each for each in self.card.systematics_named.get(name, []) if (each.kind, each.count) == (kind, count))
        if (target := next(alike, None)) is None:
            self.card.add(target := Systematic(self.line, name, kind, {}, count))
        return target

    def _put(self, target: Systematic, column: Column, effect: Effect | None, options: tuple[str, ...]) -> None:
        if effect is None:
            return
        name = target.name
        if (known := target.effects.get(column)) and "overwrite" not in options:
            if "addq" not in options or target.kind not in LOG_KINDS:
                raise self.line.error(f"'{name}' already affects {column}. 'add' takes overwrite, or for lnN addq.")
            low, high = map(self._in_quadrature, known.factors, effect.factors)
            effect = Effect(high, low, name)
        target.effects[column] = effect

    def _in_quadrature(self, one: float, other: float) -> float:
        first, second = math.log(one), math.log(other)
        if first * second < 0 or math.hypot(first, second) > 100:
            raise self.line.error(f"The factors {one:g} and {other:g} go opposite ways, or are too large to add.")
        return math.exp(math.copysign(math.hypot(first, second), first + second))


_ACTIONS: dict[str, tuple[Callable[..., bool], str]] = {
    "add": (_Edit.add, "PROCESS CHANNEL NAME TYPE VALUE"),
    "drop": (_Edit.drop, "PROCESS CHANNEL NAME"),
    "rename": (_Edit.rename, "PROCESS CHANNEL OLD NEW"),
    "merge": (_Edit.merge, "PROCESS CHANNEL KEPT MERGED"),
    "split": (_Edit.split, "PROCESS CHANNEL OLD NAME1 NAME2 VALUE1 VALUE2"),
    "changepdf": (_Edit.changepdf, "NAME TYPE"),
    "freeze": (_Edit.freeze, "NAME"),
}


def apply_edit(card: Card, line: Line) -> None:
    name, words = "".join(line.words[2:3]), line.words[3:]
    if name not in _ACTIONS:
        raise line.error(f"The edit {name!r:.60} is not supported. The edits are {', '.join(_ACTIONS)}.")
    action, form = (_Edit.rename_everywhere, "OLD NEW") if (name, len(words)) == ("rename", 2) else _ACTIONS[name]
    count, allowed = len(form.split()), ("ifexists", "addq", "overwrite") if name == "add" else ("ifexists",)
    if len(words) < count or not set(words[count:]) <= set(allowed):
        raise line.error(f"Expected 'nuisance edit {name} {form} [{'|'.join(allowed)}]'.")
    if not action(_Edit(card, line, words[count:]), *words[:count]) and "ifexists" not in words[count:]:
        line.warn("The edit changes nothing. Add 'ifexists' if that is meant.")
