"""JSON text as Python values, and messages that say where in it a fault lies."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from fitgraph.errors import InputError

T = TypeVar("T")

MAX_DEPTH = 64
FORMAT_VERSION = "1.0.0"

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_CHUNK = 2**20
_PARTS = {
    "channels": "channel",
    "samples": "sample",
    "modifiers": "modifier",
    "observations": "observation",
    "measurements": "measurement",
    "parameters": "parameter",
}


class Fault(Exception):
    """What is wrong at a JSON path, before the file and the names along that path are added."""

    def __init__(self, path: str, problem: object) -> None:
        self.path, self.problem = path, str(problem).rstrip(".")

    def located(self, document: Any, label: str) -> InputError:
        names = names_along(document, re.findall(r"\w+", self.path))
        return InputError(f"In {label} at ${self.path}{names}: {self.problem}.")


def names_along(document: Any, steps: list[str]) -> str:
    """Such as " (channel 'SR', sample 'top')", as far as the steps lead."""
    names, parent = [], ""
    for step in steps:
        try:
            document = document[int(step) if isinstance(document, list) else step]
        except (LookupError, TypeError, ValueError):
            break
        if parent in _PARTS and isinstance(document, dict) and "name" in document:
            names.append(f"{_PARTS[parent]} {document['name']!r:.200}")
        parent = step
    return f" ({', '.join(names)})" if names else ""


def converted(value: Any, kind: type[T], path: str = "") -> T:
    """`value`, which lies at `path`, checked against a schema."""
    import msgspec

    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise Fault(path + place.rstrip("`"), problem[:300]) from None
    except UnicodeEncodeError as error:
        raise Fault(path, f"{error.object!r:.60} is not valid Unicode") from None


def too_deep(label: str) -> InputError:
    return InputError(f"{label} is nested more deeply than the limit of {MAX_DEPTH} levels.")


def check_depth(text: bytes, label: str) -> None:
    """Before parsing, since parsers recurse."""
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
    codes = np.frombuffer(marks.translate(None, _NOT_STRUCTURE), np.uint8)
    depth, in_string = 0, False
    for start in range(0, len(codes), _CHUNK):
        chunk = codes[start : start + _CHUNK]
        quoted = np.logical_xor.accumulate(chunk == ord('"')) ^ in_string
        depths = depth + np.cumsum(_STEPS[chunk] * ~quoted)
        if depths.max() > MAX_DEPTH:
            raise too_deep(label)
        depth, in_string = depths[-1], quoted[-1]


def parsed(text: bytes, label: str) -> Any:
    """By Python's own parser, which lets NaN through, so that the sample that holds one can be named."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            owner = f" named {found['name']!r:.200}" if "name" in found else ""
            raise ValueError(f"an object{owner} repeats the key {key!r:.60}")
        return found

    check_depth(text, label)
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except RecursionError:
        raise too_deep(label) from None
    except ValueError as error:
        raise InputError(f"Cannot read {label} as JSON: {error}.") from None


def encoded(value: Any, label: str) -> bytes:
    """The text whose hash is pyhf's digest."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            return item.tolist()
        if isinstance(item, Mapping):
            return dict(item)
        raise TypeError(f"it holds a {type(item).__name__}")

    try:
        return json.dumps(value, sort_keys=True, ensure_ascii=False, default=plain).encode(errors="surrogatepass")
    except RecursionError:
        raise too_deep(label) from None
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read {label} as JSON: {error}.") from None
