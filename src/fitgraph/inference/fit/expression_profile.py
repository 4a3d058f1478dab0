"""The profile of a loss in an expression g of its parameters, by the augmented Lagrangian.

A minimum of loss + stiffness·(g - centre)² - force·(g - centre) is the lowest point of the loss among those with its
value of g. So it lies exactly on the profile, whatever the stiffness, and the force chooses where.
"""

from __future__ import annotations

import copy
import dataclasses
import math
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError
from fitgraph.graph.node import Node
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.sum import LossSum
from fitgraph.model.variables import Parameter
from fitgraph.optimize import envelopes, trust_region
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import has_converged
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.profile import LowerMinimumError, Profile

_CONTROLS = [Parameter(f"<{name}>", 0, fixed=True) for name in ("centre", "stiffness", "force")]
# In units of the profile's own curvature: enough to hold on where that is concave, and no narrow valley.
_STIFFNESS = 30
_MAX_STEPS = 60
# An interval that reaches this many errors from the minimum is taken to have no end.
_ENDLESS = 1e6


class _Penalty(Loss):
    def __init__(self, expression: Node, loss: Loss) -> None:
        centre, stiffness, force = (each.node for each in _CONTROLS)
        offset = expression - centre
        self._define((stiffness * offset - force) * offset, [], loss.errordef)
        # It is meant to act on the blind values, which a sum of losses would refuse.
        self._blindings = loss._blindings


@dataclasses.dataclass(frozen=True)
class _Penalised(Problem):
    # That of the fit, since a scale that comes from the residuals must not follow the penalty.
    fitted_unit: float = 0.5

    def unit(self, value: float) -> float:
        return self.fitted_unit


class _Place(NamedTuple):
    """A point of the profile. `risen` is in units of the rise that is sought."""

    point: Point
    expression: float
    risen: float


class ExpressionProfile:
    def __init__(self, problem: Problem, best: Point, expression: Node) -> None:
        self._free, self._best, self._count = problem, best, len(best.x)
        scaled = copy.copy(problem.loss) if not problem.loss._has_scale else problem.loss
        scaled._has_scale = True
        self._penalty = _Penalty(expression, problem.loss)
        loss = LossSum([scaled, self._penalty])
        assert loss.names[: self._count] == problem.loss.names
        self._places = [loss._positions[name] for name in self._penalty.names]
        self._controls = [loss._positions[each.name] for each in _CONTROLS]
        x, lower, upper, fixed = (
            np.append(own, default[self._count :])
            for own, default in zip((best.x, problem.lower, problem.upper, problem.fixed), loss._defaults, strict=True)
        )
        objective = loss._objective(x).at_level(problem.objective.level, x)
        unused = None if problem.unused is None else np.pad(problem.unused, (0, len(_CONTROLS)))
        self._problem = _Penalised(
            objective,
            x,
            lower,
            upper,
            fixed,
            loss=loss,
            switching=problem.switching,
            unused=unused,
            fitted_unit=problem.unit(best.value),
        )
        self._start = _Place(best._replace(x=x), self._expression_at(x), 0.0)

    def spread(self, errors: Floats) -> float:
        """How far one parameter's error moves the expression at most. It is for one that has no slope to tell that."""
        problem, x, moves = self._problem, self._start.point.x, []
        for index in np.flatnonzero(errors > 0):
            for step in (-errors[index], errors[index]) if index in self._places else ():
                there = problem.moved(x, step * (np.arange(len(x)) == index))
                moves.append(abs(self._expression_at(there) - self._start.expression))
        if not (spread := max(filter(math.isfinite, moves), default=0.0)):
            raise FitgraphError("The expression does not change near the minimum, so it has no profile.")
        return spread

    def crossing(self, direction: int, rise: float, guess: float) -> tuple[float, bool]:
        """As `Profile.crossing`."""
        inside, centre, force = self._start, self._start.expression, 0.0
        for _ in range(_MAX_STEPS):
            distance = abs(inside.expression - centre)
            if distance > _ENDLESS * guess:
                break
            scale = max(guess, distance)
            stiffness = _STIFFNESS * rise / scale**2
            # Enough to move it by `scale`; and more each time that it has hardly moved.
            force = max(2.2 * stiffness * scale, 4 * force)
            found = self._solved(inside, stiffness, direction * force, rise)
            if found.risen >= 1:
                found = self._between(inside, found, stiffness, direction * force, rise)
                return self._checked(found).expression - centre, False
            moved = abs(found.expression - inside.expression)
            if moved < 1e-6 * scale and abs(found.risen - inside.risen) < 1e-4:
                return found.expression - centre, True
            inside, force = found, force * (moved < scale / 2)
        return direction * math.inf, True

    def _between(self, inside: _Place, outside: _Place, stiffness: float, force: float, rise: float) -> _Place:
        """The crossing, which a share of this force leads to."""
        from scipy.optimize import brentq

        places = {1.0: outside}

        def excess(share: float) -> float:
            if share not in places:
                places[share] = self._solved(inside, stiffness, share * force, rise) if share else inside
            # The square root is straight for a parabola.
            found = math.sqrt(max(places[share].risen, 0.0)) - 1
            return found if abs(found) > 1e-6 else 0.0

        return places[brentq(excess, 0.0, 1.0, xtol=1e-12, disp=False)]

    def _checked(self, place: _Place) -> _Place:
        if abs(place.risen - 1) > 1e-3 or not has_converged(self._problem, place.point):
            raise FitgraphError(
                f"The profile of the expression could not be followed near {place.expression:.6g}, where it may "
                "jump. Make the expression a parameter of the model, and use fg.scan."
            )
        return place

    def _solved(self, near: _Place, stiffness: float, force: float, rise: float) -> _Place:
        x = near.point.x.copy()
        x[self._controls] = near.expression, stiffness, force
        problem = self._problem.starting(x)
        if not problem.is_finite(start := problem.at(x)):
            # A root or a modulus has no slope at 0, so step off that.
            step = 1e-6 * ~problem.fixed / trust_region.natural_scale(problem, start)
            start = problem.at(problem.moved(x, np.where(x < problem.upper, step, -step)))
        if not problem.is_finite(start):
            raise FitgraphError(f"The derivatives of the expression are not finite where it is {near.expression:.6g}.")
        point = envelopes.minimise(problem, start, for_errors=False)
        expression = self._expression_at(point.x)
        offset = expression - near.expression
        risen = (point.value - (stiffness * offset - force) * offset - self._best.value) / rise
        if risen < -1e-3:
            profile = Profile(self._free, self._best)
            profile.learn(self._free.at(point.x[: self._count]))
            if profile.best.value < self._best.value - 1e-3 * rise:
                raise LowerMinimumError(profile.best)
        return _Place(point, expression, risen)

    def _expression_at(self, x: Floats) -> float:
        # With these controls the penalty is the expression itself.
        bare = x.copy()
        bare[self._controls] = 0, 0, -1
        return self._penalty(bare[self._places])
