"""`draw`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fitgraph import files
from fitgraph.display.diagrams.channels import workspace_diagram
from fitgraph.display.diagrams.dot import dot_of
from fitgraph.display.diagrams.models import model_diagram
from fitgraph.display.diagrams.operations import graph_diagram, graph_from
from fitgraph.errors import InputError
from fitgraph.graph.node import Graph
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss
from fitgraph.model.pdf.base import Pdf
from fitgraph.system.optimisation import Optimum
from fitgraph.system.system import System
from fitgraph.tracing.array import Array


@dataclass(frozen=True, repr=False)
class Picture:
    """A diagram that `fg.draw` made, which shows itself in a notebook.

    Attributes
    ----------
    svg : str
        The picture as SVG, which a browser can show.
    dot : str
        The diagram in Graphviz's DOT language.

    Examples
    --------
    >>> picture = fg.draw(2 * fg.placeholder(name="x"))
    >>> "<svg" in picture.svg, "digraph" in picture.dot
    (True, True)
    """

    svg: str
    dot: str

    def __repr__(self) -> str:
        return "<Picture with .svg and .dot>"

    def _repr_svg_(self) -> str:
        return self.svg


def draw(subject: Any, /, path: str | os.PathLike[str] | None = None) -> Picture:
    """Draw a diagram of the structure of a model, a workspace, a system or a graph.

    Graphviz is not needed.

    Parameters
    ----------
    subject : object
        A density, a loss, a workspace, a `Graph`, a node, or a list or dict of nodes is drawn as boxes and arrows.
        A `System`, or the result of its `optimize`, is drawn as an extended design structure matrix (XDSM).
    path : str or path, optional
        A file to write: SVG if it ends in ".svg", and DOT if it ends in ".dot" or ".gv".

    Returns
    -------
    Picture

    Raises
    ------
    InputError
        If the subject is too large to draw.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> "sigma" in fg.draw(model, "model.svg").svg
    True
    """
    suffix = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else None
    if path is not None and suffix not in (".svg", ".dot", ".gv"):
        raise InputError(f"The picture '{path}' needs a suffix that names its format: .svg, .dot or .gv.")
    picture = _picture(subject)
    if path is not None:
        files.write(path, (picture.svg if suffix == ".svg" else picture.dot).encode())
    return picture


def _picture(subject: Any) -> Picture:
    from fitgraph.display.diagrams import layered, xdsm

    design = subject._design if isinstance(subject, Optimum) else None
    subject = design.system if design else subject
    if isinstance(subject, System):
        cells = xdsm.cells_of(subject, design)
        return Picture(xdsm.xdsm_svg(subject, cells), dot_of(xdsm.flow_of(cells)))
    if isinstance(subject, Workspace):
        diagram = workspace_diagram(subject)
    elif isinstance(subject, Pdf | Loss):
        diagram = model_diagram(subject)
    elif hasattr(subject, "nll"):
        diagram = model_diagram(subject.nll())
    elif isinstance(subject, Graph | Array | list | tuple | dict):
        diagram = graph_diagram(graph_from(subject, "What is drawn"), subject if isinstance(subject, dict) else {})
    else:
        raise InputError(
            f"fg.draw takes a system, a graph, nodes, a density, a loss or a workspace, not {subject!r:.60}."
            + " For an fg.function, draw f.graph(...)." * callable(subject)
        )
    return Picture(layered.layered_svg(diagram), dot_of(diagram))
