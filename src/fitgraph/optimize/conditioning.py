"""Minima whose Hessian is too ill-conditioned to invert, as that of a straight line against timestamps is.

Summing the Hessian over the events rounds its weakest directions away. A product with a vector along such a direction
cancels event by event instead, before the sum. So the Hessian is taken again in a basis that makes it the identity.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.linalg.cholesky import Factor
from fitgraph.optimize.bounded import BoundedProblem, Point

# Eigenvalues of a Hessian with a diagonal of ones: below the first it has too few digits, and below the second even
# its products have none, so that the data really do determine only a combination.
_WEAK, _DEGENERATE = 1e-10, 1e-26
_MAX_PARAMETERS, _MAX_STEPS = 200, 20


class Whitened(Factor):
    """Stands for the factor of a Hessian whose inverse is `root` times its transpose."""

    def __init__(self, matrix: Floats, root: Floats, chosen: NDArray[np.bool_]) -> None:
        self._matrix, self.root, self._chosen = matrix, root, chosen

    def unscaled_solve(self, vector: Floats) -> Floats:
        return self.root @ (vector @ self.root)

    def unscaled_inverse(self) -> Floats:
        return self.root @ self.root.T


def resolved(problem: BoundedProblem, point: Point) -> Point:
    """The minimum with a `Whitened` factor, if it needs one and the loss is a parabola in it. Else `point`."""
    if point.factor and point.factor.least_pivot() > 1e-6:
        return point
    free = problem.free_at(point)
    if not 1 < free.sum() <= _MAX_PARAMETERS or not problem.objective.is_exact or problem.added_curvature is not None:
        return point
    block = point.hessian[np.ix_(free, free)]
    scale = 1 / np.sqrt(block.diagonal())
    if not np.isfinite(unit_diagonal := block * scale * scale[:, None]).all():
        return point
    if not abs(np.linalg.eigvalsh(unit_diagonal)[0]) < _WEAK:
        return point
    root = np.eye(len(free))[:, free] * scale
    return _minimum(problem, problem.at(point.x), free, root, unit_diagonal) or point


def _minimum(
    problem: BoundedProblem, point: Point, free: NDArray[np.bool_], root: Floats, matrix: Floats
) -> Point | None:
    """`matrix` is the Hessian in the basis that the columns of `root` make."""
    sizes, before = np.sqrt(np.where(free, point.hessian.diagonal(), 0)), math.inf
    for _ in range(_MAX_STEPS):
        if not np.isfinite(matrix).all():
            return None
        curvatures, directions = np.linalg.eigh((matrix + matrix.T) / 2)
        root = root @ (directions / np.sqrt(np.maximum(abs(curvatures), 1e-14)))
        stretches = np.linalg.norm(root * sizes[:, None], axis=0) ** 2
        if stretches.max() > 1 / _DEGENERATE:
            return None
        if curvatures[0] > 1e-3:
            slope = np.where(free, point.gradient, 0) @ root
            distance = 0.5 * float(slope @ slope) / problem.unit(point.value)
            # Rounding in the residuals may keep it from falling any further.
            if distance < 1e-12 or before / 4 < distance < 1e-5:
                found = point._replace(converged=True, factor=Whitened(point.hessian, root, free), is_steady=True)
                return found if _is_parabolic(problem, point, root[:, stretches > 1e6]) else None
            x, before = point.x - root @ slope, distance
            if (x < problem.lower).any() or (x > problem.upper).any() or not problem.is_finite(point := problem.at(x)):
                return None
        products = np.array([problem.objective.hessian_times(point.x, column) for column in root.T])
        matrix = np.where(free, products, 0) @ root
    return None


def _is_parabolic(problem: BoundedProblem, point: Point, directions: Floats) -> bool:
    """A flat valley that bends, as that of a·b does, has a tiny curvature too, but no straight line stays in it."""
    unit = problem.unit(point.value)
    steps = (sign * math.sqrt(2 * unit) * each for each in directions.T for sign in (1, -1))
    return all(0.25 < (problem.at(point.x + step).value - point.value) / unit < 4 for step in steps)
