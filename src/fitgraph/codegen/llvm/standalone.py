"""Steps that are not one loop nest: copies, running sums, and calls back to Python."""

from __future__ import annotations

from collections.abc import Sequence

from fitgraph.codegen.layout import CALLBACK, SIGNALS, STATUS, WORK
from fitgraph.codegen.llvm.access import Access
from fitgraph.codegen.llvm.builder import Value
from fitgraph.codegen.schedule import Step, cost
from fitgraph.graph.node import CONSTANT, Node
from fitgraph.graph.structural import SIZE

# Elements times instructions.
_WORK_BETWEEN_CHECKS = 500_000_000


def scalar(main: Access, node: Node) -> Value:
    """Read afresh, since a loop may have changed it."""
    if node.op in (CONSTANT, SIZE):
        return main.read(node, [])
    value = main.load(node, main.code.literal(0, "i64"))
    return value.differs(0) if node.dtype == "bool" else value


def copy(main: Access, node: Node, target: Value) -> None:
    code = main.code
    if node.shape:
        size = main.count(node.shape) * (1 if node.dtype == "bool" else 8)
        code.copy(target, main.base(node), size)
    else:
        value = scalar(main, node)
        code.store(value.convert("zext", "i8") if node.dtype == "bool" else value, target)


def emit_running_sum(node: Node, main: Access) -> None:
    code, (axis, backwards), kind = main.code, node.attr, "double" if node.dtype == "float64" else "i64"
    length, inner = main.length(node.shape[axis]), main.count(node.shape[node.ndim + axis + 1 :])
    with code.loop(0, main.count(node.shape[:axis])) as (outer, _), code.loop(0, inner) as (lane, _):
        with code.loop(0, length) as (step, loop):
            total = loop.carry(code.literal(0, kind))
            offset = (outer * length + (length - 1 - step if backwards else step)) * inner + lane
            following = total + main.load(node.args[0], offset)
            main.write(node, offset, following)
            loop.update(total, following)


def emit_host_call(node: Node, main: Access) -> None:
    code = main.code
    number, buffers = main.memory.host_call(node)
    with code.loop(0, scalar(main, node.args[0]).convert("zext", "i64")):
        for arg, buffer in zip(node.args[2:], buffers, strict=False):
            if not arg.shape:
                copy(main, arg, main.slot(buffer.slot))
        code.do(f"call void {code.load('ptr', main.slot(CALLBACK)).name}(i64 {number})")


def emit_signal_check(main: Access, steps: Sequence[Step]) -> None:
    """In one turn of a loop. About ten times a second it lets Python run, so that Ctrl-C stops the loop."""
    code = main.code
    work = code.load("i64", main.slot(WORK)) + 10
    for step in steps:
        # A loop inside this one has a shape of no known length, and counts its own work.
        shape = tuple(n for n in step.shape if isinstance(n, int) or n in main.memory.dims)
        work += main.count(shape) * (1 + sum(map(cost, step.nodes)))
    code.store(work, main.slot(WORK))
    with code.unlikely(work > _WORK_BETWEEN_CHECKS):
        code.store(code.literal(0, "i64"), main.slot(WORK))
        code.do(f"call void {code.load('ptr', main.slot(CALLBACK)).name}(i64 {SIGNALS})")
        with code.unlikely(code.load("i64", main.slot(STATUS)).differs(0)):
            code.leave()
