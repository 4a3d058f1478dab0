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
_MAX_POINTS_PER_LIMIT, _MAX_GUESSES = 12, 4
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
        self._q, self._quantiles, self.median = tested.q, np.array(quantiles), float(np.median(samples[1]))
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


def _crossing(values: Floats, sigmas: Floats, height: float, origin: float) -> float:
    """Beyond the highest value that is not excluded. Up to `origin`, CLs is 1."""
    x, y = np.append(origin, values[values > origin]), np.append(0, sigmas[values > origin])
    low = int(np.flatnonzero(y < height)[-1])
    if low + 1 == len(x):
        return float(origin + (x[-1] - origin) * height / y[-1]) if y[-1] > 0 else math.inf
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


class _Search:
    """Places the tested values. Column 0 is the observed limit, and the others are those of the quantiles."""

    def __init__(
        self, tester: Tester, test: Callable[[float], Tested], level: float, quantiles: Sequence[float]
    ) -> None:
        self._tester, self._test, self._level, self._quantiles = tester, test, level, quantiles
        self.height, self.points = -NormalDist().inv_cdf((1 - level) / 2), dict[float, _Point]()
        # Distances are measured from here, since the limit on a large signal lies close above its estimate.
        self.origins = [float(tester.observed.best.x[tester.index].clip(0)), *[0.0] * len(quantiles)]

    def _add(self, distance: float, origin: float = 0.0) -> bool:
        """Rounded, so that a resumed run comes to the same values."""
        if (value := round(origin + distance, 2 - math.floor(math.log10(distance)))) in self.points:
            return False
        self.points[value] = _Point(self._test(value), self._quantiles)
        return True

    def curves(self) -> tuple[Floats, Floats]:
        values = sorted(self.points)
        return np.array(values), np.array([_sigmas(self.points[each].tails, self._level) for each in values])

    def _begin_observed(self) -> None:
        """Where the data's own statistic reaches the height, which needs no Asimov data."""
        tester, origin = self._tester, self.origins[0]

        def root(distance: float) -> float:
            return math.sqrt(tester.q(tester.observed, origin + distance))

        guess, lacking = self.height * tester.rough_error(tester.observed), f"upper limit on '{tester.name}': the data"
        self._add(find_root(root, self.height, guess, lacking), origin)

    def _begin_expected(self, quantile: float) -> None:
        """The median statistic of the toys with no signal stands for that of Asimov data."""
        height = NormalDist().inv_cdf(quantile) - NormalDist().inv_cdf((1 - self._level) * quantile)
        for _ in range(_MAX_GUESSES):
            roots = {value: math.sqrt(each.median) for value, each in self.points.items() if each.median > 0}
            value = min(roots, key=lambda each: abs(math.log(roots[each] / height)), default=None)
            if value is None or 2 / 3 < roots[value] / height < 1.5 or not self._add(value * height / roots[value]):
                return

    def in_tail(self, value: float, column: int) -> float:
        """How many toys with signal would be beyond the statistic, if the limit lay there."""
        nearest = min(self.points, key=lambda each: abs(each - min(value, max(self.points))))
        return float(self.points[nearest].tails[1, column] * (1 - self._level))

    def refine(self, column: int) -> tuple[bool, float]:
        """Whether the limit was found, and where it lies so far."""
        if column:
            self._begin_expected(self._quantiles[column - 1])
        else:
            self._begin_observed()
        origin = self.origins[column]
        for _ in range(_MAX_POINTS_PER_LIMIT):
            values, sigmas = self.curves()
            crossing = _crossing(values, sigmas[:, column], self.height, origin)
            precision = 0.15 / math.sqrt(max(self.in_tail(crossing, column), 1))
            following = _next_value(values[values > origin] - origin, crossing - origin, precision)
            if following is None or not self._add(following, origin):
                return True, crossing
        return False, crossing


def toy_limits(
    tester: Tester, test: Callable[[float], Tested], toys: int, level: float, quantiles: Sequence[float]
) -> Limits:
    check_enough(toys, level, "A limit")
    search = _Search(tester, test, level, quantiles)
    is_found, observed = search.refine(0)
    if (in_tail := search.in_tail(observed, 0)) < 2 * _MIN_IN_TAIL:
        problem = _too_far_below(in_tail / (toys * (1 - level)), toys)
        if not is_found:
            raise InputError(problem)
        tester.problems.append(problem)
    elif not is_found:
        raise FitgraphError(f"The toys find no upper limit on '{tester.name}' up to {max(search.points):.3g}.")
    is_known = [True]
    for column, quantile in enumerate(quantiles, 1):
        is_known.append(has_tail(toys, quantile, level) and search.refine(column)[0])
        if not is_known[-1]:
            needed = max(math.ceil(_MIN_IN_TAIL / (quantile * (1 - level))), toys + 1)
            message = (
                f"The expected limit at the quantile {quantile:.3g} needs {needed:,} toys or more, and is left as NaN."
            )
            warnings.warn(message, FitgraphWarning, stacklevel=4)
    values, sigmas = search.curves()
    limits = np.array(
        [_crossing(values, each, search.height, at) for each, at in zip(sigmas.T, search.origins, strict=True)]
    )
    limits, errors, sigmas = (
        np.where(is_known, each, math.nan) for each in (limits, _errors(search, toys, level), sigmas)
    )
    curve = functools.partial(_curve, values, sigmas, search.origins)
    return Limits(limits.tolist(), errors.tolist(), curve, tuple(values.tolist()))


def has_tail(toys: int, quantile: float, level: float) -> bool:
    """Whether that many can tell where the expected CLs crosses the level."""
    return toys * quantile * (1 - level) >= _MIN_IN_TAIL


def _too_far_below(clb: float, toys: int) -> str:
    return (
        f"The data lie so far below the background (CLb = {clb:.2g}) that {toys:,} toys cannot tell CLs near the "
        "limit. Use more."
    )


def _errors(search: _Search, toys: int, level: float) -> Floats:
    """By the bootstrap. A toy counts alike at every value, since it takes the same random numbers at each."""
    generator, limits, values = np.random.default_rng(0), [], np.array(sorted(search.points))
    for _ in range(_RESAMPLINGS):
        copies = [np.bincount(generator.integers(toys, size=toys), minlength=toys).astype(float) for _ in range(2)]
        sigmas = np.array([_sigmas(search.points[each].tails_for(copies), level) for each in values.tolist()])
        found = [_crossing(values, each, search.height, at) for each, at in zip(sigmas.T, search.origins, strict=True)]
        limits.append(np.minimum(found, _LONGEST_STEP * values[-1]))
    return np.std(limits, axis=0, ddof=1)  # type: ignore[no-any-return]


def _curve(values: Floats, sigmas: Floats, origins: Sequence[float], points: Sequence[float]) -> Floats:
    from scipy.special import ndtr

    columns = [
        np.interp(points, [0, at, *values[values > at]], [0, 0, *each[values > at]], math.nan, math.nan)
        for each, at in zip(sigmas.T, origins, strict=True)
    ]
    return 2 * ndtr(-np.transpose(columns))  # type: ignore[no-any-return]
