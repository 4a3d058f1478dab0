"""The χ² of points whose errors are correlated, or depend on the slope of the curve through errors in x."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node, constant, table
from fitgraph.graph.opaque import host_call
from fitgraph.graph.shapes import known
from fitgraph.graph.structural import concatenate, dense, sum_along, window
from fitgraph.likelihood.observations import Observation
from fitgraph.tracing.callbacks import Callback


@dataclass(frozen=True, eq=False)
class MeasuredPoints(Observation):
    """Complex data are listed as all real parts and then all imaginary ones.

    `root` is the lower Cholesky factor of the covariance of y, if that is not diagonal. `shifts` has, for each
    variable with errors, how far one error in it moves each expected value.
    """

    root: Floats | None = None
    shifts: tuple[Node, ...] = ()
    is_complex: bool = False

    def deviance(self) -> Node:
        """Terms that add up to rᵀ V⁻¹ r, for the residuals r and their covariance V."""
        residuals = self.data - self.expected
        if self.root is not None and self.shifts:
            return self._with_moving_covariance(residuals, self.root @ self.root.T)
        if self.root is not None:
            pulls = dense(residuals, table(linalg.solve_triangular(self.root, np.eye(len(self.root)), lower=True).T))
            return pulls * pulls
        if not self.shifts:
            return super().deviance()
        variances = self.variances()
        if not self.is_complex:
            return residuals * residuals / variances
        # An error in x moves both parts of a point at once, so each point has a 2 × 2 covariance.
        others, cross = self._partners(variances), self._cross_terms()
        return (
            residuals * (residuals * others - self._partners(residuals) * cross) / (variances * others - cross * cross)
        )

    def variances(self) -> Node:
        """The diagonal of V: the effective variances."""
        assert self.sigmas
        return sum((each * each for each in self.shifts), self.sigmas * self.sigmas)

    def _partners(self, vector: Node) -> Node:
        """The other part of each complex number."""
        (count,) = known(*vector.shape)
        return concatenate([window(vector, count // 2, count), window(vector, 0, count // 2)])

    def _cross_terms(self) -> Node:
        return functools.reduce(operator.add, (each * self._partners(each) for each in self.shifts))

    def _with_moving_covariance(self, residuals: Node, of_y: Floats) -> Node:
        """LAPACK gives W = V⁻¹ as a constant. With V + Δ for V, W - WΔW + WΔWΔW then has the exact first and second
        derivatives, where Δ is 0 and has the derivatives of V."""
        moving = [self.variances(), *([self._cross_terms()] if self.is_complex else [])]
        held = [ops.stop_gradient(each) for each in moving]
        routine = Callback(_inverse, (2, *[1] * len(held), 2), "the inverse covariance")
        inverse = host_call(routine, of_y.shape, constant(0.0), constant(True), [table(of_y), *held])
        solved = sum_along(inverse * residuals)
        change = (moving[0] - held[0]) * solved
        if self.is_complex:
            change += (moving[1] - held[1]) * self._partners(solved)
        return (residuals - change) * solved + change * sum_along(inverse * change)


def _inverse(of_y: Floats, variances: Floats, cross_terms: Floats | None = None) -> Floats:
    matrix, rows = np.array(of_y), np.arange(len(of_y))
    matrix[rows, rows] = variances
    if cross_terms is not None:
        matrix[rows, np.roll(rows, len(rows) // 2)] += cross_terms
    try:
        return linalg.cho_solve(linalg.cho_factor(matrix), np.eye(len(matrix)))  # type: ignore[no-any-return]
    except ValueError:
        # A slope is not finite, and the minimiser steps back.
        return np.full_like(matrix, np.nan)
