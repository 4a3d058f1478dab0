"""sWeights, after Pivk and Le Diberder, Nucl. Instrum. Meth. A 555 (2005) 356."""

from __future__ import annotations

from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, InputError
from fitgraph.inference.fit.result import Result
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.density import Density
from fitgraph.model.pdf import Sum
from fitgraph.model.variables import Parameter


def sweights(result: Result, nll: NLL | str | None = None) -> dict[str, Floats]:
    """For each density of the fitted Sum, a weight for each event, by the name of its yield (or else its label).

    The shapes are held as fitted, and the yields alone are fitted again, with no bounds or constraints. An event
    outside the fit range gets 0, and one with a weight of its own is multiplied by that. `nll` picks a term of a sum,
    or by its label a category of a `Simultaneous` model.
    """
    if not isinstance(result, Result):
        raise InputError(f"sweights takes the result of a fit, not {type(result).__name__}.")
    terms = [term for term in result.loss._terms() if isinstance(term, NLL)]
    if categories := {term._category: term for term in terms if term._category}:
        if not isinstance(nll, NLL) and nll not in categories:
            raise InputError(
                f"Each category has its own sWeights. Name one: sweights(result, {next(iter(categories))!r})."
            )
        nll = categories.get(nll, nll)  # type: ignore[arg-type]
    if nll is None and len(terms) != 1:
        raise InputError(
            f"sWeights need one unbinned NLL, and this fit has {len(terms)}. Name it: sweights(result, nll)."
        )
    nll = terms[0] if nll is None else nll
    if not isinstance(nll, NLL) or not set(nll.names) <= set(result.names):
        raise InputError(f"{nll!r} is not one of this fit's unbinned terms.")
    if not isinstance(model := nll.model, Sum) or len(model.pdfs) < 2:
        raise InputError(f"sWeights need a Sum of two or more densities, which '{model.label}' is not.")
    if not result.valid:
        raise FitgraphError(f"sWeights need a valid fit. {result.problems[0]}")
    events = nll._data
    heights, yields = _components(nll, model, result.values)
    shares = _shares(heights, yields, np.ones(len(events)) if events.weights is None else events.weights)
    if events.kept is not None:
        shares, inside = np.zeros((len(shares), len(events.kept))), shares
        shares[:, events.kept] = inside
    return dict(zip(_names(model), shares, strict=True))


def _names(model: Sum) -> list[str]:
    yields: list[Any] = model.yields or [None] * len(model.pdfs)
    names = [
        each.name if isinstance(each, Parameter) else pdf.label for each, pdf in zip(yields, model.pdfs, strict=True)
    ]
    return [f"{name}_{names[: i + 1].count(name)}" if name in names[:i] else name for i, name in enumerate(names)]


def _components(nll: NLL, model: Sum, values: dict[str, float]) -> tuple[Floats, Floats]:
    """Each density at each event, normalised in the fit range; and its yield there."""
    whole, columns, inner = nll._density, nll._data.columns, [pdf._density for pdf in model.pdfs]
    heights, yields = [], []
    for own, parts in zip(inner, model._terms(inner), strict=True):
        heights.append(whole.at(log_sum_exp.density(own.components()) / own.weight_in(nll._region), values, columns))
        yields.append(whole.at(Density("", parts, extended=True).weight_in(nll._region), values, columns).mean())
    return np.array(np.broadcast_arrays(*heights, nll._data.columns[model.observable.name])[:-1]), np.array(yields)


def _shares(heights: Floats, yields: Floats, weights: Floats) -> Floats:
    yields = yields * (weights.sum() / yields.sum())
    for _ in range(100):
        ratios = heights / (yields @ heights)
        information, slope = (ratios * weights) @ ratios.T, ratios @ weights - 1
        scale = information.diagonal() ** -0.5
        if not np.linalg.cond(information * scale * scale[:, None]) < 1e12:
            break
        step = np.linalg.solve(information, slope)
        if abs(step @ slope) < 1e-18:
            return np.linalg.solve(information, ratios) * weights
        while not ((yields + step) @ heights > 0).all():
            step /= 2
        yields = yields + step
    raise FitgraphError("There are no sWeights, since the data cannot tell the yields of these densities apart.")
