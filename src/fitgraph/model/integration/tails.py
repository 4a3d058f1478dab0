"""The area beyond the last panel on an infinite range, which is negligible or follows a power law.

If d·f falls as d^-q with the distance d, the area beyond d is d·f / q, and does not exist unless q > 0. The shape is
evaluated much further out too, and what differs there from that law is the error.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node, constant, table
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import sum_along

# From 1e-100 to 1e100.
DISTANCES = np.exp2(np.arange(-332.0, 333.0))
# A share of the area. It is far below the tolerance, since the derivatives of a shape have longer tails than it has.
NEGLIGIBLE = 1e-18
# Smaller heights have lost digits to underflow.
_SMALLEST = 1e-290
_MIN_DECAY = 1e-6
# The ratio of distances between the points at which a tail is evaluated.
_RATIO = 16.0


class Tail(NamedTuple):
    """It starts at `centre` + `offset`, and is negligible from `negligible_from` on, which may be infinite."""

    centre: float
    offset: float
    negligible_from: float
    is_power: bool = False
    converges: bool = True

    @property
    def start(self) -> float:
        return self.centre + self.offset


def with_tails(edges: Floats, tails: Sequence[Tail]) -> Floats:
    """With more panels, which go on for as long as a power law matters."""
    for centre, offset, negligible_from, *_ in (tail for tail in tails if tail.is_power):
        kept = (1.4 * abs(offset) < DISTANCES) & (abs(negligible_from - centre) >= DISTANCES)
        edges = np.union1d(edges, centre + np.copysign(DISTANCES[kept], offset))
    return edges


def tail_of(centre: float, sign: float, distances: Floats, heights: Floats, total: float, least: float) -> Tail:
    """From heights at distances that double. It starts at least `least` away, to leave the centre room to move."""
    areas = np.where(abs(heights) > _SMALLEST, abs(heights) * distances, 0.0)
    # Nearer in, an infinite height is a formula's rounding, as in x³ / (exp(x) - 1).
    is_rising = np.isinf(areas[np.argmax(np.where(areas < math.inf, areas, 0.0)) :]).any()
    areas[np.isinf(areas)] = 0.0
    if not len(large := np.flatnonzero(areas > NEGLIGIBLE * total)):
        return Tail(centre, sign * least, centre + sign * least, converges=not np.isinf(heights[-1:]).any())
    end, last = int(large[-1]) + 1, int(np.flatnonzero(areas)[-1])
    decays = np.log(areas[:-1] / areas[1:])[:last] / math.log(2)
    # A power law that has held over so many scales, and then drops to 0, has met an overflow in its formula.
    is_power = last > 32 and np.ptp(decays[-32:]) < 1e-3 * abs(decays[-1]) + 1e-9 and decays[-1] > -0.5
    is_cut_off = end > last and (is_power or end == len(areas) or np.isnan(heights[end]))
    if is_rising or (is_cut_off and not (is_power and decays[-1] > _MIN_DECAY)):
        if is_rising or areas[last] > 1e-12 * total:
            return Tail(centre, sign * least, sign * math.inf, converges=False)
        is_power = False
    furthest = max(float(distances[min(end, len(areas) - 1)]), least)
    negligible_from = sign * math.inf if is_cut_off and areas[last] > 1e-9 * total else centre + sign * furthest
    if is_power:
        change = np.maximum(abs(decays - decays[-1]) - 1e-12, 0)
        errors = areas[:last] * change / np.minimum(decays, decays[-1]).clip(_MIN_DECAY) ** 2
        unsettled = np.flatnonzero(~(errors <= 1e-14 * total) | ~(decays > 0))
        distance = float(distances[unsettled[-1] + 1 if len(unsettled) else 0])
        if distance < furthest or is_cut_off:
            return Tail(centre, sign * distance, negligible_from, is_power=True)
    return Tail(centre, sign * furthest, negligible_from)


def tail_areas(tails: Sequence[Tail], at: Callable[[Node], Node]) -> tuple[Node, Node]:
    """Their area, which is NaN if it does not exist, and its estimated error. `at` gives the shape at a table."""
    offsets = np.array([[tail.offset, tail.offset * (_RATIO if tail.is_power else 1)] for tail in tails])
    points, dims = offsets + [[tail.centre] for tail in tails], (Dim(object()),)
    is_used = table(np.repeat([tail.is_power for tail in tails], 2), dims)
    areas = ops.where(is_used, at(table(points.ravel(), dims)) * table(abs(offsets).ravel(), dims), 1.0)
    total = error = constant(0.0)
    for number, tail in enumerate(tails):
        near, far = (sum_along(areas * table(row, dims)) for row in np.eye(offsets.size)[2 * number :][:2])
        # Each kind of tail has the same graph, so that a new grid compiles nothing.
        is_power, decay = table(float(tail.is_power)) > 0, ops.log(near / far) * (1 / math.log(_RATIO))
        total += ops.where(is_power & (decay > _MIN_DECAY), near / decay, 0) + table(0 if tail.converges else math.nan)
        own = (Dim(object()),)
        steps = np.arange(max(math.log(DISTANCES[-1] / abs(tail.offset), _RATIO), 1)) * math.log(_RATIO)
        further = tail.offset * np.exp(steps)
        found = at(table(tail.centre + further, own)) * table(abs(further), own)
        expected = ops.where(is_power & (decay > _MIN_DECAY), near * ops.exp(-decay * table(steps, own)), 0)
        # So far out, 0 and NaN come from overflow.
        differences = ops.where(ops.absolute(found) > 0, ops.absolute(found - expected), 0)
        error += sum_along(differences) * math.log(_RATIO)
    return total, error
