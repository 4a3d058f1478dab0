"""Likelihoods with many minima, with none, or with one that is hard to resolve."""

import numpy as np
import pytest
from iminuit import Minuit
from scipy import optimize

import fitgraph as fg
from fitgraph import Observable, Parameter, pdf

M = Observable("m", 5.2, 5.3)
END = Parameter("end", 5.291, 5.28, 5.3)
THRESHOLDS = {
    "argus": pdf.Argus(M, END, Parameter("k", -20, -100, 0)),
    "custom": pdf.Custom(M, lambda m, end: np.sqrt(np.maximum(end - m, 0)), end=END),
}


@pytest.mark.parametrize("shape", THRESHOLDS)
def test_a_free_end_point_is_scanned(shape):
    yields = [Parameter("ns", 300, 0), Parameter("nb", 3000, 0)]
    model = pdf.Sum([pdf.Gaussian(M, 5.279, 0.003), THRESHOLDS[shape]], yields=yields)
    for seed in range(4):
        nll = fg.NLL(model, model.sample(values={"end": 5.289}, seed=seed))
        result = fg.fit(nll)
        assert result.valid and "scanned" in result.notes[0]
        assert result.fval < min(fg.fit(nll, fixed={"end": e}).fval for e in np.linspace(5.2885, 5.2895, 21)) + 0.1
        assert abs(result.values["end"] - 5.289) < 4 * result.errors["end"]
    assert not fg.fit(nll, fixed={"end": 5.289}).notes


@pytest.mark.parametrize("in_the_parameters", [False, True])
@pytest.mark.parametrize("start", [{"sigma": 3.0, "ns": 100.0}, {"sigma": 0.02, "ns": 0.0}])
def test_a_start_on_a_bound_keeps_the_peak(start, in_the_parameters):
    x, own = Observable("x", 0, 10), start if in_the_parameters else {"sigma": 0.4, "ns": 200}
    peak = pdf.Gaussian(x, Parameter("mean", 5, 0, 10), Parameter("sigma", own["sigma"], 0.02, 3))
    yields = [Parameter("ns", own["ns"], 0), Parameter("nb", 1000, 0)]
    model, truth = (
        pdf.Sum([peak, pdf.Exponential(x, Parameter("k", 0))], yields=yields),
        {"sigma": 0.4, "ns": 200, "k": -0.2},
    )
    for seed in range(12):
        nll = fg.NLL(model, model.sample(values=truth, seed=seed))
        assert fg.fit(nll, start=start).fval == pytest.approx(fg.fit(nll, start=truth).fval, abs=1e-6)


A, B = Parameter("a", 1.0), Parameter("b", 0.3)


@pytest.mark.parametrize("minimizer", ["newton", "minuit", "scipy"])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.exp(-a) + b * b,
        lambda a, b: a**3 + b * b,
        lambda a, b: 1 / (1 + a * a) + b * b,
        lambda a, b: np.exp(-(a + b)) + (a - b) ** 2,
        lambda a, b: 1e6 + np.log1p(np.exp(1e-3 * a)) + b * b,
        lambda a, b: a**4 + b * b,
    ],
)
def test_a_loss_with_no_minimum_or_no_curvature_there(function, minimizer):
    result = fg.fit(fg.Loss(function, [A, B]), minimizer=minimizer)
    assert not result.valid and "'a'" in result.problems[0]


def test_a_minimum_beyond_an_inflection_is_found():
    result = fg.fit(fg.Loss(lambda a: a**4 / 4 + a**3 / 3, [A]))
    assert result.valid and result.values["a"] == pytest.approx(-1)


def test_a_minimum_where_two_parabolas_meet_is_one():
    assert fg.fit(fg.Loss(lambda a: np.where(a > 0, 1, 3) * a * a, [A])).valid


def test_toys_whose_loss_levels_off_are_not_valid():
    """With no event seen, exp(a) goes to 0 without end."""
    with pytest.warns(fg.FitgraphWarning, match="not valid"):
        study = fg.toys(fg.PoissonConstraint(np.exp(A), 1), 60, seed=1)
    assert 10 < study.failed < 35 and study.errors["a"][study.valid].max() < 1.01


def test_many_coefficients_on_their_bounds():
    x = Observable("x", 0, 10)
    model = pdf.Bernstein(x, [1.0, *(Parameter(f"c{i}", 1.0, 0) for i in range(30))])
    result = model.fit(np.random.default_rng(0).uniform(0, 10, 3000))
    assert result.valid and len(result.at_bound) > 10
    slopes = dict(zip(result.names, result.loss.grad(result.values), strict=True))
    assert all(slopes[name] > -1e-4 if name in result.at_bound else abs(slopes[name]) < 1e-4 for name in slopes)


K = np.arange(20.0)


@pytest.mark.parametrize(("origin", "degree"), [(1.7e9, 1), (6e4, 2), (2000, 3)])
def test_a_polynomial_far_from_the_origin(origin, degree):
    x, y = origin + K, 3 + 0.5 * K + 0.1 * np.sin(K)
    parameters = [Parameter(f"c{i}", 0.0) for i in range(degree + 1)]
    result = fg.fit(fg.LeastSquares(lambda x, *c: sum(c[i] * x**i for i in range(len(c))), x, y, 0.1, parameters))
    best, covariance = np.polyfit(K - 9.5, y, degree, w=np.full(20, 10.0), cov="unscaled")
    top, error = f"c{degree}", np.sqrt(covariance[0, 0])
    assert result.valid
    assert (result.values[top], result.errors[top]) == pytest.approx((best[0], error), abs=1e-3 * error)
    assert result.minos(top) == pytest.approx((-error, error), rel=1e-2)
    band = result.band([origin + 9.5])
    assert (band.value[0], band.error[0]) == pytest.approx((best[-1], np.sqrt(covariance[-1, -1])), rel=1e-3)


@pytest.mark.parametrize("curve", [lambda x, a, b: (a + b) * x, lambda x, a, b: a * b * x, lambda x, a, b: x * a / b])
def test_a_real_degeneracy_is_still_one(curve):
    result = fg.fit(fg.LeastSquares(curve, K, 0.5 * K + 0.1 * np.sin(K), 0.1, [A, B]))
    assert not result.valid and "only a combination" in result.problems[0]


def test_iminuit_takes_a_loss_from_a_start_with_negative_curvature():
    x = Observable("x", 0, 10)
    model = pdf.Sum([pdf.Gaussian(x, Parameter("mean", 5), 0.4), pdf.Uniform(x)], fractions=[0.3])
    nll = fg.NLL(model, model.sample(500, seed=1))
    assert nll.hessian(6.0)[0, 0] < 0
    assert Minuit(nll, mean=6.0).migrad().values["mean"] == pytest.approx(
        optimize.minimize_scalar(nll, (4.9, 5.1)).x, abs=0.005
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda: fg.LeastSquares(lambda x, a, b: a * x + b, K, K, 1.0, [B, A]),
        lambda: fg.Loss(lambda a, b: a * a + 2 * b * b, [B, A]),
        lambda: fg.RatioNLL(lambda x, b, c: b * x + c, K, [A, B]),
        lambda: pdf.Custom([M, Observable("t", 0, 1)], lambda t, m: m + 2 * t),
    ],
)
def test_names_in_another_order_than_the_arguments(build):
    with pytest.warns(fg.FitgraphWarning, match="bound by position"):
        build()


def test_a_kink_does_not_hide_a_loss_with_no_minimum():
    model = pdf.Custom(fg.Observable("x", -5, 5), lambda x, m: np.exp(-abs(x - m)), m=Parameter("m", 0.1))
    loss = fg.NLL(model, np.random.default_rng(0).laplace(0, 1, 500)) + fg.Loss(lambda a: np.exp(-a), [A])
    assert "no minimum in 'a'" in fg.fit(loss).problems[0]
