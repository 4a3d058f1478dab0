"""Notices when something that traced code read from outside has changed: a global, a closure, an attribute."""

from __future__ import annotations

import functools
import os
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fitgraph.tracing.array import Traced
from fitgraph.tracing.python.sources import is_library

_ABSENT = object()
_MAX_DEPTH = 8
_FEW_NAMES = 100
_CHUNK = 1 << 16
_OUTSIDE = frozenset(
    ["print", "input", "open", "write", "save", "savetxt", "breakpoint", "set_trace", "next", "random", "default_rng",
     "warn", "warning", "info", "debug", "error", "logging", "sleep", "time", "perf_counter"]
)  # fmt: skip
_PLAIN = frozenset([int, float, complex, bool, str, bytes, type(None), np.float64, np.int64])


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


class Watch:
    """A snapshot of what some functions or objects can reach."""

    def __init__(self, roots: Iterable[Any] = ()) -> None:
        # Each has a name, a way to read the value now, and the value then.
        self._references: list[tuple[str, Callable[[], Any], Any]] = []
        self._checks: list[tuple[str, Callable[[], Any]]] = []
        self._seen: dict[int, Any] = {}
        self._attributes: set[str] = set()
        self._namespaces: list[tuple[Mapping[str, Any], set[str], int]] = []
        for root in roots:
            self._visit("an argument", root, 0)
        while pending := [(space, done, d) for space, done, d in self._namespaces if not done >= self._attributes]:
            for space, done, depth in pending:
                names = self._attributes - done
                done |= names
                # A name that is absent now may be set later, and then hide a default.
                self._entries(space, names if len(names) < _FEW_NAMES else names & space.keys(), depth)

    def __bool__(self) -> bool:
        return bool(self._references or self._checks)

    def may_reach_outside(self) -> bool:
        """Whether the code names something that writes, reads, waits or draws, so that another run would show."""
        # A column may well be called time or error.
        data = {name for name, _, value in self._references if isinstance(value, np.ndarray | float | int | list)}
        return not _OUTSIDE.isdisjoint(self._attributes - data)

    def changed(self) -> str | None:
        """The name of something that is not as it was."""
        for name, read, then in self._references:
            if (now := read()) is not then and not (
                type(now) is type(then) and type(now) in _PLAIN and repr(now) == repr(then)
            ):
                return name
        for name, is_same in self._checks:
            if not is_same():
                return name
        return None

    def _follow(self, name: str, read: Callable[[], Any], depth: int) -> None:
        self._references.append((name, read, value := read()))
        self._visit(name, value, depth + 1)

    def _entries(self, space: Mapping[Any, Any], keys: Iterable[Any], depth: int) -> None:
        for key in list(keys):
            self._follow(str(key), functools.partial(space.get, key, _ABSENT), depth)

    def _visit(self, name: str, value: Any, depth: int) -> None:
        if isinstance(value, str) and value.isidentifier():
            # It may be the name of an attribute, for getattr.
            self._attributes.add(value)
        if type(value) in _PLAIN or id(value) in self._seen or depth > _MAX_DEPTH or isinstance(value, Traced):
            return
        self._seen[id(value)] = value
        if isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.MethodType | functools.partial | property | staticmethod | classmethod):
            for part in "__func__", "__self__", "func", "args", "keywords", "fget":
                self._visit(name, getattr(value, part, None), depth)
        elif isinstance(value, types.ModuleType | type):
            owners = value.__mro__ if isinstance(value, type) else [value]
            if value is os:
                environment = dict(os.environ)
                self._checks.append(("os.environ", lambda: os.environ == environment))
            own = [each for each in owners if not is_library(getattr(each, "__module__", each.__name__))]
            self._namespaces += [(vars(each), set(), depth) for each in own]
        elif isinstance(value, tuple | list | dict | set | deque):
            self._visit_container(name, value, depth)
        elif hasattr(type(value), "__array__") and not isinstance(value, np.generic):
            then = np.array(value)
            if then.dtype.kind in "fiubc":
                self._checks.append((name, lambda: _same_bits(np.asarray(value), then)))
            else:
                text = repr(then.tolist())
                self._checks.append((name, lambda: repr(np.asarray(value).tolist()) == text))
        elif hasattr(type(value), "_up_to_date"):
            # A loss, which watches what its own code reads.
            current = value._up_to_date()
            self._checks.append((name, lambda: value._up_to_date() is current))
        elif "__wrapped__" in getattr(value, "__dict__", ()):
            self._visit(name, value.__wrapped__, depth + 1)
        elif not type(value).__module__.startswith(("fitgraph.", "logging", "threading", "_pytest", "unittest")):
            # Python calls special methods without naming them.
            classes = (kind for kind in type(value).__mro__ if not is_library(kind.__module__))
            self._attributes.add("__call__")
            self._attributes.update(
                name
                for kind in classes
                for name, each in vars(kind).items()
                if name.startswith("__") and callable(each)
            )
            self._visit(name, type(value), depth)
            self._entries(state := getattr(value, "__dict__", {}), state, depth)
            self._namespaces.append((state, set(state), depth))
            for slot in getattr(type(value), "__slots__", ()):
                self._follow(slot, functools.partial(getattr, value, slot, _ABSENT), depth)

    def _visit_function(self, function: types.FunctionType) -> None:
        if is_library(function.__globals__.get("__name__", "")):
            self._visit("", getattr(function, "__wrapped__", None), 0)
            return
        names = set(_names(function.__code__))
        self._attributes |= names
        self._entries(vars(function), vars(function), 0)
        self._entries(function.__globals__, names & function.__globals__.keys(), 0)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._follow(name, functools.partial(_content, cell), 0)
        self._visit("a default", function.__defaults__, 0)
        self._visit("a default", function.__kwdefaults__, 0)

    def _visit_container(self, name: str, value: Any, depth: int) -> None:
        items = list(value.values() if isinstance(value, dict) else value)
        if not isinstance(value, tuple):
            keys, ids = list(value) if isinstance(value, dict) else None, list(map(id, items))

            def is_same() -> bool:
                now = value if keys is None else value.values()
                return list(map(id, now)) == ids and len(items) == len(ids) and (keys is None or list(value) == keys)

            self._checks.append((name, is_same))
        for item in items:
            self._visit(name, item, depth + 1)


def _same_bits(now: Any, then: Any) -> bool:
    if now.shape != then.shape or now.dtype != then.dtype:
        return False
    a, b = now.ravel(), then.ravel()
    return all(a[i : i + _CHUNK].tobytes() == b[i : i + _CHUNK].tobytes() for i in range(0, a.size, _CHUNK))
