"""A density that passes from one template to the next as a parameter changes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node, added, constant, table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import element
from fitgraph.model.density.density import Density, Joint, Part, integrated
from fitgraph.model.density.shape import Corner, Shape
from fitgraph.model.integration.adaptive import parameters_in, with_values
from fitgraph.model.observable_leaves import column
from fitgraph.model.pdf.arguments import increasing
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.box_table import Motion, tabulated_marginal
from fitgraph.model.pdf.composite import Composite, Sum
from fitgraph.model.pdf.convolution import Convolution
from fitgraph.model.pdf.template import Template
from fitgraph.model.variables import Observable, Value, as_value, distinct, number, variables_in
from fitgraph.tracing.array import Array

_ADVICE = "Bound the parameter of the morphing by the values of its templates."


class Morphing(Composite):
    r"""A density that interpolates between templates, such as signals simulated at several masses.

    Parameters
    ----------
    parameter : Value
        The quantity that the templates differ in: a parameter, or an expression of parameters. Bound it by the first
        and the last template's values, unless you mean to extrapolate.
    templates : dict
        A density for each of at least two values. They must have the same observables, and no yields.
    method : {"horizontal", "vertical"}, default "horizontal"
        "horizontal" moves the templates before it mixes them, so that a peak moves. "vertical" only mixes them, so a
        peak that moves appears twice.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    Between two templates at m₁ and m₂, the density at the value m is

    .. math:: f(x) = (1 - w) \, f_1(x) + w \, f_2(x), \qquad w = \frac{m - m_1}{m_2 - m_1}

    Horizontal morphing first interpolates the templates' means and standard deviations with the same weights. It shifts
    and scales each template to those, along each observable, and normalises it again. This is RooFit's RooMomentMorph
    with its `Linear` setting.

    Beyond the first or the last value, horizontal morphing moves the nearest template on, with the mean and standard
    deviation extrapolated. Vertical morphing extrapolates the weights, which can make the density negative.

    References
    ----------
    M. Baak, S. Gadatsch, R. Harrington and W. Verkerke, Nucl. Instrum. Meth. A 771 (2015) 39, arXiv:1410.7388.

    Examples
    --------
    >>> x, pole = fg.Observable("x", 110, 140), fg.Parameter("pole", 125, 120, 130)
    >>> templates = {120: fg.pdf.Gaussian(x, 120, 1), 130: fg.pdf.Gaussian(x, 130, 1)}
    >>> fg.pdf.Morphing(pole, templates).pdf([120, 125, 130]).round(3)
    array([0.   , 0.399, 0.   ])
    >>> fg.pdf.Morphing(pole, templates, method="vertical").pdf([120, 125, 130]).round(3)
    array([0.199, 0.   , 0.199])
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
        for each in self._tables_to_move():
            if advice := first_of(filter(None, map(each._advice_on_steps, range(len(each.observables))))):
                raise InputError(
                    f"Horizontal Morphing would move the steps of '{each.label}', so the likelihood would jump at each "
                    f"event. {advice}"
                )

    @property
    def observables(self) -> tuple[Observable, ...]:
        return self._inner()[0].observables

    def _inner(self) -> Sequence[Pdf]:
        return list(self.templates.values())

    def _tables_to_move(self) -> list[Template]:
        found = (each for pdf in self._inner() for each in _tree(pdf) if isinstance(each, Template))
        return list(found) if self.method == "horizontal" else []

    def _kinks_at(self, values: Mapping[str, float]) -> list[Corner]:
        """A minimum often lies right on the value of a template."""
        place = evaluate(with_values([self.parameter.node], values), {})[0]
        if abs(place - self._values).min() > 1e-3 * np.diff(self._values).min():
            return super()._kinks_at(values)
        names = [each.name for each in parameters_in([self.parameter.node])]
        return [Corner(self.label, names, "kink"), *super()._kinks_at(values)]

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
        # A closed form need not hold beyond its range, so a fit checks one that is used there.
        trusted = all(shape.trusted for density in inner for shape in density.shapes())
        trusted &= self.method == "vertical" or all(map(_is_held, self._inner()))
        heights = mixture.normalised()
        return Density.of(
            Shape(self.label, self.observables, heights, {}, closed, None, _ADVICE, trusted, has_end_point=True)
        )

    def _moved(self, inner: Sequence[Density]) -> list[Density]:
        for density in inner:
            if density.conditions or any(shape.sample for shape in density.shapes()):
                raise InputError(
                    f"'{density.label}' is conditional or normalised on a sample, so Morphing cannot move it. Use "
                    "method='vertical'."
                )
        axes = [x for x in self.observables if x.name not in inner[0].discrete]
        weights, motions = self._weights(extrapolates=True), [dict[str, Motion]() for _ in inner]
        for x in axes:
            moments = [_mean_and_sigma(density, x) for density in inner]
            mean, sigma = (
                added(w * each for w, each in zip(weights, own, strict=True)) for own in zip(*moments, strict=True)
            )
            for own, (own_mean, own_sigma) in zip(motions, moments, strict=True):
                own[x.name] = Motion(*map(Array, (mean - own_mean, sigma / own_sigma, own_mean)))
        return [
            _moved_tables(density, own) or _moved_formula(pdf, density, own)
            for pdf, density, own in zip(self._inner(), inner, motions, strict=True)
        ]


def _tree(pdf: Pdf) -> Iterator[Pdf]:
    """The density and those whose formulas it is made of."""
    yield pdf
    if isinstance(pdf, Composite) and not isinstance(pdf, Convolution):
        yield from (each for inner in pdf._inner() for each in _tree(inner))


def _is_held(pdf: Pdf) -> bool:
    """A formula goes on beyond its range. A table or a convolution is not known there, and keeps its last height."""
    return any(isinstance(each, Template | Convolution) for each in _tree(pdf))


def _mean_and_sigma(density: Density, x: Observable) -> tuple[Node, Node]:
    marginal = tabulated_marginal(density, x, {})

    def average(node: Node) -> Node:
        found = integrated(
            node * (marginal or density.normalised()), density, [x] if marginal else density.observables, {}
        )
        return found if parameters_in([found]) else table(density.at(found, {}))

    # From the low end, since the error of an integral is relative and a mean may be 0.
    mean = table(x.low) + average(column(x) - table(x.low))
    return mean, ops.sqrt(average((column(x) - mean) * (column(x) - mean)))


def _clipped(u: Node, x: Observable) -> Node:
    low, high = table(x.low), table(x.high)
    return ops.where(u < low, low, ops.where(u > high, high, u))


def _discrete_of(density: Density) -> dict[str, Floats]:
    return {x.name: density.discrete[x.name] for x in density.observables if x.name in density.discrete}


def _moved_tables(density: Density, motions: Mapping[str, Motion]) -> Density | None:
    """Tables of several observables stay tables, and keep their exact integrals. None for any other density."""
    parts = []
    for weight, shape in density.parts:
        if not isinstance(shape, Shape) or not (before := shape.box_table):
            return None
        pairs = zip(before.observables, before.motions, strict=True)
        after = dataclasses.replace(
            before, motions=[own.then(motions[x.name]) if x.name in motions else own for x, own in pairs]
        )
        moved = dataclasses.replace(shape, heights=after.heights(), has_end_point=True, box_table=after)
        parts.append(Part(weight * moved.norm / shape.norm, moved))
    total = added(weight for weight, _ in parts)
    return Density(density.label, tuple(Part(weight / total, shape) for weight, shape in parts))


def _moved_formula(pdf: Pdf, density: Density, motions: Mapping[str, Motion]) -> Density:
    is_held = _is_held(pdf)
    places = {x: motions[x.name].in_table(Array(column(x))).node for x in density.observables if x.name in motions}
    (heights,) = substitute(
        [density.normalised()], {column(x): _clipped(u, x) if is_held else u for x, u in places.items()}
    )

    def closed(low: Array, high: Array) -> Any:
        (x,), (motion,) = density.observables, motions.values()
        ends = [motion.in_table(low).node, motion.in_table(high).node]
        inside = [_clipped(each, x) for each in ends] if is_held else ends
        if (area := _closed_form(density, *map(Array, inside))) is None:
            return None
        if is_held:
            (below, above), first, last = _heights_at_ends(density), ends[0] - inside[0], ends[1] - inside[1]
            area += Array(ops.where(last < 0, below, above) * last - ops.where(first < 0, below, above) * first)
        return motion.stretched(area)

    return Density.of(Shape(density.label, density.observables, heights, _discrete_of(density), closed))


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
