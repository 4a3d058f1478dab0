"""A `gram` node in a chunked loop. The loop fills a tile with its rows, and a blocked routine multiplies full tiles.

A sum for each pair of rows, kept in the loop itself, would outgrow the registers, the cache and the compiler.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from fitgraph.codegen.llvm.builder import Function, Module, Value
from fitgraph.codegen.llvm.elementary import mul_add
from fitgraph.codegen.llvm.reductions import sum_of_lanes
from fitgraph.graph.node import Node

# On the stack, of which a thread may have only twice this.
_TILE_BYTES = 1 << 18
_MAX_DEPTH = 48


def _block(module: Module) -> int:
    """Its sums, one side's rows and one more row must fit in the registers."""
    return 4 if module.target.has("avx512f") or module.target.has("neon") else 3


def padded_size(node: Node, module: Module) -> int:
    size, block = node.shape[0], _block(module)
    assert isinstance(size, int)
    return -(-size // block) * block


class Tile:
    """Made before the loop over one chunk. `sums` is that chunk's own padded matrix."""

    def __init__(self, node: Node, code: Function, lanes: int, sums: Value) -> None:
        size = node.shape[0]
        assert isinstance(size, int)
        self._code, self._lanes, self._sums, self._size = code, lanes, sums, size
        self._padded, self._sides = padded_size(node, code.module), len(node.args) // (2 * size)
        self._turns = max(min(_TILE_BYTES // (16 * self._padded * lanes), _MAX_DEPTH) // self._sides, 1)
        # An odd number of vectors keeps the rows in different sets of the cache.
        self._stride = (self._turns * self._sides | 1) * lanes
        self._rows = code.stack(2 * self._padded * self._stride)
        for half in range(2):
            padding = code.address(self._rows, "double", (half * self._padded + size) * self._stride)
            code.clear(padding, code.literal(8 * (self._padded - size) * self._stride, "i64"))
        code.clear(sums, code.literal(8 * self._padded**2, "i64"))

    def add(self, values: Sequence[Value], mask: Value, done: Value, is_last: Value) -> None:
        """`done` counts the chunk's elements before these."""
        code, lanes = self._code, self._lanes
        turn = code.binary("urem", done / lanes, self._turns)
        first = code.address(self._rows, "double", turn * (self._sides * lanes))
        places = itertools.product(range(self._sides), range(2), range(self._size))
        for (side, half, row), value in zip(places, values, strict=True):
            offset = (half * self._padded + row) * self._stride + side * lanes
            code.store(mask.select(value, 0) if lanes > 1 else value, code.address(first, "double", offset))
        with code.unlikely(is_last | turn.equals(self._turns - 1)):
            numbers = (code.literal(number, "i64") for number in (self._padded, self._stride))
            arguments = [self._sums, self._rows, *numbers, (turn + 1) * (self._sides * lanes)]
            code.do(f"call void @{_multiply(code.module, lanes)}({', '.join(map(str, arguments))})")


def _multiply(module: Module, lanes: int) -> str:
    name, block = f"gram_tile{lanes}", _block(module)
    if name in module.definitions:
        return name
    code = Function(module, name, ["ptr", "ptr", "i64", "i64", "i64"])
    sums, rows, size, stride, used = code.parameters
    cells = list(itertools.product(range(block), repeat=2))
    with code.loop(0, size, block) as (i, _), code.loop(0, i + 1, block) as (j, _):
        starts = [[code.address(rows, "double", (first + k) * stride) for k in range(block)] for first in (i, size + j)]
        with code.loop(0, used, lanes) as (at, loop):
            totals = {cell: loop.carry(code.literal(0, lanes=lanes)) for cell in cells}
            left, right = (
                [code.load("double", code.address(row, "double", at), lanes) for row in side] for side in starts
            )
            for (a, b), total in totals.items():
                loop.update(total, mul_add(left[a], right[b], total))
        for (a, b), total in totals.items():
            cell = code.address(sums, "double", (i + a) * size + j + b)
            code.store(code.load("double", cell) + sum_of_lanes(total), cell)
    code.finish()
    return name


def over_chunks(module: Module) -> str:
    """The name of `f(result, size, chunks' matrices, padded size, chunks)`, which adds them in order."""
    if "gram_chunks" not in module.definitions:
        code = Function(module, "gram_chunks", ["ptr", "i64", "ptr", "i64", "i64"])
        result, size, sums, padded, chunks = code.parameters
        with code.loop(0, size) as (i, _), code.loop(0, i + 1) as (j, _):
            with code.loop(0, chunks) as (chunk, loop):
                total = loop.carry(code.literal(0))
                loop.update(
                    total, total + code.load("double", code.address(sums, "double", (chunk * padded + i) * padded + j))
                )
            for place in i * size + j, j * size + i:
                code.store(total, code.address(result, "double", place))
        code.finish()
    return "gram_chunks"
