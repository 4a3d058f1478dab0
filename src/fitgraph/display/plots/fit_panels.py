"""Chooses the panels of a fit's plot: which terms, which variables and which events."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from fitgraph.display.plots.figures import chosen_names
from fitgraph.errors import InputError
from fitgraph.graph.node import Node
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.marginals.evaluation import names_in
from fitgraph.likelihood.panels.choices import Expressions, bound, category_of, cuts_for, listed
from fitgraph.likelihood.panels.panel import Panel, PanelRequest
from fitgraph.likelihood.panels.share_panel import Tagged, share_panel
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.variables import Observable, variables_in
from fitgraph.tracing.array import Array

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result


def has_panels(result: Result) -> bool:
    return any(term._plot_axes() for term in result.loss._terms())


def panels_of(
    result: Result, observable: Any = None, bins: Any = None, *, band: bool = False, where: Any = None
) -> list[Panel]:
    """A panel for each variable of each term that has selected events."""
    plan = _Plan(result, observable, bins, band, where)
    return [dataclasses.replace(term._panel(request), title=plan.titles[term]) for term, request in plan.requests()]


def share_panels_of(
    result: Result,
    tag: Any,
    observable: Any = None,
    bins: Any = None,
    *,
    band: bool = False,
    where: Any = None,
    is_asymmetry: bool = True,
) -> list[Panel]:
    """A panel for each variable of each term, or of all categories together if the tag tells those apart."""
    kind, option = ("An asymmetry", "tag") if is_asymmetry else ("An efficiency", "passed")
    if not any(isinstance(term, NLL) for term in result.loss._terms()):
        raise InputError(f"{kind} needs an unbinned fit.")
    if tag is None:
        raise InputError(f"{kind} needs {option}=, an observable or an expression of observables.")
    plan = _Plan(result, observable, bins, band, where)
    node = plan.expressions.checked(tag, option)
    if is_asymmetry and node.dtype != "bool" and isinstance(tag, str | Observable):
        x = plan.expressions.known[getattr(tag, "name", tag)]  # type: ignore[arg-type]
        if x.low >= 0:
            example = f"{x.name} == {x.labels[0]!r}" if x.labels else f"{x.name} == {x.high:g}"
            raise InputError(
                f"The tag '{x.name}' is never negative. Say which events are positive, as in tag={example}."
            )
    names, groups = names_in(node), dict[tuple[Any, str], list[Tagged]]()
    for term, request in plan.requests(apart_from=names):
        if isinstance(term, NLL) and (own := bound(node, term)) is not None:
            category = category_of(term)
            key = category[0].name if category and category[0].name in names else term
            groups.setdefault((key, request.axis), []).append(Tagged(term, request, own))
    if not groups:
        raise InputError(f"There is no variable to draw against {listed(node)}. Choose one with observable=.")
    return [
        dataclasses.replace(share_panel(terms, is_asymmetry=is_asymmetry), title=plan.titles.get(key, ""))
        for (key, _), terms in groups.items()
    ]


class _Plan:
    def __init__(self, result: Result, observable: Any, bins: Any, band: bool, where: Any) -> None:
        if not has_panels(result):
            raise InputError(
                "This loss has no data or model to draw as curves. That takes a density, templates or a function."
            )
        terms = [term for term in result.loss._terms() if term._plot_axes()]
        self.titles = {
            term: (term._title or f"Term {number}") if len(terms) > 1 else "" for number, term in enumerate(terms, 1)
        }
        self.expressions = Expressions(terms, result.values)
        given = [x.name for term in terms if isinstance(term, NLL) for x in term._density.conditions]
        known = list(dict.fromkeys([*(axis for term in terms for axis in term._plot_axes() if axis), *given]))
        self._wanted = None if observable is None else self._variables(observable, known)
        if bins is not None and not any(term._takes_bins for term in terms):
            raise InputError("bins applies only to unbinned events. This fit is drawn as it was given.")
        known += self._wanted or []
        self._bins = dict.fromkeys(known, bins)
        if isinstance(bins, Mapping):
            self._bins = {chosen_names([key], known, "observable")[0]: own for key, own in bins.items()}
        condition = None if where is None else self.expressions.condition(where)
        self._cuts = {term: cuts for term in terms if (cuts := cuts_for(condition, term)) is not None}
        if condition is not None and not self._cuts:
            raise InputError(f"None of the fitted events passes where=, the condition on {listed(condition)}.")
        propagate = (lambda curve, jacobian: result._estimate(curve, jacobian).error) if band else None
        self._request = PanelRequest("", result.values, None, len(result.names) - len(result.fixed), propagate)

    def _variables(self, observable: Any, known: list[str]) -> dict[str, Node | None]:
        """By label. An observable needs no node."""
        if isinstance(observable, Mapping) and observable:
            return {str(label): self.expressions.checked(each, "observable") for label, each in observable.items()}
        found: dict[str, Node | None] = {}
        for each in observable if isinstance(observable, list | tuple) and observable else [observable]:
            if isinstance(each, Array) and not isinstance(each, Observable):
                node = self.expressions.checked(each, "observable")
                label = f"f({', '.join(x.name for x in variables_in(Observable, [node]))})"
                while label in found:
                    label = label.replace("(", "'(", 1)
                found[label] = node
            else:
                found[chosen_names([each], known, "observable")[0]] = None
        return found

    def requests(self, apart_from: frozenset[str] | None = None) -> list[tuple[Loss, PanelRequest]]:
        """For a tag on the observables `apart_from`, the default is each other one, or else each conditional column."""
        found = [
            (term, dataclasses.replace(self._request, axis=axis, bins=self._bins.get(axis), variable=node, cuts=cuts))
            for term, cuts in self._cuts.items()
            for axis, node in self._axes(term, apart_from)
        ]
        if not found and self._wanted:
            raise InputError(
                f"No selected term can be drawn in '{next(iter(self._wanted))}'. A derived variable needs an unbinned "
                "fit that has all of its observables."
            )
        return found

    def _axes(self, term: Loss, apart_from: frozenset[str] | None) -> Iterator[tuple[str, Node | None]]:
        own = term._plot_axes()
        given = [x.name for x in term._density.conditions] if isinstance(term, NLL) else []
        if self._wanted is None:
            if apart_from is not None:
                own = [name for name in own if name not in apart_from] or [n for n in given if n not in apart_from]
            yield from ((name, None) for name in own)
            return
        yield from ((name, None) for name in (*own, *given) if name in self._wanted and self._wanted[name] is None)
        for label, node in self._wanted.items():
            if node and isinstance(term, NLL) and (variable := bound(node, term)) and names_in(variable):
                yield label, variable
