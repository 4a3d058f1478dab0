"""The Hessian of a loss with thousands of parameters: products with vectors at once, and its elements on demand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.autodiff.hessian.mixed_jacobian import scaled
from fitgraph.autodiff.hessian.sparse_hessian import HessianTerm
from fitgraph.linalg.dense_patches import Patch, add_to, patches_of
from fitgraph.linalg.schur import Arrowhead, Blocks, SchurFactor, add_squares

# Rows with more entries than this, on average, go to BLAS.
_MAX_IN_LIGHT_ROW = 60

Terms = Iterable[HessianTerm]


def assembled(terms: Terms, width: int) -> Arrowhead:
    """From the terms of a `SparseHessian`."""
    from scipy import sparse

    light, heavy, patches = sparse.csr_array((width, width)), [], list[Patch]()
    for first, weights, second in terms:
        left, right = first.sparse, second and second.sparse
        patches += patches_of((first, weights, second)) if weights.any() else ()
        if right is None and left.nnz > _MAX_IN_LIGHT_ROW * left.shape[0]:
            heavy.append((left, weights))
        elif weights.any():
            product = left.T.tocsr() @ scaled(left if right is None else right, weights)
            light += product if right is None else product + product.T
    is_local = _independent(light, [rows for rows, _ in heavy], patches)
    own, others = np.flatnonzero(is_local), np.flatnonzero(~is_local)
    shared, cross, local = light[others][:, others].toarray(), light[own][:, others], light.diagonal()[own]
    for rows, weights in heavy:
        of_own, of_others = rows[:, own], rows[:, others]
        weighted = scaled(of_own, weights).T.tocsr()
        cross += weighted @ of_others
        local += (weighted @ of_own).diagonal()
        add_squares(shared, of_others, weights)
    if patches:
        cross = _with_patches(patches, is_local, shared, cross)
    return Arrowhead(is_local, shared, cross, [Blocks(np.arange(len(own))[:, None], local[:, None, None])])


def _with_patches(patches: list[Patch], is_local: Mask, shared: Floats, cross: Any) -> Any:
    """Adds them to `shared`, and returns `cross` with them. None of their columns is local."""
    from scipy import sparse

    numbers = np.where(is_local, np.cumsum(is_local), np.cumsum(~is_local)) - 1
    if 4 * sum(is_local[rows].sum() * len(columns) for rows, columns, _ in patches) > np.prod(cross.shape):
        cross = cross.toarray()
    for rows, columns, values in patches:
        own, across = is_local[rows], numbers[columns]
        of_shared = values[~own] if own.any() else values
        add_to(shared, numbers[rows[~own]], across, of_shared)
        if rows is not columns:
            add_to(shared, across, numbers[rows[~own]], of_shared.T)
        if isinstance(cross, np.ndarray):
            add_to(cross, numbers[rows[own]], across, values[own])
        else:
            places = (each.ravel() for each in np.meshgrid(numbers[rows[own]], across, indexing="ij"))
            cross = cross + sparse.csr_array((values[own].ravel(), tuple(places)), cross.shape)
    return cross


def _independent(light: Any, heavy: list[Any], patches: list[Patch]) -> Mask:
    """Many variables of which no two are coupled, among those that are in at most one heavy row."""
    width = light.shape[0]
    chosen = sum((np.bincount(rows.indices, minlength=width) for rows in heavy), np.zeros(width)) <= 1
    for patch in patches:
        chosen[patch.columns] = False
    for meetings in (*heavy, light):
        among, names = meetings[:, np.flatnonzero(chosen)].tocoo(), np.flatnonzero(chosen)
        if meetings is light:
            # A greedy independent set: of two coupled variables, the one that is coupled to more others is dropped.
            ranks = np.diff(light.indptr).astype(np.int64) * width + np.arange(width)
            chosen[names[among.col][chosen[among.row] & (ranks[among.row] < ranks[names[among.col]])]] = False
        else:
            chosen[np.delete(names[among.col], np.unique(among.row, return_index=True)[1])] = False
    # The elimination needs something to be left.
    chosen[0] &= not chosen.all()
    return chosen


class LargeHessian:
    """At one point. Code that wants an array can treat it as one, at the cost of making that.

    `terms` is told whether only the squares are wanted. `shared` is kept from point to point, for a preconditioner.
    """

    def __init__(
        self, times: Callable[[Floats], Floats], terms: Callable[[bool], Terms], width: int, shared: dict[str, Any]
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
        found = assembled(self._terms(False), self._width)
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
        squares = ((rows, np.maximum(weights, 0), None) for rows, weights, _ in self._terms(True))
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
    made = LargeHessian(exact.dot, lambda _: (), len(exact.is_local), {})
    vars(made)["exact"] = exact
    return made
