"""Any model as the document of a format, with what that format loses of it."""

from __future__ import annotations

import contextlib
from typing import Any

from fitgraph.errors import FitgraphWarning, InputError, LossyWarning
from fitgraph.formats.histfactory import json_writer
from fitgraph.formats.hs3 import writer
from fitgraph.formats.hs3.index import Index
from fitgraph.formats.hs3.workspace import HS3Workspace
from fitgraph.formats.native import writer as native_writer
from fitgraph.likelihood.histfactory.interpolation import COMBINE, checked_codes
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss
from fitgraph.model.data.columns import list_names
from fitgraph.model.pdf.base import Pdf

_CHOOSE = "To convert one alone, name it with --measurement."
_CHANGE_THE_MEANING = {"fitgraph_range", "fitgraph_conditional_observables", "fitgraph_variances"}


def document_in(subject: Any, format: str | None) -> tuple[dict[str, Any], list[FitgraphWarning]]:
    """What is lost comes as warnings. By default a workspace is pyhf JSON if that holds it, and a model HS3."""
    if format not in (None, "pyhf", "hs3", "fitgraph"):
        raise InputError(f"There is no format {format!r}. The formats are 'pyhf', 'hs3' and 'fitgraph'.")
    if not isinstance(subject, Pdf | Loss) and not (hasattr(subject, "nll") and hasattr(subject, "poi")):
        raise InputError(
            "Only a workspace, a density or a loss can be saved in that way, or with no format a graph or a result, "
            f"not a {type(subject).__name__}."
        )
    if format == "fitgraph":
        if not isinstance(subject, Workspace | HS3Workspace):
            raise InputError("The format 'fitgraph' holds a workspace. For a density or a loss, use 'hs3'.")
        return native_writer.document_of(subject._contents), _other_likelihoods(subject, "the format 'fitgraph'")
    if format is None and isinstance(subject, Workspace):
        return _pyhf(subject) if subject._contents.is_pyhf else (_lossless(subject), [])
    return _pyhf(subject) if format == "pyhf" else _hs3(subject)


def _lossless(workspace: Workspace) -> dict[str, Any]:
    if workspace._contents.is_histfactory and workspace.interpolation == checked_codes(None):
        # The writer refuses the modifiers and bounds that pyhf lacks.
        with contextlib.suppress(InputError):
            return json_writer.document_of(workspace)
    return native_writer.document_of(workspace._contents)


def _hs3(subject: Any) -> tuple[dict[str, Any], list[FitgraphWarning]]:
    if isinstance(subject, Pdf | Loss):
        return writer.document_of(subject)
    if isinstance(subject, HS3Workspace) and subject._is_as_read:
        return subject._index.root.content, _beyond_the_standard(subject._index) if subject._index.is_roofit else []
    if isinstance(subject, Workspace) and COMBINE in subject._contents.codes.values():
        raise InputError("HS3 lacks Combine's interpolation, so it cannot hold a datacard. Use the format 'fitgraph'.")
    document, lost = writer.document_of(subject.nll(), subject.poi)
    if isinstance(subject, Workspace) and (masked := subject._contents.masked):
        lost.append(LossyWarning(f"HS3 has no masks, so the file lacks {', '.join(map(repr, sorted(masked)))}."))
    if isinstance(subject, Workspace) and len(subject.measurements) > 1:
        kept = subject.measurement.name
        lost.append(LossyWarning(f"Of the workspace's measurements, HS3 keeps only '{kept}'. {_CHOOSE}"))
    return document, lost


def _beyond_the_standard(index: Index) -> list[FitgraphWarning]:
    """Of a RooWorkspace, what only fitgraph will read back."""
    names = [
        each.name
        for listed in index.sections.values()
        for each in listed.values()
        if str(each.content.get("type")).startswith("fitgraph_") or _CHANGE_THE_MEANING & each.content.keys()
    ]
    message = (
        f"HS3 has no way to say what {list_names(names)} is. The file is whole, but only fitgraph reads it rightly."
    )
    return [FitgraphWarning(message)] if names else []


def _pyhf(subject: Any) -> tuple[dict[str, Any], list[FitgraphWarning]]:
    workspace = subject._workspace if isinstance(subject, HS3Workspace) else subject
    if not isinstance(workspace, Workspace) or not workspace._contents.is_histfactory:
        raise InputError(
            "pyhf JSON holds only HistFactory channels and their own constraints, with one interpolation and no mask. "
            f"Use the format '{'fitgraph' if isinstance(subject, Workspace) else 'hs3'}'."
        )
    return json_writer.document_of(workspace), _other_likelihoods(subject, "pyhf JSON")


def _other_likelihoods(subject: Any, format: str) -> list[FitgraphWarning]:
    count = len(subject._index.sections["likelihoods"]) if isinstance(subject, HS3Workspace) else 0
    if count > 1 and subject._is_as_read:
        return [LossyWarning(f"Of the file's {count} likelihoods, {format} keeps only one. {_CHOOSE}")]
    return []
