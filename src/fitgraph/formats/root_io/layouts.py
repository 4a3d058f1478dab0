"""How each class of a file lies in its bytes, from the file's own TStreamerInfo."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from fitgraph.errors import InputError

# NumPy's types, by ROOT's codes and by C++'s names. Double32_t without a range is stored as a float.
BY_CODE = {1: "i1", 2: ">i2", 3: ">i4", 4: ">i8", 5: ">f4", 6: ">i4", 8: ">f8", 9: ">f4", 11: "u1", 12: ">u2"}
BY_CODE |= {13: ">u4", 14: ">u8", 15: ">u4", 16: ">i8", 17: ">u8", 18: "?"}
_NAMES = {
    1: "char,Char_t",
    2: "short,Short_t",
    3: "int,Int_t",
    4: "long,Long_t,long long,Long64_t",
    5: "float,Float_t",
    8: "double,Double_t",
    11: "unsigned char,UChar_t",
    12: "unsigned short,UShort_t",
    13: "unsigned int,UInt_t,unsigned",
    14: "unsigned long,ULong_t,unsigned long long,ULong64_t,size_t",
    18: "bool,Bool_t",
}
BY_NAME = {name: BY_CODE[code] for code, names in _NAMES.items() for name in names.split(",")}
# A class of one template is named with either spelling.
_ALIASES = {"Double_t": "double", "Float_t": "float", "Int_t": "int", "Bool_t": "bool"}
_POINTERS = (64, 69, 70)
_FIXED, _COUNTED, _LOOP = 20, 40, 501
# Classes that write themselves may bring no description.
_BASES = {
    "RooRealVar": ["RooAbsRealLValue"],
    "RooCategory": ["RooAbsCategoryLValue"],
    "RooTemplateProxy": ["RooArgProxy"],
}
_MAX_BASES, _MAX_TYPE_LENGTH = 200, 300


class Member(NamedTuple):
    """`kind` is a C++ type. `length` is a number, or the name of the member that holds it, or None for one value."""

    name: str
    kind: str
    is_base: bool = False
    length: int | str | None = None


class Element(NamedTuple):
    """A member as the file describes it. `counter` names the member that holds its length."""

    name: str
    code: int
    kind: str
    length: int
    counter: str


class Streamer(NamedTuple):
    """One version of a class. Most are never needed, so its elements are decoded on demand."""

    checksum: int
    elements: Callable[[], list[Element]]


class Layouts:
    def __init__(self, streamers: Mapping[str, Mapping[int, Streamer]]) -> None:
        self._streamers = streamers
        self._members: dict[tuple[str, int], list[Member]] = {}
        self._names: dict[str, frozenset[str]] = {}
        self._ancestors: dict[str, frozenset[str]] = {}

    def __contains__(self, kind: str) -> bool:
        return kind in self._streamers

    def members(self, kind: str, version: int) -> list[Member]:
        if (kind, version) not in self._members:
            if version not in self._streamers.get(kind, ()):
                raise InputError(f"The file does not describe version {version} of the class {kind:.100}.")
            self._members[kind, version] = list(map(_member, self._streamers[kind][version].elements()))
        return self._members[kind, version]

    def has(self, kind: str, version: int) -> bool:
        return version in self._streamers.get(kind, ())

    def latest(self, kind: str) -> list[Member]:
        return self.members(kind, max(self._streamers.get(kind, [0])))

    def version_with(self, kind: str, checksum: int) -> int:
        """A class that has no version of its own is known by a checksum."""
        known = self._streamers.get(kind, {})
        return next((version for version, each in known.items() if each.checksum == checksum), 0)

    def member_names(self, kind: str) -> frozenset[str]:
        """In any version, and with those of its base classes."""
        if kind not in self._names:
            versions = ((each, version) for each in self.ancestors(kind) for version in self._streamers.get(each, ()))
            self._names[kind] = frozenset(member.name for each in versions for member in self.members(*each))
        return self._names[kind]

    def ancestors(self, kind: str) -> frozenset[str]:
        """With the class itself."""
        if kind not in self._ancestors:
            found = [kind]
            for each in found:
                members = (m for version in self._streamers.get(each, ()) for m in self.members(each, version))
                bases = [*_BASES.get(template(each)[0], []), *(m.kind for m in members if m.is_base)]
                found += [base for base in dict.fromkeys(bases) if base not in found]
                if len(found) > _MAX_BASES:
                    raise InputError(f"The class {kind:.100} has over {_MAX_BASES} base classes.")
            self._ancestors[kind] = frozenset(found)
        return self._ancestors[kind]


def _member(element: Element) -> Member:
    name, code, kind = element[:3]
    if kind == "BASE":
        return Member(name, plain(name), is_base=True)
    if code == _LOOP:
        return Member(name, plain(kind).removesuffix("*"), length=element.counter)
    length = element.length or None
    if 0 < code < _COUNTED + _FIXED and code % _FIXED in BY_CODE:
        own = next(each for each, dtype in BY_NAME.items() if dtype == BY_CODE[code % _FIXED])
        return Member(name, own, length=element.counter if code > _COUNTED else length)
    # A smart pointer has no star in its name, and a pointer that is never null is written as the object itself.
    kind = plain(kind).removesuffix("*")
    return Member(name, f"{kind}*" if code in _POINTERS or code - _FIXED in _POINTERS else kind, length=length)


def plain(kind: str) -> str:
    if len(kind) > _MAX_TYPE_LENGTH:
        raise InputError(f"The name of the type {kind:.60}... is too long.")
    kind = re.sub(r"std::|const | (?=[>*])|(?<=,) ", "", kind).strip()
    return re.sub(r"\w+_t\b", lambda word: _ALIASES.get(word[0], word[0]), kind)


@functools.lru_cache(maxsize=1024)
def template(kind: str) -> tuple[str, tuple[str, ...]]:
    """Its name and its arguments."""
    name, _, rest = kind.partition("<")
    arguments, depth = [""], 0
    for letter in rest[:-1]:
        depth += (letter == "<") - (letter == ">")
        if letter == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += letter
    return name, tuple(arguments) if rest else ()
