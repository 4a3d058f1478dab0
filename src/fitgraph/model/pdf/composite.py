"""Densities made of other densities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.graph.node import Node, added, constant
from fitgraph.model.density.density import Density, Joint, Part
from fitgraph.model.density.samples import Sample, differing_measure
from fitgraph.model.density.user_function import ShapeFormula
from fitgraph.model.observable_leaves import in_columns
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.ranges import checked_region
from fitgraph.model.variables import Observable, Value, as_values, distinct, variables_in


class Composite(Pdf):
    """`_composed` is called again whenever one of the `_inner` densities has changed."""

    def _inner(self) -> Sequence[Pdf]:
        raise NotImplementedError

    def _composed(self, inner: Sequence[Density]) -> Density:
        raise NotImplementedError

    def _user_formulas(self, *, eager: bool) -> list[ShapeFormula]:
        return [each for pdf in self._inner() for each in pdf._user_formulas(eager=eager)]

    def _density_for(self, *, eager: bool) -> Density:
        inner, known = [pdf._density_for(eager=eager) for pdf in self._inner()], vars(self).setdefault("_densities", {})
        if eager not in known or known[eager][0] != inner:
            known[eager] = inner, self._on_sample(inner, self._simulated) if self._simulated else self._composed(inner)
        return known[eager][1]  # type: ignore[no-any-return]

    def _on_sample(self, inner: Sequence[Density], sample: Sample) -> Density:
        return self._composed(inner).on_sample(sample)


class Sum(Composite):
    r"""A sum of densities, such as a signal and a background, each with its yield or its fraction.

    Give either `yields` or `fractions`. If every density already has yields, give neither.

    Parameters
    ----------
    pdfs : list of Pdf
        The densities, all of the same observables.
    yields : list of Value, optional
        The expected number of events of each density. The model is then extended: it also predicts the total.
    fractions : list of Value, optional
        The share of each density but the last, which takes what is left.
    recursive : bool, default False
        Whether each fraction is a share of what those before it leave. Any values in [0, 1] are then valid.
    reference : dict, optional
        The range that the yields or fractions refer to, written like a fit's `ranges`: `{"mass": (5.2, 5.4)}`. The
        default is the observables' whole ranges, even in a fit of a smaller range.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    For normalised densities fᵢ with yields Nᵢ,

    .. math:: f(x) = \frac{\sum_i N_i f_i(x)}{\sum_i N_i}

    With fractions, those take the place of the yields. Two recursive fractions a and b give the shares a, (1 - a)·b and
    (1 - a)(1 - b). RooFit calls it RooAddPdf.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> yields = [fg.Parameter("nsig", 200, 0), fg.Parameter("nbkg", 800, 0)]
    >>> model = fg.pdf.Sum([fg.pdf.Gaussian(x, 0, 1), fg.pdf.Uniform(x)], yields=yields)
    >>> model.pdf([0, 4]).round(3)
    array([0.16, 0.08])
    >>> round(model.expected())
    1000
    """

    def __init__(
        self,
        pdfs: Sequence[Pdf],
        *,
        yields: Sequence[Value] | None = None,
        fractions: Sequence[Value] | None = None,
        recursive: bool = False,
        reference: Mapping[Any, Any] | None = None,
        name: str = "",
    ) -> None:
        if not isinstance(pdfs, list | tuple) or not pdfs or not all(isinstance(pdf, Pdf) for pdf in pdfs):
            raise InputError(f"The first argument of Sum must be a list of densities, not {pdfs!r}.")
        self.name = name
        self.pdfs: tuple[Pdf, ...] = tuple(pdfs)
        self.yields = None if yields is None else as_values(yields, "The yields of Sum")
        self.fractions = None if fractions is None else as_values(fractions, "The fractions of Sum")
        self._recursive, self._reference = recursive, checked_region(self.observables, reference, "The reference range")
        self._check()
        self.__post_init__()

    def _check(self) -> None:
        own = {x.name for x in self.observables}
        distinct(x for pdf in self.pdfs for x in pdf.observables)
        if (other := first_of(pdf for pdf in self.pdfs if {x.name for x in pdf.observables} != own)) is not None:
            first, second = (" and ".join(map(repr, pdf.observables)) for pdf in (self, other))
            raise InputError(
                f"Sum needs densities of one observable, or of the same ones, not of {first} and {second}."
            )
        if self.yields is not None and self.fractions is not None:
            raise InputError("Sum takes yields or fractions, not both.")
        if self.yields is None and self.fractions is None:
            if not all(pdf.extended for pdf in self.pdfs):
                raise InputError(
                    "Sum needs yields=[...], one for each density, or fractions=[...] for all but the last."
                )
            if self._reference:
                raise InputError("A reference range belongs to the Sum that has the yields or fractions.")
        if self._recursive and self.fractions is None:
            raise InputError("Only fractions can be recursive.")
        count = len(self.pdfs)
        for kind, given, wanted in ("yields", self.yields, count), ("fractions", self.fractions, count - 1):
            if given is not None and len(given) != wanted:
                raise InputError(f"A Sum of {count} densities takes {wanted} {kind}, not {len(given)}.")
        for observable in variables_in(Observable, [value.node for value in self.yields or self.fractions or []]):
            if self.yields or observable.name in own:
                raise InputError(f"The yields or fractions of Sum cannot depend on the observable '{observable.name}'.")

    @property
    def observables(self) -> tuple[Observable, ...]:
        return self.pdfs[0].observables

    @property
    def extended(self) -> bool:
        return self.fractions is None

    def _inner(self) -> Sequence[Pdf]:
        return self.pdfs

    def _composed(self, inner: Sequence[Density]) -> Density:
        for name in {name for each in inner for name in each.discrete} & {x.name for x in self.observables}:
            if not all(name in each.discrete for each in inner):
                raise InputError(f"Only some densities of this Sum take '{name}' as discrete. Use Observable.discrete.")
        self._check_measures(inner)
        parts = tuple(part for term in self._terms(inner) for part in term)
        return Density(self.label, parts, extended=self.extended)

    def _on_sample(self, inner: Sequence[Density], sample: Sample) -> Density:
        return self._composed([each.on_sample(sample) for each in inner])

    def _check_measures(self, inner: Sequence[Density]) -> None:
        """A density that is normalised on a sample is relative to that sample's own, which is not known."""
        factors = [each.parts[0].factor for each in inner]
        (first, samples), *others = ((f, [shape.sample for shape in f.shapes() if shape.sample]) for f in factors)
        for factor, own in others:
            if names := differing_measure(samples, own, self.observables):
                raise InputError(
                    f"'{first.label}' and '{factor.label}' cannot be added: they are normalised on different "
                    f"distributions of {' and '.join(map(repr, names))}, since a sample brings its own efficiency and "
                    "phase space. Make each a Custom with the same sample=, or weight the sample to be uniform."
                )

    def _terms(self, inner: Sequence[Density]) -> list[tuple[Part, ...]]:
        """The parts that each density brings."""
        if self.extended:
            # A yield is one number for all events, so fractions that differ by event stay inside one factor.
            inner = [
                Density.of(Joint(each.label, [each])) if any(part.weight.shape for part in each.parts) else each
                for each in inner
            ]
        shares = zip(self._shares(inner), inner, strict=True)
        return [tuple(Part(share * weight, factor) for weight, factor in each.parts) for share, each in shares]

    def _weights(self) -> list[Node]:
        if self.fractions is None:
            return [value.node for value in self.yields or []]
        weights, rest = [], constant(1.0)
        for fraction in (in_columns(each.node) for each in self.fractions):
            weights.append(rest * fraction if self._recursive else fraction)
            rest = rest * (1 - fraction) if self._recursive else rest - fraction
        return [*weights, rest]

    def _shares(self, inner: Sequence[Density]) -> list[Node]:
        """What each density's own weights are multiplied by."""
        if not (weights := self._weights()):
            return [constant(1.0)] * len(self.pdfs)
        shares = [weight / each.weight_in(self._reference) for weight, each in zip(weights, inner, strict=True)]
        if self.extended and any(share.shape for share in shares):
            raise InputError("The yields of a density that is conditional on a column cannot have a reference range.")
        if self.extended or not self._reference:
            return shares
        whole = added(share * each.total for share, each in zip(shares, inner, strict=True))
        return [share / whole for share in shares]
