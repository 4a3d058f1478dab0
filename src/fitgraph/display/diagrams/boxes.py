"""What a diagram shows, before anything has a position."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from fitgraph.display.text.columns import shortened

MAX_BOXES = 300
_LONGEST_LINE = 48

Scope = tuple[str, ...]

# The fill and the outline of each kind of box.
COLOURS = {
    "operation": ("#ffffff", "#66707a"),
    "input": ("#dcecf8", "#0072b2"),
    "data": ("#f0f1f2", "#8a939b"),
    "function": ("#d9f0e3", "#00805c"),
    "result": ("#fdebc8", "#b87a00"),
    "feedback": ("#fbe0d0", "#d55e00"),
}


class Box(NamedTuple):
    """The first line is the title, and `kind` is a key of `COLOURS`."""

    lines: tuple[str, ...]
    kind: str
    scope: Scope = ()


class Arrow(NamedTuple):
    """Between boxes, by number. `port` is the line of the target that it points at."""

    source: int
    target: int
    port: int | None = None


@dataclass
class Diagram:
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)

    def add(self, kind: str, *lines: str, scope: Scope = ()) -> int:
        self.boxes.append(Box(tuple(map(shown, lines)), kind, scope))
        return len(self.boxes) - 1


def shown(name: str) -> str:
    return shortened(name, _LONGEST_LINE)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: list[str], most: int) -> list[str]:
    return names if len(names) <= most else [*names[: most - 1], f"and {len(names) - most + 1:,} more"]


def enclosing(scope: Scope) -> list[Scope]:
    """The scopes from the outermost to this one."""
    return [scope[:depth] for depth in range(1, len(scope) + 1)]
