"""Toy studies: draw data from a model many times, and fit each."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.fit.result import Result
from fitgraph.inference.toys.ensemble import checked_count, checked_seed, fingerprint
from fitgraph.inference.toys.sources import ModelToys, OtherModel, UserToys, shapes_of
from fitgraph.inference.toys.study import ToyStudy
from fitgraph.likelihood.loss import Loss
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Progress, Rows, Running, Work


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
    progress: Progress = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    drawn_from: Loss | Result | None = None,
) -> ToyStudy:
    """Draw `count` toys at `values`, by default those of a fit to the loss, and fit each from there.

    Toy number i depends only on `seed` and i, and `first` is the number to begin with. `fixed`, `bounds` and `errors`
    are as for `fit`. `progress` is True for a bar, or is called with the number of toys that are done. In place of a
    loss, a function may make each toy's from a random generator, for an analysis of several steps. It needs `values`.

    For a bias study, the data are `drawn_from` another loss of the same data, or from a fit's result, and `values`
    replace that model's fitted ones. Parameters are matched by name:

        fg.toys(exponential_nll, 1000, drawn_from=fg.fit(power_law_nll), values={"ns": 50}).pulls["ns"].mean()

    `executor` is a `concurrent.futures.Executor` or a Dask client, and changes no result. Finished toys are added to
    the file `checkpoint`, and those already in it are not fitted again.
    """
    running, seed = Running(executor, checkpoint, progress), checked_seed(seed, checkpoint)
    count, first = checked_count(count, "The number of toys"), checked_count(first, "first", 0)
    source: ModelToys | UserToys
    if isinstance(loss, Loss) or not callable(loss):
        other = None if drawn_from is None else OtherModel.of(drawn_from, values, loss)
        source = ModelToys(loss, seed, values, (fixed, bounds, errors), other)
    elif drawn_from is None:
        source = UserToys(loss, seed, values, (fixed, bounds, errors), first)
    else:
        raise InputError("A function draws its own toys, so it takes no drawn_from=.")
    problem, batch = source.problem, source.batch
    with running.campaign(functools.partial(_fitter, source), functools.partial(_fingerprint, source)) as campaign:
        found = campaign.run(range(first, first + count), shapes_of(problem), batch)
    valid, truth = np.ones(count, bool), problem.named(source.truth)
    valid[list(found.problems)] = False
    for position, problems in list(found.problems.items())[:1]:
        message = f"{len(found.problems):,} of {count:,} toys are not valid. The first is number {first + position:,}."
        warnings.warn(f"{message} {problems[0]}", FitgraphWarning, stacklevel=2)
    names = problem.loss.names
    return ToyStudy(
        values=dict(zip(names, found.arrays["values"].T, strict=True)),
        errors=dict(zip(names, found.arrays["errors"].T, strict=True)),
        fval=found.arrays["fval"],
        valid=valid,
        problems=found.problems,
        truth={name: source.other.values.get(name, math.nan) for name in names} if source.other else truth,
        fixed=tuple(
            np.array(names, object)[problem.matching(np.where(problem.held, problem.start, source.truth)).fixed]
        ),
        blind=tuple(each.name for each in problem.loss._blindings),
        seed=seed,
        first=first,
        _loss_of=source.loss_of,
    )


def _fitter(source: ModelToys | UserToys) -> Work:
    fitted = source.fitter()

    def run(_: None, numbers: range) -> Rows:
        found, done = Rows.blank(len(numbers), shapes_of(source.problem)), 0
        for group in fitted(numbers):
            done = found.put(done, group).stop
        return found

    return run


def _fingerprint(source: ModelToys | UserToys) -> dict[str, Any]:
    problem, truth, drawn_from = source.problem, source.truth, None
    if isinstance(source, UserToys):
        problem = dataclasses.replace(problem, loss=source.loss_of(0)._up_to_date())
    if source.other:
        near = np.array([source.other.values[name] for name in source.other.loss.names])
        drawn_from = [
            *(f"{each:.6g}" for each in near),
            *fingerprint("", None, Problem.of(source.other.loss), near)["model or data"],
        ]
    settings = {"kind_of_errors": problem.errors, "true_values": truth.tolist(), "source_of_toys": drawn_from}
    return fingerprint("toys", source.seed, problem, truth, **settings)
