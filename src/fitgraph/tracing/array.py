"""The value that user code sees in place of an array while it is being recorded."""

from __future__ import annotations

import linecache
import math
import operator
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.errors import InputError, TraceError
from fitgraph.graph.elementwise import cast, common_type
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.labels import full_name
from fitgraph.graph.loops import calls_python
from fitgraph.graph.node import CONSTANT, INPUT, Node, constant, table, toposort
from fitgraph.graph.ops import stop_gradient
from fitgraph.graph.shapes import Dim, Shape, UnknownLengthError, broadcast_shapes, known
from fitgraph.graph.structural import SIZE, broadcast_to, reshape, size, stack
from fitgraph.tracing.array_methods import ArrayMethods
from fitgraph.tracing.captured import Captured
from fitgraph.tracing.numpy.indexing import indexed
from fitgraph.tracing.python.sources import is_library
from fitgraph.tracing.recording import active, open_sessions
from fitgraph.tracing.scalars import Kind, as_single, kind_of, may_overflow, note_that_kinds_matter, within_64_bits

# By the ufunc's name: functions of nodes.
UFUNCS: dict[str, Callable[..., Node]] = {}
# By the NumPy function itself: functions of whatever the user passed.
ARRAY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


# Filled by `complex`: how to apply a "ufunc" or a "function" to complex values.
COMPLEX: dict[str, Callable[..., Any]] = {}
_VIEWING = (
    np.reshape,
    np.ravel,
    np.transpose,
    np.squeeze,
    np.expand_dims,
    np.moveaxis,
    np.swapaxes,
    np.atleast_1d,
    np.real,
    np.broadcast_to,
)

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")

WAYS_OUT = "Or wrap that part in fg.py_function, or run it in eager mode: with fg.mode(graph=False)."


def user_location() -> str:
    """The innermost line of code outside fitgraph and its libraries, as a suffix for messages."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if not is_library(frame.f_globals.get("__name__", "")):
            text = linecache.getline(frame.f_code.co_filename, line).strip()
            return f"\n  At {frame.f_code.co_filename}, line {line}" + (f": {text}" if text else "")
    return ""


def cannot(construct: str, rewrite: str, needs: Node | None = None) -> TraceError:
    """The one error for code that cannot be compiled. `needs` is a value that would help if it were known."""
    error = TraceError(f"fitgraph cannot compile {construct}. Rewrite it: {rewrite} {WAYS_OUT}{user_location()}")
    error.needs = needs
    return error


def unsupported(call: str) -> TraceError:
    return cannot(call, "Use other NumPy functions.")


def is_concrete(node: Node) -> bool:
    """Whether the value depends on captured numbers and on lengths alone."""
    seen, pending = {node}, [node]
    while pending:
        if (current := pending.pop()).op is INPUT or calls_python(current):
            return False
        pending += (new := set(current.args) - seen)
        seen |= new
    return True


def _operator(name: str, reflected: bool = False) -> Callable[[Array, Any], Array]:
    def apply(self: Array, other: Any) -> Any:
        if other is None or isinstance(other, str | np.lib.mixins.NDArrayOperatorsMixin):
            return NotImplemented
        # NumPy's way for a type to say that it is no operand.
        if getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        if is_complex(other):
            return COMPLEX["ufunc"](name, *((other, self) if reflected else (self, other)))
        return _operated(name, other, self) if reflected else _operated(name, self, other)

    return apply


def _operated(name: str, first: Any, second: Any) -> Array:
    a, b, kinds = lift(first), lift(second), (kind_of(first), kind_of(second))
    kind = Kind.NUMPY if a.shape or b.shape else min(max(kinds), Kind.NUMPY)
    if name in _COMPARISONS and max(kinds) is Kind.SINGLE:
        note_that_kinds_matter()
        a, b = (as_single(cast(x, "float64")) if own < Kind.MIXED else x for x, own in zip((a, b), kinds, strict=True))
    if name == "add" and a.dtype == b.dtype == "bool":
        note_that_kinds_matter()
        if kind is Kind.MIXED:
            raise ambiguous("a sum of booleans", "Write int(a) + int(b) to count them, or a | b.")
        if (a.shape or b.shape) and (trace := active.get()):
            trace.added_masks += 1
        a = a if kind is Kind.NUMPY else cast(a, "int64")
    result = UFUNCS[name](a, b)
    if result.dtype == "int64" and not result.shape and may_overflow(name, a, b):
        note_that_kinds_matter()
        if kind is not Kind.NUMPY:
            result = within_64_bits(result, UFUNCS[name](cast(a, "float64"), cast(b, "float64")))
    return Array(result, kind)


def ambiguous(construct: str, rewrite: str) -> TraceError:
    return cannot(f"{construct} that may be Python's or NumPy's, which treat it differently", rewrite)


def changes_in_place(array: Array) -> bool:
    """In code that is written for one event, `t = x; t -= mean` leaves x alone."""
    trace = active.get()
    return bool(array.ndim) and trace is not None and trace.events not in array.node.shape


def _in_place(name: str) -> Callable[[Array, Any], Array]:
    def apply(self: Array, other: Any) -> Any:
        result = _operator(name)(self, other)
        if not isinstance(result, Array) or not changes_in_place(self):
            return result
        if result.node.dtype != self.node.dtype:
            raise TypeError(f"An array of {self.dtype} cannot take the result of an operation in place: use a = a + b.")
        self[...] = result
        return self

    return apply


class Traced:
    """Arithmetic, NumPy and `scipy.special` on it build a graph instead of computing."""

    __slots__ = ()

    def __format__(self, specification: str) -> str:
        """A mark, in whose place `fg.print` puts the value."""
        if (trace := active.get()) is None:
            return repr(self)
        trace.formatted.append((self, specification))
        return f"<traced value {len(trace.formatted) - 1}>"

    def __str__(self) -> str:
        return format(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if any(isinstance(each, np.lib.mixins.NDArrayOperatorsMixin) for each in inputs):
            return NotImplemented
        if targets := options.pop("out", None):
            return _written(targets[0], self.__array_ufunc__(ufunc, method, *inputs, **options))
        if method == "outer" and not options:
            return ufunc(np.reshape(inputs[0], np.shape(inputs[0]) + (1,) * np.ndim(inputs[1])), inputs[1])
        if method == "__call__" and not options and (name == "wofz" or is_complex(inputs)):
            return COMPLEX["ufunc"](name, *inputs)
        if method != "__call__" or options or name not in UFUNCS:
            called = name if method == "__call__" else f"{name}.{method}"
            raise unsupported(called + (f" with {', '.join(options)}=" if options else ""))
        return Array(UFUNCS[name](*map(lift, inputs)))

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return self._apply(function, args, kwargs)

    @staticmethod
    def _apply(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if args and isinstance(args[0], np.lib.mixins.NDArrayOperatorsMixin):
            return function(*args, **kwargs)
        if is_complex(args):
            return COMPLEX["function"](function, *args, **kwargs)
        if function not in ARRAY_FUNCTIONS:
            raise unsupported(f"{function.__module__}.{function.__name__}")
        is_copy = function is np.ravel and "F" in (*args[1:], *kwargs.values())
        if function in _VIEWING and not is_copy and args and isinstance(args[0], Array):
            rule = ARRAY_FUNCTIONS[function]

            def viewed(a: Any) -> Any:
                return (rule if isinstance(a, Array) else function)(a, *args[1:], **kwargs)

            if function in (np.ravel, np.reshape):
                from fitgraph.tracing.numpy.mutation import reshaped

                return reshaped(args[0], viewed, flattens=function is np.ravel)
            return args[0]._view_by(viewed)
        return ARRAY_FUNCTIONS[function](*args, **kwargs)


def _written(target: Any, value: Any) -> Any:
    from fitgraph.tracing.numpy.mutation import shadow

    trace = active.get()
    if isinstance(target, np.ndarray) and not (trace and trace.rewriting):
        raise cannot("writing a traced value into a plain array", "Write a = a + b for a += b.")
    target = shadow(target, create=True) if isinstance(target, np.ndarray) else target
    target[...] = value
    return target


class Array(Traced, ArrayMethods):
    """A value that will be computed later, and that works with NumPy's functions and operators.

    Your code gets these in place of numbers while it is being compiled. Parameters, observables, expressions of
    them and the nodes of a `Session` are arrays too. Arithmetic on one computes nothing: it gives a new array that
    remembers the operation. You do not call this class yourself.

    Examples
    --------
    >>> x = fg.placeholder((3,), name="x")
    >>> length = np.sqrt(np.sum(x**2))
    >>> isinstance(length, fg.Array), length.shape
    (True, ())
    >>> print(fg.Session().run(length, {x: [1, 2, 2]}))
    3.0
    """

    __slots__ = ("__weakref__", "_kind", "_origin", "_views", "node")
    # A view knows the array that it was taken from, and how.
    _origin: tuple[Array, Callable[[Any], Any]]
    _views: list[weakref.ref[Array]]

    def __init__(self, node: Node, kind: Kind = Kind.NUMPY) -> None:
        self.node, self._kind = node, kind

    def __repr__(self) -> str:
        if active.get():
            return f"<traced {self.node.dtype}{list(self.node.shape)}>"
        return f"<node {self.name!r}: shape {self.node.shape}, {self.node.dtype}>"

    @property
    def name(self) -> str:
        """The name, after those of the scopes that it was built in, as in "model/add"."""
        return full_name(self.node)

    def __getstate__(self) -> tuple[None, dict[str, Node]]:
        return None, {"node": self.node}

    def _view_by(self, function: Callable[[Any], Any]) -> Array:
        """`function(self)`, which then changes with this array. The function works on plain arrays too."""
        view = Array(function(Array(self.node)).node, max(kind_of(self), Kind.NUMPY))
        if view.ndim and self.ndim:
            view._origin, self._views = (self, function), getattr(self, "_views", [])
            self._views.append(weakref.ref(view))
        return view

    def _root(self) -> Array:
        return self._origin[0]._root() if hasattr(self, "_origin") else self

    def _seen_in(self, root: Any) -> Any:
        """The same view of another array."""
        return self._origin[1](self._origin[0]._seen_in(root)) if hasattr(self, "_origin") else root

    def _become(self, node: Node) -> None:
        self.node = node
        views = [view for reference in getattr(self, "_views", ()) if (view := reference()) is not None]
        self._views = list(map(weakref.ref, views))
        for view in views:
            view._become(view._origin[1](Array(node)).node)

    def _simplest(self) -> Any:
        return self.node.attr if self.node.op is CONSTANT else self

    def _without_derivative(self) -> Array:
        return Array(stop_gradient(self.node))

    @property
    def shape(self) -> tuple[Any, ...]:
        """The length of each axis, which is itself a traced integer where it is not known yet."""
        return tuple(Array(size(length), Kind.PYTHON)._simplest() for length in self.node.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.node.ndim

    @property
    def size(self) -> Any:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def real(self) -> Array:
        """The real part, which is the array itself."""
        return self

    @property
    def imag(self) -> Any:
        """The imaginary part, which is an array of zeros."""
        return np.zeros_like(self)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements: float64, int64 or bool."""
        return np.dtype(self.node.dtype)

    @property
    def T(self) -> Any:
        """The array with its axes in reverse order."""
        return self.transpose()

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("A traced scalar has no length.")
        return known(self.node.shape[0])[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Array:
        """Select elements, as `array[key]` does in NumPy.

        Parameters
        ----------
        key : int, slice, array or tuple of those
            The elements to take. What a traced mask selects can be summed, averaged or assigned through the same mask.

        Returns
        -------
        Array

        Examples
        --------
        >>> np.asarray(fg.constant([1, 2, 3])[1:])
        array([2, 3])
        """
        if isinstance(key, Array) and key.node.dtype == "bool" and key.node.shape == self.node.shape:
            from fitgraph.tracing.numpy.selection import Selection

            return Selection(Array(self.node), Array(key.node))  # type: ignore[return-value]
        parts = key if isinstance(key, tuple) else (key,)
        nodes = [lift(part) if holds_traced(part) else part for part in parts]

        def taken(array: Any) -> Any:
            if isinstance(array, Array):
                return Array(indexed(array.node, nodes), max(kind_of(array), Kind.NUMPY))
            return array[tuple(np.asarray(part) if isinstance(part, Array) else part for part in parts)]

        is_copy = any(isinstance(part, list | np.ndarray) or getattr(part, "shape", ()) for part in nodes)
        return taken(self) if is_copy else self._view_by(taken)

    def __setitem__(self, key: Any, value: Any) -> None:
        from fitgraph.tracing.numpy.mutation import assign

        assign(self, key, value)

    def astype(self, dtype: Any) -> Any:
        """Convert the elements to another type.

        Parameters
        ----------
        dtype : type
            `float`, `int`, `bool` or `complex`. Narrower types, such as `np.float32`, are widened to 64 bits.

        Returns
        -------
        Array

        Examples
        --------
        >>> np.asarray(fg.constant([1.7, 2.2]).astype(int))
        array([1, 2])
        """
        if np.dtype(dtype).kind == "c":
            return COMPLEX["of"](+self)
        return Array(cast(self.node, lift(np.zeros((), dtype)).dtype))

    def item(self) -> Any:
        """Return the only element, as a traced value that behaves like a Python number.

        Returns
        -------
        Array

        Examples
        --------
        >>> float(fg.constant([2.5]).item())
        2.5
        """
        return Array(reshape(self.node, ()), Kind.PYTHON)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "node" or not hasattr(np.ndarray, name):
            raise AttributeError(f"A traced array has no attribute '{name}'.")
        raise unsupported(f"the method or attribute '{name}' of an array")

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("subtract"), _in_place("multiply")
    __itruediv__, __ipow__, __imod__ = _in_place("divide"), _in_place("power"), _in_place("remainder")
    __ifloordiv__, __iand__, __ior__ = _in_place("floor_divide"), _in_place("bitwise_and"), _in_place("bitwise_or")

    def __hash__(self) -> int:
        """In traced code, as a key it would be found by identity and not by its value."""
        if active.get() is None:
            return object.__hash__(self)
        return hash(self._concrete("a key of a dict or set", "Use a list or an array as the table.").item())

    def __lshift__(self, other: Any) -> Any:
        raise cannot("a shift of bits", "Multiply or divide by a power of two.")

    __rlshift__ = __rshift__ = __rrshift__ = __lshift__

    def __neg__(self) -> Array:
        return Array(-self.node, kind_of(self))

    def __pos__(self) -> Array:
        return Array(self.node, kind_of(self))

    def __abs__(self) -> Array:
        return Array(UFUNCS["absolute"](self.node), kind_of(self))

    def __invert__(self) -> Array:
        if not self.ndim:
            note_that_kinds_matter()
        if kind_of(self) in (Kind.PYTHON, Kind.MIXED) and self.node.dtype == "bool" and not self.ndim:
            raise cannot("~ on a Python boolean, which gives -1 or -2", "Use `not`, or np.logical_not.")
        return Array(UFUNCS["invert"](self.node), kind_of(self))

    def _concrete(self, wanted: str, advice: str) -> NDArray[Any]:
        """The value, if it depends on captured numbers alone."""
        if not is_concrete(self.node):
            trace = active.get()
            unread = (
                ""
                if trace is None or trace.rewriting
                else " The function's source cannot be read, or it is a generator."
            )
            raise cannot(f"turning a traced value into {wanted}", advice + unread, self.node)
        if lengths := [n for node in toposort([self.node]) for n in (node.attr, *node.shape) if isinstance(n, Dim)]:
            raise UnknownLengthError(*lengths)
        return evaluate([self.node], {})[0]

    def __bool__(self) -> bool:
        return bool(self._concrete("True or False", "Use np.where, fg.cond or fg.while_loop."))

    def __float__(self) -> float:
        return float(self._concrete("a Python float", "Use NumPy's functions."))

    def __int__(self) -> int:
        return int(self._concrete("a Python integer", "Use .astype(int)."))

    def __index__(self) -> int:
        return operator.index(self._concrete("a Python index", "Use np.take, or a fixed length."))

    def eval(self, feed: Any = None, *, session: Any = None) -> Any:
        """Compute the value of this node in a session.

        Parameters
        ----------
        feed : dict, optional
            Values for placeholders, as for `Session.run`.
        session : Session, optional
            The session to use. The default is that of the innermost `with fg.Session()`.

        Returns
        -------
        number or ndarray

        Examples
        --------
        >>> x = fg.placeholder(name="x")
        >>> with fg.Session():
        ...     print((2 * x).eval({x: 3.0}))
        6.0
        """
        if session is None and not open_sessions.get():
            raise InputError("eval() needs a session. Call it within `with fg.Session():`, or give session=.")
        return (session or open_sessions.get()[-1]).run(self, feed)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._concrete("a plain NumPy array", "Use the calls in docs/supported-calls.md."), dtype)


def holds_traced(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(holds_traced, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Traced) or isinstance(_standing_in(value), Traced)


def _standing_in(value: Any) -> Any:
    """A plain array's shadow, if traced values have been written into it."""
    if type(value) is np.ndarray and (trace := active.get()) and trace.shadows:
        from fitgraph.tracing.numpy.mutation import shadow

        return shadow(value)
    return value


def is_complex(value: Any) -> bool:
    if isinstance(value, Array | float | int):
        return False
    if isinstance(value, list | tuple):
        return any(map(is_complex, value))
    return isinstance(value, complex) or (isinstance(value, Traced | np.ndarray) and value.dtype.kind == "c")  # type: ignore[union-attr]


def symbolic_shape(shape: Any) -> Shape:
    """From a length or a tuple of lengths, which may be those of traced arrays."""
    lengths = shape if isinstance(shape, tuple | list) else [shape]
    return tuple(n.node.attr if isinstance(n, Array) and n.node.op is SIZE else operator.index(n) for n in lengths)


def refuse_special_arrays(value: Any) -> None:
    """As plain arrays, these would compute something else."""
    if not isinstance(value, np.ndarray):
        return
    if np.any(getattr(value, "mask", False)):
        raise cannot("a masked array", "Pass its .compressed() or .filled(...), or the mask as an array of its own.")
    if isinstance(value, np.matrix):
        raise cannot("an np.matrix, whose * is a matrix product", "Use np.asarray and @.")
    if value.dtype == np.uint64 and value.max(initial=0) >= 2**63:
        raise cannot("integers beyond 2**63", "Use floats.")


def lift(value: Any) -> Node:
    """A traced value, number, array or nested list of those as a node."""
    if isinstance(value := _standing_in(value), Array | Captured):
        return value.node
    if isinstance(value, float | int):
        return constant(value)
    if isinstance(value, Traced):
        raise cannot("a complex or masked value where a plain real one is needed", "Use .real, abs() or np.where.")
    if isinstance(value, list | tuple) and holds_traced(value):
        items = same_type([lift(item) for item in value])
        shape = items[0].shape
        for item in items:
            shape = broadcast_shapes(shape, item.shape)
        return stack([broadcast_to(item, shape) for item in items], -len(shape) - 1)
    refuse_special_arrays(value)
    # A copy, so that later changes to the array cannot reach the graph halfway.
    array = np.array(value)
    if array.dtype.kind not in "fiub":
        what = "a complex value" if array.dtype.kind == "c" else f"a value of type {type(value).__name__}"
        raise cannot(f"{what} where a real number is needed", "Use numbers and arrays of them.")
    return table(array) if array.ndim else constant(array.item())


def same_type(nodes: list[Node]) -> list[Node]:
    dtype = common_type(nodes)
    return [cast(node, dtype) for node in nodes]
