"""Error bars and pulls for observed counts."""

import numpy as np
from scipy import special

from fitgraph._typing import Floats

_ONE_SIGMA_TAIL = 0.15865525393145707


def poisson_errors(counts: Floats) -> Floats:
    """Garwood's central 68% interval."""
    low = np.where(counts > 0, special.gammaincinv(np.where(counts > 0, counts, 1), _ONE_SIGMA_TAIL), 0.0)
    return np.array([counts - low, special.gammainccinv(counts + 1, _ONE_SIGMA_TAIL) - counts])


def poisson_pulls(counts: Floats, expected: Floats) -> Floats:
    """The signed root of the Poisson deviance, which stays near a unit normal where counts are low."""
    with np.errstate(invalid="ignore"):
        pulls = np.sign(counts - expected) * np.sqrt(2 * np.maximum(special.kl_div(counts, expected), 0))
    return np.where(np.isfinite(pulls), pulls, np.nan)


def weighted_pulls(sums: Floats, variances: Floats, expected: Floats) -> Floats:
    """An empty bin has no variance of its own, and takes that of the expected sum at the histogram's mean weight."""
    with np.errstate(all="ignore"):
        pulls = (sums - expected) / np.sqrt(np.where(variances > 0, variances, expected * variances.sum() / sums.sum()))
    return np.where(np.isfinite(pulls), pulls, np.nan)
