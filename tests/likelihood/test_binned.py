"""Binned losses, templates and constraints, against SciPy and iminuit."""

import pickle

import boost_histogram as bh
import numpy as np
import pytest
from derivative_checks import check_derivatives
from iminuit import Minuit, cost
from numpy.testing import assert_allclose
from scipy import stats

import fitgraph as fg
from fitgraph import pdf

X = fg.Observable("x", 0, 4)
MEAN, SIGMA, N = fg.Parameter("mean", 2, 0, 4), fg.Parameter("sigma", 0.6, 0.1, 3), fg.Parameter("n", 200, 0)
EDGES, COUNTS = np.array([0, 0.4, 1.1, 1.6, 2, 2.9, 4]), np.array([0.0, 14, 35, 52, 83, 11])
PEAKS = {
    "closed": lambda: pdf.Gaussian(X, MEAN, SIGMA),
    "numerical": lambda: pdf.Custom(X, lambda x, m, s: np.exp(-0.5 * ((x - m) / s) ** 2), m=MEAN, s=SIGMA),
}
SHARES = np.diff(stats.norm.cdf(EDGES, 2, 0.6)) / np.ptp(stats.norm.cdf([0, 4], 2, 0.6))


@pytest.mark.parametrize("peak", PEAKS)
def test_values_and_derivatives(peak):
    plain, extended = PEAKS[peak](), pdf.Sum([PEAKS[peak]()], yields=[N])
    saturated, total = stats.poisson.logpmf(COUNTS, COUNTS).sum(), COUNTS.sum()
    multinomial = stats.multinomial.logpmf(COUNTS, total, [COUNTS / total, SHARES]) @ [1, -1]
    for loss, expected in [
        (fg.BinnedNLL(extended, COUNTS, EDGES), saturated - stats.poisson.logpmf(COUNTS, 200 * SHARES).sum()),
        (fg.BinnedNLL(plain, (COUNTS, EDGES)), multinomial),
        (fg.Chi2(plain, COUNTS, EDGES), stats.chisquare(COUNTS, total * SHARES).statistic),
        (fg.Chi2(extended, COUNTS, EDGES, errors=np.full(6, 2.0)), ((COUNTS - 200 * SHARES) ** 2).sum() / 4),
        (
            fg.Chi2(extended, COUNTS, EDGES, errors="observed", ranges={"x": [(0.4, 1.1), (2, 4)]}),
            ((COUNTS - 200 * SHARES)[[1, 4, 5]] ** 2 / COUNTS[[1, 4, 5]]).sum(),
        ),
    ]:
        assert loss() == pytest.approx(expected, rel=1e-9)
        check_derivatives(loss)


def test_bins_are_integrated_and_not_taken_at_their_centres():
    model = pdf.Exponential(fg.Observable("x", 0, 3), fg.Parameter("slope", -0.3))
    result = fg.fit(fg.BinnedNLL(model, [665_241, 334_759], [0, 1, 3]))
    assert result.values["slope"] == pytest.approx(-1, abs=1e-6)
    assert_allclose(fg.yields(result.loss, {"slope": -1})["x"].total.values, [665_241, 334_759], atol=0.5)


def test_a_kink_that_moves_between_bins():
    model = pdf.Custom(X, lambda x, m: np.exp(-abs(x - m)), m=fg.Parameter("m", 1.3, 0, 4))
    loss = fg.BinnedNLL(model, COUNTS, EDGES)
    for m in 1.3, 1.6, 2.5:
        shares = np.diff(stats.laplace.cdf(EDGES, m))
        assert loss(m) == pytest.approx(stats.entropy(COUNTS, shares) * COUNTS.sum(), rel=1e-8)
    check_derivatives(loss)


@pytest.mark.parametrize("kind", [fg.BinnedNLL, fg.Chi2])
def test_a_bin_of_25_events_has_an_error_of_5(kind):
    histogram = bh.Histogram(bh.axis.Regular(1, 0, 4), storage=bh.storage.Weight()).fill(np.ones(25), weight=1.0)
    result = fg.fit(kind(pdf.Sum([pdf.Uniform(X)], yields=[N]), histogram))
    assert (result.values["n"], result.errors["n"]) == pytest.approx((25, 5), rel=1e-6)


@pytest.mark.parametrize("errors", ["sandwich", "sumw2"])
def test_weighted_bins(errors):
    histogram = bh.Histogram(bh.axis.Regular(2, 0, 4), storage=bh.storage.Weight())
    histogram.fill([1, 1, 3, 1, 3], weight=[2, 2, -1, 1, 0.5])
    result = fg.fit(fg.BinnedNLL(pdf.Sum([pdf.Uniform(X)], yields=[N]), histogram), errors=errors)
    assert (result.values["n"], result.errors["n"]) == pytest.approx((4.5, 3.201562), rel=1e-6)


def test_binned_and_unbinned_terms_in_one_fit():
    model = PEAKS["closed"]()
    events = model.sample(4000, seed=1)
    binned, unbinned = fg.BinnedNLL(model, np.histogram(events[:2000], 400, (0, 4))), fg.NLL(model, events[2000:])
    mixed, whole = fg.fit(binned + unbinned), model.fit(events)
    assert_allclose(list(mixed.values.values()), list(whole.values.values()), atol=2e-4)
    assert_allclose(list(mixed.errors.values()), list(whole.errors.values()), rtol=1e-3)
    assert fg.goodness_of_fit(binned).ndof == 397
    assert pickle.loads(pickle.dumps(binned))() == binned()


def test_templates_agree_with_iminuit():
    generator = np.random.default_rng(2)
    shapes = np.array([np.exp(-0.5 * (np.arange(12) - 6.0) ** 2), np.exp(-np.arange(12) / 8)])
    templates = generator.poisson(shapes * [[60], [25]]).astype(float)
    counts = generator.poisson([80, 90] @ shapes)
    yields = [fg.Parameter("signal", 150, 0), fg.Parameter("background", 500, 0)]
    loss = fg.TemplateNLL(counts, templates, yields)
    peer = cost.Template(counts, np.arange(13), templates, method="da")
    assert 2 * loss() == pytest.approx(peer(150, 500), rel=1e-10)
    check_derivatives(loss)
    minuit, result = Minuit(peer, 150, 500), fg.fit(loss)
    minuit.tol = 1e-4
    minuit.migrad().hesse()
    assert_allclose([*result.values.values(), *result.errors.values()], [*minuit.values, *minuit.errors], rtol=2e-3)
    exact = fg.fit(fg.TemplateNLL(counts, 1e9 * templates, yields))
    assert exact.errors["signal"] < 0.8 * result.errors["signal"]


def test_constraints():
    covariance = [[0.04, -0.01], [-0.01, 0.09]]
    both = fg.GaussianConstraint([MEAN, SIGMA], [2.1, 0.5], covariance=covariance)
    assert both() == pytest.approx(-stats.multivariate_normal([2.1, 0.5], covariance).logpdf([2, 0.6]))
    assert_allclose(fg.fit(both).covariance, covariance)
    assert fg.PoissonConstraint(0.1 * N + 3, 19)() == pytest.approx(-stats.poisson.logpmf(19, 23))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m: fg.BinnedNLL(m, [1, 2], [0, 3, 2]), "bin edges are not sorted: 3 is followed by 2"),
        (lambda m: fg.BinnedNLL(m, [1, 2], [0, 3]), "need 3 edges"),
        (lambda m: fg.BinnedNLL(m, [1, 2], [0, 3, 5]), "outside the range"),
        (lambda m: fg.BinnedNLL(m, [0, 0], [0, 3, 4]), "histogram of 'x' is empty"),
        (lambda m: fg.BinnedNLL(m, [3, -1], [0, 3, 4]), r"negative \(-1\) in bin 1"),
        (lambda m: fg.BinnedNLL(m, COUNTS, EDGES, ranges={"x": (0, 1)}), "inside a bin"),
        (lambda m: fg.Chi2(m, COUNTS, EDGES, errors="observed"), "no error in the bin from 0 to 0.4"),
        (lambda m: fg.TemplateNLL([1, 2], [[3, 0]], [N]), "Bin 1 holds 2 events"),
        (lambda m: fg.GaussianConstraint([MEAN, SIGMA], [0, 0], covariance=[[1, 1], [1, 1]]), "definite.*'sigma'"),
        (lambda m: fg.GaussianConstraint([MEAN, SIGMA], [0, 0], covariance=[[1, 0.1], [0, 1]]), "not symmetric"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(fg.InputError, match=message):
        build(PEAKS["closed"]())


def test_template_variances_may_be_one_array():
    templates, yields = [[5.0, 1, 1], [1.0, 4, 9]], [fg.Parameter("a", 10), fg.Parameter("b", 20)]
    variances = 0.5 * np.array(templates)
    losses = [fg.TemplateNLL([9, 8, 15], templates, yields, variances=v) for v in (variances, variances.tolist(), None)]
    assert losses[0]() == losses[1]() != losses[2]()
