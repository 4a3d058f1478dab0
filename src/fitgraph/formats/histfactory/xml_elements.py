"""XML elements that remember what has been read of them. Entities are never expanded, nor DTDs fetched."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from fitgraph.errors import InputError
from fitgraph.formats.histfactory.documents import MAX_DEPTH, too_deep
from fitgraph.formats.sources import check_xml_size


class Element:
    def __init__(self, tag: str, attributes: dict[str, str], label: str, line: int, parent: Element | None) -> None:
        self.tag, self._attributes, self._label, self._line, self._parent = tag, attributes, label, line, parent
        self.pieces: list[str] = []
        self.children: list[Element] = []
        self._is_read, self._unread = parent is None, dict(attributes)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def error(self, problem: object) -> InputError:
        return InputError(f"In {self._label} at line {self._line} ({self._lineage()}): {problem}")

    def _lineage(self) -> str:
        own = self.tag + (f" '{self._attributes['Name']}'" if "Name" in self._attributes else "")
        return f"{self._parent._lineage()}, {own}" if self._parent else own

    def take(self, *tags: str, most: int | None = None) -> list[Element]:
        found = [child for child in self.children if child.tag in tags][:most]
        for child in found:
            child._is_read = True
        return found

    def get(self, name: str, default: str | None = None) -> str:
        self._unread.pop(name, None)
        value = self._attributes.get(name, default)
        if value is None:
            raise self.error(f"The attribute {name} is missing.")
        return value

    def ignore(self, name: str) -> None:
        """Note that an attribute had no effect after all."""
        if name in self._attributes:
            self._unread[name] = self._attributes[name]

    def number(self, name: str) -> float:
        text = self.get(name)
        try:
            if not math.isnan(value := float(text)):
                return value
        except ValueError:
            pass
        raise self.error(f"{name} must be a number, not {text!r:.60}.")

    def flag(self, name: str, default: str | None = "False") -> bool:
        """pyhf takes every spelling but "True" for false."""
        text = self.get(name, default)
        if text.lower() != "false" and text != "True":
            self.ignore(name)
        return text == "True"

    def ignored(self) -> Iterator[str]:
        if not self._is_read:
            yield f"<{self.tag}>"
            return
        yield from (f'{name}="{value:.60}" of <{self.tag}>' for name, value in self._unread.items())
        for child in self.children:
            yield from child.ignored()


def parsed_xml(data: bytes, label: str) -> Element:
    check_xml_size(len(data), label)
    parser = expat.ParserCreate()
    roots: list[Element] = []
    stack: list[Element] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) == MAX_DEPTH:
            raise too_deep(label)
        element = Element(tag, attributes, label, parser.CurrentLineNumber, stack[-1] if stack else None)
        (stack[-1].children if stack else roots).append(element)
        stack.append(element)

    def refuse_entity(name: str, *_: Any) -> None:
        raise InputError(
            f"In {label} at line {parser.CurrentLineNumber}: entities such as {name!r:.60} are not expanded. "
            "Write its text in its place."
        )

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda text: stack[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(data, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"Cannot read {label} as XML: {error}.") from None
    return roots[0]
