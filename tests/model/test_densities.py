"""Densities of one's own, values by name, and conditional columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitgraph as fg
from fitgraph import pdf

X = fg.Observable("x", -4, 6)


def test_subclass_with_and_without_an_integral():
    class Power(pdf.Pdf):
        x: fg.Observable
        k: fg.Value

        def shape(self, x):
            return x**self.k

    class ClosedPower(Power):
        def integral(self, low, high):
            return (high ** (self.k + 1) - low ** (self.k + 1)) / (self.k + 1)

    x = fg.Observable("x", 0, 2)
    data = ClosedPower(x, 1.5).sample(2000, seed=1)
    exact = -1 - 1 / np.mean(np.log(data / 2))
    for kind in Power, ClosedPower:
        result = kind(x, k=fg.Parameter("k", 1, 0, 5)).fit(data)
        assert result.values["k"] == pytest.approx(exact, rel=1e-8)
        assert result.errors["k"] == pytest.approx((exact + 1) / np.sqrt(2000), rel=1e-4)


def test_values_by_name():
    mean, sigma = fg.Parameter("mean", 0), fg.Parameter("sigma", 1)
    model = pdf.Gaussian(X, 2 * mean + 1, np.sqrt(sigma))
    assert model.pdf(1.0, {"sigma": 0.25}) == pytest.approx(stats.norm.pdf(0, 0, 0.5))
    assert model.pdf(2.0, {mean: 0.5, "sigma": 0.25, "of another model": 3}) == pytest.approx(stats.norm.pdf(0, 0, 0.5))
    with pytest.raises(fg.InputError, match="Did you mean 'sigma'"):
        model.pdf(1.0, {"sigam": 2})


def test_conditional_on_a_column():
    error, rng = fg.Observable("error", 0.1, 0.5), np.random.default_rng(0)
    errors = rng.uniform(0.1, 0.5, 500)
    data = {"x": rng.normal(1, errors), "error": errors}
    model = pdf.Gaussian(X, fg.Parameter("mean", 0), error)
    assert_allclose(model.pdf(data, {"mean": 1}), stats.norm.pdf(data["x"], 1, errors))
    assert model.fit(data).values["mean"] == pytest.approx(np.average(data["x"], weights=errors**-2))


def test_bernstein_refuses_more_coefficients_than_it_can_weigh():
    with pytest.raises(fg.InputError, match="at most 1,000"):
        fg.pdf.Bernstein(fg.Observable("x", 0, 1), [1.0] * 3000)
