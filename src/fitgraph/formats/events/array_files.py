"""Events in NumPy and Parquet files."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fitgraph.errors import InputError
from fitgraph.formats.events.event_source import EventSource, position_names
from fitgraph.formats.faults import reading
from fitgraph.model.data.columns import matching_columns


def open_numpy(path: Path) -> EventSource:
    """One array (.npy), or an archive with an array for each column (.npz)."""
    with reading(path, "a NumPy file"):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return _split_array(path, _read_array(file))
        with zipfile.ZipFile(path) as archive:
            arrays = {}
            for member in archive.namelist():
                with archive.open(member) as member_file:
                    arrays[member.removesuffix(".npy")] = _read_array(member_file)

    if len(arrays) == 1:
        [(name, array)] = arrays.items()
        # numpy.savez calls an array "arr_0" if it is given no name.
        if name == "arr_0" or (array is not None and array.dtype.names):
            return _split_array(path, array)
    return _array_source(path, list(arrays), list(arrays.values()))


def open_parquet(path: Path, columns: Sequence[str] | None) -> EventSource:
    """A Parquet file, of which only the columns that match `columns` are loaded."""
    import pyarrow.parquet
    import pyarrow.types

    with reading(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        matches = {names[position] for name in columns or () for position in matching_columns(names, name)}
        table = file.read(None if columns is None else sorted(matches))
        rows = file.metadata.num_rows

    def read(position: int) -> NDArray[Any]:
        column = table[names[position]]
        if pyarrow.types.is_nested(column.type):
            raise InputError(
                f"Column {names[position]!r} of '{path}' holds {column.type}, not one number per event. "
                "Select or flatten its values with pyarrow or Awkward Array, and fit the resulting array."
            )
        return np.asarray(column)

    return EventSource(f"'{path}'", names, rows, read)


def _read_array(file: IO[bytes]) -> NDArray[Any] | None:
    """The array, or None for one of Python objects: those are pickles, and loading a pickle can run code."""
    try:
        return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" in str(error):
            return None
        raise


def _split_array(path: Path, array: NDArray[Any] | None) -> EventSource:
    if array is None:
        raise _pickle_error(f"'{path}'")
    if array.dtype.names:
        return _array_source(path, array.dtype.names, [array[name] for name in array.dtype.names])
    if array.ndim not in (1, 2):
        raise InputError(f"The array in '{path}' has the shape {array.shape}. Save it with one row per event.")
    columns = [array] if array.ndim == 1 else list(array.T)
    return _array_source(path, position_names(len(columns)), columns, named=False)


def _array_source(
    path: Path, names: Sequence[str], arrays: Sequence[NDArray[Any] | None], *, named: bool = True
) -> EventSource:
    def read(position: int) -> NDArray[Any]:
        array = arrays[position]
        if array is None:
            raise _pickle_error(f"Column {names[position]!r} of '{path}'")
        return array

    rows = max((len(array) for array in arrays if array is not None and array.ndim), default=0)
    advice = "" if named else "The file has no column names; numpy.savez(file, name=values) saves some."
    return EventSource(f"'{path}'", names, rows, read, named=named, advice=advice)


def _pickle_error(subject: str) -> InputError:
    return InputError(
        f"{subject} holds pickled Python objects, which are never loaded since they can run code. "
        "Save the values as numbers, for example with array.astype(float)."
    )
