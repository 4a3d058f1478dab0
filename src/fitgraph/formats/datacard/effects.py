"""The lines that have an entry for each column: lnN, lnU, gmN, gmM, trG, unif and the shapes."""

from __future__ import annotations

import itertools

from fitgraph.formats.datacard.card import Card, Effect, Systematic
from fitgraph.formats.datacard.lines import Line, is_number

LOG_KINDS = ("lnN", "lnU")
SHAPE_KINDS = ("shape", "shape?", "shapeN", "shapeN?", "shapeU")
# These multiply the yield by 1 + entry × parameter.
LINEAR_KINDS = ("trG", "unif")
_SMALLEST = 1e-30


def add_systematic(card: Card, line: Line) -> None:
    name, kind, *words = line.words
    count = 0
    if kind == "gmN" and (count := line.whole(words.pop(0) if words else "", "The count of a gmN")) < 0:
        raise line.error("The count of a gmN cannot be negative.")
    bounds = -7.0, 7.0
    if kind == "unif":
        low, high, *words = words if len(words) > 2 else ["", ""]
        bounds = line.real(low, "The lower bound"), line.real(high, "The upper bound")
    entries, wanted = list(itertools.takewhile(_is_entry, words)), len(card.rates)
    if len(entries) < wanted or wanted < len(entries) == len(words):
        then = f", and then {words[len(entries)]!r:.60}" if len(entries) < len(words) else ""
        raise line.error(f"'{name}' has {len(entries)} entries for {wanted} columns{then}.")
    if len(entries) > wanted:
        line.warn(f"'{words[wanted]}' is past the last column, and taken for a remark. Put # before it if it is one.")
    effects = {column: effect_of(line, word, name, kind) for column, word in zip(card.rates, entries, strict=False)}
    card.add(Systematic(line, name, kind, {c: e for c, e in effects.items() if e}, count, bounds))


def _is_entry(word: str) -> bool:
    return not word.strip("-") or all(map(is_number, word.split("/", 1)))


def effect_of(line: Line, word: str, name: str, kind: str) -> Effect | None:
    if not word.strip("-"):
        return None
    values = [line.real(part, f"An entry of '{name}'") for part in word.split("/", 1)]
    if values == [0] or (kind in LOG_KINDS and set(values) == {1}):
        return None
    if min(values) < _SMALLEST and kind not in LINEAR_KINDS:
        raise line.error(f"The entry {word} of '{name}' must be positive.")
    if len(values) == 2 and kind not in LOG_KINDS and not kind.endswith("?"):
        raise line.error(f"The entry {word} of '{name}' is asymmetric, which a {kind} cannot be.")
    return Effect(values[-1], values[0] if len(values) == 2 else None, name)
