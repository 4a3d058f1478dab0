"""What a search keeps of a scan, and the global p-value that Gross and Vitells extrapolate from that.

Eur. Phys. J. C 70 (2010) 525, and in two parameters Astropart. Phys. 35 (2011) 230. The mean Euler characteristic of
the region where z is above u is P(Z > u) + exp(-u²/2)·(N₁ + N₂·u), with no N₂ in one parameter. Far up, that is the
chance of any such region, and lower down it is more than that.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.inference.hypothesis.asymptotics import tail
from fitgraph.inference.hypothesis.search_grid import Axis

# The local significances at which regions are counted, by the number of parameters.
LEVELS = {1: np.array([1.0]), 2: np.array([0.7, 2.0])}


def highest(z: Floats, axes: Sequence[Axis]) -> float:
    """In a range, the top of the parabola through the highest point and its neighbours."""
    place = np.unravel_index(z.argmax(), z.shape)
    top = float(z[place])
    for number, (i, axis) in enumerate(zip(place, axes, strict=True)):
        if axis.is_range and 0 < i < len(axis.points) - 1 and 0 < top < math.inf:
            around: Any = (*place[:number], slice(i - 1, i + 2), *place[number + 1 :])
            steps, line = np.diff(axis.points[i - 1 : i + 2]), z[around]
            left, right = np.diff(line) / steps
            slope, bend = (left * steps[1] + right * steps[0]) / steps.sum(), (left - right) / steps.sum()
            top += slope**2 / (4 * bend) if bend > 0 else 0
    return top


def euler_characteristics(z: Floats) -> Floats:
    """At each level: the regions above it, less their holes."""
    above = z.reshape(len(z), -1) > LEVELS[z.ndim][:, None, None]
    down, across = above[:, 1:] & above[:, :-1], above[:, :, 1:] & above[:, :, :-1]
    parts = above, down, across, down[:, :, 1:] & down[:, :, :-1]
    return np.dot([1.0, -1, -1, 1], [each.sum(axis=(1, 2)) for each in parts])  # type: ignore[no-any-return]


def extrapolated(characteristics: Floats, z: float) -> tuple[float, float]:
    """The logarithm of the global p-value and the Monte Carlo error of that, from a row for each toy."""
    from scipy.special import log_ndtr

    levels = LEVELS[characteristics.shape[1]]
    scaled = (characteristics - [tail(each) for each in levels]) * np.exp(levels**2 / 2)
    counts = np.vander([z], len(levels))[0] @ np.linalg.solve(np.vander(levels), scaled.T)
    mean, error = max(float(counts.mean()), 1e-300), float(counts.std() / math.sqrt(len(counts)))
    log_p = float(np.logaddexp(log_ndtr(-z), math.log(mean) - z * z / 2))
    return min(log_p, 0.0), error * math.exp(-z * z / 2 - log_p)
