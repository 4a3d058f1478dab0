"""Convolutions of shapes that a grid does not resolve, against quadrature of the defining integral."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fitgraph as fg
from fitgraph import Observable, Parameter, pdf

X = Observable("x", 3000, 3200)
MASS, SIGMA = Parameter("mass", 3096.0, 3080, 3110), Parameter("sigma", 11, 2, 30)
EVENTS = np.random.default_rng(1).normal(3097, 12, 400)


def assert_same_derivatives(nll, other, at, rtol):
    assert nll(at) == pytest.approx(other(at), abs=1e-5)
    order = [other.names.index(name) for name in nll.names]
    hessian = other.hessian(at)[np.ix_(order, order)]
    scale = np.sqrt(abs(hessian.diagonal()))
    assert_allclose(nll.grad(at) / scale, other.grad(at)[order] / scale, atol=rtol)
    assert_allclose(nll.hessian(at) / np.outer(scale, scale), hessian / np.outer(scale, scale), atol=rtol)


@pytest.mark.parametrize("width", [1e-4, 0.02, 0.3])
@pytest.mark.parametrize("narrow_one", ["signal", "kernel"])
def test_a_line_narrower_than_a_cell_leaves_no_ripple(width, narrow_one):
    if narrow_one == "signal":
        model = pdf.Convolution(pdf.BreitWigner(X, MASS, width), pdf.Gaussian(X, 0, SIGMA))
        exact = pdf.Voigtian(X, MASS, width, SIGMA)
    else:
        model = pdf.Convolution(pdf.Gaussian(X, 3090, SIGMA), pdf.Gaussian(X, MASS - 3090, width))
        exact = pdf.Gaussian(X, MASS, np.sqrt(SIGMA**2 + width**2))
    nll, other = fg.NLL(model, EVENTS), fg.NLL(exact, EVENTS)
    # The cells are 0.1 wide, so these lie on an edge, beside one, and between two.
    for mass in 3096.0, 3096.00001, 3096.037, 3099.95:
        assert_same_derivatives(nll, other, {"mass": mass, "sigma": 11.5}, 1e-3)


def test_edges_that_move():
    low, high = Parameter("low", 3060.0), Parameter("high", 3130.0)
    box = pdf.Custom(X, lambda x, a, b: np.where((a < x) & (x < b), 1.0, 0.0), a=low, b=high)

    def smeared(x, a, b, s):
        return special.ndtr((x - a) / s) - special.ndtr((x - b) / s)

    nll = fg.NLL(pdf.Convolution(box, pdf.Gaussian(X, 0, SIGMA)), EVENTS)
    other = fg.NLL(pdf.Custom(X, smeared, a=low, b=high, s=SIGMA), EVENTS)
    for at in (3060.0, 3130.0), (3060.04, 3129.987), (3081.3, 3111.11):
        assert_same_derivatives(nll, other, {"low": at[0], "high": at[1], "sigma": 9.0}, 1e-4)


def test_an_end_point_that_moves():
    m, end = Observable("m", 5.2, 5.3), Parameter("end", 5.289)
    model = pdf.Convolution(pdf.Argus(m, end, -20), pdf.Gaussian(Observable("shift", -0.02, 0.02), 0, 0.002))
    points, (nodes, weights) = np.linspace(5.21, 5.295, 9), np.polynomial.legendre.leggauss(400)

    def expected(end):
        root = 0.17 * (nodes + 1)
        true = end - root**2
        u = 1 - (true / end) ** 2
        heights = stats.norm.pdf(points[:, None], true, 0.002) @ (weights * root * true * np.sqrt(u) * np.exp(-20 * u))
        return heights / heights[0]

    for value in 5.289, 5.28901234:
        found = model.pdf(points, {"end": value})
        assert_allclose(found / found[0], expected(value), rtol=1e-6)


def test_a_template_with_many_bins():
    edges = np.linspace(3020, 3180, 702)
    counts = np.random.default_rng(2).uniform(1, 2, 701)
    model = pdf.Convolution(pdf.Histogram(X, counts, edges), pdf.Gaussian(X, 0, 1.5))
    points = np.linspace(3018, 3182, 11)
    expected = -np.diff(special.ndtr((points[:, None] - edges) / 1.5)) @ counts / counts.sum() / np.diff(edges)[0]
    assert_allclose(model.pdf(points), expected, rtol=1e-5)


def test_a_template_that_is_shifted_has_its_slope():
    edges, counts = np.linspace(-30, 30, 7), np.array([0, 1.0, 3, 6, 4, 2, 1, 0])
    template = pdf.Custom(X, lambda x, m: np.take(counts, np.searchsorted(edges, x - m)), m=MASS)

    def smeared(x, m):
        return -np.diff(special.ndtr((x[:, None] - m - edges) / 8), axis=1) @ counts[1:-1]

    found = fg.NLL(pdf.Convolution(template, pdf.Gaussian(X, 0, 8)), EVENTS)
    assert_same_derivatives(found, fg.NLL(pdf.Custom(X, smeared, m=MASS), EVENTS), {"mass": 3096.3}, 5e-3)


def test_a_grid_that_is_too_coarse_is_refined(monkeypatch):
    # The grid's own estimate of its error is left out, so that only the effect on the fit can tell.
    monkeypatch.setattr("fitgraph.model.integration.convolution._TOLERANCE", 1.0)
    x, width = Observable("x", 0, 4), Parameter("s", 0.02, 0.01, 1)
    events = np.random.default_rng(1).normal(2.01, 0.03, 300)
    found = pdf.Convolution(pdf.Gaussian(x, 2.01, 0.02), pdf.Gaussian(x, 0, width), points=256).fit(events)
    expected = pdf.Gaussian(x, 2.01, np.sqrt(width**2 + 0.02**2)).fit(events)
    assert found.valid and found._problem.objective.level > 1
    assert found.values["s"] == pytest.approx(expected.values["s"], abs=0.05 * expected.errors["s"])
    assert found.errors == pytest.approx(expected.errors, rel=0.02)
    assert pickle.loads(pickle.dumps(found)).minos("s") == pytest.approx(expected.minos("s"), rel=0.02)


def test_an_event_below_the_rounding_of_the_transform_is_a_problem():
    model = pdf.Convolution(pdf.Gaussian(X, MASS, 3), pdf.Gaussian(X, 0, 4), points=1024, name="peak")
    result = model.fit(np.append(np.random.default_rng(1).normal(3097, 5, 300), 3190))
    assert not result.valid and "'peak'" in result.problems[0]


def test_toys_of_a_narrow_line_have_unit_pulls():
    model = pdf.Convolution(pdf.BreitWigner(X, MASS, 0.05), pdf.Gaussian(X, 0, SIGMA))
    study = fg.toys(fg.NLL(model, EVENTS), 150, seed=1, values={"mass": 3096.9, "sigma": 12})
    assert not study.failed
    assert all(0.85 < pulls.std() < 1.15 for pulls in study.pulls.values())


def test_a_kernel_that_its_window_cuts_off_is_a_problem():
    t, generator = fg.Observable("t", -3, 5), np.random.default_rng(1)
    events = generator.normal(generator.exponential(1.5, 500), 0.6)
    decay, resolution = pdf.Decay(t, fg.Parameter("lifetime", 1.5, 0.5, 5)), pdf.Gaussian(t, 0, 0.6)
    right, swapped = (
        pdf.Convolution(*each, points=512).fit(events) for each in [(decay, resolution), (resolution, decay)]
    )
    assert right.valid and not right.notes
    assert "cut off" in swapped.problems[0]


def test_the_hessian_where_the_grids_were_made():
    """There the edges of panels lie on those of cells."""
    x, shift = Observable("x", 5000, 5600), Observable("shift", -160, 160)
    ledge = pdf.Custom(x, lambda x: np.where(x > 5225.73, np.exp((5225.73 - x) / 160), 0))
    smeared = pdf.Convolution(ledge, pdf.BifurcatedGaussian(shift, Parameter("mean", 6.9), 17, 16), points=1024)
    nll = fg.NLL(smeared, [5200.0, 5240.0, 5300.0])
    assert nll.hessian([6.9])[0, 0] == pytest.approx((nll.grad([6.901]) - nll.grad([6.899]))[0] / 0.002, rel=1e-5)
