"""Sums of Gaussian kernels as tables, which cost a fit the same however many kernels there are."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import hermite_e

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.pdf.tensor_spline import BSplines
from fitgraph.model.variables import Observable

# Kernels of one width in one observable are tabulated in cells of this many to a width, as polynomials of this degree.
_CELLS_PER_BANDWIDTH = 8
_DEGREE = 8
# In bandwidths. Further out a Gaussian underflows.
_REACH = 37
# All others are B-splines. By the number of observables: the degree, the cells to the least width, and the reach.
SPLINES = {1: (5, 8, 12), 2: (5, 5, 12), 3: (3, 2, 6)}
_MAX_COEFFICIENTS = 20_000_000
_BLOCK = 256


def of_one_width(x: Observable, points: Floats, shares: Floats, bandwidth: float) -> Floats:
    """The rows of `EvenPieces` over the range, by a fast Gauss transform.

    The moments of the events in each cell are convolved with the derivatives of the kernel.
    The convolutions are direct, since a Fourier transform would leave noise of either sign in the tails.
    """
    count = math.ceil((x.high - x.low) / bandwidth * _CELLS_PER_BANDWIDTH)
    width = (x.high - x.low) / count
    step = width / bandwidth
    # Mirror images lie at most one range outside.
    reach = min(math.ceil(_REACH / step), 2 * count + 1)
    places = (points - x.low) / width + reach
    kept = (places >= 0) & (places < count + 2 * reach)
    cells, terms = places[kept].astype(np.intp), shares[kept]
    offsets, moments = (places[kept] - cells - 0.5) * step, []
    for m in range(_DEGREE + 1):
        moments.append(np.bincount(cells, terms, count + 2 * reach))
        terms = terms * offsets / (m + 1)
    # Derivative number n of exp(-t²/2) is (-1)ⁿ·Heₙ(t)·exp(-t²/2).
    t = np.arange(-reach, reach + 1) * step
    kernels = hermite_e.hermevander(t, 2 * _DEGREE).T * np.exp(-0.5 * t * t)
    rows = np.zeros((_DEGREE + 1, count))
    for k in range(_DEGREE + 1):
        derivative = (-1) ** k * sum(np.convolve(each, kernels[k + m], "valid") for m, each in enumerate(moments))
        # A term of Taylor's series about the middle of each cell, in powers of the distance from its low edge.
        for j in range(k + 1):
            rows[j] += derivative * ((-step / 2) ** (k - j) / bandwidth**j / math.factorial(j) / math.factorial(k - j))
    return rows


def spline_bases(lows: Floats, highs: Floats, least_widths: Floats) -> list[BSplines]:
    degree, cells_per_width, _ = SPLINES[len(lows)]
    cells = np.ceil((highs - lows) / least_widths * cells_per_width)
    if np.prod(cells + degree) > _MAX_COEFFICIENTS:
        size = " × ".join(f"{count:,.0f}" for count in cells)
        raise InputError(
            f"The kernels of KernelDensity are too small to tabulate: that takes {size} cells, "
            f"and the limit is {_MAX_COEFFICIENTS:,}. Narrow the ranges, or widen the kernels with rho=."
        )
    return [BSplines(low, high, int(count), degree) for low, high, count in zip(lows, highs, cells, strict=True)]


def spline_coefficients(bases: Sequence[BSplines], points: Floats, shares: Floats, widths: Floats) -> Floats:
    """Of the sum of normalised kernels. `points` and `widths` have a row for each.

    A kernel is a product over the axes, so a block of neighbours is one matrix product on the cells that they reach.
    """
    from scipy.spatial import KDTree

    reach = SPLINES[len(bases)][2] * widths
    starts, steps = np.array([(basis.centres[0], basis.step) for basis in bases]).T
    total = np.zeros([len(basis.centres) for basis in bases])
    firsts = np.clip(np.ceil((points - reach - starts) / steps), 0, total.shape).astype(int)
    ends = np.clip(np.floor((points + reach - starts) / steps) + 1, 0, total.shape).astype(int)
    kept = np.flatnonzero((firsts < ends).all(axis=1))
    # A balanced tree lists the points so that each half, quarter and so on is a box.
    order = kept[KDTree(points[kept] / steps).indices]
    for rows in np.array_split(order, 1 << (len(order) // _BLOCK).bit_length()):
        box = tuple(map(slice, firsts[rows].min(axis=0), ends[rows].max(axis=0)))
        *factors, last = (
            _deconvolved(basis, basis.centres[cells] - points[rows, axis, None], widths[rows, axis, None])
            for axis, (basis, cells) in enumerate(zip(bases, box, strict=True))
        )
        leading = functools.reduce(_outer_by_row, factors, shares[rows, None])
        total[box] += (leading.T @ last).reshape(total[box].shape)
    return total


def _outer_by_row(first: Floats, second: Floats) -> Floats:
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def _deconvolved(basis: BSplines, distances: Floats, widths: Floats) -> Floats:
    """The B-spline coefficients of Gaussians, which unlike those of an interpolation are never negative.

    A B-spline of order m and step h adds m·h²/12 to the variance and -m·h⁴/120 to the fourth cumulant. The Gaussian
    is narrowed by the first, and one term of an Edgeworth series undoes the second.
    """
    order, step = basis.degree + 1, basis.step
    variances = widths**2 - order * step**2 / 12
    # The cap keeps products of three factors clear of subnormal numbers, which are slow.
    squares = np.minimum(distances**2 / variances, 400)
    correction = 1 + order / 2880 * (step**2 / variances) ** 2 * ((squares - 6) * squares + 3)
    return np.where(squares < 400, np.exp(-0.5 * squares), 0) * correction / np.sqrt(2 * math.pi * variances)  # type: ignore[no-any-return]


def spline_heights(bases: Sequence[BSplines], coefficients: Floats, points: Floats) -> Floats:
    """In NumPy."""
    from scipy.ndimage import map_coordinates

    places = [(each - basis.centres[0]) / basis.step for basis, each in zip(bases, points.T, strict=True)]
    return map_coordinates(coefficients, places, order=bases[0].degree, mode="nearest", prefilter=False)  # type: ignore[no-any-return]


def spline_rows(basis: BSplines, coefficients: Floats) -> Floats:
    """The rows of `EvenPieces`."""
    windows = np.lib.stride_tricks.sliding_window_view(coefficients, basis.degree + 1)
    return (windows @ basis.polynomials / basis.step ** np.arange(basis.degree + 1)).T  # type: ignore[no-any-return]
