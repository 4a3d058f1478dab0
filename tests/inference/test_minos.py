"""Profile intervals of expressions, against fits in which the expression is a parameter."""

import math

import iminuit
import numpy as np
import pytest

import fitgraph as fg

X = fg.Observable("x", 0, 10)
MEAN = fg.Parameter("mean", 3, 0, 10)
NSIG, NREF, NBKG = fg.Parameter("nsig", 20, 0), fg.Parameter("nref", 15, 0), fg.Parameter("nbkg", 60, 0)
RATIO = fg.Parameter("ratio", 1, 0)
A, B = fg.Parameter("a", 1), fg.Parameter("b", 1)


def peaks(nsig, mean=MEAN):
    shapes = [fg.pdf.Gaussian(X, mean, 0.4), fg.pdf.Gaussian(X, 7, 0.4), fg.pdf.Uniform(X)]
    return fg.pdf.Sum(shapes, yields=[nsig, NREF, NBKG])


def normal(a, b, **options):
    """Two independent measurements with errors of 1."""
    return fg.fit(fg.Loss(lambda p, q: (p - a) ** 2 + (q - b) ** 2, [A, B], errordef=1), **options)


@pytest.fixture(scope="module")
def events():
    return peaks(NSIG).sample(seed=1)


@pytest.mark.parametrize("weighted", [False, True])
def test_ratio_is_that_of_a_refit(events, weighted):
    weights = np.random.default_rng(1).uniform(0.5, 3, len(events)) if weighted else None
    result, refit = (peaks(nsig).fit(events, weights=weights) for nsig in (NSIG, RATIO * NREF))
    assert result.minos(NSIG / NREF) == pytest.approx(refit.minos("ratio"), rel=1e-5)
    assert result.minos(lambda nsig, nref: nsig / nref, 2) == pytest.approx(refit.minos("ratio", 2), rel=1e-5)


def test_all_parameters_and_a_ratio_agree_with_minuit(events):
    refit = peaks(RATIO * NREF).fit(events)
    minuit = iminuit.Minuit(refit.loss, *refit.values.values())
    minuit.tol = 1e-4
    minuit.migrad().minos()
    intervals = refit.minos()
    assert list(intervals) == list(refit.names)
    intervals["ratio"] = peaks(NSIG).fit(events).minos(NSIG / NREF)
    for name, interval in intervals.items():
        assert interval == pytest.approx((minuit.merrors[name].lower, minuit.merrors[name].upper), rel=3e-3)


def test_array_parameter_gives_its_elements():
    v = fg.Parameter("v", np.zeros(3))
    result = fg.fit(fg.Loss(lambda v: np.sum((v / np.arange(1, 4)) ** 2), [v], errordef=1), fixed={"v[1]": 0})
    assert list(result.minos()) == list(result.minos("v")) == ["v[0]", "v[2]"]
    np.testing.assert_allclose(result.minos()["v"], [(-1, 1), (0, 0), (-3, 3)], rtol=1e-6)
    assert result.minos(v.sum()) == pytest.approx((-(10**0.5), 10**0.5), rel=1e-5)
    with pytest.raises(fg.InputError, match="one value"):
        result.minos(2 * v)


def test_fieller_interval_and_one_with_no_end():
    low, high = sorted(np.roots([1.5**2 - 1, -2 * 4 * 1.5, 4**2 - 1]))
    assert normal(4, 1.5).minos(A / B) == pytest.approx((low - 4 / 1.5, high - 4 / 1.5), rel=1e-5)
    with pytest.warns(fg.FitgraphWarning, match="no further"):
        down, up = normal(4, 0.8).minos(A / B)
    assert (down, up) == (pytest.approx(max(np.roots([0.8**2 - 1, -2 * 4 * 0.8, 15])) - 5, rel=1e-5), math.inf)


def test_bounds_and_fixed_parameters():
    bounded = normal(0.3, 0.2, bounds={"a": (0, None), "b": (0, None)})
    with pytest.warns(fg.FitgraphWarning, match="no further"):
        assert bounded.minos(A + B) == pytest.approx((-0.5, 2**0.5), rel=1e-5)
    held = normal(0.3, 0.2, fixed={"b": 2})
    assert held.minos(A * B) == pytest.approx((-2, 2), rel=1e-5)
    with pytest.raises(fg.InputError, match="no free parameter"):
        held.minos(2 * B)
    with pytest.raises(fg.InputError, match="no parameter named 'nsig'"):
        held.minos(A * NSIG)


@pytest.mark.parametrize("centre", [0.0, 0.3])
def test_expression_with_a_least_value(centre):
    result = normal(centre, 0, start={"a": centre, "b": 0})
    with pytest.warns(fg.FitgraphWarning, match="no further"):
        assert result.minos(A**2 + B**2) == pytest.approx((-(centre**2), 1 + 2 * centre), abs=1e-5)
    with pytest.warns(fg.FitgraphWarning, match="no further"):
        assert result.minos(np.hypot(A, B)) == pytest.approx((-centre, 1), abs=1e-5)


def test_steep_expression():
    assert normal(0, 0).minos(np.exp(6 * A)) == pytest.approx((math.exp(-6) - 1, math.exp(6) - 1), rel=1e-5)


def test_scale_from_the_residuals():
    x = np.arange(10.0)
    result = fg.fit(fg.LeastSquares(lambda x, a, b: a + b * x, x, 1 + x + 1e-4 * np.sin(x * x), None, [A, B]))
    error = result.propagate(A + 3 * B).error
    assert result.minos(A + 3 * B) == pytest.approx((-error, error), rel=1e-5)


def test_blind_parameter(events):
    hidden = fg.blind(MEAN, "a phrase", 0.3)
    result = peaks(NSIG, hidden).fit(events)
    assert result.minos(2 * MEAN) == pytest.approx(2 * np.array(result.minos("mean")), rel=1e-5)
    with pytest.raises(fg.InputError, match="give away"):
        result.minos(hidden**2)


def test_normalising_sample_widens_the_interval():
    sample = np.random.default_rng(1).uniform(0, 10, 500)
    model = fg.pdf.Custom(X, lambda x, a: 1 + a * a * x, a=A, sample=sample)
    result = model.fit(model.sample(500, {"a": 0.4}, seed=2))
    assert result.minos(3 * A) == pytest.approx(3 * np.array(result.minos("a")), rel=1e-5)


def test_lower_minimum_is_reported():
    result = fg.fit(fg.Loss(lambda a: 0.3 * (a * a - 1) ** 2 + 0.1 * a, [A]))
    with pytest.raises(fg.FitgraphError, match="lower minimum"):
        result.minos(2 * A)
