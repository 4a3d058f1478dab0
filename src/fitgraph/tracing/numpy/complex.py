"""Complex numbers, as pairs of real traced arrays. So the graph, its derivatives and the compiler stay real."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fitgraph.graph import ops
from fitgraph.tracing.array import (
    ARRAY_FUNCTIONS,
    COMPLEX,
    Array,
    Traced,
    changes_in_place,
    is_complex,
    lift,
    unsupported,
)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    return lambda *args: _apply_ufunc(ufunc.__name__, *(args[::-1] if reflected else args))


def _in_place(ufunc: np.ufunc) -> Callable[[Complex, Any], Any]:
    def apply(self: Complex, other: Any) -> Any:
        result = _apply_ufunc(ufunc.__name__, self, other)
        if not changes_in_place(self.real):
            return result
        self[...] = result
        return self

    return apply


class Complex(Traced):
    __slots__ = ("imag", "real")

    def __init__(self, real: Any, imag: Any) -> None:
        if not (isinstance(real, Array) and isinstance(imag, Array) and real.node.shape == imag.node.shape):
            real, imag = ARRAY_FUNCTIONS[np.broadcast_arrays](real, imag)
        self.real: Any = real if real.dtype.kind == "f" else real.astype(float)
        self.imag: Any = imag if imag.dtype.kind == "f" else imag.astype(float)

    @classmethod
    def of(cls, value: Any) -> Complex:
        return value if isinstance(value, Complex) else cls(*_parts(value))

    def __repr__(self) -> str:
        return f"<traced complex128{list(self.real.node.shape)}>"

    dtype = np.dtype(complex)
    shape = property(lambda self: self.real.shape)
    ndim = property(lambda self: self.real.ndim)
    size = property(lambda self: self.real.size)
    T = property(lambda self: Complex(self.real.T, self.imag.T))

    def _view_by(self, function: Callable[[Any], Any]) -> Complex:
        return Complex(self.real._view_by(function), self.imag._view_by(function))

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[Complex]:
        return map(Complex, self.real, self.imag)

    def __getitem__(self, key: Any) -> Complex:
        return Complex(self.real[key], self.imag[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.real[key], self.imag[key] = _parts(value)

    def __complex__(self) -> complex:
        return complex(float(self.real), float(self.imag))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(np.asarray(self.real) + 1j * np.asarray(self.imag), dtype)

    def sum(self, *args: Any, **kwargs: Any) -> Any:
        return _apply_function(np.sum, self, *args, **kwargs)

    def reshape(self, *shape: Any) -> Complex:
        return Complex(self.real.reshape(*shape), self.imag.reshape(*shape))

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    __iadd__, __isub__, __imul__ = _in_place(np.add), _in_place(np.subtract), _in_place(np.multiply)
    __itruediv__, __ipow__ = _in_place(np.divide), _in_place(np.power)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__, __abs__ = _operator(np.negative), _operator(np.positive), _operator(np.absolute)
    conj = conjugate = _operator(np.conjugate)
    __hash__ = object.__hash__


def _parts(value: Any) -> tuple[Any, Any]:
    if isinstance(value, list | tuple):
        return [_parts(item)[0] for item in value], [_parts(item)[1] for item in value]
    if is_complex(value):
        return value.real, value.imag
    return value, np.zeros_like(value, float) if np.ndim(value) else 0.0


def bilinear(product: Callable[[Any, Any], Any], a: Any, b: Any) -> Complex:
    """A real factor stays real, which spares products with zero."""
    if not is_complex(a):
        return Complex(*(product(Array(lift(a)), Array(lift(part))) for part in _parts(b)))
    if not is_complex(b):
        return Complex(*(product(Array(lift(part)), Array(lift(b))) for part in _parts(a)))
    a, b = Complex.of(a), Complex.of(b)
    return Complex(product(a.real, b.real) - product(a.imag, b.imag), product(a.real, b.imag) + product(a.imag, b.real))


def _divide(a: Any, b: Any) -> Any:
    if not is_complex(b):
        return Complex(*(Array(lift(part)) / b for part in _parts(a)))
    b = Complex.of(b)
    return bilinear(operator.mul, a, b.conj()) * (1 / _square_size(b))


def _square_size(z: Complex) -> Any:
    return z.real * z.real + z.imag * z.imag


def _exp(z: Complex) -> Complex:
    return Complex(np.exp(z.real) * np.cos(z.imag), np.exp(z.real) * np.sin(z.imag))


def _log(z: Complex) -> Complex:
    return Complex(0.5 * np.log(_square_size(z)), np.arctan2(z.imag, z.real))


def _sqrt(z: Complex) -> Complex:
    larger = np.sqrt(0.5 * (abs(z) + np.where(z.real < 0, -z.real, z.real)))
    smaller = np.where(larger == 0, 0, 0.5 * z.imag / larger)
    sign = np.copysign(1.0, z.imag)
    return Complex(np.where(z.real < 0, sign * smaller, larger), np.where(z.real < 0, sign * larger, smaller))


def _tanh(z: Complex) -> Complex:
    """In terms that do not overflow far from the imaginary axis."""
    real, imag, sech = np.tanh(z.real), np.tan(z.imag), Array(ops.sech(z.real.node))
    divisor = 1 + (real * imag) ** 2
    return Complex(real * (1 + imag * imag) / divisor, imag * sech * sech / divisor)


def _power(z: Any, exponent: Any) -> Any:
    if isinstance(exponent, int | float) and exponent in range(-8, 9):
        product = functools.reduce(operator.mul, [Complex.of(z)] * abs(int(exponent)) or [Complex.of(z) * 0 + 1])
        return 1 / product if exponent < 0 else product
    return _exp(_log(Complex.of(z)) * exponent)


def _absolute(z: Complex) -> Array:
    return Array(ops.modulus(_square_size(z).node))


_OF_COMPLEX: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
    "subtract": lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
    "negative": lambda z: Complex(-z.real, -z.imag),
    "positive": lambda z: Complex(+z.real, +z.imag),
    "conjugate": lambda z: Complex(+z.real, -z.imag),
    "absolute": _absolute,
    "square": lambda z: z * z,
    "reciprocal": lambda z: 1 / z,
    "equal": lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    "not_equal": lambda a, b: (a.real != b.real) | (a.imag != b.imag),
    "isfinite": lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
    "isnan": lambda z: np.isnan(z.real) | np.isnan(z.imag),
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
    "sin": lambda z: Complex(np.sin(z.real) * np.cosh(z.imag), np.cos(z.real) * np.sinh(z.imag)),
    "cos": lambda z: Complex(np.cos(z.real) * np.cosh(z.imag), -np.sin(z.real) * np.sinh(z.imag)),
    "tan": lambda z: _tanh(Complex(-z.imag, z.real)) * -1j,
    "sinh": lambda z: Complex(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag)),
    "cosh": lambda z: Complex(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag)),
    "tanh": _tanh,
    "wofz": lambda z: Complex(*(Array(f(z.real.node, z.imag.node)) for f in (ops.faddeeva_real, ops.faddeeva_imag))),
}
_OF_ANY: dict[str, Callable[..., Any]] = {
    "multiply": functools.partial(bilinear, operator.mul),
    "matmul": functools.partial(bilinear, operator.matmul),
    "divide": _divide,
    "power": _power,
}
COMPLEX_UFUNCS = sorted([*_OF_COMPLEX, *_OF_ANY])
# Linear in their first argument.
_LINEAR = """sum mean cumsum diff reshape ravel transpose squeeze expand_dims take stack concatenate hstack vstack copy
flip roll swapaxes moveaxis tile pad trace diag broadcast_to atleast_1d zeros_like tril triu"""
LINEAR_FUNCTIONS = frozenset(getattr(np, name) for name in _LINEAR.split())
OTHER_FUNCTIONS = frozenset(
    [np.real, np.imag, np.angle, np.shape, np.ndim, np.size, np.where, np.dot, np.outer, np.polyval]
)


# Rules that take complex arguments as they are.
WHOLE_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


def _apply_ufunc(name: str, *args: Any) -> Any:
    if name in _OF_ANY:
        return _OF_ANY[name](*args)
    if name not in _OF_COMPLEX:
        raise unsupported(f"{name} of complex numbers")
    return _OF_COMPLEX[name](*map(Complex.of, args))


def _apply_function(function: Callable[..., Any], first: Any, *rest: Any, **options: Any) -> Any:
    if function in WHOLE_FUNCTIONS:
        return WHOLE_FUNCTIONS[function](first, *rest, **options)
    if function not in LINEAR_FUNCTIONS | OTHER_FUNCTIONS:
        raise unsupported(f"numpy.{function.__name__} of complex numbers")
    if function in (np.real, np.imag, np.angle):
        z = Complex.of(first)
        angle = np.arctan2(z.imag, z.real) * (180 / np.pi if any([*rest, *options.values()]) else 1)
        return z.real if function is np.real else z.imag if function is np.imag else angle
    if function in (np.shape, np.ndim, np.size):
        return function(first.real, *rest, **options)
    rule = ARRAY_FUNCTIONS[function]
    if function in LINEAR_FUNCTIONS:
        return Complex(*(rule(part, *rest, **options) for part in _parts(first)))
    if function is np.where:
        return Complex(*(rule(first, *parts) for parts in zip(*map(_parts, rest), strict=True)))
    if function in (np.dot, np.outer):
        return bilinear(rule, first, *rest)
    assert function is np.polyval
    return functools.reduce(lambda total, next_one: total * Complex.of(rest[0]) + next_one, first, 0.0)


COMPLEX.update(ufunc=_apply_ufunc, function=_apply_function, of=Complex.of)
