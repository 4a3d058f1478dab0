"""The contents of a workspace as a document, ready to be encoded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from fitgraph.formats.hs3.draft import Draft, check_storable
from fitgraph.formats.hs3.likelihoods import Likelihood
from fitgraph.formats.native import FORMAT, VERSION
from fitgraph.likelihood.combine.parts import BinErrors, CardParameter, Process
from fitgraph.likelihood.histfactory import Channel, Factor, Sample, Setting
from fitgraph.likelihood.histfactory.axes import only_axis
from fitgraph.likelihood.histfactory.channels import PositiveSample
from fitgraph.likelihood.histfactory.contents import Contents
from fitgraph.likelihood.histfactory.densities import Densities
from fitgraph.likelihood.histfactory.interpolation import COMBINE
from fitgraph.likelihood.histfactory.modifiers import Modifier
from fitgraph.model.variables import Parameter


def document_of(contents: Contents) -> dict[str, Any]:
    # The reader takes the first measurement by default, and each formula after those that it uses.
    measurements = sorted(contents.measurements, key=lambda each: each.name != contents.chosen)
    formulas = sorted(contents.formulas.items(), key=lambda item: item[1].depth)
    return {
        "format": FORMAT,
        "version": VERSION,
        "channels": [
            {
                "name": channel.name,
                "interpolation": "Combine" if (codes := contents.codes[channel.name]) == COMBINE else dict(codes),
                "observed": channel.observed,
                "samples": list(map(_sample, channel.samples)),
            }
            | _axis(channel)
            for channel in contents.channels
        ],
        "densities": list(map(_densities, contents.densities)),
        "masked": sorted(contents.masked),
        "parameters": list(map(_declared, contents.declared.values())),
        "formulas": [{"name": n, "expression": f.expression.text, "arguments": dict(f.arguments)} for n, f in formulas],
        "groups": dict(contents.groups),
        "measurements": [
            {"name": m.name, "poi": m.poi, "settings": list(map(_setting, m.settings))} for m in measurements
        ],
    }


def _axis(channel: Channel) -> dict[str, Any]:
    axis = only_axis([channel.observed, *(sample.nominal for sample in channel.samples)])
    return {} if axis is None else {"axis": {"edges": axis.edges, "name": axis.name, "title": axis.title}}


def _sample(sample: Sample) -> dict[str, Any]:
    content: dict[str, Any] = {
        "name": sample.name,
        "nominal": sample.nominal,
        "modifiers": list(map(_modifier, sample.modifiers)),
    }
    content |= {"is_positive": True} if isinstance(sample, PositiveSample) else {}
    return content | ({"keeps_sum": sample.keeps_sum} if isinstance(sample, Process) else {})


def _modifier(modifier: Modifier) -> dict[str, Any]:
    content = {"name": modifier.name, "type": modifier.kind}
    if isinstance(modifier, Factor):
        check_storable(modifier.expression.node, f"the {modifier}")
        stored = (draft := Draft()).graph(modifier.expression.node)
        inputs = [_parameter(draft.parameters[name]) for name in stored["inputs"]]
        return {**content, "inputs": inputs, "graph": stored["graph"]}
    pairs = ("shared", "own") if isinstance(modifier, BinErrors) else ()
    return (
        content
        | {key: getattr(modifier, key) for key in vars(modifier)}
        | {key: list(getattr(modifier, key).items()) for key in pairs}
    )


def _bounds(ends: Sequence[float]) -> list[float | None]:
    return [end if math.isfinite(end) else None for end in ends]


def _parameter(p: Parameter) -> dict[str, Any]:
    return {"name": p.name, "start": p.start, "bounds": _bounds((p.lower, p.upper)), "fixed": p.fixed}


def _declared(own: CardParameter) -> dict[str, Any]:
    constraint: dict[str, Any] | None = None
    if own.constraint == "gaussian":
        constraint = {"type": "gaussian", "mean": own.auxdata[0], "sigma": own.sigmas[0], "skew": own.skew}
    elif own.constraint == "poisson":
        constraint = {"type": "poisson", "count": own.auxdata[0], "factor": own.factors[0]}
    return _parameter(own.parameters()[0]) | {"constraint": constraint, "standalone": own.standalone}


def _setting(setting: Setting) -> dict[str, Any]:
    content = vars(setting) | {"bounds": setting.bounds and list(map(_bounds, setting.bounds))}
    return {key: value for key, value in content.items() if value is not None}


def _densities(densities: Densities) -> dict[str, Any]:
    """With the HS3 document as it was read, so that nothing of it is lost."""
    source = densities.source
    assert isinstance(source, Likelihood)
    return {
        "hs3": source.index.root.content,
        "analysis": None if source.analysis is None else source.analysis.name,
        "likelihood": source.entry.content,
        "channels": dict(densities.channels),
        "constraints": densities.constraints,
        "parameters": dict(densities.names),
    }
