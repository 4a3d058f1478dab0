"""Products of densities and efficiencies."""

from __future__ import annotations

import functools
import graphlib
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeGuard

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.model.density.density import Density, Joint, Marginal, Part
from fitgraph.model.density.shape import Shape
from fitgraph.model.observable_leaves import in_columns
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.composite import Composite
from fitgraph.model.variables import Observable, distinct, variables_in
from fitgraph.tracing.array import Array


class Product(Composite):
    r"""A product of densities, for a fit in several observables or a density times an efficiency.

    Parameters
    ----------
    factors : list of Pdf or expressions
        At least one density, and any efficiencies, which are expressions of the densities' observables and of
        parameters. One density may have yields, if no other factor shares its observables.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    Factors of different observables are normalised apart, which gives f(x)·g(y). One that is conditional on another's
    observable stays so. Factors that share an observable are multiplied first and normalised together,

    .. math:: \frac{f(x) \, \epsilon(x)}{\int f(u) \, \epsilon(u) \, du}

    so a density such as a `Histogram` can serve as an efficiency too. A nested product is the density that it would be
    by itself, so an efficiency on a joint density reshapes all of that. RooFit has RooProdPdf and RooEffProd for these.

    Examples
    --------
    >>> x, t = fg.Observable("x", -5, 5), fg.Observable("t", 0, 10)
    >>> decay = fg.pdf.Exponential(t, -1)
    >>> fg.pdf.Product([fg.pdf.Gaussian(x, 0, 1), decay]).pdf({"x": 0, "t": [0, 1]}).round(3)
    array([0.399, 0.147])

    An efficiency that removes short times:

    >>> fg.pdf.Product([decay, 1 - np.exp(-3 * t)]).pdf([0, 1]).round(3)
    array([0.   , 0.466])
    """

    def __init__(self, factors: Sequence[Pdf | Array], *, name: str = "") -> None:
        if not isinstance(factors, list | tuple) or not all(isinstance(each, Pdf | Array) for each in factors):
            raise InputError(
                f"The first argument of Product must be a list of densities or efficiencies, not {factors!r}."
            )
        self.name, self.factors = name, tuple(factors)
        if not self._inner():
            raise InputError("Product needs at least one density.")
        if sum(pdf.extended for pdf in self._inner()) > 1:
            raise InputError("Only one factor of a Product can have yields.")
        own = {x.name for x in self.observables}
        for each in self._flat():
            if isinstance(each, Array) and (each.ndim or own.isdisjoint(x.name for x in _observables_of(each))):
                raise InputError(
                    "An efficiency in a Product must be an expression of one of its densities' observables."
                )
        self.__post_init__()

    def _flat(self) -> list[Pdf | Array]:
        return [inner for each in self.factors for inner in (each._flat() if _is_plain_product(each) else [each])]

    def _inner(self) -> Sequence[Pdf]:
        return [each for each in self._flat() if isinstance(each, Pdf)]

    @property
    def observables(self) -> tuple[Observable, ...]:
        return distinct(x for pdf in self._inner() for x in pdf.observables)

    @property
    def extended(self) -> bool:
        return any(pdf.extended for pdf in self._inner())

    def _composed(self, inner: Sequence[Density]) -> Density:
        densities = self._normalised_apart(iter(inner))
        if len(densities) == 1:
            return densities[0]
        if (with_yields := first_of(density for density in densities if density.extended)) is not None:
            parts = [
                Part(
                    weight,
                    Joint(factor.label, [Density.of(factor) if each is with_yields else each for each in densities]),
                )
                for weight, factor in with_yields.parts
            ]
            return Density(self.label, tuple(parts), extended=True)
        return Density.of(Joint(self.label, densities))

    def _normalised_apart(self, inner: Iterator[Density]) -> list[Density]:
        """The densities whose plain product this is. `inner` yields those of `_inner` in turn."""
        densities: list[Density] = []
        links: dict[Density, set[str]] = {}
        for each in self.factors:
            if _is_plain_product(each):
                densities += (nested := each._normalised_apart(inner))
                links |= _ancestors(nested)
            elif isinstance(each, Pdf):
                densities.append(next(inner))
        factors: list[Density | Array] = [*densities, *(each for each in self.factors if isinstance(each, Array))]
        # A factor that reshapes p(x|y) in a joint density reshapes y too, so both are normalised together.
        reshaped = [each for group in self._groups(factors, {}) if len(group) > 1 for each in group]
        links = {each: links[each] for each in reshaped if isinstance(each, Density) and each in links}
        return _in_order([self._merged(group) for group in self._groups(factors, links)])

    def _groups(
        self, factors: Sequence[Density | Array], links: Mapping[Density, set[str]]
    ) -> list[list[Density | Array]]:
        """The factors that are linked by the observables that they are normalised over, or by `links`."""
        own, groups = {x.name for x in self.observables}, list[tuple[set[str], list[Any]]]()
        for factor in factors:
            if isinstance(factor, Density):
                names = {x.name for x in factor.observables} | links.get(factor, set())
            else:
                names = own & {x.name for x in _observables_of(factor)}
            linked = [group for group in groups if group[0] & names]
            groups = [group for group in groups if not group[0] & names]
            groups.append(
                (names.union(*(each for each, _ in linked)), [*(f for _, each in linked for f in each), factor])
            )
        return [members for _, members in groups]

    def _merged(self, group: Sequence[Density | Array]) -> Density:
        densities = [each for each in group if isinstance(each, Density)]
        if len(group) == 1:
            return densities[0]
        observables = distinct(x for density in densities for x in density.observables)
        if (density := first_of(density for density in densities if density.extended)) is not None:
            raise InputError(
                f"Multiplying '{density.label}' by a function of its own observable would change what its yields mean. "
                "Multiply each of its densities, and give the yields to the Sum of those."
            )
        terms = [each.as_factor(observables) if isinstance(each, Density) else in_columns(each.node) for each in group]
        shapes = [shape for density in densities for shape in density.shapes()]
        discrete = {name: values for shape in shapes for name, values in shape.discrete.items()}
        samples = list({id(shape.sample): shape.sample for shape in shapes if shape.sample}.values())
        if samples and (len(samples) > 1 or len(samples[0].columns) < len(observables)):
            raise InputError("Factors that are normalised together can have only one sample, of all their observables.")
        heights = functools.reduce(operator.mul, terms)
        sample, known = next(iter(samples), None), [each for shape in shapes for each in shape.known_factors]
        return Density.of(Shape(self.label, observables, heights, discrete, sample=sample, closed_forms=known))


def _is_plain_product(factor: Pdf | Array) -> TypeGuard[Product]:
    return isinstance(factor, Product) and factor._simulated is None


def _ancestors(densities: Sequence[Density]) -> dict[Density, set[str]]:
    """For each factor of a joint density, in order, the others' observables that it is conditional on, however far."""
    found: dict[Density, set[str]] = {}
    for density in densities:
        given = {x.name for x in density.conditions}
        parents = [each for each in found if given & {x.name for x in each.observables}]
        found[density] = {name for each in parents for name in (*found[each], *(x.name for x in each.observables))}
    return found


def _observables_of(expression: Array) -> tuple[Observable, ...]:
    return variables_in(Observable, [expression.node])


def _in_order(densities: Sequence[Density]) -> list[Density]:
    """Each after those that it is conditional on."""
    owners = {x.name: density for density in densities for x in density.observables}
    needs = {density: [owners[x.name] for x in density.conditions if x.name in owners] for density in densities}
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        labels = " and ".join(f"'{density.label}'" for density in error.args[1][1:])
        raise InputError(
            f"The factors {labels} are conditional on each other, so their product is no density."
        ) from None


def needed_for(factor: Shape | Joint | Marginal, x: Observable) -> Density:
    """The factor without those of its own on which the distribution of `x` does not depend."""
    if not isinstance(factor, Joint):
        return Density.of(factor)
    names, kept = {x.name}, list[Density]()
    for density in reversed(factor.densities):
        if names & {each.name for each in density.observables}:
            kept.insert(0, density)
            names |= {each.name for each in density.conditions}
    return kept[0] if len(kept) == 1 else Density.of(Joint(factor.label, kept))
