"""A few weighted rows that stand for a large table: conditional columns, or a normalising sample."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.model.density.density import Columns

_FEW_VALUES = 16
_MAX_CLASSES = 64


class Strata:
    """Cuts the table into cells of equal weight, and takes a row from the middle of each.

    That follows the distribution far more closely than a random draw would. The cells are stretches of a Z-order curve
    through the columns' ranks. Rows that differ in a column with few values, such as a tag, never share a cell.
    """

    def __init__(self, columns: Columns, weights: Floats) -> None:
        self._columns, self._weights = columns, weights

    def __len__(self) -> int:
        return len(self._weights)

    @property
    def is_discrete(self) -> bool:
        """Whether a few rows give the whole table exactly."""
        return not self._sorted[2]

    @functools.cached_property
    def _sorted(self) -> tuple[NDArray[np.intp], NDArray[np.int64], bool]:
        """The order of the rows, the class of each in that order, and whether a class holds different rows."""
        classes, count, ranks = np.zeros(len(self), np.int64), 1, []
        for each in self._columns.values():
            listed, rank = np.unique(each, return_inverse=True)
            if len(listed) <= _FEW_VALUES and count * len(listed) <= _MAX_CLASSES:
                classes, count = classes * len(listed) + rank, count * len(listed)
            else:
                ranks.append(rank / len(listed))
        bits = min(20, 56 // max(len(ranks), 1))
        key, digits = classes.copy(), [(each * (1 << bits)).astype(np.int64) for each in ranks]
        for bit in reversed(range(bits)):
            for digit in digits:
                key = (key << 1) | ((digit >> bit) & 1)
        order = np.argsort(key, kind="stable")
        return order, classes[order], bool(ranks)

    def whole(self) -> tuple[Columns, Floats]:
        return self._columns, self._weights

    def rows(self, count: int) -> tuple[Columns, Floats]:
        """About so many, with neighbours next to each other."""
        order, classes, varies = self._sorted
        weights = self._weights[order]
        if not varies or len(self) > count:
            sizes = np.cumsum(abs(weights))
            cells = (sizes * (count * varies * (1 - 1e-12) / sizes[-1])).astype(np.int64)
            starts = np.flatnonzero(np.append(True, (np.diff(cells) != 0) | (np.diff(classes) != 0)))
            order, weights = order[(starts + np.append(starts[1:], len(self))) // 2], np.add.reduceat(weights, starts)
        return {name: each[order] for name, each in self._columns.items()}, weights
