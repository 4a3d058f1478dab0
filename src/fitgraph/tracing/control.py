"""Branches and loops as functions, for code whose source cannot be read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fitgraph.errors import InputError
from fitgraph.tracing.array import holds_traced
from fitgraph.tracing.python.calls import as_user_code, call, traced_call


@as_user_code
def _cond(condition: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], operands: Any) -> Any:
    return if_true(*operands) if condition else if_false(*operands)


@as_user_code
def _while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    while condition(state):
        state = body(state)
    return state


def cond(condition: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """Call one of two functions, depending on a condition that may be traced.

    This is `if_true(*operands) if condition else if_false(*operands)`. A plain `if` compiles too, so you need `cond`
    only where fitgraph cannot read the source of your code, as in `exec`.

    Parameters
    ----------
    condition : bool or Array
        Which of the two to call.
    if_true, if_false : callable
        The two branches.
    *operands
        The arguments of either branch. If the condition differs from event to event, the arrays of events must be
        among them.

    Returns
    -------
    object
        The result of the chosen branch.

    Examples
    --------
    >>> size = fg.function(lambda x: fg.cond(x > 0, lambda x: x, lambda x: -x, x))
    >>> print(size(-2.0))
    2.0
    """
    if not callable(if_true) or not callable(if_false):
        raise InputError("fg.cond takes two functions: fg.cond(x > 0, lambda x: x, lambda x: -x, x).")
    return (traced_call if holds_traced([condition, *operands]) else call)(
        _cond, condition, if_true, if_false, operands
    )


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """Repeat a function for as long as a condition, which may be traced, holds.

    This is `while condition(state): state = body(state)`. A plain `while` compiles too, so you need `while_loop`
    only where fitgraph cannot read the source of your code, as in `exec`.

    Parameters
    ----------
    condition : callable
        Takes the state and says whether to go on.
    body : callable
        Takes the state and returns the next one.
    state : number, array, or tuple or dict of those
        The state at the start.

    Returns
    -------
    object
        The last state.

    Examples
    --------
    >>> halved = fg.function(lambda x: fg.while_loop(lambda s: s > 1, lambda s: s / 2, x))
    >>> print(halved(6.0))
    0.75
    """
    return (traced_call if holds_traced(state) else call)(_while_loop, condition, body, state)
