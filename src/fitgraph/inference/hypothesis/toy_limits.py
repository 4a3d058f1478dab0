"""Where CLs from toys crosses a level, and the Monte Carlo error of that.

Between tested values, CLs is interpolated as the two-sided significance that it stands for, which is nearly straight.
"""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, FitgraphWarning, InputError
from fitgraph.inference.hypothesis.asymptotic_calculator import find_root
from fitgraph.inference.hypothesis.calculator import Limits
from fitgraph.inference.hypothesis.tester import Tester
from fitgraph.inference.hypothesis.toy_statistics import TIE

_RESAMPLINGS = 200
_MAX_POINTS_PER_LIMIT = 12
# The most and the least factor by which a value lies beyond those tested so far.
_LONGEST_STEP, _SHORTEST_STEP = 3.0, 1.1
# How many toys with signal must be expected beyond the statistic at a limit.
_MIN_IN_TAIL = 1


class Tested(NamedTuple):
    """The statistics at one value: of the toys with that signal, of those with none, and of the data."""

    signal: Floats
    background: Floats
    q: float


def check_enough(toys: int, level: float, what: str) -> None:
    if toys * (1 - level) < 10 - 1e-9:
        raise InputError(f"{what} at the level {level:g} needs at least {math.ceil(10 / (1 - level) - 1e-9):,} toys.")


class _Point:
    """Gives CLs at one value, observed and for each quantile, with each toy counted any number of times."""

    def __init__(self, tested: Tested, quantiles: Sequence[float]) -> None:
        # A toy with no statistic errs towards a larger CLs.
        samples = np.nan_to_num(tested.signal, nan=math.inf, posinf=math.inf), np.nan_to_num(tested.background)
        self._orders = [np.argsort(-each, kind="stable") for each in samples]
        self._negated = [-each[order] for each, order in zip(samples, self._orders, strict=True)]
        self._q, self._quantiles = tested.q, np.array(quantiles)
        self.tails = self.tails_for([np.ones(len(each)) for each in samples])

    def tails_for(self, copies: Sequence[Floats]) -> Floats:
        """Rows for the toys with signal and without, of how many are at least as extreme."""
        running = [np.append(0, np.cumsum(each[order])) for each, order in zip(copies, self._orders, strict=True)]
        places = running[1][1:].searchsorted(self._quantiles * running[1][-1])
        cuts = np.append(-self._q, self._negated[1][places]) + TIE
        return np.array([n[q.searchsorted(cuts, "right")] for n, q in zip(running, self._negated, strict=True)])


def _sigmas(tails: Floats, level: float) -> Floats:
    """An empty tail stands for half a toy. With both empty, the data are beyond every toy and nothing is known."""
    from scipy.special import ndtri

    signal, background = tails
    cls = np.where(
        signal > 0, signal / np.maximum(background, 0.5), np.minimum(0.5 / np.maximum(background, 1), (1 - level) / 2)
    )
    return -ndtri(np.minimum(cls, 1) / 2)  # type: ignore[no-any-return]


def _crossing(values: Floats, sigmas: Floats, height: float) -> float:
    """Beyond the highest value that is not excluded. At 0, CLs is 1."""
    x, y = np.append(0, values), np.append(0, sigmas)
    low = int(np.flatnonzero(y < height)[-1])
    if low + 1 == len(x):
        return float(x[-1] * height / y[-1]) if y[-1] > 0 else math.inf
    return float(x[low] + (x[low + 1] - x[low]) * (height - y[low]) / (y[low + 1] - y[low]))


def _next_value(values: Floats, crossing: float, precision: float) -> float | None:
    """None once the crossing lies so close between tested values that interpolation adds little to `precision`."""
    below, above = values[values <= crossing], values[values >= crossing]
    if not len(above):
        return float(np.clip(crossing * 1.05, _SHORTEST_STEP * below[-1], _LONGEST_STEP * below[-1]))
    if not len(below):
        return float(np.clip(crossing / 1.05, above[0] / _LONGEST_STEP, above[0] / _SHORTEST_STEP))
    # The square root, which few events give, is the most that the curve bends.
    return crossing if (crossing - below[-1]) * (above[0] - crossing) / (4 * crossing**2) > precision / 5 else None


def _guess(tester: Tester, height: float) -> float:
    """Where the data's own statistic reaches that height, which needs no Asimov data."""
    best = float(tester.observed.best.x[tester.index].clip(0))

    def root(value: float) -> float:
        return math.sqrt(tester.q(tester.observed, best + value))

    lacking = f"upper limit on '{tester.name}': the data"
    return best + find_root(root, height, height * tester.rough_error(tester.observed), lacking)


def toy_limits(
    tester: Tester, test: Callable[[float], Tested], toys: int, level: float, quantiles: Sequence[float]
) -> Limits:
    check_enough(toys, level, "A limit")
    height, points = -NormalDist().inv_cdf((1 - level) / 2), dict[float, _Point]()

    def add(value: float) -> bool:
        """Rounded, so that a resumed run comes to the same values."""
        if (value := float(f"{value:.3g}")) in points:
            return False
        points[value] = _Point(test(value), quantiles)
        return True

    def curves() -> tuple[Floats, Floats]:
        return np.array(sorted(points)), np.array([_sigmas(points[each].tails, level) for each in sorted(points)])

    add(_guess(tester, height))
    is_known = [True, *(toys * each * (1 - level) >= _MIN_IN_TAIL for each in quantiles)]
    for column in np.flatnonzero(is_known):
        for _ in range(_MAX_POINTS_PER_LIMIT):
            values, sigmas = curves()
            crossing = _crossing(values, sigmas[:, column], height)
            in_tail = points[values[abs(values - min(crossing, values[-1])).argmin()]].tails[1, column] * (1 - level)
            following = _next_value(values, crossing, 0.15 / math.sqrt(max(in_tail, 1)))
            if following is None or not add(following):
                break
        else:
            if in_tail < 2 * _MIN_IN_TAIL:
                raise InputError(_too_far_below(in_tail / (toys * (1 - level)), toys))
            raise FitgraphError(
                f"The toys find no upper limit on '{tester.name}' from {values[0]:.3g} to {values[-1]:.3g}."
            )
    values, sigmas = curves()
    limits = np.array([_crossing(values, each, height) for each in sigmas.T])
    errors = _errors(values, [points[each] for each in values.tolist()], toys, level, height)
    clb = np.interp(limits[0], values, [points[each].tails[1, 0] / toys for each in values.tolist()])
    if toys * clb * (1 - level) < 2 * _MIN_IN_TAIL:
        tester.problems.append(_too_far_below(clb, toys))
    if not all(is_known):
        needed = math.ceil(_MIN_IN_TAIL / (min(quantiles) * (1 - level)))
        message = f"The expected limit at the quantile {min(quantiles):.3g} needs {needed:,} toys, and is left as NaN."
        warnings.warn(message, FitgraphWarning, stacklevel=4)
    limits, errors, sigmas = (np.where(is_known, each, math.nan) for each in (limits, errors, sigmas))
    return Limits(limits.tolist(), errors.tolist(), functools.partial(_curve, values, sigmas), tuple(values.tolist()))


def _too_far_below(clb: float, toys: int) -> str:
    return (
        f"The data lie so far below the background (CLb = {clb:.2g}) that {toys:,} toys cannot tell CLs near the "
        "limit. Use more."
    )


def _errors(values: Floats, points: Sequence[_Point], toys: int, level: float, height: float) -> Floats:
    """By the bootstrap. A toy counts alike at every value, since it takes the same random numbers at each."""
    generator, limits = np.random.default_rng(0), []
    for _ in range(_RESAMPLINGS):
        copies = [np.bincount(generator.integers(toys, size=toys), minlength=toys).astype(float) for _ in range(2)]
        sigmas = np.array([_sigmas(point.tails_for(copies), level) for point in points])
        limits.append([min(_crossing(values, each, height), _LONGEST_STEP * values[-1]) for each in sigmas.T])
    return np.std(limits, axis=0, ddof=1)  # type: ignore[no-any-return]


def _curve(values: Floats, sigmas: Floats, points: Sequence[float]) -> Floats:
    from scipy.special import ndtr

    columns = [np.interp(points, np.append(0, values), np.append(0, each), math.nan, math.nan) for each in sigmas.T]
    return 2 * ndtr(-np.transpose(columns))  # type: ignore[no-any-return]
