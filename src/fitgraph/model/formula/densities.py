"""The densities of TMath and ROOT::Math that a formula can call, with ROOT's order of arguments and its defaults."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.ops import from_scipy
from fitgraph.model.variables import Observable
from fitgraph.tracing.array import Array, lift

_xlogy, _gammaln, _ndtr = map(from_scipy, ("xlogy", "gammaln", "ndtr"))


def _gaus(x: Any, mean: Any = 0.0, sigma: Any = 1.0, normalised: Any = 0.0) -> Any:
    return np.exp(-0.5 * ((x - mean) / sigma) ** 2) / np.where(normalised != 0, math.sqrt(2 * math.pi) * sigma, 1.0)


def _breit_wigner(x: Any, mean: Any = 0.0, width: Any = 1.0) -> Any:
    return width / (2 * math.pi) / ((x - mean) ** 2 + width**2 / 4)


def _relativistic_breit_wigner(x: Any, mass: Any = 0.0, width: Any = 1.0) -> Any:
    gamma = np.sqrt(mass**2 * (mass**2 + width**2))
    scale = 2 * math.sqrt(2) * mass * width * gamma / (math.pi * np.sqrt(mass**2 + gamma))
    return scale / ((x**2 - mass**2) ** 2 + (mass * width) ** 2)


def _poisson(x: Any, mean: Any) -> Any:
    return np.where(x < 0, 0.0, np.exp(_xlogy(x, mean) - mean - _gammaln(x + 1)))


def _standard_landau(u: Any, *, cumulative: bool = False) -> Any:
    # Here, because the densities import the formulas.
    from fitgraph.model.pdf.landau import Landau

    landau: Any = Landau(Observable("u", 0, 1), 0.0, 1.0)
    traced = Array(lift(u))
    # There is no probability below -10, to double precision.
    found = landau.integral(-10.0, np.maximum(traced, -10.0)) if cumulative else np.exp(landau.log_shape(traced))
    return found if isinstance(u, Array) else evaluate([found.node], {})[0]


def _landau(x: Any, mean: Any = 0.0, sigma: Any = 1.0, normalised: Any = 0.0) -> Any:
    return np.where(sigma > 0, _standard_landau((x - mean) / sigma) / np.where(normalised != 0, sigma, 1.0), 0.0)


def _log_normal(x: Any, log_median: Any, sigma: Any, start: Any = 0.0) -> Any:
    return np.where(x > start, _gaus(np.log(x - start), log_median, np.abs(sigma), 1.0) / (x - start), 0.0)


def _gamma(x: Any, shape: Any, scale: Any, start: Any = 0.0) -> Any:
    u = (x - start) / scale
    return np.where(x < start, 0.0, np.exp(_xlogy(shape - 1, u) - u - _gammaln(shape)) / scale)


def _student(x: Any, degrees: Any, centre: Any = 0.0) -> Any:
    peak = np.exp(_gammaln((degrees + 1) / 2) - _gammaln(degrees / 2)) / np.sqrt(math.pi * degrees)
    return peak * (1 + (x - centre) ** 2 / degrees) ** (-(degrees + 1) / 2)


def _beta(x: Any, p: Any, q: Any) -> Any:
    logarithm = _xlogy(p - 1, x) + _xlogy(q - 1, 1 - x) + _gammaln(p + q) - _gammaln(p) - _gammaln(q)
    return np.where((x < 0) | (x > 1), 0.0, np.exp(logarithm))


def _crystal_ball(x: Any, alpha: Any, n: Any, sigma: Any, mean: Any = 0.0) -> Any:
    u, edge = np.where(alpha < 0, mean - x, x - mean) / sigma, np.abs(alpha)
    tail = np.exp(-0.5 * edge**2) * (1 - edge / n * (edge + u)) ** -n
    return np.where(sigma < 0, 0.0, np.where(u > -edge, np.exp(-0.5 * u**2), tail))


# By lower-case name, with the fewest and the most arguments.
DENSITIES: dict[str, tuple[Callable[..., Any], int, int]] = {
    "betadist": (_beta, 3, 3),
    "breitwigner": (_breit_wigner, 1, 3),
    "breitwignerrelativistic": (_relativistic_breit_wigner, 1, 3),
    "cauchydist": (lambda x, centre=0.0, scale=1.0: _breit_wigner(x, centre, 2 * scale), 1, 3),
    "gammadist": (lambda x, shape, start=0.0, scale=1.0: _gamma(x, shape, scale, start), 2, 4),
    "gaus": (_gaus, 1, 4),
    "landau": (_landau, 1, 4),
    "landaui": (lambda x: _standard_landau(x, cumulative=True), 1, 1),
    "laplacedist": (lambda x, centre=0.0, scale=1.0: np.exp(-np.abs((x - centre) / scale)) / (2 * scale), 1, 3),
    "lognormal": (lambda x, sigma, start=0.0, median=1.0: _log_normal(x, np.log(median), sigma, start), 2, 4),
    "poisson": (_poisson, 2, 2),
    "student": (_student, 2, 2),
    # The Lorentzian's width is the full one.
    "voigt": (lambda x, sigma, width: from_scipy("voigt_profile")(x, sigma, width / 2), 3, 3),
    # In those of ROOT::Math the position comes last.
    "beta_pdf": (_beta, 3, 3),
    "breitwigner_pdf": (lambda x, width, centre=0.0: _breit_wigner(x, centre, width), 2, 3),
    "cauchy_pdf": (lambda x, scale=1.0, centre=0.0: _breit_wigner(x, centre, 2 * scale), 1, 3),
    "chisquared_pdf": (lambda x, degrees, start=0.0: _gamma(x, degrees / 2, 2.0, start), 2, 3),
    "crystalball_function": (_crystal_ball, 4, 5),
    "exponential_pdf": (lambda x, rate, start=0.0: np.where(x < start, 0.0, rate * np.exp(rate * (start - x))), 2, 3),
    "gamma_pdf": (_gamma, 3, 4),
    "landau_cdf": (lambda x, scale=1.0, mean=0.0: _standard_landau((x - mean) / scale, cumulative=True), 1, 3),
    "landau_pdf": (lambda x, scale=1.0, mean=0.0: _landau(x, mean, scale, 1.0), 1, 3),
    "lognormal_pdf": (_log_normal, 3, 4),
    "normal_cdf": (lambda x, sigma=1.0, mean=0.0: _ndtr((x - mean) / sigma), 1, 3),
    "normal_cdf_c": (lambda x, sigma=1.0, mean=0.0: _ndtr((mean - x) / sigma), 1, 3),
    "normal_pdf": (lambda x, sigma=1.0, mean=0.0: _gaus(x, mean, np.abs(sigma), 1.0), 1, 3),
    "tdistribution_pdf": (_student, 2, 3),
}
DENSITIES |= {f"gaussian_{kind}": DENSITIES[f"normal_{kind}"] for kind in ("pdf", "cdf", "cdf_c")}
