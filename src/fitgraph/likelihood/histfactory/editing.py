"""Pruning, renaming and masking the contents of a workspace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.graph.rewrite import substitute
from fitgraph.likelihood.combine.parts import BinErrors, CardParameter, Sideband, bin_parameter
from fitgraph.likelihood.histfactory.channels import Channel, Sample
from fitgraph.likelihood.histfactory.contents import Contents, modifiers_in, stem_of
from fitgraph.likelihood.histfactory.densities import Densities
from fitgraph.likelihood.histfactory.measurement import Measurement, Setting
from fitgraph.likelihood.histfactory.modifiers import BinFactors, Factor, StatError
from fitgraph.likelihood.histfactory.sharing import Definition, agreed, declaration_of, interpolated_in
from fitgraph.model.variables import Parameter, unknown_name, variables_in
from fitgraph.tracing.array import Array


class Names(NamedTuple):
    channels: Any
    samples: Any
    modifiers: Any
    measurements: Any


def _among(wanted: Iterable[str], present: Iterable[str], kind: str) -> set[str]:
    """The wanted names, each of which must be present: a misspelt one would silently change nothing."""
    names, known = {wanted} if isinstance(wanted, str) else set(wanted), dict.fromkeys(present)
    if (name := first_of(sorted(names - known.keys()))) is not None:
        raise unknown_name(name, known, kind)
    return names


def _checked(contents: Contents, names: Names, parameters: Iterable[str]) -> Names:
    present = (
        contents.channel_names,
        [sample.name for channel in contents.channels for sample in channel.samples],
        [*(each.name for each in modifiers_in(contents.channels)), *parameters],
        [each.name for each in contents.measurements],
    )
    return Names(*map(_among, names, present, ("channel", "sample", "modifier", "measurement")))


def masked(contents: Contents, channels: Iterable[str]) -> Contents:
    return replace(contents, masked=frozenset(_among(channels, contents.channel_names, "channel")), is_pyhf=False)


def pruned(contents: Contents, names: Names, types: Iterable[str]) -> Contents:
    names = _checked(contents, names, (name for name, each in contents.declared.items() if each.standalone))
    kinds = _among(types, (each.kind for each in modifiers_in(contents.channels)), "type")

    def sample(old: Sample) -> Sample:
        new = replace(
            old, modifiers=[m for m in old.modifiers if m.name not in names.modifiers and m.kind not in kinds]
        )
        for gone in (m for m in old.modifiers if isinstance(m, Sideband) and m not in new.modifiers):
            # The contents are for one event in the control region.
            new = _scaled(new, contents.declared[gone.name].auxdata[0])
        return new

    channels = [
        replace(channel, samples=[sample(each) for each in channel.samples if each.name not in names.samples])
        for channel in contents.channels
        if channel.name not in names.channels
    ]
    measurements = [
        replace(each, settings=[setting for setting in each.settings if setting.name not in names.modifiers])
        for each in contents.measurements
        if each.name not in names.measurements
    ]
    if not measurements:
        raise InputError("A workspace must keep a measurement, which holds its parameters' settings.")
    smaller = replace(
        contents,
        channels=channels,
        codes={channel.name: contents.codes[channel.name] for channel in channels},
        measurements=measurements,
        chosen=measurements[0].name if contents.chosen in names.measurements else contents.chosen,
        densities=[
            replace(each, channels={old: new for old, new in each.channels.items() if new not in names.channels})
            for each in contents.densities
        ],
        masked=contents.masked - names.channels,
    )
    return smaller if contents.is_histfactory else _without_unused(contents, smaller, names.modifiers)


def _scaled(sample: Sample, factor: float) -> Sample:
    modifiers = [replace(m, **{f: np.multiply(getattr(m, f), factor) for f in m.binned}) for m in sample.modifiers]
    return replace(sample, nominal=np.multiply(sample.nominal, factor), modifiers=modifiers)


def _without_unused(before: Contents, after: Contents, removed: set[str]) -> Contents:
    """A parameter goes with the last channel that uses it, and keeps its constraint until then."""
    of_densities = after.used_by_densities(masked=True)
    used = after.used_by(after.channels) | of_densities
    gone = (before.used_by(before.channels) | before.used_by_densities(masked=True)) - used

    def densities(each: Densities) -> Densities:
        needs = {name: each.used_by(each.source.terms.constraints[name]) for name in each.constraints}
        return replace(each, constraints=tuple(n for n, own in needs.items() if own & used or not own & gone))

    kept = [each for each in map(densities, after.densities) if each.channels or each.constraints]
    used.update(name for each in kept for name in each.parameters())
    declared = {n: p for n, p in before.declared.items() if n in used or (p.standalone and n not in removed)}
    for name in sorted((before.sets.keys() - after.sets.keys()) & of_densities):
        declared[name] = declaration_of(before.sets[name])
    return replace(
        after,
        densities=kept,
        declared=declared,
        formulas={name: formula for name, formula in before.formulas.items() if name in used},
        groups={group: tuple(n for n in own if n in used or n in declared) for group, own in before.groups.items()},
    )


def renamed(contents: Contents, names: Names) -> Contents:
    is_plain = contents.is_histfactory
    # A HistFactory model with a fault can still be edited, so its parameters are not worked out here.
    others = [] if is_plain else [*contents.sets, *contents.other_parameters()]
    _checked(contents, names, [*contents.used_by(contents.channels), *others] if names.modifiers else ())
    new = _bin_names(contents, names) | dict(names.modifiers)
    orders = _bin_orders(contents.channels, names.channels)

    def named(part: Any, among: Any, **changes: Any) -> Any:
        return replace(part, name=among.get(part.name, part.name), **changes) if changes or part.name in among else part

    def modifier(each: Any) -> Any:
        if isinstance(each, Factor):
            return named(each, new, expression=_with_names(each.expression, new))
        if isinstance(each, BinFactors):
            return named(each, new, parameters=[new.get(name, name) for name in each.parameters])
        if isinstance(each, BinErrors):
            return named(each, new, shared=_values(each.shared, new), own=_values(each.own, new))
        return named(each, new)

    def samples(channel: Channel) -> list[Any]:
        return [named(s, names.samples, modifiers=list(map(modifier, s.modifiers))) for s in channel.samples]

    def measurement(each: Measurement) -> Any:
        own = (_reordered(s, orders[s.name]) if s.name in orders else s for s in each.settings)
        settings = list(dict.fromkeys(named(setting, new) for setting in own))
        return named(each, names.measurements, poi=new.get(each.poi or "", each.poi), settings=settings)

    def densities(each: Densities) -> Densities:
        own = {old: _new_name(name, new) for old, name in each.names.items()}
        return replace(each, channels=_values(each.channels, names.channels), names=own)

    return replace(
        contents,
        channels=[named(channel, names.channels, samples=samples(channel)) for channel in contents.channels],
        codes={names.channels.get(name, name): codes for name, codes in contents.codes.items()},
        measurements=list(map(measurement, contents.measurements)),
        chosen=names.measurements.get(contents.chosen, contents.chosen),
        densities=list(map(densities, contents.densities)),
        declared={} if is_plain else _declared_as(contents, new),
        formulas={new.get(n, n): f._replace(arguments=_values(f.arguments, new)) for n, f in contents.formulas.items()},
        groups={group: tuple(dict.fromkeys(new.get(n, n) for n in own)) for group, own in contents.groups.items()},
        masked=frozenset(names.channels.get(name, name) for name in contents.masked),
    )


def _values(mapping: Mapping[Any, str], new: Mapping[str, str]) -> dict[Any, str]:
    return {key: new.get(name, name) for key, name in mapping.items()}


def _bin_orders(channels: Iterable[Channel], new: Mapping[str, str]) -> dict[str, list[int]]:
    """A staterror of several channels lists their bins by the channels' names, so new names can reorder them."""
    owners: dict[str, list[str]] = {}
    for channel in sorted(channels, key=lambda channel: channel.name):
        for name in {each.name for each in modifiers_in([channel]) if isinstance(each, StatError)}:
            owners.setdefault(name, []).extend([new.get(channel.name, channel.name)] * len(channel.observed))
    return {name: sorted(range(len(own)), key=own.__getitem__) for name, own in owners.items()}


def _reordered(setting: Setting, order: list[int]) -> Setting:
    binned = {key: own for key, own in vars(setting).items() if isinstance(own, tuple) and len(own) == len(order)}
    changes: dict[str, Any] = {key: [own[place] for place in order] for key, own in binned.items()}
    return replace(setting, **changes)


def _bin_names(contents: Contents, names: Names) -> dict[str, str]:
    """The parameters of autoMCStats are named after their channel and process, and follow those."""
    new = {}
    for channel in contents.channels:
        place = names.channels.get(channel.name, channel.name)
        for sample in channel.samples:
            process = names.samples.get(sample.name, sample.name)
            for each in (each for each in sample.modifiers if isinstance(each, BinErrors)):
                new[bin_parameter(channel.name)] = bin_parameter(place)
                new |= {bin_parameter(channel.name, n): bin_parameter(place, n) for n in each.shared}
                new |= {bin_parameter(channel.name, n, sample.name): bin_parameter(place, n, process) for n in each.own}
    return new


def _declared_as(contents: Contents, new: Mapping[str, str]) -> dict[str, CardParameter]:
    """Parameters that get one name become one parameter."""
    olds: dict[str, list[str]] = {}
    for name in (*contents.sets, *contents.formulas, *contents.other_parameters()):
        olds.setdefault(new.get(name, name), []).append(name)
    of_densities = {name for each in contents.densities for name in each.parameters()}
    interpolated, declared = interpolated_in(contents.channels), {}
    for name, own in olds.items():
        if len(own) > 1 and any(each not in contents.sets or each in of_densities for each in own):
            raise InputError(
                f"Both '{own[0]}' and '{own[1]}' would be named '{name}', and a formula or a density has one of them. "
                "To share a parameter, rename it before the merge."
            )
        if any(each in contents.declared for each in own):
            found = agreed(name, [Definition(f"'{n}'", contents.sets[n], n in interpolated) for n in own])
            declared[name] = replace(declaration_of(found), name=name)
    return declared


def _new_name(name: str, new: Mapping[str, str]) -> str:
    stem = name if name in new else stem_of(name)
    return new.get(stem, stem) + name.removeprefix(stem)


def _with_names(expression: Array, new: Mapping[str, str]) -> Array:
    """A parameter that has a modifier's name, or that of one of its bins, must stay that modifier's."""
    nodes = {
        old.node: Parameter(_new_name(old.name, new), old.start, old.lower, old.upper, old.fixed).node
        for old in variables_in(Parameter, [expression.node])
    }
    return Array(substitute([expression.node], nodes)[0])
