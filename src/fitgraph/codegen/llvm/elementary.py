"""Elementary functions in vector IR, because LLVM splits its own into one call per lane.

exp, expm1, log, log1p, pow, sin, cos and tanh are within 2 ULP, for subnormals, infinities and NaN too.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from fitgraph.codegen.llvm import coefficients as c
from fitgraph.codegen.llvm.builder import Value

INF, NAN = math.inf, math.nan
# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2**52


def vector_only(routine: Callable[..., Value]) -> Callable[..., Value]:
    """Scalar code calls the C library's function of the same name instead, which costs no compile time."""

    @functools.wraps(routine)
    def choose(*args: Value) -> Value:
        return args[0].code.libm(routine.__name__, *args) if args[0].lanes == 1 else routine(*args)

    return choose


def mul_add(a: Value, b: Value | float, addend: Value | float) -> Value:
    """a·b + addend, fused where the processor can."""
    return a.code.intrinsic("llvm.fmuladd", a, b, addend)


def fma(a: Value, b: Value | float, addend: Value | float) -> Value:
    """a·b + addend with one rounding, always."""
    return a.code.intrinsic("llvm.fma", a, b, addend)


def copysign(size: Value, sign: Value) -> Value:
    return size.code.intrinsic("llvm.copysign", size, sign)


def rint(x: Value) -> Value:
    return x.code.intrinsic("llvm.rint", x)


def clamp(x: Value, low: float, high: float) -> Value:
    """Keeps NaN."""
    x = (x < low).select(low, x)
    return (x > high).select(high, x)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Σ coefficients[k]·xᵏ, as even and odd halves so that two chains run side by side."""

    def horner(terms: Sequence[float]) -> Value:
        result = x.code.literal(terms[-1], lanes=x.lanes)
        for term in reversed(terms[:-1]):
            result = mul_add(result, x * x, term)
        return result

    return mul_add(horner(coefficients[1::2]), x, horner(coefficients[::2]))


def _avx512(name: str, *args: Value) -> Value:
    code = args[0].code
    rest = [args[0], code.literal(-1, "i8"), code.literal(4, "i32")]  # unused fill, every lane, default rounding
    return code.pure("double", 8, code.call_text(f"llvm.x86.avx512.mask.{name}.pd.512", args[0].type, [*args, *rest]))


def _has_avx512(x: Value) -> bool:
    return x.lanes == 8 and x.code.module.target.has("avx512f")


def _rough_reciprocal(x: Value) -> Value:
    """To 14 bits or more, without the divider, which is what most loops with a logarithm wait for."""
    if not _has_avx512(x):
        return 1 / x
    call = x.code.call_text("llvm.x86.avx512.rcp14.pd.512", x.type, [x, x, x.code.literal(-1, "i8")])
    return x.code.pure("double", 8, call)


def _low_bits(rounded: Value) -> Value:
    return (rounded + _ROUNDER).convert("bitcast", "i64")


def _scaled(x: Value, power: Value) -> Value:
    """x·2^power, for a whole power within ±2000."""
    if _has_avx512(x):
        return _avx512("scalef", x, power)
    # Two factors, since 2^power alone may be out of range.
    half = (power * 0.5 + _ROUNDER) - _ROUNDER
    first, second = (((_low_bits(k) + 1023) << 52).convert("bitcast", "double") for k in (half, power - half))
    return x * first * second


def split(x: Value) -> tuple[Value, Value]:
    """(m, e) with x = m·2^e and m in [1, 2). Where x is not positive and finite, e + log m is its logarithm."""
    if _has_avx512(x):
        return _avx512("getmant", x, x.code.literal(0b1100, "i32")), _avx512("getexp", x)
    tiny = x < 2.0**-1022
    bits = tiny.select(x * 2.0**54, x).convert("bitcast", "i64")
    mantissa = (bits & (2**52 - 1) | 1023 << 52).convert("bitcast", "double")
    exponent = (bits >> 52 | 1075 << 52).convert("bitcast", "double") - tiny.select(2.0**52 + 1077, 2.0**52 + 1023)
    special = x.equals(0).select(-INF, (x < 0).select(NAN, x))
    return mantissa, ((x > 0) & (x < INF)).select(exponent, special)


def _near_one(x: Value) -> tuple[Value, Value]:
    """(f, e) with x = (1 + f)·2^e and 1 + f in [√½, √2]."""
    mantissa, exponent = split(x)
    large = mantissa > math.sqrt(2)
    return large.select(mantissa * 0.5, mantissa) - 1, large.select(exponent + 1, exponent)


def _powers_of_two(x: Value) -> tuple[Value, Value]:
    """(k, r) with x = k·LN2_HIGH + r exactly, and |r| at most about ½ log 2."""
    k = mul_add(x, 1 / math.log(2), _ROUNDER) - _ROUNDER
    return k, mul_add(k, -c.LN2_HIGH, x)


def exp_of_sum(high: Value, low: Value | None = None) -> Value:
    """exp(high + low), where `low` holds what `high` lost to rounding."""
    k, r = _powers_of_two(clamp(high, -750, 712))
    r = mul_add(k, -c.LN2_LOW, r) if low is None else r + mul_add(k, -c.LN2_LOW, low)
    return _scaled(mul_add(r * r, polynomial(r, c.EXP), r) + 1, k)


@vector_only
def exp(x: Value) -> Value:
    return exp_of_sum(x)


@vector_only
def expm1(x: Value) -> Value:
    k, head = _powers_of_two(clamp(x, -40, 712))
    r = mul_add(k, -c.LN2_LOW, head)
    tail = mul_add(r * r, polynomial(r, c.EXPM1), k * -c.LN2_LOW)
    one = x.code.literal(1, lanes=x.lanes)
    # 2^k·(1 + r + ...) - 1, with the subtraction done first, while it is exact.
    return x.equals(0).select(x, _scaled((1 - _scaled(one, -k)) + head + tail, k))


def _log_plus(x: Value, correction: Value | None) -> Value:
    # log(1 + f) = 2 atanh(s) = f - f²/2 + s·(f²/2 + s²·P(s²)), with s = f / (2 + f).
    f, e = _near_one(x)
    s = f / (2 + f)
    half_square = f * f * 0.5
    low = e * c.LN2_LOW if correction is None else mul_add(e, c.LN2_LOW, correction)
    rest = mul_add(s, mul_add(s * s, polynomial(s * s, c.LOG), half_square), low)
    return mul_add(e, c.LN2_HIGH, f - (half_square - rest))


@vector_only
def log(x: Value) -> Value:
    return _log_plus(x, None)


@vector_only
def log1p(x: Value) -> Value:
    u = 1 + x
    lost = (x > 1).select(1 - (u - x), x - (u - 1))
    # Near 0, what was lost is much of the result.
    inverse = (abs(x) < 2.0**-8).select(2 - u, _rough_reciprocal(u))
    return (abs(x) < 2.0**-54).select(x, _log_plus(u, ((u > 0) & (u < INF)).select(lost * inverse, 0)))


def _ordered_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """A sum and its rounding error."""
    total = large + small
    return total, small - (total - large)


def _log_in_two_parts(x: Value) -> tuple[Value, Value]:
    """log x to about 64 bits, as 2s + ⅔s³ + s⁵·P(s²) with the first two terms in double length."""
    f, e = _near_one(x)
    denominator, lost = _ordered_sum(x.code.literal(2, lanes=x.lanes), f)
    inverse = 1 / denominator
    s = f * inverse
    s_low = (fma(-s, denominator, f) - s * lost) * inverse
    square = s * s
    cube = square * s
    cube_low = mul_add(fma(s, s, -square), s, fma(square, s, -cube))
    third = cube * (2 / 3)
    third_low = fma(cube, 2 / 3, -third) + mul_add(cube_low, 2 / 3, cube * c.TWO_THIRDS_LOW)
    series, series_low = _ordered_sum(third, cube * square * polynomial(square, c.LOG_TAIL))
    head, head_low = _ordered_sum(s + s, series)
    high, high_low = _ordered_sum(e * c.LN2_HIGH, head)
    from_s_low = (s_low + s_low) * mul_add(square, square + 1, 1)
    return high, mul_add(e, c.LN2_LOW, (third_low + series_low + from_s_low + head_low) + high_low)


@vector_only
def pow(x: Value, y: Value) -> Value:
    log_high, log_low = _log_in_two_parts(abs(x))
    high = y * log_high
    size = exp_of_sum(high, (abs(high) < 800).select(mul_add(y, log_low, fma(y, log_high, -high)), 0))
    size = (y.equals(0) | x.equals(1) | (x.equals(-1) & abs(y).equals(INF))).select(1, size)
    whole = rint(y).equals(y)
    signed = (whole & rint(y * 0.5).differs(y * 0.5)).select(copysign(size, x), size)
    return ((x < 0) & (x > -INF) & ~whole).select(NAN, signed)


def _sine(x: Value, quarter_turns: int, name: str) -> Value:
    rounded = mul_add(x, 2 / math.pi, _ROUNDER)
    k = rounded - _ROUNDER
    head = fma(k, -c.HALF_PI[0], x)
    # Near a multiple of π/2 the next two terms cancel, so the product's rounding error must be kept too.
    # Their sum's error is exact in either order of size, since `head` is a multiple of the product's last place.
    product = k * -c.HALF_PI[1]
    r, lost = _ordered_sum(head, product)
    low = mul_add(k, -c.HALF_PI[2], lost + fma(k, -c.HALF_PI[1], -product))
    z = r * r
    sine = r + mul_add(z, mul_add(r, polynomial(z, c.SIN), low * -0.5), low)
    cosine = 1 - mul_add(z, 0.5, -mul_add(z * z, polynomial(z, c.COS), -(r * low)))
    quadrant = rounded.convert("bitcast", "i64") + quarter_turns
    size = (quadrant & 1).equals(0).select(sine, cosine).convert("bitcast", "i64")
    # Beyond this, three parts of π/2 are too few.
    huge = abs(x) > 1e9
    return x.code.rarely(huge, lambda: x.code.libm(name, x), (size ^ (quadrant & 2) << 62).convert("bitcast", "double"))


@vector_only
def sin(x: Value) -> Value:
    return x.equals(0).select(x, _sine(x, 0, "sin"))


@vector_only
def cos(x: Value) -> Value:
    return _sine(x, 1, "cos")


@vector_only
def tan(x: Value) -> Value:
    return sin(x) / cos(x)


@vector_only
def tanh(x: Value) -> Value:
    a = abs(x)
    small = mul_add(a * a * a, polynomial(a * a, c.TANH), a)
    return copysign((a < c.TANH_LIMIT).select(small, 1 - 2 / (exp(a + a) + 1)), x)


def _half_exp_when_huge(x: Value, usual: Value) -> Value:
    return x.code.rarely(abs(x) > 700, lambda: exp(abs(x) * 0.5) * 0.5 * exp(abs(x) * 0.5), usual)


@vector_only
def sinh(x: Value) -> Value:
    grown = expm1(abs(x))
    return copysign(_half_exp_when_huge(x, (grown + grown / (grown + 1)) * 0.5), x)


@vector_only
def cosh(x: Value) -> Value:
    grown = exp(abs(x))
    return _half_exp_when_huge(x, (grown + 1 / grown) * 0.5)


def sech(x: Value) -> Value:
    shrunk = exp(-abs(x))
    return (shrunk + shrunk) / mul_add(shrunk, shrunk, 1)


def expit(x: Value) -> Value:
    shrunk = exp(-abs(x))
    return (x < 0).select(shrunk, 1) / (1 + shrunk)
