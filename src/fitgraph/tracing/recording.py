"""The state of a trace in progress: the conditions that the code is running under, and its effects."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from fitgraph.graph import ops
from fitgraph.graph.node import Node, constant
from fitgraph.graph.opaque import Routine, host_call
from fitgraph.graph.shapes import Dim, Shape
from fitgraph.graph.structural import sum_to

Path = tuple[Node, ...]


def all_of(conditions: Iterable[Node]) -> Node:
    return functools.reduce(ops.logical_and, conditions, constant(True))


class Change(NamedTuple):
    """Something that traced code changed in place: which place, and how to read and write it."""

    place: Hashable
    old: Any
    get: Callable[[], Any] | None
    put: Callable[[Any], None]


class Mark(NamedTuple):
    path: Path
    effect: Node | None
    changes: int


class Recording:
    def __init__(self, sizes: Mapping[Dim, int], quiet: bool) -> None:
        # The actual values of symbolic lengths, where the caller knows them.
        self.sizes = sizes
        # Whether the code is also run for real, so that this run should leave no mark.
        self.quiet = quiet
        self.path: Path = ()
        # The last effect, which depends on all those before it.
        self.effect: Node | None = None
        # True for each element, inside a call that is mapped over elements.
        self.lanes: Node = constant(True)
        self.per_element = False
        # The arguments whose rows are not one after another in memory.
        self.transposed: set[Node] = set()
        # Whether a derivative was taken of code that iterates, which may not carry the true slope.
        self.differentiates_iterations = False
        # Whether the code did something that Python's numbers and NumPy's do differently.
        self.kinds_matter = False
        # How often arrays of booleans were added, and how often an array was given to a function of one number.
        self.added_masks = self.scalar_calls = 0
        # The length of the events, in a density's formula.
        self.events: Dim | None = None
        # Whether the innermost of the user's functions runs from rewritten source.
        self.rewriting = False
        # How many loops over lists are being tried as graph loops. A call with side effects unrolls them.
        self.trial_loops = 0
        self.changes: list[Change] = []
        # By id: plain arrays that now hold traced values, and objects made during the trace with their path.
        self.shadows: dict[int, tuple[Any, Any]] = {}
        self.born: dict[int, tuple[Any, Path]] = {}
        # Containers that one variable may or may not stand for, depending on a traced condition.
        self.entangled: list[list[Any]] = []
        # How many traced values the code has read, and those that it has put into text.
        self.reads = 0
        self.formatted: list[Any] = []
        self.functions: dict[int, Any] = {}
        # The code of each call in progress, and the length of the path at each `try` in progress.
        self.calls: list[tuple[Any, int]] = []
        self.trying: list[int] = []

    def add_effect(self, routine: Routine, shape: Shape, values: Sequence[Node], path: Path | None = None) -> Node:
        enabled = all_of([*(self.path if path is None else path), *([self.lanes] if routine.is_random else [])])
        self.effect = host_call(routine, shape, self.effect or constant(0.0), enabled, values)
        return self.effect

    def with_effects(self, node: Node) -> Node:
        return ops.after(node, sum_to(self.effect, ())) if self.effect else node

    def entangle(self, *group: Any) -> None:
        self.entangled.append([(lambda x=x: x) if isinstance(x, list | dict) else weakref.ref(x) for x in group])

    def is_entangled(self, container: Any) -> bool:
        """Whether changing it would have to change another that is still in use, on some paths only."""
        alive = ([x for reference in group if (x := reference()) is not None] for group in self.entangled)
        return any(len(group) > 1 and any(x is container for x in group) for group in alive)

    def mark(self) -> Mark:
        return Mark(self.path, self.effect, len(self.changes))

    def roll_back(self, mark: Mark) -> None:
        self.path, self.effect = mark.path, mark.effect
        while len(self.changes) > mark.changes:
            change = self.changes.pop()
            change.put(change.old)

    @contextmanager
    def under(self, condition: Node) -> Iterator[None]:
        before, self.path = self.path, (*self.path, condition)
        try:
            yield
        finally:
            self.path = before


# Those of the `with` blocks that are running, the innermost last.
open_sessions: ContextVar[tuple[Any, ...]] = ContextVar("open_sessions", default=())
active: ContextVar[Recording | None] = ContextVar("recording", default=None)


@contextmanager
def recording(sizes: Mapping[Dim, int] | None = None, *, quiet: bool = False) -> Iterator[Recording]:
    """A trace of its own. Inside it, a `Function` becomes part of the graph instead of running."""
    token = active.set(own := Recording(sizes or {}, quiet))
    try:
        yield own
    finally:
        active.reset(token)
        for change in reversed(own.changes if quiet else []):
            if change.get is None:
                change.put(change.old)


@contextmanager
def not_recording() -> Iterator[None]:
    token = active.set(None)
    try:
        yield
    finally:
        active.reset(token)


def guarded(index: Node) -> Node:
    """An index that is 0 in a branch that is not taken, since both branches are computed."""
    trace = active.get()
    return ops.where(all_of(trace.path), index, 0) if trace and trace.path else index
