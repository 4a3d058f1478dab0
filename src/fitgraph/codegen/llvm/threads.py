"""Shares the chunks of a loop between threads.

The kernel starts and joins its own threads. With no pool there is nothing to break on `fork`, and
a whole evaluation stays one native call.
"""

from __future__ import annotations

from fitgraph.codegen.llvm.builder import Function, Module

_FUNCTION, _FRAME, _COUNT, _NEXT = range(4)


def run_chunks(module: Module) -> str:
    """The name of `f(chunk_function, frame, chunks, threads)`."""
    if "run_chunks" in module.definitions:
        return "run_chunks"
    _define_worker(module)
    module.unhurried |= {"run_chunks", "take_chunks"}
    code = Function(module, "run_chunks", ["ptr", "ptr", "i64", "i64"])
    function, frame, count, threads = code.parameters
    job = code.effect("ptr", 1, "alloca i64, i64 4")
    handles = code.effect("ptr", 1, f"alloca i64, {threads}")
    for field, value in (_FUNCTION, function), (_FRAME, frame), (_COUNT, count), (_NEXT, code.literal(0, "i64")):
        code.store(value, code.address(job, "i64", field))
    null, worker = code.symbol("null"), code.symbol("@take_chunks")
    with code.loop(1, threads) as (_, loop):
        started = loop.carry(code.literal(0, "i64"))
        arguments = [code.address(handles, "i64", started), null, worker, job]
        status = code.effect("i32", 1, code.call_text("pthread_create", "i32", arguments))
        # If a thread cannot be had, the others take its share.
        loop.update(started, status.equals(0).select(started + 1, started))
    code.effect("ptr", 1, f"call ptr @take_chunks({job})")
    with code.loop(0, started) as (index, _):
        handle = code.load("i64", code.address(handles, "i64", index))
        code.effect("i32", 1, code.call_text("pthread_join", "i32", [handle, null]))
    code.finish()
    return code.name


def _define_worker(module: Module) -> None:
    code = Function(module, "take_chunks", ["ptr"], "ptr")
    function, frame, count = (
        code.load(kind, code.address(code.parameters[0], "i64", field))
        for field, kind in ((_FUNCTION, "ptr"), (_FRAME, "ptr"), (_COUNT, "i64"))
    )
    code.do("br label %take")
    code.label("%take")
    chunk = code.effect("i64", 1, f"atomicrmw add {code.address(code.parameters[0], 'i64', _NEXT)}, i64 1 monotonic")
    code.do(f"br {chunk < count}, label %work, label %done")
    code.label("%work")
    code.do(f"call void {function.name}({frame}, {chunk})")
    code.do("br label %take")
    code.label("%done")
    code.finish(code.symbol("null"))
