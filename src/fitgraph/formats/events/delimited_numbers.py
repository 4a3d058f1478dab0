"""Turn the cells of one column of a text file into numbers, without guessing at the decimal mark."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitgraph.errors import InputError
from fitgraph.model.data.columns import first_non_finite

MARKS = ".,"

# The patterns are read by both Python and Arrow. Typeset tables have − for the minus sign.
_SIGN = "[-+−]?"
_EXPONENT = f"(?:[eE]{_SIGN}[0-9]+)?"
_INTEGER = f"^{_SIGN}[0-9]+$"
NUMBER = {
    ".": rf"^{_SIGN}(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}$",
    ",": rf"^{_SIGN}(?:[0-9]+|[0-9]*,[0-9]+){_EXPONENT}$",
}
# 1,234 is either a little over one or a little over a thousand.
_MAYBE_THOUSANDS = f"^{_SIGN}[1-9][0-9]{{0,2}}[.,][0-9]{{3}}$"


def evident_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell uses in a way that only a decimal mark can be used."""
    return {
        mark
        for cell in cells
        for mark in MARKS
        if mark in cell and re.match(NUMBER[mark], cell) and not re.match(_MAYBE_THOUSANDS, cell)
    }


def parse_column(
    cells: pa.ChunkedArray, subject: str, locate: Callable[[int], str], decimal: str | None, usual_mark: str | None
) -> NDArray[Any]:
    """Integers, floats or, for a column of text with no number in it, strings. Anything else is an error.

    `decimal` is the user's choice of mark, and `usual_mark` what the rest of the file suggests.
    """
    cells = pc.utf8_trim_whitespace(cells.fill_null(""))

    def place(row: int) -> str:
        cell = cells[row].as_py()
        return f"{subject} has {repr(cell) if cell else 'an empty cell'} at {locate(row)}"

    mark = decimal or _commonest_mark(cells)
    is_number = _matches(cells, NUMBER[mark])
    if not is_number.all():
        other_mark = MARKS.replace(mark, "")
        has_other_mark = _matches(cells, NUMBER[other_mark])
        if not is_number.any() and not has_other_mark.any() and _matches(cells, ".").any():
            return np.asarray(cells).astype(np.dtypes.StringDType())
        row = int(np.argmin(is_number))
        if has_other_mark[row]:
            raise InputError(
                f"{place(row)}, but its decimal mark is {mark!r}. Write all with one mark and no thousands separators."
            )
        raise InputError(f"{place(row)} instead of a finite number. Correct or delete that line.")

    if decimal is None and mark != usual_mark:
        marked = _matches(cells, re.escape(mark))
        if marked.any() and _matches(cells, _MAYBE_THOUSANDS)[marked].all():
            raise InputError(
                f"{place(int(np.argmax(marked)))}, which is ambiguous: {mark!r} may mark decimals or thousands. "
                f"For decimals give decimal={mark!r}; otherwise save the file without thousands separators."
            )

    numbers = _convert(cells, mark)
    overflow = first_non_finite(numbers)
    if overflow is not None:
        raise InputError(f"{place(overflow)}, which is too large for a float. Correct or delete that line.")
    return numbers


def _matches(cells: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def _commonest_mark(cells: pa.ChunkedArray) -> str:
    commas = _matches(cells, ",").sum()
    return "," if commas and commas > _matches(cells, r"\.").sum() else "."


def _convert(cells: pa.ChunkedArray, mark: str) -> NDArray[Any]:
    cells = pc.utf8_ltrim(pc.replace_substring(cells, "−", "-"), "+")
    if mark == ",":
        cells = pc.replace_substring(cells, ",", ".")
    # Event numbers can need more digits than a float has. Floats take those that overflow an integer.
    if re.match(_INTEGER, cells[0].as_py()) and _matches(cells, _INTEGER).all():
        with suppress(pa.ArrowInvalid):
            return np.asarray(cells.cast(pa.int64()))
    return np.asarray(cells.cast(pa.float64()))
