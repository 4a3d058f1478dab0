"""The source code of a loss."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence

from fitgraph._typing import Floats
from fitgraph.autodiff.derive import gradient
from fitgraph.codegen.text.listing import Listing
from fitgraph.codegen.text.source import source
from fitgraph.graph.node import Graph, Node, placeholder
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import element
from fitgraph.likelihood.compiled.bound import grids_at
from fitgraph.likelihood.compiled.structure import on_grids, pack_parameters


def source_of(
    name: str, node: Node, names: Sequence[str], at: Floats, events: Mapping[Node, str], language: str
) -> str:
    """The events are arguments. All other data are written into the code."""
    grids = grids_at([node], names, at)
    theta, (value, *_) = pack_parameters(on_grids([node], grids), names)
    inputs = {theta: placeholder("parameters", (len(names),))}
    inputs |= {column: placeholder(object(), column.shape) for column in events}
    (value,), vector = substitute([value], inputs), inputs[theta]
    labels = {vector: "parameters"} | {inputs[column]: label for column, label in events.items()}
    labels |= {element(vector, index): each for index, each in enumerate(names)}
    alone = Graph(tuple(inputs.values()), (value,))
    both = Graph(alone.inputs, (value, *gradient(value, [vector])))
    listed = ", ".join(names)
    header = [f"{name}, as traced by fitgraph.", *textwrap.wrap(f"The parameters are, in order: {listed}.", 110)]
    header += [f"Pass the events of {label} that lie in the fit range." for label in events.values()]
    if grids:
        header.append(
            "Numerical integrals are on grids made for the values that source() was given, or the start values."
        )
    listings = [
        Listing(name, alone, labels, ["value"]),
        Listing(f"{name}_and_gradient", both, labels, ["value", "gradient"]),
    ]
    return source(listings, header, language)
