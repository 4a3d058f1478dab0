"""`while` and `for`. A loop runs as Python for as long as it can, and becomes a graph loop from there."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import TraceError
from fitgraph.graph import loops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, constant
from fitgraph.graph.shapes import UnknownLengthError
from fitgraph.graph.structural import size
from fitgraph.tracing.array import Array, holds_traced, lift
from fitgraph.tracing.python.carried import Carried
from fitgraph.tracing.python.choices import Unusable, postponed, truth
from fitgraph.tracing.python.flow import Exit, Flow, Jump, joined, merged
from fitgraph.tracing.python.recurrences import Rows, is_recurrence, remaining_rows, traced_nodes
from fitgraph.tracing.python.rerolling import MAX_UNROLLED, accumulated, is_real_scalar, may_reroll
from fitgraph.tracing.recording import active, all_of
from fitgraph.tracing.scalars import kind_of

_FEW_TURNS = 8
# After this many iterations, a loop over a list shows whether it is a recurrence.
_SETTLED = 4
_SHORT_ARRAY = 32
_MAX_UNROLLED_UNDER_CONDITIONS = 2000
# Hidden variables, under names that no Python variable can have.
_COUNTER, _COMPLETED, _RETURNED, _RESULT = "the loop's counter", "loop completed", "has returned", "the result"


class Range:
    """`range` with traced bounds, or any sequence by its positions."""

    def __init__(self, start: Any, stop: Any, step: Any = 1, item: Callable[[Any], Any] = lambda index: index) -> None:
        self.start, self.stop, self.step, self.item = start, stop, step, item

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, range(self.start, self.stop, self.step))

    def __len__(self) -> int:
        return len(range(self.start, self.stop, self.step))

    def __reversed__(self) -> Iterator[Any]:
        return iter(list(self)[::-1])

    def holds(self, index: Any) -> Any:
        if isinstance(self.step, Array):
            return (self.stop - index) * self.step > 0
        return index < self.stop if self.step > 0 else index > self.stop


def _as_range(iterable: Any) -> Range | None:
    trace = active.get()
    if isinstance(iterable, Array) and iterable.ndim:
        iterable = Range(0, Array(size(iterable.node.shape[0])), 1, iterable.__getitem__)
    elif trace and isinstance(iterable, np.ndarray) and iterable.ndim and iterable.dtype.kind in "fiu":
        array = iterable
        return Range(0, len(array), 1, lambda i: Array(lift(array))[i] if isinstance(i, Array) else array[i])
    elif trace and isinstance(iterable, range):
        return Range(iterable.start, iterable.stop, iterable.step)
    return iterable if isinstance(iterable, Range) else None


def _condition(value: Any) -> bool | Node:
    """A length counts as traced here, so that a loop over data is traced once."""
    try:
        return truth(value)
    except UnknownLengthError as error:
        # A short array is most likely one of parameters, for which it pays to trace each length by itself.
        trace = active.get()
        if trace is None or all(trace.sizes.get(dim, np.inf) <= _SHORT_ARRAY for dim in error.dims):
            raise
        return cast(lift(value), "bool")


class Loop:
    """After `begin` or `end` return True, `values` are to be assigned."""

    def __init__(self, flow: Flow, names: Sequence[str], kept: Sequence[str], iterable: Any) -> None:
        self._flow, self._names, self._kept = flow, names, {*kept, _COMPLETED, _RETURNED, _RESULT}
        self._range = None if iterable is ... else _as_range(iterable)
        self._iterator = None if iterable is ... or self._range is not None else iter(iterable)
        self._iterable, self._earlier = iterable, set[Node]()
        # While the rest of the iterator is tried as a graph loop.
        self._rows: Rows | None = None
        self._hidden: dict[str, Any] = {_COUNTER: self._range.start if self._range is not None else 0, _COMPLETED: True}
        self._path = trace.path if (trace := active.get()) else ()
        self._breaks: list[Exit] = []
        self._continues: list[Exit] = []
        self._returns, self._turns = len(flow.returns), 0
        self._graph: _GraphLoop | None = None
        self._failure: Exception | None = None
        self._pending: dict[str, Any] | None = None
        # The values that each real traced variable has had between iterations.
        self._histories: dict[str, list[Node]] | None = {} if may_reroll() else None
        self.going, self.runs, self.done, self.completed = True, False, False, True

    def _here(self, **hidden: Any) -> Exit:
        return Exit(self._flow.trace.path, self._flow.read(self._names) | self._hidden | hidden)

    def _assign(self, values: dict[str, Any]) -> bool:
        self.values = [values[name] for name in self._names]
        self._hidden = {key: values[key] for key in self._hidden}
        return True

    def _goes_on(self, test: Any) -> bool | Node:
        if not self.going:
            return False
        if self._iterator is not None and not self._rows:
            self.item = next(self._iterator, self)
            return self.item is not self
        return _condition(test if self._range is None else self._range.holds(self._hidden[_COUNTER]))

    def begin(self, test: Any) -> bool:
        self.runs, changed = False, False
        if self._turns in (_SETTLED - 1, _SETTLED) and not self._graph and (rows := self._as_recurrence()):
            self._rows, self._range = rows, Range(0, rows.length, 1, rows.item)
            self._flow.trace.trial_loops += 1
        goes_on = self._goes_on(test)
        if self._graph:
            if (results := self._graph.close(goes_on)) is not None:
                self._graph = None
                if self._rows and self._iterator is not None:
                    self._end_trial()
                    deque(self._iterator, maxlen=0)
                return self._assign(results)
        elif goes_on is False:
            return self._reroll()
        elif self._wants_graph(goes_on):
            self._graph = _GraphLoop(self, goes_on)
        elif self._histories is not None:
            self._remember(self._histories)
        if self._graph:
            self.going, changed = True, self._assign(self._graph.open())
        if self._range is not None:
            self.item = self._range.item(self._hidden[_COUNTER])
            self._hidden[_COUNTER] += self._range.step
        self.runs, self._turns = True, self._turns + 1
        return changed

    def _as_recurrence(self) -> Rows | None:
        """The remaining items, if there are many and the loop needs a graph loop to be short."""
        if self._iterator is None or self._histories is None or not self.going:
            return None
        values = self._flow.read(self._names)
        before, self._earlier = self._earlier, traced_nodes(values)
        # Code after the loop may need a plain variable to stay plain.
        if not before or not all(holds_traced(value) for name, value in values.items() if name in self._kept):
            return None
        rows = remaining_rows(self._iterator) if is_recurrence(before, self._earlier) else None
        if not rows or rows.length <= MAX_UNROLLED:
            return None
        arrays = [value for value in values.values() if isinstance(value, np.ndarray)]
        return None if any(np.may_share_memory(a, b) for a in arrays for b in rows.arrays) else rows

    def _end_trial(self) -> None:
        self._rows = self._range = None
        self._flow.trace.trial_loops -= 1

    def _remember(self, histories: dict[str, list[Node]]) -> dict[str, Any]:
        values = self._flow.read(self._names)
        for name, value in values.items():
            if is_real_scalar(value):
                histories.setdefault(name, []).append(value.node)
        return values

    def _reroll(self) -> bool:
        """At the end of an unrolled loop, make each long sum that it has built into a sum over an array."""
        if not self._histories or self._breaks:
            return False
        values = self._remember(self._histories)
        sums = {
            name: Array(total, kind_of(values[name]))
            for name, history in self._histories.items()
            if is_real_scalar(values[name]) and (total := accumulated(history))
        }
        return bool(sums) and self._assign(values | self._hidden | sums)

    def _wants_graph(self, goes_on: bool | Node) -> bool:
        if isinstance(goes_on, Node):
            if self._failure:
                raise self._failure
            return True
        if self._iterator is not None:
            return bool(self._rows)
        if self._range is None and self._turns >= loops.MAX_TURNS:
            raise loops.endless()
        conditional = self._flow.is_traced and (bool(self._breaks) or len(self._flow.returns) > self._returns)
        if self._failure:
            if conditional and self._turns > _MAX_UNROLLED_UNDER_CONDITIONS:
                raise self._failure
            return False
        total = None if self._range is None else len(self._range)
        if conditional:
            return total is None or total - self._turns > _FEW_TURNS
        long = self._turns == MAX_UNROLLED if total is None else total > MAX_UNROLLED and self._turns == 1
        trace = active.get()
        return (
            long
            and trace is not None
            and (holds_traced(list(self._flow.read(self._names).values())) or bool(trace.changes))
        )

    def __enter__(self) -> None:
        self._jumped = False

    def jump(self, *, breaks: bool) -> None:
        if not self._flow.is_traced:
            self.going = self.completed = not breaks
            return
        (self._breaks if breaks else self._continues).append(self._here(**{_COMPLETED: not breaks}))
        raise Jump

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        if error is None or not self._flow.is_traced:
            return False
        others = self._graph or self._breaks or self._continues
        self._jumped = isinstance(error, Jump) or (bool(others) and postponed(error, self._flow.trace))
        if not self._jumped and self._graph and isinstance(error, Exception):
            self._pending, self._graph, self._failure = self._graph.abandon(error), None, error
            if self._rows:
                self._end_trial()
            return True
        return self._jumped

    def end(self) -> bool:
        flow = self._flow
        if self._pending is not None:
            values, self._pending, self.going = self._pending, None, True
            return self._assign(values)
        if not flow.is_traced:
            self.done = not self.runs
            return False
        depth = 1 if self._graph else len(self._path)
        if self.runs:
            exits, self._continues = self._continues + ([] if self._jumped else [self._here()]), []
            self.going = bool(exits)
            if exits:
                # Where no path has left the loop, the next iteration is under no more conditions than the first.
                is_whole = not self._graph and not self._breaks and len(flow.returns) == self._returns
                flow.trace.path = self._path if is_whole else joined(exits, depth)
            return bool(exits) and self._assign(merged(exits, depth))
        exits, self.done = self._breaks + ([self._here()] if self.going and not self._jumped else []), True
        if not exits:
            raise Jump
        flow.trace.path = self._path if len(flow.returns) == self._returns else joined(exits, depth)
        self._assign(merged(exits, depth))
        self.completed = self._hidden[_COMPLETED]
        return True


class _GraphLoop:
    """The remaining turns of a loop, as one body."""

    def __init__(self, loop: Loop, first: bool | Node) -> None:
        self._loop, self._flow, self._first = loop, loop._flow, first
        self._flow.is_traced = True
        self._before, self._breaks, self._returns = loop._here().values, loop._breaks, len(self._flow.returns)
        self._carried = Carried(self._flow.trace, self._before, loop._kept, _as_node(first), loop._range is not None)

    def open(self) -> dict[str, Any]:
        self._loop._breaks = []
        self._entered = self._carried.enter()
        return self._entered

    def close(self, goes_on: bool | Node) -> dict[str, Any] | None:
        """The variables after the loop, or None if the body must be traced again."""
        loop, flow, trace = self._loop, self._flow, self._flow.trace
        if loop._rows:
            # The list may have changed, or whoever holds the iterator may go on with it.
            leaves_early = bool(loop._breaks or flow.returns[self._returns :]) and loop._iterable is loop._iterator
            if leaves_early or self._carried.has_changed_objects():
                raise TraceError("The loop must be unrolled.")
        exits = loop._breaks + ([loop._here()] if loop.going else [])
        only_returns = self._first is True and not loop._breaks and (goes_on is True or not loop.going)
        values = merged(exits, 1) if exits else {name: self._entered[name] for name in self._before}
        if returns := flow.returns[self._returns :]:
            values[_RETURNED], values[_RESULT] = Array(all_of(joined(returns, 1)[1:])), merged(returns, 1)[""]
            if isinstance(values[_RESULT], Unusable):
                raise values[_RESULT].error()
        del flow.returns[self._returns :]
        results = self._carried.leave(
            values, all_of([*trace.path[1:], _as_node(goes_on)]) if loop.going else constant(False)
        )
        if results is None:
            return None
        loop._breaks, loop.going = self._breaks, not (only_returns and returns)
        if returns:
            returned = results[_RETURNED].node
            flow.returns.append(Exit((*trace.path, returned), {"": results.get(_RESULT, values[_RESULT])}))
            trace.path = (*trace.path, ~returned)
        return results

    def abandon(self, error: Exception) -> dict[str, Any]:
        """The variables from before, so that the loop can go on as Python, if its condition allows that."""
        if isinstance(self._first, Node):
            if isinstance(error, TraceError):
                error.needs = self._first
            raise error
        self._flow.trace.roll_back(self._carried.mark)
        del self._flow.returns[self._returns :]
        self._loop._breaks, self._loop._continues = self._breaks, []
        return self._before


def _as_node(condition: bool | Node) -> Node:
    return condition if isinstance(condition, Node) else constant(condition)
