"""Toy studies, and tests and intervals from toys, against exact Poisson sums."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fitgraph as fg
from fitgraph import pdf

X, ERROR = fg.Observable("x", 5, 5.6), fg.Observable("error", 0, 1)
MU, SIGMA = fg.Parameter("mu", 5.28, 5.2, 5.4), fg.Parameter("sigma", 0.02, 0.005, 0.1)
SLOPE, YIELDS = fg.Parameter("slope", -2, -10, 0), [fg.Parameter("nsig", 800, 0), fg.Parameter("nbkg", 1200, 0)]
MODEL = pdf.Sum([pdf.Gaussian(X, MU, SIGMA), pdf.Exponential(X, SLOPE)], yields=YIELDS)
EVENTS = MODEL.sample(seed=1)
HISTOGRAM = np.histogram(EVENTS, 30, (5, 5.6))


def workspace(signal, background, observed, control=None):
    def sample(name, count, *factors):
        return {
            "name": name,
            "data": [count],
            "modifiers": [{"name": f, "type": "normfactor", "data": None} for f in factors],
        }

    channels = [{"name": "SR", "samples": [sample("s", signal, "mu"), sample("b", background, *["k"] * bool(control))]}]
    observations = [{"name": "SR", "data": [observed]}]
    if control:
        channels.append({"name": "CR", "samples": [sample("b", control[0], "k")]})
        observations.append({"name": "CR", "data": [control[1]]})
    measurement = {"name": "m", "config": {"poi": "mu", "parameters": [{"name": "mu", "bounds": [[0, 50]]}]}}
    return fg.load(
        {"channels": channels, "observations": observations, "measurements": [measurement], "version": "1.0.0"}
    )


def conditional(extended):
    peak = pdf.Product([pdf.Gaussian(X, MU, SIGMA * (1 + ERROR)), X - 4.9])
    model = pdf.Sum([peak], yields=YIELDS[:1]) if extended else peak
    return fg.NLL(model, model.sample(300, seed=1, given={"error": np.linspace(0, 1, 300)}))


def templates():
    shapes = np.array([np.exp(-0.1 * (np.arange(12) - 6.0) ** 2), np.exp(-np.arange(12) / 8)])
    return fg.TemplateNLL(np.round([150, 190] @ shapes), np.round(400 * shapes), YIELDS)


LOSSES = {
    "unbinned": lambda: fg.NLL(MODEL, EVENTS),
    "ranges": lambda: fg.NLL(MODEL, EVENTS, ranges={"x": [(5, 5.1), (5.2, 5.5)]}),
    "constrained": lambda: fg.NLL(MODEL, EVENTS, constraints=[fg.GaussianConstraint(MU, 5.28, 1e-4)]),
    "binned": lambda: fg.BinnedNLL(MODEL, HISTOGRAM),
    "weighted bins": lambda: fg.BinnedNLL(MODEL, HISTOGRAM, variances=0.5 * HISTOGRAM[0]),
    "chi2": lambda: fg.Chi2(MODEL, HISTOGRAM, errors=np.sqrt(HISTOGRAM[0])),
    "templates": templates,
    "curve": lambda: fg.LeastSquares(
        lambda x, a: np.exp(a * x), np.arange(5.0), np.exp(-2 * np.arange(5)), 0.003, [SLOPE]
    ),
    "sum": lambda: (
        fg.NLL(MODEL, EVENTS[:500])
        + fg.PoissonConstraint(YIELDS[1], 400)
        + fg.GaussianConstraint([MU, SIGMA], [5.28, 0.02], covariance=[[4e-6, 1e-6], [1e-6, 1e-6]])
    ),
    "conditional": lambda: conditional(extended=False),
}


@pytest.mark.parametrize("kind", LOSSES)
def test_pulls_and_agreement_with_single_fits(kind):
    count = 400 if kind == "conditional" else 2000
    study = fg.toys(LOSSES[kind](), count, seed=1)
    assert study.valid.all()
    slack = np.sqrt(2000 / count)
    for name, pulls in study.pulls.items():
        assert abs(pulls.mean()) < 0.1 * slack, name
        assert abs(pulls.std() - 1) < 0.07 * slack, name
        assert study.coverage(0.9)[name] == pytest.approx(0.9, abs=0.025 * slack)
    alone = fg.fit(study.loss(-1))
    assert study.fval[-1] == pytest.approx(alone.fval, abs=1e-6)
    for name in study.names:
        assert study.values[name][-1] == pytest.approx(alone.values[name], abs=1e-4 * alone.errors[name])
        assert study.errors[name][-1] == pytest.approx(alone.errors[name], rel=1e-3)


def test_a_toy_depends_only_on_the_seed_and_its_number(monkeypatch):
    nll = LOSSES["constrained"]()
    many = fg.toys(nll, 300, seed=7)
    monkeypatch.setenv("FITGRAPH_THREADS", "1")
    assert_array_equal(fg.toys(nll, 3, seed=7, first=255).values["mu"], many.values["mu"][255:258])
    assert fg.toys(nll, 1, seed=8).values["mu"][0] != many.values["mu"][0]
    assert pickle.loads(pickle.dumps(many)).loss(5)() == many.loss(5)()
    counts = np.array([many.loss(i).events for i in range(100)])
    assert 0.6 < counts.var() / counts.mean() < 1.5


@pytest.mark.parametrize("extended", [False, True])
def test_conditional_columns_are_reused(extended):
    study = fg.toys(conditional(extended), 3, seed=1)
    errors = study.loss(1)._data.columns["error"]
    assert study.valid.all()
    assert np.isin(errors, np.linspace(0, 1, 300)).all()
    assert extended or (errors == np.linspace(0, 1, 300)).all()


def test_failed_toys_are_kept_and_counted():
    with pytest.warns(fg.FitgraphWarning, match=r"\d+ of 60 toys are not valid"):
        study = fg.toys(fg.NLL(MODEL, EVENTS), 60, seed=1, values={"nsig": 1, "nbkg": 1})
    assert len(study) == len(study.values["mu"]) == 60
    assert study.failed == len(study.problems) > 0
    assert study.coverage(0.999)["nbkg"] <= 1 - study.failed / 60


def test_a_negative_density_is_noticed_in_a_toy():
    model = pdf.Chebyshev(X, [fg.Parameter("c", 0.95, -3, 3)])
    with pytest.warns(fg.FitgraphWarning, match="negative"):
        study = fg.toys(fg.NLL(model, model.sample(40, seed=1)), 100, seed=1, values={})
    assert_array_equal(study.valid, study.values["c"] <= 1)


def test_toys_from_a_function():
    peak = pdf.Gaussian(X, MU, 0.02)
    study = fg.toys(lambda generator: fg.NLL(peak, generator.normal(5.3, 0.02, 100)), 50, seed=1, values={"mu": 5.3})
    assert_allclose(study.errors["mu"], 0.002)
    assert stats.kstest(study.pulls["mu"], "norm").pvalue > 0.01


def test_memory_is_flat():
    nll, peaks = LOSSES["unbinned"](), []
    for count in 10, 600, 2400:
        tracemalloc.start()
        fg.toys(nll, count, seed=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_a_bare_loss_has_no_toys():
    with pytest.raises(fg.InputError, match="need a model of the data"):
        fg.toys(fg.Loss(lambda mu: mu**2, [MU]), 10)


def test_cls_of_a_counting_experiment():
    test = fg.hypotest(workspace(5, 3, 4).nll(), "mu", 1.0, toys=20_000, seed=1)
    assert test.p_value == pytest.approx(stats.poisson.cdf(4, 8), abs=0.007)
    assert test.clb == pytest.approx(stats.poisson.cdf(4, 3), abs=0.009)
    assert test.cls == pytest.approx(stats.poisson.cdf(4, 8) / stats.poisson.cdf(4, 3), abs=0.009)
    counts = stats.poisson.ppf(stats.norm.cdf([-2, -1, 0, 1, 2]), 3)
    assert_allclose(test.expected, stats.poisson.cdf(counts, 8) / stats.poisson.cdf(counts, 3), atol=0.012)
    assert test.valid


def test_significance_of_a_counting_experiment():
    found = fg.significance(workspace(1, 3, 7).nll(), "mu", toys=20_000, seed=1)
    assert found.p_value == pytest.approx(stats.poisson.sf(6, 3), abs=0.004)
    assert found.z == pytest.approx(stats.norm.isf(found.p_value))
    with pytest.warns(fg.FitgraphWarning, match="None of the 100 toys"):
        assert fg.significance(workspace(1, 3, 30).nll(), "mu", toys=100, seed=1).p_value == 0


def test_background_toys_are_drawn_at_the_profiled_values():
    nll = workspace(1, 10, 20, control=(100, 200)).nll()
    study = fg.toys(nll, 400, seed=1, values=fg.fit(nll, fixed={"mu": 0}).values)
    assert np.mean([study.loss(i)._observations[0].array[1] for i in range(400)]) == pytest.approx(20, abs=0.7)
    # Drawn at the nominal 10, nearly every background toy would lie below the data.
    assert fg.hypotest(nll, "mu", 10.0, toys=1000, seed=1).clb == pytest.approx(0.5, abs=0.06)


def test_feldman_cousins():
    found = fg.feldman_cousins(fg.PoissonConstraint(fg.Parameter("s", 1, 0) + 3, 6), "s", toys=8000, seed=1)
    assert found.valid
    # One standard deviation of the toys is 0.03 at the lower end, and 0.05 at the upper one.
    assert found.lower == pytest.approx(0.15, abs=0.09)
    assert found.upper == pytest.approx(8.47, abs=0.15)


def test_a_test_with_toys_can_be_repeated_from_its_seed():
    nll = workspace(5, 3, 4).nll()
    first = fg.hypotest(nll, "mu", 0.3, toys=300)
    again = fg.hypotest(nll, "mu", 0.3, toys=300, seed=first.seed)
    assert (again.cls, again.clb, again.expected) == (first.cls, first.clb, first.expected)
    assert fg.significance(nll, "mu", toys=100, seed=7).seed == 7 and fg.hypotest(nll, "mu").seed is None
