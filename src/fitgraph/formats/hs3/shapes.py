"""The types of distribution that refer to no other."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgraph.formats.hs3 import constraints, functions
from fitgraph.formats.hs3.data import bins_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Readers, Scope
from fitgraph.likelihood.loss import Loss
from fitgraph.model import pdf
from fitgraph.model.formula.parser import parse_formula
from fitgraph.model.pdf.recorded import Recorded
from fitgraph.model.variables import Observable, Value, as_value
from fitgraph.tracing.array import Array
from fitgraph.tracing.python.calls import traced_call

# Soon after this, the binomial coefficients of a Bernstein polynomial overflow.
_MAX_COEFFICIENTS = 1000


def normalised(scope: Scope, entry: Entry, heights: Any) -> pdf.Pdf:
    """Jointly over all the observables that the expression depends on."""
    if not (observables := scope.observed_in(heights)):
        raise entry.error(f"It depends on none of the observables ({', '.join(scope.observables) or 'none'}).")
    return Recorded(observables, as_value(heights, "A density"), name=entry.name)


def density_or_constraint(scope: Scope, entry: Entry, heights: Any) -> pdf.Pdf | Loss:
    is_constraint = scope.index.is_roofit and not scope.observed_in(heights)
    return constraints.of_heights(scope, entry, heights) if is_constraint else normalised(scope, entry, heights)


def is_plain(scope: Scope, x: Value, *arguments: Any) -> bool:
    """Whether a built-in density means the same. It does not where it would be conditional in place of joint."""
    return isinstance(x, Observable) and bool(scope.observed_in(x)) and not scope.observed_in(*arguments)


@dataclass(frozen=True)
class Shape:
    """`keys` are those of the observable and then of the arguments, in the order that `build` takes them.

    `formula` is the height that RooFit gives it before normalising. A built-in's may differ by a factor that depends
    on the arguments, which matters once those depend on observables.
    """

    build: Callable[..., pdf.Pdf]
    keys: str
    formula: str = ""

    def __call__(self, scope: Scope, entry: Entry) -> pdf.Pdf | Loss:
        values = {key: scope.value(entry, key) for key in self.keys.split()}
        if not scope.observed_in(*values.values()):
            return constraints.constraint_of(entry, values)
        return self.density(scope, entry, values)

    def heights(self, scope: Scope, entry: Entry) -> Value:
        return parse_formula(self.formula).evaluate({key: scope.value(entry, key) for key in self.keys.split()})

    def density(self, scope: Scope, entry: Entry, values: dict[str, Value]) -> pdf.Pdf:
        if is_plain(scope, *values.values()):
            return self.build(*values.values(), name=entry.name)
        if not self.formula and not scope.observed_in(*list(values.values())[1:]):
            x, *arguments = values.values()
            stand_in = self.build(Observable("stand_in", -np.inf, np.inf), *arguments)
            return normalised(scope, entry, traced_call(stand_in.shape, x))
        if not self.formula:
            raise entry.error(f"In a {entry.type}, only '{next(iter(values))}' can be an observable or depend on one.")
        return normalised(scope, entry, parse_formula(self.formula).evaluate(values))


def _log_normal(x: Observable, mu: Any, sigma: Any, name: str) -> pdf.Pdf:
    return pdf.LogNormal(x, np.exp(mu), np.exp(sigma), name=name)


def _tail(t: str, alpha: str, n: str) -> str:
    """The power law of a Crystal Ball, `t` widths from the peak."""
    return f"exp(-0.5*{alpha}^2)*max(1+abs({alpha})/{n}*({t}-abs({alpha})),1)^(-{n})"


def _two_tails(low: str, high: str) -> str:
    return (
        f"m<m0 ? ({low}>abs(alpha_L) ? {_tail(low, 'alpha_L', 'n_L')} : exp(-0.5*{low}^2))"
        f" : ({high}>abs(alpha_R) ? {_tail(high, 'alpha_R', 'n_R')} : exp(-0.5*{high}^2))"
    )


_T = "((m0-m)/sigma*TMath::Sign(1,alpha))"
_ARGUS = Shape(
    pdf.Argus,
    "mass resonance slope power",
    "mass<resonance ? mass*(1-(mass/resonance)^2)^power*exp(slope*(1-(mass/resonance)^2)) : 0",
)
_GAUSSIAN = Shape(pdf.Gaussian, "x mean sigma", "exp(-0.5*((x-mean)/sigma)^2)")
_ONE_TAIL = Shape(
    pdf.CrystalBall, "m m0 sigma alpha n", f"{_T}>abs(alpha) ? {_tail(_T, 'alpha', 'n')} : exp(-0.5*{_T}^2)"
)
_EXPONENTIAL = Shape(lambda x, c, name: pdf.Exponential(x, -c, name=name), "x c", "exp(-c*x)")
_POISSON = Shape(pdf.Poisson, "x mean")


def _crystal_ball(scope: Scope, entry: Entry) -> pdf.Pdf | Loss:
    if not any(f"{key}_{side}" in entry for key in ("sigma", "alpha", "n") for side in "LR"):
        return _ONE_TAIL(scope, entry)
    v = {key: scope.value(entry, key) for key in ("m", "m0")}
    # ROOT leaves out the high tail of a RooCrystalBall that has only one.
    has_one = "alpha_R" not in entry and "alpha" not in entry
    for key, side in ((key, side) for key in ("sigma", "alpha", "n") for side in "LR"):
        if not (has_one and side == "R" and key != "sigma"):
            v[f"{key}_{side}"] = scope.value(entry, key if key in entry else f"{key}_{side}")
    is_even = entry.content.get("sigma_L") == entry.content.get("sigma_R")
    if has_one:
        if not is_even:
            raise entry.error("The key 'alpha_R' is missing.")
        keys = {"m": "m", "m0": "m0", "sigma": "sigma_L", "alpha": "alpha_L", "n": "n_L"}
        return _ONE_TAIL.density(scope, entry, {key: v[own] for key, own in keys.items()})
    if is_even and is_plain(scope, *v.values()):
        arguments: Any = [v[key] for key in ("m", "m0", "sigma_L", "alpha_L", "n_L", "alpha_R", "n_R")]
        return pdf.DoubleCrystalBall(*arguments, name=entry.name)
    return normalised(scope, entry, parse_formula(_two_tails("((m0-m)/sigma_L)", "((m-m0)/sigma_R)")).evaluate(v))


def _poisson(scope: Scope, entry: Entry) -> pdf.Pdf | Loss:
    is_whole, x = entry.flag("integer", True), scope.value(entry, "x")
    if not is_whole and scope.observed_in(x):
        heights = parse_formula("TMath::Poisson(x, mean)").evaluate({"x": x, "mean": scope.value(entry, "mean")})
        return normalised(scope, entry, heights)
    return _POISSON(scope, entry)


def _series(kind: Any) -> Callable[[Scope, Entry], pdf.Pdf]:
    def read(scope: Scope, entry: Entry) -> pdf.Pdf:
        x, coefficients = scope.value(entry, "x"), scope.values(entry, "coefficients")
        if not is_plain(scope, x, *coefficients):
            raise entry.error(f"In a {entry.type}, 'x' must be an observable, and nothing else can depend on one.")
        if len(coefficients) > _MAX_COEFFICIENTS:
            raise entry.error(f"It has more than {_MAX_COEFFICIENTS:,} coefficients.")
        return kind(x, coefficients, name=entry.name)  # type: ignore[no-any-return]

    return read


def _polynomial(scope: Scope, entry: Entry) -> pdf.Pdf:
    x: Any = scope.value(entry, "x")
    coefficients = scope.values(entry, "coefficients")
    if not (is_plain(scope, x, *coefficients) and entry.get("coefficients")[:1] in ([1], ["1.0"])):
        return normalised(scope, entry, functions.polynomial(x, coefficients))
    return pdf.Polynomial(x, coefficients[1:], name=entry.name) if coefficients[1:] else pdf.Uniform(x, name=entry.name)


def _exp_polynomial(scope: Scope, entry: Entry) -> pdf.Pdf:
    # The constant term cancels, and could overflow.
    first, *others = scope.values(entry, "coefficients") or [0.0]
    coefficients = [first if scope.observed_in(first) else 0.0, *others]
    return normalised(scope, entry, np.exp(functions.polynomial(scope.value(entry, "x"), coefficients)))


def _power_sum(scope: Scope, entry: Entry) -> pdf.Pdf:
    x, coefficients, powers = (
        scope.value(entry, "x"),
        scope.values(entry, "coefficients"),
        scope.values(entry, "exponents"),
    )
    if len(coefficients) != len(powers):
        raise entry.error(f"It has {len(coefficients)} coefficients and {len(powers)} exponents.")
    return normalised(scope, entry, sum(each * x**power for each, power in zip(coefficients, powers, strict=True)))


def _uniform(scope: Scope, entry: Entry) -> pdf.Pdf | None:
    xs = scope.values(entry, "x") if isinstance(entry.get("x"), list) else [scope.value(entry, "x")]
    flat = [pdf.Uniform(x, name=entry.name) for x in scope.observed_in(*xs)]
    return pdf.Product(flat, name=entry.name) if len(flat) > 1 else next(iter(flat), None)


def _histogram(scope: Scope, entry: Entry) -> pdf.Pdf:
    edges, contents = bins_of(entry.child("data"))
    xs = [scope.resolve(axis.name, entry) for axis in entry.child("data").children("axes")]
    observables = [x for x in xs if isinstance(x, Observable) and is_plain(scope, x) and (len(xs) == 1 or not x.values)]
    if len(observables) == len(xs):
        counts = contents.reshape([len(each) - 1 for each in edges])
        return pdf.Histogram(observables, counts, list(edges), name=entry.name)
    return normalised(scope, entry, functions.histogram(scope, entry, per_volume=True))


def _interpolated_histogram(scope: Scope, entry: Entry) -> pdf.Pdf:
    (edges, contents), axes = bins_of(entry.child("data")), entry.child("data").children("axes")
    if entry.number("order") == 1 and len(axes) == 1 and is_plain(scope, x := scope.resolve(axes[0].name, entry)):
        return pdf.Histogram(x, contents, edges[0], order=1, name=entry.name)  # type: ignore[arg-type]
    return normalised(scope, entry, np.maximum(functions.interpolated_histogram(scope, entry, per_volume=True), 0))


def _multivariate_normal(scope: Scope, entry: Entry) -> pdf.Pdf | Loss:
    xs: Any = scope.values(entry, "x")
    mean, rows = scope.values(entry, "mean"), entry.get("covariances", list)
    if not all(isinstance(row, list) and len(row) == len(rows) == len(mean) == len(xs) for row in rows or [None]):
        raise entry.error(f"For {len(xs)} variables it needs as many means, and a square matrix of that size.")
    covariance = [[scope.resolve(each, entry) for each in row] for row in rows]
    if not scope.observed_in(*xs, *mean):
        return constraints.gaussian(entry, xs, mean, covariance)
    if scope.observed_in(*mean):
        raise entry.error("Its means cannot depend on an observable.")
    return pdf.MultivariateNormal(xs, mean, covariance, name=entry.name)


def _weighted_sum(scope: Scope, entry: Entry) -> pdf.Pdf:
    shape = normalised(scope, entry, functions.weighted_sum(scope, entry))
    # RooFit predicts a count only where every sample has a coefficient.
    is_extended = entry.flag("extended") and len(entry.get("samples")) == len(entry.get("coefficients"))
    return pdf.Sum([shape], yields=[Array(shape._density.shapes()[0].norm)], name=shape.name) if is_extended else shape


# RooFit does not normalise a density of no observable that is used as a function.
HEIGHTS: Readers = {
    "exponential_dist": _EXPONENTIAL.heights,
    "gaussian_dist": _GAUSSIAN.heights,
    "generic_dist": functions.expression,
}
SHAPES: Readers = {
    "argus_dist": _ARGUS,
    "ARGUS_dist": _ARGUS,
    "bernstein_poly_dist": _series(pdf.Bernstein),
    "bifurkated_gaussian_dist": Shape(
        pdf.BifurcatedGaussian, "x mean sigmaL sigmaR", "exp(-0.5*((x-mean)/(x<mean ? sigmaL : sigmaR))^2)"
    ),
    "chebychev_dist": _series(pdf.Chebyshev),
    "crystalball_dist": _crystal_ball,
    "crystalball_doublesided_dist": _crystal_ball,
    "density_function_dist": lambda scope, entry: normalised(scope, entry, scope.value(entry, "function")),
    "exponential_dist": _EXPONENTIAL,
    "fitgraph_interpolated_histogram_dist": _interpolated_histogram,
    "gamma_dist": Shape(pdf.Gamma, "x gamma beta mu"),
    "gauss_model_function": _GAUSSIAN,
    "gaussian_dist": _GAUSSIAN,
    "generic_dist": lambda scope, entry: density_or_constraint(scope, entry, functions.expression(scope, entry)),
    "histogram_dist": _histogram,
    "landau_dist": Shape(pdf.Landau, "x mean sigma"),
    "legacy_exp_poly_dist": _exp_polynomial,
    "lognormal_dist": Shape(_log_normal, "x mu sigma", "exp(-0.5*((log(x)-mu)/sigma)^2)/(x*abs(sigma))"),
    "multivariate_normal_dist": _multivariate_normal,
    "normal_dist": _GAUSSIAN,
    "poisson_dist": _poisson,
    "polynomial_dist": _polynomial,
    "power_sum_dist": _power_sum,
    "uniform_dist": _uniform,
    "weighted_sum_dist": _weighted_sum,
}
