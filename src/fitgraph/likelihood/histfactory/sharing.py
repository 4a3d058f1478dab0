"""One definition for a parameter that several workspaces share, or an error that says why there is none."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.likelihood.combine.parts import CardParameter, LogNormal, Morph
from fitgraph.likelihood.histfactory.channels import Channel
from fitgraph.likelihood.histfactory.contents import modifiers_in
from fitgraph.likelihood.histfactory.modifiers import HistoSys, NormSys
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet, are_alike, spelt


class Definition(NamedTuple):
    """`is_interpolated` is True for the θ of a systematic, False for a factor, and None if either may be meant."""

    where: str
    parameters: ParameterSet
    is_interpolated: bool | None


def interpolated_in(channels: Iterable[Channel]) -> set[str]:
    return {each.name for each in modifiers_in(channels) if isinstance(each, NormSys | HistoSys | LogNormal | Morph)}


def declaration_of(found: ParameterSet) -> CardParameter:
    if isinstance(found, CardParameter):
        return found
    if not found.is_scalar:
        raise InputError(f"The factors of the bins of '{found.name}' are also used elsewhere, so it must stay.")
    return CardParameter(**vars(found))


def agreed(name: str, definitions: Sequence[Definition]) -> ParameterSet:
    """It has the one constraint, the range that all allow, and the first start value that lies in that."""
    toposort = sorted(definitions, key=lambda each: (not each.parameters.constraint, each.is_interpolated is None))
    first, sets = toposort[0], [each.parameters for each in toposort]
    for other in toposort[1:]:
        if difference := _difference(first, other):
            raise _clash(name, first, other, difference)
    found = sets[0]
    if any(isinstance(each, CardParameter) and each.standalone for each in sets):
        found = dataclasses.replace(declaration_of(found), standalone=True)
    if all(found.fixed) or len(sets) == 1:
        return found
    bounds = np.array([each.bounds for each in sets])
    low, high = bounds[..., 0].max(axis=0), bounds[..., 1].min(axis=0)
    if (index := first_of(np.flatnonzero((low >= high) & (bounds[0, :, 0] < bounds[0, :, 1])).tolist())) is not None:
        pair = toposort[bounds[:, index, 0].argmax()], toposort[bounds[:, index, 1].argmin()]
        raise _clash(name, *pair, ["within [{:g}, {:g}]".format(*each.parameters.bounds[index]) for each in pair])
    starts = next((s.inits for s in sets if ((low <= s.inits) & (s.inits <= high)).all()), found.inits)
    ranges = list(zip(low.tolist(), high.tolist(), strict=True))
    return dataclasses.replace(found, inits=np.clip(starts, low, high).tolist(), bounds=ranges)


def _clash(name: str, first: Definition, second: Definition, states: Sequence[str]) -> InputError:
    return InputError(
        f"The parameter '{name}' is {states[0]} in {first.where}, and {states[1]} in {second.where}. "
        "Make them agree, or rename it in one."
    )


def _difference(first: Definition, second: Definition) -> list[str] | None:
    """What each says, in the first respect in which they cannot both hold. A constrained one comes first."""
    a, b = pair = first.parameters, second.parameters
    if (a.is_scalar, len(a.inits)) != (b.is_scalar, len(b.inits)):
        return ["one number" if each.is_scalar else f"a factor for each of {len(each.inits)} bins" for each in pair]
    roles = first.is_interpolated, second.is_interpolated
    # A free factor takes a constraint from elsewhere, as a rateParam does from a 'param' line.
    if a.constraint and (b.constraint or (True in roles and roles[1] is not None)) and not are_alike(_law(a), _law(b)):
        return [f"constrained by a {spelt(_law(each))}" if each.constraint else "unconstrained" for each in pair]
    if not a.constraint and set(roles) == {True, False}:
        return ["a systematic's θ" if role else "a factor" for role in roles]
    if list(a.fixed) != list(b.fixed) or (all(a.fixed) and list(a.inits) != list(b.inits)):
        return [f"fixed at {each.inits[0]:.10g}" if any(each.fixed) else "free" for each in pair]
    return None


def _law(each: ParameterSet) -> tuple[Any, ...]:
    widths = [sigma + side * each.skew for sigma in each.sigmas for side in (-1, 1)]
    return str(each.constraint).title(), *each.auxdata, *widths, *each.factors
