"""Cholesky factors of the free block of a Hessian, and its inverse."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph._scipy import blas, lapack
from fitgraph._typing import Floats
from fitgraph.linalg.lazy_inverse import DeferredInverse
from fitgraph.linalg.schur import Arrowhead, SchurFactor

# Up to this size LAPACK's inverse of a triangle is fast, and its square of one would only start threads.
_SMALL = 48

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each copy of a Hessian gets new
# pages from the system, which takes a fifth of a fit of 300 parameters.
np.empty(2**21)


class Factor:
    """The Cholesky factor of the `chosen` block of a matrix, which it presents as scaled."""

    def __init__(self, matrix: Floats, lower: Floats, chosen: NDArray[np.bool_], scale: Floats) -> None:
        self._matrix, self._lower, self._chosen, self._scale = matrix, lower, chosen, scale

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """As None: a point keeps it only to spare work."""
        return type(None), ()

    def is_of(self, matrix: object, chosen: NDArray[np.bool_]) -> bool:
        return matrix is self._matrix and chosen.tobytes() == self._chosen.tobytes()

    @classmethod
    def of(
        cls, matrix: Any, chosen: NDArray[np.bool_], scale: Floats | None = None, damping: float = 0.0
    ) -> Factor | None:
        """None unless there is a block which, scaled and with damping on its diagonal, is positive definite."""
        size, held = len(chosen), (~chosen).nonzero()[0].tolist()
        if len(held) == size:
            return None
        if isinstance(matrix, Arrowhead):
            return _OfArrowhead.of(matrix, chosen, scale, damping)
        # Cholesky's method is unaffected by scaling, and padding is cheaper than taking the block out.
        work, scale = matrix.copy(), np.ones(size) if scale is None else scale.copy()
        if damping:
            work.reshape(-1)[:: size + 1] += damping * scale * scale
        for index in held if len(held) < 8 else [held]:
            work[index] = work[:, index] = scale[index] = 0.0
            work[index, index] = 1.0
        # The transpose is the same matrix, in the order that LAPACK wants.
        lower, failed = lapack.dpotrf(work.T, True, False, True)
        return None if failed or not math.isfinite(blas.dasum(lower.diagonal())) else cls(matrix, lower, chosen, scale)

    def solve(self, vector: Floats) -> Floats:
        return self.unscaled_solve(vector * self._scale) * self._scale

    def unscaled_solve(self, vector: Floats) -> Floats:
        # By position, since keywords cost more than the work: stride, offset, lower, transposed.
        return blas.dtrsv(self._lower, blas.dtrsv(self._lower, vector, 1, 0, 1), 1, 0, 1, 1)  # type: ignore[no-any-return]

    def least_pivot(self) -> float:
        """No smaller than the least eigenvalue, and small where one variable nearly repeats the others."""
        return float((self._scale / self._lower.diagonal()).max()) ** -2

    def unscaled_inverse(self) -> Floats:
        """With zeros outside the block."""
        root, held = _inverted(self._lower), (~self._chosen).nonzero()[0]
        if len(root) <= _SMALL:
            root = np.tril(root)
            inverse: Floats = root.T @ root
        else:
            lower = lapack.dlauum(root, True, True)[0]
            inverse = np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
        inverse[held, held] = 0
        return inverse


class _OfArrowhead(Factor):
    def __init__(self, matrix: Any, schur: SchurFactor, scale: Floats) -> None:
        self._matrix, self._schur, self._chosen, self._scale = matrix, schur, schur.chosen, scale

    @classmethod
    def of(
        cls, matrix: Any, chosen: NDArray[np.bool_], scale: Floats | None = None, damping: float = 0.0
    ) -> Factor | None:
        scale = np.where(chosen, 1.0 if scale is None else scale, 0)
        schur = matrix.factor(chosen, damping * scale * scale)
        return schur and cls(matrix, schur, scale)

    def unscaled_solve(self, vector: Floats) -> Floats:
        return self._schur.solve(vector)

    def least_pivot(self) -> float:
        return self._schur.least_pivot()

    def unscaled_inverse(self) -> Any:
        return DeferredInverse(self._schur)


def _inverted(lower: Floats) -> Floats:
    """By halves, whose products are several times faster than LAPACK's routine. The upper triangle means nothing."""
    if len(lower) <= _SMALL:
        return lapack.dtrtri(lower, True)[0]  # type: ignore[no-any-return]
    half, inverse = len(lower) // 2, np.empty(lower.shape, order="F")
    first = inverse[:half, :half] = _inverted(lower[:half, :half])
    second = inverse[half:, half:] = _inverted(lower[half:, half:])
    product = blas.dtrmm(1.0, first, lower[half:, :half], side=True, lower=True)
    inverse[half:, :half] = blas.dtrmm(-1.0, second, product, lower=True, overwrite_b=True)
    return inverse
