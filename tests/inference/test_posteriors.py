"""Posteriors, against closed forms and quadrature."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from inference_models import counting, line, search
from scipy import optimize, signal, special, stats

import fitgraph as fg
from fitgraph.inference.bayes.diagnostics import diagnosed
from fitgraph.inference.bayes.posterior import imported

pytest.importorskip("nutpie")


def exact_limit(observed, background=3.0):
    return special.gammainccinv(observed + 1, 0.05 * special.gammaincc(observed + 1, background)) - background


def limit_pulls(counts, seeds):
    pulls = []
    for observed in counts:
        nll = fg.PoissonConstraint(fg.Parameter("signal", 1, 0) + 3, observed=observed)
        found = [fg.posterior(nll, seed=100 * observed + seed, draws=2000) for seed in seeds]
        assert all(each.valid for each in found)
        pulls.append([(each.upper_limit("signal") - exact_limit(observed)) / each.error("signal") for each in found])
    return np.array(pulls)


def test_one_bin_gives_the_closed_form_within_the_stated_error():
    assert abs(limit_pulls([0, 3, 6], [1])).max() < 3


@pytest.mark.exhaustive
def test_the_stated_error_is_the_spread_over_seeds():
    pulls = limit_pulls(range(7), range(20))
    assert abs(pulls.mean(axis=1)).max() < 0.75 and 0.8 < pulls.std() < 1.2


def test_a_linear_model_with_a_normal_prior_is_conjugate():
    loss, design, y = line()
    found = fg.posterior(loss, priors={"gradient": stats.norm(0.5, 0.1)}, seed=1, draws=2000)
    covariance = np.linalg.inv(design.T @ design / 0.25 + np.diag([0, 100]))
    mean, draws = covariance @ (design.T @ y / 0.25 + [0, 50]), np.array(list(found.draws.values()))
    assert found.valid and (abs(draws.mean(axis=1) - mean) < 0.05 * np.sqrt(covariance.diagonal())).all()
    np.testing.assert_allclose(np.cov(draws), covariance, rtol=0.08)
    wanted = stats.norm.interval(0.68, mean[1], np.sqrt(covariance[1, 1]))
    assert found.interval("gradient") == pytest.approx(wanted, abs=0.006)


def test_two_bounds_and_a_prior_that_is_a_function():
    share = fg.Parameter("share", 0.5, 0, 1)
    loss = fg.Loss(lambda p: -2 * np.log(p) - 1 * np.log1p(-p), [share])
    found = fg.posterior(loss, priors={share: lambda p: -0.5 * np.log(p * (1 - p))}, seed=1)
    assert found.valid and stats.kstest(found.draws["share"][::10], stats.beta(2.5, 1.5).cdf).pvalue > 0.01
    low, high = found.interval(share, 0.68, shortest=True)
    assert stats.beta.pdf(low, 2.5, 1.5) == pytest.approx(stats.beta.pdf(high, 2.5, 1.5), rel=0.1)


def test_a_constraint_acts_as_a_prior():
    excess, background = fg.Parameter("signal", 1, 0), fg.Parameter("background", 4, 0)
    nll = fg.PoissonConstraint(excess + background, observed=5) + fg.GaussianConstraint(background, 4, 2)
    s, b = np.meshgrid(np.arange(0.005, 30, 0.01), np.arange(0.01, 16, 0.02))
    shares = np.cumsum((stats.poisson.pmf(5, s + b) * stats.norm.pdf(b, 4, 2)).sum(axis=0))
    found = fg.posterior(nll, seed=1)
    assert abs(found.upper_limit("signal") - np.interp(0.95, shares / shares[-1], s[0])) < 3.5 * found.error("signal")


def test_combines_counting_tutorial(shared_data):
    card = fg.load(shared_data / "combine/repository/data/tutorials/CAT23001/datacard-1-counting-experiment.txt")
    # No event is seen, so the sideband and the signal strength integrate in closed form.
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    lumi, cross_section = 1.11**points, 1.2 ** points[:, None]
    rate = 1.47 * lumi * cross_section
    weights = np.outer(weights, weights) * np.exp(-0.22 * lumi) / (1 + 0.16 * lumi) ** 5 / rate
    exact = optimize.brentq(lambda r: np.average(np.exp(-r * rate), weights=weights) - 0.05, 1, 5)
    found = fg.posterior(card.nll(), seed=1, draws=10_000)
    assert exact == pytest.approx(2.23, abs=0.03), "Combine's own figure"
    assert found.valid and abs(found.upper_limit("r", 0.95) - exact) < 3 * found.error("r") < 0.1


def test_each_failure_is_named():
    x, y = fg.Parameter("x", 0.3), fg.Parameter("y", 0.1)
    with pytest.warns(fg.FitgraphWarning):
        short = fg.posterior(line()[0], draws=30, seed=1)
        funnel = fg.posterior(
            fg.Loss(lambda x, y: x**2 / 18 + x + 0.5 * (y * np.exp(-x)) ** 2, [x, y]), draws=500, seed=1
        )
    assert not short.valid and "too few effective draws" in " ".join(short.problems)
    assert "R-hat" in " ".join(short.problems) and max(short.r_hat.values()) > 1.01
    assert not funnel.valid and funnel.divergences and "divergences" in funnel.problems[0]


@pytest.mark.parametrize(
    ("function", "priors", "words"),
    [
        (lambda a, b: (a + b) ** 2, None, "improper"),
        (lambda a, b: (a - 1) ** 2 + 0 * b, None, "improper.*'b'"),
        (lambda a, b: (a - 1) ** 2 - np.exp(-(b**2)), None, "improper.*'b'"),
        (lambda a, b: a**2 + b**2, {"a": 3}, "prior of 'a'"),
        (lambda a, b: a**2 + b**2, {"a": stats.norm().pdf}, "logarithm"),
        (lambda a, b: a**2 + b**2, {"a": stats.norm}, "with its arguments"),
        (lambda a, b: a**2 + b**2, {"c": stats.norm()}, "'c'"),
    ],
)
def test_bad_posteriors_are_refused(function, priors, words):
    with pytest.raises(fg.InputError, match=words):
        fg.posterior(fg.Loss(function, [fg.Parameter("a", 0.5), fg.Parameter("b", 0.2)]), priors=priors)


def test_a_prior_that_diverges_at_a_bound_is_refused():
    with pytest.raises(fg.InputError, match=r"improper.*'mu' falls to its bound"):
        fg.posterior(counting(1, 3, 3), priors={"mu": lambda mu: -np.log(mu)})


def test_workers_and_checkpoints_change_nothing(tmp_path):
    nll, options = search().nll(), {"seed": 3, "draws": 1000}
    wanted = fg.posterior(nll, **options)
    with ThreadPoolExecutor(2) as pool:
        fg.posterior(nll, chains=2, executor=pool, checkpoint=tmp_path / "kept", **options)
    found = fg.posterior(nll, checkpoint=tmp_path / "kept", **options)
    np.testing.assert_array_equal(found.draws["mu"], wanted.draws["mu"])
    assert found.to_arviz().posterior["mu"].shape == (4, 1000)


@pytest.mark.parametrize("memory", [0.0, 0.9, -0.3])
def test_diagnostics_are_those_of_arviz(memory):
    arviz, noise = imported("arviz"), np.random.default_rng(1).normal(size=(3, 4, 1001))
    draws = np.exp(signal.lfilter([1], [1, -memory], noise)) * [[[1], [1], [1], [1.3]]]
    r_hat, effective = diagnosed(draws)
    np.testing.assert_allclose(r_hat, [arviz.rhat(each) for each in draws], rtol=1e-4)
    wanted = [min(arviz.ess(each), arviz.ess(each, method="tail")) for each in draws]
    np.testing.assert_allclose(effective, wanted, rtol=0.05)


def test_a_numerical_integral_and_a_fixed_parameter():
    x = fg.Observable("x", 0, 3)
    model = fg.pdf.Custom(x, lambda x, a, b: np.exp(-a * x**b), a=fg.Parameter("a", 1, 0.1, 5), b=fg.Parameter("b", 1))
    events = np.random.default_rng(1).exponential(0.7, 30).clip(0, 2.9)
    grid = np.linspace(0.1, 5, 5000)
    shares = np.cumsum(np.exp(-grid * events.sum()) * (grid / -np.expm1(-3 * grid)) ** 30)
    found = fg.posterior(fg.NLL(model, events), fixed=["b"], seed=1, draws=1500)
    assert found.names == ("a",)
    assert abs(found.upper_limit("a", 0.9) - np.interp(0.9, shares / shares[-1], grid)) < 3.5 * found.error("a", 0.9)


def test_an_error_in_a_prior_reaches_the_caller():
    def prior(gradient):
        return {True: 0.0}[bool(abs(gradient) < 0.45 or abs(gradient) > 5)]

    with pytest.raises(KeyError):
        fg.posterior(line()[0], priors={"gradient": prior}, seed=1)


def test_a_checkpoint_knows_its_priors(tmp_path):
    flat, options = (
        fg.Loss(lambda a: 1e-6 * a**2, [fg.Parameter("a", 0.5)]),
        {"checkpoint": tmp_path / "kept", "seed": 1},
    )
    fg.posterior(flat, priors={"a": lambda a: -0.5 * a**2}, **options)
    with pytest.raises(fg.InputError, match="differs in its priors"):
        fg.posterior(flat, priors={"a": lambda a: -50 * (a - 5) ** 2}, **options)
