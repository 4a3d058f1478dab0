"""Every traceable ufunc and operator against NumPy and SciPy."""

import itertools
import operator

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from tracing_checks import Cases, assert_same, finite_differences

import fitgraph as fg
from fitgraph.tracing.array import UFUNCS
from fitgraph.tracing.numpy.scipy_calls import THROUGH_SCIPY

INF, NAN = np.inf, np.nan
PUBLIC = {name: getattr(np, name, None) or getattr(scipy.special, name) for name in UFUNCS if name not in THROUGH_SCIPY}
ELEMENTWISE = {name: ufunc for name, ufunc in PUBLIC.items() if name != "matmul"}
BITWISE = {"bitwise_and", "bitwise_or", "bitwise_xor", "invert"}

# Away from the integers, halves and each other, where some functions jump.
ANY = (
    np.array([-3.7, -2.2, -1.3, -0.6, -0.15, 0.07, 0.35, 0.8, 1.4, 2.6, 4.3]),
    np.array([1.1, -0.9, 2.3, -1.7, 0.45, -2.9, 0.27, 3.1, -0.55, 1.9, -1.2]),
    np.linspace(0.2, 2.9, 11),
)
POSITIVE = tuple(np.abs(x) for x in ANY)
DOMAINS = {
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sqrt", "loggamma", "betaln", "beta"], POSITIVE),
    **dict.fromkeys(["arcsin", "arccos", "arctanh"], (ANY[0] / 5,)),
    **dict.fromkeys(["power", "float_power"], (POSITIVE[0], ANY[1])),
    **dict.fromkeys(["xlogy", "xlog1py", "voigt_profile"], (ANY[0], *POSITIVE[1:])),
    **dict.fromkeys(BITWISE, (ANY[0] > 0, ANY[1] > 0)),
    "exp10": (ANY[0] / 3,),
    "erfcx": (ANY[0] + 2,),
    "arccosh": (1 + POSITIVE[0],),
    "logit": (POSITIVE[0] / 4.5,),
    "matmul": (np.outer(ANY[0][:3], ANY[2]), ANY[1]),
}
ORDINARY = Cases({name: (ufunc, DOMAINS.get(name, ANY)[: ufunc.nin]) for name, ufunc in PUBLIC.items()})
SCALARS = Cases({name: (f, tuple(x[2] for x in ORDINARY.cases[name][1])) for name, f in ELEMENTWISE.items()})


def grid(values, count):
    return tuple(np.array(column) for column in zip(*itertools.product(values, repeat=count), strict=True))


EDGE_VALUES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -3.0, 1e-20, 30.0, -30.5, 800.0, -800.0, INF, -INF, NAN]
# Where SciPy's value is a convention of its own: gammaln(-inf) = -inf, poles of both factors, negative widths.
EDGE_DOMAINS = {
    "gammaln": lambda x: x != -INF,
    "betaln": lambda a, b: ~((a <= 0) | (b <= 0) | np.isinf(a) | np.isinf(b)),
    "beta": lambda a, b: (a > 0) & (b > 0) & np.isfinite(a) & np.isfinite(b),
    "rgamma": lambda x: x != -INF,
    "voigt_profile": lambda x, sigma, gamma: (sigma >= 0) & (gamma >= 0) & np.isfinite(sigma) & np.isfinite(gamma),
}


def edges(name):
    args = grid(EDGE_VALUES, PUBLIC[name].nin)
    return tuple(arg[EDGE_DOMAINS[name](*args)] for arg in args) if name in EDGE_DOMAINS else args


EDGES = Cases({name: (ufunc, edges(name)) for name, ufunc in ELEMENTWISE.items() if name not in BITWISE})

INTEGER_NAMES = """add subtract multiply divide negative positive absolute sign square maximum minimum fmax fmin
    remainder floor_divide fmod floor ceil trunc less less_equal greater greater_equal equal not_equal logical_and
    logical_or logical_xor logical_not isnan isinf isfinite exp fabs float_power"""
BOOLEAN_NAMES = "add multiply maximum minimum absolute less equal not_equal logical_and logical_not"
WHOLE = Cases(
    {
        f"{name} of integers": (PUBLIC[name], grid([-7, -2, 0, 1, 3, 12], PUBLIC[name].nin))
        for name in INTEGER_NAMES.split()
    }
    | {f"{name} of booleans": (PUBLIC[name], grid([False, True], PUBLIC[name].nin)) for name in BOOLEAN_NAMES.split()}
    | {f"integers ** {k}": (lambda n, k=k: n**k, (np.arange(-3, 4),)) for k in range(7)}
    | {"integer + real": (np.add, (np.arange(11), ANY[0])), "boolean * real": (np.multiply, (ANY[1] > 0, ANY[0]))}
)

OPERATOR_NAMES = "add sub mul truediv floordiv mod pow lt le gt ge eq ne"
BINARY = [getattr(operator, name) for name in OPERATOR_NAMES.split()]
OPERATORS = Cases(
    {
        f"{op.__name__}, {kind}": (function, (POSITIVE[0],))
        for op in BINARY
        for kind, function in {
            "number on the right": lambda x, op=op: op(x, 1.5),
            "number on the left": lambda x, op=op: op(1.53, x),
            "array on the left": lambda x, op=op: op(POSITIVE[1] + 0.013, x),
        }.items()
    }
    | {op.__name__: (op, ANY[:1]) for op in (operator.neg, operator.pos, abs)}
    | {f"** {k}": (lambda x, k=k: x**k, ANY[:1]) for k in range(-2, 6)}
    | {"logic": (lambda a, b: (True & (a > 0)) ^ (False | ~(b > 0)) | (True ^ (a < b)) & (a > 1), ANY[:2])}
)


def test_each_name_is_the_one_that_dispatch_sees():
    assert all(ufunc.__name__ in UFUNCS for ufunc in PUBLIC.values())


@pytest.mark.parametrize("name", PUBLIC)
def test_value_and_gradient(name):
    ORDINARY.check_value(name)
    ORDINARY.check_gradient(name)


@pytest.mark.parametrize("name", SCALARS.cases)
def test_scalars(name):
    SCALARS.check_value(name)


@pytest.mark.parametrize("name", [name for name in EDGES.cases if name not in ("beta", "betaln")])
def test_edges(name):
    EDGES.check_value(name, rtol=1e-12, atol=1e-320)


@pytest.mark.parametrize("name", ["beta", "betaln"])
def test_edges_of_beta(name):
    """Its logarithm is a difference of three log Γ, and is as accurate as they are, in SciPy too."""
    function, (a, b) = EDGES.cases[name]
    found, expected = fg.function(lambda a, b: function(a, b))(a, b), function(a, b)
    terms = 1 + sum(abs(scipy.special.gammaln(each)) for each in (a, b, a + b))
    allowed = 2e-15 * terms * (expected if name == "beta" else 1)
    assert np.isclose(found, expected, rtol=0, atol=np.nan_to_num(allowed), equal_nan=True).all()


@pytest.mark.parametrize("name", WHOLE.cases)
def test_integers_and_booleans(name):
    WHOLE.check_value(name)


@pytest.mark.parametrize("name", OPERATORS.cases)
def test_operators(name):
    OPERATORS.check_value(name)
    OPERATORS.check_gradient(name)


# Points where a formula changes branch, or where a naive one gives 0/0 or overflows, although the function is smooth.
SEAMS = {
    "expit": (scipy.special.expit, [0, -800, 800]),
    "log_expit": (scipy.special.log_expit, [0, -800, 800]),
    "logit": (scipy.special.logit, [0.3, 0.5, 0.7]),
    "exprel": (scipy.special.exprel, [0, 1e-9, -1, 1]),
    "log_ndtr": (scipy.special.log_ndtr, [-1, -50, 50]),
    "logaddexp": (lambda x: np.logaddexp(x, 1.0), [1, -800, 800]),
    "logaddexp of -inf": (lambda x: np.logaddexp(x, -INF), [0, -800]),
    "xlogy": (lambda x: scipy.special.xlogy(x, 2.5), [0, 1]),
    "xlogy of 0": (lambda y: scipy.special.xlogy(0.0, y), [0, 1]),
    "power of 0": (lambda y: np.power(0.0, y), [0.5, 2]),
    "sinc": (np.sinc, [0, 1e-9, 0.5 / np.pi, 1]),
    "tanh": (np.tanh, [0, 800]),
    "voigt_profile in sigma": (lambda s: scipy.special.voigt_profile(0.7, s, 1.1), [0.01, 0.1]),
    "voigt_profile with no width": (lambda x: scipy.special.voigt_profile(x, 1.2, 0.0), [0, 2]),
    "voigt_profile with no blur": (lambda x: scipy.special.voigt_profile(x, 0.0, 1.1), [0, 2]),
}
SMOOTH = Cases({name: (function, (np.array(points, float),)) for name, (function, points) in SEAMS.items()})


@pytest.mark.parametrize("name", SEAMS)
def test_gradient_at_a_seam(name):
    SMOOTH.check_value(name)
    SMOOTH.check_gradient(name)


@pytest.mark.parametrize("name", ["expit", "log_expit", "logit", "exprel", "logaddexp", "sinc"])
def test_second_derivative_at_a_seam(name):
    function, (point, *_) = SEAMS[name]
    slope = fg.grad(lambda x: function(x))
    assert_same(fg.grad(slope)(float(point)), finite_differences(slope, point), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(("order", "sigma"), [(1, 1e-3), (2, 1e-2)])
def test_derivatives_of_a_voigt_profile_with_little_blur(order, sigma):
    def exact(s):
        z = mp.mpc(3, 1) / (s * mp.sqrt(2))
        return (mp.exp(-z * z) * mp.erfc(-1j * z)).real / (s * mp.sqrt(2 * mp.pi))

    with mp.workdps(40):
        expected = float(mp.diff(exact, sigma, order))
    derivative = (fg.grad, fg.hessian)[order - 1](lambda s: scipy.special.voigt_profile(3.0, s, 1.0))
    assert_same(derivative(sigma), expected, rtol=1e-6)


def test_betaln_of_a_large_argument():
    assert_same(fg.function(lambda a, b: scipy.special.betaln(a, b))(1e10, 2.5), scipy.special.betaln(1e10, 2.5))
