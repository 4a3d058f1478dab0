"""Gauss-Legendre panels that estimate their own error."""

from __future__ import annotations

import functools

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from fitgraph._typing import Floats

# The relative error allowed to one panel when a grid is made.
PANEL_TOLERANCE = 1e-12
_NODES = 16


@functools.cache
def rule() -> tuple[Floats, Floats, Floats]:
    """Nodes on [-1, 1], their weights, and two rows of weights that estimate the error.

    A node at each end has no weight in the integral. The error is how far the shape there lies from
    the polynomial through the other nodes, so that nothing can hide at an edge.
    """
    inner, weights = legendre.leggauss(_NODES)
    ends = np.linalg.solve(legendre.legvander(inner, _NODES - 1).T, legendre.legvander([-1, 1], _NODES - 1).T).T
    checks = np.column_stack([[1, 0], -ends, [0, 1]]) / 2
    return np.concatenate([[-1], inner, [1]]), np.concatenate([[0], weights, [0]]), checks


def panel_points(lows: Floats, highs: Floats) -> Floats:
    half = (highs - lows)[:, None] / 2
    points: Floats = lows[:, None] + half * (rule()[0] + 1)
    # Just inside, since the shape may jump or diverge at the edge itself.
    inset = np.minimum(32 * np.spacing(np.maximum(abs(lows), abs(highs))), half[:, 0] / 200)
    points[:, 0], points[:, -1] = lows + inset, highs - inset
    return points


def gauss_legendre(edges: Floats) -> tuple[Floats, Floats]:
    """The points and weights of panels with these edges."""
    weights = np.diff(edges)[:, None] / 2 * rule()[1]
    return panel_points(edges[:-1], edges[1:])[:, 1:-1].ravel(), weights[:, 1:-1].ravel()


def panel_weights(edges: Floats) -> Floats:
    return np.diff(edges)[:, None] / 2 * rule()[1]


def check_weights(edges: Floats) -> Floats:
    """Weights whose sum with the heights estimates the error. Scrambled signs keep panels from cancelling."""
    signs = np.sign(np.sin(np.arange(1.0, 2 * len(edges) - 1) ** 2)).reshape(-1, 2)
    return np.diff(edges)[:, None] / 2 * (signs @ rule()[2])


def panel_errors(edges: Floats, heights: Floats) -> Floats:
    """For heights whose last axis runs over the panels' points. That of the result runs over panels."""
    by_panel = heights.reshape(*heights.shape[:-1], len(edges) - 1, _NODES + 2)
    return np.diff(edges) / 2 * abs(by_panel @ rule()[2].T).sum(axis=-1)  # type: ignore[no-any-return]


def rounding_noise(lows: Floats, highs: Floats, heights: Floats) -> Floats:
    """The error estimate that the rounding and inset of a panel's points cause. No split can reduce it."""
    return 64 * np.spacing(np.maximum(abs(lows), abs(highs))) * np.ptp(heights[:, 1:-1], axis=1)  # type: ignore[no-any-return]


def is_divisible(lows: Floats, highs: Floats) -> NDArray[np.bool_]:
    return (highs - lows) / 2 > np.maximum(2048 * np.spacing(np.maximum(abs(lows), abs(highs))), 1e-100)  # type: ignore[no-any-return]


def halved(edges: Floats, chosen: NDArray[np.bool_]) -> Floats:
    """The edges with each chosen panel split, if it can be."""
    lows, highs = edges[:-1], edges[1:]
    return np.union1d(edges, ((lows + highs) / 2)[chosen & is_divisible(lows, highs)])


def first_edges(low: float, high: float, panels: int, positions: list[float]) -> Floats:
    """Even panels, with edges at `positions` too."""
    edges = np.linspace(low, high, panels + 1)
    if not positions:
        return edges
    clear = abs(edges[1:-1, None] - positions).min(axis=1) > (edges[1] - edges[0]) / 4
    return np.unique(np.concatenate([[low, high], edges[1:-1][clear], positions]))
