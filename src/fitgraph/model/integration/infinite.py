"""Quadrature on an infinite range: finds where a shape's area lies, whatever its place and scale.

The shape is sampled on ladders, whose rungs are at distances 2ᵏ from each centre: 0, a finite end, a breakpoint, or a
narrow peak that a scan has found. Rungs become the first panel edges where the shape changes. The panels end where the
rest is negligible or a power law, which `tails.py` integrates and checks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.model.integration.tails import DISTANCES, NEGLIGIBLE, Tail, tail_of, with_tails

Heights = Callable[[Floats], Floats]

# A scan covers distances from 2⁻⁸⁰ to 2⁸⁰, and by default has this many points to a factor of 2.
_SCANNED_OCTAVES, _PER_OCTAVE = 80, 64
_MAX_PEAKS, _ZOOMS = 64, 10


class Survey(NamedTuple):
    """Finite panel edges, what lies beyond them, and the width of the central half of the area."""

    edges: Floats
    tails: tuple[Tail, ...]
    width: float

    def all_edges(self) -> Floats:
        """With panels in the tails too, for a use that needs points wherever there is area."""
        return with_tails(self.edges, self.tails)


class _Ladder(NamedTuple):
    """From `centre` in the direction `sign`, half of the way to the next centre."""

    centre: float
    sign: float
    distances: Floats
    heights: Floats

    @property
    def points(self) -> Floats:
        return self.centre + self.sign * self.distances

    @property
    def areas(self) -> Floats:
        """Roughly that between each rung and the next."""
        return np.nan_to_num(abs(self.heights) * self.distances, nan=0.0, posinf=0.0)


def scan(low: float, high: float, per_octave: int, centres: Sequence[float] = ()) -> Floats:
    """Sorted points inside a range, at every scale of distance from 0, its finite end and `centres`."""
    fine = np.exp2(np.arange(-_SCANNED_OCTAVES * per_octave, _SCANNED_OCTAVES * per_octave) / per_octave)
    distances = np.union1d(fine, DISTANCES)
    around = [c + sign * _resolved(distances, c) for c in _centres(low, high, centres) for sign in (-1, 1)]
    points = np.unique(np.concatenate(around))
    return points[(low < points) & (points < high)]


def survey(at: Heights, low: float, high: float, breakpoints: Sequence[float] = (), level: int = 0) -> Survey:
    """`at` gives the shape, which may have either sign. Each `level` scans more finely, and shifts the rungs."""
    with np.errstate(all="ignore"):
        known = _centres(low, high, breakpoints)
        centres = np.union1d(known, _narrow_peaks(at, scan(low, high, _PER_OCTAVE << min(2 * level, 4)), known))
        rungs = DISTANCES * 2 ** -(0.382 * level % 1)
        ladders = _ladders(at, low, high, centres, rungs)
        total = sum(each.areas.sum() for each in ladders)
        # Far from its area a formula often overflows, so the panels keep away from centres there.
        if used := [each.centre for each in ladders if each.areas.sum() > NEGLIGIBLE * total]:
            first, last = used[0] if math.isinf(low) else low, used[-1] if math.isinf(high) else high
            if len(kept := np.union1d(used, known[(first <= known) & (known <= last)])) < len(centres):
                centres = kept
                ladders = _ladders(at, low, high, centres, rungs)
        width = _central_width(ladders)
        outer = [each for each, end in ((ladders[0], low), (ladders[-1], high)) if math.isinf(end)]
        tails = tuple(tail_of(*each, total, width) for each in outer)
        edges = np.unique(np.concatenate([centres, *(_edges_on(each, total) for each in ladders)]))
    first, last = tails[0].start if math.isinf(low) else low, tails[-1].start if math.isinf(high) else high
    return Survey(np.concatenate([[first], edges[(first < edges) & (edges < last)], [last]]), tails, width)


def _centres(low: float, high: float, others: Sequence[float]) -> Floats:
    centres = np.unique([0.0, low, high, *others])
    return centres[(low <= centres) & (centres <= high) & np.isfinite(centres)]  # type: ignore[no-any-return]


def _resolved(distances: Floats, centre: float) -> Floats:
    """Those that are not lost in rounding."""
    return distances[distances > 4096 * np.spacing(abs(centre))]  # type: ignore[no-any-return]


def _narrow_peaks(at: Heights, points: Floats, centres: Floats) -> Floats:
    """The places of peaks that could lie between the rungs of a ladder, and have no centre yet."""
    heights = abs(at(points))
    left, middle, right = heights[:-2], heights[1:-1], heights[2:]
    sharpness = 2 * middle / (left + right)
    is_new = np.searchsorted(centres, points[:-2]) == np.searchsorted(centres, points[2:])
    found = np.flatnonzero((middle > left) & (middle >= right) & (middle < math.inf) & (sharpness > 1.01) & is_new)
    found = found[np.argsort(-sharpness[found])[:_MAX_PEAKS]]
    if not len(found):
        return np.empty(0)
    places, steps, rows = points[found + 1], (points[found + 2] - points[found]) / 2, np.arange(len(found))
    for _ in range(_ZOOMS):
        tries = np.clip(places[:, None] + steps[:, None] * np.linspace(-1, 1, 17), points[0], points[-1])
        best = np.nan_to_num(abs(at(tries.ravel())), nan=0.0).reshape(tries.shape).argmax(axis=1)
        places, steps = tries[rows, best], steps / 8
    # Rounding makes peaks of no area, as in x³ / (exp(x) - 1) near 0.
    areas = np.nan_to_num(middle * (points[2:] - points[:-2]), nan=0.0, posinf=0.0)
    return np.extract(abs(at(places)) * (points[found + 2] - points[found]) > NEGLIGIBLE * areas.sum(), places)


def _ladders(at: Heights, low: float, high: float, centres: Floats, rungs: Floats) -> list[_Ladder]:
    """In order along the range."""
    gaps = np.diff(np.concatenate([[low], centres, [high]]))
    found = [
        (centre, sign, _resolved(rungs[rungs <= gap / 2], centre))
        for i, centre in enumerate(centres.tolist())
        for sign, gap in ((-1.0, gaps[i]), (1.0, gaps[i + 1]))
    ]
    heights = at(np.concatenate([centre + sign * distances for centre, sign, distances in found]))
    parts = np.split(heights, np.cumsum([len(distances) for *_, distances in found])[:-1])
    return [_Ladder(*each, part) for each, part in zip(found, parts, strict=True)]


def _central_width(ladders: Sequence[_Ladder]) -> float:
    points, areas = (np.concatenate(each) for each in zip(*((x.points, x.areas) for x in ladders), strict=True))
    order = np.argsort(points)
    below = np.cumsum(areas[order])
    first, last = np.searchsorted(below, np.array([0.25, 0.75]) * below[-1])
    return float(points[order[min(last + 1, len(order) - 1)]] - points[order[max(first - 1, 0)]])


def _edges_on(ladder: _Ladder, total: float) -> Floats:
    """The rungs around which the shape is neither negligible nor a power of the distance, which bisection follows."""
    if len(ladder.distances) < 3:
        return np.empty(0)
    matters = np.convolve(ladder.areas > NEGLIGIBLE * total, [1, 1, 1], "same") > 0
    bends = np.where(matters, np.pad(abs(np.diff(np.log(abs(ladder.heights)), 2)), 1), 0.0)
    kept = ~(bends < 0.25)
    # A panel's outermost points are inset by its own rounding error, so it must not span too many scales.
    if len(bent := np.flatnonzero(~(bends < 0.02))):
        kept[bent[0] + 6 :: 8] = True
    return ladder.points[kept]
