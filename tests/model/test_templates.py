"""Histograms, kernel estimates and morphing, against SciPy, direct sums and heights stored from RooFit."""

import json
import pickle
import time
from pathlib import Path

import boost_histogram as bh
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, special, stats

import fitgraph as fg
from fitgraph import Observable, Parameter, pdf

X, Y, Z = Observable("x", 0, 10), Observable("y", -3, 3), Observable("z", 0, 1)
TAG = Observable.discrete("tag", ["B", "anti-B"])
SHIFT, SCALE, MASS = Parameter("d", 0.23, -1, 1), Parameter("s", 1.1, 0.5, 2), Parameter("m", 5.3, 2, 8)
ROOFIT = json.loads(Path(__file__).with_name("roofit_templates.json").read_text())
EVENTS = {name: np.array(each) for name, each in ROOFIT["events"].items()}
COUNTS = np.array(ROOFIT["counts"])
EDGES = [np.array([0, 1, 4, 5, 8, 10.0]), np.array([-3, -1, 0, 0.5, 3])]
HEIGHTS = COUNTS / np.outer(*map(np.diff, EDGES))
CENTRES = [(each[1:] + each[:-1]) / 2 for each in EDGES]
PEAK = 1 + 300 * stats.norm.pdf(np.arange(20) / 2 + 0.25, 5, 1), np.linspace(0, 10, 21)
SKEWED = {4: (4, 0.8, 1.2), 5: (5, 1.2, 0.7), 6: (6.5, 0.9, 1.4)}


def scattered(count, seed=0):
    generator = np.random.default_rng(seed)
    return {x.name: generator.uniform(x.low, x.high, count) for x in (X, Y, Z)}


def rule(low, high, corners=(), panels=20):
    """Gauss-Legendre points and weights."""
    edges = np.union1d(np.linspace(low, high, panels + 1), np.clip(corners, low, high))
    nodes, weights = np.polynomial.legendre.leggauss(8)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def bilinear(x, y):
    held = [np.clip(each, *centres[[0, -1]]) for each, centres in zip((x, y), CENTRES, strict=True)]
    return interpolate.RegularGridInterpolator(CENTRES, HEIGHTS)(tuple(held))


def skewed(method="horizontal"):
    return pdf.Morphing(
        MASS, {value: pdf.BifurcatedGaussian(X, *each) for value, each in SKEWED.items()}, method=method
    )


def assert_derivatives(loss, at):
    """Of the first and second order, against differences."""
    at, steps = np.array(at, float), 1e-6 * np.eye(len(at))
    assert_allclose(loss.grad(at), [(loss(at + h) - loss(at - h)) / 2e-6 for h in steps], rtol=1e-5, atol=1e-5)
    slopes = [(loss.grad(at + h) - loss.grad(at - h)) / 2e-6 for h in steps]
    assert_allclose(loss.hessian(at), slopes, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "build", "tolerance"),
    [
        ("histogram", lambda: pdf.Histogram(X, COUNTS[:, 0], np.linspace(0, 10, 6), order=1), 1e-12),
        (
            "histogram of two",
            lambda: pdf.Histogram([X, Y], COUNTS, [np.linspace(0, 10, 6), np.linspace(-3, 3, 5)], order=1),
            1e-12,
        ),
        ("horizontal", skewed, 1e-6),
        ("vertical", lambda: skewed("vertical"), 1e-12),
    ],
)
def test_density_agrees_with_roofit(name, build, tolerance):
    assert_allclose(build().pdf(ROOFIT["points"]), ROOFIT["heights"][name], rtol=tolerance)


@pytest.mark.parametrize(
    ("name", "x", "options", "tolerance"),
    [
        # RooKeysPdf misplaces a kernel that does not reach the low end, by up to a step of its table.
        ("keys", X, {}, 1e-2),
        ("mirrored keys", X, {"mirror": "both"}, 1e-2),
        ("wide keys", X, {"rho": 4}, 1e-6),
        ("wide mirrored keys", X, {"rho": 6, "mirror": "low"}, 1e-6),
        ("keys of two", [X, Y], {}, 1e-6),
        ("fixed keys of two", [X, Y], {"adaptive": False}, 1e-6),
    ],
)
def test_kernels_agree_with_roofit_up_to_their_norm(name, x, options, tolerance):
    ours = pdf.KernelDensity(x, EVENTS, **{"adaptive": True} | options).pdf(ROOFIT["points"])
    theirs = np.array(ROOFIT["heights"][name])
    assert_allclose(ours / ours.max(), theirs / theirs.max(), rtol=0, atol=tolerance)


def test_histogram_from_each_kind_of_input():
    axes = bh.axis.Variable(EDGES[1], metadata="y"), bh.axis.Variable(EDGES[0], metadata="x")
    for axis in axes:
        axis.name = axis.metadata
    rows, points = np.column_stack(list(EVENTS.values())), scattered(50)
    counts = np.histogramdd(rows, EDGES)[0]
    bins = [np.searchsorted(edges, points[name]) - 1 for name, edges in zip("xy", EDGES, strict=True)]
    expected = (counts / np.outer(*map(np.diff, EDGES)))[*bins] / counts.sum()
    for given in (
        [counts.tolist(), EDGES],
        [counts.T, {"y": EDGES[1], "x": EDGES[0]}],
        [np.histogramdd(rows, EDGES)],
        [np.histogram2d(*rows.T, EDGES)],
        [bh.Histogram(*axes).fill(*rows.T[::-1])],
    ):
        assert_allclose(pdf.Histogram([X, Y], *given).pdf(points), expected, rtol=1e-13)


def test_histogram_of_five_observables_integrates_and_samples():
    xs, counts = [Observable(name, 0, 4) for name in "abcde"], np.random.default_rng(0).uniform(0, 1, [4] * 5) ** 4
    model = pdf.Histogram(xs, counts, [np.arange(5)] * 5)
    inside = (counts[1:3, :, :, :, 0].sum() / 2) / counts.sum()
    assert model.integrate([1, 0, 0, 0, 0.5], [3, 4, 4, 4, 1]) == pytest.approx(inside, rel=1e-13)
    drawn = np.histogramdd(list(model.sample(20_000, seed=1).values()), [np.arange(5)] * 5)[0].sum(axis=(1, 2))
    assert stats.chisquare(drawn.ravel(), counts.sum(axis=(1, 2)).ravel() * (20_000 / counts.sum())).pvalue > 1e-3


def test_histogram_with_a_discrete_axis():
    filled = bh.Histogram(bh.axis.Variable(EDGES[0]), bh.axis.StrCategory(["anti-B", "B"]))
    filled[...] = COUNTS[:, 1::-1]
    total = COUNTS[:, :2].sum()
    for model in pdf.Histogram([X, TAG], filled), pdf.Histogram([X, TAG], COUNTS[:, :2], [EDGES[0], None]):
        assert_allclose(model.pdf({"x": 2.0, "tag": ["B", "anti-B"]}), COUNTS[1, :2] / 3 / total)
        assert model.integrate([0, 1], [4, 1]) == pytest.approx(COUNTS[:2, 1].sum() / total)
    assert np.mean(model.sample(4000, seed=1)["tag"] == "B") == pytest.approx(COUNTS[:, 0].sum() / total, abs=0.03)
    assert_allclose(pdf.Histogram(TAG, [1, 3]).pdf(["B", "anti-B"]), [0.25, 0.75])


def test_moved_histogram_of_two_observables():
    model = pdf.Histogram([X, Y], COUNTS, EDGES, order=1, shift={"x": SHIFT}, scale={Y: SCALE}, about={"y": 1})

    def area(low, high):
        (x, u), (y, v) = rule(low[0], high[0], CENTRES[0] + 0.23), rule(low[1], high[1], 1 + 1.1 * (CENTRES[1] - 1))
        return u @ bilinear(x[:, None] - 0.23, 1 + (y - 1) / 1.1) @ v

    points, norm = scattered(200), area([0, -3], [10, 3])
    assert_allclose(model.pdf(points), bilinear(points["x"] - 0.23, 1 + (points["y"] - 1) / 1.1) / norm, rtol=1e-12)
    assert model.integrate([0.1, -2], [6.2, 2.9]) == pytest.approx(area([0.1, -2], [6.2, 2.9]) / norm, rel=1e-12)
    assert_derivatives(fg.NLL(model, points, ranges={"x": [(0, 3), (6, 10)]}), [0.23, 1.1])
    edges = [np.linspace(0, 10, 4), np.linspace(-3, 3, 3)]
    shares = np.array([[area([a, c], [a + 10 / 3, c + 3]) for c in (-3, 0)] for a in edges[0][:-1]]) / norm
    result = fg.fit(fg.BinnedNLL(model, 1e7 * shares, edges), start={"d": 0, "s": 1})
    assert result.valid
    assert dict(result.values) == pytest.approx({"d": 0.23, "s": 1.1}, abs=1e-4)
    drawn = np.histogram2d(*model.sample(20_000, seed=1).values(), edges)[0]
    assert stats.chisquare(drawn.ravel(), 20_000 * shares.ravel()).pvalue > 1e-3


def test_plotted_marginal_of_a_table():
    model = pdf.Histogram([X, Y], COUNTS, EDGES, order=1, shift={"x": SHIFT})
    points = scattered(300)
    result = fg.fit(fg.NLL(model, points, ranges={"y": (-1, 2)}))
    d, at = result.values["d"], np.array([0.1, 3.3, 9])
    (x, u), (y, v) = rule(0, 10, CENTRES[0] + d), rule(-1, 2, CENTRES[1])
    count = np.sum((points["y"] > -1) & (points["y"] < 2))
    expected = count * bilinear(at[:, None] - d, y) @ v / (u @ bilinear(x[:, None] - d, y) @ v)
    assert_allclose(result.band(at, observable="x").value, expected, rtol=1e-10)


def test_histogram_with_parameters_as_counts():
    model = pdf.Histogram(
        [X, Y], [[100, Parameter("a", 50, 0)], [Parameter("b", 50, 0), Parameter("c", 50, 0)]], [[0, 4, 10], [-3, 0, 3]]
    )
    result = fg.fit(fg.BinnedNLL(model, [[100, 200], [300, 400]], [[0, 4, 10], [-3, 0, 3]]))
    assert dict(result.values) == pytest.approx({"a": 200, "b": 300, "c": 400}, rel=1e-3)


def test_efficiency_map_with_uneven_bins():
    efficiency = pdf.Histogram([X, Y], COUNTS / 20, EDGES, density=True)
    model = pdf.Product([pdf.Gaussian(X, 4, 2), pdf.Gaussian(Y, 0, 1), efficiency])
    norm = np.diff(stats.norm.cdf(EDGES[0], 4, 2)) @ COUNTS @ np.diff(stats.norm.cdf(EDGES[1]))
    expected = stats.norm.pdf(2, 4, 2) * stats.norm.pdf(0.2) * COUNTS[1, 2] / norm
    assert model.pdf({"x": 2, "y": 0.2}) == pytest.approx(expected, rel=1e-9)


def direct_sum(at, points, shares, widths):
    return (stats.norm.pdf(at[:, None], points, widths).prod(axis=-1)) @ shares


def reference_kernels(observables, points, weights, adaptive, mirrored):
    """The places, shares and widths, by the formulas of RooKeysPdf and RooNDKeysPdf."""
    d, shares, images = len(observables), weights / weights.sum(), points
    for axis, x in enumerate(observables) if mirrored else ():
        flipped = [np.where(np.arange(d) == axis, 2 * end - images, images) for end in (x.low, x.high)]
        images = np.concatenate([images, *flipped])
    copies, covariance = len(images) // len(points), np.atleast_2d(np.cov(points.T, aweights=weights, ddof=0))
    count = (copies if d == 1 else 1) / (shares @ shares)
    widths, shares = np.sqrt(np.diag(covariance)) * (4 / (d + 2) / count) ** (1 / (d + 4)), np.tile(shares, copies)
    if adaptive and d == 1:
        pilot = direct_sum(images, images, shares / copies, widths)[:, None]
        widths = widths * np.maximum((12 * np.sqrt(covariance) * pilot) ** -0.5, np.sqrt(2) / 10)
    elif adaptive:
        pilot = np.tile(direct_sum(points, images, shares, widths), copies)[:, None]
        widths = widths * pilot ** (-0.5 / d) / np.sqrt(12 * np.linalg.det(covariance) ** (0.5 / d))
    return images, shares, widths


@pytest.mark.parametrize(
    ("observables", "adaptive", "mirrored", "tolerance"),
    [
        ([X], True, False, 1e-8),
        ([X], True, True, 1e-8),
        ([X, Y], False, False, 1e-6),
        ([X, Y], True, True, 1e-6),
        ([X, Y, Z], True, False, 2e-3),
    ],
)
def test_kernels_against_the_direct_sum(observables, adaptive, mirrored, tolerance):
    events = {name: each / 2 for name, each in scattered(150).items()} | {"x": np.linspace(0.1, 3, 150) ** 2}
    weights, names = np.random.default_rng(1).uniform(0.2, 3, 150), [x.name for x in observables]
    model = pdf.KernelDensity(
        observables, events, weights=weights, adaptive=adaptive, mirror="both" if mirrored else None
    )
    points = np.column_stack([events[name] for name in names])
    images, shares, widths = reference_kernels(observables, points, weights, adaptive, mirrored)

    def area(low, high):
        return (special.ndtr((high - images) / widths) - special.ndtr((low - images) / widths)).prod(axis=1) @ shares

    low, high = np.array([(x.low, x.high) for x in observables]).T
    at = np.concatenate([points, np.column_stack([scattered(300, 2)[name] for name in names]), [low, high]])
    expected = direct_sum(at, images, shares, widths) / area(low, high)
    heights = model.pdf(dict(zip(names, at.T, strict=True)))
    assert_allclose(heights, expected, rtol=0, atol=tolerance * expected.max())
    assert heights.min() >= 0
    box = 0.9 * low + 0.1 * high, 0.4 * low + 0.6 * high
    assert model.integrate(*box) == pytest.approx(area(*box) / area(low, high), rel=tolerance)


def test_many_kernels_build_in_seconds():
    generator, start = np.random.default_rng(0), time.process_time()
    events = {"x": generator.normal(5, 1, 100_000), "y": generator.normal(0, 1, 100_000)}
    model = pdf.KernelDensity([X, Y], events, adaptive=True)
    assert time.process_time() - start < 30
    assert model.integrate([4, -3], [6, 3]) == pytest.approx(0.6827, abs=0.005)


def test_negative_weights_give_finite_widths():
    weights = np.where(abs(EVENTS["x"] - 4) > 2.5, -0.2, 1)
    model = pdf.KernelDensity(X, EVENTS, weights=weights, adaptive=True)
    assert model.integrate(0, 10) == pytest.approx(1)
    assert 0.1 < model.pdf(4.0) < 0.6


@pytest.mark.parametrize("in_custom", [False, True])
@pytest.mark.parametrize("kind", ["histogram", "kernels"])
def test_shift_and_scale(kind, in_custom):
    if kind == "histogram":
        centres = PEAK[1][1:] - 0.25
        build, shape = lambda **k: pdf.Histogram(X, PEAK, order=1, **k), lambda u: np.interp(u, centres, PEAK[0])
    else:
        centres, build = np.array([0, 10]), lambda **k: pdf.KernelDensity(X, EVENTS, 1.2, **k)
        shape = lambda u: stats.norm.pdf(np.clip(u, 0, 10)[:, None], EVENTS["x"], 1.2).sum(axis=1)  # noqa: E731
    template = build()
    if in_custom:
        model = pdf.Custom(X, lambda x, d, s: template.shape(4 + (x - d - 4) / s), d=SHIFT, s=SCALE)
    else:
        model = build(shift=SHIFT, scale=SCALE, about=4)
    at, (x, weights) = np.linspace(0, 10, 41), rule(0, 10, 4.23 + 0.8 * (centres - 4))
    expected = shape(4 + (at - 4.23) / 0.8) / (weights @ shape(4 + (x - 4.23) / 0.8))
    assert_allclose(model.pdf(at, {"s": 0.8}), expected, rtol=1e-8)
    loss = fg.NLL(model, model.sample(3000, seed=1))
    assert_derivatives(loss, [0.2, 0.9])
    result = fg.fit(loss, start={"d": 0, "s": 1})
    assert result.valid
    assert abs(result.values["d"] - 0.23) < 3 * result.errors["d"] < 0.2


def test_shift_that_differs_by_event():
    model, centres = pdf.Histogram(X, PEAK, order=1, shift=SHIFT * Y), PEAK[1][1:] - 0.25
    x, weights = rule(0, 10, centres + 0.46)
    expected = np.interp(5 - 0.46, centres, PEAK[0]) / (weights @ np.interp(x - 0.46, centres, PEAK[0]))
    assert model.pdf({"x": 5, "y": 2}) == pytest.approx(expected, rel=1e-12)
    assert_derivatives(fg.NLL(model, scattered(50)), [0.2])


def test_smeared_and_shifted_steps():
    model = pdf.Histogram(X, COUNTS[:, 0], EDGES[0], shift=SHIFT, smear=Parameter("sigma", 0.4, 0.1, 1))

    def shape(x):
        return -np.diff(special.ndtr((x[:, None] - 0.23 - [-np.inf, *EDGES[0][1:-1], np.inf]) / 0.4)) @ (
            COUNTS[:, 0] / np.diff(EDGES[0])
        )

    at, (x, weights) = np.linspace(0, 10, 41), rule(0, 10)
    assert_allclose(pickle.loads(pickle.dumps(model)).pdf(at), shape(at) / (weights @ shape(x)), rtol=2e-6)


def test_a_step_at_the_end_of_a_shifted_histogram_makes_the_fit_invalid():
    inner = pdf.Histogram(X, [3, 5, 3], [3, 4, 6, 7], order=1, shift=SHIFT)
    model = pdf.Sum([inner, pdf.Uniform(X)], fractions=[0.5])
    result = model.fit(model.sample(500, seed=1))
    assert not result.valid
    assert "has a step that moves with" in " ".join(result.problems)


def moment_morph(shapes, value, at, corners=()):
    """From two unnormalised shapes, at 0 and 1. `corners` has those of each."""
    moments = []
    for shape, own in zip(shapes, corners, strict=True):
        x, weights = rule(0, 10, own)
        mean = np.average(x, weights=weights * shape(x))
        moments.append((mean, np.sqrt(np.average((x - mean) ** 2, weights=weights * shape(x)))))
    mean, sigma = np.array([1 - value, value]) @ moments
    total, share = 0, np.clip(value, 0, 1)
    for weight, shape, own, (m, s) in zip([1 - share, share], shapes, corners, moments, strict=True):
        x, weights = rule(0, 10, mean + (np.array(own) - m) * sigma / s)
        total += weight * shape(m + (at - mean) * s / sigma) / (weights @ shape(m + (x - mean) * s / sigma))
    return total


@pytest.mark.parametrize("value", [-0.2, 0, 0.3, 1, 1.3])
def test_morphing_of_a_histogram_and_a_formula(value):
    centres, at = PEAK[1][1:] - 0.25, np.linspace(0, 10, 41)
    model = pdf.Morphing(MASS - 5, {1: pdf.StudentT(X, 6, 0.7, 4), 0: pdf.Histogram(X, PEAK, order=1)})
    shapes = [lambda x: np.interp(x, centres, PEAK[0]), stats.t(4, 6, 0.7).pdf]
    assert_allclose(model.pdf(at, {"m": 5 + value}), moment_morph(shapes, value, at, [centres, []]), rtol=1e-8)


def test_morphing_of_two_observables():
    """Of products, and with one shape in y, it is the product of the morphing in x and that shape."""
    edges, along_y, at = [PEAK[1], EDGES[1]], COUNTS[0], scattered(50)
    lines = {5: PEAK[0], 6: np.roll(PEAK[0], 3) ** 1.5}
    both = pdf.Morphing(
        MASS, {v: pdf.Histogram([X, Y], np.outer(c, along_y), edges, order=1) for v, c in lines.items()}
    )
    shapes = [lambda x, c=c: np.interp(x, PEAK[1][1:] - 0.25, c) for c in lines.values()]
    in_x = moment_morph(shapes, 0.3, at["x"], [PEAK[1][1:] - 0.25] * 2)
    assert_allclose(both.pdf(at), in_x * pdf.Histogram(Y, along_y, edges[1], order=1).pdf(at), rtol=1e-8)


def test_morphing_of_templates_with_parameters():
    model = pdf.Morphing(MASS, {4: pdf.Gaussian(X, 4, 0.5 * SCALE), 6: pdf.Gaussian(X, 6, 0.3)})
    assert model.pdf(5.5) == pytest.approx(stats.norm.pdf(5.5, 5.3, 0.35 * 0.55 + 0.65 * 0.3), rel=1e-8)
    assert_derivatives(fg.NLL(model, model.sample(100, seed=1)), [5.2, 1.0])


def test_toys_of_a_morphing_at_the_value_of_a_template():
    model = pdf.Morphing(MASS, {v: pdf.Histogram(X, np.roll(PEAK[0], v * 2 - 10), PEAK[1], order=1) for v in (4, 5, 6)})
    study = fg.toys(fg.NLL(model, model.sample(400, seed=1)), 12, seed=1, values={"m": 5})
    assert np.mean(study.valid) == 1
    assert np.std((study.values["m"] - 5) / study.errors["m"]) == pytest.approx(1, abs=0.5)


def test_a_minimum_on_the_value_of_a_template():
    """Both neighbours are wider than the events, so the loss rises in a cusp."""
    sigmas = {4: 2, 5: 1, 6: 1.5}
    model = pdf.Morphing(MASS, {value: pdf.Gaussian(X, 5, sigma) for value, sigma in sigmas.items()}, method="vertical")
    result = model.fit(stats.norm.ppf((np.arange(500) + 0.5) / 500, 5, 0.97))
    assert result.valid
    assert abs(result.values["m"] - 5) < 0.2 * result.errors["m"] < 0.02


SAVED = {
    "plain": lambda: pdf.Histogram([X, Y], COUNTS, EDGES),
    "moved": lambda: pdf.Histogram([X, Y], COUNTS, EDGES, order=1, density=True, shift={"y": SHIFT}),
    "tagged": lambda: pdf.Histogram([X, TAG], [[1, SCALE], [3, 4]], [[0, 4, 10], None]),
    "scaled": lambda: pdf.Histogram(X, PEAK, order=1, scale=SCALE, about=4),
    "smeared": lambda: pdf.Histogram(X, PEAK, smear=0.4),
    "kernels": lambda: pdf.KernelDensity(X, EVENTS, adaptive=True, shift=SHIFT),
    "morphing": skewed,
}


@pytest.mark.filterwarnings("ignore::fitgraph.FitgraphWarning")
@pytest.mark.parametrize("name", SAVED)
def test_saved_and_pickled(name, tmp_path):
    model, at = SAVED[name](), scattered(20) | {"tag": ["B", "anti-B"] * 10}
    fg.save(model, tmp_path / "model.json")
    assert_allclose(fg.load(tmp_path / "model.json").pdf().pdf(at), model.pdf(at), rtol=1e-8)
    assert_allclose(pickle.loads(pickle.dumps(model)).pdf(at), model.pdf(at), rtol=1e-13)


@pytest.mark.parametrize(
    "build",
    [
        lambda: pdf.KernelDensity([X, Y], EVENTS),
        lambda: pdf.KernelDensity(X, EVENTS, smear=0.3),
        lambda: pdf.Morphing(MASS, {4: pdf.KernelDensity(X, EVENTS), 6: pdf.Gaussian(X, 6, 1)}),
    ],
)
def test_what_hs3_cannot_hold_is_refused(build, tmp_path):
    with pytest.raises(fg.InputError, match="HS3 cannot hold"):
        fg.save(build(), tmp_path / "model.json")


STEPS = pdf.Histogram(X, PEAK)


def fitted_in_custom(function):
    return pdf.Custom(X, lambda x, d: function(STEPS, x - d), d=SHIFT).fit([4.0, 5.0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pdf.Histogram(X, PEAK, shift=SHIFT), r"steps of 'histogram' would move with 'd'.*order=1"),
        (lambda: fitted_in_custom(lambda template, u: template.shape(u)), "order=1"),
        (lambda: fitted_in_custom(lambda template, u: template.pdf(u)), r"write \.shape\(x\)"),
        (lambda: pdf.Histogram([X, Y], [[1, 2]], [[2, 4], [-3, 0, 3]], order=1, shift=[SHIFT, None]), "ends inside"),
        (lambda: pdf.Custom(X, lambda x, d: STEPS.shape(x - d), d=SHIFT).pdf(1), "order=1"),
        (lambda: pdf.Histogram(X, PEAK, order=2), "must be 0 or 1"),
        (lambda: pdf.Histogram(X, PEAK, scale=2), "together with about="),
        (lambda: pdf.Histogram(X, PEAK, scale=-2, about=1), "must be positive"),
        (lambda: pdf.Histogram(X, PEAK, order=1, shift=X), "cannot depend on 'x'"),
        (lambda: pdf.Histogram(X, PEAK, smear=1).shape(X), "is smeared"),
        (lambda: pdf.Convolution(pdf.Histogram(X, PEAK, smear=1), pdf.Gaussian(X, 0, 1)).pdf(1), "holds a convolution"),
        (lambda: pdf.Histogram([X, Y], COUNTS.T, EDGES), "in 'x', but has 6 edges and 4 counts"),
        (lambda: pdf.Histogram([X, Y], PEAK), "2 axes, not 1"),
        (lambda: pdf.Histogram([X, Y], COUNTS.ravel(), EDGES), "a dimension for each observable"),
        (lambda: pdf.Histogram([X, Y], COUNTS, EDGES, shift=0.1), "an entry for each of x, y"),
        (lambda: pdf.Histogram([X, Y], COUNTS, EDGES, shift={"z": 0.1}), "no observable named 'z'"),
        (lambda: pdf.Histogram([X, Y], COUNTS, EDGES, smear=0.1), "of one observable"),
        (lambda: pdf.Histogram([X, Y], COUNTS, EDGES).shape(X), r"shape\(x, y\)"),
        (lambda: pdf.Histogram([X, TAG], COUNTS[:, :2], [EDGES[0], None], shift={"tag": 1}), "'tag' is discrete"),
        (lambda: pdf.KernelDensity([X, Y], EVENTS, [1e-3, 1e-3]), "the limit is 20,000,000"),
        (lambda: pdf.KernelDensity([X, Y], EVENTS, 0.3), "an entry for each of x, y"),
        (lambda: pdf.KernelDensity([X, Y, Z, Observable("w", 0, 1)], EVENTS), "up to three"),
        (lambda: pdf.KernelDensity([X, TAG], EVENTS), "'tag' is discrete"),
        (lambda: pdf.KernelDensity([X, Y], {"x": [1, 2, 3], "y": [0, 1, 2]}, adaptive=True), "no spread in some"),
        (lambda: pdf.KernelDensity(X, EVENTS, rho=0), "'rho' of KernelDensity must be positive"),
        (lambda: pdf.Morphing(MASS, [pdf.Uniform(X)]), "dict from values to densities"),
        (lambda: pdf.Morphing(MASS, {1: pdf.Uniform(X)}), "at least two"),
        (lambda: pdf.Morphing(MASS, {1: pdf.Uniform(X), 2: pdf.Uniform(Y)}), "that at 1 lacks 'y'"),
        (lambda: pdf.Morphing(Y, {1: pdf.Uniform(X), 2: pdf.Uniform(X)}), "cannot depend on the observable 'y'"),
        (lambda: pdf.Morphing(MASS, {1: pdf.Uniform(X), 2: pdf.Histogram(X, PEAK)}), "order=1"),
        (lambda: pdf.Morphing(MASS, {1: pdf.Uniform(X), 2: pdf.Sum([pdf.Uniform(X)], yields=[3])}), "no yields"),
        (lambda: pdf.Morphing(MASS, {1: pdf.Uniform(X), 2: pdf.Gaussian(X, Y, 1)}).pdf(1), "is conditional"),
        (lambda: skewed("linear"), "'horizontal' or 'vertical'"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(fg.FitgraphError, match=message):
        build()
