"""The knots of a table that a shape searches, as `np.interp` and `np.searchsorted` do.

All the knots of one table are found together and move together, so their number adds no code.
"""

from __future__ import annotations

import functools
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import Node, placeholder
from fitgraph.graph.rewrite import strip_markers
from fitgraph.graph.structural import GATHER, gather
from fitgraph.model.integration.roots import NewtonStep, bracketed_roots, newton_step

_KNOT = placeholder("knot")
# A key that oscillates may cross each knot any number of times. The quadrature's own bisection takes over then.
_MAX_CROSSINGS = 20_000


def search_in(node: Node, varying: Container[Node]) -> tuple[Node, Node] | None:
    """The key and the table, if the node compares a function of the observable with an entry of a table."""
    if node.op not in (ops.less, ops.less_equal) or node.args[0].dtype != "float64":
        return None
    for key, entry in node.args, node.args[::-1]:
        if entry.op is ops.to_float64:
            entry = entry.args[0]
        if key in varying and key.op is not GATHER and entry.op is GATHER:
            knots = entry.args[0]
            return (key, knots) if knots.ndim == 1 and knots not in varying else None
    return None


class Knots:
    """The places where `key`, a function of `points`, equals an entry of `entries`. Either may have parameters."""

    def __init__(self, key: Node, entries: Node, points: Node, parameters: Sequence[Node]) -> None:
        self.key, self.entries, self._points = key, entries, points
        self._key = Evaluator(strip_markers([key]), [points, *parameters])
        self._entries = Evaluator(strip_markers([entries]), parameters)

    def find(self, probes: Floats, values: Sequence[Any]) -> tuple[Floats, NDArray[np.intp], NDArray[np.bool_]]:
        """Each place, the index of its entry, and whether the key is continuous there."""
        entries = np.asarray(self._entries(list(values))[0], float)
        if self.key is self._points:
            return entries, np.arange(len(entries)), np.ones(len(entries), bool)
        (keys,), order = self._key([probes, *values]), np.argsort(entries)
        first = np.searchsorted(entries[order], np.minimum(keys[:-1], keys[1:]), "left")
        counts = np.searchsorted(entries[order], np.maximum(keys[:-1], keys[1:]), "right") - first
        counts[np.isnan(keys[:-1]) | np.isnan(keys[1:]) | (keys[:-1] == keys[1:])] = 0
        if counts.sum() > max(_MAX_CROSSINGS, 4 * len(entries)):
            counts[:] = 0
        left = np.repeat(np.arange(len(counts)), counts)
        indices = order[np.arange(len(left)) + (first + counts - np.cumsum(counts))[left]]
        levels = entries[indices]
        with np.errstate(invalid="ignore"):
            brackets = probes[left], probes[left + 1], keys[left] - levels, keys[left + 1] - levels
        places, is_continuous = bracketed_roots(lambda x: self._key([x, *values])[0] - levels, *brackets)
        return places, indices, is_continuous

    @functools.cached_property
    def step(self) -> NewtonStep | None:
        return newton_step(self.key - _KNOT, self._points)

    def positions(self, near: Node, indices: Node) -> Node:
        """The places of those entries as functions of the parameters."""
        assert self.step
        return self.step.root(near, {_KNOT: ops.to_float64(gather(self.entries, indices))})
