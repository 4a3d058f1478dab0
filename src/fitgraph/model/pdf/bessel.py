"""The modified Bessel function of the second kind, K, with derivatives in both its order and its argument.

The pole at z = 0 is kept apart as a power of z. Otherwise its derivatives would have to cancel, and near 0 they swamp
the rest.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fitgraph.graph import ops
from fitgraph.tracing.array import Array, lift

_MIDPOINTS = np.arange(64) + 0.5
# The integrand is cut off where its logarithm has fallen by this much.
_DEPTH = 36.0


def size(order: Any) -> Any:
    """|order|, with the derivative of the positive side at 0. K is even in its order."""
    return np.where(order < 0, -order, order)


def log_scaled_k(order: Any, z: Any) -> Any:
    """log(z^order·K(order, z)), for order ≥ 0 and z > 0.

    For any c > 0 that is the logarithm of ½·c^order·∫ exp(order·t - (c·eᵗ + z²/(c·eᵗ))/2) dt. The integrand falls
    faster than exponentially on both sides, so the midpoint rule converges geometrically. Points come in pairs ±t.
    """
    order, z = Array(lift(order))[..., None], Array(lift(z))[..., None]
    # The integral depends neither on c nor on the grid, so the derivatives need not follow those.
    held_order, c = Array(ops.stop_gradient(order.node)), Array(ops.stop_gradient(z.node))
    peak, curvature = np.arcsinh(held_order / c), np.sqrt(held_order * held_order + c * c)
    reach = _DEPTH / np.maximum(held_order, 1e-3)
    first = np.maximum(peak - reach - np.sqrt(2 * reach), 0.0)
    step = (peak + 2 * np.arcsinh(np.sqrt(0.5 * _DEPTH / curvature)) - first) / len(_MIDPOINTS)
    largest = held_order * peak - curvature

    t = first + step * _MIDPOINTS
    rising = np.exp(t)
    falling, a, b = 1 / rising, 0.5 * c, 0.5 / c * (z * z)
    above = np.exp(order * t - a * rising - b * falling - largest)
    below = np.exp(-order * t - a * falling - b * rising - largest)
    return np.log(np.sum(above + below, axis=-1)) + (order * np.log(c) + np.log(0.5 * step) + largest)[..., 0]


def k_ratio(order: Any, z: Any, power: int) -> Any:
    """z^power·K(order + 1, z) / K(order, z)."""
    pole = np.where(order + 1 < 0, 1.0, np.where(order < 0, -2 * order - 1, -1.0))
    return np.exp((pole + power) * np.log(z) + log_scaled_k(size(order + 1), z) - log_scaled_k(size(order), z))
