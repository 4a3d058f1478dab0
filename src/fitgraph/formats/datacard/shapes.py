"""The histograms that a card's `shapes` lines point at."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats.datacard.card import Card, Column
from fitgraph.formats.datacard.lines import Line
from fitgraph.formats.root_files import RootFile, RootFiles

WAY_OUT = (
    "Only ROOT can read one. Run text2workspace.py on the card, export the result to HS3 with "
    "RooJSONFactoryWSTool(workspace).exportJSON('model.json'), and load that file."
)


class Template(NamedTuple):
    contents: Floats
    errors: Floats


class Shapes(RootFiles):
    """A path is relative to the card, or else to the working directory."""

    def __init__(self, card: Card, mass: str | None) -> None:
        super().__init__()
        self._card, self._mass = card, mass
        self._paths: dict[str, Path] = {}

    def line_of(self, column: Column) -> Line | None:
        """None for a process that is only counted. The channel's own lines come first."""
        if not self._card.shapes:
            return None
        for channel in column.channel, "*":
            for process in column.process, "*":
                if line := self._card.shapes.get(Column(channel, process)):
                    return None if line.words[3] == "FAKE" else line
        raise self._card.rate_line.error(
            f"No 'shapes' line covers {column}. For a counted channel, add 'shapes * {column.channel} FAKE'."
        )

    def nominal(self, column: Column) -> Template | None:
        if (line := self.line_of(column)) is None:
            return None
        with line.blamed():
            return self._read(line, column, "")

    def has_variation(self, column: Column, label: str) -> bool:
        if (line := self.line_of(column)) is None or len(line.words) < 6:
            return False
        with line.blamed():
            places = (self._place(line, column, label + end) for end in ("Up", "Down"))
            return any(key in file.classes for file, key in places)

    def variation(self, column: Column, label: str, asker: Line) -> Floats:
        if (line := self.line_of(column)) is None or len(line.words) < 6:
            raise asker.error(f"No 'shapes' line says where the variations of {column} are.")
        if "$SYSTEMATIC" not in line.words[3] + line.words[5]:
            line.warn("Neither the file nor the variation has $SYSTEMATIC, so every Up and Down is one histogram.")
        with asker.blamed():
            return self._read(line, column, label).contents

    def _filled(self, pattern: str, column: Column, systematic: str) -> str:
        if self._mass is None and "$MASS" in pattern:
            raise InputError(f"'{pattern}' needs a mass. Give it with mass=.")
        known = {"PROCESS": column.process, "CHANNEL": column.channel, "SYSTEMATIC": systematic, "MASS": self._mass}
        text = re.sub(rf"\$({'|'.join(known)})", lambda match: known[match[1]] or "", pattern)
        if unknown := re.search(r"\$\w*", text):
            raise InputError(f"The keyword {unknown[0]} has no value. Give it in keywords=, or with --keyword.")
        return text

    def _place(self, line: Line, column: Column, systematic: str) -> tuple[RootFile, str]:
        """Of a variation, or with no `systematic` of the nominal histogram. The file's name has keywords too."""
        if ":" in (pattern := line.words[5 if systematic else 4]):
            raise InputError(f"'{pattern}' names an object in a RooWorkspace. {WAY_OUT}")
        key = self._filled(pattern, column, systematic).strip("/")
        return self._file_of(line, self._filled(line.words[3], column, systematic)), key

    def _read(self, line: Line, column: Column, systematic: str) -> Template:
        file, key = self._place(line, column, systematic)
        if not (kind := file.class_of(key)).startswith("TH1"):
            advice = f" {WAY_OUT}" if kind.startswith("Roo") else ""
            raise InputError(f"'{key}' in '{file.path}' is a {kind}, not a histogram of one axis.{advice}")
        values, variances = file.read(key)
        contents = values.astype(float)
        with np.errstate(invalid="ignore"):
            errors = np.sqrt(np.abs(contents) if variances is None else variances.astype(float))
        if not (np.abs([contents, errors]) < 1e30).all():
            raise InputError(f"'{key}' in '{file.path}' has a content or an error that is not finite.")
        return Template(contents, errors)

    def _file_of(self, line: Line, name: str) -> RootFile:
        if name not in self._paths:
            path = next(filter(os.path.isfile, (line.file.parent / name, Path(name))), None)
            if path is None:
                raise InputError(f"There is no file '{name}' beside the card or in the working directory.")
            self._paths[name] = path
        return self.file(self._paths[name])
