"""`Workspace`: channels with their data, and the measurements to be made of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fitgraph.errors import InputError
from fitgraph.likelihood.histfactory import editing
from fitgraph.likelihood.histfactory.channels import Channel, refuse_repeats, tuple_of
from fitgraph.likelihood.histfactory.interpolation import checked_codes
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL
from fitgraph.likelihood.histfactory.measurement import Measurement, Setting
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet, parameter_sets
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import unknown_name


class Workspace:
    """A binned template model with its observed data. It never changes: each edit gives another.

    `measurement` picks one of `measurements` by name, by default the first. `poi` and `settings` are laid over it.
    `origin` names its file in messages.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        *,
        poi: Any = None,
        settings: Sequence[Setting] = (),
        measurements: Sequence[Measurement] = (),
        measurement: str | None = None,
        interpolation: Any = None,
        origin: str | None = None,
    ) -> None:
        self.origin = origin
        self.channels = tuple_of(Channel, channels, "The channels of a workspace")
        if not self.channels:
            raise InputError("The workspace has no channels.")
        refuse_repeats((f"the channel '{channel.name}'" for channel in self.channels), "The workspace")
        listed = tuple_of(Measurement, measurements, "The measurements of a workspace") or (Measurement("measurement"),)
        refuse_repeats((f"the measurement '{each.name}'" for each in listed), "The workspace")
        chosen = next((each for each in listed if measurement in (None, each.name)), None)
        if chosen is None:
            raise unknown_name(measurement, [each.name for each in listed], "measurement")
        own = Measurement(chosen.name, chosen.poi if poi is None else poi, settings)
        merged = {setting.name: setting for setting in (*chosen.settings, *own.settings)}
        self.measurement = dataclasses.replace(own, settings=tuple(merged.values()))
        self.measurements = tuple(self.measurement if each is chosen else each for each in listed)
        self.interpolation = checked_codes(interpolation)

    def __repr__(self) -> str:
        bins = sum(len(channel.observed) for channel in self.channels)
        return f"<Workspace of {len(self.channels)} channels and {bins} bins, measuring {self.poi!r}>"

    @property
    def poi(self) -> str | None:
        """The name of the parameter of interest, which a background-only workspace names but does not contain."""
        return self.measurement.poi

    def nll(self, *, device: str = "cpu") -> Loss:
        """The negative log-likelihood, constants included."""
        try:
            return WorkspaceNLL(self.channels, self.measurement, self.interpolation).to(device)
        except InputError as error:
            if self.origin is None:
                raise
            raise InputError(f"In {self.origin} (measurement '{self.measurement.name}'): {error}") from None

    def _parameter_sets(self) -> Sequence[ParameterSet]:
        return parameter_sets(sorted(self.channels, key=lambda channel: channel.name), self.measurement.settings)

    def prune(
        self,
        *,
        channels: Iterable[str] = (),
        samples: Iterable[str] = (),
        modifiers: Iterable[str] = (),
        modifier_types: Iterable[str] = (),
        measurements: Iterable[str] = (),
    ) -> Workspace:
        """Without the parts of these names."""
        names = editing.Names(channels, samples, modifiers, measurements)
        return self._with(*editing.pruned(self.channels, self.measurements, names, modifier_types))

    def rename(
        self,
        *,
        channels: Mapping[str, str] | None = None,
        samples: Mapping[str, str] | None = None,
        modifiers: Mapping[str, str] | None = None,
        measurements: Mapping[str, str] | None = None,
    ) -> Workspace:
        """With new names in place of old ones."""
        names = editing.Names(channels or {}, samples or {}, modifiers or {}, measurements or {})
        chosen = names.measurements.get(self.measurement.name, self.measurement.name)
        return self._with(*editing.renamed(self.channels, self.measurements, names), chosen)

    def combine(self, other: Workspace, *, merge_channels: bool = False) -> Workspace:
        """The channels of both, sharing parameters by name. The two chosen measurements become one.

        With `merge_channels`, channels of one name and the same data join their samples.
        """
        if not isinstance(other, Workspace):
            raise InputError(f"A workspace combines with another workspace, not with {type(other).__name__}.")
        if other.interpolation != self.interpolation:
            raise InputError(f"The workspaces' interpolations differ: {self.interpolation} and {other.interpolation}.")
        channels = editing.joined_channels(self.channels, other.channels, merge_channels)
        theirs = [dataclasses.replace(other.measurement, name=self.measurement.name)]
        theirs += [each for each in other.measurements if each is not other.measurement]
        return self._with(channels, editing.joined_measurements([*self.measurements, *theirs]))

    def _with(self, channels: Sequence[Channel], measurements: Sequence[Measurement], chosen: str = "") -> Workspace:
        chosen = chosen or self.measurement.name
        kept = chosen if any(each.name == chosen for each in measurements) else None
        return Workspace(channels, measurements=measurements, measurement=kept, interpolation=self.interpolation)
