"""Names and the titles of ROOT's axes, as text for matplotlib."""

from __future__ import annotations

import re

from matplotlib import rcParams
from matplotlib.mathtext import MathTextParser

from fitgraph.display.text.columns import shortened
from fitgraph.errors import InputError

_LONGEST_NAME = 52
_SYMBOLS = (
    "alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega ell pm mp times cdot "
    "rightarrow leftarrow to geq leq approx sim circ infty sum perp bar hat tilde vec sqrt frac"
)
_COMMANDS = {name: rf"\{name} " for name in _SYMBOLS.split()} | {"it": r"\mathit", "bf": r"\mathbf", "slash": ""}
# ROOT needs no space after a command, as in "#DeltaR".
_COMMAND = re.compile("#(" + "|".join(sorted(_COMMANDS, key=len, reverse=True)) + ")")
_UNIT = re.compile(r"(?:\[([^\[\],]*[^\W\d][^\[\],]*)\]|\s\(([^(),]*\b(?:[kMGT]?eV|m?rad|[cmnp][ms])\b[^(),]*)\))\s*$")


def literal(name: str) -> str:
    """A name, which matplotlib is to draw as it is written rather than as a formula."""
    return shortened(name, _LONGEST_NAME).replace("$", r"\$")


def from_title(title: str) -> str:
    """An axis title from a file, in ROOT's markup or with `$...$`. What cannot be typeset is drawn as written."""
    if "$" in title:
        return title if _can_typeset(title) else literal(title)
    # A space inside braces belongs to its word.
    return re.sub(r"(?:\{[^{}]*\}|\S)+", _word, title)


def unit_in(title: str) -> str:
    """Such as "GeV", from "m [GeV]" or "m (GeV)"."""
    found = _UNIT.search(title)
    return from_title(found[1] or found[2]) if found else ""


def check_label(text: object, what: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"{what} must be text, not {text!r:.60}.")
    # With an odd number of dollar signs, matplotlib typesets nothing.
    if (
        (count := len(re.findall(r"(?<!\\)\$", text)))
        and not count % 2
        and not rcParams["text.usetex"]
        and not _can_typeset(text)
    ):
        raise InputError(f"{what} has mathematics that matplotlib cannot typeset: {text!r:.200}.")


def _word(match: re.Match[str]) -> str:
    if not re.search(r"#|[_^]\{", word := match[0]):
        return word
    formula = re.sub(r"_(?!\{)|%| ", lambda each: "\\" + each[0], word)
    formula = rf"$\mathrm{{{_COMMAND.sub(lambda each: _COMMANDS[each[1]], formula)}}}$"
    return formula if "#" not in formula and _can_typeset(formula) else word


def _can_typeset(text: str) -> bool:
    try:
        MathTextParser("path").parse(text)
    except ValueError:
        return False
    return True
