"""Pruning, renaming and joining the parts of workspaces."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fitgraph.errors import InputError
from fitgraph.graph.rewrite import substitute
from fitgraph.likelihood.histfactory.channels import Channel
from fitgraph.likelihood.histfactory.measurement import Measurement
from fitgraph.likelihood.histfactory.modifiers import Factor, Modifier
from fitgraph.model.variables import Parameter, unknown_name, variables_in
from fitgraph.tracing.array import Array

Parts = tuple[list[Channel], list[Measurement]]


class Names(NamedTuple):
    channels: Any
    samples: Any
    modifiers: Any
    measurements: Any


def _modifiers(channels: Sequence[Channel]) -> list[Modifier]:
    return [modifier for channel in channels for sample in channel.samples for modifier in sample.modifiers]


def _among(wanted: Iterable[str], present: Iterable[str], kind: str) -> set[str]:
    """The wanted names, each of which must be present: a misspelt one would silently change nothing."""
    names, known = {wanted} if isinstance(wanted, str) else set(wanted), dict.fromkeys(present)
    for name in sorted(names - known.keys()):
        raise unknown_name(name, known, kind)
    return names


def _checked(channels: Sequence[Channel], measurements: Sequence[Measurement], names: Names) -> Names:
    samples = [sample for channel in channels for sample in channel.samples]
    parts: list[Sequence[Any]] = [channels, samples, _modifiers(channels), measurements]
    asked = zip(names, parts, ("channel", "sample", "modifier", "measurement"), strict=True)
    return Names(*(_among(wanted, (each.name for each in part), kind) for wanted, part, kind in asked))


def pruned(
    channels: Sequence[Channel], measurements: Sequence[Measurement], names: Names, types: Iterable[str]
) -> Parts:
    names, kinds = (
        _checked(channels, measurements, names),
        _among(types, (m.kind for m in _modifiers(channels)), "type"),
    )
    kept = []
    for channel in channels:
        samples = [
            replace(
                sample, modifiers=[m for m in sample.modifiers if m.name not in names.modifiers and m.kind not in kinds]
            )
            for sample in channel.samples
            if sample.name not in names.samples
        ]
        if channel.name not in names.channels:
            kept.append(replace(channel, samples=samples))
    if len(names.measurements) == len(measurements):
        raise InputError("A workspace must keep a measurement, which holds its parameters' settings.")
    return kept, [
        replace(each, settings=[setting for setting in each.settings if setting.name not in names.modifiers])
        for each in measurements
        if each.name not in names.measurements
    ]


def renamed(channels: Sequence[Channel], measurements: Sequence[Measurement], names: Names) -> Parts:
    _checked(channels, measurements, names)

    def named(part: Any, new: Any, **changes: Any) -> Any:
        return replace(part, name=new.get(part.name, part.name), **changes) if changes or part.name in new else part

    def modifier(each: Any) -> Any:
        if isinstance(each, Factor):
            return named(each, names.modifiers, expression=_with_names(each.expression, names.modifiers))
        return named(each, names.modifiers)

    def samples(channel: Channel) -> list[Any]:
        return [named(s, names.samples, modifiers=list(map(modifier, s.modifiers))) for s in channel.samples]

    def measurement(each: Measurement) -> Any:
        settings = list(dict.fromkeys(named(setting, names.modifiers) for setting in each.settings))
        return named(each, names.measurements, poi=names.modifiers.get(each.poi, each.poi), settings=settings)

    return [named(c, names.channels, samples=samples(c)) for c in channels], list(map(measurement, measurements))


def _with_names(expression: Array, new: Any) -> Array:
    """A parameter that has a modifier's name, or that of one of its bins, must stay that modifier's."""
    nodes = {}
    for old in variables_in(Parameter, [expression.node]):
        stem = old.name if old.name in new else old.name.rpartition("[")[0]
        if stem in new:
            name = new[stem] + old.name.removeprefix(stem)
            nodes[old.node] = Parameter(name, old.start, old.lower, old.upper, old.fixed).node
    return Array(substitute([expression.node], nodes)[0])


def joined_channels(first: Sequence[Channel], second: Sequence[Channel], merge: bool) -> list[Channel]:
    channels = {channel.name: channel for channel in first}
    for channel in second:
        if (known := channels.get(channel.name)) is not None:
            if not merge:
                raise InputError(f"Both workspaces have a channel '{channel.name}'. Rename one, or merge them.")
            if known.observed != channel.observed:
                raise InputError(f"The channel '{channel.name}' has different observed data in the two workspaces.")
            channel = replace(known, samples=list(dict.fromkeys([*known.samples, *channel.samples])))
        channels[channel.name] = channel
    return list(channels.values())


def joined_measurements(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Those of one name become one, if they do not contradict each other."""
    joined: dict[str, Measurement] = {}
    for each in measurements:
        known = joined.setdefault(each.name, each)
        if known.poi and each.poi and known.poi != each.poi:
            raise InputError(f"The parameters of interest differ: '{known.poi}' and '{each.poi}'. Rename one.")
        settings = {setting.name: setting for setting in known.settings}
        for setting in each.settings:
            if (other := settings.setdefault(setting.name, setting)) != setting:
                raise InputError(f"The workspaces have different settings for '{setting.name}': {other} and {setting}.")
        joined[each.name] = Measurement(each.name, known.poi or each.poi, list(settings.values()))
    return list(joined.values())
