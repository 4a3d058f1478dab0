"""Compiled code gives what Python gives, or is refused; and so do its derivatives."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import fitgraph as fg
from fitgraph.tracing.numpy import ufuncs


def counted(x):
    return 0.5 ** ((x > 1) + (x > 2))


def counted_in_a_loop(x):
    total = False
    while x > 1:
        total, x = total + (x > 2), x - 1
    return 1.0 * total


def ravel_of_transposed(x):
    y = x * 1
    z = y.T.ravel()
    z *= 10
    return y.sum()


def reshaped_column(x):
    y = x * 1
    view, copy = y[:, 0].reshape(-1), y[:, 1].ravel()
    view *= 10
    copy *= 100
    return y.sum()


def views(x):
    y = x * 1
    seen = np.diag(y), np.asarray(y, float), np.broadcast_to(y, (3, 2, 2)), np.einsum("ij->ji", y)
    y *= 10
    return sum(each.sum() for each in seen)


MATRIX = np.array([[1.0, 2], [3, 4]])
SAME = [
    (counted, 2.5),
    (counted, np.float64(2.5)),
    (counted, np.array([0.5, 2.5])),
    (lambda x: np.vectorize(counted)(x), np.array([0.5, 2.5])),
    (lambda x: counted(math.exp(x)), 1.0),
    (lambda x: counted(np.exp(x)), 1.0),
    (counted_in_a_loop, 5.5),
    (lambda x: 2.0 if (x > 0) is True else 0.0, 1.0),
    (lambda x: 2.0 if (x > 0) is True else 0.0, np.float64(1)),
    (lambda n: n * 3 % 1_000_003, 2**61 + 1),
    (lambda n: n // -7, 2**62 + 3),
    (lambda n: math.factorial(n) % 1000, 17),
    (lambda n: {"3": 5.0}.get(f"{n}", -1.0), 3),
    (lambda n: n * 1.0, 10**20),
    (lambda x: math.fsum([1e16 * x, 3.25, -1e16 * x]), 1.5),
    *((lambda x: round(x, 2), x) for x in (2.675, 0.125, 1.005, -0.375, 0.285, np.float64(2.675))),
    (lambda x: x > 0.1, np.float32([0.1, 0.2])),
    (lambda x: x[1:] <= 0.7, np.float32([0.1, 0.7])),
    (ravel_of_transposed, MATRIX),
    (reshaped_column, MATRIX),
    (views, MATRIX),
    (lambda x: np.outer(x, x) + True, np.array([True, False])),
    (lambda x: counted((1.5, 2.5)[int(x)]), 1.0),
    (lambda x: max(x), np.array([-2.5, 0.1, np.nan])),
    (lambda x: x @ x, np.array([True, True])),
    (lambda n: round(n, -1), 2**62 + 3),
]


@pytest.mark.parametrize("graph", [True, False])
@pytest.mark.parametrize(("function", "argument"), SAME)
def test_the_value_is_pythons(function, argument, graph):
    with fg.mode(graph=graph):
        assert np.array_equal(fg.function(function)(argument), function(argument))


def test_one_function_serves_both_kinds_of_number():
    compiled = fg.function(counted)
    assert [compiled(x) for x in (2.5, np.float64(2.5), 2.5)] == [0.25, 0.5, 0.25]


def test_a_threshold_that_is_an_argument_is_rounded_as_numpy_rounds_it():
    cuts = np.random.default_rng(1).normal(0, 1, 20) * 10.0 ** np.arange(-10, 10)
    compiled = fg.function(lambda x, cut: x == cut)
    assert all(compiled(np.float32([cut]), cut)[0] for cut in cuts.tolist())


def test_integer_division_is_exact():
    generator = np.random.default_rng(1)
    a, b = (generator.integers(-(2**63), 2**63, 3000) >> generator.integers(0, 63, 3000) for _ in range(2))
    b[b == 0] = 1
    found = fg.function(lambda a, b: (a // b, a % b, np.fmod(a, b)))(a, b)
    assert np.array_equal(found, (a // b, a % b, np.fmod(a, b)))


def factorial(n):
    product = 1
    for k in range(1, n + 1):
        product *= k
    return 1 / product


def changes_an_argument_of_unknown_order(x):
    z = x.ravel()
    x *= 10
    return z.sum()


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (factorial, 25, "64 bits"),
        (lambda n: math.sqrt(n * n), 5_000_000_000, "64 bits"),
        (lambda x: float(int(x)), 1e20, "64 bits"),
        (lambda x: math.floor(x), math.nan, "64 bits"),
        (lambda x: {"1": 5.0}.get(f"{int(x)}", -1.0), 1.0, "reading text"),
        (lambda x: len(str(x)), 1.0, "reading text"),
        (lambda x: np.sum(x), np.ma.masked_equal([1.0, -999], -999), "masked array"),
        (lambda x: x[x > 1].argmax(), np.ones(2), "traced mask"),
        (lambda x: ~(x > 0), 1.0, "Python boolean"),
        (lambda x: math.exp(x) * counted(x), np.ones(2), "sum of booleans"),
        (lambda x: counted(np.exp(x) if x > 0 else x), 1.0, "sum of booleans"),
        (changes_an_argument_of_unknown_order, MATRIX.T, "in place"),
    ],
)
def test_what_would_differ_is_refused(function, argument, message):
    with pytest.raises(fg.FitgraphError, match=message):
        fg.function(function)(argument)


def test_an_integer_that_fits_is_not_refused():
    assert fg.function(factorial)(20) == factorial(20)
    assert fg.function(lambda n: n * n if n < 100 else 0)(2**40) == 0


@pytest.mark.parametrize("method", ["max", "argmin"])
def test_an_empty_array_has_no_extreme(method):
    compiled = fg.function(lambda x: getattr(x, method)())
    assert compiled(np.zeros(3)) == 0
    with pytest.raises(ValueError, match="empty"):
        compiled(np.zeros(0))


SETTINGS = {"scale": 1.0}


class Settings:
    def __getitem__(self, key):
        return SETTINGS[key]

    def __getattr__(self, name):
        return SETTINGS[name] if name in SETTINGS else object.__getattribute__(self, name)

    def __iter__(self):
        return iter(SETTINGS.values())


@pytest.mark.parametrize("read", [lambda s: s["scale"], lambda s: s.scale, sum, lambda s: float(os.environ["SCALE"])])
def test_a_global_behind_a_special_method_is_watched(read, monkeypatch):
    settings = Settings()
    compiled = fg.function(lambda x: x * read(settings))
    for scale in 2.0, 5.0:
        monkeypatch.setitem(SETTINGS, "scale", scale)
        monkeypatch.setenv("SCALE", str(scale))
        assert compiled(1.0) == scale


X, K = fg.Observable("x", 0, 3), fg.Parameter("k", 0.7, 0.01, 2)
EVENTS = np.repeat([0.5, 1.5, 2.5], [400, 200, 100])


def steps(x, k):
    if x < 0:
        return 0.0
    return k ** ((x > 1) + (x > 2 * k / k))


def test_a_density_written_for_numbers_counts_its_comparisons():
    assert fg.pdf.Custom(X, steps, k=K).fit(EVENTS).values["k"] == pytest.approx(0.5)


class Falling(fg.pdf.Pdf):
    x: fg.Observable
    k: fg.Value

    def shape(self, x):
        return np.exp2(-self.k * x)


@pytest.mark.parametrize(
    "build",
    [
        lambda: fg.NLL(fg.pdf.Product([fg.pdf.Custom(X, lambda x, k: np.exp2(-k * x), k=K), 1 + X]), EVENTS),
        lambda: fg.BinnedNLL(Falling(X, K), [400, 200, 100], [0, 1, 2, 3]),
        lambda: fg.LeastSquares(lambda x, k: np.exp2(-k * x), EVENTS, 2**-EVENTS, 0.1, [K]),
        lambda: fg.Loss(lambda k: (np.exp2(k) - 2) ** 2, [K]),
    ],
)
def test_a_fit_notices_a_function_that_was_recorded_wrongly(build, monkeypatch):
    assert fg.fit(build()).valid
    monkeypatch.setitem(ufuncs.UFUNCS, "exp2", ufuncs.UFUNCS["exp"])
    with pytest.raises(fg.TraceError, match=r"gives \S+ against \S+ in plain Python.* for k = "):
        fg.fit(build())


def test_a_function_with_side_effects_is_not_run_again(capsys):
    calls = []

    def appends(x, k):
        calls.append(1)
        return np.exp(-k * x)

    def prints(x, k):
        print("once")
        return np.exp(-k * x * x)

    for function in appends, prints:
        assert fg.pdf.Custom(X, function, k=K).fit(EVENTS).valid
    assert (len(calls), capsys.readouterr().out) == (1, "once\n")


def by_newton(a):
    guess = a
    while abs(guess * guess - a) > 1e-14 * a:
        guess = 0.5 * (guess + a / guess)
    return guess


def by_bisection(a):
    low, high = 0.0, 1 + a
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (low, middle) if middle * middle > a else (middle, high)
    return low


def by_counted_bisection(a):
    low, high = 0.0, 10.0
    for _ in range(55):
        middle = (low + high) / 2
        low, high = np.where(middle * middle > a, low, middle), np.where(middle * middle > a, middle, high)
    return low


@pytest.mark.parametrize("root", [by_newton, by_bisection, by_counted_bisection])
@pytest.mark.parametrize(
    ("derivative", "expected"),
    [
        (lambda f: fg.grad(f)(1.0), 0.5),
        (lambda f: fg.value_and_grad(f)(1.0)[1], 0.5),
        (lambda f: fg.hessian(f)(1.0), -0.25),
        (lambda f: fg.jvp(f, (1.0,), (2.0,))[1], 1.0),
        (lambda f: fg.vjp(f, 1.0)[1](2.0)[0], 1.0),
    ],
)
@pytest.mark.filterwarnings("ignore:The derivative is numerical")
def test_the_slope_of_a_root_finder(root, derivative, expected):
    assert derivative(root) == pytest.approx(expected, rel=1e-4)


def test_a_numerical_slope_is_announced():
    with pytest.warns(fg.FitgraphWarning, match="numerical"):
        assert fg.grad(by_bisection)(4.0) == pytest.approx(0.25, rel=1e-6)


def test_a_loop_whose_slope_is_right_keeps_it():
    assert fg.grad(by_newton)(4.0) == pytest.approx(0.25, rel=1e-14)
    assert fg.grad(lambda x: fg.while_loop(lambda s: s > 1, lambda s: s / 2, x))(4.0) == 0.25


def test_fits_and_systems_with_a_bisection():
    x = np.linspace(1, 4, 10)
    result = fg.fit(fg.LeastSquares(lambda x, k: by_bisection(k * x) + k, x, np.sqrt(1.3 * x) + 1.3, 0.1, [K]))
    expected = fg.fit(fg.LeastSquares(lambda x, k: np.sqrt(k * x) + k, x, np.sqrt(1.3 * x) + 1.3, 0.1, [K]))
    assert result.valid and "numerical" in result.notes[0]
    assert (result.values["k"], result.errors["k"]) == pytest.approx((1.3, expected.errors["k"]), rel=1e-4)
    system = fg.System({"u": by_bisection, "f": lambda u, a: (u - 1.5) ** 2 + 0.01 * a})
    with pytest.warns(fg.FitgraphWarning, match="numerical"):
        best = system.optimize("f", ["a"], {"a": 1.0}, bounds={"a": (0.1, 20)})
    assert best.valid and best.values["a"] == pytest.approx((1.5 / 1.01) ** 2, rel=1e-4)


@pytest.mark.parametrize(
    "curve",
    [
        lambda x, a: np.sqrt(a * x),
        lambda x, a: 1 - np.exp(-((x / a) ** 1.5)),
        lambda x, a: (x / 3) ** a + (a * x) ** (a / 4),
        lambda x, a: np.hypot(a * x, x) + np.arctan2(a * x, x * x),
        lambda x, a: np.exp(-a / x) + np.exp(a * np.log(x)),
        lambda x, a: 1 / (1 + (a / x) ** 2),
        lambda x, a: np.sqrt(1 - np.exp(-a * x)) + np.arccos(1 / (1 + a * x)),
        lambda x, a: np.linalg.norm(np.stack([a * x, x / a]), axis=0),
    ],
)
def test_a_datum_of_zero_adds_nothing_to_the_derivatives(curve):
    x, a = np.arange(6.0), fg.Parameter("a", 2.2, 0.1, 10)
    y = np.append(np.zeros(1), curve(x[1:], 2.0))
    found, expected = (fg.LeastSquares(curve, x[i:], y[i:], 0.05, [a]) for i in (0, 1))
    assert_allclose([found.grad()[0], found.hessian()[0, 0]], [expected.grad()[0], expected.hessian()[0, 0]], 1e-12)
    assert optimize.minimize_scalar(found, bounds=(1.8, 2.2)).x == pytest.approx(fg.fit(found).values["a"], abs=1e-4)


def test_a_mixed_derivative_at_a_datum_of_zero_is_kept_where_it_is_finite():
    assert fg.grad(fg.grad(lambda a, x: np.sqrt(1 + a * x)), 1)(3.0, 0.0) == 0.5


@pytest.mark.parametrize(
    "square",
    [
        lambda v: np.linalg.norm(v) ** 2,
        lambda v: np.hypot(v[0], v[1]) ** 2,
        lambda v: np.sqrt(v[0] ** 2 + v[1] ** 2) ** 2,
        lambda v: 4 * (np.sqrt(np.sum(v * v)) / 2) ** 2,
        lambda v: 0.5 * np.linalg.norm(v) * np.linalg.norm(v) * 2,
        lambda v: np.sum(abs(v) ** 2),
    ],
)
def test_a_squared_length_at_the_origin(square):
    assert_allclose(fg.grad(square)(np.zeros(2)), 0)
    assert_allclose(fg.hessian(square)(np.zeros(2)), 2 * np.eye(2))


@pytest.mark.parametrize(
    ("function", "at", "expected"),
    [
        (lambda x: np.arcsinh(np.exp(x)), 400.0, 1),
        (lambda x: np.arccosh(np.exp(x)), 400.0, 1),
        (lambda x: np.arctan2(1e200 * x, 1e200), 1.0, 0.5),
        (lambda x: np.arctan2(1e-200 * x, 1e-200), 1.0, 0.5),
    ],
)
def test_a_slope_whose_square_overflows(function, at, expected):
    assert fg.grad(function)(at) == pytest.approx(expected)


INTERRUPTED = """
import _thread, signal, threading, numpy as np, fitgraph as fg
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
count = fg.function(lambda x, end: fg.while_loop(lambda s: s < end, lambda s: s + 1 + 1e-3 * np.sin(s), x))
count(np.zeros(5), 3.0)
threading.Timer(0.3, _thread.interrupt_main).start()
try:
    count(np.zeros(2_000_000), 9e4)
except KeyboardInterrupt:
    print(count(np.zeros(2_000_000), 0.5)[0])
"""


def test_ctrl_c_stops_a_loop():
    """Left alone it would run for over ten minutes."""
    assert (
        subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True, timeout=120).stdout
        == "1.0\n"
    )


def test_a_search_that_is_idle_at_the_start():
    def loss(a):
        return (a - 4) ** 2 / 2 + 50 * (by_counted_bisection(a) - 3) ** 2

    idle = fg.Loss(loss, [fg.Parameter("a", -1)])
    assert not fg.fit(idle).valid
    assert fg.fit(idle, start={"a": 3}).values["a"] == pytest.approx(7.78, abs=0.01)


def test_each_function_is_compared_whatever_its_names(monkeypatch):
    def calling(error):
        return fg.Loss(lambda k: (error(k) - time[0]) ** 2, [K])  # noqa: F821

    monkeypatch.setitem(ufuncs.UFUNCS, "exp2", ufuncs.UFUNCS["exp"])
    monkeypatch.setitem(globals(), "time", np.array([2.0]))
    with pytest.raises(fg.TraceError, match="plain Python"):
        fg.fit(calling(np.exp) + calling(np.exp2))
