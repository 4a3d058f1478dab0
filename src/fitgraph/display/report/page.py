"""Puts the sections of a report on a page."""

from __future__ import annotations

import base64
import hashlib
import os
import warnings
from collections.abc import Callable
from html import escape
from importlib import resources
from pathlib import Path
from typing import Any

from fitgraph import files
from fitgraph._version import __version__
from fitgraph.display.report import markup, sections
from fitgraph.display.text.tables import verdict
from fitgraph.errors import FitgraphError, FitgraphWarning, InputError
from fitgraph.inference.fit.result import Result

FORMAT, VERSION = "fitgraph.report", 1

# The page is whole without it.
_SEARCH = """
for (const box of document.querySelectorAll("input[type=search]")) {
  box.hidden = false;
  box.addEventListener("input", () => {
    for (const row of box.nextElementSibling.querySelectorAll("tbody tr"))
      row.hidden = !row.textContent.toLowerCase().includes(box.value.toLowerCase());
  });
}
"""


class Page(str):
    """HTML that shows in a notebook, and does not fill a terminal."""

    def __repr__(self) -> str:
        return f"<HTML report of {len(self):,} characters>"

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self)}" style="width:100%;height:45em;border:0"></iframe>'


def check_path(path: Any) -> None:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is an HTML page, so its name must end in .html, which '{path}' does not.")


def report_page(result: Result, path: str | os.PathLike[str] | None, title: str, poi: Any) -> Page:
    if path is not None:
        check_path(path)
    name = None if poi is None else result.names[result._problem.index(poi)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitgraphWarning)  # The page itself says what they would.
        page = Page(_document(str(title), _body(result, str(title), name)))
    if path is not None:
        files.write(path, page.encode())
    return page


def _body(result: Result, title: str, poi: str | None) -> str:
    contents = {
        "Data and model": _or_why_not(lambda: sections.data_and_model(result)),
        "Parameters": sections.parameters(result),
        "Yields": _or_why_not(lambda: sections.yields(result)),
        "Pulls": _or_why_not(lambda: sections.pulls(result)),
        "Impacts": _or_why_not(lambda: sections.ranking(result, poi)),
        "Correlations": _or_why_not(lambda: sections.correlations(result)),
    }
    shown = [(heading.split()[0].lower(), heading, content) for heading, content in contents.items() if content]
    facts = (f"<div><dt>{markup.text(a)}</dt><dd>{markup.text(b)}</dd></div>" for a, b in sections.facts(result, poi))
    links = (f'<a href="#{key}">{heading}</a>' for key, heading, _ in shown)
    parts = [
        f"<h1>{markup.breakable(title)}</h1>",
        markup.paragraph(verdict(result), "verdict valid" if result.valid else "verdict invalid"),
        sections.warnings_of(result),
        f"<dl>{''.join(facts)}</dl>",
        f"<nav>{''.join(links)}</nav>",
        *(f'<section id="{key}"><h2>{heading}</h2>\n{content}</section>' for key, heading, content in shown),
        f"<footer>Made by fitgraph {__version__}</footer>",
    ]
    return "\n".join(parts)


def _or_why_not(section: Callable[[], str]) -> str:
    """A report is needed most when a fit has gone wrong, so one section must not cost the others."""
    try:
        return section()
    except FitgraphError as error:
        return markup.paragraph(f"Not shown. {error}")


def _document(title: str, body: str) -> str:
    digest = base64.b64encode(hashlib.sha256(_SEARCH.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    style = resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="format" content="{FORMAT}">
<meta name="format-version" content="{VERSION}">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{markup.text(title)}</title>
<style>
{style}</style>
</head>
<body>
{body}
<script>{_SEARCH}</script>
</body>
</html>
"""
