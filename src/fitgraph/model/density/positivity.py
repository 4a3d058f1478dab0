"""A quick test, at many points in parameter space at once, of whether anything that must be positive is not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.errors import TraceError
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.loops import calls_python
from fitgraph.graph.node import Node, placeholder, toposort
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.shapes import Dim, UnknownLengthError
from fitgraph.model.integration.adaptive import integrals_in
from fitgraph.model.variables import parameter_leaves

_AT_ONCE = 64


class PositivityCheck:
    """`sized` are tables that tell symbolic lengths which the nodes themselves do not."""

    def __init__(self, nodes: Sequence[Node], sized: Sequence[Node] = ()) -> None:
        self._evaluate = None
        if not integrals_in(nodes) and not any(map(calls_python, toposort(nodes))):
            self._leaves, rows = parameter_leaves(nodes), Dim("rows")
            many = {leaf: placeholder(("rows of", leaf), (rows, *leaf.shape)) for leaf in self._leaves}
            try:
                mapped = substitute(strip_markers(nodes), many)
            except (TraceError, UnknownLengthError):
                # A search in a table that depends on parameters cannot be mapped over them.
                return
            self._has_rows = [node.shape[:1] == (rows,) for node in mapped]
            self._evaluate = Evaluator([*mapped, *sized], list(many.values()))

    def __call__(self, points: Mapping[str, Floats]) -> NDArray[np.bool_]:
        """For each point, whether a node may be negative. Integrals and callbacks allow no quick answer."""
        count = len(next(iter(points.values()), [0]))
        if self._evaluate is None:
            return np.ones(count, bool)
        given = [
            np.column_stack([points[name] for name in names]) if leaf.shape else points[names[0]]
            for leaf, names in self._leaves.items()
        ]
        found = np.zeros(count, bool)
        for start in range(0, count, _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            for has_rows, result in zip(self._has_rows, self._evaluate([each[some] for each in given]), strict=False):
                found[some] |= (result < 0).any(axis=tuple(range(has_rows, result.ndim)))
        return found
