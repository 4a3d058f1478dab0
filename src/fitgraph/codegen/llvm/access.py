"""Reads and writes array elements from inside a loop nest."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from fitgraph.codegen.layout import INDEX_ERROR, STATUS, Memory
from fitgraph.codegen.llvm.builder import Function, Value, vector_type
from fitgraph.codegen.llvm.operations import KINDS
from fitgraph.codegen.schedule import holder
from fitgraph.graph.node import CONSTANT, Node
from fitgraph.graph.shapes import Length, Shape
from fitgraph.graph.structural import SIZE


class Run(NamedTuple):
    """Consecutive indices, one per lane."""

    first: Value


# An index along one axis: the same in all lanes (None for 0), consecutive, or a vector.
Index = Value | Run | None


class Access:
    """The memory of one step. `mask` marks the lanes that are within the loop's range."""

    def __init__(self, code: Function, memory: Memory, lanes: int) -> None:
        self.code, self.memory, self.lanes = code, memory, lanes
        self.frame = code.parameters[0]
        self.mask = code.literal(True, "i1", lanes)

    def slot(self, index: int) -> Value:
        return self.code.address(self.frame, "i64", index)

    def invariant(self, index: int, kind: str) -> Value:
        with self.code.prologue():
            return self.code.pure(kind, 1, f"load {kind}, {self.slot(index)}")

    def length(self, length: Length) -> Value:
        if isinstance(length, int):
            return self.code.literal(length, "i64")
        return self.invariant(self.memory.dims[length], "i64")

    def count(self, shape: Shape) -> Value:
        return functools.reduce(operator.mul, map(self.length, shape), self.code.literal(1, "i64"))

    def base(self, node: Node) -> Value:
        slot = self.memory.slots[holder(node)]
        return self.invariant(slot, "ptr") if node.shape else self.slot(slot)

    def lane_numbers(self) -> Value:
        return self.code.lane_numbers(self.lanes)

    def each(self, run: Run) -> Value:
        return run.first + self.lane_numbers()

    def check(self, index: Value, length: Length) -> None:
        """Leave the kernel before an index out of range is used."""
        outside = self.code.binary("icmp uge", index, self.length(length))
        with self.code.unlikely((outside & self.mask if index.lanes > 1 else outside).anywhere()):
            self.code.store(self.code.literal(INDEX_ERROR, "i64"), self.slot(STATUS))
            self.code.leave()

    def offset(self, node: Node, indices: Sequence[Index]) -> Value | Run:
        """Where the elements are in the node's memory, which is always contiguous."""
        total, stride, consecutive = self.code.literal(0, "i64"), None, False
        for length, index in zip(reversed(node.shape), reversed(indices), strict=True):
            if length == 1:
                continue
            if isinstance(index, Run):
                consecutive |= stride is None
                index = index.first if stride is None else self.each(index)
            if index is not None:
                total = index if stride is None else total + index * stride
            with self.code.prologue():
                stride = self.length(length) if stride is None else stride * self.length(length)
        if consecutive and self.lanes > 1:
            return Run(total) if total.lanes == 1 else total + self.lane_numbers()
        return total

    def read(self, node: Node, indices: Sequence[Index]) -> Value:
        """The elements: a scalar if no index differs between lanes."""
        if node.op is CONSTANT:
            return self.code.literal(node.attr, KINDS[node.dtype])
        if node.op is SIZE:
            return self.length(node.attr)
        value = self.load(node, self.offset(node, indices), repeatable=True)
        return value.differs(0) if node.dtype == "bool" else value

    def load(self, node: Node, offset: Value | Run, *, repeatable: bool = False) -> Value:
        code, kind = self.code, stored_kind(node)
        emit = code.pure if repeatable else code.effect
        if isinstance(offset, Value) and offset.lanes == 1:
            return emit(kind, 1, f"load {kind}, {code.address(self.base(node), kind, offset)}")
        fill = code.literal(0, kind, self.lanes)
        name, pointer = self._masked("load", "gather", node, offset, fill)
        return emit(kind, self.lanes, code.call_text(name, fill.type, [pointer, self.mask, fill]))

    def write(self, node: Node, offset: Value | Run, value: Value) -> None:
        if node.dtype == "bool":
            value = value.convert("zext", "i8")
        if isinstance(offset, Value) and offset.lanes == 1:
            self.code.store(value.lane(0), self.code.address(self.base(node), value.kind, offset))
            return
        value = value.spread(self.lanes)
        name, pointer = self._masked("store", "scatter", node, offset, value)
        self.code.do(self.code.call_text(name, "void", [value, pointer, self.mask]))

    def _masked(self, block: str, apart: str, node: Node, offset: Value | Run, like: Value) -> tuple[str, Value]:
        if isinstance(offset, Run):
            return f"llvm.masked.{block}.{like.suffix}.p0", self.code.address(self.base(node), like.kind, offset.first)
        pointers = self.code.address(self.base(node), like.kind, offset)
        assert pointers.type == vector_type("ptr", self.lanes)
        return f"llvm.masked.{apart}.{like.suffix}.v{self.lanes}p0", pointers


def stored_kind(node: Node) -> str:
    return "i8" if node.dtype == "bool" else KINDS[node.dtype]
