"""Optima and roots of cycles do not depend on the units, and are refused where rounding hides them."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg

UNITS = [1e-30, 1e-9, 1.0, 1e7, 1e25]

# The objective and the constraint in (a, b), the constraint's limits, bounds on a, the start and the minimum.
PROBLEMS = {
    "bowl from zero": (lambda a, b: ((a - 2) ** 2 + a * b + (b + 1) ** 2, a), None, None, (0, 0), (10 / 3, -8 / 3)),
    "valley": (lambda a, b: (100 * (b - a * a) ** 2 + (1 - a) ** 2, a), None, None, (-1.2, 1), (1, 1)),
    "at zero": (lambda a, b: (np.cosh(a) - 1 + b * b + a * b, a), None, None, (1, -2), (0, 0)),
    "on a bound": (lambda a, b: (np.exp(a) + (b - a) ** 2, a), None, (0.5, 4), (3, 1), (0.5, 0.5)),
    "on a circle": (lambda a, b: (3 * a + 4 * b, a * a + b * b), (None, 25), None, (0, 0), (-3, -4)),
    "on a hyperbola": (lambda a, b: (a + 4 * b, a * b), (4, 4), (0.1, None), (1, 1), (4, 1)),
    "at a vertex": (lambda a, b: (-2 * a - b, a + b), (None, 5), (0, 3), (0, 0), (3, 2)),
    "from a saddle": (lambda a, b: ((a * a - 1) ** 2 + b * b, a), None, (0, 5), (0, 0), (1, 0)),
    "far start": (lambda a, b: (np.exp(a) - 2 * a + (b - 1) ** 2, a), None, None, (40, 0), (math.log(2), 1)),
    "narrow valley": (lambda a, b: (1e5 * (a - 2 * b) ** 2 + (a - 3) ** 2, a), None, None, (1, 1), (3, 1.5)),
    "cone": (lambda a, b: (np.hypot(a - 1, b - 2), a), None, None, (0, 0), (1, 2)),
    "unequal terms": (lambda a, b: ((a - 1) ** 2 + 1e-14 * (b - 3) ** 2, a), None, None, (5, 9), (1, 3)),
}


def times(limits, unit):
    return [None if limit is None else limit * unit for limit in limits or (None, None)]


@pytest.mark.parametrize("name", PROBLEMS)
def test_an_optimum_in_any_units(name):
    function, limits, bounds, start, expected = PROBLEMS[name]

    @fg.outputs("cost", "load")
    def model(x, y, units, offset):
        cost, load = function(x / units[0], y / units[1])
        return (cost + offset) * units[2], load * units[3]

    system, rng = fg.System([model]), np.random.default_rng(0)
    for units, offset in zip(rng.choice(UNITS, (12, 4)), [0.0, 0.0, 1e6] * 4, strict=True):
        at = {"x": start[0] * units[0], "y": start[1] * units[1], "units": units, "offset": offset}
        constraints = {"load": times(limits, units[3])} if limits else None
        best = system.optimize("cost", ["x", "y"], at, bounds={"x": times(bounds, units[0])}, constraints=constraints)
        assert best.valid, (units, offset, best.message)
        assert_allclose([best.values["x"], best.values["y"]] / units[:2], expected, 1e-7, 1e-9)


@pytest.mark.parametrize("method", ["SLSQP", "L-BFGS-B", "TNC", "trust-constr", "Nelder-Mead", "Powell", "COBYLA"])
def test_every_method_on_a_vector_of_mixed_units(method):
    units = np.array([1e-12, 1.0, 1e18])
    system = fg.System({"gain": lambda v: 1e-20 * (7 - np.sum((v / units - np.array([1.0, 2, 3])) ** 2))})
    best = system.optimize("gain", "v", {"v": units / 2}, bounds={"v": (0, 2.5 * units)}, maximize=True, method=method)
    assert best.valid
    assert_allclose(best.values["v"] / units, [1, 2, 2.5], 1e-9)


@pytest.mark.parametrize(
    ("function", "start", "expected", "tolerance"),
    [
        (lambda x: -np.exp(-((x - 1.7e9) ** 2) / 50), 1.7e9 + 4, 1.7e9, 1e-5),
        (lambda x: x + 1e-40 / x, 1.0, 1e-20, 1e-27),
        (lambda x: (x / 1e20 - 3) ** 2, 1.0, 3e20, 1e10),
        (lambda x: (x - 2) ** 4, 1.0, 2.0, 1e-6),
        (lambda x: 1 + abs(x - 2), 0.7, 2.0, 1e-8),
        (lambda x: 1 + np.sqrt(x), 0.7, 1e-30, 1e-12),
    ],
)
def test_a_minimum_of_another_scale_than_its_start(function, start, expected, tolerance):
    best = fg.System({"f": function}).optimize("f", "x", {"x": start}, bounds={"x": (1e-30, None)})
    assert best.valid and best.values["x"] == pytest.approx(expected, rel=0, abs=tolerance)


@pytest.mark.parametrize("unit", [1e-20, 1.0, 1e20])
@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: x, {}, "no optimum"),
        (lambda x: x**3, {}, "no optimum"),
        (lambda x: np.exp(-((x - 1e3) ** 2)), {"maximize": True}, "does not change"),
        (lambda x: (x - 30) ** 4, {"maxiter": 1}, "still improves along 'x'"),
        (lambda x: x * x, {"constraints": {"f": (None, -1e-30)}}, "constraint on 'f' is missed"),
        (lambda x: np.log(-x), {}, "not a finite number"),
    ],
)
def test_what_is_no_optimum_is_not_valid(function, options, message, unit):
    best = fg.System({"f": lambda x, unit: unit * function(x)}).optimize("f", "x", {"x": 1.0, "unit": unit}, **options)
    assert not best.valid and message in best.message


def branching(v, k):
    if v > 0:
        return v - k * (v * v - 9)
    return v + 1


@pytest.mark.parametrize(
    "model",
    [lambda v, k: v - (k * v**2 - 9 * k), lambda v, k: 9 * k + v - k * v * v, branching],
    ids=["last", "middle", "branch"],
)
def test_a_residual_in_any_units(model):
    system = fg.System({"v": model})
    for k in UNITS:
        assert system(k=k)["v"] == pytest.approx(3, rel=1e-14)


@pytest.mark.parametrize("guess", [0.0, 0.2, 1.0])
def test_a_diode_and_its_slope(guess):
    system = fg.System({"v": lambda v, i: v - (1e-14 * np.expm1(v / 0.026) - i)}, guesses={"v": guess})
    for i in 1e-20, 1e-13, 1e-3:
        assert system(i=i)["v"] == pytest.approx(0.026 * math.log1p(i / 1e-14), rel=1e-13, abs=0)
        assert system.jacobian("v", "i", {"i": i})["v"]["i"] == pytest.approx(0.026 / (i + 1e-14), rel=1e-12)


def test_equations_and_unknowns_of_mixed_units():
    def v(v, units):
        a, b = v[0] / units[0], v[1] / units[1]
        return np.array([v[0] - units[2] * (a * a + b - 7), v[1] - units[3] * (a + b * b * b - 29)])

    for units in np.random.default_rng(1).choice(UNITS, (4, 4)):
        assert_allclose(fg.System([v], guesses={"v": units[:2]})(units=units)["v"] / units[:2], [2, 3], 1e-13)


@pytest.mark.parametrize("solver", ["newton", "gauss-seidel"])
def test_a_root_far_from_the_size_of_its_guess(solver):
    system = fg.System({"y": lambda y, p: y / 2 + p * p / (abs(y) + p)}, solver=solver)
    for p in UNITS:
        assert system(p=p)["y"] == pytest.approx(p, rel=1e-11, abs=0)


@pytest.mark.parametrize("solver", ["newton", "gauss-seidel"])
@pytest.mark.parametrize(
    "model", [lambda y: 0.99 * np.sin(y), lambda y: (np.exp(y) - 1) / 4, lambda y: (y + 1e6) / 2 - 5e5]
)
def test_a_root_at_zero(model, solver):
    assert abs(fg.System({"y": model}, solver=solver)()["y"]) < 1e-9


@pytest.mark.parametrize("solver", ["newton", "gauss-seidel"])
@pytest.mark.parametrize("k", [1e-30, 1e-15, 1e-12])
def test_a_residual_that_rounding_hides_is_refused(k, solver):
    system = fg.System({"v": lambda v, k: (3 * v - k * (v * v - 9)) / 3}, solver=solver)
    with pytest.raises(fg.FitgraphError, match=r"does not determine v|did not converge"):
        system(k=k)


def test_sweeps_that_barely_move_have_not_converged():
    with pytest.raises(fg.FitgraphError, match="did not converge by gauss-seidel"):
        fg.System({"v": lambda v: v - 1e-15 * (v * v - 9)}, solver="gauss-seidel")()
