"""`read_events`, and the mapping of columns that it returns."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.errors import InputError
from fitgraph.formats.events import array_files, root_trees
from fitgraph.formats.events.event_source import EventSource
from fitgraph.formats.faults import out_of_memory, reading
from fitgraph.formats.sources import split_part
from fitgraph.model.data.columns import ColumnProvider, find_column, finite_floats, list_names, matching_columns

_TEXT_EXTENSIONS = (".csv", ".tsv", ".txt", ".dat")
_PARQUET_EXTENSIONS = (".parquet", ".pq")
_NUMPY_EXTENSIONS = (".npy", ".npz")


class Events(Mapping[str, NDArray[Any]], ColumnProvider):
    """The columns of an event file, as a mapping from names to read-only arrays.

    `read_events` returns it, and `NLL` takes it as data. A name is matched exactly or, failing that, ignoring letter
    case and surrounding spaces.

    Examples
    --------
    >>> np.savetxt("events.csv", [[91.2, 30], [89.5, 42]], delimiter=",", header="M,pt", comments="")
    >>> events = fg.read_events("events.csv")
    >>> list(events), events.rows
    (['M', 'pt'], 2)
    """

    def __init__(self, source: EventSource, columns: Iterable[str] | None = None) -> None:
        self._source = source
        self._arrays: dict[int, NDArray[Any]] = {}
        self._keep(range(len(source.names)))
        self._advice = source.advice
        if columns is not None:
            self._keep_only(columns)

    @property
    def rows(self) -> int:
        """The number of events. As for any mapping, `len` counts the columns."""
        return self._source.rows

    def numeric_column(self, name: str, *, only: bool = False) -> NDArray[np.float64]:
        """A column as finite float64. With `only`, the single column of a file without names has any name."""
        if only and not self._source.named and len(self._names) == 1:
            name = self._names[0]
        return finite_floats(self[name], f"Column {name!r} of {self._source.label}", self._source.locate)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Return one column.

        Parameters
        ----------
        name : str
            The name of the column. If none matches exactly, letter case and surrounding spaces are ignored.

        Returns
        -------
        ndarray
            A read-only array, with an entry for each event.

        Examples
        --------
        >>> np.savetxt("events.csv", [[91.2, 30], [89.5, 42]], delimiter=",", header="M,pt", comments="")
        >>> events = fg.read_events("events.csv")
        >>> events["m"]
        array([91.2, 89.5])
        """
        position = self._position(name)
        if position not in self._arrays:
            try:
                array = self._source.read(position)
            except MemoryError as error:
                raise out_of_memory(f"the column {name!r} of {self._source.label}") from error
            array.flags.writeable = False
            self._arrays[position] = array
        return self._arrays[position]

    def __contains__(self, name: object) -> bool:
        # Mapping's own method would read the column, and fail on a bad one.
        return str(name) in self._unique or bool(matching_columns(self._names, str(name)))

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(self._names))

    def __len__(self) -> int:
        return len(set(self._names))

    def __repr__(self) -> str:
        return f"<Events from {self._source.label}: {self.rows:,} rows; columns {list_names(list(self))}>"

    def _position(self, name: str) -> int:
        if (position := self._unique.get(str(name))) is not None:
            return position
        return self._positions[find_column(self._names, str(name), self._source.label, self._advice)]

    def _keep(self, positions: Iterable[int]) -> None:
        self._positions = list(positions)
        self._names = [self._source.names[position] for position in self._positions]
        counts = Counter(self._names)
        self._unique = {name: at for name, at in zip(self._names, self._positions, strict=True) if counts[name] == 1}

    def _keep_only(self, columns: Iterable[str]) -> None:
        self._keep(dict.fromkeys(self._position(name) for name in columns))
        self._advice = "Only the columns given as columns= were read."
        for name in self._names:
            self[name]  # Asking for a column is a use of it, so its faults are reported now.


def read_events(
    path: str | os.PathLike[str],
    columns: str | Iterable[str] | None = None,
    *,
    tree: str | None = None,
    decimal: str | None = None,
) -> Events:
    """Read a CSV, text, Parquet, NumPy or ROOT file as a mapping from column names to arrays.

    Parameters
    ----------
    path : str or path
        The file, whose extension gives its format. A tree can be added, as in "file.root:tree".
    columns : str or list of str, optional
        The columns to keep, which are read and checked at once. By default all are kept, and each is checked when it
        is first used.
    tree : str, optional
        The TTree or RNTuple of a ROOT file that has several.
    decimal : {".", ","}, optional
        The decimal mark, for a text file whose numbers leave it in doubt.

    Returns
    -------
    Events
        The columns by name.

    Raises
    ------
    InputError
        If the file is missing or damaged, or lacks one of `columns`.

    Examples
    --------
    >>> np.savetxt("events.csv", [[91.2, 30], [89.5, 42]], delimiter=",", header="M,pt", comments="")
    >>> events = fg.read_events("events.csv")
    >>> events["M"]
    array([91.2, 89.5])
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read_events takes a path, not a {type(path).__name__}. Arrays and tables need no reading.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    wanted = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    file, named = split_part(os.fspath(path), "root")
    if named and tree not in (None, named):
        raise InputError(f"Two trees are named: {named!r} in the path and {tree!r} as tree=. Give only one.")
    _check_file(file)
    return Events(_open(file, wanted, named or tree, decimal), wanted)


def _check_file(file: Path) -> None:
    with reading(file, "a file"):
        if not file.exists():
            where = "" if file.is_absolute() else f" in '{Path.cwd()}'"
            raise InputError(f"The file '{file}' does not exist{where}. Check the path.")
        if file.is_dir():
            raise InputError(f"'{file}' is a directory. Name one event file in it.")
        if file.is_file() and file.stat().st_size == 0:
            raise InputError(f"The file '{file}' is empty (0 bytes). Copy or write it again.")


def _open(file: Path, columns: list[str] | None, tree: str | None, decimal: str | None) -> EventSource:
    name = file.name.lower()
    if name.endswith(".root"):
        return root_trees.open_tree(file, tree)
    if tree is not None:
        raise InputError(f"Only ROOT files have trees, and '{file}' is not one. Leave out tree={tree!r}.")
    if name.endswith(_PARQUET_EXTENSIONS):
        return array_files.open_parquet(file, columns)
    if name.endswith(_NUMPY_EXTENSIONS):
        return array_files.open_numpy(file)
    if name.removesuffix(".gz").endswith(_TEXT_EXTENSIONS):
        from fitgraph.formats.events import delimited

        return delimited.open_text(file, decimal)
    raise InputError(
        f"The format of '{file}' is unknown. Rename or convert it to one of {', '.join(_TEXT_EXTENSIONS)} "
        f"(each also with .gz), {', '.join(_PARQUET_EXTENSIONS + _NUMPY_EXTENSIONS)} or .root."
    )
