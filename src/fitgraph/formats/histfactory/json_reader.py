"""A parsed pyhf workspace as a `Workspace`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import astuple

from fitgraph.errors import InputError
from fitgraph.formats.histfactory import schema
from fitgraph.formats.histfactory.documents import Fault, converted
from fitgraph.likelihood import histfactory as model
from fitgraph.likelihood.histfactory.axes import Axis, flattened
from fitgraph.likelihood.histfactory.modifiers import Modifier, bin_contents
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.model.data.columns import list_names

T = TypeVar("T")
# By the id of the parsed sample. Those listed with None are worth keeping once they are built.
KnownSamples = dict[int, model.Sample | None]

_MODIFIERS: dict[type, Callable[[Any], Modifier]] = {
    schema.HistoSys: lambda m: model.HistoSys(m.name, m.data.lo_data, m.data.hi_data),
    schema.Lumi: lambda m: model.Lumi(m.name),
    schema.NormFactor: lambda m: model.NormFactor(m.name),
    schema.NormSys: lambda m: model.NormSys(m.name, m.data.lo, m.data.hi),
    schema.ShapeFactor: lambda m: model.ShapeFactor(m.name),
    schema.ShapeSys: lambda m: model.ShapeSys(m.name, m.data),
    schema.StatError: lambda m: model.StatError(m.name, m.data),
}


def workspace_from(
    document: Any, label: str, known: KnownSamples, axes: Mapping[str, Sequence[Axis]], /, **options: Any
) -> Workspace:
    _refuse_other_kinds(document, label)
    try:
        spec = converted(document, schema.Workspace)
        for key in "channels", "observations", "measurements":
            _refuse_repeats([each.name for each in getattr(spec, key)], f".{key}")
        places = {each.name: place for place, each in enumerate(spec.observations)}
        channels = [_channel(spec, index, places, known) for index in range(len(spec.channels))]
        measurements = [_measurement(each, f".measurements[{i}]") for i, each in enumerate(spec.measurements)]
    except Fault as fault:
        raise fault.located(document, label) from None
    channels = [_on_axes(each, axes.get(each.name, ())) for each in channels]
    return Workspace(channels, measurements=measurements, origin=label, **options)


def _on_axes(channel: model.Channel, axes: Sequence[Axis]) -> model.Channel:
    """Unless a patch has changed its number of bins."""
    if not axes or math.prod(axis.size for axis in axes) != len(channel.observed):
        return channel
    return dataclasses.replace(channel, observed=flattened(channel.observed, axes))


def _refuse_other_kinds(document: Any, label: str) -> None:
    if isinstance(document, list):
        raise InputError(
            f"{label} is a list, not a workspace. If it is a patch, give it with its background workspace."
        )
    if isinstance(document, dict) and "patches" in document:
        raise InputError(f"{label} is a patchset, not a workspace. Give it with its background workspace.")


def _at(path: str, build: Callable[..., T], *arguments: Any) -> T:
    try:
        return build(*arguments)
    except InputError as error:
        raise Fault(path, error) from None


def _refuse_repeats(keys: Sequence[Any], path: str) -> None:
    first: dict[Any, int] = {}
    for index, key in enumerate(keys):
        if first.setdefault(key, index) != index:
            raise Fault(f"{path}[{index}]", f"It appears twice, here and at ${path}[{first[key]}]")


def _channel(spec: schema.Workspace, index: int, places: dict[str, int], known: KnownSamples) -> model.Channel:
    channel, path = spec.channels[index], f".channels[{index}]"
    # Observations without a channel are left alone, since patches that remove a channel leave them behind.
    if (place := places.get(channel.name)) is None:
        listed = list_names(list(places)) or "none"
        raise Fault(path, f"There is no observation of this name in $.observations, which has {listed}")
    observed_path = f".observations[{place}].data"
    observed = _at(observed_path, bin_contents, spec.observations[place].data, "The observation")
    samples = []
    for number, given in enumerate(channel.samples):
        samples.append(known.get(id(given)) or _sample(given, f"{path}.samples[{number}]"))
        if id(given) in known:
            known[id(given)] = samples[-1]
    _refuse_repeats([sample.name for sample in samples], f"{path}.samples")
    for number, sample in enumerate(samples):
        if len(sample.nominal) != len(observed):
            problem = f"It has {len(sample.nominal)} bins, and the observation at ${observed_path} has {len(observed)}"
            raise Fault(f"{path}.samples[{number}].data", problem)
    return _at(observed_path if channel.name else path, model.Channel, channel.name, observed, samples)


def _sample(given: Any, path: str) -> model.Sample:
    try:
        spec = converted(given, schema.Sample, path)
    except Fault as fault:
        if fault.path.endswith(".type"):
            fault.problem += f". The types of modifier are {', '.join(kind.__name__.lower() for kind in _MODIFIERS)}"
        raise
    nominal = _at(f"{path}.data", bin_contents, spec.data, "The sample")
    modifiers: list[Modifier] = []
    try:
        for each in spec.modifiers:
            modifier = _MODIFIERS[type(each)](each)
            for field in modifier.binned:
                if (length := len(modifier._stored(field))) != len(nominal):
                    raise InputError(f"Its '{field}' has {length} bins, and the sample has {len(nominal)}.")
            modifiers.append(modifier)
    except InputError as error:
        raise Fault(f"{path}.modifiers[{len(modifiers)}]", error) from None
    _refuse_repeats([(modifier.kind, modifier.name) for modifier in modifiers], f"{path}.modifiers")
    return _at(path, model.Sample, spec.name, nominal, modifiers)


def _measurement(spec: schema.Measurement, path: str) -> model.Measurement:
    given, listed = spec.config.parameters, f"{path}.config.parameters"
    _refuse_repeats([each.name for each in given], listed)
    settings = [_at(f"{listed}[{index}]", model.Setting, *astuple(each)) for index, each in enumerate(given)]
    return _at(path, model.Measurement, spec.name, spec.config.poi, settings)
