"""The integral of a shape that is conditional on other columns, which is another number for each event.

It is computed for each distinct row of those columns. Where just one of them has many values, as a per-event
resolution does, it is computed at a few Chebyshev nodes of that column and interpolated, to the same tolerance.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import Node, table
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.shapes import Dim, Shape
from fitgraph.graph.structural import gather, max_along, reshape, sum_along
from fitgraph.model.integration import gauss_legendre
from fitgraph.model.integration.adaptive import MAX_PANELS, TOLERANCE, Quadrature, allowed_error, breakpoints_on_slice
from fitgraph.model.integration.gauss_legendre import check_weights, first_edges, panel_points, panel_weights
from fitgraph.model.integration.infinite import survey
from fitgraph.model.observable_leaves import POINTS
from fitgraph.model.ranges import is_infinite
from fitgraph.model.variables import Observable, variables_in

_FIRST_PANELS = 8
_FEW_VALUES = 8
_NODE_COUNTS = (8, 12, 16, 24, 32, 48)
_TYPICAL_ROWS = 64
_CHUNK = 2**20


class _Plan(NamedTuple):
    """Each event takes row `picks`; or, with `basis`, a polynomial through the `nodes` rows of group `picks`."""

    rows: Floats
    picks: NDArray[np.int64]
    nodes: int = 0
    basis: Floats | None = None


@dataclass(frozen=True)
class RowGrid:
    edges: Floats
    plan: _Plan
    integral: Floats
    relative_error: float


def typical(rows: Floats, count: int = _TYPICAL_ROWS) -> Floats:
    """Some rows that between them span each column, its ends included."""
    if len(rows) <= count:
        return rows
    chosen = []
    for values in rows.T:
        order = np.argsort(values)
        places = np.searchsorted(values[order], np.linspace(values[order[0]], values[order[-1]], count // 2))
        chosen += [order[places], order[np.linspace(0, len(rows) - 1, count // 2).astype(int)]]
    return rows[np.unique(np.concatenate(chosen))]  # type: ignore[no-any-return]


class RowIntegral(Quadrature):
    """`shape` is a function of `POINTS` and of scalar observables. It can be computed once `given` has its rows."""

    def __init__(
        self, shape: Node, low: float, high: float, name: str, rows: Floats | None = None, events: Shape = POINTS.shape
    ) -> None:
        super().__init__(shape, name)
        self.low, self.high, self._rows, self._result = float(low), float(high), rows, events
        self.conditions = variables_in(Observable, [shape])
        self._plans: dict[int, _Plan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RowIntegral, (self.shape, self.low, self.high, self.name, self._rows, self._result)

    def given(self, columns: Mapping[str, Floats], events: Shape) -> RowIntegral:
        rows = np.column_stack([columns[each.name] for each in self.conditions])
        return RowIntegral(self.shape, self.low, self.high, self.name, rows, events)

    def _on_mesh(self, rows: Sequence[Node], points: Node) -> Node:
        scalars = {each.node: row for each, row in zip(self.conditions, rows, strict=True)}
        return substitute([self.shape], scalars | {POINTS: points})[0]

    @functools.cached_property
    def _evaluate(self) -> Evaluator:
        rows = [table(np.empty(0), (Dim("rows"),)) for _ in self.conditions]
        return Evaluator(strip_markers([self._on_mesh(rows, POINTS)]), [POINTS, *rows, *self._leaves])

    def mesh(self, rows: Floats, points: Floats, values: Mapping[str, float]) -> Floats:
        return self._evaluate([points.ravel(), *rows.T, *self._numbers(values)])[0]

    def adapt(self, values: Mapping[str, float], level: int = 0) -> RowGrid:
        if self._rows is None:
            names = " and ".join(f"'{each.name}'" for each in self.conditions)
            raise InputError(f"'{self.name}' is normalised numerically for each {names}, so it cannot be used here.")
        with np.errstate(all="ignore"):
            return self._interpolated(values, level) or self._exact(values, level)

    def edges_for(self, rows: Floats, values: Mapping[str, float], level: int = 0) -> Floats:
        """Panels that are accurate for each of a few rows."""
        held: dict[Node, Any] = dict(zip(self._leaves, self._numbers(values), strict=True))
        held.update(zip((each.node for each in self.conditions), rows[len(rows) // 2], strict=True))
        marks = breakpoints_on_slice(self.shape, self.low, self.high, held)
        places = [mark.position for mark in marks]
        if is_infinite(self.low, self.high):
            edges = survey(
                lambda x: abs(self.mesh(rows, x, values)).sum(axis=0), self.low, self.high, places
            ).all_edges()
        else:
            edges = first_edges(self.low, self.high, _FIRST_PANELS + 3 * level, places)
        while True:
            integrals, errors = self._integrate(rows, edges, values)
            finer = gauss_legendre.halved(edges, errors.max(axis=0) > 10 * gauss_legendre.PANEL_TOLERANCE)
            if not np.isfinite(integrals).all() or not len(edges) < len(finer) <= (MAX_PANELS << level) // 8:
                return edges
            edges = finer

    def _integrate(self, rows: Floats, edges: Floats, values: Mapping[str, float]) -> tuple[Floats, Floats]:
        """Each row's integral, and the relative error of each of its panels."""
        heights = self.mesh(rows, panel_points(edges[:-1], edges[1:]), values)
        weights = panel_weights(edges).ravel()
        integrals = heights[:, weights > 0] @ weights[weights > 0]
        return integrals, gauss_legendre.panel_errors(edges, heights) / np.where(integrals, abs(integrals), 1)[:, None]

    def _exact(self, values: Mapping[str, float], level: int) -> RowGrid:
        plan = self._distinct
        leading = typical(plan.rows)
        for _ in range(8):
            edges = self.edges_for(leading, values, level)
            chunks = np.array_split(plan.rows, len(plan.rows) * len(edges) * 18 // _CHUNK + 1)
            pairs = (self._integrate(rows, edges, values) for rows in chunks)
            integrals, errors = map(np.concatenate, zip(*((a, b.sum(axis=1)) for a, b in pairs), strict=True))
            if len(leading) >= len(plan.rows) or not errors.max() > TOLERANCE / 4:
                break
            leading = np.concatenate([leading, typical(plan.rows[errors > TOLERANCE / 4])])
        return RowGrid(edges, plan, integrals[plan.picks], float(errors.max()))

    @functools.cached_property
    def _distinct(self) -> _Plan:
        assert self._rows is not None
        return _Plan(*_distinct_rows(self._rows))

    @functools.cached_property
    def _continuous(self) -> list[int]:
        assert self._rows is not None
        return [i for i, values in enumerate(self._rows.T) if len(np.unique(values)) > _FEW_VALUES]

    @functools.cached_property
    def _groups(self) -> tuple[Floats, NDArray[np.int64]]:
        """The distinct rows but for the continuous column, and which of them each event has."""
        assert self._rows is not None
        return _distinct_rows(np.where(np.arange(len(self.conditions)) == self._continuous[0], 0, self._rows))

    def _interpolated(self, values: Mapping[str, float], level: int) -> RowGrid | None:
        if len(self._continuous) != 1:
            return None
        assert self._rows is not None
        (place,), (groups, picks), edges = self._continuous, self._groups, None
        x = self._rows[:, place]
        middle, half = (x.max() + x.min()) / 2, np.ptp(x) / 2
        for count in (count for count in _NODE_COUNTS if 4 * count * len(groups) < len(x)):
            rows = np.repeat(groups, count, axis=0)
            rows[:, place] = np.tile(middle + half * chebyshev.chebpts2(count), len(groups))
            edges = self.edges_for(rows, values, level) if edges is None else edges
            integrals, errors = self._integrate(rows, edges, values)
            logarithms = np.log(integrals).reshape(-1, count)
            coefficients = logarithms @ _to_coefficients(count).T
            # Well within the tolerance, so that it stays within it as the parameters move.
            if (tail := abs(coefficients[:, -2:]).sum(axis=1).max()) < TOLERANCE / 100 and errors.max() < TOLERANCE / 4:
                if count not in self._plans:
                    basis = np.ascontiguousarray(chebyshev.chebvander((x - middle) / half, count - 1).T)
                    self._plans[count] = _Plan(rows, picks, count, basis)
                plan = self._plans[count]
                each = np.exp(np.einsum("ke,ek->e", plan.basis, coefficients[picks]))  # type: ignore[arg-type]
                return RowGrid(edges, plan, each, float(errors.sum(axis=1).max() + tail))
        return None

    def on(self, grid: RowGrid) -> tuple[Node, Node]:
        plan, edges, dims = grid.plan, grid.edges, (Dim(object()),)
        length = len(plan.rows) if plan.nodes else Dim(object())
        points = table(panel_points(edges[:-1], edges[1:]).ravel(), dims)
        heights = self._on_mesh([table(each, (length,)) for each in plan.rows.T], points)
        weights, checks = (table(make(edges).ravel(), dims) for make in (panel_weights, check_weights))
        integrals = sum_along(ops.where(weights > 0, weights * heights, 0))
        error = max_along(ops.absolute(sum_along(checks * heights) / integrals))
        picks = table(plan.picks, self._result)
        if plan.basis is None:
            return gather(integrals, picks), error / allowed_error(grid)
        groups = len(plan.rows) // plan.nodes
        logarithms = reshape(ops.log(integrals), (groups, 1, plan.nodes))
        coefficients = sum_along(logarithms * table(_to_coefficients(plan.nodes)))
        tails = sum_along(ops.absolute(coefficients) * table(1.0 * (np.arange(plan.nodes) >= plan.nodes - 2)))
        flat, first = reshape(coefficients, (len(plan.rows),)), table(plan.picks * plan.nodes, self._result)
        basis = table(plan.basis, (plan.nodes, *self._result))
        own = (
            gather(flat, first + table(np.arange(plan.nodes)[:, None]))
            if groups > 1
            else reshape(flat, (plan.nodes, 1))
        )
        return ops.exp(sum_along(own * basis, -2)), (error + max_along(tails)) / allowed_error(grid)


def _distinct_rows(rows: Floats) -> tuple[Floats, NDArray[np.int64]]:
    """As `np.unique` along an axis, which is many times slower."""
    order = np.lexsort(rows.T[::-1])
    is_new = np.append(True, np.diff(rows[order], axis=0).any(axis=1))
    picks = np.empty(len(rows), np.int64)
    picks[order] = np.cumsum(is_new) - 1
    return rows[order[is_new]], picks


@functools.cache
def _to_coefficients(count: int) -> Floats:
    return np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts2(count), count - 1))  # type: ignore[return-value]
