"""`Workspace`: channels with their data, and the measurements to be made of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from fitgraph.errors import InputError
from fitgraph.likelihood.histfactory import editing, merging
from fitgraph.likelihood.histfactory.channels import Channel, refuse_repeats, tuple_of
from fitgraph.likelihood.histfactory.contents import Contents
from fitgraph.likelihood.histfactory.interpolation import checked_codes
from fitgraph.likelihood.histfactory.measurement import Measurement, Setting
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet
from fitgraph.likelihood.histfactory.terms import likelihood_of
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import unknown_name


class Workspace:
    """A binned template model with its observed data. It never changes: each edit gives another.

    `measurement` picks one of `measurements` by name, by default the first. `poi` and `settings` are laid over it.
    `origin` names its file in messages. `groups` has the names of the parameters in each group of its datacards.
    """

    if TYPE_CHECKING:
        # The API reference lists it under `Datacard`.
        groups: dict[str, tuple[str, ...]]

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
        own_channels = tuple_of(Channel, channels, "The channels of a workspace")
        listed = tuple_of(Measurement, measurements, "The measurements of a workspace") or (Measurement("measurement"),)
        chosen = next((each for each in listed if measurement in (None, each.name)), None)
        if chosen is None:
            raise unknown_name(measurement, [each.name for each in listed], "measurement")
        own = Measurement(chosen.name, chosen.poi if poi is None else poi, settings)
        merged = {setting.name: setting for setting in (*chosen.settings, *own.settings)}
        own = dataclasses.replace(own, settings=tuple(merged.values()))
        codes = dict.fromkeys((channel.name for channel in own_channels), checked_codes(interpolation))
        listed = tuple(own if each is chosen else each for each in listed)
        self._take(Contents(own_channels, codes, listed, own.name, is_pyhf=True), origin)

    def _take(self, contents: Contents, origin: str | None) -> None:
        refuse_repeats((f"the measurement '{each.name}'" for each in contents.measurements), "The workspace")
        self._contents, self.origin = contents, origin
        self.channels, self.interpolation = contents.unmasked, contents.interpolation
        self.measurement, self.measurements = contents.measurement, tuple(contents.measurements)
        vars(self)["groups"] = contents.fitted_groups()

    @classmethod
    def _of(cls, contents: Contents, origin: str | None = None) -> Self:
        workspace = object.__new__(cls)
        workspace._take(contents, origin)
        return workspace

    def __repr__(self) -> str:
        contents, bins = self._contents, sum(len(channel.observed) for channel in self.channels)
        count = len(contents.channel_names) - len(contents.masked)
        masked = f", with {len(contents.masked)} more masked" if contents.masked else ""
        return f"<Workspace of {count} channels and {bins} bins{masked}, measuring {self.poi!r}>"

    @property
    def poi(self) -> str | None:
        """The name of the parameter of interest, which a background-only workspace names but does not contain."""
        return self.measurement.poi

    def nll(self, *, device: str = "cpu") -> Loss:
        """The negative log-likelihood, constants included."""
        try:
            return likelihood_of(self._contents).to(device)
        except InputError as error:
            if self.origin is None:
                raise
            raise InputError(f"In {self.origin} (measurement '{self.measurement.name}'): {error}") from None

    def _parameter_sets(self) -> Sequence[ParameterSet]:
        return self._contents.fitted_sets()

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
        return Workspace._of(editing.pruned(self._contents, names, modifier_types))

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
        return Workspace._of(editing.renamed(self._contents, names))

    def mask(self, channels: Iterable[str]) -> Workspace:
        """With these channels left out of the likelihood, but kept in `fg.yields` and in plots.

        Args:
            channels: A name or several. They replace any earlier mask, so `mask([])` lifts it.

        Example:
            result = fg.fit(workspace.mask("SR").nll())
            predicted = fg.yields(result)["SR"].total
        """
        return Workspace._of(editing.masked(self._contents, channels))

    def combine(self, other: Workspace, *, merge_channels: bool = False) -> Workspace:
        """The channels of both, sharing parameters by name. The two chosen measurements become one.

        With `merge_channels`, channels of one name and the same data join their samples.
        """
        if not hasattr(type(other), "combine") or not hasattr(other, "_contents"):
            raise InputError(f"A workspace combines with another workspace, not with {type(other).__name__}.")
        return Workspace._of(merging.combined(self._contents, other._contents, merge_channels))
