"""Tests of a parameter of interest, whose value 0 means no signal."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Outcome
from fitgraph.inference.hypothesis.tester import Tester
from fitgraph.inference.hypothesis.toy_calculator import calculator_for
from fitgraph.likelihood.histfactory.terms import with_other_data
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import complete, number
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Progress, Running


@dataclass(frozen=True, eq=False, kw_only=True)
class HypoTest(Outcome):
    """`expected` is the band from -2 to +2 σ, rising. `q` is the observed statistic.

    `p_value` is CLs+b. With the statistics q0 and t, which have no CLs, `cls` and `expected` are p-values too.
    From toys, `q_asimov` is NaN, `failed_toys` counts those whose fits are not valid, and `seed` repeats them.
    `error` is the Monte Carlo error of `cls`.
    """

    cls: float
    expected: tuple[float, ...]
    p_value: float
    clb: float
    statistic: str
    q: float
    q_asimov: float
    error: float = 0.0
    failed_toys: int = 0
    seed: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Significance(Outcome):
    """`z` standard deviations, and the one-sided `p_value`. `failed_toys` and `seed` are as for a hypothesis test.

    `error` is the Monte Carlo error of `p_value`.
    """

    z: float
    p_value: float
    error: float = 0.0
    failed_toys: int = 0
    seed: int | None = None


def hypotest(
    loss: Loss,
    poi: Any,
    value: float = 1.0,
    *,
    statistic: str = "qtilde",
    toys: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> HypoTest:
    """Test `poi` = `value` with the asymptotic formulae, or that many `toys` for each hypothesis, drawn from `seed`.

    `statistic` is "qtilde", "q", "t" or "q0". q0 tests 0, and its
    expected band is for a signal of `value`, or of 1 if that is 0. `executor`, `checkpoint` and `progress` are
    as for `toys`.
    """
    value = number(value, "The tested value")
    if math.isinf(value) or (value < 0 and statistic != "t"):
        raise InputError(f"The tested value must be finite, and for a one-sided test not negative. Got {value:g}.")
    value, alternative = (0.0, value or 1.0) if statistic == "q0" else (value, 0.0)
    running, tester = (
        Running(executor, checkpoint, progress),
        Tester(loss, poi, statistic, options, alternative=alternative),
    )
    if statistic == "t" and not tester.lower <= value <= tester.upper:
        raise InputError(
            f"The tested value {value:g} is outside the bounds of '{tester.name}', "
            f"[{tester.lower:g}, {tester.upper:g}]."
        )
    with calculator_for(tester, toys, options.get("seed"), running) as calculator:
        return HypoTest(**calculator.test(value)._asdict(), statistic=statistic, **calculator.account())


def significance(
    loss: Loss,
    poi: Any,
    *,
    toys: int | None = None,
    executor: Any = None,
    search: Mapping[Any, Any] | None = None,
    method: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> Significance:
    """The one-sided significance of `poi` above 0: as √q0, or from that many `toys`, drawn from `seed`.

    Args:
        search: For one or two parameters that only the signal has, the range `(low, high)` to scan, or a list of
            three or more points. The result is then a `Search`, whose `z` and `p_value` are global. It takes toys,
            by default 1,000.
        method: With `search`, "toys" counts the toys with as large an excess, and "upcrossings" extrapolates from
            their smaller ones. By default they are counted if at least ten have one.
        executor, checkpoint, progress: As for `toys`.

    Example:
        found = fg.significance(nll, "ns", search={"mass": (110, 150)}, toys=2000, seed=1)
        found.z, found.local_z, found.best["mass"]
    """
    running = Running(executor, checkpoint, progress)
    if search is not None:
        from fitgraph.inference.hypothesis.search import searched

        return searched(loss, poi, search, toys, method, running, options)
    if method is not None:
        raise InputError("method= chooses how a search finds its global p-value. Add search=.")
    with calculator_for(Tester(loss, poi, "q0", options), toys, options.get("seed"), running) as calculator:
        z, p_value, error = calculator.discovery()
        return Significance(z=z, p_value=p_value, error=error, **calculator.account())


def asimov(loss: Loss, values: Mapping[Any, float] | None = None) -> Loss:
    """The loss with its data, auxiliary data included, replaced by what the model expects at `values`."""
    Problem.of(loss).loss._require_model()
    return with_other_data(loss._up_to_date(), complete(loss.parameters, values), lambda each, at: each._asimov(at))
