"""From distributions and their data to the contents of a workspace."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from fitgraph.formats.hs3 import classes
from fitgraph.formats.hs3.composites import COMPOSITES
from fitgraph.formats.hs3.data import Dataset, dataset_of
from fitgraph.formats.hs3.decays import DECAYS
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.extension import EXTRA_DISTRIBUTIONS, EXTRA_FUNCTIONS
from fitgraph.formats.hs3.functions import FUNCTIONS
from fitgraph.formats.hs3.index import Index
from fitgraph.formats.hs3.roofit_terms import roofit_terms
from fitgraph.formats.hs3.scope import Scope
from fitgraph.formats.hs3.shapes import HEIGHTS, SHAPES
from fitgraph.formats.hs3.templates import Templates
from fitgraph.likelihood.binned import BinnedNLL
from fitgraph.likelihood.constraints import Constraint
from fitgraph.likelihood.histfactory.contents import Contents
from fitgraph.likelihood.histfactory.densities import Densities, Terms
from fitgraph.likelihood.histfactory.measurement import Measurement
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.variables import Parameter

_READERS = {
    "distributions": {**SHAPES, **COMPOSITES, **DECAYS, **EXTRA_DISTRIBUTIONS, classes.DENSITY: classes.read_class},
    "functions": {**FUNCTIONS, **EXTRA_FUNCTIONS, classes.FUNCTION: classes.read_class},
    "heights": HEIGHTS,
}
# ROOT writes the first and reads the second.
_INTEGRATED = ("binsampling", "binsampling_dist")


@dataclass(frozen=True, eq=False)
class Likelihood:
    """One likelihood of a file, which is the source of a workspace's densities."""

    index: Index
    analysis: Entry | None
    entry: Entry

    def contents(self, poi: str | None) -> Contents:
        templates, terms = self._as_read
        densities = [Densities.of(self)] if terms.channels or terms.constraints else []
        if templates is None:
            return Contents((), {}, [Measurement("measurement", poi)], "measurement", densities)
        measurement = replace(templates.measurement, poi=poi)
        return replace(templates._contents, measurements=[measurement], densities=densities, is_pyhf=False)

    @property
    def terms(self) -> Terms:
        return self._as_read[1]

    def with_parameters(self, replacements: Mapping[str, Parameter]) -> Terms:
        return self._read(replacements)[1]._replace(additional=self.terms.additional)

    @functools.cached_property
    def _as_read(self) -> tuple[Workspace | None, Terms]:
        return self._read({})

    def _read(self, replacements: Mapping[str, Parameter]) -> tuple[Workspace | None, Terms]:
        scope = scope_of(self.index, self.analysis)
        scope.replacements = replacements
        return (roofit_terms if self.index.is_roofit else _terms_of)(scope, self.entry)


def scope_of(index: Index, analysis: Entry | None) -> Scope:
    return Scope(index, index.variables(analysis), _READERS)


def _terms_of(scope: Scope, likelihood: Entry) -> tuple[Workspace | None, Terms]:
    index, names, data = scope.index, likelihood.texts("distributions"), likelihood.get("data", list)
    if len(names) != len(data):
        raise likelihood.error(f"It has {len(names)} distributions and {len(data)} datasets.")
    extra, pairs = likelihood.texts("aux_distributions", []), []
    likelihood.allow("fitgraph_labels")
    likelihood.finish()
    for name, each in zip(names, data, strict=True):
        entry = index.find("distributions", name, likelihood)
        dataset = dataset_of(
            Entry(each, "", entry.label) if isinstance(each, dict) else index.find("data", each, likelihood),
            index,
            scope.variables,
        )
        pairs.append((_channel_in(scope, entry, extra), dataset))
    channels = [pair for pair in pairs if pair[0].content.get("type") == "histfactory_dist"]
    templates = Templates(scope, channels).workspace if channels else None
    others: dict[str, Loss] = {}
    taken = {channel.name for channel in templates.channels} if templates else set()
    for number, (entry, dataset) in enumerate(pairs):
        if entry.content.get("type") != "histfactory_dist":
            # One distribution may describe several datasets.
            is_taken = entry.name in others or entry.name in taken
            others[f"{entry.name}_{number}" if is_taken else entry.name] = _loss(scope, entry, dataset)
    for name in extra:
        scope.distribution(name, likelihood)
    for name, constraint in scope.constraints.items():
        if isinstance(constraint, Constraint):
            constraint._name = name
    constraints = {name: each for name, each in scope.constraints.items() if each is not None}
    if templates is None and not others and not constraints:
        raise likelihood.error("It has no distributions.")
    sets = templates._parameter_sets() if templates and constraints else []
    constrained = {p.name for each in sets if each.constraint for p in each.parameters()}
    additional = frozenset(name for name, each in constraints.items() if constrained.intersection(each.names))
    return templates, Terms(others, constraints, additional)


def _channel_in(scope: Scope, entry: Entry, constraints: list[str]) -> Entry:
    """Of a product of one HistFactory channel and constraints, that channel. Otherwise the entry itself."""
    if entry.content.get("type") != "product_dist":
        return entry
    factors = [scope.index.find("distributions", name, entry) for name in entry.texts("factors")]
    channels = [each for each in factors if each.content.get("type") == "histfactory_dist"]
    if len(channels) != 1:
        return entry
    entry.finish()
    constraints += [each.name for each in factors if each is not channels[0]]
    return channels[0]


def _binned_loss(scope: Scope, entry: Entry, data: Dataset) -> Loss:
    """The density lies inside one `binsampling_dist` for each axis."""
    if data.edges is None or data.weights is None:
        raise entry.error("Its data must be binned.")
    left = set(data.observables)
    while True:
        entry.allow("epsilon", "observable")
        if len(left) == 1:
            break
        inner = scope.index.find("distributions", entry.get("pdf"), entry)
        name = entry.get("observable", str)
        if name not in left or inner.content.get("type") not in _INTEGRATED or inner.content.get("observable") == name:
            raise entry.error("Its data have several axes, and the density must be integrated along each.")
        left.remove(name)
        entry.finish()
        entry = inner
    edges = {x.name: each for x, each in zip(data.observables.values(), data.edges, strict=True)}
    with scope.inside(entry):
        return BinnedNLL(
            scope.pdf(entry.get("pdf"), entry), data.weights.reshape([len(e) - 1 for e in data.edges]), edges
        )


def _loss(scope: Scope, entry: Entry, data: Dataset) -> Loss:
    scope = scope.over(data.observables)
    if entry.content.get("type") in _INTEGRATED:
        return _binned_loss(scope, entry, data)
    model = scope.pdf(entry.name, entry)
    columns = {x.name: data.columns[name] for name, x in data.observables.items()}
    with entry.placing():
        if data.edges is None:
            return NLL(model, columns, weights=data.weights, ranges=data.ranges)
        # As in RooFit, the density is taken at the centres. The weights are counts, so errors need no correction.
        loss = NLL(model, columns, weights=data.weights)
        loss._is_weighted = False
        return loss
