"""Linear algebra of complex matrices: by real ones twice as large where that works, and else by calls to LAPACK."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.tracing.array import cannot, unsupported
from fitgraph.tracing.numpy import lapack
from fitgraph.tracing.numpy.complex import WHOLE_FUNCTIONS, Complex, bilinear
from fitgraph.tracing.numpy.lapack import Call, Times, gaps, left, right, transposed
from fitgraph.tracing.numpy.linear_algebra import symmetric
from fitgraph.tracing.python.replacements import as_traced


def adjoint(a: Any) -> Any:
    return np.conj(transposed(a)) if isinstance(a, Complex) else transposed(a)


def hermitian(a: Any, *, lower: bool = True) -> Any:
    """From one triangle, which is all that LAPACK reads."""
    if not isinstance(z := as_traced(a), Complex):
        return symmetric(z, lower=lower)
    half = np.tril(z.imag, -1) if lower else np.triu(z.imag, 1)
    return Complex(symmetric(z.real, lower=lower), half - transposed(half))


def _packed(z: Any) -> Any:
    """The imaginary rows below the real ones."""
    return np.concatenate([z.real, z.imag], -2)


def _unpacked(a: Any) -> Any:
    if isinstance(a, np.ndarray):
        return a[: len(a) // 2] + 1j * a[len(a) // 2 :]
    rows = lapack.lengths(a)[0] // 2
    return Complex(a[..., :rows, :], a[..., rows:, :])


def of_complex(function: Callable[[Any], Any], a: Any) -> Any:
    """For a function such as a power series, which commutes with writing x + iy as [[x, -y], [y, x]]."""
    z = Complex.of(a)
    whole = function(_as_real(z))
    return _unpacked(whole[..., : lapack.lengths(whole)[1] // 2])


def _as_real(z: Complex) -> Any:
    return np.concatenate([_packed(z), _packed(Complex(-z.imag, z.real))], -1)


def _solve(a: Any, b: Any) -> Any:
    sides = Complex.of(b)
    found = _unpacked(np.linalg.solve(_as_real(Complex.of(a)), _packed(sides[:, None] if sides.ndim == 1 else sides)))
    return found[..., 0] if sides.ndim == 1 else found


def _cholesky(a: Any) -> Complex:
    """With each imaginary row next to its real one, the real factor is the complex one."""
    size = lapack.lengths(a.real)[0]
    order = np.arange(2 * size).reshape(2, size).T.ravel()
    factor = np.linalg.cholesky(np.take(np.take(_as_real(hermitian(a)), order, -2), order, -1))
    return Complex(factor[..., ::2, ::2], factor[..., 1::2, ::2])


def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    if rcond not in (None, -1):
        raise unsupported("numpy.linalg.lstsq with an rcond")
    matrix, sides = Complex.of(a), Complex.of(b)
    x, squares, rank, _ = np.linalg.lstsq(_as_real(matrix), _packed(sides[:, None] if sides.ndim == 1 else sides))
    return _unpacked(x)[:, 0] if sides.ndim == 1 else _unpacked(x), squares, rank // 2, _singular(_packed(matrix))[1]


def _d_phase(times: Times, _: Any, a: Any, da: Any) -> Any:
    inverse = of_complex(lapack.inverse, _unpacked(a))
    return np.sum(bilinear(times, transposed(inverse), _unpacked(da)).imag, axis=(-2, -1))


def _slogdet(a: Any) -> Any:
    sign = np.exp(1j * _PHASE.of((), _packed(a)))
    return type(np.linalg.slogdet(np.eye(1)))(sign, np.linalg.slogdet(_as_real(a))[1] / 2)


def _det(a: Any) -> Any:
    """Small ones by minors, which are smooth where the matrix is singular."""
    if (size := lapack.lengths(a.real)[0]) > 3 or lapack.lengths(a.real)[1] != size:
        sign, logarithm = _slogdet(a)
        return sign * np.exp(logarithm)
    if size == 1:
        return a[..., 0, 0]
    minors = (np.take(a[..., 1:, :], np.delete(np.arange(size), k), -1) for k in range(size))
    return sum((-1) ** k * a[..., 0, k] * _det(minor) for k, minor in enumerate(minors))


def _eigensystem(packed: Any) -> tuple[Any, Any]:
    rows, size = lapack.lengths(packed)
    return _EIGENVALUES.of((size,), packed), _unpacked(_EIGENVECTORS.of((rows, size), packed))


def _d_eigenvalues(times: Times, _: Any, a: Any, da: Any) -> Any:
    product, vectors = functools.partial(bilinear, times), _eigensystem(a)[1]
    return np.sum(product(np.conj(vectors), right(product, _unpacked(da), vectors)).real, axis=-2)


def _d_eigenvectors(times: Times, _: Any, a: Any, da: Any) -> Any:
    product, (values, vectors) = functools.partial(bilinear, times), _eigensystem(a)
    turned = left(product, adjoint(vectors), right(product, _unpacked(da), vectors))
    return _packed(left(product, vectors, product(gaps(values), turned)))


def _phases(row: Complex) -> Any:
    """What keeps that row of some vectors real, as LAPACK does. The differentials leave their phases open."""
    phase = np.conj(row) * (np.where(row.real < 0, -1.0, 1.0) / abs(row))
    return np.where(abs(row) > 0, phase, 1.0 + 0j)[..., None, :]


def _eigh(a: Any, UPLO: str = "L") -> Any:
    values, vectors = _eigensystem(_packed(hermitian(a, lower=(is_lower := UPLO.upper() == "L"))))
    return type(np.linalg.eigh(np.eye(1)))(values, vectors * _phases(vectors[..., 0 if is_lower else -1, :]))


def _singular(packed: Any) -> tuple[Any, Any, Any]:
    rows, columns = lapack.lengths(packed)
    count = min(rows // 2, columns)
    u, v = _LEFT_VECTORS.of((rows, count), packed), _RIGHT_VECTORS.of((2 * columns, count), packed)
    return _unpacked(u), _SINGULAR_VALUES.of((count,), packed), _unpacked(v)


def _d_singular_values(times: Times, _: Any, a: Any, da: Any) -> Any:
    product, (u, _, v) = functools.partial(bilinear, times), _singular(a)
    return np.sum(product(np.conj(u), right(product, _unpacked(da), v)).real, axis=-2)


def _d_singular_vectors(times: Times, u: Any, s: Any, v: Any, da: Any) -> Any:
    """As for real ones. U and V share equally the turn of the phase between them."""
    product, s = functools.partial(bilinear, times), s[..., None, :]
    moved = right(product, da, v)
    scaled = product(s, turned := left(product, adjoint(u), moved))
    within = product(gaps(s[..., 0, :] ** 2), scaled + adjoint(scaled))
    within = within + 1j * times(np.eye(lapack.lengths(s)[1]) / (2 * s), turned.imag)
    return _packed(left(product, u, within) + product(1 / s, moved - left(product, u, turned)))


def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    (u, s, v), (rows, columns) = _singular(_packed(a)), lapack.lengths(a.real)
    if not compute_uv:
        return s
    if full_matrices and rows != columns:
        raise cannot("the full SVD of a matrix that is not square", "Give full_matrices=False.")
    phases = _phases((v if rows >= columns else u)[..., 0, :])
    return type(np.linalg.svd(np.eye(1)))(u * phases, s, adjoint(v * phases))


_PHASE = Call("phase_of_determinant", (2, 0), lambda a: np.angle(np.linalg.slogdet(_unpacked(a))[0]), _d_phase)
_EIGENVALUES = Call("hermitian_values", (2, 1), lambda a: np.linalg.eigvalsh(_unpacked(a)), _d_eigenvalues)
_EIGENVECTORS = Call("hermitian_vectors", (2, 2), lambda a: _packed(np.linalg.eigh(_unpacked(a))[1]), _d_eigenvectors)
_SINGULAR_VALUES = Call(
    "complex_singular_values", (2, 1), lambda a: np.linalg.svd(_unpacked(a), compute_uv=False), _d_singular_values
)
_LEFT_VECTORS = Call(
    "complex_left_vectors",
    (2, 2),
    lambda a: _packed(np.linalg.svd(_unpacked(a), False)[0]),
    lambda times, _, a, da: _d_singular_vectors(times, *_singular(a), _unpacked(da)),
)
_RIGHT_VECTORS = Call(
    "complex_right_vectors",
    (2, 2),
    lambda a: _packed(np.linalg.svd(_unpacked(a), False)[2].conj().T),
    lambda times, _, a, da: _d_singular_vectors(times, *_singular(a)[::-1], adjoint(_unpacked(da))),
)

WHOLE_FUNCTIONS.update(
    {
        np.linalg.solve: _solve,
        np.linalg.inv: functools.partial(of_complex, np.linalg.inv),
        np.linalg.pinv: functools.partial(of_complex, np.linalg.pinv),
        np.linalg.matrix_power: lambda a, n: of_complex(lambda real: np.linalg.matrix_power(real, n), a),
        np.linalg.cholesky: _cholesky,
        np.linalg.lstsq: _lstsq,
        np.linalg.det: _det,
        np.linalg.slogdet: _slogdet,
        np.linalg.eigh: _eigh,
        np.linalg.eigvalsh: lambda a, UPLO="L": _eigh(a, UPLO)[0],
        np.linalg.svd: _svd,
    }
)
