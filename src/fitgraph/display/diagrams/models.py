"""The diagram of a density or a loss: its parts as they were written, not the operations that they become."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from typing import Any

from fitgraph.display.diagrams.boxes import MAX_BOXES, Arrow, Diagram, counted
from fitgraph.display.diagrams.channels import add_channels
from fitgraph.display.diagrams.operations import number_in
from fitgraph.errors import InputError
from fitgraph.graph.node import INPUT
from fitgraph.likelihood.barlow_beeston import TemplateNLL
from fitgraph.likelihood.binned import BinnedLoss
from fitgraph.likelihood.constraints import Constraint
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.sum import LossSum
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.density.blinding import offsets_in
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, Parameter, variables_in
from fitgraph.tracing.array import Array

_MAX_VALUES = 6

# The role that each part has in its owner, which may be "".
Parts = list[tuple[str, Any]]


def model_diagram(model: Pdf | Loss) -> Diagram:
    diagram, known = Diagram(), dict[Any, int]()
    # Each part, with the box and the line that it leads to.
    waiting: list[tuple[Any, int | None, int | None]] = [(model, None, None)]
    while waiting:
        part, owner, port = waiting.pop()
        key = part.node if isinstance(part, Array) else id(part)
        if key not in known:
            kind, lines, parts = _described(part)
            ports = []
            for role, inner in parts:
                if (number := _plain(inner)) is not None:
                    lines.append(f"{role} = {number}")
                    continue
                lines += [role] if role else []
                ports.append((inner, len(lines) - 1 if role else None))
            box = known[key] = diagram.add("result" if owner is None else kind, *lines)
            waiting += [(inner, box, line) for inner, line in reversed(ports)]
            if isinstance(part, WorkspaceNLL):
                add_channels(diagram, part._channels, box)
        if owner is not None:
            diagram.arrows.append(Arrow(known[key], owner, port))
        if len(diagram.boxes) > MAX_BOXES:
            raise InputError(f"The model has more than the {MAX_BOXES} parts that can be drawn. Draw one of them.")
    return diagram


def _plain(value: Any) -> str | None:
    if isinstance(value, Array):
        return number_in(value.node)
    return f"{float(value):.6g}" if isinstance(value, numbers.Real) else None


def _described(part: Any) -> tuple[str, list[str], Parts]:
    if isinstance(part, Array):
        return _value(part)
    kind = type(part).__name__
    if isinstance(part, Pdf):
        return "function", [f"{part.name}: {kind}" if part.name else kind], list(_arguments(part))
    if isinstance(part, LossSum):
        return "operation", ["Sum of losses"], [("", term) for term in part.terms]
    if isinstance(part, NLL | BinnedLoss):
        constraints = [("constraint", each) for each in part.constraints]
        size = counted(part.events, "event") if isinstance(part, NLL) else counted(len(part.counts), "bin")
        return "operation", [kind, size], [("model", part.model), *constraints]
    if isinstance(part, TemplateNLL):
        return "operation", [kind, counted(len(part.counts), "bin")], list(zip(part.labels, part.yields, strict=True))
    if isinstance(part, Constraint):
        measured = map(str, part._measured())
        return "operation", [kind, *measured], [("", subject) for subject in part._subjects]
    if isinstance(part, WorkspaceNLL):
        return "operation", ["NLL", counted(len(part.names), "parameter")], []
    return "operation", [kind], [("", parameter) for parameter in part.parameters]


def _value(value: Array) -> tuple[str, list[str], Parts]:
    variables: list[Any] = [*variables_in(Observable, [value.node]), *variables_in(Parameter, [value.node])]
    if value.node.op is not INPUT or len(variables) != 1:
        kind = "blind" if offsets_in([value.node]) else "expression" if variables else "constant"
        return "operation", [kind], [("", each) for each in variables]
    (leaf,) = variables
    if isinstance(leaf, Observable):
        if leaf.values and len(leaf.values) <= _MAX_VALUES:
            return "data", [leaf.name, ", ".join(f"{each:.6g}" for each in leaf.values)], []
        return "data", [leaf.name, f"{leaf.low:.6g} to {leaf.high:.6g}"], []
    bounds = "" if (leaf.lower, leaf.upper) == (-math.inf, math.inf) else f" in [{leaf.lower:.6g}, {leaf.upper:.6g}]"
    return "input", [leaf.name, f"{leaf.start:.6g}{', fixed' if leaf.fixed else bounds}"], []


def _arguments(pdf: Pdf) -> Iterator[tuple[str, Any]]:
    for name, value in pdf.__getstate__().items():
        for role, item in value.items() if isinstance(value, dict) else [(name, value)]:
            listed = isinstance(item, list | tuple)
            for n, part in enumerate(item if listed else [item]):
                if isinstance(part, Pdf | Array) or (isinstance(part, numbers.Real) and not name.startswith("_")):
                    yield f"{role}[{n}]" if listed else str(role), part
