"""`save`: a model, a graph or a result to a file."""

from __future__ import annotations

import gzip
import json
import os
import warnings
from pathlib import Path
from typing import Any

from fitgraph import files
from fitgraph.errors import InputError
from fitgraph.formats import sources
from fitgraph.graph import document
from fitgraph.graph.node import Graph
from fitgraph.inference.fit.summary import Summary


def save(subject: Any, /, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Write a workspace, a density, a loss, a graph or a result to a JSON file that `load` reads.

    A failure leaves an existing file as it was.

    Parameters
    ----------
    subject : Workspace, Pdf, Loss, Graph or Result
        What to save.
    path : str or path
        The file. A model is gzipped if its name ends in `.gz`. Graphs and results are always plain JSON.
    format : {"pyhf", "hs3", "fitgraph"}, optional
        The format of a model. By default a pyhf workspace stays one, and other models become HS3. A datacard, and a
        merged or masked workspace that pyhf JSON cannot hold, get the format "fitgraph".

    Warns
    -----
    FitgraphWarning
        If the file lacks part of the model, because the format cannot hold it.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> fg.save(fg.fit(fg.NLL(model, [-1.0, 0.5, 2.0])), "result.json")
    >>> print(f"{fg.load('result.json').values['mean']:.2f}")
    0.50
    """
    import msgspec

    from fitgraph.formats.conversion import document_in

    if not isinstance(path, str | os.PathLike):
        raise InputError(f"save takes a path, not a {type(path).__name__}.")
    file = Path(os.path.expanduser(path))
    if isinstance(subject, Graph) and format is None:
        return _save_graph(subject, file)
    if isinstance(subject, Summary) and format is None:
        _check_plain(file, "Results")
        return files.write(file, subject.to_json().encode() + b"\n")
    if file.name.lower().endswith((".xml", ".root", ".tar", ".tar.gz", ".tgz")):
        raise InputError(f"Workspaces are written as JSON, so '{file}' would be misnamed. End it in .json or .json.gz.")
    content, lost = document_in(subject, format)
    for warning in lost:
        warnings.warn(warning, stacklevel=2)
    data = msgspec.json.encode(content, enc_hook=_plain)
    # Indented, a million events would take three million lines.
    data = (msgspec.json.format(data, indent=2) if "channels" in content or len(data) < 2**20 else data) + b"\n"
    sources.check_size(len(data), f"the model for '{file}'")
    return files.write(file, gzip.compress(data, 6, mtime=0) if file.suffix.lower() == ".gz" else data)


def _plain(value: Any) -> Any:
    """For the subclasses of float, and NumPy's numbers."""
    return float(value) if isinstance(value, float) else value.item()


def _check_plain(file: Path, kind: str) -> None:
    if file.suffix.lower() in (".gz", ".tgz", ".tar", ".xml", ".root"):
        raise InputError(f"{kind} are written as plain JSON, so '{file}' would be misnamed. End it in .json.")


def _save_graph(graph: Graph, file: Path) -> None:
    _check_plain(file, "Graphs")
    content = document.document_of(graph)
    data = json.dumps(content).encode() + b"\n"
    if len(data) > files.MAX_JSON_BYTES:
        raise InputError(f"The graph needs over {files.MAX_JSON_BYTES >> 20} MB. Make its large arrays inputs.")
    # The reader knows the format's limits, and now is a better time to learn of them than when the file is needed.
    try:
        document.graph_from(content)
    except InputError as error:
        raise InputError(f"The graph cannot be saved, since it would not load again. {error}") from None
    files.write(file, data)
