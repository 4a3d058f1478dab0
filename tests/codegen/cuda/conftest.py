"""Each test that takes `tolerance` runs twice: on a stand-in for a GPU, and with `-m gpu` on a real one."""

import ctypes
import importlib.util
import shutil
import sys
from pathlib import Path

import cupy_on_cpu
import pytest

import fitgraph as fg


def compile_for_sm_90(source):
    """With NVRTC, as CuPy does."""
    package = importlib.util.find_spec("nvidia")
    if package is None:
        pytest.skip("needs nvidia-cuda-nvrtc")
    folder = next(Path(package.submodule_search_locations[0]).rglob("libnvrtc.so*")).parent
    for path in sorted(folder.glob("libnvrtc*.so*")):
        nvrtc = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"--gpu-architecture=sm_90"))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert not failed and size.value, log.value.decode()[:3000]


@pytest.fixture
def stand_in(monkeypatch):
    if sys.platform == "win32" or not shutil.which("c++"):
        pytest.skip("needs a C++ compiler for Unix")
    monkeypatch.setitem(sys.modules, "cupy", cupy_on_cpu)
    cupy_on_cpu.sources.clear()
    yield cupy_on_cpu
    fg.clear_cache()


@pytest.fixture
def nvrtc(stand_in):
    """After the test, compiles for a real GPU whatever the stand-in ran."""
    yield
    assert stand_in.sources
    for source in stand_in.sources:
        compile_for_sm_90(source)


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def tolerance(request):
    if request.param == "gpu":
        return 1e-10
    request.getfixturevalue("nvrtc")
    return 1e-12
