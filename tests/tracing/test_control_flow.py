"""Ordinary Python, compiled: each function against itself run as plain Python."""

import cmath
import dataclasses
import functools
import math
import math as m
from math import exp, inf, sin

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from tracing_checks import finite_differences

import fitgraph as fg

TABLE = np.array([1.0, 4.0, 9.0, 16.0])


def iterate(x, c, d, e):
    change = 1.0
    while change >= 1e-6:
        old = x
        x = (x - e) / (1 + abs(x - e))
        x = x + c * math.sin(x) + d
        change = abs(x - old)
    return x


ITERATE_AT = (9.901012037547295, 2.0, 0.1, 0.2)


@pytest.mark.parametrize("graph", [True, False])
def test_iteration_and_its_derivatives_in_both_modes(graph):
    def of_vector(v):
        return iterate(ITERATE_AT[0], v[0], v[1], v[2])

    v = np.array(ITERATE_AT[1:])
    slopes = finite_differences(of_vector, v)
    curvature = finite_differences(lambda u: finite_differences(of_vector, u), v)
    with fg.mode(graph=graph):
        assert fg.function(iterate)(*ITERATE_AT) == pytest.approx(1.9113901980206618, abs=1e-12)
        assert_allclose(fg.grad(iterate, ("c", "d", "e"))(*ITERATE_AT), slopes, rtol=1e-8)
        assert_allclose(fg.hessian(iterate, (1, 2, 3))(*ITERATE_AT), curvature, rtol=1e-5)
        for direction, slope, row in zip(np.eye(3), slopes, curvature, strict=True):
            assert fg.jvp(of_vector, (v,), (direction,))[1] == pytest.approx(slope, rel=1e-8)
            second = fg.jvp(lambda u, d=direction: fg.jvp(of_vector, (u,), (d,))[1], (v,), (np.ones(3),))[1]
            assert second == pytest.approx(row.sum(), rel=1e-5)
        loss = fg.Loss(lambda *p: iterate(ITERATE_AT[0], *p), [fg.Parameter(n, 0) for n in "cde"])
        assert_allclose(loss.hessian(v), curvature, rtol=1e-5)


def branches(x, y):
    if x > 1:
        z = x * y
    elif -1 < x <= 0.5 and not y > 2:
        z = sin(x) + y
    else:
        z = m.cos(y) if x < 0 or y < 0 else exp(x)
    return z * z


def early_returns(x, y):
    if x < 0:
        return -x * y
    w = math.sqrt(x)
    if w > 1:
        if y > 1:
            return w * y
        w = w * w
    return w + y


def loops_with_jumps(x, y):
    total = 0
    for i in range(6):
        if i == 1:
            continue
        if x * i > 2.2:
            break
        if y > i:
            total += y
            continue
        total += x * i
    else:
        total = total * y
    return total


def return_inside_a_loop(x, y):
    while True:
        x = x * 0.5 + y * 0.1
        if abs(x - 0.2 * y) < 0.01:
            return x * y


def search(x, y):
    for i in range(100):
        if i * 0.37 > x * x:
            return i * y * x
    return y


def nested_loops(x, y):
    total, n = 0.0, 0
    while n < abs(x) * 2:
        t = y
        while abs(t) > 0.3:
            t /= 2
            if t < -1:
                break
        total += t * x
        n += 1
    return total + n


def long_loop(x, y):
    for k in range(1, 5000):
        y += sin(x * k) / k**3
    return y


def builtins(x, y):
    least = float("inf")
    for candidate in (x, y * y, 0.9):
        least = min(least, candidate)
    return max([x, y], key=abs) + least + min(x, inf) + round(x) + int(y) + math.floor(x) + any(v > 1 for v in (x, y))


def arrays_from_lists(x, y):
    v = np.array([x, y, 1.0])
    return np.sum([x, y]) * np.asarray(x) + np.polyval([x, y], 1.5) + special.logsumexp([x, y]) + v @ v


def tables(x, y):
    i = int(abs(x) * 1.5)
    if i < len(TABLE):
        return TABLE[i] * y + [x, y, 2.0, 3.0][i]
    return np.interp(y, [0.0, 1.0, 4.0], [x, 2.0, x * x])


def assignments(x, y):
    out = np.zeros((2, 3))
    alias, row = out, out[1]
    out[0, 0] = x
    row[1:] = y
    if x > y:
        out[1][0] += 2 * x
    out[:, 2] *= x
    return np.sum(alias * alias) + row.sum()


def filled_in_a_loop(x, y):
    counts, state, i = np.zeros(3), {"sum": 0.0}, 0
    while i < 3 * abs(x):
        counts[i % 3] += y * i
        state["sum"] += x
        i += 1
    return counts @ np.arange(3.0) + state["sum"]


@dataclasses.dataclass
class Clipped:
    limit: float

    def __call__(self, x):
        return self.__inner(x)

    def __inner(self, x):
        return x if x < self.limit else self.limit + math.log(1 + x - self.limit)


def helpers(x, y):
    def shifted(v, by=1.0):
        return v + by if v > y else v

    return Clipped(0.7)(x) + functools.partial(shifted, by=x)(x) + sum(map(lambda v: max(v, 0), [x, y]))  # noqa: C417


def amplitudes(x, y):
    wave = 1 / (x * x - 1 + 0.3j * y) + 0.5 * cmath.exp(1j * y)
    return abs(wave) ** 2 + np.sqrt(complex(x, y)).real + (wave * wave.conjugate()).imag + np.angle(wave)


def vector_state(x, y):
    v = np.array([x, y])
    while np.linalg.norm(v) > 0.5:
        v = np.linalg.solve(np.array([[3.0, y * 0.1], [1.0, 4.0]]), v)
    return np.cumsum(v)[1] * x


FUNCTIONS = [
    branches,
    early_returns,
    loops_with_jumps,
    return_inside_a_loop,
    search,
    nested_loops,
    long_loop,
    builtins,
    arrays_from_lists,
    tables,
    assignments,
    filled_in_a_loop,
    helpers,
    amplitudes,
    vector_state,
]
POINTS = np.random.default_rng(0).uniform(-2.9, 2.9, (12, 2))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_values_and_derivatives(function):
    compiled, gradient, hessian = fg.function(function), fg.grad(function, (0, 1)), fg.hessian(function, (0, 1))
    before = fg.cache_info().traces
    for point in POINTS:
        assert compiled(*point) == pytest.approx(function(*point.tolist()), rel=1e-12)
        with fg.mode(graph=False):
            assert compiled(*point) == pytest.approx(function(*point.tolist()), rel=1e-12)
        assert_allclose(gradient(*point), finite_differences(lambda p: function(*p), point, 1e-5), 1e-6, 1e-6)
        if function is not long_loop:
            assert_allclose(hessian(*point), finite_differences(lambda p: gradient(*p), point, 1e-5), 1e-6, 1e-6)
    # Those three, and the two more that check the derivatives of an iteration.
    assert fg.cache_info().traces - before <= 5


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_of_numbers_applies_to_each_event(function):
    def each(x, y):
        return function(x, y) if x < 100 else 0.0

    xs, ys = POINTS.T
    expected = [function(x, y) for x, y in POINTS.tolist()]
    assert_allclose(fg.function(each)(xs, ys), expected, rtol=1e-12)
    with fg.mode(graph=False):
        assert_allclose(fg.function(each)(xs, ys), expected, rtol=1e-12)
    by_x, by_y = fg.grad(lambda x, y: np.sum(each(x, y)), (0, 1))(xs, 0.8)
    slopes = np.array([fg.grad(function, (0, 1))(x, 0.8) for x in xs[:4]])
    assert_allclose(by_x[:4], slopes[:, 0], rtol=1e-10, atol=1e-12)
    assert by_y == pytest.approx(finite_differences(lambda y: sum(function(x, y[()]) for x in xs), 0.8, 1e-6), rel=1e-6)


def test_integer_arguments():
    def power(x, n):
        result = 1.0
        for _ in range(n):
            result *= x
        return result

    def factorial(n):
        return 1 if n <= 1 else n * factorial(n - 1)

    def collected(x, n):
        terms = []
        for k in range(n):
            terms.append(x**k)
        return np.stack(terms)

    compiled, before = fg.function(power), fg.cache_info().traces
    assert [compiled(2.0, n) for n in (0, 3, 10)] == [1, 8, 1024]
    assert fg.cache_info().traces == before + 1
    assert fg.grad(power)(2.0, 5) == 80
    assert fg.function(factorial)(5) == 120
    assert fg.function(collected)(2.0, 3).tolist() == [1, 2, 4]


def test_loop_over_data_of_any_length_is_one_trace():
    @fg.function
    def clipped_sum(data, limit):
        total = 0.0
        for value in data:
            total += min(value, limit)
        return total / len(data)

    before = fg.cache_info().traces
    for length in 100, 1000, 77:
        data = np.random.default_rng(length).normal(size=length)
        assert clipped_sum(data, 0.3) == pytest.approx(np.minimum(data, 0.3).mean())
    assert fg.cache_info().traces == before + 1


def test_without_source():
    namespace = {"fg": fg, "np": np}
    exec(
        "def straight(x): return np.sin(x) * x\n"
        "def branching(x): return x if x > 0 else -x\n"
        "def spelt(x): return fg.cond(x > 0, lambda: x * x, lambda: -x)\n"
        "def halved(x): return fg.while_loop(lambda s: s[0] > 1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))\n",
        namespace,
    )
    assert fg.grad(namespace["straight"])(0.5) == pytest.approx(0.5 * math.cos(0.5) + math.sin(0.5))
    with pytest.raises(fg.TraceError, match=r"fg\.cond"):
        fg.function(namespace["branching"])(1.0)
    assert fg.function(namespace["spelt"])(np.array([3.0, -2.0])).tolist() == [9, 2]
    assert fg.function(namespace["halved"])(10.0) == (0.625, 4)
    assert fg.grad(lambda x: namespace["halved"](x)[0])(10.0) == 1 / 16


def test_a_file_edited_since_it_was_imported_is_not_believed(tmp_path):
    import linecache
    import runpy

    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return 2 * x\n")
    function = runpy.run_path(str(path))["f"]
    path.write_text("def f(x):\n    return 3 * x\n")
    linecache.checkcache()
    assert fg.function(function)(1.0) == 2


def test_lambdas_on_one_line():
    first, second = lambda x: max(x, 1.0), lambda x: min(x, 1.0)
    assert (fg.function(first)(3.0), fg.function(second)(3.0)) == (3, 1)


@pytest.mark.parametrize("graph", [True, False])
def test_ieee_where_python_would_raise(graph):
    @fg.function
    def awkward(x):
        return 1 / x, math.log(x), math.sqrt(x - 1), math.exp(1000 + x), (x - 8) ** 0.5, 1 / 0, math.log(0)

    with fg.mode(graph=graph):
        assert_allclose(awkward(0.0), [inf, -inf, np.nan, inf, np.nan, inf, -inf])


def test_raise_and_assert_happen_when_their_condition_holds():
    @fg.function
    def checked(x):
        assert x < 10, "too large"
        if x < 0:
            raise ValueError("negative")
        return math.sqrt(x)

    assert checked(4.0) == 2
    with pytest.raises(ValueError, match="negative"):
        checked(np.array([1.0, -1.0]))
    with pytest.raises(AssertionError, match="too large"):
        fg.grad(checked)(11.0)
    assert checked(9.0) == 3


def test_endless_loop_and_index_out_of_range():
    @fg.function
    def endless(x):
        while x > 0:
            x += 1
        return x

    with pytest.raises(fg.FitgraphError, match="1,000,000 turns"):
        endless(1.0)
    assert endless(-1.0) == -1
    look_up = fg.function(lambda i: TABLE[i])
    assert (look_up(2), look_up(-1)) == (9, 16)
    for index in 4, -5, np.array([0, 10**12]):
        with pytest.raises(IndexError):
            look_up(index)


def appends(x):
    found = []
    if x > 0:
        found.append(x)
    return len(found)


def mixed_kinds(x):
    label = "a" if x > 0 else "b"
    return len(label)


def recursive(x):
    return x if x < 1 else recursive(x / 2)


def swallowing(x):
    try:
        return sorted([x, 1.0])[0]
    except Exception:
        return 0.0


def foreign(x):
    from scipy import stats

    return stats.tukeylambda.cdf(x, 0.5)


def frozen_random(x):
    return x + np.random.normal()  # noqa: NPY002


def keyed(x):
    return {1.0: 5.0}.get(x, 0.0)


def falls_off_the_end(x):  # noqa: RET503
    if x > 0:
        return x


@pytest.mark.parametrize(
    "function", [appends, mixed_kinds, recursive, swallowing, foreign, frozen_random, keyed, falls_off_the_end]
)
def test_what_cannot_be_compiled_says_where_and_the_ways_out(function):
    with pytest.raises(fg.TraceError, match=r"(?s)Rewrite.*py_function.*eager.*test_control_flow.py, line \d+"):
        fg.function(function)(1.0)
