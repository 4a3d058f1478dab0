"""From a document to its graph. Nodes come from a fixed table of operations, so a document can run no code."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from fitgraph.errors import InputError
from fitgraph.graph import labels, loops
from fitgraph.graph import structural as s
from fitgraph.graph.document.builders import built
from fitgraph.graph.document.checks import DTYPES, MALFORMED, Malformed, array_from, check_version, require, typed
from fitgraph.graph.document.writing import FORMAT, VERSION
from fitgraph.graph.node import CONSTANT, INPUT, Graph, Node, constant, current_scope, placeholder, table
from fitgraph.graph.shapes import Dim, Length, Shape

_MAX_NESTED_LOOPS = 16
_MAX_ELEMENTS = 2**31
_MAX_AXES = 32


class _Record(TypedDict):
    op: str
    args: list[int]
    shape: list[int | str]
    dtype: Literal["float64", "int64", "bool", "object"]
    attr: NotRequired[Any]
    values: NotRequired[Any]
    name: NotRequired[str]
    scope: NotRequired[list[str]]


class _Document(TypedDict):
    nodes: list[_Record]
    inputs: list[int]
    outputs: list[int]


def unset_lengths(graph: Graph) -> set[Dim]:
    """The free lengths that the graph uses, and that no input gives a value."""
    used: set[Length] = set()
    for node in loops.everywhere_in(graph.outputs):
        used.update([node.attr] if node.op is s.SIZE else node.shape)
    return {n for n in used.difference(*(node.shape for node in graph.inputs)) if isinstance(n, Dim)}


def graph_from(document: Any) -> Graph:
    check_version(document, FORMAT, VERSION)
    graph = _read(document, "", 0)
    if unset := sorted(map(repr, unset_lengths(graph))):
        raise InputError(f"The graph is malformed: no input has the free length {unset[0]!r:.60}.")
    return graph


def _read(content: Any, path: str, depth: int) -> Graph:
    nodes: list[Node] = []
    place = path
    try:
        require(depth <= _MAX_NESTED_LOOPS, f"loops are nested more than {_MAX_NESTED_LOOPS} deep")
        document: _Document = typed(content, _Document, "")
        for record in document["nodes"]:
            place = f"{path}.nodes[{len(nodes)}]"
            nodes.append(_labelled_node(record, nodes, place, depth))
        place = f"{path}.inputs"
        inputs = _picked(nodes, document["inputs"])
        leaves = {node for node in nodes if node.op is INPUT}
        require(len(inputs) == len(leaves) and set(inputs) == leaves, "it must list each input node once")
        place = f"{path}.outputs"
        outputs = _picked(nodes, document["outputs"])
        require(all(node.dtype in DTYPES for node in outputs), "an output is a loop, not one of its results")
    except InputError:
        raise
    except MALFORMED as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"The graph is malformed{place and ' at '}{place[1:]}: {cause:.300}.") from None
    return Graph(tuple(inputs), tuple(outputs))


def _picked(nodes: Sequence[Node], numbers: Sequence[int]) -> list[Node]:
    for number in numbers:
        require(0 <= number < len(nodes), f"{number} is not the position of an earlier node")
    return [nodes[number] for number in numbers]


def _shape(lengths: Sequence[int | str]) -> Shape:
    numbers = [n for n in lengths if isinstance(n, int)]
    require(len(lengths) <= _MAX_AXES, f"the shape has more than {_MAX_AXES} axes")
    require(all(n >= 0 for n in numbers), "a length is negative")
    require(math.prod(filter(None, numbers)) <= _MAX_ELEMENTS, "the shape is too large")
    return tuple(Dim(n) if isinstance(n, str) else n for n in lengths)


def _labelled_node(record: _Record, earlier: list[Node], place: str, depth: int) -> Node:
    """Simplification may give a node that exists already. That keeps its labels."""
    shape, token = _shape(record["shape"]), current_scope.set(tuple(record.get("scope", ())))
    try:
        node = _node(record, shape, _picked(earlier, record["args"]), place, depth)
    finally:
        current_scope.reset(token)
    if (node.shape, node.dtype) != (shape, record["dtype"]):
        raise Malformed(f"it is really {node.dtype}{list(node.shape)}, not {record['dtype']}{list(shape)}")
    if "name" in record and node.op is not CONSTANT:
        labels.names.setdefault(node, record["name"])
    elif node.op is INPUT:
        labels.names.setdefault(node, f"input{len(earlier)}")
    return node


def _node(record: _Record, shape: Shape, args: list[Node], place: str, depth: int) -> Node:
    name = record["op"]
    attr: Any = record.get("attr")
    require(all((arg.op is loops.LOOP) == (name == "result") for arg in args), "only a result reads a loop")
    if name in ("input", "constant", "table"):
        require(not args and record["dtype"] in DTYPES, f"'{name}' has no arguments, and is no loop")
        if name == "input":
            return placeholder(object(), shape, record["dtype"])
        array = array_from(record["values"], shape, record["dtype"])
        return table(array) if name == "table" else constant(array)
    if name == "loop":
        return _loop(args, _read(attr, f"{place}.attr", depth + 1), typed(attr["counted"], bool, "counted"))
    return built(name, attr, shape, args)


def _loop(args: list[Node], body: Graph, counted: bool) -> Node:
    def kinds(nodes: Sequence[Node]) -> list[tuple[Shape, str]]:
        return [(node.shape, node.dtype) for node in nodes]

    require(len(args) == len(body.inputs), "the arguments do not match the body's inputs")
    cores = [(arg.shape[arg.ndim - own.ndim :], arg.dtype) for arg, own in zip(args, body.inputs, strict=True)]
    require(cores == kinds(body.inputs), "the arguments do not match the body's inputs")
    require(kinds(body.outputs) == kinds(body.inputs[: len(body.outputs)]), "a state changes its shape or type")
    require(kinds(body.outputs[:1]) == [((), "bool")], "the first state is no condition")
    return loops.closed_loop(args, body, counted)
