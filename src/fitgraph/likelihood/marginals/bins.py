"""Histograms whose bins come in pieces, with gaps between those."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats

_CHUNK = 1 << 15


def sides_of(pieces: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The low and the high edge of each bin."""
    return np.concatenate([edges[:-1] for edges in pieces]), np.concatenate([edges[1:] for edges in pieces])


class Binned:
    """Values that have been sorted into bins once, to be summed with any weights."""

    def __init__(self, x: Floats, pieces: Sequence[Floats]) -> None:
        self._count, self._index = sum(len(edges) - 1 for edges in pieces), np.empty(len(x), np.intp)
        for start in range(0, len(x), _CHUNK):
            some, index, first = x[start : start + _CHUNK], self._index[start : start + _CHUNK], 0
            index[:] = self._count
            for edges in pieces:
                inside = (edges[0] <= some) & (some <= edges[-1])
                index[inside] = first + _located(some[inside], edges)
                first += len(edges) - 1

    def sums(self, weights: Floats) -> Floats:
        """Not NumPy's histogram, which takes differences of a running sum, in which a far tail is lost."""
        return np.bincount(self._index, weights, self._count + 1)[:-1].astype(float)


def _located(x: Floats, edges: Floats) -> NDArray[np.intp]:
    """A search is ten times slower than a guess that takes the bins as equal, so it only mends wrong guesses."""
    count = len(edges) - 1
    index = np.minimum(((x - edges[0]) * (count / (edges[-1] - edges[0]))).astype(np.intp), count - 1)
    wrong = (x < edges[index]) | (x >= edges[1:][index])
    index[wrong] = np.searchsorted(edges[1:-1], x[wrong], "right")
    return index  # type: ignore[no-any-return]
