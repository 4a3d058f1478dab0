import numpy as np
import pytest

import fitgraph as fg


def y1(x, z, y2, gain=0.2):
    return z[0] ** 2 + z[1] + x - gain * y2


@fg.implicit("y2")
def second(y2, y1, z):
    return y2 - np.sqrt(abs(y1)) - z[0] - z[1]


def f(x, z, y1, y2):
    return x**2 + z[1] + y1 + np.exp(-y2)


def sellar(architecture="mdf", **at):
    return fg.System([y1, second, f], solver={"y1": "gauss-seidel"}).optimize(
        "f",
        ["x", "z"],
        {"x": 1.0, "z": np.array([5.0, 2.0]), **at},
        bounds={"x": (0, 10), "z": ([-10, 0], 10)},
        constraints={"y1": (3.16, None), "y2": (None, 24)},
        architecture=architecture,
    )


@pytest.mark.parametrize("architecture", ["mdf", "idf", "sand"])
def test_sellar(architecture):
    best = sellar(architecture)
    assert best.valid and best.architecture == architecture
    assert (best.objective, best.values["f"], best.values["y1"]) == pytest.approx((3.183394, 3.183394, 3.16), abs=2e-6)


def test_the_derivative_of_an_optimum():
    found, low, high = sellar().derivative("gain"), sellar(gain=0.19), sellar(gain=0.21)
    for name in "f", "z":
        assert found[name] == pytest.approx((high.values[name] - low.values[name]) / 0.02, rel=2e-3, abs=1e-5)


def test_a_residual_far_smaller_than_its_variable_in_a_sweep():
    @fg.implicit("voltage")
    def diode(voltage, current):
        return 1e-12 * np.expm1(voltage / 0.026) - current

    system, currents = fg.System([diode], guesses={"voltage": 0.3}), np.geomspace(1e-9, 1e-5, 5)
    found = fg.vmap(lambda current: system(current=current)["voltage"])(currents)
    assert found == pytest.approx(0.026 * np.log1p(currents / 1e-12), rel=1e-12)
    assert diode(0.0, 2.0) == -2.0


def test_eval_takes_the_innermost_session():
    count, x = fg.Variable(1.0), fg.placeholder()
    with fg.Session() as outer:
        outer.run(count.assign(5.0))
        with fg.Session():
            assert (count * x).eval(feed={x: 2.0}) == 2
        assert (count * x).eval({x: 2.0}) == 10
    with pytest.raises(fg.InputError, match="needs a session"):
        count.eval()


@pytest.mark.parametrize("method", ["SLSQP", "L-BFGS-B", "BFGS", "Nelder-Mead"])
def test_the_optimiser_steps_back_from_a_point_where_the_cycle_has_no_solution(method):
    # u = x + u² has a root only up to x = 1/4. The cost is least at u = 0.4, so x = 0.24.
    system = fg.System({"u": lambda x, u: x + u**2, "cost": lambda u: (u - 0.4) ** 2}, guesses={"u": 0.0})
    best = system.optimize("cost", "x", {"x": -2.0}, method=method)
    assert best.valid and best.values["x"] == pytest.approx(0.24, abs=1e-7)
