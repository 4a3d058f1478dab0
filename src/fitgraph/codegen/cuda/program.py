"""A graph ready to run on a GPU. Its data stay there, and only arguments and results cross the bus."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph._cache import LRUCache
from fitgraph.codegen.cuda import gpu
from fitgraph.codegen.cuda.kernels import Extents, Kernels, Launch, Repeat, emit, runnable
from fitgraph.codegen.cuda.sums import SCRATCH, most_lanes
from fitgraph.codegen.layout import STATUS, Buffer, symbolic_lengths
from fitgraph.codegen.runtime.batch import joined_rows
from fitgraph.codegen.runtime.kernels import counts, fingerprint
from fitgraph.codegen.runtime.program import Separated
from fitgraph.errors import OutOfRangeError
from fitgraph.graph.loops import endless
from fitgraph.graph.node import Graph
from fitgraph.graph.shapes import Dim

_BLOCK = 128
_MAX_BLOCKS = 4096
# CuPy keeps compiled modules on disk too, by their source.
_modules: LRUCache[tuple[Kernels, Any]] = LRUCache(256)


class CudaProgram(Separated):
    def __init__(self, graph: Graph, varying: int, device: str) -> None:
        super().__init__(graph, varying)
        self.graph, self.device = runnable(self.graph), device
        self.dims = symbolic_lengths(self.graph)
        self.kernels, self.module = _modules.get(fingerprint(self.graph, device), self._compiled)

    def _compiled(self) -> tuple[Kernels, Any]:
        kernels = emit(self.graph)
        counts["compilations"] += 1
        return kernels, gpu.compiled(kernels.source, self.device)

    def bind(self, data: Sequence[Any], sizes: dict[Dim, int] | None = None) -> CudaBound:
        return CudaBound(self, *self.columns_and_lengths(data, sizes))


def _as_word(value: Any, buffer: Buffer) -> Any:
    """Scalars as the slots that hold them."""
    array = np.asarray(value, buffer.dtype)
    return array.view(np.int64) if buffer.dtype == "float64" else array.astype(np.int64)


class CudaBound:
    """Threads may share it: each gets frames of its own."""

    def __init__(self, program: CudaProgram, columns: list[NDArray[Any]], lengths: list[int]) -> None:
        self.program, self.layout, self._local = program, program.kernels.layout, threading.local()
        self.lengths = dict(zip(self.layout.dims, lengths, strict=True))
        self.slots, self._alive = np.zeros(self.layout.slots, np.int64), []
        self.slots[self.layout.dims] = lengths
        with gpu.using(program.device) as cupy:
            for buffer, column in zip(self.layout.inputs[len(program.arguments) :], columns, strict=True):
                if buffer.extents:
                    self._alive.append(cupy.asarray(np.ascontiguousarray(column, buffer.dtype)))
                self.slots[buffer.slot] = self._alive[-1].data.ptr if buffer.extents else _as_word(column, buffer)

    def working_bytes(self) -> int:
        return 8 * sum(math.prod(self.lengths.get(n, -n) for n in each.extents) for each in self.layout.temporaries)

    def __call__(self, *arguments: Any) -> list[NDArray[Any]]:
        if not hasattr(self._local, "frames"):
            self._local.frames = _Frames(self, len(arguments), 1, {})
        return [output[0, ...] for output in self._local.frames.run([np.asarray(each)[None] for each in arguments], {})]

    def batch(self, datasets: Sequence[Sequence[NDArray[Any]]]) -> CudaBatch | None:
        """None for a graph with a loop, whose frames would not all finish together."""
        return (
            None if any(isinstance(each, Repeat) for each in self.program.kernels.plan) else CudaBatch(self, datasets)
        )


class CudaBatch:
    """As `Batch`, with all the rows in each launch."""

    def __init__(self, bound: CudaBound, datasets: Sequence[Sequence[NDArray[Any]]]) -> None:
        with gpu.using(bound.program.device) as cupy:

            def stored(array: NDArray[Any]) -> tuple[Any, int]:
                return (kept := cupy.asarray(array)), kept.data.ptr

            self._words, self._alive = joined_rows(bound.layout.inputs[1:], bound.lengths, datasets, stored)
        longest = {slot: int(self._words[slot].max()) for slot in bound.layout.dims if slot in self._words}
        self._frames, self._count = _Frames(bound, 1, len(datasets), longest), len(datasets)
        self._results: list[NDArray[Any]] = []

    def __call__(self, rows: NDArray[np.int64], arguments: NDArray[Any]) -> list[NDArray[Any]]:
        found = self._frames.run([arguments], {slot: words[rows] for slot, words in self._words.items()})
        self._results = self._results or [np.empty((self._count, *each.shape[1:])) for each in found]
        for result, each in zip(self._results, found, strict=True):
            result[rows] = each
        return self._results


class _Region:
    """Device memory with the same arrays for each of some rows, all on 8-byte words."""

    def __init__(self, cupy: Any, sizes: Mapping[int, int], rows: int) -> None:
        ends = np.cumsum([0, *sizes.values()])
        self.starts, self.width = dict(zip(sizes, ends.tolist(), strict=False)), max(int(ends[-1]), 1)
        self.memory = cupy.empty((rows, self.width), np.int64)

    def point(self, slots: NDArray[np.int64]) -> None:
        for slot, start in self.starts.items():
            slots[:, slot] = self.memory.data.ptr + 8 * (start + self.width * np.arange(len(slots)))

    def view(self, words: NDArray[np.int64], buffer: Buffer, shape: tuple[int, ...]) -> NDArray[Any]:
        """Of a copy on the host."""
        own = words[:, self.starts[buffer.slot] :].view(buffer.dtype)
        return own[:, : math.prod(shape)].reshape(len(words), *shape)


class _Frames:
    """Working memory for up to `rows` runs at once, whose first `given` inputs come from the host."""

    def __init__(self, bound: CudaBound, given: int, rows: int, longest: Mapping[int, int]) -> None:
        self._bound, self._lengths, layout = bound, bound.lengths | dict(longest), bound.layout
        self._inputs, self._plan = layout.inputs[:given], bound.program.kernels.plan
        self._slots = np.tile(bound.slots, (rows, 1))
        scratch = {
            SCRATCH: max(
                (launch.lanes[0] * self._threads(launch) for launch in _launches(self._plan) if launch.lanes), default=0
            )
        }
        with gpu.using(bound.program.device) as cupy:
            self._frames = cupy.empty(self._slots.shape, np.int64)
            self._up, self._down, self._rest = (
                _Region(cupy, {each.slot: self._count(each.extents) for each in buffers if each.extents} | more, rows)
                for buffers, more in ((self._inputs, {}), (layout.outputs, {}), (layout.temporaries, scratch))
            )
            self._functions = {
                each.kernel: bound.program.module.get_function(each.kernel) for each in _launches(self._plan)
            }
        for region in self._up, self._down, self._rest:
            region.point(self._slots)

    def _shape(self, extents: Extents) -> tuple[int, ...]:
        return tuple(self._lengths.get(n, -n) for n in extents)

    def _count(self, extents: Extents) -> int:
        return math.prod(self._shape(extents))

    def _threads(self, launch: Launch) -> int:
        if not launch.lanes:
            return self._count(launch.threads)
        _, most_cells, outputs, span = launch.lanes
        return most_lanes(most_cells, self._count(outputs), self._count(span))

    def run(self, arguments: Sequence[NDArray[Any]], words: Mapping[int, NDArray[Any]]) -> list[NDArray[Any]]:
        """Arguments, the words for slots, and results all have a row for each run."""
        rows = len(arguments[0]) if arguments else 1
        slots, up = self._slots[:rows].copy(), np.zeros((rows, self._up.width), np.int64)
        for slot, each in words.items():
            slots[:, slot] = each.view(np.int64) if each.dtype == np.float64 else each
        for buffer, argument in zip(self._inputs, arguments, strict=True):
            if buffer.extents:
                self._up.view(up, buffer, self._shape(buffer.extents))[...] = argument
            else:
                slots[:, buffer.slot] = _as_word(argument, buffer)
        with gpu.using(self._bound.program.device):
            self._frames[:rows].set(slots)
            self._up.memory[:rows].set(up)
            self._launch(self._plan, rows)
            slots, down = self._checked_slots(rows), self._down.memory[:rows].get()
        return [
            self._down.view(down, each, self._shape(each.extents)) if each.extents else _scalars(slots, each)
            for each in self._bound.layout.outputs
        ]

    def _checked_slots(self, rows: int) -> NDArray[np.int64]:
        if (slots := self._frames[:rows].get())[:, STATUS].any():
            raise OutOfRangeError("An index is out of range for its array.")
        return slots  # type: ignore[no-any-return]

    def _launch(self, plan: Sequence[Launch | Repeat], rows: int) -> None:
        for each in plan:
            if isinstance(each, Launch):
                grid = min(self._threads(each) // _BLOCK + 1, _MAX_BLOCKS), rows
                self._functions[each.kernel](grid, (_BLOCK,), (self._frames, np.int64(self._slots.shape[1])))
                continue
            for _ in range(each.most_turns + 1):
                if not self._is_set(each.flag):
                    break
                self._launch(each.plan, rows)
            else:
                raise endless()

    def _is_set(self, flag: Buffer) -> bool:
        slots = self._checked_slots(1)
        if not flag.extents:
            return bool(_scalars(slots, flag)[0])
        start, count = self._rest.starts[flag.slot], self._count(flag.extents)
        return bool(self._rest.memory[0, start : start + count].view(np.uint8)[:count].any())


def _scalars(slots: NDArray[np.int64], buffer: Buffer) -> NDArray[Any]:
    return slots[:, buffer.slot : buffer.slot + 1].view(buffer.dtype)[:, 0]


def _launches(plan: Sequence[Launch | Repeat]) -> list[Launch]:
    return [launch for each in plan for launch in ([each] if isinstance(each, Launch) else _launches(each.plan))]
