"""The objects in one key of a ROOT file.

Each is decoded when it is first looked at, and whatever has a byte count is jumped over until then. So pointers may
form cycles and lie at any depth, and a class that cannot be read does no harm unless it is needed.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.formats.root_io.layouts import BY_NAME, Layouts, Member, plain, template

_HAS_COUNT, _IS_CLASS, _NEW_CLASS, _MEMBER_WISE = 0x40000000, 0x80000000, 0xFFFFFFFF, 0x4000
_IS_REFERENCED = 1 << 4
# Of base classes and containers within one object. Pointers do not count.
_MAX_DEPTH = 40
_CODES = {"i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q", "f4": "f", "f8": "d"}
_NUMBERS = {kind: struct.Struct(">" + _CODES.get(dtype[-2:], "?")) for kind, dtype in BY_NAME.items()}
_WORD, _HEADER = struct.Struct(">I"), struct.Struct(">IH")
_SEQUENCES, _MAPS = (
    ("vector", "list", "deque", "set", "multiset", "unordered_set"),
    ("map", "unordered_map", "multimap"),
)
_CONTAINERS = frozenset([*_SEQUENCES, *_MAPS])
# These have many members, of which few are ever needed.
_BASE = "base class"
_LARGE_BASES = frozenset(["RooAbsArg", "RooAbsReal", "RooAbsPdf", "RooAbsRealLValue"])
_ARRAYS = {"TArrayD": "double", "TArrayF": "float", "TArrayI": "int", "TArrayL64": "long", "TArrayC": "char"}
_ARRAYS |= {"TArrayS": "short", "TArrayL": "long"}
_WITHOUT_COUNT = frozenset(["RooLinkedList", "TObject", "TRef", "TMatrixTSym<double>", *_ARRAYS])


class RootObject:
    """Its members by name, with those of its base classes. A collection has its contents as `items`."""

    __slots__ = ("_members", "_name", "_record", "_start", "kind")

    def __init__(self, record: Record, kind: str, start: int) -> None:
        self._record, self.kind, self._start = record, kind, start
        self._members: dict[str, Any] | None = None
        self._name: str | None = None

    def __repr__(self) -> str:
        return f"<{self.kind}>"

    def cursor(self) -> Cursor:
        return Cursor(self._record, self._start)

    def _decoded(self) -> dict[str, Any]:
        if (members := self._members) is None:
            self.cursor().fill(self.kind, members := {})
            self._members = members
        return members

    def _base_with(self, name: str) -> RootObject | None:
        base = self._decoded().get(_BASE)
        return base if base and name in self._record.layouts.member_names(base.kind) else None

    def __contains__(self, name: str) -> bool:
        return name in self._decoded() or name in (self._base_with(name) or ())

    def __getitem__(self, name: str) -> Any:
        if name not in (members := self._decoded()):
            if base := self._base_with(name):
                return base[name]
            raise InputError(f"This version of the class {self.kind:.100} has no member '{name}'.")
        if type(found := members[name]) is tuple:
            found = members[name] = Cursor(self._record, found[1]).whole(found[0])
        return found

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def is_a(self, kind: str) -> bool:
        return kind in self._record.layouts.ancestors(self.kind)

    @property
    def is_described(self) -> bool:
        return self.kind in self._record.layouts or self.kind in _OWN_LAYOUTS

    def own_members(self) -> list[str]:
        """Without those that all of RooFit's functions and densities have."""
        return [name for name in self._decoded() if name != _BASE]

    @property
    def name(self) -> str:
        """A TNamed's, even if the class is not described, since that base comes first."""
        if self._name is None:
            data, position = self._record.data, self._start
            while position < len(data) and data[position] & 0xC0 == 0x40:
                position += _HEADER.size
            cursor = Cursor(self._record, position)
            cursor.tobject()
            self._name = cursor.string()
        return self._name


class Record:
    """`key_length` is what references count before the data."""

    def __init__(self, data: bytes, key_length: int, kind: str, layouts: Layouts) -> None:
        self.data, self.origin, self.layouts = data, key_length + 2, layouts
        self.top = RootObject(self, kind, 0)
        self.objects: dict[int, RootObject] = {}
        self.steps: dict[tuple[str, int], list[Any]] = {}
        self.classes: dict[int, str] = {}
        # Counts that point into each other could otherwise make a small file decode for ever.
        self.allowance = 8 * len(data) + 1000


class Cursor:
    def __init__(self, record: Record, position: int) -> None:
        self.record, self.data, self.position, self._depth = record, record.data, position, 0

    def _take(self, size: int) -> int:
        start = self.position
        if size < 0 or start < 0 or start + size > len(self.data):
            raise InputError("A count or a reference in it is wrong, or it is cut short.")
        self.position = start + size
        self.record.allowance -= size + 1
        if self.record.allowance < 0:
            raise InputError("Its objects overlap.")
        return start

    def number(self, kind: str = "int") -> Any:
        layout = _NUMBERS[kind]
        return layout.unpack_from(self.data, self._take(layout.size))[0]

    def count(self) -> int:
        """Of things that each take at least a byte."""
        if not 0 <= (count := self.number()) <= len(self.data) - self.position:
            raise InputError("A count in it is wrong, or it is cut short.")
        return count  # type: ignore[no-any-return]

    def array(self, kind: str, count: int) -> Any:
        dtype = np.dtype(BY_NAME[kind])
        return np.frombuffer(self.data, dtype, count, self._take(count * dtype.itemsize)).astype(
            dtype.newbyteorder("=")
        )

    def bytes(self, size: int) -> bytes:
        return self.data[self._take(size) : self.position]

    def string(self) -> str:
        size = self.data[self._take(1)]
        return self.bytes(self.number() if size == 255 else size).decode(errors="replace")

    def has_count(self) -> bool:
        return self.position < len(self.data) and self.data[self.position] & 0xC0 == 0x40

    def header(self) -> tuple[int, int | None]:
        """The version, and where the object ends if it says so."""
        if not self.has_count():
            return self.number("unsigned short"), None
        count, version = _HEADER.unpack_from(self.data, start := self._take(6))
        if not self.position <= (end := start + 4 + count - _HAS_COUNT) <= len(self.data):
            raise InputError("A byte count in it is wrong, or it is cut short.")
        return version, end

    def jump(self) -> int:
        """Over something with a byte count. Returns where that starts."""
        start, (_, end) = self.position, self.header()
        if end is None:
            raise InputError("A byte count in it is missing.")
        self.position = end
        return start

    def tobject(self) -> None:
        start = self._take(10)
        if self.data[start + 9] & _IS_REFERENCED:
            self._take(2)

    def named(self) -> tuple[str, str]:
        """The name and title of a TNamed."""
        self.header()
        self.tobject()
        return self.string(), self.string()

    def pointer(self) -> RootObject | None:
        record, (word,) = self.record, _WORD.unpack_from(self.data, start := self._take(4))
        if word <= 1:
            return record.top if word else None
        if word & _HAS_COUNT:
            self.position = start
            self.jump()
        else:
            start = word - record.origin
        if (found := record.objects.get(start)) is None:
            found = record.objects[start] = Cursor(record, start)._new_object()
        return found

    def _new_object(self) -> RootObject:
        """The class may have been named within bytes that were jumped over, so it is looked up by position."""
        if not self.number("unsigned") & _HAS_COUNT or not (tag := self.number("unsigned")) & _IS_CLASS:
            raise InputError("A reference in it is wrong.")
        if tag in self.record.classes:
            return RootObject(self.record, self.record.classes[tag], self.position)
        named = self if tag == _NEW_CLASS else Cursor(self.record, tag - _IS_CLASS - self.record.origin + 4)
        name = named.bytes(self.data.find(b"\0", max(named.position, 0), named.position + 1000) - named.position)
        named._take(1)
        kind = plain(name.decode(errors="replace"))
        if tag != _NEW_CLASS:
            self.record.classes[tag] = kind
        return RootObject(self.record, kind, self.position)

    def fill(self, kind: str, members: dict[str, Any]) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise InputError(f"Its classes are nested over {_MAX_DEPTH} deep.")
        version, end = (0, None) if kind in _WITHOUT_COUNT or kind == "TBasket" else self.header()
        layouts, own = self.record.layouts, _OWN_LAYOUTS.get(kind) or _OWN_LAYOUTS.get(template(kind)[0])
        if not own and kind not in layouts and self._depth > 1 and end is not None:
            # A base class that is not described. Whoever needs one of its members will say so.
            self.position = end
        elif self.position != end and (not own or own(self, members, version) is NotImplemented):
            if version == 0 and not layouts.has(kind, 0):
                version = layouts.version_with(kind, self.number("unsigned"))
            self._members(kind, version, members)
        if end is not None and self.position != end:
            raise InputError(f"An object of the class {kind:.100}, version {version}, does not end where it says.")
        self._depth -= 1

    def _members(self, kind: str, version: int, members: dict[str, Any]) -> None:
        """Whatever has a byte count is kept as its type and its place."""
        data, record = self.data, self.record
        if (steps := record.steps.get((kind, version))) is None:
            steps = record.steps[kind, version] = _steps(record.layouts.members(kind, version))
        for member, numbers, is_counted in steps:
            start = self.position
            if numbers:
                members.update(zip(member, numbers.unpack_from(data, self._take(numbers.size)), strict=True))
            elif is_counted and start + 6 <= len(data) and data[start] & 0xC0 == 0x40:
                members[member.name] = member.kind, start
                self.position += 4 + _WORD.unpack_from(data, start)[0] - _HAS_COUNT
            else:
                self._member(member, members)

    def _member(self, member: Member, members: dict[str, Any]) -> None:
        name, kind, is_base, length = member
        if is_base and kind in _LARGE_BASES and self.has_count():
            members[_BASE] = RootObject(self.record, kind, self.jump())
        elif is_base and template(kind)[0] not in _CONTAINERS:
            self.fill(kind, members)
        elif length is None:
            members[name] = self.value(kind)
        elif isinstance(length, str):
            if not isinstance(count := members.get(length), int):
                raise InputError(f"The length of '{name}' is missing.")
            if kind in BY_NAME:
                members[name] = self.array(kind, count * bool(self.number("char")))
            else:
                self.header()
                members[name] = [self.value(kind) for _ in range(count)]
        else:
            members[name] = self.array(kind, length) if kind in BY_NAME else [self.value(kind) for _ in range(length)]

    def value(self, kind: str) -> Any:
        """As a member of a class."""
        if kind in _NUMBERS:
            return self.number(kind)
        if kind == "TString":
            return self.string()
        if kind.endswith("*"):
            return self.pointer()
        if kind == "string" or template(kind)[0] in _CONTAINERS:
            return self.whole(kind)
        found = RootObject(self.record, kind, self.position)
        if kind in _WITHOUT_COUNT or not self.has_count():
            found._members = {}
            self.fill(kind, found._members)
        else:
            self.jump()
        return found

    def whole(self, kind: str) -> Any:
        """Something with a byte count."""
        if kind == "string" or template(kind)[0] in _CONTAINERS:
            return self.container(kind)
        return RootObject(self.record, kind, self.jump())

    def container(self, kind: str) -> Any:
        """A string, a list, an array of numbers, or for a map a list of pairs. Objects may come as dicts."""
        (version, end), (name, arguments) = self.header(), template(kind)
        if version & _MEMBER_WISE:
            pair = arguments[:2] if name in _MAPS else template(arguments[0])[1] if arguments else ()
            if not self.number("short"):
                self._take(4)
            if (count := self.count()) and len(pair) != 2:
                found: Any = [{} for _ in range(count)]
                self._fill_columns(arguments[0] if arguments else kind, found)
            else:
                found = list(zip(*(self._column(each, count) for each in pair), strict=True)) if count else []
        else:
            found = self._element(kind)
        if self.position != end:
            raise InputError(f"A {kind:.100} does not end where it says.")
        return found

    def _fill_columns(self, kind: str, rows: list[dict[str, Any]], depth: int = 0) -> None:
        if depth > _MAX_DEPTH:
            raise InputError(f"Its classes are nested over {_MAX_DEPTH} deep.")
        for member in self.record.layouts.latest(kind):
            if member.is_base and member.kind != "TObject":
                self._fill_columns(member.kind, rows, depth + 1)
            else:
                for row in rows:
                    self._member(member, row)

    def _column(self, kind: str, count: int) -> list[Any]:
        if kind == "string" or template(kind)[0] in _CONTAINERS:
            self.header()
        return [self._element(kind) for _ in range(count)]

    def _element(self, kind: str) -> Any:
        """Within a container, strings and containers have no header. The length of a type's name bounds the depth."""
        name, arguments = template(kind)
        if kind == "string":
            return self.string()
        if name == "unique_ptr":
            return self.pointer()
        if name == "pair" and not kind.endswith("*"):
            return tuple(map(self._element, arguments))
        if name not in _CONTAINERS or kind.endswith("*") or not arguments:
            return self.value(kind)
        if name in _MAPS:
            return [tuple(map(self._element, arguments[:2])) for _ in range(self.count())]
        if arguments[0] in BY_NAME:
            return self.array(arguments[0], self.count())
        return [self._element(arguments[0]) for _ in range(self.count())]


def _steps(members: list[Member]) -> list[tuple[Any, struct.Struct | None, bool]]:
    """Each is the names of a run of numbers with their layout, or a member and whether it may have a byte count."""
    steps: list[tuple[Any, struct.Struct | None, bool]] = []
    for is_number, run in itertools.groupby(members, lambda each: each.kind in _NUMBERS and each.length is None):
        listed = list(run)
        if is_number:
            layout = struct.Struct(">" + "".join(_NUMBERS[each.kind].format[1] for each in listed))
            steps.append(([each.name for each in listed], layout, False))
            continue
        for each in listed:
            is_plain = each.length is None and not each.is_base and not each.kind.endswith("*")
            steps.append((each, None, is_plain and each.kind != "TString" and each.kind not in _WITHOUT_COUNT))
    return steps


def _list(cursor: Cursor, members: dict[str, Any], _: int) -> None:
    cursor.tobject()
    members["fName"] = cursor.string()
    # Each comes with an option for drawing it.
    members["items"] = [(cursor.pointer(), cursor.string())[0] for _ in range(cursor.count())]


def _object_array(cursor: Cursor, members: dict[str, Any], _: int) -> None:
    cursor.tobject()
    members["fName"], count, _ = cursor.string(), cursor.count(), cursor.number()
    members["items"] = [cursor.pointer() for _ in range(count)]


def _linked_list(cursor: Cursor, members: dict[str, Any], _: int) -> None:
    version = _known("RooLinkedList", cursor.header()[0], range(1, 4))
    cursor.tobject()
    members["items"] = [cursor.pointer() for _ in range(cursor.count())]
    members["_name"] = cursor.string() if version > 1 else ""


def _real_variable(cursor: Cursor, members: dict[str, Any], version: int) -> None:
    _known("RooRealVar", version, range(4, 11))
    members[_BASE] = RootObject(cursor.record, "RooAbsRealLValue", cursor.jump())
    members.update({name: cursor.number("double") for name in ("_error", "_asymErrLo", "_asymErrHi")})
    members.update(_binning=cursor.pointer(), _sharedProp=cursor.value("RooRealVarSharedProperties"))


def _category(cursor: Cursor, members: dict[str, Any], version: int) -> Any:
    if version != 2:
        return NotImplemented
    cursor.fill("RooAbsCategoryLValue", members)
    members["_sharedProp"] = cursor.value("RooCategorySharedProperties")
    return None


def _symmetric_matrix(cursor: Cursor, members: dict[str, Any], _: int) -> None:
    cursor.fill("TMatrixTBase<double>", members)
    size = max(members.get("fNrows", 0), 0)
    upper = cursor.array("double", size * (size + 1) // 2)
    members["matrix"] = matrix = np.zeros((size, size))
    matrix[np.triu_indices(size)] = matrix.T[np.triu_indices(size)] = upper


def _basket(cursor: Cursor, members: dict[str, Any], _: int) -> None:
    """One that lies within its tree."""
    cursor.number()
    is_large = cursor.number("short") > 1000
    cursor.bytes(8)
    key_length = cursor.number("short")
    cursor.bytes(2 + (16 if is_large else 8))
    for _ in range(3):
        cursor.string()
    cursor.number("short")
    *_, entries, last = cursor.array("int", 4).tolist()
    if (flag := cursor.number("char")) % 10 == 1 and entries:
        cursor.array("int", cursor.count())
    members.update(entries=entries, data=cursor.bytes(last)[key_length:] if flag == 1 or flag > 10 else b"")


def _known(kind: str, version: int, versions: range) -> int:
    if version not in versions:
        raise InputError(f"It has version {version} of {kind}, and fitgraph reads {versions[0]} to {versions[-1]}.")
    return version


def _array_of(kind: str) -> Callable[[Cursor, dict[str, Any], int], None]:
    return lambda cursor, members, _: members.update(array=cursor.array(kind, cursor.count()))


# The classes that write themselves, whatever the file says of them.
_OWN_LAYOUTS: dict[str, Callable[[Cursor, dict[str, Any], int], Any]] = {
    "TObject": lambda cursor, *_: cursor.tobject(),
    "TRef": lambda cursor, *_: (cursor.tobject(), cursor.number("short")),
    "TList": _list,
    "THashList": _list,
    "TObjArray": _object_array,
    "TBasket": _basket,
    "TMatrixTSym<double>": _symmetric_matrix,
    "RooLinkedList": _linked_list,
    "RooTemplateProxy": lambda cursor, members, _: cursor.fill("RooArgProxy", members),
    "RooRealVar": _real_variable,
    "RooCategory": _category,
    **{name: _array_of(kind) for name, kind in _ARRAYS.items()},
}
