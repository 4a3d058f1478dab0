"""A parser for the formulas of TFormula and RooFormula. The text is never run as code."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitgraph.errors import InputError
from fitgraph.graph.node import constant
from fitgraph.model.formula.functions import CONSTANTS, FUNCTIONS, OPERATORS
from fitgraph.model.variables import unknown_name
from fitgraph.tracing.array import Array

MAX_CHARACTERS = 100_000
MAX_LEVELS = 100

_TOKEN = re.compile(
    r"""(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<place>@\d{1,9}|x\[\d{1,9}\])
      | (?P<name>[A-Za-z_]\w*(?:::[A-Za-z_]\w*)*)
      | (?P<sign>\*\*|&&|\|\||[<>=!]=|[-+*/%^<>!?:(),])
      | (?P<space>\s+)
      | (?P<other>.)""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_BINDING = {"||": 1, "&&": 2, "==": 3, "!=": 3, "<": 4, "<=": 4, ">": 4, ">=": 4}
_BINDING |= {"+": 5, "-": 5, "*": 6, "/": 6, "%": 6, "^": 8}
_UNARY = 7


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class Step(NamedTuple):
    """A number, a name, or an operator or function of the values before it."""

    kind: str
    what: Any
    operands: int = 0


@dataclass(frozen=True)
class Expression:
    """A formula in postfix order, so that a long one needs no recursion."""

    text: str
    steps: tuple[Step, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The free names in order of first use. Both `@0` and `x[0]` are named '@0'."""
        return tuple(name for name in self.mentioned if name not in CONSTANTS)

    @property
    def mentioned(self) -> tuple[str, ...]:
        """Also the constants such as `e`, which a value of that name overrides."""
        return tuple(dict.fromkeys(step.what for step in self.steps if step.kind == "name"))

    def evaluate(self, values: Mapping[str, Array | float]) -> Array:
        result = self.compute(values)
        return result if isinstance(result, Array) else Array(constant(float(result)))

    def compute(self, values: Mapping[str, Any]) -> Any:
        """As `evaluate`, but plain numbers and arrays give a plain result."""
        for name in self.names:
            if name not in values:
                raise InputError(f"In the formula {_quoted(self.text)}: {unknown_name(name, values, 'variable')}")
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for kind, what, count in self.steps:
                if kind == "number":
                    stack.append(np.float64(what))
                elif kind == "name":
                    value = values[what] if what in values else CONSTANTS[what]
                    stack.append(np.float64(value) if isinstance(value, int | float) else value)
                else:
                    operands = [stack.pop() for _ in range(count)][::-1]
                    stack.append((OPERATORS[what] if kind == "operator" else FUNCTIONS[what].compute)(*operands))
        return stack[0]


def parse_formula(text: str, *, truncates: bool = False) -> Expression:
    """If it `truncates`, a division of integers is C++'s. Otherwise that is taken for a mistake."""
    if not isinstance(text, str):
        raise InputError(f"A formula must be a string, not {text!r}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The formula {_quoted(text)} is longer than {MAX_CHARACTERS} characters.")
    parser = _Parser(text, truncates)
    parser.conditional(0)
    parser.expect("", "an operator")
    return Expression(text, tuple(parser.steps))


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def _gives_integer(function: str, whole: list[bool]) -> bool:
    """In C++, given which of its arguments are integers."""
    if function == "sign":
        return whole[0]
    return function in ("int", "nint") or (function in ("abs", "min", "max") and all(whole))


class _Parser:
    def __init__(self, text: str, truncates: bool) -> None:
        self.text, self._truncates = text, truncates
        self.steps: list[Step] = []
        # For each value that the steps leave, whether C++ would take it for an integer.
        self._whole: list[bool] = []
        found = [_Token(str(each.lastgroup), each[0], each.start()) for each in _TOKEN.finditer(text)]
        self._ahead = [_Token("end", "", len(text))]
        self._ahead += [each._replace(text="^") if each.text == "**" else each for each in found[::-1]]
        self._ahead = [each for each in self._ahead if each.kind != "space"]

    def conditional(self, level: int) -> None:
        self._binary(0, level)
        if self._accept("?"):
            self.conditional(level + 1)
            self.expect(":")
            self.conditional(level + 1)
            self._add(Step("operator", "?:", 3), all(self._whole[-2:]))

    def expect(self, text: str, described: str = "") -> None:
        if not self._accept(text):
            raise self._unexpected(self._ahead[-1], described or f"'{text}'")

    def _binary(self, weakest: int, level: int) -> None:
        """Operands joined by operators that bind more tightly than `weakest`."""
        self._operand(level)
        while _BINDING.get(self._ahead[-1].text, 0) > weakest:
            sign = (token := self._ahead.pop()).text
            # Powers group from the right.
            self._binary(_UNARY if sign == "^" else _BINDING[sign], level + 1)
            whole = all(self._whole[-2:])
            if sign == "/" and whole and not self._truncates:
                raise self._error(token, "ROOT would round this division of integers down. Write 1./2 for a half")
            self._add(Step("operator", sign, 2), _BINDING[sign] < _BINDING["+"] or (whole and sign != "^"))
            if sign == "/" and whole:
                self._add(Step("function", "trunc", 1), is_whole=True)

    def _operand(self, level: int) -> None:
        token = self._ahead.pop()
        if level > MAX_LEVELS:
            raise self._error(token, f"it is nested more than {MAX_LEVELS} deep")
        if token.kind == "number":
            self._add(Step("number", float(token.text)), token.text.isdigit())
        elif token.kind == "place":
            self._add(Step("name", f"@{int(token.text.strip('@x[]'))}"))
        elif token.kind == "name" and self._accept("("):
            self._call(token, level)
        elif token.kind == "name" and "::" not in token.text:
            self._add(Step("name", token.text))
        elif token.text in ("-", "+", "!"):
            self._binary(_UNARY, level + 1)
            self._add(Step("operator", f"unary {token.text}", 1), token.text == "!" or self._whole[-1])
        elif token.text == "(":
            self.conditional(level + 1)
            self.expect(")")
        else:
            raise self._unexpected(token, "a number, a name or '('")

    def _call(self, token: _Token, level: int) -> None:
        name = re.sub(r"^(TMath|ROOT::Math|std)::", "", token.text).lower()
        # Without its prefix, gaus(0) is TFormula's short form for a shape with numbered parameters.
        if name not in FUNCTIONS or token.text in ("gaus", "landau", "breitwigner"):
            raise self._error(token, f"there is no function '{token.text}'")
        count = 0
        while not self._accept(")"):
            if count:
                self.expect(",", "',' or ')'")
            self.conditional(level + 1)
            count += 1
        _, fewest, most = FUNCTIONS[name]
        if not fewest <= count <= most:
            takes = f"{most} argument{'s' * (most != 1)}" if fewest == most else f"{fewest} to {most} arguments"
            raise self._error(token, f"'{token.text}' takes {takes}, not {count}")
        self._add(Step("function", name, count), _gives_integer(name, self._whole[len(self._whole) - count :]))

    def _add(self, step: Step, is_whole: bool = False) -> None:
        self.steps.append(step)
        self._whole[len(self._whole) - step.operands :] = [is_whole]

    def _accept(self, text: str) -> bool:
        if found := self._ahead[-1].text == text:
            self._ahead.pop()
        return found

    def _unexpected(self, token: _Token, expected: str) -> InputError:
        return self._error(token, f"expected {expected}, found {repr(token.text) if token.text else 'the end'}")

    def _error(self, token: _Token, problem: str) -> InputError:
        return InputError(f"Cannot read the formula {_quoted(self.text)} at character {token.start + 1}: {problem}.")
