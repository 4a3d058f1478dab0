"""A graph of elementwise operations as a formula that ROOT reads."""

from __future__ import annotations

import math
from collections.abc import Callable

from fitgraph.errors import InputError
from fitgraph.graph.node import CONSTANT, INPUT, TABLE, Node, toposort
from fitgraph.model.formula.parser import parse_formula

# Text repeats what a graph shares, so it can be far longer.
_MAX_CHARACTERS = 4000
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "less_equal": "<="}
_SIGNS |= {"equal": "==", "not_equal": "!=", "logical_and": "&&", "logical_or": "||"}
_PATTERNS = {
    **{name: f"({{}}{sign}{{}})" for name, sign in _SIGNS.items()},
    **{name: f"{name}({{}})" for name in ("exp", "expm1", "log", "log1p", "sqrt", "erf", "erfc", "floor", "ceil")},
    **{name: f"{name}({{}})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"a{name}({{}})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: f"{name}({{}})" for name in ("cbrt", "trunc", "rint")},
    **dict.fromkeys(("broadcast", "follow", "given_power"), "{}"),
    "absolute": "abs({})",
    "arctan2": "atan2({},{})",
    "copysign": "copysign({},{})",
    "expit": "(1.0/(1.0+exp(-{})))",
    "exprel[0]": "({0}==0.0?1.0:expm1({0})/{0})",
    "fmod": "fmod({},{})",
    "gammaln": "lgamma({})",
    "hypot": "hypot({},{})",
    "logical_not": "(!{})",
    "logical_xor": "({}!={})",
    "maximum": "max({},{})",
    "minimum": "min({},{})",
    "modulus": "sqrt({})",
    "negative": "(-{})",
    "power": "pow({},{})",
    "sech": "(1.0/cosh({}))",
    "sign": "({0}>0.0?1.0:{0}<0.0?-1.0:0.0)",
    "to_float64": "(1.0*{})",
    "where": "({}?{}:{})",
}


def number_in(node: Node) -> float | None:
    """The value of a node that is one finite number."""
    if node.shape or node.op not in (CONSTANT, TABLE):
        return None
    value = float(node.attr if node.op is CONSTANT else node.attr.array)
    return value if math.isfinite(value) else None


def formula_text(output: Node, name_of: Callable[[Node], str]) -> str | None:
    """None if a formula cannot say it."""
    texts: dict[Node, str] = {}
    for node in toposort([output]):
        if (value := number_in(node)) is not None:
            texts[node] = f"({value!r})" if math.copysign(1, value) < 0 else repr(value)
        elif node.op is CONSTANT and not node.shape and math.isinf(node.attr):
            # ROOT's reader would take the TMath of TMath::Infinity() for a variable.
            texts[node] = "(1.0/0.0)" if node.attr > 0 else "(-1.0/0.0)"
        elif node.op is INPUT:
            texts[node] = name_of(node)
        elif node.op.name in _PATTERNS:
            texts[node] = _PATTERNS[node.op.name].format(*(texts[arg] for arg in node.args))
        if node not in texts or len(texts[node]) > _MAX_CHARACTERS:
            return None
    try:
        parse_formula(texts[output])
    except InputError:
        return None  # It is nested too deeply to be read again.
    return texts[output]
