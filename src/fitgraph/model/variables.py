"""Parameters and observables: the named leaves of a model's graph."""

from __future__ import annotations

import difflib
import functools
import itertools
import math
import numbers
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import INPUT, Node, placeholder, toposort
from fitgraph.graph.shapes import Dim
from fitgraph.tracing.array import Array
from fitgraph.tracing.captured import Datum
from fitgraph.tracing.scalars import Kind

# What a density takes for a parameter: a number, a `Parameter`, or an expression of those and observables.
Value = Array | float


class Caption(NamedTuple):
    """How plots show a variable."""

    label: str | None = None
    unit: str | None = None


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

    @functools.cached_property
    def names(self) -> list[str]:
        return [each.name for each in self.parameters]


@dataclass(frozen=True, repr=False)
class _ArrayLabel:
    """`settings` holds the bytes of four rows: the starts, the lower and upper bounds, and which are fixed."""

    name: str
    settings: bytes

    def __repr__(self) -> str:
        return f"Parameter({self.name!r}, {np.array2string(self.rows[0], threshold=6, separator=', ')})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _ArrayLabel, (self.name, self.settings), {"caption": _caption_of(self)}

    @property
    def rows(self) -> Floats:
        return np.frombuffer(self.settings).reshape(4, -1)

    @functools.cached_property
    def names(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(self.rows.shape[1])]

    def element(self, index: int) -> Parameter:
        name, (label, unit) = self.names[index], _caption_of(self)
        return Parameter(name, *self.rows[:, index].tolist(), label=label and label + name[len(self.name) :], unit=unit)

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        return list(map(self.element, range(len(self.names))))


@dataclass(frozen=True, repr=False)
class _ObservableLabel:
    name: str
    low: Datum
    high: Datum
    values: tuple[float, ...] | None = None
    labels: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        if self.values:
            return f"Observable.discrete({self.name!r}, {list(self.labels or self.values)!r})"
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


def _caption_of(leaf: object) -> Caption:
    return vars(leaf).get("caption", _NO_CAPTION)  # type: ignore[no-any-return]


_NO_CAPTION = Caption()


class _Variable(Array):
    __slots__ = ("_own_caption",)
    _kind = Kind.PARAMETER

    def _set_caption(self, label: str | None, unit: str | None) -> None:
        """Variables that are defined alike share one leaf, whatever their captions.

        The leaf keeps the latest, beside the fields that are compared, for where only an expression is left.
        """
        for what, text in ("label", label), ("unit", unit):
            if not isinstance(text, str | None):
                raise InputError(f"The {what} of '{self.name}' must be text, not {text!r:.60}.")
        self._own_caption = vars(self.node.attr)["caption"] = Caption(label, unit)

    @property
    def _caption(self) -> Caption:
        return getattr(self, "_own_caption", _NO_CAPTION)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {"node": self.node} | ({"_own_caption": self._caption} if any(self._caption) else {})

    @property
    def label(self) -> str | None:
        """The text that plots show in place of the name, or None."""
        return self._caption.label

    @property
    def unit(self) -> str | None:
        """The unit that plots show, or None."""
        return self._caption.unit

    @property
    def name(self) -> str:
        """The name, by which data, results and options refer to the variable."""
        return self.node.attr.name  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return repr(self.node.attr)

    __hash__ = object.__hash__


class Parameter(_Variable):
    """An unknown number that a fit finds, with a start value and optional bounds.

    A parameter never changes: a fit returns the fitted values in its result. Arithmetic and NumPy's functions on
    parameters give expressions, which can stand wherever a parameter can. Two parameters of one name must be
    defined alike, apart from their labels and units, and are then the same unknown.

    Parameters
    ----------
    name : str
        The name under which results list it.
    start : float or array_like
        The value that a fit starts from. A flat array makes one array of unknowns, which results name "v[0]", "v[1]"
        and so on. The bounds and `fixed` may then be arrays too.
    lower, upper : float, optional
        The bounds. By default there are none.
    fixed : bool, default False
        Whether fits hold it at its start value.
    label : str, optional
        The text that plots show in place of the name. Anything between dollar signs is typeset as mathematics.
    unit : str, optional
        The unit that plots show, such as "GeV". It converts nothing.

    Examples
    --------
    >>> mass = fg.Parameter("mass", 91, 80, 100, label="$m_Z$", unit="GeV")
    >>> mass.start, mass.upper, mass.unit
    (91.0, 100.0, 'GeV')
    >>> fg.Parameter("v", np.ones(300), lower=0)[2]
    Parameter('v[2]', 1.0, 0.0, inf)
    """

    __slots__ = ()

    def __new__(cls, name: Any = None, start: Any = None, *_: Any, **__: Any) -> Parameter:
        is_array = isinstance(start, list | tuple | np.ndarray) and np.ndim(start) > 0
        return super().__new__(ParameterArray if is_array and cls is Parameter else cls)

    def __init__(
        self,
        name: str,
        start: float,
        lower: float | None = None,
        upper: float | None = None,
        fixed: bool = False,
        *,
        label: str | None = None,
        unit: str | None = None,
    ) -> None:
        bounds = checked_bounds(_checked_name(name, "Parameter"), lower, upper)
        start = number(start, f"The start value of '{name}'")
        check_start(name, start, *bounds)
        self.node = placeholder(_ParameterLabel(name, start, *bounds, bool(fixed)))
        self._set_caption(label, unit)

    def __getattr__(self, name: str) -> Any:
        if name in ("value", "error", "set_value", "getVal", "setVal", "getError", "setConstant", "floating"):
            raise AttributeError(
                f"A Parameter has no '{name}', since it never changes. Read result.values[{self.name!r}] and "
                "result.errors, and give start= or fixed= to the fit."
            )
        return super().__getattr__(name)

    @property
    def start(self) -> float:
        """The value that a fit starts from."""
        return self.node.attr.start  # type: ignore[no-any-return]

    @property
    def lower(self) -> float:
        """The lower bound, which is minus infinity if there is none."""
        return self.node.attr.lower  # type: ignore[no-any-return]

    @property
    def upper(self) -> float:
        """The upper bound, which is infinity if there is none."""
        return self.node.attr.upper  # type: ignore[no-any-return]

    @property
    def fixed(self) -> bool:
        """Whether fits hold the parameter at its start value."""
        return self.node.attr.fixed  # type: ignore[no-any-return]


class ParameterArray(Parameter):
    """One leaf of the graph for all its elements. A single element is a `Parameter` of its own."""

    __slots__ = ()
    _kind = Kind.NUMPY

    def __init__(
        self,
        name: str,
        start: Any,
        lower: Any = None,
        upper: Any = None,
        fixed: Any = False,
        *,
        label: str | None = None,
        unit: str | None = None,
    ) -> None:
        _checked_name(name, "Parameter")
        given = start, -math.inf if lower is None else lower, math.inf if upper is None else upper, fixed
        try:
            rows = np.array([np.broadcast_to(each, len(start)) for each in given], float)
        except (TypeError, ValueError):
            raise InputError(
                f"The start of '{name}' must be a flat array of numbers, and its bounds numbers or arrays like it."
            ) from None
        if not rows.size:
            raise InputError(f"The start of '{name}' is empty.")
        wrong = np.flatnonzero(~((rows[1] <= rows[0]) & (rows[0] <= rows[2]) & np.isfinite(rows[0])))
        if len(wrong):
            Parameter(f"{name}[{wrong[0]}]", *rows[:, wrong[0]].tolist())
        self.node = placeholder(_ArrayLabel(name, rows.tobytes()), (len(start),))
        self._set_caption(label, unit)

    def __getitem__(self, key: Any) -> Array:
        if isinstance(key, Observable) and key.values == tuple(range(len(key.values or [0]))):
            key = key.astype(int)
        is_element = isinstance(key, numbers.Integral) and not isinstance(key, bool)
        return self.node.attr.element(key) if is_element else Array(self.node)[key]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "node" and hasattr(self, "node"):
            raise InputError(f"The parameter '{self.name}' cannot be changed in place. Change a copy of it.")
        super().__setattr__(name, value)

    start = property(lambda self: self.node.attr.rows[0])
    lower = property(lambda self: self.node.attr.rows[1])
    upper = property(lambda self: self.node.attr.rows[2])
    fixed = property(lambda self: self.node.attr.rows[3] != 0)


class Observable(_Variable):
    r"""A measured quantity, with the range on which densities are normalised.

    Parameters
    ----------
    name : str
        The name of its column in the data.
    low, high : float
        The ends of its range. Either may be infinite.
    label : str, optional
        The text that plots show in place of the name. Anything between dollar signs is typeset as mathematics.
    unit : str, optional
        The unit that plots show, such as "GeV". It converts nothing.

    Examples
    --------
    >>> m = fg.Observable("m_mumu", 70, 110, label=r"$m_{\mu\mu}$", unit="GeV")
    >>> m.name, m.high - m.low, m.unit
    ('m_mumu', 40.0, 'GeV')
    """

    __slots__ = ()
    _kind = Kind.NUMPY

    def __init__(
        self, name: str, low: float, high: float, *, label: str | None = None, unit: str | None = None
    ) -> None:
        _checked_name(name, "Observable")
        low, high = number(low, f"The low end of '{name}'"), number(high, f"The high end of '{name}'")
        if not low < high:
            raise InputError(f"The range of '{name}' must run from low to high, not [{low:g}, {high:g}].")
        self.node = placeholder(_ObservableLabel(name, Datum(low), Datum(high)))
        self._set_caption(label, unit)

    @classmethod
    def discrete(
        cls, name: str, values: Iterable[float] | Iterable[str], *, label: str | None = None, unit: str | None = None
    ) -> Observable:
        """Make an observable that takes only the listed values, such as a flavour tag.

        Densities are summed over the values, where they would be integrated over a range.

        Parameters
        ----------
        name : str
            The name of its column in the data.
        values : iterable of float or of str
            At least two different numbers. They may instead be names, such as ["barrel", "endcap"], which stand for
            0, 1 and so on.
        label : str, optional
            The text that plots show in place of the name. Anything between dollar signs is typeset as mathematics.
        unit : str, optional
            The unit that plots show, such as "GeV". It converts nothing.

        Returns
        -------
        Observable
            The discrete observable.

        Examples
        --------
        >>> fg.Observable.discrete("tag", [1, -1]).values
        (-1.0, 1.0)
        >>> fg.Observable.discrete("region", ["barrel", "endcap"]).labels
        ('barrel', 'endcap')
        """
        _checked_name(name, "Observable")
        given, labels = _listed(values, f"The values of '{name}'"), None
        if given and all(isinstance(each, str) for each in given):
            labels = tuple(dict.fromkeys(map(str, given)))
            given = list(range(len(labels)))
        listed = sorted({number(value, f"Each value of '{name}'") for value in given})
        if len(listed) < 2 or math.isinf(listed[0]) or math.isinf(listed[-1]):
            raise InputError(f"'{name}' needs at least two different values, all finite, not {labels or listed}.")
        made = cls.__new__(cls)
        made.node = placeholder(_ObservableLabel(name, Datum(listed[0]), Datum(listed[-1]), tuple(listed), labels))
        made._set_caption(label, unit)
        return made

    @property
    def values(self) -> tuple[float, ...] | None:
        """The allowed values, sorted, or None if the observable is continuous."""
        return self.node.attr.values  # type: ignore[no-any-return]

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The name of each of `values`, or None if they were given as numbers."""
        return self.node.attr.labels  # type: ignore[no-any-return]

    def _code_of(self, label: Any) -> Any:
        """The value that a label stands for. Anything else is returned as it is."""
        if not isinstance(label, str) or not self.labels:
            return label
        if label not in self.labels:
            raise unknown_name(label, self.labels, f"'{self.name}' label")
        return float(self.labels.index(label))

    def __eq__(self, other: Any) -> Any:
        return super().__eq__(self._code_of(other))

    def __ne__(self, other: Any) -> Any:
        return super().__ne__(self._code_of(other))

    __hash__ = object.__hash__

    @property
    def low(self) -> float:
        """The low end of the range."""
        return self.node.attr.low  # type: ignore[no-any-return]

    @property
    def high(self) -> float:
        """The high end of the range."""
        return self.node.attr.high  # type: ignore[no-any-return]


V = TypeVar("V", Parameter, Observable)


def distinct(variables: Iterable[V]) -> tuple[V, ...]:
    """Each variable once, in order. Two that share a name must be defined alike."""
    by_name: dict[str, V] = {}
    for variable in (each for whole in variables for each in _elements(whole)):
        first = by_name.setdefault(variable.name, variable)
        if first.node is not variable.node:
            raise InputError(
                f"Two different {type(variable).__name__.lower()}s are named '{variable.name}': {first!r} and "
                f"{variable!r}. Use one object in both places to share it, or rename one."
            )
    return tuple(by_name.values())


def _elements(variable: V) -> Sequence[V]:
    return variable.node.attr.parameters if isinstance(variable, ParameterArray) else [variable]


def variables_in(kind: type[V], nodes: Iterable[Node]) -> tuple[V, ...]:
    """The parameters, or the observables, that the nodes depend on."""
    return distinct(whole_variables_in(kind, nodes))


def whole_variables_in(kind: type[V], nodes: Iterable[Node]) -> list[V]:
    """As `variables_in`, but an array parameter is one entry, and names are not checked."""
    label = _ParameterLabel if kind is Parameter else _ObservableLabel
    found: list[V] = []
    for node in toposort(nodes):
        if node.op is INPUT and isinstance(node.attr, label):
            found.append(kind.__new__(kind))
            found[-1].node, found[-1]._own_caption = node, _caption_of(node.attr)
        elif node.op is INPUT and isinstance(node.attr, _ArrayLabel) and kind is Parameter:
            found.append(ParameterArray.__new__(ParameterArray))  # type: ignore[arg-type]
            found[-1].node, found[-1]._own_caption = node, _caption_of(node.attr)
        elif node.op is INPUT and isinstance(node.attr, _VectorLabel) and kind is Parameter:
            found += node.attr.parameters  # type: ignore[arg-type]
    return found


def parameter_vector(parameters: Sequence[Parameter]) -> Node:
    """Many parameters as one leaf of symbolic length, so that the graph does not grow with their number."""
    return placeholder(_VectorLabel(tuple(parameters)), (Dim(object()),))


def parameter_leaves(nodes: Iterable[Node]) -> dict[Node, list[str]]:
    """Each leaf that holds parameters, with their names."""
    return {
        node: [node.attr.name] if isinstance(node.attr, _ParameterLabel) else node.attr.names
        for node in toposort(nodes)
        if node.op is INPUT and isinstance(node.attr, _ParameterLabel | _VectorLabel | _ArrayLabel)
    }


def leaf_values(leaves: Mapping[Node, Sequence[str]], values: Mapping[str, Any]) -> list[Any]:
    """The value of each of `parameter_leaves`."""
    return [[values[name] for name in names] if leaf.shape else values[names[0]] for leaf, names in leaves.items()]


def unknown_name(name: object, names: Iterable[str], kind: str = "parameter") -> InputError:
    names = list(names)
    close = [each for each in names if each.lower() == str(name).lower()] or difflib.get_close_matches(
        str(name), names, 1
    )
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


class ByName(dict[str, float]):
    """Numbers by name, in which the name of an array parameter gives those of all its elements."""

    def __missing__(self, name: str) -> Floats:
        if f"{name}[0]" not in self:
            error = KeyError(name)
            error.add_note(str(unknown_name(name, self)))
            raise error
        return np.array([self[each] for each in by_element({name: 0}, self)])


def by_element(mapping: Mapping[Any, Any] | None, names: Container[str], *, pairs: bool = False) -> dict[str, Any]:
    """As `by_name`, with the entry of an array parameter spread over its elements. `pairs` are (lower, upper)."""
    found = {}
    for name, value in by_name(mapping).items():
        if name in names or f"{name}[0]" not in names:
            found[name] = value
            continue
        elements = list(itertools.takewhile(names.__contains__, (f"{name}[{i}]" for i in itertools.count())))
        try:
            columns = [np.broadcast_to(each, len(elements)).tolist() for each in (value if pairs else [value])]
        except (TypeError, ValueError):
            raise InputError(f"'{name}' has {len(elements)} elements, which {value!r:.60} does not fit.") from None
        # An element's own entry goes before that of the whole.
        found = dict(zip(elements, zip(*columns, strict=True) if pairs else columns[0], strict=True)) | found
    return found


def complete(parameters: Sequence[Parameter], values: Mapping[Any, Any] | None) -> dict[str, float]:
    """A value for each parameter, by default its start.

    Other names may come along, so that a part can take a whole fit's values, but not in place of a
    parameter that is left out: that is what a misspelling looks like.
    """
    given = by_element(values, {p.name for p in parameters}) if values is not None else {}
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
