"""One formula, and its integral: in closed form, as a sum over values or over a sample, or by quadrature."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from fitgraph._typing import Floats
from fitgraph.errors import TraceError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node, added, constant, is_constant, table, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import broadcast_to
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.log_scale import Scaled, scaled
from fitgraph.model.density.log_sum_exp import Component
from fitgraph.model.density.samples import Sample
from fitgraph.model.integration.adaptive import Integral, Quadrature, integrals_in, with_values
from fitgraph.model.integration.breakpoint_search import hidden_corners, suspects
from fitgraph.model.integration.breakpoints import Breakpoints, CornerKind
from fitgraph.model.integration.closed_forms import ClosedForm
from fitgraph.model.integration.integrator import Integrator
from fitgraph.model.integration.limits import as_limit, end_node, is_infinite_end
from fitgraph.model.observable_leaves import POINTS, along, column, in_columns, observables_in
from fitgraph.model.ranges import Region, Side, boxes, intervals_of, is_inside
from fitgraph.model.variables import Observable, Parameter, leaf_values, parameter_leaves, variables_in
from fitgraph.tracing.array import Array, lift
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
    `closed_forms` are those of factors in it.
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
    closed_forms: Sequence[ClosedForm] = ()
    box_table: BoxTable | None = None

    def __post_init__(self) -> None:
        own = {x.name for x in self.observables}
        self.conditions = tuple(each for each in observables_in([self.heights]) if each.name not in own)
        self.is_line = len(own) == 1 and not self.discrete and self.sample is None
        self._factor, self._exponent = log_sum_exp.factorised(self.heights)

    # The integral is worked out only if it is needed, which it is not for a factor of a product.

    @functools.cached_property
    def _closed(self) -> Node | None:
        return self._closed_between(end_node(self.observables[0].low), end_node(self.observables[0].high))

    @functools.cached_property
    def norm(self) -> Node:
        return self.integral({}) if self._closed is None or self._is_by_terms else self._closed

    @property
    def _is_by_terms(self) -> bool:
        """Whether the closed forms of its terms serve better than that of the whole."""
        return bool(self.conditions and self.closed_forms)

    @property
    def is_known_smooth(self) -> bool:
        return self.trusted and bool(self._closed) and not self.has_end_point

    @functools.cached_property
    def _scaled_norm(self) -> Scaled:
        return self._scaled(self.norm)

    @property
    def scaled_norm(self) -> Node:
        return self._scaled_norm.factor

    @property
    def _shift(self) -> Node | None:
        return self._scaled_norm.shift

    @functools.cached_property
    def component(self) -> Component:
        exponent = self._exponent - self._shift if self._exponent and self._shift else self._exponent
        usable = (self.scaled_norm > 0) & (self.scaled_norm < math.inf)
        return Component(ops.where(usable, 1, math.nan) / self.scaled_norm, self._factor, exponent)

    @functools.cached_property
    def scaled_heights(self) -> Node:
        exponent = self.component.exponent
        return self._factor * ops.exp(exponent) if exponent and self._shift else self.heights

    @functools.cached_property
    def known_factors(self) -> Sequence[ClosedForm]:
        """What a product with this shape can integrate in closed form."""
        if self.closed_forms or not (self.trusted and self.closed_form and self._closed):
            return self.closed_forms
        name, (_, factor, exponent) = self.observables[0].name, self.component
        found = [ClosedForm(name, (self.heights,), self.closed_form, is_smooth=self.is_known_smooth)]
        if exponent:
            # As it stands in a Sum.
            factors = (ops.exp(exponent),) if is_constant(factor, 1) else (factor, ops.exp(exponent))
            found.append(ClosedForm(name, factors, self._scaled_between, is_smooth=self.is_known_smooth))
        return found

    def _scaled_between(self, low: Array, high: Array) -> Array:
        assert self.closed_form
        area = self._scaled(cast(lift(self.closed_form(low, high)), "float64"))
        return Array(area.over(Scaled(_ONE, self._shift)).value())

    @functools.cached_property
    def integrator(self) -> Integrator:
        return Integrator(self.label, self.closed_forms)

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
            return self.integrator.over_sample(self.heights, self.observables, self.sample, kept)
        return added(map(self._over_box, boxes(self.observables, region, self.discrete)))

    def _over_box(self, sides: tuple[Side, ...]) -> Node:
        low, high = end_node(sides[0].low), end_node(sides[0].high)
        closed = None if self._is_by_terms else self._closed_between(low, high)
        return closed or self.integrator.over_box(self.heights, sides)

    def _closed_between(self, low: Node, high: Node) -> Node | None:
        if not self.closed_form or not self.is_line:
            return None
        with contextlib.suppress(*[TraceError] * self.eager), recording():
            closed = call(self.closed_form, Array(low), Array(high))
            # A closed form takes the arguments as constant, so it fails if one depends on the observable.
            if closed is not None and self.observables[0].node not in toposort([node := cast(lift(closed), "float64")]):
                limit = as_limit(node) if is_infinite_end(low) or is_infinite_end(high) else node
                return limit and in_columns(limit)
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
        # Smooth factors need no search. Unequal numbers stand for them, so that the other factors do not cancel.
        smooth = dict.fromkeys(factor for each in self.closed_forms if each.is_smooth for factor in each.factors)
        numbers = {each: broadcast_to(table(2 + math.sin(i)), each.shape) for i, each in enumerate(smooth)}
        (heights,), found = substitute([self.heights], numbers), []
        for x in (x for x in self.observables if x.name not in self.discrete):
            node = along(heights, x)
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
