"""Events in CSV and other text files."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from fitgraph.errors import InputError
from fitgraph.formats.events.delimited_layout import COMMENT, SPACES, Layout, Line, find_layout, is_blank
from fitgraph.formats.events.delimited_numbers import parse_column
from fitgraph.formats.events.event_source import EventSource, position_names
from fitgraph.formats.faults import reading
from fitgraph.formats.sources import check_expansion

_BLOCK = 2**20
_LONGEST_LINE = 2**29


def open_text(path: Path, decimal: str | None) -> EventSource:
    """Split a file into cells, which stay text until their column is used."""
    label = f"'{path}'"
    with reading(path, "a text table"):
        text = _read_text(path)
        layout = find_layout(text, label, decimal)
        table, line_numbers = _without_blank_rows(*_split_cells(text, layout, label))

    names = layout.names or position_names(layout.width)
    # A column with an empty name is an index, or comes from a separator at the end of each line.
    positions = [position for position, name in enumerate(names) if name]
    names = [name for name in names if name]

    def locate(row: int) -> str:
        return f"line {line_numbers[row]}"

    def read(index: int) -> NDArray[Any]:
        subject = f"Column {names[index]!r} of {label}"
        return parse_column(table[positions[index]], subject, locate, decimal, layout.usual_mark)

    return EventSource(label, names, len(table), read, locate, named=bool(layout.header), advice=_advice(layout))


def _read_text(path: Path) -> str:
    try:
        if path.suffix.lower() != ".gz":
            return path.read_text("utf-8-sig")
        pieces, size = [], path.stat().st_size
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            while piece := file.read(_BLOCK):
                pieces.append(piece)
                # The size of a pipe is not known.
                if size:
                    check_expansion(len(pieces) * _BLOCK, size, f"'{path}'")
        return "".join(pieces)
    except UnicodeDecodeError as error:
        raise InputError(f"The file '{path}' is not UTF-8 text ({error.reason}). Save it as CSV in UTF-8.") from error


def _split_cells(text: str, layout: Layout, label: str) -> tuple[pa.Table, NDArray[np.int_]]:
    """The cells of the events as strings, and the line of each row."""
    # These changes keep every line in its place, so that messages can name it.
    if "#" in text:
        text = COMMENT.sub("", text)
    if layout.separator == SPACES:
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    last_line = text.count("\n") + (not text.endswith("\n"))

    skipped: list[int] = []
    misfits: list[tuple[Line, int]] = []

    def on_wrong_width(row: Any) -> str:
        if is_blank(row.text):
            skipped.append(row.number)
            return "skip"
        misfits.append((Line(row.number, row.text), row.actual_columns))
        return "error"

    names, data = position_names(layout.width), text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            # With threads, Arrow does not count rows.
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=layout.first_line - 1,
                use_threads=False,
                block_size=_block_size(data, label),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, ignore_empty_lines=False, invalid_row_handler=on_wrong_width
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=layout.width > 1,  # pandas writes NaN in a single column as "".
            ),
        )
    except pa.ArrowInvalid as error:
        _check_quotes(text, layout, label)
        if not misfits:
            raise
        line, width = misfits[0]
        raise InputError(
            f"In {label}, {line} has {width} cell{'s' * (width != 1)} where the other lines have {layout.width}. "
            "Correct or delete that line."
        ) from error

    line_numbers = np.arange(layout.first_line, last_line + 1)
    line_numbers = line_numbers[~np.isin(line_numbers, skipped)]
    if len(line_numbers) != len(table):
        _check_quotes(text, layout, label)
        raise InputError(f"In {label}, a quoted cell runs over several lines. Write each event on one line.")
    return table, line_numbers


def _block_size(data: bytes, label: str) -> int:
    """Arrow needs blocks that are longer than any line."""
    size, start = _BLOCK, 0
    while start + size < len(data):
        if (end := data.rfind(b"\n", start, start + size)) >= 0:
            start = end + 1
        elif (size := 2 * size) > _LONGEST_LINE:
            raise InputError(f"A line of {label} is over the limit of {_LONGEST_LINE >> 20} MiB. Check its line ends.")
    return size


def _check_quotes(text: str, layout: Layout, label: str) -> None:
    """A stray quote would swallow the events after it, so a cell must end on its own line."""
    for number, line in enumerate(text.split("\n"), start=1):
        if number >= layout.first_line and line.count('"') % 2:
            raise InputError(f"In {label}, {Line(number, line)} opens a quote that it does not close. Correct it.")


def _without_blank_rows(table: pa.Table, line_numbers: NDArray[np.int_]) -> tuple[pa.Table, NDArray[np.int_]]:
    blank = np.ones(len(table), dtype=bool)
    for column in table.columns:
        blank &= np.asarray(pc.utf8_is_space(column).fill_null(True))
        if not blank.any():
            return table, line_numbers
    return table.filter(~blank), line_numbers[~blank]


def _advice(layout: Layout) -> str:
    if layout.header is None:
        return "No header was found, so the columns are numbered. Put their names on the first line."
    if layout.titles:
        return (
            f"The names come from {layout.header}, the last line of text above the numbers. "
            "If that holds units or a faulty event, delete it."
        )
    return ""
