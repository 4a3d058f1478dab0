"""The integral of a shape, by its structure where it has one.

A shape is expanded as Σ cₖ(parameters, event's columns) × fₖ(observables), and a product over several observables is
integrated factor by factor. Each fₖ is then integrated once: in closed form, as a constant, or by quadrature. Only an
fₖ that itself depends on a column, as a smeared decay does on its resolution, is left for `RowIntegral`.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph.graph import ops
from fitgraph.graph.node import Node, added, constant, table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import broadcast_to, sum_along
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.samples import Sample, sum_over
from fitgraph.model.integration.adaptive import TOLERANCE, Integral, Quadrature, integrals_in
from fitgraph.model.integration.change_of_variables import suited_to_a_box, with_fixed_edges, with_smooth_ends
from fitgraph.model.integration.closed_forms import ClosedForm, closed_integral
from fitgraph.model.integration.conditional import RowIntegral
from fitgraph.model.integration.cubature import BoxIntegral, MomentIntegral
from fitgraph.model.integration.largest_exponent import LargestExponent
from fitgraph.model.integration.limits import end_node
from fitgraph.model.integration.moments import QuadraticForm
from fitgraph.model.integration.row_rules import BoxRule, Formula, LineRule, Rule, SampleRule
from fitgraph.model.integration.separation import PARAMETERS, Factors, Names, Separation, Terms, product_of, unbroadcast
from fitgraph.model.observable_leaves import POINTS, along, column, in_columns, observables_in
from fitgraph.model.ranges import Side, is_infinite, require_finite
from fitgraph.model.variables import Observable, parameter_leaves

_ONE = constant(1.0)
# With more combinations of discrete values than this, they become axes of a quadrature in place of terms.
_MAX_WRITTEN_OUT = 16
_MAX_MOMENT_AXES = 3

Sides = tuple[Side, ...]


class _Term(NamedTuple):
    """coefficient × the integral of `integrand` over `sides`, which differs by event. With no sides, it is done."""

    coefficient: Node
    integrand: Node | None = None
    sides: Sides = ()


class Integrator:
    """For the shape called `name`. `formulas` has what may be interpolated in place of each closed form it gives."""

    def __init__(self, name: str, known: Sequence[ClosedForm]) -> None:
        self._name, self._known = name, known
        self._separation = Separation([factor for each in known for factor in each.factors])
        self._done: dict[tuple[object, ...], list[_Term]] = {}
        self._ends: dict[tuple[float, float], tuple[Node, Node]] = {}
        self.formulas: dict[Node, RowIntegral] = {}
        # What was expanded, with the sum of the absolute values of its terms.
        self.expansions: dict[Node, Node] = {}

    def over_box(self, heights: Node, sides: Sides) -> Node:
        own = _names_of(sides)
        if len(sides) == 1 and sides[0].values is not None:
            points = {POINTS: table(sides[0].values)}
            return in_columns(sum_along(substitute([along(heights, sides[0].observable)], points)[0]))
        conditions = self._conditions(own, heights)
        if (len(sides) > 1 or conditions or self._known) and (terms := self._by_structure(heights, sides)):
            return self._assembled(terms)
        if conditions:
            return self._by_row([(_ONE, heights)], sides).leaf()
        return self._numerical(heights, sides, signed=False)

    def over_sample(
        self, heights: Node, observables: Sequence[Observable], sample: Sample, kept: NDArray[np.bool_]
    ) -> Node:
        own, total, by_row = frozenset(x.name for x in observables), [], []
        conditions = self._conditions(own, heights)
        terms: Terms = self._separation.terms(heights, own, conditions) if conditions else {(heights,): _ONE}
        for factors, coefficient in self._used(heights, terms).items():
            if self._conditions(own, *factors):
                by_row.append((coefficient, _with_scalar_conditions(product_of(factors), own)))
            else:
                total.append(coefficient * sum_over(product_of(factors), observables, sample, kept))
        if by_row:
            total.append(RowIntegral(by_row, SampleRule(tuple(observables), sample, kept), self._name).leaf())
        return added(total)

    def _closed(self, factors: Factors, side: Side) -> Node | None:
        # With the same nodes for the ends, the terms share what they have in common.
        ends = self._ends.setdefault((side.low, side.high), (end_node(side.low), end_node(side.high)))
        return closed_integral(factors, side, ends, self._known)

    def _used(self, node: Node, terms: Terms) -> Terms:
        if len(terms) > 1:
            self.expansions[node] = added(ops.absolute(each * product_of(factors)) for factors, each in terms.items())
        return terms

    def _conditions(self, own: Names, *nodes: Node) -> Names:
        return self._separation.names(*nodes) - own - {PARAMETERS}

    def _by_structure(self, heights: Node, sides: Sides) -> list[_Term] | None:
        """None if that gains nothing over one quadrature of the whole."""
        discrete = {column(side.observable): side.values for side in sides if side.values is not None}
        if not 0 < math.prod(map(len, discrete.values())) <= _MAX_WRITTEN_OUT:
            return None
        cases = [
            {leaf: broadcast_to(constant(value), POINTS.shape) for leaf, value in zip(discrete, values, strict=True)}
            for values in itertools.product(*discrete.values())
        ]
        summed = added(substitute([heights], case)[0] for case in cases)
        continuous = tuple(side for side in sides if side.values is None)
        own, conditions = _names_of(continuous), self._conditions(_names_of(sides), heights)
        if len(sides) == 1 and not conditions:
            products = self._separation.terms(heights, own, ())
            if not all(self._closed(factors, sides[0]) for factors in products):
                return None
        terms = self._terms(summed, continuous)
        if terms and conditions and own and all(_names_of(term.sides) == own for term in terms):
            left = self._conditions(own, *filter(None, (term.integrand for term in terms)))
            return None if left == conditions else terms
        return terms

    def _terms(self, node: Node, sides: Sides) -> list[_Term] | None:
        """Over continuous observables. None if the node cannot be taken apart at all."""
        names = self._separation.names(node)
        if (unused := next((side for side in sides if side.observable.name not in names), None)) is not None:
            rest = tuple(side for side in sides if side is not unused)
            return self._anyhow(unbroadcast(node) * table(unused.high - unused.low), rest)
        if not sides:
            return [_Term(unbroadcast(node))]
        own = _names_of(sides)
        conditions = self._conditions(own, node)
        if len(sides) > 1:
            if not conditions and len(sides) <= _MAX_MOMENT_AXES and PARAMETERS in names and QuadraticForm.of(node):
                return None
            products = self._separation.terms(node, own, {PARAMETERS, *conditions})
            varying = [f for factors in products for f in factors if not self._separation.names(f) <= own]
            if not varying:
                self._used(node, products)
                return [_Term(each * self._constant(factors, sides)) for factors, each in products.items()]
            # Once those observables are done, the rest may be constants.
            first = self._separation.names(*varying)
            sides = tuple(sorted(sides, key=lambda side: side.observable.name not in first))
        for side in sides:
            if found := self._one_first(node, side, tuple(each for each in sides if each is not side), conditions):
                return found
        if not conditions:
            return None
        products = self._used(node, self._separation.terms(node, own, conditions))
        return [
            term._replace(coefficient=coefficient * term.coefficient)
            for factors, coefficient in products.items()
            for term in self._unseparated(product_of(factors), sides)
        ]

    def _anyhow(self, node: Node, sides: Sides) -> list[_Term]:
        return self._terms(node, sides) or self._unseparated(node, sides)

    def _one_first(self, node: Node, side: Side, rest: Sides, conditions: Names) -> list[_Term] | None:
        """By integrating over `side`, and then over the `rest`, if no factor ties them together."""
        others, found = _names_of(rest), list[_Term]()
        products = self._separation.terms(node, {side.observable.name}, others | conditions)
        closed = {factors: self._closed(factors, side) for factors in products}
        if not all(closed[factors] or self._separation.names(*factors).isdisjoint(others) for factors in products):
            return None
        for factors, coefficient in self._used(node, products).items():
            if (area := closed[factors]) is None:
                (first,) = self._unseparated(product_of(factors), (side,))
            elif self._separation.names(area).isdisjoint(others):
                first = _Term(_ONE, area) if self._conditions(others, area) else _Term(area)
            else:
                first, coefficient = _Term(_ONE), coefficient * in_columns(area)
            found += [self._times(first, second) for second in self._anyhow(coefficient, rest)]
        return found

    def _times(self, first: _Term, second: _Term) -> _Term:
        if first.integrand is None:
            return second._replace(coefficient=first.coefficient * second.coefficient)
        other = second.coefficient if second.integrand is None else self._assembled([second])
        return first._replace(coefficient=first.coefficient * other)

    def _unseparated(self, node: Node, sides: Sides) -> list[_Term]:
        if self._conditions(_names_of(sides), node):
            return [_Term(_ONE, node, sides)]
        if (key := (node, *(side[1:3] for side in sides), _names_of(sides))) not in self._done:
            self._done[key] = [_Term(self._numerical(node, sides, signed=True))]
        return self._done[key]

    def _constant(self, factors: Factors, sides: Sides) -> Node:
        """The integral of factors that have no parameters, as a product over the groups that share no observable."""
        groups: list[tuple[Names, Factors]] = [(frozenset([side.observable.name]), ()) for side in sides]
        for factor in factors:
            linked = [group for group in groups if group[0] & self._separation.names(factor)]
            joined = frozenset().union(*(names for names, _ in linked)), (*(f for _, fs in linked for f in fs), factor)
            groups = [*(group for group in groups if group not in linked), joined]
        parts = (
            self._unseparated(product_of(own), tuple(side for side in sides if side.observable.name in names))[0]
            for names, own in groups
        )
        return functools.reduce(operator.mul, (part.coefficient for part in parts))

    def _numerical(self, heights: Node, sides: Sides, *, signed: bool) -> Node:
        """With no conditional columns. A `signed` shape may have an integral of 0."""
        _require_finite_box(sides, self._name)
        (factor, exponent), scale = log_sum_exp.factorised(heights), _ONE
        if exponent:
            shift = self._leaf(LargestExponent(ops.absolute(factor) if signed else factor, exponent, sides, self._name))
            heights, scale = factor * ops.exp(exponent - shift), ops.exp(shift)
        if len(sides) == 1:
            x, low, high, _ = sides[0]
            shape = along(heights, x)
            shape = with_smooth_ends(shape, low, high) if signed and not is_infinite(low, high) else shape
            line = Integral(shape, low, high, self._name, extrapolates=True, signed=signed)
            return (self._leaf(line) if signed else line.leaf()) * scale
        heights = suited_to_a_box(heights, sides)
        kind = MomentIntegral if QuadraticForm.of(heights) else BoxIntegral
        return self._leaf(kind(heights, sides, self._name, signed=signed)) * scale

    def _leaf(self, integral: Quadrature) -> Node:
        """A plain number if it has no parameters and is accurate, which spares each fit its checks."""
        if parameter_leaves([integral.shape]) or integrals_in([integral.shape]):
            return integral.leaf()
        grid = integral.adapt({})
        return table(grid.integral) if grid.relative_error < TOLERANCE / 10 else integral.leaf()

    def _assembled(self, terms: Sequence[_Term]) -> Node:
        total, by_row = [], defaultdict(list)
        if plain := [term.coefficient for term in terms if term.integrand is None]:
            total.append(added(factor * each for factor, each in self._collected([(c, _ONE) for c in plain], 0)))
        for coefficient, integrand, sides in terms:
            if integrand is None:
                continue
            # One that is itself made of such integrals cannot go inside another.
            nested = [each for each in integrals_in([coefficient]) if isinstance(each, RowIntegral)]
            key = _names_of(sides), self._conditions(_names_of(sides), integrand), coefficient if nested else _ONE
            by_row[key].append(_Term(_ONE if nested else coefficient, integrand, sides))
        for (*_, outside), group in by_row.items():
            pairs = [(coefficient, integrand) for coefficient, integrand, _ in group if integrand]
            pairs = self._collected(pairs, len({integrand for _, integrand in pairs}))
            total.append(outside * self._on_rows(pairs, group[0].sides))
        return added(total)

    def _collected(self, pairs: Sequence[tuple[Node, Node]], distinct: int) -> list[tuple[Node, Node]]:
        """Σ coefficient × integrand, in the fewer terms: by the coefficients' columns, or by integrand."""
        by_columns: dict[Node, list[Node]] = defaultdict(list)
        by_integrand: dict[Node, list[Node]] = defaultdict(list)
        for coefficient, integrand in pairs:
            by_integrand[integrand].append(coefficient)
            columns = self._conditions(frozenset(), coefficient)
            for factors, scalar in self._separation.terms(coefficient, columns, {PARAMETERS}).items():
                by_columns[product_of(factors)].append(scalar * integrand)
        if len(by_columns) <= (distinct or len(pairs)):
            return [(factor, added(parts)) for factor, parts in by_columns.items()]
        return [(added(parts), integrand) for integrand, parts in by_integrand.items()]

    def _on_rows(self, pairs: Sequence[tuple[Node, Node]], sides: Sides) -> Node:
        if sides:
            return self._by_row(pairs, sides).leaf()
        whole = added(coefficient * in_columns(area) for coefficient, area in pairs)
        self.formulas[whole] = RowIntegral(pairs, Formula(), self._name)
        return whole

    def _by_row(self, pairs: Sequence[tuple[Node, Node]], sides: Sides) -> RowIntegral:
        rule: Rule
        if len(sides) == 1:
            x, low, high, _ = sides[0]
            terms, rule = [(c, with_fixed_edges(along(f, x), low, high)) for c, f in pairs], LineRule(low, high)
        else:
            _require_finite_box(sides, self._name)
            own = _names_of(sides)
            terms, rule = (
                [(c, _with_scalar_conditions(suited_to_a_box(f, sides), own)) for c, f in pairs],
                BoxRule(sides),
            )
        return RowIntegral(terms, rule, self._name)


def _require_finite_box(sides: Sides, name: str) -> None:
    for side in sides:
        if len(sides) > 1 and is_infinite(side.low, side.high):
            require_finite(side.observable, f"'{name}' is integrated numerically in several observables, which")


def _names_of(sides: Sides) -> Names:
    return frozenset(side.observable.name for side in sides)


def _with_scalar_conditions(node: Node, own: Names) -> Node:
    scalars = {column(x): broadcast_to(x.node, POINTS.shape) for x in observables_in([node]) if x.name not in own}
    return broadcast_to(substitute([node], scalars)[0], POINTS.shape)
