"""The inside of a step's loop nest: each node's value, and each write, for one vector of elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fitgraph.codegen.llvm import operations
from fitgraph.codegen.llvm.access import Access, Index, Run
from fitgraph.codegen.llvm.builder import Value
from fitgraph.codegen.llvm.reductions import Accumulator, combined
from fitgraph.codegen.llvm.stages import TILE
from fitgraph.codegen.schedule import Step
from fitgraph.graph.assembly import GRAM
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import CONSTANT, Node, is_constant
from fitgraph.graph.ops import where
from fitgraph.graph.structural import (
    ARANGE,
    BROADCAST,
    GATHER,
    REDUCTIONS,
    RESHAPE,
    SEGMENT_SUM,
    STACK,
    SUM,
    TRANSPOSE,
    WINDOW,
    piece_starts,
)


class Body:
    def __init__(self, access: Access, indices: Sequence[Index], tiles: Mapping[Node, Value] = {}) -> None:
        """`tiles` hold what earlier stages have computed."""
        self._access, self._code, self._indices = access, access.code, list(indices)
        self._tiles = tiles
        self._values: dict[Node, Value] = {}

    def emit(self, step: Step, accumulators: Mapping[Node, Accumulator]) -> None:
        access, stores = self._access, set(step.stores)
        pieces: dict[Node, list[tuple[Node, int]]] = {}
        starts = {join: piece_starts(join) for join in {join for join, _ in step.pieces}}
        for join, position in step.pieces:
            pieces.setdefault(join.args[position], []).append((join, starts[join][position]))
        for node in step.nodes:
            if node in accumulators:
                accumulators[node].add(*self._term(node))
            elif node.op is GRAM:
                continue
            elif node.op in REDUCTIONS:
                self._reduce_in_memory(node)
            elif node.op is SEGMENT_SUM:
                self._add_to_segments(node)
            else:
                value = self._values[node] = self._computed(node).spread(access.lanes)
                if node in stores:
                    access.write(node, access.offset(node, self._indices), value)
                for join, start in pieces.pop(node, ()):
                    self._write_piece(join, start, value)
        for node in step.stores:
            if node in self._tiles:
                access.write(node, access.offset(node, self._indices), self.operand(node))
        for node, places in pieces.items():
            for join, start in places:
                self._write_piece(join, start, self.operand(node))

    def operand(self, node: Node) -> Value:
        if node in self._values:
            return self._values[node]
        if node in self._tiles:
            (run,), code, lanes = self._indices, self._code, self._access.lanes
            assert isinstance(run, Run)
            place = code.address(self._tiles[node], "double", run.first & (TILE - 1))
            return code.pure("double", lanes, f"load <{lanes} x double>, {place}")
        return self._access.read(node, self._indices[len(self._indices) - node.ndim :]).spread(self._access.lanes)

    def _term(self, reduction: Node) -> tuple[Value, Value]:
        """What to add, and in which lanes. A choice between a product and zero joins the mask, to fuse with the sum."""
        term, mask = reduction.args[0], self._access.mask
        if reduction.op is SUM and term.op is where and term in self._values and is_constant(term.args[2], 0):
            return self.operand(term.args[1]), mask & self.operand(term.args[0])
        return self.operand(term), mask

    def _computed(self, node: Node) -> Value:
        op, access, indices = node.op, self._access, list(self._indices)
        if isinstance(op, Elementwise):
            return operations.apply(op.llvm, node.dtype, [self.operand(arg) for arg in node.args])
        if op is BROADCAST:
            return self.operand(node.args[0])
        if op is RESHAPE:
            return access.read(node, indices)
        if op is ARANGE:
            return access.each(indices[0]) if isinstance(indices[0], Run) else self._code.literal(0, "i64")
        if op is GATHER:
            return access.read(node.args[0], self._indirect(node.args[0], node.args[1], node.attr))
        if op is TRANSPOSE:
            for axis, index in zip(node.attr, self._indices[-len(node.attr) :], strict=True):
                indices[axis] = index
        else:
            assert op is WINDOW
            axis, start = node.attr
            indices[axis] = self._shifted(indices[axis], start)
        return access.read(node.args[0], indices)

    def _shifted(self, index: Index, by: int) -> Index:
        if index is None:
            return self._code.literal(by, "i64")
        return Run(index.first + by) if isinstance(index, Run) else index + by

    def _indirect(self, array: Node, table: Node, axis: int) -> list[Index]:
        """Indices into `array`, where the loop's axes for `table` stand in for its `axis`."""
        first = array.ndim + axis
        last = first + table.ndim
        if table in self._values and table.ndim == len(self._indices):
            index = self._values[table]
        else:
            index = self._access.read(table, self._indices[first:last])
        if table.op is not CONSTANT or not isinstance(array.shape[axis], int):
            self._access.check(index, array.shape[axis])
        return [*self._indices[:first], index, *self._indices[last:]]

    def _write_piece(self, join: Node, start: int, value: Value) -> None:
        indices = list(self._indices)
        if join.op is STACK:
            indices.insert(join.ndim + join.attr, None)
        indices[join.attr] = self._shifted(indices[join.attr], start)
        self._access.write(join, self._access.offset(join, indices), value)

    def _reduce_in_memory(self, node: Node) -> None:
        indices = list(self._indices)
        del indices[node.attr[0]]
        self._update(node, self._access.offset(node, indices), self.operand(node.args[0]))

    def _update(self, node: Node, offset: Value | Run, value: Value) -> None:
        self._access.write(node, offset, combined(node, self._access.load(node, offset), value))

    def _add_to_segments(self, node: Node) -> None:
        access, value = self._access, self.operand(node.args[0])
        offset = access.offset(node, self._indirect(node, node.args[1], node.attr))
        if isinstance(offset, Run) or access.lanes == 1:
            self._update(node, offset, value)
            return
        # Lanes may share a segment, so they go one at a time. Those out of range add 0 to the first element.
        offsets, values = access.mask.select(offset, 0), access.mask.select(value, 0)
        for lane in range(access.lanes):
            self._update(node, offsets.lane(lane), values.lane(lane))
