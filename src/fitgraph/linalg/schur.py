"""A symmetric matrix in which many variables, such as those of single bins, meet none of their own kind.

    | shared   crossᵀ |
    | cross    local  |    with `local` diagonal

Eliminating the local ones leaves only the shared block to factorise.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fitgraph._typing import Floats, Mask

_ROWS_AT_ONCE = 256


def add_squares(matrix: Floats, rows: Any, weights: Floats) -> None:
    """matrix += rowsᵀ diag(weights) rows, for sparse rows. Neighbours share most of their columns."""
    for start in range(0, len(weights), _ROWS_AT_ONCE):
        used, block = _packed(rows[start : start + _ROWS_AT_ONCE])
        matrix[np.ix_(used, used)] += (block.T * weights[start : start + _ROWS_AT_ONCE]) @ block


def _packed(rows: Any) -> tuple[Any, Floats]:
    """The columns that are used, and those as an array."""
    used = np.flatnonzero(np.bincount(rows.indices, minlength=rows.shape[1]))
    return used, rows[:, used].toarray()


@dataclass(frozen=True, eq=False)
class Arrow:
    """`is_local` is over all variables, and each block has them in order. `cross` is a sparse matrix."""

    is_local: Mask
    shared: Floats
    cross: Any
    local: Floats

    def diagonal(self) -> Floats:
        found = np.empty(len(self.is_local))
        found[self.is_local], found[~self.is_local] = self.local, self.shared.diagonal()
        return found

    def dense(self) -> Floats:
        return _joined(self.is_local, self.shared, self.cross.toarray(), np.diag(self.local))

    def factor(self, chosen: Mask, added: Floats | float = 0.0) -> ArrowFactor | None:
        """Of the chosen block with `added` on its diagonal, if that is positive definite."""
        is_local, added = self.is_local, np.broadcast_to(added, chosen.shape)
        local = np.where(chosen[is_local], self.local + added[is_local], np.inf)
        if not (local > 0).all():
            return None
        rest = self.shared.copy()
        add_squares(rest, self.cross, -1 / local)
        rest[np.diag_indices_from(rest)] += added[~is_local]
        held = np.flatnonzero(~chosen[~is_local])
        rest[held], rest[:, held], rest[held, held] = 0, 0, 1
        lower, failed = lapack.dpotrf(rest.T, lower=True, overwrite_a=True)
        if failed or not np.isfinite(lower.trace()):
            return None
        return ArrowFactor(self, added, chosen, lower, 1 / local)


def _joined(is_local: Mask, shared: Floats, cross: Floats, local: Floats) -> Floats:
    whole, own, others = np.empty((len(is_local),) * 2), np.flatnonzero(is_local), np.flatnonzero(~is_local)
    for rows, columns, block in (
        (others, others, shared),
        (own, others, cross),
        (others, own, cross.T),
        (own, own, local),
    ):
        whole[np.ix_(rows, columns)] = block
    return whole


@dataclass(frozen=True, eq=False)
class ArrowFactor:
    """The inverse of an `Arrow`'s chosen block, among zeros, without its elements."""

    _matrix: Arrow
    _added: Floats
    chosen: Mask
    _lower: Floats
    _reciprocals: Floats

    def least_pivot(self) -> float:
        """With the diagonal scaled to 1. It is small where one variable nearly repeats the others."""
        shared = ~self._matrix.is_local
        diagonal = self._matrix.shared.diagonal() + self._added[shared]
        return float(
            np.min(self._lower.diagonal()[self.chosen[shared]] ** 2 / diagonal[self.chosen[shared]], initial=1)
        )

    def times(self, vector: Floats) -> Floats:
        """The product with the matrix itself, and what was added to it."""
        matrix, is_local, found = self._matrix, self._matrix.is_local, np.empty(len(vector))
        own, shared = vector[is_local], vector[~is_local]
        found[is_local], found[~is_local] = (
            matrix.local * own + matrix.cross @ shared,
            matrix.shared @ shared + own @ matrix.cross,
        )
        return found + self._added * vector

    def solve(self, vector: Floats) -> Floats:
        is_local, cross, found = self._matrix.is_local, self._matrix.cross, np.zeros(len(vector))
        own, shared = vector[is_local] * self._reciprocals, self.chosen[~is_local]
        rest = np.where(shared, vector[~is_local] - own @ cross, 0)
        for transposed in False, True:
            rest = solve_triangular(self._lower, rest, transposed, lower=True, check_finite=False)
        found[~is_local], found[is_local] = rest, own - self._reciprocals * (cross @ rest)
        return found

    @functools.cached_property
    def _shared(self) -> Floats:
        """The inverse's shared block."""
        lower, held = lapack.dpotri(self._lower, lower=True)[0], np.flatnonzero(~self.chosen[~self._matrix.is_local])
        lower[held, held] = 0
        return lower + np.tril(lower, -1).T  # type: ignore[no-any-return]

    def diagonal(self) -> Floats:
        is_local, found, parts = self._matrix.is_local, np.empty(len(self.chosen)), [np.empty(0)]
        for start in range(0, len(self._reciprocals), _ROWS_AT_ONCE):
            used, block = _packed(self._matrix.cross[start : start + _ROWS_AT_ONCE])
            parts.append(((block @ self._shared[np.ix_(used, used)]) * block).sum(axis=1))
        found[~is_local] = self._shared.diagonal()
        found[is_local] = self._reciprocals * (1 + self._reciprocals * np.concatenate(parts))
        return found

    def dense(self) -> Floats:
        pulls = self._matrix.cross * -self._reciprocals[:, None]
        cross = pulls @ self._shared
        return _joined(self._matrix.is_local, self._shared, cross, pulls @ cross.T + np.diag(self._reciprocals))
