"""Finds where a density is negative or not finite, and says so in the user's terms."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node, constant, is_constant
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.blinding import shown
from fitgraph.model.density.density import Columns, Density, Joint
from fitgraph.model.integration.adaptive import parameters_in
from fitgraph.model.integration.gauss_legendre import gauss_legendre
from fitgraph.model.integration.infinite import scan
from fitgraph.model.ranges import Region, Side, intervals_of, is_infinite, is_inside, is_within
from fitgraph.model.variables import describe

_PROBES = 1025
_PROBES_IN_BOX = 4096
# Rounding may take a density that touches zero this far below it, relative to its peak.
_ROUNDING = 1e-12

Locate = Callable[[int], str]


def probes(density: Density, region: Region, events: Columns) -> Columns:
    """Points across a region. The columns that the density is conditional on are taken from `events`."""
    if density.is_line:
        (x,) = density.observables
        return {x.name: np.concatenate([_spread(*interval) for interval in intervals_of(x, region)])}
    generator, columns = np.random.default_rng(0), {}
    for x in density.observables:
        if x.name in density.discrete:
            listed = density.discrete[x.name]
            columns[x.name] = generator.choice(listed[is_within(listed, intervals_of(x, region))], _PROBES_IN_BOX)
        elif is_infinite(x.low, x.high):
            spread = np.concatenate([_spread(*interval) for interval in intervals_of(x, region)])
            columns[x.name] = generator.choice(spread, _PROBES_IN_BOX)
        else:
            low, high = generator.choice(intervals_of(x, region), _PROBES_IN_BOX).T
            # Some lie on the edges, where a polynomial is most likely to be negative.
            columns[x.name] = np.clip(low + (high - low) * generator.uniform(-0.05, 1.05, _PROBES_IN_BOX), low, high)
    # Where a sample has no events, as outside a Dalitz plot, the shape need not make sense.
    given = [
        {x.name: events[x.name] for x in density.conditions},
        *(s.sample.columns for s in density.shapes() if s.sample),
    ]
    for source in filter(None, given):
        rows = generator.choice(np.flatnonzero(is_inside(source, region)), _PROBES_IN_BOX)
        columns |= {name: each[rows] for name, each in source.items()}
    return columns


def _spread(low: float, high: float) -> Floats:
    return scan(low, high, 16) if is_infinite(low, high) else np.linspace(low, high, _PROBES)


def _with_bulk(density: Density, values: Mapping[str, float], points: Columns) -> Columns:
    """With more points where the area is. On an infinite range, fixed probes can all miss it."""
    sides = [Side(x, x.low, x.high) for x in density.observables]
    for name, edges in density.infinite_edges(sides, values).items():
        more = gauss_legendre(edges)[0]
        more = more[(points[name].min() < more) & (more < points[name].max())]
        points = {
            key: np.append(own, more if key == name else np.resize(own, len(more))) for key, own in points.items()
        }
    return points


def problem_with(
    density: Density, values: Mapping[str, float], points: Columns, locate: Locate | None = None
) -> str | None:
    """What is wrong with the density at some points. `locate` marks them as events."""
    points = points if locate else _with_bulk(density, values, points)

    def place(index: int) -> str:
        listed = ", ".join(f"{x.name} = {points[x.name][index]:.6g}" for x in density.needs)
        return f"at {listed}" + (f" ({locate(index)})" if locate else "")

    def settings(*nodes: Node) -> str:
        return describe({parameter.name: values[parameter.name] for parameter in parameters_in(nodes)})

    for shape in density.shapes():
        heights, subject = density.at(shape.scaled_heights, values, points), f"The density '{shape.label}'"
        if (at := _most_negative(heights, strict=bool(locate))) is not None:
            return (
                f"{subject} is negative ({shown(heights[at], 3, [shape.heights])}) {place(at)}"
                f"{settings(shape.heights)}. {shape.advice_when_negative}"
            )
        # Away from events, a shape may diverge or be undefined at single points.
        # On an infinite range it may overflow far from its area, and the norm tells whether that matters.
        unbounded = [x for x in shape.observables if is_infinite(x.low, x.high)]
        broken = ~np.isfinite(heights) & bool(locate or not unbounded)
        if broken.any() and (locate or ((broken[1:] & broken[:-1]).any() if density.is_line else broken.mean() > 0.3)):
            at = int(np.argmax(broken))
            return f"{subject} is {heights[at]} {place(at)}{settings(shape.heights)}."
        norm = density.at(shape.scaled_norm, values, points).ravel()
        if (unusable := ~((norm > 0) & (norm < np.inf))).any():
            if (x := first_of(unbounded)) is not None and not (norm[unusable] == 0).all():
                return (
                    f"{subject} cannot be normalised: it has no finite, positive integral over {x.name} from {x.low:g} "
                    f"to {x.high:g}{settings(shape.heights)}. It must fall faster than 1/|{x.name}|, without "
                    "overflowing. Start from values at which it does, or give the Observable finite ends."
                )
            names = " and ".join(x.name for x in shape.observables)
            return (
                f"{subject} cannot be normalised: its integral over the range of {names} is "
                f"{shown(norm[unusable][0], 3, [shape.heights])}{settings(shape.heights)}."
            )
    if density.extended and not (total := float(density.at(density.total, values))) > 0:
        weights = [part.weight for part in density.parts]
        amount = shown(total, 6, weights)
        return f"The yields of '{density.label}' add up to {amount}{settings(*weights)}. Their sum must be positive."
    for each in _sums_in(density):
        heights = density.at(each.normalised(), values, points)
        if (at := _most_negative(heights, strict=bool(locate))) is not None:
            return (
                f"The density '{each.label}' is negative ({shown(heights[at], 3, each.nodes())}) {place(at)}"
                f"{settings(*(part.weight for part in each.parts))}. Bound its yields or fractions."
            )
    if (
        locate
        and (lost := ~np.isfinite(density.at(log_sum_exp.log_density(density.components()), values, points))).any()
    ):
        return (
            f"The density '{density.label}' is zero {place(int(np.argmax(lost)))}{settings(*density.nodes())}. "
            "Add a background, narrow the range, or start from other values."
        )
    return None


def _sums_in(density: Density) -> list[Density]:
    """Inner ones first."""
    inner = (each for _, factor in density.parts if isinstance(factor, Joint) for each in factor.densities)
    return [*(found for each in inner for found in _sums_in(each)), *[density] * (len(density.parts) > 1)]


def sign_witnesses(density: Density, *, of_sums: bool = False) -> list[Node]:
    """Nodes that, if none is negative anywhere, show that the density is not.

    Those `of_sums` cost more, and allow for a negative yield that the other parts outweigh.
    """
    if any(is_infinite(x.low, x.high) for s in density.shapes() if not s.is_known_smooth for x in s.observables):
        return [constant(-1.0)]  # Fixed probes show nothing there.
    factors = [shape.component.factor for shape in density.shapes()]
    weights = [part.weight for each in _sums_in(density) or [density] for part in each.parts]
    if of_sums:
        weights = [density.total, *(each.normalised() for each in _sums_in(density))]
    return [*(factor for factor in factors if not is_constant(factor, 1) and factor.op is not ops.absolute), *weights]


def _most_negative(heights: Floats, *, strict: bool) -> int | None:
    finite = np.where(np.isfinite(heights), heights, 0.0)
    if not finite.size or finite.min() >= (0 if strict else -_ROUNDING * abs(finite).max()):
        return None
    return int(np.argmin(finite))
