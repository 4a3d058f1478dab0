"""The types of distribution that are made of others."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from fitgraph.errors import InputError
from fitgraph.formats.hs3.data import observable_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Readers, Scope
from fitgraph.model import pdf
from fitgraph.model.observable_leaves import column
from fitgraph.model.pdf.recorded import Recorded
from fitgraph.model.variables import Observable, as_value, distinct
from fitgraph.tracing.array import Array


def _mixture(scope: Scope, entry: Entry) -> pdf.Pdf:
    parts = [scope.pdf(name, entry) for name in entry.texts("summands")]
    weights = scope.values(entry, "coefficients") if "coefficients" in entry else []
    for place, name in enumerate(entry.texts("fitgraph_names", [])[: len(parts)]):
        # A datacard's processes, which may share a density.
        parts[place] = copy.copy(parts[place])
        object.__setattr__(parts[place], "name", name)
    # A summand is flat in the observables that only the others have.
    observables = distinct(x for part in parts for x in part.observables)
    for place, part in enumerate(parts):
        if flat := [pdf.Uniform(x) for x in observables if x.name not in {y.name for y in part.observables}]:
            parts[place] = pdf.Product([part, *flat], name=part.name)
    if scope.observed_in(*weights):
        raise entry.error("Coefficients that depend on an observable are not supported.")
    is_extended = entry.flag("extended", len(weights) == len(parts))
    if not weights and all(part.extended for part in parts):
        return pdf.Sum(parts, name=entry.name)
    if {x.name for x in observables} - {
        *entry.texts("fitgraph_normalised_over", [x.name for x in observables])
    } and any(len(part.observables) > 1 and not isinstance(part, pdf.Product) for part in parts):
        raise entry.error("Its coefficients refer to only some of its observables, which is not supported.")
    options: Any = {"reference": _reference(scope, entry, "fitgraph_range", observables), "name": entry.name}
    if len(weights) != len(parts):
        return pdf.Sum(parts, fractions=weights, **options)
    if is_extended:
        return pdf.Sum(parts, yields=weights, **options)
    return pdf.Sum(parts, fractions=[each / sum(weights) for each in weights[:-1]], **options)


def _product(scope: Scope, entry: Entry) -> pdf.Pdf | None:
    def scope_of(name: str) -> Scope:
        given = entry.child("conditional_on", {}).texts(name, [])
        if own := entry.child("normalised_over", {}).texts(name, []):
            given = [each for each in scope.observables if each not in own]
        return scope.conditional_on(given) if given else scope

    found = (scope_of(name).distribution(name, entry) for name in entry.texts("factors"))
    factors = [each for each in found if each is not None]
    return pdf.Product(factors, name=entry.name) if len(factors) > 1 else next(iter(factors), None)


def _without_yield(model: pdf.Pdf) -> pdf.Pdf:
    """Few of RooFit's classes pass on the yield of a density that they are made of."""
    if not model.extended:
        return model
    if isinstance(model, pdf.Product):
        return pdf.Product(
            [_without_yield(each) if isinstance(each, pdf.Pdf) else each for each in model.factors], name=model.name
        )
    if type(model) is not pdf.Sum:
        raise InputError(f"The yield of '{model.label}' cannot be taken from it.")
    yields = model.yields or [Array(each._density.total) for each in model.pdfs]
    shares = [each / sum(yields) for each in yields[:-1]]
    return pdf.Sum(
        list(map(_without_yield, model.pdfs)), fractions=shares, reference=model._reference or None, name=model.name
    )


def _extended(shape: str, count: str) -> Any:
    def read(scope: Scope, entry: Entry) -> pdf.Pdf:
        part = scope.pdf(entry.get(shape), entry)
        reference = _reference(scope, entry, "range", part.observables)
        total = scope.value(entry, count) * Array(part._density.total) if part.extended else scope.value(entry, count)
        return pdf.Sum([_without_yield(part)], yields=[total], reference=reference, name=entry.name)

    return read


def _reference(scope: Scope, entry: Entry, key: str, observables: Sequence[Observable]) -> dict[str, Any] | None:
    """The named range that yields or fractions refer to."""
    ranges = scope.index.named_range(entry.get(key), entry) if key in entry else {}
    return {
        x.name: (max(ranges[x.name][0], x.low), min(ranges[x.name][1], x.high)) for x in observables if x.name in ranges
    } or None


def _with_efficiency(scope: Scope, entry: Entry) -> pdf.Pdf:
    shape, efficiency = _without_yield(scope.pdf(entry.get("pdf"), entry)), scope.value(entry, "eff")
    flat = [pdf.Uniform(x) for x in scope.observed_in(efficiency) if x.name not in {y.name for y in shape.observables}]
    if not isinstance(efficiency, Array) or not scope.observed_in(efficiency):
        return shape
    return pdf.Product([shape, *flat, efficiency], name=entry.name)


def _hidden(scope: Scope, entry: Entry, names: list[str]) -> dict[str, Observable]:
    """Variables that are integrated over, though the data need not have them."""
    axes = (Entry({"name": name}, entry.place, entry.label) for name in names)
    return {
        axis.name: scope.observables[axis.name]
        if axis.name in scope.observables
        else observable_of(axis, scope.index, scope.variables)
        for axis in axes
    }


def _projected(scope: Scope, entry: Entry) -> pdf.Pdf:
    dropped = _hidden(scope, entry, entry.texts("observables"))
    whole = scope.over(scope.observables | dropped).pdf(entry.get("input_pdf"), entry)
    kept = [x for x in whole.observables if x.name not in {y.name for y in dropped.values()}]
    if len(kept) != 1:
        raise entry.error(f"A projection must leave one observable, not {len(kept)}.")
    return pdf.Projection(_without_yield(whole) if scope.index.is_roofit else whole, kept[0], name=entry.name)


def _convolution(scope: Scope, entry: Entry) -> pdf.Pdf:
    entry.allow("ipOrder")  # Of RooFit's grid, which is not ours.
    own = _hidden(scope, entry, [entry.text("conv_var")])
    inner, (x,) = scope.over(scope.observables | own), own.values()
    signal, kernel = (_without_yield(inner.pdf(entry.get(key), entry)) for key in ("pdf1", "pdf2"))
    smeared = pdf.Convolution(signal, kernel, name=entry.name)
    place = scope.value(entry, "conv_func" if "conv_func" in entry else "conv_var")
    if place is x:
        return smeared
    if not (observables := scope.observed_in(place)):
        raise entry.error("It depends on none of the observables.")
    heights = Array(smeared._density.shapes()[0].heights)
    return Recorded(observables, heights, {column(x): as_value(place, "'conv_func'")}, name=entry.name)


COMPOSITES: Readers = {
    "efficiency_product_pdf_dist": _with_efficiency,
    "extend_pdf": _extended("pdf", "norm"),
    "fft_conv_pdf": _convolution,
    "fitgraph_conditional_product_dist": _product,
    "mixture_dist": _mixture,
    "mixture_model": _mixture,
    "product_dist": _product,
    "projected_dist": _projected,
    "rate_extended_dist": _extended("distribution", "rate"),
}
