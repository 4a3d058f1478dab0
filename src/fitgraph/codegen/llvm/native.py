"""From IR to object code, and from object code to a function that can be called."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

import llvmlite.binding as llvm

from fitgraph.codegen.llvm.builder import Module
from fitgraph.codegen.llvm.loops import ENTRY
from fitgraph.codegen.llvm.target import Target, host

# A ctypes function of one address.
Entry = Any
# Fewer lines than this are not worth an object of their own.
_MIN_UNHURRIED = 400
# What kernels call in the C library, by our choice or by LLVM's.
C_FUNCTIONS = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp expm1 floor fma fmod hypot lgamma log "
    "log1p memcpy memset pow rint sin sinh tan tanh trunc"
)


@functools.cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if sys.platform == "win32":
        # The linker would take each from any loaded DLL that has the name, such as the obsolete msvcrt.
        library = ctypes.CDLL("ucrtbase")
        for name in C_FUNCTIONS.split():
            llvm.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)


def _machine(target: Target, level: int = 1) -> llvm.TargetMachine:
    _initialise()
    # The small code model addresses constants relative to the code, which saves a register for each. It needs the
    # loader to add stubs for calls to distant libraries, which is dependable on Linux alone.
    model, relocation = ("small", "pic") if "linux" in target.triple else ("large", "default")
    if model == "large" and target.triple.startswith("x86_64"):
        relocation = "static"
    elif "windows" in target.triple:
        # On Arm, LLVM cannot write the large model for Windows. Calls go through the GOT, as on Linux.
        model = "small"
    # MCJIT cannot link COFF, so on Windows too it is given ELF.
    triple = f"{target.triple}-elf" if "windows" in target.triple else target.triple
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=level, reloc=relocation, codemodel=model, jit=True
    )


def object_code(module: Module) -> list[bytes]:
    """Unhurried functions are not optimised, which is five times faster, where the loader is known to link that."""
    target, unhurried = module.target, module.unhurried
    lines = sum(module.definitions[name].count("\n") for name in unhurried)
    if lines < _MIN_UNHURRIED or not (target.triple.startswith("x86_64") and "linux" in target.triple):
        return [_object(module.text(), target, 1)]
    others = module.definitions.keys() - unhurried
    return [_object(module.text(unhurried), target, 1), _object(module.text(others), target, 0)]


def _object(ir: str, target: Target, level: int) -> bytes:
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        # LLVM aborts the process on IR that is not valid.
        module.verify()
        with _machine(target, level) as machine:
            return bytes(machine.emit_object(module))


def loaded(objects: list[bytes]) -> Entry:
    """The code in executable memory, which lasts as long as the function that is returned."""
    # llvmlite's own memory manager keeps code and constants within reach of the small code model.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host()), use_lmm=True)
    for code in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address(ENTRY))
    vars(entry)["engine"] = engine
    return entry
