"""Opens ROOT files, and finds the histograms that an XML configuration or a datacard names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.errors import InputError
from fitgraph.formats import sources
from fitgraph.formats.faults import reading
from fitgraph.model.data.columns import list_names

# A process may be allowed as few as 256 open files.
_MAX_OPEN = 100


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    import uproot

    # Given a name, uproot would look for a protocol and an object path in it.
    with path.open("rb") as stream, uproot.open(stream) as directory:
        yield directory


class HistogramFile:
    def __init__(self, path: Path, directory: Any) -> None:
        self.path, self._directory = path, directory
        self.classes: dict[str, str] = directory.classnames(cycle=False)

    def class_of(self, key: str) -> str:
        if key not in self.classes:
            listed = list_names(list(self.classes))
            raise InputError(f"There is no histogram '{key}' in '{self.path}'. It holds {listed}.")
        return self.classes[key]

    def read(self, key: str) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The contents, and the variances if it has weights. Both are flat, and in the histogram's own precision."""
        with reading(self.path, "a ROOT file"):
            sources.check_size(self._directory.key(key).data_uncompressed_bytes, f"'{key}' in '{self.path}'")
            found = self._directory[key]
            return np.ravel(found.values()), np.ravel(found.variances()) if found.weighted else None


class HistogramFiles(ExitStack):
    """Keeps files open between reads."""

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[Path, HistogramFile] = {}

    def file(self, path: Path) -> HistogramFile:
        if path not in self._files:
            if len(self._files) == _MAX_OPEN:
                self._files.clear()
                self.close()
            with reading(path, "a ROOT file"):
                self._files[path] = HistogramFile(path, self.enter_context(opened(path)))
        return self._files[path]
