"""What the functions, constants and operators of ROOT's formulas compute."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitgraph.graph.ops import from_scipy


class Operation(NamedTuple):
    compute: Callable[..., Any]
    fewest: int
    most: int


def _as_number(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: np.where(test(*operands), 1.0, 0.0)


def _gaus(x: Any, mean: Any = 0.0, sigma: Any = 1.0, normalised: Any = 0.0) -> Any:
    return np.exp(-0.5 * ((x - mean) / sigma) ** 2) / np.where(normalised != 0, math.sqrt(2 * math.pi) * sigma, 1.0)


def _breit_wigner(x: Any, mean: Any = 0.0, width: Any = 1.0) -> Any:
    return width / (2 * math.pi) / ((x - mean) ** 2 + width**2 / 4)


def _poisson(x: Any, mean: Any) -> Any:
    return np.exp(from_scipy("xlogy")(x, mean) - mean - from_scipy("gammaln")(x + 1))


CONSTANTS = {"pi": math.pi, "e": math.e, "sqrt2": math.sqrt(2), "ln10": math.log(10), "true": 1.0, "false": 0.0}

_OF_ONE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "abs")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "fabs": np.abs,
    "sq": np.square,
    "erf": from_scipy("erf"),
    "erfc": from_scipy("erfc"),
    "freq": from_scipy("ndtr"),
    "gamma": from_scipy("gamma"),
    "tgamma": from_scipy("gamma"),
    "lgamma": from_scipy("gammaln"),
    "lngamma": from_scipy("gammaln"),
}
_OF_TWO: dict[str, Callable[..., Any]] = {
    "pow": np.power,
    "power": np.power,
    "atan2": np.arctan2,
    "hypot": np.hypot,
    "min": np.minimum,
    "max": np.maximum,
    "fmod": np.fmod,
    "sign": np.copysign,
    "copysign": np.copysign,
    "poisson": _poisson,
}

# By lower-case name, since TMath and std differ in little else.
FUNCTIONS = {
    **{name: Operation(compute, 1, 1) for name, compute in _OF_ONE.items()},
    **{name: Operation(compute, 2, 2) for name, compute in _OF_TWO.items()},
    "gaus": Operation(_gaus, 1, 4),
    "breitwigner": Operation(_breit_wigner, 1, 3),
    "pi": Operation(lambda: math.pi, 0, 0),
    "twopi": Operation(lambda: 2 * math.pi, 0, 0),
    "piover2": Operation(lambda: math.pi / 2, 0, 0),
    "e": Operation(lambda: math.e, 0, 0),
    "sqrt2": Operation(lambda: math.sqrt(2), 0, 0),
    "ln10": Operation(lambda: math.log(10), 0, 0),
}

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.fmod,
    "^": np.power,
    "<": _as_number(np.less),
    "<=": _as_number(np.less_equal),
    ">": _as_number(np.greater),
    ">=": _as_number(np.greater_equal),
    "==": _as_number(np.equal),
    "!=": _as_number(np.not_equal),
    "&&": _as_number(lambda a, b: np.logical_and(a != 0, b != 0)),
    "||": _as_number(lambda a, b: np.logical_or(a != 0, b != 0)),
    "unary !": _as_number(lambda a: a == 0),
    "unary -": np.negative,
    "unary +": np.positive,
    "?:": lambda test, a, b: np.where(test != 0, a, b),
}
