"""What the solvers share: the user's function as a graph, a loop from a table of states, and a failure."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.autodiff.derive import jvp
from fitgraph.graph import loops, ops
from fitgraph.graph.failure import Failure
from fitgraph.graph.node import INPUT, Node, constant, dependants, toposort
from fitgraph.graph.opaque import host_call, with_slopes
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import broadcast_to, sum_to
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
    return list(map(Array, loops.loop(initial, own, following, counted=loops.SOLVER)))


def fail_if(condition: Any, before: str, number: Any, after: str) -> None:
    present().add_effect(
        Failure(before, after), (), [real(number)._without_derivative().node], (*present().path, lift(condition))
    )


def _leaves(nodes: Sequence[Node], own: Collection[Node]) -> list[Node]:
    """The real inputs of the graph that these depend on, apart from the solver's own."""
    return [each for each in toposort(nodes) if each.op is INPUT and each.dtype == "float64" and each not in own]


def probe(value: Any, own: Mapping[Node, Any]) -> Any:
    """Its change when every input moves at once. The solver's `own` move as given, or with None not at all.

    Steps that resolve this resolve any derivative, where the value alone may be flat.
    """
    tangents = {node: lift(each) for node, each in own.items() if each is not None}
    for leaf in _leaves([value.node], own):
        tangents[leaf] = lift(np.where(Array(leaf) == 0, 1.0, abs(Array(leaf))) * (1.3 + math.sin(len(tangents))))
    change = Array(jvp([value.node], tangents)[0])._without_derivative() if tangents else 0 * value
    return np.where(np.isfinite(change), change, 0.0)


def refusal_of_jumps(integrand: Any, variables: Sequence[Node], has_jump: Any, name: str) -> Any:
    """0, with a derivative that is an error if a jump was met and the differentiated input may move it.

    The first variable is that of the integration. A switch on any other moves with every input.
    """
    order = toposort([integrand.node])
    steps = (ops.less, ops.less_equal, ops.sign, ops.floor, ops.ceil, ops.rint, ops.trunc, ops.fmod)
    inside, on_state = dependants(order, variables), dependants(order, variables[1:])
    switches = [each for each in order if each.op in steps and each in inside]
    leaves = _leaves([integrand.node] if on_state.intersection(switches) else switches, variables)
    if not leaves:
        return 0.0
    failure = Failure(
        f"The derivative of {name} is not known: its function has ",
        " or more jumps that may move. Split the range at each.",
    )
    unknown = ops.after(constant(0.0), host_call(failure, (), constant(0.0), lift(has_jump), [constant(1.0)]))
    return Array(with_slopes(constant(0.0), [(unknown, sum_to(leaf, ())) for leaf in leaves]))
