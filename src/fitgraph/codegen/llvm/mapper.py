"""Calls a kernel in native code for each of many rows, copying the row's inputs in and its results out."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph.codegen.layout import STATUS
from fitgraph.codegen.llvm import native
from fitgraph.codegen.llvm.builder import Function, Module
from fitgraph.codegen.llvm.loops import ENTRY
from fitgraph.codegen.llvm.target import host

# A job is 8-byte words: these, and then the words of each copy. With no list of ROWS, they are 0, 1, 2 and so on.
KERNEL, FRAME, ROWS, COUNT, INPUTS, COPIES, FIRST_COPY = range(7)


class Copy(NamedTuple):
    """Between an array of the frame and the row of `other`. With a stride of 0, a result feeds the next call."""

    own: NDArray[Any]
    other: NDArray[Any]
    size: int
    stride: int


def by_row(own: NDArray[Any], rows: NDArray[Any]) -> Copy:
    size = rows[:1].nbytes
    return Copy(own, rows, size, size)


def job(call: Any, slots: NDArray[np.int64], inputs: Sequence[Copy], results: Sequence[Copy]) -> NDArray[np.int64]:
    """For no rows, until `ROWS` and `COUNT` are set. It keeps none of the arrays alive."""
    copies = [
        word for own, other, *sizes in (*inputs, *results) for word in (own.ctypes.data, other.ctypes.data, *sizes)
    ]
    kernel = ctypes.cast(call, ctypes.c_void_p).value
    return np.array([kernel, slots.ctypes.data, 0, 0, len(inputs), len(inputs) + len(results), *copies], np.int64)


@functools.cache
def mapper() -> native.Entry:
    """It takes the address of a job, and stops at a call that fails."""
    code = Function(Module(host()), ENTRY, ["ptr"])
    (words,) = code.parameters
    kernel, frame, rows = (code.load("ptr", code.address(words, "i64", field)) for field in (KERNEL, FRAME, ROWS))
    is_listed, count, inputs, copies = (
        code.load("i64", code.address(words, "i64", field)) for field in (ROWS, COUNT, INPUTS, COPIES)
    )
    with code.loop(0, count) as (step, _):
        row = code.rarely(is_listed.differs(0), lambda: code.load("i64", code.address(rows, "i64", step)), step)
        for is_input in True, False:
            with code.loop(0 if is_input else inputs, inputs if is_input else copies) as (number, _):
                fields = (code.address(words, "i64", number * 4 + (FIRST_COPY + k)) for k in range(4))
                own, first, size, stride = map(code.load, ("ptr", "ptr", "i64", "i64"), fields)
                ends = [own, code.address(first, "i8", row * stride)]
                target, source = ends if is_input else ends[::-1]
                code.copy(target, source, size)
            if is_input:
                code.do(f"call void {kernel.name}({frame})")
                with code.unlikely(code.load("i64", code.address(frame, "i64", STATUS)).differs(0)):
                    code.leave()
    code.finish()
    return native.loaded(native.object_code(code.module))
