"""Decompositions as calls to LAPACK, for matrices too large to write out.

Each has its differential as products with its own results, so that it has derivatives of any order. The formulas are
in Giles, "An extended collection of matrix derivative results" (2008).
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph._scipy import lapack
from fitgraph.graph.node import Node, constant
from fitgraph.graph.opaque import NAMED, Routine, host_call
from fitgraph.graph.shapes import broadcast_shapes, known
from fitgraph.graph.structural import broadcast_to
from fitgraph.tracing.array import Array, lift

Times = Callable[[Any, Any], Any]


class Call(Routine):
    """`rule(times, result, *values, *changes)` gives the differential. A change is None if its value does not move."""

    def __init__(
        self, name: str, cores: tuple[int, ...], function: Callable[..., Any], rule: Callable[..., Any] | None = None
    ) -> None:
        self.saved_as, self.cores, self._function, self._rule = name, cores, function, rule
        NAMED[name] = self

    def __call__(self, shape: tuple[int, ...], *values: Any) -> Any:
        try:
            return (
                self._function(*values)
                if all(np.isfinite(np.sum(each)) for each in values) or not self._rule
                else np.full(shape, np.nan)
            )
        except np.linalg.LinAlgError:
            return np.full(shape, np.nan)

    def where(self, enabled: Any, shape: tuple[int, ...], values: Sequence[Any]) -> Any:
        is_single = len(shape) == self._result_axes and np.all(enabled)
        return self(shape, *values) if is_single else super().where(enabled, shape, values)

    @property
    def _result_axes(self) -> int:
        return self.cores[-1] if self.cores else 0

    def of(self, shape: tuple[int, ...], *values: Any) -> Any:
        """`shape` is that of one result. Axes before the values' own are broadcast."""
        pairs = [(node, node.ndim - core) for node, core in zip(map(lift, values), self.cores or (), strict=False)]
        lead = functools.reduce(broadcast_shapes, (node.shape[:at] for node, at in pairs))
        spread = [broadcast_to(node, lead + node.shape[at:]) if at else node for node, at in pairs]
        return Array(host_call(self, lead + shape, constant(0.0), constant(True), spread))

    def differential(
        self, node: Node, moving: Sequence[Node | None], times: Callable[[Node, Node], Node]
    ) -> Node | None:
        if self._rule is None or not any(moving):
            return None
        changes = [None if each is None else Array(each) for each in moving]
        return lift(
            self._rule(lambda a, b: Array(times(lift(a), lift(b))), Array(node), *map(Array, node.args[3:]), *changes)
        )


def lengths(a: Any) -> tuple[int, ...]:
    return known(*a.node.shape[-2:])


def transposed(a: Any) -> Any:
    return np.swapaxes(a, -1, -2)


def left(times: Times, factor: Any, change: Any) -> Any:
    return np.sum(times(factor[..., :, :, None], change[..., None, :, :]), axis=-2)


def right(times: Times, change: Any, factor: Any) -> Any:
    return np.sum(times(factor[..., None, :, :], change[..., :, :, None]), axis=-2)


def _lu(a: Any) -> Any:
    """The transpose's factors, which need no copy, with the pivots in a last row."""
    factors, pivots, _ = lapack.dgetrf(a.T)
    return np.vstack([factors.T, pivots])


def _solved(_: Any, b: Any, lu: Any) -> Any:
    return lapack.dgetrs(lu[:-1].T, lu[-1].astype(np.int32), b, trans=1)[0]


def _inverted(a: Any, lu: Any) -> Any:
    inverse, is_singular = lapack.dgetri(lu[:-1].T, lu[-1].astype(np.int32), lwork=64 * len(a))
    return np.full(a.shape, np.nan) if is_singular else inverse.T


def _log_size(_: Any, lu: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log(abs(lu.diagonal())).sum()


def _sign(lu: Any) -> Any:
    return np.prod(np.sign(lu.diagonal())) * (-1.0) ** np.count_nonzero(lu[-1] != np.arange(len(lu) - 1))


def _d_solve(times: Times, x: Any, a: Any, b: Any, lu: Any, da: Any, db: Any, _: Any) -> Any:
    return left(times, inverse(a), (0.0 if db is None else db) - (0.0 if da is None else right(times, da, x)))


def _d_cholesky(times: Times, lower: Any, a: Any, da: Any) -> Any:
    size, back = lengths(a)[0], inverse(lower)
    inner = right(times, left(times, back, da), transposed(back))
    return left(times, lower, inner * (np.tri(size) - np.eye(size) / 2))


def gaps(values: Any) -> Any:
    """1 / (w_j - w_i), and 0 on the diagonal."""
    is_diagonal = np.eye(known(values.node.shape[-1])[0], dtype=bool)
    return np.where(is_diagonal, 0.0, 1 / np.where(is_diagonal, 1.0, values[..., None, :] - values[..., :, None]))


def _d_eigenvalues(times: Times, _: Any, a: Any, da: Any) -> Any:
    vectors = eigenvectors(a)
    return np.sum(times(vectors, right(times, da, vectors)), axis=-2)


def _d_eigenvectors(times: Times, vectors: Any, a: Any, da: Any) -> Any:
    turned = left(times, transposed(vectors), right(times, da, vectors))
    return left(times, vectors, times(gaps(eigenvalues(a)), turned))


def _d_singular_values(times: Times, _: Any, a: Any, da: Any) -> Any:
    u, _, v = singular(a)
    return np.sum(times(u, right(times, da, v)), axis=-2)


def _d_singular_vectors(times: Times, u: Any, s: Any, v: Any, da: Any) -> Any:
    moved = right(times, da, v)
    scaled = times(s[..., None, :], turned := left(times, transposed(u), moved))
    within = left(times, u, times(gaps(s * s), scaled + transposed(scaled)))
    return within + times(1 / s[..., None, :], moved - left(times, u, turned))


def _d_pseudoinverse(times: Times, p: Any, a: Any, da: Any) -> Any:
    """Golub and Pereyra, SIAM J. Numer. Anal. 10 (1973) 413."""
    tall, wide = (
        left(times, p @ transposed(p), transposed(da)),
        right(times, right(times, transposed(da), transposed(p)), p),
    )
    tall, wide = tall - right(times, right(times, tall, a), p), wide - left(times, p @ a, wide)
    return tall + wide - right(times, left(times, p, da), p)


PSEUDOINVERSE = Call(
    "pseudoinverse", (2, 2), lambda a: np.linalg.pinv(a, np.finfo(float).eps * max(a.shape)), _d_pseudoinverse
)
_LU, _SIGN = Call("lu", (2, 2), _lu), Call("sign_of_lu", (2, 0), _sign)
_SOLVE = Call("solve", (2, 2, 2, 2), _solved, _d_solve)
_INVERSE = Call("inverse", (2, 2, 2), _inverted, lambda t, x, a, lu, da, _: -left(t, x, right(t, da, x)))
_LOG_SIZE = Call(
    "log_determinant",
    (2, 2, 0),
    _log_size,
    lambda t, _, a, lu, da, __: np.sum(t(transposed(inverse(a)), da), axis=(-2, -1)),
)
_CHOLESKY = Call("cholesky", (2, 2), np.linalg.cholesky, _d_cholesky)
_EIGENVALUES = Call("eigenvalues", (2, 1), np.linalg.eigvalsh, _d_eigenvalues)
_EIGENVECTORS = Call("eigenvectors", (2, 2), lambda a: np.linalg.eigh(a)[1], _d_eigenvectors)
_SINGULAR_VALUES = Call(
    "singular_values", (2, 1), functools.partial(np.linalg.svd, compute_uv=False), _d_singular_values
)
_LEFT_VECTORS = Call(
    "left_vectors",
    (2, 2),
    lambda a: np.linalg.svd(a, False)[0],
    lambda t, _, a, da: _d_singular_vectors(t, *singular(a), da),
)
_RIGHT_VECTORS = Call(
    "right_vectors",
    (2, 2),
    lambda a: np.linalg.svd(a, False)[2].T,
    lambda t, _, a, da: _d_singular_vectors(t, *singular(a)[::-1], transposed(da)),
)
ORDER = Call("order", (1, 1), lambda x: np.argsort(x, kind="stable"))


def _factors(a: Any) -> Any:
    return _LU.of((lengths(a)[0] + 1, lengths(a)[0]), a)


def solve(a: Any, b: Any) -> Any:
    return _SOLVE.of(lengths(b), a, b, _factors(a))


def inverse(a: Any) -> Any:
    return _INVERSE.of(lengths(a), a, _factors(a))


def slogdet(a: Any) -> tuple[Any, Any]:
    return _SIGN.of((), _factors(a)), _LOG_SIZE.of((), a, _factors(a))


def cholesky(symmetric: Any) -> Any:
    return _CHOLESKY.of(lengths(symmetric), symmetric)


def eigenvalues(symmetric: Any) -> Any:
    return _EIGENVALUES.of(lengths(symmetric)[:1], symmetric)


def eigenvectors(symmetric: Any) -> Any:
    return _EIGENVECTORS.of(lengths(symmetric), symmetric)


def singular(a: Any) -> tuple[Any, Any, Any]:
    """U, s and V, without the columns that s has no value for."""
    (rows, columns), count = lengths(a), min(lengths(a))
    return _LEFT_VECTORS.of((rows, count), a), _SINGULAR_VALUES.of((count,), a), _RIGHT_VECTORS.of((columns, count), a)
