"""Convolution by the fast Fourier transform, written in the graph's own operations.

So it has every derivative and back end. Each stage is a product with a small constant matrix, which is faster to
compile and to run than butterflies are. A complex array has its real and imaginary parts along an axis of length 2.
"""

from __future__ import annotations

import math

import numpy as np

from fitgraph.graph.node import Node, table
from fitgraph.graph.shapes import known
from fitgraph.graph.structural import concatenate, dense, element, gather, reshape, sum_along, transpose

_MAX_RADIX = 64


def summed_convolutions(first: Node, second: Node) -> Node:
    """The circular convolution of each row of `first` with that row of `second`, summed over the rows.

    The number of rows is even, and their length a power of two. Two real rows share a complex transform, since
    Re[(a + ib) ∗ (c - id)] = a∗c + b∗d.
    """
    rows, length = known(*first.shape)
    conjugate = second * table(np.resize([1.0, -1.0], (rows, 1)))
    spectra = _forward(reshape(concatenate([first, conjugate], -2), (rows, 2, length)))
    radix, count = _radices(length)[-1], rows * length
    # As vectors, the two factors share one Jacobian in a Hessian. As matrices they would have one for each parameter.
    flat, places = reshape(spectra, (2 * count,)), np.arange(count)
    is_imaginary = places // radix % 2
    real = places - radix * is_imaginary
    straight, crossed = (
        gather(flat, table(a)) * gather(flat, table(count + b))
        for a, b in ((places, real), (real + radix * (1 - is_imaginary), real + radix))
    )
    products = reshape(straight + crossed * table(2.0 * is_imaginary - 1), (rows // 2, 2 * length))
    return element(_backward(sum_along(products, -2), length), 0, -2) * (1 / length)


def _radices(length: int) -> list[int]:
    bits = length.bit_length() - 1
    stages = math.ceil(bits / math.log2(_MAX_RADIX))
    return [2 ** ((bits + stage) // stages) for stage in range(stages)]


def _forward(signal: Node) -> Node:
    """From (rows, 2, length) to (..., 2, last radix), with the frequencies in an order that `_backward` undoes."""
    (length,) = known(signal.shape[-1])
    size = math.prod(known(*signal.shape))
    for radix in _radices(length):
        blocks, length = size // (2 * length), length // radix
        signal = transpose(reshape(signal, (blocks, 2, radix, length)), (-1, -3, -2))
        signal = _twiddled(_transformed(signal, -1), -1)
        if length > 1:
            signal = transpose(signal, (-1, -2, -3))
    return signal


def _backward(spectrum: Node, total: int) -> Node:
    """The steps of `_forward` in reverse, for one row, to (2, total)."""
    length = 1
    for radix in reversed(_radices(total)):
        blocks = total // (radix * length)
        if length > 1:
            spectrum = transpose(reshape(spectrum, (blocks, radix, 2, length)), (-1, -2, -3))
        spectrum = _transformed(_twiddled(reshape(spectrum, (blocks, length, 2, radix)), 1), 1)
        spectrum, length = transpose(spectrum, (-2, -1, -3)) if length > 1 else spectrum, length * radix
    return reshape(spectrum, (2, total))


def _transformed(signal: Node, sign: int) -> Node:
    """The discrete Fourier transform along the last axis."""
    *lead, _, radix = known(*signal.shape)
    cosine, sine = _roots(radix, radix, radix, sign)
    matrix = table(np.block([[cosine, sine], [-sine, cosine]]))
    return reshape(dense(reshape(signal, (math.prod(lead), 2 * radix)), matrix), signal.shape)


def _twiddled(signal: Node, sign: int) -> Node:
    _, rest, _, radix = known(*signal.shape)
    if rest == 1:
        return signal
    cosine, sine = _roots(rest, radix, rest * radix, sign)
    return signal * table(cosine[:, None]) + gather(signal, table([1, 0]), -2) * table(np.stack([-sine, sine], 1))


def _roots(rows: int, columns: int, period: int, sign: int) -> tuple[np.ndarray, np.ndarray]:
    angles = sign * 2 * np.pi / period * (np.outer(np.arange(rows), np.arange(columns)) % period)
    return np.cos(angles), np.sin(angles)
