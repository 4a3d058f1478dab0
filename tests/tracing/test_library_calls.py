"""Tables, linear algebra, complex numbers, SciPy and the stand-ins, beside the libraries themselves."""

import cmath
import functools
import math

import numpy as np
import pytest
import scipy.linalg
from numpy.polynomial import chebyshev, legendre, polynomial
from scipy import special
from tracing_checks import Cases, assert_same

import fitgraph as fg
from fitgraph.tracing.numpy.scipy_calls import THROUGH_SCIPY

RNG = np.random.default_rng(0)
V, W, M, CUBE = (RNG.uniform(-2, 2, shape) for shape in (5, 5, (2, 3), (2, 2, 3)))
A3, A4 = RNG.normal(size=(3, 3)), RNG.normal(size=(4, 4))
KNOTS, SHARES = np.array([-1.5, -0.4, 0.3, 0.9, 1.1]), np.array([0.15, 0.5, 0.8])
GAP = np.array([0, np.nan, 0, 0, 0])

LOOKUP = {
    "searchsorted": (lambda v: np.stack([np.searchsorted(KNOTS, v), np.searchsorted(KNOTS, v, "right")]), (V,)),
    "digitize": (lambda v: np.stack([np.digitize(v, KNOTS), np.digitize(v, KNOTS[::-1], right=True)]), (V,)),
    "interp": (lambda x, xp, fp: np.interp(x, xp, fp) + np.interp(x, xp, fp, left=7, right=x[0]), (V, KNOTS, W)),
    "bincount": (lambda w: np.bincount(np.array([0, 2, 2, 1, 0]), w, minlength=4), (V,)),
    "cumsum": (lambda m: np.append(np.cumsum(m), np.cumsum(m, 0)), (M,)),
    "cumprod": (lambda m: np.append(np.cumprod(m), np.cumprod(m, -1)), (M,)),
    "argmax": (lambda m: np.argmax(m, 0) + 10 * np.argmin(m), (M,)),
    "moveaxis": (lambda c: np.moveaxis(c, 0, -1), (CUBE,)),
    "swapaxes": (lambda c: np.swapaxes(np.swapaxes(c, 0, 2), 1, 1), (CUBE,)),
    "flip": (lambda c: np.flip(c, (0, -1)) + 2 * np.flip(c) + 4 * np.flip(c, 1), (CUBE,)),
    "roll": (lambda m: np.roll(m, 2) + 2 * np.roll(m, (1, -1), (0, 1)), (M,)),
    "repeat": (lambda m: np.repeat(m, [1, 0, 2], 1), (M,)),
    "trapezoid": (lambda y, x: np.trapezoid(y, x) + np.trapezoid(y, dx=0.3), (V, KNOTS)),
    "linspace": (lambda a, b: np.linspace(a, b, 4, endpoint=False), (0.3, 2.0)),
    "average": (lambda m, w: np.average(m, 1, w) + np.average(m), (M, SHARES)),
    "isclose": (lambda v: np.isclose(v, W, atol=1) | np.allclose(v, W), (V,)),
    "round": (lambda v: np.round(v, 1) + np.around(100 * v, -1), (V,)),
    "round integers": (lambda n: np.round(n, -1) + np.nan_to_num(n) + np.count_nonzero(n), (np.array([0, 15, 26]),)),
    "nan_to_num": (lambda v: np.nan_to_num(v + np.array([0, np.nan, np.inf, 0, 0]), nan=2, posinf=3), (V,)),
    "stacks": (lambda v: np.vstack([v, W]).T * np.column_stack([v, v]), (V,)),
    "broadcast_arrays": (lambda m, v: np.stack(np.broadcast_arrays(m, v)), (M, SHARES)),
    "empty_like": (lambda m: m * np.ndim(np.empty_like(m)), (M,)),
    "triangles": (lambda m: np.tril(m) + 2 * np.triu(m, 1) + np.diagonal(m)[:, None], (M,)),
    "turns": (lambda m: np.rot90(m).T + 2 * np.fliplr(m) + 4 * np.flipud(m), (M,)),
    "ranks": (lambda m: np.take_along_axis(m, np.argsort(m, 1), 1) + np.ptp(m), (M,)),
    "geomspace": (lambda a, b: np.atleast_2d(np.geomspace(a, b, 4)), (0.3, 2.0)),
    "without nan": (lambda v: np.nansum(v + GAP) + 10 * np.nanmean(v + GAP), (V,)),
    "pieces": (lambda v: np.split(v, [2])[1] * np.array_split(v, 2)[0] + np.delete(v, [0, 3]), (V,)),
    "shifts": (lambda v: np.fft.fftshift(v) + 2 * np.fft.ifftshift(v), (V,)),
    "transforms": (lambda v: np.fft.fft(v).imag[:3] + np.fft.rfft(v).real, (V,)),
    "angle of a real": (lambda v: np.angle(v, deg=True) + np.imag(v), (V,)),
}
LINEAR_ALGEBRA = {
    "solve": (lambda a, b: np.linalg.solve(a, b), (A3, SHARES)),
    "inv": (lambda c: np.linalg.inv(c[..., :2]), (CUBE,)),
    "det": (lambda a: np.linalg.det(a) + np.linalg.det(a[1:, 1:]) + np.linalg.det(a[2:, 2:]), (A4,)),
    "slogdet": (lambda a: np.stack(np.linalg.slogdet(a)), (A3,)),
    "cholesky": (lambda a: np.linalg.cholesky(a + 5 * np.eye(3)), (A3,)),
    "pinv": (lambda m: np.linalg.pinv(m), (M,)),
    "matrix_power": (lambda a: np.linalg.matrix_power(a, 3) + np.einsum("ii", a), (A3,)),
    "tensordot": (lambda c, m: np.tensordot(c, m, 2), (CUBE, M)),
    "cross": (lambda m, v: np.cross(m, v), (M, SHARES)),
    "diag": (lambda m: np.diag(np.diag(m)) + np.trace(m), (M,)),
    "trace": (lambda c: np.trace(c), (CUBE,)),
    "einsum": (lambda c, m: np.einsum("ijk,jk->ki", c, m) + np.einsum("ba,bc", m, m[:, :2]), (CUBE, M)),
    "scipy": (lambda a: scipy.linalg.solve(a + 5 * np.eye(3), SHARES, assume_a="pos") + scipy.linalg.inv(a), (A3,)),
}


def of_complex(function):
    def parts(x, y):
        result = function(x + 1j * y)
        return np.stack([np.real(result), np.imag(result)])

    return parts, (V, W)


OF_ONE = "exp log sqrt sin cos tan sinh cosh tanh square reciprocal conjugate absolute negative angle cumsum mean flip"
COMPLEX = {
    **{f"complex {name}": of_complex(getattr(np, name)) for name in OF_ONE.split()},
    "wofz": of_complex(special.wofz),
    "arithmetic": of_complex(lambda z: (2 - z) * z / (z + 1j) + z / 3),
    "powers": of_complex(lambda z: z**-2 + z**0 + z**1.5 + 2**z),
    "products": of_complex(lambda z: z @ z + np.dot(V, z) + np.outer(z, z)[1] + np.polyval([1j, 2, 3], z)),
    "where": of_complex(lambda z: np.where(z.real > 0, z, 2j)),
    "far tanh": of_complex(lambda z: np.tanh(z + 400) + np.tan(z + 800j)),
    "cmath": of_complex(lambda z: cmath.sqrt(z[0]) + cmath.rect(z[1].real, cmath.phase(z[2])) + complex(z[3].real, 2)),
}

ORDERS = {name: (1.5, 2.5, 3.2)[: getattr(special, name).nin - 1] for name in THROUGH_SCIPY}
SCIPY = {
    **{name: (functools.partial(getattr(special, name), *ORDERS[name]), (SHARES,)) for name in THROUGH_SCIPY},
    "in the order": (lambda v: special.jv(v, 2.0), (SHARES,)),
    "rgamma": (special.rgamma, (np.array([-3.0, -2.0, -1.3, 0.0, 0.4, 2.5]),)),
}


def of_math(name, *rest):
    return lambda x: getattr(math, name)(x, *rest), (0.37,)


IN_MATH = """sqrt cbrt exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh erf erfc gamma lgamma fabs isnan
isinf isfinite degrees radians asin acos atan asinh atanh floor ceil trunc"""
STAND_INS = {
    **{f"math.{name}": of_math(name) for name in IN_MATH.split()},
    **{f"math.{name} of two": of_math(name, 0.3) for name in ("atan2", "pow", "fmod", "copysign", "hypot", "log")},
    "math.acosh": (lambda x: math.acosh(x), (1.7,)),
    "math of many": (lambda v: math.fsum(v) + math.prod(v) + math.isclose(v[0], v[1], abs_tol=9), (V,)),
    "factorial": (lambda n: 1.0 * math.factorial(n) + special.factorial(n - 9), (6,)),
    "extremes": (lambda v: max(v) + 2 * min(v[0], v[1], 0.1) + max(v[2], v[3], key=abs), (V,)),
    "any and all": (lambda v: np.array([any(v > 1), all(v > 1), any(x < 0 for x in v), all(x < 9 for x in v)]), (V,)),
    "conversions": (lambda x: float(x) + int(x) + round(x) + round(x, 1) + divmod(x, 2)[1] + bool(x), (-2.72,)),
    "iteration": (lambda v: sum(v) / len(v) + functools.reduce(max, map(math.sin, v)), (V,)),
    "array": (lambda x: np.array([x, 2]) * np.asarray([1, x]) + np.full(2, x) + np.float64(x), (0.3,)),
    "by length": (lambda v: np.zeros(len(v)) + np.ones(v.shape) + np.arange(len(v)) * v, (V,)),
    "series": (lambda x, c: polynomial.polyval(x, c) + chebyshev.chebval(x, c) * legendre.legval(x, c), (SHARES, V)),
    "orthogonal": (lambda x: special.eval_chebyt(-3, x) + special.eval_legendre(-3, x), (SHARES,)),
    "given order": (lambda n, x: special.eval_chebyt(n, x) + special.eval_legendre(n, x), (4, SHARES)),
    "logsumexp": (lambda m, b: special.logsumexp(m, 1, b) + special.logsumexp(m + 800) / 800, (M, SHARES)),
    "softmax": (lambda m: special.softmax(m, 1) + special.log_softmax(m), (M,)),
    "polygamma": (lambda x: special.polygamma(1, x + 1), (SHARES,)),
}

GROUPS = {
    name: cases for cases in map(Cases, [LOOKUP, LINEAR_ALGEBRA, COMPLEX, SCIPY, STAND_INS]) for name in cases.cases
}


@pytest.mark.parametrize("name", GROUPS)
def test_value(name):
    GROUPS[name].check_value(name, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", GROUPS)
def test_gradient(name):
    GROUPS[name].check_gradient(name)


def test_ties_and_nan_in_a_search():
    def search(x):
        return np.stack([np.searchsorted(KNOTS, x), np.searchsorted(KNOTS, x, "right")]) + 10 * np.argmax(x)

    points = np.array([*KNOTS, np.nan, np.inf, -np.inf])
    assert_same(fg.function(search)(points), search(points))


def test_singular_matrix_has_determinant_zero():
    assert fg.function(np.linalg.det)(np.ones((4, 4))) == 0


@pytest.mark.parametrize(
    ("function", "argument", "error"),
    [
        (np.trace, V, ValueError),
        (np.diag, CUBE, ValueError),
        (np.linalg.inv, M, np.linalg.LinAlgError),
        (lambda m: np.moveaxis(m, 2, 0), M, np.exceptions.AxisError),
        (lambda a: scipy.linalg.solve(a, SHARES, assume_a="diagonal"), A3, fg.TraceError),
        (lambda v: np.arcsin(v + 1j), V, fg.TraceError),
    ],
)
def test_refusals(function, argument, error):
    with pytest.raises(error):
        fg.function(function)(argument)
