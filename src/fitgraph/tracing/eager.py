"""Runs the user's code on real values, with the arithmetic of compiled code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.tracing.python.calls import call
from fitgraph.tracing.python.mapping import for_each_now
from fitgraph.tracing.recording import not_recording
from fitgraph.tracing.trees import is_numbers, map_leaves

# How NumPy refuses an array where one number is wanted, in code whose source cannot be rewritten.
_WANTS_A_SCALAR = ("truth value of an array", "arrays can be converted to Python scalars")


def _as_numpy(value: Any) -> Any:
    # A copy, since compiled code never changes its arguments either.
    return np.array(value, subok=True) if is_numbers(value) or isinstance(value, np.ndarray) else value


def wants_a_scalar(error: Exception) -> bool:
    return isinstance(error, TypeError | ValueError) and any(phrase in str(error) for phrase in _WANTS_A_SCALAR)


def run_eagerly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = map_leaves(_as_numpy, (args, kwargs))
    with not_recording(), np.errstate(all="ignore"):
        try:
            return call(function, *args, **kwargs)
        except (TypeError, ValueError) as error:
            places = [i for i, arg in enumerate(args) if isinstance(arg, np.ndarray) and arg.ndim]
            if not places or not wants_a_scalar(error):
                raise

        def on(*elements: Any) -> Any:
            given = dict(zip(places, elements, strict=True))
            return call(function, *(given.get(i, arg) for i, arg in enumerate(args)), **kwargs)

        return for_each_now(on, [args[i] for i in places])
