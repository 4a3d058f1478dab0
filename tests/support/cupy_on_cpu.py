"""A stand-in for CuPy that compiles the same kernel source for the CPU, and runs its blocks and threads in turn.

New memory is filled with NaN, and threads run last to first, so that neither can be relied on by accident.
"""

import contextlib
import ctypes
import re
import subprocess
import tempfile
import types
from pathlib import Path

import numpy as np

SHIM = """
#include <math.h>
#include <stdlib.h>
#define __global__
#define __device__
static struct { long long x, y; } gridDim, blockDim, blockIdx, threadIdx;
extern "C" void launch(void (*kernel)(long long *, long long), long long *sizes, long long *frames, long long slots)
{
    gridDim.x = sizes[0], gridDim.y = sizes[1], blockDim.x = sizes[2];
    for (blockIdx.y = gridDim.y; blockIdx.y--;)
        for (blockIdx.x = gridDim.x; blockIdx.x--;)
            for (threadIdx.x = blockDim.x; threadIdx.x--;) kernel(frames, slots);
}
"""
# Every source that was compiled, and the bytes that crossed the bus.
sources, traffic = [], []


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


cuda = types.SimpleNamespace(
    Device=lambda number: contextlib.nullcontext(),
    memory=types.SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=types.SimpleNamespace(getDeviceCount=lambda: 2, CUDARuntimeError=CUDARuntimeError),
)


class DeviceArray:
    """Not a NumPy array, so that code which mistakes it for one fails here too."""

    def __init__(self, array):
        self._array, self.data = array, types.SimpleNamespace(ptr=array.ctypes.data)

    def __getitem__(self, key):
        return DeviceArray(self._array[key])

    def view(self, dtype):
        return DeviceArray(self._array.view(dtype))

    def any(self):
        return self._array.any()

    def get(self):
        traffic.append(self._array.nbytes)
        return self._array.copy()

    def set(self, array):
        assert (array.shape, array.dtype) == (self._array.shape, self._array.dtype) and self._array.flags.c_contiguous
        traffic.append(array.nbytes)
        self._array[...] = array


def asarray(array):
    traffic.append(array.nbytes)
    return DeviceArray(np.array(array, order="C"))


def empty(shape, dtype):
    return DeviceArray(np.full(shape, np.nan).view(dtype))


class RawModule:
    def __init__(self, *, code):
        sources.append(code)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "kernels.cpp")).write_text(SHIM + code)
            subprocess.run(["c++", "-shared", "-fPIC", path, "-o", path.with_suffix(".so")], check=True)
            self._library = ctypes.CDLL(path.with_suffix(".so"))

    def compile(self):
        pass

    def get_function(self, name):
        assert re.fullmatch(r"step\d+", name)

        def launch(grid, block, args):
            frames, slots = args
            assert 0 < grid[1] < 65536 and 0 < block[0] <= 1024 and isinstance(slots, np.int64)
            sizes, pointer = (ctypes.c_longlong * 3)(*grid, *block), ctypes.c_void_p(frames.data.ptr)
            self._library.launch(getattr(self._library, name), sizes, pointer, ctypes.c_longlong(slots))

        return launch
