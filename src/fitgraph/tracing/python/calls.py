"""Calls from traced code: the user's functions are rewritten, and the libraries' are replaced where needed."""

from __future__ import annotations

import functools
import inspect
import random
import types
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from fitgraph._cache import LRUCache
from fitgraph.errors import FitgraphError, TraceError
from fitgraph.tracing.array import ARRAY_FUNCTIONS, Array, Traced, ambiguous, cannot, holds_traced, lift
from fitgraph.tracing.numpy.mutation import refuse_entangled
from fitgraph.tracing.python import replacements, rewrite, sources
from fitgraph.tracing.python.choices import BranchOnArray
from fitgraph.tracing.python.mapping import mapped
from fitgraph.tracing.python.rerolling import rerolled
from fitgraph.tracing.python.text import TracedText, marked
from fitgraph.tracing.recording import Change, active, recording
from fitgraph.tracing.trees import flatten, map_leaves, unflatten

T = TypeVar("T")

_MAX_CONDITIONAL_RECURSION = 16
_GENERATORS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_CHANGING = frozenset(
    [
        "append",
        "extend",
        "insert",
        "pop",
        "remove",
        "clear",
        "sort",
        "reverse",
        "update",
        "setdefault",
        "popitem",
        "add",
        "discard",
        "fill",
        "put",
        "resize",
    ]
)
_REDUCTIONS = (np.sum, np.mean, np.average, np.var, np.std, np.max, np.min, np.dot)
_PURE_PACKAGES = frozenset(["builtins", "math", "cmath", "_operator", "functools", "numpy", "scipy", "fitgraph"])
_IMPURE_CALLS = frozenset(["print", "open", "input", "setattr", "delattr", "exec", "eval", "save", "savetxt", "copyto"])
_RANDOM_SOURCES = (np.random.Generator, np.random.RandomState, random.Random)

# In an eager call: gives the real value of a parameter that the code reads from a closure.
real_values: ContextVar[Callable[[Array], Any] | None] = ContextVar("real_values", default=None)


_rewritten: LRUCache[types.CodeType | None] = LRUCache(512)
_OWN_CODE: set[types.CodeType] = set()


def as_user_code(function: T) -> T:
    """Have one of fitgraph's own functions rewritten as the user's are."""
    _OWN_CODE.add(function.__code__)  # type: ignore[attr-defined]
    return function


def _rewritten_code(function: types.FunctionType) -> types.CodeType | None:
    code = function.__code__
    definition = None if code.co_flags & _GENERATORS else sources.definition_of(function)
    if definition is None:
        return None
    return sources.compiled(rewrite.rewritten(definition), code, (rewrite.RUNTIME,)).replace(
        co_qualname=code.co_qualname
    )


def _converted(function: types.FunctionType) -> Callable[..., Any]:
    from fitgraph.tracing.python import runtime

    original = function.__code__
    code = _rewritten.get((original, original.co_filename), lambda: _rewritten_code(function))
    if code is None:
        return function
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[rewrite.RUNTIME] = types.CellType(runtime)
    closure = tuple(cells[name] for name in code.co_freevars)
    converted = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    converted.__kwdefaults__ = function.__kwdefaults__
    return converted


def _call_user(function: types.FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    converted, trace = _converted(function), active.get()
    if trace is None:
        if converted is function:
            # Only rewritten code gives inf where Python's floats would raise.
            args, kwargs = map_leaves(lambda each: np.float64(each) if type(each) is float else each, (args, kwargs))
        try:
            return converted(*args, **kwargs)
        except BranchOnArray as error:
            return mapped(converted, args, kwargs, error)
    if trace.trial_loops and converted is function:
        raise _needs_unrolling(function)
    code, depth = function.__code__, len(trace.path)
    if len({at for running, at in trace.calls if running is code}) > _MAX_CONDITIONAL_RECURSION:
        raise cannot(f"the recursion of '{function.__name__}' under a traced condition", "Use a loop.", trace.path[-1])
    trace.functions[id(function)] = function
    trace.calls.append((code, depth))
    mark, rewriting, trace.rewriting = trace.mark(), trace.rewriting, converted is not function
    masks, scalar_calls = trace.added_masks, trace.scalar_calls
    try:
        result = converted(*args, **kwargs)
        if trace.added_masks > masks and trace.scalar_calls > scalar_calls:
            # Its use of `math` shows that it is written for single numbers, whose booleans add up.
            raise ambiguous("a sum of booleans", "Write int(a) + int(b) to count them, or a | b.")
        return result
    except BranchOnArray as error:
        trace.roll_back(mark)
        trace.added_masks, trace.scalar_calls = masks, scalar_calls
        return mapped(converted, args, kwargs, error)
    finally:
        trace.calls.pop()
        trace.rewriting = rewriting


def _call_library(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not holds_traced([*args, *kwargs.values()]):
        return born(function(*args, **kwargs))
    if function in ARRAY_FUNCTIONS or isinstance(function, np.ufunc):
        if function in _REDUCTIONS or isinstance(function, np.ufunc):
            args = tuple(map(rerolled, args))
        # NumPy's dispatch does not look inside lists.
        args = tuple(replacements.as_traced(each) if _is_list_of_numbers(each, function) else each for each in args)
        if not isinstance(function, np.ufunc):
            return Traced._apply(function, args, kwargs)
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError, AttributeError, TraceError) as error:
        if isinstance(error, TraceError) and "turning a traced value" in str(error) and function not in ARRAY_FUNCTIONS:
            # The library did that, so the user needs to hear of their own call.
            package = str(getattr(function, "__module__", "")).split("._")[0]
            name = f"{package}.{getattr(function, '__name__', type(function).__name__)}"
            raise cannot(f"the call of {name}", "Use the calls in docs/supported-calls.md.") from None
        if isinstance(error, FitgraphError) or function in ARRAY_FUNCTIONS or isinstance(function, np.ufunc):
            raise
        raise cannot(f"the call of {getattr(function, '__qualname__', function)}", "Write it with NumPy.") from error


def _is_list_of_numbers(value: Any, function: Any) -> bool:
    return isinstance(function, np.ufunc) and isinstance(value, list | tuple) and holds_traced(value)


def callee(function: Any) -> Callable[..., Any]:
    """What to call in place of `function`."""
    if isinstance(function, types.FunctionType) and (
        not sources.is_library(function.__globals__.get("__name__", "")) or function.__code__ in _OWN_CODE
    ):
        return functools.partial(_call_user, function)
    if (trace := active.get()) and trace.trial_loops and _may_have_side_effects(function):
        raise _needs_unrolling(function)
    if replacement := replacements.of(function):
        return replacement
    if isinstance(function, functools.partial):
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, _RANDOM_SOURCES) and (trace := active.get()) and id(owner) not in trace.born:
        raise cannot(f"the random numbers of {name}(), which would be drawn only once", "Use fg.random.")
    if isinstance(function, types.MethodType):
        return functools.partial(callee(function.__func__), owner)
    if isinstance(owner, list | dict | set | deque | np.ndarray):
        if name in _CHANGING or name in ("appendleft", "popleft", "extendleft", "rotate"):
            before_changing(owner, f"{name}()")
        return functools.partial(_call_array_method, owner, name) if isinstance(owner, np.ndarray) else function
    if isinstance(owner, TracedText):
        raise owner.refusal()
    if isinstance(owner, str) or function is format or function is repr:
        return lambda *args, **kwargs: born(function(*args, **kwargs))
    if function is next:
        return _next
    if type(function) is type and not sources.is_library(function.__module__) and _has_plain_new(function):
        return functools.partial(_construct, function)
    if isinstance(function, type) or not callable(function):
        return lambda *args, **kwargs: born(function(*args, **kwargs))
    if isinstance(method := type(function).__call__, types.FunctionType) and not sources.is_library(method.__module__):
        return functools.partial(_call_user, method, function)
    module = getattr(function, "__globals__", {}).get("__name__") or getattr(function, "__module__", None) or ""
    module = "fitgraph" if type(function).__module__.startswith("fitgraph") else module
    return (
        function
        if module.startswith(("builtins", "fitgraph", "pdb", "sys"))
        else functools.partial(_call_library, function)
    )


def _may_have_side_effects(function: Any) -> bool:
    """For library code. The user's own is rewritten, and shows what it changes."""
    owner = getattr(function, "__self__", None)
    is_method = owner is not None and not isinstance(owner, types.ModuleType)
    module = type(owner).__module__ if is_method else getattr(function, "__module__", None) or type(function).__module__
    if is_method and module == "builtins":
        return not isinstance(owner, list | tuple | dict | str | float)
    is_pure = module.partition(".")[0] in _PURE_PACKAGES and getattr(function, "__name__", "") not in _IMPURE_CALLS
    return sources.is_library(module) and not is_pure


def _needs_unrolling(function: Any) -> TraceError:
    return TraceError(f"A loop that calls {function!r} must be unrolled.")


def _next(iterator: Any, *default: Any) -> Any:
    before_changing(iterator, "next()")
    return next(iterator, *default)


def _construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(kind.__init__, types.FunctionType):
        return born(kind(*args, **kwargs))
    call(kind.__init__, made := born(object.__new__(kind)), *args, **kwargs)
    return made


def _call_array_method(array: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(Array(lift(array)) if holds_traced(args) else array, name)(*args, **kwargs)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return callee(function)(*args, **kwargs)


def traced_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call with traced arguments, from inside a trace or from outside, as when parameters are combined."""
    if active.get():
        return call(function, *args, **kwargs)
    with recording() as trace:
        leaves: list[Any] = []
        structure = flatten(call(function, *args, **kwargs), leaves)
    is_real = [isinstance(leaf, Array) and leaf.node.dtype == "float64" for leaf in leaves]
    return unflatten(
        structure, (Array(trace.with_effects(x.node)) if real else x for x, real in zip(leaves, is_real, strict=True))
    )


def born(value: T) -> T:
    """Note that an object was made on the present path, where it may therefore be changed freely."""
    if type(value) is str:
        return marked(value)  # type: ignore[return-value, arg-type]
    if (trace := active.get()) and not isinstance(value, Traced | np.ndarray | int | float):
        trace.born[id(value)] = value, trace.path
    return value


def before_changing(container: Any, how: str) -> None:
    trace = active.get()
    if trace is None:
        return
    refuse_entangled(container)
    if trace.path and trace.born.get(id(container), (None, None))[1] != trace.path:
        construct = f"changing a {type(container).__name__} by {how} under a traced condition or in a traced loop"
        raise cannot(construct, "Assign to a variable, or into an array of fixed length.", trace.path[-1])
    if isinstance(container, list) and how in ("append()", "extend()", "add="):
        undo = functools.partial(_truncate, container)
        trace.changes.append(Change(id(container), len(container), None, undo))


def _truncate(container: list[Any], length: int) -> None:
    del container[length:]


def _has_plain_new(kind: Any) -> bool:
    return kind.__new__ is object.__new__
