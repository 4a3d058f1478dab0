"""`HS3Workspace`: what `fg.load` gives for an HS3 file, and for a RooWorkspace."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats.hs3.data import dataset_of, edges_of, observable_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.index import Index
from fitgraph.formats.hs3.likelihoods import Likelihood, scope_of
from fitgraph.formats.hs3.pairing import joined_columns, paired
from fitgraph.formats.hs3.scope import Scope
from fitgraph.likelihood.histfactory.contents import Contents
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.simultaneous import Simultaneous
from fitgraph.model.variables import Observable, unknown_name


class HS3Workspace:
    """The models and data of an HS3 file or a RooWorkspace, as `load` returns them.

    Each model is built, and checked, only when it is asked for. The `measurement` that `load` takes names an
    analysis, a likelihood or a ModelConfig, or is "PDF:DATA". Edits return that measurement as a `Workspace`.

    Attributes
    ----------
    poi : str or None
        The name of the parameter of interest.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> fg.save(fg.NLL(model, [-1.0, 0.5, 2.0]), "model.json")
    >>> workspace = fg.load("model.json")
    >>> workspace
    <HS3 workspace of 1 distributions and 1 datasets, measuring None>
    """

    def __init__(
        self,
        document: Any,
        label: str,
        *,
        measurement: str | None = None,
        poi: Any = None,
        interpolation: Any = None,
        snapshot: str | None = None,
    ) -> None:
        if interpolation:
            raise InputError("An HS3 file states its own interpolation, so it takes no other.")
        self._index = index = Index(document if snapshot is None else _started_at(document, label, snapshot), label)
        configs = index.roofit.child("configs", {})
        name = measurement if measurement in configs.content else next(iter(configs.content), None)
        self._config = Entry({}, "", label) if name is None else configs.child(name)
        self._analysis, self._likelihood = self._chosen(measurement)
        self._is_as_read = measurement is None and poi is None
        listed = (self._analysis or self._config).texts("parameters_of_interest", [])
        own = next((index.own_name(name) for name in listed), None)
        self.poi: str | None = own if poi is None else getattr(poi, "name", poi)

    def _chosen(self, name: str | None) -> tuple[Entry | None, Entry | None]:
        index = self._index
        analyses, likelihoods = index.sections["analyses"], index.sections["likelihoods"]
        if configs := index.roofit.get("configs", dict, {}):
            name = name or next(iter(configs))
            # It leaves open which dataset is meant.
            if name in configs and name not in analyses:
                return None, None
        if name is None:
            # ROOT lists HistFactory's Asimov data before the observed.
            name = min(analyses or likelihoods, key=lambda each: "asimov" in each.lower(), default=None)
        if name is None:
            return None, None
        if name in analyses:
            analysis = index.find("analyses", name)
            if "prior" in analysis:
                raise analysis.error("A prior is not supported.")
            return analysis, index.find("likelihoods", analysis.get("likelihood"), analysis)
        if name in likelihoods:
            return None, index.find("likelihoods", name)
        if ":" not in name:
            raise unknown_name(name, {**analyses, **likelihoods, **configs}, "measurement")
        return None, self._pairing(*name.rsplit(":", 1))

    def __repr__(self) -> str:
        counts = (len(self._index.sections[key]) for key in ("distributions", "data"))
        return "<HS3 workspace of {} distributions and {} datasets, measuring {!r}>".format(*counts, self.poi)

    def nll(
        self, pdf: str | Sequence[str] | None = None, data: str | Sequence[str] | None = None, *, device: str = "cpu"
    ) -> Loss:
        """Return the negative log-likelihood of the measurement, or of a chosen distribution and dataset.

        Parameters
        ----------
        pdf : str or list of str, optional
            The name of a distribution, or several.
        data : str or list of str, optional
            The name of a dataset, or one for each distribution.
        device : str, default "cpu"
            Where to compute: "cpu", "cuda", or "cuda:1" and so on.

        Returns
        -------
        Loss
            The likelihood, with its constraints.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> fg.save(fg.NLL(model, [-1.0, 0.5, 2.0]), "model.json")
        >>> workspace = fg.load("model.json")
        >>> print(f"{fg.fit(workspace.nll()).values['mean']:.2f}")
        0.50
        """
        workspace = self._workspace if pdf is None and data is None else self._read(self._pairing(pdf, data))
        return workspace.nll(device=device)

    def pdf(self, name: str | None = None, observables: Sequence[str] | None = None) -> Pdf:
        """Return one of the file's distributions as a density, without its constraints.

        Parameters
        ----------
        name : str, optional
            The name of the distribution. By default it is the ModelConfig's, or the only one that no other uses.
        observables : list of str, optional
            The variables that are observables. By default they are the axes of the file's data.

        Returns
        -------
        Pdf
            A density like those of `fg.pdf`.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> fg.save(fg.NLL(model, [-1.0, 0.5, 2.0]), "model.json")
        >>> workspace = fg.load("model.json")
        >>> workspace.pdf().pdf([0.0, 1.0]).round(3)
        array([0.399, 0.242])
        """
        index, scope = self._index, self._scope()
        axes = [axis for each in index.sections["data"].values() for axis in each.children("axes", [])]
        known = {axis.name: axis for axis in reversed([*index.extension.children("axes", []), *axes])}
        if observables is None and not known:
            raise index.root.error("There are no data to tell the observables by. Name them, as in observables=['x'].")
        for each in observables or []:
            if each not in known and each not in scope.variables:
                raise unknown_name(each, scope.variables, "variable")
        chosen = [
            known.get(each) or Entry({"name": each}, "", index.root.label) for each in observables or [*known][::-1]
        ]
        scope = scope.over({axis.name: observable_of(axis, index, scope.variables) for axis in chosen})
        joined, unused = index.combined("distributions"), index.unused_distributions()
        name = name or self._config.text("pdf", "")
        name = name or self._only("pdf", list(joined.content) if len(unused) > 1 and joined.content else unused)
        if name in index.sections["distributions"] or name not in joined.content:
            return scope.pdf(name, index.root)
        entry = joined.child(name)
        keys, names = entry.get("fitgraph_values", list, None) or entry.texts("labels"), entry.texts("distributions")
        if len(keys) != len(names):
            raise entry.error("It needs one distribution for each label.")
        pdfs = {key: scope.pdf(each, index.root) for key, each in zip(keys, names, strict=True)}
        return Simultaneous(Observable.discrete(index.own_name(entry.text("index_cat")), keys), pdfs, name=name)

    def data(self, name: str | None = None) -> dict[str, Floats]:
        """Return the columns of one of the file's datasets.

        Parameters
        ----------
        name : str, optional
            The name of the dataset. It can be left out if there is only one.

        Returns
        -------
        dict of str to ndarray
            A column for each observable, and "weights" if there are any. A histogram comes as its bin centres, weighted
            by their contents.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> fg.save(fg.NLL(model, [-1.0, 0.5, 2.0]), "model.json")
        >>> workspace = fg.load("model.json")
        >>> workspace.data()["x"]
        array([-1. ,  0.5,  2. ])
        """
        name = name or self._only("data", self._datasets())
        if name not in self._index.sections["data"] and name in self._index.combined("datasets"):
            columns, weights = joined_columns(self._index, name)
            parts = self._index.combined("datasets").child(name)
            labels = dict(zip(parts.get("indices"), parts.texts("labels"), strict=True))
            columns[parts.text("index_cat")] = np.array([labels[each] for each in columns[parts.text("index_cat")]])
            return columns if weights is None else columns | {"weights": weights}
        entry = self._index.find("data", name)
        found = dataset_of(entry, self._index, self._scope().variables)
        columns = {x.name: found.columns[key] for key, x in found.observables.items()}
        return columns if found.weights is None else columns | {"weights": found.weights}

    @property
    def snapshots(self) -> tuple[str, ...]:
        """The names that `fg.load` takes as `snapshot=`."""
        return tuple(name for name in self._index.sections["parameter_points"] if name != "default_values")

    @property
    def sets(self) -> dict[str, tuple[str, ...]]:
        """The named sets of a RooWorkspace, such as `workspace.sets["ModelConfig_NuisParams"]`."""
        sets = self._index.roofit.child("sets", {})
        return {name: tuple(sets.texts(name)) for name in sets.content}

    @property
    def ranges(self) -> dict[str, dict[str, tuple[float, float]]]:
        """The named ranges of a RooWorkspace, as in `fg.NLL(model, data, ranges=workspace.ranges["signal"])`."""
        return {
            name: self._index.named_range(name, self._index.root)
            for name in self._index.roofit.child("ranges", {}).content
        }

    @property
    def binnings(self) -> dict[str, dict[str, Floats]]:
        """The edges of a RooWorkspace's named binnings, as in `workspace.binnings["coarse"]["x"]`."""
        listed = self._index.roofit.child("binnings", {})
        return {
            name: {key: edges_of(listed.child(name).child(key)) for key in each}
            for name, each in listed.content.items()
        }

    def prune(self, **names: Any) -> Workspace:
        """Return the measurement as a workspace without some of its parts.

        Parameters
        ----------
        **names
            `channels`, `samples`, `modifiers`, `modifier_types` and `measurements`, as for `Workspace.prune`.

        Returns
        -------
        Workspace
            A new workspace.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> channels = [hf.Channel("SR", [15], [signal, background]), hf.Channel("CR", [11], [background])]
        >>> fg.save(fg.Workspace(channels, poi="mu"), "model.json", "hs3")
        >>> workspace = fg.load("model.json")
        >>> [channel.name for channel in workspace.prune(channels=["CR"]).channels]
        ['SR']
        """
        return self._workspace.prune(**names)

    def rename(self, **names: Any) -> Workspace:
        """Return the measurement as a workspace with new names for some of its parts.

        Parameters
        ----------
        **names
            `channels`, `samples`, `modifiers` and `measurements`, each a dict from old names to new, as for
            `Workspace.rename`.

        Returns
        -------
        Workspace
            A new workspace.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> fg.save(fg.NLL(model, [-1.0, 0.5, 2.0]), "model.json")
        >>> workspace = fg.load("model.json")
        >>> sorted(workspace.rename(modifiers={"mean": "mass"}).nll().names)
        ['mass', 'sigma']
        """
        return self._workspace.rename(**names)

    def mask(self, channels: Iterable[str]) -> Workspace:
        """Return the measurement as a workspace with some channels masked, as `Workspace.mask` does.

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
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> channels = [hf.Channel("SR", [15], [signal, background]), hf.Channel("CR", [11], [background])]
        >>> fg.save(fg.Workspace(channels, poi="mu"), "model.json", "hs3")
        >>> workspace = fg.load("model.json")
        >>> workspace.mask("SR")
        <Workspace of 1 channels and 1 bins, with 1 more masked, measuring 'mu'>
        """
        return self._workspace.mask(channels)

    def combine(self, other: Workspace, *, merge_channels: bool = False) -> Workspace:
        """Return the measurement combined with another workspace, as `Workspace.combine` does.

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
            A new workspace, in which parameters are shared by name.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [5], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
        >>> channels = [hf.Channel("SR", [15], [signal, background]), hf.Channel("CR", [11], [background])]
        >>> fg.save(fg.Workspace(channels, poi="mu"), "model.json", "hs3")
        >>> workspace = fg.load("model.json")
        >>> workspace.combine(fg.Workspace([hf.Channel("SR2", [17], [signal, background])], poi="mu"))
        <Workspace of 3 channels and 3 bins, measuring 'mu'>
        """
        return self._workspace.combine(other, merge_channels=merge_channels)

    @functools.cached_property
    def _workspace(self) -> Workspace:
        return self._read(self._likelihood or self._pairing(None, None))

    @property
    def _contents(self) -> Contents:
        return self._workspace._contents

    def _read(self, likelihood: Entry) -> Workspace:
        if self._config.text("pdf", "") in ("model_s", "model_b") and "ModelConfig_bonly" in self._index.roofit.child(
            "configs"
        ):
            raise self._index.root.error(
                "This is the output of Combine's text2workspace.py. Give fitgraph the datacard itself."
            )
        return Workspace._of(Likelihood(self._index, self._analysis, likelihood).contents(self.poi))

    def _scope(self) -> Scope:
        return scope_of(self._index, self._analysis)

    def _pairing(self, pdf: Any, data: Any) -> Entry:
        pdf = pdf or self._config.text("pdf", "") or self._only("pdf", self._index.unused_distributions())
        config = self._config.content if pdf == self._config.text("pdf", "") else {}
        return Entry(
            paired(self._index, pdf, data or self._only("data", self._datasets()), config), "", self._index.root.label
        )

    def _datasets(self) -> list[str]:
        """A RooWorkspace's are named whole, and not by category."""
        joined = self._index.combined("datasets").content if self._index.is_roofit else {}
        parts = {f"{name}_{label}" for name, each in joined.items() for label in each["labels"]}
        return [*joined, *(name for name in self._index.sections["data"] if name not in parts)]

    def _only(self, key: str, names: list[str]) -> str:
        if len(names) == 1:
            return names[0]
        kind = "distributions" if key == "pdf" else "datasets"
        if not names:
            raise self._index.root.error(f"There are no {kind} to choose from.")
        raise self._index.root.error(
            f"Choose among the {kind} {', '.join(names):.500}: by nll(pdf=..., data=...), or --measurement PDF:DATA."
        )


def _started_at(document: Any, label: str, snapshot: str) -> Any:
    """The document with that point laid over its default one, so that it is saved so too."""
    index = Index(document, label)
    points = index.sections["parameter_points"]
    if snapshot not in points:
        raise unknown_name(snapshot, points.keys() - {"default_values"}, "snapshot")
    default = points.get("default_values") or next(iter(points.values()))
    merged = {each.name: each.content for point in (default, points[snapshot]) for each in point.children("parameters")}
    listed = [p.content | {"parameters": list(merged.values())} if p is default else p.content for p in points.values()]
    analyses = [{k: v for k, v in each.content.items() if k != "init"} for each in index.sections["analyses"].values()]
    return document | {"parameter_points": listed, "analyses": analyses}
