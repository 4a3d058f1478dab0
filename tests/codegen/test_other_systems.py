"""Kernels for macOS, Windows and aarch64 Linux link, and their calls reach libraries that are far away.

Each system has a process of its own, since the linker aborts on a fault, and never forgets a symbol.
"""

import ctypes
import dataclasses
import functools
import json
import os
import struct
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitgraph.autodiff.hessian.dense import gradient_and_hessian
from fitgraph.codegen.llvm import loops, native
from fitgraph.codegen.llvm.target import Target, host
from fitgraph.codegen.runtime.program import Program, Separated
from fitgraph.graph import ops
from fitgraph.graph import structural as s
from fitgraph.graph.document.builders import argument_count
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import OPERATIONS, Graph, placeholder
from fitgraph.graph.shapes import Dim

MACH_O, ELF = b"\xcf\xfa\xed\xfe", b"\x7fELF"
TARGETS = {
    "macos-arm64": Target("arm64-apple-darwin23.0.0", "apple-m1", "", 2),
    "macos-x86-64": Target("x86_64-apple-darwin23.0.0", "haswell", "+avx,+avx2,+fma", 4),
    # Without AVX, LLVM leaves rounding and fma to the C library too.
    "windows-x86-64": Target("x86_64-pc-windows-msvc", "x86-64", "", 2),
    "windows-arm64": Target("aarch64-pc-windows-msvc", "generic", "+neon", 2),
    "linux-aarch64": Target("aarch64-unknown-linux-gnu", "neoverse-v1", "+neon,+sve", 2),
}
THETA, X = placeholder("theta", (3,)), placeholder("x", (Dim("events"),))
# No process has memory here, so it is out of the reach of any relative call.
FAR = 0x7123 << 48


def graph():
    """Each function on a scalar and some on vectors, a sum that threads share, and its Hessian."""
    a, b, c = (s.element(THETA, i) for i in range(3))
    functions = [op for name, op in OPERATIONS.items() if isinstance(op, Elementwise) and "[" not in name]
    functions = [op for op in functions if op.llvm.startswith(("libm:", "routine:", "@")) and op is not ops.where]
    scalars = [op(*([a, b] * 3)[: argument_count(op)]) for op in functions if op is not ops.held_times]
    total = s.sum_along(ops.log(a * ops.exp(-b * X) + ops.arctan(c * X)))
    return Graph((THETA, X), (*scalars, ops.floor(ops.power(X, a) * 9), total, *gradient_and_hessian(total, THETA)))


def undefined_symbols(code):
    def string(start):
        return code[start : code.index(0, start)].decode()

    if code.startswith(MACH_O):
        command = 32
        while (header := struct.unpack_from("<6I", code, command))[0] != 2:  # LC_SYMTAB
            command += header[1]
        first, count, names = header[2:5]
        symbols = struct.iter_unpack("<IxB10x", code[first : first + 16 * count])
    else:
        start, count = struct.unpack_from("<40xQ12xH", code)
        sections = list(struct.iter_unpack("<4xI16xQQI20x", code[start : start + 64 * count]))
        _, first, size, link = next(each for each in sections if each[0] == 2)  # SHT_SYMTAB
        symbols, names = struct.iter_unpack("<I2xH16x", code[first : first + size]), sections[link][1]
    return sorted(string(names + name) for name, section in symbols if name and not section)


def define(name, address):
    # On macOS the linker drops a leading underscore before it looks a name up.
    for spelling in name, name.removeprefix("_"):
        llvm.add_symbol(spelling, address)


def addresses_in_arm_code(start, text):
    """Where its direct calls go, and what it loads with an `adrp` and an `ldr`."""
    called, loaded, pages = set(), set(), {}
    for index, (word,) in enumerate(struct.iter_unpack("<I", text)):
        here = start + 4 * index
        if word >> 26 == 0b100101:
            called.add(here + 4 * signed(word, 26))
        elif word >> 24 & 0x9F == 0x90:
            pages[word & 31] = (here & -4096) + 4096 * signed(word >> 5 << 2 | word >> 29 & 3, 21)
        elif word >> 22 == 0x3E5 and (base := word >> 5 & 31) in pages and (offset := word >> 10 & 4095) < 512:
            loaded.add(ctypes.c_uint64.from_address(pages[base] + 8 * offset).value)
    return called, loaded


def address_in_stub(stub):
    """Four moves fill a register, 16 bits at a time."""
    return sum((word >> 5 & 0xFFFF) << 16 * (word >> 21 & 3) for word in (ctypes.c_uint32 * 4).from_address(stub))


def signed(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def link(name):
    """Nothing is run: the linked instructions are read."""
    target = TARGETS[name]
    module, _ = loops.emit(Separated(graph(), 2).graph, target)
    (code,) = native.object_code(module)
    far = {symbol: FAR + 64 * i for i, symbol in enumerate(undefined_symbols(code))}
    for symbol, address in far.items():
        define(symbol, address)
    native.host = lambda: target
    entry = native.loaded([code])
    functions = [each for each, text in module.definitions.items() if text.startswith("define")]
    start = min(map(entry.engine.get_function_address, functions))
    size = max(section.size() for section in llvm.ObjectFileRef.from_data(code).sections() if section.is_text())
    text = ctypes.string_at(start, size)
    if "x86" in name:
        called, loaded = set(), {address for address in far.values() if struct.pack("<Q", address) in text}
    else:
        called, loaded = addresses_in_arm_code(start, text)
        # Stubs follow the code.
        stubs = {address for address in called if 0 <= address - start - size < 20 * len(far) + 8}
        called, loaded = called - stubs, loaded | set(map(address_in_stub, stubs))
    return {
        "format": code[:4].hex(),
        "needed": list(far),
        "reached": [symbol for symbol, address in far.items() if address in loaded],
        "stray calls": [address - start for address in called if not 0 <= address - start < size],
    }


def run_as_macos():
    """The conventions for calls that kernels use are the same on Linux, so its C library can stand in."""
    target = dataclasses.replace(host(), triple=host().triple.split("-")[0] + "-apple-darwin23.0.0")
    library = ctypes.CDLL("libm.so.6")
    (code,) = native.object_code(loops.emit(Separated(graph(), 2).graph, target)[0])
    assert code.startswith(MACH_O)
    for symbol in undefined_symbols(code):
        define(symbol, ctypes.cast(library[symbol[1:]], ctypes.c_void_p).value)
    native.host = lambda: target
    theta, x = inputs()
    return [each.tolist() for each in Program(graph(), 2, target).bind([], {X.shape[0]: len(x)})(theta, x)]


def inputs():
    """Enough events for the kernel to start threads."""
    return np.array([0.6, 1.3, 0.9]), np.linspace(0.05, 0.95, 50_000)


@functools.cache
def in_a_process(task):
    environment = os.environ | {"FITGRAPH_THREADS": "2"}
    done = subprocess.run([sys.executable, __file__, task], capture_output=True, timeout=300, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", TARGETS)
def test_calls_reach_distant_libraries(name):
    found = in_a_process(name)
    assert bytes.fromhex(found["format"]) == (MACH_O if "macos" in name else ELF)
    assert {"atan", "exp", "memset"} <= {symbol.lstrip("_") for symbol in found["needed"]}
    assert found["reached"] == found["needed"]
    assert not found["stray calls"]


def test_every_function_is_taken_from_the_c_library_on_windows():
    needed = {*in_a_process("windows-x86-64")["needed"], "memcpy"}
    assert needed - {"__chkstk"} == set(native.C_FUNCTIONS.split())


@pytest.mark.skipif(sys.platform != "linux", reason="runs code for macOS with Linux's C library")
def test_a_kernel_for_macos_runs():
    with np.errstate(all="ignore"):
        expected = evaluate(graph().outputs, dict(zip((THETA, X), inputs(), strict=True)))
    for ours, theirs in zip(in_a_process("run"), expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-12)


if __name__ == "__main__":
    print(json.dumps(run_as_macos() if sys.argv[1] == "run" else link(sys.argv[1])))
