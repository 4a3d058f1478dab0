"""Profile scans in one and two parameters."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitgraph import display
from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import FitOptions, Fits, Outcome, problem_for, reported
from fitgraph.inference.fit.refits import refits
from fitgraph.inference.hypothesis.calibration import calibration
from fitgraph.inference.toys.ensemble import checked_seed
from fitgraph.likelihood.loss import Loss
from fitgraph.model.data.columns import finite_floats
from fitgraph.optimize.problem import Problem
from fitgraph.parallel.campaign import Progress, Running

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(Outcome):
    """With two parameters, `points` is a pair of arrays, and `twice_delta_nll[i, j]` is at their i-th and j-th.

    It is infinite where the likelihood is zero or undefined. `best` holds the free fit's values. `uncalibrated` is
    the rise before toys, drawn from `seed`, corrected it.
    """

    names: tuple[str, ...]
    points: Any
    twice_delta_nll: Floats
    best: dict[str, float]
    blind: tuple[str, ...] = ()
    uncalibrated: Floats
    seed: int | None = None

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """Draw the profile, or its contours in two parameters; and save that if `path` is given."""
        return display.plot_scan(self, path, **options)


def scan(
    loss: Loss,
    poi: Any,
    points: Any,
    *,
    executor: Any = None,
    toys: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
    **options: Unpack[FitOptions],
) -> Scan:
    """The loss minimised over the other parameters: for one `poi` at `points`, or for a pair on a grid `(xs, ys)`.

    Args:
        toys: How many calibrate the rise, so that it can be read as a χ². A weighted fit needs them.
        executor, checkpoint, progress: As for `toys`. The executor also shares out the points.

    Example:
        fg.scan(weighted_nll, "lifetime", np.linspace(1.4, 1.6, 21), toys=2000, seed=1).plot("scan.png")
    """
    running = Running(executor, checkpoint, progress)
    if toys is None:
        running.refuse_checkpoint()
    several = isinstance(poi, list | tuple)
    pois = list(poi) if several else [poi]
    given = list(points) if several and np.iterable(points) else [points]
    problem, indices = problem_for(loss, pois, options, takes_weights=toys is not None)
    if len(set(indices)) != len(indices) or len(indices) not in (1, 2) or len(given) != len(indices):
        raise InputError("A scan takes one parameter and its points, or two different ones and a pair (xs, ys).")
    axes = [_checked_points(problem, index, values) for index, values in zip(indices, given, strict=True)]
    problems: list[str] = []
    fits = Fits(problem, problems)
    fits.check_samples(indices)
    minima = np.full([len(axis) for axis in axes], np.inf)
    places = _outwards([axis - fits.best.x[index] for index, axis in zip(indices, axes, strict=True)])
    targets = [{index: axis[i] for index, axis, i in zip(indices, axes, place, strict=True)} for place in places]
    for place, point in zip(places, refits(fits, targets, executor), strict=True):
        minima[place] = point.value if point else np.inf
    rise, seed = np.maximum(minima - fits.best.value, 0) / problem.unit(fits.best.value), None
    calibrated = rise
    if toys is not None:
        seed = checked_seed(options.get("seed"), checkpoint)
        calibrated = calibration(fits, indices, toys, seed, running)(rise)
    return Scan(
        names=tuple(loss.names[index] for index in indices),
        points=tuple(axes) if several else axes[0],
        twice_delta_nll=calibrated,
        uncalibrated=rise,
        seed=seed,
        best=problem.named(fits.best.x),
        blind=tuple(each.name for each in loss._blindings),
        problems=reported(problems),
    )


def _checked_points(problem: Problem, index: int, given: Any) -> Floats:
    name, lower, upper = problem.loss.names[index], problem.lower[index], problem.upper[index]
    if np.isscalar(given):
        raise InputError(f"A scan of '{name}' needs a list of points, such as np.linspace(0, 1, 20), not {given!r}.")
    points = finite_floats(given, f"The list of points for '{name}'").copy()
    if not len(points):
        raise InputError(f"The list of points for '{name}' is empty.")
    if (point := first_of(points[(points < lower) | (points > upper)])) is not None:
        raise InputError(f"The point {point:g} is outside the bounds of '{name}', [{lower:g}, {upper:g}]. Widen those.")
    return points


def _outwards(offsets: list[Floats]) -> list[tuple[int, ...]]:
    """Up from the minimum and then down from it, so that each fit starts from a neighbour."""
    if not offsets:
        return [()]
    order = sorted(range(len(offsets[0])), key=lambda i: (offsets[0][i] < 0, abs(offsets[0][i])))
    rest = _outwards(offsets[1:])
    return [(i, *others) for i in order for others in rest]
