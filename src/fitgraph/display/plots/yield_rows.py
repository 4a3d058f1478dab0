"""Lays a workspace's channels side by side, in as many rows as they need."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats
from fitgraph.inference.diagnostics.yields import ChannelYields
from fitgraph.likelihood.histfactory.axes import Axis

# In widths of a channel with one bin.
_ROW_WIDTH = 32
MAX_SAMPLES = 20


class Layer(NamedTuple):
    """One or several samples, drawn in the stack or as a line."""

    samples: list[str]
    label: str
    colour: Any
    is_stacked: bool


@dataclass(frozen=True, kw_only=True)
class Row:
    """The bins of several channels. `borders` are the edges of the channels, and `edges` those of the bins."""

    channels: list[str]
    borders: Floats
    edges: Floats
    observed: Floats
    total: Floats
    errors: Floats
    #: A row of contents for each layer of the stack.
    layers: Floats

    @property
    def centres(self) -> Floats:
        return (self.edges[:-1] + self.edges[1:]) / 2


def layers_of(
    channels: Mapping[str, ChannelYields], chosen: list[str] | None, signals: Collection[str]
) -> list[list[str]]:
    """The samples in each layer, from the bottom. Signals come last.

    Unless they are `chosen`, the smallest come first, where a logarithmic axis shows them.
    """
    if chosen is not None:
        return [[name] for name in sorted(chosen, key=lambda name: name in signals)]
    # By their shares of each bin, so that a large control region does not decide alone.
    shares: dict[str, float] = {}
    for channel in channels.values():
        whole = np.sum([abs(sample.values) for sample in channel.samples.values()], axis=0)
        for name, sample in channel.samples.items():
            shares[name] = shares.get(name, 0) + float((abs(sample.values) / np.where(whole > 0, whole, 1)).sum())
    names = sorted(shares, key=lambda name: (name not in signals, -shares[name]))
    kept = len(names) if len(names) <= MAX_SAMPLES else max(MAX_SAMPLES - 1, len(shares.keys() & set(signals)))
    return [layer for layer in (names[kept:], *([name] for name in reversed(names[:kept]))) if layer]


def rows_of(channels: Mapping[str, ChannelYields], layers: Sequence[Layer]) -> list[Row]:
    widths = np.array([_width(channel) for channel in channels.values()])
    count = math.ceil(widths.sum() / _ROW_WIDTH)
    places = ((np.cumsum(widths) - widths / 2) * count / widths.sum()).astype(int)
    groups: dict[int, dict[str, ChannelYields]] = {}
    for place, (name, channel) in zip(places.tolist(), channels.items(), strict=True):
        groups.setdefault(place, {})[name] = channel
    return [_row(group, layers) for group in groups.values()]


def row_of(name: str, channel: ChannelYields, layers: Sequence[Layer], axis: Axis | None) -> Row:
    """One channel on its own axis, or else with its bins numbered from 0."""
    edges = np.array(np.arange(len(channel.observed) + 1) - 0.5 if axis is None else axis.edges, np.float64)
    return replace(_row({name: channel}, layers), edges=edges, borders=edges[[0, -1]])


def _width(channel: ChannelYields) -> float:
    """Less than in proportion to the bins, so that a single bin keeps room for its name beside a hundred."""
    return float(min(len(channel.observed) ** 0.7, _ROW_WIDTH))


def _row(channels: Mapping[str, ChannelYields], layers: Sequence[Layer]) -> Row:
    parts = list(channels.values())
    borders = np.cumsum([0.0, *map(_width, parts)])
    lows = [np.linspace(borders[i], borders[i + 1], len(part.observed), endpoint=False) for i, part in enumerate(parts)]
    contents = [np.concatenate([_contents(part, layer.samples) for part in parts]) for layer in layers]
    return Row(
        channels=list(channels),
        borders=borders,
        edges=np.concatenate([*lows, borders[-1:]]),
        observed=np.concatenate([part.observed for part in parts]),
        total=np.concatenate([part.total.values for part in parts]),
        errors=np.concatenate([part.total.errors for part in parts]),
        layers=np.reshape(contents, (len(layers), sum(len(part.observed) for part in parts))),
    )


def _contents(channel: ChannelYields, samples: list[str]) -> Floats:
    present = (channel.samples[name].values for name in samples if name in channel.samples)
    return sum(present, np.zeros(len(channel.observed)))
