"""Checks of what the built-in densities are given."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.model.integration.limits import is_infinite_end
from fitgraph.model.variables import Observable, as_values, distinct, variables_in
from fitgraph.tracing.array import Array, holds_traced


def is_number(value: Any, number: float) -> bool:
    """Whether the value is that plain number. A parameter never is."""
    return isinstance(value, numbers.Real) and float(value) == number


def require_positive(pdf: Any, *names: str) -> None:
    """Of the arguments that are plain numbers."""
    for name in names:
        if isinstance(value := getattr(pdf, name), numbers.Real) and not 0 < float(value) < math.inf:
            raise InputError(f"The '{name}' of {type(pdf).__name__} must be positive and finite, not {value}.")


def require_not_negative(pdf: Any, *names: str) -> None:
    for name in names:
        if isinstance(value := getattr(pdf, name), numbers.Real) and not 0 <= float(value) < math.inf:
            raise InputError(f"The '{name}' of {type(pdf).__name__} must be 0 or more, and finite, not {value}.")


def require_finite(pdf: Any, *names: str) -> None:
    for name in names:
        if isinstance(value := getattr(pdf, name), numbers.Real) and not math.isfinite(value):
            raise InputError(f"The '{name}' of {type(pdf).__name__} must be finite, not {value}.")


def observable_list(x: Any, owner: str) -> tuple[Observable, ...]:
    """From one observable or several."""
    listed = tuple(x) if isinstance(x, list | tuple) else (x,)
    if not listed or not all(isinstance(each, Observable) for each in listed):
        raise InputError(f"The first argument of {owner} must be an Observable or a list of them, not {x!r}.")
    if len(distinct(listed)) < len(listed):
        raise InputError(f"An observable of {owner} is listed twice: {x!r}.")
    return listed


def finite_numbers(values: Any, what: str) -> Floats:
    """A copy, so that later changes to the user's array do not reach the density."""
    if holds_traced(values):
        raise InputError(f"{what} must be plain numbers, not parameters.")
    try:
        array = np.array(values, float)
    except (TypeError, ValueError):
        array = np.array(0.0)
    if array.ndim != 1:
        raise InputError(f"{what} must be a list of numbers, not {values!r:.80}.")
    if (at := first_of(np.flatnonzero(~np.isfinite(array)))) is not None:
        raise InputError(f"{what} must be finite, but the one at index {at} is {array[at]}.")
    return array


def increasing(values: Any, what: str) -> Floats:
    array = finite_numbers(values, what)
    if len(array) < 2:
        raise InputError(f"{what} must be at least two, not {len(array)}.")
    if (at := first_of(np.flatnonzero(np.diff(array) <= 0))) is not None:
        raise InputError(f"{what} must increase, but {array[at + 1]:g} follows {array[at]:g} (at index {at + 1}).")
    return array


def contents(values: Any, what: str) -> Floats | list[Array]:
    """Numbers that are not negative, as one array; or a list, if there are parameters among them."""
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    if not holds_traced(values):
        plain = finite_numbers(values, what)
        if (at := first_of(np.flatnonzero(plain < 0))) is not None:
            raise InputError(f"{what} cannot be negative, but the one at index {at} is {plain[at]:g}.")
        if len(plain) and not plain.any():
            raise InputError(f"{what} are all 0.")
        return plain
    traced = as_values(values, what)
    contents([1.0 if isinstance(each, Array) else each for each in values], what)
    if (other := first_of(variables_in(Observable, [each.node for each in traced]))) is not None:
        raise InputError(f"{what} may depend on parameters, but not on the observable '{other.name}'.")
    return traced


def is_endless(*ends: Any) -> bool:
    """Whether one of these ends of an integral is infinite, which is known when its closed form is traced."""
    return any(is_infinite_end(end.node) if isinstance(end, Array) else np.isinf(end).all() for end in ends)
