"""The loops of an `assemble` node: one routine for each kind of contribution, shared by the whole module."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fitgraph.codegen.layout import INDEX_ERROR, STATUS
from fitgraph.codegen.llvm.access import Access
from fitgraph.codegen.llvm.builder import Function, Module, Value
from fitgraph.codegen.llvm.elementary import mul_add
from fitgraph.graph.assembly import grouped
from fitgraph.graph.node import Node

_TILE = 16


def emit(node: Node, main: Access) -> None:
    kinds, symmetrised = node.attr
    code, (height, width) = main.code, map(main.length, node.shape)
    code.clear(main.base(node), height * width * 8)
    for kind, args in grouped(kinds, node.args):
        lengths = args[0].shape[:-1] if kind == "products" else args[0].shape
        count = main.count(lengths)
        operands = [main.slot(STATUS), main.base(node), height, width, count, *map(main.base, args)]
        _call(code, _ROUTINES[kind], [*operands, main.length(args[2].shape[0])] if kind == "picked_rows" else operands)
    if symmetrised:
        _call(code, _symmetrise, [main.base(node), width])


def _call(code: Function, routine: Callable[..., None], operands: list[Value]) -> None:
    module: Module = code.module
    name = f"assemble{routine.__name__}"
    if name not in module.definitions:
        function = Function(module, name, [operand.kind for operand in operands])
        routine(*function.parameters)
        function.finish()
    code.do(f"call void @{name}({', '.join(map(str, operands))})")


def _at(array: Value, offset: Value) -> Value:
    return array.code.address(array, "double", offset)


def _index(indices: Value, k: Value, length: Value, status: Value) -> Value:
    code = k.code
    index = code.load("i64", _at(indices, k))
    with code.unlikely(code.binary("icmp uge", index, length)):
        code.store(code.literal(INDEX_ERROR, "i64"), status)
        code.leave()
    return index


@contextmanager
def _when(condition: Value) -> Iterator[None]:
    with condition.code.loop(0, condition.convert("zext", "i64")):
        yield


def _add_row(target: Value, source: Value, factor: Value, first: Value | int, last: Value) -> None:
    code = last.code
    lanes = code.module.target.width
    whole = last - ((last - first) & (lanes - 1))
    for start, stop, step in (first, whole, lanes), (whole, last, 1):
        with code.loop(start, stop, step) as (j, _):
            old, new = (code.load("double", _at(row, j), step) for row in (target, source))
            code.store(mul_add(new, factor, old), _at(target, j))


def _nonzero(row: Value, start: Value, width: Value) -> Value:
    """A bit for each element of one vector of the row."""
    code, lanes = row.code, row.code.module.target.width
    vector = code.masked_load(_at(row, start), code.lane_numbers(lanes) < width - start)
    return vector.differs(0).as_bits().convert("zext", "i64")


@contextmanager
def _each_bit(bits: Value) -> Iterator[Value]:
    code = bits.code
    with code.loop(0, code.intrinsic("llvm.ctpop", bits)) as (_, loop):
        left = loop.carry(bits)
        yield code.intrinsic("llvm.ctpop", ~left & (left - 1))
        loop.update(left, left & (left - 1))


def _used_stretch(row: Value, width: Value) -> tuple[Value, Value]:
    """Where a row is not all zeros, in whole vectors if it can be."""
    code, lanes = row.code, row.code.module.target.width
    with code.loop(0, width, lanes) as (j, loop):
        first, last = loop.carry(width), loop.carry(code.literal(0, "i64"))
        is_used = _nonzero(row, j, width).differs(0)
        loop.update(first, is_used.select(code.intrinsic("llvm.smin", first, j), first))
        loop.update(last, is_used.select(code.intrinsic("llvm.smin", j + lanes, width), last))
    return code.intrinsic("llvm.smin", first, last), last


def _cells(status: Value, matrix: Value, height: Value, width: Value, count: Value, *args: Value) -> None:
    code, (rows, columns, values) = count.code, args
    with code.loop(0, count) as (k, _):
        cell = _at(matrix, _index(rows, k, height, status) * width + _index(columns, k, width, status))
        code.store(code.load("double", cell) + code.load("double", _at(values, k)), cell)


def _rows(status: Value, matrix: Value, height: Value, width: Value, count: Value, *args: Value) -> None:
    code, (rows, factors, values) = count.code, args
    with code.loop(0, count) as (k, _):
        factor = code.load("double", _at(factors, k))
        with _when(factor.differs(0)):
            _add_row(_at(matrix, _index(rows, k, height, status) * width), _at(values, k * width), factor, 0, width)


def _picked_rows(status: Value, matrix: Value, height: Value, width: Value, count: Value, *args: Value) -> None:
    code, (rows, factors, values, picks, choices) = count.code, args
    with code.loop(0, count) as (k, _):
        factor = code.load("double", _at(factors, k))
        with _when(factor.differs(0)):
            source = _at(values, _index(picks, k, choices, status) * width)
            _add_row(_at(matrix, _index(rows, k, height, status) * width), source, factor, 0, width)


def _products(status: Value, matrix: Value, height: Value, width: Value, count: Value, a: Value, b: Value) -> None:
    """In blocks of rows, so that those of `b` and a few of the matrix stay in the cache."""
    code = count.code
    starts, stops = code.stack(_TILE), code.stack(_TILE)
    with code.loop(0, count, _TILE) as (first, _):
        last = code.intrinsic("llvm.smin", first + _TILE, count)
        with code.loop(first, last) as (k, _):
            for ends, end in zip((starts, stops), _used_stretch(_at(b, k * width), width), strict=True):
                code.store(end, _at(ends, k - first))
        with code.loop(0, height, code.module.target.width) as (top, _), code.loop(first, last) as (k, _):
            with _each_bit(_nonzero(_at(a, k * height), top, height)) as lane:
                factor = code.load("double", _at(a, k * height + top + lane))
                stretch = (code.load("i64", _at(ends, k - first)) for ends in (starts, stops))
                _add_row(_at(matrix, (top + lane) * width), _at(b, k * width), factor, *stretch)


def _symmetrise(matrix: Value, size: Value) -> None:
    code = size.code
    with code.loop(0, size, _TILE) as (first, _), code.loop(first, size) as (i, _):
        with code.loop(first, code.intrinsic("llvm.smin", first + _TILE, i + 1)) as (j, _):
            below, above = _at(matrix, i * size + j), _at(matrix, j * size + i)
            total = code.load("double", below) + code.load("double", above)
            code.store(total, below)
            code.store(total, above)


_ROUTINES: dict[str, Callable[..., None]] = {
    "cells": _cells,
    "rows": _rows,
    "picked_rows": _picked_rows,
    "products": _products,
}
