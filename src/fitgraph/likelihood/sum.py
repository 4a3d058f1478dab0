"""Losses added together."""

from __future__ import annotations

import functools
import math
import operator
import threading
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.graph.node import Node
from fitgraph.likelihood.compiled.objective import Earlier
from fitgraph.likelihood.compiled.terms import CompiledSum, CompiledTerm
from fitgraph.likelihood.cumulative import Cumulatives
from fitgraph.likelihood.loss import Auxiliary, CountedBins, Draw, Loss, NamedConstraint, Prediction, Tables, all_of
from fitgraph.model.density.blinding import blindings_in
from fitgraph.model.density.shape import Corner
from fitgraph.model.parameter_table import ParameterTable
from fitgraph.model.pdf.envelope import by_index


class LossSum(Loss):
    """Losses that share parameters by name. Mixed kinds are rescaled to errordef 0.5."""

    def __init__(self, terms: Sequence[Loss]) -> None:
        self.terms = tuple(terms)
        self._build()

    def _build(self) -> None:
        terms, self.terms = self.terms, ()
        self._table = ParameterTable()
        self._constraints_by_key: dict[object, tuple[Any, ...]] = {}
        self._kinked_at_zero, self._is_weighted, self._blindings = frozenset(), False, ()
        self._envelopes = ()
        self.device, self._errordefs = "cpu", frozenset[float]()
        self._append([each._up_to_date() for term in terms for each in term._terms()])

    def _append(self, terms: Sequence[Loss]) -> None:
        """Looks at the new terms alone, so that the built-in `sum` takes a time in proportion to their number."""
        constraints, terms = dict(self._constraints_by_key), list(map(self._with_envelopes_of, terms))
        for term in terms:
            if not term._has_scale:
                raise InputError("A LeastSquares with errors=None has no scale of its own, so it cannot be added.")
            if len(gpus := {self.device, term.device} - {"cpu"}) > 1:
                raise InputError(
                    f"One loss uses one GPU, and the terms of this sum are on {' and '.join(sorted(gpus))}."
                )
            self.device = next(iter(gpus), "cpu")
            for key, each in _keyed_constraints(term):
                constraints[key] = (*constraints.get(key, ()), each)
            self._kinked_at_zero |= term._kinked_at_zero
            self._is_weighted |= term._is_weighted
            self._errordefs |= {term.errordef}
        self.terms, self._constraints_by_key = (*self.terms, *terms), constraints
        self._declare(ParameterTable((each for term in terms for each in term._table.wholes()), self._table))
        self.errordef = min(self._errordefs) if len(self._errordefs) == 1 else 0.5
        self._local = threading.local()
        known, self._blindings = self._blindings, tuple(dict.fromkeys(b for t in (self, *terms) for b in t._blindings))
        for blinding in self._blindings:
            for term in terms if blinding in known else self.terms:
                if blinding.name in term._positions and blinding not in term._blindings:
                    # This raises, unless that term only names the parameter.
                    blindings_in(self._make_node())

    def _with_envelopes_of(self, term: Loss) -> Loss:
        """Take note of a new term's envelopes. A parameter that several terms share is penalised once."""
        if not term._envelopes:
            return term
        own = {each.index.name for each in term._envelopes}
        earlier = [each for each in self._envelopes if each.index.name in own]
        by_index([*earlier, *term._envelopes])
        self._envelopes += term._envelopes
        return term._penalising(frozenset().union(*(each._penalised for each in earlier)))

    @functools.cached_property
    def _uses(self) -> Counter[str]:
        return Counter(name for term in self.terms for name in term.names)

    def _unused(self, values: Mapping[str, float]) -> frozenset[str]:
        unused = Counter(name for term in self.terms if term._envelopes for name in term._unused(values))
        return frozenset(name for name, count in unused.items() if count == self._uses[name])

    def _is_current(self) -> bool:
        return all(term._is_current() for term in self.terms)

    def _events(self) -> dict[Node, str]:
        return {node: name for term in self.terms for node, name in term._events().items()}

    def _make_node(self) -> Node:
        """The whole as one graph, for those who read it. Fits compile each term by itself."""
        return functools.reduce(operator.add, (term._node * (self.errordef / term.errordef) for term in self.terms))

    @functools.cached_property
    def _places(self) -> list[Any]:
        return [np.array([self._positions[name] for name in term.names], np.int64) for term in self.terms]

    @functools.cached_property
    def _at_start(self) -> CompiledSum:
        return self._joined([term._at_start for term in self.terms])

    def _compiled_at(self, theta: Floats, level: int = 0, earlier: Earlier = None, *, scatter: str = "") -> CompiledSum:
        accurate = {}
        if earlier and isinstance(before := earlier[0], CompiledSum):
            pairs = zip(before.with_grids, earlier[1], strict=True)
            accurate = {number: before.terms[number].compiled for number, error in pairs if error <= 1}
        return self._joined(
            [
                accurate.get(number) or term._compiled_at(theta[places], level, scatter=scatter)
                if scatter or term._at_start.grids
                else term._at_start
                for number, (term, places) in enumerate(zip(self.terms, self._places, strict=True))
            ]
        )

    def _scatter_at_start(self, method: str) -> CompiledSum:
        return self._joined(
            [term._scatter_at_start(method) if term._is_weighted else term._at_start for term in self.terms]
        )

    def _joined(self, compiled: Sequence[Any]) -> CompiledSum:
        weights = (self.errordef / term.errordef for term in self.terms)
        return CompiledSum(list(map(CompiledTerm, compiled, self._places, weights)), len(self.names))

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
        return [corner for term in self.terms for corner in term._corners({n: values[n] for n in term.names})]

    def _require_model(self) -> None:
        # Beside mere constraints, a bare term must be the likelihood itself and no penalty.
        has_data = any(not term._is_bare and not term._is_auxiliary for term in self.terms)
        for term in self.terms:
            if not (has_data and term._is_bare):
                term._require_model()

    def _asimov(self, values: Mapping[str, float]) -> Loss:
        return LossSum([term._asimov(values) for term in self.terms])

    def _toys(self, values: Mapping[str, float]) -> Draw:
        return all_of([term._toys(values) for term in self.terms])

    def _with_tables(self, tables: Tables) -> Loss:
        return LossSum([term._with_tables(tables) for term in self.terms])

    def _resampled(self) -> Draw:
        return all_of([term._resampled() for term in self.terms])

    def _data_tables(self) -> dict[Hashable, Node]:
        found = filter(None, (term._data_tables() for term in self.terms))
        return {(place, key) if place else key: node for place, own in enumerate(found) for key, node in own.items()}

    def _cumulatives(self, values: Mapping[str, float]) -> list[Cumulatives]:
        return [each for term in self.terms for each in term._cumulatives(values)]

    def _toys_share_graph(self) -> bool:
        return all(term._toys_share_graph() for term in self.terms)

    def _may_be_negative(self, points: Mapping[str, Floats]) -> Any:
        return functools.reduce(operator.or_, (term._may_be_negative(points) for term in self.terms))

    def _deviance(self, values: Mapping[str, float], fixed: set[str]) -> tuple[float, int]:
        deviances, counts = zip(*(term._deviance(values, fixed) for term in self.terms), strict=True)
        return sum(deviances), sum(counts)

    def _counted_bins(self, values: Mapping[str, float]) -> list[CountedBins]:
        return [bins for term in self.terms for bins in term._counted_bins(values)]

    def _auxiliaries(self) -> dict[str, Auxiliary]:
        return joint_auxiliaries(self.terms)

    def _predictions(self) -> list[Prediction]:
        return [prediction for term in self.terms for prediction in term._predictions()]


def added(first: Loss, second: Loss) -> Loss:
    """A constraint that came with the models of both is one measurement, and counts once."""
    start = first if isinstance(first, LossSum) else LossSum([first])
    known, terms = start._constraints_by_key, list[Loss]()
    for term in second._terms():
        _warn_of_repeats(term, known)
        repeated = {each.name for each in term._named_constraints() if _is_repeat(each, known)}
        terms += filter(None, [term._without(repeated) if repeated else term])
    total = object.__new__(LossSum)
    vars(total).update(LossSum.__getstate__(start), _constraints_by_key=known)
    vars(total).pop("model", None)
    total._append([term._up_to_date() for term in terms])
    return total


def _keyed_constraints(term: Loss) -> Iterator[tuple[object, Any]]:
    """Those of its model by name and by parameters, and those that the user gave it by the parameters' set."""
    for named in term._named_constraints():
        yield from ((named.name, named), (named.parameters, named))
    for given in getattr(term, "constraints", ()):
        yield frozenset(given.names), given


def _is_repeat(new: NamedConstraint, known: Mapping[object, Sequence[NamedConstraint]]) -> bool:
    for old in known.get(new.parameters, []):
        # A workspace's constraint has its parameter's name, and another when it comes from an HS3 file.
        is_same_name = old.name == new.name or (old.name,) == old.parameters or (new.name,) == new.parameters
        if _are_alike(new.law, old.law):
            if is_same_name:
                return True
            message = f"The constraints '{old.name}' and '{new.name}' are alike, and both count."
            warnings.warn(f"{message} If they are one measurement, use fg.merge.", FitgraphWarning, stacklevel=5)
    if others := known.get(new.name):
        laws = (f"{kind} ({', '.join(f'{n:.6g}' for n in numbers)})" for kind, *numbers in (others[0].law, new.law))
        raise InputError(
            f"The terms of this sum have different constraints named '{new.name}': {' and '.join(laws)}. "
            "Make them agree, or rename the parameter in one."
        )
    return False


def _are_alike(a: tuple[Any, ...], b: tuple[Any, ...]) -> bool:
    return a[0] == b[0] and len(a) == len(b) and all(map(functools.partial(math.isclose, abs_tol=1e-12), a[1:], b[1:]))


def _warn_of_repeats(term: Loss, known: Mapping[object, Sequence[Any]]) -> None:
    """A constraint that the user gave to two terms counts in each."""
    for new in getattr(term, "constraints", ()):
        if any(
            new is old or new._auxiliaries() == old._auxiliaries() != {} for old in known.get(frozenset(new.names), ())
        ):
            message = f"The constraint on {', '.join(new.names)} is in several terms, and counts in each."
            warnings.warn(f"{message} Give it to one, or add it to the sum.", FitgraphWarning, stacklevel=4)


def joint_auxiliaries(terms: Sequence[Loss]) -> dict[str, Auxiliary]:
    """Several constraints on one parameter act as their weighted mean."""
    found: dict[str, Auxiliary] = {}
    for name, auxiliary in (item for term in terms for item in term._auxiliaries().items()):
        if known := found.get(name):
            a, b = known.width**-2, auxiliary.width**-2
            auxiliary = Auxiliary((a * known.centre + b * auxiliary.centre) / (a + b), (a + b) ** -0.5)
        found[name] = auxiliary
    return found
