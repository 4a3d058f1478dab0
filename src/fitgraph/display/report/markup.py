"""Pieces of HTML. Each takes plain text, and escapes it."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib.figure import Figure

from fitgraph.display.text.columns import printable

_LONG_TABLE = 25
_DOTS_PER_INCH = 144
_SHOWN_PER_INCH = 90


def text(words: str) -> str:
    return escape(printable(words))


def breakable(words: str) -> str:
    """A long name on a narrow screen breaks best after an underscore."""
    return text(words).replace("_", "_<wbr>")


def paragraph(words: str, kind: str = "aside") -> str:
    return f'<p class="{kind}">{text(words)}</p>'


def bullets(lines: Iterable[str], kind: str = "") -> str:
    items = "".join(f"<li>{text(line)}</li>" for line in lines)
    return items and f'<ul class="{kind}">{items}</ul>'


def table(header: Sequence[str], rows: Sequence[Sequence[str]], sides: str) -> str:
    """`sides` has "<" or ">" for each column. A long table scrolls, and can be searched."""

    def row(cells: Sequence[str], tag: str) -> str:
        openings = (f"<{tag}>" if side == "<" else f'<{tag} class="number">' for side in sides)
        contents = map(breakable, cells)
        return f"<tr>{''.join(f'{a}{b}</{tag}>' for a, b in zip(openings, contents, strict=True))}</tr>"

    body = "\n".join(row(cells, "td") for cells in rows)
    whole = f"<table><thead>{row(header, 'th')}</thead><tbody>{body}</tbody></table>"
    if len(rows) <= _LONG_TABLE:
        return f'<div class="scrolls">{whole}</div>'
    search = f'<input type="search" placeholder="Search {len(rows):,} rows" aria-label="Search the table" hidden>'
    return f'{search}<div class="scrolls long" tabindex="0">{whole}</div>'


def image(figure: Figure, description: str) -> str:
    """As pixels, whose size does not grow with the number of points drawn."""
    data, inches = io.BytesIO(), figure.get_figwidth()
    figure.savefig(data, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    source = f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"
    return f'<figure><img alt="{text(description)}" width="{inches * _SHOWN_PER_INCH:.0f}" src="{source}"></figure>'


def folded(summary: str, content: str, *, is_open: bool) -> str:
    return f"<details{' open' * is_open}><summary>{text(summary)}</summary>{content}</details>"
