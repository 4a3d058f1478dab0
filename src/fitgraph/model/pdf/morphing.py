"""A density that passes from one template to the next as a parameter changes."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.node import Node, constant, table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import element
from fitgraph.model.density.density import Density, Joint, Part, integrated
from fitgraph.model.density.shape import Shape, added
from fitgraph.model.integration.adaptive import parameters_in
from fitgraph.model.observable_leaves import column
from fitgraph.model.pdf.arguments import increasing
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.composite import Composite, Sum
from fitgraph.model.pdf.convolution import Convolution
from fitgraph.model.pdf.template import Template
from fitgraph.model.variables import Observable, Value, as_value, distinct, number, variables_in
from fitgraph.tracing.array import Array


class Morphing(Composite):
    """Interpolates between densities that are known at some values of `parameter`, as RooMomentMorph does.

    Args:
        parameter: A parameter, or an expression of parameters.
        templates: A dict from at least two values to densities of the same observables, with no yields.
        method: "horizontal" moves the two nearest templates to the interpolated mean and standard deviation before it
            mixes them, so that a peak moves. "vertical" only mixes them.

    Beyond the first and the last value, horizontal morphing moves the nearest template on along the same straight
    lines, and vertical morphing extrapolates, which can make it negative.

    Example:
        fg.pdf.Morphing(fg.Parameter("mass", 125, 120, 130), {120: light, 125: nominal, 130: heavy})
    """

    def __init__(
        self,
        parameter: Value,
        templates: Mapping[float, Pdf],
        *,
        method: Literal["horizontal", "vertical"] = "horizontal",
        name: str = "",
    ) -> None:
        self.name, self.parameter, self.method = name, as_value(parameter, "The parameter of Morphing"), method
        if not isinstance(templates, Mapping) or not all(isinstance(each, Pdf) for each in templates.values()):
            raise InputError(f"The templates of Morphing must be a dict from values to densities, not {templates!r}.")
        by_value = {number(value, "Each value of Morphing"): pdf for value, pdf in templates.items()}
        self.templates = dict(sorted(by_value.items()))
        self._values = increasing(list(self.templates), "The values of Morphing")
        self._check()
        self.__post_init__()

    def _check(self) -> None:
        if self.method not in ("horizontal", "vertical"):
            raise InputError(f"The method of Morphing must be 'horizontal' or 'vertical', not {self.method!r}.")
        if (other := first_of(variables_in(Observable, [self.parameter.node]))) is not None:
            raise InputError(f"The parameter of Morphing cannot depend on the observable '{other.name}'.")
        every = distinct(x for pdf in self._inner() for x in pdf.observables)
        for value, pdf in self.templates.items():
            if len(pdf.observables) != len(every):
                missing = next(x.name for x in every if x.name not in {each.name for each in pdf.observables})
                raise InputError(
                    f"Morphing needs densities of the same observables, but that at {value:g} lacks '{missing}'."
                )
            if pdf.extended:
                raise InputError("Morphing takes densities with no yields. Give the yield to a Sum that holds it.")
            if self.method == "horizontal" and any(
                isinstance(each, Template) and each._has_steps for each in _tree(pdf)
            ):
                raise InputError(
                    f"The template at {value:g} has steps, which Morphing would move, so the likelihood would jump at "
                    "each event. Use Histogram(..., order=1), or method='vertical'."
                )

    @property
    def observables(self) -> tuple[Observable, ...]:
        return self._inner()[0].observables

    def _inner(self) -> Sequence[Pdf]:
        return list(self.templates.values())

    def _weights(self, *, extrapolates: bool) -> list[Node]:
        """Of each template. At most two are not 0, and they add up to 1."""
        m, values, last = self.parameter.node, [table(each) for each in self._values], len(self._values) - 2
        # How far the parameter is through each interval. The last one includes its upper end.
        passed = [constant(1.0)]
        for i in range(last + 1):
            t = (m - values[i]) / (values[i + 1] - values[i])
            t = t if extrapolates and i == 0 else ops.where(m < values[i], 0, t)
            is_past = m > values[i + 1] if i == last else m >= values[i + 1]
            passed.append(t if extrapolates and i == last else ops.where(is_past, 1, t))
        return [each - following for each, following in zip(passed, [*passed[1:], constant(0.0)], strict=True)]

    def _composed(self, inner: Sequence[Density]) -> Density:
        weights = self._weights(extrapolates=self.method == "vertical")
        # A Sum checks that the densities can be added.
        Sum(list(self._inner()), fractions=list(map(Array, weights[:-1])))._composed(inner)
        members = self._moved(inner) if self.method == "horizontal" else inner
        parts = [Part(w * own, factor) for w, each in zip(weights, members, strict=True) for own, factor in each.parts]
        mixture = Density(self.label, tuple(parts))
        # As one factor, so that plots and yields do not list the templates.
        if not mixture.is_line:
            return Density.of(Joint(self.label, [mixture]))
        closed = functools.partial(_closed_form, mixture)
        return Density.of(Shape(self.label, self.observables, mixture.normalised(), {}, closed, None, _ADVICE))

    def _moved(self, inner: Sequence[Density]) -> list[Density]:
        for density in inner:
            if density.conditions or any(shape.sample for shape in density.shapes()):
                raise InputError(
                    f"'{density.label}' is conditional or normalised on a sample, so Morphing cannot move it. Use "
                    "method='vertical'."
                )
        axes = [x for x in self.observables if x.name not in inner[0].discrete]
        weights, lines = self._weights(extrapolates=True), [dict[Observable, _Line]() for _ in inner]
        for x in axes:
            moments = [_mean_and_sigma(density, x) for density in inner]
            mean, sigma = (
                added(w * each for w, each in zip(weights, own, strict=True)) for own in zip(*moments, strict=True)
            )
            for own, (own_mean, own_sigma) in zip(lines, moments, strict=True):
                own[x] = _Line(mean, own_mean, ops.where(sigma > 0, own_sigma / sigma, math.nan))
        return [_moved(*each) for each in zip(self._inner(), inner, lines, strict=True)]


_ADVICE = "Bound the parameter of the morphing by the values of its templates."


class _Line:
    """The map from the observable to that of a template."""

    def __init__(self, mean: Node, own_mean: Node, slope: Node) -> None:
        self._mean, self._own_mean, self.slope = mean, own_mean, slope

    def __call__(self, x: Node) -> Node:
        return self._own_mean + (x - self._mean) * self.slope


def _tree(pdf: Pdf) -> Iterator[Pdf]:
    """The density and those whose formulas it is made of."""
    yield pdf
    if isinstance(pdf, Composite) and not isinstance(pdf, Convolution):
        yield from (each for inner in pdf._inner() for each in _tree(inner))


def _mean_and_sigma(density: Density, x: Observable) -> tuple[Node, Node]:
    def average(node: Node) -> Node:
        found = integrated(node * density.normalised(), density, density.observables, {})
        return found if parameters_in([found]) else table(density.at(found, {}))

    # From the low end, since the error of an integral is relative and a mean may be 0.
    mean = table(x.low) + average(column(x) - table(x.low))
    return mean, ops.sqrt(average((column(x) - mean) * (column(x) - mean)))


def _clipped(u: Node, x: Observable) -> Node:
    low, high = table(x.low), table(x.high)
    return ops.where(u < low, low, ops.where(u > high, high, u))


def _moved(pdf: Pdf, density: Density, lines: Mapping[Observable, _Line]) -> Density:
    """A formula goes on beyond its range. A table or a convolution is not known there, and keeps its last height."""
    is_held = any(isinstance(each, Template | Convolution) for each in _tree(pdf))
    places = {column(x): _clipped(line(column(x)), x) if is_held else line(column(x)) for x, line in lines.items()}
    (heights,) = substitute([density.normalised()], places)

    def closed(low: Array, high: Array) -> Any:
        ((x, line),) = lines.items()
        ends = [line(low.node), line(high.node)]
        inside = [_clipped(each, x) for each in ends] if is_held else ends
        if (area := _closed_form(density, *map(Array, inside))) is None:
            return None
        if is_held:
            (below, above), (first, last) = _heights_at_ends(density), (ends[0] - inside[0], ends[1] - inside[1])
            area += Array(ops.where(last < 0, below, above) * last - ops.where(first < 0, below, above) * first)
        return area / Array(line.slope)

    discrete = {x.name: density.discrete[x.name] for x in density.observables if x.name in density.discrete}
    return Density.of(Shape(density.label, density.observables, heights, discrete, closed))


def _heights_at_ends(density: Density) -> list[Node]:
    (x,) = density.observables
    on_ends = density.on([density.normalised()], {x.name: np.array([x.low, x.high])})[0][0]
    return [element(on_ends, i) for i in range(2)]


def _closed_form(density: Density, low: Array, high: Array) -> Any:
    """The probability between two points of a density of one observable. None if a part has no closed form."""
    terms = []
    for weight, shape in density.parts:
        if not isinstance(shape, Shape) or (area := shape._closed_between(low.node, high.node)) is None:
            return None
        terms.append(weight * area / shape.norm)
    return Array(added(terms))
