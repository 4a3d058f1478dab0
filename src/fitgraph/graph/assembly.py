"""One matrix as the sum of many sparse contributions, added in place.

Jacobians and Hessians are built from this. It has no derivative of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from fitgraph.graph.node import Node, intern
from fitgraph.graph.ops import equal, where
from fitgraph.graph.shapes import Length, broadcast_shapes
from fitgraph.graph.structural import (
    Structural,
    arange,
    broadcast_to,
    checked_indices,
    gather,
    reshape,
    stack,
    sum_along,
)

Kind = Literal["cells", "rows", "picked_rows", "products"]
_ARITY = {"cells": 3, "rows": 3, "picked_rows": 4, "products": 2}
T = TypeVar("T")


class Contribution(NamedTuple):
    kind: Kind
    args: tuple[Node, ...]


def cells(rows: Node, columns: Node, values: Node) -> Contribution:
    """matrix[rows[k], columns[k]] += values[k]."""
    shape = broadcast_shapes(broadcast_shapes(rows.shape, columns.shape), values.shape) or (1,)
    return Contribution("cells", tuple(broadcast_to(node, shape) for node in (rows, columns, values)))


def rows(indices: Node, factors: Node, values: Node) -> Contribution:
    """matrix[indices[k], :] += factors[k] × values[k, :], wherever the factor is not zero."""
    shape = values.shape[:-1] or (1,)
    return Contribution("rows", (broadcast_to(indices, shape), broadcast_to(factors, shape), values))


def picked_rows(indices: Node, factors: Node, values: Node, picks: Node) -> Contribution:
    """matrix[indices[k], :] += factors[k] × values[picks[k], :], wherever the factor is not zero."""
    shape = broadcast_shapes(broadcast_shapes(indices.shape, factors.shape), picks.shape) or (1,)
    indices, factors, picks = (broadcast_to(node, shape) for node in (indices, factors, picks))
    if values.op is ASSEMBLE and values.attr == (("cells",), False) and picks is arange(values.shape[0]):
        # Such a matrix is mostly zeros, so its entries go straight to their places.
        own, columns, entries = values.args
        factors = gather(factors, own)
        return cells(gather(indices, own), columns, where(equal(factors, 0), 0.0, factors * entries))
    return Contribution("picked_rows", (indices, factors, values, picks))


def products(left: Node, right: Node) -> Contribution:
    """matrix += leftᵀ right, at a cost proportional to the elements of `left` that are not zero.

    A row of zeros in `right` adds nothing, even beside NaN.
    """
    return Contribution("products", (left, right))


def assemble(contributions: Sequence[Contribution], shape: tuple[Length, Length], *, symmetrised: bool = False) -> Node:
    """The sum; if `symmetrised`, plus its transpose."""
    args = tuple(arg for contribution in contributions for arg in contribution.args)
    return intern(ASSEMBLE, args, (tuple(kind for kind, _ in contributions), symmetrised), shape, "float64")


def grouped(kinds: Sequence[Kind], args: Sequence[T]) -> Iterator[tuple[Kind, list[T]]]:
    remaining = iter(args)
    return ((kind, [next(remaining) for _ in range(_ARITY[kind])]) for kind in kinds)


def _add_up(attr: Any, shape: tuple[int, int], *values: Any) -> Any:
    kinds, symmetrised = attr
    matrix = np.zeros(shape)
    for kind, args in grouped(kinds, values):
        if kind == "cells":
            np.add.at(matrix, (checked_indices(args[0], shape[0]), checked_indices(args[1], shape[1])), args[2])
        elif kind == "rows":
            indices, factors = checked_indices(args[0], shape[0]).ravel(), args[1].reshape(-1, 1)
            np.add.at(matrix, indices, np.where(factors == 0, 0, factors * args[2].reshape(len(indices), shape[1])))
        elif kind == "picked_rows":
            indices, factors, picks = (each[args[1] != 0] for each in (args[0], args[1], args[3]))
            picked = args[2][checked_indices(picks, len(args[2]))]
            np.add.at(matrix, checked_indices(indices, shape[0]), factors[:, None] * picked)
        else:
            axes, left = list(range(args[0].ndim - 1)), np.where(args[1].any(axis=-1, keepdims=True), args[0], 0)
            matrix += np.tensordot(left, args[1], (axes, axes))
    return matrix + matrix.T if symmetrised else matrix


ASSEMBLE: Structural = Structural(
    "assemble", _add_up, lambda node, shape, *args: intern(ASSEMBLE, args, node.attr, shape, "float64")
)


def gram(sides: Sequence[tuple[Sequence[Node], Sequence[Node]]], shape: tuple[Length]) -> Node:
    """matrix[i, j] = Σ over sides and elements of left[i] × right[j], for arrays of one axis.

    The sum must be symmetric, since only its lower triangle is worked out.
    """
    args = tuple(broadcast_to(node, shape) for left, right in sides for node in (*left, *right))
    size = len(sides[0][0])
    return intern(GRAM, args, None, (size, size), "float64")


def gram_written_out(args: Sequence[Node], size: int) -> Node:
    rows = [stack(args[start : start + size], -2) for start in range(0, len(args), size)]
    terms = [
        reshape(left, (size, 1, left.shape[-1])) * right for left, right in zip(rows[::2], rows[1::2], strict=True)
    ]
    return sum_along(sum(terms[1:], terms[0]))


def _gram(attr: None, shape: tuple[int, int], *values: Any) -> Any:
    rows = np.array(values).reshape(-1, 2, shape[0], len(values[0]))
    lower = np.tril(sum(left @ right.T for left, right in rows))
    return lower + np.tril(lower, -1).T


GRAM: Structural = Structural("gram", _gram, lambda node, shape, *args: intern(GRAM, args, None, shape, "float64"))
