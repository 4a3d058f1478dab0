"""The standard forms of the distributions of `scipy.stats`, with SciPy's names for their shapes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special as sp

Formula = Callable[..., Any]
_LOG_ROOT = 0.5 * math.log(2 * math.pi)


class Distribution(NamedTuple):
    """Each formula takes x and then the shapes. Those of `positive` must be above 0."""

    shapes: str
    log_density: Formula
    cdf: Formula | None = None
    sf: Formula | None = None
    support: Any = (-math.inf, math.inf)
    positive: str | None = None
    ppf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None


def _normal(x: Any) -> Any:
    return -0.5 * x * x - _LOG_ROOT


def _of_normal(shapes: str, z: Formula, log_slope: Formula, **more: Any) -> Distribution:
    """One in which z(x) has a unit normal distribution."""
    return Distribution(
        shapes,
        lambda *a: _normal(z(*a)) + log_slope(*a),
        lambda *a: sp.ndtr(z(*a)),
        lambda *a: sp.ndtr(-z(*a)),
        logcdf=lambda *a: sp.log_ndtr(z(*a)),
        logsf=lambda *a: sp.log_ndtr(-z(*a)),
        **more,
    )


def _of_hazard(
    shapes: str, total: Formula, log_rate: Formula, support: Any = (0, math.inf), **more: Any
) -> Distribution:
    """One whose survival function is exp(-total)."""
    return Distribution(
        shapes,
        lambda *a: log_rate(*a) - total(*a),
        lambda *a: -np.expm1(-total(*a)),
        lambda *a: np.exp(-total(*a)),
        support,
        logsf=lambda *a: -total(*a),
        **more,
    )


def _of_gamma(shapes: str, order: Formula, y: Formula, log_density: Formula, **more: Any) -> Distribution:
    """One in which y(x) has a gamma distribution."""
    return Distribution(
        shapes,
        log_density,
        lambda x, *s: sp.gammainc(order(*s), y(x, *s)),
        lambda x, *s: sp.gammaincc(order(*s), y(x, *s)),
        (0, math.inf),
        **more,
    )


def _symmetric(shapes: str, log_density: Formula, cdf: Formula, **more: Any) -> Distribution:
    return Distribution(shapes, log_density, cdf, lambda x, *s: cdf(-x, *s), **more)


def _gamma(x: Any, a: Any) -> Any:
    return sp.xlogy(a - 1, x) - x - sp.gammaln(a)


def _beta(x: Any, a: Any, b: Any) -> Any:
    return sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b)


def _log_normal_mass(low: Any, high: Any) -> Any:
    """On the side where the two tails do not cancel."""
    low, high = np.where(low > 0, -high, low), np.where(low > 0, -low, high)
    larger, is_open = np.where(np.isinf(high), 0.0, sp.log_ndtr(np.where(np.isinf(high), 0.0, high))), np.isinf(low)
    return larger + np.where(is_open, 0.0, np.log1p(-np.exp(sp.log_ndtr(np.where(is_open, high - 1, low)) - larger)))


def _crystal_tail(x: Any, beta: Any, m: Any, power: Any) -> Any:
    return -0.5 * beta * beta - power * np.log1p(beta / m * np.maximum(-x - beta, 0))


def _crystal_area(x: Any, beta: Any, m: Any) -> Any:
    tail = m / beta / (m - 1) * np.exp(_crystal_tail(np.minimum(x, -beta), beta, m, m - 1))
    return tail + math.exp(_LOG_ROOT) * np.where(x > -beta, sp.ndtr(x) - sp.ndtr(-beta), 0.0)


def _crystal_total(beta: Any, m: Any) -> Any:
    return np.where(
        m > 1, m / beta / (m - 1) * np.exp(-0.5 * beta * beta) + math.exp(_LOG_ROOT) * sp.ndtr(beta), np.nan
    )


def _exponnorm(x: Any, k: Any) -> Any:
    return (0.5 / k - x) / k + sp.log_ndtr(x - 1 / k)


def _skew_cdf(x: Any, a: Any) -> Any:
    """In the short tail Owen's formula cancels, so the density is integrated there by Gauss-Laguerre's rule."""
    nodes, weights = np.polynomial.laguerre.laggauss(40)
    is_short, rate = (a > 0) & (a * x < -2), np.maximum(-x * (1 + a * a), 1e-3)
    t = x[..., None] - nodes / rate[..., None]
    tail = 2 * np.sum(weights * np.exp(nodes + _normal(t) + sp.log_ndtr(a[..., None] * t)), axis=-1) / rate
    return np.where(is_short, tail, sp.ndtr(x) - 2 * sp.owens_t(x, a))


def _choose(n: Any, k: Any) -> Any:
    return sp.gammaln(n + 1) - sp.gammaln(k + 1) - sp.gammaln(n - k + 1)


_ABOVE_0 = 0, math.inf
CONTINUOUS = {
    "beta": Distribution(
        "a b",
        _beta,
        lambda x, a, b: sp.betainc(a, b, x),
        lambda x, a, b: sp.betainc(b, a, 1 - x),
        (0, 1),
        ppf=lambda q, a, b: sp.betaincinv(a, b, q),
    ),
    "cauchy": _symmetric(
        "",
        lambda x: -np.log1p(x * x) - math.log(math.pi),
        lambda x: np.arctan2(1, -x) / math.pi,
        ppf=lambda q: np.tan(math.pi * (q - 0.5)),
    ),
    "chi": _of_gamma(
        "df",
        lambda k: k / 2,
        lambda x, _: x * x / 2,
        lambda x, k: sp.xlogy(k - 1, x) - x * x / 2 - (k / 2 - 1) * math.log(2) - sp.gammaln(k / 2),
    ),
    "chi2": _of_gamma(
        "df",
        lambda k: k / 2,
        lambda x, _: x / 2,
        lambda x, k: _gamma(x / 2, k / 2) - math.log(2),
        ppf=lambda q, k: 2 * sp.gammaincinv(k / 2, q),
    ),
    "crystalball": Distribution(
        "beta m",
        lambda x, b, m: np.where(x > -b, -0.5 * x * x, _crystal_tail(x, b, m, m)) - np.log(_crystal_total(b, m)),
        lambda x, b, m: _crystal_area(x, b, m) / _crystal_total(b, m),
        lambda x, b, m: (
            np.where(x > -b, math.exp(_LOG_ROOT) * sp.ndtr(-x), _crystal_total(b, m) - _crystal_area(x, b, m))
            / _crystal_total(b, m)
        ),
    ),
    "dweibull": _symmetric(
        "c",
        lambda x, c: np.log(c / 2) + sp.xlogy(c - 1, abs(x)) - abs(x) ** c,
        lambda x, c: np.where(x > 0, 1 - 0.5 * np.exp(-(abs(x) ** c)), 0.5 * np.exp(-(abs(x) ** c))),
    ),
    "expon": _of_hazard("", lambda x: x, lambda x: 0.0, ppf=lambda q: -np.log1p(-q)),
    "exponnorm": Distribution(
        "K",
        lambda x, k: _exponnorm(x, k) - np.log(k),
        lambda x, k: sp.ndtr(x) - np.exp(_exponnorm(x, k)),
        lambda x, k: sp.ndtr(-x) + np.exp(_exponnorm(x, k)),
    ),
    "f": Distribution(
        "dfn dfd",
        lambda x, n, d: (
            sp.xlogy(n / 2 - 1, x) + n / 2 * np.log(n / d) - (n + d) / 2 * np.log1p(n * x / d) - sp.betaln(n / 2, d / 2)
        ),
        lambda x, n, d: sp.betainc(n / 2, d / 2, n * x / (n * x + d)),
        lambda x, n, d: sp.betainc(d / 2, n / 2, d / (n * x + d)),
        _ABOVE_0,
    ),
    "fisk": _of_hazard("c", lambda x, c: np.log1p(x**c), lambda x, c: np.log(c) + sp.xlogy(c - 1, x) - np.log1p(x**c)),
    "gamma": _of_gamma("a", lambda a: a, lambda x, _: x, _gamma, ppf=lambda q, a: sp.gammaincinv(a, q)),
    "gennorm": _symmetric(
        "beta",
        lambda x, b: np.log(b / 2) - sp.gammaln(1 / b) - abs(x) ** b,
        lambda x, b: np.where(x > 0, 1.0, 0.0) - np.where(x > 0, 0.5, -0.5) * sp.gammaincc(1 / b, abs(x) ** b),
    ),
    "gumbel_l": _of_hazard("", np.exp, lambda x: x, (-math.inf, math.inf)),
    "gumbel_r": Distribution(
        "",
        lambda x: -x - np.exp(-x),
        lambda x: np.exp(-np.exp(-x)),
        lambda x: -np.expm1(-np.exp(-x)),
        logcdf=lambda x: -np.exp(-x),
    ),
    "halfcauchy": Distribution(
        "",
        lambda x: math.log(2 / math.pi) - np.log1p(x * x),
        lambda x: np.arctan(x) * (2 / math.pi),
        lambda x: np.arctan2(1, x) * (2 / math.pi),
        _ABOVE_0,
    ),
    "halfnorm": Distribution(
        "", lambda x: _normal(x) + math.log(2), lambda x: sp.erf(x / math.sqrt(2)), lambda x: 2 * sp.ndtr(-x), _ABOVE_0
    ),
    "invgamma": Distribution(
        "a",
        lambda x, a: np.where(x > 0, _gamma(1 / x, a) - 2 * np.log(x), -np.inf),
        lambda x, a: sp.gammaincc(a, 1 / x),
        lambda x, a: sp.gammainc(a, 1 / x),
        _ABOVE_0,
    ),
    "johnsonsu": _of_normal(
        "a b", lambda x, a, b: a + b * np.arcsinh(x), lambda x, a, b: np.log(b) - 0.5 * np.log1p(x * x), positive="b"
    ),
    "laplace": _symmetric(
        "", lambda x: -abs(x) - math.log(2), lambda x: np.where(x > 0, 1 - 0.5 * np.exp(-x), 0.5 * np.exp(x))
    ),
    "logistic": _symmetric(
        "",
        lambda x: sp.log_expit(x) + sp.log_expit(-x),
        sp.expit,
        ppf=sp.logit,
        logcdf=sp.log_expit,
        logsf=lambda x: sp.log_expit(-x),
    ),
    "lognorm": _of_normal(
        "s",
        lambda x, s: np.log(x) / s,
        lambda x, s: np.where(x > 0, -np.log(s * x), 0.0),
        support=_ABOVE_0,
        ppf=lambda q, s: np.exp(s * sp.ndtri(q)),
    ),
    "lomax": _of_hazard("c", lambda x, c: c * np.log1p(x), lambda x, c: np.log(c / (1 + x))),
    "maxwell": _of_gamma("", lambda: 1.5, lambda x: x * x / 2, lambda x: 2 * np.log(x) + _normal(x) + math.log(2)),
    "moyal": Distribution(
        "",
        lambda x: -0.5 * (x + np.exp(-x)) - _LOG_ROOT,
        lambda x: sp.erfc(np.exp(-x / 2) / math.sqrt(2)),
        lambda x: sp.erf(np.exp(-x / 2) / math.sqrt(2)),
    ),
    "norm": _of_normal("", lambda x: x, lambda x: 0.0, ppf=sp.ndtri),
    "pareto": _of_hazard("b", lambda x, b: b * np.log(x), lambda x, b: np.log(b / x), (1, math.inf)),
    "powerlaw": Distribution(
        "a",
        lambda x, a: np.log(a) + sp.xlogy(a - 1, x),
        lambda x, a: x**a,
        lambda x, a: -np.expm1(a * np.log(x)),
        (0, 1),
    ),
    "rayleigh": _of_hazard("", lambda x: x * x / 2, np.log),
    "skewnorm": Distribution(
        "a",
        lambda x, a: _normal(x) + sp.log_ndtr(a * x) + math.log(2),
        _skew_cdf,
        lambda x, a: _skew_cdf(-x, -a),
        positive="",
    ),
    "t": _symmetric(
        "df",
        lambda x, k: -sp.betaln(k / 2, 0.5) - 0.5 * np.log(k) - (k + 1) / 2 * np.log1p(x * x / k),
        lambda x, k: sp.stdtr(k, x),
        ppf=lambda q, k: sp.stdtrit(k, q),
    ),
    "truncexpon": Distribution(
        "b",
        lambda x, b: -x - np.log(-np.expm1(-b)),
        lambda x, b: np.expm1(-x) / np.expm1(-b),
        lambda x, b: np.exp(-x) * np.expm1(x - b) / np.expm1(-b),
        lambda b: (0, b),
    ),
    "truncnorm": Distribution(
        "a b",
        lambda x, a, b: _normal(x) - _log_normal_mass(a, b),
        lambda x, a, b: np.exp(_log_normal_mass(a, x) - _log_normal_mass(a, b)),
        lambda x, a, b: np.exp(_log_normal_mass(x, b) - _log_normal_mass(a, b)),
        lambda a, b: (a, b),
        "",
    ),
    "uniform": Distribution("", lambda x: 0 * x, lambda x: x, lambda x: 1 - x, (0, 1), ppf=lambda q: q),
    "vonmises": Distribution("kappa", lambda x, k: k * (np.cos(x) - 1) - np.log(2 * math.pi * sp.i0e(k))),
    "weibull_min": _of_hazard(
        "c", lambda x, c: x**c, lambda x, c: np.log(c) + sp.xlogy(c - 1, x), ppf=lambda q, c: (-np.log1p(-q)) ** (1 / c)
    ),
}
# Their distribution functions take whole numbers.
DISCRETE = {
    "bernoulli": Distribution(
        "p", lambda k, p: sp.xlogy(k, p) + sp.xlog1py(1 - k, -p), lambda k, p: 1 - p, lambda k, p: p, (0, 1), ""
    ),
    "binom": Distribution(
        "n p",
        lambda k, n, p: _choose(n, k) + sp.xlogy(k, p) + sp.xlog1py(n - k, -p),
        lambda k, n, p: sp.betainc(n - k, k + 1, 1 - p),
        lambda k, n, p: sp.betainc(k + 1, n - k, p),
        lambda n, _: (0, n),
        "",
    ),
    "geom": Distribution(
        "p",
        lambda k, p: sp.xlog1py(k - 1, -p) + np.log(p),
        lambda k, p: -np.expm1(k * np.log1p(-p)),
        lambda k, p: np.exp(k * np.log1p(-p)),
        (1, math.inf),
    ),
    "nbinom": Distribution(
        "n p",
        lambda k, n, p: _choose(n + k - 1, k) + n * np.log(p) + sp.xlog1py(k, -p),
        lambda k, n, p: sp.betainc(n, k + 1, p),
        lambda k, n, p: sp.betainc(k + 1, n, 1 - p),
        _ABOVE_0,
    ),
    "poisson": Distribution(
        "mu",
        lambda k, mu: np.where(mu < 0, np.nan, sp.xlogy(k, mu) - mu - sp.gammaln(k + 1)),
        lambda k, mu: sp.gammaincc(k + 1, mu),
        lambda k, mu: sp.gammainc(k + 1, mu),
        _ABOVE_0,
        "",
    ),
}
