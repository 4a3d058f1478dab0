"""Least squares with a covariance, errors in x and complex values, against linear algebra and York's line."""

import pickle

import numpy as np
import pytest
from scipy import linalg, optimize, stats

import fitgraph as fg

A, B = fg.Parameter("a", 1.0), fg.Parameter("b", 0.5)
X = np.linspace(0.5, 4, 12)
COVARIANCE = 0.01 * 0.7 ** abs(np.subtract.outer(range(12), range(12)))
X_ERRORS = np.linspace(0.03, 0.08, 12)


def line(x, a, b):
    return a + b * x


def growth(x, a, b):
    return a * np.exp(b * x)


def wave(x, a, b):
    return 2 * a * np.exp(2j * b * x)


def stacked(z):
    return np.concatenate([z.real, z.imag]) if np.iscomplexobj(z) else z


CASES = {
    "covariance": (growth, None, {"covariance": COVARIANCE}, COVARIANCE),
    "singular covariance": (growth, 0.1, {"covariance": np.full((12, 12), 0.04)}, 0.04 + 0.01 * np.eye(12)),
    "x": (growth, 0.1, {"x_errors": X_ERRORS}, 0.01 * np.eye(12)),
    "x and covariance": (growth, None, {"x_errors": X_ERRORS, "covariance": COVARIANCE}, COVARIANCE),
    "complex": (wave, 0.1, {}, 0.01 * np.eye(24)),
    "complex x": (wave, 0.1 + 0.2j, {"x_errors": X_ERRORS}, np.diag(np.repeat([0.01, 0.04], 12))),
    "all": (wave, None, {"x_errors": X_ERRORS, "covariance": COVARIANCE}, linalg.block_diag(COVARIANCE, COVARIANCE)),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    function, errors, options, of_y = CASES[request.param]
    noise = np.random.default_rng(1).multivariate_normal(np.zeros(len(of_y)), of_y)
    y = function(X, 1.0, 0.5) + (noise[:12] + 1j * noise[12:] if function is wave else noise)

    def chi2(v):
        slope = function(X, *v) * v[1] * (2j if function is wave else 1) * options.get("x_errors", 0)
        moves = stacked(np.diag(slope))
        residuals = stacked(y - function(X, *v))
        return residuals @ np.linalg.solve(of_y + moves @ moves.T, residuals)

    return fg.fit(fg.LeastSquares(function, X, y, errors, [A, B], **options)), chi2, function, options


def test_value_and_derivatives(case):
    result, chi2, *_ = case
    loss, at, steps = result.loss, np.array([1.1, 0.45]), 1e-5 * np.eye(2)
    assert result.valid and not result.notes
    assert pickle.loads(pickle.dumps(loss))(at) == pytest.approx(chi2(at), rel=1e-12)
    np.testing.assert_allclose(loss.grad(at), [(chi2(at + h) - chi2(at - h)) / 2e-5 for h in steps], rtol=1e-6)
    differences = [(loss.grad(at + h) - loss.grad(at - h)) / 2e-5 for h in steps]
    np.testing.assert_allclose(loss.hessian(at), differences, rtol=1e-6)


def test_toys_and_goodness(case):
    result, chi2, function, _ = case
    test = fg.goodness_of_fit(result)
    assert test.statistic == pytest.approx(chi2(list(result.values.values())), rel=1e-9)
    assert test.ndof == (22 if function is wave else 10)
    assert fg.goodness_of_fit(result, toys=100).p_value == pytest.approx(test.p_value, abs=0.1)


def test_band_and_plot(case):
    result, _, function, options = case
    best, points = np.array(list(result.values.values())), np.array([1.0, 2.5])
    slopes = [stacked(function(points, *best + h) - function(points, *best - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    errors = np.sqrt(np.diag(np.transpose(slopes) @ result.covariance @ slopes))
    np.testing.assert_allclose(result.band(points).error.ravel(), errors, rtol=1e-6)
    uppers = result.plot(band=True).axes[::2]
    assert [axes.get_ylabel() for axes in uppers] == (["Re y", "Im y"] if function is wave else ["y"])
    assert uppers[0].containers[0].has_xerr == ("x_errors" in options)
    curve_x, curve = next(each for each in uppers[-1].lines if len(each.get_xdata()) > 100).get_data()
    np.testing.assert_allclose(curve, stacked(function(curve_x, *best))[-len(curve) :], rtol=1e-9)


def test_line_of_york_through_the_points_of_pearson():
    x = np.array([0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4])
    y = np.array([5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5])
    dx = np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5
    dy = np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5
    result = fg.fit(fg.LeastSquares(line, x, y, dy, [A, B], x_errors=dx), start={"a": 5, "b": -0.5})
    assert list(result.values.values()) == pytest.approx([5.47991, -0.480533], abs=1e-5)

    def distances(v):
        return np.concatenate([(y - line(v[2:], *v[:2])) / dy, (x - v[2:]) / dx])

    orthogonal = optimize.least_squares(distances, [5, -0.5, *x], xtol=1e-14, ftol=1e-14)
    assert result.fval == pytest.approx(2 * orthogonal.cost, rel=1e-9)


def test_toys_measure_x_again():
    """If they only added its effect to y, the slope would come out 1 σ too steep."""
    x = np.linspace(0, 4, 200)
    study = fg.toys(fg.LeastSquares(line, x, line(x, 1, 0.5), 0.02, [A, B], x_errors=0.1), 300, seed=1)
    assert stats.kstest(study.pulls["b"], "norm").pvalue > 0.01


def test_errors_in_one_of_several_variables():
    rows, y = (X, X**2), 2 * X + np.sin(X)
    loss = fg.LeastSquares(lambda x, a, b: a * x[0] + b * x[1], rows, y, 0, [A, B], x_errors=(0, 0.1))
    assert loss(2, 0.3) == pytest.approx(np.sum((y - 2 * X - 0.3 * X**2) ** 2) / 0.03**2, rel=1e-12)


def test_complex_values_take_their_scale_from_both_parts():
    y = wave(X, 1, 0.5) + 0.1 * np.exp(1j * np.arange(12) ** 2)
    free, unit = (fg.fit(fg.LeastSquares(wave, X, y, errors, [A, B])) for errors in (None, 1))
    assert free.errors["a"] == pytest.approx(unit.errors["a"] * (unit.fval / 22) ** 0.5, rel=1e-6)


def test_function_that_mixes_points_is_not_valid_with_x_errors():
    loss = fg.LeastSquares(lambda x, a, b: a + b * (x - x.mean()), X, X, 0.1, [A, B], x_errors=0.1)
    assert "combines different values of x" in fg.fit(loss).problems[0]


@pytest.mark.parametrize(
    ("errors", "options", "message"),
    [
        (None, {"covariance": np.eye(5)}, r"covariance of y must have the shape \(12, 12\)"),
        (0.1, {"covariance": np.ones(12)}, r"covariance of y must have the shape \(12, 12\)"),
        (None, {"covariance": np.ones((12, 12))}, r"covariance of y is not positive definite.*y\[1\]"),
        (5, {"covariance": -np.eye(12)}, "covariance of y is not positive definite"),
        (None, {"covariance": 1j * np.eye(12)}, "covariance of y must be a matrix of real numbers"),
        (None, {"x_errors": 0.1}, "x_errors need errors"),
        (0.1, {"x_errors": -0.1}, "x_errors must not be negative"),
        (0.1, {"x_errors": [0.1, 0.2]}, "x_errors has 2 values"),
    ],
)
def test_mistakes_are_named(errors, options, message):
    with pytest.raises(fg.InputError, match=message):
        fg.LeastSquares(line, X, X, errors, [A, B], **options)
