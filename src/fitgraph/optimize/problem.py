"""What a minimiser is given, and a point with its derivatives."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.errors import InputError
from fitgraph.likelihood.compiled.objective import Objective
from fitgraph.likelihood.loss import Loss
from fitgraph.linalg.cholesky import Factor
from fitgraph.model.variables import Parameter, by_element, check_start, checked_bounds, number, unknown_name

# A dense matrix of more parameters than this is made only if the user asks for it.
MOST_DENSE = 4000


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

    def doubted(self, *doubts: str) -> Point:
        return self._replace(doubts=(*self.doubts, *doubts))

    def factor_on(self, chosen: Mask) -> Factor | None:
        """Of that block of a dense Hessian."""
        if self.factor and self.factor.is_of(self.hessian, chosen):
            return self.factor
        return Factor.of(self.hessian, chosen)


@dataclass(frozen=True)
class Problem:
    """A loss with start values, bounds, and the parameters that are held."""

    loss: Loss
    objective: Objective
    start: Floats
    lower: Floats
    upper: Floats
    fixed: Mask
    added_curvature: Floats | None = None
    # How the errors allow for weights.
    errors: str = "sandwich"
    # Whether the Hessian must be an array, however large.
    is_dense: bool = False
    # Toys are drawn from a density's normalising sample, which for them is the truth and has no error.
    samples_are_exact: bool = False

    @classmethod
    def of(cls, loss: Loss, start: Any = None, fixed: Any = None, bounds: Any = None) -> Problem:
        """From the arguments of `fit`."""
        if not isinstance(loss, Loss):
            raise InputError(f"Expected a loss, such as fg.NLL(model, data), and got {type(loss).__name__}.")
        loss = loss._now()
        x, lower, upper, held = (column.copy() for column in loss._defaults)
        for index, name, pair in _entries(loss, bounds, pairs=True):
            if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
                raise InputError(f"The bounds of '{name}' must be (lower, upper), not {pair!r}.")
            lower[index], upper[index] = checked_bounds(name, *pair)
        for index, name, value in _entries(loss, start):
            x[index] = number(value, f"The start value of '{name}'")
        for index, name, value in _entries(loss, _as_mapping(fixed)):
            flag = isinstance(value, bool | np.bool_)
            held[index] = value if flag else True
            x[index] = x[index] if flag else number(value, f"The fixed value of '{name}'")
        for index in np.flatnonzero(~((lower <= x) & (x <= upper) & np.isfinite(x))).tolist():
            check_start(loss.names[index], x[index], lower[index], upper[index])
        return cls(loss, loss._objective(x), x, lower, upper, held | (lower == upper))

    def __reduce__(self) -> tuple[Any, ...]:
        settings = self.start, self.lower, self.upper, self.fixed, None, self.errors
        return _with_objective, (self.objective.level, self.loss, *settings)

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
        """Neither fixed, nor pressed against a bound."""
        x, slope = point.x, point.gradient
        return ~(self.fixed | ((x <= self.lower) & (slope > 0.0)) | ((x >= self.upper) & (slope < 0.0)))

    def unit(self, value: float) -> float:
        """The rise of the loss at one standard deviation, for judging convergence."""
        loss = self.loss
        return loss.errordef if loss._has_scale else max(loss._unit(value, int((~self.fixed).sum())), loss._least_unit)

    def named(self, x: Floats) -> dict[str, float]:
        return dict(zip(self.loss.names, x.tolist(), strict=True))

    def index(self, parameter: Any) -> int:
        if not isinstance(parameter, str | Parameter):
            raise InputError(f"Expected one parameter or its name, and got {parameter!r:.200}.")
        (index, name, _), *others = _entries(self.loss, {parameter: None})
        if others:
            raise InputError(f"Expected one parameter, and got an array of them. Name an element, such as '{name}'.")
        return index

    def starting(self, x: Floats, holding: Iterable[int] = ()) -> Problem:
        fixed = self.fixed.copy()
        for index in holding:
            fixed[index] = True
        return dataclasses.replace(self, start=x, fixed=fixed)


def _with_objective(level: int, loss: Loss, start: Floats, *settings: Any) -> Problem:
    return Problem(loss, loss._objective(start).at_level(level, start), start, *settings)


def _as_mapping(fixed: Any) -> Any:
    """Names alone are held at their start values."""
    if isinstance(fixed, str | Parameter):
        return {fixed: True}
    return dict.fromkeys(fixed, True) if isinstance(fixed, list | tuple | set) else fixed


def _entries(loss: Loss, mapping: Mapping[Any, Any] | None, *, pairs: bool = False) -> Iterable[tuple[int, str, Any]]:
    for name, value in by_element(mapping, loss._positions, pairs=pairs).items():
        if name not in loss._positions:
            raise unknown_name(name, loss.names)
        yield loss._positions[name], name, value
