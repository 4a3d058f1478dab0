"""`Contents`: all that a workspace holds, whichever format it came from."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fitgraph.errors import InputError
from fitgraph.likelihood.combine.parts import BinErrors, CardParameter, Formula, Process
from fitgraph.likelihood.histfactory.channels import Channel, refuse_repeats
from fitgraph.likelihood.histfactory.densities import Densities
from fitgraph.likelihood.histfactory.interpolation import COMBINE, checked_codes
from fitgraph.likelihood.histfactory.measurement import Measurement
from fitgraph.likelihood.histfactory.modifiers import BinFactors, Factor, Modifier
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet, parameter_sets
from fitgraph.model.variables import Parameter, variables_in


def modifiers_in(channels: Iterable[Channel]) -> list[Modifier]:
    return [modifier for channel in channels for sample in channel.samples for modifier in sample.modifiers]


def stem_of(name: str) -> str:
    """The modifier's name in that of one of its bins."""
    return name.rpartition("[")[0] or name


@dataclass(frozen=True)
class Contents:
    # Those of templates, masked or not.
    channels: Sequence[Channel]
    # The interpolation of each of them, by name.
    codes: Mapping[str, Mapping[str, str]]
    measurements: Sequence[Measurement]
    chosen: str
    densities: Sequence[Densities] = ()
    # Parameters that are stated, as in a datacard. They take the place of what modifiers and densities imply.
    declared: Mapping[str, CardParameter] = field(default_factory=dict)
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    masked: frozenset[str] = frozenset()
    # Whether it is saved as pyhf JSON even where that loses something.
    is_pyhf: bool = False

    def __post_init__(self) -> None:
        if not self.channel_names and not any(each.constraints for each in self.densities):
            raise InputError("The workspace has no channels.")
        refuse_repeats((f"the channel '{name}'" for name in self.channel_names), "The workspace")
        if self.masked and self.masked.issuperset(self.channel_names):
            raise InputError("Every channel of the workspace is masked.")

    @property
    def channel_names(self) -> list[str]:
        return [*(c.name for c in self.channels), *(name for each in self.densities for name in each.channels.values())]

    @property
    def measurement(self) -> Measurement:
        return next(each for each in self.measurements if each.name == self.chosen)

    @property
    def unmasked(self) -> tuple[Channel, ...]:
        return tuple(channel for channel in self.channels if channel.name not in self.masked)

    @property
    def interpolation(self) -> dict[str, str]:
        found = {kind: {codes[kind] for codes in self.codes.values()} or {c} for kind, c in checked_codes(None).items()}
        return {kind: codes.pop() if len(codes) == 1 else "mixed" for kind, codes in found.items()}

    @property
    def is_histfactory(self) -> bool:
        """Whether channels, measurements and one interpolation say it all."""
        is_uniform = not {"mixed", *COMBINE.values()} & {*self.interpolation.values()}
        return is_uniform and not (self.densities or self.declared or self.groups or self.masked)

    @functools.cached_property
    def sets(self) -> dict[str, ParameterSet]:
        """The parameters of all templates, and those that are declared."""
        own = sorted((c for c in self.channels if self.codes[c.name] != COMBINE), key=lambda channel: channel.name)
        for channel in own:
            if any(isinstance(sample, Process) for sample in channel.samples):
                raise InputError(
                    f"The channel '{channel.name}' lacks its datacard's parameters. Use prune or fg.merge."
                )
        implied = parameter_sets(own, self.measurement.settings, self.declared)
        return {**{each.name: each for each in implied}, **self.declared}

    def other_parameters(self) -> dict[str, Parameter]:
        """Those that only expressions and densities define."""
        nodes = [each.expression.node for each in modifiers_in(self.channels) if isinstance(each, Factor)]
        found = [*variables_in(Parameter, nodes), *(p for each in self.densities for p in each.parameters().values())]
        return {p.name: p for p in found if not self.sets.keys() & {p.name, stem_of(p.name)}}

    def used_by(self, channels: Iterable[Channel]) -> set[str]:
        """The names of the parameters and formulas that these templates depend on."""
        names: set[str] = set()
        for modifier in modifiers_in(channels):
            if isinstance(modifier, BinErrors):
                names.update(modifier.shared.values(), modifier.own.values())
            elif isinstance(modifier, BinFactors):
                names.update(filter(None, modifier.parameters))
            elif isinstance(modifier, Factor):
                own = [each.name for each in variables_in(Parameter, [modifier.expression.node])]
                names.update(own, map(stem_of, own))
            else:
                names.add(modifier.name)
        for name, formula in sorted(self.formulas.items(), key=lambda item: -item[1].depth):
            if name in names:
                names.update(formula.arguments.values())
        return names

    def used_by_densities(self, *, masked: bool) -> set[str]:
        """The same for the channels of densities, with or without those that are masked."""
        names: set[str] = set()
        for each in self.densities:
            for old, new in each.channels.items():
                if masked or new not in self.masked:
                    names |= each.used_by(each.source.terms.channels[old])
        return names | set(map(stem_of, names))

    def fitted_sets(self) -> list[ParameterSet]:
        """Without those that only masked channels use, which would leave a fit undetermined."""
        if not self.masked and not self.declared:
            return list(self.sets.values())
        used = self.used_by(self.unmasked) | {name for name, each in self.declared.items() if each.standalone}
        others = self.used_by_densities(masked=True)
        others.update(name for each in self.densities for c in each.constraints for name in _of_constraint(each, c))
        return [each for name, each in self.sets.items() if name in used or (each.constraint and name in others)]

    def fitted_groups(self) -> dict[str, tuple[str, ...]]:
        if not self.groups:
            return {}
        names = {each.name for each in self.fitted_sets()} | self.used_by_densities(masked=False)
        return {group: tuple(name for name in members if name in names) for group, members in self.groups.items()}


def _of_constraint(densities: Densities, name: str) -> set[str]:
    return densities.used_by(densities.source.terms.constraints[name])
