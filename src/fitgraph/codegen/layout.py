"""Where a compiled graph keeps its values.

A kernel takes one argument: a frame of 8-byte slots. The frame holds a status, the thread limit, the way
back to Python, each symbolic length, each scalar that passes between steps, and the address of each array.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fitgraph.codegen.schedule import Step, holder
from fitgraph.graph.loops import LOOP, everywhere_in
from fitgraph.graph.node import DType, Graph, Node
from fitgraph.graph.opaque import HOST, Routine
from fitgraph.graph.shapes import Dim, Shape
from fitgraph.graph.structural import SIZE

# With BRIEF set, outputs that are assembled matrices are left out, with all that only they need.
# WORK counts what loops have done since Python last had a chance to handle a signal.
STATUS, THREADS, CALLBACK, BRIEF, WORK = range(5)
# In place of the number of a call to Python: there is nothing to do but to handle signals.
SIGNALS = -1
INDEX_ERROR, ENDLESS_LOOP, PYTHON_ERROR = 1, 2, 3
# Sums run over chunks of this many elements, whatever the number of threads.
CHUNK = 4096

# The slot of a symbolic length, or minus a known length.
Extent = int


@dataclass(frozen=True)
class Buffer:
    slot: int
    extents: tuple[Extent, ...]
    dtype: DType


@dataclass
class Layout:
    """A frame's plan, in plain numbers, so that it can be cached beside the machine code."""

    slots: int = 5
    has_loops: bool = False
    dims: list[int] = field(default_factory=list)
    inputs: list[Buffer] = field(default_factory=list)
    outputs: list[Buffer] = field(default_factory=list)
    temporaries: list[Buffer] = field(default_factory=list)
    # Partial sums: each has extents (length of the loop, minus the numbers kept per chunk).
    partial_sums: list[Buffer] = field(default_factory=list)
    # Calls to Python: the number of each one's routine, and its arguments followed by its result.
    routines: list[int] = field(default_factory=list)
    host_calls: list[list[Buffer]] = field(default_factory=list)

    def working_memory(self, lengths: tuple[int, ...]) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
        """One block for temporaries and partial sums, each on its own cache line: their slots, offsets and its size."""
        own = dict(zip(self.dims, lengths, strict=True))
        counts = [math.prod([own.get(n, -n) for n in buffer.extents]) for buffer in self.temporaries]
        counts += [(own.get(n, -n) // CHUNK + 1) * -each for n, each in (b.extents for b in self.partial_sums)]
        starts = 64 * np.cumsum([0, *(count // 8 + 1 for count in counts)])
        return np.array([b.slot for b in (*self.temporaries, *self.partial_sums)], int), starts[:-1], int(starts[-1])


def routines_of(graph: Graph) -> list[Routine]:
    return list(dict.fromkeys(node.attr for node in everywhere_in(graph.outputs) if node.op is HOST))


def symbolic_lengths(graph: Graph) -> list[Dim]:
    """The graph's symbolic lengths, in an order that depends only on its structure."""
    nodes = [*graph.inputs, *everywhere_in(graph.outputs)]
    lengths = (n for node in nodes for n in ((node.attr,) if node.op is SIZE else node.shape))
    return list(dict.fromkeys(n for n in lengths if isinstance(n, Dim)))


class Memory:
    """Gives every stored node a slot. Arrays whose lifetimes do not overlap share one."""

    def __init__(self, graph: Graph, steps: Sequence[Step]) -> None:
        self.layout = Layout()
        self.dims = {dim: self._new_slot() for dim in symbolic_lengths(graph)}
        self.layout.dims = list(self.dims.values())
        self.slots: dict[Node, int] = {}
        self._routines = routines_of(graph)
        self.layout.inputs = [self._buffer(node, node) for node in graph.inputs]
        self.layout.outputs = [self._buffer(holder(node), node) for node in graph.outputs]
        self._share_temporaries(steps)

    def partial_sums(self, loop: Shape, per_chunk: int) -> int:
        buffer = Buffer(self._new_slot(), self.extents((*loop, per_chunk)), "float64")
        self.layout.partial_sums.append(buffer)
        return buffer.slot

    def host_call(self, node: Node) -> tuple[int, list[Buffer]]:
        """Its number, and where Python finds its arguments and result. Scalar arguments are to be copied there."""
        buffers = [
            self._buffer(holder(arg), arg) if arg.shape or arg is node else Buffer(self._new_slot(), (), arg.dtype)
            for arg in (*node.args[2:], node)
        ]
        self.layout.routines.append(self._routines.index(node.attr))
        self.layout.host_calls.append(buffers)
        return len(self.layout.host_calls) - 1, buffers

    def for_body(self, loop: Node, body: Graph, steps: Sequence[Step]) -> Memory:
        """The memory inside a loop. It shares invariant arrays; its other inputs are to be copied in."""
        inner, self.layout.has_loops = copy.copy(self), True
        invariants = list(zip(body.inputs, loop.args, strict=True))[len(body.outputs) :]
        inner.slots = {node: self.slots[holder(arg)] for node, arg in invariants if arg.shape}
        for node in (*body.inputs, *map(holder, body.outputs)):
            if node not in inner.slots:
                buffer = inner._buffer(node, node)
                self.layout.temporaries += [buffer] if node.shape else []
        inner._share_temporaries(steps)
        return inner

    def _new_slot(self) -> int:
        self.layout.slots += 1
        return self.layout.slots - 1

    def extents(self, shape: Shape) -> tuple[Extent, ...]:
        return tuple(self.dims[n] if isinstance(n, Dim) else -n for n in shape)

    def _buffer(self, owner: Node, seen_as: Node) -> Buffer:
        if owner not in self.slots:
            self.slots[owner] = self._new_slot()
        return Buffer(self.slots[owner], self.extents(seen_as.shape), owner.dtype)

    def _share_temporaries(self, steps: Sequence[Step]) -> None:
        lasting = set(self.slots)
        last_use = {node: index for index, step in enumerate(steps) for node in step.reads()}
        expiring: dict[int, list[Node]] = {}
        free: dict[tuple[Shape, DType], list[int]] = {}
        for index, step in enumerate(steps):
            for node in step.writes():
                if node in self.slots or node in lasting or node.op is LOOP:
                    continue
                if spare := free.get((node.shape, node.dtype)):
                    self.slots[node] = spare.pop()
                elif node.shape:
                    self.layout.temporaries.append(self._buffer(node, node))
                else:
                    self.slots[node] = self._new_slot()
                expiring.setdefault(last_use[node], []).append(node)
            for node in expiring.pop(index, ()):
                free.setdefault((node.shape, node.dtype), []).append(self.slots[node])
