"""Error bars and pulls for the share of a bin's events that pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from fitgraph._typing import Floats

# With fewer entries on one side, its sum of squared weights says little about its variance.
_FEW_ENTRIES = 10


class Tally(NamedTuple):
    """For each bin, a row for the events that pass and one for those that fail."""

    entries: Floats
    sums: Floats
    squares: Floats


def binomial_points(tally: Tally, expected: Floats) -> tuple[Floats, Floats, Floats]:
    """The shares, Wilson's 68% intervals, and the signed roots of the binomial deviance."""
    (passed, failed), total = tally.sums, tally.sums.sum(axis=0)
    with np.errstate(all="ignore"):
        share = passed / total
        deviance = 2 * (special.kl_div(passed, total * expected) + special.kl_div(failed, total * (1 - expected)))
        return share, _wilson(share, total), _finite(np.sign(share - expected) * np.sqrt(np.maximum(deviance, 0)))


def weighted_points(tally: Tally, expected: Floats) -> tuple[Floats, Floats, Floats]:
    """With errors propagated from the two sums, which holds for negative weights and for those that go with the tag.

    Where a side has few entries, the error is at least the binomial one for the effective number of events.
    """
    total, is_sparse = tally.sums.sum(axis=0), tally.entries.min(axis=0) < _FEW_ENTRIES

    def variance(share: Floats) -> Floats:
        return ((1 - share) ** 2 * tally.squares[0] + share**2 * tally.squares[1]) / total**2  # type: ignore[no-any-return]

    with np.errstate(all="ignore"):
        share, effective = np.where(total > 0, tally.sums[0] / total, np.nan), total**2 / tally.squares.sum(axis=0)
        errors = np.maximum(np.sqrt(variance(share)), is_sparse * _wilson(np.clip(share, 0, 1), effective))
        spread = np.maximum(variance(expected), is_sparse * expected * (1 - expected) / effective)
        return share, errors, _finite((share - expected) / np.sqrt(spread))


def _wilson(share: Floats, count: Floats) -> Floats:
    """The distances below and above."""
    centre, half = (count * share + 0.5) / (count + 1), np.sqrt(count * share * (1 - share) + 0.25) / (count + 1)
    return np.maximum([share - centre + half, centre + half - share], 0)


def _finite(pulls: Floats) -> Floats:
    return np.where(np.isfinite(pulls), pulls, np.nan)
