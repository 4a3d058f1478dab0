"""Singular ends, roots, limits that differ by event, and the check of a grid by its effect on a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import fitgraph as fg
from fitgraph import Observable, Parameter, pdf

A = Parameter("a", 0.1, 0.01, 5)


@pytest.mark.parametrize(
    ("low", "high", "shape", "integral"),
    [
        (0, 1, lambda x, a: x ** (a - 1) * (1 - x), lambda a: special.beta(a, 2)),
        (0, 1, lambda x, a: (1 - x) ** (a - 1) * x, lambda a: special.beta(a, 2)),
        (3, 4, lambda x, a: ((x - 3) * (4 - x)) ** (a - 1), lambda a: special.beta(a, a)),
        (1, 4, lambda x, a: abs(x - 2) ** (a - 1), lambda a: (1 + 2**a) / a),
    ],
    ids=["at zero", "at one", "both ends", "inside"],
)
def test_a_power_that_diverges(low, high, shape, integral):
    point = low + 0.7 * (high - low)
    nll = fg.NLL(pdf.Custom(Observable("x", low, high), shape, a=A), [point])

    def exact(a):
        return np.log(integral(a) / shape(point, a))

    for a in 0.1, 0.11, 0.5:
        assert nll(a) == pytest.approx(exact(a), abs=1e-6)
        assert_allclose(nll.grad(a), fg.grad(exact)(a), rtol=1e-5)
        assert_allclose(nll.hessian(a), fg.hessian(exact)(a), rtol=1e-5)


@pytest.mark.parametrize("binned", [False, True])
def test_a_gamma_of_small_shape(binned):
    events = stats.gamma(0.08, scale=3).rvs(2000, random_state=1)
    model, edges = pdf.Gamma(Observable("x", 0, 40), A, 3.0), np.linspace(0, 40, 81)
    counts = np.histogram(events, edges)[0]

    def exact(a):
        law = stats.gamma(a, scale=3)
        terms = counts @ np.log(-np.diff(law.sf(edges))) if binned else law.logpdf(events).sum()
        return len(events) * law.logcdf(40) - terms

    result = fg.fit(fg.BinnedNLL(model, counts, edges)) if binned else model.fit(events)
    assert result.valid
    assert result.values["a"] == pytest.approx(optimize.minimize_scalar(exact, (0.05, 0.08, 0.2)).x, rel=1e-5)


def test_an_integral_that_diverges_is_a_problem():
    model = pdf.Custom(Observable("x", 0, 1), lambda x, a: 1 / x + a, a=A)
    result = model.fit(np.random.default_rng(1).uniform(0, 1, 100))
    assert any("only known to" in each for each in result.problems)


def test_roots_at_the_ends_of_angles():
    observables = [Observable("c", -1, 1), Observable("d", -1, 1), Observable("phi", -np.pi, np.pi)]
    model = pdf.Custom(
        observables, lambda c, d, phi, a: 1 + a * np.sqrt(1 - c * c) * np.sqrt(1 - d * d) * np.cos(phi) ** 2, a=A
    )
    norm = 8 * np.pi + 0.1 * (np.pi / 2) ** 2 * np.pi
    assert model.pdf({"c": 0.0, "d": 0.0, "phi": 0.0}) == pytest.approx(1.1 / norm, rel=1e-9)
    assert model.fit(model.sample(500, {"a": 2}, seed=1)).valid


@pytest.mark.parametrize(
    ("inside", "both_ends"),
    [
        (lambda t, lo, hi: t > lo, False),
        (lambda t, lo, hi: (lo <= t) & (t < hi), True),
        (lambda t, lo, hi: abs(t - (lo + hi) / 2) < (hi - lo) / 2, True),
    ],
)
def test_limits_that_differ_by_event(inside, both_ends):
    generator = np.random.default_rng(1)
    lo = generator.uniform(-0.3, 1, 300)
    hi = lo + generator.uniform(2, 5, 300)
    low, high = np.maximum(lo, 0), np.minimum(hi, 5) if both_ends else 5
    events = {"t": generator.uniform(low, high), "lo": lo, "hi": hi}
    columns = {"lo": Observable("lo", -1, 1), "hi": Observable("hi", 0, 7)}
    model = pdf.Custom(
        Observable("t", 0, 5), lambda t, a, lo, hi: np.where(inside(t, lo, hi), np.exp(-a * t), 0), a=A, **columns
    )

    def exact(a):
        return np.sum(a * events["t"] + np.log((np.exp(-a * low) - np.exp(-a * high)) / a))

    nll = fg.NLL(model, events)
    assert nll(0.7) == pytest.approx(exact(0.7), abs=1e-6)
    assert_allclose([nll.grad(0.7)[0], nll.hessian(0.7)[0, 0]], [fg.grad(exact)(0.7), fg.hessian(exact)(0.7)], 1e-7)
    assert fg.fit(nll, bounds={"a": (-1, 1)}, start={"a": 0.3}).valid


def test_an_edge_that_runs_across_two_observables():
    x, y = Observable("x", 0, 1), Observable("y", 0, 1)
    model = pdf.Custom([x, y], lambda x, y, a: np.where(y < x * x, 1 + a * y, 0), a=A)
    assert model.pdf({"x": 0.9, "y": 0.5}) == pytest.approx(1.05 / (1 / 3 + 0.01), rel=1e-9)


def test_a_grid_is_judged_by_its_effect_on_the_fit():
    """No grid follows the edge of a disc, so its norm is poor. That matters only if the fit depends on it."""
    x, y = Observable("x", -1, 1), Observable("y", -1, 1)
    model = pdf.Custom([x, y], lambda x, y, a: np.where(x * x + y * y < 1, 1 + a * x * x, 1.0), a=A)
    events = model.sample(1000, {"a": 3}, seed=1)

    def exact(a):
        heights = np.where(events["x"] ** 2 + events["y"] ** 2 < 1, 1 + a * events["x"] ** 2, 1)
        return -np.log(heights / (4 + a * np.pi / 4)).sum()

    result = model.fit(events)
    assert result.valid
    assert abs(result.values["a"] - optimize.minimize_scalar(exact, (1, 3)).x) < 0.05 * result.errors["a"]


def test_a_peak_of_no_height_is_still_integrated():
    """With a = 0 the first grid has no reason to resolve it, and the slope in a would be wrong."""
    model = pdf.Custom(
        Observable("x", 0, 100), lambda x, a: 1 + a * np.exp(-0.5 * (x - 41.3) ** 2 / 0.02**2), a=Parameter("a", 0, 0)
    )
    events = np.append(np.linspace(0.01, 99.9, 5000), [41.295, 41.3, 41.305, 41.31, 41.29])
    heights = np.exp(-0.5 * (events - 41.3) ** 2 / 0.02**2)
    best = optimize.minimize_scalar(
        lambda a: -np.log((1 + a * heights) / (100 + a * 0.02 * np.sqrt(2 * np.pi))).sum(), bounds=(0, 20)
    )
    assert model.fit(events).values["a"] == pytest.approx(best.x, rel=1e-3)
