"""A result as a table, in plain text and in HTML."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitgraph.display.text.columns import aligned, printable
from fitgraph.display.text.rounding import rounded
from fitgraph.optimize.bounded import MAX_DENSE

if TYPE_CHECKING:
    from fitgraph.inference.fit.propagation import Estimate
    from fitgraph.inference.fit.summary import Summary

_STRONG_CORRELATION = 0.7
_MAX_CORRELATIONS = 8
_MAX_MINIMA = 5
_MAX_ESTIMATES = 8
# A longer table scrolls in a notebook, and in a terminal is followed by the summary that has scrolled away.
_LONG_TABLE = 30


class _Row(NamedTuple):
    name: str
    value: str
    error: str
    note: str


_HEADER = _Row("parameter", "value", "error", "")


def as_text(result: Summary) -> str:
    """The verdict, the parameters, their strong correlations and any other minima, as aligned plain text."""
    summary = [f"{verdict(result)}: {_figures(result)}", *_events(result)]
    summary += [f"Problem: {problem}" for problem in result.problems]
    summary += [f"Note: {note}" for note in result.notes]
    rows = [_HEADER, *parameter_rows(result)]
    blocks = [summary, [aligned(rows, "<>><")]]
    blocks += [[heading, *(f"  {line}" for line in lines)] for heading, lines in _remarks(result)]
    if len(rows) > _LONG_TABLE:
        blocks.append(summary)
    return "\n\n".join("\n".join(block) for block in blocks)


def as_html(result: Summary) -> str:
    """The same as `as_text`, for a notebook."""
    colour = "#2e8540" if result.valid else "#d62728"
    summary = [f'<strong style="color:{colour}">{verdict(result)}</strong>: {_figures(result)}', *_events(result)]
    parts = [f"<p>{'<br>'.join(summary)}</p>", _html_list([*result.problems, *result.notes])]
    body = "".join(_html_row(row, "td") for row in parameter_rows(result))
    table = f"<table><thead>{_html_row(_HEADER, 'th')}</thead><tbody>{body}</tbody></table>"
    scrolls = len(result.names) >= _LONG_TABLE
    parts.append(f'<div style="max-height:32em;overflow:auto">{table}</div>' if scrolls else table)
    parts += [f"<p>{heading}</p>{_html_list(lines)}" for heading, lines in _remarks(result)]
    # These classes keep MathJax from typesetting what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def estimate_text(estimate: Estimate) -> str:
    pairs = list(zip(np.ravel(estimate.value).tolist(), np.ravel(estimate.error).tolist(), strict=True))
    texts = [" ± ".join(rounded(*pair)) for pair in pairs[:_MAX_ESTIMATES]]
    texts += [f"and {len(pairs) - len(texts):,} more"] * (len(pairs) > len(texts))
    return (f"[{', '.join(texts)}]" if np.ndim(estimate.value) else texts[0]) + " (blind)" * estimate.blind


def verdict(result: Summary) -> str:
    return "Valid fit" if result.valid else "INVALID fit"


def _figures(result: Summary) -> str:
    return f"fval {result.fval:.10g}, edm {result.edm:.2g}, minimizer {result.minimizer}"


def _events(result: Summary) -> list[str]:
    if not result.events:
        return []
    outside = f", {result.events_outside:,} left out as outside the range" if result.events_outside else ""
    return [f"Events: {result.events:,} used{outside}"]


def parameter_rows(result: Summary) -> list[_Row]:
    fixed, rows = set(result.fixed), []
    marks = {"blind": set(result.blind), "fixed": fixed, "at bound": set(result.at_bound)}
    for name, value in result.values.items():
        numbers = (f"{value:.10g}", "") if name in fixed else rounded(value, result.errors[name])
        rows.append(_Row(printable(name), *numbers, ", ".join(mark for mark, names in marks.items() if name in names)))
    return rows


def strong_correlations(result: Summary) -> list[str]:
    """The strongest pairs, strongest first."""
    if len(result.values) > MAX_DENSE:
        return []
    matrix, names = np.triu(np.nan_to_num(result.correlation), 1), [printable(name) for name in result.names]
    pairs = np.argwhere(abs(matrix) >= _STRONG_CORRELATION)
    strongest = pairs[np.argsort(-abs(matrix[tuple(pairs.T)]), kind="stable")[:_MAX_CORRELATIONS]]
    lines = [f"{matrix[i, j]:+.3f}  {names[i]}, {names[j]}" for i, j in strongest]
    if len(pairs) > len(strongest):
        lines.append(f"and {len(pairs) - len(strongest):,} more beyond {_STRONG_CORRELATION}")
    return lines


def other_minima(result: Summary) -> list[str]:
    """How far above the lowest each lies, and the parameter that differs most, in units of its error."""
    lines, others = [], result.minima[1:]
    for fval, values in others[:_MAX_MINIMA]:
        moves = {
            name: abs(values[name] - value) / (result.errors[name] or np.inf) for name, value in result.values.items()
        }
        name = max(moves, key=lambda name: np.nan_to_num(moves[name]))
        lines.append(f"fval {fval:.10g} ({fval - result.fval:+.3g}), with {printable(name)} = {values[name]:.4g}")
    if len(others) > len(lines):
        lines.append(f"and {len(others) - len(lines):,} more")
    return lines


def _remarks(result: Summary) -> list[tuple[str, list[str]]]:
    lists = [("Strong correlations:", strong_correlations(result)), ("Other minima:", other_minima(result))]
    return [(heading, lines) for heading, lines in lists if lines]


def _html_row(row: _Row, tag: str) -> str:
    cells = zip(row, ("left", "right", "right", "left"), strict=True)
    return (
        "<tr>" + "".join(f'<{tag} style="text-align:{side}">{escape(text)}</{tag}>' for text, side in cells) + "</tr>"
    )


def _html_list(items: list[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>" if items else ""
