"""A `Workspace` as a pyhf workspace, ready to be encoded."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

import numpy as np

from fitgraph.errors import InputError, LossyWarning
from fitgraph.formats.histfactory.documents import FORMAT_VERSION
from fitgraph.likelihood import histfactory as model
from fitgraph.likelihood.histfactory.interpolation import checked_codes
from fitgraph.likelihood.histfactory.modifiers import Modifier
from fitgraph.likelihood.histfactory.parameter_sets import LUMI
from fitgraph.likelihood.histfactory.workspace import Workspace


def document_of(workspace: Workspace) -> dict[str, Any]:
    # Readers take the first measurement by default.
    measurements = sorted(workspace.measurements, key=lambda each: each is not workspace.measurement)
    has_lumi = any(isinstance(m, model.Lumi) for c in workspace.channels for s in c.samples for m in s.modifiers)
    document = {
        "channels": [_channel(channel) for channel in workspace.channels],
        "observations": [{"name": channel.name, "data": channel.observed} for channel in workspace.channels],
        "measurements": [_measurement(each, has_lumi) for each in measurements],
        "version": FORMAT_VERSION,
    }
    if workspace.interpolation != checked_codes(None):
        codes = list(workspace.interpolation.values())
        message = f"pyhf JSON does not store the interpolation. Load the file with interpolation={codes}."
        warnings.warn(message, LossyWarning, stacklevel=5)
    return document


def _channel(channel: model.Channel) -> dict[str, Any]:
    samples = []
    for sample in channel.samples:
        where = f"the sample '{sample.name}' in the channel '{channel.name}'"
        modifiers = [{"name": m.name, "type": m.kind, "data": _data(m, where)} for m in sample.modifiers]
        samples.append({"name": sample.name, "data": sample.nominal, "modifiers": modifiers})
    return {"name": channel.name, "samples": samples}


def _data(modifier: Modifier, where: str) -> Any:
    match modifier:
        case model.NormSys():
            return {"lo": modifier.low, "hi": modifier.high}
        case model.HistoSys():
            return {"lo_data": modifier.low, "hi_data": modifier.high}
        case model.ShapeSys() | model.StatError(constraint="gaussian"):
            return modifier.errors
        case model.NormFactor() | model.ShapeFactor() | model.Lumi(name="lumi"):
            return None
        case model.StatError():
            reason = "its constraint is Poisson"
        case model.Lumi():
            reason = "it is not named 'lumi'"
        case _:
            reason = "it is an expression"
    raise InputError(f"pyhf JSON cannot hold the {modifier} of {where}, since {reason}.")


def _measurement(measurement: model.Measurement, has_lumi: bool) -> dict[str, Any]:
    parameters = []
    for setting in measurement.settings:
        if setting.bounds is not None and not np.isfinite(setting.bounds).all():
            raise InputError(
                f"pyhf JSON cannot hold the infinite bounds of '{setting.name}' in the measurement "
                f"'{measurement.name}'. Give finite ones."
            )
        fields = {key: value for key, value in dataclasses.asdict(setting).items() if value is not None}
        if has_lumi and setting.name == "lumi":
            # pyhf has no defaults for these.
            fields = {key: getattr(LUMI, key) for key in ("inits", "bounds", "auxdata")} | fields
        parameters.append(fields)
    return {"name": measurement.name, "config": {"poi": measurement.poi or "", "parameters": parameters}}
