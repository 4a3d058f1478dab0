"""`fg.vmap` gives what a Python loop over the rows gives."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitgraph as fg

ROWS = np.random.default_rng(0).uniform(0.5, 2, (5, 3))
TABLE = np.arange(10.0) ** 2


def root(v):
    guess, a = 1.0 + v[1], v[0] * v[2]
    for _ in range(int(10 + 3 * v[1])):
        guess = 0.5 * (guess + a / guess)
    return guess


def halved(v):
    while np.sum(v) > 1:
        v = v / 2
    return v @ v


FUNCTIONS = [
    lambda v: np.sum(v**2) * v[0],
    lambda v: math.log(v[0]) if v[1] > 1 else v[2] ** 3,
    lambda v: np.linalg.solve(np.outer(v[1:], v[1:]) + np.eye(2), v[:2])[1],
    lambda v: np.cumsum(v)[::-1] @ np.array([v[0], 1.0, v.max()]),
    lambda v: TABLE[int(4 * v[0])] * v[1] + v[int(v[1])],
    lambda v: np.interp(v, [0, 1, 3], [1, 4, 2]).prod(),
    lambda v: 2.0,
    root,
    halved,
]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("transform", [lambda f: f, fg.grad, fg.hessian])
def test_values_and_derivatives_of_each_row(function, transform):
    each = transform(function)
    assert_allclose(fg.vmap(each)(ROWS), [each(row) for row in ROWS], rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_derivatives_of_the_whole(function):
    expected = np.array([fg.grad(function)(row) for row in ROWS])
    assert_allclose(fg.grad(lambda rows: fg.vmap(function)(rows).sum())(ROWS), expected, rtol=1e-11, atol=1e-13)
    assert_allclose(np.einsum("iij->ij", fg.jacobian(fg.vmap(function))(ROWS)), expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("graph", [True, False])
def test_axes_nesting_and_containers(graph):
    with fg.mode(graph=graph):
        products = fg.vmap(fg.vmap(lambda a, b: a @ b, (None, 0)), (0, None))
        assert_allclose(products(ROWS, ROWS[:3]), ROWS @ ROWS[:3].T)
        assert_allclose(products(ROWS[:3], ROWS[:3]), ROWS[:3] @ ROWS[:3].T)
        found = fg.vmap(lambda d, k: {"sum": d["a"].sum() * k, "same": d["a"]}, (-1, None))({"a": ROWS}, 2.0)
        assert_allclose(found["sum"], 2 * ROWS.sum(axis=0))
        assert_allclose(found["same"], ROWS.T)


def test_each_row_draws_its_own_numbers_and_can_raise():
    def checked(x):
        assert x > 0
        return fg.random.normal(0.0, 1.0)

    assert len(set(fg.vmap(checked)(np.ones(4)))) == 4
    with pytest.raises(AssertionError):
        fg.vmap(checked)(np.array([1.0, -1]))


def test_another_number_of_rows_compiles_nothing():
    mapped = fg.vmap(FUNCTIONS[0])
    mapped(ROWS)
    before = fg.cache_info().compilations
    mapped(np.tile(ROWS, (4, 1)))
    assert fg.cache_info().compilations == before


@pytest.mark.parametrize(
    ("axes", "arguments", "message"),
    [(0, (ROWS, ROWS[:4]), "differ in length"), (0, (ROWS, 1.0), "no axis 0"), ((0,), (ROWS, ROWS), "each of the 2")],
)
def test_bad_arguments(axes, arguments, message):
    with pytest.raises(fg.InputError, match=message):
        fg.vmap(lambda a, b: a * b, axes)(*arguments)
