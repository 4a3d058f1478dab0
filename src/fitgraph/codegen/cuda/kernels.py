"""A graph as CUDA C, with the plan of its launches."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fitgraph.codegen.cuda.printer import KernelPrinter
from fitgraph.codegen.cuda.sums import FOLD, Group, Sums
from fitgraph.codegen.layout import Buffer, Layout, Memory
from fitgraph.codegen.schedule import Step, each_in_own_memory, holder, schedule, stands_alone
from fitgraph.codegen.text.c_body import Body, running_term
from fitgraph.codegen.text.c_functions import DEFINITIONS
from fitgraph.codegen.text.listing import Text, without_marks
from fitgraph.errors import FitgraphError
from fitgraph.graph import loops
from fitgraph.graph import structural as s
from fitgraph.graph.assembly import ASSEMBLE, grouped
from fitgraph.graph.node import Graph, Node, placeholder, toposort
from fitgraph.graph.shapes import Shape

_PRELUDE = """#ifndef NAN
#define NAN __longlong_as_double(0x7ff8000000000000LL)
#endif
#ifndef INFINITY
#define INFINITY __longlong_as_double(0x7ff0000000000000LL)
#endif

static __device__ long long fg_lanes(long long cells, long long outputs, long long most)
{
    const long long lanes = outputs && cells / outputs < most ? cells / outputs : most;
    return lanes < 1 ? 1 : lanes;
}
"""
Extents = tuple[int, ...]


class Launch(NamedTuple):
    """It can use a thread for each element of `threads`. A sum's `lanes` are (nodes, most cells, outputs, span)."""

    kernel: str
    threads: Extents
    lanes: tuple[int, int, Extents, Extents] | None = None


class Repeat(NamedTuple):
    """Launches that are made again and again, as long as any element of `flag` is set."""

    flag: Buffer
    most_turns: int
    plan: list[Launch | Repeat]


class Kernels(NamedTuple):
    source: str
    layout: Layout
    plan: list[Launch | Repeat]


def runnable(graph: Graph) -> Graph:
    """In the operations that have CUDA."""
    if any(map(loops.calls_python, toposort(graph.outputs))):
        raise FitgraphError(
            "This cannot run on a GPU, since it calls back into Python: through fg.py_function, fg.print, fg.random, "
            "a raise, or a SciPy function that has no compiled form. Leave that out, or use device='cpu'."
        )
    return Graph(graph.inputs, each_in_own_memory(without_marks(graph.outputs)))


def emit(graph: Graph) -> Kernels:
    """For a `runnable` graph."""
    steps = schedule(graph.outputs)
    memory, emitter = Memory(graph, steps), _Emitter()
    plan = emitter.steps(steps, memory)
    code = "".join(emitter.texts)
    helpers = (
        text.replace("static ", "static __device__ ") for name, text in DEFINITIONS.items() if f"{name}(" in code
    )
    return Kernels(_PRELUDE + "".join(helpers) + code, memory.layout, plan)


class _Emitter:
    def __init__(self) -> None:
        self.texts: list[str] = []

    def _kernel(
        self, memory: Memory, written: Sequence[Node], threads: Shape, write: Callable[[KernelPrinter], None]
    ) -> Launch:
        write(out := KernelPrinter(memory, written))
        self.texts.append(out.finished(name := f"step{len(self.texts)}"))
        return Launch(name, memory.extents(threads))

    def _each(
        self, memory: Memory, written: Sequence[Node], shape: Shape, write: Callable[[KernelPrinter, list[Text]], None]
    ) -> Launch:
        """With a thread for each element of the shape."""

        def whole(out: KernelPrinter) -> None:
            with out.threads(out.count(shape)) as thread:
                write(out, out.indices(thread, shape))

        return self._kernel(memory, written, shape, whole)

    def steps(self, steps: Sequence[Step], memory: Memory) -> list[Launch | Repeat]:
        plan: list[Launch | Repeat] = []
        bodies: dict[Node, tuple[Memory, Graph]] = {}
        for step in steps:
            node = step.nodes[0] if step.nodes else None
            if node is None or not stands_alone(node):
                plan += self._nest(step, memory)
            elif node.op is loops.LOOP:
                plan += self._loop(node, memory, bodies)
            elif node.op is loops.RESULT:
                inner, body = bodies[node.args[0]]
                plan.append(self._copy(inner, body.inputs[node.attr], memory, node))
            else:
                plan += self._assemble(node, memory) if node.op is ASSEMBLE else [self._running_sum(node, memory)]
        return plan

    def _nest(self, step: Step, memory: Memory) -> list[Launch]:
        """One pass for each group of sums. The first also stores what the step stores."""
        totals = [node for node in step.nodes if node.op in (*s.REDUCTIONS, s.SEGMENT_SUM)]
        if not totals:
            return [self._each(memory, step.writes(), step.shape, lambda out, at: Body(out, step, at).write())]
        plan = []
        for number, group in enumerate(Group.all_in(totals, len(step.shape))):
            part = _part(step, group.nodes, with_stores=not number)
            plan += self._group(part, group, memory)
        return plan

    def _group(self, step: Step, group: Group, memory: Memory) -> list[Launch]:
        sums, count, outputs = Sums(group, step.shape), len(group.nodes), group.nodes[0].shape
        lanes = count, group.most_cells, memory.extents(outputs), memory.extents(step.shape[group.first : group.last])
        return [
            self._kernel(memory, step.writes(), (), lambda out: sums.terms(out, step))._replace(lanes=lanes),
            self._kernel(memory, [], (count, FOLD, *outputs), sums.first_fold),
            self._kernel(memory, group.nodes, (count, *outputs), sums.last_fold),
        ]

    def _copy(self, source: Memory, node: Node, memory: Memory, target: Node) -> Launch:
        both, there = copy.copy(memory), placeholder(object(), target.shape, target.dtype)
        both.slots = source.slots | {there: memory.slots[target]}
        return self._each(
            both,
            [there],
            node.shape,
            lambda out, at: out.line(f"{out.read(there, at).code} = {out.read(node, at).code};"),
        )

    def _loop(self, node: Node, memory: Memory, bodies: dict[Node, tuple[Memory, Graph]]) -> list[Launch | Repeat]:
        body = runnable(loops.runnable(node))
        steps = schedule(body.outputs)
        inner = memory.for_body(node, body, steps)
        bodies[node], pairs = (inner, body), enumerate(zip(node.args, body.inputs, strict=True))
        plan: list[Launch | Repeat] = [
            self._copy(memory, arg, inner, own) for i, (arg, own) in pairs if i < len(body.outputs) or not arg.shape
        ]
        turn = self.steps(steps, inner)
        turn += [
            self._copy(inner, following, inner, state)
            for following, state in zip(body.outputs, body.inputs, strict=False)
        ]
        flag = Buffer(inner.slots[body.inputs[0]], inner.extents(node.shape), "bool")
        return [*plan, Repeat(flag, loops.most_turns(node), turn)]

    def _running_sum(self, node: Node, memory: Memory) -> Launch:
        axis = node.ndim + node.attr[0]

        def write(out: KernelPrinter, at: list[Text]) -> None:
            with out.counting("k", (node.shape[axis],)):
                running_term(out, node, [*at[:axis], Text("k"), *at[axis:]])

        return self._each(memory, [node], node.shape[:axis] + node.shape[axis + 1 :], write)

    def _assemble(self, node: Node, memory: Memory) -> list[Launch]:
        """A thread looks through every contribution for what belongs to its own element, or to its own row."""
        kinds, symmetrised = node.attr
        parts = list(grouped(kinds, node.args))

        def flat(out: KernelPrinter, arg: Node, index: str) -> str:
            return f"{out.place(holder(arg))}[{index}]"

        def by_element(out: KernelPrinter, at: list[Text]) -> None:
            (i, j), (height, width) = (index.code for index in at), map(out.length, node.shape)
            out.line("double sum = 0;")
            for kind, args in (part for part in parts if part[0] != "cells"):
                row = flat(out, args[3], "k") if kind == "picked_rows" else "k"
                entry = flat(out, args[1 if kind == "products" else 2], f"{row} * {width} + {j}")
                if kind == "products":
                    shape, factor, wanted = (
                        args[0].shape[:-1],
                        flat(out, args[0], f"k * {height} + {i}"),
                        f"{entry} != 0",
                    )
                else:
                    shape, factor, wanted = args[0].shape, flat(out, args[1], "k"), f"{flat(out, args[0], 'k')} == {i}"
                with out.counting("k", shape):
                    out.line(f"if ({wanted} && {factor} != 0) sum += {factor} * {entry};")
            out.line(f"{out.read(node, at).code} = sum;")

        def by_row(out: KernelPrinter, at: list[Text]) -> None:
            for rows, columns, values in (args for kind, args in parts if kind == "cells"):
                cell, mine = (
                    out.read(node, [at[0], Text(flat(out, columns, "k"))]),
                    f"{flat(out, rows, 'k')} == {at[0].code}",
                )
                with out.counting("k", rows.shape):
                    out.line(f"if ({mine}) {cell.code} += {flat(out, values, 'k')};")

        def mirrored(out: KernelPrinter, at: list[Text]) -> None:
            below, above = out.read(node, at).code, out.read(node, at[::-1]).code
            out.line(f"if ({at[1].code} <= {at[0].code}) {below} = {above} = {below} + {above};")

        passes = [(node.shape, by_element), (node.shape[:1], by_row), *[(node.shape, mirrored)] * symmetrised]
        return [self._each(memory, [node], shape, write) for shape, write in passes]


def _part(step: Step, totals: Sequence[Node], *, with_stores: bool) -> Step:
    """What some of a step's sums need of it."""
    step = step if with_stores else dataclasses.replace(step, stores=[], pieces=[])
    needed = {*totals, *step.stores, *(join.args[position] for join, position in step.pieces)}
    for node in reversed(step.nodes):
        if node in needed:
            needed.update(node.args)
    return dataclasses.replace(step, nodes=[node for node in step.nodes if node in needed])
