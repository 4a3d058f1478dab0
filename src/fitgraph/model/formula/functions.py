"""What the functions, constants and operators of ROOT's formulas compute."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitgraph.graph.ops import from_scipy
from fitgraph.model.formula.densities import DENSITIES


class Operation(NamedTuple):
    compute: Callable[..., Any]
    fewest: int
    most: int


def _as_number(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: np.where(test(*operands), 1.0, 0.0)


def _binomial(n: Any, k: Any) -> Any:
    n, k, gammaln = np.trunc(n), np.trunc(k), from_scipy("gammaln")
    found = np.rint(np.exp(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)))
    return np.where((k < 0) | (n < k), np.nan, found)


# TFormula also has c, g, h, k, r and sigma. They are left out, since they would hide a forgotten parameter.
CONSTANTS = {
    **dict.fromkeys(("pi", "PI", "M_PI"), math.pi),
    **dict.fromkeys(("e", "EULER", "M_E"), math.e),
    **dict.fromkeys(("sqrt2", "M_SQRT2"), math.sqrt(2)),
    **dict.fromkeys(("ln10", "M_LN10"), math.log(10)),
    **dict.fromkeys(("loge", "M_LOG10E"), math.log10(math.e)),
    **dict.fromkeys(("true", "kTRUE", "TRUE"), 1.0),
    **dict.fromkeys(("false", "kFALSE", "FALSE"), 0.0),
    "M_PI_2": math.pi / 2,
    "M_PI_4": math.pi / 4,
    "M_1_PI": 1 / math.pi,
    "M_2_PI": 2 / math.pi,
    "M_2_SQRTPI": 2 / math.sqrt(math.pi),
    "M_SQRT1_2": math.sqrt(0.5),
    "M_LN2": math.log(2),
    "M_LOG2E": math.log2(math.e),
}
_OF_NONE = {
    **{name: CONSTANTS[name] for name in ("pi", "e", "sqrt2", "ln10", "loge")},
    "twopi": 2 * math.pi,
    "piover2": math.pi / 2,
    "piover4": math.pi / 4,
    "invpi": 1 / math.pi,
    "degtorad": math.pi / 180,
    "radtodeg": 180 / math.pi,
    "eulergamma": np.euler_gamma,
    "infinity": math.inf,
}
_OF_ONE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "abs")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("exp2", "trunc", "rint")},
    "fabs": np.abs,
    "int": np.trunc,
    "nint": np.rint,
    "round": lambda x: np.trunc(x) + np.trunc(2 * (x - np.trunc(x))),
    "factorial": lambda n: np.rint(from_scipy("gamma")(np.maximum(np.trunc(n), 0) + 1)),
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
    "fmin": np.minimum,
    "fmax": np.maximum,
    "fmod": np.fmod,
    "sign": np.copysign,
    "copysign": np.copysign,
    "binomial": _binomial,
    "beta": lambda p, q: np.exp(_OF_ONE["lgamma"](p) + _OF_ONE["lgamma"](q) - _OF_ONE["lgamma"](p + q)),
}

# By lower-case name, since TMath, ROOT::Math and std differ in little else.
FUNCTIONS = {
    **{name: Operation(compute, 1, 1) for name, compute in _OF_ONE.items()},
    **{name: Operation(compute, 2, 2) for name, compute in _OF_TWO.items()},
    **{name: Operation(*entry) for name, entry in DENSITIES.items()},
    **{name: Operation(functools.partial(np.float64, value), 0, 0) for name, value in _OF_NONE.items()},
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
