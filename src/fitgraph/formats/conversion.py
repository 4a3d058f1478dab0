"""Any model as the document of a format, with what that format loses of it."""

from __future__ import annotations

from typing import Any

from fitgraph.errors import FitgraphWarning, InputError, LossyWarning
from fitgraph.formats.histfactory import json_writer
from fitgraph.formats.hs3 import writer
from fitgraph.formats.hs3.workspace import HS3Workspace
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss
from fitgraph.model.pdf.base import Pdf

_CHOOSE = "To convert one alone, name it with --measurement."


def document_in(subject: Any, format: str | None) -> tuple[dict[str, Any], list[FitgraphWarning]]:
    """What is lost comes as warnings. By default pyhf's workspaces stay pyhf's, and all else is HS3."""
    if format not in (None, "pyhf", "hs3"):
        raise InputError(f"There is no format {format!r}. The formats are 'pyhf' and 'hs3'.")
    if not isinstance(subject, Pdf | Loss) and not (hasattr(subject, "nll") and hasattr(subject, "poi")):
        raise InputError(
            "Only a workspace, a density or a loss can be saved in that way, or with no format a graph or a result, "
            f"not a {type(subject).__name__}."
        )
    return _pyhf(subject) if format == "pyhf" or (format is None and type(subject) is Workspace) else _hs3(subject)


def _hs3(subject: Any) -> tuple[dict[str, Any], list[FitgraphWarning]]:
    if isinstance(subject, Pdf | Loss):
        return writer.document_of(subject)
    if isinstance(subject, HS3Workspace) and subject._is_as_read:
        return subject._index.root.content, []
    document, lost = writer.document_of(subject.nll(), subject.poi)
    if isinstance(subject, Workspace) and len(subject.measurements) > 1:
        kept = subject.measurement.name
        lost.append(LossyWarning(f"Of the workspace's measurements, HS3 keeps only '{kept}'. {_CHOOSE}"))
    return document, lost


def _pyhf(subject: Any) -> tuple[dict[str, Any], list[FitgraphWarning]]:
    lost: list[FitgraphWarning] = []
    if isinstance(subject, HS3Workspace):
        if subject._is_as_read and (count := len(subject._index.sections["likelihoods"])) > 1:
            lost.append(LossyWarning(f"Of the file's {count} likelihoods, pyhf JSON keeps only one. {_CHOOSE}"))
        templates, others = subject._terms()
        subject = None if others else templates
    # A subclass has rules of its own, which the file would lack.
    if type(subject) is not Workspace:
        raise InputError("pyhf JSON holds only HistFactory channels and their own constraints. Use the format 'hs3'.")
    return json_writer.document_of(subject), lost
