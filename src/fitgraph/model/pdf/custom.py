"""A density from the user's own function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from fitgraph.errors import InputError
from fitgraph.model.density.user_function import warn_of_order
from fitgraph.model.pdf.arguments import observable_list
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, as_value
from fitgraph.tracing.array import Array
from fitgraph.tracing.python.calls import call


class Custom(Pdf):
    """A density from your own Python function, written with NumPy.

    The function need not be normalised: that is done by numerical integration, or by a sum over simulated events.

    Parameters
    ----------
    x : Observable or list of Observable
        The observables.
    function : callable
        The shape, which must not be negative. It is called as `function(x, **parameters)`, or with several observables
        as `function(x, y, ..., **parameters)`, in their order.
    name : str, optional
        The name in plots and messages. The default is the function's.
    sample : array_like or dict, optional
        Simulated events to normalise on. The norm is the mean of the shape over them, times the volume of the ranges.
        So a simulation that has passed the detector brings its efficiency with it.
    sample_weights : array_like, optional
        The weight of each event of `sample`.
    **parameters
        The function's other arguments: parameters, expressions, numbers or anything else that it takes.

    Examples
    --------
    >>> def rayleigh(r, sigma):
    ...     return r * np.exp(-0.5 * (r / sigma) ** 2)
    >>> r = fg.Observable("r", 0, 10)
    >>> fg.pdf.Custom(r, rayleigh, sigma=fg.Parameter("sigma", 1, 0.1, 5)).pdf([1, 2]).round(3)
    array([0.607, 0.271])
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
        if not callable(function):
            raise InputError(f"The second argument of Custom must be a function, not {function!r}.")
        own_name = getattr(function, "__name__", "")
        self.name = name or (own_name if own_name.isidentifier() else "")
        self.x, self.function = observables[0] if len(observables) == 1 else observables, function
        if sample is not None or sample_weights is not None:
            self._take_sample(sample, sample_weights)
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
