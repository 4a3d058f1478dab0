"""The distribution of a test statistic, from toys."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError
from fitgraph.inference.fit.conditional_fits import Fits
from fitgraph.inference.toys.ensemble import Ensemble, Streams, checked_count, checked_seed, tasks_of
from fitgraph.likelihood.loss import Tables
from fitgraph.linalg import blas_threads
from fitgraph.parallel.executors import Workers

if TYPE_CHECKING:
    from fitgraph.inference.hypothesis.hypotest import Tester

# Counts give equal statistics, which the fits' rounding must not tell apart.
_TIE = 1e-5
MAX_FAILED = 0.01


def share_from(statistics: Floats, q: float) -> float:
    """The share that is at least `q`. A toy with no statistic counts, which errs towards a larger p-value."""
    return float(np.mean(~(statistics < q - _TIE)))


def too_few_toys(count: int) -> str:
    return (
        f"None of the {count:,} toys of a hypothesis is as extreme as the data, so its p-value is only known to be "
        f"below about {3 / count:.1g}."
    )


def too_many_failed(failed: int, made: int) -> list[str]:
    if failed <= MAX_FAILED * made:
        return []
    return [f"The fits of {failed:,} of {made:,} toys are not valid. They are counted as they came out."]


class _Hypothesis(NamedTuple):
    truth: tuple[float, ...]
    family: int


class ToyStatistics:
    """Toys are drawn with the nuisance parameters as the data give them at the value that is drawn at."""

    def __init__(self, tester: Tester, count: Any, seed: Any, executor: Any = None) -> None:
        self._tester, self.count, self.seed = tester, checked_count(count, "The number of toys"), checked_seed(seed)
        self.made = self.failed = 0
        own = self._own = _Fitter(tester, self.seed)
        self._workers = Workers(
            executor, (lambda: own) if executor is None else functools.partial(_Fitter, tester, self.seed)
        )

    def of(self, tested: float, drawn_at: float) -> Floats:
        """Every tested value takes the same random numbers, so that p-values vary smoothly with it."""
        hypothesis = _Hypothesis(tuple(self._tester.held(drawn_at).x.tolist()), 1 if drawn_at == tested else 2)
        runs = tasks_of(range(self.count), self._own.ensemble(hypothesis).batch, self._workers)
        found = np.empty(self.count)
        for (*_, run), (statistics, failed) in self._workers.map([(hypothesis, tested, run) for run in runs]):
            found[run.start : run.stop] = statistics
            self.failed += failed
        self.made += self.count
        return found

    def problems(self) -> list[str]:
        return too_many_failed(self.failed, self.made)


class _Fitter:
    """Gives the statistics of a run of toys, and how many of their fits failed. It is for one thread."""

    def __init__(self, tester: Tester, seed: int) -> None:
        self._tester, self._seed = tester, seed
        self._last: tuple[_Hypothesis, Ensemble] | None = None

    def ensemble(self, hypothesis: _Hypothesis) -> Ensemble:
        if self._last is None or self._last[0] != hypothesis:
            streams = Streams(self._seed, hypothesis.family)
            self._last = hypothesis, Ensemble(self._tester.observed.problem, np.array(hypothesis.truth), streams)
        return self._last[1]

    def __call__(self, task: tuple[_Hypothesis, float, range]) -> tuple[Floats, int]:
        hypothesis, tested, numbers = task
        ensemble, found, failures = self.ensemble(hypothesis), [], 0
        for group in ensemble.groups(numbers):
            with np.errstate(all="ignore"), blas_threads.suited_to(len(hypothesis.truth), inverts=True):
                statistics = self._together(ensemble, group, tested)
            known: dict[bytes, tuple[float, bool]] = {}
            for row in np.flatnonzero(np.isnan(statistics)).tolist():
                key = b"".join(array.tobytes() for array in group[row].values())
                statistics[row], failed = known.get(key) or known.setdefault(
                    key, self._alone(ensemble, group[row], tested)
                )
                failures += failed
            found.append(statistics)
        return np.concatenate(found), failures

    def _together(self, ensemble: Ensemble, group: Sequence[Tables], tested: float) -> Floats:
        """NaN where that does not settle it."""
        tester, problem = self._tester, ensemble.problem
        if (evaluate := ensemble.evaluator(group)) is None:
            return np.full(len(group), math.nan)
        start = np.tile(problem.start, (len(group), 1))
        free = ensemble.minima(problem, evaluate, start)
        start[:, tester.index] = tested
        held = ensemble.minima(problem.starting(start[0], [tester.index]), evaluate, start)
        rise = (held.value - free.value) / problem.loss.errordef
        rise = np.where(held.converged & (rise > -_TIE), np.maximum(rise, 0), math.nan)
        return np.where(free.converged, np.where(tester.is_zero(free.x[:, tester.index], tested), 0, rise), math.nan)

    def _alone(self, ensemble: Ensemble, tables: Tables, tested: float) -> tuple[float, bool]:
        problems: list[str] = []
        try:
            return self._tester.q(Fits(ensemble.problem_of(tables), problems), tested), bool(problems)
        except FitgraphError:
            return math.nan, True
