"""Turns a user's `observable=`, `where=` and tag into functions of each term's columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node, constant
from fitgraph.graph.rewrite import strip_markers, substitute
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.marginals.evaluation import Fitted, names_in
from fitgraph.likelihood.marginals.selection import conjuncts
from fitgraph.likelihood.pdf_loss import ModelLoss
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.integration.adaptive import parameters_in, with_values
from fitgraph.model.observable_leaves import in_columns
from fitgraph.model.variables import Observable, unknown_name, variables_in
from fitgraph.tracing.array import Array


def category_of(term: Loss) -> tuple[Observable, float] | None:
    return term._category_value if isinstance(term, ModelLoss) else None


def _observables(term: Loss) -> list[Observable]:
    """Those that an expression may use."""
    own, category = term._density.needs if isinstance(term, ModelLoss) else (), category_of(term)
    return [*own, *(category[:1] if category else ())]


class Expressions:
    """Those of one figure. Parameters in them take their fitted values."""

    def __init__(self, terms: Sequence[Loss], values: Mapping[str, float]) -> None:
        self._values = values
        self.known = {x.name: x for term in terms for x in _observables(term)}

    def checked(self, given: Any, option: str) -> Node:
        """From an expression or the name of an observable."""
        if isinstance(given, str):
            if given not in self.known:
                raise self._unknown(given, option)
            return self.known[given].node
        if not isinstance(given, Array) or given.ndim or not (used := variables_in(Observable, [given.node])):
            raise InputError(f"{option}= must be an expression of observables, not {given!r:.60}.")
        if (name := first_of(x.name for x in used if x.name not in self.known)) is not None:
            raise self._unknown(name, option)
        if (name := first_of(p.name for p in parameters_in([given.node]) if p.name not in self._values)) is not None:
            raise InputError(f"In {option}=: {unknown_name(name, self._values)}")
        return strip_markers(with_values([given.node], self._values))[0]

    def _unknown(self, name: str, option: str) -> InputError:
        return InputError(f"In {option}=: {unknown_name(name, self.known, 'observable')}")

    def condition(self, where: Any) -> Node:
        advice = "Compare observables, and join the comparisons with & and |, as in (abs(m - 5.28) < 0.04) & (q == 1)."
        if not isinstance(where, Array):
            raise InputError(f"where= must be a condition on observables, not {where!r:.60}. {advice}")
        if (node := self.checked(where, "where")).dtype != "bool":
            raise InputError(f"where= must be true or false, and this one of {listed(node)} is a number. {advice}")
        return node


def listed(node: Node) -> str:
    return " and ".join(f"'{x.name}'" for x in variables_in(Observable, [node]))


def bound(node: Node, term: Loss) -> Node | None:
    """As a function of the term's columns, with its category as a number; or None if it lacks an observable."""
    own, category = {x.name: x.node for x in _observables(term)}, category_of(term)
    if category:
        own[category[0].name] = constant(category[1])
    (node,) = substitute([node], {x.node: own.get(x.name, x.node) for x in variables_in(Observable, [node])})
    return in_columns(node) if all(x.name in own for x in variables_in(Observable, [node])) else None


def cuts_for(where: Node | None, term: Loss) -> tuple[Node, ...] | None:
    """The cuts on the term's columns; or None if none of its events is selected."""
    if where is None:
        return ()
    parts = [bound(each, term) for each in conjuncts(where)]
    if not all(each is None or names_in(each) or evaluate([each], {})[0] for each in parts):
        return None
    if not isinstance(term, NLL) and any(each is not None and names_in(each) for each in parts):
        raise InputError(f"where= can cut on {listed(where)} only in an unbinned fit.")
    if None in parts:
        return None
    cuts = tuple(cut for each in parts if each is not None and names_in(each) for cut in conjuncts(each))
    if not isinstance(term, NLL):
        return ()
    fitted, data = Fitted(term._density, {}), term._data
    kept = np.logical_and.reduce([np.ones(len(data), bool), *(fitted.at(cut, data.columns) for cut in cuts)])
    return cuts if kept.any() else None
