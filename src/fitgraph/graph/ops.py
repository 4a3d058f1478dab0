"""The table of elementwise operations. To add one, add its record here.

An operation whose NumPy meaning is a ufunc is traced from that ufunc with no further step.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph._scipy import special
from fitgraph.graph.elementwise import Elementwise
from fitgraph.graph.node import CONSTANT, FAMILIES, OPERATIONS, Node, Op, constant


def from_scipy(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is loaded when it is first called."""
    return functools.partial(_call_scipy, name)


def _call_scipy(name: str, *args: Any) -> Any:
    return getattr(special, name)(*args)


def _cast(dtype: str) -> Callable[[Any], Any]:
    return lambda x: np.asarray(x).astype(dtype)


def _power_partials(out: Node, base: Node, exponent: Node) -> tuple[Node, Node]:
    # x**0 is flat in x, and 0**y in y, although the formulas give 0 * inf there.
    at_zero = equal(base, 0)
    by_exponent = out * log(where(at_zero, 1, base))
    if exponent.op is CONSTANT and exponent.attr in (1.5, 5):
        return exponent * power(base, exponent - 1), by_exponent
    # One division in place of a second power, which costs ten times as much.
    of_zero = where(equal(exponent, 0) | equal(exponent, 1), 1.0, where(exponent < 1, math.inf, 0.0))
    lowered = given_power(
        where(at_zero, of_zero, out * (1 / base)), base, where(equal(exponent, 0) & at_zero, 0, exponent - 1)
    )
    return exponent * lowered, by_exponent


def _inverse_root(x: Node, square: Node) -> Node:
    """1/√square, for a square of about x², which may overflow."""
    return where(absolute(x) < 1e150, 1 / sqrt(square), 1 / absolute(x))


def _arctan2_partials(_: Node, y: Node, x: Node) -> tuple[Node, Node]:
    # In units of the larger side, whose square could overflow or underflow.
    scale = 1 / stop_gradient(maximum(absolute(x), absolute(y)))
    x, y = x * scale, y * scale
    inverse = scale / (x * x + y * y)
    return x * inverse, -(y * inverse)


def _either(first: Node) -> tuple[Node, Node]:
    return first, ~first


to_float64 = Elementwise("to_float64", _cast("float64"), "float64", "cast")
to_int64 = Elementwise("to_int64", _cast("int64"), "int64", "cast")
to_bool = Elementwise("to_bool", _cast("bool"), "bool", "cast")

less = Elementwise("less", np.less, "comparison", "fcmp olt|icmp slt")
less_equal = Elementwise("less_equal", np.less_equal, "comparison", "fcmp ole|icmp sle")
equal = Elementwise("equal", np.equal, "comparison", "fcmp oeq|icmp eq")
not_equal = Elementwise("not_equal", np.not_equal, "comparison", "fcmp une|icmp ne")
logical_and = Elementwise("logical_and", np.logical_and, "logic", "and")
logical_or = Elementwise("logical_or", np.logical_or, "logic", "or")
logical_xor = Elementwise("logical_xor", np.logical_xor, "logic", "xor")
logical_not = Elementwise("logical_not", np.logical_not, "logic", "routine:logical_not")
where = Elementwise("where", np.where, "choice", "routine:select", lambda _, c, a, b: (None, c, ~c))

# The value of its first argument with the derivative of its second, which compiled code leaves out.
follow = Elementwise("follow", lambda *args: np.broadcast_arrays(*args)[0], "real", "", lambda *_: (None, 1), cost=0)
# The same, for a node whose derivative `autodiff.linearise` has written out.
linked = Elementwise("linked", follow.numpy, "real", "", lambda *_: (None, 1), cost=0)
# A product whose first factor counts as constant. It occurs only in the second argument of `linked`.
held_times = Elementwise("held_times", np.multiply, "real", "", lambda _, a, b: (None, a), cost=0)
# Its first argument, once its second has been computed for the sake of its effect.
after = Elementwise("after", follow.numpy, "real", "routine:first", lambda *_: (1, None), cost=0)
# Its first argument, which a session then gives to the variable that is its second.
assign = Elementwise("assign", follow.numpy, "number", "routine:first", lambda *_: (1, None), cost=0)

negative = Elementwise("negative", np.negative, "number", "routine:negative", lambda *_: (-1,))
add = Elementwise("add", np.add, "number", "fadd contract|add", lambda *_: (1, 1))
subtract = Elementwise("subtract", np.subtract, "number", "fsub contract|sub", lambda *_: (1, -1))
multiply = Elementwise("multiply", np.multiply, "number", "fmul contract|mul", lambda _, a, b: (b, a))
divide = Elementwise("divide", np.divide, "real", "fdiv", lambda out, a, b: (1 / b, -(out * (1 / b))), cost=8)
absolute = Elementwise("absolute", np.absolute, "number", "routine:absolute", lambda _, x: (sign(x),))
sign: Elementwise = Elementwise("sign", np.sign, "number", "routine:sign", cost=4)
maximum = Elementwise("maximum", np.maximum, "number", "routine:maximum", lambda _, a, b: _either(~(a < b)), cost=2)
minimum = Elementwise("minimum", np.minimum, "number", "routine:minimum", lambda _, a, b: _either(~(b < a)), cost=2)
copysign: Elementwise = Elementwise(
    "copysign", np.copysign, "real", "@llvm.copysign", lambda _, a, b: (sign(a) * copysign(1.0, b), None)
)
floor = Elementwise("floor", np.floor, "real", "@llvm.floor")
ceil = Elementwise("ceil", np.ceil, "real", "@llvm.ceil")
trunc = Elementwise("trunc", np.trunc, "real", "@llvm.trunc")
rint = Elementwise("rint", np.rint, "real", "@llvm.rint")
fmod = Elementwise("fmod", np.fmod, "real", "libm:fmod", lambda out, a, b: (1, rint((out - a) / b)), cost=200)

sqrt = Elementwise("sqrt", np.sqrt, "real", "@llvm.sqrt", lambda out, x: (0.5 / out,), cost=16)
# The root of a sum of squares, whose own square is that sum again, and so has a derivative at 0.
modulus = Elementwise("modulus", np.sqrt, "real", "@llvm.sqrt", lambda out, x: (0.5 / out,), cost=16)
cbrt = Elementwise("cbrt", np.cbrt, "real", "libm:cbrt", lambda out, x: (1 / (3 * out * out),), cost=200)
hypot = Elementwise("hypot", np.hypot, "real", "libm:hypot", lambda out, a, b: (a / out, b / out), cost=200)
exp = Elementwise("exp", np.exp, "real", "routine:exp", lambda out, x: (out,), cost=22)
expm1 = Elementwise("expm1", np.expm1, "real", "routine:expm1", lambda _, x: (exp(x),), cost=30)
log = Elementwise("log", np.log, "real", "routine:log", lambda _, x: (1 / x,), cost=35)
log1p = Elementwise("log1p", np.log1p, "real", "routine:log1p", lambda _, x: (1 / (1 + x),), cost=45)
power: Elementwise = Elementwise("power", np.power, "real", "routine:pow", _power_partials, cost=110)
# Its first argument, marked as the power of its second to its third.
given_power: Elementwise = Elementwise(
    "given_power",
    follow.numpy,
    "real",
    "routine:first",
    lambda out, _, *args: (None, *_power_partials(out, *args)),
    cost=0,
)

sin = Elementwise("sin", np.sin, "real", "routine:sin", lambda _, x: (cos(x),), cost=40)
cos: Elementwise = Elementwise("cos", np.cos, "real", "routine:cos", lambda _, x: (-sin(x),), cost=40)
tan = Elementwise("tan", np.tan, "real", "routine:tan", lambda out, x: (1 + out * out,), cost=50)
arcsin = Elementwise("arcsin", np.arcsin, "real", "libm:asin", lambda _, x: (1 / sqrt((1 - x) * (1 + x)),), cost=200)
arccos = Elementwise("arccos", np.arccos, "real", "libm:acos", lambda _, x: (-1 / sqrt((1 - x) * (1 + x)),), cost=200)
arctan = Elementwise("arctan", np.arctan, "real", "libm:atan", lambda _, x: (1 / (1 + x * x),), cost=200)
arctan2 = Elementwise("arctan2", np.arctan2, "real", "libm:atan2", _arctan2_partials, cost=200)
sinh = Elementwise("sinh", np.sinh, "real", "routine:sinh", lambda _, x: (cosh(x),), cost=70)
cosh: Elementwise = Elementwise("cosh", np.cosh, "real", "routine:cosh", lambda _, x: (sinh(x),), cost=60)
# Not 1 - tanh², which loses every digit in the tails.
tanh = Elementwise("tanh", np.tanh, "real", "routine:tanh", lambda _, x: (sech(x) * sech(x),), cost=50)
sech: Elementwise = Elementwise(
    "sech", lambda x: 1 / np.cosh(x), "real", "routine:sech", lambda out, x: (-out * tanh(x),), cost=35
)
arcsinh = Elementwise(
    "arcsinh", np.arcsinh, "real", "libm:asinh", lambda _, x: (_inverse_root(x, 1 + x * x),), cost=200
)
arccosh = Elementwise(
    "arccosh", np.arccosh, "real", "libm:acosh", lambda _, x: (_inverse_root(x, (x - 1) * (x + 1)),), cost=200
)
arctanh = Elementwise("arctanh", np.arctanh, "real", "libm:atanh", lambda _, x: (1 / ((1 - x) * (1 + x)),), cost=200)

_ERF_SLOPE = 2 / math.sqrt(math.pi)
erf = Elementwise("erf", from_scipy("erf"), "real", "routine:erf", lambda _, x: (_ERF_SLOPE * exp(-(x * x)),), cost=90)
expit: Elementwise = Elementwise(
    "expit", from_scipy("expit"), "real", "routine:expit", lambda out, x: (out * expit(-x),), cost=35
)
erfc = Elementwise(
    "erfc", from_scipy("erfc"), "real", "routine:erfc", lambda _, x: (-_ERF_SLOPE * exp(-(x * x)),), cost=70
)
# Its first argument, marked as erfc of its second, divided by the exponential of its third, which is a constant.
given_erfc = Elementwise(
    "given_erfc",
    follow.numpy,
    "real",
    "routine:first",
    lambda _, value, x, shift: (None, -_ERF_SLOPE * exp(-(x * x) - shift), None),
    cost=0,
)


@functools.cache
def polygamma(order: int) -> Elementwise:
    """Derivative number `order + 1` of `gammaln`."""
    return Elementwise(
        f"polygamma[{order}]",
        lambda x: from_scipy("polygamma")(order, x)[()],
        "real",
        f"routine:polygamma:{order}",
        lambda _, x: (polygamma(order + 1)(x),),
        cost=200,
    )


gammaln = Elementwise(
    "gammaln", from_scipy("gammaln"), "real", "routine:lgamma", lambda _, x: (polygamma(0)(x),), cost=200
)


def _faddeeva_derivative(order: int, x: Node, y: Node) -> tuple[Node, Node]:
    """The real and imaginary parts of that derivative of w(z), at z = x + iy."""
    before, near = (constant(0.0), constant(0.0)), (faddeeva_real(x, y), faddeeva_imag(x, y))
    for n in range(order):
        # w' = 2i/√π - 2zw, differentiated n times.
        real, imaginary = _complex_product((x, y), near)
        following = (
            (-2 * (real + n * before[0]), -2 * (imaginary + n * before[1]))
            if n
            else (-2 * real, _ERF_SLOPE - 2 * imaginary)
        )
        before, near = near, following
    # That cancels far out, so there the series w = i/√π Σ (2k - 1)!!/2ᵏ z^(-2k - 1) is differentiated instead.
    size = x * x + y * y
    inverse = x * (1 / size), -(y * (1 / size))
    terms = [math.prod(range(1, 2 * k, 2)) / 2**k * math.perm(2 * k + order, order) * (-1) ** order for k in range(9)]
    terms = [term / math.sqrt(math.pi) for term in terms]
    square = _complex_product(inverse, inverse)
    far = terms[-1] * square[0] + terms[-2], terms[-1] * square[1]
    for term in reversed(terms[:-2]):
        real, imaginary = _complex_product(far, square)
        far = real + term, imaginary
    for _ in range(order + 1):
        far = _complex_product(far, inverse)
    use_series = (size > 225) & ((y > 1e-30) | (size > 750) & (y >= 0))
    real, imaginary = where(use_series, -far[1], near[0]), where(use_series, far[0], near[1])
    return _faddeeva_part(order, False)(real, x, y), _faddeeva_part(order, True)(imaginary, x, y)


def _complex_product(a: tuple[Node, Node], b: tuple[Node, Node]) -> tuple[Node, Node]:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _faddeeva_partials(order: int, imaginary: bool, x: Node, y: Node) -> tuple[Node, Node]:
    """By the Cauchy-Riemann equations."""
    a, b = _faddeeva_derivative(order + 1, x, y)
    return (b, a) if imaginary else (a, -b)


@functools.cache
def _faddeeva_part(order: int, imaginary: bool) -> Elementwise:
    """Its first argument, marked as a part of that derivative of w, whose own derivative is the next."""
    return Elementwise(
        f"faddeeva_{'imag' if imaginary else 'real'}[{order}]",
        follow.numpy,
        "real",
        "routine:first",
        lambda _, value, x, y: (None, *_faddeeva_partials(order, imaginary, x, y)),
        cost=0,
    )


def _faddeeva(x: Any, y: Any) -> Any:
    z = np.empty(np.broadcast(x, y).shape, complex)
    z.real, z.imag = x, y
    return from_scipy("wofz")(z)


def faddeeva_marks() -> list[Op]:
    return [op for name, op in OPERATIONS.items() if name.startswith(("faddeeva_real[", "faddeeva_imag["))]


faddeeva_real: Elementwise = Elementwise(
    "faddeeva_real",
    lambda x, y: _faddeeva(x, y).real,
    "real",
    "routine:faddeeva_real",
    lambda _, x, y: _faddeeva_partials(0, False, x, y),
    cost=300,
)
faddeeva_imag: Elementwise = Elementwise(
    "faddeeva_imag",
    lambda x, y: _faddeeva(x, y).imag,
    "real",
    "routine:faddeeva_imag",
    lambda _, x, y: _faddeeva_partials(0, True, x, y),
    cost=300,
)


def _wave_partials(is_imaginary: bool, real: Node, imag: Node, *args: Node) -> tuple[Node | None, ...]:
    """With z = rate - i·frequency and G the unit Gaussian, ∂B/∂u = G - z·B and ∂B/∂z = (z - u)·B - G."""
    u, rate, frequency, shift = args
    a, b = given_wave_real(real, imag, *args), given_wave_imag(imag, real, *args)
    # Held far below B, where an underflow would be slow.
    gaussian, lag = exp(maximum(-0.5 * u * u - shift, -150.0)) * (1 / math.sqrt(2 * math.pi)), rate - u
    in_z = lag * a + frequency * b - gaussian, lag * b - frequency * a
    if is_imaginary:
        return None, None, frequency * a - rate * b, in_z[1], -in_z[0], None
    return None, None, gaussian - rate * a - frequency * b, *in_z, None


# Of (value, other part, u, rate, frequency, shift): the first, marked as a part of B(u) / exp(shift), where B is
# exp(-(rate - i·frequency)·u) for u > 0, convolved with a unit Gaussian. That has simple derivatives.
given_wave_real: Elementwise = Elementwise(
    "given_wave_real", follow.numpy, "real", "routine:first", lambda _, *args: _wave_partials(False, *args), cost=0
)
given_wave_imag: Elementwise = Elementwise(
    "given_wave_imag",
    follow.numpy,
    "real",
    "routine:first",
    lambda _, imag, real, *args: _wave_partials(True, real, imag, *args),
    cost=0,
)


@functools.cache
def exprel(order: int = 0) -> Elementwise:
    """Derivative number `order` of (exp(x) - 1) / x, which is smooth through 0."""

    def reference(x: Any) -> Any:
        if order == 0:
            return from_scipy("exprel")(x)
        # hyp1f1 takes a time proportional to x, long after it has overflowed.
        return from_scipy("hyp1f1")(order + 1, order + 2, np.minimum(x, 800.0)) / (order + 1)

    return Elementwise(
        f"exprel[{order}]", reference, "real", f"routine:exprel:{order}", lambda _, x: (exprel(order + 1)(x),), cost=60
    )


FAMILIES.update(
    polygamma=polygamma,
    exprel=exprel,
    faddeeva_real=lambda order: _faddeeva_part(order, False),
    faddeeva_imag=lambda order: _faddeeva_part(order, True),
)


def stop_gradient(node: Node) -> Node:
    return follow(node, 0.0)
