"""A quadratic model of an optimisation problem at one point: its natural scales, and whether it is a minimum.

Every test compares quantities of one unit, so nothing depends on the units of variables, objective or constraints.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# A probe is this share of a variable's natural length, and a minimum is located to a few probes.
PROBE = 1e-6
# The shortest probe, relative to the variable, over which a difference of slopes still has five digits.
_MIN_PROBE = 1e-11
# A Hessian with a unit diagonal has a way down if an eigenvalue is below this.
_NEGATIVE_EIGENVALUE = -1e-3
_MAX_RESCALINGS = 40
_MAX_KEPT = 2**23


class NonlinearProgram(NamedTuple):
    """`evaluate` gives the values and Jacobian of the rows: the objective to minimise, then the constraints.

    `lower` and `upper` limit the constraints and then the variables. `names` has one name for each of those.
    """

    evaluate: Callable[[Any], tuple[Any, Any]]
    lower: Any
    upper: Any
    names: list[str]
    # The values alone, for a line search.
    values: Callable[[Any], Any]

    def clipped(self, x: Any) -> Any:
        return np.clip(x, self.lower[-len(x) :], self.upper[-len(x) :])

    def violations(self, x: Any) -> Any:
        limited = np.concatenate([self.evaluate(x)[0][1:], x])
        return np.maximum(np.maximum(self.lower - limited, limited - self.upper), 0)


class Probe(NamedTuple):
    """Two points on either side of `x` along one variable, or `x` itself where a bound or the model ends."""

    points: list[Any]
    values: list[Any]
    # The change in the Jacobian between them, and their distance.
    change: Any
    width: float
    # The larger change from `x` of each row's slope along the variable.
    bend: Any


class LocalModel:
    """The Karush-Kuhn-Tucker conditions at `x`, with the Hessian from differences of the exact derivatives.

    `sizes` are the variables' magnitudes, where the search for their natural lengths begins.
    """

    def __init__(self, problem: NonlinearProgram, x: Any, sizes: Any) -> None:
        self.problem, self.x = problem, x
        self.values, self.slopes = problem.evaluate(x)
        self._is_nan, self.has_slopes = np.isnan(self.slopes).any(axis=0), True
        # A slope can be infinite on a bound, as that of a square root is, and then only its sign matters.
        self.slopes = np.nan_to_num(self.slopes, nan=0.0, posinf=0.0, neginf=0.0) + _steep(
            self.slopes, self.values, sizes
        )
        # What the rounding error of each row is proportional to.
        self.magnitudes = abs(self.values) + abs(self.slopes) @ abs(x)
        # The Hessian uses the probes that found the lengths, as far as memory allows.
        self._probed = functools.lru_cache(_MAX_KEPT // self.slopes.size)(self._probe)
        self.probes = np.array([self._probe_length(i, size) for i, size in enumerate(sizes)])
        self._normals = np.vstack([self.slopes[1:], np.eye(len(x))])
        self._limited = np.concatenate([self.values[1:], x])
        self._reach = abs(self._normals) @ self.probes
        self.slack = 1e-10 * np.concatenate([self.magnitudes[1:], abs(x)]) + 1e-4 * self._reach
        self._find_multipliers()
        self._find_hessian()
        del self._probed
        self._find_step()

    def _probe(self, index: int, length: float) -> Probe:
        points, values, slopes = [], [], []
        for sign in -1, 1:
            point = self.problem.clipped(self.x + sign * length * (np.arange(len(self.x)) == index))
            try:
                there = self.problem.evaluate(point)
            except Exception:
                # The user asked for no value here, so a model may refuse it in any way.
                there = np.array(np.nan), np.array(np.nan)
            if not all(np.isfinite(part).all() for part in there):
                point, there = self.x, (self.values, self.slopes)
            points.append(point)
            values.append(there[0])
            slopes.append(there[1])
        bend = abs(np.array(slopes)[..., index] - self.slopes[:, index]).max(axis=0)
        # A probe that leaps a whole peak finds no slope on either side, and only another value.
        leap = abs(np.array(values) - self.values).max(axis=0) / length
        bend = np.where((bend == 0) & (self.slopes[:, index] == 0), leap, bend)
        return Probe(points, values, slopes[1] - slopes[0], points[1][index] - points[0][index], bend)

    def _probe_length(self, index: int, size: float) -> float:
        """A length over which some row's slope changes measurably, and no row's changes much."""
        slopes, shortest = abs(self.slopes[:, index]), _MIN_PROBE * abs(self.x[index])

        def bend(length: float) -> Any:
            return self._probed(index, length).bend

        def is_measurable(change: Any, length: float) -> bool:
            return bool(np.any(change > 1e-8 * slopes + 1e-20 * self.magnitudes / length))

        length = first = PROBE * (size or self._linear_length(index))
        change = bend(length)
        span = (self.problem.upper - self.problem.lower)[index - len(self.x)]
        while not is_measurable(change, length):
            if length > min(span, first * 10.0**_MAX_RESCALINGS):
                return PROBE * max(size, self._linear_length(index) if slopes.any() or not size else 0.0)
            change = bend(length := length * 1e3)
        for _ in range(_MAX_RESCALINGS):
            is_slight = change <= 100 * PROBE * slopes
            if length / 10 < shortest or is_slight.all():
                break
            shorter = bend(length / 10)
            # Where a slope is 0 its change is held against the row's size, if it has one and is smooth.
            is_small = (change * length <= 100 * PROBE**2 * self.magnitudes) | (self.magnitudes + slopes == 0)
            if np.all(is_slight | (is_small & (shorter <= change / 2))):
                break
            # A kink shows only to a probe that spans it.
            if np.all(shorter <= 1e-6 * change) and np.all(change <= 100 * slopes):
                break
            length, change = length / 10, shorter
        return float(length)

    def _linear_length(self, index: int) -> float:
        """For a variable that bends nothing: how far it can go before it meets a limit, or changes a row by itself."""
        lower, upper, count = self.problem.lower, self.problem.upper, len(self.x)
        if 0 < (span := (upper - lower)[index - count]) < np.inf:
            return float(span)
        gaps = abs(np.array([lower[:-count], upper[:-count]]) - self.values[1:]) / abs(self.slopes[1:, index])
        for lengths in gaps, self.magnitudes / abs(self.slopes[:, index]):
            if (usable := lengths[np.isfinite(lengths) & (lengths > 0)]).size:
                return float(usable.min())
        return 1.0

    def _find_multipliers(self) -> None:
        """Those of the limits that are reached, by non-negative least squares. `held` limits stay reached."""
        from scipy.optimize import nnls

        lower, upper = self.problem.lower, self.problem.upper
        self._at_lower, self._at_upper = self._limited <= lower + self._reach, self._limited >= upper - self._reach
        rows = np.concatenate([np.flatnonzero(self._at_lower), np.flatnonzero(self._at_upper)])
        signs = np.repeat([1.0, -1.0], [self._at_lower.sum(), self._at_upper.sum()]) / nonzero(self._reach[rows])
        gradient = self.slopes[0] * self.probes
        self.multipliers, size = np.zeros(len(lower)), abs(gradient).max()
        if rows.size and size:
            normals = self._normals[rows] * self.probes * signs[:, None]
            np.add.at(
                self.multipliers, rows, size * signs * nnls(normals.T, gradient / size, maxiter=30 * len(rows))[0]
            )
        self.gradient = self.slopes[0] - self.multipliers @ self._normals
        violations = self.problem.violations(self.x)
        self.excess = np.where(violations > 0, violations / self.slack, 0.0)
        self._held = (self.multipliers != 0) | (lower == upper) | (self.excess > 0)
        is_low = (self.multipliers > 0) | ((self.multipliers == 0) & (self._limited < upper))
        self._gaps = (np.where(is_low, lower, upper) - self._limited)[self._held]

    def _find_hessian(self) -> None:
        """Of the Lagrangian. The same probes give the natural lengths, and the best feasible point nearby."""
        count = len(self.values) - 1
        weights, columns = np.concatenate([[1.0], -self.multipliers[:count]]), []
        lower, upper = (np.asarray(limit[:count]) for limit in (self.problem.lower, self.problem.upper))
        self.best_probe, self.is_flat = (self.values[0], self.x), not self.slopes[0].any()
        self.lengths = self.probes / PROBE
        for index, length in enumerate(self.probes):
            probe = self._probed(index, length)
            columns.append(weights @ probe.change / (probe.width or 1.0))
            # At the tip of a cone the slope is NaN, and the probes around it decide.
            self.has_slopes &= bool(probe.width or not self._is_nan[index])
            self.is_flat &= not probe.bend[0]
            # Far from 0, a variable's rounding keeps its probe longer than its share.
            if length < 10 * _MIN_PROBE * abs(self.x[index]):
                reach = length / probe.bend
                natural = abs(self.slopes[:, index]) * reach + np.sqrt(abs(self.values) * reach)
                self.lengths[index] = np.clip(natural[probe.bend > 0].min(initial=np.inf), length, length / PROBE)
            for point, values in zip(probe.points, probe.values, strict=True):
                if values[0] < self.best_probe[0] and np.all((lower <= values[1:]) & (values[1:] <= upper)):
                    self.best_probe = values[0], point
        # Not made symmetric: across a kink the differences are not, and their mean would hide a slope along it.
        self.hessian = np.transpose(columns)

    def _find_step(self) -> None:
        """Newton's step that keeps the held limits, and a direction of negative curvature if there is one."""
        from scipy.linalg import null_space

        # In these units the Hessian has a unit diagonal. A variable that bends nothing is scaled by its slope.
        weights = abs(self.hessian.diagonal()) * self.probes**2
        others = np.maximum(PROBE * abs(self.slopes[0]) * self.probes, self.probes * (abs(self.hessian) @ self.probes))
        weights = np.where(weights > 0, weights, np.where(others > 0, others, weights.max() or others.max() or 1.0))
        units = self.probes / np.sqrt(weights)
        hessian, normals = self.hessian * units * units[:, None], self._normals[self._held] * units
        lengths = nonzero(np.linalg.norm(normals, axis=1))
        normals, basis, onto = normals / lengths[:, None], np.eye(len(units)), np.zeros(len(units))
        if len(normals):
            basis, onto = null_space(normals, 1e-10), np.linalg.lstsq(normals, self._gaps / lengths, 1e-10)[0]
        reduced = basis.T @ hessian @ basis
        left, curvatures, _ = np.linalg.svd(reduced)
        pull = basis.T @ (self.gradient * units + hessian @ onto)
        # Smaller curvatures are lost in the rounding of the differences.
        least = max(1e-12, 1e-15 * abs(self.x / self.probes).max())
        along = -left @ (left.T @ pull / np.maximum(curvatures, least))
        self.step = units * (onto + basis @ along)
        self.gain = float(abs(pull @ along) + abs(self.multipliers[self._held]) @ abs(self._gaps))
        eigenvalues, directions = np.linalg.eig(reduced)
        downhill = (units * (basis @ each.real) for each in directions.T[eigenvalues.real < _NEGATIVE_EIGENVALUE])
        self.escape = next((way for each in downhill for way in (each, -each) if self._is_allowed(way)), None)

    def _is_allowed(self, direction: Any) -> bool:
        change = self._normals @ direction / nonzero(self._reach) / abs(direction / self.probes).max()
        return not np.any(self._at_lower & (change < -PROBE) | self._at_upper & (change > PROBE))

    def resolution(self, relative: float) -> float:
        """The change in the objective when each variable leaves a minimum by this share of itself."""
        return float(abs(self.hessian.diagonal()) @ (relative * self.x) ** 2)


def _steep(slopes: Any, values: Any, sizes: Any) -> Any:
    """A finite slope of the same sign in place of each infinite one."""
    return np.where(np.isinf(slopes), np.sign(slopes) * np.outer(nonzero(abs(values)), 1 / nonzero(sizes)), 0.0)


def nonzero(values: Any) -> Any:
    return np.where(values > 0, values, 1.0)
