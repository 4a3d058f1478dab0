"""Tests and limits from toys."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.inference.fit.conditional_fits import reported
from fitgraph.inference.hypothesis.asymptotic_calculator import AsymptoticCalculator
from fitgraph.inference.hypothesis.asymptotics import BAND, tail
from fitgraph.inference.hypothesis.calculator import Calculator, Limits, PValues
from fitgraph.inference.hypothesis.tester import Tester
from fitgraph.inference.hypothesis.toy_limits import Tested, toy_limits
from fitgraph.inference.hypothesis.toy_statistics import (
    Hypothesis,
    RatioFitter,
    binomial_error,
    share_from,
    too_few_toys,
    too_many_failed,
)
from fitgraph.inference.toys.ensemble import checked_count, checked_seed, fingerprint
from fitgraph.parallel.campaign import Campaign, Running


def sigmas_of(p_value: float) -> float:
    """A one-sided significance, which is 0 for no excess."""
    return math.inf if not p_value else -NormalDist().inv_cdf(p_value) if p_value < 0.5 else 0.0


class ToyCalculator:
    """Toys are drawn with the nuisance parameters as the data give them at the value that is drawn at."""

    def __init__(self, tester: Tester, count: int, seed: int, fitter: RatioFitter, campaign: Campaign) -> None:
        self._tester, self.count, self._seed, self._fitter, self._campaign = tester, count, seed, fitter, campaign
        self._made = self._failed = 0
        self._truths: dict[float, tuple[float, ...]] = {}

    @classmethod
    @contextlib.contextmanager
    def opened(cls, tester: Tester, count: Any, seed: Any, running: Running) -> Iterator[ToyCalculator]:
        count, seed = checked_count(count, "The number of toys"), checked_seed(seed, running.checkpoint)
        problem, settings = tester.observed.problem, [tester.statistic, tester.name, tester.alternative]
        fitter = RatioFitter(problem, tester.ratio, seed)
        with running.campaign(
            fitter.for_thread if running.executor else lambda: fitter,
            lambda: fingerprint(
                "test", seed, problem, problem.start, test=settings, minimum=round(tester.observed.best.value, 3)
            ),
        ) as campaign:
            yield cls(tester, count, seed, fitter, campaign)

    def statistics(self, tested: float, drawn_at: float) -> Floats:
        """Every tested value takes the same random numbers, so that p-values vary smoothly with it."""
        if drawn_at not in self._truths:
            self._truths[drawn_at] = tuple(self._tester.held(drawn_at).x.tolist())
        hypothesis = Hypothesis(self._truths[drawn_at], 1 if drawn_at == tested else 2)
        found = self._fitter.run(self._campaign, self.count, hypothesis, [tested])
        self._made, self._failed = self._made + self.count, self._failed + len(found.problems)
        return found.arrays["q"]

    def test(self, value: float, *, with_alternative: bool = True) -> PValues:
        tester, alternative, count = self._tester, self._tester.alternative, self.count
        null = self.statistics(value, value)
        with_alternative &= tester.lower <= alternative <= tester.upper or tester.statistic != "t"
        other = null if value == alternative else self.statistics(value, alternative) if with_alternative else None
        tester.check_finite(q := tester.q(tester.observed, value))
        p_value, clb, expected = share_from(null, q), math.nan, [math.nan] * len(BAND)
        if other is not None:
            clb = share_from(other, q)
            band = np.quantile(np.nan_to_num(other), [tail(sigmas) for sigmas in BAND], method="inverted_cdf")
            expected = [share_from(null, each) / (share_from(other, each) if tester.has_cls else 1) for each in band]
        if not p_value or (tester.has_cls and not clb):
            tester.problems.append(too_few_toys(count))
        cls, error = p_value, binomial_error(p_value, count)
        if tester.has_cls:
            cls = p_value / clb if clb else math.nan
            error = math.hypot(error, cls * binomial_error(clb, count)) / clb if clb else math.nan
        return PValues(cls, tuple(expected), p_value, clb, q, math.nan, error)

    def discovery(self) -> tuple[float, float, float]:
        test = self.test(0.0, with_alternative=False)
        return sigmas_of(test.p_value), test.p_value, test.error

    def limits(self, level: float, quantiles: Sequence[float]) -> Limits:
        tester = self._tester

        def tested(value: float) -> Tested:
            return Tested(self.statistics(value, value), self.statistics(value, 0.0), tester.q(tester.observed, value))

        return toy_limits(tester, tested, self.count, level, quantiles)

    def account(self) -> dict[str, Any]:
        problems = reported(self._tester.problems + too_many_failed(self._failed, self._made), stacklevel=4)
        return {"problems": problems, "failed_toys": self._failed, "seed": self._seed}


def calculator_for(
    tester: Tester, toys: Any, seed: Any, running: Running
) -> contextlib.AbstractContextManager[Calculator]:
    """With that many `toys` for each hypothesis, or for None the asymptotic formulae."""
    if toys is None:
        running.refuse_checkpoint()
        return contextlib.nullcontext(AsymptoticCalculator(tester))
    return ToyCalculator.opened(tester, toys, seed, running)
