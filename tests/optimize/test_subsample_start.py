"""A large fit's first steps on a share of its events must change nothing but its time."""

import numpy as np
import pytest

import fitgraph as fg
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.subsample_start import subsample_prefit

X = fg.Observable("x", 0, 10)
PEAK = fg.pdf.Gaussian(X, fg.Parameter("mean", 5.1, 0, 10), fg.Parameter("sigma", 0.25, 0.05, 1))
YIELDS = [fg.Parameter("nsig", 2000, 0), fg.Parameter("nbkg", 3e5, 0)]
MODEL = fg.pdf.Sum([PEAK, fg.pdf.Exponential(X, fg.Parameter("slope", -0.1))], yields=YIELDS)


@pytest.mark.parametrize("kind", ["plain", "sorted", "misleading"])
@pytest.mark.parametrize("as_sum", [False, True])
def test_the_same_minimum(kind, as_sum):
    events = MODEL.sample(340_000, {"mean": 5, "sigma": 0.2, "nsig": 4000 if kind == "misleading" else 1e5}, seed=1)
    if kind == "misleading":
        # Only the share has this peak.
        events[: 17 * 600 : 17] = np.random.default_rng(1).normal(5.7, 0.1, 600)
    events, constraint = np.sort(events) if kind == "sorted" else events, fg.GaussianConstraint(PEAK.sigma, 0.2, 0.1)
    nll = fg.NLL(MODEL, events) + constraint if as_sum else fg.NLL(MODEL, events, constraints=[constraint])
    assert (subsample_prefit(Problem.of(nll)) is None) == (kind == "misleading")
    # The same likelihood, in parts that are too small to be subsampled. Each part counts the yields.
    surplus = fg.Loss(lambda nsig, nbkg: -(nsig + nbkg), YIELDS)
    found, expected = (
        fg.fit(nll),
        fg.fit(fg.NLL(MODEL, events[::2]) + fg.NLL(MODEL, events[1::2]) + surplus + constraint),
    )
    assert found.valid
    for name in nll.names:
        assert found.values[name] == pytest.approx(expected.values[name], abs=1e-4 * expected.errors[name])
        assert found.errors[name] == pytest.approx(expected.errors[name], rel=1e-5)
