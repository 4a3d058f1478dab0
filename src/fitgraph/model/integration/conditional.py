"""The integral of a shape that is conditional on other columns, which is another number for each event.

It is computed for each distinct row of those columns. Where just one of them has many values, as a per-event
resolution does, it is computed at a few Chebyshev nodes of that column and interpolated, to the same tolerance.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.evaluate import Evaluator, evaluate
from fitgraph.graph.node import INPUT, Node, added, dependants, table, toposort
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.shapes import Dim, Shape, known
from fitgraph.graph.structural import broadcast_to, element, gather, max_along, reshape, sum_along
from fitgraph.model.integration.adaptive import (
    TOLERANCE,
    Quadrature,
    allowed_error,
    breakpoints_on_slice,
    parameters_in,
)
from fitgraph.model.integration.row_rules import Mesh, Rule
from fitgraph.model.observable_leaves import POINTS, column, observables_in
from fitgraph.model.variables import Observable, distinct, variables_in

_FEW_VALUES = 8
_NODE_COUNTS = (8, 12, 16, 24, 32, 48)
_TYPICAL_ROWS = 64
_CHUNK = 2**20
_PROBES = 64
# In instructions, for one event and for all. Below these a formula is faster than its interpolation.
_MIN_COST, _MIN_WORK = 500, 10**7
_MAX_CHEAP_NODES = 24


class _Plan(NamedTuple):
    """Each event takes row `picks`; or, with `basis`, a polynomial through the `nodes` rows of group `picks`."""

    rows: Floats
    picks: NDArray[np.int64]
    nodes: int = 0
    basis: Floats | None = None


@dataclass(frozen=True)
class RowGrid:
    """`weights` has the largest size of each coefficient. A lone positive term is interpolated in its logarithm."""

    mesh: Mesh
    plan: _Plan
    weights: Floats
    integral: Floats
    relative_error: float
    is_logarithmic: bool = False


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
    """Σ coefficient × integral of shape, for pairs of those. It can be computed once it is `given` the columns.

    A coefficient is a function of columns, and a shape one of the rule's points and of scalar observables.
    """

    def __init__(
        self,
        terms: Sequence[tuple[Node, Node]],
        rule: Rule,
        name: str,
        columns: Mapping[str, Floats] | None = None,
        events: Shape = POINTS.shape,
    ) -> None:
        self._terms, self._rule, self._columns, self._result = terms, rule, columns, events
        self._coefficients, self._shapes = map(list, zip(*terms, strict=True))
        self.all_shapes = added(self._shapes)
        # The sum only tells which parameters and integrals are needed.
        super().__init__(added([self.all_shapes, *self._coefficients]), name)
        self.row_conditions = variables_in(Observable, self._shapes)
        self.conditions = distinct([*self.row_conditions, *observables_in(self._coefficients)])
        self._plans: dict[int, _Plan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RowIntegral, (self._terms, self._rule, self.name, self._columns, self._result)

    def given(self, columns: Mapping[str, Floats], events: Shape) -> RowIntegral:
        return RowIntegral(
            self._terms, self._rule, self.name, {x.name: columns[x.name] for x in self.conditions}, events
        )

    @property
    def _given(self) -> Mapping[str, Floats]:
        if self._columns is None:
            names = " and ".join(f"'{each.name}'" for each in self.conditions)
            raise InputError(f"'{self.name}' is normalised numerically for each {names}, so it cannot be used here.")
        return self._columns

    @functools.cached_property
    def _rows(self) -> Floats:
        return np.column_stack([self._given[each.name] for each in self.row_conditions])

    def _on_mesh(self, rows: Sequence[Node], points: Sequence[Node]) -> list[Node]:
        """Each shape, with an axis for the rows and, if the rule has any, one for the points."""
        scalars = {each.node: row for each, row in zip(self.row_conditions, rows, strict=True)}
        shape = rows[0].shape + (points[0].shape if points else ())
        found = substitute(self._shapes, scalars | dict(zip(self._rule.leaves, points, strict=True)))
        return [broadcast_to(each, shape) for each in found]

    @functools.cached_property
    def _evaluate(self) -> Evaluator:
        rows, points = [table(np.empty(0), (Dim("rows"),)) for _ in self.row_conditions], self._rule.leaves
        return Evaluator(strip_markers(self._on_mesh(rows, points)), [*points, *rows, *self._leaves])

    def breakpoints(self, low: float, high: float, row: Floats, values: Mapping[str, float]) -> list[float]:
        """Along `POINTS`, for one row."""
        held: dict[Node, Any] = dict(zip(self._leaves, self._numbers(values), strict=True))
        held.update(zip((each.node for each in self.row_conditions), row, strict=True))
        return [mark.position for mark in breakpoints_on_slice(self.all_shapes, low, high, held)]

    def heights(self, points: Sequence[Floats], rows: Floats, values: Mapping[str, float]) -> Floats:
        """With an axis for the terms, one for the rows and one for the points."""
        found = self._evaluate([*points, *rows.T, *self._numbers(values)])
        return np.reshape(found, (len(found), len(rows), -1))

    @functools.cached_property
    def _evaluate_coefficients(self) -> Evaluator:
        spread = [broadcast_to(each, POINTS.shape) for each in strip_markers(self._coefficients)]
        return Evaluator(spread, [*map(column, self.conditions), *self._leaves])

    def _coefficients_at(self, values: Mapping[str, float]) -> Floats:
        return np.array(self._evaluate_coefficients([*self._given.values(), *self._numbers(values)]))

    def adapt(self, values: Mapping[str, float], level: int = 0) -> RowGrid:
        with np.errstate(all="ignore"):
            coefficients = self._coefficients_at(values)
            return self._interpolated(coefficients, values, level) or self._exact(coefficients, values, level)

    def is_worth_interpolating(self) -> bool:
        """In place of a formula for each event, judged at the parameters' start values."""
        nodes = dependants(toposort(self._shapes), (x.node for x in self.row_conditions))
        cost = sum(node.op.cost * math.prod(known(*node.shape)) for node in nodes if isinstance(node.op, Elementwise))
        if cost < _MIN_COST or cost * len(self._rows) < _MIN_WORK or len(self._continuous) != 1:
            return False
        starts = {each.name: each.start for each in parameters_in([self.shape])}
        return 0 < self.adapt(starts).plan.nodes <= _MAX_CHEAP_NODES

    def _integrate(self, rows: Floats, mesh: Mesh, weights: Floats, values: Mapping[str, float]) -> list[Floats]:
        """By term and row the integrals; by row that of the absolute value, and the error relative to it."""
        found, used = [], mesh.weights != 0
        for some in np.array_split(rows, min(len(rows) * len(used) // _CHUNK + 1, len(rows))):
            heights = self.heights(mesh.points, some, values)
            inside = heights[..., used]
            sizes = weights @ (abs(inside) @ abs(mesh.weights[used]))
            found.append(
                (inside @ mesh.weights[used], sizes, weights @ mesh.errors(heights) / np.where(sizes, sizes, 1))
            )
        return [np.concatenate(each, axis=-1) for each in zip(*found, strict=True)]

    def _exact(self, coefficients: Floats, values: Mapping[str, float], level: int) -> RowGrid:
        plan, weights = self._distinct, _largest(coefficients)
        leading = typical(plan.rows)
        for _ in range(8):
            mesh = self._rule.mesh(self, leading, values, level)
            integrals, _, errors = self._integrate(plan.rows, mesh, weights, values)
            if len(leading) >= len(plan.rows) or not errors.max() > TOLERANCE / 4:
                break
            leading = np.concatenate(
                [leading, typical(plan.rows[errors > TOLERANCE / 4]), plan.rows[[errors.argmax()]]]
            )
        return RowGrid(mesh, plan, weights, _at_events(coefficients, integrals, plan, False), float(errors.max()))

    @functools.cached_property
    def _distinct(self) -> _Plan:
        return _Plan(*_distinct_rows(self._rows))

    @functools.cached_property
    def _continuous(self) -> list[int]:
        return [i for i, values in enumerate(self._rows.T) if _has_many(values)]

    @functools.cached_property
    def _groups(self) -> tuple[Floats, NDArray[np.int64]]:
        """The distinct rows but for the continuous column, and which of them each event has."""
        if len(self.row_conditions) == 1:
            return np.zeros((1, 1)), np.zeros(len(self._rows), np.int64)
        return _distinct_rows(np.where(np.arange(len(self.row_conditions)) == self._continuous[0], 0, self._rows))

    def _interpolated(self, coefficients: Floats, values: Mapping[str, float], level: int) -> RowGrid | None:
        if len(self._continuous) != 1:
            return None
        (place,), (groups, picks), mesh, weights = self._continuous, self._groups, None, _largest(coefficients)
        x = self._rows[:, place]
        middle, half = (x.max() + x.min()) / 2, np.ptp(x) / 2
        for count in (n for n in _NODE_COUNTS if 4 * n * len(groups) < len(x) or self._rule.always_interpolates):
            rows = np.repeat(groups, count, axis=0)
            rows[:, place] = np.tile(middle + half * chebyshev.chebpts2(count), len(groups))
            mesh = self._rule.mesh(self, rows, values, level) if mesh is None else mesh
            integrals, sizes, errors = self._integrate(rows, mesh, weights, values)
            is_logarithmic = len(weights) == 1 and bool((weights * integrals > 0.5 * sizes).all())
            tails = abs(_series(integrals, count, is_logarithmic)[..., -2:]).sum(axis=-1)
            tail = tails.max() if is_logarithmic else (weights @ tails / sizes.reshape(-1, count).min(axis=1)).max()
            # Well within the tolerance, so that it stays within it as the parameters move.
            if tail < TOLERANCE / 100 and errors.max() < TOLERANCE / 4:
                if count not in self._plans:
                    basis = np.ascontiguousarray(chebyshev.chebvander((x - middle) / half, count - 1).T)
                    self._plans[count] = _Plan(rows, picks, count, basis)
                plan = self._plans[count]
                if not self._holds_between_nodes(plan, integrals, is_logarithmic, mesh, weights, values):
                    continue
                total = _at_events(coefficients, integrals, plan, is_logarithmic)
                return RowGrid(mesh, plan, weights, total, float(errors.max() + tail), is_logarithmic)
        return None

    def _holds_between_nodes(
        self,
        plan: _Plan,
        at_nodes: Floats,
        is_logarithmic: bool,
        mesh: Mesh,
        weights: Floats,
        values: Mapping[str, float],
    ) -> bool:
        """The nodes alone cannot show a step or a bump that lies between them."""
        assert plan.basis is not None
        some = plan._replace(picks=plan.picks[self._probes], basis=plan.basis[:, self._probes])
        exact, sizes, _ = self._integrate(self._rows[self._probes], mesh, weights, values)
        return bool((weights @ abs(_interpolant(at_nodes, some, is_logarithmic) - exact) <= TOLERANCE * sizes).all())

    def agrees(self, grid: RowGrid, values: Mapping[str, float], level: int) -> bool:
        """An interpolation is compared with direct integrals on a new mesh, for some of the events."""
        if grid.plan.basis is None:
            return super().agrees(grid, values, level)
        with np.errstate(all="ignore"):
            at_nodes, *_ = self._integrate(grid.plan.rows, grid.mesh, grid.weights, values)
            mesh = self._rule.mesh(self, grid.plan.rows, values, level)
            return self._holds_between_nodes(grid.plan, at_nodes, grid.is_logarithmic, mesh, grid.weights, values)

    @functools.cached_property
    def _probes(self) -> NDArray[np.intp]:
        """Events across the smooth column, and those at which any function of the columns alone is extreme."""
        x, leaves = self._rows[:, self._continuous[0]], [each.node for each in self.row_conditions]
        cells = ((x - x.min()) * (_PROBES / np.ptp(x))).astype(np.intp)
        # The last event in each cell.
        found = np.zeros(_PROBES + 1, np.intp)
        found[cells] = np.arange(len(x))
        order = toposort(strip_markers(self._shapes))
        others = [node for node in order if node.shape or (node.op is INPUT and node not in leaves)]
        alone = dependants(order, leaves) - dependants(order, others)
        used = list(dict.fromkeys(arg for node in order if node not in alone for arg in node.args if arg in alone))
        columns = {leaf: table(each, (Dim("events"),)) for leaf, each in zip(leaves, self._rows.T, strict=True)}
        extremes = [pick(each) for each in evaluate(substitute(used, columns), {}) for pick in (np.argmin, np.argmax)]
        return np.union1d(found, extremes).astype(np.intp)

    def _again(self, grid: RowGrid, values: Mapping[str, float]) -> Any:
        with np.errstate(all="ignore"):
            integrals, *_ = self._integrate(grid.plan.rows, grid.mesh, grid.weights, values)
            return _at_events(self._coefficients_at(values), integrals, grid.plan, grid.is_logarithmic)

    def on(self, grid: RowGrid) -> tuple[Node, Node]:
        plan, (integrals, sizes, error) = grid.plan, self._on_rows(grid)
        if plan.basis is None:
            picks = table(plan.picks, self._result)
            at_events = [gather(each, picks) for each in integrals]
        else:
            groups, nodes = len(plan.rows) // plan.nodes, plan.nodes
            at_nodes = [
                reshape(ops.log(each) if grid.is_logarithmic else each, (groups, 1, nodes)) for each in integrals
            ]
            transform, last = table(_to_coefficients(nodes)), table(1.0 * (np.arange(nodes) >= nodes - 2))
            series = [sum_along(each * transform) for each in at_nodes]
            tails = [sum_along(ops.absolute(each) * last) for each in series]
            at_events = self._series_at_events(series, plan)
            if grid.is_logarithmic:
                at_events, tail = [ops.exp(at_events[0])], tails[0]
            else:
                tail = _weighted(tails, grid) / -max_along(-reshape(sizes, (groups, nodes)))
            error += max_along(tail)
        columns = {column(x): table(self._given[x.name], self._result) for x in self.conditions}
        terms = map(operator.mul, substitute(self._coefficients, columns), at_events)
        return added(terms), error / allowed_error(grid)

    def _on_rows(self, grid: RowGrid) -> tuple[list[Node], Node, Node]:
        """Each term's integrals, the integrals of the absolute value, and the largest error relative to those."""
        plan, mesh, dims = grid.plan, grid.mesh, (Dim(object()),)
        length = len(plan.rows) if plan.nodes else Dim(object())
        heights = self._on_mesh([table(each, (length,)) for each in plan.rows.T], [table(p, dims) for p in mesh.points])
        if not mesh.points:
            return heights, _weighted([ops.absolute(each) for each in heights], grid), table(0.0)
        weights, checks = table(mesh.weights, dims), table(mesh.checks, dims)
        areas = [ops.where(ops.equal(weights, 0), 0, weights * each) for each in heights]
        sizes = _weighted([sum_along(ops.absolute(each)) for each in areas], grid)
        errors = _weighted([ops.absolute(sum_along(checks * each)) for each in heights], grid)
        rows = {x.node: each for x, each in zip(self.row_conditions, plan.rows.T, strict=True)}
        pairs = zip(areas, self._shapes, strict=True)
        integrals = [self._rule.marked(sum_along(each), shape, rows, self.name) for each, shape in pairs]
        return integrals, sizes, max_along(ops.where(ops.equal(errors, 0), 0, errors / sizes))

    def _series_at_events(self, series: Sequence[Node], plan: _Plan) -> list[Node]:
        assert plan.basis is not None
        flat = [reshape(each, (len(plan.rows),)) for each in series]
        if len(plan.rows) == plan.nodes:
            # Written out, so that it joins the loop over events.
            columns = [table(each, self._result) for each in plan.basis]
            return [added(element(each, k) * own for k, own in enumerate(columns)) for each in flat]
        basis = table(plan.basis, (plan.nodes, *self._result))
        places = table(plan.picks * plan.nodes, self._result) + table(np.arange(plan.nodes)[:, None])
        return [sum_along(gather(each, places) * basis, -2) for each in flat]


def _at_events(coefficients: Floats, integrals: Floats, plan: _Plan, is_logarithmic: bool) -> Floats:
    each = integrals[:, plan.picks] if plan.basis is None else _interpolant(integrals, plan, is_logarithmic)
    return (coefficients * each).sum(axis=0)  # type: ignore[no-any-return]


def _interpolant(integrals: Floats, plan: _Plan, is_logarithmic: bool) -> Floats:
    """By term and event."""
    assert plan.basis is not None
    series = _series(integrals, plan.nodes, is_logarithmic)
    each = series[:, 0] @ plan.basis if series.shape[1] == 1 else (series[:, plan.picks] * plan.basis.T).sum(axis=-1)
    return np.exp(each) if is_logarithmic else each


def _series(integrals: Floats, nodes: int, is_logarithmic: bool) -> Floats:
    """Chebyshev coefficients, by term and group."""
    at_nodes = np.log(integrals) if is_logarithmic else integrals
    return at_nodes.reshape(len(integrals), -1, nodes) @ _to_coefficients(nodes).T


def _weighted(terms: Sequence[Node], grid: RowGrid) -> Node:
    return added(table(w) * each for w, each in zip(grid.weights, terms, strict=True))


def _largest(coefficients: Floats) -> Floats:
    """Never all 0, since errors are relative to them."""
    sizes: Floats = abs(coefficients).max(axis=1, initial=0)
    return np.maximum(sizes, 1e-3 * sizes.max()) if sizes.any() else np.ones(len(sizes))


def _has_many(values: Floats) -> bool:
    return any(len(np.unique(each)) > _FEW_VALUES for each in (values[:100], values))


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
