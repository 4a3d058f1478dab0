"""The numbers of a fit, without its model and data: all that a saved result holds."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fitgraph import display
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.fit.propagation import Estimate, propagate
from fitgraph.model.density.blinding import Blinding
from fitgraph.model.variables import Parameter, by_element, unknown_name


class Minimum(NamedTuple):
    """One of the minima that restarts found."""

    fval: float
    values: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """A minimum with its errors. Fixed parameters are included, with errors and rows of 0.

    `problems` says in sentences why it is not `valid`. `events_outside` counts events left out as out of range.
    `notes` are things to know of a valid fit too, such as that some derivatives are numerical.
    `minima` lists the distinct ones that restarts found, lowest first.
    """

    values: dict[str, float]
    errors: dict[str, float]
    # An array, or what becomes one when it is asked for.
    _covariance: Any = field()
    fval: float
    edm: float
    fixed: tuple[str, ...]
    at_bound: tuple[str, ...]
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    events: int
    events_outside: int
    minima: tuple[Minimum, ...]
    minimizer: str
    _blindings: tuple[Blinding, ...] = field()
    # Times its transpose it is the covariance, if that is too ill-conditioned to be used itself.
    _covariance_root: Floats | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.values)

    @property
    def valid(self) -> bool:
        """A small estimated distance to the minimum, a positive-definite Hessian, and a model that makes sense."""
        return not self.problems

    @property
    def blind(self) -> tuple[str, ...]:
        """The parameters whose values include a hidden offset."""
        hidden = {each.name for each in self._blindings}
        return tuple(name for name in self.values if name in hidden)

    @functools.cached_property
    def covariance(self) -> Floats:
        return np.asarray(self._covariance)

    def covariance_of(self, parameters: Sequence[Any] | str | Parameter) -> Floats:
        """The block of these parameters, which for a large model takes far less than the whole matrix."""
        places = {name: index for index, name in enumerate(self.values)}
        listed = [parameters] if isinstance(parameters, str | Parameter) else parameters
        indices = [places[name] for each in listed for name in self._names_of(getattr(each, "name", each))]
        return self._covariance[:, indices][indices]  # type: ignore[no-any-return]

    @property
    def correlation(self) -> Floats:
        with np.errstate(invalid="ignore"):
            errors = np.sqrt(self.covariance.diagonal())
            errors = np.where(errors == 0, 1.0, errors)
            return self.covariance / errors / errors[:, None]

    def propagate(self, expression: Any, /, *parameters: Any) -> Estimate:
        """The value, error and covariance of an expression of parameters, a list of those, or a function.

        A function is called with the `parameters` that follow it, by default those that its arguments are named after.
        """
        estimate = propagate(self, expression, parameters)
        self._warn_if_invalid()
        return estimate

    def to_latex(self) -> str:
        """The parameters as a `tabular`, which needs no package."""
        return display.as_latex(self)

    def to_json(self) -> str:
        """What `fg.save` writes."""
        from fitgraph.formats.results import json_of

        return json_of(self)

    def _estimate(self, value: Floats, slopes: Floats, *, blind: bool = False) -> Estimate:
        if (root := self._covariance_root) is None:
            return Estimate.of(value, slopes, self.covariance, blind=blind)
        return Estimate.of(value, slopes @ root, np.eye(root.shape[1]), blind=blind)

    def _names_of(self, name: Any) -> list[str]:
        """The name itself, or for an array parameter those of its elements."""
        names = list(by_element({name: 0}, self.values)) if isinstance(name, str) else []
        if not names or names[0] not in self.values:
            raise unknown_name(name, self.values)
        return names

    def _parameter(self, name: str) -> Parameter:
        return Parameter(name, 0)

    def _warn_if_invalid(self) -> None:
        if not self.valid:
            warnings.warn(f"The fit is not valid. {self.problems[0]}", FitgraphWarning, stacklevel=3)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def unblind(result: Summary, phrase: str) -> dict[str, float]:
    """The true values of the parameters that were blinded with this phrase. Their errors are the result's own."""
    if not isinstance(result, Summary):
        raise InputError(f"unblind takes the result of a fit, not a {type(result).__name__}.")
    if not result.blind:
        raise InputError("This fit has no blind parameter.")
    offsets = {each.name: each.offset(phrase) for each in result._blindings if each.fits(phrase)}
    if not offsets:
        raise InputError(f"That is not the phrase of {' or '.join(map(repr, result.blind))}.")
    return {name: value - offsets[name] for name, value in result.values.items() if name in offsets}
