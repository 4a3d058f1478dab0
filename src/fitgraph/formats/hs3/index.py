"""`Index`: a file's objects by name, and what it says of each variable."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from fitgraph.errors import InputError
from fitgraph.formats.hs3.entries import Entry
from fitgraph.model.variables import unknown_name

HS3_VERSION, EXTENSION_VERSION = "0.2", 1
# The type of an object of a RooWorkspace that could not be translated.
UNREADABLE = "fitgraph_unreadable"
SECTIONS = ("distributions", "functions", "data", "likelihoods", "analyses", "domains", "parameter_points")

NO_REFERENCES = frozenset(
    ["name", "type", "class", "members", "problem", "expression", "labels", "index_cat", "fitgraph_names"]
)


def is_hs3(document: Any) -> bool:
    if not isinstance(document, dict) or "channels" in document:
        return False
    metadata = document.get("metadata")
    return "distributions" in document or (isinstance(metadata, dict) and "hs3_version" in metadata)


@dataclass(frozen=True)
class Variable:
    """None where the file does not say."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    is_constant: bool = False

    def completed(
        self, start: float | None = None, low: float = -math.inf, high: float = math.inf
    ) -> tuple[float, ...]:
        """The start and the bounds, given their defaults."""
        if self.low is not None or self.high is not None:
            low, high = -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
        if start is None:
            start = (low + high) / 2 if math.isfinite(low + high) else 0.0
        start = min(max(start, low), high) if self.value is None else self.value
        return (start, min(low, start), max(high, start)) if self.is_constant else (start, low, high)


class Index:
    def __init__(self, document: Any, label: str) -> None:
        self.root = root = Entry(document, "", label)
        _check_version(root.child("metadata"))
        self.extension = root.child("misc", {}).child("fitgraph", {})
        if self.extension.content and (version := self.extension.get("version")) != EXTENSION_VERSION:
            raise self.extension.error(
                f"The extension has the version {version!r:.60}, and this fitgraph reads up to {EXTENSION_VERSION}."
            )
        # What a RooWorkspace held beyond the standard. With it, the likelihood is made as `createNLL` makes it.
        self.roofit, self.is_roofit = self.extension.child("roofit", {}), "roofit" in self.extension
        self._references: dict[str, list[str]] = {}
        self.sections = {key: _by_name(root.children(key, [])) for key in SECTIONS}
        _by_name([*self.sections["distributions"].values(), *self.sections["functions"].values()])
        root.finish()

    def find(self, section: str, name: Any, user: Entry | None = None) -> Entry:
        """Afresh, since an entry notes what was read of it."""
        if (
            section == "distributions"
            and isinstance(name, str)
            and name not in self.sections[section]
            and name in self.combined(section)
        ):
            raise (user or self.root).error(f"The simultaneous density '{name}' cannot be a part of another.")
        if not isinstance(name, str) or name not in self.sections[section]:
            kind = {"data": "dataset", "analyses": "analysis"}.get(section, section[:-1].replace("_", " "))
            raise (user or self.root).error(str(unknown_name(name, self.sections[section], kind)))
        if (found := self.sections[section][name]).content.get("type") == UNREADABLE:
            raise found.error(
                f"This {found.content.get('class')!s:.100} cannot be read. {found.content.get('problem')!s:.300}"
            )
        return Entry(found.content, found.place, found.label)

    def own_name(self, name: str) -> str:
        """That of a variable before it was made one that ROOT accepts."""
        return self.extension.child("names", {}).text(name, name)

    def variables(self, analysis: Entry | None) -> dict[str, Variable]:
        """The default domain and point, with those of the analysis laid over them."""
        domains, points = (
            self._default("domains", "default_domain"),
            self._default("parameter_points", "default_values"),
        )
        if analysis is not None:
            named = [analysis.text("domain")] if "domain" in analysis else analysis.texts("domains", [])
            domains += [self.find("domains", name, analysis) for name in named]
            points += [self.find("parameter_points", analysis.text(k), analysis) for k in ("init",) if k in analysis]
        found: dict[str, Variable] = {}
        for item in (item for point in points for item in point.children("parameters")):
            found[item.name] = _bounded(Variable(item.number("value"), is_constant=item.flag("const")), item)
        for domain in domains:
            if domain.type != "product_domain":
                raise domain.error(f"The type {domain.type!r:.60} is not supported.")
            for axis in domain.children("axes", []):
                found[axis.name] = _bounded(found.get(axis.name, Variable()), axis)
        return found

    def _default(self, section: str, name: str) -> list[Entry]:
        listed = self.sections[section]
        return [listed[name]] if name in listed else list(listed.values())[:1]

    def combined(self, section: str) -> Entry:
        """ROOT's notes of which "distributions" or "datasets" are the categories of one."""
        return self.root.child("misc", {}).child("ROOT_internal", {}).child(f"combined_{section}", {})

    def named_range(self, name: Any, user: Entry) -> dict[str, tuple[float, float]]:
        """By variable."""
        listed = self.roofit.child("ranges", {})
        if isinstance(name, str) and name in self.sections["domains"] and not self.is_roofit:
            axes = self.sections["domains"][name].children("axes", [])
            return {axis.name: (axis.number("min", -math.inf), axis.number("max", math.inf)) for axis in axes}
        if not isinstance(name, str) or name not in listed:
            raise user.error(str(unknown_name(name, listed.content, "range")))
        own, found = listed.child(name), {}
        for key in own.content:
            low, high = (*own.get(key, list), None, None)[:2]
            found[key] = -math.inf if low is None else low, math.inf if high is None else high
        return found

    def referred_to(self, name: str) -> list[str]:
        if name not in self._references:
            entry = self.sections["distributions"].get(name) or self.sections["functions"].get(name)
            content = entry.content if entry else self.combined("distributions").content.get(name, {})
            texts = strings_in({key: each for key, each in content.items() if key not in NO_REFERENCES})
            named = re.findall(r"[A-Za-z_]\w*", str(content["expression"])) if "expression" in content else []
            self._references[name] = [*texts, *named]
        return self._references[name]

    def names_behind(self, name: str) -> set[str]:
        """Its own, and those of all that it depends on, with perhaps a few words that name nothing."""
        found, waiting = {name}, [name]
        while waiting:
            new = set(self.referred_to(waiting.pop())) - found
            found |= new
            waiting += new
        return found

    def unused_distributions(self) -> list[str]:
        """Those to which no other refers."""
        listed = [*self.sections["distributions"], *(self.combined("distributions").content if self.is_roofit else ())]
        used = {text for name in listed for text in self.referred_to(name) if text != name}
        return [name for name in listed if name not in used]


def strings_in(content: Any) -> Iterator[str]:
    waiting = [content]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, dict):
            # Long lists of numbers are not worth a look.
            waiting += [each for key, each in item.items() if key not in ("contents", "edges", "entries")]
        elif isinstance(item, list):
            waiting += item


def _bounded(variable: Variable, entry: Entry) -> Variable:
    ends = {"low": "min", "high": "max"}
    given: Any = {field: entry.number(key) for field, key in ends.items() if entry.content.get(key) is not None}
    return replace(variable, **given)


def _by_name(entries: Iterable[Entry]) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for entry in entries:
        # ROOT lists an object again for each of its users at times.
        if (first := found.setdefault(entry.name, entry)).content != entry.content:
            raise entry.error(f"The name is also that of {first.place}.")
    return found


def _check_version(metadata: Entry) -> None:
    version = str(metadata.get("hs3_version"))
    if not (parts := re.match(r"v?(\d{1,9})\.(\d{1,9})", version)):
        raise metadata.error(f"{version!r:.60} is not a version of HS3.")
    if tuple(map(int, parts.groups())) > tuple(map(int, HS3_VERSION.split("."))):
        raise InputError(
            f"The HS3 version of {metadata.label} is {version:.60}, and this fitgraph reads up to {HS3_VERSION}."
        )
