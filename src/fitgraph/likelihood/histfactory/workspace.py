"""`Workspace`: channels with their data, and the measurements to be made of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from fitgraph.errors import InputError
from fitgraph.likelihood.histfactory import editing, merging
from fitgraph.likelihood.histfactory.channels import Channel, refuse_repeats, tuple_of
from fitgraph.likelihood.histfactory.contents import Contents, modifiers_in, stem_of
from fitgraph.likelihood.histfactory.interpolation import checked_codes
from fitgraph.likelihood.histfactory.measurement import Measurement, Setting
from fitgraph.likelihood.histfactory.modifiers import BinFactors, Factor
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet
from fitgraph.likelihood.histfactory.terms import likelihood_of
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.misspellings import likely_meant, warn_caller
from fitgraph.model.variables import unknown_name


class Workspace:
    r"""A binned template model with its observed data, as in HistFactory and pyhf.

    Build one from the parts in `fg.histfactory`, or read one with `load`. It never changes: each edit returns another.

    Parameters
    ----------
    channels : list of Channel
        The regions, each with its data and samples.
    poi : str or Parameter, optional
        The parameter of interest, in place of the chosen measurement's.
    settings : list of Setting, optional
        Start values, bounds and constraints. Each replaces the chosen measurement's setting of the same name.
    measurements : list of Measurement, optional
        The ways to fit it. By default there is one, named "measurement".
    measurement : str, optional
        The name of the one to use, by default the first. The attribute of this name is that `Measurement`.
    interpolation : str, list or dict, optional
        pyhf's codes: "code4" (the default) or "code1" for `NormSys`, and "code4p" (the default), "code0" or "code2"
        for `HistoSys`. The attribute of this name has the code for each of the two kinds.

    Warns
    -----
    FitgraphWarning
        If one of `settings` names no modifier, or the parameter of interest looks like a misspelling.

    Notes
    -----
    The likelihood has a Poisson term for the count :math:`n_b` in each bin of each channel, and the constraint
    :math:`c_j` of each constrained parameter:

    .. math:: L(\theta) = \prod_b \mathrm{Pois}\Big(n_b \,\Big|\, \sum_s \nu_{sb}(\theta)\Big) \prod_j c_j(\theta_j),

    where :math:`\nu_{sb}` are the modified contents of the sample :math:`s`. See Cranmer et al., CERN-OPEN-2012-016.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
    >>> workspace = fg.Workspace([hf.Channel("SR", [15], [signal, background])], poi="mu")
    >>> result = fg.fit(workspace.nll())
    >>> print(f"{result.values['mu']:.2f} ± {result.errors['mu']:.2f}")
    1.00 ± 0.80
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
        # Published files have settings for parameters that a patch adds, or that were pruned.
        if origin is None:
            self._check_settings({each.name for each in settings})
            self._check_poi()

    def _check_settings(self, given: set[str]) -> None:
        """Those that were not `given` for this workspace came in a measurement, which may have been another's."""
        modifiers = modifiers_in(self._contents.channels)
        known = dict.fromkeys(each.name for each in modifiers if not isinstance(each, Factor | BinFactors))
        for name in (each.name for each in self.measurement.settings if each.name not in known):
            # A background-only workspace may be ready for its signal.
            if (name in given and name != self.poi) or likely_meant(name, known):
                warn_caller(f"The setting for '{name}' has no effect. {unknown_name(name, known, 'modifier')}")

    def _check_poi(self) -> None:
        if self.poi is None:
            return
        contents = self._contents
        known = sorted({*contents.used_by(contents.channels), *contents.used_by_densities(masked=True)})
        if stem_of(self.poi) not in known and likely_meant(self.poi, known):
            warn_caller(f"The workspace lacks its parameter of interest. {unknown_name(self.poi, known)}")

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
        """Return the negative log-likelihood of the workspace, constants included.

        Parameters
        ----------
        device : str, default "cpu"
            Where to compute: "cpu", "cuda", or "cuda:1" and so on.

        Returns
        -------
        Loss
            What `fit`, `hypotest` and `upper_limit` take. Twice its value is pyhf's `twice_nll`.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> workspace = fg.Workspace([hf.Channel("SR", [15], [signal, background])], poi="mu")
        >>> nll = workspace.nll()
        >>> nll.names, round(float(nll({"mu": 1, "rate": 0})), 2)
        (('mu', 'rate'), 3.2)
        """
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
        """Return the workspace without some of its parts.

        Parameters
        ----------
        channels : str or list of str, optional
            The channels to remove.
        samples : str or list of str, optional
            The samples to remove, from every channel.
        modifiers : str or list of str, optional
            The modifiers to remove, by name, from every sample.
        modifier_types : str or list of str, optional
            The kinds of modifier to remove, such as "normsys" or "staterror".
        measurements : str or list of str, optional
            The measurements to remove. One must be left.

        Returns
        -------
        Workspace
            A new workspace.

        Raises
        ------
        InputError
            If a name is not in the workspace.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> workspace = fg.Workspace([hf.Channel("SR", [15], [signal, background])], poi="mu")
        >>> workspace.prune(modifiers=["rate"]).nll().names
        ('mu',)
        """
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
        """Return the workspace with new names for some of its parts.

        Parameters
        ----------
        channels : dict, optional
            The new names of channels, by their old names.
        samples : dict, optional
            The same for samples.
        modifiers : dict, optional
            The same for modifiers, and so for their parameters. Modifiers that get the same name share their
            parameters.
        measurements : dict, optional
            The same for measurements.

        Returns
        -------
        Workspace
            A new workspace.

        Raises
        ------
        InputError
            If an old name is not in the workspace.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> workspace = fg.Workspace([hf.Channel("SR", [15], [signal, background])], poi="mu")
        >>> workspace.rename(modifiers={"mu": "mu_ttH"}).poi
        'mu_ttH'
        """
        names = editing.Names(channels or {}, samples or {}, modifiers or {}, measurements or {})
        return Workspace._of(editing.renamed(self._contents, names))

    def mask(self, channels: Iterable[str]) -> Workspace:
        """Return the workspace with some channels left out of the likelihood, but kept in `yields` and in plots.

        Parameters
        ----------
        channels : str or list of str
            The channels to leave out. They replace any earlier mask, so `mask([])` lifts it.

        Returns
        -------
        Workspace
            A new workspace.

        Examples
        --------
        Fit the control region alone, and predict the background in the signal region:

        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> channels = [hf.Channel("SR", [15], [signal, background]), hf.Channel("CR", [11], [background])]
        >>> workspace = fg.Workspace(channels, poi="mu")
        >>> result = fg.fit(workspace.mask("SR").nll())
        >>> print(f"{fg.yields(result)['SR'].samples['background'].sum:.1f}")
        10.1
        """
        return Workspace._of(editing.masked(self._contents, channels))

    def combine(self, other: Workspace, *, merge_channels: bool = False) -> Workspace:
        """Return a workspace with the channels of this one and another, which share parameters by name.

        The two chosen measurements become one. For more than two workspaces, use `merge`.

        Parameters
        ----------
        other : Workspace
            The workspace to add.
        merge_channels : bool, default False
            Whether channels with the same name and the same data join their samples. Otherwise, channel names must
            differ.

        Returns
        -------
        Workspace
            A new workspace.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> workspace = fg.Workspace([hf.Channel("SR", [15], [signal, background])], poi="mu")
        >>> control = fg.Workspace([hf.Channel("CR", [11], [background])], poi="mu")
        >>> workspace.combine(control)
        <Workspace of 2 channels and 2 bins, measuring 'mu'>
        """
        if not hasattr(type(other), "combine") or not hasattr(other, "_contents"):
            raise InputError(f"A workspace combines with another workspace, not with {type(other).__name__}.")
        return Workspace._of(merging.combined(self._contents, other._contents, merge_channels))
