"""The ufuncs of NumPy and `scipy.special` that can be traced: graph operations, and formulas in those."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fitgraph.errors import TraceError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast, common_type
from fitgraph.graph.node import CONSTANT, OPERATIONS, TABLE, Node, constant
from fitgraph.graph.ops import absolute, equal, exp, log, log1p, not_equal, where
from fitgraph.graph.shapes import known
from fitgraph.graph.structural import broadcast_to, dense, reshape, sum_along
from fitgraph.tracing.array import UFUNCS

Rule = Callable[..., Node]


def _real(x: Node) -> Node:
    return cast(x, "float64")


def _logical_on_booleans(logical: Rule, numeric: Rule | None = None) -> Rule:
    def apply(*args: Node) -> Node:
        if common_type(args) == "bool":
            return logical(*args)
        if numeric is None:
            raise TraceError("&, |, ^ and ~ are traced for booleans only. Put comparisons in brackets: (a < b) & c.")
        return numeric(*args)

    return apply


def _division(of_reals: Rule, of_integers: Rule) -> Rule:
    """Integers stay integers, and give 0 for a divisor of 0, as in NumPy."""
    return lambda a, b: (
        of_reals(a, b) if common_type([a, b]) == "float64" else where(equal(b, 0), 0, of_integers(a, b, *_divmod(a, b)))
    )


def _divmod(a: Node, b: Node) -> tuple[Node, Node]:
    """Of integers. A quotient of floats is only near for large ones, so what it leaves is divided again."""
    quotient, rest = constant(0), a
    for _ in range(2):
        part = cast(ops.trunc(ops.minimum(ops.maximum(rest / b, -(2.0**63)), 2.0**63 - 1024)), "int64")
        quotient, rest = quotient + part, rest - part * b
    # The rest is now smaller than twice the divisor, but may have either sign.
    for _ in range(2):
        step = where(_opposed(rest, b), -1, cast(where(b < 0, rest <= b, b <= rest), "int64"))
        quotient, rest = quotient + step, rest - step * b
    return quotient, rest


def _rounding(rule: Rule) -> Rule:
    return lambda x: rule(x) if x.dtype == "float64" else x


def _power(base: Node, exponent: Node) -> Node:
    if base.dtype != "float64" and exponent.dtype == "int64" and exponent.op is CONSTANT and 0 <= exponent.attr < 64:
        return math.prod([base] * exponent.attr, start=broadcast_to(constant(1), base.shape))
    power = ops.power(base, exponent)
    return power if common_type([base, exponent]) == "float64" else where(exponent < 0, power, ops.rint(power))


def _opposed(rest: Node, b: Node) -> Node:
    return not_equal(rest, 0) & ops.logical_xor(rest < 0, b < 0)


def _remainder(a: Node, b: Node) -> Node:
    rest = ops.fmod(a, b)
    return where(_opposed(rest, b), rest + b, rest)


def _floor_divide(a: Node, b: Node) -> Node:
    rest = ops.fmod(a, b)
    return where(equal(b, 0), ops.floor(a / b), ops.rint((a - rest) / b) - _opposed(rest, b))


def _logaddexp(a: Node, b: Node) -> Node:
    larger, smaller = where(a < b, b, a), where(a < b, a, b)
    return where(
        equal(absolute(larger), math.inf), larger + ops.maximum(smaller, 0), larger + log1p(exp(smaller - larger))
    )


def _exp(x: Node) -> Node:
    """Where the exponent holds an exponential itself, that may be infinite where this is 0, and so is its slope."""
    level = [x]
    for _ in range(5):
        if any(node.op in (exp, ops.cosh, ops.sinh) for node in level):
            return where(x < -746, 0.0, exp(x))
        level = [
            arg for node in level if node.op.name in ("add", "subtract", "multiply", "negative") for arg in node.args
        ]
    return exp(x)


def _times_log(logarithm: Rule, singular: float) -> Rule:
    """x·log y, which is 0 at x = 0 whatever y is."""
    return lambda x, y: x * logarithm(where(equal(x, 0) & ((y <= singular) | equal(y, math.inf)), singular + 1, y))


def _gamma(x: Node) -> Node:
    size = exp(ops.gammaln(x))
    signed = where((x < 0) & not_equal(ops.fmod(ops.floor(x), 2), 0), -size, size)
    return where((x < 0) & equal(x, ops.floor(x)), math.nan, where(equal(x, 0), 1 / x, signed))


def _reciprocal_gamma(x: Node) -> Node:
    """By reflection on the left, so that it has its slope at the zeros."""
    nearest = ops.rint(x)
    sine = ops.sin(math.pi * (x - nearest)) * where(equal(ops.fmod(nearest, 2), 0), 1 / math.pi, -1 / math.pi)
    reflected = where((x < -170) & equal(x, nearest), 0, sine * exp(ops.gammaln(1 - x)))
    return where(x < 0.5, reflected, exp(-ops.gammaln(x)))


def _betaln(first: Node, second: Node) -> Node:
    a, b = ops.maximum(first, second), ops.minimum(first, second)
    # Two of the three terms cancel when one argument is large, so there their difference is a series in 1/a.
    c, inverse = b * (1 - b), 1 / a
    series = c * inverse * (0.5 + inverse * ((1 - 2 * b) - c * inverse) / 12) - b * log(a)
    return ops.gammaln(b) + where(a > 3000 * (1 + absolute(b)), series, ops.gammaln(a) - ops.gammaln(a + b))


def _erfcx(x: Node) -> Node:
    return ops.faddeeva_real(0.0, x)


def _ndtr(x: Node) -> Node:
    return 0.5 * ops.erfc(x * -math.sqrt(0.5))


def _log_ndtr(x: Node) -> Node:
    return where(x < -1, log(0.5 * _erfcx(x * -math.sqrt(0.5))) - 0.5 * (x * x), log1p(-_ndtr(-x)))


def voigt_profile(x: Node, sigma: Node, gamma: Node) -> Node:
    scale = math.sqrt(0.5) / sigma
    blurred = ops.faddeeva_real(x * scale, gamma * scale) * (scale * (1 / math.sqrt(math.pi)))
    # With little blur, the derivatives of that in sigma cancel. So there it is a series in sigma² instead.
    inverse = 1 / (x * x + gamma * gamma)
    share, blur = gamma * gamma * inverse, sigma * sigma * inverse
    series = gamma * (1 / math.pi) * inverse * (1 + blur * ((3 - 4 * share) + blur * (15 + share * (48 * share - 60))))
    return where(equal(sigma, 0) & equal(inverse, math.inf), math.inf, where(blur < 1e-6, series, blurred))


def matmul(a: Node, b: Node) -> Node:
    if a.dtype == b.dtype == "bool":
        return matmul(cast(a, "int64"), b) > 0
    is_layer = (
        b.op is TABLE and b.ndim == 2 and a.shape[-1:] == b.shape[:1] and all(isinstance(n, int) for n in b.shape)
    )
    if is_layer and a.ndim > 1 and b.dtype == "float64" and b.attr.array.shape[1] >= 8:
        return dense(cast(a, "float64"), b)
    if not a.shape or not b.shape:
        raise ValueError("The operands of @ need at least one dimension.")
    inner, other = a.shape[-1], b.shape[-min(b.ndim, 2)]
    if inner != other:
        known(inner, other)
        raise ValueError(f"Arrays of shapes {a.shape} and {b.shape} cannot be multiplied as matrices.")
    if b.ndim == 1:
        return sum_along(a * b)
    columns = b if a.ndim == 1 else reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    return sum_along(reshape(a, (*a.shape, 1)) * columns, -2)


_OF_SCIPY = ("erf", "erfc", "gammaln", "expit")
UFUNCS.update(
    (name, op)
    for name, op in OPERATIONS.items()
    if isinstance(getattr(op, "numpy", None), np.ufunc) and hasattr(np, name)
)
UFUNCS.update((name, OPERATIONS[name]) for name in _OF_SCIPY)
UFUNCS.update(
    add=_logical_on_booleans(ops.logical_or, ops.add),
    multiply=_logical_on_booleans(ops.logical_and, ops.multiply),
    bitwise_and=_logical_on_booleans(ops.logical_and),
    bitwise_or=_logical_on_booleans(ops.logical_or),
    bitwise_xor=_logical_on_booleans(ops.logical_xor),
    invert=_logical_on_booleans(ops.logical_not),
    greater=lambda a, b: b < a,
    greater_equal=lambda a, b: b <= a,
    positive=lambda x: x,
    conjugate=lambda x: x,
    fabs=lambda x: absolute(_real(x)),
    square=lambda x: x * x,
    reciprocal=lambda x: 1 / x if x.dtype == "float64" else where(equal(absolute(x), 1), x, 0),
    power=_power,
    float_power=ops.power,
    fmod=_division(ops.fmod, lambda a, b, _, rest: where(_opposed(rest, a), rest - b, rest)),
    remainder=_division(_remainder, lambda a, b, _, rest: rest),
    floor_divide=_division(_floor_divide, lambda a, b, quotient, _: quotient),
    floor=_rounding(ops.floor),
    ceil=_rounding(ops.ceil),
    trunc=_rounding(ops.trunc),
    maximum=_logical_on_booleans(ops.logical_or, ops.maximum),
    minimum=_logical_on_booleans(ops.logical_and, ops.minimum),
    absolute=_logical_on_booleans(lambda x: x, absolute),
    fmax=lambda a, b: where((a < b) | not_equal(a, a), b, a),
    fmin=lambda a, b: where((b < a) | not_equal(a, a), b, a),
    heaviside=lambda x, at_zero: where(equal(x, 0), at_zero, 0.5 + 0.5 * ops.sign(x)),
    isnan=lambda x: not_equal(x, x),
    isinf=lambda x: equal(absolute(x), math.inf),
    isfinite=lambda x: absolute(x) < math.inf,
    exp2=lambda x: ops.power(2.0, x),
    exp10=lambda x: ops.power(10.0, x),
    log2=lambda x: log(x) / math.log(2),
    log10=lambda x: log(x) / math.log(10),
    logaddexp=_logaddexp,
    deg2rad=lambda x: x * (math.pi / 180),
    radians=lambda x: x * (math.pi / 180),
    rad2deg=lambda x: x * (180 / math.pi),
    degrees=lambda x: x * (180 / math.pi),
    matmul=matmul,
    exp=_exp,
    log_expit=lambda x: where(x < 0, x, 0) - log1p(exp(where(x < 0, x, -x))),
    logit=lambda p: where((p > 0.3) & (p < 0.7), 2 * ops.arctanh(2 * p - 1), log(p / (1 - p))),
    xlogy=_times_log(log, 0.0),
    xlog1py=_times_log(log1p, -1.0),
    exprel=ops.exprel(),
    gamma=_gamma,
    loggamma=lambda x: where(x < 0, math.nan, ops.gammaln(x)),
    psi=ops.polygamma(0),
    betaln=_betaln,
    beta=lambda a, b: where((a > 0) & (b > 0), exp(_betaln(a, b)), _gamma(a) * _gamma(b) / _gamma(a + b)),
    rgamma=_reciprocal_gamma,
    erfcx=_erfcx,
    dawsn=lambda x: ops.faddeeva_imag(x, 0.0) * (math.sqrt(math.pi) / 2),
    ndtr=_ndtr,
    log_ndtr=_log_ndtr,
    voigt_profile=voigt_profile,
)
