"""One formula, and its integral: in closed form, as a sum over values or over a sample, or by quadrature."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError, TraceError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node, constant, table, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import broadcast_to, sum_along
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.log_scale import Scaled, scaled
from fitgraph.model.density.log_sum_exp import Component
from fitgraph.model.density.samples import Sample as Sample
from fitgraph.model.density.samples import SampleSum
from fitgraph.model.integration.adaptive import Integral, Quadrature, integrals_in, with_values
from fitgraph.model.integration.breakpoint_search import hidden_corners, suspects
from fitgraph.model.integration.breakpoints import Breakpoints, CornerKind
from fitgraph.model.integration.change_of_variables import with_fixed_edges, with_smooth_ends
from fitgraph.model.integration.conditional import RowIntegral
from fitgraph.model.integration.cubature import BoxIntegral
from fitgraph.model.integration.largest_exponent import LargestExponent
from fitgraph.model.integration.monte_carlo import sum_by_moments
from fitgraph.model.observable_leaves import POINTS, along, column, in_columns, observables_in
from fitgraph.model.ranges import Region, Side, boxes, intervals_of, is_inside
from fitgraph.model.variables import Observable, Parameter, leaf_values, parameter_leaves, variables_in
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.captured import Datum
from fitgraph.tracing.python.calls import call
from fitgraph.tracing.recording import recording

if TYPE_CHECKING:
    from fitgraph.model.pdf.box_table import BoxTable

GENERAL_ADVICE = "Bound its parameters, or start from other values."
_ONE = constant(1.0)


class Corner(NamedTuple):
    """A place where the shape called `label` is not smooth, which depends on the parameters `names`."""

    label: str
    names: list[str]
    kind: CornerKind


class _Line(NamedTuple):
    """A shape along one observable. `suspects` may move a corner that no comparison shows."""

    x: Observable
    variables: dict[Node, list[str]]
    integrals: list[Quadrature]
    breakpoints: Breakpoints
    suspects: list[Parameter]


@dataclass(eq=False)
class Shape:
    """`heights` is a function of columns. `norm` is its integral over the ranges of `observables`.

    `trusted` marks a built-in one, whose closed form is right, and which is smooth unless it `has_end_point`.
    `discrete` has the values of each observable that takes only some. An `eager` closed form need not be traceable.
    `scaled_heights` and `scaled_norm` have a common factor taken out, so that in a far tail they do not underflow.
    """

    label: str
    observables: tuple[Observable, ...]
    heights: Node
    discrete: Mapping[str, Floats]
    closed_form: Callable[[Array, Array], Any] | None = None
    sample: Sample | None = None
    advice_when_negative: str = GENERAL_ADVICE
    trusted: bool = False
    eager: bool = False
    has_end_point: bool = False
    box_table: BoxTable | None = None

    def __post_init__(self) -> None:
        own = {x.name for x in self.observables}
        self.conditions = tuple(each for each in observables_in([self.heights]) if each.name not in own)
        self.is_line = len(own) == 1 and not self.discrete and self.sample is None
        if self.conditions and (len(own) > 1 or self.sample):
            raise InputError(
                f"'{self.label}' depends on '{self.conditions[0].name}' too. Only a density of one observable, with "
                "no sample, can be conditional. List it among the density's observables."
            )
        self._closed = self._closed_between(Datum(self.observables[0].low).node, Datum(self.observables[0].high).node)
        self._factor, self._exponent = log_sum_exp.factorised(self.heights)
        self.norm = self.integral({}) if self._closed is None else self._closed
        self.is_known_smooth = self.trusted and self._closed is not None and not self.has_end_point
        self.scaled_norm, self._shift = self._scaled(self.norm)
        exponent = self._exponent - self._shift if self._exponent and self._shift else self._exponent
        self.scaled_heights = self._factor * ops.exp(exponent) if exponent and self._shift else self.heights
        usable = (self.scaled_norm > 0) & (self.scaled_norm < math.inf)
        self.component = Component(ops.where(usable, 1, math.nan) / self.scaled_norm, self._factor, exponent)

    def _scaled(self, area: Node) -> Scaled:
        """Not one that differs by event, where the extra work would be done for each."""
        return scaled(area) if self._exponent and not self.conditions and not self.sample else Scaled(area)

    def _share(self, area: Scaled) -> Node:
        return Scaled(self.component.coefficient * area.factor, area.shift).over(Scaled(_ONE, self._shift)).value()

    def shapes(self) -> list[Shape]:
        return [self]

    def nodes(self) -> list[Node]:
        return [self.heights, self.norm]

    def probability(self, region: Region) -> Node | None:
        """None where the region cuts nothing off."""
        if not any(x.name in region for x in self.observables):
            return None
        return self._share(self._scaled(self.integral(region)))

    def integral(self, region: Region) -> Node:
        if self.box_table:
            return self.box_table.integral(region)
        if self.sample:
            kept = is_inside(self.sample.columns, region)
            columns = {name: each[kept] for name, each in self.sample.columns.items()}
            marker = SampleSum(np.ones(()), self._terms(*self.sample), self.sample, kept - np.int64(1)).node()
            return self._sum_over(columns, self.sample.weights[kept]) * marker
        return added(map(self._over_box, boxes(self.observables, region, self.discrete)))

    @functools.cached_property
    def _along(self) -> Node:
        return along(self.heights, self.observables[0])

    def _over_box(self, sides: Sequence[Side]) -> Node:
        (x, low, high, values), *others = sides
        if not others and values is not None:
            return in_columns(sum_along(substitute([self._along], {POINTS: table(values)})[0]))
        if not others and (closed := self._closed_between(Datum(low).node, Datum(high).node)) is not None:
            return closed
        if self.conditions:
            return RowIntegral(with_fixed_edges(self._along, low, high), low, high, self.label).leaf()
        heights, scale = self.heights, _ONE
        if self._exponent:
            shift = LargestExponent(self._factor, self._exponent, sides, self.label).leaf()
            heights, scale = self._factor * ops.exp(self._exponent - shift), ops.exp(shift)
        if others:
            return BoxIntegral(_suited_to_a_box(heights, sides), sides, self.label).leaf() * scale
        return Integral(along(heights, x), low, high, self.label, extrapolates=True).leaf() * scale

    def _sum_over(self, columns: Mapping[str, Floats], weights: Floats) -> Node:
        if found := sum_by_moments(self.heights, {column(x): columns[x.name] for x in self.observables}, weights):
            return found
        return sum_along(self._terms(columns, weights), per_term=True)

    def _terms(self, columns: Mapping[str, Floats], weights: Floats) -> Node:
        dims = (Dim(object()),)
        tables = {column(x): table(columns[x.name], dims) for x in self.observables}
        (heights,) = substitute([broadcast_to(self.heights, POINTS.shape)], tables, {POINTS.shape[0]: dims[0]})
        return table(weights, dims) * heights

    def _closed_between(self, low: Node, high: Node) -> Node | None:
        if not self.closed_form or not self.is_line:
            return None
        with contextlib.suppress(*[TraceError] * self.eager), recording():
            closed = call(self.closed_form, Array(low), Array(high))
            # A closed form takes the arguments as constant, so it fails if one depends on the observable.
            if closed is not None and self.observables[0].node not in toposort([node := cast(lift(closed), "float64")]):
                return in_columns(node)
        return None

    def _slice(self, x: Observable, held: Mapping[str, float]) -> Node:
        """A function of `POINTS`, with the other observables at one event's values."""
        node = along(self.heights, x)
        return substitute([node], {each.node: table(held[each.name]) for each in variables_in(Observable, [node])})[0]

    def wrong_integral(self, values: Mapping[str, float], event: Mapping[str, float]) -> str | None:
        """Checks the user's closed form against quadrature."""
        if self._closed is None or self.trusted:
            return None
        (x,) = self.observables
        row = {column(each): table([event[each.name]]) for each in self.conditions}
        given = evaluate(with_values(substitute([self.norm], row), values), {})[0].item()
        grid = Integral(self._slice(x, event), x.low, x.high, self.label, extrapolates=True).adapt(values)
        if abs(given - grid.integral) > (1e-6 + 10 * grid.relative_error) * abs(given):
            return (
                f"The integral() of '{self.label}' gives {given:.8g}, but its shape integrates to {grid.integral:.8g}."
            )
        return None

    @functools.cached_property
    def _lines(self) -> list[_Line]:
        found = []
        for x in (x for x in self.observables if x.name not in self.discrete):
            node = along(self.heights, x)
            variables = parameter_leaves([node]) | {each.node: [each.name] for each in variables_in(Observable, [node])}
            integrals = integrals_in([node])
            leaves = [*variables, *(each.leaf() for each in integrals)]
            # The table of a built-in shape is smooth wherever no comparison shows a corner.
            moving = [] if self.trusted and (self._closed or self.box_table) else suspects(node)
            found.append(_Line(x, variables, integrals, Breakpoints(node, POINTS, leaves), moving))
        return found

    def corners(self, values: Mapping[str, float], region: Region, event: Mapping[str, float]) -> list[Corner]:
        """The corners that move with parameters, on the lines through one event."""
        found = []
        for x, variables, integrals, breakpoints, moving in self._lines:
            if moving:
                whole = Integral(self._slice(x, event), x.low, x.high, self.label)
                found += [Corner(self.label, [name], kind) for name, kind in hidden_corners(whole, moving, values)]
            if not breakpoints.may_have_corners:
                continue
            numbers = leaf_values(variables, {**event, **values})
            numbers += [each.adapt(values).integral for each in integrals]
            found += [
                Corner(self.label, [parameter.name for parameter in variables_in(Parameter, nodes)], kind)
                for interval in intervals_of(x, region)
                for nodes, kind in breakpoints.corners(*interval, numbers)
            ]
        return [corner for corner in found if corner.names]


def _suited_to_a_box(heights: Node, sides: Sequence[Side]) -> Node:
    """With the same integral, but no roots at the ends, and along the first axis that has any, no moving edges."""
    has_fixed_edges = False
    for x, low, high, _ in (side for side in sides if side.values is None):
        line = along(heights, x)
        changed = line if has_fixed_edges else with_fixed_edges(line, low, high)
        has_fixed_edges |= changed is not line
        changed = with_smooth_ends(changed, low, high)
        heights = heights if changed is line else in_columns(changed, x)
    return heights


def added(nodes: Iterable[Node]) -> Node:
    return functools.reduce(operator.add, nodes)
