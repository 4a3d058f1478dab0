"""`scipy.linalg`, by way of NumPy's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fitgraph.graph import loops
from fitgraph.tracing.array import Array, is_complex, lift, unsupported
from fitgraph.tracing.numpy import lapack
from fitgraph.tracing.numpy.complex_algebra import adjoint, hermitian, of_complex
from fitgraph.tracing.numpy.linear_algebra import symmetric
from fitgraph.tracing.python.replacements import as_traced
from fitgraph.tracing.solving.newton import state_like

# Enough for a norm of 1/2.
_TERMS = 15


def solve(a: Any, b: Any, lower: bool = False, assume_a: str | None = None, check_finite: bool = True) -> Any:
    """Like SciPy, this reads only one triangle of a matrix that is said to be symmetric."""
    if assume_a in ("pos", "positive definite", "her", "hermitian"):
        return np.linalg.solve(hermitian(a, lower=lower), as_traced(b))
    is_symmetric = assume_a in ("sym", "symmetric")
    if not is_symmetric and assume_a not in (None, "gen", "general"):
        raise unsupported(f"scipy.linalg.solve with assume_a={assume_a!r}")
    return np.linalg.solve(symmetric(a, lower=lower) if is_symmetric else as_traced(a), as_traced(b))


def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    factor = np.linalg.cholesky(hermitian(a, lower=lower))
    return factor if lower else adjoint(factor)


def solve_triangular(a: Any, b: Any, trans: Any = 0, lower: bool = False, check_finite: bool = True) -> Any:
    triangle = (np.tril if lower else np.triu)(as_traced(a))
    turned = lapack.transposed(triangle) if trans in (1, "T") else adjoint(triangle)
    return np.linalg.solve(triangle if trans in (0, "N") else turned, as_traced(b))


def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    return solve_triangular(factor, solve_triangular(factor, b, 2 * (not lower), lower), 2 * lower, lower)


def eigh(a: Any, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True) -> Any:
    return (np.linalg.eigvalsh if eigvals_only else np.linalg.eigh)(as_traced(a), "L" if lower else "U")


def expm(a: Any) -> Any:
    """Taylor's series of a part of the matrix that is small enough, squared again and again."""
    if is_complex([a]):
        return of_complex(expm, a)
    matrix = as_traced(a).astype(float)
    norm = np.max(np.sum(abs(matrix), axis=-1))._without_derivative()
    count = np.where(np.isfinite(norm), np.ceil(np.log2(np.maximum(2 * norm, 1.0))), 0.0)
    small, unit = matrix * 0.5**count, np.eye(lapack.lengths(matrix)[0])
    going, turns, total = state_like(True), state_like(0), state_like(matrix)
    # Horner's rule, as a loop so that its derivatives stay small.
    order = _TERMS - turns
    following = np.where(order > 0, unit + small @ total / np.maximum(order, 1), total @ total)
    states = [(going, True, turns + 1 < _TERMS + count), (turns, 0, turns + 1), (total, unit + 0 * small, following)]
    return Array(loops.loop(*([lift(each[k]) for each in states] for k in (1, 0, 2)), counted=True)[2])


def solve_discrete_lyapunov(a: Any, q: Any) -> Any:
    """As one linear system in all the elements, which suits small matrices."""
    matrix, (size, _) = as_traced(a), lapack.lengths(as_traced(a))
    return np.linalg.solve(np.eye(size * size) - np.kron(matrix, matrix), np.ravel(as_traced(q))).reshape(size, size)


def _lstsq(a: Any, b: Any, check_finite: bool = True) -> Any:
    x, squares, rank, values = np.linalg.lstsq(as_traced(a), as_traced(b))
    return x, squares[0] if np.ndim(b) == 1 and math.prod(np.shape(squares)) else squares, rank, values


STAND_INS = {
    **{
        each.__name__: each
        for each in (solve, cholesky, solve_triangular, cho_solve, eigh, expm, solve_discrete_lyapunov)
    },
    "cho_factor": lambda a, lower=False, overwrite_a=False, check_finite=True: (cholesky(a, lower), lower),
    "det": lambda a, check_finite=True: np.linalg.det(as_traced(a)),
    "eigvalsh": lambda a, *, lower=True, check_finite=True: eigh(a, lower=lower, eigvals_only=True),
    "inv": lambda a, check_finite=True: np.linalg.inv(as_traced(a)),
    "lstsq": _lstsq,
    "norm": lambda a, *, axis=None: np.linalg.norm(as_traced(a), axis=axis),
    "pinv": lambda a: np.linalg.pinv(as_traced(a)),
    "svd": lambda a, full_matrices=True, compute_uv=True: np.linalg.svd(as_traced(a), full_matrices, compute_uv),
    "svdvals": lambda a: np.linalg.svd(as_traced(a), compute_uv=False),
}
