"""The likelihood of a workspace's templates, by HistFactory's rules or Combine's."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.random import Generator

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node, table
from fitgraph.graph.rewrite import substitute
from fitgraph.graph.structural import element, gather
from fitgraph.likelihood.combine.parts import CardParameter, Formula, Process
from fitgraph.likelihood.combine.rates import CardRates
from fitgraph.likelihood.combine.split_normal import SplitNormal, split_normal_offsets
from fitgraph.likelihood.histfactory.axes import Axis, only_axis
from fitgraph.likelihood.histfactory.channels import Channel, Sample
from fitgraph.likelihood.histfactory.interpolation import COMBINE, KINKED
from fitgraph.likelihood.histfactory.modifiers import Factor, Modifier, NormFactor
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet
from fitgraph.likelihood.histfactory.rates import Layout, Rates, columns_of, joined_bins
from fitgraph.likelihood.loss import Auxiliary, Draw, NamedConstraint, Prediction, Tables
from fitgraph.likelihood.observations import Observation, ObservedLoss
from fitgraph.model.variables import Parameter, parameter_vector, variables_in


class WorkspaceNLL(ObservedLoss):
    """Poisson terms for the bins, and the modifiers' constraints. Twice this is pyhf's `twice_nll`."""

    _has_shapes = False
    _is_stacked = True
    # The parameters whose constraints another term of a sum has.
    _dropped: frozenset[str] = frozenset()

    def __init__(
        self,
        channels: Sequence[Channel],
        codes: Mapping[str, Mapping[str, str]],
        sets: Sequence[ParameterSet],
        formulas: Mapping[str, Formula],
        poi: str | None = None,
    ) -> None:
        """`codes` has each channel's interpolation. The channels that agree in it share their tables."""
        self._sets, self._poi = sets, poi
        parameters = [parameter for each in self._sets for parameter in each.parameters()]
        self._own = {parameter.name: index for index, parameter in enumerate(parameters)}
        if len(self._own) < len(parameters):
            name = next(p.name for index, p in enumerate(parameters) if self._own[p.name] != index)
            raise InputError(f"The name '{name}' is both a modifier's, and that of one bin of another.")
        # Unused slots of the tables point at the first parameter, so there must be one.
        self._theta = parameter_vector(parameters) if parameters else columns_of(np.ones(1))[0]
        blocks: dict[tuple[tuple[str, str], ...], list[Channel]] = {}
        for channel in channels:
            blocks.setdefault(tuple(sorted(codes[channel.name].items())), []).append(channel)
        self._codes = [dict(key) for key in blocks]
        self._channels: list[Channel] = []
        self._rates: list[Layout] = []
        for own, block in zip(self._codes, blocks.values(), strict=True):
            if own == COMBINE:
                self._rates.append(CardRates(block, sets, self._theta, formulas, self._adopt))
            else:
                block.sort(key=lambda channel: channel.name)
                self._rates.append(Rates(block, sets, self._theta, own, self._adopt))
                modifiers = (m for channel in block for sample in channel.samples for m in sample.modifiers)
                self._kinked_at_zero |= {m.name for m in modifiers if own.get(m.kind) in KINKED}
            self._channels += block
        bins = joined_bins(self._rates)
        counts = table([count for channel in self._channels for count in channel.observed], bins.shape)
        self._constrained = {kind: self._indices(kind) for kind in ("gaussian", "poisson")}
        self._observations = (Observation(counts, bins), *self._constraints())
        self._define(self._likelihood_of(self._observations), parameters, 0.5)

    def _adopt(self, expression: Node) -> Node:
        named = (p for p in variables_in(Parameter, [expression]) if p.name in self._own)
        return substitute([expression], {p.node: element(self._theta, self._own[p.name]) for p in named})[0]

    def _indices(self, constraint: str) -> list[int]:
        kinds = (each.constraint for each in self._sets for _ in each.inits)
        pairs = zip(kinds, self._own, strict=True)
        return [index for index, (kind, name) in enumerate(pairs) if kind == constraint and name not in self._dropped]

    def _joined(self, constraint: str, field: str) -> Floats:
        sets: list[ParameterSet] = [each for each in self._sets if each.constraint == constraint]
        values = np.fromiter(itertools.chain.from_iterable(getattr(each, field) for each in sets), float)
        return (
            values[[p.name not in self._dropped for each in sets for p in each.parameters()]]
            if self._dropped and sets
            else values
        )

    def _constraints(self) -> list[Observation]:
        found = []
        for kind, field in ("gaussian", "sigmas"), ("poisson", "factors"):
            indices = np.array(self._constrained[kind], np.int64)
            index, data, width = columns_of(indices, self._joined(kind, "auxdata"), self._joined(kind, field))
            value = gather(self._theta, index)
            found.append(Observation(data, value, width) if kind == "gaussian" else Observation(data, value * width))
        if any(each.skew for each in self._sets):
            normal = found[0]
            below, above = (table(each, normal.data.shape) for each in self._side_widths())
            found[0] = SplitNormal(normal.data, normal.expected, normal.sigmas, below=below, above=above)
        return found

    def _auxiliaries(self) -> dict[str, Auxiliary]:
        _, normal, counted = self._observations
        taus = self._joined("poisson", "factors")
        centres = [*normal.array.tolist(), *(counted.array / taus).tolist()]
        # The width of a declared one follows what was counted, and that of a modifier's is its stated error.
        counts = {each.name for each in self._sets if isinstance(each, CardParameter)}
        is_count = [self.names[index] in counts for index in self._constrained["poisson"]]
        spreads = np.where(is_count, np.sqrt(np.maximum(counted.array, 1.0)) / taus, taus**-0.5)
        widths = [*self._joined("gaussian", "sigmas").tolist(), *spreads.tolist()]
        indices = self._constrained["gaussian"] + self._constrained["poisson"]
        return {
            self.names[index]: Auxiliary(*auxiliary)
            for index, *auxiliary in sorted(zip(indices, centres, widths, strict=True))
        }

    def _side_widths(self) -> list[Floats]:
        """Of each Gaussian constraint, below its centre and above."""
        skews = np.array([each.skew for each in self._sets for _ in each.inits], float)[self._constrained["gaussian"]]
        return [self._joined("gaussian", "sigmas") + side * skews for side in (-1, 1)]

    def _toys(self, values: Mapping[str, float]) -> Draw:
        symmetric, (below, above) = super()._toys(values), self._side_widths()
        if (below == above).all():
            return symmetric
        data, means = self._observations[1].data, self._expected(values)[1]

        def draw(generator: Generator) -> Tables:
            return symmetric(generator) | {data: means + split_normal_offsets(generator, below, above)}

        return draw

    def _data_tables(self) -> dict[Hashable, Node]:
        return {tuple((each.name, len(each.observed)) for each in self._channels): self._observations[0].data}

    def _channel_bins(self) -> list[slice]:
        ends = itertools.accumulate((len(channel.observed) for channel in self._channels), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def _named_constraints(self) -> list[NamedConstraint]:
        _, normal, counted = self._observations
        columns = {
            "gaussian": (normal.array, *self._side_widths()),
            "poisson": (counted.array, self._joined("poisson", "factors")),
        }
        return [
            NamedConstraint(self.names[index], (self.names[index],), (kind.title(), *numbers))
            for kind, own in columns.items()
            for index, *numbers in zip(self._constrained[kind], *(each.tolist() for each in own), strict=True)
        ]

    def _without(self, constraints: set[str]) -> Self:
        other = object.__new__(type(self))
        vars(other).update(self.__getstate__(), _dropped=self._dropped | constraints)
        other._constrained = {kind: other._indices(kind) for kind in self._constrained}
        counts, *own = self._observations
        # The measurements are this loss's own, which for Asimov data are not the model's.
        kept = (
            dataclasses.replace(new, data=table(old.array[np.isin(indices, other._constrained[kind])], new.data.shape))
            for new, old, (kind, indices) in zip(other._constraints(), own, self._constrained.items(), strict=True)
        )
        other._observations = (counts, *kept)
        other._build()
        return other

    def _deviance(self, values: Mapping[str, float], fixed: set[str]) -> tuple[float, int]:
        bins, *constraints = self._evaluated([each.deviance() for each in self._observations], values)
        indices = self._constrained["gaussian"] + self._constrained["poisson"]
        counted = np.concatenate(constraints)[[self.names[index] not in fixed for index in indices] or slice(0)]
        return float(bins.sum() + counted.sum()), len(bins) + len(counted)

    def _predictions(self) -> list[Prediction]:
        counts, ends = self._observations[0].array, np.cumsum([len(channel.observed) for channel in self._channels])
        observed = dict(zip((channel.name for channel in self._channels), np.split(counts, ends[:-1]), strict=True))
        found = []
        for rates in self._rates:
            places = [(channel.name, sample.name, cells) for channel, sample, cells in rates.samples]
            found.append(Prediction(rates.cells, places, {name: observed[name] for name, _, _ in places}))
        return found

    def _plot_axes(self) -> list[str]:
        return []

    def _channel_axes(self) -> dict[str, Axis]:
        """Of the channels whose histograms have one axis, with edges."""
        axes = {c.name: only_axis([c.observed, *(sample.nominal for sample in c.samples)]) for c in self._channels}
        return {name: axis for name, axis in axes.items() if axis is not None}

    def _signals(self) -> set[str]:
        """The samples that the parameter of interest scales, and the processes that a card gives a strength."""

        def scales(modifier: Modifier, sample: Sample) -> bool:
            if isinstance(modifier, Factor):
                return any(p.name == self._poi for p in variables_in(Parameter, [modifier.expression.node]))
            # A card's other factors are of the subclass `RateParam`.
            is_strength = isinstance(sample, Process) and type(modifier) is NormFactor
            return is_strength or (isinstance(modifier, NormFactor) and modifier.name == self._poi)

        samples = (sample for channel in self._channels for sample in channel.samples)
        return {sample.name for sample in samples if any(scales(each, sample) for each in sample.modifiers)}

    def _bad_bins(self, values: Mapping[str, float], only_fatal: bool) -> list[str]:
        rates, counts = self._expected(values)[0], self._observations[0].array
        fatal = ~np.isfinite(rates) | ((rates <= 0) & (counts > 0))
        return [
            f"The expected rate is {f'negative ({rates[i]:.4g})' if rates[i] < 0 else rates[i]} in {self._place(i)}, "
            f"where {counts[i]:g} events are observed."
            for i in np.flatnonzero(fatal if only_fatal else fatal | (rates < 0))[:3].tolist()
        ]

    def _place(self, index: int) -> str:
        places = [(channel.name, number) for channel in self._channels for number in range(len(channel.observed))]
        return f"bin {places[index][1]} of the channel '{places[index][0]}'"

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        return " ".join(self._bad_bins(values, only_fatal=True) or self._bad_bins(values, only_fatal=False)) or None

    def _problems(self, values: Mapping[str, float]) -> list[str]:
        # Where events are observed, a finite likelihood already shows that the rate is positive.
        return [] if self._observations[0].array.all() else self._bad_bins(values, only_fatal=False)
