"""NIST's certified nonlinear regressions."""

import re

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from numpy.testing import assert_allclose
from scipy import optimize

import fitgraph as fg


def saturation(x, b1, b2):
    return b1 * (1 - exp(-b2 * x))


def chwirut(x, b1, b2, b3):
    return exp(-b1 * x) / (b2 + b3 * x)


def gauss(x, b1, b2, b3, b4, b5, b6, b7, b8):
    return b1 * exp(-b2 * x) + b3 * exp(-((x - b4) ** 2) / b5**2) + b6 * exp(-((x - b7) ** 2) / b8**2)


def lanczos(x, b1, b2, b3, b4, b5, b6):
    return b1 * exp(-b2 * x) + b3 * exp(-b4 * x) + b5 * exp(-b6 * x)


def enso(x, b1, b2, b3, b4, b5, b6, b7, b8, b9):
    waves = (12, b2, b3), (b4, b5, b6), (b7, b8, b9)
    return b1 + sum(c * cos(2 * pi * x / period) + s * sin(2 * pi * x / period) for period, c, s in waves)


MODELS = {
    "Bennett5": lambda x, b1, b2, b3: b1 * (b2 + x) ** (-1 / b3),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda x, b1, b2: b1 * x**b2,
    "ENSO": enso,
    "Gauss1": gauss,
    "Gauss2": gauss,
    "Kirby2": lambda x, b1, b2, b3, b4, b5: (b1 + b2 * x + b3 * x**2) / (1 + b4 * x + b5 * x**2),
    "Lanczos1": lanczos,
    "Lanczos2": lanczos,
    "MGH10": lambda x, b1, b2, b3: b1 * exp(b2 / (x + b3)),
    "MGH17": lambda x, b1, b2, b3, b4, b5: b1 + b2 * exp(-x * b4) + b3 * exp(-x * b5),
    "Misra1a": saturation,
    "Misra1b": lambda x, b1, b2: b1 * (1 - (1 + b2 * x / 2) ** -2),
    "Misra1d": lambda x, b1, b2: b1 * b2 * x * (1 + b2 * x) ** -1,
    "Nelson": lambda x, b1, b2, b3: b1 - b2 * x[0] * exp(-b3 * x[1]),
    "Rat42": lambda x, b1, b2, b3: b1 / (1 + exp(b2 - b3 * x)),
}


def solve(folder, name, start):
    """The result, and the certified values and errors."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    table = np.array([line.split()[2:] for line in lines[:60] if re.match(r"\s+b\d += ", line)], float)
    y, *x = np.loadtxt(lines[60:]).T
    x, y = (tuple(x), np.log(y)) if name == "Nelson" else (x[0], y)
    parameters = [fg.Parameter(f"b{i}", value) for i, value in enumerate(table[:, start - 1], 1)]
    return fg.fit(fg.LeastSquares(MODELS[name], x, y, None, parameters)), table[:, 2], table[:, 3]


@pytest.mark.parametrize("name", MODELS)
def test_certified_values_from_start_2(shared_data, name):
    result, values, _ = solve(shared_data, name, 2)
    assert result.valid, result.problems
    assert_allclose(list(result.values.values()), values, rtol=1e-6)


@pytest.mark.parametrize("name", ["DanWood", "Lanczos2", "Misra1a", "Misra1b", "Misra1d"])
def test_certified_errors_where_residuals_are_small(shared_data, name):
    """NIST leaves the residuals' curvature out of the Hessian, so elsewhere its errors are not the exact ones."""
    result, _, errors = solve(shared_data, name, 2)
    assert_allclose(list(result.errors.values()), errors, rtol=0.01)


def test_most_problems_from_start_1_and_no_false_minimum(shared_data):
    misses = []
    for name, model in MODELS.items():
        result, values, _ = solve(shared_data, name, 1)
        found = np.array(list(result.values.values()))
        if not (result.valid and np.allclose(found, values, rtol=1e-6, atol=0)):
            misses.append(name)
            if result.valid:
                loss = result.loss
                polished = optimize.least_squares(
                    lambda b, f, x, y: f(x, *b) - y, found, x_scale="jac", args=(model, loss.x, loss.y)
                )
                assert 2 * polished.cost >= result.fval * (1 - 1e-6), name
    assert len(misses) <= 3, misses
