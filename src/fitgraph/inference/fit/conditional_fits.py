"""What analyses made of many fits share: the free fit, fits with parameters held, and a record of those that fail."""

from __future__ import annotations

import dataclasses
import difflib
import math
import warnings
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.fit import sample_errors
from fitgraph.inference.fit.fitting import find_minimum, lowest_minima
from fitgraph.inference.fit.weighted_errors import refuse_weights
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import describe, number, unknown_name
from fitgraph.optimize import corners, end_points
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import has_converged, inverse_on
from fitgraph.optimize.problem import Problem
from fitgraph.optimize.profile import Profile


class FitOptions(TypedDict, total=False):
    """As for `fit`."""

    start: Mapping[Any, float] | None
    fixed: Any
    bounds: Mapping[Any, tuple[float | None, float | None]] | None
    restarts: int
    seed: Any


def check_level(level: Any) -> None:
    if not 0 < number(level, "The level") < 1:
        raise InputError(f"The level must be between 0 and 1, such as 0.95, not {level}.")


def poi_index(loss: Loss, poi: Any) -> int:
    name = getattr(poi, "name", poi)
    if name is None:
        raise InputError(
            "There is no parameter of interest. If this is a background-only workspace, a signal patch is "
            "probably missing. Otherwise, name the parameter."
        )
    if not isinstance(name, str):
        raise InputError(f"The parameter of interest must be a name or a Parameter, not {poi!r}.")
    if name not in loss._positions:
        if own := first_of(term._poi for term in loss._terms() if term._poi in loss._positions):
            raise InputError(f"{unknown_name(name, loss.names)} The workspace's parameter of interest is '{own}'.")
        hint = "".join(f" Or did you mean '{close}'?" for close in difflib.get_close_matches(name, loss.names, 1))
        raise InputError(
            f"The parameter of interest '{name}' is not in the model. If this is a background-only workspace, "
            f"a signal patch is probably missing.{hint}"
        )
    return loss._positions[name]


def problem_for(
    loss: Loss, pois: list[Any], options: FitOptions, *, takes_weights: bool = False
) -> tuple[Problem, list[int]]:
    """The parameters of interest float, even if the model fixes them."""
    if (key := first_of(options.keys() - FitOptions.__annotations__.keys())) is not None:
        raise unknown_name(key, FitOptions.__annotations__, "option")
    problem = Problem.of(loss, options.get("start"), options.get("fixed"), options.get("bounds"))
    if not takes_weights:
        refuse_weights(problem.loss)
    indices = [poi_index(loss, poi) for poi in pois]
    if (envelope := first_of(each for each in loss._envelopes if poi_index(loss, each.index) in indices)) is not None:
        raise InputError(f"'{envelope.index.name}' is the index of an Envelope. To compare its choices, fix it.")
    fixed = problem.fixed.copy()
    fixed[indices] = False
    problem = dataclasses.replace(problem, fixed=fixed).matching(problem.start)
    if restarts := options.get("restarts"):
        # The free fit then starts from the lowest minimum found.
        problem = problem.starting(lowest_minima(problem, restarts, options.get("seed", 0))[0].x)
    return problem, indices


class Fits:
    """A free fit, and conditional ones. `problems` gets a sentence for each that cannot be trusted."""

    def __init__(self, problem: Problem, problems: list[str], best: Point | None = None, data: str = "") -> None:
        self.problems, self._data = problems, data
        self.profile = Profile(problem, best or find_minimum(problem, for_errors=False))
        if best is None:
            self._check(self.problem, self.best, {})
        self._corners = corners.moving(self.problem, self.best.x)
        # The hypotheses that get a second start. The valley from the free fit can lead past their lowest minimum.
        self.second_starts: list[Mapping[int, float]] = []

    @property
    def problem(self) -> Problem:
        return self.profile.problem

    @property
    def best(self) -> Point:
        """The lowest minimum so far. A conditional fit that comes out below it leads to a new one."""
        return self.profile.best

    @property
    def is_smooth(self) -> bool:
        """Whether Newton's method needs no help with kinks, corners, envelopes or a scale that the fit estimates."""
        problem = self.problem
        return problem.loss._has_scale and not (
            self._corners or problem.loss._kinked_at_zero or problem.loss._envelopes
        )

    def held(self, values: Mapping[int, float]) -> Point | None:
        """None where the loss is not finite."""
        before, point = self.best, self.profile.at(values)
        if point is not None:
            if values in self.second_starts and point is not self.best:
                self.second_starts.remove(values)
                point = self.profile.also_from_start(point)
            problem = self.problem.starting(point.x, values)
            if ends := [i for i in corners.indices(problem, self._corners, "end point") if i not in values]:
                self.profile.learn(point := end_points.lowest(problem, point, ends))
            self._check(problem, point, values)
        if self.best is not before:
            self._check(self.problem, self.best, {})
        return point

    def check_samples(self, pois: list[int]) -> None:
        """A likelihood ratio takes a normalising sample as exact, which must then hardly matter."""
        if not self.problem.objective.sample_sums():
            return
        free = self.problem.free_at(self.best) | np.isin(np.arange(len(self.best.x)), pois)
        if (inverse := inverse_on(self.best, free)) is None:
            return
        added = sample_errors.added_covariance(self.problem, self.best, inverse, free)
        assert added is not None
        for index in pois:
            growth = math.sqrt(1 + added[index, index] / (2 * self.problem.loss.errordef * inverse[index, index])) - 1
            if growth > 0.02:
                self.problems.append(
                    f"The normalising sample adds {growth:.0%} to the error of '{self.problem.loss.names[index]}', "
                    "which a likelihood ratio leaves out. Use a larger sample, or the fit's errors and minos."
                )

    def twice_rise(self, point: Point | None) -> float:
        """Twice the log-likelihood ratio to the best fit."""
        if point is None:
            return np.inf
        return max(0.0, (point.value - self.best.value) / self.problem.unit(self.best.value))

    def _check(self, problem: Problem, point: Point, held: Mapping[int, float]) -> None:
        if found := doubts_about(problem, point):
            which = describe({problem.loss.names[index]: value for index, value in held.items()})
            self.problems.append(f"The {'' if held else 'free '}fit{self._data}{which} is not valid. {found[0]}")


def doubts_about(problem: Problem, point: Point) -> list[str]:
    """Why the value at a point may not be that of the minimum."""
    found = [*point.doubts, *problem.loss._problems(problem.named(point.x))]
    return found if has_converged(problem.matching(point.x), point) else [*found, "It did not converge."]


def reported(problems: list[str], stacklevel: int = 3) -> tuple[str, ...]:
    """The problems, each once, after a warning about the first."""
    distinct = tuple(dict.fromkeys(problems))
    if distinct:
        more = f" There are {len(distinct) - 1} more problems." if len(distinct) > 1 else ""
        warnings.warn(distinct[0] + more, FitgraphWarning, stacklevel=stacklevel)
    return distinct


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """`problems` has a sentence for each fit behind it that cannot be trusted."""

    problems: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    valid: bool = dataclasses.field(init=False)
    # The labels and units of the parameters, for plots.
    _captions: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "valid", not self.problems)
