"""A document in fitgraph's own format as a `Workspace`."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from msgspec.structs import asdict

from fitgraph.errors import InputError
from fitgraph.formats.histfactory.documents import Fault, converted
from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.index import Index
from fitgraph.formats.hs3.likelihoods import Likelihood
from fitgraph.formats.native import VERSION, schema
from fitgraph.graph import document as graphs
from fitgraph.graph.document.writing import FORMAT as GRAPH_FORMAT
from fitgraph.graph.rewrite import substitute
from fitgraph.likelihood import histfactory as hf
from fitgraph.likelihood.combine.parts import BinErrors, CardParameter, Formula, Process, RateParam, Sideband, free
from fitgraph.likelihood.histfactory.axes import Axis, flattened
from fitgraph.likelihood.histfactory.channels import PositiveSample, refuse_repeats
from fitgraph.likelihood.histfactory.contents import Contents, modifiers_in
from fitgraph.likelihood.histfactory.densities import Densities
from fitgraph.likelihood.histfactory.interpolation import COMBINE, checked_codes
from fitgraph.likelihood.histfactory.modifiers import BinFactors, Modifier
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.model.formula.parser import parse_formula
from fitgraph.model.variables import Parameter, unknown_name
from fitgraph.tracing.array import Array

_MAX_FORMULA_DEPTH = 30


def workspace_from(
    document: Any, label: str, *, measurement: str | None = None, poi: Any = None, interpolation: Any = None
) -> Workspace:
    if (version := document.get("version")) != VERSION:
        raise InputError(f"The format version of {label} is {version!r:.60}, and this fitgraph reads up to {VERSION}.")
    if interpolation:
        raise InputError("This file states the interpolation of each channel, so it takes no other.")
    try:
        with _at(""):
            contents = _contents(converted(document, schema.Workspace), label)
    except Fault as fault:
        raise fault.located(document, label) from None
    if measurement is not None:
        _known([measurement], [each.name for each in contents.measurements], "measurement")
        contents = replace(contents, chosen=measurement)
    if poi is not None:
        listed = [replace(each, poi=poi) if each.name == contents.chosen else each for each in contents.measurements]
        contents = replace(contents, measurements=listed)
    return Workspace._of(contents, label)


@contextlib.contextmanager
def _at(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Fault(path, error) from None


def _known(names: Iterable[str], known: Collection[str], kind: str = "parameter") -> None:
    for name in names:
        if name not in known:
            raise unknown_name(name, known, kind)


def _contents(spec: schema.Workspace, label: str) -> Contents:
    names = [each.name for each in spec.parameters] + [each.name for each in spec.formulas]
    refuse_repeats((f"the parameter or formula '{name}'" for name in names), "The workspace")
    refuse_repeats((f"the measurement '{each.name}'" for each in spec.measurements), "The workspace")
    declared = {each.name: _declared(each) for each in spec.parameters}
    formulas = _formulas(spec.formulas, declared)
    channels, codes = [], {}
    for index, each in enumerate(spec.channels):
        with _at(path := f".channels[{index}]"):
            channels.append(channel := _channel(each, path))
            codes[each.name] = COMBINE if each.interpolation == "Combine" else checked_codes(each.interpolation)
            if each.interpolation == "Combine":
                _check_card(channel, declared, formulas)
    contents = Contents(
        channels,
        codes,
        [hf.Measurement(m.name, m.poi, [hf.Setting(**asdict(s)) for s in m.settings]) for m in spec.measurements],
        spec.measurements[0].name,
        [_densities(each, f"the HS3 part {index} of {label}") for index, each in enumerate(spec.densities)],
        declared,
        formulas,
        {group: tuple(members) for group, members in spec.groups.items()},
        frozenset(spec.masked),
    )
    _known(spec.masked, contents.channel_names, "channel")
    for each_set in contents.sets.values():
        if not each_set.is_scalar and each_set.name in formulas:
            raise InputError(f"'{each_set.name}' is both a formula and a modifier.")
    for modifier in modifiers_in(channels):
        _known(
            filter(None, modifier.parameters) if isinstance(modifier, BinFactors) else (),
            ChainMap[str, Any](declared, formulas),
        )
        if modifier.name in declared and isinstance(modifier, hf.ShapeFactor | hf.ShapeSys | hf.StatError):
            raise InputError(f"The {modifier} has a parameter for each bin, and cannot be declared as one number.")
    return contents


def _parameter(spec: schema.Input) -> Parameter:
    return Parameter(spec.name, spec.start, *spec.bounds, spec.fixed)


def _declared(spec: schema.Parameter) -> CardParameter:
    p, law = _parameter(spec), spec.constraint
    own = replace(free(p.name, p.start, (p.lower, p.upper), p.fixed), standalone=spec.standalone)
    if isinstance(law, schema.Gaussian):
        if abs(law.skew) >= law.sigma:
            raise InputError(f"The skew of '{p.name}' must be smaller than its sigma.")
        return replace(own, constraint="gaussian", auxdata=[law.mean], sigmas=[law.sigma], skew=law.skew)
    return own if law is None else replace(own, constraint="poisson", auxdata=[law.count], factors=[law.factor])


def _formulas(specs: Iterable[schema.Formula], declared: Mapping[str, CardParameter]) -> dict[str, Formula]:
    found: dict[str, Formula] = {}
    for index, spec in enumerate(specs):
        with _at(f".formulas[{index}]"):
            expression, arguments = parse_formula(spec.expression), spec.arguments.values()
            _known(expression.names, spec.arguments, "argument")
            _known((each for each in arguments if each not in found), declared)
            depth = 1 + max((found[each].depth for each in arguments if each in found), default=0)
            if depth > _MAX_FORMULA_DEPTH:
                raise InputError(f"Formulas depend on each other over more than {_MAX_FORMULA_DEPTH} levels.")
            found[spec.name] = Formula(expression, spec.arguments, depth)
    return found


def _channel(spec: schema.Channel, path: str) -> hf.Channel:
    is_card, samples = spec.interpolation == "Combine", list[hf.Sample]()
    layouts = schema.COMBINE if is_card else schema.HISTFACTORY
    for index, each in enumerate(spec.samples):
        with _at(place := f"{path}.samples[{index}]"):
            own = [_modifier(m, layouts, f"{place}.modifiers[{n}]") for n, m in enumerate(each.modifiers)]
            arguments, plain = (each.name, each.nominal, own), PositiveSample if each.is_positive else hf.Sample
            samples.append(Process(*arguments, each.keeps_sum) if is_card else plain(*arguments))
    if spec.axis is None:
        return hf.Channel(spec.name, spec.observed, samples)
    if (size := len(spec.axis.edges) - 1) != len(spec.observed):
        raise InputError(f"Its axis has {size} bins, and its observation has {len(spec.observed)}.")
    axis = Axis(size, spec.axis.name, tuple(spec.axis.edges), title=spec.axis.title)
    return hf.Channel(spec.name, flattened(spec.observed, [axis]), samples)


def _modifier(content: dict[str, Any], layouts: Mapping[type[Modifier], Any], path: str) -> Modifier:
    kind = next((each for each in layouts if each.kind == content.get("type")), None)
    if kind is None:
        raise Fault(path, f"This channel takes no modifier of the type {content.get('type')!r:.60}")
    spec = converted(content, layouts[kind], path)
    if isinstance(spec, schema.Factor):
        return hf.Factor(spec.name, _expression(spec))
    fields: dict[str, Any] = {
        key: dict(value) if key in ("shared", "own") else value for key, value in asdict(spec).items()
    }
    del fields["type"]
    return kind(**fields)


def _expression(spec: schema.Factor) -> Array:
    graph = graphs.graph_from({"format": GRAPH_FORMAT} | spec.graph)
    is_real = all(each.dtype == "float64" for each in (*graph.inputs, *graph.outputs))
    if (
        len(graph.inputs) != len(spec.inputs)
        or len(graph.outputs) != 1
        or any(i.ndim for i in graph.inputs)
        or not is_real
    ):
        raise InputError(f"The graph of '{spec.name}' must take {len(spec.inputs)} numbers, and have one output.")
    inputs = {leaf: _parameter(each).node for leaf, each in zip(graph.inputs, spec.inputs, strict=True)}
    return Array(substitute(graph.outputs, inputs)[0])


def _check_card(channel: hf.Channel, declared: Mapping[str, CardParameter], formulas: Collection[str]) -> None:
    for each in modifiers_in([channel]):
        if isinstance(each, BinErrors):
            for place, name in (*each.shared.items(), *each.own.items()):
                _known([name], declared)
                if not 0 <= place < len(channel.observed) or not declared[name].constraint:
                    raise InputError(f"'{name}' must be constrained, and belong to one of the channel's bins.")
        elif not (isinstance(each, hf.Factor | BinFactors) or (isinstance(each, RateParam) and each.name in formulas)):
            _known([each.name], declared)
            if isinstance(each, Sideband) and declared[each.name].constraint != "poisson":
                raise InputError(f"The {each} needs a Poisson constraint.")


def _densities(spec: schema.Densities, label: str) -> Densities:
    index = Index(spec.hs3, label)
    analysis = None if spec.analysis is None else index.find("analyses", spec.analysis)
    source = Likelihood(index, analysis, Entry(spec.likelihood, "", label))
    whole = Densities.of(source)
    _known(spec.channels, whole.channels, "channel")
    _known(spec.constraints, whole.constraints, "constraint")
    _known(spec.parameters, whole.names)
    return Densities(source, spec.channels, tuple(spec.constraints), {**whole.names, **spec.parameters})
