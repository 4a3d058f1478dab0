"""From a start that is far off, first fits only the parameters that the data pull hardest.

Until the background is about right, the derivatives in a small peak's parameters say little about the peak. A step in
all at once can carry it off, to end as a fluctuation somewhere else.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from fitgraph.likelihood.constraints import Constraint
from fitgraph.likelihood.pdf_loss import ModelLoss
from fitgraph.optimize import trust_region
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem

_ROUNDS, _MAX_ITERATIONS = 3, 20
# In standard deviations.
_FAR_OFF = 20
# Shares of the largest pull: what counts as strong, and about what may be left of it.
_STRONG_SHARE, _LEFT = 0.5, 0.04


def staged_prefit(problem: Problem, point: Point) -> Point:
    """For fits of densities. Elsewhere a large pull is as likely to be a narrow valley."""
    if not all(isinstance(term, ModelLoss | Constraint) for term in problem.loss._terms()):
        return point
    for _ in range(_ROUNDS):
        free = problem.free_at(point)
        with np.errstate(all="ignore"):
            pulls = np.where(free, abs(point.gradient) / trust_region.natural_scale(problem, point), 0)
        pulls /= math.sqrt(2 * problem.unit(point.value))
        weak = pulls < _STRONG_SHARE * (largest := float(pulls.max(initial=0)))
        if not largest > _FAR_OFF or not (weak & free).any():
            break
        strong = dataclasses.replace(problem, fixed=weak)
        point = trust_region.approach(strong, point, (_LEFT * largest) ** 2, _MAX_ITERATIONS)._replace(converged=False)
    return point
