"""Calls a kernel many times in native code, and after each call copies some of its results."""

from __future__ import annotations

import functools

from fitgraph.codegen.layout import STATUS
from fitgraph.codegen.llvm import native
from fitgraph.codegen.llvm.builder import Function, Module
from fitgraph.codegen.llvm.loops import ENTRY
from fitgraph.codegen.llvm.target import host

# A job is 8-byte words: these, and then for each copy its source, its target, its size, and the target's stride.
KERNEL, FRAME, STEPS, COPIES, FIRST_COPY = range(5)


@functools.cache
def repeater() -> native.Entry:
    """It stops at a call that fails."""
    code = Function(Module(host()), ENTRY, ["ptr"])
    (job,) = code.parameters
    kernel, frame = (code.load("ptr", code.address(job, "i64", field)) for field in (KERNEL, FRAME))
    steps, copies = (code.load("i64", code.address(job, "i64", field)) for field in (STEPS, COPIES))
    with code.loop(0, steps) as (step, _):
        code.do(f"call void {kernel.name}({frame})")
        with code.unlikely(code.load("i64", code.address(frame, "i64", STATUS)).differs(0)):
            code.leave()
        with code.loop(0, copies) as (number, _):
            fields = (code.address(job, "i64", number * 4 + (FIRST_COPY + k)) for k in range(4))
            source, target, size, stride = map(code.load, ("ptr", "ptr", "i64", "i64"), fields)
            code.copy(code.address(target, "i8", step * stride), source, size)
    code.finish()
    return native.loaded(native.object_code(code.module))
