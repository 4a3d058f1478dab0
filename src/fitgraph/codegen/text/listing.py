"""What the printers of source share: the functions to print, their names, and how expressions nest."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.node import TABLE, Graph, Node, constant, table, toposort
from fitgraph.graph.rewrite import bypassing, strip_markers, substitute, without_blocked

LANGUAGES = ("python", "c", "llvm", "cuda")
_LONGEST_INLINE = 60


@dataclass(frozen=True)
class Listing:
    """One function. `names` has the user's names for inputs and other nodes, and `results` those for the outputs."""

    name: str
    graph: Graph
    names: Mapping[Node, str]
    results: Sequence[str]
    # For Python: the text around the results, with {} for each.
    shape_of_result: str = field(default="")


def check_language(language: str) -> None:
    if language not in LANGUAGES:
        raise InputError(f"There is no language {language!r}. The choices are {', '.join(map(repr, LANGUAGES))}.")


def without_marks(outputs: Sequence[Node]) -> list[Node]:
    """With no effects or derivative models, and with the operations that only LLVM has written out."""
    marks = [
        ops.after,
        ops.assign,
        ops.given_power,
        ops.given_erfc,
        ops.given_wave_real,
        ops.given_wave_imag,
        *ops.faddeeva_marks(),
    ]
    return bypassing(without_blocked(strip_markers(outputs)), marks)


def plain(graph: Graph) -> Graph:
    """Without marks, and with each captured number or length in its place."""
    outputs = without_marks(graph.outputs)
    tables = [node for node in toposort(outputs) if node.op is TABLE]
    fixed = {node: table(node.attr.array) if node.shape else constant(node.attr.array) for node in tables}
    return Graph(graph.inputs, tuple(substitute(outputs, fixed)))


def as_comment(text: str) -> str:
    """Text that cannot end a comment, in any of the languages."""
    return re.sub(r"[^\w\s.,;:()\[\]=<>+'-]|[^ \S]", "_", text)


class Names:
    """Distinct identifiers, as near to the wanted names as the language allows."""

    def __init__(self, reserved: Container[str]) -> None:
        self._reserved, self._taken, self._count = reserved, set[str](), 0

    def like(self, wanted: str) -> str:
        spelt = (c if c.isascii() else unicodedata.name(c, "_").split()[-1].lower() for c in wanted)
        stem = re.sub(r"\W+", "_", "".join(spelt), flags=re.ASCII).strip("_") or "f"
        name = stem = stem if stem[0].isalpha() else f"x{stem}"
        number = 1
        while name in self._taken or name in self._reserved:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name

    def fresh(self, stem: str = "t") -> str:
        self._count += 1
        return self.like(f"{stem}{self._count}")


class Text(NamedTuple):
    """An expression, and how tightly its outermost operator binds."""

    code: str
    binding: int = 9

    def within(self, binding: int) -> str:
        return self.code if self.binding >= binding else f"({self.code})"


def infix(symbol: str, binding: int, a: Text, b: Text) -> Text:
    # Floating-point sums and products are not associative, so brackets on the right stay.
    return Text(f"{a.within(binding + (binding < 5))} {symbol} {b.within(binding + 1)}", binding)


def operators(logical_and: str, logical_or: str, logical_xor: str) -> dict[str, tuple[str, int]]:
    """Comparisons and logic get one level, so that each is bracketed inside another."""
    return {
        "add": ("+", 5),
        "subtract": ("-", 5),
        "multiply": ("*", 6),
        "divide": ("/", 6),
        "less": ("<", 2),
        "less_equal": ("<=", 2),
        "equal": ("==", 2),
        "not_equal": ("!=", 2),
        "logical_and": (logical_and, 2),
        "logical_or": (logical_or, 2),
        "logical_xor": (logical_xor, 2),
    }


def uses(nodes: Sequence[Node], outputs: Sequence[Node] = ()) -> Counter[Node]:
    return Counter([*outputs, *(arg for node in nodes for arg in node.args)])


def stays_inline(text: Text, count: int) -> bool:
    return (count <= 1 and len(text.code) <= _LONGEST_INLINE) or text.code.isidentifier()
