"""The fast Fourier transform, written in the graph's own operations, so that it has every derivative and back end."""

from __future__ import annotations

import numpy as np

from fitgraph.graph.node import Node, table
from fitgraph.graph.shapes import known
from fitgraph.graph.structural import reshape, sum_along, transpose

# Real and imaginary parts.
Pair = tuple[Node, Node]
_RADIX = 16


def _times(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _roots(rows: int, columns: int, period: int, sign: int, shape: tuple[int, ...]) -> Pair:
    angles = sign * 2 * np.pi / period * (np.outer(np.arange(rows), np.arange(columns)) % period)
    return table(np.cos(angles).reshape(shape)), table(np.sin(angles).reshape(shape))


def _transformed(signal: Pair, sign: int) -> Pair:
    """Along the last axis, by Stockham's scheme, which needs no bit reversal.

    Each stage takes (length, done) to (length / radix, radix × done).
    """
    *lead, total = known(*signal[0].shape)
    length, done = total, 1
    while length > 1:
        radix = min(_RADIX, length)
        rest = length // radix
        real, imaginary = (reshape(part, (*lead, 1, radix, rest * done)) for part in signal)
        real, imaginary = (
            sum_along(part, -2)
            for part in _times((real, imaginary), _roots(radix, radix, radix, sign, (radix, radix, 1)))
        )
        signal = reshape(real, (*lead, radix, rest, done)), reshape(imaginary, (*lead, radix, rest, done))
        if rest > 1:
            real, imaginary = _times(signal, _roots(radix, rest, length, sign, (radix, rest, 1)))
            signal = transpose(real, (-2, -3, -1)), transpose(imaginary, (-2, -3, -1))
        length, done = rest, done * radix
    return reshape(signal[0], (*lead, total)), reshape(signal[1], (*lead, total))


def summed_convolutions(first: Pair, second: Pair) -> Node:
    """The circular convolution of each row of `first` with that of `second`, summed over rows and over both parts.

    The rows' length is a power of two. Two real rows share a complex transform: Re[(a + ib) ∗ (c - id)] = a∗c + b∗d.
    """
    (length,) = known(first[0].shape[-1])
    real, imaginary = _times(_transformed(first, -1), _transformed((second[0], -second[1]), -1))
    return _transformed((sum_along(real, -2), sum_along(imaginary, -2)), 1)[0] * (1 / length)
