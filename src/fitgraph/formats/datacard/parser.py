"""A card's lines as a `Card`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Iterator, Sequence

from fitgraph.formats.datacard.card import Card, Declared, Derived, Statistics, combine_name, matching
from fitgraph.formats.datacard.edits import apply_edit
from fitgraph.formats.datacard.effects import LINEAR_KINDS, LOG_KINDS, SHAPE_KINDS, add_systematic
from fitgraph.formats.datacard.head import Head
from fitgraph.formats.datacard.lines import Line, is_number
from fitgraph.likelihood.combine.parts import free, normal
from fitgraph.model.formula.parser import parse_formula
from fitgraph.model.variables import check_start, unknown_name


def parse(lines: Sequence[Line]) -> Card:
    head = Head(lines)
    card = head.card()
    directives = list(_directives(head.rest))
    for line in directives:
        if (kind := line.words[1]) not in _DIRECTIVES:
            raise line.error(
                f"{' '.join(line.words[:2])!r:.80} is not supported. After a name can come {', '.join(_DIRECTIVES)}."
            )
        _DIRECTIVES[kind](card, line)
    if not any(line.words[1] == "edit" for line in directives):
        head.check_count("kmax", len(card.systematics) + len(card.constraints) + len(card.penalties), "nuisances")
    for each in (each for each in card.systematics if each.kind in LINEAR_KINDS):
        for column, effect in each.effects.items():
            name = f"n_exp_shift_bin{column.channel}_proc_{column.process}_{each.name}"
            card.definitions[name] = Derived(each.line, parse_formula(f"1+({effect.value!r})*@0"), (each.name,))
            card.factors.setdefault(column, {})[name] = each.line
    return card


def _directives(lines: Sequence[Line]) -> Iterator[Line]:
    """The lines after the rates, with one spelling for each name."""
    # The mark is no part of the name. Only Combine's toys heed it.
    names = [line.words[0].removesuffix("[nofloat]") for line in lines]
    spellings = {combine_name(name): name for name in names if combine_name(name) != name}
    for name, line in zip(names, lines, strict=True):
        if len(line.words) == 1:
            line.warn(f"The single word {name!r:.60} is skipped, as by Combine. Begin a remark with #.")
            continue
        words = (",".join(spellings.get(each, each) for each in word.split(",")) for word in (name, *line.words[1:]))
        yield dataclasses.replace(line, words=tuple(words))


def check_names(card: Card, imported: Collection[str]) -> None:
    names = dict.fromkeys([*card.names, *imported, *card.aliases])
    for name, line in card.discrete.items():
        if name not in imported:
            raise line.error(f"No shape depends on the category '{name}'.")
    for name, line in card.flat.items():
        if name not in names:
            line.warn(f"The flatParam '{name}' is no parameter of the card, and has no effect.")
    used = {name for factors in card.factors.values() for name in factors}
    used.update(*(each.arguments for each in card.definitions.values() if isinstance(each, Derived)))
    for name, definition in card.definitions.items():
        if name not in used and definition.line.words[1] == "rateParam":
            definition.line.warn(f"'{name}' scales nothing, since its channels do not have its processes.")
    for members in card.groups.values():
        if unknown := [name for name in members if name not in names]:
            raise members[unknown[0]].error(unknown_name(unknown[0], names))


def _arguments(line: Line, least: int, form: str) -> tuple[str, ...]:
    if len(line.words) < 2 + least:
        raise line.error(f"Expected '{line.words[0]} {line.words[1]} {form}'.")
    return line.words[2:]


def _param(card: Card, line: Line) -> None:
    name, words = line.words[0], _arguments(line, 2, "MEAN SIGMA [low,high]")
    mean, (left, slash, right) = line.real(words[0], "The mean"), words[1].partition("/")
    low = line.real(left, "The width") * (-1 if slash else 1)
    high = line.real(right, "The width") if slash else low
    if min(low, high) < 1e-30:
        raise line.error(f"The width must be positive, or written as in -0.1/+0.2, not {words[1]}.")
    bounds = line.bounds(words[2:]) or (mean - 4 * low, mean + 4 * high)
    with line.blamed():
        check_start(name, mean, *bounds)
    declared = Declared(line, normal(name, mean, low, high, bounds))
    if (first := card.constraints.setdefault(name, declared)).parameter != declared.parameter:
        raise line.error(f"Line {first.line.number} gives '{name}' another constraint.")


def _define(card: Card, line: Line, words: tuple[str, ...]) -> None:
    if ".root:" in words[0]:
        card.imported.setdefault(line.words[0], (line, words[0]))
        return
    name, definition = line.words[0], _definition(line, words)
    first = card.definitions.setdefault(name, definition)
    if type(first) is not type(definition) or (isinstance(first, Derived) and first[1:] != definition[1:]):
        raise line.error(f"Line {first.line.number} defines '{name}' differently.")
    if first[1:] != definition[1:]:
        line.warn(f"'{name}' keeps the start and the range that line {first.line.number} gives it.")


def _definition(line: Line, words: tuple[str, ...]) -> Declared | Derived:
    name = line.words[0]
    if is_number(words[0]):
        start, is_constant = line.real(words[0], "The start value"), words[1:2] == ("[const]",)
        bounds = (None if is_constant else line.bounds(words[1:])) or (-math.inf, math.inf)
        with line.blamed():
            check_start(name, start, *bounds)
        return Declared(line, free(name, start, bounds, is_constant))
    if len(words) < 2 or line.words[1] == "extArg":
        raise line.error(f"Expected a number, or for a rateParam a formula and its arguments, not {words[0]!r:.60}.")
    if words[1].endswith(","):
        raise line.error("The arguments of a formula are separated by commas, with no spaces.")
    with line.blamed():
        return Derived(line, parse_formula(words[0]), tuple(words[1].split(",")))


def _rate_param(card: Card, line: Line) -> None:
    channel, process, *_ = _arguments(line, 3, "CHANNEL PROCESS VALUE [low,high]")
    columns = card.columns(channel, process)
    # combineCards.py spells a wildcard out for every channel, even those that lack the process.
    if not columns and not (matching(channel, card.by_channel) and matching(process, card.by_process)):
        raise line.error(f"No column has the channel '{channel}' and the process '{process}'.")
    _define(card, line, line.words[4:])
    for column in columns:
        if line.words[0] in card.factors.setdefault(column, {}):
            raise line.error(f"'{line.words[0]}' already scales {column}.")
        card.factors[column][line.words[0]] = line


def _penalty(card: Card, line: Line) -> None:
    text, *between, width = _arguments(line, 2, "FORMULA [ARGUMENTS] SIGMA")
    with line.blamed():
        formula = parse_formula(text)
    arguments = between[0].strip("{}").split(",") if between else formula.names
    if is_number(width) and float(width) <= 0:
        raise line.error(f"The width must be positive, not {width}.")
    card.penalties[line.words[0]] = (
        Derived(line, formula, tuple(arguments)),
        float(width) if is_number(width) else width,
    )


def _group(card: Card, line: Line) -> None:
    name, (sign, *members) = line.words[0], _arguments(line, 1, "= NAME...")
    if sign != (expected := "+=" if name in card.groups else "="):
        raise line.error(
            f"The group '{name}' is {'already' if name in card.groups else 'not yet'} there. Use {expected}."
        )
    card.groups.setdefault(name, {}).update(dict.fromkeys(members, line))
    for member in members:
        card.groups_with.setdefault(member, set()).add(name)


def _statistics(card: Card, line: Line) -> None:
    threshold, *more = _arguments(line, 1, "THRESHOLD [INCLUDE_SIGNAL] [MODE]")
    flags = [word for index, word in enumerate(more[:3]) if all(map(is_number, more[: index + 1]))]
    if flags not in ([], ["0"], ["1"], ["0", "1"], ["1", "1"], ["0", "2"], ["1", "2"]):
        raise line.error("After the threshold can come 0 or 1, to include the signal, and then the mode 1 or 2.")
    if not (channels := matching(line.words[0], card.observed)):
        if "*" not in line.words[0]:
            raise line.error(unknown_name(line.words[0], card.observed, "channel"))
        line.warn(f"No channel matches {line.words[0]!r:.60}, so the line has no effect.")
    found = Statistics(line, line.real(threshold, "The threshold"), flags[:1] == ["1"], flags[1:] == ["2"])
    card.statistics.update(dict.fromkeys(channels, found))


_DIRECTIVES: dict[str, Callable[[Card, Line], object]] = {
    **dict.fromkeys((*LOG_KINDS, "gmN", "gmM", *LINEAR_KINDS, *SHAPE_KINDS), add_systematic),
    "param": _param,
    "rateParam": _rate_param,
    "extArg": lambda card, line: _define(card, line, _arguments(line, 1, "VALUE [low,high]")),
    # A parameter with no constraint is flat already.
    "flatParam": lambda card, line: card.flat.setdefault(line.words[0], line),
    "discrete": lambda card, line: card.discrete.setdefault(line.words[0], line),
    "constr": _penalty,
    "autoMCStats": _statistics,
    "group": _group,
    "edit": apply_edit,
}
