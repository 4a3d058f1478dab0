"""The expected contents of a template model, as a few gathers and segment sums over index tables.

A *cell* is one bin of one sample. The graph does not depend on the numbers of bins, samples or parameters,
nor on which kinds of modifier occur, so workspaces share their compiled code.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph.graph import ops
from fitgraph.graph.elementwise import cast
from fitgraph.graph.node import Node, constant, table
from fitgraph.graph.shapes import Dim
from fitgraph.graph.structural import broadcast_to, concatenate, gather, segment_sum
from fitgraph.likelihood.histfactory import interpolation
from fitgraph.likelihood.histfactory.channels import Channel, PositiveSample, Sample
from fitgraph.likelihood.histfactory.modifiers import BinFactors, Factor, HistoSys, Lumi, NormFactor, NormSys
from fitgraph.likelihood.histfactory.parameter_sets import ParameterSet
from fitgraph.likelihood.histfactory.variations import Varied, shifts, shuffled

# Room for this many factors is always there. A model that needs more compiles a kernel of its own.
_SAMPLE_FACTORS = 4
_BIN_FACTORS = 3
# The corner where a content is cut off at 0 is rounded over this share of the nominal content.
_CORNER = 1e-4


class Placed(NamedTuple):
    """A sample, and where its cells are."""

    channel: Channel
    sample: Sample
    cells: slice


def columns_of(*arrays: Any) -> list[Node]:
    """Tables that share a new symbolic length."""
    shape = (Dim(object()),)
    return [table(array, shape) for array in arrays]


def integers(values: Any) -> Any:
    return np.array(values, np.int64)


def with_factors(product: Node, values: Node, chosen: list[list[int]], least: int) -> Node:
    """Each element times the values that it has chosen. They may be zero, so no logarithm can be taken."""
    for slot in range(max(least, *map(len, chosen))):
        places = integers([own[slot] if slot < len(own) else -1 for own in chosen])
        used, index = table(places >= 0, product.shape), table(np.maximum(places, 0), product.shape)
        product = product * ops.where(used, gather(values, index), 1.0)
    return product


class Layout:
    """Where each sample and parameter is. A subclass gives `cells` and `bins` as functions of `theta`."""

    cells: Node
    bins: Node

    def __init__(self, channels: Sequence[Channel], sets: Sequence[ParameterSet], theta: Node) -> None:
        self._theta, self._sets = theta, {each.name: each for each in sets}
        self._first = dict(zip(self._sets, itertools.accumulate((len(s.inits) for s in sets), initial=0), strict=False))
        self.samples: list[Placed] = []
        bins: list[int] = []
        first_bin = 0
        for channel in channels:
            count = len(channel.observed)
            for sample in channel.samples:
                self.samples.append(Placed(channel, sample, slice(len(bins), len(bins) + count)))
                bins += range(first_bin, first_bin + count)
            first_bin += count
        self.bin_count = first_bin
        owners = [number for number, placed in enumerate(self.samples) for _ in placed.sample.nominal]
        self._nominal = np.array([value for placed in self.samples for value in placed.sample.nominal])
        self._contents, self._bin_of, self._owner = columns_of(self._nominal, integers(bins), integers(owners))
        self._per_cell = self._contents.shape

    def _of_kind(self, *kinds: type) -> list[tuple[int, Any]]:
        return [
            (n, m) for n, placed in enumerate(self.samples) for m in placed.sample.modifiers if isinstance(m, kinds)
        ]

    def _varied(self, kind: type, key: Callable[[int, Any], int]) -> dict[int, Varied]:
        """By the number of each sample that has such modifiers."""
        found = {}
        for number, (_, sample, cells) in enumerate(self.samples):
            if own := [each for each in sample.modifiers if isinstance(each, kind)]:
                found[number] = Varied(cells.start, self._nominal[cells], own, [key(number, each) for each in own])
        return found

    def _with_expressions(self, cells: Node, adopt: Callable[[Node], Node]) -> Node:
        products: dict[int, Node] = {}
        for number, modifier in self._of_kind(Factor):
            products[number] = products.get(number, constant(1.0)) * adopt(modifier.expression.node)
        if not products:
            return cells
        pieces, starts, index = [broadcast_to(constant(1.0), (1,))], {}, np.zeros(len(self._nominal), np.int64)
        for number, product in products.items():
            if product not in starts:
                starts[product] = sum(piece.shape[0] for piece in pieces)  # type: ignore[misc]
                pieces.append(broadcast_to(product, product.shape or (1,)))
            place = self.samples[number].cells
            index[place] = starts[product] + (np.arange(place.stop - place.start) if product.shape else 0)
        return cells * gather(concatenate(pieces), table(index, self._per_cell))


def joined_bins(blocks: Sequence[Layout]) -> Node:
    """The bins of one block after those of another."""
    if len(blocks) == 1:
        return blocks[0].bins
    length, first, parts = Dim(object()), 0, []
    for block in blocks:
        places = table(first + np.arange(block.bin_count, dtype=np.int64), block.bins.shape)
        parts.append(segment_sum(block.bins, places, length))
        first += block.bin_count
    return sum(parts[1:], parts[0])


class Rates(Layout):
    """By HistFactory's rules."""

    def __init__(
        self,
        channels: Sequence[Channel],
        sets: Sequence[ParameterSet],
        theta: Node,
        codes: Mapping[str, str],
        adopt: Callable[[Node], Node],
    ) -> None:
        super().__init__(channels, sets, theta)
        self._codes = codes
        cells = self._morphed() * gather(self._sample_factors(), self._owner)
        self.cells = self._with_expressions(with_factors(cells, theta, self._bin_factors(), _BIN_FACTORS), adopt)
        self.bins = segment_sum(self.cells, self._bin_of, Dim(object()))

    def _morphed(self) -> Node:
        varied = self._varied(HistoSys, lambda _, modifier: self._first[modifier.name])
        bent = interpolation.even_part(self._codes["histosys"], self._theta)
        moved = self._contents + shifts(list(varied.values()), self._theta, bent, self._per_cell[0])
        is_cut, sizes = np.zeros(len(self._nominal), bool), abs(self._nominal)
        for number, each in varied.items():
            _, sample, cells = self.samples[number]
            if isinstance(sample, PositiveSample):
                is_cut[cells], sizes[cells] = True, np.abs([sizes[cells], *each.extremes()]).max(axis=0)
        if not is_cut.any():
            return moved
        widths = _CORNER * np.where(self._nominal > 0, self._nominal, sizes)
        return ops.where(table(is_cut, self._per_cell), interpolation.cut_off(moved, widths), moved)

    def _sample_factors(self) -> Node:
        linear: list[list[int]] = [[] for _ in self.samples]
        for number, modifier in self._of_kind(NormFactor, Lumi):
            linear[number].append(self._first[modifier.name])
        return with_factors(self._normsys(Dim(object())), self._theta, linear, _SAMPLE_FACTORS)

    def _normsys(self, samples: Dim) -> Node:
        """The product for each sample, as the exponential of a sum."""
        found = [(number, m) for number, m in self._of_kind(NormSys) if m.low != 1 or m.high != 1]
        found = [found[index] for index in shuffled(len(found)).tolist()]
        low, high = np.array([m.low for _, m in found], float), np.array([m.high for _, m in found], float)
        sample, parameter, log_low, log_high, *coefficients = columns_of(
            integers([number for number, _ in found]),
            integers([self._first[m.name] for _, m in found]),
            np.log(low),
            np.log(high),
            *interpolation.polynomial_coefficients(low, high),
        )
        alpha = gather(self._theta, parameter)
        logarithm = interpolation.log_power(alpha, log_low, log_high)
        if self._codes["normsys"] == "code1":
            return ops.exp(segment_sum(logarithm, sample, samples))
        # For extreme factors the polynomial dips below zero, as it does in pyhf.
        inside, polynomial = ops.absolute(alpha) < 1, interpolation.polynomial(alpha, coefficients)
        logarithm = ops.where(inside, ops.log(ops.where(polynomial < 0, -polynomial, polynomial)), logarithm)
        half_count = segment_sum(cast(inside & (polynomial < 0), "float64"), sample, samples) * 0.5
        sign = ops.where(ops.equal(half_count, ops.floor(half_count)), 1.0, -1.0)
        return sign * ops.exp(segment_sum(logarithm, sample, samples))

    def _bin_factors(self) -> list[list[int]]:
        linear: list[list[int]] = [[] for _ in self._nominal]
        for channel, sample, cells in self.samples:
            for modifier in sample.modifiers:
                if isinstance(modifier, BinFactors):
                    for name, factors in zip(modifier.parameters, linear[cells], strict=True):
                        factors += [self._first[name]] if name else []
                elif not isinstance(modifier, Factor) and not self._sets[modifier.name].is_scalar:
                    first = self._first[modifier.name] + self._sets[modifier.name].offsets.get(channel.name, 0)
                    for index, factors in enumerate(linear[cells], first):
                        factors.append(index)
        return linear
