"""A density from the user's own function."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.model.data.unbinned import events_from
from fitgraph.model.density.shape import Sample
from fitgraph.model.density.user_function import warn_of_order
from fitgraph.model.pdf.arguments import observable_list
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.ranges import require_finite
from fitgraph.model.variables import Observable, as_value
from fitgraph.tracing.array import Array
from fitgraph.tracing.python.calls import call


class Custom(Pdf):
    """`function(x, ..., **parameters)`, written with NumPy, and normalised by quadrature.

    With a `sample` of simulated events it is normalised by a sum over those, each with its `sample_weights`.
    """

    def __init__(
        self,
        x: Observable | Sequence[Observable],
        function: Callable[..., Any],
        /,
        *,
        name: str = "",
        sample: Any = None,
        sample_weights: Any = None,
        **parameters: Any,
    ) -> None:
        observables = observable_list(x, "Custom")
        if sample is None and sample_weights is not None:
            raise InputError("Custom has sample_weights but no sample.")
        if not callable(function):
            raise InputError(f"The second argument of Custom must be a function, not {function!r}.")
        own_name = getattr(function, "__name__", "")
        self.name = name or (own_name if own_name.isidentifier() else "")
        self.x, self.function = observables[0] if len(observables) == 1 else observables, function
        self._simulated = None if sample is None else _sample_of(sample, sample_weights, observables)
        self.arguments = {
            key: as_value(value, f"The '{key}' of Custom") if isinstance(value, float) else value
            for key, value in parameters.items()
        }
        self._check_call()
        warn_of_order(function, observables)
        self.__post_init__()

    @property
    def observables(self) -> tuple[Observable, ...]:
        return self.x if isinstance(self.x, tuple) else (self.x,)

    def _sample(self) -> Sample | None:
        return self._simulated

    def _check_call(self) -> None:
        try:
            inspect.signature(self.function).bind(*self.observables, **self.arguments)
        except TypeError as error:
            first = ["x"] if len(self.observables) == 1 else [x.name for x in self.observables]
            listed = ", ".join([*first, *(f"{key}=..." for key in self.arguments)])
            raise InputError(f"The function of '{self.label}' cannot be called as f({listed}): {error}.") from None
        except ValueError:
            pass  # Some built-in functions have no signature.

    def shape(self, x: Array, *others: Array) -> Any:
        return call(self.function, x, *others, **self.arguments)

    def _formula(self) -> tuple[Callable[..., Any], dict[str, Any]]:
        return (self.function, self.arguments) if type(self).shape is Custom.shape else (self.shape, {})

    def _is_built_in(self) -> bool:
        return False


def _sample_of(data: Any, weights: Any, observables: Sequence[Observable]) -> Sample:
    """Scaled so that, for a uniform sample, its sum is the integral."""
    for x in observables:
        require_finite(x, "A normalising sample stands for the volume of the ranges, so it")
    events = events_from(
        data, observables, weights, discrete={x.name: np.array(x.values) for x in observables if x.values}
    )
    volume = math.prod(len(x.values) if x.values else x.high - x.low for x in observables)
    shares = np.ones(len(events)) if events.weights is None else events.weights
    return Sample(events.columns, shares * (volume / events.total))
