"""A kernel behind the two C functions that nutpie's sampler calls, so that a chain runs with no Python."""

from __future__ import annotations

import functools
import math

from fitgraph.codegen.layout import STATUS
from fitgraph.codegen.llvm import native
from fitgraph.codegen.llvm.builder import Function, Module
from fitgraph.codegen.llvm.loops import ENTRY
from fitgraph.codegen.llvm.target import host

# The answer for a point that the sampler is to treat as a divergence.
NOT_FINITE = 4


@functools.cache
def log_density() -> native.Entry:
    """(size, point, gradient, value, addresses). Those are of a kernel, its frame, its input and its two outputs."""
    code = Function(Module(host()), ENTRY, ["i64", "ptr", "ptr", "ptr", "ptr"], "i64")
    size, point, gradient, value, addresses = code.parameters
    kernel, frame, own_point, own_gradient, own_value = (
        code.load("ptr", code.address(addresses, "i64", place)) for place in range(5)
    )
    code.copy(own_point, point, size * 8)
    code.do(f"call void {kernel.name}({frame})")
    code.copy(gradient, own_gradient, size * 8)
    code.store(found := code.load("double", own_value), value)
    with code.loop(0, size) as (place, loop):
        total = loop.carry(found)
        loop.update(total, total + code.load("double", code.address(gradient, "double", place)))
    is_sound = (abs(total) < math.inf) & code.load("i64", code.address(frame, "i64", STATUS)).equals(0)
    code.finish(is_sound.select(code.literal(0, "i64"), NOT_FINITE))
    return native.loaded(native.object_code(code.module))


@functools.cache
def draw() -> native.Entry:
    """(size, size, point, kept, addresses): it keeps the point as it is."""
    code = Function(Module(host()), ENTRY, ["i64", "i64", "ptr", "ptr", "ptr"], "i64")
    size, _, point, kept, _ = code.parameters
    code.copy(kept, point, size * 8)
    code.finish(code.literal(0, "i64"))
    return native.loaded(native.object_code(code.module))
