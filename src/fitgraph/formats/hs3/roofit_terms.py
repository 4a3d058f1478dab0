"""The terms of a likelihood as RooFit's `createNLL` finds them."""

from __future__ import annotations

import dataclasses
from typing import Any

from fitgraph.formats.hs3.data import Dataset, dataset_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.index import Variable
from fitgraph.formats.hs3.measured_ranges import truncation_of
from fitgraph.formats.hs3.sample_sums import SampleSums, template_edges
from fitgraph.formats.hs3.scope import Scope
from fitgraph.likelihood.binned import BinnedNLL
from fitgraph.likelihood.centred import CentredNLL
from fitgraph.likelihood.constraints import Constraint
from fitgraph.likelihood.histfactory.contents import Contents
from fitgraph.likelihood.histfactory.densities import Terms
from fitgraph.likelihood.histfactory.measurement import Measurement
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.unbinned import NLL

_MAX_FACTORS = 1_000_000


def roofit_terms(scope: Scope, likelihood: Entry) -> tuple[Workspace | None, Terms]:
    index, names, listed = scope.index, likelihood.texts("distributions"), likelihood.get("data", list)
    if len(names) != len(listed):
        raise likelihood.error(f"It has {len(names)} distributions and {len(listed)} datasets.")
    entries = [
        Entry(each, "", likelihood.label) if isinstance(each, dict) else index.find("data", each, likelihood)
        for each in listed
    ]
    _hold_global_observables(scope, likelihood, entries)
    scope.conditions = frozenset(likelihood.texts("fitgraph_conditional_observables", []))
    external, labels = likelihood.texts("aux_distributions", []), likelihood.texts("fitgraph_labels", names)
    likelihood.finish()
    templates, channels, beside = SampleSums(), dict[str, Loss](), list[str]()
    for name, label, entry in zip(names, labels, entries, strict=True):
        # A category whose density has no observable, like one that only holds constraints, has no columns.
        data = dataset_of(entry, index, scope.variables) if entry.get("axes") else Dataset({}, {}, None)
        label = f"{label}_{len(channels)}" if label in channels or label in templates.codes else label
        shapes, others = _factors(scope, name, data, likelihood)
        beside += others
        if len(shapes) == 1 and (edges := template_edges(scope, shapes[0], data.observables)):
            templates.add(scope, shapes[0], label, data, edges)
        elif shapes and (
            loss := _loss(scope, shapes[0] if len(shapes) == 1 else index.find("distributions", name), label, data)
        ):
            channels[label] = loss
    if not templates.channels and not channels and not external:
        raise likelihood.error("Its density depends on none of the data's observables, or there are no events.")
    used = {*templates.declared, *(name for each in channels.values() for name in each.names)}
    constraints = _constraints(scope, templates, used, external, beside)
    constrained = {name for name, each in templates.declared.items() if each.constraint}
    terms = Terms(channels, constraints, frozenset(n for n, each in constraints.items() if constrained & {*each.names}))
    if not templates.channels:
        return None, terms
    contents = Contents(
        templates.channels, templates.codes, [Measurement("measurement")], "measurement", declared=templates.declared
    )
    return Workspace._of(contents), terms


def _hold_global_observables(scope: Scope, likelihood: Entry, datasets: list[Entry]) -> None:
    """Values that the data bring come before those of the workspace."""
    stored = [each.child("fitgraph_global_observables", {}) for each in datasets]
    values = {name: each.number(name) for each in stored for name in each.content}
    scope.measured = frozenset(likelihood.texts("fitgraph_global_observables", list(values)))
    for name in scope.measured:
        known = scope.variables.get(name, Variable())
        scope.variables[name] = dataclasses.replace(known, value=values.get(name, known.value), is_constant=True)


def _factors(scope: Scope, name: str, data: Dataset, user: Entry) -> tuple[list[Entry], list[str]]:
    """Of nested products, the factors that depend on the data, and the names of the others."""
    shapes, constraints, waiting = list[Entry](), list[str](), [name]
    for each in waiting:
        if len(waiting) > _MAX_FACTORS:
            raise user.error(f"The product '{name}' is circular.")
        entry = scope.index.find("distributions", each, user)
        if _is_plain_product(scope, entry, data):
            waiting += [factor for factor in entry.texts("factors") if factor != name]
        elif scope.index.names_behind(each).isdisjoint(data.observables):
            constraints.append(each)
        else:
            shapes.append(entry)
    return shapes, constraints


def _is_plain_product(scope: Scope, entry: Entry, data: Dataset) -> bool:
    """HistFactory says that its sum is normalised over the observables, which it would be anyway."""
    if entry.content.get("type") != "fitgraph_conditional_product_dist":
        return bool(entry.content.get("type") == "product_dist")
    listed = entry.child("normalised_over", {})
    return "conditional_on" not in entry and all(
        data.observables.keys() & scope.index.names_behind(name) <= set(listed.texts(name)) for name in listed.content
    )


def _loss(scope: Scope, entry: Entry, label: str, data: Dataset) -> Loss | None:
    """None for a category with no events and no yield."""
    scope, is_integrated = scope.over(data.observables), entry.content.get("type") == "binsampling_dist"
    model = scope.pdf(entry.get("pdf") if is_integrated else entry.name, entry)
    is_empty = not len(next(iter(data.columns.values()))) or (data.weights is not None and not data.weights.any())
    if is_empty and not model.extended:
        return None
    is_whole = {x.name for x in model.observables} == data.observables.keys() and not model._density.conditions
    if data.edges is None or data.weights is None or not is_whole:
        if is_integrated:
            raise entry.error("Its data must be binned in its observables.")
        kind, given, options = NLL, [data.columns], dict[str, Any](weights=data.weights)
    else:
        kind, shape = BinnedNLL if is_integrated else CentredNLL, [len(each) - 1 for each in data.edges]  # type: ignore[assignment]
        given = [data.weights.reshape(shape), dict(zip(data.observables, data.edges, strict=True))]  # type: ignore[list-item]
        options = {"variances": None if data.variances is None else data.variances.reshape(shape)}
    loss = object.__new__(kind)
    loss._category = label
    with entry.placing():
        kind.__init__(loss, model, *given, **options)
    # The contents of bins are counts, so errors need no correction.
    loss._is_weighted &= data.edges is None or data.variances is not None
    return loss


def _constraints(
    scope: Scope, templates: SampleSums, used: set[str], external: list[str], beside: list[str]
) -> dict[str, Loss]:
    """Those that the tables do not take. One that shares no parameter with the rest of the model is left out."""
    index, wanted = scope.index, []
    used = used | {key for key, each in scope.replacements.items() if each.name in used}
    for name in dict.fromkeys([*external, *beside, *scope.constraints]):
        if name in external or not index.names_behind(name).isdisjoint(used):
            wanted.append(name)
    nested, scope.constraints = scope.constraints, {}
    absorbed = [name for name in wanted if templates.absorbs(scope, index.find("distributions", name))]
    scope.constraints |= dict.fromkeys(absorbed) | {
        name: nested[name] for name in wanted if name in nested and name not in absorbed
    }
    for name in wanted:
        if scope.distribution(name, index.root) is not None:
            raise index.root.error(f"The constraint '{name}' depends on the data.")
    found = {name: each for name, each in scope.constraints.items() if each is not None}
    for name, each in found.items():
        if isinstance(each, Constraint):
            each._name = name
    truncation = truncation_of(scope, scope.constraints) if scope.measured else None
    return found | ({} if truncation is None else {"ranges_of_global_observables": truncation})
