"""The statistics of goodness of fit on toys, each of which is fitted as the data were."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.fit.result import Result
from fitgraph.inference.toys.ensemble import Ensemble, Streams, fingerprint
from fitgraph.inference.toys.sources import fitted_groups
from fitgraph.likelihood.loss import Loss, Tables
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Rows, Running, Work

Statistic = Callable[[Tables, Mapping[str, float]], float]
_SHAPES = {"statistic": ()}


def distance_for(test: str, loss: Loss, near: Mapping[str, float]) -> Statistic:
    """The sum over channels and axes."""
    if not (cumulatives := loss._cumulatives(near)):
        raise InputError(
            f"The statistic '{test}' needs events or a histogram of several bins, and this likelihood has neither."
        )
    return lambda tables, values: sum(getattr(each, test)() for own in cumulatives for each in own(tables, values))


def toy_statistics(result: Result, test: str, count: int, seed: int, running: Running) -> Rows:
    problem, truth = result._problem, result._point.x
    prepare = functools.partial(_prepared, problem, truth, test, seed)
    with running.campaign(
        prepare,
        lambda: fingerprint("goodness", seed, problem, problem.start, statistic=test, minimum=round(result.fval, 3)),
    ) as campaign:
        return campaign.run(range(count), _SHAPES, Ensemble(problem, truth, Streams(seed)).batch)


def _prepared(problem: Problem, truth: Floats, test: str, seed: int) -> Work:
    ensemble, loss = Ensemble(problem, truth, Streams(seed)), problem.loss
    fixed, at_truth = set(np.array(loss.names, object)[problem.fixed]), problem.named(truth)

    def deviance(tables: Tables, values: Mapping[str, float]) -> float:
        return loss._with_tables(tables)._deviance(values, fixed)[0]

    statistic = deviance if test == "saturated" else distance_for(test, loss, at_truth)

    def of_group(group: Sequence[Tables], x: Floats, fval: Floats) -> Floats:
        def of_toy(row: int) -> float:
            return statistic(group[row], problem.named(x[row])) if np.isfinite(fval[row]) else math.nan

        if test == "saturated" and not problem.switching:
            # Most losses are a deviance but for a constant, which spares building each toy's.
            guesses = fval / loss.errordef
            rows = np.unique(guesses.round(6), return_index=True)[1][-4:].tolist()
            offsets = np.array([of_toy(row) - guesses[row] for row in rows])
            if len(rows) == 4 and np.ptp(offsets) < 1e-6:
                return guesses + offsets[0]  # type: ignore[no-any-return]
        return np.array([of_toy(row) for row in range(len(group))])

    def run(_: None, numbers: range) -> Rows:
        found, done = Rows.blank(len(numbers), _SHAPES), 0
        for group, fits in fitted_groups(ensemble, None, numbers):
            statistics = of_group(group, fits.arrays["values"], fits.arrays["fval"])
            done = found.put(done, Rows({"statistic": statistics}, fits.problems)).stop
        return found

    return run
