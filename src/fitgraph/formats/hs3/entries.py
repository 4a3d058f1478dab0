"""`Entry`: one object of a file, whose faults are reported with their place."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.errors import InputError

_REQUIRED: Any = object()
_KINDS = {str: "a string", list: "a list", dict: "an object", bool: "true or false"}
# They do not change the likelihood.
_REMARKS = ("name", "type", "tags", "dict", "title", "description", "comment")


class PlacedError(InputError):
    """One that already says where in the file it is."""


def is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**1000)


class Entry:
    """It notes which keys were asked for, so that `finish` can refuse the others."""

    def __init__(self, content: Any, place: str, label: str) -> None:
        self.content, self.place, self.label = content, place, label
        self._asked = set(_REMARKS)
        if not isinstance(content, dict):
            raise self.error(f"Expected an object, not {content!r:.60}.")

    def __contains__(self, key: str) -> bool:
        return key in self.content

    @property
    def name(self) -> str:
        return self.text("name")

    @property
    def type(self) -> str:
        return self.text("type")

    def error(self, problem: str) -> PlacedError:
        name = self.content.get("name") if isinstance(self.content, dict) else None
        place = (f", at {self.place}" if self.place else "") + (f" ({name!r:.100})" if name else "")
        return PlacedError(f"In {self.label}{place}: {problem}")

    @contextlib.contextmanager
    def placing(self) -> Iterator[None]:
        """Add this place to what the model's own checks find."""
        try:
            yield
        except PlacedError:
            raise
        except InputError as error:
            raise self.error(str(error)) from None

    def get(self, key: str, kind: Any = object, default: Any = _REQUIRED) -> Any:
        self._asked.add(key)
        if key not in self.content:
            if default is _REQUIRED:
                raise self.error(f"The key '{key}' is missing.")
            return default
        if not isinstance(value := self.content[key], kind):
            raise self.error(f"'{key}' must be {_KINDS[kind]}, not {value!r:.60}.")
        return value

    def text(self, key: str, default: Any = _REQUIRED) -> str:
        return self.get(key, str, default)  # type: ignore[no-any-return]

    def texts(self, key: str, default: Any = _REQUIRED) -> list[str]:
        listed = self.get(key, list, default)
        if not all(isinstance(each, str) for each in listed):
            raise self.error(f"'{key}' must be a list of names, not {listed!r:.60}.")
        return list(listed)

    def flag(self, key: str, default: bool = False) -> bool:
        if (value := self.get(key, default=default)) not in (0, 1):
            raise self.error(f"'{key}' must be true or false, not {value!r:.60}.")
        return bool(value)

    def number(self, key: str, default: Any = _REQUIRED) -> float:
        if not is_number(value := self.get(key, default=default)) or math.isnan(value):
            raise self.error(f"'{key}' must be a number, not {value!r:.60}.")
        return float(value)

    def numbers(self, key: str, *shape: int | None) -> Floats:
        """Finite ones, by default a flat list. A length of None is free."""
        listed, shape = self.get(key, list), shape or (None,)
        try:
            array = np.array(listed) if listed else np.zeros((0, *(n or 0 for n in shape[1:])))
        except ValueError:
            array = np.array(None)
        if array.dtype.kind not in "if" or array.ndim != len(shape):
            raise self.error(f"'{key}' must be a list of {'rows of ' * (len(shape) - 1)}numbers, not {listed!r:.60}.")
        for wanted, found in zip(shape, array.shape, strict=True):
            if wanted not in (None, found):
                raise self.error(f"'{key}' has {found} numbers where {wanted} are needed.")
        if not np.isfinite(array).all():
            index = np.argwhere(~np.isfinite(array))[0]
            raise self.error(f"'{key}' is {array[tuple(index)]} at index {index[0]}.")
        return array.astype(float)

    def child(self, key: str, default: Any = _REQUIRED) -> Entry:
        return Entry(self.get(key, dict, default), f"{self.place}.{key}".lstrip("."), self.label)

    def children(self, key: str, default: Any = _REQUIRED) -> list[Entry]:
        place = f"{self.place}.{key}".lstrip(".")
        return [Entry(each, f"{place}[{i}]", self.label) for i, each in enumerate(self.get(key, list, default))]

    def allow(self, *keys: str) -> None:
        self._asked.update(keys)

    def finish(self) -> None:
        if (key := first_of(key for key in self.content if key not in self._asked)) is not None:
            raise self.error(f"The key {key!r:.60} is not supported here.")
