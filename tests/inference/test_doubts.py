"""A doubt that bears on a number is in `valid` and `problems`, or the number is put right."""

import json
import math

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph import Observable, Parameter, pdf
from fitgraph.cli.app import app

hf = fg.histfactory


def counting(observed, signal, background, *modifiers):
    samples = [hf.Sample("s", signal, [hf.NormFactor("mu")]), hf.Sample("b", background, list(modifiers))]
    return fg.Workspace([hf.Channel("a", observed, samples)]).nll()


def test_an_upper_bound_does_not_cap_a_significance():
    nll, expected = counting([200], [1.0], [100.0]), math.sqrt(2 * (200 * math.log(2) - 100))
    with pytest.warns(fg.FitgraphWarning, match="upper bound"):
        found, test = fg.significance(nll, "mu"), fg.hypotest(nll, "mu", 0, statistic="t", bounds={"mu": (-5, 10)})
    assert found.valid and found.z == pytest.approx(expected) and test.q == pytest.approx(expected**2)


def test_a_lower_bound_that_the_formula_does_not_know():
    with pytest.warns(fg.FitgraphWarning, match="lower bound"):
        assert not fg.hypotest(counting([60], [10.0], [100.0]), "mu", statistic="q", bounds={"mu": (-1, 10)}).valid


def test_an_event_where_only_signal_is_expected():
    def with_background(amount):
        signal, trace = hf.Sample("s", [2.0, 1.0], [hf.NormFactor("mu")]), hf.Sample("trace", [0.0, amount])
        background = hf.Sample("b", [10.0, 0.0], [hf.NormSys("rate", 0.8, 1.2)])
        return fg.Workspace([hf.Channel("a", [11, 1], [signal, background, trace])]).nll()

    limit, nearly = fg.upper_limit(with_background(0.0), "mu"), fg.upper_limit(with_background(1e-7), "mu")
    assert limit.valid
    assert (limit.observed, *limit.expected) == pytest.approx((nearly.observed, *nearly.expected), rel=1e-4)
    with pytest.warns(fg.FitgraphWarning, match="bin 1 of the channel 'a'"):
        assert not fg.significance(with_background(0.0), "mu").valid


def test_too_few_toys():
    with pytest.warns(fg.FitgraphWarning, match="None of the 50 toys"):
        assert not fg.significance(counting([150], [10.0], [100.0]), "mu", toys=50, seed=1).valid


@pytest.mark.parametrize("options", [{}, {"toys": 20, "seed": 1}, {"toys": 20, "seed": 1, "restarts": 3}])
def test_a_free_position_under_the_null_hypothesis(options):
    x = Observable("x", 100, 180)
    peak = pdf.Gaussian(x, Parameter("mass", 140, 106, 174), 1.5)
    model = pdf.Sum([peak, pdf.Uniform(x)], yields=[Parameter("ns", 15, 0), Parameter("nb", 300, 0)])
    with pytest.warns(fg.FitgraphWarning, match="No search for the lowest"):
        assert not fg.significance(fg.NLL(model, model.sample(seed=1)), "ns", **options).valid


def test_a_step_that_moves_spoils_a_test_too():
    x = Observable("x", 0, 10)
    step = pdf.Custom(x, lambda x, at: np.where(x < at, 2.0, 1.0), at=Parameter("at", 4, 1, 9))
    model = pdf.Sum([pdf.Gaussian(x, 7, 0.3), step], yields=[Parameter("ns", 30, 0), Parameter("nb", 500, 0)])
    with pytest.warns(fg.FitgraphWarning, match="has a step"):
        assert not fg.significance(fg.NLL(model, model.sample(seed=1)), "ns").valid


def sparse_workspace(counts):
    return fg.Workspace([hf.Channel("a", counts, [hf.Sample("b", [0.1] * 40, [hf.NormSys("n", 0.999, 1.001)])])]).nll()


def sparse_histogram(counts):
    model = pdf.Sum([pdf.Uniform(Observable("x", 0, 1))], yields=[Parameter("n", 4, fixed=True)])
    return fg.BinnedNLL(model, counts, np.linspace(0, 1, 41))


@pytest.mark.parametrize("build", [sparse_workspace, sparse_histogram])
def test_goodness_of_fit_in_sparse_bins(build):
    counts = np.append(np.zeros(33), np.ones(7))
    found, toys = fg.goodness_of_fit(build(counts), toys=None), np.random.default_rng(1).poisson(0.1, (50_000, 40))
    statistics = 2 * (0.1 - toys + toys * np.log(np.maximum(toys, 1) / 0.1)).sum(axis=1)
    assert found.valid and found.toys
    assert found.p_value == pytest.approx(np.mean(statistics > found.statistic - 0.01), abs=0.04)
    with pytest.warns(fg.FitgraphWarning, match="too sparse"):
        assert not fg.goodness_of_fit(build(counts), toys=0).valid


def test_goodness_of_fit_in_full_bins_is_a_chi_square():
    nll = counting([61, 45, 52], [5.0, 2.0, 1.0], [50.0, 50.0, 50.0])
    found = fg.goodness_of_fit(nll)
    assert not found.toys and found.p_value == pytest.approx(stats.chi2.sf(found.statistic, 2))


X = Observable("x", 0, 10)


def test_a_sound_fit_passes_every_check():
    peak = pdf.Gaussian(X, Parameter("mean", 5, 0, 10), Parameter("sigma", 0.5, 0.1, 2))
    model = pdf.Sum([peak, pdf.Uniform(X)], yields=[Parameter("ns", 500, 0), Parameter("nb", 1000, 0)])
    verdict = model.fit(model.sample(seed=1)).check()
    assert verdict.valid and all(row.passed for row in verdict.comparisons)
    assert {row.check for row in verdict.comparisons} == {
        "Restarts",
        "Machine code",
        "Derivatives",
        "Profile",
        "Minuit",
        "Toys",
    }
    assert "the pull of 'sigma'" in str(verdict)


@fg.custom_derivative(grad=lambda a: (3 * a,))
def wrong_square(a):
    return a * a


A = Parameter("a", 1.2, -3, 3)


@pytest.mark.parametrize(
    ("loss", "failing"),
    [
        (fg.Loss(lambda a: 20 * (a * a - 1) ** 2 + 2 * a, [A]), "Restarts"),
        (fg.Loss(lambda a: 0.01 * a * a + a**4, [A]), "Profile"),
        (fg.Loss(lambda a: 10 * wrong_square(a), [A]), "Derivatives"),
        (
            fg.Chi2(
                pdf.Sum([pdf.Uniform(X)], yields=[Parameter("n", 3000)]), np.full(200, 15), np.linspace(0, 10, 201)
            ),
            "Toys",
        ),
    ],
)
def test_each_check_can_fail(loss, failing):
    result = fg.fit(loss)
    verdict = result.check()
    assert result.valid and not verdict.valid
    assert any(problem.startswith(failing) for problem in verdict.problems)


@pytest.mark.parametrize(("kappa", "status"), [(1.02, 0), (3, 1)])
def test_the_command_checks_a_fit(kappa, status, tmp_path):
    card = tmp_path / "card.txt"
    card.write_text(f"bin a\nobservation 150\nbin a a\nprocess s b\nprocess 0 1\nrate 50 3\nscale lnN {kappa} -\n")
    done = CliRunner().invoke(app, ["fit", str(card), "--check", "--json"])
    answer = json.loads(done.stdout)
    assert (done.exit_code, answer["valid"]) == (status, not status)
    assert any(row["passed"] is False for row in answer["checks"]) == bool(status)
