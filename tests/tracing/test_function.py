"""When `fg.function` traces, what it accepts and returns, and how it refuses."""

import importlib
import math
import sys
from collections import namedtuple

import numpy as np
import pytest
from tracing_checks import assert_same

import fitgraph as fg
from fitgraph.codegen.runtime.kernels import counts

X = np.linspace(0.5, 2, 7)


def counted(function):
    """The compiled function, and a list that grows whenever the Python code runs."""
    runs = []
    return fg.function(lambda *args, **kwargs: runs.append(1) or function(*args, **kwargs)), runs


def test_new_lengths_and_numbers_neither_retrace_nor_recompile():
    def plain(a, n, x, y):
        return np.sum(np.exp(a * x) * y) + n, (x - a) * y

    (compiled, runs), rng = counted(plain), np.random.default_rng(0)
    compiled(0.1, 2, X, X)
    before = counts["compilations"]
    for length in 2, 3, 8, 17, 5000, 3:
        args = rng.uniform(), length, *rng.uniform(size=(2, length))
        for actual, expected in zip(compiled(*args), plain(*args), strict=True):
            assert_same(actual, expected)
    assert len(runs) == 1
    assert counts["compilations"] == before
    assert compiled(0.1, 2, X[:0], X[:0])[0] == 2


def test_new_lengths_do_not_retrace_means_indices_or_derivatives():
    compiled, runs = counted(lambda x: np.mean(x**2) + np.var(x) * x[-1])
    slope = fg.grad(compiled)
    for length in 3, 9, 40:
        x = np.linspace(1, 2, length)
        expected = (2 * x + 2 * (x - x.mean()) * x[-1]) / length + np.var(x) * (x == 2)
        assert_same(slope(x), expected)
    assert len(runs) == 1


def test_lengths_that_were_equal_may_differ_later():
    compiled = fg.function(lambda x, y: np.sum(x) * y)
    for n, m in (3, 3), (3, 4), (1, 4), (4, 1), (5, 5):
        assert_same(compiled(X[:n], X[:m]), np.sum(X[:n]) * X[:m])


def test_code_that_reads_a_length_or_an_integer_gets_the_actual_one():
    compiled = fg.function(lambda x, n: sum(x**k for k in range(n)) / len(x))
    for length, n in (3, 2), (4, 2), (4, 3), (3, 2):
        assert_same(compiled(X[:length], n), sum(X[:length] ** k for k in range(n)) / length)


def test_other_arguments_choose_a_trace():
    compiled = fg.function(lambda x, mode, flip=False: (x + 1 if mode == "add" else x * 3) * (-1 if flip else 1))
    before = fg.cache_info().traces
    assert [compiled(2.0, "add"), compiled(2.0, None), compiled(2.0, "add", flip=True)] == [3, 6, -3]
    assert compiled(5.0, "add") == 6
    assert fg.cache_info().traces == before + 3


def test_nested_arguments_and_results():
    Pair = namedtuple("Pair", "low high")
    compiled = fg.function(lambda p, scale: {"pair": Pair(p["a"][0], p["a"][1] * scale), "rest": [p["b"].high, 2.0]})
    result = compiled({"a": (1.0, 2.0), "b": Pair(3.0, 4.0)}, scale=10.0)
    assert result == {"pair": Pair(1, 20), "rest": [4, 2]}
    assert result["pair"].high == 20


@pytest.mark.parametrize("x", [X[::-2], X.astype(np.float32), X.astype(">f8"), X.tolist(), np.outer(X, X[:3]).T])
def test_any_layout_of_input(x):
    assert_same(fg.function(lambda x: x * 3)(x), np.asarray(x, float) * 3)


def test_results_belong_to_the_caller():
    compiled, x = fg.function(lambda x: (x, x * 2, np.sum(x))), X.copy()
    same, doubled, total = compiled(x)
    compiled(x + 1)
    assert not np.shares_memory(same, x)
    assert_same(doubled, 2 * X)
    assert_same(total, X.sum())


def test_functions_nest_and_work_as_methods():
    class Line:
        slope = 3.0

        @fg.function
        def at(self, x):
            return self.slope * x

    assert_same(fg.function(lambda x: Line().at(x) + Line().at(2.0))(X), 3 * X + 6)
    assert Line().at(2.0) == 6


def assign(x):
    x[0] = 1.0
    return x


def add_in_place(x):
    total = np.zeros(7)
    total += x
    return total


@pytest.mark.parametrize(
    "function",
    [
        lambda x: bool(x[0]),
        lambda x: x if x[0] > 0 else -x,
        lambda x: max(x[0], 1.0),
        lambda x: float(x[0]),
        lambda x: math.exp(x[0]),
        lambda x: int(x[-1]),
        lambda x: np.asarray(x),
        lambda x: np.array([x[0], x[1]]),
        lambda x: (x * 1j).imag,
        assign,
        add_in_place,
    ],
)
def test_plain_python_compiles_and_leaves_its_argument_alone(function):
    x = X.copy()
    assert_same(fg.function(function)(x), function(X.copy()))
    assert_same(x, X, rtol=0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.unique(x), "cannot compile numpy.unique"),
        (lambda x: np.spacing(x), "cannot compile spacing"),
        (lambda x: np.add.accumulate(x), "cannot compile add.accumulate"),
        (lambda x: np.sum(x, where=X > 1), "numpy.sum with where="),
        (lambda x: np.where(x > 1), "a condition alone"),
        (lambda x: np.floor(x * 1j), "floor of complex numbers"),
    ],
)
def test_a_refusal_gives_the_cause_and_the_users_line(function, message):
    with pytest.raises(fg.TraceError, match=message) as caught:
        fg.function(function)(X)
    assert f"At {__file__}, line " in str(caught.value)


@pytest.mark.parametrize(
    ("function", "message"), [(lambda x: x[x > 1], "mask.*np.where"), (lambda x: x & x, "booleans only")]
)
def test_other_refusals(function, message):
    with pytest.raises(fg.TraceError, match=message):
        fg.function(function)(X)


def test_a_chain_of_20000_operations():
    """Far deeper than Python's recursion limit, in every pass from tracing to freeing the graph."""

    def chain(x):
        for _ in range(10_000):
            x = x * 0.9999 + 0.001
        return x

    value, slope = fg.value_and_grad(chain)(0.3)
    assert_same(value, chain(0.3), rtol=1e-11)
    assert_same(slope, 0.9999**10_000, rtol=1e-11)


def test_a_module_with_a_standard_name_is_still_the_users(tmp_path, monkeypatch):
    (tmp_path / "wave.py").write_text("HEIGHT = 2.0\ndef shape(x):\n    return HEIGHT * x if x > 0 else 0.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    # Put back afterwards, whether or not the standard one was there.
    monkeypatch.setitem(sys.modules, "wave", None)
    del sys.modules["wave"]
    wave = importlib.import_module("wave")
    f = fg.function(lambda x: wave.shape(x))
    assert f(3.0) == 6
    wave.HEIGHT = 5.0
    assert f(3.0) == 15
