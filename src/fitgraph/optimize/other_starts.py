"""Starts that a fit also tries, where its own start or its first minimum gives reason to doubt that minimum."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from fitgraph._typing import Floats
from fitgraph.optimize import trust_region
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import has_converged, unidentified_in
from fitgraph.optimize.problem import Problem


def lowest(problem: Problem, point: Point, minimise: Callable[[Problem, Point], Point]) -> Point:
    tried = [problem.start]
    for starts in _off_the_bounds, _inside_again, _with_unidentified_reset:
        for x in starts(problem, point):
            if any(np.array_equal(x, each) for each in (point.x, *tried)):
                continue
            tried.append(x)
            if problem.is_finite(start := problem.at(x)) and _is_better(
                problem, found := minimise(problem, start), point
            ):
                point = found
    return point


def _is_better(problem: Problem, new: Point, old: Point) -> bool:
    """A sound minimum gives way only to a sound one that is clearly lower."""
    if not old.converged:
        return new.value < old.value
    is_lower = new.value < old.value - 1e-6 * problem.unit(old.value)
    return is_lower and has_converged(problem, new) and not problem.loss._problems(problem.named(new.x))


def _margins(problem: Problem) -> Floats:
    sizes = np.minimum(np.maximum(abs(problem.loss._defaults[0]), abs(problem.start)), problem.upper - problem.lower)
    return np.where(problem.fixed, 0, 0.1 * sizes)


def _off_the_bounds(problem: Problem, point: Point) -> Iterator[Floats]:
    """A width or a yield that starts on a bound says little of the peak, whose position may then wander off."""
    start, lower, upper = problem.start, problem.lower, problem.upper
    on_bound = ~problem.fixed & ((start == lower) | (start == upper))
    if not on_bound.any() or not any(term._has_shapes for term in problem.loss._terms()):
        return
    with np.errstate(all="ignore"):
        margins = np.fmax(
            _margins(problem), math.sqrt(problem.unit(point.value)) / trust_region.natural_scale(problem, point)
        )
        margins = np.minimum(margins, (upper - lower) / 10)
        inside, middle = np.clip(start, lower + margins, upper - margins), (lower + upper) / 2
        is_bounded = np.isfinite(middle)
        choices = (
            np.where(is_bounded & (lower > 0), np.sqrt(lower * upper), inside),
            np.where(is_bounded, middle, inside),
        )
    for x in np.clip(problem.loss._defaults[0], lower, upper), *choices:
        yield np.where(on_bound, x, start)


def _inside_again(problem: Problem, point: Point) -> Iterator[Floats]:
    """After a failure, with each parameter that ended on or beside a bound moved away from it."""
    if not has_converged(problem, point):
        yield np.clip(point.x, problem.lower + _margins(problem), problem.upper - _margins(problem))


def _with_unidentified_reset(problem: Problem, point: Point) -> Iterator[Floats]:
    """A yield can reach 0 while the background is far off. Its shape starts again, on the fitted background."""
    if not point.converged:
        yield np.where(unidentified_in(point, problem.free_at(point)), problem.start, point.x)
