"""Choosing between values by a traced condition, and the expressions that do so: `and`, `or`, `a if c else b`."""

from __future__ import annotations

import copy
import functools
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import TraceError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node
from fitgraph.graph.opaque import Routine
from fitgraph.graph.shapes import Shape, UnknownLengthError
from fitgraph.graph.structural import reshape
from fitgraph.tracing.array import (
    WAYS_OUT,
    Array,
    Traced,
    ambiguous,
    cannot,
    holds_traced,
    is_complex,
    is_concrete,
    lift,
    user_location,
)
from fitgraph.tracing.numpy.complex import Complex
from fitgraph.tracing.numpy.mutation import owner_of
from fitgraph.tracing.python.text import TracedText
from fitgraph.tracing.recording import Path, Recording, active
from fitgraph.tracing.scalars import Kind, kind_of, kind_of_either, note_that_kinds_matter


class BranchOnArray(TraceError):
    """The function is written for one element. Its caller maps it over the elements."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(
            "fitgraph cannot compile a branch on a whole array that is not an argument of the function. "
            f"Pass it as one, or use np.where, np.any or np.all. {WAYS_OUT}{user_location()}"
        )
        self.shape = shape


class Unusable:
    """Stands for a variable that has no single value. Reading it raises."""

    def __init__(self, why: str, condition: Node | None = None) -> None:
        self.why, self.condition = why, condition

    def error(self) -> Exception:
        if self.condition is None:
            return UnboundLocalError(self.why)
        return cannot(self.why, "Give it numbers of one structure on every path.", self.condition)


def truth(value: Any) -> bool | Node:
    """True or False if that is known now, and else the condition."""
    if value is True or value is False:
        return value
    if isinstance(value, Complex):
        value = value != 0
    if isinstance(value, Array | np.ndarray):
        shape = value.node.shape if isinstance(value, Array) else value.shape
        if any(length != 1 for length in shape):
            raise BranchOnArray(shape)
    trace = active.get()
    if not isinstance(value, Array) or trace is None or is_concrete(value.node):
        return bool(value)
    condition = cast(reshape(value.node, ()), "bool")
    return True if condition in trace.path else False if ~condition in trace.path else condition


def is_numeric(value: Any) -> bool:
    plain = isinstance(value, np.ndarray) and value.dtype.kind in "fiubc"
    return plain or isinstance(value, Traced | numbers.Number | np.bool_)


def choose(condition: Node, a: Any, b: Any, what: str = "a value") -> Any:
    """`a` where the condition holds, and `b` elsewhere."""
    chosen, trace = _chosen(condition, a, b, what), active.get()
    for part in (a, b) if trace and chosen is not a and chosen is not b and not isinstance(chosen, Unusable) else ():
        if trace and isinstance(part, list | dict):
            trace.entangle(chosen, part)
        elif trace and isinstance(part, Array | np.ndarray) and part.ndim and isinstance(chosen, Array):
            trace.entangle(chosen, part._root() if isinstance(part, Array) else owner_of(part))
    return chosen


def _chosen(condition: Node, a: Any, b: Any, what: str) -> Any:
    if a is b or (isinstance(a, Unusable) and a.condition is None):
        return b
    if isinstance(b, Unusable) and b.condition is None:
        return a
    if is_numeric(a) and is_numeric(b):
        if type(a) is type(b) and isinstance(a, numbers.Number) and repr(a) == repr(b):
            return a
        if is_complex(a) or is_complex(b):
            a, b = Complex.of(a), Complex.of(b)
            return Complex(choose(condition, a.real, b.real), choose(condition, a.imag, b.imag))
        try:
            return Array(ops.where(condition, lift(a), lift(b)), kind_of_either(a, b))
        except ValueError:
            return Unusable(f"{what} whose shape depends on a traced condition", condition)
    if type(a) is type(b) and isinstance(a, tuple | list) and len(a) == len(b):
        items = [choose(condition, *pair, what) for pair in zip(a, b, strict=True)]
        return _first_unusable(items) or (type(a)(*items) if hasattr(a, "_fields") else type(a)(items))
    if type(a) is type(b) is dict and a.keys() == b.keys():
        entries = {key: choose(condition, a[key], b[key], what) for key in a}
        return _first_unusable(list(entries.values())) or entries
    if isinstance(a, str) and a == b:
        return a
    kinds = " or ".join(
        dict.fromkeys("a number" if is_numeric(each) else f"a {type(each).__name__}" for each in (a, b))
    )
    return _first_unusable([a, b]) or Unusable(f"{what} that is {kinds} depending on a traced condition", condition)


def _first_unusable(items: Sequence[Any]) -> Unusable | None:
    return next((item for item in items if isinstance(item, Unusable)), None)


def usable(value: Any) -> Any:
    if type(value) is Unusable:
        raise value.error()
    return value


class Raise(Routine):
    cores = (0,)

    def __init__(self, error: BaseException) -> None:
        self._error = error.with_traceback(None)

    def __call__(self, shape: tuple[int, ...], *values: Any) -> Any:
        raise copy.copy(self._error)


def raised(error: Any) -> Any:
    """Marks an exception as one that the user's code raises on purpose, and on which path."""
    trace = active.get()
    if trace is None:
        return error
    error = error() if isinstance(error, type) else error
    if isinstance(error, Exception):
        error._fitgraph_path = trace.path  # type: ignore[attr-defined]
        error.add_note(user_location().strip())
    return error


def postponed(error: BaseException | None, trace: Recording) -> bool:
    """Turn an exception under a traced condition into one that is raised whenever that condition holds."""
    path: Path | None = getattr(error, "_fitgraph_path", None)
    if isinstance(error, LookupError | ArithmeticError):
        path = path or trace.path
    if error is None or not path or isinstance(error, TraceError | UnknownLengthError):
        return False
    if any(depth < len(path) for depth in trace.trying):
        raise cannot(
            "catching an exception that depends on a traced condition", "Test the condition instead.", path[-1]
        )
    trace.add_effect(Raise(error), (), [], path)
    return True


def cond(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    decided = truth(condition)
    if not isinstance(decided, Node):
        return if_true() if decided else if_false()
    trace, results, failure = active.get(), [], None
    assert trace
    for side, holds in (if_true, decided), (if_false, ~decided):
        with trace.under(holds):
            try:
                results.append(side())
            except Exception as error:
                if not postponed(failure := error, trace):
                    raise
    if not results:
        raise raised(failure)
    return usable(choose(decided, results[0], results[-1]))


def _truth_kind(value: Any) -> Kind:
    return Kind.PARAMETER if kind_of(value) is Kind.PARAMETER else Kind.PYTHON


def as_bool(value: Any) -> Any:
    decided = truth(value)
    return Array(decided, _truth_kind(value)) if isinstance(decided, Node) else decided


def negated(value: Any) -> Any:
    decided = truth(value)
    return Array(~decided, _truth_kind(value)) if isinstance(decided, Node) else not decided


def connected(is_and: bool, first: Any, *rest: Callable[[], Any]) -> Any:
    """`first and ...`, or `first or ...`."""
    if not rest:
        return first
    sides = [lambda: connected(is_and, rest[0](), *rest[1:]), lambda: first]
    return cond(first, *(sides if is_and else sides[::-1]))


def _contains(item: Any, container: Any) -> Any:
    if isinstance(item, TracedText):
        raise item.refusal()
    if holds_traced(item) or (holds_traced(container) and is_numeric(item)):
        found: Any = False
        for each in container:
            found = connected(False, found, functools.partial(operator.eq, item, each))
        return found
    return item in container


def _is(a: Any, b: Any) -> Any:
    """Python has one True and one False, and NumPy has two others."""
    if not all(
        isinstance(x, bool | np.bool_) or (isinstance(x, Array) and x.dtype == bool and not x.ndim) for x in (a, b)
    ):
        return a is b
    note_that_kinds_matter()
    if Kind.MIXED in (kinds := (kind_of(a), kind_of(b))):
        raise ambiguous("`is` on a boolean", "Use the condition itself.")
    return as_bool(a == b) if (kinds[0] < Kind.MIXED) == (kinds[1] < Kind.MIXED) else False


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Is": _is,
    "IsNot": lambda a, b: negated(_is(a, b)),
    "In": _contains,
    "NotIn": lambda item, container: negated(_contains(item, container)),
}


def compared(names: Sequence[str], left: Any, *rest: Callable[[], Any]) -> Any:
    """A chain such as `a < b <= c`."""
    right = rest[0]()
    first = _COMPARISONS[names[0]](left, right)
    return connected(True, first, lambda: compared(names[1:], right, *rest[1:])) if rest[1:] else first
