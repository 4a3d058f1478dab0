"""Turns a loss's graph into a function of one vector and of its data. Losses of one structure get the same function."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from fitgraph._cache import LRUCache
from fitgraph.graph.loops import calls_python
from fitgraph.graph.node import CONSTANT, INPUT, TABLE, Graph, Node, placeholder, table, toposort
from fitgraph.graph.rewrite import separate_data, substitute
from fitgraph.graph.shapes import Dim, Length
from fitgraph.graph.structural import SIZE, element, gather
from fitgraph.model.integration.adaptive import Adapted, Quadrature, integrals_in
from fitgraph.model.variables import parameter_leaves

# The function, and for each of its tables either its place among the loss's own or a table of parameters' positions.
_known: LRUCache[tuple[Graph, list[int | Node]]] = LRUCache(128)


def on_grids(nodes: Sequence[Node], grids: Mapping[Quadrature, Adapted]) -> list[Node]:
    """The nodes with each integral on its grid, followed by the errors of those."""
    results: dict[Node, Node] = {}
    errors = []
    for integral, grid in grids.items():
        own = integral.on(grid)
        results[integral.leaf()], error = substitute(own, results) if integrals_in(own) else own
        errors.append(error)
    return [*(substitute(nodes, results) if results else nodes), *errors]


def pack_parameters(nodes: Sequence[Node], names: Sequence[str]) -> tuple[Node, list[Node]]:
    """One vector θ, and the nodes as functions of it."""
    leaves = _positions(nodes, names)
    theta = placeholder("θ", (Dim("θ") if any(leaf.shape for leaf in leaves) else len(names),))
    return theta, _picked_from(theta, nodes, leaves)


def at_vector(nodes: Sequence[Node], names: Sequence[str], theta: Node) -> list[Node]:
    """The nodes with the elements of `theta` in place of the parameters."""
    return _picked_from(theta, nodes, _positions(nodes, names))


def _picked_from(theta: Node, nodes: Sequence[Node], leaves: Mapping[Node, tuple[int, ...]]) -> list[Node]:
    picked = {
        leaf: gather(theta, table(indices, leaf.shape)) if leaf.shape else element(theta, indices[0])
        for leaf, indices in leaves.items()
    }
    if isinstance(theta.shape[0], Dim) and (singles := [leaf for leaf in leaves if not leaf.shape]):
        # Their positions depend on the lengths of the vectors, and so are data too.
        vector = gather(theta, table([leaves[leaf][0] for leaf in singles]))
        picked |= {leaf: element(vector, number) for number, leaf in enumerate(singles)}
    return substitute(nodes, picked)


def _positions(nodes: Sequence[Node], names: Sequence[str]) -> dict[Node, tuple[int, ...]]:
    positions = {name: i for i, name in enumerate(names)}
    return {leaf: tuple(map(positions.__getitem__, own)) for leaf, own in parameter_leaves(nodes).items()}


def separated(nodes: Sequence[Node], names: Sequence[str]) -> tuple[Graph, list[Node]]:
    """A graph from (θ, *data) to the nodes, and the tables of data. A structure that is known builds no new nodes."""
    order = toposort(nodes)
    own = [node for node in order if node.op is TABLE]

    def make() -> tuple[Graph, list[int | Node]]:
        theta, outputs = pack_parameters(nodes, names)
        graph, tables = separate_data(Graph((theta,), tuple(outputs)))
        places = {node: place for place, node in enumerate(own)}
        return graph, [places.get(node, node) for node in tables]

    # A graph that calls Python would keep the user's objects alive in the cache.
    if any(map(calls_python, order)):
        graph, sources = make()
    else:
        key = (
            _structure(order, nodes, _positions([each for each in order if each.op is INPUT], names)),
            len(names),
        )
        graph, sources = _known.get(key, make)
    return graph, [own[each] if isinstance(each, int) else each for each in sources]


def _structure(order: Sequence[Node], outputs: Sequence[Node], positions: Mapping[Node, Hashable]) -> Hashable:
    """Equal for graphs that differ only in their data, their symbolic lengths and their parameters' names."""
    numbers = {node: number for number, node in enumerate(order)}
    dims: dict[Length, int] = {}

    def numbered(length: Length) -> int:
        return dims.setdefault(length, ~len(dims)) if isinstance(length, Dim) else length

    rows: list[Hashable] = [tuple(numbers[node] for node in outputs)]
    for node in order:
        op, attr = node.op, node.attr
        if op is CONSTANT or op is TABLE or op is INPUT:
            attr = repr(attr) if op is CONSTANT else None if op is TABLE else positions.get(node, attr)
        elif op is SIZE:
            attr = numbered(attr)
        shape = node.shape and tuple(map(numbered, node.shape))
        rows.append((op, attr, node.dtype, shape, *map(numbers.__getitem__, node.args)))
    return tuple(rows)
