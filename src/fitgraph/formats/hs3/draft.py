"""`Draft`: a file that is being written, with its names, variables and functions."""

from __future__ import annotations

import copy
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from fitgraph._iterables import first_of
from fitgraph._version import __version__
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.formats.hs3.formula_text import formula_text, number_in
from fitgraph.formats.hs3.index import EXTENSION_VERSION, HS3_VERSION, SECTIONS
from fitgraph.graph import document
from fitgraph.graph.node import INPUT, TABLE, Graph, Node, placeholder, table, toposort
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import stack
from fitgraph.model.data.columns import list_names
from fitgraph.model.density.blinding import refuse_offsets
from fitgraph.model.integration.adaptive import integrals_in
from fitgraph.model.observable_leaves import observables_in
from fitgraph.model.ranges import point_in
from fitgraph.model.variables import Observable, Parameter, Value, parameter_leaves, variables_in
from fitgraph.tracing.array import Array


class Inexpressible(Exception):
    """Why the standard has no form for something."""


class Draft:
    def __init__(self) -> None:
        self.sections: dict[str, list[dict[str, Any]]] = {key: [] for key in SECTIONS}
        self.misc: dict[str, Any] = {}
        # What a reader of the file will lack, or must know.
        self.warnings: list[FitgraphWarning] = []
        self.parameters: dict[str, Parameter] = {}
        self.measured: list[str] = []
        self.file_names: dict[str, str] = {}
        self._observables: dict[Node, str] = {}
        self._axes: dict[str, Observable] = {}
        self._functions: dict[Node, str] = {}
        self._own_names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._untried: dict[str, Iterator[str]] = {}

    def fresh(self, wanted: str, own: str | None = None) -> str:
        """A name that ROOT accepts and nothing else has. Our reader turns it back into `own`."""
        stem = re.sub(r"^(?=\d)", "n", re.sub(r"\W", "_", wanted, flags=re.ASCII))
        choices = self._untried.setdefault(stem, itertools.chain([stem], (f"{stem}_{n}x" for n in itertools.count(2))))
        self._taken.add(name := next(each for each in choices if each not in self._taken))
        if own is not None and name != own:
            self._own_names[name] = own
        return name

    def name_for(self, own: str) -> str:
        if own not in self.file_names:
            self.file_names[own] = self.fresh(own, own)
        return self.file_names[own]

    def add(self, section: str, wanted: str, **content: Any) -> str:
        self.sections[section].append({"name": (name := self.fresh(wanted)), **content})
        return name

    def parameter(self, parameter: Parameter) -> str:
        self.parameters.setdefault(name := self.name_for(parameter.name), parameter)
        return name

    def measurement(self, of: str, value: float) -> str:
        """What RooFit calls a global observable."""
        name = self.fresh(f"nom_{of}")
        self.parameters[name] = Parameter(name, value, fixed=True)
        self.measured.append(name)
        return name

    def observable(self, x: Observable) -> str:
        if x.node not in self._observables:
            self._observables[x.node] = name = self.fresh(x.name, x.name)
            self._axes[name] = x
        return self._observables[x.node]

    def apart(self) -> Draft:
        """The same file, but in which observables get new names."""
        other = copy.copy(self)
        other._observables, other._functions = {}, {}
        return other

    def axis(self, x: Observable) -> dict[str, Any]:
        axis = {"name": self.observable(x), **_ends(x)}
        return axis | ({"fitgraph_values": list(x.values)} if x.values else {})

    def leaf(self, node: Node) -> str:
        if (x := first_of(observables_in([node]))) is not None:
            return self.observable(x)
        if (parameter := first_of(variables_in(Parameter, [node]))) is not None:
            return self.parameter(parameter)
        raise InputError(f"HS3 cannot hold {node!r:.80}, which is neither a parameter nor an observable.")

    def value(self, value: Value, wanted: str) -> float | str:
        """A number, or the name of a variable or a function."""
        if not isinstance(value, Array):
            return float(value)
        check_storable(node := value.node, f"'{wanted}'")
        if (number := number_in(node)) is not None:
            return number
        if node.op is INPUT:
            return self.leaf(node)
        if node not in self._functions:
            text = formula_text(node, self.leaf)
            content = {"type": "generic_function", "expression": text}
            content = content if text else {"type": "fitgraph_graph_function", **self.graph(node)}
            self._functions[node] = self.add("functions", wanted, **content)
        return self._functions[node]

    def values(self, values: Sequence[Value], wanted: str) -> list[float | str]:
        return [self.value(each, f"{wanted}_{place}") for place, each in enumerate(values)]

    def graph(self, node: Node) -> dict[str, Any]:
        # A file has a variable for each element of an array parameter.
        vectors = [leaf for leaf in parameter_leaves([node]) if leaf.shape]
        (node,) = substitute([node], {leaf: stack([each.node for each in leaf.attr.parameters]) for leaf in vectors})
        leaves = [each for each in toposort([node]) if each.op is INPUT]
        names = list(map(self.leaf, leaves))
        inputs = tuple(placeholder(name, each.shape) for name, each in zip(names, leaves, strict=True))
        # A model's tables have free lengths so that others share its code. In a file only inputs can have those.
        tables = {each: table(each.attr.array, each.attr.array.shape) for each in toposort([node]) if each.op is TABLE}
        outputs = substitute([node], tables | dict(zip(leaves, inputs, strict=True)))
        content = document.document_of(Graph(inputs, tuple(outputs)))
        try:
            document.graph_from(content)
        except InputError as error:
            raise InputError(f"The model cannot be saved, since it would not load again. {error}") from None
        # With this key the whole file would pass for a graph.
        del content["format"]
        return {"inputs": names, "graph": content}

    def domain(self, wanted: str, names: Sequence[str]) -> str:
        return self.add("domains", wanted, type="product_domain", axes=[self._range(name) for name in names])

    def _range(self, name: str) -> dict[str, Any]:
        ends = {"min": self.parameters[name].lower, "max": self.parameters[name].upper}
        return {"name": name} | {key: end for key, end in ends.items() if math.isfinite(end)}

    def _warn_of_extensions(self) -> None:
        entries = (each for listed in self.sections.values() for each in listed)
        # A loss that goes out as a graph has its own warning.
        names = [each["name"] for each in entries if re.match("fitgraph_(?!graph_loss)", each.get("type", ""))]
        if names:
            message = f"Only fitgraph will read this file, and ROOT will not: HS3 has no type for {list_names(names)}."
            self.warnings.append(FitgraphWarning(message))

    def finished(self, observables: Sequence[Observable] = ()) -> dict[str, Any]:
        self._warn_of_extensions()
        axes = [{"name": name, **_ends(x)} for name, x in self._axes.items()]
        ranges = [each for each in map(self._range, self.parameters) if len(each) > 1]
        domain = {"name": "default_domain", "type": "product_domain", "axes": ranges + axes}
        starts = [
            {"name": name, "value": p.start} | ({"const": True} if p.fixed else {})
            for name, p in self.parameters.items()
        ]
        starts += [{"name": name, "value": _middle(x)} for name, x in self._axes.items()]
        own = {"version": EXTENSION_VERSION, "names": self._own_names, "axes": list(map(self.axis, observables))}
        if labels := {name: list(x.labels) for name, x in self._axes.items() if x.labels}:
            own["labels"] = labels
        sections = self.sections | {
            "domains": [domain, *self.sections["domains"]],
            "parameter_points": [{"name": "default_values", "parameters": starts}],
        }
        return {
            "metadata": {"hs3_version": HS3_VERSION, "packages": [{"name": "fitgraph", "version": __version__}]},
            **{key: listed for key, listed in sections.items() if listed},
            "misc": self.misc | {"fitgraph": own},
        }


def refuse_blind(nodes: Sequence[Node]) -> None:
    refuse_offsets(nodes, "The file", "Save the model with the parameter itself, and blind it again after loading.")


def check_storable(node: Node, what: str) -> None:
    refuse_blind([node])
    if (integral := first_of(integrals_in([node]))) is not None:
        raise InputError(f"HS3 cannot hold {what}, since it depends on the numerical integral of '{integral.name}'.")


def _ends(x: Observable) -> dict[str, float]:
    """JSON has no infinity, so an infinite end is left out, as a parameter's is."""
    return {key: float(end) for key, end in (("min", x.low), ("max", x.high)) if math.isfinite(end)}


def _middle(x: Observable) -> float:
    return float((x.low + x.high) / 2 if len(_ends(x)) == 2 else point_in(x, 0.5))
