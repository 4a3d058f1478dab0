"""Adds up the small Hessians of a sum's terms, in the form that suits their pattern."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats, Mask
from fitgraph.autodiff.hessian.mixed_jacobian import MixedJacobian
from fitgraph.autodiff.hessian.sparse_hessian import HessianTerm
from fitgraph.linalg.schur import Arrowhead, Blocks

# Below this size a dense Cholesky factorisation is faster than a Schur complement.
_MIN_FOR_SCHUR = 160
_MAX_DENSE_CROSS = 64


class Piece(NamedTuple):
    """Matrices of one size. Row i of `places` numbers the variables of `values[i]`."""

    places: NDArray[np.int64]
    values: Floats


def local_variables(places: Sequence[NDArray[np.int64]], width: int) -> Mask | None:
    """Those that are coupled to others in one term at most. None if eliminating them would gain little."""
    coupling = [each for each in places if len(each) > 1]
    if width < _MIN_FOR_SCHUR or 4 * max(map(len, places), default=width) > width:
        return None
    is_local: Mask = np.bincount(np.concatenate([np.zeros(0, int), *coupling]), minlength=width) <= 1
    # The elimination needs something to be left.
    is_local[0] &= not is_local.all()
    return is_local if 2 * is_local.sum() > width else None


def as_dense(pieces: Sequence[Piece], width: int) -> Floats:
    whole = np.zeros((width, width))
    for places, values in pieces:
        np.add.at(whole.reshape(-1), (places[:, :, None] * width + places[:, None, :]).ravel(), values.ravel())
    return whole


def as_arrowhead(pieces: Sequence[Piece], is_local: Mask) -> Arrowhead:
    """The matrices of one piece must have their local variables in the same columns."""
    from scipy import sparse

    count = np.count_nonzero(is_local)
    # Each variable's number among the local ones, or among the shared ones.
    numbers = np.where(is_local, np.cumsum(is_local), np.cumsum(~is_local)) - 1
    shared, blocks, crossing = [], [], [np.zeros((3, 0))]
    # Terms of a single local variable, such as constraints, add to the diagonal of another term's block.
    diagonal, is_alone = np.zeros(count), np.ones(count, bool)
    for places, values in pieces:
        own = is_local[places[0]]
        rows, columns = numbers[places[:, own]], numbers[places[:, ~own]]
        shared.append(Piece(columns, values[:, ~own][:, :, ~own]))
        if own.tolist() == [True]:
            np.add.at(diagonal, rows.ravel(), values.ravel())
        elif own.any():
            blocks.append(Blocks(rows, values[:, own][:, :, own]))
            entries = np.broadcast_arrays(values[:, own][:, :, ~own], rows[:, :, None], columns[:, None, :])
            crossing.append(np.reshape(entries, (3, -1)))
            is_alone[rows] = False
    if is_alone.any():
        blocks.append(Blocks(np.flatnonzero(is_alone)[:, None], np.zeros((is_alone.sum(), 1, 1))))
    blocks = [Blocks(rows, values + diagonal[rows][:, None] * np.eye(rows.shape[1])) for rows, values in blocks]
    values, *indices = np.concatenate(crossing, axis=1)
    cross = sparse.coo_array((values, tuple(each.astype(int) for each in indices)), (count, len(is_local) - count))
    stored = cross.toarray() if cross.shape[1] <= _MAX_DENSE_CROSS else cross.tocsr()
    return Arrowhead(is_local, as_dense(shared, cross.shape[1]), stored, blocks)


def as_products(piece: Piece, width: int) -> HessianTerm:
    """As rowsᵀ diag(weights) rows, with an eigenvector in each row, so that the convex part can be told apart."""
    from scipy import sparse

    places, values = piece
    sizes = np.sqrt(abs(values.diagonal(axis1=1, axis2=2)))
    sizes = np.where(sizes > 0, sizes, 1)
    weights, vectors = np.linalg.eigh(values / sizes[:, :, None] / sizes[:, None, :])
    entries, columns = np.broadcast_arrays(vectors.transpose(0, 2, 1) * sizes[:, None, :], places[:, None, :])
    starts = np.arange(places.size + 1) * places.shape[1]
    rows = sparse.csr_array((entries.ravel(), columns.ravel(), starts), (places.size, width))
    return MixedJacobian(rows), weights.ravel(), None
