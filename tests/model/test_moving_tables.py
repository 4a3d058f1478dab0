"""Tables whose knots move with parameters, against likelihoods integrated knot by knot in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tracing_checks import finite_differences

import fitgraph as fg
from fitgraph.graph.node import toposort
from fitgraph.likelihood.compiled import derivatives

X = fg.Observable("x", 0, 10)
RNG = np.random.default_rng(3)
DATA = np.concatenate([RNG.normal(5.2, 0.8, 300), RNG.uniform(0, 10, 200)])
EDGES = np.linspace(0, 10, 14)
AT = np.array([0.1234, 1.0567])


def table(count):
    grid = np.linspace(0, 10, count)
    return grid, 1 + 0.1 * grid + 9 * np.exp(-0.5 * (grid - 5) ** 2)


def forms(count):
    """Each shape, and the places of its knots."""
    grid, heights = table(count)
    steps, whole = np.append(heights, 2.0), np.arange(count)
    return {
        "shifted": (lambda x, d, s: np.interp(x - d, grid, heights) + s, lambda d, s: grid + d),
        "scaled": (lambda x, d, s: np.interp((x - d) / s, grid, heights), lambda d, s: grid * s + d),
        "moved knots": (lambda x, d, s: np.interp(x, grid * s + d, heights), lambda d, s: grid * s + d),
        "curved": (
            lambda x, d, s: np.interp(s * x * x / 9 + d, grid, heights),
            lambda d, s: 3 * abs((grid - d) / s) ** 0.5,
        ),
        "folded": (
            lambda x, d, s: np.interp(abs(x - 5 - d) * s, grid, heights),
            lambda d, s: 5 + d + np.append(-grid, grid) / s,
        ),
        "two tables": (
            lambda x, d, s: np.interp(x - d, grid, heights) * np.interp(x / s, grid, heights[::-1]),
            lambda d, s: np.append(grid + d, grid * s),
        ),
        "searchsorted": (lambda x, d, s: np.take(steps, np.searchsorted(grid, (x - d) / s)), lambda d, s: grid * s + d),
        "digitize": (lambda x, d, s: np.take(steps, np.digitize(x * s - d, whole[::-1])), lambda d, s: (whole + d) / s),
    }  # fmt: skip


def areas(shape, knots, values, edges):
    cuts = np.union1d(edges, np.clip(knots(*values), 0, 10))
    nodes, weights = np.polynomial.legendre.leggauss(4)
    half = np.diff(cuts) / 2
    pieces = half * (shape(cuts[:-1, None] + half[:, None] * (nodes + 1), *values) @ weights)
    return np.add.reduceat(pieces, np.searchsorted(cuts, edges[:-1]))


def unbinned(shape, knots, data=DATA):
    return lambda v: -np.log(shape(data, *v) / areas(shape, knots, v, np.array([0.0, 10.0]))).sum()


def density(shape, fixed_scale=False):
    scale = 1.0 if fixed_scale else fg.Parameter("s", 1.0, 0.5, 2)
    return fg.pdf.Custom(X, shape, d=fg.Parameter("d", 0.0, -1, 1), s=scale)


def assert_derivatives(loss, twin):
    slopes = finite_differences(twin, AT, 1e-5)
    assert_allclose(loss.grad(AT), slopes, rtol=1e-6, atol=1e-6)
    curvature = finite_differences(lambda v: finite_differences(twin, v, 2e-5), AT, 2e-5)
    assert_allclose(loss.hessian(AT), curvature, atol=1e-4 * abs(curvature).max() + 5e-3)


@pytest.mark.parametrize("form", forms(2))
def test_unbinned_value_and_derivatives(form):
    shape, knots = forms(60)[form]
    data = DATA[::50]
    loss, twin = fg.NLL(density(shape), data), unbinned(shape, knots, data)
    for values in AT, np.array([-0.7, 0.8]), np.array([0.0, 1.0]):
        assert loss(values) == pytest.approx(twin(values), abs=1e-8)
    assert_derivatives(loss, twin)


@pytest.mark.parametrize("form", ["scaled", "moved knots", "searchsorted"])
def test_binned_value_and_derivatives(form):
    shape, knots = forms(60)[form]
    counts, _ = np.histogram(DATA, EDGES)

    def twin(values):
        each = areas(shape, knots, values, EDGES)
        return -counts @ np.log(each / each.sum())

    loss, other = fg.BinnedNLL(density(shape), counts, EDGES), np.array([-0.3, 0.9])
    assert (loss(AT) - loss(other)) / (2 * loss.errordef) == pytest.approx(twin(AT) - twin(other), abs=1e-6)
    assert_derivatives(loss, lambda values: 2 * loss.errordef * twin(values))


@pytest.mark.parametrize(("form", "count"), [("scaled", 30), ("scaled", 1000), ("moved knots", 100)])
def test_a_fit_finds_the_minimum_and_width_of_a_scan(form, count):
    shape, knots = forms(count)[form]
    result, twin = fg.fit(fg.NLL(density(shape, fixed_scale=True), DATA)), unbinned(shape, knots)
    shifts = np.linspace(-0.1, 0.5, 601)
    scan = np.array([twin([d, 1.0]) for d in shifts])
    assert result.valid
    assert twin([result.values["d"], 1.0]) < scan.min() + 0.01
    assert result.errors["d"] == pytest.approx(np.ptp(shifts[scan < scan.min() + 0.5]) / 2, rel=0.1)


@pytest.mark.parametrize("form", ["searchsorted", "digitize"])
def test_steps_that_move_past_events_make_a_fit_invalid(form):
    result = fg.fit(fg.NLL(density(forms(300)[form][0]), DATA))
    assert not result.valid
    assert any("step that moves" in problem for problem in result.problems)


def test_a_table_that_falls_to_zero_has_no_step():
    grid = np.linspace(2, 8, 11)
    heights = np.pad(np.exp(-0.5 * (grid[1:-1] - 5) ** 2), 1)
    peak = fg.pdf.Custom(X, lambda x, d: np.interp(x - d, grid, heights), d=fg.Parameter("d", 0.0, -1, 1))
    model = fg.pdf.Sum([peak, fg.pdf.Uniform(X)], yields=[fg.Parameter(name, 250, 0) for name in "ab"])
    result = model.fit(DATA)
    assert result.valid
    assert abs(result.values["d"] - 0.2) < 3 * result.errors["d"]


def test_knots_add_only_steps_of_the_search_and_a_fit_builds_one_graph(monkeypatch):
    graphs, programs = [], derivatives.Programs
    monkeypatch.setattr(derivatives, "Programs", lambda graph, device: graphs.append(graph) or programs(graph, device))
    for count in 17, 31, 999:
        assert fg.fit(fg.NLL(density(forms(count)["shifted"][0], fixed_scale=True), DATA)).valid
    few, more, many = (len(toposort(graph.outputs)) for graph in graphs)
    assert abs(more - few) <= 4
    assert many < 1.5 * few


@pytest.mark.parametrize("form", ["scaled", "searchsorted"])
def test_a_convolution_follows_the_knots(form):
    smeared = fg.pdf.Convolution(density(forms(40)[form][0]), fg.pdf.Gaussian(X, 0, 0.3))
    loss = fg.NLL(smeared, DATA)
    assert_allclose(loss.grad(AT), finite_differences(loss, AT, 1e-3), rtol=1e-4)
    assert_allclose(loss.hessian(AT), finite_differences(loss.grad, AT, 1e-3), rtol=1e-3)
