"""The parameters of the components: bounds from the data, overruled by the user's settings."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.cli.settings import Settings
from fitgraph.cli.shapes.components import Component
from fitgraph.errors import InputError
from fitgraph.model.variables import Observable, Parameter, unknown_name

_POSITIVE = ("sigma", "n", "n_low", "n_high", "alpha_low", "alpha_high")


def least_sigma(x: Observable, ordered_events: Floats) -> float:
    """A narrower peak would fit the rounding of the values, and its likelihood grows without limit."""
    gaps = np.diff(ordered_events)
    span = x.high - x.low
    return max(float(gaps[gaps > 0].min(initial=span / 100)) / 4, 1e-9 * span)


def make_parameters(
    components: Sequence[Component], x: Observable, narrowest: float, settings: Settings
) -> dict[str, Parameter]:
    """Their start values are mere stand-ins, except where the user gave one."""
    arguments = {name: argument for component in components for argument, name in component.names.items()}
    for name in settings.names:
        if name not in arguments:
            raise unknown_name(name, arguments)
    limits, parameters = _limits(x, narrowest), {}
    for name, argument in arguments.items():
        stand_in, *own = limits.get(argument, (0.0, -math.inf, math.inf))
        lower, upper = settings.bounds.get(name, own)
        if name in settings.fixed:
            _check_fixed(name, argument, settings.fixed[name])
            parameters[name] = Parameter(name, settings.fixed[name], fixed=True)
            continue
        start = settings.start.get(name, min(max(stand_in, lower), upper))
        if not lower <= start <= upper:
            raise InputError(
                f"The start value of '{name}' ({start:g}) is outside its bounds [{lower:g}, {upper:g}]. "
                f"Change it, or give --bounds {name}=LOW:HIGH."
            )
        parameters[name] = Parameter(name, start, lower, upper)
    return parameters


def _limits(x: Observable, narrowest: float) -> dict[str, tuple[float, float, float]]:
    """A usable value and the bounds of each argument. Slopes and coefficients have no bounds."""
    span = x.high - x.low
    return {
        "yield": (1.0, 0.0, math.inf),
        "mean": (x.low + span / 2, x.low, x.high),
        "sigma": (span, narrowest, 2 * span),
        "width": (span / 10, 0.0, 4 * span),
        "alpha": (1.5, -10.0, 10.0),
        **dict.fromkeys(("alpha_low", "alpha_high"), (1.5, 0.05, 10.0)),
        **dict.fromkeys(("n", "n_low", "n_high"), (4.0, 0.5, 200.0)),
    }


def _check_fixed(name: str, argument: str, value: float) -> None:
    if argument in _POSITIVE and value <= 0:
        raise InputError(f"'{name}' must be above 0, so it cannot be fixed at {value:g}.")
    if argument == "width" and value < 0:
        raise InputError(f"'{name}' must be 0 or more, so it cannot be fixed at {value:g}.")
