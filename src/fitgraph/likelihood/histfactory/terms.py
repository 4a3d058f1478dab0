"""A workspace's likelihood: one term for all its templates, one for each density, and each constraint once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.likelihood.constraints import Constraint, GaussianConstraint, PoissonConstraint
from fitgraph.likelihood.histfactory.channels import Channel
from fitgraph.likelihood.histfactory.contents import Contents
from fitgraph.likelihood.histfactory.densities import Terms
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet, are_alike, spelt
from fitgraph.likelihood.loss import Loss, Prediction
from fitgraph.likelihood.skewed_constraints import AsymmetricGaussianConstraint
from fitgraph.likelihood.sum import LossSum


def likelihood_of(contents: Contents) -> Loss:
    sets = contents.fitted_sets()
    terms = [_templates(contents, contents.unmasked, sets)] if contents.unmasked else list(_constraints_of(sets))
    masked = []
    if hidden := [channel for channel in contents.channels if channel.name in contents.masked]:
        used = contents.used_by(hidden)
        masked.append(_templates(contents, hidden, [each for name, each in contents.sets.items() if name in used]))
    if contents.densities:
        defined = {p.name: p for each in contents.sets.values() for p in each.parameters()}
        built = [each.terms(defined) for each in contents.densities]
        constraints = _constraints_once(built, terms)
        for densities, own in zip(contents.densities, built, strict=True):
            for old, name in densities.channels.items():
                term = own.channels[name]
                if name != old:
                    # A copy, since other workspaces may have the same term.
                    term = term.to(term.device)
                    term._workspace_channel = name
                (masked if name in contents.masked else terms).append(term)
        terms += constraints
    if masked:
        terms[0] = terms[0].to(terms[0].device)
        terms[0]._masked = tuple(masked)
    return terms[0] if len(terms) == 1 else LossSum(terms)


def masked_in(loss: Loss) -> list[Loss]:
    """The terms that masks have left out of a loss."""
    return [each for term in loss._terms() for each in term._masked]


def with_other_data(
    loss: Loss, values: Mapping[str, float], change: Callable[[Loss, Mapping[str, float]], Loss]
) -> Loss:
    """The loss after a `change` of its data at these values, which its masked channels undergo too."""
    other = change(loss, values)
    for term in other._terms():
        if term._masked:
            starts = ({p.name: p.start for p in each.parameters} | dict(values) for each in term._masked)
            term._masked = tuple(map(change, term._masked, starts))
    return other


def predictions_of(loss: Loss) -> Iterator[Prediction]:
    """A density has the name of its channel in the workspace."""
    for term in loss._terms():
        name = term._workspace_channel
        for node, places, observed in term._predictions():
            if name is not None:
                new = {old: name if len(observed) == 1 else f"{name}_{old}" for old in observed}
                places = [(new[channel], sample, cells) for channel, sample, cells in places]
                observed = {new[channel]: counts for channel, counts in observed.items()}
            yield Prediction(node, places, observed)


def _templates(contents: Contents, channels: Sequence[Channel], sets: Sequence[ParameterSet]) -> Loss:
    used = contents.used_by(channels) if contents.formulas else ()
    formulas = {name: formula for name, formula in contents.formulas.items() if name in used}
    return WorkspaceNLL(channels, contents.codes, sets, formulas, contents.measurement.poi)


def _constraints_of(sets: Sequence[ParameterSet]) -> Iterator[Loss]:
    """For a workspace with no template left to carry them."""
    for each in (each for each in sets if each.constraint):
        for index, parameter in enumerate(each.parameters()):
            term: Constraint
            if each.skew:
                widths = (each.sigmas[index] + side * each.skew for side in (-1, 1))
                term = AsymmetricGaussianConstraint(parameter, each.auxdata[index], *widths)
            elif each.constraint == "gaussian":
                term = GaussianConstraint(parameter, each.auxdata[index], each.sigmas[index])
            else:
                term = PoissonConstraint(parameter * each.factors[index], each.auxdata[index])
            term._name = parameter.name
            yield term


def _constraints_once(files: Sequence[Terms], templates: Sequence[Loss]) -> list[Loss]:
    """Those that neither the templates nor an earlier file have. Within one file, each counts."""
    known: dict[object, Any] = {c.parameters: [c[1:]] for term in templates for c in term._named_constraints()}
    kept = []
    for file in files:
        added: dict[object, Any] = {}
        for name, term in file.constraints.items():
            if not isinstance(term, Constraint):
                kept.append(term)
                continue
            ((_, names, law),) = term._named_constraints()
            if isinstance(term, GaussianConstraint):
                law += tuple(term._covariance_root()[np.tril_indices(len(term._widths), -1)].tolist())
            keys: list[object] = [(each,) for each in term._auxiliaries()] or [names]
            if name in file.additional:
                keys = [("additional", key) for key in keys]
            earlier = [known[key] for key in keys if key in known]
            # An earlier file may have had several on one parameter.
            if earlier and not all(any(n == names and are_alike(law, own) for n, own in laws) for laws in earlier):
                raise InputError(
                    f"There are different constraints on {', '.join(map(repr, names))}: {spelt(earlier[0][0][1])}, and "
                    f"{spelt(law)} in '{name}'. Make them agree, or rename the parameter in one workspace."
                )
            if not earlier:
                kept.append(term)
                for key in keys:
                    added.setdefault(key, []).append((names, law))
        known |= added
    return kept
