"""Arguments and results that are nested tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from fitgraph.tracing.array import Array, is_complex
from fitgraph.tracing.numpy.complex import Complex


def is_numbers(value: Any) -> bool:
    """Whether the value is a list of plain numbers, or of such lists, which stands for an array."""
    return (
        type(value) is list
        and bool(value)
        and all(isinstance(x, int | float | np.number) or is_numbers(x) for x in value)
    )


def flatten(tree: Any, leaves: list[Any], *, lists_as_arrays: bool = False, pairs: bool = False) -> Hashable:
    """Append the tree's leaves to `leaves`, and return its structure.

    A traced complex value has two leaves; with `pairs`, so does a plain one.
    """
    if isinstance(tree, dict | tuple | list) and not (lists_as_arrays and is_numbers(tree)):
        items = tree.values() if isinstance(tree, dict) else tree
        children = tuple(flatten(item, leaves, lists_as_arrays=lists_as_arrays, pairs=pairs) for item in items)
        return (dict, tuple(tree), children) if isinstance(tree, dict) else (type(tree), None, children)
    if isinstance(tree, Complex) or (pairs and is_complex(tree)):
        leaves += [tree.real, tree.imag]
        return Complex, None, (None, None)
    leaves.append(tree)
    return None


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [unflatten(child, leaves) for child in children]
    if kind is Complex:
        return Complex(*items) if any(isinstance(item, Array) for item in items) else items[0] + 1j * items[1]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves: list[Any] = []
    structure = flatten(tree, leaves, lists_as_arrays=True)
    return unflatten(structure, map(function, leaves))
