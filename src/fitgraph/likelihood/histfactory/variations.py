"""How shape variations shift the cells: a matrix for each block that is mostly full, and a list for the rest."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats
from fitgraph.graph.node import Node, added, table
from fitgraph.graph.shapes import Dim, Length
from fitgraph.graph.structural import dense, gather, segment_sum, transpose
from fitgraph.likelihood.histfactory.modifiers import Modifier

# A smaller block does not repay a kernel of its own, and each block adds to the time to compile.
MIN_ELEMENTS, _MAX_BLOCKS = 500_000, 8
# A listed element takes four times the memory of one in a matrix, and longer than that to use.
_MIN_FILL, _MIN_VARIATIONS = 0.3, 16
_ELEMENTS_AT_ONCE, _SHUFFLED_TOGETHER = 2**18, 2**15
_ROUNDING = 2 * np.finfo(float).eps


class Varied(NamedTuple):
    """A sample's variations. Each has a `key`, its place in the vectors of what multiplies its odd and even part."""

    first_cell: int
    nominal: Floats
    modifiers: Sequence[Modifier]
    keys: Sequence[int]
    is_logarithmic: bool = False

    def ends(self, chosen: slice) -> list[Floats]:
        return [np.array([each._stored(end) for each in self.modifiers[chosen]], float) for end in ("low", "high")]

    def chunks(self) -> Iterator[slice]:
        count = max(_ELEMENTS_AT_ONCE // len(self.nominal), 1)
        return (slice(start, start + count) for start in range(0, len(self.keys), count))

    def parts(self, chosen: slice) -> tuple[Floats, Floats]:
        """The odd and the even part of the steps, with a row for each variation."""
        down, up = (steps(each, self.nominal, self.is_logarithmic) for each in self.ends(chosen))
        return (up - down) / 2, (up + down) / 2

    def extremes(self) -> tuple[Floats, Floats]:
        """In each bin, the least and the greatest varied content."""
        found = [
            f(ends, axis=(0, 1)) for ends in map(np.array, map(self.ends, self.chunks())) for f in (np.min, np.max)
        ]
        return np.min(found, axis=0), np.max(found, axis=0)

    def filled(self) -> float:
        """About how many of its elements are not 0."""
        odd, even = self.parts(slice(None, None, max(len(self.keys) // 32, 1)))
        return float(((odd != 0) | (even != 0)).mean()) * len(self.keys) * len(self.nominal)


def steps(varied: Floats, nominal: Floats, is_logarithmic: bool) -> Floats:
    """A bin that is empty in either histogram has no logarithm, and stays where it is."""
    if not is_logarithmic:
        return varied - nominal
    return np.log(np.divide(varied, nominal, out=np.ones_like(varied), where=(varied > 0) & (nominal > 0)))


@dataclass
class _Block:
    members: list[int] = field(default_factory=list)
    keys: set[int] = field(default_factory=set)
    cells: int = 0
    filled: float = 0.0


def shifts(samples: Sequence[Varied], odd: Node, even: Node, cells: Length) -> Node:
    """For each cell, the sum over its variations of their odd parts times `odd`, and their even parts times `even`."""
    blocks = _blocks(samples)
    taken = {number for block in blocks for number in block}
    listed = _listed([each for number, each in enumerate(samples) if number not in taken], odd, even, cells)
    return added([listed, *(_product([samples[number] for number in block], odd, even, cells) for block in blocks)])


def _blocks(samples: Sequence[Varied]) -> list[list[int]]:
    """The numbers of the samples in each matrix. A sample joins the first one that stays full enough with it."""
    sizes = [len(each.keys) * len(each.nominal) * (len(each.keys) >= _MIN_VARIATIONS) for each in samples]
    blocks: list[_Block] = []
    for number in np.argsort(sizes)[::-1].tolist() if sum(sizes) >= MIN_ELEMENTS else ():
        sample = samples[number]
        if not sizes[number] or (filled := sample.filled()) < _MIN_FILL * sizes[number]:
            continue
        for block in [*blocks, _Block()][:_MAX_BLOCKS]:
            keys, cells = block.keys.union(sample.keys), block.cells + len(sample.nominal)
            if not block.members or block.filled + filled >= 2 * _MIN_FILL * len(keys) * cells:
                blocks += [] if block.members else [block]
                block.members.append(number)
                block.keys, block.cells, block.filled = keys, cells, block.filled + filled
                break
    return [sorted(block.members) for block in blocks if block.filled >= MIN_ELEMENTS]


def shuffled(count: int) -> NDArray[np.int64]:
    """Additions to one place in memory each wait for the one before. Only neighbours swap, to stay in the cache."""
    order, generator = np.arange(count), np.random.default_rng(0)
    for start in range(0, count, _SHUFFLED_TOGETHER):
        generator.shuffle(order[start : start + _SHUFFLED_TOGETHER])
    return order


def _listed(samples: Sequence[Varied], odd: Node, even: Node, cells: Length) -> Node:
    found: list[tuple[NDArray[np.generic], ...]] = [(np.zeros(0, np.int64),) * 2 + (np.zeros(0),) * 2]
    for sample in samples:
        for chosen in sample.chunks():
            odds, evens = sample.parts(chosen)
            rows, places = kept = ((odds != 0) | (evens != 0)).nonzero()
            found.append((sample.first_cell + places, np.array(sample.keys[chosen])[rows], odds[kept], evens[kept]))
    order, shape = shuffled(sum(len(each[0]) for each in found)), (Dim(object()),)
    cell, key, of_odd, of_even = (table(np.concatenate(column)[order], shape) for column in zip(*found, strict=True))
    return segment_sum(of_odd * gather(odd, key) + of_even * gather(even, key), cell, cells)


def _product(samples: Sequence[Varied], odd: Node, even: Node, cells: Length) -> Node:
    keys = np.unique(np.concatenate([each.keys for each in samples]))
    places = np.concatenate([each.first_cell + np.arange(len(each.nominal)) for each in samples])
    # Memory that is never written to costs nothing, as where no variation has an even part.
    of_odd, of_even, is_even = (
        np.zeros((len(places), len(keys))),
        np.zeros((len(places), len(keys))),
        np.zeros_like(keys),
    )
    starts = itertools.accumulate((len(each.nominal) for each in samples), initial=0)
    for sample, rows in zip(samples, itertools.starmap(slice, itertools.pairwise(starts)), strict=True):
        for chosen in sample.chunks():
            columns, (odds, evens) = np.searchsorted(keys, sample.keys[chosen]), sample.parts(chosen)
            of_odd[rows, columns] = odds.T
            # A symmetric variation is left with an even part by the rounding of its two ends alone.
            size = 1.0 if sample.is_logarithmic else abs(sample.nominal)
            is_bent = (abs(evens) > _ROUNDING * (size + abs(odds))).any(axis=1)
            of_even[rows, columns[is_bent]], is_even[columns[is_bent]] = evens[is_bent].T, True
    bent = np.flatnonzero(is_even)
    parts = [(odd, keys, of_odd), (even, keys[bent], of_even if is_even.all() else of_even[:, bent])]
    moved = added(
        dense(gather(x, table(own)), transpose(table(matrix), (-1, -2))) for x, own, matrix in parts if len(own)
    )
    return segment_sum(moved, table(places), cells)
