"""The part of an infinite range that a plot shows."""

from __future__ import annotations

import math

import numpy as np

from fitgraph._typing import Floats
from fitgraph.model.ranges import Interval, is_infinite

# In interquartile ranges. Events of a power-law tail can lie so far out that the rest would fill one bin.
_MAX_REACH = 10


def around_data(intervals: list[Interval], events: Floats, weights: Floats | None) -> list[Interval]:
    """The intervals, with each infinite end moved to just beyond the events."""
    low, high = intervals[0][0], intervals[-1][1]
    if not is_infinite(low, high):
        return intervals
    # Asimov data have points of next to no weight far out.
    events = np.sort(events) if weights is None else events[order := np.argsort(events)]
    below = np.cumsum(np.ones(len(events)) if weights is None else abs(weights[order]))
    places = np.searchsorted(below, np.array([1e-6, 0.25, 0.75, 1 - 1e-6]) * below[-1:].sum())
    first, lower, upper, last = events[places] if len(events) else np.full(4, np.clip(0.0, low, high))
    reach = _MAX_REACH * (upper - lower) or math.inf
    first, last = max(first, lower - reach), min(last, upper + reach)
    margin = 0.02 * (last - first) or 0.5 * abs(last) or 1.0
    low, high = first - margin if math.isinf(low) else low, last + margin if math.isinf(high) else high
    return [(max(a, low), min(b, high)) for a, b in intervals if a < high and low < b]
