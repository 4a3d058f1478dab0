"""The diagram of a graph: a box for each operation, in its scopes."""

from __future__ import annotations

from collections import Counter
from typing import Any

from fitgraph.display.diagrams.boxes import MAX_BOXES, Arrow, Diagram, Scope, counted
from fitgraph.errors import InputError
from fitgraph.graph import labels, ops
from fitgraph.graph.node import CONSTANT, INPUT, TABLE, Graph, HiddenTable, Node, toposort
from fitgraph.tracing.graphs import nodes_in

MAX_NESTED_SCOPES = 6

_UNORDERED = {"add", "multiply", "maximum", "minimum", "equal", "not_equal", "logical_and", "logical_or"}

Arguments = dict[Node, list[Node]]


def graph_from(subject: Any, what: str) -> Graph:
    graph = subject if isinstance(subject, Graph) else Graph((), tuple(nodes_in(subject, what)))
    if not graph.outputs:
        raise InputError("There are no nodes to draw.")
    return graph


def _computed(node: Node) -> Node:
    """A link has the value of its first argument. The second serves only to take derivatives."""
    while node.op is ops.linked:
        node = node.args[0]
    return node


def arguments_in(graph: Graph) -> Arguments:
    """Those of each node that is an input or is computed, arguments first."""
    order, needed = toposort([*graph.inputs, *graph.outputs]), {*graph.inputs, *map(_computed, graph.outputs)}
    for node in reversed(order):
        if node in needed:
            needed.update(map(_computed, node.args))
    return {node: list(map(_computed, node.args)) for node in order if node in needed}


def number_in(node: Node) -> str | None:
    """The value of a scalar constant."""
    if node.op not in (CONSTANT, TABLE) or node.shape:
        return None
    if isinstance(node.attr, HiddenTable):
        return "hidden"
    value = node.attr if node.op is CONSTANT else node.attr.array.item()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def graph_diagram(graph: Graph, outputs: dict[Any, Any]) -> Diagram:
    """`outputs` holds the graph's results by name, if they have names."""
    named = [(f"→ {name}", _computed(node)) for name, each in outputs.items() for node in nodes_in(each, "An output")]
    arguments, results = arguments_in(graph), set(map(_computed, graph.outputs))
    # A number without a name is written where it is used.
    nodes = [n for n in arguments if n in results or n in labels.names or number_in(n) is None]
    keys = _collapsed(nodes)
    diagram, sizes, numbers = Diagram(), Counter(keys.values()), dict[Node | Scope, int]()
    ports = dict[Node, int]()
    for key, size in sizes.items():
        if isinstance(key, Node):
            kind = "result" if key in results else {INPUT: "input", TABLE: "data"}.get(key.op, "operation")
            lines = _lines(key, arguments[key], keys) + [name for name, node in named if node is key]
            if _needs_order(key, arguments[key], keys):
                ports[key] = len(lines)
                lines += [f"operand {n}" for n in range(1, len(arguments[key]) + 1)]
            numbers[key] = diagram.add(kind, *lines, scope=labels.scope_of(key))
        else:
            numbers[key] = diagram.add("function", key[-1], counted(size, "node"), scope=key[:-1])
    arrows = (
        Arrow(numbers[keys[arg]], numbers[keys[node]], ports[node] + n if node in ports else None)
        for node in nodes
        for n, arg in enumerate(arguments[node])
        if arg in keys and keys[arg] != keys[node]
    )
    diagram.arrows += dict.fromkeys(arrows)
    return diagram


def _needs_order(node: Node, arguments: list[Node], drawn: dict[Node, Node | Scope]) -> bool:
    return node.op.name not in _UNORDERED and len({arg for arg in arguments if arg in drawn}) > 1


def _collapsed(nodes: list[Node]) -> dict[Node, Node | Scope]:
    """What each node is drawn as: itself, or one of its scopes, which close from the deepest until the rest fits."""
    scopes = {node: labels.scope_of(node) for node in nodes}
    for depth in range(min(MAX_NESTED_SCOPES, max(map(len, scopes.values()))), -1, -1):
        keys = {node: node if len(scope) <= depth else scope[: depth + 1] for node, scope in scopes.items()}
        if len(set(keys.values())) <= MAX_BOXES:
            return keys
    raise InputError(
        f"The graph has {len(nodes):,} nodes, and at most {MAX_BOXES} boxes can be drawn. Group them with fg.scope, "
        "draw a part, or use fg.write_tensorboard."
    )


def _lines(node: Node, arguments: list[Node], drawn: dict[Node, Node | Scope]) -> list[str]:
    lines = [labels.own_name(node)]
    if node.args and lines[0] != node.op.name:
        lines.append(node.op.name)
    if any(arg not in drawn for arg in arguments):
        lines.append(f"({', '.join('•' if arg in drawn else str(number_in(arg)) for arg in arguments)})")
    if (number := number_in(node)) is not None:
        lines.append(number)
    if node.dtype != "object" and (node.shape or node.dtype != "float64"):
        lines.append(node.dtype + (str(list(node.shape)) if node.shape else ""))
    return lines
