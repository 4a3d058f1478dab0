"""From distributions and their data to a loss."""

from __future__ import annotations

from typing import NamedTuple

from fitgraph.formats.hs3.data import Dataset, dataset_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Scope
from fitgraph.formats.hs3.templates import Templates
from fitgraph.likelihood.binned import BinnedNLL
from fitgraph.likelihood.constraints import Constraint
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.sum import LossSum
from fitgraph.likelihood.unbinned import NLL

# ROOT writes the first and reads the second.
_INTEGRATED = ("binsampling", "binsampling_dist")


class Terms(NamedTuple):
    templates: Workspace | None
    others: list[Loss]

    def total(self) -> Loss:
        losses = [*([] if self.templates is None else [self.templates.nll()]), *self.others]
        return losses[0] if len(losses) == 1 else LossSum(losses)


def terms_of(scope: Scope, likelihood: Entry, poi: str | None) -> Terms:
    index, names, data = scope.index, likelihood.texts("distributions"), likelihood.get("data", list)
    if len(names) != len(data):
        raise likelihood.error(f"It has {len(names)} distributions and {len(data)} datasets.")
    extra, pairs = likelihood.texts("aux_distributions", []), []
    likelihood.finish()
    for name, each in zip(names, data, strict=True):
        entry = index.find("distributions", name, likelihood)
        dataset = dataset_of(index.find("data", each, likelihood), index, scope.variables)
        pairs.append((_channel_in(scope, entry, extra), dataset))
    channels = [pair for pair in pairs if pair[0].content.get("type") == "histfactory_dist"]
    templates = Templates(scope, channels, poi).workspace if channels else None
    others = [_loss(scope, *pair) for pair in pairs if pair[0].content.get("type") != "histfactory_dist"]
    for name in extra:
        scope.distribution(name, likelihood)
    for name, constraint in scope.constraints.items():
        if isinstance(constraint, Constraint):
            constraint._name = name
    others += [each for each in scope.constraints.values() if each is not None]
    if templates is None and not others:
        raise likelihood.error("It has no distributions.")
    return Terms(templates, others)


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
