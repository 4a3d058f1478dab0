"""The list of TStreamerInfo, in which a file describes its classes."""

from __future__ import annotations

import functools

from fitgraph.formats.root_io.layouts import Element, Layouts, Streamer, plain
from fitgraph.formats.root_io.records import Cursor, Record, RootObject

_UNSIGNED_CHAR, _BOOL = 11, 18


def layouts_in(data: bytes, key_length: int) -> Layouts:
    record, found = Record(data, key_length, "TList", Layouts({})), dict[str, dict[int, Streamer]]()
    for each in record.top["items"]:
        if each and each.kind == "TStreamerInfo":
            (cursor := each.cursor()).header()
            (name, _), checksum, version = cursor.named(), cursor.number("unsigned"), cursor.number()
            found.setdefault(plain(name), {})[version] = Streamer(
                checksum, functools.partial(_elements, cursor.pointer())
            )
    return Layouts(found)


def _elements(listed: RootObject | None) -> list[Element]:
    return [_element(each) for each in listed["items"] if each] if listed else []


def _element(found: RootObject) -> Element:
    cursor: Cursor = found.cursor()
    for _ in range(1 + (found.kind == "TStreamerSTLstring")):
        cursor.header()
    (version, end), (name, _) = cursor.header(), cursor.named()
    code, _, length, _ = cursor.array("int", 4).tolist()
    cursor.array("int", cursor.count() if version == 1 else 5)
    kind, counter = cursor.string(), ""
    if found.kind in ("TStreamerBasicPointer", "TStreamerLoop"):
        cursor.position = (end or cursor.position) + 4
        counter = cursor.string()
    # Old files store a bool as a byte.
    return Element(
        name, _BOOL if code == _UNSIGNED_CHAR and kind in ("bool", "Bool_t") else code, kind, length, counter
    )
