"""The look-elsewhere effect, against scans in plain NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import fitgraph as fg

X = fg.Observable("x", 100, 180)
EDGES = np.linspace(100, 180, 81)


def peak_on_flat(width=1.5):
    peak = fg.pdf.Gaussian(X, fg.Parameter("mass", 120, 106, 174), width)
    return fg.pdf.Sum([peak, fg.pdf.Uniform(X)], yields=[fg.Parameter("ns", 10, 0), fg.Parameter("nb", 1000, 0)])


def events(signal, seed=7):
    generator = np.random.default_rng(seed)
    return np.append(generator.uniform(100, 180, 1000), generator.normal(140, 1.5, signal))


def highest_q(counts, masses, widths):
    """For each row of counts, by Newton's method on the signal's share."""
    mass, width = (each.reshape(-1, 1) for each in np.meshgrid(masses, widths))
    shares = np.diff(stats.norm.cdf(EDGES, mass, width))
    excess, found = 80 * shares / shares.sum(axis=1, keepdims=True) - 1, []
    for row in np.atleast_2d(counts):
        own = excess[excess @ row > 0]
        share = np.zeros((len(own), 1))
        for _ in range(5):
            ratio = own / (1 + share * own)
            share = np.clip(share + (ratio @ row / (ratio**2 @ row))[:, None], 0, 0.5)
        found.append(2 * (np.log1p(share * own) @ row).max(initial=0))
    return np.array(found)


def binned(signal, width=1.5):
    counts = np.histogram(events(signal), EDGES)[0]
    return fg.BinnedNLL(peak_on_flat(width), counts, EDGES), counts


def oracle(counts, masses, widths, toys):
    drawn = np.random.default_rng(0).poisson(counts.mean(), (toys, len(counts)))
    (seen,) = highest_q(counts, masses, widths)
    return np.sqrt(seen), np.mean(highest_q(drawn, masses, widths) >= seen)


def test_an_unbinned_search_finds_the_peak_from_afar():
    found = fg.significance(fg.NLL(peak_on_flat(), events(22)), "ns", search={"mass": (106, 174)}, toys=600, seed=1)
    # From 20,000 toys scanned in NumPy, in steps of 0.5.
    assert found.valid and abs(found.p_value - 0.27) < 3 * found.error
    assert found.best["mass"] == pytest.approx(140, abs=1.5) and found.z == pytest.approx(stats.norm.isf(found.p_value))
    there = fg.significance(fg.NLL(peak_on_flat(), events(22)), "ns", fixed={"mass": found.best["mass"]})
    assert found.local_z == pytest.approx(there.z, rel=1e-4) and found.trials_factor > 10


@pytest.mark.parametrize("method", ["toys", "upcrossings"])
def test_one_parameter(method):
    nll, counts = binned(32)
    z, p_value = oracle(counts, np.arange(110, 170.1, 0.2), [1.5], 4000)
    found = fg.significance(nll, "ns", search={"mass": (110, 170)}, toys=1000, seed=1, method=method)
    assert found.valid and found.method == method and found.local_z == pytest.approx(z, abs=0.005)
    assert abs(found.p_value - p_value) < 3.5 * np.hypot(found.error, np.sqrt(p_value / 4000))


def test_two_parameters():
    nll, counts = binned(30, fg.Parameter("width", 2, 1, 4))
    z, p_value = oracle(counts, np.arange(125, 155.1, 0.25), np.geomspace(1, 4, 10), 1200)
    ranges = {"mass": (125, 155), "width": (1, 4)}
    found = fg.significance(nll, "ns", search=ranges, toys=400, seed=1)
    (finely,) = highest_q(counts, np.arange(135, 145, 0.02), np.geomspace(1, 4, 60))
    assert found.local_z == pytest.approx(np.sqrt(finely), abs=0.002) and found.local_z > z
    assert found.local_p_values.shape == tuple(map(len, found.points))
    assert abs(found.p_value - p_value) < 3.5 * np.hypot(found.error, np.sqrt(p_value / 1200))


def test_a_large_excess_is_extrapolated_by_rices_formula():
    found = fg.significance(binned(90)[0], "ns", search={"mass": (110, 170)}, toys=300, seed=1)
    # For a Gaussian peak on a flat background the estimates correlate as exp(-d²/4σ²), and bins widen the peak.
    crossings = 60 / (2 * np.pi * np.sqrt(2 * (1.5**2 + 1 / 12)))
    wanted = stats.norm.sf(found.local_z) + crossings * np.exp(-(found.local_z**2) / 2)
    assert (
        found.method == "upcrossings" and found.local_z > 6 and found.p_value == pytest.approx(wanted, rel=0.15, abs=0)
    )


def test_listed_points_are_all_that_is_tested():
    nll, counts = binned(22)
    z, p_value = oracle(counts, [120, 139, 160], [1.5], 4000)
    found = fg.significance(nll, "ns", search={"mass": [120, 139, 160]}, toys=2000, seed=1)
    assert found.best["mass"] == 139 and found.local_z == pytest.approx(z, rel=1e-4)
    assert abs(found.p_value - p_value) < 4 * found.error


def test_workers_and_checkpoints_change_nothing(tmp_path):
    nll, options = binned(22)[0], {"search": {"mass": (130, 150)}, "seed": 2}
    wanted = fg.significance(nll, "ns", toys=300, **options).p_value
    with ThreadPoolExecutor(2) as pool:
        fg.significance(nll, "ns", toys=150, executor=pool, checkpoint=tmp_path / "kept", **options)
    assert fg.significance(nll, "ns", toys=300, checkpoint=tmp_path / "kept", **options).p_value == wanted


@pytest.mark.parametrize(
    ("search", "words"),
    [
        ({"mass": (100, 150)}, "outside its bounds"),
        ({"mass": (150, 110)}, "rising points"),
        ({"nb": (500, 1500)}, "even with ns = 0"),
        ({"ns": (0, 10)}, "not 'ns'"),
        ({"mas": (110, 150)}, "mass"),
        ({}, "one parameter or two"),
    ],
)
def test_bad_searches_are_named(search, words):
    with pytest.raises(fg.InputError, match=words):
        fg.significance(binned(22)[0], "ns", search=search, toys=100)


def test_a_few_points_give_no_more_trials_than_their_number():
    found = fg.significance(binned(90)[0], "ns", search={"mass": [120, 140, 160]}, toys=100, seed=1)
    assert found.method == "upcrossings" and found.trials_factor == pytest.approx(3)
