"""Evaluates a function of columns on arrays that broadcast, so that work on one axis is not repeated along another."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import INPUT, Node, toposort
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.structural import BROADCAST
from fitgraph.model.density.density import Columns, Density, dependence
from fitgraph.model.integration.adaptive import with_values
from fitgraph.model.observable_leaves import POINTS, column


def names_in(node: Node) -> frozenset[str]:
    """The observables that a node depends on."""
    return frozenset(each.name for each in dependence(node))


class Fitted:
    """A density at its fitted values. Each of its integrals is computed once."""

    def __init__(self, density: Density, values: Mapping[str, float]) -> None:
        self.density, self.values = density, values
        self._numbers: dict[Node, Node] = {}

    def numeric(self, node: Node) -> Node:
        """With numbers for the parameters, and for each integral that is the same for all events."""
        leaves = [each for each in toposort([node]) if each.op is INPUT and POINTS.shape[0] not in each.shape]
        new = [each for each in leaves if each not in self._numbers]
        self._numbers.update(zip(new, with_values(new, self.values), strict=True))
        return strip_markers(substitute([node], {each: self._numbers[each] for each in leaves}))[0]

    def at(self, node: Node, columns: Columns) -> NDArray[Any]:
        """A value for each row of the columns."""
        count = len(next(iter(columns.values())))
        return np.broadcast_to(ColumnFunction(self, node)(columns), count)


class ColumnFunction:
    """What depends only on `rows`, such as a conditional norm, is computed here, once for each row."""

    def __init__(self, fitted: Fitted, node: Node, rows: Columns | None = None) -> None:
        self._fitted, self._output, rows = fitted, fitted.numeric(node), rows or {}
        order = toposort([self._output], _Leaves())
        self._columns = {column(x): x.name for x in fitted.density.needs}
        self._names: dict[Node, frozenset[str]] = {}
        for each in order:
            own = (self._names[arg] for arg in each.args)
            self._names[each] = frozenset().union(*own) if _is_open(each) else self._names_of_leaf(each)
        scalars = [each for each in order if not each.shape]
        self._known = dict(zip(scalars, evaluate(scalars, {}), strict=True))
        early = [each for each in order if each.shape and self._names[each] <= rows.keys()]
        self._steps = [each for each in order if each.shape and not self._names[each] <= rows.keys()]
        used = {self._output, *(arg for each in self._steps if _is_open(each) for arg in each.args)}
        self._by_row = self._run(early, self._known, rows, used)

    def __call__(self, columns: Columns, picks: Any = None) -> NDArray[Any]:
        """`picks` says which of the rows each entry along the last axis has."""
        known = {node: each[picks] if np.ndim(each) else each for node, each in self._by_row.items()}
        return self._run(self._steps, known, columns, {self._output})[self._output]  # type: ignore[no-any-return]

    def _names_of_leaf(self, node: Node) -> frozenset[str]:
        return names_in(node) if node.shape else frozenset()

    def _run(
        self, steps: list[Node], given: Mapping[Node, Any], columns: Columns, wanted: Collection[Node]
    ) -> dict[Node, Any]:
        known, last_use = dict(given), {arg: node for node in steps if _is_open(node) for arg in node.args}
        with np.errstate(all="ignore"):
            for node in steps:
                if not _is_open(node):
                    known[node] = self._leaf(node, columns)
                    continue
                args = [known[arg] for arg in node.args]
                known[node] = node.op.numpy(*args) if isinstance(node.op, Elementwise) else args[0]
                for arg in set(node.args):
                    if last_use[arg] is node and arg not in wanted:
                        del known[arg]
        return {node: known[node] for node in wanted if node in known}

    def _leaf(self, node: Node, columns: Columns) -> Floats:
        """A column, or something that needs flat ones, such as a look-up or an integral."""
        if node in self._columns:
            return columns[self._columns[node]]
        names = sorted(self._names[node])
        arrays = np.broadcast_arrays(*(columns[name] for name in names))
        flat = {name: each.ravel() for name, each in zip(names, arrays, strict=True)}
        return self._fitted.density.at(node, self._fitted.values, flat).reshape(arrays[0].shape)


def _is_open(node: Node) -> bool:
    """Whether NumPy's broadcasting gives its meaning."""
    return node.shape == POINTS.shape and (isinstance(node.op, Elementwise) or node.op is BROADCAST)


class _Leaves:
    def __contains__(self, node: Any) -> bool:
        return not _is_open(node)
