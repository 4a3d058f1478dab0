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
from fitgraph.likelihood.histfactory.variations import shifts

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
        (shift, sizes), is_logarithmic = self._morphs(), np.zeros(len(self._nominal), bool)
        for number, _ in self._of_kind(LogMorph):
            is_logarithmic[self.samples[number].cells] = True
        moved = ops.where(
            table(is_logarithmic, self._per_cell), self._contents * ops.exp(shift), self._contents + shift
        )
        processes = [placed.sample for placed in self.samples]
        sums = np.array([sum(each.nominal) for each in processes])
        # Only a counted process can have a negative rate, which is kept.
        is_kept = table((sums < 0)[self._owner.attr.array], self._per_cell)
        cut = ops.where(is_kept, moved, cut_off(moved, _CORNER * sizes))
        keeps = table(
            np.array([isinstance(each, Process) and each.keeps_sum for each in processes]), (self._processes,)
        )
        scale = table(sums, keeps.shape) / segment_sum(cut, self._owner, self._processes)
        return cut * gather(ops.where(keeps, scale, 1.0), self._owner)

    def _morphs(self) -> tuple[Node, Floats]:
        """The cells' shifts; and their nominal contents, or where there are none, the largest variation."""
        # A process's smallest scale sets the width of the polynomial part for all its morphs.
        widths = [1.0] * len(self.samples)
        for number, morph in self._of_kind(Morph):
            widths[number] = min(widths[number], morph.scale)
        keys: dict[tuple[int, float, float], int] = {}
        found = self._varied(Morph, lambda n, m: keys.setdefault((self._first[m.name], m.scale, widths[n]), len(keys)))
        varied = [each._replace(is_logarithmic=isinstance(each.modifiers[0], LogMorph)) for each in found.values()]
        places, *numbers = np.reshape(list(keys), (-1, 3)).T
        parameter, scale, width = columns_of(integers(places), *numbers)
        x, sizes = gather(self._theta, parameter) * scale, self._nominal.clip(0)
        for each in (each for each in varied if each.nominal.min() <= 0):
            own = sizes[each.first_cell : each.first_cell + len(each.nominal)]
            np.copyto(own, each.extremes()[1].clip(0), where=each.nominal <= 0)
        return shifts(varied, x, smooth_size(x, width), self._per_cell[0]), sizes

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
