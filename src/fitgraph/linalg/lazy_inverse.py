"""The inverse of a large Hessian, whose elements are worked out as they are asked for."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.linalg.schur import SchurFactor


class DeferredInverse:
    """It stands in for an array. Only its diagonal can be set. With no factor, it is 0 elsewhere."""

    __array_ufunc__ = None

    def __init__(self, factor: SchurFactor | None, diagonal: Floats | None = None) -> None:
        self._factor, self._scale = factor, 1.0
        self._diagonal: Any = factor.diagonal() if factor else diagonal

    def diagonal(self) -> Floats:
        return self._diagonal  # type: ignore[no-any-return]

    def __rmul__(self, scale: float) -> DeferredInverse:
        other = copy.copy(self)
        other._scale, other._diagonal = scale * self._scale, scale * self._diagonal
        return other

    def __matmul__(self, vector: Floats) -> Floats:
        return self._scale * self._factor.solve(vector) if self._factor else 0 * vector

    def __setitem__(self, key: tuple[int, int], value: float) -> None:
        self._diagonal[key[0]] = value

    def __getitem__(self, key: tuple[Any, Any]) -> Any:
        """Some rows of a column, or of a list of columns."""
        if not np.ndim(key[1]):
            return self[:, [key[1]]][key[0], 0]
        columns = np.zeros((len(self._diagonal), len(key[1])))
        for column, index in zip(columns.T, key[1], strict=True):
            column[index] = 1
            column[:] = self @ column
            column[index] = self._diagonal[index]
        return columns[key[0]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        whole = self._factor.dense() if self._factor else np.zeros((len(self._diagonal),) * 2)
        whole *= self._scale
        np.fill_diagonal(whole, self._diagonal)
        return whole
