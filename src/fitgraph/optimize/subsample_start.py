"""Takes a large fit's first steps on a seventeenth of its events.

A seventeenth can show a peak that is not there, or hide one that is. So its minimum serves as a start only if all
the events show the same curvature there. Otherwise the fit begins where it was told to.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.likelihood.compiled.bound import SUBSAMPLING
from fitgraph.optimize import trust_region
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import inverse_on
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.staged_start import staged_prefit

_MAX_ITERATIONS = 40
# In the subsampled loss's own units of errordef. Its minimum is several of those from the true one anyway.
_NEAR_ENOUGH = 0.05
_SIGNIFICANT = 3
_MAX_CHANGE = 0.25


def subsample_prefit(problem: Problem) -> Point | None:
    if (
        (subsampled := problem.objective.subsampled()) is None
        or not problem.loss._has_scale
        or problem.loss._kinked_at_zero
    ):
        return None
    small, free = dataclasses.replace(problem, objective=subsampled), ~problem.fixed
    rough = _approached(small, problem.start) if free.any() else None
    if rough is None or (inverse := inverse_on(rough, inside := free & _is_inside(problem, rough))) is None:
        return None
    # What the share cannot tell from its start value stays there.
    variances = 2 * problem.loss.errordef * SUBSAMPLING * inverse.diagonal()
    moved = inside & ((rough.x - problem.start) ** 2 > _SIGNIFICANT**2 * variances)
    if (moved != free).any():
        small = dataclasses.replace(small, fixed=~moved)
        rough = _approached(small, np.where(moved, rough.x, problem.start)) if moved.any() else None
    if rough is None or not _is_inside(problem, rough)[moved].all():
        return None
    if not problem.is_finite(point := problem.at(rough.x)):
        return None
    change = abs(point.hessian.diagonal()[moved] / rough.hessian.diagonal()[moved] - 1)
    return point if (change < _MAX_CHANGE).all() else None


def _is_inside(problem: Problem, point: Point) -> Mask:
    return (problem.lower < point.x) & (point.x < problem.upper)


def _approached(small: Problem, x: Floats) -> Point | None:
    start = small.at(x)
    found = (
        trust_region.approach(small, staged_prefit(small, start), _NEAR_ENOUGH * SUBSAMPLING, _MAX_ITERATIONS)
        if small.is_finite(start)
        else start
    )
    return found if found.converged else None
