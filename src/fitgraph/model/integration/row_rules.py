"""The ways to integrate a shape for some rows of its conditional columns: on panels, in a box or on a sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node
from fitgraph.graph.rewrite import substitute
from fitgraph.model.density.samples import Sample, SampleSum, terms_of
from fitgraph.model.integration import gauss_legendre
from fitgraph.model.integration.adaptive import MAX_PANELS
from fitgraph.model.integration.cubature import Axis, BoxIntegral, mesh_of_box
from fitgraph.model.integration.gauss_legendre import check_weights, first_edges, panel_points, panel_weights
from fitgraph.model.integration.infinite import survey
from fitgraph.model.observable_leaves import POINTS, column
from fitgraph.model.ranges import Side, is_infinite
from fitgraph.model.variables import Observable, Parameter

if TYPE_CHECKING:
    from fitgraph.model.integration.conditional import RowIntegral

_FIRST_PANELS = 8
_ROWS_PER_BOX = 6
_MAX_SAMPLE_ROWS = 512


class Mesh(NamedTuple):
    """`points` has an array for each of a rule's leaves. The sum of `checks` times the heights estimates the error."""

    points: Sequence[Floats]
    weights: Floats
    checks: Floats
    edges: Floats | None = None

    def errors(self, heights: Floats) -> Floats:
        if self.edges is None:
            return abs(heights[..., self.checks != 0] @ self.checks[self.checks != 0])  # type: ignore[no-any-return]
        return gauss_legendre.panel_errors(self.edges, heights).sum(axis=-1)  # type: ignore[no-any-return]


class Rule:
    """`leaves` stand for the points in a shape."""

    # Whether a column is interpolated in even if there are few events.
    always_interpolates = False

    @property
    def leaves(self) -> list[Node]:
        raise NotImplementedError

    def mesh(self, integral: RowIntegral, rows: Floats, values: Mapping[str, float], level: int) -> Mesh:
        """One that is accurate for each of a few rows."""
        raise NotImplementedError

    def marked(self, sums: Node, shape: Node, rows: Mapping[Node, Floats], name: str) -> Node:
        """The integrals of `shape` on those rows, with whatever a fit must know of them."""
        return sums


@dataclass(frozen=True)
class Formula(Rule):
    """For shapes that are integrals already."""

    @property
    def leaves(self) -> list[Node]:
        return []

    def mesh(self, integral: RowIntegral, rows: Floats, values: Mapping[str, float], level: int) -> Mesh:
        return Mesh([], np.ones(1), np.zeros(1))


@dataclass(frozen=True)
class LineRule(Rule):
    low: float
    high: float

    @property
    def leaves(self) -> list[Node]:
        return [POINTS]

    def mesh(self, integral: RowIntegral, rows: Floats, values: Mapping[str, float], level: int) -> Mesh:
        places, converges = integral.breakpoints(self.low, self.high, rows[len(rows) // 2], values), True
        if is_infinite(self.low, self.high):
            found = survey(
                lambda x: abs(integral.heights([x], rows, values)).sum(axis=(0, 1)), self.low, self.high, places, level
            )
            edges, converges = found.all_edges(), all(tail.converges for tail in found.tails)
        else:
            edges = first_edges(self.low, self.high, _FIRST_PANELS + 3 * level, places)
        while True:
            points, weights = panel_points(edges[:-1], edges[1:]).ravel(), panel_weights(edges).ravel()
            heights = integral.heights([points], rows, values)
            sizes = abs(heights[..., weights > 0]) @ weights[weights > 0]
            errors = gauss_legendre.panel_errors(edges, heights) / np.where(sizes, sizes, 1)[..., None]
            finer = gauss_legendre.halved(edges, errors.max(axis=(0, 1)) > 10 * gauss_legendre.PANEL_TOLERANCE)
            if not np.isfinite(sizes).all() or not len(edges) < len(finer) <= (MAX_PANELS << level) // 8:
                checks = check_weights(edges)
                # Towards an infinite end the last panel must stay negligible.
                outermost = [place for place, end in ((0, self.low), (-1, self.high)) if np.isinf(end)]
                checks[outermost] += 1e-3 * panel_weights(edges)[outermost]
                return Mesh([points], weights if converges else weights * np.nan, checks.ravel(), edges)
            edges = finer


@dataclass(frozen=True, eq=False)
class BoxRule(Rule):
    sides: Sequence[Side]

    @property
    def leaves(self) -> list[Node]:
        return [column(side.observable) for side in self.sides]

    def mesh(self, integral: RowIntegral, rows: Floats, values: Mapping[str, float], level: int) -> Mesh:
        """Each axis has the edges that any of the outermost rows, or the last, needs."""
        held = {each.node: Parameter(f"the column {each.name}", 0) for each in integral.row_conditions}
        (shape,) = substitute([integral.all_shapes], {leaf: each.node for leaf, each in held.items()})
        box, names = BoxIntegral(shape, self.sides, integral.name, signed=True), [each.name for each in held.values()]
        chosen = dict.fromkeys([len(rows) - 1, *rows.argmin(axis=0), *rows.argmax(axis=0), len(rows) // 2])
        grids = [
            box.adapt({**values, **dict(zip(names, rows[i], strict=True))}, level) for i in list(chosen)[:_ROWS_PER_BOX]
        ]
        axes = [
            own[0] if own[0].edges is None else Axis.between(np.unique(np.concatenate([each.edges for each in own])))
            for own in zip(*(grid.axes for grid in grids), strict=True)
        ]
        return Mesh(*mesh_of_box(axes))


@dataclass(frozen=True, eq=False)
class SampleRule(Rule):
    observables: Sequence[Observable]
    sample: Sample
    kept: NDArray[np.bool_]

    always_interpolates = True

    @property
    def leaves(self) -> list[Node]:
        return list(map(column, self.observables))

    def mesh(self, integral: RowIntegral, rows: Floats, values: Mapping[str, float], level: int) -> Mesh:
        weights = self.sample.weights[self.kept]
        return Mesh([self.sample.columns[x.name][self.kept] for x in self.observables], weights, 0 * weights)

    def marked(self, sums: Node, shape: Node, rows: Mapping[Node, Floats], name: str) -> Node:
        if (count := len(next(iter(rows.values())))) > _MAX_SAMPLE_ROWS:
            names = " and ".join(f"'{leaf.attr.name}'" for leaf in rows)
            raise InputError(
                f"'{name}' would need a sum over its whole sample for each of {count:,} values of {names}. Other "
                "than through coefficients, only one column can enter, and only smoothly. Round its values, or leave "
                "out sample=."
            )
        terms = terms_of(shape, self.observables, self.sample)
        return sums + SampleSum(np.zeros(count), terms, self.sample, self.kept - np.int64(1), rows).node(sums.shape)
