"""The distribution of a likelihood ratio, from toys."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitgraph._cache import LRUCache
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError
from fitgraph.inference.fit.conditional_fits import Fits
from fitgraph.inference.hypothesis.tester import Ratio
from fitgraph.inference.toys.ensemble import Ensemble, Lowest, Streams
from fitgraph.likelihood.loss import Tables
from fitgraph.linalg import blas_threads
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Campaign, Rows

# Counts give equal statistics, which the fits' rounding must not tell apart.
TIE = 1e-5
MAX_FAILED = 0.01
_SHAPES = {"q": ()}
# How many fitted values a worker keeps, of toys that are tested again at other values.
_MAX_KEPT = 1 << 24


def share_from(statistics: Floats, q: float) -> float:
    """The share that is at least `q`. A toy with no statistic counts, which errs towards a larger p-value."""
    return float(np.mean(~(statistics < q - TIE)))


def binomial_error(share: float, count: int) -> float:
    return math.sqrt(share * (1 - share) / count)


def too_few_toys(count: int) -> str:
    return (
        f"None of the {count:,} toys of a hypothesis is as extreme as the data, so its p-value is only known to be "
        f"below about {3 / count:.1g}."
    )


def too_many_failed(failed: int, made: int) -> list[str]:
    if failed <= MAX_FAILED * made:
        return []
    return [f"The fits of {failed:,} of {made:,} toys are not valid. They are counted as they came out."]


class Hypothesis(NamedTuple):
    """Where toys are drawn, and with which `family` of random numbers. A bootstrap draws them from the data."""

    truth: tuple[float, ...]
    family: int
    is_bootstrap: bool = False


class RatioFitter:
    """Gives the statistics of a run of toys. It is for one thread."""

    def __init__(self, problem: Problem, ratio: Ratio, seed: int) -> None:
        self._problem, self._ratio, self._seed = problem, ratio, seed
        self._ensembles: LRUCache[Ensemble] = LRUCache(2)
        self._free: LRUCache[Lowest] = LRUCache(max(_MAX_KEPT // (256 * len(problem.start)), 1))

    def __reduce__(self) -> tuple[object, ...]:
        return RatioFitter, (self._problem, self._ratio, self._seed)

    def for_thread(self) -> RatioFitter:
        return RatioFitter(self._problem, self._ratio, self._seed)

    def run(self, campaign: Campaign, count: int, hypothesis: Hypothesis, tested: Sequence[float]) -> Rows:
        # The checkpoint may have been written on a processor that rounds differently.
        key = [hypothesis.family, *(f"{value:.9g}" for value in tested)]
        return campaign.run(range(count), _SHAPES, self._ensemble(hypothesis).batch, key, (hypothesis, tested))

    def _ensemble(self, hypothesis: Hypothesis) -> Ensemble:
        def make() -> Ensemble:
            draw = self._problem.loss._resampled() if hypothesis.is_bootstrap else None
            return Ensemble(self._problem, np.array(hypothesis.truth), Streams(self._seed, hypothesis.family), draw)

        return self._ensembles.get(hypothesis, make)

    def __call__(self, given: tuple[Hypothesis, Sequence[float]], numbers: range) -> Rows:
        hypothesis, tested = given
        ensemble, found, done = self._ensemble(hypothesis), Rows.blank(len(numbers), _SHAPES), 0
        for group in ensemble.groups(numbers):
            with np.errstate(all="ignore"), blas_threads.suited_to(len(hypothesis.truth), inverts=True):
                statistics = self._together(ensemble, group, tested, (hypothesis, numbers[done], len(group)))
            known: dict[bytes, tuple[float, tuple[str, ...]]] = {}
            for row in np.flatnonzero(np.isnan(statistics)).tolist():
                if (key := b"".join(array.tobytes() for array in group[row].values())) not in known:
                    known[key] = self._alone(ensemble, group[row], tested)
                statistics[row], problems = known[key]
                if problems:
                    found.problems[done + row] = problems
            done = found.put(done, Rows({"q": statistics}, {})).stop
        return found

    def _together(self, ensemble: Ensemble, group: Sequence[Tables], tested: Sequence[float], key: object) -> Floats:
        """NaN where that does not settle it."""
        problem, indices = ensemble.problem, list(self._ratio.indices)
        if (evaluate := ensemble.evaluator(group)) is None:
            return np.full(len(group), math.nan)
        free = self._free.get(key, lambda: ensemble.minima(evaluate, np.tile(problem.start, (len(group), 1))))
        is_known = np.isfinite(free.value)
        is_zero, start = is_known & self._ratio.is_zero(free.x, tested), free.x.copy()
        start[:, indices] = tested
        held = ensemble.minima(evaluate, start, indices, np.flatnonzero(is_known & ~is_zero))
        rise = (held.value - free.value) / problem.loss.errordef
        return np.where(is_zero, 0, np.where(rise > -TIE, np.maximum(rise, 0), math.nan))

    def _alone(self, ensemble: Ensemble, tables: Tables, tested: Sequence[float]) -> tuple[float, tuple[str, ...]]:
        problems: list[str] = []
        try:
            return self._ratio.of(Fits(ensemble.problem_of(tables), problems), tested), tuple(problems[:1])
        except FitgraphError as error:
            return math.nan, (str(error),)
