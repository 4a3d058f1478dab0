"""Losses, their sums, and what they refuse."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitgraph as fg
from fitgraph import Observable, Parameter, pdf

X = Observable("mass", 5.0, 5.6)
MEAN = Parameter("mean", 5.3, 5.0, 5.6)
PEAK = pdf.Gaussian(X, MEAN, 0.02)
DATA = PEAK.sample(100, seed=1)


def line(x, a, b):
    return a + b * x


def test_ways_to_give_values():
    loss = fg.Loss(lambda a, b: a * b**2, [Parameter("a", 1), Parameter("b", 2)])
    assert loss.names == ("a", "b")
    assert loss(3, 2) == loss([3, 2]) == loss({"a": 3}) == loss(pd.Series({"b": 2, "a": 3})) == 12
    assert loss.grad(3, 2).tolist() == [4, 12] and loss.hessian(3, 2).tolist() == [[0, 4], [4, 6]]
    with pytest.raises(fg.InputError, match="takes 2 values"):
        loss(1, 2, 3)


def test_constraint_is_a_second_measurement():
    constraint = fg.GaussianConstraint(MEAN, 5.31, 0.002)
    assert constraint(5.3) == pytest.approx(-stats.norm.logpdf(5.31, 5.3, 0.002))
    for nll in fg.NLL(PEAK, DATA, constraints=[constraint]), fg.NLL(PEAK, DATA) + constraint:
        result = fg.fit(nll)
        assert result.values["mean"] == pytest.approx((DATA.mean() + 5.31) / 2, abs=1e-10)
        assert result.errors["mean"] == pytest.approx(0.002 / np.sqrt(2))


def test_sum_of_mixed_kinds_is_rescaled():
    chi2 = fg.Loss(lambda m: ((m - 5.31) / 0.002) ** 2, [MEAN], errordef=1)
    assert (chi2 + chi2).errordef == 1
    both = sum([fg.NLL(PEAK, DATA), chi2])
    assert both.errordef == 0.5 and fg.fit(both).errors["mean"] == pytest.approx(0.002 / np.sqrt(2))


@pytest.mark.parametrize("errors", [None, 0.3, np.linspace(0.1, 0.5, 20)])
def test_least_squares_against_polyfit(errors):
    x = np.linspace(0, 1, 20)
    y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.3, 20)
    result = fg.fit(fg.LeastSquares(line, x, y, errors, [Parameter("a", 0), Parameter("b", 0)]))
    options = {"cov": True} if errors is None else {"cov": "unscaled", "w": np.ones(20) / errors}
    values, covariance = np.polyfit(x, y, 1, **options)
    assert_allclose([result.values["b"], result.values["a"]], values)
    assert_allclose(result.covariance[::-1, ::-1], covariance)


def test_exact_data_without_errors():
    x = np.arange(5.0)
    loss = fg.LeastSquares(line, x, 1 + 2 * x, None, [Parameter("a", 0), Parameter("b", 0)])
    result = fg.fit(loss)
    assert result.valid and result.values == pytest.approx({"a": 1, "b": 2}) and result.errors["a"] < 1e-12
    with pytest.raises(fg.InputError, match="cannot be added"):
        loss + fg.NLL(PEAK, DATA)


def test_threads_share_a_loss():
    nll = fg.NLL(pdf.Voigtian(X, MEAN, 0.001, Parameter("sigma", 0.03, 0.001, 1)), DATA)
    starts = [{"mean": mean} for mean in np.linspace(5.25, 5.35, 16)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda start: fg.fit(nll, start=start).values, starts))
    assert together == [fg.fit(nll, start=start).values for start in starts]


def chebyshev(c1, c2):
    return pdf.Chebyshev(X, [Parameter("c1", c1), Parameter("c2", c2)], name="background")


def test_negative_density_at_the_start_names_the_event():
    message = r"'background' is negative \(-0.2\) at mass = 5.6 \(event 2\) for c1 = -0.6, c2 = -0.6"
    for model in chebyshev(-0.6, -0.6), pdf.Sum([chebyshev(-0.6, -0.6), pdf.Uniform(X)], fractions=[0.1]):
        with pytest.raises(fg.InputError, match=message):
            model.fit([4.0, 5.3, 5.6])
    with pytest.raises(fg.InputError, match="negative"):
        chebyshev(-0.6, -0.6).sample(5)
    with pytest.warns(fg.FitgraphWarning, match="negative"):
        assert chebyshev(-0.6, -0.6).pdf(5.6) < 0


def test_minimiser_steps_back_from_a_negative_density():
    data = chebyshev(-0.45, -0.5).sample(20_000, seed=5)
    result = chebyshev(0.5, 0.3).fit(data)
    assert result.valid and abs(result.values["c1"] + 0.45) < 4 * result.errors["c1"]


def test_density_that_is_negative_between_events_is_never_valid():
    result = chebyshev(0, 0).fit(stats.beta(2, 3, 5.0, 0.5).rvs(500, random_state=1))
    assert not result.valid and "'background' is negative" in " ".join(result.problems)


def test_errors_at_a_kink_that_moves_with_the_parameter():
    """The exact Hessian has no curvature from a kink, although the likelihood does."""
    x = Observable("x", -30, 30)
    data = stats.laplace.rvs(size=20_000, random_state=2)
    model = pdf.Custom(x, lambda x, m: np.exp(-np.abs(x - m) - 1e-3 * (x - m) ** 2), m=Parameter("m", 0.3))
    result = model.fit(data)
    assert result.valid
    assert result.values["m"] == pytest.approx(np.median(data), abs=1e-3)
    assert result.errors["m"] == pytest.approx(1 / np.sqrt(20_000), rel=0.1)


def test_step_that_moves_is_not_valid():
    model = pdf.Custom(
        X, lambda x, edge, low: np.where(x < edge, low, 1), edge=MEAN, low=Parameter("low", 0.5, 0.01, 9)
    )
    data = model.sample(500, seed=1)
    assert "step that moves with 'mean'" in " ".join(model.fit(data).problems)
    assert model.fit(data, fixed=["mean"]).valid


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fg.NLL(PEAK, []), "sample is empty"),
        (lambda: fg.NLL(PEAK, [5300.0, 5400.0]), r"empty in the range \[5, 5.6\].*between 5300 and 5400"),
        (lambda: fg.NLL(PEAK, [5.3, np.nan]), "row 1"),
        (lambda: fg.NLL(PEAK, {"pt": DATA, "eta": DATA}), "'pt', 'eta'"),
        (lambda: fg.NLL(PEAK, DATA, ranges={"mass": [(5, 5.3), (5.2, 5.4)]}), "overlap"),
        (lambda: fg.NLL(PEAK, DATA, ranges={"mass": (4, 5.3)}), r"within \[5, 5.6\]"),
        (lambda: fg.NLL(PEAK, DATA, ranges={"m": (5, 5.3)}), "no observable named 'm'"),
        (lambda: fg.NLL(PEAK, DATA) + fg.GaussianConstraint(Parameter("mean", 0), 0, 1), "Two different parameters"),
        (lambda: pdf.Gaussian(X, Parameter("a", 5), Parameter("a", 1)), "Two different parameters are named 'a'"),
        (lambda: Parameter("a", 3, 0, 2), "outside its bounds"),
        (lambda: Observable("x", 2, 1), "from low to high"),
        (lambda: pdf.Gaussian(MEAN, X, 1), "must be an Observable"),
        (lambda: pdf.Gaussian(X, "mean", 1), "must be a number, a Parameter"),
        (lambda: pdf.Sum([PEAK, PEAK], yields=[1]), "takes 2 yields"),
        (lambda: pdf.Sum([PEAK, PEAK]), "needs yields"),
        (lambda: pdf.Custom(X, line, a=1), "missing a required argument: 'b'"),
        (lambda: pdf.Custom(X, lambda x: x - x.mean()).pdf(5.1), "combines different values of x"),
        (lambda: pdf.Custom(X, lambda x: np.sqrt(x - 5.1)).fit(DATA), "cannot be normalised"),
        (lambda: pdf.Custom(X, lambda x: np.where(x < 5.3, 1, 0)).fit(DATA), "is zero at mass = 5.3"),
        (lambda: pdf.Sum([PEAK], yields=[Parameter("n", 0)]).fit(DATA), "add up to 0"),
        (lambda: fg.GaussianConstraint(MEAN, 0, -1), "must be positive"),
        (lambda: fg.LeastSquares(line, [1, 2], [1, 2], [1, 0], [MEAN, MEAN]), "row 1"),
        (lambda: fg.LeastSquares(line, [1, 2, 3], [1, 2], None, [MEAN, MEAN]), "x has 3 values, and y has 2"),
        (lambda: fg.Loss(lambda m: m * DATA, [MEAN]), "must return one number"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(fg.FitgraphError, match=message):
        build()
