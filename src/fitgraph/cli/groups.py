"""Lets one parameter of a command stand for several options."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, get_args


class Group(NamedTuple):
    """As in `Annotated[Settings, Group(parse)]`: the options are the parameters of `gather`, which gives the value."""

    gather: Callable[..., Any]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show each group as its options, and gather them again when the command runs."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        _call(command, given)

    options = _options(command)
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in options}
    return run


def _parameters(function: Callable[..., Any]) -> list[tuple[inspect.Parameter, Group | None]]:
    # Typer takes the annotations of a `__signature__` as they are, so none may be left a string.
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [
        (each, next((arg for arg in get_args(each.annotation) if isinstance(arg, Group)), None)) for each in parameters
    ]


def _options(function: Callable[..., Any]) -> list[inspect.Parameter]:
    found = []
    for each, group in _parameters(function):
        found += _options(group.gather) if group else [each.replace(kind=each.KEYWORD_ONLY)]
    return found


def _call(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    return function(
        **{
            each.name: _call(group.gather, given) if group else given[each.name]
            for each, group in _parameters(function)
        }
    )
