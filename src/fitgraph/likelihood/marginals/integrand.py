"""One group of linked factors, with the weighted points that integrate it."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node
from fitgraph.graph.structural import broadcast_to
from fitgraph.likelihood.linearisation import linearised_at
from fitgraph.likelihood.marginals.evaluation import ColumnFunction, Fitted, names_in
from fitgraph.likelihood.marginals.factors import Group
from fitgraph.likelihood.marginals.lattice import Proposal, lattice
from fitgraph.likelihood.marginals.selection import finite_intervals
from fitgraph.likelihood.marginals.strata import Strata
from fitgraph.model.density.density import Columns
from fitgraph.model.ranges import intervals_of, is_inside, is_within

_PILOT_POINTS = 2048
_PILOT_RUNS = 2
_POINTS_PER_ROW = 4
_MAX_ROWS = 8192
# Values in one pass: few enough for the cache; and with slopes many, since each pass derives the norms again.
_CHUNK = 1 << 16
_CHUNK_WITH_SLOPES = 1 << 18


@dataclass(frozen=True, eq=False)
class Rule:
    """Weighted points. Each has a row of the conditional columns, which is number `picks` of `rows`."""

    columns: Columns
    weights: Floats
    rows: Columns
    picks: Any


class Integrand:
    """Its arrays have an axis for the combinations of discrete values, and then one for the points.

    `data` are the fitted events, with `shares` that add up to 1. They give the conditional rows, and a first idea of
    where the density is large. `on_axis` names the columns of a variable that is to be histogrammed.
    """

    def __init__(self, fitted: Fitted, group: Group, data: Columns, shares: Floats, on_axis: frozenset[str]) -> None:
        self.fitted, self.group, self._data, self._region = fitted, group, data, dict(group.region)
        own = {x.name: x for density in group.densities for x in density.observables}
        of_rows = [cut for cut in group.cuts if names_in(cut).isdisjoint(own)]
        self.cuts = [cut for cut in group.cuts if cut not in of_rows]
        self.node = functools.reduce(lambda node, cut: ops.where(cut, node, 0.0), self.cuts, group.heights())
        given = sorted((names_in(self.node) | on_axis) - own.keys())
        # Each with whether all its rows are used, as they are for a histogram of its own columns.
        self._tables: list[tuple[Strata, bool]] = []
        if group.has_rows:
            self._tables.append((self._strata(data, shares, given, of_rows), bool(on_axis) and on_axis.isdisjoint(own)))
        self.sampled: set[str] = set()
        for shape in (shape for density in group.densities for shape in density.shapes()):
            if shape.sample:
                columns = {name: each for name, each in shape.sample.columns.items() if name in own}
                masses = shape.sample.weights * is_inside(columns, self._region)
                is_whole = not on_axis.isdisjoint(columns) or (columns.keys() == own.keys() and not group.has_rows)
                self._tables.append((self._strata(columns, masses, list(columns), []), is_whole))
                self.sampled |= columns.keys()
        free, discrete = [x for x in own.values() if x.name not in self.sampled], fitted.density.discrete
        listed = {x.name: discrete[x.name] for x in free if x.name in discrete}
        kept = [each[is_within(each, intervals_of(own[name], self._region))] for name, each in listed.items()]
        combinations = np.array(list(itertools.product(*kept)))
        self._discrete = {name: combinations[:, i, None] for i, name in enumerate(listed) if len(combinations)}
        self._combinations = len(combinations)
        self.continuous = {
            x.name: finite_intervals(intervals_of(x, self._region), data.get(x.name))
            for x in free
            if x.name not in discrete
        }
        self.is_empty = not all([self._combinations, *self.continuous.values(), *(len(s) for s, _ in self._tables)])
        self._rules: dict[tuple[int, str], tuple[Rule, ColumnFunction]] = {}
        self._totals: dict[Rule, float] = {}
        self._masses: dict[Rule, tuple[Columns, Floats]] = {}

    def _strata(self, columns: Columns, weights: Floats, names: list[str], cuts: list[Node]) -> Strata:
        """Of the rows that pass."""
        kept = np.logical_and.reduce([weights != 0, *(self.fitted.at(cut, columns) for cut in cuts)])
        rows = slice(None) if kept.all() else kept
        return Strata({name: columns[name][rows] for name in names}, weights[rows])

    def is_exact(self, held: str = "") -> bool:
        """Whether more points would change nothing, with one observable `held` on a grid."""
        if self.continuous.keys() - {held} or len(self._tables) > 1:
            return False
        return all(is_whole or strata.is_discrete for strata, is_whole in self._tables)

    @functools.cached_property
    def proposals(self) -> dict[str, Proposal]:
        """They start from the data, which miss no peak that matters, and then follow the integrand."""
        found = {}
        for name, intervals in self.continuous.items():
            events = self._data.get(name, np.empty(0))
            events = events[:: len(events) // 20_000 + 1]
            events = events[is_within(events, intervals)]
            found[name] = Proposal(intervals).following(events, np.ones(len(events)))
        for _ in range(_PILOT_RUNS):
            rule = self._rule(_PILOT_POINTS, found, is_pilot=True)
            masses = abs(self._evaluated(rule, ColumnFunction(self.fitted, self.node, rule.rows))).sum(axis=0)
            found = {name: each.following(rule.columns[name], masses) for name, each in found.items()}
        return found

    def _rule(self, count: int, proposals: Mapping[str, Proposal], *, is_pilot: bool = False) -> Rule:
        is_alone = len(proposals) + len(self._tables) == 1
        most = count if is_alone else min(count // _POINTS_PER_ROW, _MAX_ROWS)
        tables = [
            strata.rows(64 if is_pilot else most) if is_pilot or not is_whole else strata.whole()
            for strata, is_whole in self._tables
        ]
        if not proposals and len(tables) <= 1:
            rows, weights = tables[0] if tables else ({}, np.ones(1))
            return Rule(rows, weights, rows if self.group.has_rows else {}, np.arange(len(weights)))
        size = 1 << (max([count, *(len(weights) for _, weights in tables)]) - 1).bit_length()
        columns, weights, picks = dict[str, Floats](), np.full(size, 1 / size), []
        for dimension, (rows, shares) in enumerate(tables):
            picks.append(index := (lattice(size, dimension, count) * len(shares)).astype(np.intp))
            weights = weights * (size * shares / np.bincount(index))[index]
            columns |= {name: each[index] for name, each in rows.items()}
        for dimension, (name, proposal) in enumerate(proposals.items(), len(tables)):
            columns[name], widths = proposal(lattice(size, dimension, count))
            weights = weights * widths
        return Rule(columns, weights, *((tables[0][0], picks[0]) if self.group.has_rows else ({}, None)))

    def _prepared(self, count: int, held: str, *, is_smooth: bool) -> tuple[Rule, ColumnFunction]:
        """Gauss-Legendre points suit a single observable, unless bins or cuts put steps in the integrand."""
        key = (0 if self.is_exact(held) else count if is_smooth else -count), held
        if key not in self._rules:
            proposals = {name: self.proposals[name] for name in self.continuous if name != held}
            if is_smooth and len(proposals) == 1 and not self._tables and not self.cuts:
                ((name, proposal),) = proposals.items()
                points, weights = proposal.quadrature(count // 16)
                rule = Rule({name: points}, weights, {}, None)
            else:
                rule = self._rule(count, proposals)
            self._rules[key] = rule, ColumnFunction(self.fitted, self.node, rule.rows)
        return self._rules[key]

    def _chunks(self, rule: Rule, repeats: int, most: int) -> Iterator[tuple[slice, Columns]]:
        step = max(most // (repeats * self._combinations), 16)
        for start in range(0, len(rule.weights), step):
            some = slice(start, start + step)
            yield some, {name: each[some] for name, each in rule.columns.items()} | self._discrete

    def _weighted(self, rule: Rule, function: ColumnFunction, grid: Columns) -> Iterator[Floats]:
        lead = np.broadcast_shapes(*(each.shape for each in grid.values()), (self._combinations, 1))
        for some, columns in self._chunks(rule, math.prod(lead[:-2]), _CHUNK):
            heights = function({**columns, **grid}, None if rule.picks is None else rule.picks[some])
            yield np.broadcast_to(heights, (*lead[:-1], len(rule.weights[some]))) * rule.weights[some]

    def _evaluated(self, rule: Rule, function: ColumnFunction) -> Floats:
        return np.concatenate(list(self._weighted(rule, function, {})), axis=-1)

    def _weighted_slopes(self, rule: Rule, grid: Columns) -> Iterator[tuple[Columns, Floats]]:
        """Chunks of flat columns, and their weighted derivatives with a last axis for the parameters."""
        lead = np.broadcast_shapes(*(each.shape for each in grid.values()), (self._combinations, 1))
        for some, columns in self._chunks(rule, math.prod(lead[:-2]), _CHUNK_WITH_SLOPES):
            shape = (*lead[:-1], len(rule.weights[some]))
            flat = {name: np.broadcast_to(each, shape).ravel() for name, each in {**columns, **grid}.items()}
            if self.node.shape:
                (node,), _ = self.fitted.density.on([self.node], flat)
            else:
                node = broadcast_to(self.node, (1,))
            slopes = linearised_at(node, self.fitted.values)[1]
            slopes = np.broadcast_to(slopes, (math.prod(shape), slopes.shape[1])).reshape(*shape, -1)
            yield flat, slopes * rule.weights[some, None]

    def total(self, count: int) -> float:
        """The integral, from about `count` points."""
        rule, function = self._prepared(count, "", is_smooth=True)
        if rule not in self._totals:
            self._totals[rule] = float(sum(each.sum() for each in self._weighted(rule, function, {})))
        return self._totals[rule]

    def total_slopes(self, count: int) -> Floats:
        rule, _ = self._prepared(count, "", is_smooth=True)
        return np.sum([each.sum(axis=(0, 1)) for _, each in self._weighted_slopes(rule, {})], axis=0)  # type: ignore[no-any-return]

    def along(self, name: str, points: Floats, count: int) -> Floats:
        """The integral over everything else, at each value of one continuous observable."""
        chunks = self._weighted(*self._prepared(count, name, is_smooth=True), {name: points[:, None, None]})
        return np.sum([each.sum(axis=(1, 2)) for each in chunks], axis=0)  # type: ignore[no-any-return]

    def slopes_along(self, name: str, points: Floats, count: int) -> Floats:
        chunks = self._weighted_slopes(self._prepared(count, name, is_smooth=True)[0], {name: points[:, None, None]})
        return np.sum([each.sum(axis=(1, 2)) for _, each in chunks], axis=0)  # type: ignore[no-any-return]

    def sample(self, count: int) -> tuple[Columns, Floats]:
        """Columns that broadcast, and the share of the integral at each point."""
        rule, function = self._prepared(count, "", is_smooth=False)
        if rule not in self._masses:
            self._masses[rule] = {**rule.columns, **self._discrete}, self._evaluated(rule, function)
        return self._masses[rule]

    def sample_slopes(self, count: int) -> Iterator[tuple[Columns, Floats]]:
        """Chunks of flat columns, and a row of derivatives for each point."""
        for columns, slopes in self._weighted_slopes(self._prepared(count, "", is_smooth=False)[0], {}):
            yield columns, slopes.reshape(-1, slopes.shape[-1])
