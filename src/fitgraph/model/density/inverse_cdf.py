"""Draws from a density of one observable, by the inverse of its cumulative distribution."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import legendre
from numpy.random import Generator

from fitgraph._typing import Floats
from fitgraph.codegen.runtime.program import Program
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Graph, placeholder
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import gather, sum_along
from fitgraph.model.integration.adaptive import Integral

# Few enough to stay in the cache. They follow the quadrature's panels, and so are narrow where the shape is.
_CELLS = 2048
_GUIDES = 1 << 14
_BLOCK = 1 << 14
_DRAWS = Dim("draws")


def cannot_sample(label: str, heights: Floats, columns: Sequence[Floats]) -> InputError:
    bad = np.argmin((heights >= 0) & (heights < np.inf))
    place = ", ".join(f"{each.flat[bad]:.6g}" for each in columns)
    return InputError(f"The density '{label}' is {heights.flat[bad]:.3g} at {place}, so it cannot be sampled.")


class Inversion:
    """The inverse of the cumulative distribution. Each of many cells has its exact probability and mean."""

    def __init__(self, integrals: Sequence[Integral]) -> None:
        nodes, weights = legendre.leggauss(3)
        cells = []
        for integral in integrals:
            grid = integral.adapt({})
            if any(math.isinf(tail.negligible_from) for tail in grid.tails):
                raise InputError(f"The density '{integral.name}' has events beyond 1e100, so it cannot be sampled.")
            coarse = grid.all_edges
            parts = max(_CELLS // len(coarse), 32)
            edges = np.interp(np.arange((len(coarse) - 1) * parts + 1) / parts, np.arange(len(coarse)), coarse)
            points = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
            heights = integral.at(points, {})
            if not (heights >= -1e-12 * np.nanmax(heights, initial=0)).all() or np.isinf(heights).any():
                raise cannot_sample(integral.name, heights, [points])
            cells.append((edges[:-1], np.diff(edges), np.maximum(heights, 0) * weights))
        lows, widths, shares = map(np.concatenate, zip(*cells, strict=True))
        masses = widths * shares.sum(axis=1)
        if not (used := masses > 0).any():
            raise InputError(f"The density '{integrals[0].name}' is zero throughout, so it cannot be sampled.")
        ends = np.cumsum(masses[used])
        self._ends = ends / ends[-1]
        starts = np.append(0, self._ends[:-1])
        # The share t of a cell's probability lies t + tilt × t (1 - t) of the way through it.
        tilts = np.clip(3 * (shares[used] @ nodes) / shares[used].sum(axis=1), -1, 1)
        spans = np.maximum(self._ends - starts, 1e-100)
        slopes = widths[used] / spans
        self._cells = np.column_stack([starts, -tilts * slopes / spans, (1 + tilts) * slopes, lows[used]])

    def __call__(self, uniform: Floats) -> Floats:
        start, bend, slope, low = self._cells.take(self._ends.searchsorted(uniform, "right"), axis=0).T
        share = uniform - start
        return (bend * share + slope) * share + low  # type: ignore[no-any-return]

    def compiled(self) -> Callable[[int, Generator], Floats]:
        """For one thread that draws many times."""
        guide = np.searchsorted(self._ends, np.arange(_GUIDES) / _GUIDES, "right")
        bound = _program().bind([guide, self._ends, *self._cells.T], {_DRAWS: _BLOCK})
        frame = bound.new_frame()
        uniform, length = frame.own_input(0), bound.layout.inputs[0].extents[0]

        def draw(count: int, generator: Generator) -> Floats:
            found = np.empty(count)
            for start in range(0, count, _BLOCK):
                size = frame.slots[length] = min(count - start, _BLOCK)
                generator.random(out=uniform[:size])
                places, missed = frame.run()
                found[start : start + size] = places[:size]
                if missed:
                    late = np.flatnonzero(np.isnan(places[:size]))
                    found[start + late] = self(uniform[late])
            return found

        return draw


@functools.cache
def _program() -> Program:
    """The guide gives the cell to within a few, except in far tails. There the place is NaN, and is counted."""
    uniform, guide = placeholder("uniform", (_DRAWS,)), placeholder("guide", (_GUIDES,), "int64")
    ends, *columns = (placeholder(("column", i), (Dim("cells"),)) for i in range(5))
    cell = gather(guide, cast(uniform * float(_GUIDES), "int64"))
    for _ in range(2):
        cell = ops.where(gather(ends, cell) <= uniform, cell + 1, cell)
    start, bend, slope, low = (gather(each, cell) for each in columns)
    share, is_late = uniform - start, gather(ends, cell) <= uniform
    outputs = (
        ops.where(is_late, math.nan, (bend * share + slope) * share + low),
        sum_along(ops.where(is_late, 1.0, 0.0)),
    )
    return Program(Graph((uniform, guide, ends, *columns), outputs), 1)
