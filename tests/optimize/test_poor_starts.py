"""A small peak on a background that starts far off, and what is said when a peak is not there."""

import numpy as np
import pytest

import fitgraph as fg
from fitgraph.optimize import other_starts, trust_region
from fitgraph.optimize.problem import Problem

X, P = fg.Observable("x", 100, 160), fg.Parameter
PEAK = fg.pdf.Gaussian(X, P("mean", 125, 110, 150), P("sigma", 2, 0.3, 6))
MODEL = fg.pdf.Sum([PEAK, fg.pdf.Exponential(X, P("slope", -0.03))], yields=[P("ns", 1500, 0), P("nb", 1e5, 0)])


def poor_starts(generator):
    slopes, signals, backgrounds = generator.uniform([-0.07, 1.7, 3.5], [0.01, 5.2, 5.3], (8, 3)).T
    return [{"slope": a, "ns": 10**b, "nb": 10**c} for a, b, c in zip(slopes, signals, backgrounds, strict=True)]


@pytest.mark.parametrize("seed", range(6))
def test_the_peak_is_kept(seed):
    nll = fg.NLL(MODEL, MODEL.sample(values={"sigma": 1.7}, seed=seed))
    best = fg.fit(nll)
    assert best.values["ns"] > 5 * best.errors["ns"]
    for start in poor_starts(np.random.default_rng(seed)):
        assert fg.fit(nll, start=start).fval == pytest.approx(best.fval, abs=1e-6), start


def test_a_peak_that_died_elsewhere_is_tried_again():
    nll = fg.NLL(MODEL, MODEL.sample(seed=1))
    best = fg.fit(nll)
    dead = fg.fit(nll, start={"mean": 131, "ns": 0}, fixed={"mean": True, "sigma": True})
    assert dead.at_bound == ("ns",)
    problem = Problem.of(nll)
    found = other_starts.lowest(problem, problem.at(np.array(list(dead.values.values()))), trust_region.minimise)
    assert found.value == pytest.approx(best.fval, abs=1e-6)


def test_a_yield_of_zero_is_named_as_the_cause():
    events = MODEL.sample(values={"ns": 0}, seed=1)
    result = fg.fit(fg.NLL(MODEL, events[(abs(events - 125) > 2) | (np.arange(len(events)) % 2 == 0)]), start={"ns": 0})
    assert not result.valid and "'mean' and 'sigma' with 'ns' on a bound" in result.problems[0]


@pytest.mark.parametrize("test", [fg.significance, fg.upper_limit, lambda *a, **k: fg.hypotest(*a, 300, **k)])
def test_asymptotics_warn_of_a_shape_that_is_free(test):
    nll = fg.NLL(MODEL, MODEL.sample(values={"ns": 150, "nb": 2000}, seed=1))
    with pytest.warns(fg.FitgraphWarning, match="With ns = 0 the likelihood does not depend on 'mean' and 'sigma'"):
        test(nll, "ns")
    assert test(nll, "ns", fixed=["mean", "sigma"]).valid


def test_a_level_that_looks_like_a_cls_is_questioned():
    nll = fg.NLL(MODEL, MODEL.sample(values={"ns": 0, "nb": 2000}, seed=1))
    with pytest.warns(fg.FitgraphWarning, match="5% confidence"):
        fg.upper_limit(nll, "ns", level=0.05, quantiles=[], fixed=["mean", "sigma"])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda r: P("n", 1) * PEAK, "fg.pdf.Sum"),
        (lambda r: PEAK + PEAK, "fg.pdf.Sum"),
        (lambda r: r.minos(["mean", "sigma"]), "one parameter"),
        (lambda r: MODEL.pdf(120.0, r), r"Give its \.values"),
        (lambda r: fg.scan(r.loss, "mean", 20), "list of points"),
        (lambda r: fg.NLL(MODEL, [120.0], ranges=(110, 130)), r"'x': \(0, 1\)"),
    ],
)
def test_habits_from_other_fitters(mistake, message):
    result = PEAK.fit([124.0, 125, 127])
    with pytest.raises(fg.InputError, match=message):
        mistake(result)


def test_a_parameter_says_where_its_value_is():
    with pytest.raises(AttributeError, match=r"result\.values\['mean'\]"):
        _ = PEAK.mean.value
