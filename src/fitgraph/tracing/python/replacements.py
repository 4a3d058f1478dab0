"""Stand-ins for functions that NumPy's dispatch cannot reach: `math`, built-ins, and those that build arrays."""

from __future__ import annotations

import builtins
import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph._scipy import special
from fitgraph.graph import ops
from fitgraph.graph.shapes import Shape, broadcast_shapes
from fitgraph.graph.structural import arange, broadcast_to, sum_along
from fitgraph.tracing.array import (
    ARRAY_FUNCTIONS,
    UFUNCS,
    Array,
    Traced,
    holds_traced,
    is_complex,
    lift,
    symbolic_shape,
    unsupported,
)
from fitgraph.tracing.captured import Datum
from fitgraph.tracing.numpy.complex import Complex
from fitgraph.tracing.python.choices import BranchOnArray, as_bool, cond, connected, negated
from fitgraph.tracing.python.loop import Range
from fitgraph.tracing.python.mapping import mapped
from fitgraph.tracing.python.rerolling import python_sum, rerolled
from fitgraph.tracing.recording import active
from fitgraph.tracing.scalars import Kind, kind_of, note_that_kinds_matter, rounded, within_64_bits
from fitgraph.tracing.scipy import dispatch

Rule = Callable[..., Any]


def as_traced(value: Any) -> Any:
    return Complex.of(value) if is_complex(value) else value if isinstance(value, Array) else Array(lift(value))


def _ufunc(name: str) -> Rule:
    """On traced values and on plain ones."""

    def apply(*args: Any) -> Any:
        if holds_traced(args):
            return Array(UFUNCS[name](*map(lift, args)))
        return getattr(np if hasattr(np, name) else special, name)(*args)

    return apply


def _as_type(value: Any, dtype: Any) -> Any:
    if dtype is not None and np.dtype(dtype).kind == "c":
        return Complex.of(value)
    return value if dtype is None or isinstance(value, Complex) or value.dtype == dtype else value.astype(dtype)


def _as_array(value: Any, dtype: Any = None) -> Any:
    if isinstance(value, list | tuple) and dtype is not None and np.dtype(dtype).kind == "i":
        # One by one, since beside a float a large integer would be rounded.
        value = [_as_array(each, dtype) for each in value]
    array = _as_type(as_traced(rerolled(value)), dtype)
    return Array(array.node) if isinstance(array, Array) and not array.ndim else array


def _vectorized(function: Rule, /, *args: Any, **kwargs: Any) -> Any:
    shapes = [lift(arg).shape for arg in args if isinstance(arg, Array | np.ndarray) and arg.ndim]
    shape: Shape = functools.reduce(broadcast_shapes, shapes) if shapes else ()
    return mapped(function, args, kwargs, BranchOnArray(shape)) if shape else function(*args, **kwargs)


def _as_python(value: Any) -> Any:
    """What `math` and the built-in conversions give. On an array, they show code that is written for one number."""
    if not isinstance(value, Array):
        return value
    if value.ndim and (trace := active.get()):
        trace.scalar_calls += 1
    return value if value.ndim else Array(value.node, Kind.PYTHON)


def _whole(value: Any) -> Any:
    if isinstance(value, Array) and value.dtype == float:
        return _as_python(Array(within_64_bits(value.astype(int).node, value.node)))
    return _as_python(value.astype(int))


def _round(x: Any, digits: Any = None) -> Any:
    if digits is None:
        return _whole(np.rint(x) if x.dtype == float else x)
    note_that_kinds_matter()
    if kind_of(x) < Kind.NUMPY and x.dtype == int and -19 < digits < 0:
        step = 10 ** -operator.index(digits)
        return (x // step + (2 * (x % step) + x // step % 2 > step)) * step
    if kind_of(x) >= Kind.NUMPY or x.dtype != float or digits < 0:
        return Array(np.round(x, digits).node, kind_of(x))
    return Array(rounded(x.node, operator.index(digits)), kind_of(x))


def _factorial(n: Any) -> Any:
    """As a float, which is exact up to 22! and infinite from 171! on."""
    if not isinstance(n, Array) or n.dtype == float:
        return np.rint(_ufunc("gamma")(n + 1.0))
    exact = [math.nan, *(float(math.factorial(k)) for k in range(171)), math.inf]
    return Array(lift(exact))[np.clip(n, -1, 171) + 1]


def _fsum(items: Any) -> Any:
    """With the rounding error of each addition kept apart, and added last."""
    if not holds_traced(items):
        return sum(items)
    if isinstance(vector := rerolled(items), Array):
        return Array(sum_along(vector.node, per_term=True))
    terms, error = [as_traced(each).astype(float) for each in items], 0.0
    # The selection keeps a product from being fused into the additions, which would round it twice over.
    terms = [np.where(term == term, term, math.nan) for term in terms]
    total = terms[0]
    for term in terms[1:]:
        following = total + term
        error = error + np.where(abs(total) < abs(term), (term - following) + total, (total - following) + term)
        total = following
    correction: Any = np.where(np.isfinite(total), error, 0)
    return total + correction._without_derivative() if len(terms) > 1 else total


_SAME_NAME = """sqrt cbrt exp exp2 expm1 log1p log2 log10 sin cos tan sinh cosh tanh erf erfc gamma fabs fmod copysign
isnan isinf isfinite degrees radians"""
_MATH: dict[str, Any] = {
    "pow": _ufunc("float_power"),
    "lgamma": _ufunc("gammaln"),
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "floor": lambda x: _whole(np.floor(x)),
    "ceil": lambda x: _whole(np.ceil(x)),
    "trunc": lambda x: _whole(np.trunc(x)),
    "hypot": lambda *sides: functools.reduce(np.hypot, sides[1:], abs(sides[0])),
    "factorial": _factorial,
    "fsum": _fsum,
    "prod": lambda items, start=1: functools.reduce(lambda a, b: a * b, items, start),
    "isclose": lambda a, b, rel_tol=1e-9, abs_tol=0.0: (
        (a == b) | (np.isfinite(a - b) & (abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)))
    ),
}
_MATH |= {name: _ufunc(name) for name in _SAME_NAME.split()}
_MATH |= {f"a{name}": _ufunc(f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}


def _of_math(original: Rule, rule: Rule) -> Rule:
    def apply(*args: Any, **kwargs: Any) -> Any:
        if original in (math.fsum, math.prod):
            args = (list(args[0]), *args[1:])
        if not holds_traced(args) and not any(isinstance(arg, np.ndarray) and arg.ndim for arg in args):
            try:
                return original(*args, **kwargs)
            except (ValueError, OverflowError):
                pass
        with np.errstate(all="ignore"):
            return _as_python(rule(*args, **kwargs))

    return apply


def _either(wins: Any, item: Any, other: Any) -> Any:
    return np.where(wins, item, other) if np.ndim(wins) else cond(wins, lambda: item, lambda: other)


def _extreme(original: Rule, better: Rule) -> Rule:
    """As Python has it: the first wins a tie, and NaN wins only if it comes first."""

    def apply(*args: Any, **options: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], Array) and args[0].ndim == 1 and not options:
            # A later NaN loses every comparison.
            (x,) = args
            return (np.max if original is max else np.min)(np.where(x == x, x, x[0]) if x.dtype == float else x)
        items = list(args[0]) if len(args) == 1 else list(args)
        key: Rule = _callee(options["key"]) if options.get("key") else lambda item: item
        if not items or (not options and not holds_traced(items) and not any(map(np.ndim, items))):
            return original(items, **options)
        best = items[0]
        for item in items[1:]:
            wins = better(key(item), key(best))
            best = _either(wins, item, best)
        return best

    return apply


def _callee(function: Any) -> Rule:
    from fitgraph.tracing.python.calls import callee

    return callee(function)


def _any(items: Any) -> Any:
    if isinstance(items, Array) and items.ndim == 1:
        return np.any(items)
    found: Any = False
    for item in items:
        if (found := connected(False, found, functools.partial(as_bool, item))) is True:
            break
    return found


def _like(value: Any) -> Any:
    """What a traced value stands for, to be asked about its type."""
    if not isinstance(value, Array | Complex):
        return float(value) if isinstance(value, Datum) else value
    if value.ndim:
        return np.zeros(1, value.dtype)
    if value.dtype.kind not in "bi":
        return np.zeros(1, value.dtype).item()
    # NumPy's floats are Python's too, but its integers and booleans are not.
    note_that_kinds_matter()
    return value.dtype.type() if kind_of(value) is Kind.NUMPY else value.dtype.type().item()


def _range(*args: Any) -> Range:
    for arg in args:
        if lift(arg).dtype == "float64" or lift(arg).shape:
            raise TypeError("range() takes integers.")
    return Range(*args) if len(args) > 1 else Range(0, *args)


def _print(*items: Any, **options: Any) -> None:
    if not ((trace := active.get()) and trace.quiet):
        builtins.print(*items, **options)


def _filled(shape: Any, value: Any, dtype: Any) -> Any:
    if np.dtype(dtype or float).kind == "c" or is_complex(value):
        return Complex(*(_filled(shape, part, float) for part in (value.real, value.imag)))
    return _as_type(Array(broadcast_to(lift(value), symbolic_shape(shape))), dtype)


def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    array = as_traced(a) if b is None else np.where(as_traced(b) == 0, -np.inf, as_traced(a))
    peak = np.max(array, axis, keepdims=True)._without_derivative()
    peak = np.where(np.isfinite(peak), peak, 0)
    terms = np.exp(array - peak) * (1 if b is None else as_traced(b))
    total = np.log(np.sum(terms, axis, keepdims=True)) + peak
    return total if keepdims else np.squeeze(total, tuple(range(total.ndim)) if axis is None else axis)


def _lambertw(z: Any, k: int = 0, tol: float = 0.0) -> Any:
    from fitgraph.tracing.numpy.scipy_calls import lambert

    if is_complex([z]) or k not in (0, -1):
        raise unsupported("scipy.special.lambertw of a complex number, or on a complex branch")
    return Complex.of(Array(lambert(lift(z), k)))


def _series(recurrence: Rule) -> Rule:
    """Σ c[k]·P_k(x), where P_0 = 1, P_1 = x and P_(k+1) = recurrence(k, x, P_k, P_(k-1))."""

    def apply(x: Any, c: Any) -> Any:
        x, total = as_traced(x), 0.0
        older, old = np.zeros_like(x), np.ones_like(x)
        for k, coefficient in enumerate(c):
            total = total + coefficient * old
            older, old = old, recurrence(k, x, old, older) if k else x
        return total

    return apply


_legendre = _series(lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1))
_chebyshev = _series(lambda k, x, p, q: 2 * x * p - q)

# Used when an argument holds a traced value.
WHEN_TRACED: dict[str, Rule] = {
    "builtins.float": lambda x: _as_python(x.astype(float)),
    "builtins.int": _whole,
    "builtins.bool": as_bool,
    "builtins.complex": lambda real, imag=0.0: Complex.of(real) + 1j * imag,
    "builtins.round": _round,
    "builtins.divmod": lambda a, b: (a // b, a % b),
    "builtins.range": _range,
    "builtins.len": lambda x: x.shape[0] if isinstance(x, Array) and x.ndim else len(x),
    "numpy.array": lambda x, dtype=None, copy=True: np.copy(_as_array(x, dtype)),
    "numpy.asarray": _as_array,
    "numpy.asanyarray": _as_array,
    "numpy.ascontiguousarray": lambda x, dtype=None: np.ravel(_as_array(x, dtype)).reshape(np.shape(x) or 1),
    "numpy.float64": lambda x: as_traced(x).astype(float),
    "numpy.int64": lambda x: as_traced(x).astype(int),
    "numpy.isscalar": lambda x: isinstance(x, Traced) and not as_traced(x).ndim,
    "numpy.zeros": lambda shape, dtype=float: _filled(shape, 0, dtype),
    "numpy.empty": lambda shape, dtype=float: _filled(shape, 0, dtype),
    "numpy.ones": lambda shape, dtype=float: _filled(shape, 1, dtype),
    "numpy.full": lambda shape, fill_value, dtype=None: _filled(shape, fill_value, dtype),
    "numpy.arange": lambda *args: (
        Array(arange(*symbolic_shape(args))) if len(args) == 1 else np.arange(*(np.asarray(x).item() for x in args))
    ),
    "numpy.polynomial.polynomial.polyval": lambda x, c: np.polyval(list(c)[::-1], as_traced(x)),
    "numpy.polynomial.chebyshev.chebval": _chebyshev,
    "numpy.polynomial.legendre.legval": _legendre,
    "scipy.special.eval_chebyt": lambda n, x: _chebyshev(x, [0] * abs(operator.index(n)) + [1]),
    "scipy.special.eval_legendre": lambda n, x: _legendre(x, [0] * max(operator.index(n), ~operator.index(n)) + [1]),
    "scipy.special.lambertw": _lambertw,
    "scipy.special.logsumexp": _logsumexp,
    "scipy.special.softmax": lambda x, axis=None: np.exp(as_traced(x) - _logsumexp(x, axis, keepdims=True)),
    "scipy.special.log_softmax": lambda x, axis=None: as_traced(x) - _logsumexp(x, axis, keepdims=True),
    "scipy.special.factorial": lambda n: np.where(n < 0, 0.0, _ufunc("gamma")(n + 1.0)),
    "scipy.special.polygamma": lambda n, x: Array(ops.polygamma(int(n))(lift(x))),
    "numpy.fft.fftfreq": lambda n, d=1.0: np.fft.fftfreq(operator.index(n)) / d,
    "numpy.fft.rfftfreq": lambda n, d=1.0: np.fft.rfftfreq(operator.index(n)) / d,
    "numpy.eye": lambda n: np.eye(operator.index(n)),
    "numpy.identity": lambda n: np.eye(operator.index(n)),
    "numpy.poly1d": lambda coefficients: functools.partial(np.polyval, as_traced(coefficients)),
    "numpy.polynomial.Polynomial": lambda coefficients: functools.partial(np.polyval, as_traced(coefficients)[::-1]),
    "cmath.phase": lambda z: np.angle(Complex.of(z)),
    "cmath.rect": lambda r, phi: Complex(r * np.cos(phi), r * np.sin(phi)),
    **{
        f"cmath.{name}": functools.partial(lambda f, z: f(Complex.of(z)), getattr(np, name))
        for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
}
ALWAYS: dict[str, Rule] = {
    **{f"math.{name}": _of_math(getattr(math, name), rule) for name, rule in _MATH.items()},
    "builtins.max": _extreme(max, lambda a, b: a > b),
    "builtins.min": _extreme(min, lambda a, b: a < b),
    "builtins.sum": lambda x, start=0: (
        start + as_traced(x).sum(axis=0) if isinstance(x, Traced) else python_sum(x, start)
    ),
    "builtins.any": _any,
    "builtins.all": lambda items: negated(
        _any(~items.astype(bool) if isinstance(items, Array) else map(negated, items))
    ),
    "builtins.isinstance": lambda value, kinds: isinstance(_like(value), kinds) or isinstance(value, kinds),
    "builtins.hasattr": lambda value, name: hasattr(_like(value), name),
    "builtins.type": lambda first, *rest: type(first, *rest) if rest else type(_like(first)),
    "numpy.piecewise": lambda x, *rest: (
        ARRAY_FUNCTIONS[np.piecewise](x, *rest) if active.get() else np.piecewise(x, *rest)
    ),
    "builtins.print": _print,
    "builtins.map": lambda function, *items: map(_callee(function), *items),
    "functools.reduce": lambda function, *rest: functools.reduce(_callee(function), *rest),
}
_BY_LAST_NAME: dict[str, list[str]] = {}
for _path in *WHEN_TRACED, *ALWAYS:
    _BY_LAST_NAME.setdefault(_path.rpartition(".")[2], []).append(_path)


def of(function: Any) -> Rule | None:
    """The stand-in, if there is one. Functions are known by where they live, so that none need be imported here."""
    if isinstance(function, np.vectorize):
        return functools.partial(_vectorized, _callee(function.pyfunc))
    if isinstance(function, np.poly1d):
        return functools.partial(_if_traced, function, lambda x: np.polyval(function.coeffs, as_traced(x)))
    name = getattr(function, "__name__", None)
    for path in _BY_LAST_NAME.get(name, ()) if isinstance(name, str) else ():
        if getattr(sys.modules.get(path.rpartition(".")[0]), path.rpartition(".")[2], None) is function:
            return ALWAYS.get(path) or functools.partial(_if_traced, function, WHEN_TRACED[path])
    return dispatch.of(function)


def _if_traced(original: Any, rule: Rule, /, *args: Any, **kwargs: Any) -> Any:
    if holds_traced([*args, *kwargs.values()]):
        return rule(*args, **kwargs)
    if original in (float, int) and args and isinstance(args[0], np.ndarray) and args[0].size != 1:
        return args[0].astype(original)
    return original(*args, **kwargs)
