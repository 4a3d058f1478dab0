"""Finds a RooWorkspace or a RooFitResult in a file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.formats.faults import out_of_memory
from fitgraph.formats.roofit import objects
from fitgraph.formats.roofit.document import DAMAGE, Translation
from fitgraph.formats.root_files import RootFile, RootFiles
from fitgraph.formats.sources import split_root
from fitgraph.inference.fit.summary import Minimum, Summary
from fitgraph.model.data.columns import list_names
from fitgraph.model.variables import ByName

_KINDS = ("RooWorkspace", "RooFitResult")
# Minuit's word for a covariance that is full and accurate.
_ACCURATE = 3


@contextlib.contextmanager
def _keys(source: Any) -> Iterator[tuple[RootFile, str | None]]:
    path, key = split_root(source)
    with RootFiles() as files:
        yield files.file(path), key


def kind_in(source: str | os.PathLike[str]) -> str | None:
    """The class of the key that it names, or else of the first of the two kinds that the file holds."""
    with _keys(source) as (file, key):
        held = [file.classes.get(key)] if key else list(file.keys_of(*_KINDS).values())
        return next((kind for kind in _KINDS if kind in held), None)


def _only(file: RootFile, key: str | None, kind: str) -> str:
    found = [key] if key else list(file.keys_of(kind))
    if len(found) > 1:
        raise InputError(f"'{file.path}' holds {list_names(found)}. Choose one, as in '{file.path}:{found[0]}'.")
    if not found:
        raise InputError(f"There is no {kind} in '{file.path}'. To read its trees, use fg.read_events.")
    if key and file.class_of(key, kind) != kind:
        raise InputError(f"'{found[0]}' in '{file.path}' is a {file.classes[found[0]]}, not a {kind}.")
    return found[0]


@contextlib.contextmanager
def _decoding(label: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise out_of_memory(label) from None
    except DAMAGE as error:
        cause = error if isinstance(error, InputError) else "Its objects are not as RooFit writes them."
        raise InputError(f"Cannot read {label}. {cause}") from error


def document_in(file: RootFile, key: str | None) -> tuple[dict[str, Any], str]:
    """The workspace as HS3, and what messages call it."""
    key = _only(file, key, "RooWorkspace")
    workspace, label = file.decoded(key), f"'{file.path}:{key}'"
    with _decoding(label):
        return Translation(workspace, file, label).document(), label


def read_document(source: Any) -> tuple[dict[str, Any], str]:
    with _keys(source) as (file, key):
        return document_in(file, key)


def read_result(source: Any) -> Summary:
    with _keys(source) as (file, key):
        stored = file.decoded(key := _only(file, key, "RooFitResult"))
    with _decoding(f"'{file.path}:{key}'"):
        free, held = (
            [p for p in objects.items(stored[key]) if p.is_a("RooRealVar")] for key in ("_finalPars", "_constPars")
        )
        values = {each.name: objects.value_of(each) for each in free + held}
        errors = dict.fromkeys(values, 0.0) | {each.name: max(each["_error"], 0.0) for each in free}
        covariance, problems = np.zeros((len(values), len(values))), []
        if stored.get("_VM") is None:
            covariance[: len(free), : len(free)] = np.nan
        else:
            covariance[: len(free), : len(free)] = stored["_VM"]["matrix"]
        if status := stored["_status"]:
            problems.append(f"RooFit's minimiser ended with the status {status}.")
        # The quality is unknown, -1, where errors were corrected for weights.
        if stored["_covQual"] not in (_ACCURATE, -1) or stored.get("_VM") is None:
            problems.append(
                f"RooFit gives its covariance the quality {stored['_covQual']}, where {_ACCURATE} is accurate."
            )
        at_bound = [each.name for each in free if values[each.name] in objects.ends(each["_binning"])]
        return Summary(
            values=ByName(values),
            errors=ByName(errors),
            _covariance=covariance,
            fval=stored["_minNLL"],
            edm=stored["_edm"],
            fixed=tuple(each.name for each in held),
            at_bound=tuple(at_bound),
            problems=tuple(problems),
            notes=(),
            events=0,
            events_outside=0,
            minima=(Minimum(stored["_minNLL"], dict(values)),),
            minimizer="RooFit",
            _blindings=(),
        )
