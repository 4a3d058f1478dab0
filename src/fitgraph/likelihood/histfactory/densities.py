"""The channels of a workspace that are densities, and the constraints that came with them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import Parameter


class Terms(NamedTuple):
    """By name. The `additional` constraints count beside those that templates put on the same parameters."""

    channels: dict[str, Loss]
    constraints: dict[str, Loss]
    additional: frozenset[str]

    def parameters(self) -> dict[str, Parameter]:
        return {p.name: p for term in (*self.channels.values(), *self.constraints.values()) for p in term.parameters}


class Source(Protocol):
    """A density cannot change its parameters, so it is built again from its file."""

    @property
    def terms(self) -> Terms: ...

    def with_parameters(self, replacements: Mapping[str, Parameter]) -> Terms: ...


@dataclass(frozen=True)
class Densities:
    """What a workspace keeps of a source. The mappings lead from the source's names to the workspace's."""

    source: Source
    channels: Mapping[str, str]
    constraints: tuple[str, ...]
    names: Mapping[str, str]

    @staticmethod
    def of(source: Source) -> Densities:
        terms = source.terms
        channels, names = ({name: name for name in each} for each in (terms.channels, terms.parameters()))
        return Densities(source, channels, tuple(terms.constraints), names)

    def _kept(self, terms: Terms) -> Terms:
        channels = {new: terms.channels[old] for old, new in self.channels.items()}
        return Terms(channels, {name: terms.constraints[name] for name in self.constraints}, terms.additional)

    def parameters(self) -> dict[str, Parameter]:
        """As the source defines them, under the workspace's names."""
        own = self._kept(self.source.terms).parameters().values()
        return {self.names[p.name]: Parameter(self.names[p.name], p.start, p.lower, p.upper, p.fixed) for p in own}

    def used_by(self, term: Loss) -> set[str]:
        """The workspace's names for the parameters of one of the source's terms."""
        return {self.names[name] for name in term.names}

    def terms(self, defined: Mapping[str, Parameter]) -> Terms:
        """With the `defined` parameters in place of the source's own."""
        now, original = {**self.parameters(), **defined}, self.source.terms.parameters()
        changed = {old: now[new] for old, new in self.names.items() if new in now}
        is_same = all(parameter.node is original[old].node for old, parameter in changed.items())
        return self._kept(self.source.terms if is_same else self.source.with_parameters(changed))
