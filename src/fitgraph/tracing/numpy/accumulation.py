"""Many `a[block] += b`, as in assembling a stiffness matrix, as one segment sum.

Each by itself would make a whole new array, and its own loops.
"""

from __future__ import annotations

import math
import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph.graph.node import CONSTANT, Node, table
from fitgraph.graph.shapes import known
from fitgraph.graph.structural import GATHER, broadcast_to, concatenate, gather, reshape, segment_sum

Indices = NDArray[np.int64]


class _Sum(NamedTuple):
    """`base` plus terms. A term is an array with the numbers of some of its rows, and `positions` says where all go."""

    base: Node
    terms: list[tuple[Node, list[int]]]
    positions: Indices


_sums: weakref.WeakKeyDictionary[Node, _Sum] = weakref.WeakKeyDictionary()


def with_added(old: Node, positions: Indices, value: Node) -> Node | None:
    """`old`, with `value` added at these flat positions."""
    if old.dtype != "float64" or not positions.size or len(np.unique(positions)) < positions.size:
        return None
    base, terms, earlier = _sums.get(old) or _Sum(old, [], np.empty(0, np.int64))
    source, rows = broadcast_to(value, positions.shape), []
    # A loop that adds `blocks[i]` for each i becomes one gather.
    if source.op is GATHER and source.args[1].op is CONSTANT and source.attr == -source.args[0].ndim:
        source, rows = source.args[0], [source.args[1].attr]
        if terms and terms[-1][0] is source and terms[-1][1]:
            terms, rows = terms[:-1], terms[-1][1] + rows
    total, shape = _Sum(base, [*terms, (source, rows)], np.append(earlier, positions)), known(*old.shape)
    parts = [gather(each, table(own), -each.ndim) if own else each for each, own in total.terms]
    flat = [reshape(each, (math.prod(known(*each.shape)),)) for each in parts]
    added = segment_sum(concatenate(flat) if len(flat) > 1 else flat[0], table(total.positions), math.prod(shape))
    _sums[new := base + reshape(added, shape)] = total
    return new
