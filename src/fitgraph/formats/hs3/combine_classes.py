"""The classes of CMS Combine, and the few that a datacard's own lines become."""

from __future__ import annotations

import math
from typing import Any, cast

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats.hs3.classes import Reader, reader_of
from fitgraph.formats.hs3.constraints import bare_loss
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.functions import polynomial
from fitgraph.formats.hs3.roofit_classes import piecewise_polynomial
from fitgraph.formats.hs3.scope import Scope
from fitgraph.formats.hs3.shapes import Shape, is_plain
from fitgraph.graph.node import Node, table
from fitgraph.graph.structural import stack
from fitgraph.likelihood.combine.rates import smooth_size
from fitgraph.likelihood.histfactory.interpolation import cut_off
from fitgraph.model import pdf
from fitgraph.model.pdf.recorded import Recorded
from fitgraph.model.variables import Parameter, as_value, parameter_vector
from fitgraph.tracing.array import Array
from fitgraph.tracing.numpy import special

_Z_MASS, _Z_WIDTH = 91.2, 2.5
_DOUBLE_CRYSTAL_BALL = Shape(pdf.DoubleCrystalBall, "x mean width alpha1 n1 alpha2 n2")


def _vector(scope: Scope, entry: Entry, key: str) -> Node:
    return stack([as_value(each, f"'{key}'").node for each in scope.values(entry, key)])


def _log_kappa(theta: Node, low: Any, high: Any) -> Any:
    """Times θ. `low` and `high` are the logarithms of the factors at -1 and +1."""
    return Array(theta) * ((high - low) / 2) + Array(smooth_size(theta, 0.5)) * ((high + low) / 2)


def _process_normalization(scope: Scope, entry: Entry) -> Any:
    members = entry.child("members")
    value = as_value(members.number("nominalValue"), "The nominal value")
    plain, skewed = scope.values(entry, "thetaList"), scope.values(entry, "asymmThetaList")
    if thetas := plain + skewed:
        kappas = [(-each, each) for each in members.numbers("logKappa", len(plain))] if plain else []
        kappas += list(members.numbers("logAsymmKappa", len(skewed), 2)) if skewed else []
        # As one leaf of any length, so that channels with other nuisances share their compiled code.
        if all(type(each) is Parameter for each in thetas):
            vector = parameter_vector(cast(list[Parameter], thetas))
        else:
            vector = stack([as_value(each, "A nuisance").node for each in thetas])
        low, high = (Array(table(each, vector.shape)) for each in np.transpose(kappas))
        value = value * np.exp(np.sum(_log_kappa(vector, low, high)))
    return math.prod(scope.values(entry, "otherFactorList"), start=value)


def _asym_pow(scope: Scope, entry: Entry) -> Any:
    low, high = (np.log(scope.value(entry, key)) for key in ("kappaLow", "kappaHigh"))
    return np.exp(_log_kappa(as_value(scope.value(entry, "theta"), "'theta'").node, low, high))


def _pieces(x: Floats, y: Floats, kind: str) -> Floats:
    """For each knot, its place and the coefficients of the distance from it."""
    widths, slopes = np.diff(x), np.diff(y) / np.diff(x)
    if kind == "LINEAR":
        return np.column_stack([x, y, np.append(slopes, 0)])
    if kind == "CSPLINE":
        # Natural: the ends are not bent.
        bends, inner = np.zeros(len(x)), np.diag(widths[1:-1], 1)
        bends[1:-1] = np.linalg.solve(np.diag(2 * (widths[1:] + widths[:-1])) + inner + inner.T, 3 * np.diff(slopes))
        rows = [slopes - widths * (2 * bends[:-1] + bends[1:]) / 3, bends[:-1], np.diff(bends) / (3 * widths)]
    elif kind == "AKIMA":
        from scipy.interpolate import Akima1DInterpolator

        rows = list(Akima1DInterpolator(x, y).c[2::-1])
    else:
        raise InputError(f"The interpolation {kind!r:.60} is not supported.")
    return np.column_stack([x, y, *(np.append(each, 0) for each in rows)])


def _spline(scope: Scope, entry: Entry) -> Any:
    members, place = entry.child("members"), scope.value(entry, "xvar")
    x = members.numbers("x")
    if not 2 + (members.text("type") != "LINEAR") <= len(x) <= 5000 or not (np.diff(x) > 0).all():
        raise entry.error("It needs up to 5,000 knots, which must rise.")
    if not x[0] <= getattr(place, "start", x[0] if isinstance(place, Array) else place) <= x[-1]:
        raise entry.error(f"'{entry.get('xvar')}' starts outside its knots, {x[0]:g} to {x[-1]:g}. Set the mass.")
    y = members.numbers("y", len(x))
    pieces = _pieces(x, y, members.text("type"))
    if not isinstance(place, Array):
        start, *coefficients = pieces[np.searchsorted(x[1:-1], place, side="right")].tolist()
        return polynomial(place - start, coefficients)
    return float(y[0]) if np.ptp(y) == 0 else piecewise_polynomial(place, pieces)


def bin_contents(scope: Scope, entry: Entry) -> Array:
    """Those of a RooParametricHist, which its variations multiply."""
    members, nominal = entry.child("members"), Array(_vector(scope, entry, "pars"))
    contents, thetas = nominal, scope.values(entry, "coeffList") if "coeffList" in entry else []
    for k, theta in enumerate(as_value(each, "A coefficient") for each in thetas):
        odd, even = (members.numbers(key, len(nominal), len(thetas))[:, k] / 2 for key in ("diffs", "sums"))
        shift = theta * odd + Array(smooth_size(theta.node, members.number("smoothRegion"))) * even
        contents = contents * (1 + shift / nominal)
    return contents


def _in_bins(scope: Scope, entry: Entry, axes: dict[str, Floats], contents: Array) -> pdf.Pdf:
    """The last axis runs fastest."""
    if len(contents) != math.prod(len(each) - 1 for each in axes.values()):
        raise entry.error("It needs one content for each bin.")
    xs: Any = [scope.resolve(name, entry) for name in axes]
    if not all(is_plain(scope, x, contents) for x in xs):
        raise entry.error("Its axes must be observables, and its contents cannot depend on them.")
    counts: Any = list(contents)
    for edges in list(axes.values())[:0:-1]:
        counts = [counts[start : start + len(edges) - 1] for start in range(0, len(counts), len(edges) - 1)]
    return pdf.Histogram(xs, counts, list(axes.values()), name=entry.name)


def parametric_axes(entry: Entry, arguments: Entry) -> dict[str, Floats]:
    keys = {"y": "bins_y", "x": "bins_x"} if "y" in arguments else {"x": "bins"}
    return {arguments.text(key): entry.child("members").numbers(member) for key, member in keys.items()}


def _parametric(scope: Scope, entry: Entry) -> pdf.Pdf:
    return _in_bins(scope, entry, parametric_axes(entry, entry), bin_contents(scope, entry))


def _shares(scope: Scope, entry: Entry) -> Any:
    """Of a RooParametricHist, in the order of the data's bins."""
    contents = bin_contents(scope, entry)
    return contents[entry.child("members").numbers("order", len(contents)).astype(int)] / np.sum(contents)


def _vertical_morph(scope: Scope, entry: Entry) -> pdf.Pdf:
    """The rows `odd` and `even` are for each coefficient, and in the logarithm if `is_logarithmic`."""
    members, thetas = entry.child("members"), _vector(scope, entry, "coefficients")
    nominal, scales = members.numbers("nominal"), members.numbers("scales", len(entry.get("coefficients")))
    odd, even = (members.numbers(key, len(scales), len(nominal)) for key in ("odd", "even"))
    x = Array(thetas) * scales
    shift = x @ odd + Array(smooth_size(x.node, min(1.0, *scales))) @ even
    moved: Any = nominal * np.exp(shift) if members.flag("is_logarithmic") else nominal + shift
    axes = {name: members.child("edges").numbers(name) for name in entry.texts("axes")}
    return _in_bins(scope, entry, axes, Array(cut_off(moved.node, 1e-3 * np.maximum(nominal, 1e-9 * nominal.max()))))


def _bernstein(x: Any, coefList: Any) -> pdf.Pdf:
    return pdf.Bernstein(x, [1.0, *coefList])


def _modified_z(x: Any, a: Any, bernCoef: Any, b: Any = 0.0, c: Any = 2.0, m: Any = _Z_MASS, w: Any = _Z_WIDTH) -> Any:
    t, n, centre = (x - x.low) / (x.high - x.low), len(bernCoef), (x.low + x.high) / 2
    terms = [(n + 1) * math.comb(n, i) * t ** (n - i) * (1 - t) ** i * each for i, each in enumerate(bernCoef)]
    series = 1 + sum(terms) - sum(bernCoef) * (1 - t) ** n
    # Relative to the centre, so that it does not overflow.
    slope = np.exp(a * (x - centre) + b * (x * x - centre * centre))
    return slope / ((x * x - m * m) ** c + (w * m) ** c) * series


def _two_exponentials(x: Any, a1: Any, a2: Any, f: Any) -> pdf.Pdf:
    return pdf.Sum([pdf.Exponential(x, a1), pdf.Exponential(x, a2)], fractions=[f])


def _power_law(x: Any, a1: Any, offset: bool, m: Any = _Z_MASS) -> pdf.Pdf:
    return Recorded([x], (x - m if offset else x) ** a1)


def _two_power_laws(x: Any, a1: Any, a2: Any, f: Any, offset: bool, m: Any = _Z_MASS) -> pdf.Pdf:
    return pdf.Sum([_power_law(x, a1, offset, m), _power_law(x, a2, False)], fractions=[f])


def _turned_crystal_ball(x: Any, mean: Any, width: Any, alpha: Any, n: Any, theta: Any) -> pdf.Pdf:
    cosine, sine = np.cos(theta), np.sin(theta)
    return pdf.CrystalBall(x, mean, sine * alpha + cosine * width, cosine * alpha - sine * width, n)


def _relativistic(x: Any, mean: Any, width: Any, n: Any) -> Any:
    return (x * x) ** n / ((x * x - mean * mean) ** 2 + (x * x / (mean * mean)) ** (2 * n) * (mean * width) ** 2)


def _turn_on(x: Any, start: Any, width: Any, length: Any) -> Any:
    return (0.5 + 0.5 * special.erf((x - start) / width)) * np.exp(-x / length)


def _quark_zz(m4l: Any, a1: Any, a2: Any, a3: Any, b1: Any, b2: Any, b3: Any, frac: Any) -> Any:
    shape = frac * _turn_on(m4l, a1, a2, a3) + (1 - frac) * _turn_on(m4l, b1, b2, b3)
    return shape * polynomial(m4l, [1.0, 0.001074, -7.851e-07])


def _gluon_zz(m4l: Any, a1: Any, a2: Any, a3: Any, b1: Any, b2: Any, b3: Any, frac: Any) -> Any:
    shape = frac * _turn_on(m4l, a1, a2, a3) + (1 - frac) * _turn_on(m4l, b1, b2, b3)
    return shape * polynomial(m4l, [0.17, -2.95e-04, 1.55e-07]) * (0.5 + 0.5 * special.erf((m4l - 169.2) / 45.94))


def _double_crystal_ball(scope: Scope, entry: Entry) -> Any:
    if "xp" in entry:
        raise entry.error("A second variable, 'xp', is not supported.")
    return _DOUBLE_CRYSTAL_BALL(scope, entry)


def _penalty(scope: Scope, entry: Entry) -> Any:
    """A `constr` line. Combine leaves it as it is in toys and Asimov data."""
    return bare_loss(as_value(0.5 * (scope.value(entry, "x") / scope.value(entry, "sigma")) ** 2, "A constr").node, 0.5)


CLASSES: dict[str, Reader] = {
    "AsymPow": _asym_pow,
    "ProcessNormalization": _process_normalization,
    "RooBernsteinFast": reader_of(_bernstein),
    "RooCB": reader_of(_turned_crystal_ball),
    "RooDoubleCB": _double_crystal_ball,
    "RooDoubleCBFast": _double_crystal_ball,
    "RooExpPdf": reader_of(lambda x, a1: pdf.Exponential(x, a1)),
    "RooExpPoly": reader_of(lambda x, coefs: np.exp(polynomial(x, [0.0, *coefs]))),
    "RooFermi": reader_of(lambda x, cutOff, beta: special.expit((x - cutOff) / beta)),
    "RooggZZPdf": reader_of(_gluon_zz),
    "RooModZPdf": reader_of(_modified_z),
    "RooParametricHist": _parametric,
    "RooParametricHist2D": _parametric,
    "RooPower": reader_of(lambda x, c: x**c),
    "RooPowerLawPdf": reader_of(_power_law),
    "RooqqZZPdf": reader_of(_quark_zz),
    "RooRelBW": reader_of(_relativistic),
    "RooSpline1D": _spline,
    "RooSumTwoExpPdf": reader_of(_two_exponentials),
    "RooSumTwoPowerLawPdf": reader_of(_two_power_laws),
    "fitgraph::Penalty": _penalty,
    "fitgraph::Shares": _shares,
    "fitgraph::VerticalMorph": _vertical_morph,
}
