"""Finds steps and kinks that a shape's graph does not show as a comparison: in indexing, rounding, loops or callbacks.

If one moves with a parameter, the derivatives of the integral on a fixed grid differ from those across fresh grids.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping

from fitgraph.autodiff import numerical
from fitgraph.autodiff.derive import gradient
from fitgraph.graph import loops, ops
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node, dependants, toposort
from fitgraph.graph.opaque import HOST
from fitgraph.graph.rewrite import strip_markers
from fitgraph.graph.structural import GATHER, LARGEST
from fitgraph.model.integration.adaptive import Integral, with_values
from fitgraph.model.integration.breakpoints import CornerKind
from fitgraph.model.integration.knots import search_in
from fitgraph.model.integration.roots import newton_step
from fitgraph.model.observable_leaves import POINTS
from fitgraph.model.variables import Parameter, variables_in

_OPAQUE = (ops.floor, ops.ceil, ops.trunc, ops.rint, ops.fmod, ops.to_int64, LARGEST, HOST, loops.LOOP)
# Such a corner makes the quadrature split its panels down to less than this part of the range.
_FINE_PANEL = 1e-3


def suspects(shape: Node) -> list[Parameter]:
    """The parameters that meet the observable in such an operation."""
    order = toposort([shape])
    varying = dependants(order, [POINTS])
    found = [node for node in order if node in varying and node.op in _OPAQUE]
    # An index that comes from a search changes only at knots, which are breakpoints.
    searches = {node: search for node in order if (search := search_in(node, varying))}
    followed = {key for key in {key for key, _ in searches.values()} if newton_step(key, POINTS)}
    hidden = dependants((n for n in order if n not in searches or searches[n][0] not in followed), [POINTS])
    found += [node.args[1] for node in order if node.op is GATHER and node.args[1] in hidden]
    return list(variables_in(Parameter, found))


def hidden_corners(
    integral: Integral, moving: list[Parameter], values: Mapping[str, float]
) -> Iterator[tuple[str, CornerKind]]:
    """The name of each parameter that moves a step or a kink."""
    grid = integral.adapt(values)
    widths = grid.edges[1:] - grid.edges[:-1]
    is_called = any(node.op is HOST for node in toposort([integral.shape]))
    if is_called and widths.min() > _FINE_PANEL * (integral.high - integral.low):
        return
    for parameter in moving:
        x = values[parameter.name]

        def on_fresh_grid(value: float, order: int, parameter: Parameter = parameter) -> float:
            there = {**values, parameter.name: float(value)}
            node = integral.on(integral.adapt(there))[0]
            for _ in range(order):
                (node,) = gradient(node, [parameter.node])
            return float(evaluate(strip_markers(with_values([node], there)), {})[0])

        for order in 1, 2:
            true = float(numerical.slope(functools.partial(on_fresh_grid, order=order - 1), x, 2))
            if (
                abs(true - on_fresh_grid(x, order))
                > 1e-3 * abs(true) + 1e-6 * grid.integral / max(abs(x), 1e-3) ** order
            ):
                yield parameter.name, "step" if order == 1 else "kink"
                break
