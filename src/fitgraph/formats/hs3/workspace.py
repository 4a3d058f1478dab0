"""`HS3Workspace`: what `fg.load` gives for an HS3 file."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats.hs3.data import dataset_of, observable_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.index import Index
from fitgraph.formats.hs3.likelihoods import Likelihood, scope_of
from fitgraph.formats.hs3.scope import Scope
from fitgraph.likelihood.histfactory.contents import Contents
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.simultaneous import Simultaneous
from fitgraph.model.variables import Observable, unknown_name


class HS3Workspace:
    """The models and data of a file. Each is built, and checked, only when it is asked for.

    `measurement` names an analysis or a likelihood, or is "PDF:DATA". Edits give it as a `Workspace`.
    """

    def __init__(
        self, document: Any, label: str, *, measurement: str | None = None, poi: Any = None, interpolation: Any = None
    ) -> None:
        if interpolation:
            raise InputError("An HS3 file states its own interpolation, so it takes no other.")
        self._index = index = Index(document, label)
        self._analysis, self._likelihood = self._chosen(measurement)
        self._is_as_read = measurement is None and poi is None
        listed = [] if self._analysis is None else self._analysis.texts("parameters_of_interest", [])
        own = next((index.own_name(name) for name in listed), None)
        self.poi: str | None = own if poi is None else getattr(poi, "name", poi)

    def _chosen(self, name: str | None) -> tuple[Entry | None, Entry | None]:
        index = self._index
        analyses, likelihoods = index.sections["analyses"], index.sections["likelihoods"]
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
            raise unknown_name(name, {**analyses, **likelihoods}, "measurement")
        return None, self._pairing(*name.rsplit(":", 1))

    def __repr__(self) -> str:
        counts = (len(self._index.sections[key]) for key in ("distributions", "data"))
        return "<HS3 workspace of {} distributions and {} datasets, measuring {!r}>".format(*counts, self.poi)

    def nll(
        self, pdf: str | Sequence[str] | None = None, data: str | Sequence[str] | None = None, *, device: str = "cpu"
    ) -> Loss:
        """The negative log-likelihood of the measurement, or of a distribution and a dataset, or of lists of them."""
        workspace = self._workspace if pdf is None and data is None else self._read(self._pairing(pdf, data))
        return workspace.nll(device=device)

    def pdf(self, name: str | None = None, observables: Sequence[str] | None = None) -> Pdf:
        """A distribution, without its constraints. By default the observables are the axes of the file's data."""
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
        joined = index.root.child("misc", {}).child("ROOT_internal", {}).child("combined_distributions", {})
        unused = index.unused_distributions()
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
        """The columns of a dataset, and its "weights" if it has any. Bins are centres weighted by contents."""
        entry = self._index.find("data", name or self._only("data", list(self._index.sections["data"])))
        found = dataset_of(entry, self._index, self._scope().variables)
        columns = {x.name: found.columns[key] for key, x in found.observables.items()}
        return columns if found.weights is None else columns | {"weights": found.weights}

    def prune(self, **names: Any) -> Workspace:
        """The measurement as a workspace without these parts. The arguments are those of `Workspace.prune`."""
        return self._workspace.prune(**names)

    def rename(self, **names: Any) -> Workspace:
        """The measurement as a workspace with new names. The arguments are those of `Workspace.rename`."""
        return self._workspace.rename(**names)

    def mask(self, channels: Iterable[str]) -> Workspace:
        """The measurement as a workspace with these channels masked, as by `Workspace.mask`."""
        return self._workspace.mask(channels)

    def combine(self, other: Workspace, *, merge_channels: bool = False) -> Workspace:
        """The measurement combined with another workspace, as by `Workspace.combine`."""
        return self._workspace.combine(other, merge_channels=merge_channels)

    @functools.cached_property
    def _workspace(self) -> Workspace:
        return self._read(self._likelihood or self._pairing(None, None))

    @property
    def _contents(self) -> Contents:
        return self._workspace._contents

    def _read(self, likelihood: Entry) -> Workspace:
        return Workspace._of(Likelihood(self._index, self._analysis, likelihood).contents(self.poi))

    def _scope(self) -> Scope:
        return scope_of(self._index, self._analysis)

    def _pairing(self, pdf: Any, data: Any) -> Entry:
        pdf = pdf or self._only("pdf", self._index.unused_distributions())
        data = data or self._only("data", list(self._index.sections["data"]))
        pdfs, datasets = (list(each) if isinstance(each, list | tuple) else [each] for each in (pdf, data))
        return Entry({"distributions": pdfs, "data": datasets}, "", self._index.root.label)

    def _only(self, key: str, names: list[str]) -> str:
        if len(names) == 1:
            return names[0]
        kind = "distributions" if key == "pdf" else "datasets"
        if not names:
            raise self._index.root.error(f"There are no {kind} to choose from.")
        raise self._index.root.error(
            f"Choose among the {kind} {', '.join(names):.500}: by nll(pdf=..., data=...), or --measurement PDF:DATA."
        )
