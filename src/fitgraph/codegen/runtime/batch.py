"""One program on many sets of data, with no Python between the calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.codegen.layout import CHUNK, STATUS, THREADS, Buffer
from fitgraph.codegen.llvm.mapper import COUNT, ROWS, by_row, job, mapper
from fitgraph.codegen.runtime.cores import thread_limit
from fitgraph.codegen.runtime.frame import Frame
from fitgraph.codegen.runtime.program import Bound

# Fewer rows than this are not worth a thread.
_ROWS_PER_THREAD = 16


def joined_rows(
    buffers: Sequence[Buffer],
    usual: Mapping[int, int],
    datasets: Sequence[Sequence[NDArray[Any]]],
    stored: Callable[[NDArray[Any]], tuple[Any, int]],
) -> tuple[dict[int, NDArray[Any]], list[Any]]:
    """Each row's values for slots of the frame, and the memory behind them. `stored` gives that, and its address."""
    words: dict[int, NDArray[Any]] = {}
    alive = []
    for buffer, arrays in zip(buffers, zip(*datasets, strict=True), strict=False):
        if not buffer.extents:
            words[buffer.slot] = np.array(arrays, buffer.dtype)
            continue
        (extent,), lengths = buffer.extents, np.array([len(array) for array in arrays])
        memory, address = stored(joined := np.concatenate(arrays, dtype=buffer.dtype))
        alive.append(memory)
        words[buffer.slot] = address + joined.itemsize * (np.cumsum(lengths) - lengths)
        if extent > 0 and (lengths != usual[extent]).any():
            words[extent] = lengths
    return words, alive


class Batch:
    """The program's first argument is given at each call. `words` has each row's values for slots of the frame."""

    def __init__(self, bound: Bound, words: dict[int, NDArray[Any]], count: int, alive: Any = None) -> None:
        self._words, self._alive = words, (bound, alive)
        longest = {slot: int(words[slot].max()) for slot in bound.layout.dims if slot in words}
        # Long loops are shared among threads by the kernel itself.
        is_long = max((longest or bound.lengths).values(), default=0) > 16 * CHUNK
        threads = 1 if is_long else min(thread_limit(), count // _ROWS_PER_THREAD)
        self._frames = [bound.new_frame(longest) for _ in range(max(threads, 1))]
        self._argument = np.empty((count, *self._frames[0].own_input(0).shape))
        self._results = [np.empty((count, *output.shape)) for output in self._frames[0].outputs]
        self._jobs = [self._job(frame) for frame in self._frames]

    @classmethod
    def of(cls, bound: Bound, datasets: Sequence[Sequence[NDArray[Any]]]) -> Batch:
        """From each row's other arguments. Their symbolic lengths may differ, if no bound data share them."""
        words, alive = joined_rows(bound.layout.inputs[1:], bound.lengths, datasets, lambda a: (a, a.ctypes.data))
        return cls(bound, words, len(datasets), alive)

    @classmethod
    def of_bounds(cls, bounds: Sequence[Bound]) -> Batch:
        """A row for each binding of one program."""
        rows = [bound.words() for bound in bounds]
        return cls(bounds[0], {slot: np.array([row[slot] for row in rows]) for slot in rows[0]}, len(rows), bounds)

    def _job(self, frame: Frame) -> NDArray[np.int64]:
        if len(self._frames) > 1:
            frame.slots[THREADS] = 1
        inputs = [by_row(frame.slots[slot:], words) for slot, words in self._words.items()]
        inputs.append(by_row(frame.own_input(0), self._argument))
        return job(frame.kernel.call, frame.slots, inputs, list(map(by_row, frame.outputs, self._results)))

    def __call__(self, rows: NDArray[np.int64], arguments: NDArray[Any]) -> list[NDArray[Any]]:
        """Run these rows, each with its own first argument. The outputs have every row, as it was last run."""
        self._argument[rows] = arguments
        shares = np.array_split(np.ascontiguousarray(rows), max(min(len(self._jobs), len(rows) // _ROWS_PER_THREAD), 1))
        for each, share in zip(self._jobs, shares, strict=False):
            each[ROWS], each[COUNT] = share.ctypes.data, len(share)
        run, addresses = mapper(), [each.ctypes.data for each in self._jobs[: len(shares)]]
        with ThreadPoolExecutor(len(shares)) as pool:
            pool.map(run, addresses[1:])
            run(addresses[0])
        for frame in self._frames:
            if frame.slots[STATUS]:
                frame.raise_failure()
        return self._results
