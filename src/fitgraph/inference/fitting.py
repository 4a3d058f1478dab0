"""`fit`: minimise a loss, check the minimum, and work out the errors."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.inference import blas, external, kinks, newton, refinement, weights
from fitgraph.inference.curvature import has_converged, idle_in, judge, listed
from fitgraph.inference.head_start import head_start
from fitgraph.inference.prelude import prelude
from fitgraph.inference.problem import Point, Problem
from fitgraph.inference.profile import LowerMinimumError, Profile
from fitgraph.inference.restarts import minima
from fitgraph.inference.result import Result
from fitgraph.inference.summary import Minimum
from fitgraph.model.loss import Loss
from fitgraph.model.nll import NLL
from fitgraph.model.quadrature import Floats
from fitgraph.model.variables import describe

Minimiser = Callable[[Problem, Point], Point]
_MINIMISERS: dict[str, Minimiser] = {
    "newton": newton.minimise,
    "minuit": external.with_minuit,
    "scipy": external.with_scipy,
}


def fit(
    loss: Loss,
    *,
    start: Mapping[Any, float] | None = None,
    fixed: Mapping[Any, float | bool] | Sequence[Any] | None = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    restarts: int = 0,
    seed: Any = 0,
    minimizer: str = "newton",
    errors: str = "sandwich",
) -> Result:
    """Minimise a loss. No parameter is changed: the values are in the result.

    `start`, `fixed` and `bounds` override the parameters' own, by name. In `fixed`, a number holds the
    parameter at that value, True holds it at its start, and False releases it. `restarts` more fits from
    random starts look for other minima: the lowest is returned, and `result.minima` lists them all.
    Where events have weights, `errors` is "sandwich", "sumw2" or "uncorrected".
    """
    if minimizer not in _MINIMISERS:
        raise InputError(f"There is no minimizer {minimizer!r}. The choices are {listed(_MINIMISERS)}.")
    problem = dataclasses.replace(Problem.of(loss, start, fixed, bounds), errors=weights.checked_method(errors))
    found = lowest_minima(problem, restarts, seed, minimizer)
    return result_at(problem, found[0], minimizer, found if restarts else ())


def lowest_minima(problem: Problem, restarts: int, seed: Any, minimizer: str = "newton") -> list[Point]:
    if not isinstance(restarts, int | np.integer) or restarts < 0:
        raise InputError(f"restarts must be a whole number, 0 or more, not {restarts!r}.")
    search = functools.partial(find_minimum, minimizer=minimizer)
    first = search(problem)
    return (minima(problem, first, restarts, seed, search) if restarts else []) or [first]


def find_minimum(problem: Problem, minimizer: str = "newton", *, for_errors: bool = True) -> Point:
    minimise = _MINIMISERS[minimizer] if for_errors else functools.partial(newton.minimise, for_errors=False)
    point = minimise(problem, head_start(problem) or prelude(problem, _checked_start(problem)))
    if not has_converged(problem, point):
        point = _from_inside(problem, point, minimise)
    if not point.converged:
        point = _revived(problem, point, minimise)
    return refinement.refined(problem, point, minimise)


def _from_inside(problem: Problem, failed: Point, minimise: Minimiser) -> Point:
    """A second try, with each parameter that ended on or beside a bound moved away from it."""
    sizes = np.minimum(np.maximum(abs(problem.loss._defaults[0]), abs(problem.start)), problem.upper - problem.lower)
    margin = np.where(problem.fixed, 0, 0.1 * sizes)
    x = np.clip(failed.x, problem.lower + margin, problem.upper - margin)
    if (x == failed.x).all() or not problem.is_finite(start := problem.at(x)):
        return failed
    found = minimise(problem, start)
    return found if found.value < failed.value else failed


def _revived(problem: Problem, found: Point, minimise: Minimiser) -> Point:
    """While the background is far off, a peak can wander away and die. Try it again on the fitted background."""
    x = np.where(idle_in(found, problem.free_at(found)), problem.start, found.x)
    if (x == found.x).all() or not problem.is_finite(start := problem.at(x)):
        return found
    point = minimise(problem, start)
    return point if point.value < found.value else found


def _checked_start(problem: Problem) -> Point:
    point = problem.at(problem.start)
    if problem.is_finite(point):
        return point
    values = problem.named(point.x)
    if not math.isfinite(point.value):
        cause = problem.loss._why_not_finite(values)
        raise InputError(cause or f"The loss is {point.value} at the start{describe(values)}.")
    # A start of 0 under a root or a power has a value and no slope, so step off it.
    room = np.minimum(problem.upper - problem.lower, np.maximum(abs(point.x), 1)) * 1e-6
    nudged = problem.at(
        np.where(problem.fixed, point.x, point.x + np.where(point.x + room < problem.upper, room, -room))
    )
    if problem.is_finite(nudged):
        return nudged
    broken = ~problem.fixed & ~(np.isfinite(point.gradient) & np.isfinite(point.hessian.diagonal()))
    names = np.array(problem.loss.names)[broken if broken.any() else ~problem.fixed]
    raise InputError(f"The derivatives of the loss in {listed(names)} are not finite at the start{describe(values)}.")


def result_at(problem: Problem, point: Point, minimizer: str = "newton", found: Sequence[Point] = ()) -> Result:
    loss, floating = problem.loss, ~problem.fixed
    point, steps = _around_corners(problem, point)
    names, values = np.array(loss.names, object), problem.named(point.x)
    with np.errstate(all="ignore"), blas.suited_to(len(point.x), inverts=True):
        inverse, covered, edm, problems, _ = judge(problem, point)
        covariance = 2 * loss._unit(max(point.value, 0.0), int(floating.sum())) * inverse
        plain = covariance.diagonal().copy()
        if corrects := loss._is_weighted and problem.errors != "uncorrected":
            covariance = 2 * loss.errordef * weights.corrected(problem, point, np.asarray(inverse), covered)
            problems += weights.problems_with(covariance, loss.names)
    try:
        for index in np.flatnonzero(floating & ~covered):
            covariance[index, index] = plain[index] = (
                math.nan if problems or corrects else _one_sided_error(problem, point, int(index)) ** 2
            )
    except LowerMinimumError as lower:
        return result_at(problem, lower.point, minimizer, [lower.point, *found] if found else ())
    problems += steps + loss._problems(values) + list(point.doubts)
    samples = [term for term in loss._terms() if isinstance(term, NLL)]
    return Result(
        loss=loss,
        values=values,
        errors=problem.named(np.sqrt(np.where(covariance.diagonal() < 0, np.nan, covariance.diagonal()))),
        _covariance=covariance,
        fval=point.value,
        edm=edm,
        fixed=tuple(names[problem.fixed]),
        at_bound=tuple(names[floating & ((point.x <= problem.lower) | (point.x >= problem.upper))]),
        problems=tuple(problems),
        notes=(*_notes(problem, point, plain), *weights.notes_on(problem)),
        events=sum(sample.events for sample in samples),
        events_outside=sum(sample.events_outside for sample in samples),
        minima=tuple(Minimum(each.value, problem.named(each.x)) for each in found or [point]),
        minimizer=minimizer,
        evaluations=problem.objective.evaluations,
        _plain_variances=plain,
        _blindings=loss._blindings,
        _problem=problem,
        _point=point._replace(factor=None),
    )


def _around_corners(problem: Problem, point: Point) -> tuple[Point, list[str]]:
    """The minimum with kinks allowed for, and a problem for each step, which derivatives cannot see."""
    kinked: set[int] = set()
    problems = []
    for corner in problem.loss._corners(problem.named(point.x)):
        moving = [name for name in corner.names if not problem.fixed[problem.index(name)]]
        if moving and corner.is_step:
            problems.append(
                f"The density '{corner.label}' has a step that moves with {listed(moving)}, so the likelihood "
                "jumps at each event. Smooth the step, or fix its place."
            )
        else:
            kinked.update(map(problem.index, moving))
    return kinks.refined(problem, point, sorted(kinked)) if kinked else point, list(dict.fromkeys(problems))


def _one_sided_error(problem: Problem, point: Point, index: int) -> float:
    """For a parameter on a bound, where the curvature says nothing."""
    unit, slope = problem.unit(point.value), point.gradient[index]
    return abs(Profile(problem, point).crossing(index, 1 if slope > 0 else -1, unit, unit / abs(slope))[0])


def _notes(problem: Problem, point: Point, variances: Floats) -> list[str]:
    notes = []
    if approximated := problem.objective.approximated():
        notes.append(f"The derivatives of {listed(approximated)} are numerical.")
    unit = problem.unit(point.value)
    for index in np.flatnonzero(~problem.fixed & ~problem.free_at(point)):
        if (slope := abs(point.gradient[index])) * math.sqrt(variances[index]) > 10 * unit:
            notes.append(
                f"'{problem.loss.names[index]}' is pressed against its bound, where the curvature overstates its "
                f"error: the slope alone gives {unit / slope:.2g}. Use minos."
            )
    return notes
