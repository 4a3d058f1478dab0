"""The distribution of one observable, as numbers for a plot."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph.node import Node
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.density import Columns, Density, Joint, Part, dependence
from fitgraph.model.integration.adaptive import integrals_in
from fitgraph.model.integration.conditional import RowIntegral
from fitgraph.model.integration.cubature import BoxIntegral
from fitgraph.model.integration.gauss_legendre import gauss_legendre
from fitgraph.model.pdf.box_table import tabulated_marginal
from fitgraph.model.pdf.products import needed_for
from fitgraph.model.ranges import Region, boxes, is_infinite, is_inside, require_finite
from fitgraph.model.variables import Observable

# A conditional density is averaged over this many events at most.
_MAX_CONDITIONS = 1000


class Marginals:
    """Of the part of a density that lies in `region`, averaged over the conditional columns of `events`.

    Together they integrate to the yield there, or to 1. A density that is normalised by a sample gives a
    histogram of that, with `edges`.
    """

    _most_evaluations = 2_000_000

    def __init__(
        self, density: Density, x: Observable, region: Region, events: Columns, weights: Floats | None, edges: Floats
    ) -> None:
        self._density, self._x, self._region, self._edges = density, x, region, edges
        self._rows = _typical_rows({each.name: events[each.name] for each in density.conditions}, weights)

    def at(self, points: Floats, values: Mapping[str, float]) -> list[Floats]:
        """For each part of the density."""
        return [self._of(part, points, values) for part in self._density.parts]

    def _of(self, part: Part, points: Floats, values: Mapping[str, float]) -> Floats:
        density, x, (weight, factor) = self._density, self._x, part
        needed = needed_for(factor, x)
        tabulated = tabulated_marginal(needed, x, self._region)
        heights = (tabulated or log_sum_exp.density(needed.components())) * weight
        if isinstance(factor, Joint):
            names = {each.name for each in needed.observables}
            rest = [each for each in factor.densities if each.observables[0].name not in names]
            if rest and (share := Joint(factor.label, rest).probability(self._region)) is not None:
                heights *= share
        if not density.extended:
            heights /= density.weight_in(self._region)
        others = [each for each in needed.observables if each.name != x.name and not tabulated]
        samples = [shape.sample for shape in needed.shapes() if shape.sample and x.name in shape.sample.columns]
        if samples and len(samples[0].columns) == len(needed.observables):
            columns, masses = samples[0]
            masses = (
                masses * is_inside(columns, self._region) * self._averaged(heights, values, columns, ({}, np.ones(1)))
            )
            bins = np.apply_along_axis(
                lambda row: np.histogram(columns[x.name], self._edges, weights=row)[0], -1, masses
            )
            return np.take(bins / np.diff(self._edges), np.searchsorted(self._edges[1:-1], points, "right"), -1)
        return self._averaged(heights, values, {x.name: points}, self._rule(needed, others, values))

    def _rule(
        self, needed: Density, others: Sequence[Observable], values: Mapping[str, float]
    ) -> tuple[Columns, Floats]:
        """Points in the other observables, and their weights."""
        if not others:
            return {}, np.ones(1)
        heights, rules = needed.normalised(), []
        adapts = not needed.conditions and not any(isinstance(each, RowIntegral) for each in integrals_in([heights]))
        for sides in boxes(others, self._region, needed.discrete):
            edges = needed.infinite_edges(sides, values)
            if adapts:
                (own,), *_ = boxes([self._x], {}, needed.discrete)
                own = own._replace(low=self._edges[0], high=self._edges[-1]) if is_infinite(*own[1:3]) else own
                axes = BoxIntegral(heights, [*sides, own], needed.label, edges).adapt(values).axes[:-1]
                lines = [(axis.points[axis.weights > 0], axis.weights[axis.weights > 0]) for axis in axes]
            else:
                for x in (x for x, low, high, _ in sides if is_infinite(low, high) and x.name not in edges):
                    require_finite(x, f"A plot of '{needed.label}' integrates over other observables, which")
                panels = 16 if len(sides) == 1 else 2
                lines = [
                    gauss_legendre(edges[x.name] if x.name in edges else np.linspace(low, high, panels + 1))
                    if listed is None
                    else (listed, np.ones(len(listed)))
                    for x, low, high, listed in sides
                ]
            mesh = np.meshgrid(*(points for points, _ in lines), indexing="ij")
            rules.append([each.ravel() for each in (*mesh, functools.reduce(np.multiply.outer, [w for _, w in lines]))])
        *columns, weights = map(np.concatenate, zip(*rules, strict=True))
        return {each.name: column for each, column in zip(others, columns, strict=True)}, weights

    def _averaged(
        self, heights: Node, values: Mapping[str, float], points: Columns, rule: tuple[Columns, Floats]
    ) -> Floats:
        """At each point, the sum over a rule and over the conditional rows."""
        (columns, weights), (rows, shares) = rule, self._rows
        if any(each.name in rows for each in dependence(heights)):
            columns = {name: np.repeat(each, len(shares)) for name, each in columns.items()}
            columns |= {name: np.tile(each, len(weights)) for name, each in rows.items()}
            weights = np.outer(weights, shares).ravel()
        count, found = len(next(iter(points.values()))), []
        for some in np.array_split(np.arange(count), min(count * len(weights) // self._most_evaluations + 1, count)):
            mesh = {name: np.repeat(each[some], len(weights)) for name, each in points.items()}
            mesh |= {name: np.tile(each, len(some)) for name, each in columns.items()}
            at = self._heights(heights, values, mesh, len(some) * len(weights))
            found.append(at.reshape(*at.shape[:-1], len(some), -1) @ weights)
        return np.concatenate(found, axis=-1)

    def _heights(self, node: Node, values: Mapping[str, float], columns: Columns, count: int) -> Floats:
        """A subclass may give several rows."""
        return np.broadcast_to(self._density.at(node, values, columns), count)


def _typical_rows(columns: Columns, weights: Floats | None) -> tuple[Columns, Floats]:
    """Distinct rows that stand for the events, and the share of the events that each stands for."""
    if not columns:
        return {}, np.ones(1)
    order = np.lexsort(list(columns.values())[::-1])
    shares = np.ones(len(order)) if weights is None else weights[order]
    if len(order) > _MAX_CONDITIONS:
        # Quantiles follow the distribution far more closely than a random draw would.
        starts = np.arange(_MAX_CONDITIONS) * len(order) // _MAX_CONDITIONS
        order, shares = order[starts + len(order) // (2 * _MAX_CONDITIONS)], np.add.reduceat(shares, starts)
    rows, which = np.unique(np.column_stack([each[order] for each in columns.values()]), axis=0, return_inverse=True)
    return dict(zip(columns, rows.T, strict=True)), np.bincount(which.ravel(), shares) / shares.sum()
