"""A datacard as a workspace."""

from __future__ import annotations

import dataclasses
import math
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Unpack

from fitgraph._iterables import first_of
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.formats.datacard.assembly import Assembly
from fitgraph.formats.datacard.card import Card
from fitgraph.formats.datacard.channels import ChannelReader
from fitgraph.formats.datacard.head import Head
from fitgraph.formats.datacard.lines import is_datacard, read_lines
from fitgraph.formats.datacard.options import CARD_ONLY, CardOptions, chosen, listed
from fitgraph.formats.datacard.parser import parse
from fitgraph.formats.datacard.physics import Physics, physics_of
from fitgraph.formats.datacard.scales import users_physics
from fitgraph.formats.datacard.shapes import Shapes
from fitgraph.likelihood.combine.parts import free
from fitgraph.likelihood.combine.workspace import Datacard
from fitgraph.likelihood.histfactory.measurement import Measurement
from fitgraph.model.variables import number, unknown_name


def read_datacard(
    source: Any, poi: Any = None, is_settled: Callable[[str], bool] = lambda _: False, /, **options: Unpack[CardOptions]
) -> Datacard:
    """A constant of a RooWorkspace that `is_settled` becomes a number, which needs no derivatives."""
    if (option := first_of(sorted(options.keys() - CardOptions.__optional_keys__))) is not None:
        raise InputError(f"There is no option '{option}'. {CARD_ONLY}")
    file, mass = Path(os.path.expanduser(source)), options.get("mass")
    if not (lines := read_lines(file, _keywords(options.get("keywords") or {}))):
        raise InputError(f"There is no datacard in '{file}'.")
    card = parse(lines)
    physics, masked = _physics(card, options), chosen(options.get("mask") or (), card.observed, "channel")
    if masked.issuperset(card.observed):
        raise InputError(f"Every channel of '{file}' is masked.")
    with Shapes(card, _spelt(mass)) as shapes:
        channels = []
        for name in card.observed:
            try:
                channels.append((reader := ChannelReader(card, shapes, name), reader.processes(physics.strengths)))
            except InputError as error:
                if name not in masked:
                    raise
                message = f"The masked channel '{name}' cannot be read, so yields and plots will lack it. {error}"
                warnings.warn(message, FitgraphWarning, stacklevel=3)
        if isinstance(mass, int | float) and "MH" not in card.names:
            _set_mass(physics, shapes, float(mass))
            if is_settled("MH") and physics.parameters["MH"].fixed[0] and "MH" in shapes.imports.variables:
                shapes.imports.folded["MH"] = float(mass)
        assembly = Assembly(card, shapes, physics, channels, options.get("scale") or {}, is_settled)
    groups = assembly.groups
    frozen = chosen(
        options.get("freeze") or (), {**groups, **card.aliases, **assembly.parameters.declared}, "group or parameter"
    )
    frozen = card.frozen.union(frozen, *(groups[name] for name in frozen & groups.keys()))
    poi = getattr(poi, "name", poi)
    measurement = Measurement("datacard", poi or next(iter(physics.pois), "r"))
    contents = assembly.contents(
        frozen.union(*(card.aliases.get(name, ()) for name in frozen)), measurement, f"'{file}'"
    )
    contents = dataclasses.replace(contents, masked=frozenset(masked.intersection(contents.channel_names)))
    if poi is not None and poi not in (
        names := {*(each.name for each in contents.fitted_sets()), *contents.used_by_densities(masked=False)}
    ):
        raise unknown_name(poi, sorted(names))
    return Datacard._of(contents)


def signals_of(file: Path, keywords: Mapping[str, str]) -> set[str]:
    if not is_datacard(file):
        raise InputError(f"Only a datacard says which processes are signals, and '{file}' is none.")
    return Head(read_lines(file, keywords)).card().signals


def _physics(card: Card, options: CardOptions) -> Physics:
    strengths, scale, parameters = (
        options.get("strengths") or {},
        options.get("scale") or {},
        options.get("parameters") or [],
    )
    if not (model := options.get("physics")):
        if options.get("physics_options"):
            raise InputError("The options of a physics model need the model's name too.")
        return users_physics(card, strengths, scale, parameters)
    if strengths or scale or parameters:
        raise InputError("A physics model sets the strengths, so it goes with neither strengths= nor scale=.")
    return physics_of(card, model, listed(options.get("physics_options") or ()))


def _set_mass(physics: Physics, shapes: Shapes, mass: float) -> None:
    """As in Combine, it is free only if a workspace leaves it so, and a yield depends on it."""
    if (given := physics.parameters.get("MH")) is not None:
        low, high = given.bounds[0]
        physics.parameters["MH"] = dataclasses.replace(given, inits=[mass] if low <= mass <= high else given.inits)
        return
    is_free = (
        "MH" in shapes.in_norms and "MH" in shapes.imports.variables and not shapes.imports.variables["MH"].is_constant
    )
    physics.parameters["MH"] = free("MH", mass, (-math.inf, math.inf), fixed=not is_free)


def _keywords(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping) or given.keys() & {"PROCESS", "CHANNEL", "SYSTEMATIC", "MASS", ""}:
        raise InputError("The keywords must be a mapping, without PROCESS, CHANNEL, SYSTEMATIC and MASS.")
    return {str(word): str(value) for word, value in given.items()}


def _spelt(mass: float | str | None) -> str | None:
    """A whole number has no decimal point."""
    return mass if mass is None or isinstance(mass, str) else repr(number(mass, "The mass")).removesuffix(".0")
