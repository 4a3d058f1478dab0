"""A smooth curve through the fine histogram of a weighted sample."""

from __future__ import annotations

from typing import Any

import numpy as np

from fitgraph._typing import Floats

CELLS = 1024
_FIRST_SPANS = 4
_BLOCKS = 4
# A span is halved if the residuals of its blocks have a larger χ² than this, which noise alone seldom gives.
_MAX_CHI2 = 11.0
_MIN_GAIN = 0.03


class Smoother:
    """A least-squares cubic spline, with knots only where the histogram's structure stands out from its noise.

    It keeps the area. `contents` and `variances` are those of `CELLS` equal cells, and places run from 0 to 1.
    With `factors`, the contents are those times the spline.
    """

    def __init__(self, contents: Floats, variances: Floats, entry_variance: float, factors: Any = 1.0) -> None:
        knots, centres = np.arange(0, CELLS + 1, CELLS // _FIRST_SPANS), (np.arange(CELLS) + 0.5) / CELLS
        while True:
            self._knots = knots / CELLS
            self._basis = np.reshape(factors, (-1, 1)) * _b_splines(self._knots, centres)
            residuals = contents - self._basis @ self._coefficients(contents)
            blocks = np.interp(np.arange(_BLOCKS * (len(knots) - 1)) / _BLOCKS, np.arange(len(knots)), knots)
            sums, noise = (np.add.reduceat(each, blocks.astype(int)) for each in (residuals, variances))
            chi2 = (sums**2 / (noise + entry_variance)).reshape(-1, _BLOCKS).sum(axis=1)
            split = (chi2 > _MAX_CHI2) & (np.diff(knots) > _BLOCKS)
            if not split.any():
                break
            knots = np.union1d(knots, (knots[:-1] + knots[1:])[split] // 2)

    def _coefficients(self, contents: Floats) -> Floats:
        return np.linalg.lstsq(self._basis.T @ self._basis, self._basis.T @ contents)[0]  # type: ignore[return-value]

    def __call__(self, contents: Floats, places: Floats) -> Floats:
        """The content per cell at each place. `contents` may have a second axis."""
        return _b_splines(self._knots, places) @ self._coefficients(contents)


def smooth_share(contents: Floats, variances: Floats, places: Floats) -> Floats:
    """The first of two rows of cells over their sum. It is smooth even where both have a step, as a folded time has."""
    total = contents.sum(axis=0)
    roots = np.sqrt(np.maximum(total, 0))
    inverse = np.divide(1, roots, out=np.zeros(CELLS), where=roots > 0)
    share = np.clip(contents[0] * inverse**2, 0, 1)
    noise = (variances[0] * (1 - share) ** 2 + variances[1] * share**2) * inverse**2
    scaled = contents[0] * inverse
    return Smoother(scaled, noise, max(float(np.median(noise)), 1e-12 * total.max()), roots)(scaled, places)


def lattice_gain(contents: Floats, variances: Floats) -> float:
    """The share of a random sample's variance that a lattice has, from the scatter between neighbouring cells."""
    filled = variances[1:-1] > 0
    ratios = np.diff(contents, 2)[filled] ** 2 / (6 * variances[1:-1][filled])
    # The median of a χ² with one degree of freedom is 0.455. Over many cells a lattice's errors cancel further,
    # but for slow ones, which neighbours share, and which the floor stands for.
    return float(np.clip(np.median(ratios) / 0.455 / 2, _MIN_GAIN, 1)) if len(ratios) else 1.0


def _b_splines(knots: Floats, places: Floats) -> Floats:
    """A column for each cubic B-spline, by the Cox-de Boor recursion."""
    span, padded = np.searchsorted(knots[1:-1], places, "right"), np.pad(knots, 3, "edge")
    values = [np.ones(len(places))]
    for degree in 1, 2, 3:
        raised = [np.zeros(len(places)) for _ in range(degree + 1)]
        for i, each in enumerate(values):
            low, high = padded[span + 4 + i - degree], padded[span + 4 + i]
            raised[i] += each * (high - places) / (high - low)
            raised[i + 1] += each * (places - low) / (high - low)
        values = raised
    basis = np.zeros((len(places), len(knots) + 2))
    basis[np.arange(len(places)), span + np.arange(4)[:, None]] = values
    return basis
