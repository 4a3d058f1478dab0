"""The likelihood of a workspace as `histfactory_dist`s."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from fitgraph.formats.hs3.draft import Draft, Inexpressible
from fitgraph.likelihood import histfactory as hf
from fitgraph.likelihood.combine.parts import CardParameter
from fitgraph.likelihood.histfactory.contents import modifiers_in
from fitgraph.likelihood.histfactory.interpolation import COMBINE
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL
from fitgraph.likelihood.histfactory.parameter_sets import parameter_sets

_TYPES = {"gaussian": "Gauss", "poisson": "Poisson"}


class TemplateWriter:
    """It refuses before it writes anything."""

    def __init__(self, draft: Draft, loss: WorkspaceNLL) -> None:
        if COMBINE in loss._codes or any(isinstance(each, CardParameter) for each in loss._sets):
            raise Inexpressible("it follows Combine's rules, or shares parameters with a model that does")
        if len(loss._codes) > 1:
            raise Inexpressible("its channels differ in their interpolation")
        modifiers = {each.name for each in modifiers_in(loss._channels)}
        for own in loss._sets:
            if own.name not in modifiers or not own.offsets.keys() <= {channel.name for channel in loss._channels}:
                raise Inexpressible(f"'{own.name}' belongs to a masked channel")
        self._draft, self._loss, self._codes = draft, loss, loss._codes[0]
        self._sets = {each.name: each for each in loss._sets}
        widths = [hf.Setting(each.name, sigmas=each.sigmas) for each in loss._sets if each.is_scalar and each.sigmas]
        self._defaults = {each.name: each for each in parameter_sets(loss._channels, widths) if not each.is_scalar}
        self._parameters = {each.name: each.parameters() for each in loss._sets if not each.is_scalar}
        self._constraints: dict[str, str] = {}
        self._as_shapesys = self._checked()

    def _checked(self) -> set[str]:
        """Gives the statistical errors that ROOT cannot derive from the samples', since it has one set a channel."""
        loss, others = self._loss, set()
        for kind, observation in zip(("gaussian", "poisson"), loss._observations[1:], strict=True):
            if not np.array_equal(observation.array, loss._joined(kind, "auxdata")):
                raise Inexpressible("the measurements in its constraints are not its own")
        for channel in loss._channels:
            modifiers: list[Any] = [each for sample in channel.samples for each in sample.modifiers]
            others.update([*Counter(each.name for each in modifiers if each.kind == "staterror")][1:])
            for each in modifiers:
                if each.kind == "histosys" and self._codes["histosys"] != "code4p":
                    raise Inexpressible(f"ROOT does not read a histosys with {self._codes['histosys']}")
                if each.kind == "factor" and each.expression.ndim:
                    raise Inexpressible(f"the {each} differs by bin")
        for name, default in self._defaults.items():
            own = self._sets[name]
            if not all(
                np.allclose(getattr(own, key), getattr(default, key), 1e-14, 0) for key in ("auxdata", "factors")
            ):
                raise Inexpressible(f"the measurement changes the constraint of '{name}'")
            others.update([] if np.allclose(own.sigmas, default.sigmas, 1e-14, 0) else [name])
            if name in others and own.constraint == "poisson":
                raise Inexpressible(f"'{name}' is a second staterror in its channel, with a Poisson constraint")
        return others

    def write(self) -> list[tuple[str, str, dict[str, Any]]]:
        """For each channel: its name, that of its distribution, and its data."""
        draft, written = self._draft, []
        observed = self._loss._predictions()[0].observed
        for channel in self._loss._channels:
            count, name = len(channel.observed), draft.fresh(f"model_{channel.name}", channel.name)
            label = name.removeprefix("model_")
            axes = [{"name": draft.fresh(f"obs_x_{label}"), "min": 0.0, "max": float(count), "nbins": count}]
            samples = [self._sample(channel, sample) for sample in channel.samples]
            content: dict[str, Any] = {"name": name, "type": "histfactory_dist", "axes": axes, "samples": samples}
            # ROOT writes this type in the modifier, but reads it only from the channel.
            for each in (each for sample in samples for each in sample["modifiers"] if each["type"] == "staterror"):
                content["staterror"] = {"constraint_type": each["constraint_type"]}
            draft.sections["distributions"].append(content)
            written.append((label, name, {"type": "binned", "axes": axes, "contents": observed[channel.name].tolist()}))
        return written

    def _sample(self, channel: hf.Channel, sample: hf.Sample) -> dict[str, Any]:
        data = {"contents": sample.nominal}
        for each in sample.modifiers:
            if isinstance(each, hf.StatError) and each.name not in self._as_shapesys:
                data["errors"] = each.errors
        modifiers = [self._modifier(each, channel) for each in sample.modifiers]
        return {"name": self._draft.name_for(sample.name), "data": data, "modifiers": modifiers}

    def _modifier(self, modifier: Any, channel: hf.Channel) -> dict[str, Any]:
        if isinstance(modifier, hf.Factor):
            # A modifier refers to its function by name, even where that is a plain number.
            reference = self._draft.value(modifier.expression, modifier.name)
            if isinstance(reference, float):
                reference = self._draft.add("functions", modifier.name, type="sum", summands=[reference])
            return {"name": reference, "type": "custom"}
        name = self._draft.name_for(modifier.name)
        if not self._sets[modifier.name].is_scalar:
            return {"name": name, **self._per_bin(modifier, channel)}
        content: dict[str, Any] = {"name": name, "type": modifier.kind.replace("lumi", "normfactor"), "parameter": name}
        if isinstance(modifier, hf.NormSys):
            content["data"] = {"lo": modifier.low, "hi": modifier.high}
            content |= {"interpolation": 1} if self._codes["normsys"] == "code1" else {}
        elif isinstance(modifier, hf.HistoSys):
            content["data"] = {"lo": {"contents": modifier.low}, "hi": {"contents": modifier.high}}
        return content | self._constraint(modifier, name)

    def _constraint(self, modifier: Any, name: str) -> dict[str, str]:
        if (own := self._sets[modifier.name]).constraint is None:
            return {}
        if name not in self._constraints:
            content = {"x": name, "mean": self._draft.measurement(name, own.auxdata[0]), "sigma": own.sigmas[0]}
            self._constraints[name] = self._draft.add(
                "distributions", f"{name}Constraint", type="gaussian_dist", **content
            )
        return {"constraint_name": self._constraints[name]}

    def _per_bin(self, modifier: Any, channel: hf.Channel) -> dict[str, Any]:
        own = self._sets[modifier.name]
        bins = slice(first := own.offsets.get(channel.name, 0), first + len(channel.observed))
        content: dict[str, Any] = {"type": modifier.kind}
        content["parameters"] = [self._draft.file_names[each.name] for each in self._parameters[own.name][bins]]
        if own.constraint is not None:
            # The standard has the first key, and ROOT the second.
            content |= dict.fromkeys(("constraint", "constraint_type"), _TYPES[own.constraint])
        if modifier.kind == "shapesys" or own.name in self._as_shapesys:
            errors = np.array(own.sigmas[bins]) if own.sigmas else np.array(own.factors[bins]) ** -0.5
            content["type"] = "shapesys"
            content["data"] = {"vals": np.where(self._defaults[own.name].fixed[bins], 0.0, errors).tolist()}
        return content


def name_bins(draft: Draft, loss: WorkspaceNLL) -> None:
    """As ROOT names the factors of bins, which is also how our reader knows them for one modifier's."""
    for own in (each for each in loss._sets if not each.is_scalar):
        for place, parameter in enumerate(own.parameters()):
            if parameter.name not in draft.file_names:
                draft.file_names[parameter.name] = draft.fresh(
                    f"{draft.name_for(own.name)}_bin_{place}", parameter.name
                )
