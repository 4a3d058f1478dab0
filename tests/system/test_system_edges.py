"""Systems with unusual models and mistaken arguments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import fitgraph as fg


def double(x, k=2.0):
    return k * x


def triple(x, k=3.0):
    return k * x


def square(v):
    return np.sum(v * v)


def cube_root(value):
    return optimize.brentq(lambda t: t**3 - value, 0, 10, xtol=1e-15, rtol=1e-15, full_output=True)[0]


def test_an_input_with_different_defaults_must_be_given():
    system = fg.System([double, triple])
    for act in (lambda: system(x=1.0), lambda: system.jacobian("triple", ["x", "k"], {"x": 1.0})):
        with pytest.raises(fg.InputError, match=r"Missing inputs: 'k'\. Models have different defaults for 'k'"):
            act()
    assert system(x=1.0, k=5.0) == {"x": 1, "k": 5, "double": 5, "triple": 5}
    assert fg.System([double, fg.rename(double, double="again")])(x=1.0)["again"] == 2


def test_no_outputs_are_computed_if_none_is_chosen():
    assert fg.System([double]).compute([], {}) == {}


def test_a_replacement_keeps_the_outputs_that_it_declares():
    system = fg.System([fg.outputs("p", "q")(lambda x: (x, 2 * x))])
    assert system.replace(p=fg.outputs("p")(lambda x: 5 * x))(x=1.0) == {"x": 1, "p": 5}


def test_callbacks_with_arrays_that_are_not_inputs():
    models = {
        "grid": lambda x: x * np.array([1.0, 3.0, 4.0]),
        "total": lambda grid: cube_root(grid.sum()),
        "pair": lambda x: np.array([cube_root(x), cube_root(27 * x)]),
    }
    system = fg.System(models)
    with pytest.warns(fg.FitgraphWarning, match="Python callback"):
        values = system(x=1.0)
    assert_allclose([values["total"], *values["pair"]], [2, 1, 3])
    assert_allclose(system.jacobian("pair", "x", {"x": 1.0})["pair"]["x"], [1 / 3, 1], rtol=1e-7)


def test_an_error_names_its_model():
    with pytest.raises(IndexError) as caught:
        fg.System({"third": lambda x: x[3]})(x=1.0)
    assert "In the model 'third'." in caught.value.__notes__


def test_limits_of_none():
    system, at = fg.System([square]), {"v": [1.0, 2.0]}
    best = system.optimize("square", ["v", "v"], at, bounds={"v": ([None, 1], None)})
    assert_allclose(best.values["v"], [0, 1], atol=1e-9)
    assert system.optimize("square", "v", at, constraints={"square": (None, None)}).objective == pytest.approx(0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["Nelder-Mead", "Powell", "COBYLA"])
def test_a_method_without_derivatives_is_given_none(method):
    best = fg.System([square]).optimize("square", "v", {"v": [2.0, 3.0]}, bounds={"v": (1, 4)}, method=method)
    assert_allclose(best.values["v"], [1, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": {"square": (1, None)}, "method": "L-BFGS-B"}, "cannot keep to constraints"),
        ({"bounds": {"v": (1, None)}, "method": "BFGS"}, "cannot keep to bounds"),
        ({"bounds": {"v": ([1, 2, 3], None)}}, r"limits of 'v'.*shape \(2,\)"),
        ({"bounds": {"v": (3, 1)}}, "lower limit of 'v'"),
        ({"bounds": [(0, 1), (0, 1)]}, "bounds must be a dict"),
    ],
)
def test_bad_limits(options, message):
    with pytest.raises(fg.InputError, match=message):
        fg.System([square]).optimize("square", "v", {"v": [1.0, 2.0]}, **options)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda s: s(X=1.0), r"'X' \(did you mean 'x'\?\)"),
        (lambda s: s([1.0]), "inputs must be a dict"),
        (lambda s: s.rename(x=3), "new name of 'x'"),
        (lambda s: s.optimize("double", [], {"x": 1.0}), "nothing to vary"),
    ],
)
def test_bad_input(act, message):
    with pytest.raises(fg.InputError, match=message):
        act(fg.System([double]))
