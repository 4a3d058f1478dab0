"""What rewritten code calls, as `_fg`. Here are reads and changes of variables and objects; the rest is imported."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fitgraph.errors import TraceError
from fitgraph.graph.shapes import UnknownLengthError
from fitgraph.tracing.array import Array, Traced, cannot, holds_traced, is_complex, lift
from fitgraph.tracing.captured import Datum
from fitgraph.tracing.numpy.complex import Complex
from fitgraph.tracing.numpy.mutation import owner_of, refuse_entangled, shadow
from fitgraph.tracing.numpy.rearranging import joined
from fitgraph.tracing.python.calls import before_changing, born, callee, real_values
from fitgraph.tracing.python.choices import (
    Unusable,
    as_bool,
    choose,
    compared,
    cond,
    connected,
    is_numeric,
    negated,
    raised,
    usable,
)
from fitgraph.tracing.python.flow import Flow, Jump
from fitgraph.tracing.python.sources import is_library
from fitgraph.tracing.recording import Change, active, all_of
from fitgraph.tracing.scalars import Kind

__all__ = ["Flow", "as_bool", "born", "callee", "compared", "cond", "connected", "negated", "raised"]

# The user's `except` clauses must not catch these.
INTERNAL = (Jump, TraceError, UnknownLengthError)
_NEVER_RAISED = frozenset(["ZeroDivisionError", "OverflowError", "ArithmeticError", "ValueError", "IndexError"])
_OPERATORS = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod", "Pow": "pow",
    "MatMult": "matmul", "BitAnd": "and", "BitOr": "or", "BitXor": "xor", "LShift": "lshift", "RShift": "rshift",
}  # fmt: skip


def seen(value: Any) -> Any:
    kind = type(value)
    if kind is np.ndarray:
        return shadow(value)
    if kind is Unusable:
        raise value.error()
    if isinstance(value, Array):
        if trace := active.get():
            trace.reads += 1
        elif known := real_values.get():
            return known(value)
    return value


def attribute(owner: Any, name: str) -> Any:
    if type(owner) in (float, bool) and not hasattr(owner, name):
        # A traced number has an array's methods, so a real one gets them too.
        owner = np.asarray(owner)[()]
    found = inspect.getattr_static(type(owner), name, None) if _is_users(owner) else None
    return seen(callee(found.fget)(owner) if isinstance(found, property) else getattr(owner, name))


def _is_users(value: Any) -> bool:
    return not is_library(type(value).__module__)


def seen_outside(value: Any) -> Any:
    """A global or closure. A float enters as data, so that another value compiles nothing."""
    return Datum(value) if type(value) is float and active.get() else seen(value)


def keys() -> Any:
    return np.s_


@contextmanager
def trying(caught: tuple[str, ...]) -> Iterator[None]:
    trace = active.get()
    reads = trace.reads if trace else 0
    depths = trace.trying if trace else []
    depths.append(len(trace.path) if trace else 0)
    try:
        yield
    finally:
        depths.pop()
        if trace and trace.reads > reads and (dead := _NEVER_RAISED.intersection(caught)):
            raise cannot(
                f"`except {min(dead)}`, since traced arithmetic gives inf or NaN instead", "Test the condition."
            )


def arithmetic(name: str, a: Any, b: Any) -> Any:
    """By IEEE's rules where Python would raise, or would leave the real numbers."""
    apply = getattr(operator, f"__{_OPERATORS[name]}__")
    for own, other, method in (a, b, f"__{_OPERATORS[name]}__"), (b, a, f"__r{_OPERATORS[name]}__"):
        if _is_users(own) and hasattr(type(own), method) and (own is a or is_numeric(a)):
            found = callee(getattr(own, method))(other)
            if found is not NotImplemented:
                return found
    if isinstance(a, int | float) and isinstance(b, int | float):
        try:
            if not isinstance(result := apply(a, b), complex):
                return result
        except (ZeroDivisionError, OverflowError):
            pass
        with np.errstate(all="ignore"):
            return apply(np.float64(a), np.float64(b))
    if name == "Pow" and isinstance(a, np.integer):
        return apply(int(a), b)
    return born(apply(a, b)) if isinstance(a, str) else apply(a, b)


def inverted(value: Any) -> Any:
    """A run on real values treats a parameter's comparison as compiled code does."""
    return not value if type(value) is bool and not active.get() else ~value


def updated(name: str, target: Any, value: Any) -> Any:
    """The new value of `target op= value`."""
    trace = active.get()
    if isinstance(target, np.ndarray):
        refuse_entangled(owner_of(target))
    if isinstance(target, np.ndarray) and target.ndim and trace and (trace.path or holds_traced(value)):
        target = shadow(target, create=True)
    if isinstance(target, list | dict | set):
        before_changing(target, f"{_OPERATORS[name]}=")
    elif not isinstance(target, np.ndarray | Traced):
        return (
            arithmetic(name, target, value)
            if is_numeric(target)
            else getattr(operator, f"i{_OPERATORS[name]}")(target, value)
        )
    return getattr(operator, f"i{_OPERATORS[name]}")(target, value)


def before_sharing(name: str) -> None:
    if (trace := active.get()) and trace.path:
        raise cannot(
            f"assigning to the global or nonlocal '{name}' under a traced condition",
            "Return the value.",
            trace.path[-1],
        )


def _store(owner: Any, key: Any, get: Callable[[], Any], put: Callable[[Any], None], value: Any) -> None:
    """Assign to an item or attribute, keeping the old value on the paths that do not get here."""
    trace = active.get()
    if trace is None:
        return put(value)
    try:
        old = get()
    except (KeyError, AttributeError):
        before_changing(owner, f"a new entry {key!r}")
        return put(value)
    refuse_entangled(owner)
    trace.changes.append(Change((id(owner), key), old, get, put))
    if trace.path and trace.born.get(id(owner), (None, None))[1] != trace.path:
        value = usable(choose(all_of(trace.path), value, old, f"the entry {key!r}"))
    return put(value)


class Attributes:
    """Stands for an object whose attribute is assigned."""

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "owner"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        owner = object.__getattribute__(self, "owner")
        _store(owner, name, functools.partial(getattr, owner, name), functools.partial(setattr, owner, name), value)

    def __delattr__(self, name: str) -> None:
        before_changing(owner := object.__getattribute__(self, "owner"), "del")
        delattr(owner, name)


class Items:
    """Stands for an object that is indexed."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: Any) -> Any:
        owner = self._owner
        if (owner is np.r_ or owner is np.c_) and holds_traced(key):
            return joined(owner, key)
        if isinstance(owner, np.ndarray | list | tuple) and holds_traced(key) and all(map(_is_table, owner[:1])):
            table = Complex.of(owner) if is_complex(owner) else Array(lift(owner))
            if not isinstance(owner, np.ndarray) and not np.ndim(key) and all(type(x) in (int, float) for x in owner):
                return Array(lift(table[key]), Kind.PYTHON)
            # A row of a plain table comes as a copy, which may be read but not changed.
            if isinstance(row := table[key], Array) and row.ndim and (trace := active.get()):
                trace.entangle(row._root(), owner_of(owner) if isinstance(owner, np.ndarray) else list(owner))
            return row
        return seen(owner[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        owner, trace = self._owner, active.get()
        if isinstance(owner, np.ndarray):
            refuse_entangled(owner_of(owner))
        if isinstance(owner, np.ndarray) and (holds_traced([key, value]) or (trace and trace.path)):
            owner = shadow(owner, create=True)
        if isinstance(owner, np.ndarray | Traced):
            operator.setitem(owner, key, value)  # type: ignore[call-overload]
        elif isinstance(owner, list) and isinstance(key, Array) and trace:
            position = Array(lift(np.arange(len(owner))))[key]
            for index in range(len(owner)):
                with trace.under((position == index).node):
                    self[index] = value
        elif isinstance(key, slice):
            before_changing(owner, "a slice")
            owner[key] = value
        else:
            _store(owner, key, lambda: owner[key], functools.partial(operator.setitem, owner, key), value)

    def __delitem__(self, key: Any) -> None:
        before_changing(self._owner, "del")
        del self._owner[key]


def _is_table(item: Any) -> bool:
    return is_numeric(item) or (isinstance(item, list | tuple) and all(map(_is_table, item)))
