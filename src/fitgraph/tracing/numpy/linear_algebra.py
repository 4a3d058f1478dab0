"""Small dense linear algebra, written out in array operations so that it differentiates like any other code."""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from fitgraph.graph.shapes import known
from fitgraph.tracing.array import Array, cannot, lift, unsupported
from fitgraph.tracing.numpy.array_functions import traces

# The code grows with the number of rows.
MAX_ROWS = 100


def _square(a: Any) -> tuple[Any, int]:
    matrix = Array(lift(a)).astype(float)
    if matrix.ndim < 2 or len(set(lengths := known(*matrix.node.shape[-2:]))) != 1:
        raise np.linalg.LinAlgError("The last two dimensions of the array must be square.")
    if lengths[0] > MAX_ROWS:
        raise cannot(f"linear algebra on more than {MAX_ROWS} rows", "Reduce the system.")
    return matrix, lengths[0]


def _eliminated(matrix: Any, right: Any, size: int) -> tuple[Any, Any, Any]:
    """Gauss-Jordan elimination with partial pivoting: the solution, the pivots, and the sign of the row exchanges."""
    rows, pivots = np.arange(size)[:, None], []
    sign: Any = 1.0
    for k in range(size):
        best = np.argmax(np.where(rows[:, 0] >= k, abs(matrix[..., k]), -1.0), axis=-1)
        chosen, here = rows == best[..., None, None], rows == k
        pivots.append(np.sum(np.where(chosen[..., 0], matrix[..., k], 0), axis=-1))
        sign = np.where(best == k, sign, -sign)
        column = np.where(chosen, matrix[..., k : k + 1, k : k + 1], matrix[..., k : k + 1])
        updated = []
        for block in matrix, right:
            row = np.sum(np.where(chosen, block, 0), axis=-2, keepdims=True) / pivots[-1][..., None, None]
            updated.append(np.where(here, row, np.where(chosen, block[..., k : k + 1, :], block) - column * row))
        matrix, right = updated
    return right, np.stack(pivots, -1), sign


@traces(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    (matrix, size), right = _square(a), Array(lift(b))
    if known(right.node.shape[-min(right.ndim, 2)]) != (size,):
        raise ValueError(f"A system of {size} equations cannot have a right side of shape {right.node.shape}.")
    solution = _eliminated(matrix, right[:, None] if right.ndim == 1 else right, size)[0]
    return solution[..., 0] if right.ndim == 1 else solution


@traces(np.linalg.inv)
def _inv(a: Any) -> Any:
    return _solve(a, np.eye(_square(a)[1]))


def _pivots(a: Any) -> tuple[Any, Any]:
    matrix, size = _square(a)
    _, pivots, sign = _eliminated(matrix, matrix, size)
    # After a pivot of 0 the rest are NaN, and the determinant is 0.
    return np.where(np.cumsum(pivots == 0, axis=-1) - (pivots == 0) > 0, 1.0, pivots), sign


@traces(np.linalg.det)
def _det(a: Any) -> Any:
    m, size = _square(a)
    if size == 2:
        return m[..., 0, 0] * m[..., 1, 1] - m[..., 0, 1] * m[..., 1, 0]
    if size == 3:
        return np.sum(m[..., 0, :] * _cross(m[..., 1, :], m[..., 2, :]), axis=-1)
    pivots, sign = _pivots(a)
    # Elimination that stops at a pivot of 0 has the value and not the derivatives. This zero makes those NaN.
    total = np.sum(m, axis=(-2, -1))
    unknown = np.where(np.any(pivots[..., :-1] == 0, axis=-1), np.sqrt(total - total), 0.0)
    return sign * np.prod(pivots, axis=-1) + unknown


@traces(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    pivots, sign = _pivots(a)
    return type(np.linalg.slogdet(np.eye(1)))(sign * np.prod(np.sign(pivots), -1), np.sum(np.log(abs(pivots)), -1))


@traces(np.linalg.cholesky)
def _cholesky(a: Any) -> Any:
    (rest, size), columns = _square(a), []
    for k in range(size):
        columns.append(np.where(np.arange(size) >= k, rest[..., k] / np.sqrt(rest[..., k : k + 1, k]), 0))
        rest = rest - columns[-1][..., :, None] * columns[-1][..., None, :]
    return np.stack(columns, -1)


@traces(np.cross)
def _cross(a: Any, b: Any) -> Any:
    u, v = Array(lift(a)), Array(lift(b))
    if known(u.node.shape[-1], v.node.shape[-1]) != (3, 3):
        raise ValueError("np.cross needs vectors of three components.")
    return np.stack([u[..., i] * v[..., j] - u[..., j] * v[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)


@traces(np.diag)
def _diag(v: Any) -> Any:
    array = v if isinstance(v, Array) else Array(lift(v))
    if array.ndim not in (1, 2):
        raise ValueError("np.diag needs an array of one or two dimensions.")
    diagonal = np.arange(min(known(*array.node.shape)))
    if array.ndim == 2:
        return array._view_by(lambda each: each[diagonal, diagonal] if isinstance(each, Array) else np.diag(each))
    return np.where(diagonal[:, None] == diagonal, array, 0)


@traces(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    labels = given.split(",")
    if "." in subscripts or any(len(set(each)) < len(each) for each in labels):
        raise unsupported("numpy.einsum with an ellipsis or with an index repeated in one operand")
    wanted = wanted if arrow else "".join(c for c in sorted(string.ascii_letters) if given.count(c) == 1)
    if len(operands) == 1 and sorted(wanted) == sorted(given) and isinstance(operands[0], Array):
        return np.transpose(operands[0], [given.index(c) for c in wanted])
    order = list(dict.fromkeys(wanted + "".join(labels)))
    product: Any = 1
    for own, operand in zip(labels, operands, strict=True):
        moved = np.transpose(Array(lift(operand)), sorted(range(len(own)), key=lambda i: order.index(own[i])))
        product = product * np.expand_dims(moved, tuple(i for i, c in enumerate(order) if c not in own))
    total = np.sum(product, tuple(range(len(wanted), len(order)))) if len(order) > len(wanted) else product
    return total > 0 if all(lift(each).dtype == "bool" for each in operands) else total


@traces(np.trace)
def _trace(a: Any) -> Any:
    array = Array(lift(a))
    if array.ndim < 2:
        raise ValueError("np.trace needs an array of two dimensions or more.")
    diagonal = np.arange(min(known(*array.node.shape[:2])))
    return np.sum(array[diagonal, diagonal], axis=0)
