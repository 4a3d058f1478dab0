"""Finds code that iterates to an answer, and tests its derivatives against the function itself.

A derivative follows the steps that the code took. A bisection only compares, so its result has none; and Newton's
method may stop before the derivative has converged, or before its first step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.graph import ops
from fitgraph.graph.loops import LOOP, SOLVER, everywhere_in
from fitgraph.graph.node import Node, toposort

# So many comparisons, each of which depends on what the one before chose, are an unrolled search.
_MIN_STEPS = 10
_STEP = 1e-3


def _compares_reals(node: Node) -> bool:
    return node.op in (ops.less, ops.less_equal, ops.not_equal) and node.args[0].dtype == "float64"


def iterates(outputs: Sequence[Node]) -> bool:
    """Whether comparisons of real numbers steer a loop, or a long chain of choices between real numbers."""
    steps: dict[Node, int] = {}
    for node in toposort(outputs):
        if (
            node.op is LOOP
            and node.attr.counted != SOLVER
            and any(map(_compares_reals, everywhere_in(node.attr.graph.outputs)))
        ):
            return True
        if node.args and node.dtype != "int64":
            steps[node] = max(steps.get(arg, 0) for arg in node.args) + _compares_reals(node)
    return max(steps.values(), default=0) >= _MIN_STEPS


def direction_from(x: Any) -> NDArray[np.float64]:
    """A small step in every element, of uneven sizes so that errors do not cancel."""
    uneven = 1 + 0.5 * np.sin(np.arange(np.size(x)) ** 2).reshape(np.shape(x))
    return _STEP * uneven * np.where(x == 0, 1.0, abs(x))  # type: ignore[no-any-return]


def is_contradicted(slope: Any, along: Callable[[float], Any]) -> bool:
    """Whether a slope at 0 differs from the secants to ±1 and ±2 by more than a kink, a step or noise explains."""
    centre = along(0.0)
    with np.errstate(all="ignore"):
        far_left, left, right, far_right = ((along(t) - centre) / t for t in (-2.0, -1.0, 1.0, 2.0))
        near, far = (left + right) / 2, (far_left + far_right) / 2
        roughness = abs(near - far) + abs(2 * (right - left) - (far_right - far_left))
        return bool(np.any(abs(slope - near) > 5 * roughness + 1e-4 * abs(near) + 1e-9 * abs(centre)))
