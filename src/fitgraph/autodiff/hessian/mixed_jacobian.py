"""A Jacobian that is a sparse matrix plus products of matrices, which are multiplied out as late as possible."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fitgraph._typing import Floats

# So many elements of a product are worked on at a time, to stay in the cache.
_CHUNK = 2**17


class Product(NamedTuple):
    """left @ matrix @ right, with a sparse matrix on either side."""

    left: Any
    matrix: Floats
    right: Any


class Picked(NamedTuple):
    """left @ rows, both sparse, where many elements repeat each of a few long rows."""

    left: Any
    rows: Any


Part = TypeVar("Part", Product, Picked)


class MixedJacobian(NamedTuple):
    """The sum of its parts."""

    sparse: Any
    products: tuple[Product, ...] = ()
    picked: tuple[Picked, ...] = ()

    def with_rows(self, change: Callable[[Any], Any]) -> MixedJacobian:
        """After a linear map of the rows, which is given as a function of a sparse matrix."""
        products = tuple(each._replace(left=change(each.left)) for each in self.products)
        return MixedJacobian(change(self.sparse), products, tuple(Picked(change(a), b) for a, b in self.picked))

    def with_columns(self, change: Callable[[Any], Any]) -> MixedJacobian:
        products = tuple(each._replace(right=change(each.right)) for each in self.products)
        return MixedJacobian(change(self.sparse), products, tuple(Picked(a, change(b)) for a, b in self.picked))

    def gathered(self, index: Any) -> MixedJacobian:
        from scipy import sparse

        count, width = self.sparse.shape
        if len(index) < 2 * count or self.sparse.nnz < 2 * count:
            return self.with_rows(lambda rows: rows[index])
        lazy = Picked(sparse.eye_array(count, format="csr"), self.sparse)
        return MixedJacobian(sparse.csr_array((count, width)), self.products, (*self.picked, lazy)).with_rows(
            lambda rows: rows[index]
        )

    def repeated(self, length: int) -> MixedJacobian:
        return self if self.sparse.shape[0] == length else self.gathered(np.zeros(length, int))

    def unpicked(self) -> MixedJacobian:
        return MixedJacobian(_total([self.sparse, *(pruned(left) @ rows for left, rows in self.picked)]), self.products)

    def summed(self, adding: Any) -> MixedJacobian:
        """`adding @ self`. Where that mixes the rows of a matrix, it is multiplied out, or `left` would fill up."""
        found = self.with_rows(lambda rows: adding @ rows).unpicked()
        return found.multiplied_out() if any(p.left.nnz > p.left.shape[0] for p in found.products) else found

    def multiplied_out(self) -> MixedJacobian:
        """With one product, whose matrix has the columns that any of them uses."""
        from scipy import sparse

        columns = np.unique(np.concatenate([p.right.indices for p in self.products]))
        whole = np.zeros((self.sparse.shape[0], len(columns)))
        for left, matrix, right in self.products:
            right = right[:, columns]
            for rows in _chunks(len(whole), max(right.shape)):
                if (some := left[rows]).nnz:
                    whole[rows] += times_sparse(some @ matrix, right)
        left, right = (sparse.eye_array(length, format="csr") for length in self.sparse.shape)
        return self._replace(products=(Product(left, whole, right[columns]),))


def _chunks(count: int, width: int) -> Iterator[slice]:
    step = max(_CHUNK // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))


def times_sparse(matrix: Floats, right: Any) -> Floats:
    is_diagonal = right.shape[0] == right.shape[1] == right.nnz and right.diagonal().all()
    if not is_diagonal:
        return matrix @ right  # type: ignore[no-any-return]
    return matrix if (right.data == 1).all() else matrix * right.data


def pruned(matrix: Any) -> Any:
    """Without its stored zeros, which would carry a NaN into a product."""
    matrix = matrix.tocsr(copy=True)
    matrix.eliminate_zeros()
    return matrix


def _total(matrices: Sequence[Any]) -> Any:
    first, *others = [each for each in matrices if each.nnz] or matrices[:1]
    return sum(others, first)


def _joined(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Those that differ only in their left factor become one."""
    found: dict[tuple[int, ...], Part] = {}
    for part in parts:
        known = found.get(key := tuple(map(id, part[1:])))
        found[key] = part._replace(left=known.left + part.left) if known else part
    return tuple(found.values())


def added(parts: Sequence[MixedJacobian]) -> MixedJacobian:
    return MixedJacobian(
        _total([part.sparse for part in parts]),
        _joined(each for part in parts for each in part.products),
        _joined(each for part in parts for each in part.picked),
    )


def stacked(parts: Sequence[MixedJacobian]) -> MixedJacobian:
    from scipy import sparse

    parts = [part.unpicked() for part in parts]
    whole, products, start = sparse.vstack([part.sparse for part in parts], format="csr"), [], 0
    for part in parts:
        count = part.sparse.shape[0]
        for product in part.products:
            placing = sparse.eye_array(whole.shape[0], count, k=-start, format="csr")
            products.append(product._replace(left=placing @ product.left))
        start += count
    return MixedJacobian(whole, tuple(products))


def scaled(matrix: Any, factors: Any) -> Any:
    """Each row of a sparse matrix by its factor. A factor of 0 wins over NaN, as in a branch that is not taken."""
    if (factors == 1).all():
        return matrix
    each = np.repeat(np.ravel(factors), np.diff(matrix.indptr))
    data = matrix.data * each
    data[each == 0] = 0
    return type(matrix)((data, matrix.indices, matrix.indptr), matrix.shape)
