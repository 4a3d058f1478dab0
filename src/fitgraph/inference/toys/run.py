"""Toy studies: draw data from a model many times, and fit each."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from fitgraph.errors import FitgraphWarning
from fitgraph.inference.toys.ensemble import checked_count, checked_seed, tasks_of
from fitgraph.inference.toys.sources import Fitted, ModelToys, UserToys
from fitgraph.inference.toys.study import ToyStudy
from fitgraph.likelihood.loss import Loss
from fitgraph.parallel import checkpoints
from fitgraph.parallel.executors import Workers, check_executor


def toys(
    loss: Loss | Callable[[Generator], Loss],
    count: int,
    *,
    seed: int | None = None,
    values: Mapping[Any, float] | None = None,
    first: int = 0,
    fixed: Any = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    errors: str = "sandwich",
    progress: Callable[[int], Any] | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> ToyStudy:
    """Draw `count` toys at `values`, by default those of a fit to the loss, and fit each from there.

    Toy number i depends only on `seed` and i, and `first` is the number to begin with. `fixed`, `bounds` and `errors`
    are as for `fit`. `progress` is called with the number of toys that are done. In place of a loss, a function may
    make each toy's from a random generator, for an analysis of several steps. It needs the true `values`.

    `executor` is a `concurrent.futures.Executor` or a Dask client, and changes no result. Finished toys are added to
    the file `checkpoint`, and those already in it are not fitted again.
    """
    check_executor(executor)
    count, first, seed = (
        checked_count(count, "The number of toys"),
        checked_count(first, "first", 0),
        checked_seed(checkpoints.seed_in(checkpoint) if seed is None else seed),
    )
    source = (ModelToys if isinstance(loss, Loss) or not callable(loss) else UserToys)(
        loss, seed, values, (fixed, bounds, errors), first
    )
    problem = source.problem
    found = _campaign(source, range(first, first + count), executor, checkpoint, progress)
    valid = np.ones(count, bool)
    valid[list(found.problems)] = False
    for position, problems in list(found.problems.items())[:1]:
        message = f"{len(found.problems):,} of {count:,} toys are not valid. The first is number {first + position:,}."
        warnings.warn(f"{message} {problems[0]}", FitgraphWarning, stacklevel=2)
    names = problem.loss.names
    return ToyStudy(
        values=dict(zip(names, found.x.T, strict=True)),
        errors=dict(zip(names, found.errors.T, strict=True)),
        fval=found.fval,
        valid=valid,
        problems=found.problems,
        truth=problem.named(source.truth),
        fixed=tuple(np.array(names, object)[problem.fixed]),
        blind=tuple(each.name for each in problem.loss._blindings),
        seed=seed,
        first=first,
        _loss_of=source.loss_of,
    )


def _campaign(
    source: ModelToys | UserToys, numbers: range, executor: Any, path: Any, progress: Callable[[int], Any] | None
) -> Fitted:
    found, missing = Fitted.blank(len(numbers), len(source.truth)), np.ones(len(numbers), bool)
    workers, batch = Workers(executor, functools.partial(_fitter, source)), source.batch
    with checkpoints.opened(path, {} if path is None else _fingerprint(source)) as checkpoint:
        for record in checkpoint.records():
            missing[found.put(record["first"] - numbers.start, Fitted.of(record))] = False
        if (done := len(numbers) - int(missing.sum())) and progress:
            progress(done)
        gaps = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2).tolist()
        tasks = [task for low, high in gaps for task in tasks_of(numbers[low:high], batch, workers)]
        with contextlib.closing(workers.map(tasks)) as finished:
            for task, part in finished:
                found.put(task.start - numbers.start, part)
                if path is not None:
                    checkpoint.add(part.record(task.start))
                done += len(task)
                if progress:
                    progress(done)
    return found._replace(problems=dict(sorted(found.problems.items())))


def _fitter(source: ModelToys | UserToys) -> Callable[[range], Fitted]:
    fitted = source.fitter()

    def run(numbers: range) -> Fitted:
        found, done = Fitted.blank(len(numbers), len(source.truth)), 0
        for group in fitted(numbers):
            done = found.put(done, group).stop
        return found

    return run


def _fingerprint(source: ModelToys | UserToys) -> dict[str, Any]:
    """The model and its data are known by the loss at a few points, which unlike its graph outlasts a release."""
    problem, truth = source.problem, source.truth
    loss = source.loss_of(0) if isinstance(source, UserToys) else problem.loss
    steps = np.sin(np.arange(1, len(truth) + 1)) * np.where(truth == 0, 1, truth)
    points = [np.clip(truth + share * steps, problem.lower, problem.upper) for share in (0, 1e-3, -3e-2)]
    return {
        "kind": "toys",
        "seed": source.seed,
        "parameters": loss.names,
        "bounds or fixed parameters": [
            each.tolist() for each in (problem.lower, problem.upper, problem.fixed, problem.start[problem.fixed])
        ],
        "kind of errors": problem.errors,
        "true values": truth.tolist(),
        "model or data": [loss._up_to_date()._objective().value(point) for point in points],
    }
