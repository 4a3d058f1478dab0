"""`function`: trace Python code once for each kind of arguments, compile it, and call the result."""

from __future__ import annotations

import functools
import inspect
import threading
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, overload

from fitgraph._cache import LRUCache
from fitgraph.codegen.cuda.gpu import checked_device
from fitgraph.codegen.runtime.kernels import counts, in_memory
from fitgraph.codegen.runtime.store import trim
from fitgraph.errors import FitgraphWarning, TraceError
from fitgraph.graph import labels, ops
from fitgraph.graph.node import Node, placeholder
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import UnknownLengthError
from fitgraph.tracing import modes
from fitgraph.tracing.array import holds_traced, user_location
from fitgraph.tracing.eager import run_eagerly
from fitgraph.tracing.graphs import Graph
from fitgraph.tracing.python.calls import traced_call
from fitgraph.tracing.recording import active
from fitgraph.tracing.traces import NUMBER_KINDS, Call, Trace, needed_values

# The trace of one function that first gets a warning.
_TOO_MANY_TRACES = 6
_LATER = object()


class Derived(NamedTuple):
    """What a derivative needs when it is not to be exact or compiled: its function's own run, and differences."""

    original: Callable[..., Any]
    numerically: Callable[..., Any]
    # From a result and the arguments: whether the function's own values show that result to be wrong.
    is_contradicted: Callable[..., bool]


class Function:
    """A Python function that runs as compiled code.

    `fg.function`, `fg.vmap`, `fg.grad` and the other derivatives return one.

    Attributes
    ----------
    device : str
        Where it runs: "cpu", or a GPU such as "cuda:0".

    Examples
    --------
    >>> square = fg.function(lambda x: x * x)
    >>> print(square(3.0), square.device)
    9.0 cpu
    """

    def __init__(
        self, python_function: Callable[..., Any], derived: Derived | None = None, device: str = "cpu"
    ) -> None:
        if not callable(python_function):
            raise TypeError(f"Expected a function, and got {python_function!r}.")
        functools.update_wrapper(self, python_function, updated=())
        self._function, self._derived_by, self.device = python_function, derived, device
        self._fixed: LRUCache[set[Any]] = LRUCache(64)
        self._traces: LRUCache[list[Trace]] = LRUCache(64)
        self._derived: LRUCache[Function] = LRUCache(64)
        self._last: dict[int | str, list[Any]] = {}
        self._recordings = 0
        self._recipe: tuple[Any, ...] = Function, (python_function, None, device)
        self._local = threading.local()

    def __repr__(self) -> str:
        return f"<fitgraph function {getattr(self, '__name__', self._function)}>"

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        return name if getattr(inspect.getmodule(self), name, None) is self else self._recipe

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the function, compiling it first if it has not met this kind of arguments before.

        Parameters
        ----------
        *args, **kwargs
            The arguments of the Python function. They are never changed in place.

        Returns
        -------
        object
            What the Python function returns.

        Examples
        --------
        >>> fg.function(lambda x: x * x)(np.array([1.0, 2.0]))
        array([1., 4.])
        """
        mode = modes.current
        compiles = mode.graph is not False and mode.autograd
        # Plain floats again, as in the last call, need no sorting out.
        if (last := getattr(self._local, "last", None)) and compiles and not kwargs and active.get() is None:
            types, trace, frame, generation = last
            is_current = generation == LRUCache.clearings and not frame.is_running and not trace.watch.changed()
            if is_current and tuple(map(type, args)) == types:
                counts["hits"] += 1
                return trace.shaped(frame.run_once(args))
        if active.get() or holds_traced((args, kwargs)):
            return traced_call(self._function, *args, **kwargs)
        if self._derived_by and not compiles:
            return self._derivative_without_compiling(self._derived_by, args, kwargs)
        if mode.graph is False:
            return run_eagerly(self._function, *args, **kwargs)
        call = Call(args, kwargs)
        trace = self._trace_for(call)
        result = trace.run(call) if self.device == "cpu" else trace.run_on(self.device, call)
        if self._derived_by and trace.needs_checking:
            return self._checked(self._derived_by, result, args, kwargs)
        if self.device == "cpu" and not kwargs and all(isinstance(arg, float) for arg in args):
            self._local.last = tuple(map(type, args)), trace, trace.frame(call), LRUCache.clearings
        return result

    @staticmethod
    def _checked(derived: Derived, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            if not derived.is_contradicted(result, *args, **kwargs):
                return result
        except Exception:
            # The function's own checks may refuse the points beside this one.
            return result
        message = "The derivative is numerical, since the code iterates, and its steps do not carry the true slope."
        warnings.warn(f"{message} Give it one with fg.custom_derivative.", FitgraphWarning, stacklevel=3)
        with modes.mode(autograd=False):
            return derived.numerically(*args, **kwargs)

    def _derivative_without_compiling(self, derived: Derived, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if modes.current.autograd:
            derived.original(*args, **kwargs)
            try:
                trace = self._trace_for(call := Call(args, kwargs), quiet=True)
                result = trace.evaluate(call)
                return self._checked(derived, result, args, kwargs) if trace.needs_checking else result
            except TraceError as error:
                reason = str(error).partition(" Rewrite")[0]
                warnings.warn(f"The derivative is numerical, since {reason}", FitgraphWarning, stacklevel=3)
        with modes.mode(autograd=False):
            return derived.numerically(*args, **kwargs)

    def graph(self, *args: Any, **kwargs: Any) -> Graph:
        """Return the graph of operations that the function records, which can be drawn or saved.

        Parameters
        ----------
        *args, **kwargs
            Arguments of the kind that the graph is to take.

        Returns
        -------
        Graph

        Examples
        --------
        >>> graph = fg.function(lambda x, y: x * y).graph(1.0, 1.0)
        >>> print(graph(x=3.0, y=4.0))
        12.0
        """
        trace = self._trace_for(call := Call(args, kwargs))
        owners, names = call.owners(), self._argument_names()
        inputs = {node: placeholder(object(), node.shape, node.dtype) for node in trace.inputs.values()}
        outputs = substitute(trace.graph.outputs, inputs)
        for position, node in trace.inputs.items():
            labels.names[inputs[node]] = str(names.get(owners[position], owners[position]))
        return Graph(tuple(inputs.values()), tuple(outputs) if len(outputs) == trace.results else _with_effect(outputs))

    def source(self, *args: Any, language: str = "python", **kwargs: Any) -> str:
        """Return the source code that fitgraph generates for the function.

        Parameters
        ----------
        *args
            Arguments of the kind that the code is to take.
        language : {"python", "c", "llvm", "cuda"}, default "python"
            The language. In C, a function that returns one number comes with its gradient.
        **kwargs
            More arguments of the function, by name.

        Returns
        -------
        str

        Examples
        --------
        >>> def area(width, height):
        ...     return width * height
        >>> "area_and_gradient" in fg.function(area).source(2.0, 3.0, language="c")
        True
        """
        from fitgraph.tracing.listing import source_of

        return source_of(self, self._argument_names(), call := Call(args, kwargs), self._trace_for(call), language)

    def _trace_for(self, call: Call, *, quiet: bool = False) -> Trace:
        # Lengths and integers start out symbolic. Those that the code turns out to need become fixed.
        kinds: Hashable = call.structure, call.kinds, call.transposed, quiet
        needed = self._fixed.get(kinds, set)
        while True:
            fixed = frozenset(needed)
            held = self._traces.get((kinds, call.values_of(fixed)), list)
            changed = held[0].watch.changed() if held else None
            if held and not changed:
                counts["hits"] += 1
                return held[0]
            try:
                trace = Trace(self._function, call, fixed, quiet)
            except (UnknownLengthError, TraceError) as error:
                more = error.dims if isinstance(error, UnknownLengthError) else needed_values(error)
                if more <= fixed:
                    raise
                needed |= more
                continue
            if trace.kinds_matter and NUMBER_KINDS not in fixed:
                needed.add(NUMBER_KINDS)
                held = self._traces.get((kinds, call.values_of(frozenset(needed))), list)
            held[:] = [trace]
            self._count_trace(call, fixed, changed)
            return trace

    def _count_trace(self, call: Call, fixed: frozenset[Any], changed: str | None) -> None:
        counts["traces"] += 1
        before, self._last, self._recordings = self._last, call.features(fixed), self._recordings + 1
        if self._recordings != _TOO_MANY_TRACES:
            return
        cause = f"'{changed}', which it reads from outside, keeps changing. Pass it as an argument."
        warnings.warn(
            f"{self!r} has been traced {_TOO_MANY_TRACES} times, which is slow: "
            f"{cause if changed else self._difference(before)}{user_location()}",
            FitgraphWarning,
            stacklevel=4,
        )

    def _difference(self, before: dict[int | str, list[Any]]) -> str:
        names = self._argument_names()
        differing = [key for key, now in self._last.items() if before.get(key) != now]
        listed = ", ".join(repr(names.get(key, key)) for key in differing) or "list"
        return (
            f"the argument {listed} keeps changing in a way that the code depends on, such as its type, its length, "
            "or its value if it is not a float or an array."
        )

    def _argument_names(self) -> dict[int | str, str]:
        """By position."""
        try:
            parameters = inspect.signature(self).parameters.values()
        except ValueError:
            return {}
        return {i: p.name for i, p in enumerate(parameters) if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)}


def _with_effect(outputs: list[Node]) -> tuple[Node, ...]:
    """The last, which is there for its effect, as part of the first."""
    return ops.after(outputs[0], outputs[-1]), *outputs[1:-1]


@overload
def function(python_function: Callable[..., Any], *, device: str | None = None) -> Function: ...
@overload
def function(*, device: str | None = None) -> Callable[[Callable[..., Any]], Function]: ...
def function(python_function: Any = _LATER, *, device: str | None = None) -> Any:
    """Compile a function that is written with NumPy, SciPy, `math`, branches and loops.

    The first call runs the Python code once to record (trace) its operations, and compiles them to machine code.
    Later calls with new numbers, or with arrays of new lengths, reuse that code.

    Parameters
    ----------
    python_function : callable, optional
        The function. Leave it out to get a decorator, as in `@fg.function(device="cuda")`.
    device : str, optional
        Where the function and its derivatives run: "cpu" (the default), "cuda", or "cuda:1" and so on.

    Returns
    -------
    Function
        It is called as the Python function is. The call raises `TraceError` if the code cannot be compiled.

    Examples
    --------
    >>> @fg.function
    ... def mass(energy, momentum):
    ...     return np.sqrt(energy**2 - momentum**2)
    >>> print(mass(5.0, 4.0))
    3.0
    """
    if python_function is _LATER:
        return functools.partial(function, device=device)
    if isinstance(python_function, Function) and device is None:
        return python_function
    return Function(python_function, device=checked_device(device or "cpu"))


_of_plain: LRUCache[Function] = LRUCache(32)


def remembered(python_function: Callable[..., Any]) -> Function:
    """The same `Function` as last time, so that `grad(f)(x)` in a loop traces once."""
    if not inspect.isfunction(python_function):
        return function(python_function)
    return _of_plain.get(python_function, lambda: Function(python_function))


class CacheInfo(NamedTuple):
    """The counts that `fg.cache_info` returns, since the process started or the cache was last cleared.

    Attributes
    ----------
    traces : int
        How many times a function has been traced.
    compilations : int
        How many pieces of machine code (kernels) have been compiled.
    hits : int
        How many times a trace or a kernel has been reused.
    size : int
        How many kernels are in memory now.

    Examples
    --------
    >>> info = fg.cache_info()
    >>> info.size >= 0
    True
    """

    traces: int
    compilations: int
    hits: int
    size: int


def cache_info() -> CacheInfo:
    """Count how often this process has traced, compiled and reused code.

    Returns
    -------
    CacheInfo

    Examples
    --------
    >>> square = fg.function(lambda x: x * x)
    >>> before = fg.cache_info().traces
    >>> print(square(2.0), square(3.0))
    4.0 9.0
    >>> fg.cache_info().traces - before
    1
    """
    return CacheInfo(counts["traces"], counts["compilations"], counts["hits"], len(in_memory))


def clear_cache(*, disk: bool = False) -> None:
    """Forget all traces and compiled code in memory, and restart the counts of `cache_info`.

    Parameters
    ----------
    disk : bool, default False
        Whether to delete the machine code that is stored on disk too.

    Examples
    --------
    >>> fg.clear_cache()
    >>> fg.cache_info()
    CacheInfo(traces=0, compilations=0, hits=0, size=0)
    """
    LRUCache.clear_all()
    counts.clear()
    if disk:
        trim(0)
