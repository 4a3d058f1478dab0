"""Many conditional fits around one minimum, here or on workers."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fitgraph._typing import Floats
from fitgraph.inference.fit.conditional_fits import Fits
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.executors import Workers

Held = Mapping[int, float]
# Each fit of a task starts from the one before, so a longer task is cheaper; but an interrupt must wait for it.
_MAX_IN_TASK = 32


class Refit(NamedTuple):
    """Without the Hessian, which would be most of what a worker sends back."""

    x: Floats
    value: float


def refits(fits: Fits, targets: Sequence[Held], executor: Any) -> Iterator[Refit | None]:
    """`fits.held` for each target in turn. `fits` learns of problems, and of a lower minimum."""
    if executor is None:
        yield from (_refit(fits, held) for held in targets)
        return
    workers = Workers(executor, functools.partial(_prepared, fits.problem, fits.best))
    tasks = [(run.start, targets[run.start : run.stop]) for run in workers.split(range(len(targets)), _MAX_IN_TASK)]
    for _, (found, problems, lower) in sorted(workers.map(tasks), key=lambda pair: pair[0][0]):
        fits.problems += problems
        if lower is not None and lower.value < fits.best.value:
            fits.profile.best, fits.profile.problem = lower, fits.problem.matching(lower.x)
        yield from found


def _refit(fits: Fits, held: Held) -> Refit | None:
    point = fits.held(held)
    return None if point is None else Refit(point.x, point.value)


def _prepared(problem: Problem, best: Point) -> Callable[[Any], tuple[list[Refit | None], list[str], Point | None]]:
    def run(task: tuple[int, Sequence[Held]]) -> tuple[list[Refit | None], list[str], Point | None]:
        # Afresh, so that no answer depends on what this worker did before.
        objective = problem.loss._objective(problem.start).at_level(problem.objective.level, best.x)
        fits = Fits(dataclasses.replace(problem, objective=objective), [], best)
        return [_refit(fits, held) for held in task[1]], fits.problems, None if fits.best is best else fits.best

    return run
