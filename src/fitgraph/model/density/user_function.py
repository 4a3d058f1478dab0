"""The user's code as a node: traced, or in eager mode called on real values each time that the graph runs."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.codegen.runtime.kernels import counts
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import TABLE, Node, constant, dependants, table, toposort
from fitgraph.graph.opaque import HOST, host_call
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim, Shape, UnknownLengthError
from fitgraph.graph.structural import REDUCTIONS, broadcast_to
from fitgraph.model.density.blinding import offsets_in
from fitgraph.model.observable_leaves import POINTS, column, in_columns, observables_in, with_columns
from fitgraph.model.ranges import point_in
from fitgraph.model.variables import Observable, Parameter, distinct, parameter_leaves, variables_in
from fitgraph.tracing.array import Array, cannot, lift
from fitgraph.tracing.callbacks import Callback, name_of
from fitgraph.tracing.eager import run_eagerly
from fitgraph.tracing.python.calls import call, real_values
from fitgraph.tracing.python.mapping import for_each, for_each_now
from fitgraph.tracing.recording import Recording, recording
from fitgraph.tracing.trees import flatten, map_leaves
from fitgraph.tracing.watch import Watch


class MixedEventsError(InputError):
    pass


class MovingStepsError(InputError):
    """No mode can fit such a shape, so it is refused in eager mode too."""


def warn_of_order(function: Callable[..., Any], variables: Sequence[Parameter | Observable], skipped: int = 0) -> None:
    """They are bound by position, after the `skipped` first arguments, even where their names suggest another order."""
    try:
        arguments = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    names = [each.name for each in arguments if each.kind <= each.POSITIONAL_OR_KEYWORD][skipped:]
    pairs = zip(variables, names, strict=False)
    if swapped := [
        f"'{each.name}' as its argument {name}" for each, name in pairs if each.name != name and each.name in names
    ]:
        message = f"'{name_of(function)}' gets {' and '.join(swapped)}, since the list is bound by position."
        warnings.warn(f"{message} Put the list in the order of the arguments.", FitgraphWarning, stacklevel=3)


class Formula:
    """`node` is `function(*arguments)`. It is out of date once something that the function reads has changed.

    In eager mode the value comes from the real call. Derivatives come from a trace where there can be one.
    """

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any], shape: Shape, eager: bool) -> None:
        self._function, self._arguments, self._shape, self.eager = function, arguments, shape, eager
        before, traced = Watch([function, *self._also_read()]), None
        with recording(quiet=eager) as trace:
            try:
                traced = trace.with_effects(self._traced(trace))
            except Exception as error:
                # In eager mode, the real call shows whatever is really wrong.
                if not eager or isinstance(error, MixedEventsError | MovingStepsError):
                    raise
        self._watch = Watch([function, *trace.functions.values(), *self._also_read()])
        self.has_side_effects = bool(trace.effect or before.changed() or self._watch.may_reach_outside())
        counts["traces"] += 1
        if eager:
            called = self._called(traced)
            traced = ops.follow(called, traced) if traced else called
        assert traced
        self.node = traced

    def is_current(self, eager: bool) -> bool:
        return eager == self.eager and not self._watch.changed()

    @property
    def source(self) -> Callable[..., Any]:
        return self._function

    def beside_python(self, events: Mapping[str, Floats], rows: int) -> tuple[Node, Node, dict[str, Node]]:
        """The traced node, a call of the function itself, and their inputs by name: each on about `rows` rows."""
        given = [each for each in self._given() if each.op is TABLE and each.shape[:1] == self._shape != ()]
        if not given or not isinstance(self._shape[0], Dim):
            return self.node, self._called(self.node), {}
        some = {each: table(each.attr.array[:: len(each.attr.array) // rows + 1], each.shape) for each in given}
        traced, called = substitute([self.node, self._called(self.node)], some)
        return traced, called, {"x" if len(some) == 1 else f"x[{i}]": each for i, each in enumerate(some.values())}

    def _also_read(self) -> list[Any]:
        return []

    def _traced(self, trace: Recording) -> Node:
        return self._checked(call(self._function, *self._arguments))

    def _checked(self, result: Any) -> Node:
        if result is None:
            raise InputError(f"'{name_of(self._function)}' returned None. Is its `return` missing?")
        node = cast(lift(result), "float64")
        if node.ndim > len(self._shape):
            wanted = "one value for each point" if self._shape else "one number. Sum over the events"
            raise InputError(f"'{name_of(self._function)}' must return {wanted}. It returned {result!r}.")
        return broadcast_to(node, self._shape)

    def _given(self) -> list[Node]:
        leaves: list[Any] = []
        flatten(self._arguments, leaves)
        return [leaf.node for leaf in leaves if isinstance(leaf, Array)]

    def _variables(self, nodes: Sequence[Node]) -> list[Node]:
        return list(parameter_leaves(nodes))

    def _called(self, traced: Node | None) -> Node:
        given = self._given()
        leaves = list(
            dict.fromkeys(
                [
                    *(n for n in given if n.shape and not _has_array_parameter(n)),
                    *self._variables([*given, *filter(None, [traced])]),
                ]
            )
        )

        # As arguments, so that the loss knows of them even if there is no trace.
        leaves += offsets_in(given)

        def run(*values: Any) -> Any:
            known = functools.partial(self._value_of, dict(zip(leaves, values, strict=True)))
            token = real_values.set(known)
            try:
                result = known(run_eagerly(self._function, *map_leaves(known, tuple(self._arguments))))
            finally:
                real_values.reset(token)
            return result if result is None or not self._shape else np.broadcast_to(result, np.shape(values[0]))

        routine = Callback(self._routine(run, leaves), self._cores(leaves), name_of(self._function))
        return host_call(routine, self._shape, constant(0.0), constant(True), leaves)

    def _routine(self, run: Callable[..., Any], leaves: Sequence[Node]) -> Callable[..., Any]:
        return run

    def _cores(self, leaves: Sequence[Node]) -> tuple[int, ...] | None:
        return *(leaf.ndim for leaf in leaves), len(self._shape)

    def _value_of(self, known: dict[Node, Any], value: Any) -> Any:
        if not isinstance(value, Array):
            return value
        for leaf, names in parameter_leaves([value.node]).items():
            elements = [each.node for each in variables_in(Parameter, [leaf])] if leaf not in known else []
            if elements and all(each in known for each in elements):
                known = known | {leaf: np.array([known[each] for each in elements])}
            if leaf not in known:
                raise InputError(f"In eager mode, pass '{names[0]}' to '{name_of(self._function)}' as an argument.")
        found = known[value.node] if value.node in known else evaluate([value.node], known)[0]
        return found if np.ndim(found) else found.item()


class ShapeFormula(Formula):
    """`function(*xs, **keywords)`, with the first of `xs` at `POINTS` and the others as columns.

    `held` are further values that it may read, such as its object's.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        keywords: dict[str, Any],
        held: Sequence[Any],
        xs: Sequence[Observable],
        eager: bool,
    ) -> None:
        self._keywords, self._held, self._x, self._per_element = keywords, held, xs[0], False
        self._points = (Array(POINTS), *(Array(column(x)) for x in xs[1:]))
        by_event = {k for k, v in keywords.items() if isinstance(v, Array) and variables_in(Observable, [v.node])}

        def at(points: Any, keywords: dict[str, Any]) -> Any:
            if not real_values.get():
                return call(function, *points, **keywords)
            # One value for many points comes from a constant, or from code that is written for one.
            if not self._per_element and np.ndim(heights := run_eagerly(function, *points, **keywords)):
                return heights
            arrays = {key: value for key, value in keywords.items() if key in by_event}

            def at_one(*row: Any) -> Any:
                own = dict(zip(arrays, row[len(points) :], strict=True))
                return real_values.get()(run_eagerly(function, *row[: len(points)], **(keywords | own)))  # type: ignore[misc]

            return for_each_now(at_one, [*points, *arrays.values()], as_python=True)

        at.__name__, self._own = name_of(function), function
        super().__init__(at, (self._points, keywords), POINTS.shape, eager)

    @property
    def source(self) -> Callable[..., Any]:
        return self._own

    def beside_python(self, events: Mapping[str, Floats], rows: int) -> tuple[Node, Node, dict[str, Node]]:
        """On a few of the events. An observable that they lack, such as a kernel's shift, spans its range."""
        nodes = [in_columns(each, self._x) for each in (self.node, self._called(self.node))]
        count, dims, inputs = min(len(next(iter(events.values()))), rows), (Dim(object()),), []
        for x in distinct([self._x, *observables_in(nodes)]):
            spread = np.resize(x.values, count) if x.values else point_in(x, np.linspace(0, 1, count + 2)[1:-1])
            own = events[x.name][:: len(events[x.name]) // count][:count] if x.name in events else spread
            inputs.append((x, table(own, dims)))
        traced, called = substitute(nodes, {column(x): each for x, each in inputs}, {POINTS.shape[0]: dims[0]})
        return traced, called, {x.name: each for x, each in inputs}

    def _also_read(self) -> list[Any]:
        return [self._own, *self._held]

    def _traced(self, trace: Recording) -> Node:
        """On the array of points; or, if the code is written for one number, on that."""
        (trace.events,), mark = POINTS.shape, trace.mark()  # type: ignore[assignment]
        failure: Exception | None = None
        try:
            node = self._at_points(call(self._function, self._points, self._keywords))
            if not _mixes_points(node, [each.node for each in self._points], self._own):
                return node
        except MixedEventsError:
            raise
        except (UnknownLengthError, ValueError, IndexError) as error:
            failure = error
        trace.roll_back(mark)
        self._per_element = True
        try:
            each = for_each(trace, lambda *row: call(self._function, row, self._keywords), list(self._points))
            return self._at_points(each)
        except (UnknownLengthError, ValueError, IndexError, TypeError) as error:
            if failure is None or isinstance(failure, UnknownLengthError):
                self._per_element = False
                construct = f"'{name_of(self._own)}', which must give one value for each x however many there are"
                raise cannot(construct, "Leave out slices of x and loops over it.") from error
        self._per_element = False
        raise failure

    def _at_points(self, result: Any) -> Node:
        return with_columns([self._checked(result)], {self._x.node: POINTS})[0]

    def _given(self) -> list[Node]:
        return [*super()._given(), *(value.node for value in self._held if isinstance(value, Array))]

    def _variables(self, nodes: Sequence[Node]) -> list[Node]:
        others = (each.node for each in variables_in(Observable, nodes) if each.node is not self._x.node)
        # A call for each event takes only scalars beside the events.
        return [*(each.node for each in variables_in(Parameter, nodes)), *others]

    def _routine(self, run: Callable[..., Any], leaves: Sequence[Node]) -> Callable[..., Any]:
        """A conditional density is integrated on a mesh of rows and points, which the function gets as flat columns."""

        def on_columns(*values: Any) -> Any:
            columns = [i for i, leaf in enumerate(leaves) if leaf.shape in ((), POINTS.shape) and np.ndim(values[i])]
            mesh = np.broadcast_shapes(*(np.shape(values[i]) for i in columns))
            if len(mesh) < 2:
                return run(*values)
            result = run(*(np.broadcast_to(v, mesh).flatten() if i in columns else v for i, v in enumerate(values)))
            return None if result is None else result.reshape(mesh)

        return on_columns

    def _cores(self, leaves: Sequence[Node]) -> None:
        return None

    def _value_of(self, known: dict[Node, Any], value: Any) -> Any:
        if isinstance(value, Observable) and value.node is self._x.node:
            return value
        if (
            isinstance(value, Array)
            and value.node not in known
            and not variables_in(Parameter, [value.node]) + variables_in(Observable, [value.node])
        ):
            return super()._value_of({}, value)
        columns = {n: x for n, x in (known | {self._x.node: known[POINTS]}).items() if np.ndim(x) and not n.shape}
        if isinstance(value, Array) and not columns.keys().isdisjoint(toposort([value.node])):
            stand_ins = {node: lift(values) for node, values in columns.items()}
            value = Array(with_columns([value.node], stand_ins)[0])
        return super()._value_of({node: x for node, x in known.items() if node not in columns}, value)


def _has_array_parameter(node: Node) -> bool:
    return any(leaf.shape for leaf in parameter_leaves([node]))


def _mixes_points(node: Node, points: Sequence[Node], function: Any) -> bool:
    """Whether the value at one point depends on others. A sum or extreme of all of them is refused outright."""
    order = toposort([node])
    varying, pending, seen, mixes = dependants(order, points), [node], set(), False
    while pending:
        if (current := pending.pop()) in seen or current not in varying:
            continue
        seen.add(current)
        if current.op in REDUCTIONS and current.args[0].shape == POINTS.shape and current.dtype == "float64":
            raise MixedEventsError(
                f"'{name_of(function)}' combines different values of x. It must treat each by itself."
            )
        if POINTS.shape[0] not in current.shape:
            mixes = True
        if current.dtype == "float64":
            pending += (
                current.args[2:]
                if current.op is HOST
                else current.args[:1]
                if current.op is ops.after
                else current.args
            )
    return mixes
