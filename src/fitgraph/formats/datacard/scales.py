"""What a user gives as `strengths=` and `scale=`, by column."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.formats.datacard.card import Card, Column
from fitgraph.formats.datacard.lines import is_number
from fitgraph.formats.datacard.options import Names, listed
from fitgraph.formats.datacard.physics import Physics
from fitgraph.graph.node import table
from fitgraph.likelihood.combine.parts import CardParameter, free
from fitgraph.likelihood.histfactory.modifiers import Factor
from fitgraph.model.formula.parser import parse_formula
from fitgraph.model.variables import Parameter, unknown_name, variables_in
from fitgraph.tracing.array import Array
from fitgraph.tracing.python.calls import traced_call


def _by_column(card: Card, patterns: Mapping[str, Names], what: str) -> dict[Column, str]:
    found: dict[Column, str] = {}
    for name, pattern in ((name, each) for name, own in patterns.items() for each in listed(own)):
        channel, _, process = pattern.rpartition("/")
        if not (columns := card.columns(channel or "*", process)):
            known = dict.fromkeys("/".join(each) if channel else each.process for each in card.rates)
            raise unknown_name(pattern, known, "process name")
        for column in columns:
            if found.setdefault(column, name) != name:
                raise InputError(f"Both '{found[column]}' and '{name}' would be the {what} of {column}.")
    return found


def scaled_columns(card: Card, scale: Any) -> dict[Column, str]:
    """Each with its key in `scale`."""
    if not isinstance(scale, Mapping):
        raise InputError(f"scale= takes a mapping such as {{'ggH*': 'kF**2'}}, not {scale!r:.60}.")
    return _by_column(card, {pattern: pattern for pattern in scale}, "scale")


def users_physics(
    card: Card, strengths: Mapping[str, Names] | Names, scale: Mapping[str, Any], parameters: Any
) -> Physics:
    """Signals that are not named keep r."""
    if not isinstance(strengths, Mapping):
        strengths = {f"r_{process}": process for process in listed(strengths)}
    for name, patterns in strengths.items():
        _check_strength_name(str(name), [*listed(patterns), *card.by_process])
    found, scaled = _by_column(card, strengths, "strength"), scaled_columns(card, scale)
    found |= {c: "r" for c in card.rates if c.process in card.signals and c not in found and c not in scaled}
    if not isinstance(parameters, list | tuple) or not all(
        isinstance(each, Parameter) and not each.ndim for each in parameters
    ):
        raise InputError(f"parameters= takes a list of fg.Parameter, each one number, not {parameters!r:.60}.")
    own = [*parameters, *variables_in(Parameter, [each.node for each in scale.values() if isinstance(each, Array)])]
    declared = {name: free(name, 1.0, (0.0, 20.0)) for name in found.values()}
    declared |= {p.name: free(p.name, p.start, (p.lower, p.upper), p.fixed) for p in own if p.name not in card.names}
    return Physics(found, declared, [name for name, each in declared.items() if not each.fixed[0]])


def _check_strength_name(name: str, processes: Sequence[str]) -> None:
    """A formula would become one new parameter, on which the yield depends linearly."""
    is_default = name.startswith("r_") and name[2:] in processes
    if is_number(name) or (re.search(r"[-+*/%^()\[\]@,<>?!=&|]", name) and not is_default):
        raise InputError(
            f"A strength is the name of one parameter, and {name!r:.60} reads as a formula or a number. For a formula, "
            "use scale=, or add lines such as 'kV extArg 1 [0,5]' and 'scale rateParam * PROCESS @0*@0 kV' "
            "to the card, and freeze r."
        )


def factor_of(pattern: str, given: Any, declared: Mapping[str, CardParameter]) -> Factor:
    """Of a formula, a function whose arguments are named after parameters, an expression, or numbers."""

    def named(names: Iterable[str]) -> dict[str, Any]:
        if unknown := [name for name in names if name not in declared]:
            raise InputError(
                f"In the scale of '{pattern}': {unknown_name(unknown[0], declared)} Add it to parameters=."
            )
        return {name: declared[name].parameters()[0] for name in names}

    if isinstance(given, str):
        formula = parse_formula(given)
        given = formula.compute(
            named([name for name in formula.mentioned if name in formula.names or name in declared])
        )
    elif callable(given):
        arguments = inspect.signature(given).parameters.items()
        given = traced_call(
            given, **named([name for name, each in arguments if name in declared or each.default is each.empty])
        )
    if not isinstance(given, Array):
        if (numbers := np.asarray(given)).dtype.kind not in "if":
            raise InputError(f"The scale of '{pattern}' must be a formula, a function or numbers, not {given!r:.60}.")
        given = Array(table(numbers.astype(float)))
    return Factor(f"scale_{pattern}", given)
