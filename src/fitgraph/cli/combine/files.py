"""The ROOT files that Combine's users' scripts read."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fitgraph._scipy import special
from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats.faults import reading
from fitgraph.formats.root_files import opened
from fitgraph.formats.sources import is_root

Row = dict[str, float]
VERSION = 1
# The key of a text with the version, and with what only fitgraph reads back.
_OWN_KEY = "fitgraph"
_TYPES = dict.fromkeys(["limit", "limitErr", "mh", "nll", "nll0"], "f8") | dict.fromkeys(
    ["syst", "iToy", "iSeed", "iChannel"], "i4"
)


def tree(rows: Sequence[Row], types: Mapping[str, str] = _TYPES, default: str = "f4") -> dict[str, Any]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([row.get(name, 0) for row in rows], types.get(name, default)) for name in names}


def histogram(values: Floats, errors: Floats) -> Any:
    """As in Combine, the axis counts the bins."""
    from uproot.writing import identify

    axis, total = identify.to_TAxis("xaxis", "", len(values), 0.0, float(len(values))), float(np.sum(values))
    contents, squares = np.pad(values, 1).astype(">f4"), np.pad(errors**2, 1).astype(">f8")
    return identify.to_TH1x(None, "", contents, total, total, float(squares.sum()), 0.0, 0.0, squares, axis)


def graph(counts: Floats) -> Any:
    """With Garwood's 68% intervals."""
    import uproot

    tail, halves = (1 - 0.682689492) / 2, np.full(len(counts), 0.5)
    low, high = (
        np.where(counts > 0, special.gammaincinv(np.maximum(counts, 1e-300), tail), 0),
        special.gammaincinv(counts + 1, 1 - tail),
    )
    points = {"x": np.arange(len(counts)) + halves, "y": counts, "x_errors_low": halves, "x_errors_high": halves}
    found = uproot.as_TGraph(points | {"y_errors_low": counts - low, "y_errors_high": high - counts})

    def serialize(self: Any, out: list[bytes], header: bool, name: str, flags: int) -> None:
        """uproot writes the base class, and not yet the errors."""
        own: list[bytes] = []
        self.bases[0]._serialize(own, True, name, flags)
        own += (b"\1" + self.member(key).astype(">f8").tobytes() for key in ("fEXlow", "fEXhigh", "fEYlow", "fEYhigh"))
        out += uproot.serialization.numbytes_version(sum(map(len, own)), self.class_version), *own

    found.__class__ = type(type(found).__name__, (type(found),), {"_serialize": serialize})
    return found


def write(
    path: Path, trees: Mapping[str, Mapping[str, Any]], objects: Mapping[str, Any], own: Mapping[str, Any]
) -> None:
    """A failure leaves an existing file as it was."""
    import uproot

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with uproot.recreate(draft := Path(folder, "draft.root")) as file:
            for name, columns in trees.items():
                file.mktree(name, {key: each.dtype for key, each in columns.items()}, title=name).extend(columns)
            for name, each in objects.items():
                file[name] = each
            file[_OWN_KEY] = json.dumps({"version": VERSION, **own})
        os.replace(draft, path)


def stored(path: str, key: str) -> dict[str, Any] | None:
    if not is_root(path) or not os.path.isfile(path):
        return None
    with reading(Path(path), "a ROOT file"), opened(Path(path)) as file:
        own: Any = json.loads(file[_OWN_KEY]) if _OWN_KEY in file else {"version": VERSION}
        version, found = own["version"], own.get(key)
    if version != VERSION:
        raise InputError(f"The format version of '{path}' is {version!r:.60}, and this fitgraph reads up to {VERSION}.")
    return found  # type: ignore[no-any-return]
