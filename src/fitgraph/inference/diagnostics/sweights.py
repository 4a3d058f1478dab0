"""sWeights, after Pivk and Le Diberder, Nucl. Instrum. Meth. A 555 (2005) 356."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphError, InputError
from fitgraph.inference.fit.result import Result
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.density import Density
from fitgraph.model.pdf import Sum
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Parameter, unknown_name


def sweights(result: Result, nll: Loss | str | None = None) -> dict[str, Floats]:
    r"""Return the sWeights that separate the components of a fitted `Sum`.

    A histogram of another variable, filled with one component's sWeights, shows that component alone. This holds if,
    within each component, the variable is independent of the fitted ones.

    Parameters
    ----------
    result : Result
        A valid unbinned fit of a `Sum` of two or more densities.
    nll : Loss or str, optional
        One term of a sum of losses, or the label of one category of a `Simultaneous` model.

    Returns
    -------
    dict of str to numpy.ndarray
        For each component, a weight for each event in the order of the data. The key is the name of its yield, or
        else its label. An event outside the fit range gets 0, and an event's own weight multiplies its sWeights.

    Notes
    -----
    The shapes are held as fitted, and the yields N alone are fitted again, with no bounds or constraints. With V the
    covariance of those yields and f the normalised densities, the weight of an event at x for component n is

    .. math:: w_n(x) = \frac{\sum_j V_{nj} f_j(x)}{\sum_k N_k f_k(x)}

    A `Simultaneous` fit of one table gives weights for all its rows, in their order. They are computed within each
    category, and are 0 in the categories that lack the name.

    References
    ----------
    M. Pivk and F. R. Le Diberder, Nucl. Instrum. Meth. A 555 (2005) 356.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> yields = [fg.Parameter("nsig", 300, 0), fg.Parameter("nbkg", 700, 0)]
    >>> model = fg.pdf.Sum([fg.pdf.Gaussian(x, 0, 1), fg.pdf.Uniform(x)], yields=yields)
    >>> result = model.fit(model.sample(seed=1))
    >>> weights = fg.sweights(result)
    >>> print(f"{weights['nsig'].sum():.0f} {result.values['nsig']:.0f}")
    284 284
    """
    if not isinstance(result, Result):
        raise InputError(f"sweights takes the result of a fit, not {type(result).__name__}.")
    terms = _chosen_terms(result, nll)
    is_whole_table = terms[0]._table_rows is not None and not isinstance(nll, NLL | str)
    for term in terms:
        # Beside other categories, one may hold background alone.
        if not isinstance(term.model, Sum) or len(term.model.pdfs) < (1 if len(terms) > 1 else 2):
            place = f" in the category {term._category!r}" if term._category else ""
            raise InputError(f"sWeights need a Sum of two or more densities, which '{term.model.label}'{place} is not.")
    if not result.valid:
        raise FitgraphError(f"sWeights need a valid fit. {result.problems[0]}")
    return _of_table(terms, result.values) if is_whole_table else _of_term(terms[0], result.values)


def _chosen_terms(result: Result, nll: Loss | str | None) -> list[NLL]:
    """One term, or the categories of one table."""
    terms = [term for term in (nll if isinstance(nll, Loss) else result.loss)._terms() if isinstance(term, NLL)]
    labels = [term._category for term in terms if term._category]
    if isinstance(nll, str) and labels:
        if nll not in labels:
            raise unknown_name(nll, labels, "category label")
        terms = [term for term in terms if term._category == nll]
    elif nll is not None and not (isinstance(nll, Loss) and terms and set(nll.names) <= set(result.names)):
        raise InputError(f"{nll!r} is not one of this fit's unbinned terms.")
    rows = terms[0]._table_rows if terms else None
    if len(terms) == 1 or (rows is not None and all(term._table_rows is rows for term in terms)):
        return terms
    if labels and len(set(labels)) == len(labels) and not any(term._table_rows for term in terms):
        raise InputError(
            "The events are not one table, so each category has its own sWeights. "
            f"Name one: sweights(result, {labels[0]!r})."
        )
    raise InputError(f"sWeights need one unbinned NLL, and this fit has {len(terms)}. Name it: sweights(result, nll).")


def _of_table(terms: list[NLL], values: dict[str, float]) -> dict[str, Floats]:
    rows = terms[0]._table_rows
    assert rows is not None
    _check_unnamed(terms)
    count, found = sum(map(len, rows.values())), dict[str, Floats]()
    for term in terms:
        for name, weights in _of_term(term, values).items():
            if name not in found:
                found[name] = np.zeros(count)
            found[name][rows[term._category]] = weights
    return found


def _check_unnamed(terms: list[NLL]) -> None:
    """A Gaussian may be the signal in one category and a background in another, unless their Sums are built alike."""
    first_seen: dict[str, tuple[str, Pdf, list[str]]] = {}
    for term in terms:
        model = cast(Sum, term.model)
        labels = [pdf.label for pdf in model.pdfs]
        for name, pdf, own in zip(_names(model), model.pdfs, model.yields or labels, strict=True):
            if labels.count(pdf.name) == 1 or isinstance(own, Parameter):
                continue
            category, first, others = first_seen.setdefault(name, (term._category, pdf, labels))
            if first is not pdf and others != labels:
                raise InputError(
                    f"'{name}' may be a different component in {category!r} and {term._category!r}. "
                    "Give the densities of each Sum a name=, the same one where they are the same component."
                )


def _of_term(nll: NLL, values: dict[str, float]) -> dict[str, Floats]:
    model, events = cast(Sum, nll.model), nll._data
    shares = np.zeros((len(model.pdfs), len(events if events.kept is None else events.kept)))
    if len(events):
        heights, yields = _components(nll, model, values)
        inside = _shares(heights, yields, np.ones(len(events)) if events.weights is None else events.weights)
        if inside is None:
            whose = f" of {nll._category!r}" if nll._category else ""
            raise FitgraphError(
                f"There are no sWeights, since the data{whose} cannot tell the yields of these densities apart."
            )
        shares[:, slice(None) if events.kept is None else events.kept] = inside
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


def _shares(heights: Floats, yields: Floats, weights: Floats) -> Floats | None:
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
    return None
