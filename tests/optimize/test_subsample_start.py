"""A large fit's first steps on a share of its events must change nothing but its time."""

import numpy as np
import pytest

import fitgraph as fg
from fitgraph.inference.fit import fitting
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.subsample_start import subsample_prefit

X = fg.Observable("x", 0, 10)
PEAK = fg.pdf.Gaussian(X, fg.Parameter("mean", 5.1, 0, 10), fg.Parameter("sigma", 0.25, 0.05, 1))
YIELDS = [fg.Parameter("nsig", 2000, 0), fg.Parameter("nbkg", 3e5, 0)]
MODEL = fg.pdf.Sum([PEAK, fg.pdf.Exponential(X, fg.Parameter("slope", -0.1))], yields=YIELDS)


@pytest.mark.parametrize("kind", ["plain", "sorted", "misleading"])
def test_the_same_minimum(kind, monkeypatch):
    events = MODEL.sample(340_000, {"mean": 5, "sigma": 0.2, "nsig": 4000 if kind == "misleading" else 1e5}, seed=1)
    if kind == "misleading":
        # Only the share has this peak.
        events[: 17 * 600 : 17] = np.random.default_rng(1).normal(5.7, 0.1, 600)
    nll = fg.NLL(
        MODEL,
        np.sort(events) if kind == "sorted" else events,
        constraints=[fg.GaussianConstraint(PEAK.sigma, 0.2, 0.1)],
    )
    assert (subsample_prefit(Problem.of(nll)) is None) == (kind == "misleading")
    found = fg.fit(nll)
    monkeypatch.setattr(fitting, "subsample_prefit", lambda problem: None)
    expected = fg.fit(nll)
    assert found.valid and (kind == "misleading" or found.evaluations < expected.evaluations)
    for name in nll.names:
        assert found.values[name] == pytest.approx(expected.values[name], abs=1e-4 * expected.errors[name])
        assert found.errors[name] == pytest.approx(expected.errors[name], rel=1e-5)
