"""`fg.Graph`: the engine's graph, which a user can also call, and make from nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph.errors import InputError, TraceError
from fitgraph.graph import labels
from fitgraph.graph.document import unset_lengths
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import INPUT, Node, toposort
from fitgraph.graph.node import Graph as BareGraph
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.shapes import Dim, Length, known
from fitgraph.tracing.array import Array, lift
from fitgraph.tracing.modes import mode
from fitgraph.tracing.trees import flatten


class Graph(BareGraph):
    """A recorded computation, from inputs in a fixed order to outputs.

    It can be called, differentiated, drawn and saved. Get one from `Graph.of`, from the `graph` method of a compiled
    function or a system, or from `fg.load`.

    Examples
    --------
    >>> graph = fg.function(lambda x, y: x * y).graph(1.0, 1.0)
    >>> fg.save(graph, "product.json")
    >>> print(fg.load("product.json")(3.0, 4.0))
    12.0
    """

    @staticmethod
    def of(outputs: Any, inputs: Any = None) -> Graph:
        """Make a graph from nodes.

        Parameters
        ----------
        outputs : Array, or list or dict of Array
            The nodes that the graph computes.
        inputs : list of Array, optional
            The placeholders and variables, each once, in the order that the graph is to take them. The default is the
            order in which they are met.

        Returns
        -------
        Graph

        Examples
        --------
        >>> a, b = fg.placeholder(name="a"), fg.placeholder(name="b")
        >>> print(fg.Graph.of(a - b, inputs=[b, a])(1.0, 5.0))
        4.0
        """
        return graph_of(outputs, inputs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs of the graph.

        Parameters
        ----------
        *args, **kwargs
            A value for each input, by position or by name.

        Returns
        -------
        number, ndarray or tuple
            The output, or a tuple if there are several.

        Examples
        --------
        >>> a, b = fg.placeholder(name="a"), fg.placeholder(name="b")
        >>> print(fg.Graph.of(a - b)(a=5.0, b=1.0))
        4.0
        """
        return call_graph(self, args, kwargs)


def nodes_in(tree: Any, what: str) -> list[Node]:
    leaves: list[Any] = []
    flatten(tree, leaves)
    for leaf in leaves:
        if not isinstance(leaf, Array):
            raise InputError(f"{what} must be nodes, or lists or dicts of nodes, not {leaf!r:.60}.")
    return [leaf.node for leaf in leaves]


def graph_of(outputs: Any, inputs: Any = None) -> Graph:
    results = nodes_in(outputs, "The outputs")
    leaves = [node for node in toposort(results) if node.op is INPUT]
    given = leaves if inputs is None else nodes_in(inputs, "The inputs")
    times = Counter(given)
    for node in (*given, *leaves):
        if node.op is not INPUT or times[node] != 1:
            raise InputError(
                "The inputs must be the placeholders and variables, each once, "
                f"which fails for '{labels.full_name(node)}'."
            )
    graph = Graph(tuple(given), tuple(results))
    if unset_lengths(graph):
        raise InputError("The outputs use the length of a placeholder, but not its values. List it in `inputs`.")
    return graph


def _applied(graph: Graph, *arguments: Any) -> Any:
    given: dict[Node, Node] = {}
    lengths: dict[Length, Length] = {}
    for node, argument in zip(graph.inputs, arguments, strict=True):
        name = labels.full_name(node)
        try:
            value = lift(argument)
        except TraceError:
            raise InputError(f"'{name}' must be a real number or an array of them, not {argument!r:.60}.") from None
        wanted = tuple(
            lengths.setdefault(n, m) if isinstance(n, Dim) else n for n, m in zip(node.shape, value.shape, strict=False)
        )
        if value.shape != wanted or value.ndim != node.ndim:
            # This has the call traced again with actual lengths, which may fit after all.
            known(*value.shape, *wanted)
            raise InputError(f"'{name}' must have the shape {node.shape}, with equal lengths alike, not {value.shape}.")
        if not np.can_cast(value.dtype, node.dtype):
            raise InputError(f"'{name}' must be of type {node.dtype}, not {value.dtype}.")
        given[node] = cast(value, node.dtype)
    results = tuple(map(Array, substitute(graph.outputs, given)))
    return results[0] if len(results) == 1 else results


def call_graph(graph: Graph, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    names = [labels.full_name(node) for node in graph.inputs]
    if len(args) > len(names) or sorted(kwargs) != sorted(names[len(args) :]):
        raise InputError(f"The graph takes {len(names)} inputs: {', '.join(names)}.")
    from fitgraph.tracing.function import Function

    # Kept on the graph, frozen though it is, so that the two are freed together.
    if "_function" not in vars(graph):
        vars(graph)["_function"] = Function(lambda *arguments: _applied(graph, *arguments))
    # A graph has no Python behind it that could run eagerly.
    with mode(graph=True):
        return vars(graph)["_function"](*args, *(kwargs[name] for name in names[len(args) :]))
