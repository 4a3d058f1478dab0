"""`load`: a workspace from a file in any format that is read."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, Unpack

from fitgraph import files
from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.formats import native
from fitgraph.formats.datacard.lines import is_datacard
from fitgraph.formats.datacard.options import CARD_ONLY, CardOptions, Names, chosen
from fitgraph.formats.histfactory.background import Background
from fitgraph.formats.sources import head_of, is_root, is_xml, split_member
from fitgraph.graph import document
from fitgraph.inference.fit.summary import Summary
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.tracing.graphs import Graph

_EXTENSIONS = (".json", ".json.gz", ".xml", ".xml.gz", ".tar", ".tar.gz", ".tgz")


def load(
    source: str | os.PathLike[str] | Mapping[str, Any] | Background,
    *,
    patches: Any = (),
    measurement: str | None = None,
    poi: Any = None,
    interpolation: Any = None,
    snapshot: str | None = None,
    **card: Unpack[CardOptions],
) -> Any:
    """Read a workspace from a file, or a graph or a result that `save` wrote.

    Parameters
    ----------
    source : str, path or dict
        pyhf or HS3 JSON (plain or gzipped), top-level HistFactory XML, a Combine datacard, a ROOT file with a
        RooWorkspace or a RooFitResult, "file.root:key", a `.tar.gz` with one workspace, "archive.tar.gz:member", "-"
        for standard input, or a parsed dict. To apply many patches to one workspace, use `PatchSet.apply`.
    patches : list, optional
        Applied in order. Each is a path, a list of JSON Patch (RFC 6902) operations, or an item of a patchset, whose
        digest must be that of `source`.
    measurement : str, optional
        The name of the measurement, by default the first. For HS3 it is an analysis or a likelihood, and for a
        RooWorkspace a ModelConfig. Both also take "PDF:DATA".
    poi : str or Parameter, optional
        The parameter of interest, in place of the measurement's.
    interpolation : str or list of str, optional
        pyhf's codes, such as "code1" or `["code1", "code0"]`. By default, code4 and code4p.
    snapshot : str, optional
        The name of a RooWorkspace's snapshot, or of an HS3 parameter point, for the parameters to start at.
    **card
        Options for a datacard. Any workspace takes `mask`.

        - `mass`: the value of `$MASS`.
        - `keywords`: a dict with the values of the card's other `$WORD` placeholders.
        - `strengths`: signal strengths in place of `r`, each with the processes that it scales.
        - `scale`: a dict with an expression or a formula that multiplies each of some processes.
        - `parameters`: the `Parameter` objects that those formulas name.
        - `physics` and `physics_options`: one of Combine's physics models, and its options.
        - `mask`: channels to leave out of the likelihood.
        - `freeze`: groups or parameters to hold at their start values.

    Returns
    -------
    Workspace, Datacard, HS3Workspace, Graph or Summary
        Whichever the file holds. The first three have `nll()` and `poi`. A saved result is a `Summary`.

    Raises
    ------
    InputError
        If the file cannot be read, or an option does not apply to its format.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
    >>> workspace = fg.Workspace([hf.Channel("SR", [15], [signal, background])], poi="mu")
    >>> fg.save(workspace, "workspace.json")
    >>> loaded = fg.load("workspace.json")
    >>> print(f"{fg.fit(loaded.nll()).values[loaded.poi]:.2f}")
    1.00
    """
    if is_datacard(source):
        if patches or measurement or interpolation or snapshot:
            raise InputError("A datacard takes no patches, measurement, snapshot or interpolation.")
        from fitgraph.formats.datacard.reader import read_datacard

        return read_datacard(source, poi, **card)
    if (
        option := first_of(option for option, value in card.items() if value is not None and option != "mask")
    ) is not None:
        raise InputError(f"The option '{option}' is not for this file. {CARD_ONLY}")
    is_fit_result = _kind_in_root(source) == "RooFitResult"
    if is_fit_result or is_graph(source):
        if patches or measurement or poi or interpolation or card.get("mask"):
            raise InputError("A graph or a result takes no patches, measurement, poi, interpolation or mask.")
        return _own(source) if not is_fit_result else _roofit().read_result(source)
    options = {"measurement": measurement, "poi": poi, "interpolation": interpolation, "snapshot": snapshot}
    found = Background.read(source).workspace(patches, **options)
    return with_mask(found, card.get("mask"))


def _roofit() -> Any:
    from fitgraph.formats.roofit import reading

    return reading


def _kind_in_root(source: Any) -> str | None:
    return _roofit().kind_in(source) if is_root(source) else None


def with_mask(workspace: Workspace, patterns: Names | None) -> Workspace:
    """With the channels that match masked, beside those that the file masks."""
    if not patterns:
        return workspace
    contents = workspace._contents
    return workspace.mask(contents.masked | chosen(patterns, contents.channel_names, "channel"))


def _own(source: Any) -> Graph | Summary:
    if isinstance(source, Mapping):
        return _from(dict(source))
    content = files.read_json(source)
    try:
        return _from(content)
    except InputError as error:
        raise InputError(f"Cannot load '{source}'. {error}") from None


def _from(content: Any) -> Graph | Summary:
    from fitgraph.formats import results

    is_result = isinstance(content, dict) and content.get("format") == results.FORMAT
    if is_result:
        return results.summary_from(content)
    graph = document.graph_from(content)
    return Graph(graph.inputs, graph.outputs)


def is_graph(source: Any) -> bool:
    """Whether it names any of our own formats but that of workspaces.

    The reader of graphs says best what is wrong with the others."""
    if isinstance(source, Mapping):
        return str(source.get("format")).startswith("fitgraph.") and not native.is_native(source)
    # The key comes first, even once another tool has sorted or indented the file.
    # Without the zero bytes, UTF-16 reads as ASCII.
    return bool(re.search(rb'"format"\s*:\s*"fitgraph\.(?!workspace")', head_of(source).replace(b"\0", b"")))


def is_workspace(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is for `load` rather than for `read_events`, by its extension or else its first bytes."""
    file, _ = split_member(path)
    if os.fspath(path) == "-" or file.name.lower().endswith(_EXTENSIONS) or is_datacard(path):
        return True
    if is_root(path):
        return _kind_in_root(path) == "RooWorkspace"
    head = head_of(file)
    return head.lstrip().startswith(b"{") or (is_xml(head) and b"Combination" in head)
