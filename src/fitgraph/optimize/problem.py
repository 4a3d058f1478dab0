"""A loss as a problem for a minimiser."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.errors import InputError
from fitgraph.likelihood.compiled.objective import Objective
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.misspellings import warn_caller
from fitgraph.model.variables import Parameter, by_element, check_start, checked_bounds, number, unknown_name
from fitgraph.optimize.bounded import BoundedProblem


@dataclass(frozen=True)
class Problem(BoundedProblem):
    """A loss with start values, bounds, and the parameters that are held."""

    objective: Objective
    loss: Loss = dataclasses.field(kw_only=True)
    # How the errors allow for weights.
    errors: str = "sandwich"
    # Toys are drawn from a density's normalising sample, which for them is the truth and has no error.
    samples_are_exact: bool = False
    # The envelopes' indices that a fit chooses. They count as fixed, since they have no derivative.
    switching: tuple[int, ...] = ()
    # With envelopes, the parameters that are fixed only because their densities are not chosen.
    unused: Mask | None = None

    @classmethod
    def of(cls, loss: Loss, start: Any = None, fixed: Any = None, bounds: Any = None) -> Problem:
        """From the arguments of `fit`."""
        if not isinstance(loss, Loss):
            raise InputError(f"Expected a loss, such as fg.NLL(model, data), and got {type(loss).__name__}.")
        loss = loss._up_to_date()
        for message in loss._misspellings:
            warn_caller(message)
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
        held |= lower == upper
        indices = sorted({loss._positions[each.index.name] for each in loss._envelopes})
        for index in indices:
            lower[index], upper[index] = max(np.ceil(lower[index]), 0), min(upper[index] // 1, loss._defaults[2][index])
            if x[index] % 1 or not lower[index] <= x[index] <= upper[index]:
                raise InputError(
                    f"'{loss.names[index]}' is the index of an Envelope, so it must be a whole number from 0 to "
                    f"{upper[index]:g}, not {x[index]:g}."
                )
        switching, held[indices] = tuple(index for index in indices if not held[index]), True
        unused = np.zeros_like(held) if indices else None
        return cls(loss._objective(x), x, lower, upper, held, loss=loss, switching=switching, unused=unused).matching(x)

    def matching(self, x: Floats) -> Self:
        """With those parameters free that the envelopes use at `x`."""
        if self.unused is None:
            return self
        held, unused = self.fixed & ~self.unused, np.zeros_like(self.fixed)
        unused[[self.loss._positions[name] for name in self.loss._unused(self.named(x))]] = True
        return dataclasses.replace(self, fixed=held | unused, unused=unused & ~held)

    def starting(self, x: Floats, holding: Iterable[int] = ()) -> Self:
        if self.unused is None:
            return super().starting(x, holding)
        holding, unused = list(holding), self.unused.copy()
        unused[holding] = False
        switching = tuple(index for index in self.switching if index not in holding)
        return dataclasses.replace(super().starting(x, holding), switching=switching, unused=unused).matching(x)

    @property
    def held(self) -> Mask:
        """Those that stay fixed whatever the envelopes choose."""
        if self.unused is None:
            return self.fixed
        return self.fixed & ~self.unused & ~np.isin(np.arange(len(self.fixed)), self.switching)

    def __reduce__(self) -> tuple[Any, ...]:
        settings: tuple[Any, ...] = self.start, self.lower, self.upper, self.fixed, None, False, self.errors
        settings += self.samples_are_exact, self.switching, self.unused
        return _with_objective, (self.objective.level, self.loss, *settings)

    def unit(self, value: float) -> float:
        loss = self.loss
        return loss.errordef if loss._has_scale else max(loss._unit(value, int((~self.fixed).sum())), loss._least_unit)

    @property
    def widths(self) -> Floats:
        return self.loss._constraint_widths

    @property
    def kinked(self) -> Mask | None:
        names = self.loss._kinked_at_zero
        return np.array([name in names for name in self.loss.names]) if names else None

    def is_meaningless(self, x: Floats) -> bool:
        """A loss can fall without end once a density or rate is negative where there are no events."""
        return bool(self.loss._problems(self.named(x)))

    def named(self, x: Floats) -> dict[str, float]:
        return dict(zip(self.loss.names, x.tolist(), strict=True))

    def index(self, parameter: Any) -> int:
        if not isinstance(parameter, str | Parameter):
            raise InputError(f"Expected one parameter or its name, and got {parameter!r:.200}.")
        (index, name, _), *others = _entries(self.loss, {parameter: None})
        if others:
            raise InputError(f"Expected one parameter, and got an array of them. Name an element, such as '{name}'.")
        return index


def _with_objective(level: int, loss: Loss, start: Floats, *settings: Any) -> Problem:
    return Problem(loss._objective(start).at_level(level, start), start, *settings, loss=loss)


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
