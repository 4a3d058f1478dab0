"""Inputs just over the limits that the manual states are refused quickly, and with little memory to spare."""

import gc
import gzip
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest

import fitgraph as fg

MIB = 2**20
SPARE_BYTES, MAX_SECONDS = 200 * MIB, 5
GRAPH = {"format": "fitgraph.graph", "version": 1, "inputs": [], "outputs": []}
X = fg.Observable("x", 0, 1)


def file(name, head, size=None):
    """Padded with a hole, which takes no room on the disk."""
    Path(name).write_bytes(head)
    os.truncate(name, size or len(head))
    return name


def archive(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as packed:
        packed.addfile(tarfile.TarInfo("notes.txt"))
    return file("many.tar", stream.getvalue()[:512] * members + bytes(1024))


def graph_input(shape):
    return GRAPH | {"nodes": [{"op": "input", "args": [], "shape": shape, "dtype": "float64"}], "inputs": [0]}


def nested_loops(depth):
    graph = GRAPH | {"nodes": []}
    for _ in range(depth):
        graph = GRAPH | {"nodes": [{"op": "loop", "args": [], "shape": [], "dtype": "object", "attr": graph}]}
    return graph


def doubling_patch():
    workspace = {"channels": [], "observations": [], "measurements": [], "version": "1.0.0"}
    steps = [{"op": "add", "path": "/a", "value": ["x" * 10_000]}, *[{"op": "copy", "from": "/a", "path": "/a/-"}] * 50]
    return fg.load(workspace, patches=[steps])


def endless(x):
    while x > 0:
        x = x + 1
    return x


CASES = {
    "256 MiB compressed": lambda: fg.load(file("w.json.gz", b"\x1f\x8b", 256 * MIB + 1)),
    "1024 MiB uncompressed": lambda: fg.load(file("w.json", b"{", 1024 * MIB + 1)),
    "400 times": lambda: fg.load(file("w.json.gz", gzip.compress(b" " * MIB) * 2000)),
    "64 MiB": lambda: fg.load(file("w.xml", b"<Combination>", 1000 * MIB)),
    "packed|64 MiB": lambda: fg.load(file("w.xml.gz", gzip.compress(b"<a/>" * (MIB // 4)) * 900)),
    "10,000 members": lambda: fg.load(archive(10_001)),
    "JSON|64 levels": lambda: fg.load(file("w.json", b"[" * MIB)),
    "XML|64 levels": lambda: fg.load(file("w.xml", b"<Combination>" + b"<a>" * MIB)),
    "32 MiB": doubling_patch,
    "256 MB": lambda: fg.load(file("g.json", json.dumps(GRAPH).encode(), 256 * MIB + 1)),
    "not valid JSON": lambda: fg.load(file("g.json", b'{"format": "fitgraph.graph", "nodes": ' + b"[" * MIB)),
    "32 axes": lambda: fg.load(graph_input([1] * 33)),
    "shape is too large": lambda: fg.load(graph_input([2**31 + 1])),
    "16 deep": lambda: fg.load(nested_loops(17)),
    "1 GB": lambda: fg.from_onnx(file("n.onnx", b"", 1024 * MIB + 1)),
    "100000 characters": lambda: fg.pdf.Formula(X, "x+" * 50_000 + "x"),
    "100 deep": lambda: fg.pdf.Formula(X, "(" * 40_000 + "x" + ")" * 40_000),
    "1,000,000": lambda: fg.function(endless)(1.0),
    "feedback": lambda: fg.System({"u": lambda u, c: u / 2 + c}, guesses={"u": np.zeros(2001)})(c=1.0),
}


def outcomes():
    import resource

    import onnx  # noqa: F401
    import scipy.linalg
    import scipy.special  # noqa: F401

    # Libraries and their threads take address space of their own.
    fg.function(endless)(-1.0)
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + SPARE_BYTES,) * 2)
    gc.freeze()
    for name, act in CASES.items():
        # The last traceback may hold on to a buffer.
        gc.collect()
        start = time.process_time()
        try:
            outcome = f"accepted, as {act()!r:.60}"
        except fg.FitgraphError as error:
            outcome = f"refused: {error}"
        except Exception as error:
            outcome = repr(error)
        yield name, (outcome, time.process_time() - start)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_refusals_under_a_cap_on_memory(tmp_path):
    done = subprocess.run([sys.executable, __file__], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    for name in CASES:
        outcome, seconds = found[name]
        assert re.match(f"refused: .*{name.split('|')[-1]}", outcome) and seconds < MAX_SECONDS, (name, found[name])


if __name__ == "__main__":
    print(json.dumps(dict(outcomes()), indent=1))
