"""What a minimiser is given: a function with two derivatives, in a box. Nothing here knows of likelihoods."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.linalg.cholesky import Factor
from fitgraph.linalg.sparse_hessian import LargeHessian

# A dense matrix of more parameters than this is made only if the user asks for it.
MAX_DENSE = 4000
_ALMOST = 1 - 1e-12


class Point(NamedTuple):
    x: Floats
    value: float
    gradient: Floats
    # An array, an `Arrowhead` or a `LargeHessian`.
    hessian: Any
    # Set by the minimiser, to spare a second look.
    converged: bool = False
    factor: Factor | None = None
    # What the search found that makes this minimum unreliable.
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # Whether the last step is known to have left the Hessian nearly as it was.
    is_steady: bool = False
    # The minima with other densities of envelopes, as far as they are low enough to matter.
    alternatives: tuple[Any, ...] = ()

    def doubted(self, *doubts: str) -> Point:
        return self._replace(doubts=(*self.doubts, *doubts))

    def factor_on(self, chosen: Mask) -> Factor | None:
        """Of that block of the Hessian."""
        matrix = self.hessian.exact if isinstance(self.hessian, LargeHessian) else self.hessian
        return self.factor if self.factor and self.factor.is_of(matrix, chosen) else Factor.of(matrix, chosen)


@dataclass(frozen=True)
class BoundedProblem:
    """`objective.curvature(x)` gives the value, the gradient and the Hessian, as an array or an operator."""

    objective: Any
    start: Floats
    lower: Floats
    upper: Floats
    fixed: Mask
    added_curvature: Floats | None = None
    # Whether the Hessian must be an array, however large.
    is_dense: bool = False

    def unit(self, value: float) -> float:
        """The rise of the function at one standard deviation, for judging convergence."""
        return 0.5

    @property
    def widths(self) -> Any:
        """How far each variable is expected to move at most, where that is known."""
        return math.inf

    @property
    def kinked(self) -> Mask | None:
        """The variables in which the slope jumps at 0, if there are any."""
        return None

    def is_meaningless(self, x: Floats) -> bool:
        """Whether a long search that has come here should give up."""
        return False

    def at(self, x: Floats) -> Point:
        value, gradient, hessian = self.objective.hessian(x) if self.is_dense else self.objective.curvature(x)
        return Point(x, value, gradient, hessian if self.added_curvature is None else hessian + self.added_curvature)

    def is_finite(self, point: Point) -> bool:
        """Whether the value is, and the derivatives in the parameters that can move."""
        if not math.isfinite(point.value):
            return False
        if not isinstance(point.hessian, np.ndarray):
            return bool(np.isfinite(point.gradient[self.free_at(point)]).all())
        count = np.count_nonzero(np.isfinite(point.gradient)) + np.count_nonzero(np.isfinite(point.hessian))
        if count == point.gradient.size + point.hessian.size:
            return True
        free = self.free_at(point)
        return bool(np.isfinite(point.gradient[free]).all() and np.isfinite(point.hessian[np.ix_(free, free)]).all())

    def free_at(self, point: Point) -> Mask:
        return self.free_where(point.x, point.gradient)

    def free_where(self, x: Floats, slope: Floats) -> Mask:
        """Neither fixed, nor pressed against a bound. `x` may have a row for each of many points."""
        return ~(self.fixed | ((x <= self.lower) & (slope > 0.0)) | ((x >= self.upper) & (slope < 0.0)))

    def moved(self, x: Floats, shift: Floats) -> Floats:
        """Take the step, and snap to the bounds. `x` may have a row for each of many points."""
        low, high = (self.lower - x) * _ALMOST, (self.upper - x) * _ALMOST
        inside = np.minimum(np.maximum(x + shift, self.lower), self.upper)
        return np.where(shift <= low, self.lower, np.where(shift >= high, self.upper, inside))

    def starting(self, x: Floats, holding: Iterable[int] = ()) -> Self:
        fixed = self.fixed.copy()
        for index in holding:
            fixed[index] = True
        return dataclasses.replace(self, start=x, fixed=fixed)
