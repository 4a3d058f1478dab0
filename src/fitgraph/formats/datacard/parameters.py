"""The parameters and formulas that a card declares, and those of them that a model uses."""

from __future__ import annotations

import dataclasses
import graphlib
import math
from collections.abc import Iterable, Mapping

from fitgraph._iterables import first_of
from fitgraph.formats.datacard.card import Card, Declared, Derived, Systematic
from fitgraph.likelihood.combine.parts import CardParameter, Formula, counted, free, normal
from fitgraph.model.variables import unknown_name

_DEEPEST = 30


class Parameters:
    """`starts` has the formulas' values too."""

    def __init__(self, card: Card, given: Iterable[CardParameter], imported: Mapping[str, CardParameter]) -> None:
        self.declared = {each.name: each for each in given}
        self.formulas: dict[str, Formula] = {}
        constrained = _constrained(card)
        derived = {name: each for name, each in card.definitions.items() if isinstance(each, Derived)}
        for name, (line, _) in constrained.items():
            if name in self.declared or name in derived:
                raise line.error(f"'{name}' is a signal strength or a formula, and cannot be constrained.")
        if (both := first_of(derived.keys() & self.declared.keys())) is not None:
            raise derived[both].line.error(f"'{both}' is a signal strength, and cannot be a formula.")
        self.declared |= {name: each.parameter for name, each in constrained.items()}
        for name, definition in card.definitions.items():
            if isinstance(definition, Declared):
                self.declared.setdefault(name, definition.parameter)
        self.declared |= {
            name: each for name, each in imported.items() if name not in self.declared and name not in derived
        }
        self.starts = {name: each.inits[0] for name, each in self.declared.items()}
        try:
            order = list(graphlib.TopologicalSorter({n: each.arguments for n, each in derived.items()}).static_order())
        except graphlib.CycleError as error:
            circle = error.args[1]
            raise derived[circle[0]].line.error(f"The formulas form a circle: {' -> '.join(circle)}.") from None
        for name in order:
            if name in derived:
                self._derive(name, derived[name])

    def _derive(self, name: str, derived: Derived) -> None:
        line, expression, arguments = derived
        if (argument := first_of(each for each in arguments if each not in self.starts)) is not None:
            raise line.error(unknown_name(argument, self.starts))
        roles = {f"@{index}": each for index, each in enumerate(arguments)} | {each: each for each in arguments}
        with line.blamed():
            start = float(expression.compute({role: self.starts[each] for role, each in roles.items()}))
        depth = 1 + max((self.formulas[each].depth for each in arguments if each in self.formulas), default=0)
        if not abs(start) < 1e30 or math.isnan(start):
            raise line.error(f"'{name}' is {start:g} at the start values.")
        if depth > _DEEPEST:
            raise line.error(f"Formulas depend on each other over more than {_DEEPEST} levels.")
        used = {role: roles[role] for role in expression.mentioned if role in roles}
        self.starts[name], self.formulas[name] = start, Formula(expression, used, depth)

    def used(self, names: Iterable[str], frozen: set[str]) -> tuple[list[CardParameter], dict[str, Formula]]:
        """Those of these names, and what they depend on. Any other would leave a fit undetermined."""
        wanted = set(names)
        for name, formula in reversed(self.formulas.items()):
            if name in wanted:
                wanted.update(formula.arguments.values())
        parameters = [
            dataclasses.replace(each, fixed=[True]) if name in frozen else each
            for name, each in self.declared.items()
            if name in wanted
        ]
        return parameters, {name: formula for name, formula in self.formulas.items() if name in wanted}


def _constrained(card: Card) -> dict[str, Declared]:
    """Lines of one name share a parameter, and its one constraint."""
    found: dict[str, Declared] = {}
    for line, parameter in (
        *(Declared(s.line, _parameter_of(s)) for s in card.systematics),
        *card.constraints.values(),
    ):
        first = found.setdefault(parameter.name, Declared(line, parameter))
        if dataclasses.replace(parameter, bounds=first.parameter.bounds) != first.parameter:
            raise line.error(f"Line {first.line.number} gives '{parameter.name}' another constraint.")
    return found


def _parameter_of(systematic: Systematic) -> CardParameter:
    if systematic.kind == "gmN":
        return counted(systematic.name, systematic.count + 1.0, float(systematic.count))
    name, (low, high), values = systematic.name, systematic.bounds, {each.value for each in systematic.effects.values()}
    if systematic.kind == "unif":
        return free(name, (low + high) / 2, (low, high))
    if systematic.kind == "trG":
        # No yield may turn negative.
        return normal(
            name,
            0.0,
            1.0,
            1.0,
            (max([low, *(-1 / v for v in values if v > 0)]), min([high, *(-1 / v for v in values if v < 0)])),
        )
    if systematic.kind == "gmM":
        if len(values) != 1 or (width := min(values)) > 1:
            raise systematic.line.error("The entries of a gmM must be one number, of at most 1.")
        # A gamma density with a mean of 1 is the likelihood of this count.
        own = dataclasses.replace(counted(name, 1.0, width**-2 - 1), factors=[width**-2])
        return dataclasses.replace(own, bounds=[(max(0.01, 1 - 5 * width), 1 + 5 * width)])
    if systematic.kind.endswith("U"):
        return free(systematic.name, 0.0, (-1.0, 1.0))
    return normal(systematic.name, 0.0, 1.0, 1.0, (-4.0, 4.0) if systematic.kind == "shape" else (-7.0, 7.0))
