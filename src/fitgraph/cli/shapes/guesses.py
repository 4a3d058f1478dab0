"""Start values for single components."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.cli.shapes.bumps import Bump
from fitgraph.cli.shapes.components import Component
from fitgraph.model.variables import Observable

Values = dict[str, float]


def background_starts(backgrounds: Sequence[Component], x: Observable, events: Floats) -> list[Values]:
    """Ways to start the smooth components, which share the events equally. Polynomials start flat."""
    span = x.high - x.low
    place = float(np.clip((events.mean() - x.low) / span, 1e-9, 1 - 1e-9))
    # Near the slope of an exponential with the events' mean, and exact for a steep one.
    slope = (1 / (1 - place) - 1 / place) / span
    exponentials = [part for part in backgrounds if "slope" in part.names]
    # Beside another smooth shape, a flat exponential would be a saddle point.
    slopes = [slope, 4 * slope, -5 / span, 5 / span] if exponentials and len(backgrounds) > 1 else [slope]
    starts = []
    for first in slopes:
        start: Values = {}
        for part in backgrounds:
            start |= part.named(dict.fromkeys(part.names, 0.0) | {"yield": len(events) / len(backgrounds)})
        starts.append(start | {part.names["slope"]: first / 4**k for k, part in enumerate(exponentials)})
    return starts


def peak_starts(peak: Component, bump: Bump) -> list[Values]:
    """Ways to put this shape on a bump."""
    start = {"mean": bump.mean, "sigma": bump.sigma, "yield": bump.events}
    if "width" in peak.names:
        start |= {"sigma": 0.7 * bump.sigma, "width": bump.sigma}
    start |= dict.fromkeys(("alpha", "alpha_low", "alpha_high"), 1.2) | dict.fromkeys(("n", "n_low", "n_high"), 4.0)
    # No minimiser can move a single tail to the other side.
    return [peak.named(way) for way in ([start, start | {"alpha": -1.2}] if "alpha" in peak.names else [start])]


def as_bump(peak: Component, values: Mapping[str, float]) -> Bump:
    own = peak.own(values)
    return Bump(own["mean"], own["sigma"] + own.get("width", 0.0) / 2, own["yield"])


def splits(bump: Bump) -> list[tuple[Bump, Bump]]:
    """Pairs that one fitted peak may really be: side by side, or a core and its tails."""
    mean, sigma, half = bump.mean, bump.sigma, bump.events / 2
    return [
        (Bump(mean - 0.7 * sigma, sigma / 2, half), Bump(mean + 0.7 * sigma, sigma / 2, half)),
        (Bump(mean, 0.6 * sigma, half), Bump(mean, 2 * sigma, half)),
    ]
