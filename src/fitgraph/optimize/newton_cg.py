"""The quadratic model of a loss with thousands of parameters, solved by conjugate gradients on Hessian-vector products.

The preconditioner M is a factorisation of the Hessian's convex part at some earlier point. It is made again only when
a solve is slow or fails. Damping by λ, which is at most 1, puts (1 - λ) H + λ M in place of the Hessian H.
"""

from __future__ import annotations

import math

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.linalg.cholesky import Factor
from fitgraph.linalg.schur import SchurFactor
from fitgraph.linalg.sparse_hessian import LargeHessian
from fitgraph.optimize.subproblem import Quadratic, Step, norm

_SLOW_PRODUCTS, _MAX_PRODUCTS = 40, 400
# As a share of what the damping adds. Less would allow a step far beyond where the model holds.
_MIN_CURVATURE = 0.2


class IterativeQuadratic(Quadratic):
    """`floating` are the variables that are not fixed, which the preconditioner covers."""

    has_cheap_solves = False

    def __init__(self, gradient: Floats, hessian: LargeHessian, free: Mask, scale: Floats, floating: Mask) -> None:
        self._floating = floating
        super().__init__(gradient, hessian, free, scale)

    def factorised(self, chosen: Mask, damping: float) -> Factor | None:
        """Only the solve for the model's own gradient tests the curvature."""
        preconditioner = self._hessian.preconditioner(self._floating)
        if preconditioner is None or not chosen.any():
            return None
        factor = _ConjugateGradients(self._hessian, preconditioner, chosen, self.scale, damping)
        if chosen is not self.free:
            return factor
        factor.remember(self.gradient, _MAX_PRODUCTS if self._hessian.is_preconditioned else _SLOW_PRODUCTS)
        if not factor.has_failed:
            return factor
        if self._hessian.is_preconditioned:
            return None
        del factor, preconditioner
        self._hessian.forget_preconditioner()
        return self.factorised(chosen, damping)

    def within_radius(self, radius: float, guess: float, unit: float, probe: float) -> Step:
        """Damping mends the curvature, and the step is then shortened. The first such step is Gauss-Newton's."""
        factor, damping = self.factor, 0.0
        while factor is None and damping < 1:
            damping = min(max(2 * damping, guess / 2 or 1.0, 0.1), 1.0)
            factor = self.factorised(self.free, damping)
        shift = -(factor.solve(self.gradient) if factor else self.gradient)
        slope, curvature = -float(shift @ self.gradient), float(shift @ self.times(shift))
        return Step(shift * min(slope / max(slope, curvature, 1e-300), radius / (norm(shift) or 1.0)), damping)

    def least_curvature(self) -> tuple[float, Floats]:
        return self._hessian.exact.least_curvature(self.free, self.scale)  # type: ignore[no-any-return]


class _ConjugateGradients(Factor):
    """Stands for the factor of the `chosen` block of the damped Hessian. A solve stops at negative curvature."""

    def __init__(
        self, matrix: LargeHessian, preconditioner: SchurFactor, chosen: Mask, scale: Floats, damping: float
    ) -> None:
        self._products, self._preconditioner, self._damping = matrix, preconditioner, damping
        self._chosen, self._scale = chosen, scale
        self._known: tuple[Floats, Floats] | None = None
        self.has_failed = False

    def is_of(self, matrix: object, chosen: Mask) -> bool:
        return False

    def least_pivot(self) -> float:
        return self._preconditioner.least_pivot()

    def remember(self, vector: Floats, most_products: int) -> None:
        self._known = vector, self.unscaled_solve(vector * self._scale, most_products) * self._scale

    def solve(self, vector: Floats) -> Floats:
        return self._known[1] if self._known and self._known[0] is vector else super().solve(vector)

    def unscaled_solve(self, vector: Floats, most_products: int = _SLOW_PRODUCTS) -> Floats:
        chosen, preconditioner, damping = self._chosen, self._preconditioner, self._damping
        found, residual = np.zeros(len(vector)), np.where(chosen, vector, 0)
        direction = np.where(chosen, preconditioner.solve(residual), 0)
        size = float(residual @ direction)
        # Loose far from the minimum, and tight enough near it to keep the convergence fast.
        goal = size * min(0.01, max(0.04 * math.sqrt(max(size, 0)), 1e-5))
        for _ in range(most_products):
            if not size > goal:
                return found
            exact = (1 - damping) * (self._products @ direction) if damping < 1 else 0
            product = np.where(chosen, exact + (damping * preconditioner.times(direction) if damping else 0), 0)
            if not (curvature := float(direction @ product)) > _MIN_CURVATURE * damping * size:
                self.has_failed = True
                return found
            found, residual = found + size / curvature * direction, residual - size / curvature * product
            solved = np.where(chosen, preconditioner.solve(residual), 0)
            size, before = float(residual @ solved), size
            direction = solved + size / before * direction
        self.has_failed = size > goal
        return found
