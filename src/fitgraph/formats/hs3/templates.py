"""The `histfactory_dist`s of a likelihood, as one `Workspace`."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats.hs3.data import Dataset, count_of, edges_of
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.index import Variable
from fitgraph.formats.hs3.scope import Scope, constant_of
from fitgraph.likelihood import histfactory as hf
from fitgraph.likelihood.histfactory.axes import axis_with, flattened
from fitgraph.likelihood.histfactory.modifiers import Modifier
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet, parameter_sets
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.model.variables import as_value

_CODES = {"normsys": {1: "code1", 4: "code4", 5: "code4"}, "histosys": {0: "code0", 2: "code2", 4: "code4p"}}
_CONSTRAINTS = {"Gauss": "gaussian", "Gaussian": "gaussian", "Poisson": "poisson", "Const": None}


class _Cells(NamedTuple):
    channel: str
    nominal: Floats
    data: Entry
    # Of a staterror that states none.
    constraint: str


class Templates:
    """Reading them tells the scope of their parameters, since others' terms must share those."""

    def __init__(self, scope: Scope, terms: Sequence[tuple[Entry, Dataset]]) -> None:
        self._scope = scope
        self._codes: dict[str, str] = {}
        # By modifier: the file's names for its parameters in each channel, and what its constraint changes.
        self._names: dict[str, dict[str, list[str]]] = {}
        self._changes: dict[str, dict[str, Any]] = {}
        self._relative_errors: dict[str, dict[str, Floats]] = {}
        self._other_constraints: list[tuple[str, Entry]] = []
        channels = [self._channel(entry, data) for entry, data in terms]
        with scope.index.root.placing():
            toposort = sorted(channels, key=lambda channel: channel.name)
            widths = [hf.Setting(name, **changes) for name, changes in self._changes.items()]
            settings = [self._setting(each) for each in parameter_sets(toposort, widths)]
            self.workspace = Workspace(channels, settings=settings, interpolation=self._codes)
            for each in parameter_sets(toposort, settings):
                for name, parameter in zip(self._file_names(each), each.parameters(), strict=True):
                    if scope.parameters.get(name, parameter).name != parameter.name:
                        raise InputError(
                            f"A custom modifier depends on '{name}', a bin's factor. That is not supported."
                        )
                    scope.parameters[name] = parameter
        for name, user in self._other_constraints:
            scope.distribution(name, user)

    def _channel(self, entry: Entry, data: Dataset) -> hf.Channel:
        with self._scope.inside(entry):
            counts = [count_of(axis) for axis in entry.children("axes")]
            names = [axis.name for axis in entry.children("axes")]
            if data.edges is None and data.weights is not None and set(names) == data.columns.keys():
                # ROOT writes a histogram of several axes as weighted rows.
                edges = list(map(edges_of, entry.children("axes")))
                contents = np.histogramdd([data.columns[each] for each in names], edges, weights=data.weights)[0]
                data = Dataset({each: data.observables[each] for each in names}, {}, contents.ravel(), edges)
            if data.edges is None or counts != [len(each) - 1 for each in data.edges]:
                raise entry.error("Its data must be binned, with as many bins on each axis.")
            if len(names) > 1 and names != list(data.observables):
                raise entry.error("Its data must have the same axes, in the same order.")
            name, count = self._scope.index.own_name(entry.name), math.prod(counts)
            name = name.removeprefix("model_") if name == entry.name else name
            statistics = entry.child("staterror", {})
            if statistics.number("relThreshold", 0):
                raise statistics.error("A 'relThreshold' is not supported. Make those bins' parameters constant.")
            constraint, samples = self._stated(statistics, "Poisson"), []
            statistics.finish()
            for each in entry.children("samples"):
                nominal = each.child("data").numbers("contents", count)
                samples.append(self._sample(each, _Cells(name, nominal, each.child("data"), constraint)))
            assert data.weights is not None
            axes = [axis_with(own, x.name) for own, x in zip(data.edges, data.observables.values(), strict=True)]
            return hf.Channel(name, flattened(data.weights.tolist(), axes), samples)

    def _sample(self, entry: Entry, cells: _Cells) -> hf.Sample:
        modifiers = []
        for each in entry.children("modifiers", []):
            if each.type not in _MODIFIERS:
                raise each.error(f"The type {each.type!r:.60} is not supported.")
            with each.placing():
                modifiers.append(_MODIFIERS[each.type](self, each, cells))
            each.finish()
        entry.finish()
        with entry.placing():
            return hf.Sample(self._scope.index.own_name(entry.name), cells.nominal, modifiers)

    def _scalar(self, entry: Entry, prefix: str = "") -> tuple[str, str]:
        """The names of the parameter, in the file and in the model."""
        given = entry.text("parameter") if "parameter" in entry else prefix + entry.name
        if prefix and given in self._scope.index.sections["functions"]:
            raise entry.error(f"The parameter of a {entry.type} cannot be a function.")
        self._names[name := self._scope.index.own_name(given)] = {"": [given]}
        return given, name

    def _is_gaussian(self, entry: Entry, given: str, name: str, centre: float) -> bool:
        """Take over the modifier's constraint, unless it is of another kind."""
        key = next((key for key in ("constraint_name", "constraint_type", "constraint") if key in entry), None)
        entry.allow("constraint_type", "constraint")
        stated, found = "Gauss" if key is None else entry.text(key), {"auxdata": centre, "sigmas": 1.0}
        if key == "constraint_name" or stated not in _CONSTRAINTS:
            pdf, scope = self._scope.index.find("distributions", stated, entry), self._scope
            if pdf.type not in ("gaussian_dist", "normal_dist") or given not in (pdf.get("x"), pdf.get("mean")):
                self._other_constraints.append((stated, entry))
                return False
            other = pdf.get("mean" if pdf.get("x") == given else "x")
            # Older versions of ROOT leave out the nominal value that their own reader makes.
            measured = centre if other == f"nom_{given}" and not scope.knows(other) else scope.resolve(other, pdf)
            found = {"auxdata": constant_of(measured), "sigmas": constant_of(scope.value(pdf, "sigma"))}  # type: ignore[dict-item]
            if None in found.values():
                raise pdf.error("The centre and the width of a constraint must be constant.")
            scope.constraints[stated] = None
        elif _CONSTRAINTS[stated] != "gaussian":
            raise entry.error(f"The constraint '{stated}' is not supported for a {entry.type}.")
        if self._changes.setdefault(name, found) != found:
            raise entry.error(f"Another modifier gives '{given}' another constraint.")
        return True

    def _systematic(self, entry: Entry) -> str:
        given, name = self._scalar(entry, "alpha_")
        if not self._is_gaussian(entry, given, name, 0.0):
            raise entry.error(f"The constraint of a {entry.type} must be a Gaussian of its parameter.")
        number = entry.number("interpolation", 4)
        if (code := _CODES[entry.type].get(number)) is None:  # type: ignore[call-overload]
            raise entry.error(f"The interpolation {number:g} is not supported.")
        if self._codes.setdefault(entry.type, code) != code:
            raise entry.error(f"Its interpolation differs from that of another {entry.type}, which is not supported.")
        return name

    def _normsys(self, entry: Entry, _: _Cells) -> Modifier:
        return hf.NormSys(self._systematic(entry), *(entry.child("data").number(end) for end in ("lo", "hi")))

    def _histosys(self, entry: Entry, cells: _Cells) -> Modifier:
        ends = (entry.child("data").child(end).numbers("contents", len(cells.nominal)) for end in ("lo", "hi"))
        return hf.HistoSys(self._systematic(entry), *ends)

    def _normfactor(self, entry: Entry, cells: _Cells) -> Modifier:
        given, name = self._scalar(entry)
        if given in self._scope.index.sections["functions"]:
            return self._custom(entry, cells)
        is_constrained = any(entry.get(key, default="Const") != "Const" for key in entry.content if "constraint" in key)
        return hf.Lumi(name) if is_constrained and self._is_gaussian(entry, given, name, 1.0) else hf.NormFactor(name)

    def _custom(self, entry: Entry, _: _Cells) -> Modifier:
        value = self._scope.resolve(entry.text("parameter", entry.name), entry)
        return hf.Factor(entry.name, as_value(value, "A factor"))

    def _per_bin(self, entry: Entry, cells: _Cells, stem: str) -> tuple[str, Floats]:
        """The modifier's name, and a mask that is 0 for bins that are held while others are free."""
        count = len(cells.nominal)
        names = entry.texts("parameters", [f"{stem}_bin_{i}" for i in range(count)])
        if len(names) != count:
            raise entry.error(f"It has {len(names)} parameters for {count} bins.")
        name = self._scope.index.own_name(re.sub(r"(_bin)?_\d+$|\[\d+\]$", "", names[0]))
        if self._names.setdefault(name, {}).setdefault(cells.channel, names) != names:
            raise entry.error("It shares only some of its parameters with another modifier, which is not supported.")
        held = np.array([self._scope.variables.get(each, Variable()).is_constant for each in names])
        # A bin with no error is held.
        return name, np.where(held & ~held.all(), 0.0, 1.0)

    @staticmethod
    def _stated(entry: Entry, default: str) -> str:
        return entry.text("constraint_type", entry.text("constraint", default))

    def _constraint(self, entry: Entry, default: str) -> Any:
        if (stated := self._stated(entry, default)) not in _CONSTRAINTS:
            raise entry.error(f"The constraint {stated!r:.60} is not supported for a {entry.type}.")
        return _CONSTRAINTS[stated]

    def _staterror(self, entry: Entry, cells: _Cells) -> Modifier:
        name, free = self._per_bin(entry, cells, f"gamma_stat_{cells.channel}")
        if (constraint := self._constraint(entry, cells.constraint)) is None:
            return hf.ShapeFactor(name)
        return hf.StatError(name, free * cells.data.numbers("errors", len(free)), constraint)

    def _shapesys(self, entry: Entry, cells: _Cells) -> Modifier:
        name, free = self._per_bin(entry, cells, f"gamma_{entry.name}")
        if (constraint := self._constraint(entry, "Gauss")) is None:
            entry.allow("data")
            return hf.ShapeFactor(name)
        stated = entry.child("data").numbers("vals", len(free))
        variables = [self._scope.variables.get(each) for each in self._names[name][cells.channel]]
        # ROOT writes a ShapeFactor so. The factors of a true ShapeSys with no errors are constant.
        if not stated.any() and any(each is not None and not each.is_constant for each in variables):
            return self._shapefactor(entry, cells)
        relative = free * stated
        if constraint == "poisson":
            return hf.ShapeSys(name, relative * cells.nominal)
        self._relative_errors.setdefault(name, {})[cells.channel] = relative
        return hf.StatError(name, relative * cells.nominal)

    def _shapefactor(self, entry: Entry, cells: _Cells) -> Modifier:
        name, free = self._per_bin(entry, cells, f"gamma_{entry.name}")
        if not free.all():
            raise entry.error("Only some of its parameters are constant, which is not supported.")
        return hf.ShapeFactor(name)

    def _file_names(self, found: ParameterSet) -> list[str]:
        by_channel = self._names[found.name]
        lists = [by_channel[channel] for channel in found.offsets] or list(
            {tuple(each): each for each in by_channel.values()}.values()
        )
        names = [name for each in lists for name in each]
        if not len(set(names)) == len(names) == len(found.inits):
            raise self._scope.index.root.error(
                f"The way that bins share the parameters '{found.name}' is not supported."
            )
        return names

    def _setting(self, found: ParameterSet) -> hf.Setting:
        variables = [self._scope.variables.get(name, Variable()) for name in self._file_names(found)]
        numbers = [each.completed(a, *b) for each, a, b in zip(variables, found.inits, found.bounds, strict=True)]
        changes = dict(self._changes.get(found.name, {}))
        if by_channel := self._relative_errors.get(found.name):
            errors = np.concatenate([by_channel[channel] for channel in found.offsets])
            changes["sigmas"] = np.where(errors > 0, errors, 1.0)
        fixed = all(each.is_constant for each in variables) or None
        return hf.Setting(found.name, [each[0] for each in numbers], [each[1:] for each in numbers], fixed, **changes)


_MODIFIERS = {
    "custom": Templates._custom,
    "histosys": Templates._histosys,
    "normfactor": Templates._normfactor,
    "normsys": Templates._normsys,
    "shapefactor": Templates._shapefactor,
    "shapesys": Templates._shapesys,
    "staterror": Templates._staterror,
}
