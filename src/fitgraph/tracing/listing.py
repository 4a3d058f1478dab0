"""The source code of a traced function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fitgraph.autodiff.derive import gradient
from fitgraph.codegen.text.listing import Listing
from fitgraph.codegen.text.source import source
from fitgraph.graph.node import Graph
from fitgraph.tracing.numpy.complex import Complex
from fitgraph.tracing.traces import Call, Trace


def _template(structure: Any) -> str:
    if structure is None:
        return "{}"
    kind, keys, children = structure
    items = list(map(_template, children))
    if kind is Complex:
        return "({}) + 1j * ({})"
    if kind is dict:
        spelt = (ascii(key).replace("{", "{{").replace("}", "}}") for key in keys)
        return "{{" + ", ".join(f"{key}: {item}" for key, item in zip(spelt, items, strict=True)) + "}}"
    return f"[{', '.join(items)}]" if kind is list else f"({', '.join(items)}{',' * (len(items) == 1)})"


def source_of(function: Any, arguments: Mapping[int | str, str], call: Call, trace: Trace, language: str) -> str:
    """In C, a function of one number comes with its gradient."""
    owners, name = call.owners(), getattr(function, "__name__", "f").replace("<lambda>", "f")
    names = {node: str(arguments.get(owners[i], owners[i])) for i, node in trace.inputs.items()}
    inputs, outputs = trace.graph.inputs, trace.graph.outputs[: trace.results]
    listings = [Listing(name, Graph(inputs, outputs), names, ["result"] * len(outputs), _template(trace.structure))]
    reals = [node for node in inputs if node.dtype == "float64"]
    is_plain = function._derived_by is None
    if language == "c" and is_plain and reals and [(node.shape, node.dtype) for node in outputs] == [((), "float64")]:
        both = Graph(inputs, (*outputs, *gradient(outputs[0], reals)))
        listings.append(Listing(f"{name}_and_gradient", both, names, ["result", *(f"d_{names[n]}" for n in reals)]))
    return source(listings, [f"{name}, as traced by fitgraph."], language)
