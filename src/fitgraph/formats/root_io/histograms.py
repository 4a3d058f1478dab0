"""TH1, TH2 and TH3. What is needed of them has lain in the same places since ROOT 3."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.formats.root_io.layouts import Layouts
from fitgraph.formats.root_io.records import Cursor, Record

_CONTENTS = {"C": "char", "S": "short", "I": "int", "L": "long", "F": "float", "D": "double"}
HISTOGRAMS = frozenset(f"TH{axes}{letter}" for axes in "123" for letter in _CONTENTS)
# fBarOffset and fBarWidth, and then eight sums and limits.
_STATISTICS = 2 * 2 + 8 * 8
_NO_LAYOUTS = Layouts({})


class Axis(NamedTuple):
    title: str
    bins: int
    low: float
    high: float
    # Empty where the bins are of one width.
    listed: Floats

    @property
    def edges(self) -> Floats:
        return self.listed if len(self.listed) == self.bins + 1 else np.linspace(self.low, self.high, self.bins + 1)


class Histogram(NamedTuple):
    """Flat, with the last axis running fastest, and in its own precision. Only one with weights has variances."""

    contents: NDArray[Any]
    variances: Floats | None
    axes: list[Axis]


def histogram_in(data: bytes, kind: str) -> Histogram:
    cursor, count = Cursor(Record(data, 0, kind, _NO_LAYOUTS), 0), int(kind[2])
    cursor.header()
    _, end = cursor.header()
    if count > 1:
        cursor.header()
    for _ in "TNamed", "TAttLine", "TAttFill", "TAttMarker":
        cursor.jump()
    cells, stored = cursor.number(), [data[cursor.jump() : cursor.position] for _ in "xyz"]
    axes = list(map(_axis, stored[:count]))
    cursor.bytes(_STATISTICS)
    # The contours.
    cursor.bytes(8 * cursor.count())
    squares = cursor.array("double", cursor.count())
    cursor.position, shape = end or 0, [axis.bins + 2 for axis in reversed(axes)]
    if cursor.count() != cells or cells != math.prod(shape) or min(shape) < 3:
        raise ValueError("a histogram has other bins than its axes say")
    inside = (slice(1, -1),) * count
    contents = cursor.array(_CONTENTS[kind[3]], cells).reshape(shape)[inside].T.ravel()
    variances = np.fmax(squares.reshape(shape)[inside].T.ravel(), 0) if len(squares) == cells else None
    return Histogram(contents, variances, axes)


@functools.lru_cache(8)
def _axis(data: bytes) -> Axis:
    """Thousands of variations have the same one."""
    cursor = Cursor(Record(data, 0, "TAxis", _NO_LAYOUTS), 0)
    cursor.header()
    _, title = cursor.named()
    cursor.jump()
    bins, low, high = cursor.number(), cursor.number("double"), cursor.number("double")
    listed = cursor.array("double", cursor.count())
    listed.flags.writeable = False
    return Axis(title, bins, low, high, listed)
