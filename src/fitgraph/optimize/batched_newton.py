"""Newton's method on many fits at once, such as toys, so that they share Python's overhead.

It handles the common case, a start near a well-behaved minimum, and leaves the rest to the full minimiser.
Each fit's path depends on that fit alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._scipy import lapack
from fitgraph._typing import Floats, Mask
from fitgraph.optimize.bounded import BoundedProblem

Rows = NDArray[np.int64]
# From some rows and a point for each, to the values, gradients and Hessians of all rows as last evaluated.
Evaluate = Callable[[Rows, Floats], tuple[Floats, Floats, Floats]]

# The distance to the minimum, in units of errordef, from which one more step is taken and not evaluated: 0.001 σ.
_TOLERANCE = 5e-7
_MAX_EVALUATIONS, _MAX_TRIALS = 100, 16

# How much of the information is mixed into a Hessian, until that is positive definite.
_SHARES = (0.0, 0.5, 0.9, 1.0)
_SINGULAR = 1e-10


class Minima(NamedTuple):
    """A row for each toy. The others mean nothing where it has not `converged`."""

    x: Floats
    value: Floats
    hessian: Floats
    converged: Mask


def minimise(
    problem: BoundedProblem,
    evaluate: Evaluate,
    start: Floats,
    information: Callable[[], Floats],
    rows: Rows | None = None,
    held: Mask | None = None,
) -> Minima:
    """Of these `rows`, or all. `information` gives a matrix that stands in for a Hessian that is not positive.

    `held` has a row for each start, of the variables that it holds besides the fixed ones.
    """
    floating = np.broadcast_to(~problem.fixed if held is None else ~(problem.fixed | held), start.shape)
    x, active = start.copy(), np.arange(len(start)) if rows is None else rows
    latest, gradient, hessian = evaluate(active, x[active])
    value, unit, lines = latest.copy(), problem.unit(0.0), _LineSearches(len(x))
    converged, shift, moved = np.zeros(len(x), bool), np.zeros_like(x), active[np.isfinite(value[active])]
    waiting, curvatures = active[:0], hessian.diagonal(axis1=1, axis2=2).copy()
    for _ in range(_MAX_EVALUATIONS):
        solver = _Solver(hessian, moved, information)
        shift[moved], gain = _steps(problem, x[moved], gradient[moved], floating[moved], solver)
        # A curvature that goes on changing belongs to a loss that levels off, which has no minimum.
        now = hessian.diagonal(axis1=1, axis2=2)[moved]
        gain[((abs(now - curvatures[moved]) > 0.3 * abs(now)) & floating[moved]).any(axis=1)] = np.inf
        curvatures[moved] = now
        done = moved[gain < _TOLERANCE * unit]
        x[done], converged[done] = np.clip(x[done] + shift[done], problem.lower, problem.upper), True
        value[done] -= gain[gain < _TOLERANCE * unit]
        moved = moved[~converged[moved] & np.isfinite(shift[moved]).all(axis=1)]
        lines.begin(moved, value[moved], _slopes(gradient[moved], shift[moved]))
        if not len(active := np.concatenate([waiting, moved])):
            break
        tried = problem.moved(x[active], shift[active] * lines.lengths[active, None])
        latest, gradient, hessian = evaluate(active, tried)
        better = latest[active] <= value[active] + 1e-7 * unit
        better = lines.accepted(active, better, latest[active], _slopes(gradient[active], shift[active]))
        moved, waiting = active[better], active[~better & (lines.trials[active] < _MAX_TRIALS)]
        x[moved], value[moved] = tried[better], latest[moved]
    return Minima(x, value, hessian, converged)


def _slopes(gradient: Floats, shift: Floats) -> Floats:
    return np.where(shift == 0, 0, gradient * shift).sum(axis=1)  # type: ignore[no-any-return]


class _LineSearches:
    """After a step that went too far, each closes in on the minimum along it.

    That may lie in a tight bend, as where a template is cut off at 0. Only within the bend does the Hessian show it.
    """

    def __init__(self, count: int) -> None:
        self.lengths, self.trials, self._first_slope = np.ones(count), np.zeros(count, int), np.zeros(count)
        # The length, the value and the slope, at the near and at the far end of each bracket.
        self._ends = np.zeros((count, 2, 3))

    def begin(self, rows: Rows, values: Floats, slopes: Floats) -> None:
        self.lengths[rows], self.trials[rows], self._first_slope[rows] = 1, 0, slopes
        self._ends[rows, 0] = np.column_stack([np.zeros(len(rows)), values, slopes])

    def accepted(self, rows: Rows, is_lower: Mask, values: Floats, slopes: Floats) -> Mask:
        """The others get their next lengths."""
        is_flat = abs(slopes) < 0.5 * abs(self._first_slope[rows])
        accepted = is_lower & (is_flat | (self.trials[rows] == 0) | (self.trials[rows] >= _MAX_TRIALS // 2))
        rows, is_far, found = rows[~accepted], ~(is_lower & (slopes < 0))[~accepted], (values, slopes)
        self._ends[rows, is_far * 1] = np.column_stack([self.lengths[rows], *(each[~accepted] for each in found)])
        (near, low, falling), (far, high, rising) = self._ends[rows].transpose(1, 2, 0)
        # Where the tangents at the two ends meet.
        share = (rising - (high - low) / (far - near)) / (rising - falling)
        self.lengths[rows] = near + (far - near) * np.where(np.isfinite(share), share.clip(0.1, 0.7), 1 / 3)
        self.trials[rows] += 1
        return accepted  # type: ignore[no-any-return]


class _Solver:
    """For the Hessians of some rows. `replaced` says which were not positive definite."""

    def __init__(self, hessians: Floats, rows: Rows, information: Callable[[], Floats]) -> None:
        self._matrices, self._information = [hessians[row] for row in rows.tolist()], information
        self.replaced = np.zeros(len(rows), bool)

    def steps(self, which: Rows, slopes: Floats, free: Mask, walls: Floats | None = None) -> Floats:
        """Of the free variables, once the others have moved by `walls`."""
        found, all_free = np.full_like(slopes, np.nan), [all(row) for row in free.tolist()]
        for place, row in enumerate(which.tolist()):
            held = None if all_free[place] else (~free[place]).nonzero()[0]
            for share in _SHARES:
                matrix, slope = self._matrices[row], slopes[place]
                if share:
                    self.replaced[row], matrix = True, (1 - share) * matrix + share * self._information()
                if held is not None:
                    matrix = matrix.copy()
                    if walls is not None:
                        moved = np.flatnonzero(walls[place])
                        slope = slope + walls[place, moved] @ matrix[moved]
                    # A number is a quicker index than an array.
                    for index in held.tolist() if len(held) < 4 else [held]:
                        matrix[index], matrix[:, index], matrix[index, index], slope[index] = 0, 0, 1, 0
                # The transpose is the same matrix, in the order that LAPACK wants.
                _, solution, failed = lapack.dposv(matrix.T, slope, True, held is not None)
                if not failed:
                    found[place] = solution
                    break
        return -found


def _steps(
    problem: BoundedProblem, x: Floats, gradient: Floats, floating: Mask, solver: _Solver
) -> tuple[Floats, Floats]:
    """Newton's steps within the bounds; and the distance to the minimum, which is infinite where there is none."""
    low, high = problem.lower - x, problem.upper - x
    free = problem.free_where(x, gradient) & floating
    gradient = np.where(free, gradient, 0)
    shift = solver.steps(np.arange(len(x)), gradient, free)
    gain = np.where(solver.replaced, np.inf, -0.5 * (shift * gradient).sum(axis=1))
    # A variable that would cross a bound is held there, and the others are solved again.
    for _ in range(4):
        outside = (shift < low) | (shift > high)
        if not len(rows := np.flatnonzero(outside.any(axis=1))):
            break
        free &= ~outside
        walls = np.where(free[rows], 0, np.clip(shift[rows], low[rows], high[rows]))
        shift[rows] = np.where(free[rows], solver.steps(rows, gradient[rows], free[rows], walls), walls)
    return shift, gain


def inverses(hessian: Floats, floating: Mask) -> Floats:
    """Of each matrix's block of floating parameters, among zeros. NaN where that is not clearly positive definite."""
    found, places = np.zeros_like(hessian), np.ix_(floating, floating)
    everything: Any = ... if floating.all() else places
    for matrix, inverse in zip(hessian, found, strict=True) if floating.any() else ():
        lower, failed = lapack.dpotrf(matrix[everything].T, True)
        lower = lapack.dtrtri(lower, True, overwrite_c=True)[0]
        inverse[everything] = np.nan if failed else lower.T @ lower
    sizes = (found.diagonal(axis1=1, axis2=2) * hessian.diagonal(axis1=1, axis2=2))[:, floating]
    found[~(sizes < 1 / _SINGULAR).all(axis=1)] = np.nan
    return found


def made_positive(matrix: Floats) -> Floats:
    """With any negative curvature turned over, as a start within a bend has it."""
    if not np.isfinite(matrix).all():
        return matrix
    scale = np.sqrt(np.where(matrix.diagonal() == 0, 1, abs(matrix.diagonal())))
    curvatures, directions = np.linalg.eigh(matrix / scale / scale[:, None])
    return (directions * abs(curvatures)) @ directions.T * scale * scale[:, None]  # type: ignore[no-any-return]
