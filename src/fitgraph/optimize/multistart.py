"""Looks for other minima, from seeded random starts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import has_converged
from fitgraph.optimize.problem import Problem

# Minima closer than this, in units of errordef as the Hessian predicts it, are one and the same.
_SAME = 1e-2


def minima(problem: Problem, first: Point, count: int, seed: Any, search: Callable[[Problem], Point]) -> list[Point]:
    """The distinct minima, lowest first."""
    found = [first] if _is_minimum(problem, first) else []
    for x in _starts(problem, first, count, np.random.default_rng(seed)):
        # Halfway back towards the first minimum, until the loss is finite.
        candidates = (first.x + (x - first.x) / 2**halvings for halvings in range(6))
        start = next((each for each in candidates if problem.is_finite(problem.at(each))), None)
        if start is None:
            continue
        point = search(problem.starting(start))
        if _is_minimum(problem, point) and not any(_are_same(problem, point, other) for other in found):
            found.append(point)
    return sorted(found, key=lambda point: point.value)


def _is_minimum(problem: Problem, point: Point) -> bool:
    """Not one that is low only because a density or rate has gone negative."""
    return has_converged(problem, point) and not problem.loss._problems(problem.named(point.x))


def _are_same(problem: Problem, a: Point, b: Point) -> bool:
    moved = np.flatnonzero(a.x != b.x)
    shift, unit = (a.x - b.x)[moved], problem.unit(a.value)
    is_large = not isinstance(b.hessian, np.ndarray)
    apart = float(shift @ ((b.hessian @ (a.x - b.x))[moved] if is_large else b.hessian[np.ix_(moved, moved)] @ shift))
    return abs(a.value - b.value) < 1e-5 * unit and abs(apart) < _SAME * unit


def _starts(problem: Problem, first: Point, count: int, generator: np.random.Generator) -> Iterator[Floats]:
    """Constrained parameters are drawn from their constraints, in pairs that mirror each other.

    The others are drawn around the first minimum, and in every other pair from anywhere between their bounds.
    """
    auxiliaries, lower, upper = problem.loss._auxiliaries(), problem.lower, problem.upper
    constrained = np.array([name in auxiliaries for name in problem.loss.names], bool)
    centres, widths = first.x.copy(), np.maximum(abs(first.x), abs(problem.start))
    widths = np.minimum(np.where(widths > 0, widths, 1), (upper - lower) / 4)
    centres[constrained], widths[constrained] = np.reshape(
        [auxiliaries[n] for n in problem.loss.names if n in auxiliaries], (-1, 2)
    ).T
    boxed = ~constrained & np.isfinite(upper - lower)
    shift = np.zeros(len(centres))
    for number in range(count):
        shift = -shift if number % 2 else generator.normal(size=len(centres))
        x = centres + widths * shift
        if number % 4 >= 2 or not constrained.any():
            x[boxed] = generator.uniform(lower[boxed], upper[boxed])
        x = np.where(x < lower, (lower + first.x) / 2, np.where(x > upper, (upper + first.x) / 2, x))
        yield np.where(problem.fixed, first.x, x)
