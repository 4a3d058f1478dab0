"""Calls a kernel in native code for each of many rows, copying the row's inputs in and its results out."""

from __future__ import annotations

import functools

from fitgraph.codegen.layout import STATUS
from fitgraph.codegen.llvm import native
from fitgraph.codegen.llvm.builder import Function, Module
from fitgraph.codegen.llvm.loops import ENTRY
from fitgraph.codegen.llvm.target import host

# A job is 8-byte words: these, and then for each copy its place in the frame, that in row 0, and a row's size.
KERNEL, FRAME, ROWS, COUNT, INPUTS, COPIES, FIRST_COPY = range(7)


@functools.cache
def mapper() -> native.Entry:
    """It stops at a call that fails."""
    code = Function(Module(host()), ENTRY, ["ptr"])
    (job,) = code.parameters
    kernel, frame, rows = (code.load("ptr", code.address(job, "i64", field)) for field in (KERNEL, FRAME, ROWS))
    count, inputs, copies = (code.load("i64", code.address(job, "i64", field)) for field in (COUNT, INPUTS, COPIES))
    with code.loop(0, count) as (step, _):
        row = code.load("i64", code.address(rows, "i64", step))
        for is_input in True, False:
            with code.loop(0 if is_input else inputs, inputs if is_input else copies) as (number, _):
                fields = (code.address(job, "i64", number * 3 + (FIRST_COPY + k)) for k in range(3))
                own, first, size = map(code.load, ("ptr", "ptr", "i64"), fields)
                ends = [own, code.address(first, "i8", row * size)]
                target, source = ends if is_input else ends[::-1]
                code.copy(target, source, size)
            if is_input:
                code.do(f"call void {kernel.name}({frame})")
                with code.unlikely(code.load("i64", code.address(frame, "i64", STATUS)).differs(0)):
                    code.leave()
    code.finish()
    return native.loaded(native.object_code(code.module))
