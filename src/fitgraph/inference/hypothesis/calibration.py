"""Puts the rise of a profile on the scale of a χ², by toys at the best fit.

Those of a weighted fit are a bootstrap of its events. That keeps whatever ties the weights to the observables, which
the model does not know.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, InputError
from fitgraph.inference.fit.conditional_fits import Fits
from fitgraph.inference.hypothesis.tester import Ratio
from fitgraph.inference.hypothesis.toy_statistics import Hypothesis, RatioFitter, too_many_failed
from fitgraph.inference.toys.ensemble import checked_count, fingerprint
from fitgraph.optimize.convergence import inverse_on
from fitgraph.parallel.campaign import Running

# The tails at 1, 2 and 3 σ, and how many toys one must hold to be used.
_TAILS, _MIN_IN_TAIL = np.array([0.3173105, 0.0455003, 0.0026998]), 50


def calibration(
    fits: Fits, indices: Sequence[int], toys: Any, seed: int, running: Running
) -> Callable[[Floats], Floats]:
    """It meets the toys at those levels, is linear between them, and in proportion beyond."""
    from scipy.special import chdtri

    problem, best, count = fits.problem, fits.best.x, checked_count(toys, "The number of toys")
    if not len(tails := _TAILS[_TAILS * count >= _MIN_IN_TAIL]):
        raise InputError(f"A scan needs at least {np.ceil(_MIN_IN_TAIL / _TAILS[0]):g} toys to be calibrated.")
    fitter, names = RatioFitter(problem, Ratio(tuple(indices)), seed), [problem.loss.names[index] for index in indices]
    hypothesis = Hypothesis(tuple(best.tolist()), 1, problem.loss._is_weighted)
    with running.campaign(
        fitter.for_thread,
        lambda: fingerprint("scan", seed, problem, problem.start, scan=names, minimum=round(fits.best.value, 3)),
    ) as campaign:
        found = fitter.run(campaign, count, hypothesis, best[list(indices)].tolist())
    fits.problems += too_many_failed(len(found.problems), count)
    rises, targets = np.nanquantile(found.arrays["q"], 1 - tails), chdtri(len(indices), tails)
    if not (np.diff(rises, prepend=0) > 0).all():
        raise FitgraphError("The toys' likelihood ratios do not spread, so they cannot calibrate the scan.")
    _check_room(fits, indices, rises[0] / targets[0])

    def calibrated(rise: Floats) -> Floats:
        within = np.interp(rise, np.append(0, rises), np.append(0, targets))
        return np.where(rise > rises[-1], rise * (targets[-1] / rises[-1]), within)  # type: ignore[no-any-return]

    return calibrated


def _check_room(fits: Fits, indices: Sequence[int], scale: float) -> None:
    """Near a bound the distribution depends on where the toys are drawn, and one set cannot stand for all."""
    problem, best = fits.problem, fits.best
    with np.errstate(all="ignore"):
        inverse = inverse_on(best, problem.free_at(best))
    for index in indices:
        variance = 0 if inverse is None else 2 * problem.loss.errordef * scale * inverse.diagonal()[index]
        if min(best.x[index] - problem.lower[index], problem.upper[index] - best.x[index]) <= 2 * np.sqrt(variance):
            fits.problems.append(
                f"'{problem.loss.names[index]}' is within 2 σ of a bound, where toys at the best fit do not calibrate "
                "a scan. Widen the bound."
            )
