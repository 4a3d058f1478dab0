"""Code with objects, masks and shared arrays gives Python's answer, or a refusal."""

import collections
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph import Parameter, pdf


class FourVector:
    def __init__(self, energy, momentum):
        self.energy, self.momentum = max(energy, 0.0), momentum

    def __add__(self, other):
        return FourVector(self.energy + other.energy, math.hypot(self.momentum, other.momentum))

    @property
    def mass(self):
        square = self.energy**2 - self.momentum**2
        return math.sqrt(square) if square > 0 else -math.sqrt(-square)


def with_objects(a, b):
    return (FourVector(a, b) + FourVector(2.0, a)).mass


def with_masks(a, b):
    x = np.arange(4.0) * a
    out, large = np.zeros_like(x), x > 1
    out[large] = np.log(x[large] - 1) * b
    out[~large] = x[~large] ** 2
    return out.sum() + np.sum(x[x < 1.5])


def type_tests(a, b):
    return a * b if not hasattr(a, "__len__") and type(b) is float else 0.0


def alias_through_a_loop(a, b):
    v = np.array([a, b])
    same = v
    while v[0] < 3:
        v += 0.7 * b
    return same.sum()


def fresh_array_from_a_branch(a, b):
    v = np.array([a, b]) if a > 1 else np.array([b, a])
    v[0] *= 2
    return v[0] - v[1]


@pytest.mark.parametrize(
    "function", [with_objects, with_masks, type_tests, alias_through_a_loop, fresh_array_from_a_branch]
)
def test_as_in_python(function):
    for a, b in (0.7, 1.3), (1.9, 0.4):
        value, slope = fg.value_and_grad(function, 1)(a, b)
        assert value == pytest.approx(function(a, b))
        assert slope == pytest.approx((function(a, b + 1e-6) - function(a, b - 1e-6)) / 2e-6, rel=1e-6)


def chosen_array(a, b):
    low, high = np.zeros(2), np.zeros(2)
    (high if a > 1 else low)[0] = b
    return high[0] + 2 * low[0]


def chosen_list(a, b):
    low, high = [0.0], [0.0]
    chosen = high if a > 1 else low
    low[0] = b
    return chosen[0]


def consumed(a, b):
    items = iter([1.0, 2.0])
    return (next(items) if a > 1 else b) + next(items)


def queued(a, b):
    queue = collections.deque([1.0])
    if a > 1:
        queue.append(b)
    return sum(queue)


def dead_handler(a, b):
    try:
        return b / (a - 0.7)
    except ZeroDivisionError:
        return 0.0


def rule_with_a_closure(a, b):
    return fg.custom_derivative(lambda t: t * a, lambda t: a)(b)


@pytest.mark.parametrize("function", [chosen_array, chosen_list, consumed, queued, dead_handler, rule_with_a_closure])
def test_refused(function):
    with pytest.raises(fg.TraceError, match="cannot compile"):
        fg.function(function)(0.7, 1.3)


def test_formatted_values_are_printed(capsys):
    fg.function(lambda a: fg.print(f"a = {a:.2f}"))(1.0)
    assert capsys.readouterr().out == "a = 1.00\n"


X = fg.Observable("x", 0, 5)


@pytest.mark.parametrize("graph", [None, True, False])
def test_density_for_one_number_means_the_same_in_every_mode(graph):
    with fg.mode(graph=graph):
        for shape in lambda x, m: np.sum([m * x, x * x]), lambda x, m: np.array([m * x, 1.0]) @ [1, x * x]:
            assert_allclose(pdf.Custom(X, shape, m=Parameter("m", 1)).pdf([1, 2]), np.array([2, 6]) / (12.5 + 125 / 3))
        scalar_callback = pdf.Custom(X, lambda x: fg.py_function(math.exp, -x))
        assert scalar_callback.pdf(0.0) == pytest.approx(1 / (1 - math.exp(-5)))


def test_corners_of_tables_that_move():
    knots, heights = np.array([-5.0, -0.5, 0.0, 0.5, 5.0]), np.array([1.0, 1.0, 9.0, 1.0, 1.0])
    shifted = pdf.Custom(X, lambda x, m: np.interp(x - m, knots, heights), m=Parameter("m", 2.4))
    data = shifted.sample(20_000, {"m": 2.5}, seed=1)
    result = shifted.fit(data)
    # The Fisher information of each flank is the integral of slope squared over height.
    assert result.valid and result.errors["m"] == pytest.approx((20_000 * 2 * 16 * math.log(9) / 9) ** -0.5, rel=0.1)
    steps = pdf.Custom(X, lambda x, m: 5 + np.floor(x - m) + 0.1 * m * x, m=Parameter("m", 2.4, 2, 3))
    assert "step that moves with 'm'" in " ".join(steps.fit(data[:300]).problems)
