"""Opens ROOT files, and finds their keys: histograms and trees by uproot, and RooFit's objects by `root_io`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.errors import InputError
from fitgraph.formats import sources
from fitgraph.formats.faults import reading
from fitgraph.formats.root_io.layouts import Layouts
from fitgraph.formats.root_io.records import Record, RootObject
from fitgraph.model.data.columns import list_names

# A process may be allowed as few as 256 open files.
_MAX_OPEN = 100


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    import uproot

    # Given a name, uproot would look for a protocol and an object path in it.
    with path.open("rb") as stream, uproot.open(stream) as directory:
        yield directory


class RootFile:
    def __init__(self, path: Path, directory: Any) -> None:
        self.path, self._directory = path, directory

    @functools.cached_property
    def classes(self) -> dict[str, str]:
        with reading(self.path, "a ROOT file"):
            return dict(self._directory.classnames(cycle=False))

    def keys_of(self, *kinds: str) -> dict[str, str]:
        """With their classes. Folders can hold thousands of histograms, and are searched only if the top has none."""
        top = self._directory.classnames(cycle=False, recursive=False)
        return {key: own for key, own in (top if {*top.values()} & {*kinds} else self.classes).items() if own in kinds}

    def class_of(self, key: str, wanted: str = "histogram") -> str:
        if key not in self.classes:
            listed = list_names(list(self.classes))
            raise InputError(f"There is no {wanted} '{key}' in '{self.path}'. It holds {listed}.")
        return self.classes[key]

    def read(self, key: str) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The contents, and the variances if it has weights. Both are flat, and in the histogram's own precision."""
        with reading(self.path, "a ROOT file"):
            found = self._key(key).get()
            return np.ravel(found.values()), np.ravel(found.variances()) if found.weighted else None

    def branches(self, key: str, names: list[str]) -> dict[str, NDArray[Any]]:
        with reading(self.path, "a ROOT file"):
            tree = self._key(key).get()
            sources.check_size(8 * tree.num_entries * len(names), f"'{key}' in '{self.path}'")
            return {name: tree[name].array(library="np") for name in names}

    def decoded(self, key: str) -> RootObject:
        with reading(self.path, "a ROOT file"):
            chunk, cursor = (found := self._key(key)).get_uncompressed_chunk_cursor()
            data = chunk.raw_data[cursor.index - chunk.start :].tobytes()
            return Record(data, found.fKeylen, found.fClassName, self._layouts).top

    @functools.cached_property
    def _layouts(self) -> Layouts:
        return Layouts(self._directory.file.streamers)

    def _key(self, name: str) -> Any:
        key = self._directory.key(name)
        sources.check_size(key.data_uncompressed_bytes, f"'{name}' in '{self.path}'")
        return key


class RootFiles(ExitStack):
    """Keeps files open between reads."""

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[Path, RootFile] = {}

    def file(self, path: Path) -> RootFile:
        if path not in self._files:
            if len(self._files) == _MAX_OPEN:
                self._files.clear()
                self.close()
            with reading(path, "a ROOT file"):
                self._files[path] = RootFile(path, self.enter_context(opened(path)))
        return self._files[path]
