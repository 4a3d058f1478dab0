"""What the solvers share: the user's function as a graph, a loop from a table of states, and a failure."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from fitgraph.graph import loops
from fitgraph.graph.failure import Failure
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import broadcast_to
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.python.calls import call
from fitgraph.tracing.recording import Recording, active
from fitgraph.tracing.solving.newton import state_like


def present() -> Recording:
    trace = active.get()
    assert trace
    return trace


def real(value: Any) -> Any:
    return Array(lift(value)).astype(float)


def traced_once(
    function: Callable[..., Any], like: Sequence[Any], args: Any, order: slice = slice(None)
) -> Callable[..., Any]:
    """The function of values like these, which may then have more leading axes. `order` is that of its arguments.

    What it raises for some values is left out, since a solver may try values that it then rejects.
    """
    inputs, mark = [state_like(real(each)) for each in like], present().mark()
    output = real(
        call(function, *(Array(each.node) for each in inputs[order]), *(args if isinstance(args, tuple) else [args]))
    ).node
    present().roll_back(mark)
    return lambda *values: Array(
        substitute([output], {x.node: real(v).node for x, v in zip(inputs, values, strict=True)})[0]
    )


def final(states: Sequence[tuple[Any, Any, Any]]) -> list[Any]:
    """Each row has a state, its first value and its next. The first state says whether to go on."""
    own = [state.node for state, _, _ in states]
    initial, following = (
        [broadcast_to(lift(row[k]), x.shape) for x, row in zip(own, states, strict=True)] for k in (1, 2)
    )
    return list(map(Array, loops.loop(initial, own, following, counted=True)))


def fail_if(condition: Any, before: str, number: Any, after: str) -> None:
    present().add_effect(
        Failure(before, after), (), [real(number)._without_derivative().node], (*present().path, lift(condition))
    )
