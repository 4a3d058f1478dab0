"""The types of distribution that are made of others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from fitgraph.formats.hs3.data import observable_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Readers, Scope
from fitgraph.formats.hs3.shapes import is_plain, normalised
from fitgraph.model import pdf
from fitgraph.model.observable_leaves import column
from fitgraph.model.pdf.recorded import Recorded
from fitgraph.model.variables import Observable, Value, as_value, distinct
from fitgraph.tracing.array import Array

# By 'decayType', the directions of time in which there is a decay.
_SIDES = {0: (1,), 1: (1, -1), 2: (-1,)}
# The share, the bias and the width of a Gaussian.
_Resolution = tuple[Value, Value, Value | None]


def _mixture(scope: Scope, entry: Entry) -> pdf.Pdf:
    parts = [scope.pdf(name, entry) for name in entry.texts("summands")]
    weights = scope.values(entry, "coefficients") if "coefficients" in entry else []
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
    if len(weights) != len(parts):
        return pdf.Sum(parts, fractions=weights, name=entry.name)
    if is_extended:
        return pdf.Sum(parts, yields=weights, name=entry.name)
    return pdf.Sum(parts, fractions=[each / sum(weights) for each in weights[:-1]], name=entry.name)


def _product(scope: Scope, entry: Entry) -> pdf.Pdf | None:
    factors = [found for name in entry.texts("factors") if (found := scope.distribution(name, entry)) is not None]
    return pdf.Product(factors, name=entry.name) if len(factors) > 1 else next(iter(factors), None)


def _extended(shape: str, count: str) -> Any:
    return lambda scope, entry: pdf.Sum(
        [scope.pdf(entry.get(shape), entry)], yields=[scope.value(entry, count)], name=entry.name
    )


def _with_efficiency(scope: Scope, entry: Entry) -> pdf.Pdf:
    shape, efficiency = scope.pdf(entry.get("pdf"), entry), scope.value(entry, "eff")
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
    return pdf.Projection(whole, kept[0], name=entry.name)


def _convolution(scope: Scope, entry: Entry) -> pdf.Pdf:
    entry.allow("ipOrder")  # Of RooFit's grid, which is not ours.
    own = _hidden(scope, entry, [entry.text("conv_var")])
    inner, (x,) = scope.over(scope.observables | own), own.values()
    signal, kernel = (inner.pdf(entry.get(key), entry) for key in ("pdf1", "pdf2"))
    smeared = pdf.Convolution(signal, kernel, name=entry.name)
    place = scope.value(entry, "conv_func" if "conv_func" in entry else "conv_var")
    if place is x:
        return smeared
    if not (observables := scope.observed_in(place)):
        raise entry.error("It depends on none of the observables.")
    heights = Array(smeared._density.shapes()[0].heights)
    return Recorded(observables, heights, {column(x): as_value(place, "'conv_func'")}, name=entry.name)


def _resolutions(scope: Scope, name: Any, user: Entry, t: Any) -> list[_Resolution]:
    entry = scope.index.find("distributions", name, user)
    with scope.inside(entry):
        found = _mixed_resolutions(scope, entry, t) if entry.type == "mixture_model" else [_resolution(scope, entry, t)]
    scope.count_use(name, user)
    return found


def _mixed_resolutions(scope: Scope, entry: Entry, t: Any) -> list[_Resolution]:
    entry.allow("extended")
    names, shares = entry.texts("summands"), scope.values(entry, "coefficients")
    shares += [1 - sum(shares)] * (len(shares) == len(names) - 1)
    if len(shares) != len(names):
        raise entry.error(f"It has {len(names)} summands and {len(shares)} coefficients.")
    parts = zip(shares, (_resolutions(scope, each, entry, t) for each in names), strict=True)
    return [(share * own, bias, width) for share, part in parts for own, bias, width in part]


def _resolution(scope: Scope, entry: Entry, t: Any) -> _Resolution:
    if entry.type not in ("truth_model_function", "gauss_model_function"):
        raise entry.error(f"The type {entry.type!r:.60} is not supported as a resolution.")
    if entry.get("x") != t:
        raise entry.error(f"Its 'x' must be the time of the decay, {t!r:.60}.")
    if entry.type == "truth_model_function":
        return 1.0, 0.0, None
    return 1.0, scope.value(entry, "mean"), scope.value(entry, "sigma")


def _smeared_decay(t: Any, lifetime: Any, width: Any) -> Any:
    if width is None:
        return np.where(t >= 0, np.exp(-np.abs(t) / lifetime), 0.0)
    u, rate = t / width, width / lifetime
    z = (rate - u) / math.sqrt(2)
    early = np.exp(-0.5 * u * u) * special.erfcx(np.maximum(z, 0))
    return 0.5 * np.where(z > 0, early, np.exp(np.minimum(rate * (0.5 * rate - u), 0)) * special.erfc(z))


def _decay(scope: Scope, entry: Entry) -> pdf.Pdf:
    t: Any = scope.value(entry, "t")
    lifetime = scope.value(entry, "tau")
    parts = _resolutions(scope, entry.get("resolutionModel"), entry, entry.get("t"))
    if (sides := _SIDES.get(entry.number("decayType"))) is None:  # type: ignore[call-overload]
        raise entry.error("'decayType' must be 0, 1 or 2.")
    if len(parts) == 1 and sides == (1,) and is_plain(scope, t, lifetime, *parts[0]):
        return pdf.Decay(t, lifetime, parts[0][2], parts[0][1], name=entry.name)
    # The shares are those before the range cuts anything off, so the terms are normalised together.
    terms = (
        share * _smeared_decay(side * (t - bias), lifetime, width) for share, bias, width in parts for side in sides
    )
    return normalised(scope, entry, sum(terms))


COMPOSITES: Readers = {
    "decay_dist": _decay,
    "efficiency_product_pdf_dist": _with_efficiency,
    "extend_pdf": _extended("pdf", "norm"),
    "fft_conv_pdf": _convolution,
    "mixture_dist": _mixture,
    "product_dist": _product,
    "projected_dist": _projected,
    "rate_extended_dist": _extended("distribution", "rate"),
}
