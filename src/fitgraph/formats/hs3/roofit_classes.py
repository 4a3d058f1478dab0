"""RooFit's own classes that HS3 has no type for."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph.formats.hs3.classes import Reader, reader_of
from fitgraph.formats.hs3.decays import B_DECAYS
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.functions import polynomial
from fitgraph.formats.hs3.scope import Scope
from fitgraph.formats.hs3.shapes import Shape, is_plain, normalised
from fitgraph.graph.node import table
from fitgraph.model import pdf
from fitgraph.model.variables import Parameter, as_value
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy import special

_JOHNSON = Shape(pdf.JohnsonSU, "mass mu lambda gamma delta")


class MultiPdf(pdf.Envelope):
    """Its index is the file's category, and its penalties count the parameters that were free when it was made."""

    def __init__(
        self, pdfs: Sequence[pdf.Pdf], index: Parameter, counts: Sequence[int], penalty: float, name: str
    ) -> None:
        self._counts = tuple(counts)
        super().__init__(pdfs, index=index.name, penalty=penalty, name=name)
        self.index = index

    @functools.cached_property
    def _penalised(self) -> frozenset[tuple[str, int, str]]:
        places = ((position, k) for position, count in enumerate(self._counts) for k in range(count))
        return frozenset((self.index.name, position, f"{self.name}[{k}]") for position, k in places)


def _multi(scope: Scope, entry: Entry) -> pdf.Pdf:
    pdfs, index = [scope.pdf(name, entry) for name in entry.texts("c")], scope.value(entry, "x")
    counts = entry.numbers("corr", len(pdfs))
    if not isinstance(index, Parameter) or (index.lower, index.upper) != (0, len(pdfs) - 1):
        raise entry.error("Its category must be a parameter, with a state for each of its densities.")
    if (counts % 1).any() or not (abs(counts) < 10_000).all():
        raise entry.error("Its numbers of parameters must be whole.")
    return MultiPdf(pdfs, index, counts.astype(int).tolist(), entry.child("members").number("cFactor"), entry.name)


def _johnson(scope: Scope, entry: Entry) -> Any:
    x = scope.value(entry, "mass")
    if entry.child("members").number("massThreshold") > getattr(x, "low", -1e300):
        raise entry.error("A threshold within the range is not supported.")
    return _JOHNSON(scope, entry)


def _keys(scope: Scope, entry: Entry) -> pdf.Pdf:
    """RooKeysPdf is straight lines between the heights in its table."""
    members, x = entry.child("members"), scope.value(entry, "x")
    heights = members.numbers("lookupTable")
    knots = members.number("lo") + members.number("binWidth") * np.arange(len(heights))
    if is_plain(scope, x):
        return pdf.Spline(x, knots, heights.clip(0), order=1, name=entry.name)  # type: ignore[arg-type]
    return normalised(scope, entry, np.interp(x, knots, heights))


def piecewise_polynomial(x: Any, pieces: Any) -> Any:
    """From a row for each knot: its place, and the coefficients of the distance from it. The outer pieces go on."""
    knots, *coefficients = np.array(pieces, float)[:-1].T
    place = np.searchsorted(knots[1:], as_value(x, "The variable of a spline"), side="right")
    start, *own = (np.take(Array(table(each)), place) for each in (knots, *coefficients))
    return polynomial(x - start, [as_value(each, "A coefficient") for each in own])


def _spline(x: Any, spline: Any, logx: bool = False, logy: bool = False) -> Any:
    found = piecewise_polynomial(np.log(x) if logx else x, spline)
    return np.exp(found) if logy else found


def _chi_square(x: Any, ndof: Any) -> Any:
    safe = np.where(x > 0, x, 1.0)
    return np.where(
        x > 0,
        np.exp((ndof / 2 - 1) * np.log(safe) - safe / 2 - special.gammaln(ndof / 2) - ndof / 2 * math.log(2)),
        0.0,
    )


def _gauss_exp_tails(x: Any, x0: Any, sigma: Any, kL: Any, kH: Any) -> Any:
    t = (x - x0) / sigma
    return np.exp(np.where(t < -kL, kL * (0.5 * kL + t), np.where(t > kH, kH * (0.5 * kH - t), -0.5 * t * t)))


def _steps(x: Any, coefList: Any, limits: Any) -> Any:
    """The last step is what makes the area 1."""
    widths = np.diff(limits)
    last = (1 - sum(each * width for each, width in zip(coefList, widths, strict=False))) / widths[-1]
    heights = np.stack([*coefList[: len(widths) - 1], np.where(last > 0, last, 1e-6)])
    own = np.take(heights, np.searchsorted(limits[1:-1], x, side="right"))
    return np.where((x >= limits[0]) & (x <= limits[-1]), own, 0.0)


def _efficiency(scope: Scope, entry: Entry) -> pdf.Pdf:
    accepted = (
        scope.index.roofit.child("categories")
        .child(entry.text("cat"))
        .number(entry.child("members").text("sigCatName"))
    )
    chance = np.clip(as_value(scope.value(entry, "effFunc"), "The efficiency"), 0, 1)
    return normalised(scope, entry, np.where(scope.value(entry, "cat") == accepted, chance, 1 - chance))


CLASSES: dict[str, Reader] = {
    **B_DECAYS,
    "RooBreitWigner": Shape(pdf.BreitWigner, "x mean width", "1/((x-mean)^2+0.25*width^2)"),
    "RooBukinPdf": Shape(pdf.Bukin, "x Xp sigp xi rho1 rho2"),
    "RooChiSquarePdf": reader_of(_chi_square),
    "RooDstD0BG": Shape(pdf.DstarBackground, "dm dm0 C A B"),
    "RooEfficiency": _efficiency,
    "RooGaussExpTails": reader_of(_gauss_exp_tails),
    "RooHypatia2": Shape(pdf.Hypatia, "x lambda zeta beta sigma mu a n a2 n2"),
    "RooJohnson": _johnson,
    "RooKeysPdf": _keys,
    "RooMultiPdf": _multi,
    "RooNovosibirsk": Shape(pdf.Novosibirsk, "x peak width tail"),
    "RooParametricStepFunction": reader_of(_steps),
    "RooRatio": reader_of(lambda numerator, denominator: numerator / denominator),
    "RooSpline": reader_of(_spline),
    "RooStudentT": Shape(pdf.StudentT, "x mean sigma ndf"),
    "RooVoigtian": Shape(pdf.Voigtian, "x mean width sigma"),
}
