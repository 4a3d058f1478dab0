"""A card with what Combine's flags say of its parameters and its data."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import secrets
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from fitgraph.cli.assignments import assignments, finite
from fitgraph.cli.combine import files
from fitgraph.cli.combine.flags import Flags
from fitgraph.errors import FitgraphError, InputError
from fitgraph.formats.datacard.lines import is_datacard
from fitgraph.formats.datacard.reader import read_datacard
from fitgraph.formats.loading import load, with_mask
from fitgraph.inference.fit.conditional_fits import FitOptions
from fitgraph.inference.fit.fitting import fit
from fitgraph.likelihood.combine.hybrid import drawn_nuisances, with_drawn_events
from fitgraph.likelihood.combine.parts import free
from fitgraph.likelihood.histfactory.terms import with_other_data
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import unknown_name

_DEFAULT_SEED, _DEFAULT_MASS = 123456, 120.0
_USUAL_BOUNDS = (-4, 4), (-7, 7)


class Job:
    """`values` has the start of each parameter, and `held` the names of those that are frozen."""

    def __init__(self, flags: Flags) -> None:
        self.flags = flags
        self.seed = _DEFAULT_SEED if flags.seed is None else flags.seed if flags.seed >= 0 else secrets.randbelow(2**31)
        keywords = assignments("--keyword-value", flags.keyword_value, str, "WORD=VALUE")
        self.model = {
            "source": flags.card,
            "keywords": keywords,
            "physics": flags.physics_model,
            "physics_options": flags.PO,
        }
        saved = files.stored(flags.card, "workspace")
        if flags.snapshotName and (not saved or flags.snapshotName != "MultiDimFit"):
            raise InputError(
                "The one snapshot is 'MultiDimFit', in the output of fitgraph's MultiDimFit --saveWorkspace."
            )
        self.model, self.masked = saved["model"] if saved else self.model, list[str]()
        snapshot = saved["snapshot"] if saved and flags.snapshotName else {"values": {}, "bounds": {}, "masked": []}
        self._toys = files.stored(flags.toysFile, "toys") if flags.toysFile else None
        # The parameters of the jobs that this one goes on from.
        self._remembered = [*snapshot["values"], *(self._toys["values"] if self._toys else ())]
        flags.mass = (saved["mass"] if saved else _DEFAULT_MASS) if flags.mass is None else flags.mass
        workspace, given = self.workspace_with(), _pairs("--setParameters", flags.setParameters)
        masks = {f"mask_{name}": name for name in workspace._contents.channel_names}
        masked = {masks[each]: value for key, value in given.items() for each in _chosen(key, masks, optional=True)}
        self.masked = [name for name, value in (dict.fromkeys(snapshot["masked"], 1.0) | masked).items() if value]
        self.workspace = workspace = _without_constraints(with_mask(workspace, self.masked), flags.redefineSignalPOIs)
        self.loss: Loss = workspace.nll()
        # With its channels masked, the signal strength stays in the output, frozen.
        known = workspace._contents.sets
        lost = (
            known[workspace.poi].parameters() if workspace.poi in known and workspace.poi not in self.loss.names else []
        )
        self.loss = self.loss + Loss(lambda strength: 0 * strength, lost) if lost else self.loss
        self.names = parameters = {each.name: each for each in self.loss.parameters}
        groups = workspace._contents.groups
        self.pois = self.chosen(flags.redefineSignalPOIs) or [
            each for each in groups.get("POI", [workspace.poi]) if each in parameters
        ]
        if not self.pois:
            raise InputError("The model has no parameter of interest. Name one with --redefineSignalPOIs.")
        self.values = {name: snapshot["values"].get(name, each.start) for name, each in parameters.items()}
        self.bounds = {name: tuple(snapshot["bounds"].get(name, (p.lower, p.upper))) for name, p in parameters.items()}
        self.stated_bounds = self._stated_bounds()
        if flags.method in ("MultiDimFit", "FitDiagnostics"):
            # These two take the bounds off the nuisances of lnN, shape and autoMCStats lines.
            kept, declared = {*self.pois, *getattr(flags, "parameters", ())}, workspace._contents.declared.values()
            unit = (p for p in declared if p.constraint == "gaussian" and not p.standalone and p.name not in kept)
            self.bounds |= {
                p.name: (-math.inf, math.inf) for p in unit if p.name in parameters and p.bounds[0] in _USUAL_BOUNDS
            }
        self.bounds |= self.stated_bounds
        self._given = set[str]()
        for key, value in given.items():
            if key.startswith("mask_") and key not in parameters:
                _chosen(key, masks)
            for name in _chosen(
                key, parameters, optional=key == "MH" or bool(_chosen(key, masks, optional=True)), others=masks
            ):
                self.values[name] = value
                self._given.add(name)
        held = {name for name, each in parameters.items() if each.fixed}.union(snapshot.get("held", ()))
        self.held = held.intersection(parameters) - {*self.pois, *self.chosen(flags.floatParameters)} | self._frozen(
            groups, masks
        )

        self.held |= {each.name for each in lost}

    def snapshot(self, values: Mapping[str, float]) -> dict[str, Any]:
        """All that a later job needs to go on from these values."""
        state = {"values": dict(values), "held": sorted(self.held), "bounds": self.stated_bounds, "masked": self.masked}
        return {
            "model": self.model | {"source": os.path.abspath(self.model["source"])},
            "mass": self.flags.mass,
            "snapshot": state,
        }

    def workspace_with(self, **more: Any) -> Any:
        options: Any = {key: each for key, each in (self.model | more | {"mask": self.masked}).items() if each}
        if not is_datacard(source := options.pop("source")):
            return load(source, **options)
        # Constants that no flag can move are folded into the model, which makes that far smaller.
        said = repr([*vars(self.flags).values(), self.model, self._remembered])
        has_patterns = re.search(r"(rgx|var)\{", said)
        return read_datacard(
            source, None, lambda name: not has_patterns and name not in said, mass=self.flags.mass, **options
        )

    def chosen(self, text: str) -> list[str]:
        return [name for word in _words(text) for name in _chosen(word, self.names)]

    def _stated_bounds(self) -> dict[str, Any]:
        flags, (low, high) = self.flags, self.bounds[self.pois[0]]
        self.bounds[self.pois[0]] = (
            low if flags.rMin is None else flags.rMin,
            high if flags.rMax is None else flags.rMax,
        )
        for each in filter(None, flags.setParameterRanges.split(":")):
            if not (match := re.fullmatch(r"(.+)=([^,]*),([^,]*)", each)):
                raise InputError(f"--setParameterRanges takes NAME=LOW,HIGH, joined by colons, not {each!r:.60}.")
            ends = _pairs("--setParameterRanges", f"low={match[2] or -1e300},high={match[3] or 1e300}")
            for name in self.chosen(match[1]):
                self.bounds[name] = (
                    ends["low"] if match[2] else self.bounds[name][0],
                    ends["high"] if match[3] else self.bounds[name][1],
                )
        return {
            name: each for name, each in self.bounds.items() if each != (self.names[name].lower, self.names[name].upper)
        }

    def _frozen(self, groups: Mapping[str, Collection[str]], masks: Collection[str]) -> set[str]:
        constrained, frozen = self.loss._auxiliaries().keys() - {*self.pois}, set[str]()
        for word in _words(self.flags.freezeParameters):
            if word == "allConstrainedNuisances":
                frozen |= constrained
            elif word not in masks and (word != "MH" or word in self.names):
                # In Combine, rgx{} matches constrained nuisances, and var{} any parameter.
                frozen.update(_chosen(word, constrained if word.startswith("rgx{") else self.names, others=masks))
        for word in _words(self.flags.freezeNuisanceGroups):
            if (name := word.removeprefix("^")) not in groups:
                raise unknown_name(name, groups, "group")
            frozen |= constrained - {*groups[name]} if word != name else {*groups[name]} & self.names.keys()
        return frozen

    def options(self, fixed: Mapping[str, float] | None = None, bounds: Mapping[str, Any] | None = None) -> FitOptions:
        """As in RooFit, a start is moved into its range. A frozen value is not."""
        held = {name: self.values[name] for name in self.held} | dict(fixed or {})
        ranges = self.bounds | dict(bounds or {})
        start = {
            name: min(max(value, ranges[name][0]), ranges[name][1])
            for name, value in self.values.items()
            if name not in held
        }
        ranges |= {
            name: (-math.inf, math.inf)
            for name, value in held.items()
            if not ranges[name][0] <= value <= ranges[name][1]
        }
        return FitOptions(start=start, fixed=held, bounds=ranges)

    def truth(self) -> dict[str, float]:
        """What toys are made at."""
        flags, first = self.flags, self.pois[0]
        signal = {name: self.values[name] for name in self.pois}
        if flags.expectSignal is not None and "r" not in signal:
            raise InputError(f"--expectSignal sets a parameter of interest named r. Use --setParameters {first}=VALUE.")
        if flags.expectSignal is not None or (self.pois == ["r"] and "r" not in self._given and not flags.snapshotName):
            signal["r"] = flags.expectSignal or 0.0
        if not flags.toysFrequentist or flags.bypassFrequentistFit:
            return self.values | signal
        if not (result := fit(self.loss, **self.options(signal))).valid:
            raise FitgraphError(f"The fit that --toysFrequentist starts from is not valid. {result.problems[0]}")
        return dict(result.values)

    def recipe(self) -> dict[str, Any]:
        """All that makes the toys again."""
        flags = self.flags
        if flags.toysFile:
            # A constant is a parameter only in a job whose flags name it.
            constants = {name: each.start for name, each in self.names.items() if each.fixed}
            if not (saved := self._toys) or (constants | saved["values"]).keys() != self.names.keys():
                raise InputError(
                    f"'{flags.toysFile}' must be from fitgraph's --saveToys, for a model with the same parameters."
                )
            if not 0 < flags.toys <= saved["count"] and not flags.toys == saved["count"] == -1:
                raise InputError(
                    f"'{flags.toysFile}' was made with -t {saved['count']}, and cannot give -t {flags.toys}."
                )
            return saved | {"count": flags.toys, "values": constants | saved["values"]}
        kind = "frequentist" if flags.toysFrequentist else "fixed" if flags.toysNoSystematics else "hybrid"
        return {
            "values": self.truth(),
            "seed": self.seed,
            "kind": kind,
            "count": flags.toys,
            "held": sorted({*self.held, *self.pois}),
        }

    def asimov(self, values: Mapping[str, float]) -> Loss:
        return with_other_data(self.loss, values, lambda each, at: each._asimov(at))

    def toys(self, recipe: Mapping[str, Any]) -> Iterator[tuple[int, Loss]]:
        values = recipe["values"]
        if recipe["count"] < 0:
            nominal = {name: each.centre for name, each in self.loss._auxiliaries().items()}
            # Only a frequentist toy moves what the constraints measured.
            is_moved = recipe["kind"] != "frequentist" and any(
                values[name] != self.names[name].start for name in nominal
            )
            yield -1, with_drawn_events(self.loss, values, None) if is_moved else self.asimov(values)
        for number in range(1, recipe["count"] + 1):
            generator = np.random.default_rng([recipe["seed"], number])
            if recipe["kind"] == "frequentist":
                yield number, self.loss._with_tables(self.loss._toys(values)(generator))
                continue
            drawn = drawn_nuisances(self.workspace._contents, generator) if recipe["kind"] == "hybrid" else {}
            moved = {name: each for name, each in drawn.items() if name in values and name not in recipe["held"]}
            yield number, with_drawn_events(self.loss, values | moved, generator)


def _words(text: str) -> list[str]:
    return re.findall(r"(?:\{.*?\}(?=[,=]|$)|[^,])+", text)


def _pairs(flag: str, text: str) -> dict[str, float]:
    return assignments(flag, _words(text), finite, "NAME=VALUE, joined by commas")


def _chosen(word: str, names: Collection[str], *, optional: bool = False, others: Collection[str] = ()) -> list[str]:
    """`others` are further names that the flag takes, which a misspelt word may have meant."""
    found = [word] if word in names else []
    if pattern := re.fullmatch(r"(?:rgx|var)\{(.*)\}", word):
        try:
            found = [name for name in names if re.fullmatch(pattern[1], name)]
        except re.error as error:
            raise InputError(f"{word!r:.60} is not a regular expression: {error}.") from None
    if not found and not optional:
        raise unknown_name(word, [*names, *others])
    return found


def _without_constraints(workspace: Any, pois: str) -> Any:
    """Combine drops the constraint of a nuisance that is made a parameter of interest."""
    declared = workspace._contents.declared
    chosen = [declared[name] for word in _words(pois) for name in _chosen(word, declared, optional=True)]
    freed = {each.name: free(each.name, each.inits[0], each.bounds[0]) for each in chosen if each.constraint}
    return (
        Workspace._of(dataclasses.replace(workspace._contents, declared={**declared, **freed})) if freed else workspace
    )
