"""The area of a panel at whose end the shape diverges like a power, as x^-0.9 does at 0.

Bisection cannot reach such an area: near x = 1, a fortieth of that of (1 - x)^-0.9 lies within one rounding error.
So the power is measured between two nodes, and integrated in closed form.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.model.integration import gauss_legendre

# Two pairs of nodes, counted from the singular end. The second pair checks the first.
_NODES = np.array([8, 16, 5, 12])


def nodes_from(end: NDArray[np.int64]) -> NDArray[np.int64]:
    """A row of columns for each panel, whose singular `end` is -1 for the low one and 1 for the high one."""
    return np.where(end[:, None] < 0, _NODES, len(gauss_legendre.rule()[0]) - 1 - _NODES)


def mean_heights(heights: list[Any], log: Any, exp: Any) -> tuple[Any, Any, Any]:
    """From the heights at those nodes, as arrays or as graph: the power, the mean height, and a second estimate."""
    places = ((gauss_legendre.rule()[0][_NODES] + 1) / 2).tolist()
    found = []
    for near, far in (0, 1), (2, 3):
        power = log(heights[far] / heights[near]) * (1 / float(np.log(places[far] / places[near])))
        found += [power, heights[far] * exp(power * -float(np.log(places[far]))) / (power + 1)]
    return found[0], found[1], found[3]


def improve(
    lows: Floats, highs: Floats, heights: Floats, anchors: list[float], areas: Floats, errors: Floats, noise: Floats
) -> NDArray[np.int64]:
    """Replace the areas, errors and noise of panels that end on an anchor, where a power does far better.

    Gives each panel's singular end, which is 0 if it has none.
    """
    ends = np.isin(highs, anchors) * 1 - np.isin(lows, anchors)
    rows = np.flatnonzero(ends)
    power, mean, other = mean_heights(list(heights[rows[:, None], nodes_from(ends[rows])].T), np.log, np.exp)
    widths = (highs - lows)[rows]
    error = widths * abs(mean - other)
    is_better = (power > -0.999) & (power < -0.05) & (error < 1e-3 * errors[rows])
    ends[rows[~is_better]] = 0
    rows = rows[is_better]
    areas[rows], errors[rows] = (widths * mean)[is_better], error[is_better]
    noise[rows] = 20 * np.spacing(np.maximum(abs(lows), abs(highs))[rows]) * (abs(mean) / (power + 1))[is_better]
    return ends
