"""Functions of `scipy.special` that have no vector routine here: compiled code calls SciPy on whole arrays.

Their derivatives are exact, except in an order or a shape parameter, where they are numerical.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, constant
from fitgraph.graph.opaque import NAMED, host_call
from fitgraph.graph.ops import from_scipy
from fitgraph.graph.shapes import broadcast_shapes
from fitgraph.tracing.array import UFUNCS
from fitgraph.tracing.callbacks import Callback


class _Special(Callback):
    def __init__(self, name: str) -> None:
        super().__init__(from_scipy(name), None, f"scipy.special.{name}")
        self.saved_as = name
        self._rule = _IN_LAST_ARGUMENT[name]

    def slope(self, node: Node, position: int) -> Node | None:
        values = node.args[3:]
        return self._rule(node, *values) if position == len(values) - 1 else super().slope(node, position)


_routine = functools.cache(_Special)


def _call(name: str, *args: Node | float) -> Node:
    values = [cast(arg, "float64") if isinstance(arg, Node) else constant(float(arg)) for arg in args]
    shape = functools.reduce(broadcast_shapes, (value.shape for value in values))
    return host_call(_routine(name), shape, constant(0.0), constant(True), values)


def _neighbours(name: str, lower: float, upper: float) -> Callable[..., Node]:
    return lambda _, v, x: 0.5 * (lower * _call(name, v - 1, x) + upper * _call(name, v + 1, x))


def _gamma_density(a: Node, x: Node) -> Node:
    return ops.exp(UFUNCS["xlogy"](a - 1, x) - x - ops.gammaln(a))


def _beta_density(a: Node, b: Node, x: Node) -> Node:
    return ops.exp(UFUNCS["xlogy"](a - 1, x) + UFUNCS["xlog1py"](b - 1, -x) - UFUNCS["betaln"](a, b))


def _student_density(k: Node, x: Node) -> Node:
    return ops.exp(-UFUNCS["betaln"](k / 2, constant(0.5)) - (k + 1) / 2 * ops.log1p(x * x / k)) / ops.sqrt(k)


_IN_LAST_ARGUMENT: dict[str, Callable[..., Node]] = {
    "jv": _neighbours("jv", 1, -1),
    "yv": _neighbours("yv", 1, -1),
    "iv": _neighbours("iv", 1, 1),
    "kv": _neighbours("kv", -1, -1),
    "ive": lambda out, v, x: _neighbours("ive", 1, 1)(out, v, x) - ops.sign(x) * out,
    "kve": lambda out, v, x: _neighbours("kve", -1, -1)(out, v, x) + out,
    "gammainc": lambda _, a, x: _gamma_density(a, x),
    "gammaincc": lambda _, a, x: -_gamma_density(a, x),
    "betainc": lambda _, a, b, x: _beta_density(a, b, x),
    "gammaincinv": lambda out, a, _: 1 / _gamma_density(a, out),
    "gammainccinv": lambda out, a, _: -1 / _gamma_density(a, out),
    "betaincinv": lambda out, a, b, _: 1 / _beta_density(a, b, out),
    "chdtr": lambda _, k, x: 0.5 * _gamma_density(k / 2, x / 2),
    "chdtrc": lambda _, k, x: -0.5 * _gamma_density(k / 2, x / 2),
    "stdtr": lambda _, k, x: _student_density(k, x),
    "stdtrit": lambda out, k, _: 1 / _student_density(k, out),
    "owens_t": lambda _, h, a: ops.exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a)),
    "ellipk": lambda out, m: (_call("ellipe", m) / (1 - m) - out) / (2 * m),
    "ellipe": lambda out, m: (out - _call("ellipk", m)) / (2 * m),
    "hyp1f1": lambda _, a, b, x: a / b * _call("hyp1f1", a + 1, b + 1, x),
    "hyp2f1": lambda _, a, b, c, x: a * b / c * _call("hyp2f1", a + 1, b + 1, c + 1, x),
    "erfinv": lambda out, x: math.sqrt(math.pi) / 2 * ops.exp(out * out),
    "erfcinv": lambda out, x: -math.sqrt(math.pi) / 2 * ops.exp(out * out),
    "ndtri": lambda out, x: math.sqrt(2 * math.pi) * ops.exp(0.5 * out * out),
    "expi": lambda _, x: ops.exp(x) / x,
    "exp1": lambda _, x: -ops.exp(-x) / x,
    "spence": lambda _, x: ops.where(ops.equal(x, 1), -1.0, ops.log(x) / (1 - x)),
}


def lambert(x: Node, branch: int) -> Node:
    return host_call(_LAMBERT[branch], x.shape, constant(0.0), constant(True), [cast(x, "float64")])


class _Lambert(Callback):
    """NaN where it is not real."""

    def __init__(self, branch: int) -> None:
        def real(x: Any) -> Any:
            return np.where((w := from_scipy("lambertw")(x, branch)).imag == 0, w.real, np.nan)

        super().__init__(real, None, "scipy.special.lambertw")
        self.saved_as = f"lambertw{branch}"
        NAMED[self.saved_as] = self

    def slope(self, node: Node, position: int) -> Node | None:
        return ops.exp(-node) / (1 + node)


_LAMBERT = {branch: _Lambert(branch) for branch in (0, -1)}
THROUGH_SCIPY: dict[str, Callable[..., Node]] = {name: functools.partial(_call, name) for name in _IN_LAST_ARGUMENT}
THROUGH_SCIPY |= {f"{kind}{n}": functools.partial(_call, f"{kind}v", n) for kind in "jyik" for n in (0, 1)}
THROUGH_SCIPY |= {f"{kind}{n}e": functools.partial(_call, f"{kind}ve", n) for kind in "ik" for n in (0, 1)}
UFUNCS.update(THROUGH_SCIPY)
NAMED.update({name: _routine(name) for name in _IN_LAST_ARGUMENT})
