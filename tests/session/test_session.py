"""Explicit graphs with state, and graphs as files."""

import ctypes
import json
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tracing.test_control_flow import FUNCTIONS

import fitgraph as fg


def test_placeholders_and_names():
    x, y = fg.placeholder(name="x"), fg.placeholder(name="y")
    with fg.scope("outer"), fg.scope("inner"):
        total = x + 2 * y
    assert repr(total) == "<node 'outer/inner/add': shape (), float64>"
    with fg.Session() as session:
        assert session.run(total, feed={x: 1, "y": 2}) == 5
        assert session.run({"x": x * x, "slopes": fg.gradients(total * x, [x, y])}, {x: 1, y: 2}) == {
            "x": 1,
            "slopes": [6, 2],
        }
        assert session.run(total * 3, {total: 4}) == 12
        with pytest.raises(fg.InputError, match="'y' was not fed"):
            session.run(total, {x: 1})
        with pytest.raises(fg.InputError, match=r"'x' does not fit.*\(\).*\(2,\)"):
            session.run(x, {x: [1, 2]})
    with pytest.raises(fg.InputError, match="closed"):
        session.run(x, {x: 1})


def test_state():
    a, b, v = fg.Variable(2**60, name="a"), fg.Variable(1, name="b"), fg.Variable([1.0, 2.0])
    swap, first, second = [a.assign(b), b.assign(a + fg.constant(1))], fg.Session(), fg.Session()
    assert first.run([swap, a]) == [[1, 2**60 + 1], 2**60]
    assert first.run([a, b]) == [1, 2**60 + 1] and first.run(a).dtype == np.int64 and second.run(b) == 1
    first.run(v.assign(v * 2))[0] = 99
    assert first.run(v).tolist() == [2, 4]
    with pytest.raises(fg.InputError, match="assigned twice"):
        first.run([a.assign(1), a.assign(2)])
    with pytest.raises(fg.InputError, match="cannot take float64"):
        a.assign(0.5)


def spring(mass, damping, stiffness):
    x, v = fg.Variable(1.0, name="x"), fg.Variable(0.0, name="v")
    return x.assign(x + 0.1 * v.assign(v - 0.1 * (stiffness * x + damping * v) / mass))


@pytest.mark.parametrize(("mass", "damping", "stiffness"), [(5.0, 0.0, 5.0), (1.0, 3.0, 5.0)])
def test_oscillators(mass, damping, stiffness):
    x, v, expected = 1.0, 0.0, []
    for _ in range(300):
        v -= 0.1 * (stiffness * x + damping * v) / mass
        expected.append(x := x + 0.1 * v)
    step, session = spring(mass, damping, stiffness), fg.Session()
    assert_allclose([*session.run(step, steps=299), session.run(step)], expected, rtol=0, atol=1e-12)


def test_restored_in_a_new_process(tmp_path):
    step, session, unbroken = spring(5.0, 0.0, 5.0), fg.Session(), fg.Session()
    session.run(step, steps=150)
    session.save(tmp_path / "half.json")
    script = (
        "import sys, fitgraph as fg; sys.path.append('support'); from session.test_session import spring\n"
        "session = fg.Session(); session.restore(sys.argv[1])\n"
        "print(float(session.run(spring(5.0, 0.0, 5.0), steps=150)[-1]))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "half.json"], cwd=Path(__file__).parents[1]
    )
    assert float(printed) == unbroken.run(step, steps=300)[-1]


def test_only_what_is_fetched_runs_and_branches_overlap(monkeypatch):
    monkeypatch.setenv("FITGRAPH_THREADS", "2")
    both_running, calls = threading.Barrier(2, timeout=20), []

    def meet(value):
        calls.append(value)
        both_running.wait()
        return value

    x = fg.constant(3.0)
    left, right, _ = (fg.py_function(meet, x * k) for k in (1, 2, 3))
    assert fg.Session().run(left + right) == 9 and sorted(calls) == [3, 6]


def test_delegates(tmp_path):
    if sys.platform == "win32" or not shutil.which("cc"):
        pytest.skip("no C compiler for Unix")
    (tmp_path / "own.c").write_text("int calls; double own(double x) { calls++; return x + 100; }")
    subprocess.run(["cc", "-shared", "-fPIC", "own.c", "-o", "own.so"], cwd=tmp_path, check=True)
    library, x = ctypes.CDLL(tmp_path / "own.so"), fg.placeholder((None,), name="x")
    with fg.scope("norm"):
        norm = np.sqrt(np.sum(np.sin(x) ** 2 * x))
    session, feed = fg.Session(), {x: [1.0, 2.0, 3.0]}
    session.delegate("cos", library.own)
    assert session.run(2 * np.cos(x), feed).tolist() == [202, 204, 206]
    assert ctypes.c_int.in_dll(library, "calls").value == 3
    session.delegate("norm", np.max)
    assert session.run(norm + 1, feed) == 4
    with pytest.raises(fg.InputError, match="no operation or scope"):
        session.delegate("nrom", np.max)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_graph_from_json_has_the_same_values_and_gradients(function, tmp_path):
    fg.save(fg.function(function).graph(1.0, 1.0), tmp_path / "graph.json")
    loaded = fg.load(tmp_path / "graph.json")
    assert loaded(y=1.3, x=0.7) == pytest.approx(function(0.7, 1.3), rel=1e-12)
    assert_allclose(fg.grad(loaded, (0, 1))(0.7, 1.3), fg.grad(function, (0, 1))(0.7, 1.3), rtol=1e-12)


def test_files_of_version_1_still_open():
    folder = Path(__file__).parent / "version_1"
    assert fg.load(folder / "graph.json")(np.array([1.0, 9.0])) == 10 / 16
    session = fg.Session()
    session.restore(folder / "session.json")
    assert session.run(fg.Variable([0.0, 0.0], name="v")).tolist() == [0.1, np.inf]


def test_damaged_graphs_are_refused_or_run_safely(tmp_path):
    fg.save(fg.function(FUNCTIONS[-1]).graph(1.0, 1.0), path := tmp_path / "graph.json")
    text, rng, refused = path.read_text(), random.Random(0), 0
    for _ in range(150):
        document = json.loads(text)
        record = rng.choice(document["nodes"])
        record[rng.choice(list(record))] = rng.choice([-1, 3, "host", "sin", None, [], [0], [-9, 7], [10**12], {}])
        try:
            fg.load(document)
        except fg.InputError:
            refused += 1
    assert refused > 100
    with pytest.raises(fg.InputError, match="version 2"):
        fg.load(json.loads(text) | {"version": 2})
    with pytest.raises(fg.InputError, match="calls Python"):
        fg.save(fg.function(lambda x: fg.py_function(np.sin, x)).graph(1.0), path)
    assert path.read_text() == text
