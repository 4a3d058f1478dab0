"""Many conditional fits around one minimum, here or on workers."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.inference.fit.conditional_fits import Fits
from fitgraph.linalg import blas_threads
from fitgraph.optimize import batched_newton, lbfgs
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import inverse_on
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.executors import Workers

Held = Mapping[int, float]
# Each fit of a task starts from the one before, so a longer task is cheaper; but an interrupt must wait for it.
_MAX_IN_TASK = 32
_MAX_TOGETHER = 256


class Refit(NamedTuple):
    """Without the Hessian, which would be most of what a worker sends back."""

    x: Floats
    value: float


def refits(fits: Fits, targets: Sequence[Held], executor: Any, *, are_near: bool = False) -> Iterator[Refit | None]:
    """`fits.held` for each target in turn. `fits` learns of problems, and of a lower minimum.

    Targets that `are_near` the minimum each start from there, and so can be fitted together.
    """
    if executor is None:
        yield from _refits(fits, targets, are_near)
        return
    workers = Workers(executor, functools.partial(_prepared, fits.problem, fits.best, are_near))
    tasks = [(run.start, targets[run.start : run.stop]) for run in workers.split(range(len(targets)), _MAX_IN_TASK)]
    for _, (found, problems, lower) in sorted(workers.map(tasks), key=lambda pair: pair[0][0]):
        fits.problems += problems
        if lower is not None and lower.value < fits.best.value:
            fits.profile.best, fits.profile.problem = lower, fits.problem.matching(lower.x)
        yield from found


def _refits(fits: Fits, targets: Sequence[Held], are_near: bool) -> Iterator[Refit | None]:
    for start in range(0, len(targets), _MAX_TOGETHER):
        some = targets[start : start + _MAX_TOGETHER]
        known = _together(fits, some) if are_near and fits.is_smooth else {}
        for number, held in enumerate(some):
            found = known.get(number) or fits.held(held)
            yield None if found is None else Refit(found.x, found.value)


def _together(fits: Fits, targets: Sequence[Held]) -> dict[int, Refit]:
    """By their numbers, those that reach a sound minimum above the free one. The others need the full minimiser."""
    problem, best = fits.problem, fits.best
    if len(best.x) >= lbfgs.MIN_PARAMETERS or not (batch := problem.objective.at_many_points(len(targets))):
        return {}

    def evaluate(rows: batched_newton.Rows, x: Floats) -> tuple[Floats, Floats, Floats]:
        problem.objective.evaluations += len(rows)
        gradient, hessian, value = batch(rows, x)
        return value, gradient, hessian

    start, held = np.tile(best.x, (len(targets), 1)), np.zeros((len(targets), len(best.x)), bool)
    for row, target in enumerate(targets):
        for index, value in target.items():
            start[row, index], held[row, index] = value, True
    with np.errstate(all="ignore"), blas_threads.one_thread():
        if (inverse := inverse_on(best, free := problem.free_at(best))) is None:
            return {}
        # Along the valley, as the covariance predicts. Summed row by row, so that a task's size changes nothing.
        for row in np.flatnonzero(~(held & ~free).any(axis=1)).tolist():
            slopes = sum(inverse[i] * ((value - best.x[i]) / inverse[i, i]) for i, value in targets[row].items())
            start[row] += np.where(held[row], 0, slopes)
        start = start.clip(problem.lower, problem.upper)
        found = batched_newton.minimise(problem, evaluate, start, lambda: best.hessian, held=held)
    is_sound = found.converged & (found.value >= best.value)
    return {
        row: Refit(found.x[row], float(found.value[row]))
        for row in np.flatnonzero(is_sound).tolist()
        if not problem.loss._problems(problem.named(found.x[row]))
    }


def _prepared(
    problem: Problem, best: Point, are_near: bool
) -> Callable[[Any], tuple[list[Refit | None], list[str], Point | None]]:
    def run(task: tuple[int, Sequence[Held]]) -> tuple[list[Refit | None], list[str], Point | None]:
        # Afresh, so that no answer depends on what this worker did before.
        objective = problem.loss._objective(problem.start).at_level(problem.objective.level, best.x)
        fits = Fits(dataclasses.replace(problem, objective=objective), [], best)
        return list(_refits(fits, task[1], are_near)), fits.problems, None if fits.best is best else fits.best

    return run
