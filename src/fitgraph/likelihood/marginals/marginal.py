"""The expected distribution of a variable in a selection, with as many points as the data's errors ask for."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphWarning
from fitgraph.graph.node import Node
from fitgraph.likelihood.marginals.bins import Binned, sides_of
from fitgraph.likelihood.marginals.curves import Curve, GridCurve, LineCurve, SampleCurve
from fitgraph.likelihood.marginals.evaluation import Fitted, names_in
from fitgraph.likelihood.marginals.factors import Group, Term, groups_of, terms_of
from fitgraph.likelihood.marginals.integrand import Integrand
from fitgraph.likelihood.marginals.selection import Selection, split_selection
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.density import Columns, Density
from fitgraph.model.observable_leaves import column
from fitgraph.model.ranges import Region, is_inside

_NUMBER_POINTS = 2048
# In error bars of the data: the root mean square of the change from one level to the next, whose own error is smaller.
_SETTLED = 0.15
_DOUBTFUL = 0.6
# The share of a density that the points may fail to find.
_MAX_LOST = 0.03
_LEVELS = 5
# With more, a grid starts a level higher, since two coarse levels may agree by chance.
_MANY_EVENTS = 10_000


class _Product(NamedTuple):
    """A curve, times integrals that do not involve its variable."""

    integrand: Integrand
    curve: Curve
    numbers: list[Integrand]
    totals: list[float]


class Marginal:
    """Events per unit of the variable. Its arrays of heights and contents have a row for each part of the density."""

    def __init__(self, parts: list[list[_Product]], scale: float, bins: int, parameters: int) -> None:
        self._parts, self._scale, self._parameters = parts, scale, parameters
        self._products = [each for part in parts for each in part]
        self.contents = self._summed([[each.curve.contents() for each in part] for part in parts], bins)
        #: The integrals that more points would change.
        self.inexact = [each.integrand for each in self._products if not each.curve.is_exact]
        self.inexact += [number for each in self._products for number in each.numbers if not number.is_exact()]

    def _summed(self, rows: list[list[Floats]], length: int) -> Floats:
        found = np.zeros((len(rows), length))
        for number, (part, own) in enumerate(zip(self._parts, rows, strict=True)):
            for product, row in zip(part, own, strict=True):
                found[number] += self._scale * math.prod(product.totals) * row
        return found

    def variances(self) -> Floats:
        """Of the summed contents, from the size of the samples that normalise them. Parts may share a sample."""
        errors = [
            abs(math.prod(totals)) * np.sqrt(curve.variances())
            for _, curve, _, totals in self._products
            if isinstance(curve, SampleCurve)
        ]
        return (self._scale * sum(errors, np.zeros(self.contents.shape[1]))) ** 2

    def in_cells(self) -> Floats | None:
        """As `SampleCurve.in_cells`, if all its curves are of that kind."""
        found = []
        for _, curve, _, totals in self._products:
            if (cells := curve.in_cells() if isinstance(curve, SampleCurve) else None) is None:
                return None
            found.append(cells * (self._scale * math.prod(totals)) ** np.array([[1], [2]]))
        return np.sum(found, axis=0) if found else None

    def marks(self) -> Floats:
        """Points that a drawing must not skip."""
        return np.concatenate([np.empty(0), *(each.curve.marks for each in self._products)])

    def at(self, points: Floats) -> Floats:
        return self._summed([[each.curve.at(points) for each in part] for part in self._parts], len(points))

    def linearised(self, points: Floats) -> tuple[Floats, Floats]:
        """The sum of the parts, and its Jacobian with a column for each parameter."""
        value, slopes = np.zeros(len(points)), np.zeros((len(points), self._parameters))
        for _, curve, numbers, totals in self._products:
            heights = curve.at(points)
            value += math.prod(totals) * heights
            slopes += math.prod(totals) * curve.slopes_at(points)
            for i, number in enumerate(numbers):
                others = math.prod(totals[:i] + totals[i + 1 :])
                slopes += others * np.outer(heights, number.total_slopes(_NUMBER_POINTS))
        return self._scale * value, self._scale * slopes


class Projector:
    """A density that was fitted in `fit_range` to `data`, with `weights` that add up to `total`.

    A conditional density is averaged over the data's rows. What one call has computed serves the next.
    """

    def __init__(
        self,
        density: Density,
        values: Mapping[str, float],
        fit_range: Region,
        data: Columns,
        weights: Floats | None,
        total: float,
    ) -> None:
        self.fitted, self._fit_range, self._data = Fitted(density, values), fit_range, data
        weights = np.ones(len(next(iter(data.values()), []))) if weights is None else weights
        self._shares, self._scale = weights / (weights.sum() or 1), 1.0 if density.extended else total
        self._mean_weight = weights @ weights / weights.sum() if len(weights) else 1.0
        norm = () if density.extended else (1 / density.weight_in(fit_range),)
        self._terms = [[Term(each.weights + norm, each.densities) for each in terms_of(part)] for part in density.parts]
        self._integrands: dict[tuple[Group, frozenset[str]], Integrand] = {}

    def with_rows(self, rows: Columns) -> Projector:
        """With other conditional rows, of equal weight, in place of the data's."""
        other, count = copy.copy(self), len(next(iter(rows.values())))
        other._data, other._shares, other._integrands = {**self._data, **rows}, np.full(count, 1 / count), {}
        return other

    def selection(self, cuts: Sequence[Node]) -> Selection:
        return split_selection(self.fitted, cuts, self._fit_range, self._data)

    def marginal(self, axis: Node, selection: Selection, pieces: Sequence[Floats], *, steps: bool = False) -> Marginal:
        """Of `axis`, a function of columns, in bins with the edges `pieces`. With `steps` a sample is not smoothed."""
        is_possible = all(selection.region.values())
        groups = [[groups_of(term, selection, axis) for term in part if is_possible] for part in self._terms]
        curves: dict[Integrand, Curve] = {}
        before = found = self._at_level(groups, axis, pieces, 0, steps, curves)
        if not found.inexact:
            return found
        # Such curves start with more points, and so reach the most a level sooner.
        is_costly = len(self._shares) > _MANY_EVENTS or any(isinstance(each, SampleCurve) for each in curves.values())
        for level in range(1, _LEVELS - is_costly):
            curves = {integrand: curve for integrand, curve in curves.items() if curve.is_exact}
            before, found = found, self._at_level(groups, axis, pieces, level, steps, curves)
            contents = found.contents.sum(axis=0)
            variances = self._mean_weight * (abs(contents) + self._mean_weight)
            change = math.sqrt(np.mean((contents - before.contents.sum(axis=0)) ** 2 / variances))
            # Two levels also agree if the points of both miss a narrow selection, or a narrow ridge.
            is_missed = not contents.any() and self._has_events(axis, selection, pieces)
            if is_missed or not all(self._is_resolved(each, level) for each in found.inexact):
                change = math.inf
            if not change > _SETTLED:
                break
        if change > _DOUBTFUL:
            warnings.warn(
                f"The projection of '{self.fitted.density.label}' has a numerical error that is not small beside the "
                "data's error bars, so do not trust its curve or pulls. The density or the selection is narrow in a "
                "combination of observables.",
                FitgraphWarning,
                stacklevel=2,
            )
        return found

    def _at_level(
        self,
        groups: list[list[tuple[Group, list[Group]]]],
        axis: Node,
        pieces: Sequence[Floats],
        level: int,
        steps: bool,
        curves: dict[Integrand, Curve],
    ) -> Marginal:
        """New curves are added to `curves`."""
        parts: list[list[_Product]] = [[] for _ in groups]
        for part, own in zip(parts, groups, strict=True):
            for main, others in own:
                integrand, numbers = self._integrand(main, names_in(axis)), [*map(self._integrand, others)]
                if any(each.is_empty for each in (integrand, *numbers)):
                    continue
                if integrand not in curves:
                    curves[integrand] = self._curve(integrand, axis, pieces, level, steps)
                totals = [each.total(_NUMBER_POINTS * 4**level) for each in numbers]
                part.append(_Product(integrand, curves[integrand], numbers, totals))
        return Marginal(parts, self._scale, len(sides_of(pieces)[0]), len(self.fitted.values))

    def _is_resolved(self, integrand: Integrand, level: int) -> bool:
        """Whether its densities, with no cuts, come out as normalised."""
        if not integrand.continuous:
            return True
        densities = integrand.group.densities
        heights = tuple(log_sum_exp.density(each.components()) for each in densities)
        whole = self._integrand(Group(heights, densities, (), (), integrand.group.has_rows))
        return abs(whole.total(_NUMBER_POINTS * 4**level) - 1) < _MAX_LOST

    def _has_events(self, axis: Node, selection: Selection, pieces: Sequence[Floats]) -> bool:
        if not len(self._shares):
            return False
        passes = (self.fitted.at(cut, self._data) for cut in selection.cuts)
        kept = np.logical_and.reduce([is_inside(self._data, selection.region), *passes])
        return bool(Binned(self.fitted.at(axis, self._data).astype(float), pieces).sums(kept).any())

    def _integrand(self, group: Group, on_axis: frozenset[str] = frozenset()) -> Integrand:
        # Variables of one sample, or of none, share their points.
        sampled = [set(shape.sample.columns) for each in group.densities for shape in each.shapes() if shape.sample]
        is_given = not on_axis <= {x.name for x in self.fitted.density.observables}
        key = group, (on_axis if is_given else frozenset()).union(*(names for names in sampled if names & on_axis))
        if key not in self._integrands:
            self._integrands[key] = Integrand(self.fitted, group, self._data, self._shares, key[1])
        return self._integrands[key]

    def _curve(self, integrand: Integrand, axis: Node, pieces: Sequence[Floats], level: int, steps: bool) -> Curve:
        needs, group = self.fitted.density.needs, integrand.group
        name = next((x.name for x in needs if column(x) is axis), "")
        if name not in integrand.continuous or any(name in names_in(cut) for cut in integrand.cuts):
            return SampleCurve(integrand, axis, pieces, level, steps)
        if len(group.densities) == 1 and group.densities[0].is_line and not group.has_rows:
            return LineCurve(integrand, name, pieces)
        return GridCurve(integrand, name, pieces, level + (len(self._shares) > _MANY_EVENTS))
