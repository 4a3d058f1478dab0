"""Runs a program on its events block by block, so that the arrays it needs for each event stay in the cache."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.codegen.runtime.batch import Batch
from fitgraph.codegen.runtime.program import Bound
from fitgraph.graph.shapes import Dim

_BLOCK_BYTES = 1 << 19
_MIN_BLOCKS = 16


class Blocks:
    """For a program of one argument whose outputs are all additive in `events`."""

    def __init__(self, bound: Bound, words: dict[int, NDArray[Any]], slot: int) -> None:
        self._bound, self._words, self._slot, self._local = bound, words, slot, threading.local()

    @classmethod
    def of(cls, bound: Bound, events: Dim) -> Blocks | None:
        """None where that would gain nothing, or cannot be done."""
        layout, slot = bound.layout, bound.slot_of(events)
        count, fixed = bound.lengths[slot], bound.working_bytes({slot: 0})
        each = bound.working_bytes({slot: 1}) - fixed
        columns = [pair for pair in zip(layout.inputs[1:], bound.columns, strict=True) if slot in pair[0].extents]
        if not each or layout.host_calls or any(slot in buffer.extents[1:] for buffer, _ in columns):
            return None
        if any(slot in buffer.extents for buffer in layout.outputs):
            return None
        # Whatever does not depend on the events is done again for each block, so it must be the lesser part.
        size = max(math.ceil(max(_BLOCK_BYTES, 16 * fixed) / each / 64), 1) * 64
        if count < _MIN_BLOCKS * size:
            return None
        starts = np.append(np.arange(0, count, size), count)
        words = {slot: np.minimum(count - starts, size)}
        words |= {buffer.slot: column.ctypes.data + starts * column.strides[0] for buffer, column in columns}
        return cls(bound, words, slot)

    def working_bytes(self) -> int:
        return self._bound.working_bytes({self._slot: int(self._words[self._slot][0])})

    def __call__(self, *arguments: Any) -> list[NDArray[Any]]:
        if not hasattr(self._local, "batch"):
            self._local.batch = Batch(self._bound, self._words, len(self._words[self._slot]))
        rows = np.arange(len(self._words[self._slot]))
        # The last block is empty, and gives what every other has counted again.
        return [each[-1] + (each[:-1] - each[-1]).sum(axis=0) for each in self._local.batch(rows, *arguments)]
