"""What a card's `shapes` lines point at: histograms, rows of a table, or objects in a RooWorkspace."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats.datacard.card import Card, Column
from fitgraph.formats.datacard.imports import Content, Imports, Source
from fitgraph.formats.datacard.lines import Line
from fitgraph.formats.datacard.shape_table import ShapeTable
from fitgraph.formats.hs3.data import bins_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import at_start
from fitgraph.formats.root_files import RootFiles
from fitgraph.formats.root_io.histograms import Axis
from fitgraph.model.variables import unknown_name

_KEYWORD = re.compile(r"\$(PROCESS|CHANNEL|SYSTEMATIC|MASS|CMSSW_BASE|\w*)")


@dataclass(frozen=True)
class Template:
    """`edges` are by observable, for what comes from a workspace and has bins. The last axis runs fastest."""

    contents: Callable[[], Floats]
    errors: Floats | None = None
    edges: dict[str, Floats] | None = None
    # The entry of a dataset; and the imported names of a density and of its `_norm`.
    data: Content | None = None
    density: str | None = None
    norm: str | None = None
    is_parametric: bool = False
    # Those of a ROOT histogram.
    axes: Sequence[Axis] = ()


class Shapes(RootFiles):
    """A path is relative to the card, or else to the working directory."""

    def __init__(self, card: Card, mass: str | None) -> None:
        super().__init__()
        self._card, self._mass, self.imports = card, mass, Imports(card.renamed)
        self._paths: dict[str, Path] = {}
        self._sources: dict[tuple[Path, str], Source] = {}
        self._table = functools.cache(ShapeTable)
        # The variables that a `_norm` depends on.
        self.in_norms: set[str] = set()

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
            return any(self._holds(*self._place(line, column, label + end)) for end in ("Up", "Down"))

    def variation(self, column: Column, label: str, asker: Line) -> Floats:
        if (line := self.line_of(column)) is None or len(line.words) < 6:
            raise asker.error(f"No 'shapes' line says where the variations of {column} are.")
        if "$SYSTEMATIC" not in line.words[3] + line.words[5]:
            line.warn("Neither the file nor the variation has $SYSTEMATIC, so every Up and Down is one histogram.")
        with asker.blamed():
            return self._read(line, column, label).contents()

    def imported(self, line: Line, name: str, place: str) -> str:
        """For a `rateParam` or an `extArg` from "FILE:WORKSPACE"."""
        with line.blamed():
            file, _, key = self._filled(place, Column("", ""), "").removesuffix(":RecycleConflictNodes").rpartition(":")
            source = self._source(self._path_of(line, file), key)
            if name not in source.variables and name not in source.index.sections["functions"]:
                raise unknown_name(name, [*source.variables, *source.index.sections["functions"]], "variable")
            return self.imports.take(source, name)

    def _filled(self, pattern: str, column: Column, systematic: str) -> str:
        if "$" not in pattern:
            return pattern
        if self._mass is None and "$MASS" in pattern:
            raise InputError(f"'{pattern}' needs a mass. Give it with mass=.")
        known = {"PROCESS": column.process, "CHANNEL": column.channel, "SYSTEMATIC": systematic, "MASS": self._mass}

        def value(match: re.Match[str]) -> str:
            if match[1] in known:
                return known[match[1]] or ""
            # Cards name the tables of Combine's own installation by this variable.
            if match[1] == "CMSSW_BASE" and match[1] in os.environ:
                return os.environ[match[1]]
            raise InputError(f"The keyword {match[0]} has no value. Give it in keywords=, or with --keyword.")

        return _KEYWORD.sub(value, pattern)

    def _place(self, line: Line, column: Column, systematic: str) -> tuple[Path, str]:
        """Of a variation, or with no `systematic` of the nominal shape. The file's name has keywords too."""
        key = self._filled(line.words[5 if systematic else 4], column, systematic).strip("/")
        return self._path_of(line, self._filled(line.words[3], column, systematic)), key

    def _holds(self, path: Path, key: str) -> bool:
        if path.suffix == ".csv":
            return key in self._table(path)
        outer, colon, name = key.partition(":")
        if not colon:
            return key in self.file(path).classes
        return any(name in self._source(path, outer).index.sections[each] for each in ("data", "distributions"))

    def _read(self, line: Line, column: Column, systematic: str) -> Template:
        path, key = self._place(line, column, systematic)
        variances: Any
        axes: Sequence[Axis] = ()
        if path.suffix == ".csv":
            values, variances = self._table(path).read(key)
        elif ":" in key:
            outer, _, name = key.partition(":")
            return self._of_workspace(self._source(path, outer), name, column)
        else:
            values, variances, axes = self.file(path).histogram(key)
        contents = values.astype(float)
        variances = np.abs(contents) if variances is None else variances.astype(float)
        if not (
            all(abs(each) < 1e30 for each in contents.tolist()) and all(0 <= each < 1e60 for each in variances.tolist())
        ):
            raise InputError(f"'{key}' in '{path}' has a content or an error that is not finite.")
        return Template(lambda: contents, np.sqrt(variances), axes=axes)

    def _source(self, path: Path, key: str) -> Source:
        # A card of plain histograms does not wait for RooFit's classes to be imported.
        from fitgraph.formats.roofit.reading import document_in

        if (path, key) not in self._sources:
            self._sources[path, key] = Source(*document_in(self.file(path), key))
        return self._sources[path, key]

    def _of_workspace(self, source: Source, name: str, column: Column) -> Template:
        from fitgraph.formats.hs3.combine_classes import bin_contents, parametric_axes
        from fitgraph.formats.hs3.likelihoods import scope_of

        index = source.index
        if name in index.sections["data"]:
            entry = index.find("data", name)
            data = {key: each for key, each in entry.content.items() if key != "fitgraph_variances"}
            if entry.type == "binned":
                return Template(**_bins(entry), data=data)
            count = np.sum(data.get("weights", len(data["entries"])), keepdims=True).ravel()
            return Template(lambda: count * 1.0, data=data)
        entry = index.find("distributions", name)
        if entry.type == "extend_pdf":
            raise entry.error(
                "A RooExtendPdf cannot be a shape. Give its yield as a variable whose name ends in _norm."
            )
        own: dict[str, Any] = {
            "norm": self._norm(source, f"{name}_norm", column),
            "density": self.imports.take(source, name),
        }
        if entry.type == "histogram_dist" and all(
            a.name in source.variables for a in entry.child("data").children("axes")
        ):
            return Template(**_bins(entry.child("data")), **own)
        if entry.text("class", "").startswith("RooParametricHist"):
            flat = Entry(entry.get("arguments") | {"members": entry.get("members")}, entry.place, entry.label)
            contents = functools.cache(lambda: at_start(bin_contents(scope_of(index, None), flat)))
            return Template(contents, edges=parametric_axes(entry, entry.child("arguments")), is_parametric=True, **own)
        return Template(_refuse_variations, **own)

    def _norm(self, source: Source, name: str, column: Column) -> str | None:
        """A variable that is nothing else gets Combine's name, and each process that has it gets its own."""
        if name not in source.variables and name not in source.objects:
            return None
        self.in_norms |= source.index.names_behind(name)
        if name in source.objects or name in source.used or name in self._card.names:
            return self.imports.take(source, name)
        own = f"shape{'Sig' if column.process in self._card.signals else 'Bkg'}_{column.process}_{column.channel}__norm"
        self.imports.variables[own] = source.variables[name]
        self._card.aliases.setdefault(name, []).append(own)
        return own

    def _path_of(self, line: Line, name: str) -> Path:
        if name not in self._paths:
            path = next(filter(os.path.isfile, (line.file.parent / name, Path(name))), None)
            if path is None:
                raise InputError(f"There is no file '{name}' beside the card or in the working directory.")
            self._paths[name] = self._paths.setdefault(os.path.realpath(path), path)
        return self._paths[name]


def _bins(entry: Entry) -> dict[str, Any]:
    edges, contents = bins_of(entry)
    return {
        "contents": lambda: contents,
        "edges": {a.name: each for a, each in zip(entry.children("axes"), edges, strict=True)},
    }


def _refuse_variations() -> Floats:
    raise InputError("Only histograms can have Up and Down variations. Vary a density's parameters with 'param'.")
