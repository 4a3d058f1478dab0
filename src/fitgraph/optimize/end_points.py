"""The lowest minimum in a parameter that moves an end point, such as that of an ARGUS shape.

The likelihood has a cusp wherever the end point passes an event, and a local minimum after each. So the profile is
scanned, and the error comes from its outline, since the curvature inside one dip says little.
"""

from __future__ import annotations

import math

import numpy as np

from fitgraph._typing import Floats
from fitgraph.optimize import trust_region
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import has_converged, inverse_on
from fitgraph.optimize.problem import Problem

_POINTS, _MAX_ZOOMS, _MAX_DOUBLINGS, _MAX_CANDIDATES = 48, 4, 40, 4
# In units of errordef: where the scan gives up going outwards, and what it looks at more closely.
_FAR_ABOVE, _NEAR = 60.0, 12.0


def lowest(problem: Problem, point: Point, indices: list[int]) -> Point:
    scans = {}
    with np.errstate(all="ignore"):
        for index in indices:
            scans[index] = scan = _Scan(problem, point, index)
            point = scan.lowest()
        for scan in scans.values():
            point = scan.with_its_error(point)
    return point


class _Scan:
    def __init__(self, problem: Problem, point: Point, index: int) -> None:
        self._problem, self._point, self._index = problem, point, index
        self._held, self._unit = problem.starting(point.x, [index]), problem.unit(point.value)
        # By the parameter's value: the profile, and where the others are to reach that.
        self._found: dict[float, tuple[float, Floats]] = {float(point.x[index]): (point.value, point.x)}
        low, high = self._reach(-1), self._reach(1)
        for _ in range(_MAX_ZOOMS):
            for value in np.linspace(low, high, _POINTS).tolist():
                self._profile(value)
            values, profile = self._curve()
            near = np.flatnonzero(profile < profile.min() + _NEAR * self._unit)
            width, low, high = high - low, values[max(near[0] - 1, 0)], values[min(near[-1] + 1, len(values) - 1)]
            if high - low > width / 2:
                break

    def _profile(self, value: float) -> float:
        """From one Newton step in the other parameters, which starts at the lowest place so far."""
        x = min(self._found.values(), key=lambda each: each[0])[1].copy()
        x[self._index] = value
        point, height = self._held.at(x), math.inf
        if self._held.is_finite(point):
            free, height = self._held.free_at(point), point.value
            if factor := point.factor_on(free):
                slope = np.where(free, point.gradient, 0)
                moved = np.clip(x - factor.unscaled_solve(slope), self._held.lower, self._held.upper)
                # The step is trusted only as far as it can matter to the choice of a minimum.
                if 0 <= (gain := 0.5 * float(slope @ (x - moved))) < _FAR_ABOVE * self._unit:
                    x, height = moved, height - gain
        self._found[value] = height, x
        return height

    def _reach(self, direction: int) -> float:
        centre, curvature = float(self._point.x[self._index]), self._point.hessian[self._index, self._index]
        step = math.sqrt(self._unit / curvature) if curvature > 0 else 1e-6 * (abs(centre) or 1.0)
        ends = self._problem.lower[self._index], self._problem.upper[self._index]
        for doublings in range(_MAX_DOUBLINGS):
            value = float(np.clip(centre + direction * step * 2**doublings, *ends))
            if self._profile(value) > self._point.value + _FAR_ABOVE * self._unit or value in ends:
                break
        return value

    def _curve(self) -> tuple[Floats, Floats]:
        values = sorted(self._found)
        return np.array(values), np.array([self._found[value][0] for value in values])

    def lowest(self) -> Point:
        (values, profile), problem, best = self._curve(), self._problem, self._point
        padded = np.pad(profile, 1, constant_values=math.inf)
        dips = np.flatnonzero((profile < padded[:-2]) & (profile <= padded[2:]))
        for dip in dips[np.argsort(profile[dips])][:_MAX_CANDIDATES]:
            x = self._found[values[dip]][1]
            if (
                x is best.x
                or profile[dip] > best.value + 2 * self._unit
                or not problem.is_finite(start := problem.at(x))
            ):
                continue
            found = trust_region.minimise(problem, start)
            if found.value < best.value and has_converged(problem, found):
                best = found
        return best

    def with_its_error(self, point: Point) -> Point:
        """With the curvature that gives an error of a quarter of the profile's outermost 2 σ interval."""
        (values, profile), index = self._curve(), self._index
        roots = np.sqrt(np.maximum(profile - point.value, 0) / self._unit)
        inside, free = np.flatnonzero(roots < 2), self._problem.free_at(point)
        inverse = inverse_on(point, free)
        if inverse is None or not free[index] or not len(inside) or inside[0] == 0 or inside[-1] == len(values) - 1:
            return point
        pairs = [inside[0], inside[0] - 1], [inside[-1], inside[-1] + 1]
        low, high = (np.interp(2, np.minimum(roots[pair], 1e9), values[pair]) for pair in pairs)
        hessian = np.array(point.hessian)
        hessian[index, index] += 2 * self._unit * (4 / (high - low)) ** 2 - 1 / inverse[index, index]
        note = (
            f"'{self._problem.loss.names[index]}' moves an end point, so the likelihood has many minima. It was "
            "scanned for the lowest, and its error is half that of the profile at 2 σ."
        )
        return point._replace(hessian=hessian, factor=None, notes=(*point.notes, note))
