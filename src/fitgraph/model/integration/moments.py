"""The weighted sum of a shape over fixed points, such as a sample or a grid, from moments that are worked out once.

That is possible where the parameters enter only through factors that are the same for every event, at most two at
a time: a sum of angular terms, or the square of a sum of fixed amplitudes. The points then cost a fit nothing.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.loops import calls_python
from fitgraph.graph.node import INPUT, Node, constant, dependants, table, toposort
from fitgraph.graph.rewrite import strip_markers
from fitgraph.graph.structural import BROADCAST, broadcast_to, stack, sum_along
from fitgraph.model.observable_leaves import POINTS, column, observables_in

_ONE = constant(1.0)
_MAX_TERMS = 1000
_CHUNK = 32768

# Σ key × value, where each key is the same for every event, and each value has no parameters.
_Linear = dict[Node, Node]


class _Form(NamedTuple):
    """`linear`, plus the product of each pair."""

    linear: _Linear
    pairs: tuple[tuple[_Linear, _Linear], ...] = ()

    def plus(self, other: _Form) -> _Form:
        linear = dict(self.linear)
        for key, value in other.linear.items():
            linear[key] = linear[key] + value if key in linear else value
        return _Form(linear, self.pairs + other.pairs)

    def scaled(self, by: Callable[[Node], Node], *, of_keys: bool) -> _Form:
        def apply(linear: _Linear) -> _Linear:
            terms = (_Form({by(key): value} if of_keys else {key: by(value)}) for key, value in linear.items())
            return functools.reduce(_Form.plus, terms, _Form({})).linear

        return _Form(apply(self.linear), tuple((apply(first), second) for first, second in self.pairs))


def _separated(heights: Node) -> _Form | None:
    order, columns = toposort([heights]), set(map(column, observables_in([heights])))
    if any(map(calls_python, order)):
        return None
    moving = dependants(order, (node for node in order if node.op is INPUT and node not in columns))
    forms: dict[Node, _Form] = {}

    def form_of(node: Node) -> _Form | None:
        node = node.args[0] if node.op is BROADCAST and not node.args[0].shape else node
        return _Form({_ONE: node}) if node not in moving else forms.get(node) if node.shape else _Form({node: _ONE})

    for node in (node for node in order if node in moving and node.shape == POINTS.shape and node.args):
        if node.op not in (ops.add, ops.subtract, ops.negative, ops.multiply, ops.divide):
            continue
        first, last = form_of(node.args[0]), form_of(node.args[-1])
        form = None if first is None or last is None else _combined(node, first, last)
        if form is not None and len(form.linear) + sum(len(a) + len(b) for a, b in form.pairs) <= _MAX_TERMS:
            forms[node] = form
    return form_of(heights)


def _combined(node: Node, first: _Form, last: _Form) -> _Form | None:
    if node.op is ops.add:
        return first.plus(last)
    if node.op in (ops.subtract, ops.negative):
        negated = last.scaled(operator.neg, of_keys=False)
        return negated if node.op is ops.negative else first.plus(negated)
    for form, factor in [(first, last), (last, first)][: 2 if node.op is ops.multiply else 1]:
        if not factor.pairs and len(factor.linear) == 1:
            ((key, value),) = factor.linear.items()
            form = form.scaled(lambda each: node.op(each, key), of_keys=True)  # noqa: B023
            return form.scaled(lambda each: node.op(each, value), of_keys=False)  # noqa: B023
    if node.op is ops.multiply and not first.pairs and not last.pairs:
        return _Form({}, ((first.linear, last.linear),))
    return None


class QuadraticForm:
    """A shape as a quadratic form in `factors`, a vector that is the same for every point."""

    def __init__(self, form: _Form) -> None:
        self._pairs = [*form.pairs, *[(form.linear, {_ONE: _ONE})] * bool(form.linear)]
        keys = dict.fromkeys(key for pair in self._pairs for side in pair for key in side)
        self._places = {key: place for place, key in enumerate(keys)}
        self.factors = stack([key * 1.0 for key in keys])

    @staticmethod
    def of(heights: Node) -> QuadraticForm | None:
        """None if the shape, a function of columns, is not of that kind."""
        form = _separated(heights)
        return None if form is None else QuadraticForm(form)

    def sides(self, columns: Mapping[Node, Floats]) -> Iterator[list[tuple[list[int], Floats]]]:
        """The shape is a sum of products. For each side of each: which factors it has, and what multiplies them."""
        values = list(dict.fromkeys(value for pair in self._pairs for side in pair for value in side.values()))
        evaluate = Evaluator(strip_markers([broadcast_to(each * 1.0, POINTS.shape) for each in values]), list(columns))
        found = dict(zip(values, evaluate(list(columns.values())), strict=True))
        for pair in self._pairs:
            yield [
                ([self._places[key] for key in side], np.array([found[each] for each in side.values()]))
                for side in pair
            ]

    def moments(self, columns: Mapping[Node, Floats], weights: Sequence[Floats]) -> tuple[Floats, Floats]:
        """A matrix for each array of weights; and each point's leverage, which is large where any one function is."""
        moments, leverages = np.zeros((len(weights), len(self._places), len(self._places))), np.zeros(len(weights[0]))
        for start in range(0, len(weights[0]), _CHUNK):
            rows = slice(start, start + _CHUNK)
            for (first, left), (second, right) in self.sides({leaf: each[rows] for leaf, each in columns.items()}):
                for matrix, each in zip(moments, weights, strict=True):
                    matrix[np.ix_(first, second)] += (left * each[rows]) @ right.T
                np.abs(left, out=left)
                leverages[rows] += (1 / np.maximum(left.mean(axis=1), 1e-300) @ left) * abs(weights[0][rows])
        return moments, leverages

    def value(self, moments: Floats) -> Node:
        return sum_along(self.factors * sum_along(table(moments) * self.factors))
