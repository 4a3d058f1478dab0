"""A whole graph as one LLVM module: a function for each step, and `kernel`, which calls them in turn."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Container
from contextlib import ExitStack, nullcontext

from fitgraph.codegen.layout import BRIEF, CHUNK, ENDLESS_LOOP, STATUS, THREADS, Layout, Memory
from fitgraph.codegen.llvm import assembly, dense, gram, reductions, stages, standalone, threads
from fitgraph.codegen.llvm.access import Access, Index, Run
from fitgraph.codegen.llvm.body import Body
from fitgraph.codegen.llvm.builder import Function, Module, Value
from fitgraph.codegen.llvm.reductions import Accumulator
from fitgraph.codegen.llvm.target import Target
from fitgraph.codegen.schedule import Step, cost, each_in_own_memory, holder, schedule, stands_alone
from fitgraph.graph.assembly import ASSEMBLE, GRAM
from fitgraph.graph.loops import LOOP, RESULT, most_turns, runnable
from fitgraph.graph.node import Graph, Node, Op
from fitgraph.graph.opaque import HOST, Opaque
from fitgraph.graph.shapes import known
from fitgraph.graph.structural import DENSE, INDEXED, REDUCTIONS, RUNNING_SUM, SEGMENT_SUM

ENTRY = "kernel"
# Elements times instructions: about 100 µs of work, several times what starting a thread costs.
_WORK_PER_THREAD = 2_000_000
_FEW = 32
_MAX_STREAMS, _PREFETCHED = 16, 32
_ALONE: dict[Op, Callable[[Node, Access], None]] = {
    ASSEMBLE: assembly.emit,
    DENSE: dense.emit,
    HOST: standalone.emit_host_call,
    RUNNING_SUM: standalone.emit_running_sum,
}


def emit(graph: Graph, target: Target) -> tuple[Module, Layout]:
    """The IR of a graph whose outputs are all computed and distinct, and the layout of its frame."""
    steps = schedule(graph.outputs)
    memory, module = Memory(graph, steps), Module(target)
    main = Access(Function(module, ENTRY, ["ptr"]), memory, 1)
    _emit_steps(steps, main, "step", _only_for_matrices(steps, graph))
    main.code.finish()
    if any(node.op is LOOP for step in steps for node in step.nodes):
        module.unhurried.clear()
    elif not any(
        node.op is RUNNING_SUM or (node.op in REDUCTIONS and node.shape) for step in steps for node in step.nodes
    ):
        module.unhurried.add(ENTRY)
    return module, memory.layout


def _only_for_matrices(steps: list[Step], graph: Graph) -> set[int]:
    """The numbers of the steps that a brief run leaves out."""
    needed = {holder(node) for node in graph.outputs if node.op is not ASSEMBLE}
    if len(needed) == len(graph.outputs) or any(isinstance(node.op, Opaque) for step in steps for node in step.nodes):
        return set()
    found = set()
    for number, step in reversed(list(enumerate(steps))):
        if needed.isdisjoint(step.writes()):
            found.add(number)
        else:
            needed.update(step.reads())
    return found


def _emit_steps(steps: list[Step], main: Access, prefix: str, optional: Container[int] = ()) -> None:
    bodies: dict[Node, tuple[Access, Graph]] = {}
    for number, step in enumerate(steps):
        is_optional = number in optional
        with main.code.unlikely(main.invariant(BRIEF, "i64").equals(0), rarity=1) if is_optional else nullcontext():
            _emit_step(step, main, f"{prefix}{number}", bodies)
        if any(node.op in (*INDEXED, ASSEMBLE, HOST) for node in step.nodes):
            with main.code.unlikely(main.code.load("i64", main.slot(STATUS)).differs(0)):
                main.code.leave()


def _emit_step(step: Step, main: Access, name: str, bodies: dict[Node, tuple[Access, Graph]]) -> None:
    node = step.nodes[0] if step.nodes else None
    if node is None or not stands_alone(node):
        _Nest(step, name, main).emit()
    elif node.op is LOOP:
        bodies[node] = _emit_loop(node, main, name)
    elif node.op is RESULT:
        inner, body = bodies[node.args[0]]
        standalone.copy(inner, body.inputs[node.attr], main.base(node))
    else:
        _ALONE[node.op](node, main)


def _emit_loop(node: Node, main: Access, name: str) -> tuple[Access, Graph]:
    """The states live in the body's inputs."""
    code, body = main.code, runnable(node)
    body = Graph(body.inputs, each_in_own_memory(body.outputs))
    steps = schedule(body.outputs)
    inner = Access(code, main.memory.for_body(node, body, steps), 1)
    for position, (arg, own) in enumerate(zip(node.args, body.inputs, strict=True)):
        if position < len(body.outputs) or not arg.shape:
            standalone.copy(main, arg, inner.base(own))
    finished, status = code.fresh("finished"), main.slot(STATUS)
    with code.loop(0, most_turns(node) + 1):
        with code.loop(0, main.count(node.shape)) as (index, loop):
            going = loop.carry(code.literal(0, "i8"))
            loop.update(going, going | inner.load(body.inputs[0], index))
        turn = code.fresh("turn")
        code.do(f"br {going.differs(0)}, label {turn}, label {finished}")
        code.label(turn)
        standalone.emit_signal_check(inner, steps)
        _emit_steps(steps, inner, f"{name}_")
        for following, state in zip(body.outputs, body.inputs, strict=False):
            standalone.copy(inner, following, inner.base(state))
    code.store(code.literal(ENDLESS_LOOP, "i64"), status)
    code.do("ret void")
    code.label(finished)
    return inner, body


def _vector_axis(step: Step) -> int:
    """The last axis that is long enough to fill vectors, or else the longest."""
    lengths = [min(n, 4) if isinstance(n, int) else 4 for n in step.shape]
    return max(range(-len(lengths), 0), key=lambda axis: (lengths[axis], axis))


class _Nest:
    """The loops of one step. A long loop over one axis runs in chunks, which threads can share."""

    def __init__(self, step: Step, name: str, main: Access) -> None:
        self._step, self._main = step, main
        self._axis = _vector_axis(step) if step.shape else 0
        self._work = sum(map(cost, step.nodes)) + len(step.pieces)
        self._scatters = [node for node in step.nodes if node.op is SEGMENT_SUM]
        self._in_lanes = [node for node in step.nodes if node.op in REDUCTIONS and node.attr[0] == self._axis]
        self._grams = [node for node in step.nodes if node.op is GRAM]
        self._tiles: dict[Node, gram.Tile] = {}
        self._chunked = len(step.shape) == 1
        code = Function(main.code.module, name, ["ptr", "i64"] if self._chunked else ["ptr"])
        self._access = Access(code, main.memory, self._lanes())

    def _lanes(self) -> int:
        step = self._step
        if not step.shape or step.shape[self._axis] == 1:
            return 1
        # Vectors gain nothing where most of the work is to fetch and add single elements.
        scattered = sum(
            node.op in INDEXED and node.attr - node.args[1].ndim < self._axis <= node.attr for node in step.nodes
        )
        return 1 if scattered and self._work < 16 * scattered else self._main.code.module.target.width

    def emit(self) -> None:
        in_lanes = set(self._in_lanes)
        for node in self._step.nodes:
            if node.op is SEGMENT_SUM or (node.op in REDUCTIONS and node not in in_lanes):
                self._clear(node)
        if self._chunked:
            self._emit_chunks()
        else:
            self._emit_whole()
            self._main.code.do(f"call void @{self._access.code.name}({self._main.frame})")
        self._access.code.finish()
        if all(isinstance(n, int) for n in self._step.shape) and math.prod(known(*self._step.shape)) <= _FEW:
            self._access.code.module.unhurried.add(self._access.code.name)

    def _clear(self, node: Node) -> None:
        main, code = self._main, self._main.code
        count = main.count(node.shape)
        if node.op is SEGMENT_SUM:
            code.clear(main.base(node), count * 8)
            return
        with code.loop(0, count) as (index, _):
            main.write(node, index, reductions.identity(node, code))

    def _emit_whole(self) -> None:
        access, shape = self._access, self._step.shape
        if not shape:
            Body(access, []).emit(self._step, {})
            return
        with ExitStack() as loops:
            indices: list[Index] = [
                None if axis == self._axis else loops.enter_context(access.code.loop(0, access.length(shape[axis])))[0]
                for axis in range(-len(shape), 0)
            ]
            accumulators = self._emit_lanes(indices, 0, access.length(shape[self._axis]))
            del indices[self._axis]
            for node, accumulator in accumulators.items():
                access.write(node, access.offset(node, indices), accumulator.result())

    def _emit_lanes(self, outer: list[Index], start: Value | int, stop: Value) -> dict[Node, Accumulator]:
        """The innermost loop. It is always masked, since a copy for the remainder doubles the compile time."""
        access, indices = self._access, list(outer)
        with access.code.loop(start, stop, access.lanes) as (index, loop):
            accumulators = {node: Accumulator(node, access.code, loop, access.lanes) for node in self._in_lanes}
            step, tiles = self._emit_early_stages(index, stop)
            if access.lanes > 1:
                access.mask = access.lane_numbers() < stop - index
            indices[self._axis] = Run(index)
            self._prefetch(index)
            body = Body(access, indices, tiles)
            body.emit(step, accumulators)
            for node, tile in self._tiles.items():
                tile.add([*map(body.operand, node.args)], access.mask, index - start, index + access.lanes >= stop)
        return accumulators

    def _emit_early_stages(self, first: Value, stop: Value) -> tuple[Step, dict[Node, Value]]:
        """They run at the start of each tile. Gives the last stage, and the tiles that it reads."""
        access, code, step = self._access, self._access.code, self._step
        tiles: dict[Node, Value] = {}
        is_long = self._chunked and access.lanes > 1 and not isinstance(step.shape[0], int)
        early, last = stages.early_stages(step) if is_long else ([], step.nodes)
        if not early:
            return step, tiles
        with code.unlikely((first & (stages.TILE - 1)).equals(0), rarity=stages.TILE // access.lanes):
            end = code.intrinsic("llvm.smin", first + stages.TILE, stop)
            for nodes, kept in early:
                with code.loop(first, end, access.lanes) as (index, _):
                    access.mask = access.lane_numbers() < stop - index
                    body = Body(access, [Run(index)], tiles)
                    body.emit(Step(step.shape, nodes), {})
                    for node in kept:
                        tiles[node] = tile = code.stack(stages.TILE)
                        code.store(body.operand(node), code.address(tile, "double", index & (stages.TILE - 1)))
        return dataclasses.replace(step, nodes=last), tiles

    def _prefetch(self, index: Value) -> None:
        """The processor follows only so many streams by itself."""
        access, shape = self._access, self._step.shape
        columns = [
            node for node in dict.fromkeys(self._step.reads()) if node.shape == shape and node.dtype == "float64"
        ]
        if self._chunked and len(columns) > _MAX_STREAMS:
            code, ahead = access.code, index + _PREFETCHED
            for node in columns:
                flags = (code.literal(flag, "i32") for flag in (0, 2, 1))
                code.do(
                    code.call_text(
                        "llvm.prefetch.p0", "void", [code.address(access.base(node), "double", ahead), *flags]
                    )
                )

    def _emit_chunks(self) -> None:
        access, code, (length,) = self._access, self._access.code, self._step.shape
        plain = [node for node in self._in_lanes if access.lanes > 1 and reductions.is_plain_sum(node)]
        sizes = {node: reductions.numbers_per_chunk(node, access.lanes) for node in (*plain, *self._in_lanes)}
        sizes |= {node: gram.padded_size(node, code.module) ** 2 for node in self._grams}
        starts = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
        slot = access.memory.partial_sums(self._step.shape, sum(sizes.values())) if sizes else None

        def region(user: Access, start: int) -> Value:
            """Each reduction keeps the numbers of all its chunks together."""
            assert slot is not None
            return user.code.address(user.invariant(slot, "ptr"), "i64", _chunks(user.length(length)) * start)

        chunk = code.parameters[1]
        stop = code.intrinsic("llvm.smin", chunk * CHUNK + CHUNK, access.length(length))
        for node in self._grams:
            own = code.address(region(access, starts[node]), "i64", chunk * sizes[node])
            self._tiles[node] = gram.Tile(node, code, access.lanes, own)
        accumulators = self._emit_lanes([None], chunk * CHUNK, stop)
        main = self._main
        self._call_chunks(main.length(length))
        if plain:
            first = code.address(region(access, 0), "i64", chunk)
            reductions.store_sums([accumulators[node] for node in plain], first, _chunks(access.length(length)))
        for node, accumulator in accumulators.items():
            start = starts[node]
            for number, part in enumerate(accumulator.parts() if start >= len(plain) else ()):
                code.store(part, code.address(region(access, start), "i64", chunk * sizes[node] + number * part.lanes))
            count = _chunks(main.length(length)) * sizes[node]
            finish = reductions.over_chunks(code.module, node)
            main.code.do(f"call void @{finish}({main.base(node)}, {region(main, start)}, {count})")
        for node in self._grams:
            size, padded = main.length(node.shape[0]), main.code.literal(gram.padded_size(node, code.module), "i64")
            arguments = [main.base(node), size, region(main, starts[node]), padded, _chunks(main.length(length))]
            main.code.do(f"call void @{gram.over_chunks(code.module)}({', '.join(map(str, arguments))})")

    def _call_chunks(self, length: Value) -> None:
        main, code, name = self._main, self._main.code, self._access.code.name
        (whole,) = self._step.shape
        if self._scatters or (isinstance(whole, int) and whole <= CHUNK) or not code.module.target.has_threads:
            with code.loop(0, _chunks(length)) as (chunk, _):
                code.do(f"call void @{name}({main.frame}, {chunk})")
            return
        useful = code.intrinsic("llvm.smin", length * self._work / _WORK_PER_THREAD, _chunks(length))
        count = code.intrinsic("llvm.smin", useful, main.invariant(THREADS, "i64"))
        code.do(f"call void @{threads.run_chunks(code.module)}(ptr @{name}, {main.frame}, {_chunks(length)}, {count})")


def _chunks(length: Value) -> Value:
    return (length + (CHUNK - 1)) / CHUNK
