"""One step of the minimiser: the minimum of a quadratic model within a trust region and a box.

Vectors here are in scaled variables, in which the Hessian's diagonal is at most 1, and are 0 where a variable is held.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.linalg.cholesky import Factor
from fitgraph.linalg.schur import Arrowhead
from fitgraph.optimize.bounded import Point

_MIN_DAMPING = 1e-14
_MAX_RESOLVES = 6
# Factorisations in one step, times the square of their size.
_MAX_ACTIVE_SET_WORK = 1_000_000
_MAX_CORRECTION = 0.3


class Quadratic:
    """The model of a loss in its `free` variables. `factor` is None unless it is positive definite."""

    # Whether a solve costs far less than an iteration, so that refinements of a step are worth several.
    has_cheap_solves = True

    def __init__(self, gradient: Floats, hessian: Any, free: Mask, scale: Floats) -> None:
        self.free, self.scale, self._hessian = free, scale, hessian
        self.gradient = self.scaled(gradient)
        self.factor = self.factorised(free, 0.0)

    def scaled(self, gradient: Floats) -> Floats:
        return np.where(self.free, gradient / self.scale, 0.0)

    def factorised(self, chosen: Mask, damping: float) -> Factor | None:
        return Factor.of(self._hessian, chosen, self.scale, damping)

    def times(self, shift: Floats) -> Floats:
        product = self.scaled(self._hessian.dot(shift / self.scale))
        if math.isfinite(product.dot(product)) or not isinstance(self._hessian, np.ndarray):
            return product
        # Derivatives in a variable that is held may be NaN.
        return self.scaled(np.nan_to_num(self._hessian).dot(shift / self.scale))

    def gain(self, shift: Floats) -> float:
        """How far the model falls."""
        return -float(shift.dot(self.gradient) + 0.5 * shift.dot(self.times(shift)))

    def distance(self, gradient: Floats) -> float:
        """The estimated distance to the minimum from where the unscaled gradient is this."""
        scaled = self.scaled(gradient)
        return 0.5 * float(scaled.dot(self.factor.solve(scaled))) if self.factor else math.inf

    def within_radius(self, radius: float, guess: float, unit: float, probe: float) -> Step:
        """About the lowest point in the trust region.

        `guess` is the last damping, `unit` is errordef, and `probe` limits a step along negative curvature.
        """
        return _more_sorensen(self, radius, guess, unit, probe)

    def least_diagonal(self) -> float:
        """No smaller than the least eigenvalue."""
        return float((self._hessian.diagonal() / self.scale**2)[self.free].min())

    def least_curvature(self) -> tuple[float, Floats]:
        if isinstance(self._hessian, Arrowhead):
            return self._hessian.least_curvature(self.free, self.scale)
        scale, direction = self.scale[self.free], np.zeros(len(self.free))
        curvatures, directions = np.linalg.eigh(self._hessian[np.ix_(self.free, self.free)] / scale / scale[:, None])
        direction[self.free] = directions[:, 0]
        return float(curvatures[0]), direction


class Step(NamedTuple):
    shift: Floats
    damping: float
    # How far it goes along a direction of negative curvature and no slope.
    probe: float = 0.0


def norm(vector: Floats) -> float:
    return math.sqrt(vector.dot(vector))


def _more_sorensen(model: Quadratic, radius: float, guess: float, unit: float, probe: float) -> Step:
    """Solve (H + λI) shift = -g for a shift about as long as the radius, after Moré and Sorensen (1983)."""
    factor, gradient = model.factor, model.gradient
    damping, too_small, large_enough = 0.0, 0.0, math.inf
    best: Step | None = None
    best_factor = factor
    for attempt in range(60):
        if factor is None:
            too_small = damping
            if not attempt:
                too_small = max(-model.least_diagonal(), 0.0)
                damping = max(guess / 2, 1.5 * too_small, _MIN_DAMPING)
            elif best is None:
                damping = max(8 * damping, 1e-4)
            else:
                damping = math.sqrt(max(damping, 1e-3 * large_enough) * large_enough)
        else:
            shift = -factor.solve(gradient)
            length = norm(shift)
            if length <= 1.2 * radius:
                best, best_factor, large_enough = Step(shift, damping), factor, damping
                # With no minimum, the model is least to be trusted where it promises most.
                if length >= (0.6 if model.factor else 0.1) * radius or damping <= _MIN_DAMPING or not length:
                    return best
            else:
                too_small = damping
            direction = shift / length
            damping += float((length / radius - 1) / (direction.dot(factor.solve(direction))))
            if not too_small < damping < large_enough:
                damping = math.sqrt(max(too_small, 1e-6 * large_enough) * large_enough)
        if best and best_factor and (attempt >= 8 or large_enough < 1.3 * too_small):
            creeping = model.gain(best.shift) < 0.1 * unit
            return _with_negative_curvature(model, best, best_factor, min(radius / 2, probe)) if creeping else best
        factor = model.factorised(model.free, damping) if math.isfinite(damping) else None
    return best or Step(-gradient * (radius / norm(gradient)), 1.0)


def _with_negative_curvature(model: Quadratic, step: Step, factor: Factor, length: float) -> Step:
    """The hard case: the loss curves down along a direction in which it has no slope, as symmetry often makes it."""
    direction = np.where(model.free, np.sin(np.arange(1.0, len(model.free) + 1) ** 2), 0)
    for _ in range(4):
        direction = factor.solve(direction)
        direction /= norm(direction)
    if direction @ model.times(direction) > -1e-6:
        return step
    shifts = (step.shift + sign * length * direction for sign in (1, -1))
    return step._replace(shift=max(shifts, key=model.gain), probe=length)


def within_box(model: Quadratic, step: Step, low: Floats, high: Floats) -> Floats:
    """Hold each variable that would leave the box at its wall, and solve again for the others.

    Clipping alone stalls, since the others' shifts assume that the clipped ones moved all the way.
    """
    shift = step.shift
    held = (shift < low) | (shift > high)
    if not np.count_nonzero(held):
        return shift
    candidates = [shift * float((shift.clip(low, high)[held] / shift[held]).min())]
    for _ in range(_MAX_RESOLVES):
        candidates.append(shift.clip(low, high))
        factor, walls = model.factorised(model.free & ~held, step.damping), np.where(held, candidates[-1], 0.0)
        if factor is None:
            break
        shift = walls - factor.solve(model.gradient + model.times(walls))
        outside = (shift < low) | (shift > high)
        if not np.count_nonzero(outside):
            candidates.append(shift)
            break
        held |= outside
    if not model.has_cheap_solves:
        # There the damping does not keep a solution within the trust region.
        longest = 1.2 * norm(step.shift)
        return max((each * (longest / max(norm(each), longest)) for each in candidates), key=model.gain)
    best = max(candidates, key=model.gain)
    return _by_active_set(model, step.damping, best, low, high) if np.count_nonzero(held) > 1 else best


def _by_active_set(model: Quadratic, damping: float, shift: Floats, low: Floats, high: Floats) -> Floats:
    """Goes on from `shift` to the minimum in the box, holding or releasing one variable at a time.

    Holding several at once goes wrong where they are strongly correlated, since most need not be held at all.
    """
    held = model.free & ((shift <= low) | (shift >= high))
    for _ in range(min(max(_MAX_ACTIVE_SET_WORK // len(shift) ** 2, 4), 4 * len(shift))):
        slope, factor = (
            model.gradient + model.times(shift) + damping * shift,
            model.factorised(model.free & ~held, damping),
        )
        if factor is None and (model.free & ~held).any():
            break
        step = -factor.solve(slope) if factor else np.zeros_like(shift)
        room = np.where(step == 0, math.inf, (np.where(step < 0, low, high) - shift) / step)
        if room[first := int(room.argmin())] < 1:
            shift = np.clip(shift + room[first] * step, low, high)
            shift[first], held[first] = (low if step[first] < 0 else high)[first], True
            continue
        shift = shift + step
        slope = model.gradient + model.times(shift) + damping * shift
        inwards = np.where(held, np.where(shift <= low, -slope, slope), 0)
        if not inwards.max() > 1e-9:
            break
        held[inwards.argmax()] = False
    return shift


def with_third_order(model: Quadratic, factor: Factor, newton: Floats, here: Point, last: Point) -> Floats:
    """Newton's step d, corrected by -½ H⁻¹ T[d, d] as in Chebyshev's method.

    The third derivative T is known along the last step s from the two points, as in Schnabel and Chow (1991). With
    d = αs + r, T[d, d] ≈ α² T[s, s] + 2α T[s, r]. T[s, ·] is the change in the Hessian, and T[s, s] comes from the
    cubic through both gradients and their slopes.
    """
    s, d = here.x - last.x, newton / model.scale
    new, old = here.hessian.dot(s), last.hessian.dot(s)
    alpha = float(d.dot(new) / s.dot(new))
    # 6(g₀ - g₁) + 4H₁s + 2H₀s for T[s, s], and H₁d = -g₁.
    along = 3 * (last.gradient - here.gradient) + new + 2 * old
    pull = model.scaled(alpha * (alpha * along - here.gradient - last.hessian.dot(d)))
    correction = factor.solve(pull)
    share = math.sqrt(abs(correction.dot(pull) / newton.dot(model.gradient)))
    # Where it is not small, the series is no guide.
    return newton - correction * min(_MAX_CORRECTION / share, 1.0) if 0 < share < 1 else newton
