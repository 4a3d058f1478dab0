"""Discrete profiling: the lowest minimum over the choices of envelopes, and the errors that they give together.

Few combinations are all tried. Of many, each envelope's choice is changed in turn. Those fits then tell how each
choice fares as a parameter moves, and so which changes would pay only together.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.optimize import trust_region
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import has_converged, inverse_on
from fitgraph.optimize.problem import Problem

Choice = tuple[float, ...]
_MAX_COMBINATIONS = 16
_MAX_PREDICTED = 4
# In units of errordef: a gain that is mere rounding, and a rise beyond which a choice no longer matters.
_TIE, _FAR = 1e-6, 16.0


class Alternative(NamedTuple):
    """The minimum of another choice, with the errors that its curvature gives. For toys each has a row for each toy.

    Alternatives in one `group` exclude each other.
    """

    group: int
    x: Floats
    # Above the lowest minimum, in units of errordef.
    rise: Floats
    errors: Floats


def combinations(problem: Problem) -> list[Choice] | None:
    """None if there are too many to try all."""
    values = [_values_of(problem, index) for index in problem.switching]
    return list(itertools.product(*values)) if math.prod(map(len, values)) <= _MAX_COMBINATIONS else None


def _values_of(problem: Problem, index: int) -> list[float]:
    return np.arange(problem.lower[index], problem.upper[index] + 1).tolist()


def minimise(problem: Problem, start: Point, *, for_errors: bool = True) -> Point:
    """As the trust region's, and over the envelopes too."""
    smooth = functools.partial(trust_region.minimise, for_errors=for_errors)
    return lowest(problem, smooth(problem, start), smooth)


def lowest(problem: Problem, point: Point, minimise: Callable[[Problem, Point], Point]) -> Point:
    """`point` is the minimum for one choice."""
    if not problem.switching:
        return point
    search = _Search(problem, point, minimise)
    if (every := combinations(problem)) is not None:
        for choice in every:
            search.visit(choice)
        return search.result([(0, choice) for choice in every])
    before = None
    while search.best != before:
        before = search.best
        for place, value in search.changes():
            search.visit(_changed(search.best, {place: value}))
        for choice in search.predicted() if search.best == before else ():
            search.visit(choice)
    return search.result(search.neighbours())


def _changed(choice: Choice, changes: dict[int, float]) -> Choice:
    return tuple(changes.get(place, value) for place, value in enumerate(choice))


class _Search:
    def __init__(self, problem: Problem, first: Point, minimise: Callable[[Problem, Point], Point]) -> None:
        self._problem, self._minimise, self._indices = problem, minimise, list(problem.switching)
        self._unit, self.best = problem.unit(first.value), tuple(first.x[self._indices].tolist())
        # Each parameter as it was last fitted, which is where the next fit that uses it starts.
        self._latest = first.x.copy()
        self._found: dict[Choice, Point | None] = {self.best: first if self._is_sound(first) else None}
        self._point = first

    def changes(self) -> list[tuple[int, float]]:
        return [(place, value) for place, i in enumerate(self._indices) for value in _values_of(self._problem, i)]

    def neighbours(self) -> list[tuple[int, Choice]]:
        return [(place, _changed(self.best, {place: value})) for place, value in self.changes()]

    def visit(self, choice: Choice) -> None:
        if choice in self._found:
            return
        found = self._found[choice] = next(self._minima(choice), None)
        if found is None:
            return
        self._latest = np.where(self._problem.matching(found.x).fixed, self._latest, found.x)
        if self._found[self.best] is None or found.value < self._point.value - _TIE * self._unit:
            self.best, self._point = choice, found

    def _minima(self, choice: Choice) -> Iterator[Point]:
        problem = self._problem
        near = np.where(problem.matching(self._point.x).fixed, self._latest, self._point.x)
        for x in near, np.where(problem.held, near, np.clip(problem.loss._defaults[0], problem.lower, problem.upper)):
            x[self._indices] = choice
            own = problem.starting(x)
            if own.is_finite(start := own.at(x)) and self._is_sound(found := self._minimise(own, start)):
                yield found

    def _is_sound(self, point: Point) -> bool:
        problem = self._problem.matching(point.x)
        return has_converged(problem, point) and not problem.loss._problems(problem.named(point.x))

    def _errors(self, point: Point) -> Floats:
        """0 where there is none."""
        with np.errstate(all="ignore"):
            inverse = inverse_on(point, self._problem.matching(point.x).free_at(point))
        return np.zeros(len(point.x)) if inverse is None else np.sqrt(2 * self._unit * inverse.diagonal())

    def _alternatives(self, choices: Sequence[tuple[int, Choice]]) -> list[Alternative]:
        points = ((group, self._found[choice]) for group, choice in choices if choice != self.best)
        rises = ((group, each, (each.value - self._point.value) / self._unit) for group, each in points if each)
        return [Alternative(g, each.x, np.array(rise), self._errors(each)) for g, each, rise in rises if rise < _FAR]

    def predicted(self) -> list[Choice]:
        """The combinations that promise most, with any one parameter moved by up to 4 σ."""
        x, errors, others = self._point.x, self._errors(self._point), self._alternatives(self.neighbours())
        pulls = np.linspace(-4, 4, 33)[:, None]
        gains = [_gain(each, x, errors, pulls) for each in others]
        rises, found = _rise(others, gains, pulls), dict[Choice, None]()
        for flat in np.argsort(rises, axis=None)[: np.count_nonzero(rises < 0.5)].tolist():
            # The best of each group comes last.
            ranked = sorted(
                ((g.flat[flat], number) for number, g in enumerate(gains) if g.flat[flat] < 0), reverse=True
            )
            changes = {others[n].group: float(others[n].x[self._indices[others[n].group]]) for _, n in ranked}
            if (choice := _changed(self.best, changes)) not in self._found:
                found[choice] = None
            if len(found) == _MAX_PREDICTED:
                break
        return list(found)

    def result(self, choices: Sequence[tuple[int, Choice]]) -> Point:
        problem, point = self._problem, self._point
        # The loss does not depend on these, and so they may as well be at their own minima.
        x = np.where(problem.matching(point.x).unused, self._latest, point.x)  # type: ignore[arg-type]
        doubts = [
            f"The fit of the envelope's choice {self._described(choice)} failed, so that may be the lowest. Give its "
            "parameters other start values or bounds, or leave it out."
            for choice in dict.fromkeys(choice for _, choice in choices)
            if self._found[choice] is None and choice != self.best
        ]
        return point._replace(x=x, alternatives=tuple(self._alternatives(choices))).doubted(*doubts)

    def _described(self, choice: Choice) -> str:
        changed = (i for i in range(len(choice)) if choice[i] != self.best[i])
        return " and ".join(f"{self._problem.loss.names[self._indices[i]]} = {choice[i]:g}" for i in changed)


def _gain(other: Alternative, x: Floats, errors: Floats, pulls: Floats) -> Floats:
    """What an alternative's parabola lies below the lowest minimum's, with each parameter moved by these errors."""
    with np.errstate(all="ignore"):
        gain = other.rise[..., None] + ((x + pulls * errors - other.x) / other.errors) ** 2 - pulls**2
    return np.where((errors > 0) & (other.errors > 0), np.minimum(gain, 0), 0)


def _rise(others: Sequence[Alternative], gains: Sequence[Floats], pulls: Floats) -> Floats:
    """The envelope of the parabolas, in which the gains of different groups add up."""
    best: dict[int, Floats] = {}
    for other, gain in zip(others, gains, strict=True):
        best[other.group] = np.minimum(best.get(other.group, 0), gain)
    return sum(best.values(), pulls**2)


def widening(x: Floats, errors: Floats, others: Sequence[Alternative]) -> Floats:
    """For each parameter, half the width of the envelope where it has risen by errordef, over the curvature's error."""
    ends = []
    for side in -1, 1:
        end = np.ones_like(x)
        for other in others:
            with np.errstate(all="ignore"):
                own = (side * (other.x - x) + other.errors * np.sqrt(1 - other.rise[..., None])) / errors
            end = np.fmax(end, np.where((errors > 0) & (other.errors > 0), own, 1))
        if len({other.group for other in others}) > 1:
            pulls = end * np.linspace(1, 3, 401)[:, None]
            rises = _rise(others, [_gain(other, x, errors, side * pulls) for other in others], pulls)
            end = np.maximum(end, np.where(rises <= 1, pulls, 0).max(axis=0))
        ends.append(end)
    return (ends[0] + ends[1]) / 2
