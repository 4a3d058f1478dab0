"""Goodness of fit from toys, against SciPy's statistics and against sums over every outcome."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from inference_models import bump, counting, deviance, hf, line, search
from scipy import stats

import fitgraph as fg

X = fg.Observable("x", -30, 30)
NORMAL = fg.pdf.Gaussian(X, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.01))


@pytest.mark.parametrize("statistic", ["ks", "ad"])
def test_unbinned_distances_are_scipys_with_fitted_parameters(statistic):
    events = np.random.default_rng(1).standard_t(30, 150)
    found = fg.goodness_of_fit(fg.NLL(NORMAL, events), statistic=statistic, toys=1500, seed=1)
    # The estimate of the width is the likelihood's, which SciPy's normal distribution does not use.
    fitted = {"loc": events.mean(), "scale": events.std()}
    samples = np.vstack([events, np.random.default_rng(2).normal(*fitted.values(), (4000, len(events)))])
    shares = np.sort(stats.norm.cdf(stats.zscore(samples, axis=1)), axis=1)
    if statistic == "ks":
        wanted = stats.ks_1samp(shares, stats.uniform.cdf, axis=1).statistic
    else:
        odd = 2 * np.arange(150) + 1
        wanted = -150 - (odd * (np.log(shares) + np.log1p(-shares[:, ::-1]))).mean(axis=1)
    assert found.statistic == pytest.approx(wanted[0], rel=2e-3)
    assert abs(found.p_value - np.mean(wanted[1:] >= wanted[0])) < 4 * found.error


def test_the_saturated_p_value_is_the_sum_over_outcomes():
    shape, observed = np.array([0.5, 1.0, 1.5]), np.array([3, 0, 1])
    nll = fg.Workspace([hf.Channel("c", observed, [hf.Sample("s", shape, [hf.NormFactor("mu")])])]).nll()
    counts = np.array(list(itertools.product(range(12), repeat=3)))
    statistics = deviance(counts, np.outer(counts.sum(axis=1), shape / 3)).sum(axis=1)
    seen = deviance(observed, 4 * shape / 3).sum()
    wanted = stats.poisson.pmf(counts, 4 * shape / 3).prod(axis=1)[statistics > seen - 1e-9].sum()
    found = fg.goodness_of_fit(nll, toys=4000, seed=1)
    assert found.statistic == pytest.approx(seen) and abs(found.p_value - wanted) < 3.5 * found.error


def test_a_binned_distance_is_that_of_the_fitted_contents():
    result = fg.fit(search().nll())
    region = fg.yields(result)["signal"]
    shares = [np.cumsum(each) / np.sum(each) for each in (region.observed, region.total.values)]
    found = fg.goodness_of_fit(result, statistic="ks", toys=50, seed=1)
    assert found.statistic == pytest.approx(abs(shares[0] - shares[1]).max(), rel=1e-6)


@pytest.mark.filterwarnings("ignore:None of the")
@pytest.mark.parametrize("binned", [False, True])
@pytest.mark.parametrize("statistic", ["ks", "ad"])
def test_a_missing_peak_is_noticed(statistic, binned):
    model = bump()
    events, smooth = model.sample(values={"nsig": 150}, seed=1), model.pdfs[1]

    def p_value(pdf):
        nll = fg.BinnedNLL(pdf, *np.histogram(events, 40, (0, 10))) if binned else fg.NLL(pdf, events)
        return fg.goodness_of_fit(nll, statistic=statistic, toys=200, seed=1).p_value

    assert p_value(smooth) == 0 and p_value(model) > 0.02


@pytest.mark.filterwarnings("ignore:None of the")
def test_each_observable_of_several_counts():
    y = fg.Observable("y", 0, 1)
    model, generator = fg.pdf.Product([NORMAL, fg.pdf.Uniform(y)]), np.random.default_rng(1)
    x = generator.normal(size=300)
    good, bad = (fg.NLL(model, {"x": x, "y": generator.power(each, 300)}) for each in (1, 1.6))
    assert fg.goodness_of_fit(good, toys=100, seed=1).p_value > 0.05
    assert fg.goodness_of_fit(bad, toys=100, seed=1).p_value == 0


def test_workers_and_checkpoints_change_nothing(tmp_path):
    nll = search().nll()
    wanted = fg.goodness_of_fit(nll, statistic="ad", toys=300, seed=1).distribution
    with ThreadPoolExecutor(2) as pool:
        fg.goodness_of_fit(nll, statistic="ad", toys=100, seed=1, executor=pool, checkpoint=tmp_path / "kept")
    found = fg.goodness_of_fit(nll, statistic="ad", toys=300, seed=1, checkpoint=tmp_path / "kept")
    np.testing.assert_allclose(found.distribution, wanted, rtol=1e-9)


def test_bad_requests_are_named():
    with pytest.raises(fg.InputError, match="no statistic 'cvm'"):
        fg.goodness_of_fit(search().nll(), statistic="cvm")
    with pytest.raises(fg.InputError, match="several bins"):
        fg.goodness_of_fit(counting(1, 3, 9), statistic="ks")
    with pytest.raises(fg.InputError, match="no distribution function"):
        fg.goodness_of_fit(line()[0], statistic="ks")
    with pytest.raises(fg.InputError, match="no saturated model"):
        fg.goodness_of_fit(fg.NLL(NORMAL, [0.0, 1, 2]), statistic="saturated", toys=10)
