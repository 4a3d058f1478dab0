"""Dense linear algebra: written out in array operations for small matrices, and by LAPACK for larger ones."""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from fitgraph.graph.shapes import known
from fitgraph.tracing.array import Array, cannot, lift, unsupported
from fitgraph.tracing.numpy import lapack
from fitgraph.tracing.numpy.array_functions import traces

# The code grows with the number of rows. For a stack of matrices it is worth more, since LAPACK is called for each.
_MOST_WRITTEN_OUT, _MOST_IN_A_STACK = 12, 40


def _square(a: Any) -> tuple[Any, int]:
    matrix = Array(lift(a)).astype(float)
    if matrix.ndim < 2 or len(set(lengths := known(*matrix.node.shape[-2:]))) != 1:
        raise np.linalg.LinAlgError("The last two dimensions of the array must be square.")
    return matrix, lengths[0]


def _is_large(matrix: Any) -> bool:
    return lapack.lengths(matrix)[0] > (_MOST_WRITTEN_OUT if matrix.ndim == 2 else _MOST_IN_A_STACK)


def symmetric(a: Any, *, lower: bool = True) -> Any:
    """From one triangle, which is all that LAPACK reads."""
    matrix, size = _square(a)
    rows = Array(lift(np.arange(size)))
    return np.where(rows[:, None] >= rows if lower else rows[:, None] <= rows, matrix, lapack.transposed(matrix))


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
    columns = (right[:, None] if right.ndim == 1 else right).astype(float)
    solution = lapack.solve(matrix, columns) if _is_large(matrix) else _eliminated(matrix, columns, size)[0]
    return solution[..., 0] if right.ndim == 1 else solution


@traces(np.linalg.inv)
def _inv(a: Any) -> Any:
    matrix, size = _square(a)
    return lapack.inverse(matrix) if _is_large(matrix) else _solve(a, np.eye(size))


def _pivots(a: Any) -> tuple[Any, Any]:
    matrix, size = _square(a)
    _, pivots, sign = _eliminated(matrix, matrix, size)
    # After a pivot of 0 the rest are NaN, and the determinant is 0.
    return np.where(np.cumsum(pivots == 0, axis=-1) - (pivots == 0) > 0, 1.0, pivots), sign


@traces(np.linalg.det)
def _det(a: Any) -> Any:
    m, size = _square(a)
    if _is_large(m):
        sign, logarithm = lapack.slogdet(m)
        return sign * np.exp(logarithm)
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
    if _is_large(matrix := _square(a)[0]):
        return type(np.linalg.slogdet(np.eye(1)))(*lapack.slogdet(matrix))
    pivots, sign = _pivots(a)
    return type(np.linalg.slogdet(np.eye(1)))(sign * np.prod(np.sign(pivots), -1), np.sum(np.log(abs(pivots)), -1))


@traces(np.linalg.cholesky)
def _cholesky(a: Any) -> Any:
    (rest, size), columns = _square(a), []
    if _is_large(rest):
        return lapack.cholesky(symmetric(rest))
    for k in range(size):
        columns.append(np.where(np.arange(size) >= k, rest[..., k] / np.sqrt(rest[..., k : k + 1, k]), 0))
        rest = rest - columns[-1][..., :, None] * columns[-1][..., None, :]
    return np.stack(columns, -1)


@traces(np.linalg.eigvalsh)
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return lapack.eigenvalues(symmetric(a, lower=UPLO.upper() == "L"))


@traces(np.linalg.eigh)
def _eigh(a: Any, UPLO: str = "L") -> Any:
    matrix = symmetric(a, lower=UPLO.upper() == "L")
    return type(np.linalg.eigh(np.eye(1)))(lapack.eigenvalues(matrix), lapack.eigenvectors(matrix))


@traces(np.linalg.svd)
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    u, s, v = lapack.singular(matrix := Array(lift(a)).astype(float))
    if compute_uv and full_matrices and len(set(lapack.lengths(matrix))) > 1:
        raise cannot("the full SVD of a matrix that is not square", "Give full_matrices=False.")
    return type(np.linalg.svd(np.eye(1)))(u, s, lapack.transposed(v)) if compute_uv else s


@traces(np.linalg.pinv)
def _pinv(a: Any) -> Any:
    matrix = Array(lift(a)).astype(float)
    return lapack.PSEUDOINVERSE.of(lapack.lengths(matrix)[::-1], matrix)


@traces(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    matrix, right = (Array(lift(each)).astype(float) for each in (a, b))
    if rcond not in (None, -1):
        raise unsupported("numpy.linalg.lstsq with an rcond")
    (rows, count), columns = lapack.lengths(matrix), right[:, None] if right.ndim == 1 else right
    x = _pinv(matrix) @ columns
    # One more step wins back the digits that the explicit inverse loses.
    x = x + _pinv(matrix) @ (columns - matrix @ x)
    values = lapack.singular(matrix)[1]
    rank = np.sum(values > np.finfo(float).eps * max(rows, count) * values[0])
    squares = np.sum((columns - matrix @ x) ** 2, axis=0) if rows > count else np.zeros(0)
    return x[:, 0] if right.ndim == 1 else x, squares, rank, values


@traces(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    matrix, size = _square(a)
    if n <= 0:
        return _matrix_power(_inv(matrix), -n) if n else matrix * 0 + np.eye(size)
    half = _matrix_power(matrix @ matrix, n // 2) if n > 1 else None
    return matrix if half is None else half @ matrix if n % 2 else half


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


def _diagonals(labels: str, operand: Any) -> tuple[str, Any]:
    if len(distinct := "".join(dict.fromkeys(labels))) == len(labels):
        return labels, operand
    array = Array(lift(operand))
    places = np.ix_(*(np.arange(known(array.node.shape[labels.index(c)])[0]) for c in distinct))
    return distinct, array[tuple(places[distinct.index(c)] for c in labels)]


@traces(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    labels = given.split(",")
    wanted = wanted if arrow else "..." + "".join(c for c in sorted(string.ascii_letters) if given.count(c) == 1)
    # The axes of an ellipsis get letters of their own, and a repeated index takes the diagonal.
    counts = [lift(each).ndim - len(own) + 3 if "..." in own else 0 for own, each in zip(labels, operands, strict=True)]
    spare = "".join(c for c in string.ascii_letters if c not in subscripts)[: max(counts)]
    labels = [own.replace("...", spare[len(spare) - count :]) for own, count in zip(labels, counts, strict=True)]
    labels, operands = zip(*map(_diagonals, labels, operands), strict=True)
    given, wanted = ",".join(labels), wanted.replace("...", spare)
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
