"""A symmetric block-arrowhead matrix, and its factorisation by the Schur complement.

    | shared   crossᵀ |
    | cross    local  |    with `local` block diagonal

Local variables belong to one bin or one category. Eliminating them leaves only the shared block to factorise.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._scipy import lapack
from fitgraph._typing import Floats, Mask

_ROWS_AT_ONCE = 256


def add_squares(matrix: Floats, rows: Any, weights: Floats) -> None:
    """matrix += rowsᵀ diag(weights) rows. Neighbouring sparse rows share most of their columns."""
    for some, used, block in _in_chunks(rows):
        matrix[np.ix_(used, used)] += (block.T * weights[some]) @ block


def _in_chunks(rows: Any) -> Iterable[tuple[slice, Any, Floats]]:
    """Some rows at a time: which they are, the columns that they use, and those columns as an array."""
    if isinstance(rows, np.ndarray):
        yield slice(None), np.arange(rows.shape[1]), rows
        return
    for start in range(0, rows.shape[0], _ROWS_AT_ONCE):
        chunk = rows[some := slice(start, start + _ROWS_AT_ONCE)]
        used = np.flatnonzero(np.bincount(chunk.indices, minlength=rows.shape[1]))
        yield some, used, chunk[:, used].toarray()


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class Blocks(NamedTuple):
    """Diagonal blocks of one size. Row i of `places` numbers the local variables of block `values[i]`."""

    places: NDArray[np.int64]
    values: Floats


def _block_diagonal(blocks: Sequence[Blocks], size: int) -> Any:
    from scipy import sparse

    parts = [np.broadcast_arrays(values, places[:, :, None], places[:, None, :]) for places, values in blocks]
    values, rows, columns = (np.concatenate([part[i].ravel() for part in parts]) for i in range(3))
    return sparse.csr_array((values, (rows, columns)), (size, size))


@dataclass(frozen=True, eq=False)
class Arrowhead:
    """`is_local` is over all variables, and each block has them in order. `cross` is an array or a sparse matrix.

    Code that indexes it gets the dense matrix, at the cost of making that.
    """

    is_local: Mask
    shared: Floats
    cross: Any
    blocks: Sequence[Blocks]

    @functools.cached_property
    def _local(self) -> Any:
        return _block_diagonal(self.blocks, self.cross.shape[0])

    @functools.cached_property
    def _diagonal(self) -> Floats:
        found, local = np.empty(len(self.is_local)), np.empty(self.cross.shape[0])
        for places, values in self.blocks:
            local[places] = values.diagonal(axis1=1, axis2=2)
        found[self.is_local], found[~self.is_local] = local, self.shared.diagonal()
        return found

    def diagonal(self) -> Floats:
        return self._diagonal

    def dot(self, vector: Floats) -> Floats:
        own, shared, found = vector[self.is_local], vector[~self.is_local], np.empty(len(vector))
        found[self.is_local] = self._local @ own + self.cross @ shared
        found[~self.is_local] = self.shared @ shared + own @ self.cross
        return found

    __matmul__ = dot

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return _joined(self.is_local, self.shared, _dense(self.cross), self._local.toarray())

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def least_curvature(self, chosen: Mask, scale: Floats) -> tuple[float, Floats]:
        """A direction in the scaled variables, and its curvature. That is negative if any direction's clearly is."""
        own = np.flatnonzero(self.is_local)
        best: tuple[float, Any] = np.inf, np.zeros(len(chosen))
        whole = [(own[places], values) for places, values in self.blocks if len(places)]
        for places, values in whole:
            weights = np.where(chosen[places], 1 / scale[places], 0)
            curvatures, directions = np.linalg.eigh(values * weights[:, :, None] * weights[:, None, :])
            if curvatures[lowest := curvatures[:, 0].argmin(), 0] < best[0]:
                best = curvatures[lowest, 0], np.bincount(places[lowest], directions[lowest, :, 0], len(chosen))
        if best[0] < -1e-8 or (local := self.factor(chosen & self.is_local, 1e-7 * scale**2)) is None:
            return best
        # With positive blocks, the matrix is indefinite just where its Schur complement is.
        pulls, weights = _dense(local._local_inverse @ self.cross), np.where(chosen, 1 / scale, 0)[~self.is_local]
        curvatures, directions = np.linalg.eigh((self.shared - self.cross.T @ pulls) * np.outer(weights, weights))
        direction, shared = np.zeros(len(chosen)), weights * directions[:, 0]
        direction[~self.is_local], direction[self.is_local] = shared, -pulls @ shared
        length = float(np.linalg.norm(direction * scale)) or 1.0
        return curvatures[0] / length**2, direction * scale / length

    def factor(self, chosen: Mask, added: Floats | float = 0.0) -> SchurFactor | None:
        """Of the chosen block with `added` on its diagonal, if that is positive definite."""
        is_local, added = self.is_local, np.broadcast_to(added, chosen.shape)
        roots, pivot = [], 1.0
        for places, values in self.blocks:
            kept, identity = chosen[is_local][places], np.eye(places.shape[1])
            both = kept[:, :, None] & kept[:, None, :]
            block = np.where(both, values + added[is_local][places][:, None] * identity, identity)
            try:
                lower = np.linalg.cholesky(block)
            except np.linalg.LinAlgError:
                return None
            pivot = (lower.diagonal(axis1=1, axis2=2) ** 2 / block.diagonal(axis1=1, axis2=2)).min(initial=pivot)
            roots.append(Blocks(places, np.linalg.inv(lower) * both))
        root, complement = _block_diagonal(roots, self.cross.shape[0]), self.shared.copy()
        add_squares(complement, root @ self.cross, -np.ones(self.cross.shape[0]))
        complement[np.diag_indices_from(complement)] += added[~is_local]
        held = np.flatnonzero(~chosen[~is_local])
        complement[held], complement[:, held], complement[held, held] = 0, 0, 1
        lower, failed = lapack.dpotrf(complement.T, lower=True, overwrite_a=True)
        if failed or not np.isfinite(lower.trace() + pivot):
            return None
        squares = [Blocks(places, values.transpose(0, 2, 1) @ values) for places, values in roots]
        return SchurFactor(self, added, chosen, lower, _block_diagonal(squares, self.cross.shape[0]), pivot)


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
class SchurFactor:
    """The inverse of an `Arrowhead`'s chosen block, among zeros, without its elements.

    `_lower` is the Cholesky factor of the Schur complement.
    """

    _matrix: Arrowhead
    _added: Floats
    chosen: Mask
    _lower: Floats
    _local_inverse: Any
    _local_pivot: float

    def least_pivot(self) -> float:
        """With the diagonal scaled to 1. It is small where one variable nearly repeats the others."""
        shared = ~self._matrix.is_local
        diagonal, chosen = self._matrix.shared.diagonal() + self._added[shared], self.chosen[shared]
        return float(np.min(self._lower.diagonal()[chosen] ** 2 / diagonal[chosen], initial=self._local_pivot))

    def times(self, vector: Floats) -> Floats:
        """The product with the matrix itself, and what was added to it."""
        return self._matrix.dot(vector) + self._added * vector

    def solve(self, vector: Floats) -> Floats:
        is_local, cross, found = self._matrix.is_local, self._matrix.cross, np.zeros(len(vector))
        own, shared = self._local_inverse @ vector[is_local], self.chosen[~is_local]
        rest = np.where(shared, vector[~is_local] - own @ cross, 0)
        for transposed in False, True:
            rest = lapack.dtrtrs(self._lower, rest, lower=True, trans=transposed)[0]
        found[~is_local], found[is_local] = rest, own - self._local_inverse @ (cross @ rest)
        return found

    @functools.cached_property
    def _shared(self) -> Floats:
        """The inverse's shared block."""
        lower, held = lapack.dpotri(self._lower, lower=True)[0], np.flatnonzero(~self.chosen[~self._matrix.is_local])
        lower[held, held] = 0
        return lower + np.tril(lower, -1).T  # type: ignore[no-any-return]

    def diagonal(self) -> Floats:
        is_local, found, local = self._matrix.is_local, np.empty(len(self.chosen)), self._local_inverse.diagonal()
        for some, used, block in _in_chunks(self._local_inverse @ self._matrix.cross):
            local[some] += ((block @ self._shared[np.ix_(used, used)]) * block).sum(axis=1)
        found[is_local], found[~is_local] = local, self._shared.diagonal()
        return found

    def dense(self) -> Floats:
        pulls = -(self._local_inverse @ self._matrix.cross)
        cross = pulls @ self._shared
        return _joined(self._matrix.is_local, self._shared, cross, pulls @ cross.T + self._local_inverse.toarray())
