"""Decay on either side, with several Gaussians, a spline acceptance and a tag, against convolutions in NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline

import fitgraph as fg
from fitgraph.model.integration.adaptive import integrals_in

P, pdf = fg.Parameter, fg.pdf
T, TAG, ERROR = fg.Observable("t", -4, 7), fg.Observable.discrete("q", [-1, 1]), fg.Observable("error", 0.2, 0.6)
KNOTS, HEIGHTS = [-3, -1, 0.2, 1, 2.5, 6], [0.3, 0.6, 1, 1.2, 0.9, 1.1]
NODES, WEIGHTS = np.polynomial.legendre.leggauss(80)
TWO = [(0.8, 0.1, 0.3), (0.2, -0.2, 0.9)]
MIXING = {"delta_m": 1.7, "delta_gamma": 0.2, "sinh": 0.3, "cos": 0.3, "sin": 0.4}


def rule(edges):
    nodes, weights = np.polynomial.legendre.leggauss(24)
    half = np.diff(edges)[:, None] / 2
    return (np.array(edges)[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


TIMES, AREAS = rule([-4, -3, -1, 0, 0.2, 1, 2.5, 4, 6, 7])


def smeared(t, sides, resolution, lifetime=1.5, delta_m=0, delta_gamma=0, sinh=0, cos=0, sin=0):
    def true(u):
        half, phase = delta_gamma * u / 2, delta_m * u
        return np.exp(-abs(u) / lifetime) * (
            np.cosh(half) + sinh * np.sinh(half) + cos * np.cos(phase) + sin * np.sin(phase)
        )

    signs = {"positive": [1], "negative": [-1], "both": [1, -1]}[sides]
    if resolution is None:
        return true(t) * np.isin(np.sign(t), signs)
    total = 0
    for fraction, bias, sigma in resolution:
        for sign in signs:
            low, high = (np.maximum(sign * (t - bias) + reach * sigma, 0)[:, None] for reach in (-9, 9))
            u = sign * (low + (high - low) * (NODES + 1) / 2)
            total += fraction * ((high - low) / 2 * true(u) * stats.norm.pdf(t[:, None] - u, bias, sigma)) @ WEIGHTS
    return total


def acceptance(t):
    return CubicSpline(KNOTS, HEIGHTS)(np.clip(t, KNOTS[0], KNOTS[-1]))


@pytest.mark.parametrize("mixing", [{}, MIXING], ids=["plain", "mixing"])
@pytest.mark.parametrize("resolution", [None, [(1, 0.1, 0.4)], TWO], ids=["sharp", "one", "two"])
@pytest.mark.parametrize("sides", ["positive", "negative", "both"])
def test_closed_forms_with_and_without_a_spline(sides, resolution, mixing):
    decay = pdf.Decay(T, P("tau", 1.5), resolution=resolution, sides=sides, **mixing)
    accepted = pdf.Product([decay, pdf.Spline(T, KNOTS, [P("h", HEIGHTS[0]), *HEIGHTS[1:]])])
    heights = smeared(TIMES, sides, resolution, **mixing)
    for model, expected in (decay, heights), (accepted, heights * acceptance(TIMES)):
        assert not integrals_in([model._density.normalised()])
        assert_allclose(model.pdf(TIMES), expected / (expected @ AREAS), rtol=1e-9, atol=1e-13)
        assert model.integrate(0, 2.5) == pytest.approx(
            (expected * AREAS)[(TIMES > 0) & (TIMES < 2.5)].sum() / (expected @ AREAS)
        )


def test_a_binned_acceptance_has_a_closed_form():
    edges, efficiencies = [-3, -1, 0.2, 1, 6], np.array([0.2, 0.9, 1.0, 0.7])
    model = pdf.Product(
        [pdf.Decay(T, P("tau", 1.5), resolution=TWO, **MIXING), pdf.Histogram(T, efficiencies, edges, density=True)]
    )
    expected = (
        smeared(TIMES, "positive", TWO, **MIXING) * np.array([0, *efficiencies, 0])[np.searchsorted(edges, TIMES)]
    )
    assert not integrals_in([model._density.normalised()])
    assert_allclose(model.pdf(TIMES), expected / (expected @ AREAS), rtol=1e-9, atol=1e-13)


def test_knots_too_close_for_the_closed_form_are_integrated_numerically():
    knots = [0, 1e-3, 2e-3, 3e-3, 7]
    model = pdf.Product([pdf.Decay(T, P("tau", 1.5), 0.3), pdf.Spline(T, knots, [1, 1.2, 0.9, 1.1, 1], order=1)])
    times, areas = rule([-4, -2, *knots[:-1], 1, 3, 7])
    assert integrals_in([model._density.normalised()])
    assert model.pdf(times) @ areas == pytest.approx(1, abs=1e-9)


def tagged(observables):
    resolution = [(P("f", 0.8, 0, 1), 0, P("scale", 1.1, 0.5, 2) * ERROR), (None, -0.3 * ERROR, 2.5 * ERROR)]
    return pdf.Decay(
        observables, P("tau", 1.5, 1, 2), resolution=resolution, sides="both", delta_m=0.5, cos=TAG * P("D", 0.7, -1, 1)
    )


def expected_tagged(t, q, error):
    return smeared(t, "both", [(0.8, 0, 1.1 * error), (0.2, -0.3 * error, 2.5 * error)], delta_m=0.5, cos=0.7 * q)


def test_joint_in_the_tag_gives_the_share_of_mixed_events():
    model, both = tagged([T, TAG]), {q: expected_tagged(TIMES, q, 0.4) for q in (-1, 1)}
    norm = (both[1] + both[-1]) @ AREAS
    assert_allclose(model.pdf({"t": TIMES, "q": -1, "error": 0.4}), both[-1] / norm, rtol=1e-9)
    events = model.sample(20_000, seed=1, given={"error": [0.4]})
    share = both[-1] @ AREAS / norm
    assert stats.binomtest(int((events["q"] < 0).sum()), 20_000, share).pvalue > 1e-3 and share < 0.3
    ends = np.cumsum(both[-1] * AREAS) - both[-1] * AREAS / 2
    assert stats.kstest(events["t"][events["q"] < 0], lambda t: np.interp(t, TIMES, ends / ends[-1])).pvalue > 1e-3


def test_many_events_interpolate_the_norm_and_keep_value_and_derivatives(monkeypatch):
    from fitgraph.model.integration import conditional

    model, generator = tagged(T), np.random.default_rng(2)
    given = {"error": generator.uniform(0.2, 0.6, 8000), "q": generator.choice([-1, 1], 8000)}
    events = model.sample(seed=2, given=given)
    interpolated = fg.NLL(model, events)
    monkeypatch.setattr(conditional, "_MIN_WORK", np.inf)
    direct = fg.NLL(model, events)
    assert interpolated._at_start.grids and not direct._at_start.grids
    at = {"tau": 1.4, "f": 0.7, "scale": 1.2, "D": 0.6}
    with fg.mode(graph=False):
        assert interpolated(at) == pytest.approx(direct(at), abs=1e-6)
        assert_allclose(interpolated.hessian(at), direct.hessian(at), rtol=1e-7, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Only fitgraph will read")
def test_saved_and_pickled(tmp_path):
    model = pdf.Product([tagged([T, TAG]), pdf.Spline(T, KNOTS, HEIGHTS)], name="model")
    points = {"t": TIMES[::9], "q": 1, "error": 0.3}
    fg.save(model, tmp_path / "model.json")
    for other in pickle.loads(pickle.dumps(model)), fg.load(tmp_path / "model.json").pdf("model"):
        assert_allclose(other.pdf(points), model.pdf(points), rtol=1e-13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resolution": [(0.8, 0, 1), (0.4, 0, 2)]}, r"fractions of Decay \(0.8, 0.4\)"),
        ({"resolution": [(0.8, 0, 1), (P("f", 0.4), 0, 2), (None, 0, 3)]}, r"fractions of Decay \(0.8, 0.4\)"),
        ({"resolution": [(0.5, 0, 1), (0.2, 0, 2)]}, "add up to 1"),
        ({"resolution": [(None, 0, 1), (0.2, 0, 2)]}, "fraction of resolution 1"),
        ({"resolution": [(0.5, 0, 1), (0.5, 0, -2)]}, "sigma of resolution 2"),
        ({"resolution": [(0, 1)]}, r"list of \(fraction, bias, sigma\)"),
        ({"resolution": TWO, "sigma": 0.1}, "either resolution=, or sigma"),
        ({"sides": "left"}, "'positive', 'negative' or 'both'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(fg.InputError, match=message):
        pdf.Decay(T, 1.5, **options)


@pytest.mark.parametrize("factor", ["none", "spline", "other"])
def test_an_infinite_range_with_a_resolution_for_each_event(factor):
    t = fg.Observable("t", -np.inf, np.inf)
    decay = pdf.Decay(t, P("tau", 1.5), ERROR, sides="both", **MIXING)
    others = {"none": [], "spline": [pdf.Spline(t, KNOTS, HEIGHTS)], "other": [1 / (1 + t * t)]}[factor]
    model, (times, areas) = pdf.Product([decay, *others]), rule([-70, -30, -15, -8, -4, *KNOTS, 10, 15, 30, 70])
    expected = smeared(times, "both", [(1, 0, 0.4)], **MIXING)
    expected *= {"none": 1, "spline": acceptance(times), "other": 1 / (1 + times**2)}[factor]
    assert_allclose(model.pdf({"t": times, "error": 0.4}), expected / (expected @ areas), rtol=1e-7)
    drawn = model.sample(3000, seed=1, given={"error": [0.4]})["t"]
    assert (
        stats.binomtest(int((drawn > 1).sum()), 3000, (expected * areas)[times > 1].sum() / (expected @ areas)).pvalue
        > 1e-3
    )


def test_joint_in_the_tag_on_an_infinite_range():
    t = fg.Observable("t", 0, np.inf)
    model = pdf.Decay([t, TAG], 1.5, delta_m=0.5, cos=TAG)
    mixed = 0.75**2 / (2 * (1 + 0.75**2))
    assert model.integrate([0, -1], [np.inf, -1]) == pytest.approx(mixed)
    assert stats.binomtest(int((model.sample(5000, seed=1)["q"] < 0).sum()), 5000, mixed).pvalue > 1e-3
