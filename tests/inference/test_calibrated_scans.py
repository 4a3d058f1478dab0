"""Scans of weighted fits."""

import numpy as np
import pytest

import fitgraph as fg

T = fg.Observable("t", 0, 60)
DECAY = fg.pdf.Exponential(T, -1 / fg.Parameter("lifetime", 1.5, 0.1, 10))


def weighted():
    """Weights that undo an efficiency, and so depend on the observable."""
    generator = np.random.default_rng(1)
    times = generator.exponential(1.5, 6000)
    efficiency = 0.15 + 0.8 * np.exp(-times)
    kept = generator.random(len(times)) < efficiency
    return times[kept], 1 / efficiency[kept]


def test_the_rise_is_one_at_the_error_of_a_weighted_mean():
    times, weights = weighted()
    mean = np.average(times, weights=weights)
    error = np.sqrt(np.sum((weights * (times - mean)) ** 2)) / weights.sum()
    found = fg.scan(
        fg.NLL(DECAY, times, weights=weights), "lifetime", mean + error * np.array([-1, 1]), toys=3000, seed=1
    )
    assert found.valid and found.twice_delta_nll.mean() == pytest.approx(1, abs=0.1) and found.uncalibrated.min() > 3


def test_equal_weights_change_nothing():
    times, points = np.random.default_rng(1).exponential(1.5, 2000), np.linspace(1.4, 1.6, 5)
    plain = fg.scan(fg.NLL(DECAY, times), "lifetime", points)
    found = fg.scan(fg.NLL(DECAY, times, weights=np.full(len(times), 7.0)), "lifetime", points, toys=3000, seed=1)
    np.testing.assert_allclose(found.twice_delta_nll, plain.twice_delta_nll, rtol=0.15)


def test_a_weighted_scan_asks_for_enough_toys():
    times, weights = weighted()
    nll = fg.NLL(DECAY, times, weights=weights)
    with pytest.raises(fg.InputError, match="toys"):
        fg.scan(nll, "lifetime", [1.4, 1.5])
    with pytest.raises(fg.InputError, match="at least 158 toys"):
        fg.scan(nll, "lifetime", [1.4, 1.5], toys=100)
