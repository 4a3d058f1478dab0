"""Where the profile in two parameters has risen to a confidence level, found along rays from the minimum."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, InputError
from fitgraph.inference.fit.conditional_fits import Fits, check_level, reported
from fitgraph.inference.fit.weighted_errors import refuse_weights
from fitgraph.model.variables import describe

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result

_MAX_FITS = 60
_MAX_POINTS = 10_000
# In errors. A profile that has not risen by then never will.
_FARTHEST = 1e6


def rise_at(level: float) -> float:
    """The quantile of χ² with two degrees of freedom."""
    check_level(level)
    return -2 * math.log1p(-level)


def contour(result: Result, first: Any, second: Any, level: float, points: int) -> Floats:
    problem, rise = result._problem, rise_at(level)
    pair = [problem.index(first), problem.index(second)]
    if pair[0] == pair[1]:
        raise InputError("A contour takes two different parameters.")
    if (index := first_of(index for index in pair if problem.fixed[index])) is not None:
        raise InputError(f"'{result.names[index]}' is fixed, so it has no contour.")
    if not isinstance(points, numbers.Integral) or not 4 <= points <= _MAX_POINTS:
        raise InputError(f"A contour takes from 4 to {_MAX_POINTS:,} points, not {points!r}.")
    refuse_weights(result.loss)
    if not result.valid:
        raise FitgraphError(f"A contour needs a valid fit. {result.problems[0]}")
    # The rays are evenly spread where the covariance is a circle, so a thin ellipse has its tips drawn as well.
    errors, correlation = np.sqrt(result.covariance.diagonal()[pair]), result.correlation[pair[0], pair[1]]
    mixing = np.array([[1, 0], [correlation, math.sqrt(max(1 - correlation**2, 1e-16))]]) * errors[:, None]
    problems: list[str] = []
    fits, found, distance = Fits(problem, problems, result._point), [], math.sqrt(rise)
    fits.check_samples(pair)
    if problems:
        raise FitgraphError(f"There is no contour. {problems[0]}")
    for angle in 2 * math.pi * np.arange(points) / points:
        direction = mixing @ np.round([math.cos(angle), math.sin(angle)], 14)
        distance, place = _crossing(fits, pair, direction, rise, min(distance, 3 * math.sqrt(rise)))
        found.append(place)
    reported(problems)
    return np.array([*found, found[0]])


def _crossing(fits: Fits, pair: list[int], direction: Floats, rise: float, distance: float) -> tuple[float, Floats]:
    """A ray that meets a bound slides along it, and so ends where the contour meets that bound."""
    problem, best = fits.problem, fits.best
    centre, lower, upper = best.x[pair], problem.lower[pair], problem.upper[pair]
    rise *= problem.unit(best.value)
    inside, outside = 0.0, math.inf
    for _ in range(_MAX_FITS):
        free = centre + distance * direction
        place = np.clip(free, lower, upper)
        moving = np.where(place == free, direction, 0)
        point = fits.held(dict(zip(pair, place.tolist(), strict=True)))
        if fits.best.value < best.value - 1e-3 * rise:
            where = describe(problem.named(fits.best.x))
            raise FitgraphError(f"The profile passes a lower minimum ({fits.best.value:.10g}){where}. Fit from there.")
        risen = math.inf if point is None else (point.value - best.value) / rise
        if abs(risen - 1) < 1e-5 or (risen < 1 and not moving.any()):
            return distance, place
        inside, outside = (distance, outside) if risen < 1 else (inside, distance)
        if outside - inside < 1e-7 * inside:
            return inside, np.clip(centre + inside * direction, lower, upper)
        if inside > _FARTHEST:
            break
        following = math.nan
        if point and risen > 0 and (slope := float(point.gradient[pair][moving != 0] @ moving[moving != 0]) / rise) > 0:
            # Newton's method on the square root, which is straight for a parabola.
            following = distance + 2 * (math.sqrt(risen) - risen) / slope
        if not inside < following < min(outside, 10 * distance):
            following = (inside + outside) / 2 if outside < math.inf else 4 * distance
        distance = following
    names = " and ".join(repr(problem.loss.names[index]) for index in pair)
    raise FitgraphError(f"The contour of {names} does not close at this level. Bound them, or use fg.scan.")
