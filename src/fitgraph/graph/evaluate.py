"""The NumPy evaluator: the slow, obvious meaning of a graph, against which compiled code is tested."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.graph.node import CONSTANT, INPUT, TABLE, Node, toposort
from fitgraph.graph.shapes import Dim, learn_sizes
from fitgraph.graph.structural import SIZE


class Evaluator:
    """Evaluates the same outputs many times. `given` may hold any nodes, not only inputs."""

    def __init__(self, outputs: Sequence[Node], given: Sequence[Node]) -> None:
        leaves = set(given)
        order = [node for node in toposort(outputs, leaves) if node not in leaves]
        self._outputs, self._given = outputs, given
        self._known: dict[Node, Any] = {}
        self._sizes: dict[Dim, int] = {}
        # Each with the arrays that it is the last to need.
        self._steps: list[tuple[Node, list[Node]]] = []
        needed = set(outputs)
        for node in reversed(order):
            if node.op is INPUT:
                raise ValueError(f"No value was given for {node.attr!r}.")
            if node.op is CONSTANT:
                self._known[node] = np.array(node.attr, node.dtype)[()]
            elif node.op is TABLE:
                self._known[node] = node.attr.array
                learn_sizes(node.shape, node.attr.array.shape, self._sizes)
            else:
                self._steps.append((node, [arg for arg in set(node.args) if arg.shape and arg not in needed]))
                needed.update(node.args)
        self._steps.reverse()

    def __call__(self, values: Sequence[Any], sizes: dict[Dim, int] | None = None) -> list[NDArray[Any]]:
        """Run on `values` for the given nodes. The symbolic lengths found are added to `sizes`."""
        known, sizes = self._known.copy(), {} if sizes is None else sizes
        learn_sizes(tuple(self._sizes), tuple(self._sizes.values()), sizes)
        for node, value in zip(self._given, values, strict=True):
            array = known[node] = np.asarray(value, node.dtype)
            if node.shape or array.shape:
                learn_sizes(node.shape, array.shape, sizes)
        with np.errstate(all="ignore"):
            for node, done_with in self._steps:
                if node.op is SIZE:
                    known[node] = np.int64(sizes[node.attr])
                    continue
                known[node] = node.op.evaluate(node, [*map(known.__getitem__, node.args)], sizes)
                for arg in done_with:
                    del known[arg]
        return [np.asarray(known[node]) for node in self._outputs]


def evaluate(outputs: Sequence[Node], given: Mapping[Node, Any]) -> list[NDArray[Any]]:
    return Evaluator(outputs, list(given))(list(given.values()))
