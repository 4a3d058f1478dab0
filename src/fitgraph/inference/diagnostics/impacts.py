"""How the nuisance parameters are pulled, and what they do to the parameter of interest."""

from __future__ import annotations

import fnmatch
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from fitgraph import display
from fitgraph._iterables import first_of
from fitgraph.errors import FitgraphError, FitgraphWarning, InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Fits, Outcome, poi_index, reported
from fitgraph.inference.fit.fitting import fit, result_at
from fitgraph.inference.fit.refits import refits
from fitgraph.inference.fit.result import Result
from fitgraph.likelihood.loss import Loss
from fitgraph.optimize.convergence import listed
from fitgraph.optimize.problem import Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Pair = tuple[float, float]


class Pull(NamedTuple):
    """The shift from a constraint's centre, and the error after the fit, both in widths of that constraint."""

    value: float
    error: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking(Outcome):
    """`shifts` has the change in the parameter of interest with each other one held 1 σ (lower, higher).

    `impacts` has the larger of the two, positive if the parameters rise together, and `names` is in order of its
    size. `pulls` is NaN for a parameter with no constraint.
    """

    poi: str
    names: tuple[str, ...]
    impacts: dict[str, float] = field(repr=False)
    shifts: dict[str, tuple[float, float]] = field(repr=False)
    pulls: dict[str, float] = field(repr=False)
    result: Result = field(repr=False)

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the `top` largest impacts with their pulls; and save that if `path` is given."""
        return display.plot_ranking(self, path, **options)


def fitted(loss: Loss | Result, options: FitOptions) -> Result:
    if isinstance(loss, Result) and options:
        raise InputError(f"A result is already fitted, so {listed(options)} cannot apply. Give its loss instead.")
    return loss if isinstance(loss, Result) else fit(loss, **options)


def pulls(loss: Loss | Result, **options: Unpack[FitOptions]) -> dict[str, Pull]:
    """For each free parameter that has a constraint."""
    result = fitted(loss, options)
    reported(list(result.problems))
    return _pulls(result)


def _pulls(result: Result) -> dict[str, Pull]:
    return {
        name: Pull(*auxiliary.pull(result.values[name], result.errors[name]))
        for name, auxiliary in result.loss._auxiliaries().items()
        if name not in result.fixed
    }


def _with_errors(loss: Loss | Result, poi: Any, options: FitOptions) -> tuple[Result, int]:
    index = poi_index(loss.loss if isinstance(loss, Result) else Problem.of(loss).loss, poi)
    result = fitted(loss, options)
    if result.names[index] in result.fixed:
        raise InputError(f"The parameter of interest '{result.names[index]}' is fixed, so nothing has an impact on it.")
    if not result.valid:
        raise FitgraphError(f"Impacts need a valid fit. {result.problems[0]}")
    if result.names[index] in result.at_bound:
        message = f"'{result.names[index]}' is fitted on its bound, which hides impacts on it. Widen its bounds."
        warnings.warn(message, FitgraphWarning, stacklevel=3)
    return result, index


def rank(
    loss: Loss | Result,
    poi: Any,
    *,
    method: str = "refit",
    prefit: bool = False,
    around: str = "fit",
    executor: Any = None,
    **options: Unpack[FitOptions],
) -> Ranking:
    """Order the other parameters by their impact on `poi`: from two refits each, or from the "covariance" at once.

    Each is moved by its error, or with `prefit` by the width of its constraint if it has one. It is moved `around`
    its value in the "fit", or around the centre of its "constraint", which leaves out those that have none.
    An `executor` shares out the refits.
    """
    if method not in ("refit", "covariance"):
        raise InputError(f"There is no method {method!r}. The choices are 'refit' and 'covariance'.")
    if around not in ("fit", "constraint"):
        raise InputError(f"Parameters are moved around the 'fit' or their 'constraint', not around {around!r}.")
    result, index = _with_errors(loss, poi, options)
    problems: list[str] = []
    moves = _moves(result, index, prefit, around)
    shifts = _refitted(result, index, moves, problems, executor) if method == "refit" else _linear(result, index, moves)
    if isinstance(shifts, Result):
        return rank(shifts, poi, method=method, prefit=prefit, around=around, executor=executor)
    impacts = {name: _impact(*pair) for name, pair in shifts.items()}
    names, pulled = sorted(impacts, key=lambda name: -np.nan_to_num(abs(impacts[name]))), _pulls(result)
    return Ranking(
        poi=result.names[index],
        names=tuple(names),
        impacts={name: impacts[name] for name in names},
        shifts={name: shifts[name] for name in names},
        pulls={name: pulled[name].value if name in pulled else math.nan for name in names},
        result=result,
        problems=reported(problems),
    )


def _moves(result: Result, poi: int, prefit: bool, around: str) -> dict[int, Pair]:
    """The lower and the higher value that each ranked parameter is held at."""
    auxiliaries, moves = result.loss._auxiliaries(), {}
    for index, name in enumerate(result.names):
        if index == poi or result._problem.fixed[index] or (around == "constraint" and name not in auxiliaries):
            continue
        centre = auxiliaries[name].centre if around == "constraint" else result.values[name]
        ends = centre - result.errors[name], centre + result.errors[name]
        moves[index] = auxiliaries[name].one_sigma(centre) if prefit and name in auxiliaries else ends
    return moves


def _linear(result: Result, poi: int, moves: Mapping[int, Pair]) -> dict[str, Pair]:
    names, best, covariance, shifts = result.names, result._point.x, result.covariance, {}
    for index, ends in moves.items():
        down, up = (float(covariance[poi, index] / covariance[index, index] * (end - best[index])) for end in ends)
        shifts[names[index]] = down, up
    return shifts


def _refitted(
    result: Result, poi: int, moves: Mapping[int, Pair], problems: list[str], executor: Any
) -> dict[str, Pair] | Result:
    """Or else a lower minimum that a refit led to."""
    names, problem, best = result.names, result._problem, result._point
    fits, shifts = Fits(problem, problems, best), {}
    fits.check_samples([poi])
    targets = [{i: min(max(end, problem.lower[i]), problem.upper[i])} for i, ends in moves.items() for end in ends]
    found = refits(fits, targets, executor, are_near=True)
    for index, ends in moves.items():
        points = {end: next(found) for end in ends}
        if fits.best.value < best.value - 1e-4 * problem.unit(best.value):
            return result_at(problem, fits.best)
        for end in (end for end in ends if points[end] is None):
            problems.append(f"The likelihood is not finite with '{names[index]}' held at {end:.3g}.")
        down, up = (float(point.x[poi] - best.x[poi]) if (point := points[end]) else math.nan for end in ends)
        shifts[names[index]] = down, up
    return shifts


def _impact(down: float, up: float) -> float:
    """If one refit failed, the other stands for both."""
    if math.isnan(down) or math.isnan(up):
        return up if math.isnan(down) else -down
    return math.copysign(max(abs(down), abs(up)), up - down)


def grouped_impacts(
    loss: Loss | Result,
    poi: Any,
    groups: Mapping[str, Sequence[str] | str] | None = None,
    **options: Unpack[FitOptions],
) -> dict[str, float]:
    """How much each group adds in quadrature to the error of `poi`, from the covariance with and without it.

    A group lists names, or patterns such as "JES_*". "systematic" is every constrained parameter, "statistical"
    what is left without those, and "total" the whole error.
    """
    if groups is not None and not isinstance(groups, Mapping):
        raise InputError(f"The groups must be a mapping such as {{'jets': ['JES_*']}}, not {groups!r:.60}.")
    result, index = _with_errors(loss, poi, options)
    floating = {name: i for i, name in enumerate(result.names) if i != index and name not in result.fixed}
    correlation, total = result.correlation, result.errors[result.names[index]]

    def impact(names: Sequence[str]) -> float:
        held = [floating[name] for name in names if name in floating]
        shared = correlation[held, index]
        return total * math.sqrt(shared @ np.linalg.solve(correlation[np.ix_(held, held)], shared))

    found = {group: impact(_members(group, patterns, result.names)) for group, patterns in (groups or {}).items()}
    systematic = impact(list(result.loss._auxiliaries()))
    summary = {"systematic": systematic, "statistical": math.sqrt(max(total**2 - systematic**2, 0)), "total": total}
    if (group := first_of(found.keys() & summary.keys())) is not None:
        raise InputError(f"The name '{group}' is kept for the summary. Give the group another.")
    return found | summary


def _members(group: str, patterns: Sequence[str] | str, names: Sequence[str]) -> list[str]:
    """A modifier's name stands for all of its bins."""
    members = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        exact = [name for name in names if pattern in (name, name.partition("[")[0])]
        if not (matches := exact or [name for name in names if fnmatch.fnmatchcase(name, pattern)]):
            raise InputError(f"'{pattern}' in the group '{group}' matches no parameter.")
        members += matches
    return list(dict.fromkeys(members))
