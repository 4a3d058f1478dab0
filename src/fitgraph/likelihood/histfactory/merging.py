"""Joining the contents of several workspaces, with parameters shared by name."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fitgraph._iterables import first_of
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.likelihood.combine.parts import BinErrors, CardParameter, Formula, free
from fitgraph.likelihood.histfactory.channels import Channel
from fitgraph.likelihood.histfactory.contents import Contents, modifiers_in
from fitgraph.likelihood.histfactory.editing import Names, renamed
from fitgraph.likelihood.histfactory.measurement import Measurement, Setting
from fitgraph.likelihood.histfactory.modifiers import ShapeSys, StatError
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet
from fitgraph.likelihood.histfactory.sharing import Definition, agreed, declaration_of, interpolated_in
from fitgraph.likelihood.histfactory.terms import likelihood_of
from fitgraph.model.variables import unknown_name


class Input(NamedTuple):
    """`label` names it in messages."""

    label: str
    prefix: str
    contents: Contents


def merged(inputs: Sequence[Input], poi: str | None) -> Contents:
    """The chosen measurements become one."""
    counts = Counter(name for each in inputs for name in _own_bins(each.contents))
    inputs = [each._replace(contents=_prefixed(each, counts)) for each in inputs]
    _refuse_shared(inputs, "channel", [each.contents.channel_names for each in inputs])
    _refuse_shared(inputs, "bin-by-bin uncertainty", [_own_bins(each.contents) for each in inputs])
    definitions = _definitions(inputs)
    shared, declared = _shared(inputs, definitions)
    settings: dict[str, list[Setting]] = {}
    for contents in (each.contents for each in inputs):
        # A setting for a parameter that its workspace lacks must not change another's.
        for each in (s for s in contents.measurement.settings if s.name in contents.sets or s.name not in definitions):
            settings.setdefault(each.name, []).append(each)
    kept = {name: own[0] for name, own in settings.items()}
    for name, found in shared.items():
        if any(each.parameters != found for each in definitions[name]):
            kept[name] = _setting(found)
    measurement = Measurement("merged", _poi(inputs, definitions, poi), list(kept.values()))
    return _joined(inputs, [c for each in inputs for c in each.contents.channels], [measurement], declared)


def combined(first: Contents, second: Contents, merge_channels: bool) -> Contents:
    """As pyhf combines: measurements are kept, and must not contradict each other."""
    if first.interpolation != second.interpolation:
        raise InputError(
            f"The workspaces' interpolations differ: {first.interpolation} and {second.interpolation}. "
            "With fg.merge, each keeps its own."
        )
    channels = _joined_channels(first, second, merge_channels)
    theirs = [replace(second.measurement, name=first.chosen)]
    theirs += [each for each in second.measurements if each.name != second.chosen]
    measurements = _joined_measurements([*first.measurements, *theirs])
    inputs = [Input("the first workspace", "", first), Input("the second workspace", "", second)]
    if first.is_histfactory and second.is_histfactory:
        codes = {**first.codes, **second.codes}
        return replace(first, channels=channels, codes=codes, measurements=measurements)
    _refuse_shared(inputs, "bin-by-bin uncertainty", [_own_bins(first), _own_bins(second)])
    return replace(
        _joined(inputs, channels, measurements, _shared(inputs, _definitions(inputs))[1]), chosen=first.chosen
    )


def _joined(
    inputs: Sequence[Input],
    channels: list[Channel],
    measurements: list[Measurement],
    declared: dict[str, CardParameter],
) -> Contents:
    parts = [each.contents for each in inputs]
    groups: dict[str, tuple[str, ...]] = {}
    for group, members in (item for each in parts for item in each.groups.items()):
        groups[group] = tuple(dict.fromkeys([*groups.get(group, ()), *members]))
    contents = Contents(
        channels,
        {name: codes for each in parts for name, codes in each.codes.items()},
        measurements,
        measurements[0].name,
        [densities for each in parts for densities in each.densities],
        declared,
        _formulas(inputs),
        groups,
        frozenset().union(*(each.masked for each in parts)),
    )
    # Either raises for a clash, which is better now than at the first fit.
    _ = likelihood_of(contents) if contents.densities else contents.sets
    return contents


def _own_bins(contents: Contents) -> list[str]:
    """The modifiers whose constraints come from the errors of particular bins, so that no other workspace has them."""
    own = (m.name for m in modifiers_in(contents.channels) if isinstance(m, StatError | ShapeSys | BinErrors))
    return list(dict.fromkeys(own))


def _prefixed(given: Input, counts: Mapping[str, int]) -> Contents:
    _, prefix, contents = given
    if not prefix:
        return contents
    channels = {name: f"{prefix}_{name}" for name in contents.channel_names}
    repeated = {name: f"{prefix}_{name}" for name in _own_bins(contents) if counts[name] > 1 and name in contents.sets}
    return renamed(contents, Names(channels, {}, repeated, {}))


def _refuse_shared(inputs: Sequence[Input], kind: str, names: Sequence[Sequence[str]]) -> None:
    owners: dict[str, Input] = {}
    for each, own in zip(inputs, names, strict=True):
        for name in own:
            if (first := owners.setdefault(name, each)) is not each:
                raise InputError(
                    f"Both {first.label} and {each.label} have the {kind} '{name}'. Rename one, or merge with prefixes."
                )


def _definitions(inputs: Sequence[Input]) -> dict[str, list[Definition]]:
    found: dict[str, list[Definition]] = {}
    for label, _, contents in inputs:
        interpolated, used = interpolated_in(contents.channels), contents.used_by(contents.channels)
        for name, own in contents.sets.items():
            role = name in interpolated if name in used else None
            found.setdefault(name, []).append(Definition(label, own, role))
        for name, p in contents.other_parameters().items():
            found.setdefault(name, []).append(Definition(label, free(name, p.start, (p.lower, p.upper), p.fixed), None))
    return found


def _shared(
    inputs: Sequence[Input], definitions: Mapping[str, list[Definition]]
) -> tuple[dict[str, ParameterSet], dict[str, CardParameter]]:
    """The parameters that only HistFactory modifiers share, and those that must be declared."""
    shared, declared = {}, {name: own for each in inputs for name, own in each.contents.declared.items()}
    for name, own in definitions.items():
        if len(own) > 1:
            found = agreed(name, own)
            if any(isinstance(each.parameters, CardParameter) for each in own):
                declared[name] = declaration_of(found)
            else:
                shared[name] = found
    return shared, declared


def _setting(found: ParameterSet) -> Setting:
    fixed = all(found.fixed) or None
    return Setting(found.name, found.inits, found.bounds, fixed, found.auxdata or None, found.sigmas or None)


def _formulas(inputs: Sequence[Input]) -> dict[str, Formula]:
    found: dict[str, tuple[str, Formula]] = {}
    for label, _, contents in inputs:
        for name, formula in contents.formulas.items():
            first, known = found.setdefault(name, (label, formula))
            if (known.expression.steps, known.arguments) != (formula.expression.steps, formula.arguments):
                texts = [f"{f.expression.text} of {', '.join(f.arguments.values())}" for f in (known, formula)]
                raise InputError(
                    f"The formula '{name}' is {texts[0]} in {first}, and {texts[1]} in {label}. Rename one."
                )
    for label, _, contents in inputs if found else ():
        if (both := first_of(sorted(found.keys() & {*contents.sets, *contents.other_parameters()}))) is not None:
            raise InputError(f"'{both}' is a formula in {found[both][0]}, and a parameter in {label}. Rename one.")
    return {name: formula for name, (_, formula) in found.items()}


def _poi(inputs: Sequence[Input], parameters: Mapping[str, object], wanted: str | None) -> str | None:
    if wanted is not None:
        if wanted not in parameters:
            raise unknown_name(wanted, parameters)
        return wanted
    named = list(dict.fromkeys(filter(None, (each.contents.measurement.poi for each in inputs))))
    # A control region's card names a signal strength that it lacks.
    present = [name for name in named if name in parameters]
    if len(present) > 1:
        message = (
            f"The parameters of interest differ: {', '.join(map(repr, present))}. They stay apart, and '{present[0]}' "
            "is that of the merged workspace. To measure one signal strength, rename the others before the merge."
        )
        warnings.warn(message, FitgraphWarning, stacklevel=4)
    return next(iter(present or named), None)


def _joined_channels(first: Contents, second: Contents, merge: bool) -> list[Channel]:
    channels = {channel.name: channel for channel in first.channels}
    for channel in second.channels:
        if (known := channels.get(name := channel.name)) is not None:
            if not merge:
                raise InputError(f"Both workspaces have a channel '{name}'. Rename one, or merge them.")
            if known.observed != channel.observed:
                raise InputError(f"The channel '{name}' has different observed data in the two workspaces.")
            if first.codes[name] != second.codes[name]:
                raise InputError(f"The channel '{name}' has different interpolations in the two workspaces.")
            channel = replace(known, samples=list(dict.fromkeys([*known.samples, *channel.samples])))
        channels[name] = channel
    return list(channels.values())


def _joined_measurements(measurements: Sequence[Measurement]) -> list[Measurement]:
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
