"""Tries a formula at some points, to see whether the terms of its expansion would cancel or diverge."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.evaluate import Evaluator, evaluate
from fitgraph.graph.loops import calls_python
from fitgraph.graph.node import INPUT, Node, toposort
from fitgraph.graph.rewrite import strip_markers
from fitgraph.model.integration.adaptive import integrals_in
from fitgraph.model.integration.change_of_variables import typical_value
from fitgraph.model.integration.conditional import RowIntegral
from fitgraph.model.observable_leaves import POINTS, column, observables_in
from fitgraph.model.ranges import point_in
from fitgraph.model.variables import Observable, leaf_values, parameter_leaves

_POINTS = 96
# Terms may be this many times their sum. Each is integrated to about 1e-12 of itself.
_MAX_CANCELLATION, _MAX_CANCELLATION_AT_MINIMUM = 300.0, 1e5


class Trials:
    """Values of nodes at the start, across the observables' ranges, and just beside their ends and 0."""

    def __init__(self) -> None:
        self._generator, self._leaves, self.values = np.random.default_rng(0), dict[Node, Any](), dict[Node, Any]()

    def evaluate(self, nodes: Sequence[Node]) -> None:
        """What cannot be tried is NaN."""
        order = toposort(nodes := [each for each in nodes if each not in self.values])
        self._leaves |= {each: self._leaf(each) for each in order if each.op is INPUT and each not in self._leaves}
        self.values |= dict.fromkeys(nodes, np.nan)
        if any(map(calls_python, order)):
            return
        try:
            given = {POINTS: np.zeros(_POINTS), **self._leaves}
            self.values.update(zip(nodes, evaluate(strip_markers(nodes), given), strict=True))
        except FitgraphError:
            # A table may have no entry for a value that the range allows.
            return

    def _leaf(self, leaf: Node) -> Any:
        if leaf.shape != POINTS.shape:
            return typical_value(leaf, 0.51)
        x = first_of(observables_in([leaf]))
        return np.ones(_POINTS) if x is None else self._column(x)

    def _column(self, x: Observable) -> Floats:
        if x.values:
            return self._generator.choice(x.values, _POINTS)
        low, high = point_in(x, 0.0), point_in(x, 1.0)
        inset, values = 1e-9 * (high - low), self._generator.uniform(low, high, _POINTS)
        values[self._generator.choice(_POINTS, 3, replace=False)] = np.clip(
            [low, inset, high], low + inset, high - inset
        )
        return values


class TermSizes:
    """For the nodes of one expansion, in `order`, the sum of the absolute values of their terms."""

    def __init__(self, order: Sequence[Node], whole: Collection[Node], trials: Trials) -> None:
        self._order, self._whole, self._trials = order, set(whole), trials
        self._sizes: dict[Node, Any] = {}

    @functools.cached_property
    def _values(self) -> dict[Node, Any]:
        values = self._trials.values
        self._trials.evaluate([each for each in self._order if each in self._whole])
        for node in (each for each in self._order if each not in values):
            assert isinstance(node.op, Elementwise)
            values[node] = node.op.numpy(*(values[arg] for arg in node.args))
        return values

    def keep_whole(self, node: Node) -> None:
        self._whole.add(node)
        self._sizes.pop(node, None)

    def cancel(self, node: Node) -> bool:
        """Its arguments must have been dealt with."""
        with np.errstate(all="ignore"):
            for each in toposort([node], self._sizes.keys() | self._whole):
                if each not in self._sizes:
                    self._sizes[each] = self._size(each)
            value, size = np.broadcast_arrays(np.abs(self._values[node] * 1.0), self._sizes[node])
        is_defined = np.isfinite(value)
        return not (is_defined.any() and size[is_defined].max() <= _MAX_CANCELLATION * value[is_defined].max())

    def _size(self, node: Node) -> Any:
        if node in self._whole or node.op is ops.to_float64:
            return np.abs(self._values[node] * 1.0)
        first, last = self._sizes[node.args[0]], self._sizes[node.args[-1]]
        if node.op is ops.where:
            # A branch is left out by a coefficient of 0, unless the other is 0 and its condition stays with it.
            branches = self._sizes[node.args[1]], last
            stays = any(not np.any(each) for each in branches) and node.args[0].shape
            return np.where(self._values[node.args[0]], *branches) + (0 if stays else 0 * sum(branches))
        if node.op is ops.divide:
            return first / np.abs(self._values[node.args[1]])
        return first if node.op is ops.negative else first * last if node.op is ops.multiply else first + last


class CancellationCheck:
    """A shape is expanded by how its terms compare at the start, which may differ at other values and for real rows.

    `expansions` has the sum of the absolute values of the terms, by the function of columns that was expanded.
    """

    def __init__(self, expansions: Mapping[Node, Node], name: str) -> None:
        nodes, self._name = strip_markers([node for pair in expansions.items() for node in pair]), name
        self._parameters, self._observables = parameter_leaves(nodes), observables_in(nodes)
        self._integrals = [each for each in integrals_in(nodes) if each.leaf() in toposort(nodes)]
        leaves = [*self._parameters, *map(column, self._observables), *(each.leaf() for each in self._integrals)]
        self._evaluate = Evaluator(nodes, [*leaves, POINTS])

    def problem(self, values: Mapping[str, float], points: Mapping[str, Floats]) -> str | None:
        some = {name: each[:_POINTS] for name, each in points.items()}
        bound = [each.given(some, POINTS.shape) if isinstance(each, RowIntegral) else each for each in self._integrals]
        given = [*leaf_values(self._parameters, values), *(some[x.name] for x in self._observables)]
        found = self._evaluate([*given, *(each.adapt(values).integral for each in bound), next(iter(some.values()))])
        for whole, terms in np.reshape([np.nansum(abs(each)) for each in found], (-1, 2)):
            if terms > _MAX_CANCELLATION_AT_MINIMUM * whole > 0:
                return (
                    f"The integral of '{self._name}' has lost its digits: its terms are {terms / whole:.1g} times "
                    "their sum. Measure its variables from their middle, or start nearer to these values."
                )
        return None
