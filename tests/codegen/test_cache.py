"""Kernels are compiled once, and no state of the cache folder can change a result."""

import dataclasses
import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from fitgraph._cache import LRUCache
from fitgraph.codegen.llvm.mapper import mapper
from fitgraph.codegen.llvm.target import host
from fitgraph.codegen.runtime import kernels, store
from fitgraph.codegen.runtime.program import Program
from fitgraph.graph.node import Graph, placeholder
from fitgraph.graph.shapes import Dim


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Both caches, empty."""
    monkeypatch.setenv("FITGRAPH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(kernels, "in_memory", LRUCache(256))
    return tmp_path / "cache"


def scaling(factor, target=None, label="x"):
    x = placeholder(label, (Dim(label),))
    return Program(Graph((x,), (x * float(factor) + 1.0,)), 1, target)


def run(program):
    (dim,) = program.graph.inputs[0].shape
    return program.bind([], {dim: 11})(np.arange(11.0))[0].tolist()


def compiles(factor, target=None, label="x"):
    """Whether a kernel had to be compiled. It must give the right values either way."""
    before = kernels.counts["compilations"]
    assert run(scaling(factor, target, label)) == [factor * x + 1 for x in range(11)]
    return kernels.counts["compilations"] > before


def compiles_after_restart(factor, target=None):
    kernels.in_memory.clear()
    return compiles(factor, target)


def start(script):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", script], text=True, **pipes)


def finish(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return output.split()


def test_the_key_is_the_structure_and_not_the_names():
    assert compiles(3)
    assert not compiles(3, label="another name")
    assert compiles(5)


def test_memory_drops_what_was_used_longest_ago():
    recent, made = LRUCache(3), []
    for key in "abcadab":
        assert recent.get(key, lambda key=key: made.append(key) or key.upper()) == key.upper()
        assert len(recent) <= 3
    assert "".join(made) == "abcdb"


def test_the_kernels_in_memory_are_bounded(monkeypatch):
    monkeypatch.undo()  # the process's own cache, with its real capacity
    kernel = weakref.ref(scaling(1234.5).kernel)
    for key in range(256):
        kernels.in_memory.get(key, object)
    assert len(kernels.in_memory) == 256
    gc.collect()
    assert kernel() is None
    kernels.in_memory.clear()


def test_a_kernel_in_use_outlives_its_place_in_memory(monkeypatch):
    monkeypatch.setattr(kernels, "in_memory", LRUCache(2))
    program = scaling(3)
    assert all(compiles(factor) for factor in (5, 6, 7))
    gc.collect()
    assert len(kernels.in_memory) == 2
    assert run(program) == [3 * x + 1 for x in range(11)]


def test_a_failure_is_not_remembered():
    recent = LRUCache(2)
    with pytest.raises(ZeroDivisionError):
        recent.get("key", lambda: 1 / 0)
    assert recent.get("key", lambda: 7) == 7


def test_threads_that_want_one_kernel_compile_it_once():
    barrier, before = threading.Barrier(4), kernels.counts["compilations"]

    def build(_):
        barrier.wait(60)
        return scaling(3).kernel

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(build, range(4)))) == 1
    assert kernels.counts["compilations"] == before + 1


SCRIPT = """
import sys
import numpy as np
import fitgraph as fg
from fitgraph.codegen.runtime.kernels import counts

print("ready", flush=True)
sys.stdin.readline()
for k in range(5, 9):
    value, slope = fg.value_and_grad(lambda a, x: np.sum(np.exp(a * x) * k))(0.5, np.linspace(0, 1, 37))
    print(float(value), float(slope))
print(counts["compilations"])
"""


def test_two_processes_write_at_once_and_a_third_compiles_nothing(folder, monkeypatch):
    writers = []
    for hash_seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        writers.append(start(SCRIPT))
    assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 2
    for writer in writers:
        writer.stdin.write("go\n")
        writer.stdin.flush()
    (*first, compiled_first), (*second, compiled_second) = map(finish, writers)
    assert int(compiled_first) + int(compiled_second) >= 4
    assert len(list(folder.iterdir())) == 4

    monkeypatch.setenv("PYTHONHASHSEED", "3")
    _, *third, compiled_third = finish(start(SCRIPT))
    assert compiled_third == "0"
    assert first == second == third
    x = np.linspace(0, 1, 37)
    expected = [np.sum(k * np.exp(x / 2) * factor) for k in range(5, 9) for factor in (1, x)]
    np.testing.assert_allclose(np.array(third, float), expected, rtol=1e-14)


def test_a_reader_sees_one_whole_file_while_two_write(folder):
    contents = [b"a" * 200_000, b"b" * 100_000]
    store.write("key", contents[0])
    # Windows may refuse to open a file while it is being replaced, which costs only a compilation.
    allowed = [*contents, None] if os.name == "nt" else contents

    def write_and_read(content):
        for _ in range(40):
            store.write("key", content)
            assert store.read("key") in allowed

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_and_read, contents))
    assert store.read("key") in contents
    assert [path.name for path in folder.iterdir()] == ["key.kernel"]


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut in the header": lambda content: content[:20],
    "cut in half": lambda content: content[: len(content) // 2],
    "last byte missing": lambda content: content[:-1],
    "longer": lambda content: content + b"\0",
    "zeroed": lambda content: bytes(len(content)),
    "another format": lambda content: flipped(content, 15),
    "bit of the checksum": lambda content: flipped(content, 30),
    "bit of the layout": lambda content: flipped(content, 58),
    "bit of the code": lambda content: flipped(content, content.index(b'["') + 100),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_replaced(folder, damage):
    assert compiles(3)
    (path,) = folder.iterdir()
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert compiles_after_restart(3)
    assert not compiles_after_restart(3)


def test_a_file_under_another_kernels_name_is_not_used(folder):
    assert compiles(3)
    (first,) = folder.iterdir()
    assert compiles(5)
    (second,) = set(folder.iterdir()) - {first}
    first.replace(second)
    assert compiles_after_restart(5)


def test_a_write_that_fails_leaves_nothing_behind(folder):
    assert compiles(3)
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    assert compiles_after_restart(3)
    assert list(folder.iterdir()) == [path]


def test_the_disk_drops_what_was_used_longest_ago(folder, monkeypatch):
    paths = {}
    for age, factor in enumerate((3, 5, 6)):
        assert compiles(factor)
        (paths[factor],) = set(folder.iterdir()) - set(paths.values())
        os.utime(paths[factor], (1000 + age, 1000 + age))
    limit = int(3.5 * paths[3].stat().st_size)
    monkeypatch.setattr(store, "MAX_BYTES_ON_DISK", limit)
    assert not compiles_after_restart(3)
    assert compiles(7)
    assert [path.exists() for path in paths.values()] == [True, False, True]
    assert all(compiles(factor) for factor in range(9, 15))
    assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= limit


def test_trimming_takes_abandoned_parts_and_spares_other_files(folder):
    assert compiles(3)
    (folder / "tmp1234.part.kernel").write_bytes(b"from a writer that was killed")
    (folder / "notes.txt").write_text("not a kernel")
    store.trim(0)
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_a_read_only_folder_is_still_read(folder, monkeypatch):
    assert compiles(3)
    (path,) = folder.iterdir()
    path.chmod(0o400)
    folder.chmod(0o500)
    if os.access(folder, os.W_OK):  # Permissions do not bind root.

        def refuse(*args, **kwargs):
            raise PermissionError

        monkeypatch.setattr(store.tempfile, "mkstemp", refuse)
        monkeypatch.setattr(Path, "touch", refuse)
    try:
        assert not compiles_after_restart(3)
        assert compiles(5)
        assert not compiles(5)
        assert list(folder.iterdir()) == [path]
    finally:
        folder.chmod(0o700)


@pytest.mark.parametrize("below", ["", "under/a/file"])
def test_a_folder_that_cannot_exist(tmp_path, monkeypatch, below):
    file = tmp_path / "file"
    file.write_text("kept")
    monkeypatch.setenv("FITGRAPH_CACHE_DIR", str(file / below))
    assert compiles(3)
    assert not compiles(3)
    assert compiles_after_restart(3)
    assert file.read_text() == "kept"


def test_another_processor_never_gets_this_ones_code(folder):
    # Every field of the target is changed in turn, in a way that leaves code which the host can run.
    here = host()
    others = [
        dataclasses.replace(here, cpu="x86-64" if here.triple.startswith("x86_64") else "generic", features=""),
        dataclasses.replace(here, cpu=""),
        dataclasses.replace(here, features=here.features + "," + (here.features.split(",")[0] or "+neon")),
        dataclasses.replace(here, width=2 if here.width != 2 else 4),
        dataclasses.replace(here, triple="{0}-none-{2}".format(*here.triple.split("-", 2))),
    ]
    assert all(compiles(3, target) for target in [here, *others])
    assert len(list(folder.iterdir())) == 1 + len(others)
    assert not any(compiles_after_restart(3, target) for target in [here, *others])


def test_another_compiler_never_gets_this_ones_code(monkeypatch):
    assert compiles(3)
    monkeypatch.setattr(kernels, "_compiler_version", lambda: "another")
    assert compiles_after_restart(3)


def test_machine_code_lasts_as_long_as_its_function():
    """Two threads may both compile a routine, and the cache then keeps only one of the two."""
    entry = mapper.__wrapped__()
    engine = weakref.ref(entry.engine)
    gc.collect()
    no_rows = np.zeros(8, np.int64)
    entry(no_rows.ctypes.data)
    assert not engine().closed
    del entry
    gc.collect()
    assert engine() is None
