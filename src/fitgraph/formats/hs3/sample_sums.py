"""Finds the templates in sums of histograms times factors, as HistFactory writes them, so that they become tables."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.formats.hs3.data import Dataset, edges_of
from fitgraph.formats.hs3.entries import Entry, is_number
from fitgraph.formats.hs3.functions import codes_of
from fitgraph.formats.hs3.scope import Scope, constant_of
from fitgraph.graph.node import table
from fitgraph.graph.rewrite import substitute
from fitgraph.likelihood import histfactory as hf
from fitgraph.likelihood.combine.parts import CardParameter, free
from fitgraph.likelihood.histfactory import interpolation
from fitgraph.likelihood.histfactory.axes import axis_with, flattened
from fitgraph.likelihood.histfactory.channels import PositiveSample
from fitgraph.likelihood.histfactory.modifiers import BinFactors, Modifier
from fitgraph.model.integration.cells import mesh_of
from fitgraph.model.variables import Parameter, as_value, variables_in
from fitgraph.tracing.array import Array

_NORMSYS, _HISTOSYS = {1: "code1", 4: "code4", 5: "code4"}, {0: "code0", 2: "code2", 4: "code4p"}
_BINNED = ("histogram", "step", "binwidth")
_MAX_FACTORS = 10_000


def template_edges(scope: Scope, entry: Entry, observables: Any) -> dict[str, Floats] | None:
    """The bins of a sum with a yield, if it depends on its observables through those bins alone."""
    index = scope.index
    if entry.content.get("type") != "weighted_sum_dist" or not entry.content.get("extended"):
        return None
    if len(entry.get("samples", list)) != len(entry.get("coefficients", list)):
        return None
    found: list[dict[str, Any]] = []
    for name in index.names_behind(entry.name) & index.sections["functions"].keys():
        own = index.sections["functions"][name]
        if observables.keys() & set(index.referred_to(name)):
            axes = own.content.get("data", own.content).get("axes") if own.content.get("type") in _BINNED else None
            if axes is None:
                return None
            found += [] if axes in found else [axes]
    edges = [
        {a.name: edges_of(a) for a in Entry({"axes": axes}, entry.place, entry.label).children("axes")}
        for axes in found
    ]
    first = next(iter(edges), None)
    if not first or first.keys() - observables.keys() or observables.keys() & set(index.referred_to(entry.name)):
        return None
    if not all(list(each) == list(first) and all(_are_same(each[k], first[k]) for k in first) for each in edges):
        return None
    ranges = ((own[[0, -1]], np.array([observables[k].low, observables[k].high])) for k, own in first.items())
    return first if all(_are_same(*pair) for pair in ranges) else None


def _are_same(first: Floats, second: Floats) -> bool:
    return len(first) == len(second) and bool(abs(first - second).max() <= 1e-7 * np.ptp(first))


class SampleSums:
    """`declared` collects the parameters of the channels that have been read, under RooFit's names."""

    def __init__(self) -> None:
        self.channels: list[hf.Channel] = []
        self.codes: dict[str, dict[str, str]] = {}
        self.declared: dict[str, CardParameter] = {}

    def add(self, scope: Scope, entry: Entry, name: str, data: Dataset, edges: dict[str, Floats]) -> None:
        scope = scope.over(data.observables)
        reader, columns = _ChannelReader(scope, edges), [data.columns[key] for key in edges]
        pairs = zip(entry.get("samples"), entry.get("coefficients"), strict=True)
        with entry.placing():
            samples = [reader.sample(entry, shape, coefficient, name) for shape, coefficient in pairs]
            names = [each.name for each in samples]
            samples = [
                dataclasses.replace(s, name=f"{s.name}_{i}") if names.count(s.name) > 1 else s
                for i, s in enumerate(samples)
            ]
            observed = np.histogramdd(columns, list(edges.values()), weights=data.weights)[0]
            axes = [axis_with(own, data.observables[key].name) for key, own in edges.items()]
            self.channels.append(hf.Channel(name, flattened(observed.ravel().tolist(), axes), samples))
        self.codes[name] = interpolation.checked_codes(reader.codes)
        for p in reader.parameters:
            self.declared.setdefault(p.name, free(p.name, p.start, (p.lower, p.upper), p.fixed))

    def absorbs(self, scope: Scope, entry: Entry) -> bool:
        """Take a Gaussian or Poisson constraint on one of the parameters into the tables, if it is such."""
        kind, law = entry.content.get("type"), dict[str, Any]()
        if kind == "gaussian_dist":
            x, mean, sigma = (scope.value(entry, key) for key in ("x", "mean", "sigma"))
            subject, centre = (x, mean) if getattr(x, "name", None) in self.declared else (mean, x)
            law = {"constraint": "gaussian", "auxdata": [constant_of(centre)], "sigmas": [constant_of(sigma)]}
        elif kind == "poisson_dist":
            count, factors = constant_of(scope.value(entry, "x")), list(_factors(scope, entry, entry.get("mean")))
            own = [each for each in factors if each in self.declared]
            others = [constant_of(scope.resolve(each, entry)) for each in factors if each not in own]
            if len(own) != 1 or count is None or None in others:
                return False
            subject, count = scope.resolve(own[0], entry), count // 1 if entry.flag("integer", True) else count
            law = {"constraint": "poisson", "auxdata": [count], "factors": [float(np.array(others).prod())]}
        if not law or not isinstance(subject, Parameter) or (known := self.declared.get(subject.name)) is None:
            return False
        width = (law.get("sigmas") or law["factors"])[0]
        if known.constraint or law["auxdata"][0] is None or width is None or not 0 < width < np.inf:
            return False
        self.declared[subject.name] = dataclasses.replace(known, **law)
        return True


def _factors(scope: Scope, user: Entry, reference: Any) -> Iterator[Any]:
    """Of nested products."""
    waiting, count = [reference], 0
    while waiting:
        if (count := count + 1) + len(waiting) > _MAX_FACTORS:
            raise user.error(f"A product in it is circular, or has over {_MAX_FACTORS:,} factors.")
        entry = scope.index.sections["functions"].get(each) if isinstance(each := waiting.pop(), str) else None
        if entry is not None and entry.content.get("type") == "product":
            waiting += entry.get("factors", list)[::-1]
        else:
            yield each


class _ChannelReader:
    """`codes` is the interpolation that was met first. A factor with another stays an expression."""

    def __init__(self, scope: Scope, edges: dict[str, Floats]) -> None:
        self._scope, self._functions, self._edges = scope, scope.index.sections["functions"], edges
        self._volumes = functools.reduce(np.multiply.outer, map(np.diff, edges.values())).ravel()
        self.codes: dict[str, str] = {}
        self.parameters: list[Parameter] = []

    def sample(self, user: Entry, shape: Any, coefficient: Any, channel: str) -> hf.Sample:
        factors = [*_factors(self._scope, user, coefficient), *_factors(self._scope, user, shape)]
        constants = [self._constant(each) for each in factors]
        scale = functools.reduce(np.multiply, (each for each in constants if each is not None), self._volumes)
        nominal, kind, modifiers = scale, hf.Sample, list[Modifier]()
        for reference in (each for each, known in zip(factors, constants, strict=True) if known is None):
            entry = self._functions.get(reference) if isinstance(reference, str) else None
            own = self._modifiers(reference, entry, scale) if nominal is scale or not self._morphs(entry) else None
            if own is None or len({*map(str, modifiers + own)}) < len(modifiers + own):
                own = [self._expression(user, reference, len(modifiers))]
            elif entry is not None and self._morphs(entry):
                nominal = scale * self._constant(entry.get("nom"))
                kind = PositiveSample if entry.flag("positiveDefinite") else hf.Sample
            modifiers += own
        name = str(shape).removeprefix("L_x_").split(f"_{channel}_")[0]
        return kind(name or str(shape), nominal, modifiers)

    @staticmethod
    def _morphs(entry: Entry | None) -> bool:
        return entry is not None and entry.content.get("type") == "interpolation"

    def _constant(self, reference: Any) -> Any:
        """Its value in each bin, if it is a number or a histogram."""
        if is_number(reference):
            return float(reference)
        if not isinstance(reference, str):
            return None
        if (entry := self._functions.get(reference)) is None:
            # HistFactory keeps such numbers in variables.
            own = self._scope.variables.get(reference)
            is_number_only = reference.endswith("_epsilon") or reference.startswith("binWidth_")
            return own.value if own and own.is_constant and is_number_only else None
        if entry.content.get("type") == "binwidth":
            return 1 / self._volumes if entry.flag("divideByBinWidth") else self._volumes
        if entry.content.get("type") != "histogram" or self._edges.keys().isdisjoint(
            self._scope.index.referred_to(reference)
        ):
            return None
        return entry.child("data").numbers("contents", len(self._volumes))

    def _names(self, references: list[Any]) -> list[str] | None:
        """Of plain parameters, which are noted."""
        if not all(
            isinstance(each, str) and each in self._scope.variables and each not in self._functions
            for each in references
        ):
            return None
        found = [self._scope.resolve(each, self._scope.index.root) for each in references]
        if not all(isinstance(each, Parameter) for each in found):
            return None
        self.parameters += found  # type: ignore[arg-type]
        return [each.name for each in found]  # type: ignore[union-attr]

    def _is_code(self, kind: str, known: dict[int, str], entry: Entry) -> bool:
        own = {known.get(int(each)) for each in codes_of(entry)}
        return not own or (len(own) == 1 and None not in own and self.codes.setdefault(kind, *own) in own)  # type: ignore[arg-type]

    def _modifiers(self, reference: Any, entry: Entry | None, scale: Floats) -> list[Modifier] | None:
        if entry is None:
            return (names := self._names([reference])) and [hf.NormFactor(names[0])]  # type: ignore[return-value]
        kind = entry.content.get("type")
        if kind == "step" and [axis.name for axis in entry.children("axes")] == list(self._edges):
            shape = [len(each) - 1 for each in self._edges.values()]
            if (names := self._names(entry.get("parameters", list))) and len(names) == len(self._volumes):
                return [BinFactors(entry.name, tuple(np.reshape(names, shape[::-1]).T.ravel().tolist()))]
        elif kind == "interpolation0d" and (names := self._names(entry.get("vars", list))) is not None:
            low, high = (entry.numbers(key, len(names)) for key in ("low", "high"))
            if entry.number("nom") == 1 and _stays_positive(low, high) and self._is_code("normsys", _NORMSYS, entry):
                return list(map(hf.NormSys, names, low.tolist(), high.tolist()))
        elif kind == "interpolation" and (names := self._names(entry.get("vars", list))):
            nominal, lows, highs = (
                self._constant(entry.get("nom")),
                *([*map(self._constant, entry.get(k, list))] for k in ("low", "high")),
            )
            is_binned = len(lows) == len(highs) == len(names) and all(
                each is not None for each in (nominal, *lows, *highs)
            )
            if is_binned and (scale >= 0).all() and self._is_code("histosys", _HISTOSYS, entry):
                return [
                    hf.HistoSys(n, scale * low, scale * high) for n, low, high in zip(names, lows, highs, strict=True)
                ]
        return None

    def _expression(self, user: Entry, reference: Any, number: int) -> Modifier:
        centres = mesh_of({name: (each[1:] + each[:-1]) / 2 for name, each in self._edges.items()})
        value = as_value(self._scope.resolve(reference, user), "A factor")
        (node,) = substitute([value.node], {self._scope.observables[k].node: table(own) for k, own in centres.items()})
        self.parameters += variables_in(Parameter, [node])
        return hf.Factor(f"{reference}_{number}", Array(node))


def _stays_positive(low: Floats, high: Floats) -> bool:
    """RooFit cuts a factor off at 0, where the polynomial between extreme ones dips below."""
    if not ((low > 0) & (high > 0)).all():
        return False
    powers = np.linspace(-1, 1, 41)[:, None] ** np.arange(1, 7)
    return bool((powers @ interpolation.polynomial_coefficients(low, high) > -0.99).all())
