"""A result as a LaTeX table."""

from __future__ import annotations

import re
import unicodedata
from typing import TYPE_CHECKING

from fitgraph.display.text.tables import parameter_rows

if TYPE_CHECKING:
    from fitgraph.inference.fit.summary import Summary

_ESCAPES = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    # The default font encoding has a straight double quote only in its typewriter face.
    '"': r"\texttt{\char34}",
    # After the \\ of the row before, these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}
# pdfLaTeX stops at a Greek letter in text. The capitals that it has no command for look like Latin ones.
_GREEK = {
    letter: rf"$\{name.title() if letter.isupper() else name}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
}


def as_latex(result: Summary) -> str:
    lines = [r"\begin{tabular}{lr@{}ll}", r"\hline", r"Parameter & \multicolumn{2}{c}{Value} & \\", r"\hline"]
    for name, value, error, note in parameter_rows(result):
        lines.append(rf"{_text(name)} & {' & '.join(_numbers(value, error))} & {note} \\")
    lines.append(r"\hline")
    if not result.valid:
        lines.append(r"\multicolumn{4}{l}{\textbf{Invalid fit}} \\")
    return "\n".join([*lines, r"\end{tabular}"])


def _text(name: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_ESCAPES.get(letter) or _GREEK.get(letter, letter) for letter in name))


def _numbers(value: str, error: str) -> tuple[str, str]:
    """Two cells, which meet at the ±."""
    (digits, _, power), (error_digits, _, error_power) = value.partition("e"), error.partition("e")
    if power and power == error_power:
        return f"$({digits}$", rf"${{}}\pm {error_digits}) \times 10^{{{int(power)}}}$"
    return f"${_number(value)}$", rf"${{}}\pm {_number(error)}$" if error else ""


def _number(text: str) -> str:
    digits, _, power = text.partition("e")
    digits = digits.replace("nan", r"\mathrm{NaN}").replace("inf", r"\infty")
    return rf"{digits} \times 10^{{{int(power)}}}" if power else digits
