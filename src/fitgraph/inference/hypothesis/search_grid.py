"""The points of a search: close enough that an excess cannot hide between them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.toys.ensemble import Ensemble
from fitgraph.model.data.columns import finite_floats
from fitgraph.model.variables import by_name
from fitgraph.optimize.problem import Problem

_PILOTS = 48
# The arc cosine of the correlation between the signal estimates at neighbouring points. For a Gaussian peak this is a
# step of 0.7 σ. Beyond the second angle the correlation is too weak to tell the distance.
_ANGLE, _UNRELATED = 0.5, 1.1
_MAX_ROUNDS, _MAX_POINTS = 10, 20_000


class Axis(NamedTuple):
    """A range has its two ends as `points` until it is filled. Otherwise they are all that is tested."""

    position: int
    points: Floats
    is_range: bool


def checked_axes(problem: Problem, poi: int, search: Mapping[Any, Any]) -> list[Axis]:
    given, axes = by_name(search, "{'mass': (110, 150)}"), []
    if len(given) not in (1, 2):
        raise InputError(f"A search scans one parameter or two, not {len(given)}.")
    for name, listed in given.items():
        if (index := problem.index(name)) == poi or index in problem.switching:
            raise InputError(f"A search scans a parameter of the signal's shape, such as its mass, and not '{name}'.")
        points = finite_floats(np.atleast_1d(listed), f"The search range of '{name}'")
        if len(points) < 2 or not (np.diff(points) > 0).all():
            raise InputError(
                f"The search in '{name}' takes (low, high) or a list of rising points, not {listed!r:.60}."
            )
        if points[0] < (lower := problem.lower[index]) or points[-1] > problem.upper[index]:
            raise InputError(
                f"The search in '{name}', from {points[0]:g} to {points[-1]:g}, reaches outside its bounds, "
                f"[{lower:g}, {problem.upper[index]:g}]. Narrow the search, or widen the bounds."
            )
        axes.append(Axis(index, points, len(points) == 2))
    _check_size(math.prod(len(each.points) for each in axes))
    return axes


def _check_size(count: int) -> None:
    if count > _MAX_POINTS:
        raise InputError(f"The search would need over {_MAX_POINTS:,} points. Narrow its range, or list fewer points.")


def filled(ensemble: Ensemble, poi: int, axes: Sequence[Axis]) -> list[Axis]:
    """`ensemble` has toys with no signal."""
    problem, pilots = ensemble.problem, ensemble.pilots(_PILOTS)
    others = ~problem.fixed & (np.arange(len(problem.start)) != poi)
    objectives = [ensemble.problem_of(each).objective for each in pilots]

    @functools.cache
    def scores(place: tuple[float, ...]) -> Floats:
        """Each pilot's slope in the signal, less what the other parameters take up."""
        x = problem.start.copy()
        x[[each.position for each in axes]] = place
        gradients, hessian = [], np.zeros((len(x), len(x)))
        for objective in objectives:
            _, gradient, own = objective.hessian(x)
            gradients.append(gradient)
            hessian += own
        shares = np.linalg.lstsq(np.nan_to_num(hessian[np.ix_(others, others)]), np.nan_to_num(hessian[others, poi]))[0]
        return np.array(gradients)[:, poi] - np.array(gradients)[:, others] @ shares  # type: ignore[no-any-return]

    def widest_angle(number: int, low: float, high: float) -> float:
        """Along one axis, at the ends and the middle of the other."""
        across = [[np.quantile(each.points, share) for each in axes] for share in (0, 0.5, 1)]
        ends = (((*at[:number], end, *at[number + 1 :]) for end in (low, high)) for at in across)
        with np.errstate(all="ignore"):
            correlations = [np.corrcoef(list(map(scores, pair)))[0, 1] for pair in ends]
        return float(np.arccos(np.clip(np.nan_to_num(correlations, nan=1), -1, 1)).max())

    found = [
        each._replace(points=_points(each.points, 16 // len(axes), functools.partial(widest_angle, number)))
        if each.is_range
        else each
        for number, each in enumerate(axes)
    ]
    _check_size(math.prod(len(each.points) for each in found))
    return found


def _points(ends: Floats, steps: int, angle: Callable[[float, float], float]) -> Floats:
    """Halves each step until its ends are related, and then spreads the points evenly in the angle."""
    coarse, angles = np.linspace(ends[0], ends[1], steps + 1), np.empty(0)
    for rounds in range(_MAX_ROUNDS + 1):
        angles = np.array(list(map(angle, coarse[:-1].tolist(), coarse[1:].tolist())))
        if rounds == _MAX_ROUNDS or not (is_wide := angles > _UNRELATED).any():
            break
        coarse = np.union1d(coarse, ((coarse[:-1] + coarse[1:]) / 2)[is_wide])
        _check_size(len(coarse))
    # Where the signal hardly changes, the first steps are still kept.
    distance = np.append(0, np.cumsum(np.maximum(angles, _ANGLE * steps * np.diff(coarse) / np.ptp(ends))))
    return np.interp(np.linspace(0, distance[-1], math.ceil(distance[-1] / _ANGLE - 1e-6) + 1), distance, coarse)
