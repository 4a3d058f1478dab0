"""Bounds, units, degeneracies, and results that say when they are wrong."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import fitgraph as fg
from fitgraph import Parameter
from fitgraph.codegen.runtime.kernels import counts

MINIMIZERS = ["newton", "minuit", "scipy"]


@pytest.mark.parametrize("minimizer", MINIMIZERS)
def test_minimum_on_a_bound(minimizer):
    result = fg.fit(fg.Loss(lambda x: (x - 3) ** 2, [Parameter("x", 1, 0, 2)]), minimizer=minimizer)
    assert result.valid and result.values["x"] == 2 and result.at_bound == ("x",)
    assert result.errors["x"] == pytest.approx(math.sqrt(0.5))


def test_error_on_a_bound_without_curvature_comes_from_the_profile():
    result = fg.fit(fg.Loss(lambda x, y: 2 * x + (y - x) ** 2, [Parameter("x", 1, 0, 5), Parameter("y", 3)]))
    assert result.valid and result.at_bound == ("x",)
    assert result.errors["x"] == pytest.approx(0.25, rel=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_boxed_quadratics_against_scipy(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(9, 8)) @ (np.eye(8) + 0.8), 4 * rng.normal(size=9)
    parameters = [Parameter(f"p{i}", rng.choice([-1, 0, 1]), -1, 1) for i in range(8)]
    result = fg.fit(fg.Loss(lambda *p: np.sum((matrix @ np.stack(p) - target) ** 2), parameters))
    assert result.valid
    assert_allclose(list(result.values.values()), optimize.lsq_linear(matrix, target, (-1, 1), "bvls").x, atol=1e-7)


@pytest.mark.parametrize("combined", [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: np.exp(a) / b])
def test_parameters_that_enter_only_together_are_named(combined):
    parameters = [Parameter("a", 1), Parameter("b", 0.5), Parameter("c", 0)]
    result = fg.fit(fg.Loss(lambda a, b, c: (combined(a, b) - 3) ** 2 + (c - 1) ** 2, parameters))
    assert not result.valid
    assert "'a' and 'b'" in result.problems[0] and "'c'" not in result.problems[0]
    assert math.isnan(result.errors["a"]) and result.errors["c"] == pytest.approx(math.sqrt(0.5))


def test_unused_parameter_is_named():
    result = fg.fit(fg.Loss(lambda a, b: (a - 1) ** 2, [Parameter("a", 0), Parameter("b", 0)]))
    assert not result.valid and "does not depend on 'b'" in result.problems[0]
    assert result.values["a"] == pytest.approx(1)


def test_start_on_a_saddle_or_maximum():
    result = fg.fit(fg.Loss(lambda x, y: (x**2 - 1) ** 2 + y**2, [Parameter("x", 0), Parameter("y", 0)]))
    assert result.valid and abs(result.values["x"]) == pytest.approx(1)


@pytest.mark.parametrize("function", [lambda x: x, lambda x: -(x**2), lambda x: -np.exp(x), lambda x: np.log(x)])
def test_loss_with_no_minimum_is_not_valid(function):
    assert not fg.fit(fg.Loss(function, [Parameter("x", 1)])).valid


def test_rosenbrock_with_many_parameters():
    def rosenbrock(*p):
        x = np.stack(p)
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    result = fg.fit(fg.Loss(rosenbrock, [Parameter(f"x{i}", 0) for i in range(30)], errordef=1))
    assert result.valid
    assert_allclose(list(result.values.values()), 1, atol=1e-7)
    assert_allclose(result.covariance, 2 * np.linalg.inv(optimize.rosen_hess(np.ones(30))), rtol=1e-4, atol=1e-12)


def peak_model(unit=1.0, events=1e6, off=1.0):
    x = fg.Observable("x", 5.0 * unit, 5.6 * unit)
    peak = fg.pdf.Gaussian(x, Parameter("mu", 5.28 * unit), Parameter("sigma", 0.02 * unit * off))
    yields = [Parameter("nsig", 0.4 * events * off), Parameter("nbkg", 0.6 * events / off)]
    return fg.pdf.Sum([peak, fg.pdf.Exponential(x, Parameter("slope", -2 / unit * off))], yields=yields)


def test_large_yields_beside_small_widths():
    data = peak_model().sample(1_000_000, seed=1)
    result = peak_model(off=1.25).fit(data)
    assert result.valid
    assert result.values["nsig"] + result.values["nbkg"] == pytest.approx(1e6, abs=0.01)
    assert abs(result.values["nsig"] - 4e5) < 4 * result.errors["nsig"]


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_path_does_not_depend_on_units(unit):
    data = peak_model().sample(3000, seed=2)
    plain, scaled = (peak_model(u, 3000, off=1.6).fit(data * u) for u in (1.0, unit))
    assert scaled.valid and scaled.evaluations == plain.evaluations
    assert scaled.values["sigma"] / unit == pytest.approx(plain.values["sigma"], rel=1e-8)
    assert scaled.errors["slope"] * unit == pytest.approx(plain.errors["slope"], rel=1e-6)


def test_start_fixed_and_bounds_override_and_change_nothing():
    a, b, c = Parameter("a", 0), Parameter("b", 1, fixed=True), Parameter("c", 0)
    loss = fg.Loss(lambda a, b, c: (a - b) ** 2 + (b - 4) ** 2 + (c**2 - 4) ** 2, [a, b, c])
    held = fg.fit(loss, start={"c": -1})
    assert held.values == pytest.approx({"a": 1, "b": 1, "c": -2}) and held.fixed == ("b",)
    assert held.errors["b"] == 0 and not held.covariance[1].any() and not held.correlation[1].any()
    assert fg.fit(loss, fixed={"b": 3, c: 0.5}).values == pytest.approx({"a": 3, "b": 3, "c": 0.5})
    assert fg.fit(loss, fixed={"b": False}, start={"c": 1}).values == pytest.approx({"a": 4, "b": 4, "c": 2})
    assert fg.fit(loss, bounds={"a": (None, 0.5)}).at_bound == ("a",)
    assert fg.fit(loss, fixed=["a", "c"]).fval == loss({}) == 26
    assert a.start == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": {"sigam": 1}}, "Did you mean 'sigma'"),
        ({"start": {"sigma": 7}}, r"start value of 'sigma' \(7\) is outside its bounds \[0, 5\]"),
        ({"bounds": {"sigma": (2, 3)}}, "outside its bounds"),
        ({"bounds": {"sigma": 2}}, r"must be \(lower, upper\)"),
        ({"fixed": {"sigma": math.nan}}, "is NaN"),
        ({"minimizer": "migrad"}, "'newton', 'minuit' and 'scipy'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fg.InputError, match=message):
        fg.fit(fg.Loss(lambda s: s**2, [Parameter("sigma", 1, 0, 5)]), **options)


def test_minos_of_a_poisson_count_and_at_a_bound():
    result = fg.fit(fg.Loss(lambda n: n - 4 * np.log(n), [Parameter("n", 1, 0, 7)]))
    ends = [optimize.brentq(lambda n: n - 4 - 4 * np.log(n / 4) - 0.5, *span) - 4 for span in [(0.1, 4), (4, 20)]]
    assert result.minos("n") == pytest.approx(ends, rel=1e-6)
    with pytest.warns(fg.FitgraphWarning, match="ends at 7"):
        assert result.minos("n", sigma=2)[1] == pytest.approx(3)


def test_rebuilding_a_model_compiles_once_and_keeps_nothing():
    import gc

    from fitgraph.graph import node

    def rebuild_and_fit(seed):
        x = fg.Observable("x", -5 - seed, 5)
        model = fg.pdf.Gaussian(x, Parameter("mean", seed * 1e-4), Parameter("sigma", 1.2, 0.1, 10))
        assert model.fit(np.random.default_rng(seed).normal(size=500 + seed % 7)).valid

    rebuild_and_fit(0)
    gc.collect()
    compilations, nodes = counts["compilations"], len(node._interned)
    for seed in range(1, 300):
        rebuild_and_fit(seed)
    gc.collect()
    assert counts["compilations"] == compilations
    assert len(node._interned) <= nodes


def test_a_flat_valley_that_ends_on_a_bound_is_not_valid():
    h = fg.histfactory
    samples = [
        h.Sample("s", [10], [h.NormFactor("mu")]),
        h.Sample("b", [50], [h.NormFactor("k"), h.NormSys("a", 0.9, 1.1)]),
    ]
    results = [fg.fit(fg.Workspace([h.Channel("c", [count], samples)]).nll()) for count in range(20, 420, 10)]
    assert any(result.at_bound for result in results)
    assert all(not result.valid and "combination" in result.problems[0] for result in results)
