"""The parameters and constraints that modifiers call for, with pyhf's defaults, names and order."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.likelihood.histfactory.channels import Channel, Sample
from fitgraph.likelihood.histfactory.measurement import Setting
from fitgraph.likelihood.histfactory.modifiers import BinFactors, Factor
from fitgraph.model.variables import Parameter

_KINDS = ("histosys", "lumi", "normfactor", "normsys", "shapefactor", "shapesys", "staterror")
_GAMMA_BOUNDS = (1e-10, 10.0)


class Use(NamedTuple):
    channel: Channel
    sample: Sample
    modifier: Any

    def __str__(self) -> str:
        return f"the {self.modifier} of the sample '{self.sample.name}' in the channel '{self.channel.name}'"


@dataclass(frozen=True)
class ParameterSet:
    """The parameters of one name. `offsets` says where each channel's begin, if channels have their own."""

    name: str
    is_scalar: bool
    inits: Sequence[float]
    bounds: Sequence[tuple[float, float]]
    fixed: Sequence[bool]
    constraint: Literal["gaussian", "poisson"] | None = None
    auxdata: Sequence[float] = ()
    sigmas: Sequence[float] = ()
    factors: Sequence[float] = ()
    offsets: dict[str, int] = dataclasses.field(default_factory=dict)
    # A Gaussian constraint is wider by this above its centre, and narrower by this below.
    skew: float = 0.0

    def parameters(self) -> list[Parameter]:
        names = [self.name] if self.is_scalar else [f"{self.name}[{index}]" for index in range(len(self.inits))]
        # Published workspaces hold parameters at values outside their bounds, which pyhf's minimisers allow.
        return [
            Parameter(name, start, *((min(low, start), max(high, start)) if fixed else (low, high)), fixed)
            for name, start, (low, high), fixed in zip(names, self.inits, self.bounds, self.fixed, strict=True)
        ]


def are_alike(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two constraints are the same. Each is given as its kind, what was measured, and its widths."""
    return first[0] == second[0] and len(first) == len(second) and np.allclose(first[1:], second[1:], 1e-9, 1e-12)


def spelt(law: Sequence[Any]) -> str:
    kind, *numbers = law
    if kind == "Gaussian" and len(numbers) == 3:
        centre, below, above = numbers
        return f"Gaussian ({centre:.9g} {f'± {above:.9g}' if below == above else f'-{below:.9g} +{above:.9g}'})"
    return f"{kind} ({', '.join(f'{each:.9g}' for each in numbers)})"


# Its width has no default.
LUMI = ParameterSet("lumi", True, [1.0], [(0.0, 10.0)], [False], "gaussian", [1.0], [np.nan])


def parameter_sets(
    channels: Sequence[Channel], settings: Sequence[Setting], declared: Container[str] = ()
) -> list[ParameterSet]:
    """`channels` are sorted by name. The `declared` names are left out."""
    uses: dict[str, dict[str, list[Use]]] = {kind: {} for kind in _KINDS}
    for channel in channels:
        for sample in sorted(channel.samples, key=lambda sample: sample.name):
            for modifier in sorted(sample.modifiers, key=lambda modifier: modifier.name):
                if not isinstance(modifier, Factor | BinFactors) and modifier.name not in declared:
                    uses[modifier.kind].setdefault(modifier.name, []).append(Use(channel, sample, modifier))
    uses["staterror"] = dict(sorted(uses["staterror"].items()))
    first: dict[str, list[Use]] = {}
    for name, group in (item for by_name in uses.values() for item in by_name.items()):
        other = first.setdefault(name, group)
        if other is not group and {other[0].modifier.kind, group[0].modifier.kind} != {"histosys", "normsys"}:
            raise InputError(f"One name cannot serve both {other[0]} and {group[0]}. Rename one.")
    by_name = {setting.name: setting for setting in settings}
    return [_configured(_defaults(name, group), by_name.get(name)) for name, group in first.items()]


def _defaults(name: str, uses: list[Use]) -> ParameterSet:
    match uses[0].modifier.kind:
        case "normfactor":
            return ParameterSet(name, True, [1.0], [(0.0, 10.0)], [False])
        case "lumi":
            return dataclasses.replace(LUMI, name=name)
        case "shapefactor":
            count = len(uses[0].sample.nominal)
            for use in uses:
                if len(use.sample.nominal) != count:
                    raise InputError(f"There are {count} bins in {uses[0]}, and {len(use.sample.nominal)} in {use}.")
            return ParameterSet(name, False, [1.0] * count, [(0.0, 10.0)] * count, [False] * count)
        case "shapesys":
            if len(uses) > 1:
                raise InputError(f"A shapesys belongs to one sample, but {uses[0]} has the name of {uses[1]}.")
            return _bin_factors(name, uses, "poisson")
        case "staterror":
            for use in uses:
                if use.modifier.constraint != uses[0].modifier.constraint:
                    raise InputError(f"The constraints of {uses[0]} and of {use} differ.")
            return _bin_factors(name, uses, uses[0].modifier.constraint)
    return ParameterSet(name, True, [0.0], [(-5.0, 5.0)], [False], "gaussian", [0.0], [1.0])


def _bin_factors(name: str, uses: list[Use], constraint: Literal["gaussian", "poisson"]) -> ParameterSet:
    """A bin with no yield or no error has its factor fixed, and keeps a constraint of width 1."""
    offsets: dict[str, int] = {}
    yields: list[float] = []
    variances: list[float] = []
    for channel, sample, modifier in uses:
        if channel.name not in offsets:
            offsets[channel.name] = len(yields)
            yields += [0.0] * len(sample.nominal)
            variances += [0.0] * len(sample.nominal)
        for index, (nominal, error) in enumerate(zip(sample.nominal, modifier.errors, strict=True)):
            yields[offsets[channel.name] + index] += nominal
            if error > 0 or modifier.kind == "staterror":
                variances[offsets[channel.name] + index] += error * error
    for index in np.flatnonzero(np.less(yields, 0)).tolist():
        message = (
            f"'{name}[{index}]' is fixed at 1, since the yield that it applies to is negative ({yields[index]:g})."
        )
        warnings.warn(message, FitgraphWarning, stacklevel=5)
    fixed = [not (total > 0 and variance > 0) for total, variance in zip(yields, variances, strict=True)]
    taus = [
        1.0 if held else total * total / variance
        for held, total, variance in zip(fixed, yields, variances, strict=True)
    ]
    if (bad := first_of(index for index, tau in enumerate(taus) if not 0 < tau < np.inf)) is not None:
        raise InputError(f"The yield and the error of '{name}[{bad}]' are too large, or too unlike in size.")
    ones = [1.0] * len(fixed)
    common = ParameterSet(name, False, ones, [_GAMMA_BOUNDS] * len(fixed), fixed, constraint, offsets=offsets)
    if constraint == "poisson":
        return dataclasses.replace(common, auxdata=taus, factors=taus)
    return dataclasses.replace(common, auxdata=ones, sigmas=[tau**-0.5 for tau in taus])


def _configured(defaults: ParameterSet, setting: Setting | None) -> ParameterSet:
    name, count = defaults.name, len(defaults.inits)
    changes: dict[str, Any] = {}
    for field in "inits", "bounds", "auxdata", "sigmas", "factors":
        if (given := getattr(setting, field, None)) is None:
            continue
        if not getattr(defaults, field):
            raise InputError(f"The measurement gives '{field}' for '{name}', whose modifier has none.")
        if len(given) != count:
            raise InputError(f"The measurement gives {len(given)} '{field}' for '{name}', which has {count}.")
        changes[field] = given
    if setting and setting.fixed is not None:
        changes["fixed"] = [setting.fixed] * count
    found = dataclasses.replace(defaults, **changes) if changes else defaults
    if list(found.sigmas) == [0] and (found.fixed[0] or found.bounds[0][0] == found.bounds[0][1]):
        # Known exactly, as with LumiRelErr="0". Like a bin with no error, it keeps a constraint of width 1.
        found = dataclasses.replace(found, fixed=[True], sigmas=[1.0])
    if not all(width > 0 for width in (*found.sigmas, *found.factors)):
        raise InputError(
            f"The measurement must give positive '{'sigmas' if found.sigmas else 'factors'}' for '{name}'."
        )
    if found.factors and min(found.auxdata) < 0:
        raise InputError(f"The 'auxdata' of '{name}' are counts, and cannot be negative.")
    return found
