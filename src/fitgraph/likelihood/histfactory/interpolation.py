"""How a systematic variation is continued between and beyond ±1 σ, by pyhf's codes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.node import Node, table

_CODES = {"normsys": ("code4", "code1"), "histosys": ("code4p", "code0", "code2")}
# In place of the codes, for a channel that follows Combine's rules.
COMBINE = dict.fromkeys(_CODES, "Combine")
# Their slope jumps where the parameter is 0.
KINKED = ("code0", "code1")


def checked_codes(given: Any) -> dict[str, str]:
    """The code for each kind of modifier, from a mapping by kind, or from codes alone, since each has one kind."""
    codes = {kind: choices[0] for kind, choices in _CODES.items()}
    if not isinstance(given, Mapping | list | tuple):
        given = [] if given is None else [given]
    for kind, code in given.items() if isinstance(given, Mapping) else ((None, code) for code in given):
        code = code.get("interpcode") if isinstance(code, Mapping) else code
        spelt = f"code{str(code).removeprefix('code')}"
        owner = next((owner for owner, choices in _CODES.items() if spelt in choices), None)
        if owner is None or kind not in (None, owner):
            raise InputError(
                f"There is no interpolation {code!r}{f' for {kind!r}' if kind else ''}. "
                "A normsys takes code1 or code4, and a histosys code0, code2 or code4p."
            )
        codes[owner] = spelt
    return codes


def even_part(code: str, alpha: Node) -> Node:
    """A histosys shifts a bin by alpha × (high - low)/2 + this × ((high + low)/2 - nominal)."""
    size, square = ops.where(alpha < 0, -alpha, alpha), alpha * alpha
    if code == "code0":
        return size
    if code == "code2":
        return ops.where(size > 1, 2 * size - 1, square)
    return ops.where(size > 1, size, square * (15 + square * (3 * square - 10)) * 0.125)


def from_ends() -> Floats:
    """From the value less 1, the outward slope and the curvature, at 1 and then at -1, to those of α to α⁶."""
    orders = np.arange(1, 7)
    at_one = np.array([np.ones(6), orders, orders * (orders - 1)])
    return np.linalg.inv(np.vstack([at_one, at_one * (-1.0) ** orders]))


def polynomial_coefficients(low: Floats, high: Floats) -> Floats:
    """Those that match the powers at ±1, with a row for each power of α."""
    targets = [end * np.log(end) ** order - (order == 0) for end in (high, low) for order in range(3)]
    return np.asarray(from_ends() @ np.array(targets))


def log_power(alpha: Node, log_low: Node, log_high: Node) -> Node:
    """The logarithm of a normsys factor by code 1, which code 4 follows beyond ±1."""
    return alpha * ops.where(alpha < 0, -log_low, log_high)


def polynomial(alpha: Node, coefficients: list[Node]) -> Node:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * alpha + coefficient
    return total * alpha + 1


def cut_off(x: Node, widths: Floats) -> Node:
    """max(x, 0), with a cubic just above 0. Minima often lie in that corner, and Newton's method needs a curvature."""
    width = table(np.maximum(widths, 1e-100), x.shape)
    share = x * (1 / width)
    return ops.where(x >= width, x, ops.where(x > 0, x * share * (2 - share), 0.0))
