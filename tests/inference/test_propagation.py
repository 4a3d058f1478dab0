"""Propagation, bands and contours, against closed forms, SciPy and iminuit."""

import math

import numpy as np
import pytest
from iminuit import Minuit
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fitgraph as fg
from fitgraph import pdf

A, B = fg.Parameter("a", 1), fg.Parameter("b", 1)
COVARIANCE = np.array([[0.04, -0.03], [-0.03, 0.09]])
X, Y = fg.Observable("x", 0, 10), fg.Observable("y", 0, 1)
MEAN, SIGMA, N = fg.Parameter("mean", 5, 0, 10), fg.Parameter("sigma", 2, 0.1, 9), fg.Parameter("n", 300, 0)
PEAKS = {
    "closed": lambda: pdf.Gaussian(X, MEAN, SIGMA),
    "numerical": lambda: pdf.Custom(X, lambda x, m, s: np.exp(-0.5 * ((x - m) / s) ** 2), m=MEAN, s=SIGMA),
}


def normal(**options):
    return fg.fit(fg.GaussianConstraint([A, B], [2, 3], covariance=COVARIANCE), **options)


def peak(mean, sigma):
    return stats.truncnorm(-mean / sigma, (10 - mean) / sigma, mean, sigma)


def check(estimate, formula, result):
    """By central differences of a formula that takes the values by name."""
    at, rows = result.values, []
    for name, error in result.errors.items():
        step = 1e-4 * error
        up, down = (formula(**at | {name: at[name] + each}) for each in (step, -step))
        rows.append(np.ravel(up - down) / (2 * step))
    covariance = np.transpose(rows) @ result.covariance @ rows
    assert_allclose(estimate.value, formula(**at), rtol=1e-6)
    assert_allclose(estimate.covariance, covariance, rtol=1e-5, atol=1e-7 * covariance.max())
    assert_allclose(np.ravel(estimate.error), np.sqrt(covariance.diagonal()), rtol=1e-5)


def test_a_ratio_in_every_spelling():
    result, error = normal(), 2 / 3 * math.sqrt(0.04 / 4 + 0.09 / 9 + 2 * 0.03 / 6)

    def branching(b, a, unused=None):
        return a / b if a > 0 else 0.0

    for arguments in [A / B], [branching], [lambda p, q: p / q, "a", B], [np.divide, A, B]:
        ratio = result.propagate(*arguments)
        assert (ratio.value, ratio.error) == pytest.approx((2 / 3, error), rel=1e-12)
    assert repr(ratio) == "0.67 ± 0.12"
    assert type(ratio.value) is float


def test_vectors_and_matrices():
    result = normal()
    assert_allclose(result.propagate(["a", B]).covariance, COVARIANCE)
    check(result.propagate(A * np.exp(B * np.eye(2))), lambda a, b: a * np.exp(b * np.eye(2)), result)
    assert repr(result.propagate(lambda a, b: [a, a + b])) == "[2.00 ± 0.20, 5.00 ± 0.26]"
    assert result.propagate(lambda a: 3.0).error == normal(fixed="a").propagate(2 * A).error == 0


def test_an_undetermined_parameter_spoils_only_what_depends_on_it():
    result = fg.fit(fg.Loss(lambda a, b: (a - 2) ** 2, [A, B], errordef=1))
    with pytest.warns(fg.FitgraphWarning, match="not valid"):
        both = result.propagate([3 * A, A + B])
    assert_allclose(both.error, [3, np.nan])
    assert_allclose(both.covariance[0, 0], 9)


def test_workspace_parameters():
    hf = fg.histfactory
    sample = hf.Sample("all", [10.0, 20.0], [hf.NormFactor("mu"), hf.StatError("stat", [1.0, 2.0])])
    result = fg.fit(fg.Workspace([hf.Channel("SR", [12, 25], [sample])], poi="mu").nll())
    first = result.propagate(lambda mu, gamma: 10 * mu * gamma, "mu", "stat[0]")
    assert first.error == pytest.approx(fg.yields(result)["SR"].total.errors[0])


@pytest.mark.parametrize("kind", PEAKS)
def test_a_yield_in_a_window_and_a_band(kind):
    model = pdf.Sum([PEAKS[kind]()], yields=[N])
    events, x = model.sample(seed=1), np.array([0.0, 3.3, 5.0, 9.0])
    for loss in fg.NLL(model, events), fg.BinnedNLL(model, np.histogram(events, 10, (0, 10))):
        result = fg.fit(loss)
        for window in model.between(4, 5.5), N * model.pdfs[0].between(4, 5.5):
            check(result.propagate(window), lambda mean, sigma, n: n * np.ptp(peak(mean, sigma).cdf([4, 5.5])), result)
        check(result.band(x), lambda mean, sigma, n: n * peak(mean, sigma).pdf(x), result)


def test_bands_of_marginal_conditional_and_flat_densities():
    model, x = pdf.Custom([X, Y], lambda x, y, a: 1 + a * x * y, a=A), np.array([0.0, 0.3, 1.0])
    result = model.fit(model.sample(500, seed=1))
    check(result.band(x, observable=Y), lambda a: 500 * (10 + 50 * a * x) / (10 + 25 * a), result)
    model, y = pdf.Gaussian(X, MEAN + Y, SIGMA), np.linspace(0, 1, 200)
    result = model.fit(model.sample(seed=1, given={"y": y}))
    check(result.band(x), lambda mean, sigma: peak(mean + y[:, None], sigma).pdf(x).sum(axis=0), result)
    flat = pdf.Sum([pdf.Uniform(X)], yields=[N]).fit(np.ones(25)).band(x)
    assert_allclose([flat.value, flat.error], [[2.5] * 3, [0.5] * 3], rtol=1e-6)


def test_the_band_of_a_straight_line():
    x, y = np.arange(5.0), np.array([0.1, 1.2, 1.9, 3.2, 3.9])
    line = fg.LeastSquares(lambda x, a, b: a + b * x, x, y, 0.2, [A, B])
    at = np.array([-1.0, 2.0, 7.0])
    assert_allclose(fg.fit(line).band(at).error, 0.2 * np.sqrt(1 / 5 + (at - 2) ** 2 / 10))
    with pytest.raises(fg.InputError, match="2 curves"):
        fg.fit(line + line).band(at)
    assert_allclose(fg.fit(line + line).band([2.0], loss=line).error, 0.2 / math.sqrt(10))


@pytest.mark.parametrize("level", [0.68, 0.99])
def test_the_contour_of_a_normal_is_its_ellipse(level):
    offsets = normal().contour("a", B, level, points=12) - [2, 3]
    assert offsets.shape == (13, 2)
    assert (offsets[0] == offsets[-1]).all()
    assert_allclose((offsets @ np.linalg.inv(COVARIANCE) * offsets).sum(axis=1), stats.chi2.ppf(level, 2), rtol=1e-4)


def test_a_contour_is_closed_along_a_bound():
    points = normal(start={"a": 2}, bounds={"a": (1.9, None)}).contour(A, B)
    offsets = points - [2, 3]
    assert points[:, 0].min() == 1.9
    assert len(np.unique(points[points[:, 0] == 1.9, 1].round(3))) == 2
    assert_allclose((offsets @ np.linalg.inv(COVARIANCE) * offsets).sum(axis=1), stats.chi2.ppf(0.68, 2), rtol=1e-4)


def test_a_contour_profiles_the_other_parameters():
    model = pdf.Sum([PEAKS["closed"](), pdf.Uniform(X)], yields=[N, 30])
    events = model.sample(80, seed=3)

    def nll(mean, sigma, n):
        return n + 30 - np.log(n * peak(mean, sigma).pdf(events) + 3).sum()

    minuit = Minuit(nll, 5, 2, 50)
    minuit.errordef = 0.5
    lowest = minuit.migrad().fval
    for sigma, n in model.fit(events).contour(SIGMA, N, points=6):
        profile = optimize.minimize_scalar(nll, bounds=(2, 8), args=(sigma, n)).fun
        assert 2 * (profile - lowest) == pytest.approx(stats.chi2.ppf(0.68, 2), abs=2e-3)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.propagate(A * MEAN), "no parameter named 'mean'"),
        (lambda r: r.propagate(lambda a, c: a), "no parameter named 'c'"),
        (lambda r: r.propagate(A * X), "observable 'x'"),
        (lambda r: r.propagate(r.values["a"] * 2), "takes an expression"),
        (lambda r: r.propagate(A, B), "in a list"),
        (lambda r: r.band([1]), "needs a density or a function"),
        (lambda r: r.contour(A, A), "two different"),
        (lambda r: r.contour(A, B, 68), "between 0 and 1"),
        (lambda r: r.contour(A, B, points=2), "from 4"),
        (lambda r: normal(fixed="b").contour(A, B), "'b' is fixed"),
        (lambda r: PEAKS["closed"]().fit([4, 5, 7], weights=[1, 2, 1]).contour(MEAN, SIGMA), "weights"),
        (lambda r: PEAKS["closed"]().fit([4, 5, 7]).band([11]), "outside the range"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(fg.InputError, match=message):
        ask(normal())


def test_a_contour_that_does_not_close():
    result = fg.fit(fg.Loss(lambda a, b: (a - 1) ** 2 + 0.1 * (1 - np.exp(-((b - 1) ** 2))), [A, B]))
    with pytest.raises(fg.FitgraphError, match="does not close"):
        result.contour(A, B)
