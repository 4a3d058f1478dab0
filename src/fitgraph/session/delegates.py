"""Puts another implementation in place of an operation, a scope or a node."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph import labels
from fitgraph.graph.elementwise import Elementwise, cast
from fitgraph.graph.node import CONSTANT, OPERATIONS, Node, constant, scopes, toposort
from fitgraph.graph.opaque import host_call
from fitgraph.graph.rewrite import rebuilt
from fitgraph.tracing.callbacks import Callback, name_of


class Delegate(NamedTuple):
    """`target` is a node, or the name of an operation or of a scope."""

    target: Node | str
    implementation: Callable[..., Any]
    inputs: Sequence[Node] | None


def check_target(name: str) -> None:
    if isinstance(OPERATIONS.get(name), Elementwise) or any(_is_in(node, name) for node in list(scopes)):
        return
    if name in OPERATIONS:
        raise InputError(f"{name!r} is not an elementwise operation. Delegate its node, or a scope around it.")
    raise InputError(f"There is no operation or scope named {name!r} to delegate.")


def _is_in(node: Node, scope: str) -> bool:
    return "/".join([*labels.scope_of(node), ""]).startswith(f"{scope}/")


def _replaced(delegate: Delegate, order: Sequence[Node], outputs: Sequence[Node]) -> dict[Node, Sequence[Node]]:
    """The nodes that it stands for, each with the arguments that the implementation gets."""
    target, _, inputs = delegate
    if isinstance(target, Node):
        return {target: target.args if inputs is None else inputs}
    inside = dict.fromkeys(node for node in order if node.args and _is_in(node, target))
    if not inside and isinstance(OPERATIONS.get(target), Elementwise):
        return {node: node.args if inputs is None else inputs for node in order if node.op.name == target}
    leaving = {
        n for n in (*outputs, *(arg for node in order if node not in inside for arg in node.args)) if n in inside
    }
    if len(leaving) > 1:
        raise InputError(f"The scope '{target}' has {len(leaving)} results in this run, and a delegate gives one.")
    entering = (arg for node in inside for arg in node.args if arg not in inside and arg.op is not CONSTANT)
    return dict.fromkeys(leaving, list(dict.fromkeys(entering)) if inputs is None else inputs)


def _on_arrays(implementation: Any, count: int) -> Callable[..., Any]:
    """A C function takes and returns doubles, and is applied to each element."""
    if not isinstance(implementation, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return implementation  # type: ignore[no-any-return]
    return np.vectorize(ctypes.cast(implementation, ctypes.CFUNCTYPE(*[ctypes.c_double] * (count + 1))), [float])


def with_delegates(outputs: Sequence[Node], delegates: Sequence[Delegate], fed: Mapping[Node, Node]) -> list[Node]:
    """And with stand-ins for the nodes that are fed, behind which nothing is computed."""
    order, done = [node for node in toposort(outputs, fed) if node not in fed], dict(fed)
    swaps = {n: (args, each) for each in delegates for n, args in _replaced(each, order, outputs).items()}
    # Chosen inputs come first, since the outputs may not need them, and they too can lie after what is fed.
    chosen = [arg for args, each in swaps.values() if each.inputs for arg in args]
    for node in (node for node in toposort([*chosen, *outputs], fed) if node not in fed):
        if node not in swaps:
            done[node] = rebuilt(node, [done[arg] for arg in node.args])
            continue
        args, (_, implementation, _) = swaps[node]
        function, cores = _on_arrays(implementation, len(args)), (*(arg.ndim for arg in args), node.ndim)
        routine, values = Callback(function, cores, name_of(implementation)), [done.get(arg, arg) for arg in args]
        done[node] = cast(host_call(routine, node.shape, constant(0.0), constant(True), values), node.dtype)
    return [done.get(node, node) for node in outputs]
