"""Untaken branches, and sums that lose digits."""

import math

import numpy as np
import pytest

import fitgraph as fg


def test_discarded_nan_leaves_the_gradient_alone():
    def f(x, y):
        np.sqrt(-x)
        return 3 * x * y**2

    assert fg.grad(f, ("x", "y"))(2.0, 1.0) == (3, 12)


@pytest.mark.parametrize("x", [-1.0, np.full(11, -1.0)])
def test_untaken_branch_gives_no_nan(x):
    def f(x):
        return np.sum(np.where(x > 0, np.sqrt(x), 2 * x))

    assert np.all(fg.grad(f)(x) == 2)
    assert np.all(fg.hessian(f)(x) == 0)
    assert fg.jvp(f, (x,), (np.ones_like(x),))[1] == 2 * np.size(x)


def test_sums_are_compensated():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=100_001) * 10.0 ** rng.integers(-6, 9, 100_001)
    terms = rng.permutation(np.concatenate([terms, -terms, [1.0]]))
    assert fg.function(lambda x: np.sum(x))(terms) == pytest.approx(math.fsum(terms), abs=1e-12)
