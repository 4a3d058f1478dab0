"""The types that fitgraph adds to HS3, whose names make other programs refuse them rather than misread them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph.formats.hs3.constraints import bare_loss
from fitgraph.formats.hs3.data import observable_of, with_infinite_ends
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Readers, Scope
from fitgraph.graph import document
from fitgraph.graph.document.writing import FORMAT
from fitgraph.graph.node import Node
from fitgraph.graph.rewrite import substitute
from fitgraph.likelihood.loss import Loss
from fitgraph.model import pdf
from fitgraph.model.density.samples import Sample
from fitgraph.model.pdf.recorded import Recorded
from fitgraph.model.variables import Observable, as_value
from fitgraph.tracing.array import Array
from fitgraph.tracing.graphs import Graph

# The classes that a fitgraph_dist can name, with their arguments that are not single values.
CLASSES: dict[str, dict[str, str]] = {
    **{name: {} for name in ("Argus", "BifurcatedGaussian", "BreitWigner", "CrystalBall", "Exponential")},
    **{name: {} for name in ("DoubleCrystalBall", "Gamma", "Gaussian", "JohnsonSU", "Landau", "LogNormal", "Poisson")},
    **{name: {} for name in ("Novosibirsk", "RelativisticBreitWigner", "StudentT", "Uniform", "Voigtian")},
    **{name: {} for name in ("Bukin", "DstarBackground", "Hypatia")},
    **{name: {"coefficients": "values"} for name in ("Bernstein", "Chebyshev", "Legendre", "Polynomial")},
    "Histogram": dict.fromkeys(("x", "counts", "edges", "shift", "scale", "about"), "nested")
    | {"order": "plain", "density": "plain"},
    "Envelope": {"pdfs": "factors", "index": "plain", "penalty": "plain"},
    "Morphing": {"templates": "templates", "method": "plain"},
    "Spline": {"knots": "values", "heights": "values", "order": "plain"},
    "Convolution": {"signal": "pdf", "kernel": "pdf", "points": "plain"},
    "Decay": {"t": "one or more", "resolution": "triples", "sides": "plain"},
    "Product": {"factors": "factors"},
    "Projection": {"pdf": "pdf"},
    "Sum": {"pdfs": "factors", "yields": "values", "fractions": "values", "recursive": "plain", "reference": "ranges"},
}


def _argument(scope: Scope, arguments: Entry, key: str, kind: str | None) -> Any:
    if kind == "plain":
        return arguments.get(key)
    if kind == "ranges":
        return with_infinite_ends(arguments.get(key))
    if kind == "pdf":
        return scope.pdf(arguments.get(key), arguments)
    if kind == "nested":
        return _nested(scope, arguments, arguments.get(key))
    if kind == "templates":
        names = (templates := arguments.child(key)).texts("pdfs")
        values = templates.numbers("values", len(names)).tolist()
        return {value: scope.pdf(name, arguments) for value, name in zip(values, names, strict=True)}
    if kind == "factors":
        pdfs = scope.index.sections["distributions"]
        return [(scope.pdf if name in pdfs else scope.resolve)(name, arguments) for name in arguments.texts(key)]
    if kind == "triples":
        flat = scope.values(arguments, key)
        return [flat[start : start + 3] for start in range(0, len(flat), 3)]
    is_list = kind == "values" or (kind == "one or more" and isinstance(arguments.content[key], list))
    return scope.values(arguments, key) if is_list else scope.value(arguments, key)


def _nested(scope: Scope, user: Entry, given: Any, depth: int = 0) -> Any:
    """A value, or lists of them. The depth is that of NumPy's arrays."""
    if isinstance(given, list) and depth < 64:
        return [_nested(scope, user, each, depth + 1) for each in given]
    return None if given is None else scope.resolve(given, user)


def _with_own_axes(scope: Scope, entry: Entry) -> Scope:
    axes = entry.children("axes")
    return scope.over({axis.name: observable_of(axis, scope.index, scope.variables) for axis in axes})


def _built_in(scope: Scope, entry: Entry) -> pdf.Pdf:
    if (name := entry.text("class")) not in CLASSES:
        raise entry.error(f"The class {name!r:.60} is not supported.")
    scope, given = _with_own_axes(scope, entry), entry.child("arguments")
    arguments = {key: _argument(scope, given, key, CLASSES[name].get(key)) for key in given.content}
    try:
        model: pdf.Pdf = getattr(pdf, name)(**arguments, name=entry.name)
    except TypeError as error:
        raise entry.error(f"These are not the arguments of {name}: {error}.") from None
    if sample := _sample(entry, model.observables):
        model._take_sample(*sample)
    return model


def _sample(entry: Entry, observables: Sequence[Observable]) -> Sample | None:
    if "sample" not in entry:
        return None
    rows = entry.child("sample").numbers("entries", None, len(observables))
    columns = {x.name: np.ascontiguousarray(each) for x, each in zip(observables, rows.T, strict=True)}
    return Sample(columns, entry.child("sample").numbers("weights", len(rows)))


def _graph(scope: Scope, entry: Entry, most_axes: int) -> tuple[Node, dict[Node, Array]]:
    """The output, and what each input stands for."""
    stored = document.graph_from({"format": FORMAT} | entry.get("graph", dict))
    graph = Graph(stored.inputs, stored.outputs)
    values = [as_value(each, "An input") for each in scope.values(entry, "inputs")]
    if len(values) != len(graph.inputs) or len(graph.outputs) != 1:
        raise entry.error(f"Its graph must have {len(values)} inputs and one output.")
    for node in (*graph.inputs, *graph.outputs):
        if node.dtype != "float64" or node.ndim > most_axes or any(isinstance(n, int) for n in node.shape):
            raise entry.error(f"An input or the output of its graph has the wrong type or shape: {node!r:.60}.")
    return graph.outputs[0], dict(zip(graph.inputs, values, strict=True))


def _graph_function(scope: Scope, entry: Entry) -> Array:
    output, inputs = _graph(scope, entry, 0)
    return Array(substitute([output], {leaf: value.node for leaf, value in inputs.items()})[0])


def _graph_density(scope: Scope, entry: Entry) -> pdf.Pdf:
    scope = _with_own_axes(scope, entry)
    output, inputs = _graph(scope, entry, 1)
    observables: Any = scope.values(entry, "x")
    if not 0 < len(observables) == len({x.name for x in observables if isinstance(x, Observable)}):
        raise entry.error("'x' must list some of its axes, each once.")
    return Recorded(observables, Array(output), inputs, _sample(entry, observables), name=entry.name)


def _loss(scope: Scope, entry: Entry) -> Loss:
    declared = [each.node for each in scope.values(entry, "inputs") if isinstance(each, Array)]
    return bare_loss(_graph_function(scope, entry).node, entry.number("errordef"), declared=declared)


EXTRA_DISTRIBUTIONS: Readers = {
    "fitgraph_dist": _built_in,
    "fitgraph_graph_dist": _graph_density,
    "fitgraph_graph_loss": _loss,
}
EXTRA_FUNCTIONS: Readers = {"fitgraph_graph_function": _graph_function}
