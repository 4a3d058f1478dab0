"""The integral of a shape over each bin of a histogram with several axes.

Each axis is cut into panels at its bin edges and breakpoints, and each panel has a Gauss-Legendre rule of its own
order. Most bins are narrow and need three to five points. The Gauss-Lobatto rule with one point more has the same
degree and an error of the other sign, so the difference of the two bounds the error. It also sees a panel's ends.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from fitgraph._typing import Floats, Mask
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import Evaluator
from fitgraph.graph.node import Node, constant, placeholder, table
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import broadcast_to, gather, max_along, segment_sum, sum_along
from fitgraph.model.integration import adaptive
from fitgraph.model.integration.adaptive import Exact, Quadrature, _own_integrals, in_tolerances
from fitgraph.model.integration.breakpoints import Breakpoints
from fitgraph.model.integration.conditional import RowIntegral
from fitgraph.model.integration.gauss_legendre import is_divisible
from fitgraph.model.integration.stretched_bins import stretched
from fitgraph.model.observable_leaves import POINTS, along, column, with_columns
from fitgraph.model.variables import Observable

# The bin edges of each observable, by name, in the order of the axes.
Edges = Mapping[str, Floats]
Integers = NDArray[np.int64]

# The error allowed to a bin, relative to its own content or that of the mean bin, whichever is larger.
TOLERANCE = 1e-7
# A small bin is also held to this many tolerances of itself, until that is below the floor times the mean bin.
_LENIENCY, _FLOOR = 1e4, 1e-6
# A new grid is this much better than it must be, so that it lasts while the parameters move.
_MARGIN = 30
_MIN_ORDER, _SPLIT_ORDER, _MAX_ORDER = 3, 8, 12
_MAX_ITERATIONS = 100
# The points that refinement may use, for up to two continuous axes and for more; and that the first grid may.
_MAX_PLANE_POINTS, _MAX_SPACE_POINTS, _MAX_FIRST_POINTS = 500_000, 2_000_000, 4_000_000


def shape_of(edges: Edges) -> tuple[int, ...]:
    return tuple(len(each) - 1 for each in edges.values())


def mesh_of(points: Mapping[str, Any]) -> dict[str, Any]:
    """Every combination of points, as flat columns."""
    return dict(zip(points, map(np.ravel, np.meshgrid(*points.values(), indexing="ij")), strict=True))


def bin_indices(columns: Mapping[str, Floats], edges: Edges) -> Integers:
    """The flat index of each row's bin, or -1 if it has none. As in NumPy, the last bin includes its upper edge."""
    places = [np.searchsorted(each[1:-1], columns[name], "right") for name, each in edges.items()]
    inside = [(each[0] <= columns[name]) & (columns[name] <= each[-1]) for name, each in edges.items()]
    return np.where(np.all(inside, axis=0), np.ravel_multi_index(places, shape_of(edges)), -1)


@functools.cache
def _nodes(order: int, is_check: bool) -> tuple[Floats, Floats]:
    """On [-1, 1], with their weights: Gauss-Legendre's, or for the check Gauss-Lobatto's."""
    if not is_check:
        return legendre.leggauss(order)
    polynomial = legendre.Legendre.basis(order)
    nodes = np.concatenate([[-1], polynomial.deriv().roots().real, [1]])
    return nodes, 2 / (order * (order + 1) * polynomial(nodes) ** 2)


class _Rule(NamedTuple):
    """Along one axis, with the panel and the bin of each point."""

    points: Floats
    weights: Floats
    panels: Integers
    bins: Integers


class _Panels(NamedTuple):
    edges: Floats
    orders: Integers

    def rule(self, bin_edges: Floats, is_check: bool) -> _Rule:
        nodes, weights = map(np.concatenate, zip(*(_nodes(n, is_check) for n in self.orders.tolist()), strict=True))
        panels = np.repeat(np.arange(len(self.orders)), self.orders + is_check)
        lows, highs = self.edges[panels], self.edges[panels + 1]
        half = (highs - lows) / 2
        # Just inside, since the shape may jump or diverge at the edge itself.
        inset = np.clip(32 * np.spacing(np.maximum(abs(lows), abs(highs))), half * 1e-9, half / 200)
        points = np.clip(lows + half * (nodes + 1), lows + inset, highs - inset)
        return _Rule(points, half * weights, panels, np.searchsorted(bin_edges[1:-1], lows, "right"))

    def refined(self, excess: Floats, chosen: Mask) -> _Panels:
        """With more points in the chosen panels, whose errors are `excess` times too large. A full one is halved."""
        steps = np.clip(np.ceil(np.log10(np.where(chosen, excess, 1)) / 2), 0, 4).astype(np.int64)
        lows, highs = self.edges[:-1], self.edges[1:]
        split = chosen & (self.orders == _MAX_ORDER) & is_divisible(lows, highs)
        orders = np.where(split, _SPLIT_ORDER, np.minimum(self.orders + steps, _MAX_ORDER))
        return _Panels(np.union1d(self.edges, ((lows + highs) / 2)[split]), np.repeat(orders, 1 + split))


@dataclass(frozen=True)
class CellGrid:
    """`panels` has the continuous axes. `worst` is the largest error of a bin, in units of what is allowed."""

    panels: dict[str, _Panels]
    values: Mapping[str, float]
    level: int
    integral: Floats
    relative_error: float
    worst: float


class CellIntegrals(Quadrature):
    """The integrals of `heights`, a function of the observables' columns, as one flat vector.

    Along the observables in `discrete` it is summed over their values.
    """

    advice = "The shape may diverge, or have an edge that cuts across bins. Normalise it on a sample=."

    def __init__(
        self, heights: Node, observables: Sequence[Observable], edges: Edges, discrete: Mapping[str, Floats], name: str
    ) -> None:
        self._arguments = heights, observables, edges, discrete, name
        # A norm that differs by row needs this grid's points, so it is integrated here, and is no leaf of the loss.
        rows = [each for each in _own_integrals([heights]) if isinstance(each, RowIntegral)]
        norms = {each: placeholder(object()) for each in rows}
        (heights,) = substitute([heights], {each.leaf(): broadcast_to(norms[each], POINTS.shape) for each in rows})
        heights = broadcast_to(heights, POINTS.shape)
        # The sum only tells which parameters and integrals are needed.
        super().__init__(sum((each.shape for each in rows), heights), name)
        self._result, by_name = (math.prod(shape_of(edges)),), {x.name: x for x in observables}
        self._sums = {key: _summed(key, discrete[key], each) for key, each in edges.items() if key in discrete}
        # Breakpoints are sought on the lines through the middle of the other axes.
        middles = {key: (each[0] + each[-1]) / 2 for key, each in edges.items()}
        middles |= {key: discrete[key][len(discrete[key]) // 2] for key in self._sums}
        held = {by_name[key].node: table(each) for key, each in middles.items()}
        held |= dict.fromkeys(norms.values(), constant(1.0))
        lines = {key: substitute([along(heights, by_name[key])], held)[0] for key in edges if key not in discrete}
        self._breakpoints = {key: Breakpoints(line, POINTS, self._leaves) for key, line in lines.items()}
        conditions = {x.name for each in rows for x in each.conditions}
        heights, self._cuts = stretched(heights, [by_name[key] for key in lines if key not in conditions], edges)
        self._edges = {key: np.arange(len(e), dtype=float) if key in self._cuts else e for key, e in edges.items()}
        self._rows = {each: placeholder(object(), POINTS.shape) for each in rows}
        self._heights = with_columns([heights], {norms[r]: self._rows[r] for r in rows})[0] if rows else heights
        self._inputs = [*(column(by_name[key]) for key in edges), *self._rows.values()]
        self._evaluate = Evaluator(strip_markers([self._heights]), [*self._inputs, *self._leaves])
        if self._result[0] * _MIN_ORDER ** len(self._breakpoints) > _MAX_FIRST_POINTS:
            raise InputError(
                f"'{name}' does not factorise, and {self._result[0]:,} bins are too many to integrate it over. "
                "Merge bins, normalise it on a sample=, or fit the events with NLL."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return CellIntegrals, self._arguments

    def _first_panels(self, values: Mapping[str, float], order: int) -> dict[str, _Panels]:
        panels = {}
        for name, breakpoints in self._breakpoints.items():
            edges = self._cuts.get(name, self._edges[name])
            if name not in self._cuts:
                marks = np.array(
                    [mark.position for mark in breakpoints.find(edges[0], edges[-1], self._numbers(values))]
                )
                edges = np.union1d(edges, marks[abs(marks[:, None] - edges).min(axis=1) > 1e-13 * abs(edges).max()])
            panels[name] = _Panels(edges, np.full(len(edges) - 1, order))
        return panels

    def _rules(self, panels: Mapping[str, _Panels], is_check: bool = False) -> dict[str, _Rule]:
        return {
            name: panels[name].rule(edges, is_check) if name in panels else self._sums[name]
            for name, edges in self._edges.items()
        }

    def _count(self, panels: Mapping[str, _Panels]) -> int:
        lengths = [int(each.orders.sum()) for each in panels.values()]
        return math.prod(lengths) * math.prod(len(rule.points) for rule in self._sums.values())

    def adapt(self, values: Mapping[str, float], level: int = 0) -> CellGrid:
        """Raise the order of each panel until the bins that it crosses are accurate, or the points run out."""
        panels = self._first_panels(values, _MIN_ORDER)
        budget = (1 + level) * max(_MAX_PLANE_POINTS if len(panels) < 3 else _MAX_SPACE_POINTS, self._count(panels))
        if level and self._count(finer := self._first_panels(values, _MIN_ORDER + level)) <= budget:
            panels = finer
        with np.errstate(all="ignore"):
            for _ in range(_MAX_ITERATIONS):
                finer = self._refined(panels, values, level, budget)
                if self._count(finer) == self._count(panels):
                    break
                panels = finer
            rules = self._rules(panels), self._rules(panels, is_check=True)
            areas, checks = (self._binned(self._areas(each, values, level), each).ravel() for each in rules)
            errors, size = abs(areas - checks), abs(areas).sum()
            worst = np.max(errors / _allowed(np.fmax(abs(areas), abs(checks)), size / areas.size))
        return CellGrid(panels, dict(values), level, areas, float(errors.sum() / size) if size else 0.0, float(worst))

    def _refined(
        self, panels: dict[str, _Panels], values: Mapping[str, float], level: int, budget: int
    ) -> dict[str, _Panels]:
        """The same panels if they are accurate, or if there is no room for more points."""
        rules, excess, errors = self._rules(panels), {}, {}
        areas = self._areas(rules, values, level)
        if not np.isfinite(areas).all():
            return panels
        cells = abs(self._binned(areas, rules))
        for name, own in panels.items():
            place, check = list(rules).index(name), own.rule(self._edges[name], is_check=True)
            ours = self._binned(areas, rules, name)
            theirs = self._binned(self._areas(rules | {name: check}, values, level), rules | {name: check}, name)
            bins = np.searchsorted(self._edges[name][1:-1], own.edges[:-1], "right")
            allowed = _allowed(np.fmax(cells.take(bins, place), abs(theirs)), cells.mean()) / _MARGIN
            others = tuple(i for i in range(len(rules)) if i != place)
            excess[name] = np.nan_to_num(abs(ours - theirs) / allowed).max(axis=others)
            errors[name] = np.nan_to_num(abs(ours - theirs)).sum(axis=others)
        # If not all inaccurate panels can be refined, those with the largest errors are.
        every = np.concatenate([[0.0], *errors.values()])
        for least in np.quantile(every, [0, 0.5, 0.75]):
            finer = {n: p.refined(excess[n], (excess[n] > 1) & (errors[n] >= least)) for n, p in panels.items()}
            if self._count(finer) <= budget:
                return finer
        return panels

    def _binned(self, areas: Floats, rules: Mapping[str, _Rule], by_panel: str | None = None) -> Floats:
        """Summed within each bin, or along one axis within each panel."""
        for place, (name, rule) in enumerate(rules.items()):
            groups = rule.panels if name == by_panel else rule.bins
            count = groups[-1] + 1 if name == by_panel else len(self._edges[name]) - 1
            present, starts = np.unique(groups, return_index=True)
            sums = np.zeros((count, *np.delete(areas.shape, place)))
            sums[present] = np.add.reduceat(np.moveaxis(areas, place, 0), starts)
            areas = np.moveaxis(sums, 0, place)
        return areas

    def _areas(self, rules: Mapping[str, _Rule], values: Mapping[str, float], level: int) -> Floats:
        """What each point of the mesh adds, with a dimension for each axis."""
        norms = [own.adapt(values, level).integral[picks] for own, picks in self._row_integrals(rules)]
        columns = mesh_of({name: rule.points for name, rule in rules.items()})
        weights = _weights(rules)
        heights: Floats = self._evaluate([*columns.values(), *norms, *self._numbers(values)])[0]
        return weights * heights.reshape(weights.shape)

    def _row_integrals(self, rules: Mapping[str, _Rule]) -> list[tuple[RowIntegral, Integers]]:
        """Each on the mesh of just its own conditions, with the row of that for each point of the whole mesh."""
        found, lengths = [], [len(rule.points) for rule in rules.values()]
        for integral in self._rows:
            names = {x.name for x in integral.conditions}
            rows = mesh_of({name: rule.points for name, rule in rules.items() if name in names})
            shape = [length if name in names else 1 for name, length in zip(rules, lengths, strict=True)]
            picks = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), lengths).ravel()
            found.append((integral.given(rows, (Dim(object()),)), picks))
        return found

    def on(self, grid: CellGrid) -> tuple[Node, Node]:
        (areas, of_norms), (checks, _) = (
            self._on_rules(self._rules(grid.panels, each), grid) for each in (False, True)
        )
        errors, size = ops.absolute(areas - checks), sum_along(ops.absolute(areas))
        sizes, mean = ops.maximum(ops.absolute(areas), ops.absolute(checks)), size * table(1 / grid.integral.size)
        allowed = TOLERANCE * ops.minimum(ops.maximum(sizes, mean), _LENIENCY * sizes + _FLOOR * mean)
        of_bins = max_along(errors / allowed) / table(np.fmax(1, 4 * grid.worst))
        # The total has the same tolerance. It guards a grid on which some bins could not reach theirs.
        of_total = in_tolerances(sum_along(errors), size, Exact(grid.integral, max(grid.relative_error, TOLERANCE / 4)))
        return areas, functools.reduce(ops.maximum, [of_bins, of_total, *of_norms])

    def _on_rules(self, rules: Mapping[str, _Rule], grid: CellGrid) -> tuple[Node, list[Node]]:
        """The integrals, and the errors of the norms that differ by row."""
        dims, errors = (Dim(object()),), []
        inputs = [table(each, dims) for each in mesh_of({name: rule.points for name, rule in rules.items()}).values()]
        for integral, picks in self._row_integrals(rules):
            norms, error = integral.on(integral.adapt(grid.values, grid.level))
            inputs.append(gather(norms, table(picks, dims)))
            errors.append(error)
        (heights,) = substitute([self._heights], dict(zip(self._inputs, inputs, strict=True)))
        places = mesh_of({name: rule.bins for name, rule in rules.items()})
        bins = table(np.ravel_multi_index(list(places.values()), shape_of(self._edges)), dims)
        return segment_sum(heights * table(_weights(rules).ravel(), dims), bins, self._result[0]), errors

    def _size(self, grid: CellGrid) -> Any:
        return _allowed(abs(grid.integral), abs(grid.integral).mean()) / adaptive.TOLERANCE

    def _again(self, grid: CellGrid, values: Mapping[str, float]) -> Any:
        rules = self._rules(grid.panels)
        return self._binned(self._areas(rules, values, grid.level), rules).ravel()


def _summed(name: str, values: Floats, edges: Floats) -> _Rule:
    bins = bin_indices({name: values}, {name: edges})
    kept = bins >= 0
    return _Rule(values[kept], np.ones(kept.sum()), bins[kept], bins[kept])


def _weights(rules: Mapping[str, _Rule]) -> Floats:
    weights: Floats = functools.reduce(np.multiply.outer, [rule.weights for rule in rules.values()])
    return weights


def _allowed(sizes: Floats, mean: Any) -> Any:
    return TOLERANCE * np.minimum(np.maximum(sizes, mean), _LENIENCY * sizes + _FLOOR * mean)
