"""Losses added together."""

from __future__ import annotations

import functools
import math
import operator
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.graph.node import Node
from fitgraph.likelihood.loss import CountedBins, Draw, Loss, NamedConstraint, Prediction, Prior, Tables, all_of
from fitgraph.model.density.shape import Corner
from fitgraph.model.density.user_function import Formula


class LossSum(Loss):
    """Losses that share parameters by name. Mixed kinds are rescaled to errordef 0.5."""

    def __init__(self, terms: Sequence[Loss]) -> None:
        if not all(term._has_scale for term in terms):
            raise InputError("A LeastSquares with errors=None has no scale of its own, so it cannot be added.")
        self.terms = tuple(terms)
        self._build()

    def _is_current(self) -> bool:
        return all(term._is_current() for term in self.terms)

    def _events(self) -> dict[Node, str]:
        return {node: name for term in self.terms for node, name in term._events().items()}

    def _build(self) -> None:
        terms = self.terms = tuple(term._now() for term in self.terms)
        self._kinked_at_zero = frozenset().union(*(term._kinked_at_zero for term in terms))
        self._is_weighted = any(term._is_weighted for term in terms)
        if len(gpus := {term.device for term in terms} - {"cpu"}) > 1:
            raise InputError(f"One loss uses one GPU, and the terms of this sum are on {' and '.join(sorted(gpus))}.")
        self.device = next(iter(gpus), "cpu")
        errordef = terms[0].errordef if len({term.errordef for term in terms}) == 1 else 0.5
        node = functools.reduce(operator.add, (term._node * (errordef / term.errordef) for term in terms))
        self._define(node, [parameter for term in terms for parameter in term.parameters], errordef)

    def to(self, device: str) -> LossSum:
        other = super().to(device)
        other.terms = tuple(term.to(device) for term in self.terms)
        return other

    def _terms(self) -> Sequence[Loss]:
        return self.terms

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        return next(filter(None, (term._why_not_finite(values) for term in self.terms)), None)

    def _problems(self, values: Mapping[str, float]) -> list[str]:
        return [problem for term in self.terms for problem in term._problems(values)]

    def _corners(self, values: Mapping[str, float]) -> list[Corner]:
        return [corner for term in self.terms for corner in term._corners(values)]

    def _require_model(self) -> None:
        for term in self.terms:
            term._require_model()

    def _asimov(self, values: Mapping[str, float]) -> Loss:
        return LossSum([term._asimov(values) for term in self.terms])

    def _toys(self, values: Mapping[str, float]) -> Draw:
        return all_of([term._toys(values) for term in self.terms])

    def _with_tables(self, tables: Tables) -> Loss:
        return LossSum([term._with_tables(tables) for term in self.terms])

    def _toys_share_graph(self) -> bool:
        return all(term._toys_share_graph() for term in self.terms)

    def _doubtful(self, points: Mapping[str, Floats]) -> Any:
        return functools.reduce(operator.or_, (term._doubtful(points) for term in self.terms))

    def _scatter(self, method: str) -> Node:
        return functools.reduce(operator.add, (t._scatter(method) * (self.errordef / t.errordef) for t in self.terms))

    def _deviance(self, values: Mapping[str, float], fixed: set[str]) -> tuple[float, int]:
        deviances, counts = zip(*(term._deviance(values, fixed) for term in self.terms), strict=True)
        return sum(deviances), sum(counts)

    def _counted_bins(self, values: Mapping[str, float]) -> list[CountedBins]:
        return [bins for term in self.terms for bins in term._counted_bins(values)]

    def _user_code(self) -> list[tuple[Formula, Mapping[str, Floats]]]:
        return [each for term in self.terms for each in term._user_code()]

    def _priors(self) -> dict[str, Prior]:
        return joint_priors(self.terms)

    def _predictions(self) -> list[Prediction]:
        return [prediction for term in self.terms for prediction in term._predictions()]


def added(first: Loss, second: Loss) -> Loss:
    """A constraint that came with the models of both is one measurement, and counts once."""
    _warn_of_repeats(first._terms(), second._terms())
    known: dict[object, list[NamedConstraint]] = defaultdict(list)
    for each in (each for term in first._terms() for each in term._named_constraints()):
        known[each.name].append(each)
        known[each.parameters].append(each)
    terms = list(first._terms())
    for term in second._terms():
        repeated = {each.name for each in term._named_constraints() if _is_repeat(each, known)}
        terms += filter(None, [term._without(repeated) if repeated else term])
    return LossSum(terms)


def _is_repeat(new: NamedConstraint, known: Mapping[object, list[NamedConstraint]]) -> bool:
    for old in known.get(new.parameters, []):
        # A workspace's constraint has its parameter's name, and another when it comes from an HS3 file.
        is_same_name = old.name == new.name or (old.name,) == old.parameters or (new.name,) == new.parameters
        if is_same_name and _are_alike(new.law, old.law):
            return True
    if others := known.get(new.name):
        laws = (f"{kind} ({', '.join(f'{n:.6g}' for n in numbers)})" for kind, *numbers in (others[0].law, new.law))
        raise InputError(
            f"The terms of this sum have different constraints named '{new.name}': {' and '.join(laws)}. "
            "Make them agree, or rename the parameter in one."
        )
    return False


def _are_alike(a: tuple[Any, ...], b: tuple[Any, ...]) -> bool:
    return a[0] == b[0] and len(a) == len(b) and all(map(functools.partial(math.isclose, abs_tol=1e-12), a[1:], b[1:]))


def _warn_of_repeats(first: Sequence[Loss], second: Sequence[Loss]) -> None:
    """A constraint that the user gave to two terms counts in each."""
    earlier, later = (
        [each for term in terms for each in getattr(term, "constraints", ())] for terms in (first, second)
    )
    for new in later:
        if any(new is old or (new.names == old.names and new._priors() == old._priors() != {}) for old in earlier):
            message = f"The constraint on {', '.join(new.names)} is in several terms, and counts in each."
            warnings.warn(f"{message} Give it to one, or add it to the sum.", FitgraphWarning, stacklevel=4)


def joint_priors(terms: Sequence[Loss]) -> dict[str, Prior]:
    """Several constraints on one parameter act as their weighted mean."""
    found: dict[str, Prior] = {}
    for name, prior in (item for term in terms for item in term._priors().items()):
        if known := found.get(name):
            a, b = known.width**-2, prior.width**-2
            prior = Prior((a * known.centre + b * prior.centre) / (a + b), (a + b) ** -0.5)
        found[name] = prior
    return found
