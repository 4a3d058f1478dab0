"""Joins a card's channels, its parameters and what it imports into the contents of a workspace."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fitgraph.formats.datacard.bin_errors import with_bin_errors
from fitgraph.formats.datacard.card import Card, Column, Derived
from fitgraph.formats.datacard.channels import ChannelReader
from fitgraph.formats.datacard.densities import Mixture, add_formula, add_mixture, as_formula
from fitgraph.formats.datacard.parameters import Parameters
from fitgraph.formats.datacard.parser import check_names
from fitgraph.formats.datacard.physics import Physics
from fitgraph.formats.datacard.scales import factor_of, scaled_columns
from fitgraph.formats.datacard.shapes import Shapes
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Scope
from fitgraph.graph.structural import stack
from fitgraph.likelihood.combine.parts import Process
from fitgraph.likelihood.histfactory.channels import Channel
from fitgraph.likelihood.histfactory.contents import Contents, modifiers_in
from fitgraph.likelihood.histfactory.densities import Densities
from fitgraph.likelihood.histfactory.interpolation import COMBINE
from fitgraph.likelihood.histfactory.measurement import Measurement
from fitgraph.likelihood.histfactory.modifiers import BinFactors, Factor, Modifier
from fitgraph.model.variables import Parameter, as_value, variables_in
from fitgraph.tracing.array import Array


def _names_in(modifier: Modifier) -> Sequence[str]:
    return modifier.parameters if isinstance(modifier, BinFactors) else [modifier.name]


class Assembly:
    def __init__(
        self,
        card: Card,
        shapes: Shapes,
        physics: Physics,
        channels: Sequence[tuple[ChannelReader, list[Process]]],
        scale: Mapping[str, Any],
        is_settled: Callable[[str], bool],
    ) -> None:
        self._card, self._imports = card, (imports := shapes.imports)
        for name, (line, place) in card.imported.items():
            if (own := shapes.imported(line, name, place)) != name:
                imports.sections["functions"][name] = {"name": name, "type": "sum", "summands": [own]}
        data = {
            r.name: imports.add("data", f"data_obs_{r.name}", r.data.data)
            for r, _ in channels
            if r.data and r.data.data
        }
        imported = imports.parameters(card.discrete)
        check_names(card, imported)
        named = {*card.names, *physics.parameters, *imports.categories}
        constants = (each for name, each in imported.items() if each.fixed[0] and name not in named)
        imports.folded |= {each.name: each.inits[0] for each in constants if is_settled(each.name)}
        self._functions = self._sorted_functions(
            name for r, own in channels if r.is_binned for p in own for m in p.modifiers for name in _names_in(m)
        )
        self.parameters = Parameters(card, physics.parameters.values(), imported)
        self.groups = {
            name: [own for each in members for own in card.aliases.get(each, [each])]
            for name, members in card.groups.items()
        }
        if len(physics.pois) > 1:
            self.groups.setdefault("POI", physics.pois)
        factors = {pattern: factor_of(pattern, each, self.parameters.declared) for pattern, each in scale.items()}
        scaled = {column: factors[pattern] for column, pattern in scaled_columns(card, scale).items()}
        self._channels, self._mixtures, self._of_bins = list[Channel](), list[Mixture](), list[str]()
        self._scope: Scope | None = None
        for reader, processes in channels:
            for number, each in enumerate(processes):
                if factor := scaled.get(Column(reader.name, each.name)):
                    processes[number] = dataclasses.replace(each, modifiers=[*each.modifiers, factor])
            if reader.is_binned:
                self._channels.append(Channel(reader.name, reader.histogram(), self._with_errors(reader, processes)))
                imports.sections["data"].pop(data.get(reader.name, ""), None)
            else:
                self._mixtures.append(Mixture(reader.name, data[reader.name], processes, reader.shapes))
        if card.statistics:
            self.groups.setdefault("autoMCStats", []).extend(self._of_bins)

    def _sorted_functions(self, wanted: Iterable[str]) -> set[str]:
        """The functions that stay graphs. Those of the `wanted` that are arithmetic become formulas of the card's."""
        card, imports = self._card, self._imports
        if not any(imports.sections.values()) and not card.penalties:
            return set()
        own = {name: each for name, each in card.definitions.items() if isinstance(each, Derived)}
        functions = set(imports.sections["functions"]) - card.definitions.keys()
        waiting = [*wanted, *(name for each in own.values() for name in each.arguments)]
        formulas = dict(own)
        for name in waiting:
            if name in functions and (formula := as_formula(imports, name, card.rate_line)):
                functions.remove(name)
                formulas[name] = card.definitions[name] = formula
                waiting += formula.arguments
        for name, each in own.items():
            add_formula(imports, name, each)
        while moved := [
            n for n, each in formulas.items() if n not in functions and functions.intersection(each.arguments)
        ]:
            functions.update(moved)
            for name in moved:
                del card.definitions[name]
        return functions

    def _with_expressions(self, processes: list[Process]) -> list[Process]:
        def value(name: str) -> Array:
            self._scope = self._scope or self._imports.scope(self.parameters.declared, f"'{self._card.rate_line.file}'")
            found = self._scope.resolve(name, self._scope.index.root)
            return found if isinstance(found, Array) else as_value(found, "A factor")

        def modifier(each: Modifier) -> Modifier:
            if self._functions.isdisjoint(_names_in(each)):
                return each
            is_binned = isinstance(each, BinFactors)
            return Factor(
                each.name, Array(stack([value(n).node for n in _names_in(each)])) if is_binned else value(each.name)
            )

        return (
            [dataclasses.replace(each, modifiers=list(map(modifier, each.modifiers))) for each in processes]
            if self._functions
            else processes
        )

    def _with_errors(self, reader: ChannelReader, processes: list[Process]) -> list[Process]:
        card, parameters, processes = self._card, self.parameters, self._with_expressions(processes)
        if not (statistics := card.statistics.get(reader.name)) or statistics.threshold < 0 or not reader.errors:
            return processes
        left_out = set() if statistics.includes_signal else card.signals
        processes, added = with_bin_errors(
            reader.name, processes, reader.errors, parameters.starts, statistics.threshold, left_out
        )
        for each in added:
            if each.name in parameters.formulas or parameters.declared.setdefault(each.name, each) is not each:
                raise statistics.line.error(f"The name '{each.name}' is needed for a bin, and is already taken.")
        self._of_bins += [each.name for each in added]
        return processes

    def _densities(self, frozen: set[str], label: str) -> list[Densities]:
        imports, penalties = self._imports, []
        for name, (formula, sigma) in self._card.penalties.items():
            add_formula(imports, f"{name}_Func", formula)
            penalties.append(
                imports.add_class("distributions", name, "fitgraph::Penalty", {"x": f"{name}_Func", "sigma": sigma}, {})
            )
        if not self._mixtures and not penalties:
            return []
        from fitgraph.formats.hs3.likelihoods import Likelihood

        content = {
            "distributions": [add_mixture(imports, each) for each in self._mixtures],
            "data": [each.data for each in self._mixtures],
            "fitgraph_labels": [each.name for each in self._mixtures],
            "aux_distributions": penalties,
        }
        declared = {each.name: each for each in self.parameters.used(self.parameters.declared, frozen)[0]}
        return [Densities.of(Likelihood(imports.scope(declared, label).index, None, Entry(content, "", label)))]

    def contents(self, frozen: set[str], measurement: Measurement, label: str) -> Contents:
        card, densities, modifiers = self._card, self._densities(frozen, label), modifiers_in(self._channels)
        expressions = variables_in(Parameter, [each.expression.node for each in modifiers if isinstance(each, Factor)])
        names = [
            *(name for each in modifiers for name in _names_in(each)),
            *(each.name for each in expressions),
            *(name for each in densities for name in each.names),
        ]
        used, formulas = self.parameters.used([*names, *self._of_bins, *card.constraints], frozen)
        declared = {each.name: dataclasses.replace(each, standalone=each.name in card.constraints) for each in used}
        return Contents(
            self._channels,
            {channel.name: COMBINE for channel in self._channels},
            [measurement],
            measurement.name,
            densities,
            declared,
            formulas,
            {group: tuple(name for name in members if name in declared) for group, members in self.groups.items()},
        )
