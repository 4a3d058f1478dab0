"""Take one column of finite numbers from whatever the user calls data."""

import difflib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitgraph._iterables import first_of
from fitgraph.errors import InputError

_BOOLEANS = ("false", "true")
_MAX_NAMES_LISTED = 40
_FINITE_CHECK_ROWS = 1 << 16


class MissingColumnError(InputError, KeyError):
    """A name that matches no column. It is a KeyError too, as users of a mapping expect."""

    # KeyError would print the message in quotes.
    __str__ = BaseException.__str__


class ColumnProvider(ABC):
    """Data that checks its own columns, since it knows where in a file each value came from."""

    @abstractmethod
    def numeric_column(self, name: str, *, only: bool = False) -> NDArray[np.float64]:
        """What the function `numeric_column` gives for this data."""


def numeric_column(data: Any, name: str, *, only: bool = False) -> NDArray[np.float64]:
    """The column `name` of `data` as contiguous, finite float64, copied only if it must be.

    `only` says that no other column is needed, so that data without column names will do.
    """
    if isinstance(data, str | bytes | os.PathLike):
        path = os.fsdecode(data)
        raise InputError(f"The data is a path, not events. Read the file first: fg.read_events({path!r}).")
    if isinstance(data, ColumnProvider):
        return data.numeric_column(name, only=only)

    labels = column_labels(data)
    if labels is not None:
        # pandas.DataFrame(array) labels its column with the number 0, which is no name.
        index = 0 if only and labels == [0] else find_column([str(label) for label in labels], name, "the data")
        return finite_floats(data[labels[index]], f"Column {str(labels[index])!r}")

    series_name = getattr(data, "name", None)
    if only or (isinstance(series_name, str) and matching_columns([series_name], name)):
        return finite_floats(data, f"The data for {name!r}")
    raise InputError(
        f"The data has no column names, so {name!r} cannot be looked up in it. "
        f"Give a table, or a dict of arrays such as {{{name!r}: values, ...}}."
    )


def raw_column(data: Any, name: str) -> NDArray[Any]:
    """The column `name` of a table, whatever it holds."""
    labels = column_labels(data)
    if labels is None:
        return numeric_column(data, name)
    label = labels[find_column([str(label) for label in labels], name, "the data")]
    return _one_value_per_event(data[label], f"Column {str(label)!r}")


def coded(values: Any, name: str, labels: Sequence[str]) -> NDArray[np.float64]:
    """The position of each value among `labels`. Numbers may be labels such as "2017", or else those positions."""
    array = np.asarray(values)
    distinct, rows = np.unique(array.astype(str) if array.dtype.kind in "OS" else array, return_inverse=True)
    texts = [f"{each:.15g}" if isinstance(each, float) else str(each) for each in distinct.tolist()]
    positions = {label: float(i) for i, label in enumerate(labels)}
    unknown = [text for text in texts if text not in positions]
    if not unknown:
        return np.array([positions[text] for text in texts])[rows].reshape(array.shape)
    if array.dtype.kind in "iuf" and not positions.keys() & texts and np.isin(distinct, range(len(labels))).all():
        return array.astype(float)
    row = describe_row(int(np.argmax(rows == texts.index(unknown[0]))))
    raise InputError(f"'{name}' is {unknown[0]!r} at {row}, which is not one of its labels: {list_names(labels)}.")


def is_dask_data(data: Any) -> bool:
    """A Dask collection, or a mapping with one in it."""
    columns = data.values() if isinstance(data, dict) else [data]
    return any(type(each).__module__.startswith("dask") and hasattr(each, "__dask_graph__") for each in columns)


def matching_columns(names: Sequence[str], name: str) -> list[int]:
    """The positions of `name`: spelled exactly or, failing that, up to letter case and surrounding spaces."""
    exact = [index for index, candidate in enumerate(names) if candidate == name]
    return exact or [index for index, candidate in enumerate(names) if _folded(candidate) == _folded(name)]


def find_column(names: Sequence[str], name: str, source: str, advice: str = "") -> int:
    """The one position of `name`. `source` and `advice` go into the message if there is none."""
    matches = matching_columns(names, name)
    if len(matches) == 1:
        return matches[0]
    if not matches:
        listing = f"Its columns are {list_names(_nearest_first(names, name))}." if names else "It has no columns."
        raise MissingColumnError(f"There is no column {name!r} in {source}. {listing} {advice}".rstrip())
    spellings = list(dict.fromkeys(names[index] for index in matches))
    if len(spellings) == 1:
        raise InputError(f"There are {len(matches)} columns named {spellings[0]!r} in {source}. Rename all but one.")
    raise InputError(f"The name {name!r} is ambiguous in {source}: use the exact one of {list_names(spellings)}.")


def list_names(names: Sequence[str]) -> str:
    """Names for a message, cut short because a tree can have thousands of branches."""
    listed = ", ".join(repr(name) for name in names[:_MAX_NAMES_LISTED])
    left_out = len(names) - _MAX_NAMES_LISTED
    return f"{listed} and {left_out:,} more" if left_out > 0 else listed


def describe_row(row: int) -> str:
    """The place of a value in an array, for a message."""
    return f"row {row} (counting from 0)"


def finite_floats(values: Any, subject: str, locate: Callable[[int], str] = describe_row) -> NDArray[np.float64]:
    """`values` as contiguous, finite float64. Messages start with `subject` and place a row with `locate`."""

    def bad_row(row: int, found: str) -> InputError:
        return InputError(f"{subject} has {found} at {locate(row)}. Correct that event or leave it out.")

    array = _one_value_per_event(values, subject)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise bad_row(int(np.argmax(values.mask)), "a masked value")
    if len(array) and isinstance(first := array[0], str) and _folded(first) in _BOOLEANS:
        # A text file has no other way to write a column of booleans.
        words = np.strings.lower(np.strings.strip(array.astype(np.dtypes.StringDType())))
        if (odd := first_of(np.flatnonzero((words != "true") & (words != "false")))) is not None:
            raise bad_row(int(odd), f"{array.item(odd)!r} among True and False")
        array = words == "true"
    if array.dtype.kind in "OSTU":
        row = _first_non_number(array)
        if row is not None:
            value = array.item(row)
            found = f"the text {value!r}" if isinstance(value, str | bytes) else repr(value)
            raise bad_row(row, f"{found} instead of a number")
    elif array.dtype.kind not in "biuf":
        raise InputError(f"{subject} has values of type {array.dtype}. Convert them to real numbers.")

    floats: NDArray[np.float64] = np.require(array, np.float64, ["C_CONTIGUOUS", "ALIGNED"])
    row = first_non_finite(floats)
    if row is not None:
        raise bad_row(row, "NaN or no value" if np.isnan(floats[row]) else f"an infinite value ({floats[row]})")
    return floats


def first_non_finite(values: NDArray[Any]) -> int | None:
    """The first row that is NaN or infinite. Works in pieces, so that a huge sample needs no huge mask."""
    for start in range(0, len(values), _FINITE_CHECK_ROWS):
        finite = np.isfinite(values[start : start + _FINITE_CHECK_ROWS])
        if not finite.all():
            return start + int(np.argmin(finite))
    return None


def _folded(name: str) -> str:
    return name.strip().casefold()


def _nearest_first(names: Sequence[str], name: str) -> Sequence[str]:
    """Keep the likely meant names within the part of a long list that is shown."""
    if len(names) <= _MAX_NAMES_LISTED:
        return names
    return list(dict.fromkeys([*difflib.get_close_matches(name, names, n=5), *names]))


def column_labels(data: Any) -> list[Any] | None:
    """The keys of a table, which is recognised by its attributes so that its library need not be imported."""
    if isinstance(data, Mapping):
        return list(data)
    if isinstance(data, np.ndarray):
        return None if data.dtype.names is None else list(data.dtype.names)
    # Asked of the type, because a DataFrame also offers its columns as attributes.
    # Arrow comes first, because its `columns` are the arrays themselves.
    for attribute in ("column_names", "columns"):
        if hasattr(type(data), attribute):
            return list(getattr(data, attribute))
    # An Awkward Array has no fields unless it holds records.
    if hasattr(type(data), "fields"):
        return list(data.fields) or None
    return None


def _one_value_per_event(values: Any, subject: str) -> NDArray[Any]:
    advice = "Give one number per event, and several observables as a dict of arrays."
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{subject} is not a flat array: its rows may differ in length. {advice}") from error
    if array.ndim == 0:
        raise InputError(f"{subject} is a single {type(values).__name__}, not an array. {advice}")
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{subject} has the shape {array.shape}. {advice}")
    return array


def _first_non_number(array: NDArray[Any]) -> int | None:
    # One bad cell turns a whole column into strings, so "abc" is blamed before "1.5".
    first_text = None
    for row, value in enumerate(array):
        if isinstance(value, np.ndarray | np.complexfloating):
            return row
        try:
            float(value)
        except (TypeError, ValueError, OverflowError):
            return row
        if first_text is None and isinstance(value, str | bytes):
            first_text = row
    return first_text
