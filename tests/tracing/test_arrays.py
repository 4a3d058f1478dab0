"""Array functions, methods, indexing and broadcasting against NumPy."""

import re
from pathlib import Path

import numpy as np
import pytest
from tracing_checks import Cases, assert_same

import fitgraph as fg
from fitgraph.tracing.array import ARRAY_FUNCTIONS

rng = np.random.default_rng(0)
V, W, M, N, T = (rng.normal(size=shape) for shape in [(5,), (4,), (4, 5), (5, 3), (3, 4, 5)])
COLUMN, WHOLE = M[:, :1].copy(), rng.integers(-5, 6, (4, 5))


def case(function, *args):
    return function, args


def reductions(function):
    options = [{}, {"axis": 0}, {"axis": -1, "keepdims": True}, {"axis": (0, 2)}]
    return [case(lambda t, o=o: function(t, **o), T) for o in options] + [case(function, WHOLE), case(function, M > 0)]


FUNCTIONS = {
    **{f: reductions(f) for f in (np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std)},
    np.amax: [case(np.amax, V)],
    np.amin: [case(np.amin, V)],
    np.any: [case(lambda m: np.any(m > 1, axis=0), M), case(np.any, WHOLE)],
    np.all: [case(lambda m: np.all(m > -1, axis=1), M), case(np.all, WHOLE)],
    np.linalg.norm: [case(np.linalg.norm, M), case(lambda m: np.linalg.norm(m, axis=1, keepdims=True), M)],
    np.where: [case(lambda m, v: np.where(m > 0, v, 2), M, V), case(lambda v: np.where(WHOLE, 1.5, v), V)],
    np.select: [case(lambda v: np.select([v < 0, v < 0.3], [v * v, -v], 7.0), V)],
    np.clip: [case(lambda m: np.clip(m, -0.5, 0.5), M), case(lambda m, v: np.clip(m, None, v), M, V)],
    np.reshape: [case(lambda t, s=s: np.reshape(t, s), T) for s in (-1, (6, 10), (2, -1, 3))],
    np.ravel: [case(np.ravel, M), case(np.ravel, 1.5)],
    np.expand_dims: [case(lambda m, a=a: np.expand_dims(m, a), M) for a in (0, -1, (0, 2))],
    np.squeeze: [case(np.squeeze, COLUMN), case(lambda c: np.squeeze(c[None], 2), COLUMN)],
    np.transpose: [case(np.transpose, T), case(lambda t: np.transpose(t, (1, -1, 0)), T)],
    np.stack: [case(lambda m, a=a: np.stack([m, m * m, WHOLE], a), M) for a in (0, 1, -1)],
    np.concatenate: [
        case(lambda v, w: np.concatenate([v, w, [1, 2]]), V, W),
        case(lambda m, c: np.concatenate((m, c, m), axis=1), M, COLUMN),
        case(lambda m, v: np.concatenate((m, v), axis=None), M, V),
    ],
    np.hstack: [case(lambda a, v: np.hstack([a, v, 2]), 0.5, V), case(lambda m, c: np.hstack([m, c]), M, COLUMN)],
    np.atleast_1d: [case(np.atleast_1d, 0.5), case(np.atleast_1d, M)],
    np.take: [case(lambda m: np.take(m, [7, -1, 7]), M), case(lambda m, i: np.take(m, i, axis=1), M, WHOLE % 7 - 3)],
    np.diff: [case(np.diff, V), case(lambda m: np.diff(m, 2, axis=0), M), case(np.diff, M > 0)],
    np.dot: [case(np.dot, *pair) for pair in [(V, V), (M, V), (W, M), (M, N), (T, N), (2.0, M), (WHOLE, WHOLE.T)]],
    np.outer: [case(np.outer, V, W), case(np.outer, M, W)],
    np.polyval: [case(np.polyval, W, M), case(lambda a, v: np.polyval([a, 2, a], v), 0.3, V)],
    np.sinc: [case(np.sinc, M)],
    np.full_like: [case(lambda m: np.full_like(m, 2.5), M), case(lambda n: np.full_like(n, 2.5), WHOLE)],
    np.zeros_like: [case(np.zeros_like, M), case(lambda v: np.zeros_like(v, dtype=bool), V)],
    np.ones_like: [case(np.ones_like, M), case(np.ones_like, WHOLE)],
    np.broadcast_to: [
        case(lambda c: np.broadcast_to(c, (2, 4, 3)), COLUMN),
        case(lambda v: np.broadcast_to(v, (2, 5)), V),
    ],
    np.copy: [case(np.copy, V)],
    np.real: [case(np.real, V)],
    np.shape: [case(lambda m: m * np.shape(m)[1], M)],
    np.ndim: [case(lambda m: m * np.ndim(m), M)],
    np.size: [case(lambda m: m * np.size(m), M), case(lambda m: m * np.size(m, 1), M)],
}
ARRAYS = Cases({f"{f.__name__} {i}": one for f, cases in FUNCTIONS.items() for i, one in enumerate(cases)})

METHODS = Cases(
    {
        "reductions": case(lambda m: m.sum(0) + m.mean() * m.prod(0) + m.max(0) - m.min() + m.std(0, ddof=1), M),
        "var": case(lambda m: m.var(axis=1, ddof=1), M),
        "any and all": case(lambda m: (m > 0).any(1) & ~(m > 0).all(), M),
        "shapes": case(lambda t: t.transpose(1, 0, 2).reshape(4, -1).T.copy().flatten()[None].squeeze().ravel(), T),
        "dot and clip": case(lambda m, v: m.dot(v).clip(-1, 1), M, V),
        "astype": case(lambda m: (3 * m).astype(int) + (m > 0).astype(float), M),
        "attributes": case(lambda m: m * m.size / len(m) + m.ndim * m.shape[1], M),
        "unpacking": case(lambda m: sum(a * b - d for a, b, _, d in m.T), M),
        "a list of traced values": case(lambda v: np.multiply(v[:2], [[v[0], 1.0], [2, v[3]]]), V),
        "batched @": case(lambda t, n: t @ n, T, N),
        "@ a batch": case(lambda w, t: w @ t, W, T),
        "batch @ batch": case(lambda t: t @ t.transpose(0, 2, 1), T),
        "plain @": case(lambda v: M @ v, V),
        "broadcast scalar": case(lambda a, t: a * t, 0.7, T),
        "broadcast row": case(lambda m, v: m * np.exp(v), M, V),
        "broadcast column and row": case(lambda c, v: np.sin(c - v), COLUMN, V),
        "broadcast three": case(lambda t, c, v: t * c + v, T, COLUMN, V),
        "broadcast new axes": case(lambda v, w: v[:, None] * w[None, :], V, W),
        "broadcast equal lengths": case(lambda v: v[:, None] / (3 + v), V),
        "broadcast captured": case(lambda v: v * M + COLUMN, V),
    }
)

KEYS = """
    1 | -1 | 1, 2, 3 | () | ... | ..., -2 | 0, ..., 1 | None | :, None, 2 | ..., None | 1: | :-1, 1:3 | ::2 | ..., ::-1
    :, 3:0:-2 | 2:1 | -9:9 | [2, 0, 2] | :, [-1, 0] | ..., [[0, 1], [4, 1]] | [0, 2], [1, 3] | [0, 2], :, [1, -1]
    1, :, [0, 4] | 1, [0, 3] | :, [0, 3], 2 | :, [[0], [3]], [1, 2] | [0, 1], None, [1, 2] | [0, 1], [1, 2], [3, 4] | []
    :, [0, 1], ..., [1, 2] | np.int64(1) | [True, False, True] | ..., V > 0 | :, M > 0 | T > 0 | 0, W > 0, 1:
"""
INDEXING = Cases(
    {
        key.strip(): case(lambda t, key=eval(f"np.s_[{key}]"): t[key], T)  # noqa: B008
        for line in KEYS.strip().splitlines()
        for key in line.split("|")
    }
    | {
        "traced integer": case(lambda m, i: m[i], M, -2),
        "traced integers": case(lambda v, i: v[i], V, WHOLE % 10 - 5),
        "two traced": case(lambda m, i: m[i, i + 1], M, np.array([0, 3, -2, 3])),
        "computed": case(lambda v, m: v[(m > 0).astype(int)], V, M),
        "traced slice": case(lambda v, n: v[1:n], V, 4),
    }
)


def test_every_array_function_is_covered():
    others = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    called = set(re.findall(r"np\.(?:linalg\.|fft\.)?(\w+)\(", others))
    assert FUNCTIONS.keys() <= ARRAY_FUNCTIONS.keys()
    assert {function.__name__ for function in ARRAY_FUNCTIONS.keys() - FUNCTIONS.keys()} <= called


@pytest.mark.parametrize("name", ARRAYS.cases)
def test_array_function(name):
    ARRAYS.check_value(name)
    ARRAYS.check_gradient(name)


@pytest.mark.parametrize("name", METHODS.cases)
def test_methods_and_broadcasting(name):
    METHODS.check_value(name)
    METHODS.check_gradient(name)


@pytest.mark.parametrize("name", INDEXING.cases)
def test_indexing(name):
    INDEXING.check_value(name, rtol=0)
    INDEXING.check_gradient(name)


@pytest.mark.parametrize(
    "key",
    [4, -5, (0, 5), [0, 4], ([0, 1], [0, 5]), (0, 0, 0), 1.5, [0.5], V > 0, (..., W > 0), (..., 0, ...)],
    ids=repr,
)
def test_an_index_that_numpy_refuses(key):
    with pytest.raises(IndexError):
        M[key]
    with pytest.raises(IndexError):
        fg.function(lambda m: m[key])(M)


def test_a_traced_index_is_checked_on_each_call():
    pick = fg.function(lambda v, i: v[i])
    for outside in 5, -6, 2**40:
        with pytest.raises(IndexError):
            pick(V, np.array([0, outside]))
        assert_same(pick(V, np.array([4, -5])), V[[4, -5]])


@pytest.mark.parametrize(
    "function",
    [
        lambda m, w: m + w,
        lambda m, w: m @ w,
        lambda m, w: np.stack([m[0], w]),
        lambda m, w: np.concatenate([m, m.T]),
        lambda m, w: m.reshape(3, -1),
        lambda m, w: m.reshape(-1, -1),
        lambda m, w: m.sum(axis=2),
        lambda m, w: np.squeeze(m, 0),
        lambda m, w: np.broadcast_to(w, (4, 5)),
        lambda m, w: np.max(w[:0]),
    ],
)
def test_shapes_that_numpy_refuses(function):
    with pytest.raises(ValueError):
        function(M, W)
    with pytest.raises(ValueError):
        fg.function(function)(M, W)


def test_reductions_of_nothing_and_of_nan():
    summary = fg.function(lambda x: (np.sum(x), np.prod(x), np.any(x), np.all(x)))
    assert summary(np.zeros(0)) == (0, 1, False, True)
    extremes = fg.function(lambda x: np.stack([np.max(x), np.min(x), np.sum(x)]))
    assert_same(extremes(np.array([1, np.nan, 3])), [np.nan] * 3)
    assert_same(extremes(np.array([1, np.inf, 3])), [np.inf, 1, np.inf])


def test_gradients_at_a_tie_and_at_a_zero_factor():
    assert_same(fg.grad(lambda x: np.max(x))(np.array([2.0, 1.0, 2.0])), [0.5, 0, 0.5])
    assert_same(fg.grad(lambda x: np.prod(x))(np.array([2.0, 0.0, 3.0])), [0.0, 6, 0])


def test_complex_arrays_change_in_place_and_their_copies_do_not():
    def f(x):
        z = x * (1 + 2j)
        same, conjugate, converted, plus = z, z.conj(), x.astype(complex), +z
        same += 1
        same *= z
        conjugate -= 3
        converted /= 2j
        plus **= 2
        return np.stack([z, conjugate, converted, plus, x + 0j])

    x = np.array([1.0, -2.5])
    np.testing.assert_allclose(fg.function(f)(x), f(x), rtol=1e-14)


def test_derivative_of_a_singular_determinant_is_right_or_nan():
    slope = fg.grad(lambda m: np.linalg.det(m))
    np.testing.assert_allclose(slope(np.diag([3.0, 2, 1, 0])), np.diag([0, 0, 0, 6.0]))
    assert np.isnan(slope(np.diag([0, 3.0, 2, 1]))).all()
    assert fg.function(lambda m: np.linalg.det(m))(np.diag([0, 3.0, 2, 1])) == 0
