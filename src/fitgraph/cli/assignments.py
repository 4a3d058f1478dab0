"""Options of the form NAME=VALUE."""

import math
from collections.abc import Callable
from typing import TypeVar

from fitgraph.errors import InputError

T = TypeVar("T")


def assignments(option: str, texts: list[str] | None, convert: Callable[[str], T], form: str) -> dict[str, T]:
    found: dict[str, T] = {}
    for text in texts or []:
        name, _, value = (part.strip() for part in text.partition("="))
        if name in found:
            raise InputError(f"'{name}' is given to {option} twice. Keep one.")
        try:
            found[name] = convert(value)
        except ValueError:
            raise InputError(f"{option} takes {form}, not {text!r}.") from None
    return found


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def interval(text: str) -> tuple[float, float]:
    left, right = text.split(":")
    low, high = float(left.strip() or "-inf"), float(right.strip() or "inf")
    if not low < high:
        raise ValueError(text)
    return low, high
