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
    """Draw many toy datasets from a model and fit each, to check a fit for bias and coverage.

    Toys whose fits are not valid stay in the study, and give one warning.

    Parameters
    ----------
    loss : Loss or callable
        The loss to draw from and to fit. For an analysis of several steps, give a function that makes each toy's loss
        from a NumPy random generator. A function needs `values`.
    count : int
        The number of toys.
    seed : int, optional
        Toy number i depends only on this and on i. By default a fresh one is drawn, and kept in the study.
    values : mapping, optional
        The true values by name, at which the toys are drawn and their fits start. Those left out have their start
        values. By default they all come from a fit to the loss.
    first : int, default 0
        The number of the first toy, so that a study can be split into parts.
    fixed : mapping or sequence, optional
        The parameters to hold, as for `fit`.
    bounds : mapping, optional
        Other bounds, as for `fit`.
    errors : {"sandwich", "sumw2", "uncorrected"}, default "sandwich"
        How the errors allow for weights, as for `fit`.
    progress : bool or callable, optional
        True shows a progress bar. A function is called with the number of toys that are done.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Workers that share the toys, which changes no result. A Dask cluster with no workers gives a warning, and is
        waited for.
    checkpoint : str or path, optional
        A file that finished toys are added to. Those that are already in it are not fitted again.
    drawn_from : Loss or Result, optional
        For a bias study, another loss of the same data, or its fit, to draw the toys from. `values` then replace that
        model's fitted ones. The parameters of the two models are matched by name.

    Returns
    -------
    ToyStudy
        The values, errors and pulls of each toy.

    Notes
    -----
    A pull is (fitted value - true value) / error. If the fit is unbiased and its errors are right, the pulls have a
    mean of 0 and a width of 1.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> nll = fg.NLL(model, model.sample(1000, seed=1))
    >>> pulls = fg.toys(nll, 200, seed=1).pulls["mean"]
    >>> print(f"mean {pulls.mean():.2f}, width {pulls.std():.2f}")
    mean 0.04, width 0.92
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
        _captions=problem.loss._table.captions(),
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
