"""Probabilities and norms far below the smallest float."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph import Observable, Parameter, pdf

MEAN, SIGMA = Parameter("mean", 0.1), Parameter("sigma", 1.02, 0.1, 10)
SHAPES = {
    "built in": lambda x: pdf.Gaussian(x, MEAN, SIGMA),
    "custom": lambda x: pdf.Custom(x, lambda x, m, s: np.exp(-0.5 * ((x - m) / s) ** 2), m=MEAN, s=SIGMA),
    "crystal ball": lambda x: pdf.CrystalBall(x, MEAN, SIGMA, 9.0, 3.0),
    "bifurcated": lambda x: pdf.BifurcatedGaussian(x, MEAN, SIGMA, SIGMA),
    "sum": lambda x: pdf.Sum([pdf.Gaussian(x, MEAN, SIGMA), pdf.Gaussian(x, MEAN, SIGMA)], fractions=[0.3]),
}


def log_area(low, high, mean, sigma):
    return mpmath.log(mpmath.ncdf((mean - low) / sigma) - mpmath.ncdf((mean - high) / sigma))


def assert_matches(loss, exact):
    at = MEAN.start, SIGMA.start
    with mpmath.workdps(40):
        gradient = [float(mpmath.diff(exact, at, order)) for order in ((1, 0), (0, 1))]
        hessian = [float(mpmath.diff(exact, at, order)) for order in ((2, 0), (1, 1), (1, 1), (0, 2))]
    assert_allclose(loss.grad(at), gradient, rtol=1e-6)
    assert_allclose(loss.hessian(at).ravel(), hessian, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("as_fit_range", [False, True])
def test_a_range_44_sigma_out(shape, as_fit_range):
    events = [44.001, 44.02, 44.07]
    model = SHAPES[shape](Observable("x", -5 if as_fit_range else 44, 50))
    nll = fg.NLL(model, events, ranges={"x": (44, 50)} if as_fit_range else None)

    def exact(mean, sigma):
        norm = log_area(44, 50, mean, sigma) + mpmath.log(sigma * mpmath.sqrt(2 * mpmath.pi))
        return sum(((x - mean) / sigma) ** 2 / 2 + norm for x in events)

    assert nll() == pytest.approx(float(exact(MEAN.start, SIGMA.start)), abs=1e-8)
    assert_matches(nll, exact)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("outlier", [30, 55])
def test_a_bin_far_out(shape, outlier):
    edges = np.arange(-5, 60.1, 0.5)
    counts = np.histogram([-1.2, 0.1, 0.3, 0.7, outlier + 0.1], edges)[0]

    def exact(mean, sigma):
        whole = log_area(-5, 60, mean, sigma)
        return -sum(int(counts[i]) * (log_area(*edges[i : i + 2], mean, sigma) - whole) for i in np.flatnonzero(counts))

    assert_matches(fg.BinnedNLL(SHAPES[shape](Observable("x", -5, 60)), counts, edges), exact)


@pytest.mark.parametrize("slope", [-0.2, 0.2])
def test_a_formula_whose_exponential_underflows_or_overflows(slope):
    x, y, k = Observable("x", 5000, 5030), Observable("y", 0, 1), Parameter("k", 0.7 * slope)
    events = pdf.Exponential(x, slope).sample(500, seed=1)
    expected = pdf.Exponential(x, k).fit(events)
    line, plane = pdf.Formula(x, "exp(k*x)", k=k), pdf.Custom([x, y], lambda x, y, k: (1 + y) * np.exp(k * x), k=k)
    for found in line.fit(events), plane.fit({"x": events, "y": np.linspace(0, 1, 500)}):
        assert found.valid
        assert (found.values["k"], found.errors["k"]) == pytest.approx((expected.values["k"], expected.errors["k"]))
    assert abs(line.sample(4000, {"k": slope}, seed=1).mean() - events.mean()) < 0.8


def test_a_grid_that_has_moved_is_renewed_for_a_bin_48_sigma_out():
    x, mean, turn_on = fg.Observable("x", -3, 5), fg.Parameter("mean", -2.0826), fg.Parameter("turn_on", 2.38579)
    model = fg.pdf.Product([fg.pdf.CrystalBall(x, mean, 0.119055, 2, 4), 1 / (1 + np.exp((turn_on - x) / 0.700655))])
    loss = fg.BinnedNLL(model, [0] * 8 + [4, 0, 1, 0], edges := np.linspace(-3, 5, 13), ranges={"x": edges[[8, 11]]})
    # From mpmath.
    assert loss({"mean": -2.10641, "turn_on": 2.24566}) == pytest.approx(477.604595222716, abs=1e-6)
