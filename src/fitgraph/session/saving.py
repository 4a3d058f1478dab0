"""The file that holds a session's variables."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from fitgraph import files
from fitgraph.errors import InputError
from fitgraph.graph import document

_FORMAT, _VERSION = "fitgraph.session", 1


def write_variables(path: str | os.PathLike[str], by_name: Mapping[str, Any]) -> None:
    variables = {
        name: {"shape": value.shape, "dtype": value.dtype.name, "values": document.plain_values(value)}
        for name, value in by_name.items()
    }
    files.write(path, json.dumps({"format": _FORMAT, "version": _VERSION, "variables": variables}).encode())


def read_variables(path: str | os.PathLike[str]) -> dict[str, Any]:
    content = files.read_json(path)
    document.check_version(content, _FORMAT, _VERSION)
    if not isinstance(saved := content.get("variables"), dict):
        raise InputError(f"The session in '{path}' is malformed: it has no 'variables' by name.")
    return {name: _saved_array(entry, name, path) for name, entry in saved.items()}


def _saved_array(entry: Any, name: str, path: str | os.PathLike[str]) -> Any:
    malformed = f"The session in '{path}' is malformed at the variable {name!r:.60}"
    if not isinstance(entry, dict) or not isinstance(entry.get("shape"), list) or {"dtype", "values"} - entry.keys():
        raise InputError(f"{malformed}: it needs a 'shape' that is a list, a 'dtype' and 'values'.")
    try:
        return document.array_from(entry["values"], entry["shape"], entry["dtype"])
    except document.MALFORMED as error:
        raise InputError(f"{malformed}: {error}.") from None
