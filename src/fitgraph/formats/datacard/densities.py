"""A card's channels of densities, its formulas and its `constr` lines, as entries beside those that it imports."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph.errors import InputError
from fitgraph.formats.datacard.card import Derived
from fitgraph.formats.datacard.imports import NAME_IN_FORMULA, Content, Imports
from fitgraph.formats.datacard.lines import Line
from fitgraph.formats.datacard.shapes import Template
from fitgraph.likelihood.combine.parts import LogMorph, LogNormal, Morph, Process, RateParam
from fitgraph.likelihood.histfactory.modifiers import BinFactors, Factor, Modifier
from fitgraph.likelihood.histfactory.variations import steps
from fitgraph.model.formula.parser import parse_formula


class Mixture(NamedTuple):
    """A channel that no table can hold. The contents of a process that is a density are only its rate."""

    name: str
    data: str
    processes: Sequence[Process]
    shapes: Mapping[str, Template]


def add_formula(imports: Imports, name: str, formula: Derived) -> None:
    """Names that a formula cannot spell are given another."""

    def spelt(match: re.Match[str]) -> str:
        argument = formula.arguments[int(match[1])]
        is_plain = re.fullmatch(r"[A-Za-z_]\w*", argument)
        return (
            argument
            if is_plain
            else imports.add(
                "functions", "fitgraph_" + re.sub(r"\W", "_", argument), {"type": "sum", "summands": [argument]}
            )
        )

    text = re.sub(r"(?:@|\bx\[)(\d+)\]?", spelt, formula.expression.text)
    imports.sections["functions"][name] = {"name": name, "type": "generic_function", "expression": text}


def add_mixture(imports: Imports, channel: Mixture) -> str:
    summands = [_density(imports, each, channel.shapes[each.name]) for each in channel.processes]
    yields = [_yield(imports, f"n_exp_bin{channel.name}_proc_{each.name}", each) for each in channel.processes]
    content = {"type": "mixture_dist", "summands": summands, "coefficients": yields, "extended": True}
    return imports.add(
        "distributions",
        f"pdf_bin{channel.name}",
        content | {"fitgraph_names": [each.name for each in channel.processes]},
    )


def _yield(imports: Imports, name: str, process: Process) -> str:
    logarithmic = [each for each in process.modifiers if isinstance(each, LogNormal)]
    others = [each for each in process.modifiers if not isinstance(each, LogNormal | Morph)]
    factors = [_expression(imports, name, each) if isinstance(each, Factor) else each.name for each in others]
    symmetric, skewed = (
        [m for m in logarithmic if math.isclose(m.low * m.high, 1, rel_tol=1e-14) == is_even]
        for is_even in (True, False)
    )
    arguments = {
        "thetaList": [m.name for m in symmetric],
        "asymmThetaList": [m.name for m in skewed],
        "otherFactorList": factors,
    }
    members = {
        "nominalValue": float(sum(process.nominal)),
        "logKappa": [math.log(m.high) for m in symmetric],
        "logAsymmKappa": [[math.log(m.low), math.log(m.high)] for m in skewed],
    }
    return imports.add_class("functions", name, "ProcessNormalization", arguments, members)


def _expression(imports: Imports, name: str, factor: Factor) -> str:
    from fitgraph.formats.hs3.draft import Draft, check_storable

    if factor.expression.ndim:
        raise InputError(f"The {factor} has a value for each bin, and its channel is of densities.")
    check_storable(factor.expression.node, f"the {factor}")
    stored = (draft := Draft()).graph(factor.expression.node)
    stored["inputs"] = [draft.parameters[each].name for each in stored["inputs"]]
    return imports.add("functions", f"{name}_scale", {"type": "fitgraph_graph_function", **stored})


def _density(imports: Imports, process: Process, shape: Template) -> str:
    from fitgraph.formats.roofit.datasets import axis_for

    if not (morphs := [each for each in process.modifiers if isinstance(each, Morph)]) and shape.density:
        return shape.density
    nominal, edges = np.array(process.nominal), shape.edges or {}
    if not morphs:
        data = {"axes": [axis_for(*each) for each in edges.items()], "contents": nominal.clip(0).tolist()}
        return imports.add("distributions", process.name, {"type": "histogram_dist", "data": data})
    is_logarithmic = isinstance(morphs[0], LogMorph)
    down, up = (steps(np.array([getattr(m, end) for m in morphs]), nominal, is_logarithmic) for end in ("low", "high"))
    members = {
        "nominal": nominal.tolist(),
        "scales": [each.scale for each in morphs],
        "odd": ((up - down) / 2).tolist(),
        "even": ((up + down) / 2).tolist(),
        "is_logarithmic": is_logarithmic,
        "edges": {name: each.tolist() for name, each in edges.items()},
    }
    arguments = {"axes": list(edges), "coefficients": [each.name for each in morphs]}
    return imports.add_class("distributions", process.name, "fitgraph::VerticalMorph", arguments, members)


def with_variations(imports: Imports, shape: Template, morphs: Sequence[Morph]) -> Template:
    """A RooParametricHist takes them as steps from its contents at the start."""
    entry, nominal = imports.sections["distributions"][shape.density or ""], shape.contents()
    down, up = (np.array([getattr(m, end) for m in morphs]).T - nominal[:, None] for end in ("low", "high"))
    if entry["arguments"].get("coeffList") or "y" in entry["arguments"] or any(m.scale != 1 for m in morphs):
        raise InputError("Variations need a RooParametricHist of one axis that has none yet, and entries of 1.")
    arguments: Content = entry["arguments"] | {"coeffList": [each.name for each in morphs]}
    members: dict[str, Any] = entry["members"] | {
        "diffs": (up - down).tolist(),
        "sums": (up + down).tolist(),
        "smoothRegion": 1.0,
    }
    return dataclasses.replace(
        shape, density=imports.add_class("distributions", entry["name"], entry["class"], arguments, members)
    )


def shares_of(imports: Imports, shape: Template, axes: Sequence[str]) -> list[Modifier]:
    """What gives each bin its share of a RooParametricHist and of its `_norm`, with the axes in this order."""
    entry, edges = imports.sections["distributions"][shape.density or ""], shape.edges or {}
    name, contents = entry["name"], entry["arguments"]["pars"]
    places = np.arange(len(contents)).reshape([len(each) - 1 for each in edges.values()])
    order = places.transpose([list(edges).index(axis) for axis in axes]).ravel().tolist()
    norm = imports.sections["functions"].get(shape.norm or "", {})
    if entry["arguments"].get("coeffList") or not all(isinstance(each, str) for each in contents):
        arguments = {key: each for key, each in entry["arguments"].items() if key not in ("x", "y")}
        own = imports.add_class(
            "functions", f"{name}_shares", "fitgraph::Shares", arguments, entry["members"] | {"order": order}
        )
        return [RateParam(each) for each in (own, shape.norm) if each]
    of_bins = BinFactors(f"{name}_bins", tuple(contents[place] for place in order))
    # As it usually is.
    if norm.get("type") == "sum" and sorted(map(str, norm["summands"])) == sorted(contents):
        return [of_bins]
    total = imports.add("functions", "fitgraph_total", {"type": "sum", "summands": contents})
    inverse = imports.add("functions", f"{name}_inverse", {"type": "generic_function", "expression": f"1./{total}"})
    return [of_bins, *(RateParam(each) for each in (inverse, shape.norm) if each)]


def as_formula(imports: Imports, name: str, line: Line) -> Derived | None:
    """An imported function as a formula of the card's, which tables hold, if it is plain arithmetic."""
    entry = imports.sections["functions"][name]
    arguments: dict[str, int] = {}

    def spelt(each: Any) -> str:
        return f"@{arguments.setdefault(each, len(arguments))}" if isinstance(each, str) else repr(float(each))

    if entry["type"] in ("sum", "product"):
        text = (
            "+".join(map(spelt, entry["summands"]))
            if entry["type"] == "sum"
            else "*".join(map(spelt, entry["factors"]))
        )
    elif entry["type"] == "generic_function":
        text = NAME_IN_FORMULA.sub(lambda word: spelt(word[0]), entry["expression"])
    else:
        return None
    try:
        return Derived(line, parse_formula(text), tuple(arguments))
    except InputError:
        return None
