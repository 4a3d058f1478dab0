"""R-hat and effective numbers of draws, after Vehtari et al., Bayesian Analysis 16 (2021) 667.

They are ArviZ's, but for all parameters at once, since one by one they take longer than the sampling. Arrays have
axes for parameters, chains and draws.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import fft, special

from fitgraph._typing import Floats

_AT_ONCE = 1 << 20


def diagnosed(draws: Floats) -> tuple[Floats, Floats]:
    """For each parameter, the rank-normalised split R-hat; and the effective draws in the bulk or a tail, if fewer."""
    parts = np.array_split(draws, min(draws.size // _AT_ONCE + 1, len(draws)))
    with np.errstate(all="ignore"):
        r_hat, effective = np.hstack([_diagnosed(each) for each in parts])
    return r_hat, effective


def _diagnosed(draws: Floats) -> Floats:
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk, ordered = _normal_scores(split)
    low, middle, high = (ordered[:, int(share * (ordered.shape[1] - 1)), None, None] for share in (0.05, 0.5, 0.95))
    effective = [_effective(each.astype(float)) for each in (bulk, split <= low, split <= high)]
    return np.array([np.maximum(_r_hat(bulk), _r_hat(_normal_scores(abs(split - middle))[0])), np.min(effective, 0)])


def _normal_scores(draws: Floats) -> tuple[Floats, Floats]:
    """Equal draws, as a stuck chain has, get the first of their ranks. The sorted draws come too."""
    flat = draws.reshape(len(draws), -1)
    order, ranks, scores = flat.argsort(axis=1), np.arange(flat.shape[1]), np.empty(flat.shape)
    ordered = np.take_along_axis(flat, order, 1)
    first = np.maximum.accumulate(np.where(np.diff(ordered, prepend=math.nan) != 0, ranks, 0), axis=1)
    np.put_along_axis(scores, order, special.ndtri((ranks + 5 / 8) / (len(ranks) + 1 / 4))[first], 1)
    return scores.reshape(draws.shape), ordered


def _variances(draws: Floats) -> tuple[Floats, Floats]:
    """Within chains, and in all."""
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / draws.shape[2]) + draws.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(draws: Floats) -> Floats:
    within, whole = _variances(draws)
    return np.sqrt(whole / within)


def _effective(draws: Floats) -> Floats:
    """Autocorrelations are summed in pairs for as long as those are positive, and made to fall: Geyer's rule."""
    _, chains, length = draws.shape
    size, (within, whole) = fft.next_fast_len(2 * length, True), _variances(draws)
    spectra = fft.rfft((draws - draws.mean(axis=2, keepdims=True)).astype(np.float32), size)
    covariances = fft.irfft((spectra.real**2 + spectra.imag**2).mean(axis=1), size)[:, : length // 2 * 2] / length
    correlations = 1 - (within[:, None] - covariances) / whole[:, None]
    correlations[:, 0] = 1
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1).clip(0)
    return chains * length / np.maximum(2 * pairs.sum(axis=1) - 1, 1 / math.log10(chains * length))  # type: ignore[no-any-return]
