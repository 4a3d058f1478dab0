"""Names made fit to show, and rows of text in aligned columns."""

from collections.abc import Iterable, Sequence

# One very long name should not push every other row's numbers off the screen.
_WIDEST_COLUMN = 48


def printable(name: str) -> str:
    """A line break or an escape code in a name would break a table."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in name)


def shortened(name: str, most: int) -> str:
    """On one line. A long one loses its middle, since names differ most at their ends."""
    text, half = printable(name), most // 2
    return text if len(text) <= most else f"{text[: half - 1]}…{text[-half:]}"


def aligned(rows: Iterable[Sequence[str]], sides: str) -> str:
    """`sides` has "<" or ">" for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in cells
    )
