"""Compares many traced functions with NumPy at once, so that they share one compilation."""

import functools

import numpy as np

import fitgraph as fg


def assert_same(actual, expected, rtol=1e-13, atol=0.0):
    """Equal in shape, kind of type and value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype.kind) == (expected.shape, expected.dtype.kind)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=rtol, atol=atol)


def finite_differences(function, x, step=1e-4):
    """The Jacobian by a fourth-order rule, with the result's axes first."""
    x = np.asarray(x, float)
    columns = []
    for move in np.eye(x.size).reshape(x.size, *x.shape) * step:
        # Some C libraries overflow on the way to a finite result, as in the complex tanh of Windows.
        with np.errstate(over="ignore"):
            a, b, c, d = (np.asarray(function(x + k * move), float) for k in (-2, -1, 1, 2))
        columns.append((8 * (c - b) - (d - a)) / (12 * step))
    return np.stack(columns, -1).reshape(columns[0].shape + x.shape)


class Cases:
    """Named pairs of a function and its arguments."""

    def __init__(self, cases):
        self.cases = cases

    def _together(self, functions):
        arguments = {name: self.cases[name][1] for name in functions}
        return fg.function(lambda given: {name: f(*given[name]) for name, f in functions.items()})(arguments)

    def _expected(self, name):
        function, args = self.cases[name]
        with np.errstate(all="ignore"):
            return function(*args)

    def _weighted_sum(self, name):
        """A number that depends on each element of the result differently."""
        weights = np.random.default_rng(0).uniform(0.5, 1.5, np.shape(self._expected(name)))
        return lambda *args: np.sum(weights * self.cases[name][0](*args))

    def _real_positions(self, name):
        return tuple(i for i, arg in enumerate(self.cases[name][1]) if np.asarray(arg).dtype.kind == "f")

    @functools.cached_property
    def _values(self):
        return self._together({name: function for name, (function, _) in self.cases.items()})

    @functools.cached_property
    def _gradients(self):
        return self._together(
            {name: fg.grad(self._weighted_sum(name), at) for name in self.cases if (at := self._real_positions(name))}
        )

    def check_value(self, name, **tolerances):
        assert_same(self._values[name], self._expected(name), **tolerances)

    def check_gradient(self, name):
        total, args = self._weighted_sum(name), self.cases[name][1]
        for gradient, i in zip(self._gradients.get(name, ()), self._real_positions(name), strict=True):
            expected = finite_differences(lambda x, i=i: total(*args[:i], x, *args[i + 1 :]), args[i])
            assert_same(gradient, expected, rtol=1e-7, atol=1e-8)
