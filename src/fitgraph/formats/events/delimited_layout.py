"""Work out from the top of a text file what separates its cells, and which line names its columns."""

import csv
import functools
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from fitgraph.errors import InputError
from fitgraph.formats.events.delimited_numbers import MARKS, NUMBER, evident_marks

#: Stands for any run of spaces and tabs.
SPACES = " "
#: Splits no line, and so gives a single column.
NO_SEPARATOR = "\x1f"
#: A line that starts with #, unless that begins a spreadsheet's error: #N/A, #DIV/0!, #NAME? or a cell of ####.
COMMENT = re.compile(r"^ *#(?!N/A|[A-Z/0]+[!?]|#+[,;\t|]).*", re.MULTILINE)

# In order of preference. Commas and spaces come late because they also occur inside cells.
_SEPARATORS = ("\t", ";", "|", ",", SPACES, NO_SEPARATOR)
_SAMPLE_LINES = 200
_FAILED_NUMBER = re.compile(r"[-+]?(nan|inf|infinity)$|#?n/a$|#[A-Z/0]+[!?]$", re.IGNORECASE)


class Line(NamedTuple):
    """A line of the file, counted from 1."""

    number: int
    text: str

    def __str__(self) -> str:
        shown = self.text if len(self.text) <= 60 else self.text[:57] + "..."
        return f"line {self.number} ({shown!r})"


@dataclass(frozen=True)
class Layout:
    """One way to read the file as a table."""

    separator: str
    width: int
    header: Line | None
    #: Where the events start.
    first_line: int
    #: The lines before the events that are neither the header, blank nor comments.
    titles: list[Line]
    #: The cells of the sampled events.
    rows: list[list[str]]
    #: The share of those cells that are numbers.
    numeric_share: float

    @property
    def names(self) -> list[str]:
        """The header's cells, of which there may be fewer than columns."""
        return _header_cells(self.header, self.separator) if self.header else []

    @functools.cached_property
    def usual_mark(self) -> str | None:
        """The decimal mark to assume for numbers that do not show it themselves."""
        marks = evident_marks(cell for row in self.rows for cell in row)
        if marks:
            return marks.pop() if len(marks) == 1 else None
        # Semicolons are the habit of countries where 1.234 is over a thousand.
        return None if self.separator == ";" else "."


def find_layout(text: str, label: str, decimal: str | None) -> Layout:
    """Try each separator on the top of `text`, and keep the one that gives the most convincing table."""
    lines, comments = _sample(text)
    if not lines:
        raise InputError(f"The file {label} is empty, apart from blank lines or comments. Copy or write it again.")
    number = re.compile("|".join(NUMBER[mark] for mark in decimal or MARKS))
    layouts = [layout for separator in _SEPARATORS if (layout := _try_separator(separator, lines, comments, number))]
    if not layouts:
        if len(lines) == 1:
            raise InputError(f"There are no events in {label}: it has only {lines[0]}. Copy or write it again.")
        marks = f" with the decimal mark {decimal!r}" if decimal else ""
        raise InputError(
            f"There are no events in {label}: no numbers{marks} were found in lines such as {lines[-1]}. "
            "Write plain numbers, separated by commas, semicolons, tabs or spaces."
        )

    # A separator that splits only a title into words and a year explains few lines.
    most_rows = max(len(layout.rows) for layout in layouts)
    layouts = [layout for layout in layouts if 2 * len(layout.rows) >= most_rows]
    best_merit = max(map(_merit, layouts))
    best, *equals = (layout for layout in layouts if _merit(layout) == best_merit)
    if best.separator == "," and equals and decimal == ",":
        best = equals[0]
    elif best.separator == "," and equals and decimal is None and best.header is None:
        example = next(line for line in lines if line.number >= best.first_line)
        raise InputError(
            f"The commas in {label} are ambiguous: in {example} they may mark decimals or separate columns. "
            "Add a header line, or give decimal=',' or decimal='.'."
        )
    if best.header is None and best.titles:
        raise InputError(
            f"In {label}, {best.titles[-1]} does not name the {best.width} columns that start at line "
            f"{best.first_line}. Give each column one name, and separate numbers with decimal commas by semicolons."
        )
    return best


def _merit(layout: Layout) -> tuple[bool, int, float]:
    return layout.header is not None, len(layout.rows), layout.numeric_share


def _sample(text: str) -> tuple[list[Line], list[Line]]:
    """The first lines that have content, and the comments among them."""
    comments: list[Line] = []
    lines: list[Line] = []
    for number, match in enumerate(re.finditer(r"^.*", text, re.MULTILINE), start=1):
        if COMMENT.match(match[0]):
            comments.append(Line(number, match[0]))
        elif not is_blank(match[0]):
            lines.append(Line(number, match[0]))
        if len(lines) == _SAMPLE_LINES:
            break
    return lines, comments


def is_blank(line: str) -> bool:
    """Whether a line is empty, or the bare separators that a spreadsheet writes for an empty row."""
    return re.fullmatch(r'[\s,;|"]*', line) is not None


def _try_separator(separator: str, lines: list[Line], comments: list[Line], number: re.Pattern[str]) -> Layout | None:
    def is_number(cell: str) -> bool:
        return bool(number.match(cell) or _FAILED_NUMBER.match(cell))

    split = {line: _cells(line.text, separator) for line in lines}
    numbers = {line: {column for column, cell in enumerate(split[line]) if is_number(cell)} for line in lines}
    widths = Counter(len(split[line]) for line in lines if numbers[line])
    if separator != NO_SEPARATOR:
        del widths[1]
    if not widths:
        return None
    [(width, _)] = widths.most_common(1)
    events = [line for line in lines if numbers[line] and len(split[line]) == width]

    # Details such as "Run,2011" above the table have numbers too, but not in all the usual columns.
    counts = Counter(column for line in events for column in numbers[line])
    usual = {column for column, count in counts.items() if 2 * count > len(events)}
    start = next((line for line in events if usual <= numbers[line]), events[0])

    # A separator at the end of each line adds a column that needs no name.
    [(filled_width, _)] = Counter(len(_without_empty_end(split[line])) for line in events).most_common(1)

    def is_header(line: Line) -> bool:
        cells = _header_cells(line, separator)
        if not filled_width <= len(cells) <= width:
            return False
        over_numbers = [cell for column, cell in enumerate(cells) if column in usual and cell]
        return 2 * sum(map(is_number, over_numbers)) < len(over_numbers)

    above = lines[: lines.index(start)]
    header = next(filter(is_header, reversed(above)), None)
    if header is None:
        # numpy.savetxt writes its header as a comment. Above a single column, a sentence is just a comment.
        comment = max((line for line in comments if line.number < start.number), default=None)
        if comment and is_header(comment) and (width > 1 or " " not in _header_cells(comment, separator)[0]):
            header = comment
    # Whatever follows the header is an event, so that a faulty first one is reported rather than skipped.
    first_line = header.number + 1 if header else events[0].number
    return Layout(
        separator=separator,
        width=width,
        header=header,
        first_line=first_line,
        titles=[line for line in above if line.number < first_line and line != header],
        rows=[split[line] for line in events if line.number >= first_line],
        numeric_share=counts.total() / (width * len(events)),
    )


def _cells(text: str, separator: str) -> list[str]:
    if separator == SPACES:
        text = " ".join(text.split())
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return [text]  # A wrong separator leaves a wide table's line as one cell, which is over csv's limit.


def _header_cells(line: Line, separator: str) -> list[str]:
    return _without_empty_end(_cells(line.text.lstrip(" #") if COMMENT.match(line.text) else line.text, separator))


def _without_empty_end(cells: list[str]) -> list[str]:
    return cells[: max((column + 1 for column, cell in enumerate(cells) if cell), default=0)]
