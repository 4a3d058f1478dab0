"""The χ² of an unbinned fit: its value against SciPy, and its distribution against theory and toys."""

import numpy as np
import pytest
from scipy import stats

import fitgraph as fg

X, Y, ERROR = fg.Observable("x", -5, 5), fg.Observable("y", 0, 2), fg.Observable("error", 0.1, 2)
MEAN, SIGMA = fg.Parameter("mean", 0, -2, 2), fg.Parameter("sigma", 1, 0.2, 4)
SLOPE, COUNT = fg.Parameter("slope", -1), fg.Parameter("n", 500, 0)
PEAK, FALL = fg.pdf.Gaussian(X, MEAN, SIGMA), fg.pdf.Exponential(Y, SLOPE)
MIXED = fg.pdf.Sum([PEAK, fg.pdf.Uniform(X)], yields=[COUNT, fg.Parameter("flat", 300, 0)])
BY_EVENT = fg.pdf.Gaussian(X, MEAN, SIGMA * ERROR)
EDGES = np.array([-5, -1, -0.4, 0, 0.7, 1.3, 5])


def pearson(observed, expected):
    return np.sum((observed - expected) ** 2 / expected)


@pytest.fixture(scope="module")
def events():
    return PEAK.sample(2000, seed=1)


def test_statistic_and_the_degrees_of_freedom_of_chernoff_and_lehmann(events):
    result = PEAK.fit(events)

    def contents(mean, sigma):
        shares = np.diff(stats.norm.cdf(EDGES, mean, sigma))
        return 2000 * shares / shares.sum()

    best = np.array(list(result.values.values()))
    slopes = np.array([(contents(*best + h) - contents(*best - h)) / 2e-6 for h in 1e-6 * np.eye(2)])
    kept = np.linalg.eigvals(result.covariance @ (slopes / contents(*best)) @ slopes.T)
    test = fg.goodness_of_fit(result, bins=EDGES)
    assert test.valid
    assert test.statistic == pytest.approx(pearson(np.histogram(events, EDGES)[0], contents(*best)), rel=1e-9)
    assert test.ndof == pytest.approx(5 - kept.sum(), rel=1e-6)
    draws = np.random.default_rng(1).chisquare(1, (200_000, 5)) @ [1, 1, 1, *(1 - kept)]
    assert test.p_value == pytest.approx(np.mean(draws > test.statistic), abs=0.01)
    assert fg.goodness_of_fit(result, bins=EDGES[1:-1]).statistic == test.statistic
    doubled = fg.goodness_of_fit(PEAK.fit(events, weights=np.full(2000, 2.0), errors="sumw2"), bins=EDGES)
    assert (doubled.statistic, doubled.ndof) == pytest.approx((test.statistic, test.ndof), rel=1e-5)


def test_fit_range_with_a_gap(events):
    result = PEAK.fit(events, ranges={"x": [(-5, -0.4), (0, 1.3)]})
    counts, shares = np.histogram(events, EDGES)[0], np.diff(stats.norm.cdf(EDGES, *result.values.values()))
    counts, shares = counts[[0, 1, 3, 4]], shares[[0, 1, 3, 4]]
    test = fg.goodness_of_fit(result, bins=EDGES)
    assert test.statistic == pytest.approx(pearson(counts, counts.sum() * shares / shares.sum()), rel=1e-9)


def test_conditional_density():
    drawn = BY_EVENT.sample(seed=1, given={"error": np.random.default_rng(2).uniform(0.3, 1.5, 3000)})
    result = BY_EVENT.fit(drawn)
    shares = np.diff(stats.norm.cdf(EDGES[:, None], result.values["mean"], result.values["sigma"] * drawn["error"]).T)
    expected = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=0)
    statistic = pearson(np.histogram(drawn["x"], EDGES)[0], expected)
    assert fg.goodness_of_fit(result, bins=EDGES).statistic == pytest.approx(statistic, rel=1e-4)


def test_categories_and_constraints_add_up(events):
    year = fg.Observable.discrete("year", ["a", "b", "empty"])
    model = fg.pdf.Simultaneous(year, {"a": PEAK, "b": FALL, "empty": PEAK})
    times = FALL.sample(500, seed=2)
    result = model.fit({"a": events, "b": times, "empty": []}, constraints=[fg.GaussianConstraint(COUNT, 3, 1)])
    whole, *apart = (fg.goodness_of_fit(each, bins=8) for each in (result, PEAK.fit(events), FALL.fit(times)))
    assert whole.statistic == pytest.approx(sum(each.statistic for each in apart), rel=1e-4)
    assert whole.ndof == pytest.approx(sum(each.ndof for each in apart), rel=1e-4)


def test_wrong_shape_is_seen_in_its_own_observable(events):
    result = fg.pdf.Product([PEAK, FALL]).fit({"x": events, "y": 2 * np.random.default_rng(1).beta(2, 3, 2000)})
    assert fg.goodness_of_fit(result, bins={"y": 10}).p_value < 1e-9
    assert fg.goodness_of_fit(result, bins=10).p_value < 1e-9
    assert fg.goodness_of_fit(result, bins={X: EDGES}).statistic == pytest.approx(
        fg.goodness_of_fit(PEAK.fit(events), bins=EDGES).statistic, rel=1e-4
    )


def test_mistakes_are_named(events):
    result = PEAK.fit(events)
    for bins, message in (None, "give bins="), ({"y": 5}, "no observable named 'y'"), (0, "bins of 'x'"):
        with pytest.raises(fg.InputError, match=message):
            fg.goodness_of_fit(result, bins=bins)
    with pytest.warns(fg.FitgraphWarning, match="no degree of freedom"):
        assert not fg.goodness_of_fit(result, bins=1).valid


def sparse(generator):
    return MIXED.fit(MIXED.sample(seed=generator)), 300


def few_bins(generator):
    return PEAK.fit(
        PEAK.sample(500, seed=generator), constraints=[fg.GaussianConstraint(MEAN, 0.04 * generator.normal(), 0.04)]
    ), [-0.5, 0.5]


def plane(generator):
    model = fg.pdf.Product([PEAK, FALL])
    return model.fit(model.sample(600, seed=generator), ranges={"x": [(-5, 0), (0.5, 5)]}), 12


def efficiency(generator):
    y = FALL.sample(4000, seed=generator)
    y = y[generator.random(4000) < 0.1 + 0.4 * y]
    return FALL.fit(y, weights=1 / (0.1 + 0.4 * y)), 20


def subtracted(generator):
    """Sidebands with a weight of -1/2 take a flat background out."""
    signal, inside, beside = FALL.sample(generator.poisson(1500), seed=generator), *generator.poisson([1000, 2000])
    y = np.concatenate([signal, generator.uniform(0, 2, inside + beside)])
    return fg.pdf.Sum([FALL], yields=[COUNT]).fit(y, weights=np.where(np.arange(len(y)) < len(y) - beside, 1, -0.5)), 15


def conditional(generator):
    model = fg.pdf.Gaussian(X, MEAN + 2 * ERROR - 2, SIGMA / 3)
    return model.fit(model.sample(seed=generator, given={"error": generator.uniform(0.1, 2, 500)})), 10


def by_condition(generator):
    drawn = BY_EVENT.sample(seed=generator, given={"error": generator.uniform(0.3, 2, 500)})
    return BY_EVENT.fit(drawn), {"x": EDGES, "error": 3}


def small_sample(generator):
    model = fg.pdf.Custom(Y, lambda y, k: np.exp(k * y), k=SLOPE, sample=generator.uniform(0, 2, 3000))
    return model.fit(FALL.sample(1500, seed=generator)), 20


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "toy", [sparse, few_bins, plane, efficiency, subtracted, conditional, by_condition, small_sample]
)
def test_p_values_of_toys_are_uniform(toy):
    generator = np.random.default_rng(1)
    p_values = [fg.goodness_of_fit(result, bins=bins).p_value for result, bins in (toy(generator) for _ in range(300))]
    assert stats.kstest(p_values, "uniform").pvalue > 0.005
