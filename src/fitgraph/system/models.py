"""One function of a system: its name, and the variables that it reads and gives."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.tracing.python.calls import call


class Model(NamedTuple):
    """`inputs` maps each argument to its variable, and `defaults` is by argument."""

    name: str
    function: Callable[..., Any]
    inputs: Mapping[str, str]
    outputs: tuple[str, ...]
    defaults: Mapping[str, Any]
    # How many of the arguments can only be given by position.
    positional: int = 0
    # The keys, if the function returns a dict.
    keys: tuple[str, ...] = ()
    # Whether the user's function returns residuals, which `function` subtracts from the outputs that it also reads.
    is_implicit: bool = False


def model_of(function: Any, name: str | None = None) -> Model:
    """With `name`, a function of one output gives that variable."""
    model = getattr(function, "_fitgraph_model", None) or _inspected(function, name)
    if name is None:
        return model
    return model._replace(name=name, outputs=(name,) if len(model.outputs) == 1 else model.outputs)


def _inspected(function: Any, name: str | None) -> Model:
    if not callable(function):
        raise InputError(f"A system is made of functions, not of {function!r:.60}.")
    own = name or getattr(getattr(function, "func", function), "__name__", "")
    if own in ("", "<lambda>"):
        raise InputError(f"{function!r} has no name for its output. Give it in a dict, or with fg.outputs.")
    # inspect.signature would take most of the time of wiring a large system.
    if _is_plain(function):
        code = function.__code__
        arguments = {name: name for name in code.co_varnames[: code.co_argcount]}
        return Model(own, function, arguments, (own,), {}, code.co_posonlyargcount)
    parameters = inspect.signature(function).parameters.values()
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        raise InputError(f"'{own}' takes *args or **kwargs, which have no names to be wired by.")
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    positional = sum(p.kind is p.POSITIONAL_ONLY for p in parameters)
    return Model(own, function, {p.name: p.name for p in parameters}, (own,), defaults, positional)


def _is_plain(function: Any) -> bool:
    if type(function) is not types.FunctionType or function.__dict__ or function.__defaults__:
        return False
    code = function.__code__
    return not (code.co_kwonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS))


def _carrying(model: Model) -> Callable[..., Any]:
    """Something that is called as the function is, and that a system takes for this model."""
    carrier = functools.update_wrapper(functools.partial(model.function), model.function, updated=())
    carrier._fitgraph_model = model  # type: ignore[attr-defined]
    return carrier


def outputs(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Name the results of a function, for use in a `System`.

    Parameters
    ----------
    *names : str
        A different name for each result. The function returns them as a tuple in this order, or as a dict.

    Returns
    -------
    callable
        A decorator.

    Examples
    --------
    >>> @fg.outputs("area", "perimeter")
    ... def rectangle(width, height):
    ...     return width * height, 2 * (width + height)
    >>> fg.System([rectangle]).outputs
    ('area', 'perimeter')
    """
    if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise InputError(f"fg.outputs takes different names, as in @fg.outputs('a', 'b'), not {names!r}.")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        is_nameless = getattr(function, "__name__", "<lambda>") == "<lambda>"
        return _carrying(model_of(function, names[0] if is_nameless else None)._replace(outputs=names, keys=names))

    return decorate


def implicit(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Mark a function that returns residuals, so that a `System` solves for the values that make them 0.

    Parameters
    ----------
    *names : str
        The arguments to solve for, one for each residual. They become the model's outputs.

    Returns
    -------
    callable
        A decorator.

    Examples
    --------
    >>> @fg.implicit("side")
    ... def square(side, area):
    ...     return side**2 - area
    >>> print(f"{fg.System([square])(area=2.0)['side']:.4f}")
    1.4142
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        model = model_of(function, names[0] if getattr(function, "__name__", "") == "<lambda>" and names else None)
        if not names or len(set(names)) < len(names) or not set(names) <= model.inputs.keys() or model.positional:
            raise InputError(f"fg.implicit takes the names of arguments of '{model.name}' to solve for, not {names!r}.")
        carrier = _carrying(model)
        update = functools.partial(_less_residuals, function, names)
        carrier._fitgraph_model = model._replace(function=update, outputs=names, keys=(), is_implicit=True)  # type: ignore[attr-defined]
        return carrier

    return decorate


def _less_residuals(function: Callable[..., Any], names: tuple[str, ...], /, **values: Any) -> Any:
    """The solver takes the difference from the value apart again, so nothing is lost to rounding."""
    residuals = call(function, **values)
    if len(names) == 1:
        return values[names[0]] - residuals
    listed = [residuals[name] for name in names] if isinstance(residuals, dict) else residuals
    if not isinstance(listed, list | tuple) or len(listed) != len(names):
        raise InputError(f"An implicit model of {', '.join(names)} must return a residual for each.")
    return tuple(values[name] - each for name, each in zip(names, listed, strict=True))


def renamed(model: Model, new: Mapping[str, str]) -> Model:
    """A model whose outputs change their names takes theirs, so that both versions can be in one system."""
    for old, given in new.items():
        if not isinstance(given, str) or not given:
            raise InputError(f"The new name of '{old}' must be a string that is not empty, not {given!r:.60}.")
    results = tuple(new.get(name, name) for name in model.outputs)
    inputs = {argument: new.get(variable, variable) for argument, variable in model.inputs.items()}
    name = model.name if results == model.outputs else ", ".join(results)
    return model._replace(name=name, inputs=inputs, outputs=results)


def rename(function: Callable[..., Any], /, **new: str) -> Callable[..., Any]:
    """Give some inputs and outputs of a function other names, for use in a `System`.

    Parameters
    ----------
    function : callable
        The function, which is not changed.
    **new : str
        The new names, as `old="new"`.

    Returns
    -------
    callable
        It is called as the function is, but a system connects it by the new names.

    Examples
    --------
    >>> def area(side):
    ...     return side**2
    >>> system = fg.System([area, fg.rename(area, side="inner_side", area="inner_area")])
    >>> system.inputs, system.outputs
    (('inner_side', 'side'), ('area', 'inner_area'))
    """
    model = model_of(function)
    if (name := first_of(new.keys() - {*model.inputs.values(), *model.outputs})) is not None:
        raise InputError(f"'{model.name}' has no input or output named '{name}'.")
    return _carrying(renamed(model, new))
