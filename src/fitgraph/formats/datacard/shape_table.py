"""Shapes from a CSV file, with a row for each bin."""

from __future__ import annotations

import csv
import io
from pathlib import Path

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats import sources
from fitgraph.formats.faults import reading


class ShapeTable:
    """A key is "CHANNEL:PROCESS[:SYSTEMATIC][,SUM:SQUARES]": values of the first columns, and the names of two."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "a table of shapes"):
            rows = [
                row for row in csv.reader(io.StringIO(sources.file_bytes(path).decode("utf-8-sig"), newline="")) if row
            ]
        if not rows or any(len(row) != len(rows[0]) for row in rows):
            raise InputError(f"'{path}' needs a heading, and as many fields in each row.")
        self._names, *self._rows = ([field.strip() for field in row] for row in rows)
        self._by_labels: dict[int, dict[tuple[str, ...], list[list[str]]]] = {}

    def _chosen(self, key: str) -> list[list[str]]:
        labels = key.partition(",")[0].split(":")
        labels += ["nominal"] * (len(labels) < 3)
        if len(labels) not in self._by_labels:
            found = self._by_labels[len(labels)] = {}
            for row in self._rows:
                found.setdefault(tuple(row[: len(labels)]), []).append(row)
        return self._by_labels[len(labels)].get(tuple(labels), [])

    def __contains__(self, key: str) -> bool:
        return bool(self._chosen(key))

    def read(self, key: str) -> tuple[Floats, Floats]:
        """The contents and the variances."""
        names = (key.partition(",")[2] or "sum_w:sum_ww").split(":")
        if not (rows := self._chosen(key)) or len(names) != 2 or not set(names) <= set(self._names):
            raise InputError(f"'{self.path}' has no rows for '{key}', or lacks the columns {' and '.join(names)}.")
        try:
            contents, variances = (np.array([row[self._names.index(name)] for row in rows], float) for name in names)
        except ValueError:
            raise InputError(f"The rows for '{key}' in '{self.path}' hold something that is not a number.") from None
        return contents, variances
