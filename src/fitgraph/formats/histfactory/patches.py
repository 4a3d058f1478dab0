"""JSON patches (RFC 6902), applied without changing or copying the whole of a document."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fitgraph.errors import InputError
from fitgraph.formats import sources
from fitgraph.formats.histfactory import documents

# A few operations that each copy a document into itself would otherwise fill the memory.
MAX_COPIED_BYTES = 2**25

_NEEDS = {"add": "value", "replace": "value", "test": "value", "remove": "path", "move": "from", "copy": "from"}


@dataclass(frozen=True)
class Patch:
    """The changes to a workspace that make one signal point of a `PatchSet`.

    Attributes
    ----------
    name : str
        The name of the point.
    values : tuple
        Its coordinates, in the order of the patchset's `labels`.
    digests : dict
        The hashes of the background workspace that it was made for, by algorithm.

    Examples
    --------
    >>> change = {"op": "replace", "path": "/channels/0/samples/0/data", "value": [8]}
    >>> point = {"metadata": {"name": "light", "values": [300]}, "patch": [change]}
    >>> metadata = {"labels": ["mass"], "digests": {"sha256": "0" * 64}}
    >>> patchset = fg.load_patchset({"metadata": metadata, "patches": [point]})
    >>> patch = patchset["light"]
    >>> patch.values, patch.operations[0]["op"]
    ((300,), 'replace')
    """

    text: bytes = field(repr=False)
    label: str = field(repr=False)
    name: str = ""
    values: tuple[int | float | str, ...] = ()
    digests: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def operations(self) -> list[Any]:
        """The list of JSON Patch (RFC 6902) operations, each as a dict."""
        operations = documents.parsed(self.text, self.label)
        if isinstance(operations, dict) and "patches" in operations:
            raise InputError(f"{self.label} is a patchset. Load it as one, and choose one of its patches by name.")
        if not isinstance(operations, list):
            raise InputError(f"{self.label} is not a JSON patch, which is a list of operations.")
        return operations


def patches_from(given: Any) -> list[Patch]:
    if isinstance(given, Mapping):
        raise InputError("patches= takes a list of patches. Of a patchset, choose one: patches=[patchset[name]].")
    items = [given] if isinstance(given, str | os.PathLike | Patch) else list(given or ())
    if items and all(isinstance(item, Mapping) and "op" in item for item in items):
        items = [items]
    return [_patch_from(item, number) for number, item in enumerate(items, 1)]


def _patch_from(given: Any, number: int) -> Patch:
    if isinstance(given, Patch):
        return given
    # The patches of pyhf and jsonpatch keep their operations in an attribute.
    given = getattr(given, "patch", given)
    if isinstance(given, list | tuple):
        return Patch(documents.encoded(given, f"patch {number}"), f"patch {number}")
    content = sources.read(given, "patch", lambda data: data[:1024].lstrip().startswith(b"["))
    return Patch(content.data, content.label)


class Patched:
    """A `document` that shares with the original every part that no operation has touched."""

    def __init__(self, original: Any, label: str) -> None:
        self.document, self._label = original, label
        # Holding each copy keeps its id from being used again.
        self._copies: dict[int, Any] = {}
        self._copied_bytes = 0

    def apply(self, patch: Patch) -> None:
        import jsonpatch

        for index, operation in enumerate(patch.operations):
            where = f"In {patch.label} at $[{index}]"
            _check(operation, where)
            try:
                self._perform(operation, where)
            except InputError:
                raise
            except jsonpatch.JsonPatchTestFailed:
                raise self._misfit(operation, where, "the test fails") from None
            # The library's own messages quote the whole document.
            except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, LookupError, TypeError, ValueError):
                raise self._misfit(operation, where, "there is no such place") from None
            except RecursionError:
                raise documents.too_deep(patch.label) from None

    def _misfit(self, operation: dict[str, Any], where: str, reason: str) -> InputError:
        path = operation["path"]
        origin = f" from {operation['from']!r:.200} to" if _NEEDS[operation["op"]] == "from" else ""
        return InputError(
            f"{where}: cannot {operation['op']}{origin} {path!r:.200}"
            f"{documents.names_along(self.document, path.split('/')[1:])} in {self._label}, since {reason}. "
            "The patch is probably for another workspace."
        )

    def _perform(self, operation: dict[str, Any], where: str) -> None:
        import jsonpatch

        if _NEEDS[operation["op"]] == "from":
            text = documents.encoded(jsonpatch.JsonPointer(operation["from"]).resolve(self.document), self._label)
            self._copied_bytes += len(text)
            if self._copied_bytes > MAX_COPIED_BYTES:
                raise InputError(f"{where}: copies and moves are over the limit of {MAX_COPIED_BYTES / 2**20:g} MiB.")
            # In two steps, since the removal can change which containers the path leads through.
            if operation["op"] == "move":
                if operation["path"].startswith(operation["from"] + "/"):
                    raise InputError(f"{where}: a value cannot be moved into itself.")
                self._perform({"op": "remove", "path": operation["from"]}, where)
            operation = {"op": "add", "path": operation["path"], "value": documents.parsed(text, self._label)}
        pointer = jsonpatch.JsonPointer(operation["path"])
        parent = self.document = self._own(self.document)
        for step in pointer.parts[:-1]:
            key = pointer.get_part(parent, step)
            parent[key] = self._own(parent[key])
            parent = parent[key]
        self.document = jsonpatch.apply_patch(self.document, [operation], in_place=True)

    def _own(self, value: Any) -> Any:
        if isinstance(value, dict | list) and id(value) not in self._copies:
            value = value.copy()
            self._copies[id(value)] = value
        return value


def _check(operation: Any, where: str) -> None:
    if not isinstance(operation, dict) or not isinstance(operation.get("op"), str) or operation["op"] not in _NEEDS:
        raise InputError(f"{where}: an operation is an object whose 'op' is one of {', '.join(_NEEDS)}.")
    for key in "path", _NEEDS[operation["op"]]:
        if key not in operation:
            raise InputError(f"{where}: the operation '{operation['op']}' needs a '{key}'.")
        if key != "value" and not (isinstance(operation[key], str) and operation[key][:1] in ("", "/")):
            raise InputError(f"{where}: the '{key}' must be a string that starts with '/', not {operation[key]!r:.60}.")
