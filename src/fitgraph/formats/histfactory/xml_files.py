"""The channel files and ROOT histograms that an XML configuration refers to."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.formats import sources
from fitgraph.formats.root_files import RootFiles
from fitgraph.formats.root_io.histograms import Axis
from fitgraph.model.data.columns import list_names


class Histogram(NamedTuple):
    contents: Floats
    errors: Floats
    # Whether the top of the file has another of the same name, which pyhf would take.
    shadowed: bool
    axes: list[Axis]


class Files(RootFiles):
    """Paths are relative to wherever hist2workspace was run: usually the configuration's folder or one above it."""

    def __init__(self, config: Path | None) -> None:
        super().__init__()
        self._folders = [*(Path(os.path.abspath(config)).parents[:4] if config else ()), Path.cwd()]
        self._channel_folders: list[Path] = []
        self._paths: dict[str, Path] = {}

    def channel_file(self, name: str) -> Path:
        folder, path = self._find(name)
        # The ROOT files are most likely relative to the same folder.
        self._folders = list(dict.fromkeys([folder, *self._folders]))
        self._channel_folders.append(path.parent)
        # A relative name may now mean a file beside this channel's.
        self._paths.clear()
        return path

    def _searched(self) -> Iterator[Path]:
        return itertools.chain(self._folders, reversed(self._channel_folders))

    def _find(self, name: str) -> tuple[Path, Path]:
        given, _ = sources.split_member(name)
        # An absolute path is often that of the machine where the configuration was written.
        tails = [Path(*given.parts[start:]) for start in range(1, len(given.parts))] if given.is_absolute() else []
        for tail in given, *tails:
            for folder in self._searched():
                if os.path.isfile(folder / tail):
                    if tail != given:
                        message = f"There is no file '{name}', so '{folder / tail}' is read in its place."
                        warnings.warn(message, FitgraphWarning, stacklevel=2)
                    return folder, folder / tail
        raise InputError(f"There is no file '{name}' in {list_names(list(dict.fromkeys(map(str, self._searched()))))}.")

    def histogram(self, file_name: str, folder: str, name: str) -> Histogram:
        if file_name not in self._paths:
            _, self._paths[file_name] = self._find(file_name)
        file, inside = self.file(self._paths[file_name]), f"{folder.strip('/')}/{name}".lstrip("/")
        key = name if name in file.classes and inside not in file.classes else inside
        contents, variances, axes = file.histogram(key)
        with np.errstate(invalid="ignore"):
            # Roots are taken in the histogram's own precision, as pyhf takes them.
            errors = np.sqrt(contents if variances is None else variances)
        return Histogram(contents.astype(float), errors.astype(float), key != name and name in file.classes, axes)
