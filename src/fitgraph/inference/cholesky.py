"""Cholesky factors of the free block of a Hessian, and its inverse."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from fitgraph.model.quadrature import Floats

# Up to this size LAPACK's own inverse of a triangle is fast, and starts no threads.
_SMALL = 48


class Factor:
    """The Cholesky factor of the `chosen` block of a matrix, which it presents as scaled."""

    def __init__(self, matrix: Floats, lower: Floats, chosen: NDArray[np.bool_], scale: Floats) -> None:
        self._matrix, self._lower, self._chosen, self._scale = matrix, lower, chosen, scale

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """As None: a point keeps it only to spare work."""
        return type(None), ()

    def is_of(self, matrix: Floats, chosen: NDArray[np.bool_]) -> bool:
        return matrix is self._matrix and chosen.tobytes() == self._chosen.tobytes()

    @classmethod
    def of(
        cls, matrix: Floats, chosen: NDArray[np.bool_], scale: Floats | None = None, damping: float = 0.0
    ) -> Factor | None:
        """None unless there is a block which, scaled and with damping on its diagonal, is positive definite."""
        size, held = len(chosen), (~chosen).nonzero()[0].tolist()
        if len(held) == size:
            return None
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
        root = np.zeros_like(self._lower)
        _invert(self._lower, root)
        held = (~self._chosen).nonzero()[0]
        root[held, held] = 0
        return root.T @ root


def _invert(lower: Floats, inverse: Floats) -> None:
    """By halves, whose matrix products are several times faster than LAPACK's routine."""
    if len(lower) <= _SMALL:
        inverse[...] = np.tril(lapack.dtrtri(lower, True)[0])
        return
    first, second = slice(len(lower) // 2), slice(len(lower) // 2, None)
    for half in first, second:
        _invert(lower[half, half], inverse[half, half])
    inverse[second, first] = inverse[second, second] @ -(lower[second, first] @ inverse[first, first])
