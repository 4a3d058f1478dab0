"""Derivatives of functions. Each is a `Function` again, so they nest to any order."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitgraph.autodiff import derive
from fitgraph.autodiff.hessian.dense import gradient_and_hessian
from fitgraph.autodiff.hessian.edge_pushing import TooDenseError
from fitgraph.autodiff.iterations import iterates
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, placeholder
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import known
from fitgraph.tracing import differences
from fitgraph.tracing.array import Array, is_complex, lift
from fitgraph.tracing.function import Derived, Function, remembered
from fitgraph.tracing.recording import active
from fitgraph.tracing.scalars import kind_of
from fitgraph.tracing.trees import flatten, map_leaves, unflatten

Which = int | str | Sequence[int | str]


def _real(value: Any) -> Node:
    return cast(lift(value), "float64")


class _Linearisation:
    """A function traced on stand-ins for some arguments, which keeps those apart from equal values elsewhere."""

    def __init__(self, arguments: Any) -> None:
        self._actual: dict[Node, Node] = {}
        self.arguments = map_leaves(self._stand_in, arguments)
        self.sources = list(self._actual)

    def _stand_in(self, value: Any) -> Array:
        if is_complex(value):
            raise InputError("Derivatives are taken in real arguments. Pass the real and imaginary parts apart.")
        actual = _real(value)
        source = placeholder(object(), actual.shape)
        self._actual[source] = actual
        return Array(source, kind_of(value))

    def of(self, function: Callable[[Any], Any]) -> Any:
        """The function's result on the stand-ins."""
        leaves: list[Any] = []
        flatten(result := function(self.arguments), leaves)
        trace = active.get()
        assert trace
        trace.differentiates_iterations |= iterates([leaf.node for leaf in leaves if isinstance(leaf, Array)])
        return result

    def like_arguments(self, nodes: Sequence[Node]) -> Any:
        remaining = iter(nodes)
        return map_leaves(lambda _: Array(next(remaining)), self.arguments)

    def finished(self, result: Any) -> Any:
        """The result in terms of the actual arguments."""
        leaves: list[Any] = []
        structure = flatten(result, leaves)
        trace = active.get()
        assert trace
        nodes = substitute([*map(lift, leaves), *filter(None, [trace.effect])], self._actual)
        trace.effect = trace.effect and nodes.pop()
        return unflatten(structure, map(Array, nodes))


def _position(f: Function, which: int | str) -> int | str:
    """Refuse an argument that the function does not have."""
    parameters = inspect.signature(f).parameters
    kinds = {parameter.kind for parameter in parameters.values()}
    if isinstance(which, str):
        exists = which in parameters or inspect.Parameter.VAR_KEYWORD in kinds
    else:
        exists = which >= 0 and (which < len(parameters) or inspect.Parameter.VAR_POSITIONAL in kinds)
    if not exists:
        raise InputError(f"{f!r} has no argument {which!r}. Its arguments are: {', '.join(parameters)}.")
    return which


def _key(which: int | str, values: dict[int | str, Any], signature: inspect.Signature) -> int | str:
    """Where the argument is among those passed. One left at its default is added to them."""
    names = list(signature.parameters)
    if which in values:
        return which
    name = which if isinstance(which, str) else names[min(which, len(names) - 1)]
    parameter = signature.parameters.get(name)
    if (
        parameter
        and parameter.kind is not parameter.KEYWORD_ONLY
        and isinstance(which, str)
        and names.index(name) in values
    ):
        return names.index(name)
    if name not in values:
        if parameter is None or parameter.default is parameter.empty:
            raise InputError(f"The argument {which!r} was not passed.")
        values[name] = parameter.default
    return name


def _derivative(f: Callable[..., Any], wrt: Which, rule: Callable[[_Linearisation, Any], Any]) -> Function:
    """The function that gives `rule(linearisation, result of f)`."""
    compiled = remembered(f)
    single = isinstance(wrt, int | str)
    chosen = tuple(_position(compiled, which) for which in ([wrt] if isinstance(wrt, int | str) else wrt))
    signature = inspect.signature(compiled)

    def split(args: Any, kwargs: Any, function: Function = compiled) -> tuple[Any, Callable[[Any], Any]]:
        """The chosen arguments, and the function of those alone."""
        bound = signature.bind(*args, **kwargs)
        values: dict[int | str, Any] = dict([*enumerate(bound.args), *bound.kwargs.items()])
        keys = [_key(which, values, signature) for which in chosen]
        if len(set(keys)) < len(keys):
            raise InputError(f"An argument is named twice in {wrt!r}.")

        def at(arguments: Any) -> Any:
            given = values | dict(zip(keys, [arguments] if single else arguments, strict=True))
            keywords = {key: value for key, value in given.items() if isinstance(key, str)}
            return function(*(given[i] for i in range(len(bound.args))), **keywords)

        return values[keys[0]] if single else tuple(values[key] for key in keys), at

    @functools.wraps(compiled, updated=())
    def derivative(*args: Any, **kwargs: Any) -> Any:
        arguments, at = split(args, kwargs)
        linear = _Linearisation(arguments)
        return linear.finished(rule(linear, linear.of(at)))

    def numerically(*args: Any, **kwargs: Any) -> Any:
        return _NUMERICAL[rule](*split(args, kwargs))

    def is_contradicted(result: Any, /, *args: Any, **kwargs: Any) -> bool:
        if rule is not _hessian:
            return differences.contradicts(*split(args, kwargs), result[1] if rule is _value_and_gradient else result)
        # The first derivative is checked in its turn, and one warning is enough.
        with warnings.catch_warnings(action="ignore", category=FitgraphWarning):
            return differences.contradicts(*split(args, kwargs, jacobian(compiled, wrt)), result)

    def make() -> Function:
        made = Function(derivative, Derived(_original(compiled), numerically, is_contradicted), compiled.device)
        names = [compiled._argument_names().get(which, which) for which in chosen]
        made.__name__ = f"{getattr(compiled, '__name__', 'f')}{rule.__name__}_{'_'.join(map(str, names))}"  # type: ignore[attr-defined]
        made._recipe = _derivative, (compiled, wrt, rule)
        return made

    return compiled._derived.get((rule, single, chosen), make)


def _original(f: Function) -> Callable[..., Any]:
    return f._derived_by.original if f._derived_by else f


def _scalar(result: Any) -> Node:
    if isinstance(result, tuple | dict) or lift(result).shape:
        raise InputError("A gradient needs a function that returns one number. Use fg.jacobian, or sum the result.")
    return _real(result)


def _gradient(linear: _Linearisation, result: Any) -> Any:
    return linear.like_arguments(derive.gradient(_scalar(result), linear.sources))


def _value_and_gradient(linear: _Linearisation, result: Any) -> Any:
    return result, _gradient(linear, result)


def _jacobian(linear: _Linearisation, result: Any) -> Any:
    outputs: list[Any] = []
    # A list of values is a vector, as it is to NumPy.
    structure = flatten(Array(lift(result)) if isinstance(result, list) else result, outputs, lists_as_arrays=True)
    return unflatten(structure, map(linear.like_arguments, derive.jacobians(list(map(_real, outputs)), linear.sources)))


def _hessian(linear: _Linearisation, result: Any) -> Any:
    if isinstance(result, Array) and not result.ndim and [source.ndim for source in linear.sources] == [1]:
        try:
            matrix = gradient_and_hessian(_real(result), linear.sources[0], differentiable=True)[1]
            return map_leaves(lambda _: linear.like_arguments([matrix]), linear.arguments)
        except TooDenseError:
            pass
    scalar = not isinstance(result, tuple | dict) and not lift(result).shape
    return _jacobian(linear, (_gradient if scalar else _jacobian)(linear, result))


_NUMERICAL: dict[Any, Callable[..., Any]] = {
    _gradient: differences.gradient,
    _value_and_gradient: lambda arguments, at: (at(arguments), differences.gradient(arguments, at)),
    _jacobian: differences.jacobian,
    _hessian: differences.hessian,
}


def grad(f: Callable[..., Any], wrt: Which = 0) -> Function:
    """Return a function that computes the exact gradient of `f`.

    Parameters
    ----------
    f : callable
        A function that returns one number.
    wrt : int, str or tuple of those, default 0
        The argument to differentiate with respect to, by position or by name.

    Returns
    -------
    Function
        It takes the arguments of `f`, and returns a derivative of the same shape as the argument `wrt`, or a tuple
        of them if `wrt` is a tuple. It can be differentiated again.

    Examples
    --------
    >>> def f(x, y):
    ...     return x**2 * y
    >>> print(fg.grad(f, "x")(3.0, 4.0), fg.grad(fg.grad(f))(3.0, 4.0))
    24.0 8.0
    """
    return _derivative(f, wrt, _gradient)


def value_and_grad(f: Callable[..., Any], wrt: Which = 0) -> Function:
    """Return a function that computes both `f` and its gradient in one pass.

    Parameters
    ----------
    f : callable
        A function that returns one number.
    wrt : int, str or tuple of those, default 0
        The argument to differentiate with respect to, by position or by name.

    Returns
    -------
    Function
        It takes the arguments of `f` and returns `(value, gradient)`, with the gradient as for `grad`.

    Examples
    --------
    >>> value, slope = fg.value_and_grad(lambda x: x**3)(2.0)
    >>> print(value, slope)
    8.0 12.0
    """
    return _derivative(f, wrt, _value_and_gradient)


def jacobian(f: Callable[..., Any], wrt: Which = 0) -> Function:
    """Return a function that computes the first derivatives of every element of the result of `f`.

    Parameters
    ----------
    f : callable
        A function that returns a number, an array, or a tuple or dict of those.
    wrt : int, str or tuple of those, default 0
        The argument to differentiate with respect to, by position or by name.

    Returns
    -------
    Function
        It takes the arguments of `f`. Its result has the axes of the result of `f` first and those of the argument
        last, so that for vectors `J[i, j]` is ∂fᵢ/∂xⱼ.

    Examples
    --------
    >>> fg.jacobian(lambda v: v[0] * v)(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    return _derivative(f, wrt, _jacobian)


def hessian(f: Callable[..., Any], wrt: Which = 0) -> Function:
    """Return a function that computes all second derivatives of `f`.

    Parameters
    ----------
    f : callable
        The function to differentiate.
    wrt : int, str or tuple of those, default 0
        The argument to differentiate with respect to, by position or by name.

    Returns
    -------
    Function
        It takes the arguments of `f`. If `f` maps a vector to a number, it returns the matrix ∂²f/∂xᵢ∂xⱼ. Any axes
        of the result of `f` come first. If `wrt` is a tuple, it returns a tuple of tuples of blocks.

    Examples
    --------
    >>> fg.hessian(lambda v: v[0] ** 2 * v[1])(np.array([3.0, 4.0]))
    array([[8., 6.],
           [6., 0.]])
    """
    return _derivative(f, wrt, _hessian)


def _paired(nodes: Sequence[Node], tree: Any, what: str) -> list[tuple[Node, Node]]:
    leaves: list[Any] = []
    flatten(tree, leaves, lists_as_arrays=len(nodes) == 1 or not isinstance(tree, list))
    partners = [_real(leaf) for leaf in leaves]
    wanted, given = [node.shape for node in nodes], [node.shape for node in partners]
    if wanted != given:
        known(*(n for shape in wanted + given for n in shape))
        raise InputError(f"The {what} must have the shapes {wanted}, not {given}.")
    return list(zip(nodes, partners, strict=True))


def _traced_on(f: Function, primals: tuple[Any, ...]) -> tuple[_Linearisation, Any, list[Node], Any]:
    linear = _Linearisation(primals)
    result = linear.of(lambda arguments: f(*arguments))
    outputs: list[Any] = []
    structure = flatten(result, outputs)
    return linear, result, [_real(output) for output in outputs], structure


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Return the value of a function and its derivative in one direction.

    This is the Jacobian-vector product J·v of forward-mode differentiation. The Jacobian J itself is not formed.

    Parameters
    ----------
    f : callable
        The function to differentiate.
    primals : tuple
        Its arguments.
    tangents : tuple
        The direction v, with one entry for each argument, of the same shape.

    Returns
    -------
    value : object
        `f(*primals)`.
    derivative : object
        The derivative in that direction, shaped like the value.

    Examples
    --------
    >>> value, derivative = fg.jvp(lambda x, y: x * y, (3.0, 4.0), (1.0, 0.0))
    >>> print(value, derivative)
    12.0 4.0
    """
    compiled = remembered(f)

    @functools.wraps(compiled, (), ())
    def push(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
        linear, result, outputs, structure = _traced_on(compiled, primals)
        pushed = derive.jvp(outputs, dict(_paired(linear.sources, tangents, "tangents")))
        return linear.finished((result, unflatten(structure, map(Array, pushed))))

    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise InputError("fg.jvp takes the arguments and their tangents as two tuples: fg.jvp(f, (x,), (dx,)).")
    derived = Derived(
        lambda primals, _: _original(compiled)(*primals),
        functools.partial(differences.jvp, compiled),
        functools.partial(differences.contradicts_jvp, compiled),
    )
    pushing = compiled._derived.get("jvp", lambda: Function(push, derived, compiled.device))
    return pushing(tuple(primals), tuple(tangents))  # type: ignore[no-any-return]


def vjp(f: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """Return the value of a function, and a function that multiplies a vector by its Jacobian.

    This is the vector-Jacobian product uᵀ·J of reverse-mode differentiation. The Jacobian J itself is not formed.

    Parameters
    ----------
    f : callable
        The function to differentiate.
    *primals
        Its arguments.

    Returns
    -------
    value : object
        `f(*primals)`.
    pullback : callable
        Takes the cotangent u, which is shaped like the value, and returns a tuple with uᵀ·J for each argument.

    Examples
    --------
    >>> value, pullback = fg.vjp(lambda v: v**2, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    compiled = remembered(f)

    @functools.wraps(compiled, (), ())
    def pull(primals: tuple[Any, ...], cotangent: Any) -> Any:
        linear, _, outputs, _ = _traced_on(compiled, primals)
        seeds: dict[Node, Node] = {}
        for output, seed in _paired(outputs, cotangent, "cotangents"):
            seeds[output] = seeds[output] + seed if output in seeds else seed
        return linear.finished(linear.like_arguments(derive.vjp(seeds, linear.sources)))

    # Copies, since the caller may change the arrays before pulling back.
    primals = map_leaves(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, primals)
    derived = Derived(
        lambda *_: None,
        functools.partial(differences.vjp, compiled),
        functools.partial(differences.contradicts_vjp, compiled),
    )
    return compiled(*primals), functools.partial(
        compiled._derived.get("vjp", lambda: Function(pull, derived, compiled.device)), primals
    )
