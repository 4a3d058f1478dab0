"""Opens ROOT files, and finds their keys: trees by uproot, and histograms and RooFit's objects by `root_io`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from numpy.typing import NDArray

from fitgraph.errors import InputError
from fitgraph.formats import sources
from fitgraph.formats.faults import reading
from fitgraph.formats.root_io.histograms import HISTOGRAMS, Histogram, histogram_in
from fitgraph.formats.root_io.keys import Key, Keys
from fitgraph.formats.root_io.layouts import Layouts
from fitgraph.formats.root_io.records import Record, RootObject
from fitgraph.formats.root_io.streamers import layouts_in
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
    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.path, self._keys = path, Keys(stream)

    @functools.cached_property
    def _by_path(self) -> dict[str, Key]:
        with reading(self.path, "a ROOT file"):
            return self._keys.everywhere()

    @functools.cached_property
    def classes(self) -> dict[str, str]:
        return {name: key.kind for name, key in self._by_path.items()}

    def keys_of(self, *kinds: str) -> dict[str, str]:
        """With their classes. Folders can hold thousands of histograms, and are searched only if the top has none."""
        top = {name: key.kind for name, key in self._keys.top.items()}
        return {key: own for key, own in (top if {*top.values()} & {*kinds} else self.classes).items() if own in kinds}

    def class_of(self, key: str, wanted: str = "histogram") -> str:
        if key not in self.classes:
            listed = list_names(list(self.classes))
            raise InputError(f"There is no {wanted} '{key}' in '{self.path}'. It holds {listed}.")
        return self.classes[key]

    def histogram(self, name: str) -> Histogram:
        if (kind := self.class_of(name)) not in HISTOGRAMS:
            advice = f" Name an object in it, as in '{name}:NAME'." if kind == "RooWorkspace" else ""
            raise InputError(f"'{name}' in '{self.path}' is a {kind}, not a histogram.{advice}")
        data = self._content(self._by_path[name])
        with reading(self.path, "a ROOT file"):
            try:
                return histogram_in(data, kind)
            except InputError as error:
                raise InputError(f"Cannot read '{name}' in '{self.path}'. {error}") from None

    def branches(self, key: str, names: list[str]) -> dict[str, NDArray[Any]]:
        with reading(self.path, "a ROOT file"), opened(self.path) as directory:
            tree = directory[key]
            sources.check_size(8 * tree.num_entries * len(names), f"'{key}' in '{self.path}'")
            return {name: tree[name].array(library="np") for name in names}

    def decoded(self, name: str) -> RootObject:
        key = self._keys.top.get(name) or self._by_path[name]
        return Record(self._content(key), key.length, key.kind, self._layouts).top

    @functools.cached_property
    def _layouts(self) -> Layouts:
        with reading(self.path, "a ROOT file"):
            return layouts_in(self._content(key := self._keys.of_layouts()), key.length)

    def _content(self, key: Key) -> bytes:
        sources.check_size(key.size, f"'{key.name}' in '{self.path}'")
        with reading(self.path, "a ROOT file"):
            return self._keys.content(key)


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
                self._files[path] = RootFile(path, self.enter_context(path.open("rb")))
        return self._files[path]
