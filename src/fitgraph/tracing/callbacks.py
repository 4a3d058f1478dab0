"""The ways out of tracing: any Python inside a graph, and a derivative supplied by hand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph.autodiff import numerical
from fitgraph.errors import InputError, TraceError
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import INPUT, Node, constant, toposort
from fitgraph.graph.opaque import Routine, host_call, with_slopes
from fitgraph.graph.shapes import Shape, broadcast_shapes
from fitgraph.graph.structural import sum_to
from fitgraph.tracing.array import Array, cannot, holds_traced, lift, symbolic_shape
from fitgraph.tracing.eager import wants_a_scalar
from fitgraph.tracing.python.calls import call, traced_call
from fitgraph.tracing.python.choices import Raise
from fitgraph.tracing.python.mapping import for_each_now
from fitgraph.tracing.recording import active, all_of, not_recording

# A rule that calls its own function is expanded this many times, which is the highest order of derivative.
_MAX_EXPANSIONS = 3


def name_of(function: Any) -> str:
    return getattr(function, "__name__", None) or type(function).__name__


class Callback(Routine):
    """`order` counts the numerical differences that lie behind its values."""

    def __init__(
        self,
        function: Callable[..., Any],
        cores: tuple[int, ...] | None,
        name: str,
        partials: Callable[..., Sequence[Any]] | None = None,
        order: int = 0,
    ) -> None:
        self._function, self.cores, self.name, self._partials, self._order = function, cores, name, partials, order
        self._derivatives: dict[int, Callback] = {}
        self.approximates = name if order else None

    def __call__(self, shape: tuple[int, ...], *values: Any) -> Any:
        result = self._run(*values)
        if result.shape != shape:
            advice = "Give shape= if it does not work element by element." if self.cores is None else "Correct shape=."
            raise InputError(f"'{self.name}' returned an array of shape {result.shape}, not {shape}. {advice}")
        return result

    def _run(self, *values: Any) -> Any:
        # Copies, since the arrays belong to the kernel, and the function may change or keep them.
        with not_recording(), np.errstate(all="ignore"):
            try:
                result = self._function(*(np.array(value)[()] for value in values))
            except Exception as error:
                if self.cores or not any(map(np.ndim, values)) or not wants_a_scalar(error):
                    raise
                result = for_each_now(self._function, values)
        if result is None or np.asarray(result).dtype.kind not in "fiub":
            raise InputError(f"'{self.name}' must return real numbers, not {result!r:.60}.")
        return np.asarray(result, float)

    def slope(self, node: Node, position: int) -> Node | None:
        _, previous, enabled, *values = node.args
        core = self.cores[position] if self.cores else 0
        if position not in self._derivatives:
            cores = self.cores and (*self.cores[:-1], self.cores[-1] + core)
            rule = functools.partial(self._supplied if self._partials else self._differenced, position)
            self._derivatives[position] = Callback(rule, cores, self.name, None, self._order + (not self._partials))
        axes = values[position].shape[values[position].ndim - core :]
        return host_call(self._derivatives[position], node.shape + axes, previous, enabled, values)

    def _supplied(self, position: int, *values: Any) -> Any:
        assert self._partials
        partial = self._partials(*values)[position]
        if partial is None:
            return self._differenced(position, *values)
        return partial if self.cores else np.broadcast_to(partial, np.broadcast_shapes(*map(np.shape, values)))

    def _differenced(self, position: int, *values: Any) -> Any:
        def along(value: Any) -> Any:
            return self._run(*values[:position], value, *values[position + 1 :])

        if self.cores:
            return numerical.jacobian(along, values[position], self._order + 1)
        x = values[position]
        if np.size(x) > 1 and not self._order:
            self._check_elementwise(along, x)
        return numerical.slope(along, np.broadcast_arrays(x, *values)[0] if np.ndim(x) else x, self._order + 1)

    def _check_elementwise(self, along: Callable[[Any], Any], x: Any) -> None:
        even = np.arange(x.size).reshape(x.shape) % 2 == 0
        base = along(x)
        for moved in even, ~even:
            still = np.broadcast_to(~moved, base.shape)
            if not np.allclose(along(np.where(moved, x * 1.001 + 1e-3, x))[still], base[still], 1e-9, 0, True):
                raise InputError(f"'{self.name}' does not work element by element, so fg.py_function needs its shape=.")


def _one_for_each(partials: Any, count: int, name: str) -> Sequence[Any]:
    listed = partials if isinstance(partials, tuple) or (isinstance(partials, list) and count > 1) else (partials,)
    if len(listed) != count:
        raise InputError(f"The derivative of '{name}' must return a tuple of {count}, one for each argument.")
    return listed


def py_function(
    function: Callable[..., Any], *arguments: Any, shape: Any = None, grad: Callable[..., Any] | None = None
) -> Any:
    """Call any Python function from compiled code.

    Use it for a call that fitgraph cannot compile. The function gets real values each time that the compiled code
    runs, and an exception that it raises reaches the caller.

    Parameters
    ----------
    function : callable
        The function to call. It must return real numbers.
    *arguments
        Its arguments, which may be traced values.
    shape : int or tuple of int, optional
        The shape of the result. Without it, the function must work element by element.
    grad : callable, optional
        `grad(*arguments)` returns a tuple with the derivative in each argument: element by element, or with `shape`
        a whole Jacobian. Without it, or where it gives None, the derivatives of this call are numerical.

    Returns
    -------
    Array
        The traced result. Outside compiled code, with plain arguments, it is just `function(*arguments)`.

    Examples
    --------
    >>> slope = fg.grad(lambda x: fg.py_function(np.i0, x))
    >>> print(f"{slope(1.0):.4f}")
    0.5652
    """
    trace = active.get()
    if not callable(function):
        raise InputError(f"The first argument of fg.py_function must be a function, not {function!r}.")
    if trace is None and not holds_traced(arguments):
        return function(*arguments)
    places = [
        i for i, each in enumerate(arguments) if holds_traced(each) or (isinstance(each, np.ndarray) and shape is None)
    ]
    values, name = [lift(arguments[i]) for i in places], name_of(function)

    def filled(given: Sequence[Any]) -> list[Any]:
        real = dict(zip(places, given, strict=True))
        return [real.get(i, each) for i, each in enumerate(arguments)]

    def partials(*given: Any) -> list[Any]:
        assert grad
        every = _one_for_each(grad(*filled(given)), len(arguments), name)
        return [every[i] for i in places]

    own: Shape = (
        functools.reduce(broadcast_shapes, (v.shape for v in values), ()) if shape is None else symbolic_shape(shape)
    )
    cores = None if shape is None else (*(value.ndim for value in values), len(own))
    routine = Callback(lambda *given: function(*filled(given)), cores, name, grad and partials)
    if trace is None:
        return Array(host_call(routine, own, constant(0.0), all_of([]), values))
    return Array(trace.add_effect(routine, own, values))


def custom_derivative(function: Callable[..., Any] | None = None, grad: Callable[..., Any] | None = None) -> Any:
    """Give a function a derivative of your own, in place of the automatic one.

    Parameters
    ----------
    function : callable, optional
        The function. Leave it out to get a decorator, as in the example.
    grad : callable
        `grad(*arguments)` returns a tuple with a derivative, or None, for each argument. It is compiled too, so
        higher derivatives follow from it.

    Returns
    -------
    callable
        A function with the same values and the new derivative.

    Examples
    --------
    >>> @fg.custom_derivative(grad=lambda x: (1.0,))
    ... def stepped(x):
    ...     return np.floor(x)
    >>> print(fg.grad(lambda x: stepped(x) ** 2)(2.5))
    4.0
    """
    if not callable(grad):
        raise InputError("fg.custom_derivative needs a rule: fg.custom_derivative(function, grad=rule).")
    if function is None:
        return functools.partial(custom_derivative, grad=grad)

    def recorded(*arguments: Any) -> Array:
        trace = active.get()
        assert trace
        earlier = trace.effect and sum_to(trace.effect, ())
        value = cast(lift(call(function, *arguments)), "float64")
        given = {lift(each) for each in arguments if holds_traced(each)}
        if any(
            n.op is INPUT and n.dtype == "float64" and n not in given
            for n in toposort([value], {*given, *trace.path, *filter(None, [earlier])})
        ):
            raise cannot(
                f"the derivative of '{name_of(function)}', which reads a traced value from outside", "Pass it in."
            )
        if sum(code is grad for code, _ in trace.calls) >= _MAX_EXPANSIONS:
            error = TraceError("A custom derivative that calls its own function can be taken three times at most.")
            unknown = host_call(Raise(error), (), constant(0.0), constant(True), [])
            return Array(with_slopes(value, [(unknown, sum_to(lift(x), ())) for x in arguments if holds_traced(x)]))
        trace.calls.append((grad, len(trace.path)))
        try:
            slopes = _one_for_each(call(grad, *arguments), len(arguments), name_of(function))
        finally:
            trace.calls.pop()
        pairs = [(s, each) for s, each in zip(slopes, arguments, strict=True) if s is not None and holds_traced(each)]
        return Array(with_slopes(value, [_aligned(value, lift(s), lift(each), function) for s, each in pairs]))

    @functools.wraps(function)
    def with_rule(*arguments: Any) -> Any:
        return traced_call(recorded, *arguments) if holds_traced(arguments) else call(function, *arguments)

    return with_rule


def _aligned(value: Node, slope: Node, argument: Node, function: Any) -> tuple[Node, Node]:
    """The slope is a Jacobian if it has that shape, and otherwise elementwise."""
    slope, argument = cast(slope, "float64"), cast(argument, "float64")
    if argument.shape and slope.shape == value.shape + argument.shape:
        return slope, argument
    joint = functools.reduce(broadcast_shapes, (slope.shape, argument.shape), value.shape)
    if joint != value.shape:
        raise InputError(f"The derivative of '{name_of(function)}' has the shape {slope.shape}, which does not fit.")
    return slope, argument
