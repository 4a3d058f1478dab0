"""The expected contents by Combine's rules, on index tables. Only a new kind of formula makes the graph grow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.graph import ops
from fitgraph.graph.node import Node, table
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import gather, segment_sum
from fitgraph.likelihood.combine.formulas import with_formulas
from fitgraph.likelihood.combine.parts import BinErrors, Formula, LogMorph, LogNormal, Morph, Process, Sideband
from fitgraph.likelihood.histfactory.channels import Channel
from fitgraph.likelihood.histfactory.interpolation import cut_off, even_part
from fitgraph.likelihood.histfactory.modifiers import BinFactors, NormFactor
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet
from fitgraph.likelihood.histfactory.rates import Layout, columns_of, integers, with_factors

_FACTORS = 4
# The corner where a content is cut off at 0 is rounded over this share of the nominal content.
_CORNER = 1e-3


def smooth_size(x: Node, width: Node | float) -> Node:
    """|x|, with a polynomial within ±width that joins it with two continuous derivatives."""
    return even_part("code4p", x * (1 / width)) * width


class CardRates(Layout):
    def __init__(
        self,
        channels: Sequence[Channel],
        sets: Sequence[ParameterSet],
        theta: Node,
        formulas: Mapping[str, Formula],
        adopt: Callable[[Node], Node],
    ) -> None:
        super().__init__(channels, sets, theta)
        self._processes, self._bins = Dim(object()), Dim(object())
        self._bin_numbers = self._bin_of.attr.array
        values, places = with_formulas(theta, self._first, formulas)
        factor = self._with_expressions(
            self._of_bins(gather(self._factors(values, places), self._owner), values, places), adopt
        )
        cells = self._with_own_errors(self._shapes()) * factor
        errors, parameter = self._shared_errors()
        variances = (errors * factor) * (errors * factor)
        variance = segment_sum(variances, self._bin_of, self._bins)
        shift = ops.where(variance > 0, gather(theta, parameter) * ops.sqrt(variance), 0.0)
        self.bins = self._not_negative(segment_sum(cells, self._bin_of, self._bins) + shift)
        # For yields and plots, the processes share the shift of a bin as they share its variance.
        self.cells = cells + variances * gather(ops.where(variance > 0, shift / variance, 0.0), self._bin_of)

    def _factors(self, values: Node, places: Mapping[str, int]) -> Node:
        found = self._of_kind(LogNormal)
        low, high = np.log([m.low for _, m in found]), np.log([m.high for _, m in found])
        process, parameter, odd, even = columns_of(
            integers([number for number, _ in found]),
            integers([self._first[m.name] for _, m in found]),
            (high - low) / 2,
            (high + low) / 2,
        )
        logarithm = odd * gather(self._theta, parameter) + even * gather(smooth_size(self._theta, 0.5), parameter)
        linear: list[list[int]] = [[] for _ in self.samples]
        for number, modifier in self._of_kind(NormFactor, Sideband):
            linear[number].append(places[modifier.name])
        return with_factors(ops.exp(segment_sum(logarithm, process, self._processes)), values, linear, _FACTORS)

    def _of_bins(self, cells: Node, values: Node, places: Mapping[str, int]) -> Node:
        chosen: list[list[int]] = [[] for _ in self._nominal]
        for number, modifier in self._of_kind(BinFactors):
            for own, name in zip(chosen[self.samples[number].cells], modifier.parameters, strict=True):
                own += [places[name]] if name else []
        return with_factors(cells, values, chosen, 0)

    def _shapes(self) -> Node:
        shift, is_logarithmic = self._shifts(), np.zeros(len(self._nominal), bool)
        for number, _ in self._of_kind(LogMorph):
            is_logarithmic[self.samples[number].cells] = True
        moved = ops.where(
            table(is_logarithmic, self._per_cell), self._contents * ops.exp(shift), self._contents + shift
        )
        processes = [placed.sample for placed in self.samples]
        sums = np.array([sum(each.nominal) for each in processes])
        # Only a counted process can have a negative rate, which is kept.
        is_kept = table((sums < 0)[self._owner.attr.array], self._per_cell)
        cut = ops.where(is_kept, moved, cut_off(moved, _CORNER * self._sizes()))
        keeps = table(
            np.array([isinstance(each, Process) and each.keeps_sum for each in processes]), (self._processes,)
        )
        scale = table(sums, keeps.shape) / segment_sum(cut, self._owner, self._processes)
        return cut * gather(ops.where(keeps, scale, 1.0), self._owner)

    def _sizes(self) -> Floats:
        """The nominal contents, or where there are none, the largest variation."""
        largest = np.zeros(len(self._nominal))
        for number, morph in self._of_kind(Morph):
            cells = self.samples[number].cells
            largest[cells] = np.max([largest[cells], morph.low, morph.high], axis=0)
        return np.where(self._nominal > 0, self._nominal, largest)

    def _shifts(self) -> Node:
        found = self._of_kind(Morph)
        # A process's smallest scale sets the width of the polynomial part for all its morphs.
        widths = np.ones(len(self.samples))
        for number, morph in found:
            widths[number] = min(widths[number], morph.scale)
        parameter, scale, width = columns_of(
            integers([self._first[m.name] for _, m in found]),
            np.array([m.scale for _, m in found], float),
            widths[[number for number, _ in found]],
        )
        x = gather(self._theta, parameter) * scale
        places = [self.samples[number].cells for number, _ in found]
        cells = integers([cell for place in places for cell in range(place.start, place.stop)])
        which = np.repeat(np.arange(len(found)), [len(m.low) for _, m in found])
        is_logarithmic = np.array([isinstance(m, LogMorph) for _, m in found], bool)[which]
        down, up = (
            steps(np.array([v for _, m in found for v in getattr(m, end)], float), self._nominal[cells], is_logarithmic)
            for end in ("low", "high")
        )
        # Shuffled, since additions to one place in memory would each wait for the one before.
        kept = np.random.default_rng(0).permutation(np.flatnonzero((down != 0) | (up != 0)))
        cell, morphs, odd, even = columns_of(cells[kept], which[kept], (up - down)[kept] / 2, (up + down)[kept] / 2)
        moved = odd * gather(x, morphs) + even * gather(smooth_size(x, width), morphs)
        return segment_sum(moved, cell, self._per_cell[0])

    def _with_own_errors(self, shapes: Node) -> Node:
        """A Poisson parameter scales its cell, and a Gaussian one adds to it."""
        count = len(self._nominal)
        index, scales, adds = np.zeros(count, np.int64), np.zeros(count), np.zeros(count)
        for number, modifier in self._of_kind(BinErrors):
            for place, name in modifier.own.items():
                cell, parameter = self.samples[number].cells.start + place, self._sets[name]
                index[cell] = self._first[name]
                if parameter.constraint == "poisson":
                    scales[cell] = 1 / parameter.auxdata[0]
                else:
                    adds[cell] = modifier.errors[place]
        value, scale = gather(self._theta, table(index, self._per_cell)), table(scales, self._per_cell)
        return shapes * ops.where(scale > 0, value * scale, 1.0) + value * table(adds, self._per_cell)

    def _shared_errors(self) -> tuple[Node, Node]:
        """Each cell's error, if its bin has one parameter for all processes; and each bin's parameter."""
        errors, index = np.zeros(len(self._nominal)), np.zeros(self._bin_numbers[-1] + 1, np.int64)
        for number, modifier in self._of_kind(BinErrors):
            for place, name in modifier.shared.items():
                cell = self.samples[number].cells.start + place
                errors[cell], index[self._bin_numbers[cell]] = modifier.errors[place], self._first[name]
        return table(errors, self._per_cell), table(index, (self._bins,))

    def _not_negative(self, totals: Node) -> Node:
        """Only in bins with a Gaussian error of the simulation. Elsewhere a negative total is reported."""
        additive = np.zeros(len(self._nominal))
        for number, modifier in self._of_kind(BinErrors):
            start = self.samples[number].cells.start
            for place, name in (*modifier.shared.items(), *modifier.own.items()):
                additive[start + place] = self._sets[name].constraint == "gaussian"
        nominal, is_cut = (np.bincount(self._bin_numbers, each) for each in (self._nominal.clip(0), additive))
        return ops.where(table(is_cut > 0, totals.shape), cut_off(totals, _CORNER * np.asarray(nominal, float)), totals)


def steps(varied: Floats, nominal: Floats, is_logarithmic: Floats) -> Floats:
    """A bin that is empty in either histogram has no logarithm, and stays where it is."""
    ratios = np.divide(varied, nominal, out=np.ones_like(varied), where=(varied > 0) & (nominal > 0))
    return np.where(is_logarithmic, np.log(ratios), varied - nominal)
