"""Combine's default toys: nuisances are drawn from their constraints, and what those measured stays as it is."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from fitgraph.likelihood.combine.split_normal import split_normal_offsets
from fitgraph.likelihood.histfactory.contents import Contents
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.sum import LossSum


def drawn_nuisances(contents: Contents, generator: Generator) -> dict[str, float]:
    """Each within its bounds."""
    drawn: dict[str, float] = {}
    for each in (each for each in contents.fitted_sets() if each.constraint):
        if each.constraint == "poisson":
            values = generator.gamma(np.add(each.auxdata, 1)) / each.factors
        else:
            sigmas = np.array(each.sigmas)
            values = each.auxdata - split_normal_offsets(generator, sigmas - each.skew, sigmas + each.skew)
        drawn |= {p.name: min(max(float(v), p.lower), p.upper) for p, v in zip(each.parameters(), values, strict=True)}
    return drawn


def with_drawn_events(loss: Loss, values: Mapping[str, float], generator: Generator | None) -> Loss:
    """With no generator, the expected ones."""

    def changed(term: Loss) -> Loss:
        own = {name: values[name] for name in term.names}
        if term._is_auxiliary:
            return term
        if isinstance(term, WorkspaceNLL):
            counts, expected = term._observations[0].data, term._expected(own)[0]
            drawn = expected if generator is None else term._toys(own)(generator)[counts]
            return term._with_tables({each.data: each.array for each in term._observations} | {counts: drawn})
        return term._asimov(own) if generator is None else term._with_tables(term._toys(own)(generator))

    terms = list(map(changed, loss._terms()))
    return LossSum(terms) if len(terms) > 1 else terms[0]
