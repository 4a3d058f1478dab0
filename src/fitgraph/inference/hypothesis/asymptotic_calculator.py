"""Tests and limits from the data and from Asimov data, with no toys."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError
from fitgraph.inference.fit.conditional_fits import reported
from fitgraph.inference.hypothesis import asymptotics
from fitgraph.inference.hypothesis.asymptotics import BAND, tail
from fitgraph.inference.hypothesis.calculator import Limits, PValues
from fitgraph.inference.hypothesis.tester import Tester

_RELATIVE_PRECISION = 1e-6
_MAX_ITERATIONS = 80


class AsymptoticCalculator:
    def __init__(self, tester: Tester) -> None:
        self._tester = tester

    def test(self, value: float) -> PValues:
        tester, statistic, bounded = self._tester, self._tester.statistic, self._tester.bounded
        tester.allow_for_bounds(value)
        if statistic == "t" and not tester.lower <= 0 <= tester.upper:
            q, q_asimov = tester.q(tester.observed, value), math.nan
        else:
            q, q_asimov = tester.both(value)
        tester.check_finite(q)
        p_value, clb = map(tail, asymptotics.significances(q, q_asimov, bounded=bounded))
        if statistic == "q0":
            cls, expected = p_value, [tail(math.sqrt(q_asimov) - sigmas) for sigmas in BAND]
        elif statistic == "t":
            p_value, clb = asymptotics.two_sided(q, q_asimov, bounded=bounded)
            cls, expected = p_value, [asymptotics.expected_two_sided(q_asimov, each, bounded=bounded) for each in BAND]
        else:
            cls = math.exp(asymptotics.log_cls(q, q_asimov, bounded=bounded))
            expected = [math.exp(asymptotics.log_expected_cls(q_asimov, sigmas)) for sigmas in BAND]
        return PValues(cls, tuple(expected), p_value, clb, q, q_asimov)

    def discovery(self) -> tuple[float, float, float]:
        self._tester.allow_for_bounds(0.0)
        self._tester.check_finite(z := math.sqrt(self._tester.q(self._tester.observed, 0.0)))
        return z, tail(z), 0.0

    def limits(self, level: float, quantiles: Sequence[float]) -> Limits:
        tester, normal = self._tester, NormalDist()
        tester.allow_for_bounds(0.0)

        def observed_excess(value: float) -> float:
            return math.sqrt(max(0, -asymptotics.log_cls(*tester.both(value), bounded=tester.bounded)))

        def asimov_root(value: float) -> float:
            return math.sqrt(tester.q(tester.asimov, value))

        # Each expected limit is where the Asimov statistic reaches a known height.
        per_sigma, expected = tester.rough_error(tester.asimov), []
        no_expected = f"upper limit on '{tester.name}' to be expected (quantiles=[] asks for none): data with no signal"
        for quantile in quantiles:
            height = normal.inv_cdf(quantile) - normal.inv_cdf((1 - level) * quantile)
            expected.append(find_root(asimov_root, height, height * per_sigma, no_expected))
            per_sigma = expected[-1] / height
        guess = float(tester.observed.best.x[tester.index].clip(0) + 2 * per_sigma)
        no_observed = f"upper limit on '{tester.name}': the data"
        values = [find_root(observed_excess, math.sqrt(-math.log(1 - level)), guess, no_observed), *expected]
        return Limits(values, [0.0] * len(values), functools.partial(_curve, tester, quantiles))

    def account(self) -> dict[str, Any]:
        return {"problems": reported(self._tester.problems, stacklevel=4)}


def _curve(tester: Tester, quantiles: Sequence[float], points: Sequence[float]) -> Floats:
    rows, sigmas = [], list(map(NormalDist().inv_cdf, quantiles))
    for q, q_asimov in (tester.both(float(x)) for x in points):
        expected = [asymptotics.log_expected_cls(q_asimov, each) for each in sigmas]
        rows.append([asymptotics.log_cls(q, q_asimov, bounded=tester.bounded), *expected])
    return np.exp(np.reshape(rows, (len(rows), 1 + len(sigmas))))  # type: ignore[no-any-return]


def find_root(function: Callable[[float], float], height: float, guess: float, lacking: str) -> float:
    """Where a function that rises from 0 at 0, about linearly, reaches a height: by secants, kept in a bracket."""
    low, high, last, x = 0.0, math.inf, (0.0, 0.0), guess
    for _ in range(_MAX_ITERATIONS):
        y = function(x)
        low, high = (x, high) if y < height else (low, x)
        following = x + (height - y) * (x - last[0]) / (y - last[1]) if y != last[1] and y < math.inf else math.nan
        if abs(following - x) < _RELATIVE_PRECISION * x and abs(y - height) < 1e-3:
            return following
        if high - low < _RELATIVE_PRECISION * low:
            return (low + high) / 2
        if not low < following < min(high, 10 * x):
            following = (low + high) / 2 if high < math.inf else 4 * x
        last, x = (x, y) if y < math.inf else last, following
        if x > 1e12 * guess:
            break
    raise FitgraphError(f"There is no {lacking} do not exclude even {low:.3g}.")
