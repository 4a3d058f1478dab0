"""Finds stretches where the events exceed a model, at every scale: the places to start a peak."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from fitgraph._typing import Floats

_CELLS = 4096
_FEWEST_EVENTS = 4
# A Gaussian on a background stands out most in a window of about this many σ.
_WINDOW_SIGMAS = 2.8


class Bump(NamedTuple):
    mean: float
    sigma: float
    events: float


def find_bumps(ordered_events: Floats, expected_density: Callable[[Floats], Floats], most: int) -> list[Bump]:
    """The most significant excesses, of which no two share both a place and a scale."""
    # Cells of equal content resolve a peak however small a part of the range it takes up.
    edges = np.unique(np.append(ordered_events[:: len(ordered_events) // _CELLS + 1], ordered_events[-1]))
    if len(edges) < 2:
        return []
    seen = (ordered_events.searchsorted(edges, "left") + ordered_events.searchsorted(edges, "right")) / 2
    heights = np.maximum(np.nan_to_num(expected_density((edges[:-1] + edges[1:]) / 2)), 0)
    predicted = np.append(0, np.cumsum(heights * np.diff(edges)))

    lengths = np.unique(np.geomspace(1, max(0.8 * len(edges), 1), 24).astype(int))
    first = np.concatenate([np.arange(0, len(edges) - length, length // 8 + 1) for length in lengths])
    last = np.concatenate([np.arange(length, len(edges), length // 8 + 1) for length in lengths])
    counts, expected = seen[last] - seen[first], np.maximum(predicted[last] - predicted[first], 1e-9)
    centres, widths = (edges[first] + edges[last]) / 2, edges[last] - edges[first]
    scores = np.where((counts > expected) & (counts >= _FEWEST_EVENTS), special.kl_div(counts, expected), 0)

    bumps: list[Bump] = []
    while len(bumps) < most and scores[best := scores.argmax()] > 0:
        bumps.append(Bump(centres[best], widths[best] / _WINDOW_SIGMAS, counts[best] - expected[best]))
        overlapping = abs(centres - centres[best]) < (widths + widths[best]) / 2
        scores[overlapping & (widths < 4 * widths[best]) & (widths > widths[best] / 4)] = 0
    return bumps
