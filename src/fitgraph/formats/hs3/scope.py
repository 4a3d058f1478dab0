"""`Scope`: builds the objects that a model refers to, and only those."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from fitgraph.formats.hs3.entries import Entry, is_number
from fitgraph.formats.hs3.index import Index, Variable
from fitgraph.graph.evaluate import evaluate
from fitgraph.likelihood.loss import Loss
from fitgraph.model.integration.adaptive import with_values
from fitgraph.model.observable_leaves import observables_in
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.variables import Observable, Parameter, Value, unknown_name, variables_in
from fitgraph.tracing.array import Array
from fitgraph.tracing.captured import Datum

_MAX_LEVELS = 60
# A density is walked as a tree, so a few levels that each use the next twice would take for ever.
_MAX_PARTS = 10_000
Readers = Mapping[str, Callable[["Scope", Entry], Any]]


class Scope:
    """The same name is an observable in one dataset's scope and a parameter in another's.

    A distribution that depends on no observable is a constraint. Those met are kept in `constraints`, by name.
    """

    def __init__(self, index: Index, variables: dict[str, Variable], readers: Mapping[str, Readers]) -> None:
        self.index, self.variables, self._readers = index, variables, readers
        self.observables: dict[str, Observable] = {}
        self.parameters: dict[str, Parameter] = {}
        # By the model's name for a parameter, another to take its place.
        self.replacements: Mapping[str, Parameter] = {}
        self.constraints: dict[str, Loss | None] = {}
        # The observables that densities are conditional on here, and RooFit's global observables.
        self.conditions, self.measured = frozenset[str](), frozenset[str]()
        self._built: dict[str, Any] = {}
        self._path: list[str] = []
        # By name, the densities that one is made of, with each use counted.
        self._parts: dict[str, int] = {}

    def over(self, observables: Mapping[str, Observable]) -> Scope:
        """With the same parameters and constraints."""
        other = copy.copy(self)
        other.observables, other._built = dict(observables), {}
        return other

    def conditional_on(self, names: Iterable[str]) -> Scope:
        other = self.over(self.observables)
        other.conditions = self.conditions.union(names)
        return other

    def value(self, entry: Entry, key: str) -> Value:
        return self.resolve(entry.get(key), entry)

    def values(self, entry: Entry, key: str) -> list[Value]:
        return [self.resolve(each, entry) for each in entry.get(key, list)]

    def resolve(self, reference: Any, user: Entry) -> Value:
        if is_number(reference) and math.isfinite(reference):
            return float(reference)
        if not isinstance(reference, str):
            raise user.error(f"Expected a name or a finite number, not {reference!r:.60}.")
        if reference in self.observables:
            return self.observables[reference]
        if reference in self.index.sections["functions"]:
            found = self._build("functions", reference, user)
            # As data, so that channels which differ in such numbers share their compiled code.
            return Datum(found) if isinstance(found, float) else found
        if reference in self.index.sections["distributions"]:
            entry = self.index.find("distributions", reference)
            if (reader := self._readers["heights"].get(entry.text("type", ""))) and self.index.is_roofit:
                with self.inside(entry):
                    if not self.observed_in(heights := reader(self, entry)):
                        return heights  # type: ignore[no-any-return]
            raise user.error(f"The distribution '{reference}' is used as a function, which is not supported.")
        if reference in self.parameters or reference in self.variables:
            return self._parameter(reference, user)
        with contextlib.suppress(ValueError):
            return self.resolve(float(reference), user)  # ROOT names a constant after its value.
        known = [*self.variables, *self.index.sections["functions"]]
        raise user.error(str(unknown_name(reference, known, "variable")))

    def knows(self, name: str) -> bool:
        return name in self.variables or name in self.observables or name in self.index.sections["functions"]

    def _parameter(self, name: str, user: Entry) -> Parameter:
        if name not in self.parameters:
            start, low, high = (variable := self.variables[name]).completed()
            with user.placing():
                self.parameters[name] = Parameter(self.index.own_name(name), start, low, high, variable.is_constant)
        return self.replacements.get(self.parameters[name].name, self.parameters[name])

    def distribution(self, name: Any, user: Entry) -> Pdf | None:
        """None for a constraint."""
        if isinstance(name, str) and name in self.constraints:
            return None
        if isinstance(built := self._build("distributions", name, user), Loss):
            self.constraints[name] = built
            return None
        self.count_use(name, user)
        return built  # type: ignore[no-any-return]

    def count_use(self, name: str, user: Entry) -> None:
        """Of a density that has been read, by the one that is being read."""
        for whole in self._path[-1:]:
            self._parts[whole] += self._parts[name]
            if self._parts[whole] > _MAX_PARTS:
                raise user.error(f"It is made of more than {_MAX_PARTS:,} distributions, with each use counted.")

    def pdf(self, name: Any, user: Entry) -> Pdf:
        if (found := self.distribution(name, user)) is None:
            raise user.error(f"'{name}' depends on none of the observables ({', '.join(self.observables) or 'none'}).")
        return found

    def _build(self, section: str, name: Any, user: Entry) -> Any:
        entry = self.index.find(section, name, user)
        if name not in self._built:
            with self.inside(entry):
                if "type" not in entry:
                    raise entry.error("It has no type. ROOT writes only the name of a class that it cannot export.")
                if entry.type not in self._readers[section]:
                    raise entry.error(f"The type {entry.type!r:.60} is not supported.")
                self._built[name] = self._readers[section][entry.type](self, entry)
        return self._built[name]

    @contextlib.contextmanager
    def inside(self, entry: Entry) -> Iterator[None]:
        if entry.name in self._path:
            circle = " -> ".join([*self._path[self._path.index(entry.name) :], entry.name])
            raise entry.error(f"The references are circular: {circle}.")
        if len(self._path) > _MAX_LEVELS:
            raise entry.error(f"References are nested more than {_MAX_LEVELS} deep.")
        self._path.append(entry.name)
        self._parts[entry.name] = 1
        try:
            with entry.placing():
                yield
            entry.finish()
        finally:
            self._path.pop()

    def observed_in(self, *values: Any) -> list[Observable]:
        """Those to be normalised over, in the order of the axes."""
        found = {x.name for x in observables_in([each.node for each in values if isinstance(each, Array)])}
        return [x for key, x in self.observables.items() if x.name in found and key not in self.conditions]


def constant_of(value: Value) -> float | None:
    """Its number, if no free parameter or observable changes it."""
    if not isinstance(value, Array):
        return value
    parameters = variables_in(Parameter, [value.node])
    if not all(each.fixed for each in parameters) or observables_in([value.node]):
        return None
    if isinstance(value, Parameter):
        return value.start
    return float(at_start(value))


def at_start(value: Array) -> Any:
    starts = {each.name: each.start for each in variables_in(Parameter, [value.node])}
    return evaluate(with_values([value.node], starts), {})[0]
