"""The Hessian of a loss with thousands of parameters: products with vectors at once, and its elements on demand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.autodiff.hessian.sparse_hessian import scaled
from fitgraph.linalg.schur import Arrowhead, Blocks, SchurFactor, add_squares

# Rows with more entries than this, on average, go to BLAS.
_MAX_IN_LIGHT_ROW = 60

Terms = Iterable[tuple[Any, Any, Any]]


def assembled(terms: Terms, width: int) -> Arrowhead:
    """From the terms of a `SparseHessian`."""
    from scipy import sparse

    light, heavy = sparse.csr_array((width, width)), []
    for left, weights, right in terms:
        if right is None and left.nnz > _MAX_IN_LIGHT_ROW * left.shape[0]:
            heavy.append((left, weights))
        elif weights.any():
            product = left.T.tocsr() @ scaled(left if right is None else right, weights)
            light += product if right is None else product + product.T
    is_local = _independent(light, [rows for rows, _ in heavy])
    own, others = np.flatnonzero(is_local), np.flatnonzero(~is_local)
    shared, cross, local = light[others][:, others].toarray(), light[own][:, others], light.diagonal()[own]
    for rows, weights in heavy:
        of_own, of_others = rows[:, own], rows[:, others]
        weighted = scaled(of_own, weights).T.tocsr()
        cross += weighted @ of_others
        local += (weighted @ of_own).diagonal()
        add_squares(shared, of_others, weights)
    return Arrowhead(is_local, shared, cross, [Blocks(np.arange(len(own))[:, None], local[:, None, None])])


def _independent(light: Any, heavy: list[Any]) -> Mask:
    """Many variables of which no two are coupled, among those that are in at most one heavy row."""
    width = light.shape[0]
    chosen = sum((np.bincount(rows.indices, minlength=width) for rows in heavy), np.zeros(width)) <= 1
    for meetings in (*heavy, light):
        among, names = meetings[:, np.flatnonzero(chosen)].tocoo(), np.flatnonzero(chosen)
        if meetings is light:
            # A greedy independent set: of two coupled variables, the one with the higher index is dropped.
            chosen[names[among.col][chosen[among.row] & (among.row < names[among.col])]] = False
        else:
            chosen[np.delete(names[among.col], np.unique(among.row, return_index=True)[1])] = False
    # The elimination needs something to be left.
    chosen[0] &= not chosen.all()
    return chosen


class LargeHessian:
    """At one point. Code that wants an array can treat it as one, at the cost of making that.

    `shared` is kept from point to point, for a preconditioner.
    """

    def __init__(
        self, times: Callable[[Floats], Floats], terms: Callable[[], Terms], width: int, shared: dict[str, Any]
    ) -> None:
        self._times, self._terms, self._width, self.shared = times, terms, width, shared
        # Whether the preconditioner was made at this point.
        self.is_preconditioned = False

    def __matmul__(self, vector: Floats) -> Floats:
        return self._times(vector)

    dot = __matmul__

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_arrowhead, (self.exact,)

    @functools.cached_property
    def exact(self) -> Arrowhead:
        found = assembled(self._terms(), self._width)
        self.shared["diagonal"] = found.diagonal()
        return found

    def preconditioner(self, floating: Mask) -> SchurFactor | None:
        """A factor of the convex part, perhaps at an earlier point. It also serves fits that hold more variables."""
        known: SchurFactor | None = self.shared.get("preconditioner")
        if known is None or (floating & ~known.chosen).any():
            known = self.shared["preconditioner"] = None
            self.is_preconditioned = True
            matrix = self._convex_part()
            diagonal = matrix.diagonal()
            # The loss is linear in a factor on bins with no events, whose step needs some scale.
            slight, more = (np.where(diagonal > 0, share * diagonal, 1.0) for share in (1e-9, 1e-3))
            known = self.shared["preconditioner"] = matrix.factor(floating, slight) or matrix.factor(floating, more)
        return known

    def forget_preconditioner(self) -> None:
        self.shared.pop("preconditioner", None)

    def _convex_part(self) -> Arrowhead:
        """The Gauss-Newton approximation: the terms that are squares with a positive weight."""
        squares = ((rows, np.maximum(weights, 0), None) for rows, weights, other in self._terms() if other is None)
        found = assembled(squares, self._width)
        self.shared["diagonal"] = found.diagonal()
        return found

    def diagonal(self) -> Floats:
        """Perhaps of an approximation at a point nearby, which is enough for a scale."""
        return self.shared["diagonal"] if "diagonal" in self.shared else self.exact.diagonal()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.exact)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]


def _from_arrowhead(exact: Arrowhead) -> LargeHessian:
    made = LargeHessian(exact.dot, tuple, len(exact.is_local), {})
    vars(made)["exact"] = exact
    return made
