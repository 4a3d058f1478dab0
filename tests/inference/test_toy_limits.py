"""Limits from toys, against the closed form of one bin and against Combine."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from inference_models import bump, counting, search
from scipy import optimize, special, stats

import fitgraph as fg

pytestmark = pytest.mark.filterwarnings("ignore:A limit lies above", "ignore:The expected limit at")


def exact_limit(observed, background=3.0, level=0.95):
    """Both the CLs limit from the count, and the limit of a flat prior."""

    def cls(signal):
        return stats.poisson.cdf(observed, signal + background) / stats.poisson.cdf(observed, background)

    return optimize.brentq(lambda signal: cls(signal) - (1 - level), 1e-3, 100)


def limit_pulls(counts, seeds):
    pulls = []
    for observed in counts:
        nll = counting(1, 3, observed, bounds=(0, 50))
        limits = [fg.upper_limit(nll, "mu", toys=5000, seed=100 * observed + seed, quantiles=[]) for seed in seeds]
        assert all(each.valid for each in limits)
        pulls.append([(each.observed - exact_limit(observed)) / each.error for each in limits])
    return np.array(pulls)


def test_one_bin_gives_the_closed_form_within_the_stated_error():
    pulls = limit_pulls([0, 2, 6], range(3))
    assert abs(pulls).max() < 3.5 and 0.5 < np.sqrt(np.mean(pulls**2)) < 1.5


@pytest.mark.exhaustive
def test_the_stated_error_is_the_spread_over_seeds():
    pulls = limit_pulls(range(7), range(20))
    assert abs(pulls.mean(axis=1)).max() < 0.75 and 0.8 < pulls.std() < 1.2


def test_expected_limits_are_those_of_the_quantiles_of_the_count():
    limit = fg.upper_limit(counting(1, 3, 4, bounds=(0, 50)), "mu", toys=6000, seed=1, quantiles=[0.12, 0.55, 0.87])
    wanted = [exact_limit(stats.poisson.ppf(each, 3)) for each in limit.quantiles]
    assert (abs(np.subtract(limit.expected, wanted)) < 4 * np.array(limit.expected_errors)).all()
    assert limit.curve([limit.observed])[0] == pytest.approx(0.05)


def test_toys_are_placed_near_the_limit():
    limit = fg.upper_limit(search().nll(), "mu", toys=1000, seed=1, quantiles=[])
    assert len(limit.points) <= 4 and abs(np.array(limit.points) / limit.observed - 1).max() < 0.4


def test_many_events_give_the_asymptotic_limit_unbinned():
    model = bump()
    nll = fg.NLL(model, model.sample(seed=2))
    limit = fg.upper_limit(nll, "nsig", toys=1500, seed=1, quantiles=[0.5])
    formulae = fg.upper_limit(nll, "nsig", quantiles=[0.5])
    assert abs(limit.observed - formulae.observed) < 4 * limit.error < 0.15 * limit.observed
    assert abs(limit.expected[0] - formulae.expected[0]) < 4 * limit.expected_errors[0]


def test_the_error_of_cls_is_that_of_two_shares():
    test = fg.hypotest(counting(1, 3, 2), "mu", 4.0, toys=4000, seed=1)
    signal, background = stats.poisson.cdf(2, [7, 3])
    wanted = signal / background * math.sqrt(((1 - signal) / signal + (1 - background) / background) / 4000)
    assert test.error == pytest.approx(wanted, rel=0.15) and abs(test.cls - signal / background) < 3.5 * wanted


def test_workers_and_a_resumed_run_change_nothing(tmp_path):
    nll, options = search().nll(), {"toys": 600, "seed": 4, "quantiles": [0.5]}
    whole, told = fg.upper_limit(nll, "mu", **options), []

    def interrupt(done):
        if done > 1500:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fg.upper_limit(nll, "mu", checkpoint=tmp_path / "kept", progress=interrupt, **options)
    lines = len((tmp_path / "kept").read_bytes().splitlines())
    resumed = fg.upper_limit(nll, "mu", checkpoint=tmp_path / "kept", progress=told.append, **options)
    assert lines > 6 and told[:2] == [600, 1200]
    with ThreadPoolExecutor(2) as pool:
        shared = fg.upper_limit(nll, "mu", executor=pool, **options)
    for other in resumed, shared:
        assert (other.observed, *other.expected) == pytest.approx((whole.observed, *whole.expected), rel=1e-9)
    with pytest.raises(fg.InputError, match="is of another run"):
        fg.upper_limit(search((60, 48, 31)).nll(), "mu", checkpoint=tmp_path / "kept", **options)


def test_too_few_toys_are_refused_or_reported():
    with pytest.raises(fg.InputError, match="at least 1,000 toys"):
        fg.upper_limit(counting(1, 3, 2), "mu", toys=500, level=0.99)
    with pytest.raises(fg.InputError, match="far below the background"):
        fg.upper_limit(counting(1, 12, 0), "mu", toys=400, seed=1, quantiles=[])
    with pytest.warns(fg.FitgraphWarning, match="far below the background"):
        assert not fg.upper_limit(counting(1, 3, 0), "mu", toys=400, seed=1, quantiles=[]).valid
    with pytest.warns(fg.FitgraphWarning, match="quantile 0.0228 needs 880 toys"):
        limit = fg.upper_limit(counting(1, 3, 3, bounds=(0, 50)), "mu", toys=400, seed=1)
    assert math.isnan(limit.expected[0]) and limit.expected[2] > 0


def test_combines_template_tutorial(shared_data):
    card = fg.load(shared_data / "combine/repository/data/tutorials/CAT23001/datacard-2-template-analysis.txt")
    limit = fg.upper_limit(card.nll(), "r", toys=10_000, seed=1, quantiles=[])
    assert limit.valid and limit.observed == pytest.approx(0.34, abs=0.02)


@pytest.mark.parametrize("observed", [130, 200, 2500, 100_000])
def test_an_excess_far_above_the_expected_limits(observed):
    nll = fg.PoissonConstraint(fg.Parameter("s", 1, 0) + 100, observed=observed)
    limit = fg.upper_limit(nll, "s", toys=1000, seed=1, quantiles=[0.025, 0.5])
    exact = special.gammainccinv(observed + 1, 0.05 * special.gammaincc(observed + 1, 100)) - 100
    assert limit.valid and abs(limit.observed - exact) < 3.5 * limit.error < 0.6 * math.sqrt(observed)
    assert abs(limit.expected[1] - exact_limit(100, 100)) < 3.5 * limit.expected_errors[1]
    assert 5 < limit.expected[0] < 18
