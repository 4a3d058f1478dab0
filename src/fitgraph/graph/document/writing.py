"""From a graph to its document."""

from __future__ import annotations

from typing import Any

from fitgraph.errors import InputError
from fitgraph.graph import labels, loops, ops
from fitgraph.graph.document.checks import plain_values
from fitgraph.graph.failure import Failure
from fitgraph.graph.node import CONSTANT, INPUT, TABLE, Graph, HiddenTable, toposort
from fitgraph.graph.opaque import HOST
from fitgraph.graph.rewrite import bypassing, without_blocked
from fitgraph.graph.shapes import Dim, Length

FORMAT, VERSION = "fitgraph.graph", 1


def document_of(graph: Graph) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, **_written(graph, {}, is_body=False)}


def _written(graph: Graph, dims: dict[Dim, str], *, is_body: bool) -> dict[str, Any]:
    def length(n: Length) -> Any:
        return dims.setdefault(n, f"n{len(dims)}") if isinstance(n, Dim) else n

    outputs = without_blocked(bypassing(graph.outputs, [ops.linked]))
    numbers = {node: number for number, node in enumerate(dict.fromkeys([*graph.inputs, *toposort(outputs)]))}
    records = []
    for node in numbers:
        record: dict[str, Any] = {"op": node.op.name, "args": [numbers[arg] for arg in node.args]}
        record |= {"shape": list(map(length, node.shape)), "dtype": node.dtype}
        if isinstance(node.attr, HiddenTable):
            raise InputError("A graph with a blind parameter cannot be saved, since the file would show its offset.")
        if node.op in (CONSTANT, TABLE):
            record["values"] = plain_values(node.attr if node.op is CONSTANT else node.attr.array)
        elif node.op is loops.LOOP:
            record["attr"] = {"counted": bool(node.attr.counted), **_written(node.attr.graph, dims, is_body=True)}
        elif node.op is HOST and node.attr.saved_as:
            record |= {"op": "call", "args": record["args"][1:], "attr": node.attr.saved_as}
        elif node.op is HOST:
            if not isinstance(node.attr, Failure):
                raise InputError(
                    "A graph that calls Python cannot be saved. These do: fg.py_function, fg.print, fg.random, raise "
                    "and a system's callback."
                )
            record |= {"op": "fail", "args": record["args"][1:], "attr": [node.attr.before, node.attr.after]}
        elif node.op is not INPUT and node.attr is not None:
            record["attr"] = list(node.attr) if isinstance(node.attr, tuple) else length(node.attr)
        # Constants and a body's inputs are shared with every other graph, and so are their labels.
        if node.op is not CONSTANT and not (is_body and node.op is INPUT):
            if node.op is INPUT or node in labels.names:
                record["name"] = labels.own_name(node)
            if scope := labels.scope_of(node):
                record["scope"] = list(scope)
        records.append(record)
    return {"nodes": records, "inputs": [numbers[n] for n in graph.inputs], "outputs": [numbers[n] for n in outputs]}
