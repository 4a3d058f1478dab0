"""What a card takes from RooWorkspaces, gathered into one HS3 document. Variables are shared by name."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from fitgraph.formats.hs3.index import EXTENSION_VERSION, HS3_VERSION, NO_REFERENCES, Index, Variable
from fitgraph.formats.hs3.scope import Scope
from fitgraph.likelihood.combine.parts import CardParameter, free

Content = dict[str, Any]
NAME_IN_FORMULA = re.compile(r"(?<![\w.])[A-Za-z_]\w*\b(?!\s*\(|::)")
_OBJECTS = ("distributions", "functions")


class Source:
    """One RooWorkspace. `names` has what its objects are called once they are imported."""

    def __init__(self, document: Content, label: str) -> None:
        self.index = index = Index(document, label)
        self.variables, self.names = index.variables(None), dict[str, str]()
        self.objects = {name: (key, each.content) for key in _OBJECTS for name, each in index.sections[key].items()}
        self.used = {other for name in self.objects for other in index.referred_to(name)}


class Imports:
    """`renamed` is from `nuisance edit rename`. The first workspace to bring a variable defines it."""

    def __init__(self, renamed: Mapping[str, str]) -> None:
        self._renamed = renamed
        self.sections: dict[str, dict[str, Content]] = {key: {} for key in (*_OBJECTS, "data")}
        self.variables: dict[str, Variable] = {}
        self.categories: dict[str, Any] = {}
        # Variables that are mere numbers.
        self.folded: dict[str, float] = {}
        self._ranges: dict[str, dict[str, Any]] = {}

    def add(self, section: str, name: str, content: Content) -> str:
        """Under a name that is free, which is returned."""
        name = self._free(name)
        self.sections[section][name] = {**content, "name": name}
        return name

    def add_class(self, section: str, name: str, kind: str, arguments: Content, members: Content) -> str:
        own = "fitgraph_roofit_dist" if section == "distributions" else "fitgraph_roofit_function"
        return self.add(section, name, {"type": own, "class": kind, "arguments": arguments, "members": members})

    def _free(self, name: str) -> str:
        while any(name in each for each in self.sections.values()):
            name += "_"
        return name

    def take(self, source: Source, name: str) -> str:
        """With all that it depends on."""
        behind = sorted(source.index.names_behind(name) - source.names.keys())
        for each in behind:
            if each in source.objects:
                source.names[each] = self.add(source.objects[each][0], each, {})
            elif each in source.variables:
                source.names[each] = own = self._renamed.get(each, each)
                self.variables.setdefault(own, source.variables[each])
        for each in (each for each in behind if each in source.objects):
            section, content = source.objects[each]
            changed = {
                key: own if key in NO_REFERENCES else _renamed(own, source.names) for key, own in content.items()
            }
            if "expression" in content:
                changed["expression"] = NAME_IN_FORMULA.sub(
                    lambda word: source.names.get(word[0], word[0]), content["expression"]
                )
            self.sections[section][source.names[each]] = changed | {"name": source.names[each]}
        self.categories = source.index.roofit.get("categories") | self.categories
        for key, own in source.index.roofit.get("ranges").items():
            self._ranges[key] = own | self._ranges.get(key, {})
        return source.names[name]

    def parameters(self, discrete: Iterable[str]) -> dict[str, CardParameter]:
        """Combine chooses among the states of only those categories that are called discrete."""
        observables = {axis["name"] for each in self.sections["data"].values() for axis in each["axes"]}
        held, found = self.categories.keys() - set(discrete), {}
        for name in (name for name in self.variables if name not in observables):
            start, low, high = (own := self.variables[name]).completed()
            found[name] = free(name, start, (low, high), own.is_constant or name in held)
        return found

    def scope(self, declared: Mapping[str, CardParameter], label: str) -> Scope:
        """The declared parameters take the place of the workspaces' own."""
        from fitgraph.formats.hs3.likelihoods import scope_of

        variables = self.variables | {
            name: Variable(each.inits[0], *each.bounds[0], each.fixed[0]) for name, each in declared.items()
        }
        point = [
            {"name": name, "value": each.completed()[0], "const": each.is_constant} for name, each in variables.items()
        ]
        axes = [
            {"name": name}
            | {
                key: end
                for key, end in (("min", each.low), ("max", each.high))
                if end is not None and math.isfinite(end)
            }
            for name, each in variables.items()
        ]
        own = {"categories": self.categories, "ranges": self._ranges}
        document = {
            "metadata": {"hs3_version": HS3_VERSION},
            **{key: list(each.values()) for key, each in self.sections.items()},
            "functions": [
                *self.sections["functions"].values(),
                *({"name": n, "type": "sum", "summands": [v]} for n, v in self.folded.items()),
            ],
            "domains": [{"name": "default_domain", "type": "product_domain", "axes": axes}],
            "parameter_points": [{"name": "default_values", "parameters": point}],
            "misc": {"fitgraph": {"version": EXTENSION_VERSION, "roofit": own}},
        }
        return scope_of(Index(document, label), None)


def _renamed(content: Any, names: Mapping[str, str]) -> Any:
    if isinstance(content, str):
        return names.get(content, content)
    if isinstance(content, list):
        return [_renamed(each, names) for each in content]
    if not isinstance(content, dict):
        return content
    # Only a conditional product has names as keys, each with a list of names.
    is_by_name = all(isinstance(each, list) for each in content.values()) and content.keys() <= names.keys()
    return {
        names[key] if is_by_name else key: each if key == "contents" else _renamed(each, names)
        for key, each in content.items()
    }
