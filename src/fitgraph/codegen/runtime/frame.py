"""The working memory of one thread's calls to a kernel."""

from __future__ import annotations

import ctypes
import math
import sys
import weakref
from collections.abc import Generator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fitgraph.codegen.layout import CALLBACK, ENDLESS_LOOP, PYTHON_ERROR, SIGNALS, STATUS, THREADS, Buffer
from fitgraph.codegen.llvm import mapper
from fitgraph.codegen.runtime.cores import thread_limit
from fitgraph.codegen.runtime.kernels import Kernel
from fitgraph.errors import OutOfRangeError
from fitgraph.graph.loops import endless
from fitgraph.graph.opaque import Routine
from fitgraph.graph.structural import OUT_OF_RANGE


def _aligned(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """An empty array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def as_input(value: Any, buffer: Buffer, lengths: Mapping[int, int] | NDArray[Any]) -> NDArray[Any]:
    """An array that a kernel can read, with no copy if the value is one. `lengths` are by slot."""
    array, shape = np.asarray(value, buffer.dtype, order="C"), _shape(buffer, lengths)
    if array.shape != shape:
        raise ValueError(f"Expected an array of shape {shape}, and got {array.shape}.")
    return array if array.flags.aligned else array.copy()


def _shape(buffer: Buffer, lengths: Mapping[int, int] | NDArray[Any]) -> tuple[int, ...]:
    return tuple([int(lengths[extent]) if extent > 0 else -extent for extent in buffer.extents])


def word_of(array: NDArray[Any]) -> int:
    """What a slot holds for an input: an array's address, or a number's bits."""
    if array.ndim:
        return array.ctypes.data
    return int.from_bytes(array.tobytes().ljust(8, b"\0"), sys.byteorder, signed=True)


def _serve(frame: Frame) -> Generator[None, int, None]:
    """Answers a kernel's calls. An exception cannot pass through machine code, so it waits until that has returned.

    A generator resumes inside its `try`. A function would get a pending KeyboardInterrupt before it reached one.
    """
    while True:
        try:
            while True:
                if (number := (yield)) != SIGNALS:
                    frame._call_python(number)
        except GeneratorExit:
            return
        except BaseException as error:
            frame._error, frame.slots[STATUS], frame.is_running = error, PYTHON_ERROR, False


class Frame:
    """Holds the arguments and results of a kernel for given symbolic lengths."""

    def __init__(self, kernel: Kernel, lengths: Sequence[int], routines: Sequence[Routine] = ()) -> None:
        layout = self._layout = kernel.layout
        self.kernel = kernel
        self.slots = np.zeros(layout.slots, np.int64)
        self._floats = self.slots.view(np.float64)
        self._address = self.slots.ctypes.data
        self.slots[THREADS] = thread_limit()
        self.slots[layout.dims] = lengths
        # The frame holds bare addresses, so the arrays behind them must be kept alive.
        self._arrays: dict[int, NDArray[Any]] = {}
        self.outputs = [self._allocate(buffer) for buffer in layout.outputs]
        self._allocate_working_memory(tuple(lengths))
        self.is_running = False
        self._routines = routines
        self._error: BaseException | None = None
        if layout.host_calls or layout.has_loops:
            # Weakly, so that a frame and its arrays are freed as soon as it is dropped.
            next(server := _serve(weakref.proxy(self)))
            self._callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)(server.send)
            self.slots[CALLBACK] = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def _allocate_working_memory(self, lengths: tuple[int, ...]) -> None:
        slots, offsets, size = self.kernel.working_memory(lengths)
        self._block = _aligned((size,), "uint8")
        self.slots[slots] = self._block.ctypes.data + offsets
        if self._layout.host_calls:
            # Python needs to see these as arrays.
            for buffer, start in zip(self._layout.temporaries, offsets, strict=False):
                self._arrays[buffer.slot] = np.ndarray(_shape(buffer, self.slots), buffer.dtype, self._block, start)

    def _view(self, buffer: Buffer) -> NDArray[Any]:
        if buffer.extents:
            return self._arrays[buffer.slot].reshape(_shape(buffer, self.slots))
        return self._allocate(buffer)

    def _call_python(self, number: int) -> None:
        # The Python code may call the same function again, which then needs another frame.
        self.is_running = True
        enabled, *values, result = map(self._view, self._layout.host_calls[number])
        routine = self._routines[self._layout.routines[number]]
        result[...] = routine.where(enabled, result.shape, [value[()] for value in values])
        self.is_running = False

    def raise_failure(self) -> NoReturn:
        status, error = self.slots[STATUS], self._error
        self.slots[STATUS], self._error = 0, None
        if error:
            raise error
        raise endless() if status == ENDLESS_LOOP else OutOfRangeError(OUT_OF_RANGE)

    def _point(self, buffer: Buffer, array: NDArray[Any]) -> NDArray[Any]:
        self._arrays[buffer.slot] = array
        self.slots[buffer.slot] = array.ctypes.data
        return array

    def _allocate(self, buffer: Buffer) -> NDArray[Any]:
        if buffer.extents:
            return self._point(buffer, _aligned(_shape(buffer, self.slots), buffer.dtype))
        return self.slots[buffer.slot : buffer.slot + 1].view(buffer.dtype)[:1].reshape(())

    def own_input(self, position: int) -> NDArray[Any]:
        """An array that the kernel reads this input from, to be filled before each run."""
        return self._allocate(self._layout.inputs[position])

    def share_inputs(self, arrays: Mapping[int, NDArray[Any]], words: Mapping[int, int]) -> None:
        """By slot, the results of `as_input`, and of `word_of` for those."""
        self._arrays.update(arrays)
        self.slots[list(words)] = list(words.values())

    def set_input(self, position: int, value: Any) -> None:
        """Use `value` for an input, with no copy if it is a contiguous array of the right type."""
        buffer = self._layout.inputs[position]
        array = as_input(value, buffer, self.slots)
        if buffer.extents:
            self._point(buffer, array)
        else:
            self._allocate(buffer)[()] = array

    def run(self) -> list[NDArray[Any]]:
        """The outputs, which the next run overwrites."""
        self.kernel.call(self._address)
        if self.slots[STATUS]:
            self.raise_failure()
        return self.outputs

    def repeat(self, steps: int, results: Sequence[mapper.Copy]) -> None:
        """Run many times, and copy these after each."""
        job = mapper.job(self.kernel.call, self.slots, [], results)
        job[mapper.COUNT] = steps
        mapper.mapper()(job.ctypes.data)
        if self.slots[STATUS]:
            self.raise_failure()

    def run_once(self, arguments: Sequence[Any]) -> list[Any]:
        """Run on the first inputs, keeping neither them nor the results, which are the caller's own."""
        inputs = self._layout.inputs
        for position, argument in enumerate(arguments):
            if isinstance(argument, float):
                self._floats[inputs[position].slot] = argument
            else:
                self.set_input(position, argument)
        results = [output if output.ndim else output[()] for output in self.run()]
        for buffer in inputs[: len(arguments)]:
            self._arrays.pop(buffer.slot, None)
        for position, buffer in enumerate(self._layout.outputs):
            if buffer.extents:
                self.outputs[position] = self._allocate(buffer)
        return results
