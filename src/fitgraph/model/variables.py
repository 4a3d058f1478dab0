"""Parameters and observables: the named leaves of a model's graph."""

from __future__ import annotations

import difflib
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph.node import INPUT, Node, ordered, placeholder
from fitgraph.graph.shapes import Dim
from fitgraph.tracing.array import Array, Datum
from fitgraph.tracing.scalars import Kind

# What a density takes for a parameter: a number, a `Parameter`, or an expression of those and observables.
Value = Array | float


@dataclass(frozen=True, repr=False)
class _ParameterLabel:
    name: str
    start: float
    lower: float
    upper: float
    fixed: bool

    def __repr__(self) -> str:
        bounds = "" if (self.lower, self.upper) == (-math.inf, math.inf) else f", {self.lower!r}, {self.upper!r}"
        return f"Parameter({self.name!r}, {self.start!r}{bounds}{', fixed=True' if self.fixed else ''})"


@dataclass(frozen=True, eq=False, repr=False)
class _VectorLabel:
    parameters: Sequence[Parameter]

    def __repr__(self) -> str:
        return f"{len(self.parameters)} parameters"


@dataclass(frozen=True, repr=False)
class _ObservableLabel:
    name: str
    low: Datum
    high: Datum
    values: tuple[float, ...] | None = None

    def __repr__(self) -> str:
        if self.values:
            return f"Observable.discrete({self.name!r}, {list(self.values)!r})"
        return f"Observable({self.name!r}, {self.low!r}, {self.high!r})"


def number(value: Any, what: str) -> float:
    """A plain number that is not NaN."""
    if type(value) is float and value == value:
        return value
    if not isinstance(value, numbers.Real) and not (isinstance(value, np.ndarray) and value.shape == ()):
        raise InputError(f"{what} must be a number, not {value!r}.")
    if math.isnan(value):
        raise InputError(f"{what} is NaN.")
    return float(value)


def checked_bounds(name: str, lower: float | None, upper: float | None) -> tuple[float, float]:
    low = -math.inf if lower is None else number(lower, f"The lower bound of '{name}'")
    high = math.inf if upper is None else number(upper, f"The upper bound of '{name}'")
    if low > high:
        raise InputError(f"The lower bound of '{name}' ({low:g}) is above its upper bound ({high:g}).")
    return low, high


def check_start(name: str, start: float, lower: float, upper: float) -> None:
    if not lower <= start <= upper or math.isinf(start):
        raise InputError(f"The start value of '{name}' ({start:g}) is outside its bounds [{lower:g}, {upper:g}].")


def _checked_name(name: Any, kind: str) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"The first argument of {kind} is its name, a string that is not empty. Got {name!r}.")
    return name


class _Variable(Array):
    __slots__ = ()
    _kind = Kind.PARAMETER

    @property
    def name(self) -> str:
        return self.node.attr.name  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return repr(self.node.attr)

    __hash__ = object.__hash__


class Parameter(_Variable):
    """A named unknown, with a start value and optional bounds. It never changes: fits return their values."""

    __slots__ = ()

    def __init__(
        self, name: str, start: float, lower: float | None = None, upper: float | None = None, fixed: bool = False
    ) -> None:
        bounds = checked_bounds(_checked_name(name, "Parameter"), lower, upper)
        start = number(start, f"The start value of '{name}'")
        check_start(name, start, *bounds)
        self.node = placeholder(_ParameterLabel(name, start, *bounds, bool(fixed)))

    def __getattr__(self, name: str) -> Any:
        if name in ("value", "error", "set_value", "getVal", "setVal", "getError", "setConstant", "floating"):
            raise AttributeError(
                f"A Parameter has no '{name}', since it never changes. Read result.values[{self.name!r}] and "
                "result.errors, and give start= or fixed= to the fit."
            )
        return super().__getattr__(name)

    @property
    def start(self) -> float:
        return self.node.attr.start  # type: ignore[no-any-return]

    @property
    def lower(self) -> float:
        return self.node.attr.lower  # type: ignore[no-any-return]

    @property
    def upper(self) -> float:
        return self.node.attr.upper  # type: ignore[no-any-return]

    @property
    def fixed(self) -> bool:
        return self.node.attr.fixed  # type: ignore[no-any-return]


class Observable(_Variable):
    """A measured quantity: the name of its column, and the range that densities are normalised on."""

    __slots__ = ()
    _kind = Kind.NUMPY

    def __init__(self, name: str, low: float, high: float) -> None:
        _checked_name(name, "Observable")
        low, high = number(low, f"The low end of '{name}'"), number(high, f"The high end of '{name}'")
        if not -math.inf < low < high < math.inf:
            raise InputError(f"The range of '{name}' must be finite and run from low to high, not [{low:g}, {high:g}].")
        self.node = placeholder(_ObservableLabel(name, Datum(low), Datum(high)))

    @classmethod
    def discrete(cls, name: str, values: Iterable[float]) -> Observable:
        """One that takes only these values, such as a flavour tag. Densities are summed over them."""
        _checked_name(name, "Observable")
        listed = sorted(
            {number(value, f"Each value of '{name}'") for value in _listed(values, f"The values of '{name}'")}
        )
        if len(listed) < 2 or math.isinf(listed[0]) or math.isinf(listed[-1]):
            raise InputError(f"'{name}' needs at least two different values, all finite, not {listed}.")
        made = cls.__new__(cls)
        made.node = placeholder(_ObservableLabel(name, Datum(listed[0]), Datum(listed[-1]), tuple(listed)))
        return made

    @property
    def values(self) -> tuple[float, ...] | None:
        """Those of a discrete observable, in order."""
        return self.node.attr.values  # type: ignore[no-any-return]

    @property
    def low(self) -> float:
        return self.node.attr.low  # type: ignore[no-any-return]

    @property
    def high(self) -> float:
        return self.node.attr.high  # type: ignore[no-any-return]


V = TypeVar("V", Parameter, Observable)


def distinct(variables: Iterable[V]) -> tuple[V, ...]:
    """Each variable once, in order. Two that share a name must be defined alike."""
    by_name: dict[str, V] = {}
    for variable in variables:
        first = by_name.setdefault(variable.name, variable)
        if first.node is not variable.node:
            raise InputError(
                f"Two different {type(variable).__name__.lower()}s are named '{variable.name}': {first!r} and "
                f"{variable!r}. Use one object in both places to share it, or rename one."
            )
    return tuple(by_name.values())


def variables_in(kind: type[V], nodes: Iterable[Node]) -> tuple[V, ...]:
    """The parameters, or the observables, that the nodes depend on."""
    label = _ParameterLabel if kind is Parameter else _ObservableLabel
    found: list[V] = []
    for node in ordered(nodes):
        if node.op is INPUT and isinstance(node.attr, label):
            found.append(kind.__new__(kind))
            found[-1].node = node
        elif node.op is INPUT and isinstance(node.attr, _VectorLabel) and kind is Parameter:
            found += node.attr.parameters  # type: ignore[arg-type]
    return distinct(found)


def parameter_vector(parameters: Sequence[Parameter]) -> Node:
    """Many parameters as one leaf of symbolic length, so that the graph does not grow with their number."""
    return placeholder(_VectorLabel(tuple(parameters)), (Dim(object()),))


def parameter_leaves(nodes: Iterable[Node]) -> dict[Node, list[str]]:
    """Each leaf that holds parameters, with their names."""
    return {
        node: [node.attr.name] if isinstance(node.attr, _ParameterLabel) else [p.name for p in node.attr.parameters]
        for node in ordered(nodes)
        if node.op is INPUT and isinstance(node.attr, _ParameterLabel | _VectorLabel)
    }


def unknown_name(name: object, names: Iterable[str], kind: str = "parameter") -> InputError:
    names = list(names)
    close = difflib.get_close_matches(str(name), names, 1)
    listed = ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return InputError(f"There is no {kind} named {name!r}.{hint} The {kind}s are: {listed or 'none'}.")


def by_name(mapping: Mapping[Any, Any] | None, example: str = "{'mean': 1.0}") -> dict[str, Any]:
    """A mapping whose keys are names, or the variables themselves."""
    if mapping is not None and not hasattr(mapping, "items"):
        if hasattr(mapping, "fval"):
            raise InputError("Expected a mapping by name, and got the result of a fit. Give its .values.")
        raise InputError(f"Expected a mapping by name, such as {example}, and got {mapping!r:.200}.")
    return {
        key.name if isinstance(key, _Variable) else key: value
        for key, value in ({} if mapping is None else mapping).items()
    }


def complete(parameters: Sequence[Parameter], values: Mapping[Any, Any] | None) -> dict[str, float]:
    """A value for each parameter, by default its start.

    Other names may come along, so that a part can take a whole fit's values, but not in place of a
    parameter that is left out: that is what a misspelling looks like.
    """
    given = by_name(values)
    found = {p.name: number(given.get(p.name, p.start), f"The value of '{p.name}'") for p in parameters}
    others = [name for name in given if name not in found]
    if others and any(p.name not in given and (not p.fixed or _resembles(p.name, others)) for p in parameters):
        raise unknown_name(others[0], found)
    return found


def _resembles(name: str, others: Iterable[object]) -> bool:
    return bool(difflib.get_close_matches(name, [str(other) for other in others], 1, 0.8))


def as_value(value: Any, what: str) -> Array:
    """An argument as a traced scalar. A number becomes data, so another compiles nothing."""
    if isinstance(value, Array):
        if value.ndim:
            raise InputError(f"{what} must be one value, not an array.")
        return value
    if not isinstance(value, numbers.Real | np.ndarray):
        raise InputError(f"{what} must be a number, a Parameter or an expression of parameters, not {value!r}.")
    return Array(Datum(number(value, what)).node, Kind.PARAMETER)


def _listed(values: Any, what: str) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, str) or getattr(values, "ndim", 1) != 1:
        raise InputError(f"{what} must be a list, not {values!r}.")
    return list(values)


def as_values(values: Any, what: str) -> list[Array]:
    return [as_value(value, f"Each of {what[0].lower()}{what[1:]}") for value in _listed(values, what)]


def describe(values: Mapping[str, float]) -> str:
    shown = [f"{name} = {value:.6g}" for name, value in list(values.items())[:12]]
    return " for " + ", ".join(shown) + (", ..." if len(values) > 12 else "") if values else ""
