"""The values of a card's formulas. Those that differ only in their arguments and their numbers share a loop."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node, table
from fitgraph.graph.structural import broadcast_to, gather, segment_sum
from fitgraph.likelihood.combine.parts import Formula
from fitgraph.likelihood.histfactory.rates import columns_of, integers
from fitgraph.model.formula.parser import Expression, parse_formula
from fitgraph.tracing.array import Array

# With its sign, where that cannot be a subtraction or come after a power is taken.
_DECIMAL = re.compile(r"((?:(?<=[*/(+])-(?![\d.eE+-]+\s*(?:\*\*|\^)))?(?<![\w.@\[])\d+\.\d*(?:[eE][-+]?\d+)?)")


def with_formulas(
    theta: Node, first: Mapping[str, int], formulas: Mapping[str, Formula]
) -> tuple[Node, Mapping[str, int]]:
    """The parameters and then the formulas' values, and where each name is."""
    if not formulas:
        return theta, first
    places = {name: index for index, name in enumerate([*first, *formulas])}
    index, is_parameter = columns_of(
        integers([first.get(name, 0) for name in places]), np.array([name in first for name in places])
    )
    values = ops.where(is_parameter, gather(theta, index), 0.0)
    alike: dict[tuple[int, tuple[str, ...]], list[str]] = {}
    for name, formula in formulas.items():
        alike.setdefault((formula.depth, tuple(_DECIMAL.split(formula.expression.text)[::2])), []).append(name)
    for _, names in sorted(alike.items()):
        (expression, numbers), roles = (
            _shared([formulas[name].expression for name in names]),
            formulas[names[0]].arguments,
        )
        sources = ([places[formulas[name].arguments[role]] for name in names] for role in roles)
        target, *arguments = columns_of(integers([places[name] for name in names]), *map(integers, sources))
        given = {role: Array(gather(values, each)) for role, each in zip(roles, arguments, strict=True)}
        given |= {role: Array(table(each, target.shape)) for role, each in numbers.items()}
        result = broadcast_to(expression.evaluate(given).node * 1.0, target.shape)
        values = values + segment_sum(result, target, values.shape[0])
    return values, places


def _shared(expressions: Sequence[Expression]) -> tuple[Expression, dict[str, Floats]]:
    """One expression for them all, with an argument in place of each number that differs."""
    pieces, numbers = [_DECIMAL.split(each.text) for each in expressions], {}
    text = pieces[0].copy()
    for place in range(1, len(text), 2):
        if len({each[place] for each in pieces}) > 1:
            text[place] = f"fitgraph_number_{place}"
            numbers[text[place]] = np.array([each[place] for each in pieces], float)
    return parse_formula("".join(text)) if numbers else expressions[0], numbers
