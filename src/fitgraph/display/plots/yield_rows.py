"""Lays a workspace's channels side by side, in as many rows as they need."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fitgraph._typing import Floats
from fitgraph.inference.diagnostics.yields import ChannelYields

# In widths of a channel with one bin.
_ROW_WIDTH = 32
MAX_SAMPLES = 20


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


def layers_of(channels: Mapping[str, ChannelYields]) -> list[list[str]]:
    """The samples in each layer, from the bottom. The smallest come first, where a logarithmic axis shows them."""
    # By their shares of each bin, so that a large control region does not decide alone.
    shares: dict[str, float] = {}
    for channel in channels.values():
        whole = np.sum([abs(sample.values) for sample in channel.samples.values()], axis=0)
        for name, sample in channel.samples.items():
            shares[name] = shares.get(name, 0) + float((abs(sample.values) / np.where(whole > 0, whole, 1)).sum())
    names = sorted(shares, key=lambda name: -shares[name])
    kept = len(names) if len(names) <= MAX_SAMPLES else MAX_SAMPLES - 1
    return [layer for layer in (names[kept:], *([name] for name in reversed(names[:kept]))) if layer]


def rows_of(channels: Mapping[str, ChannelYields], layers: list[list[str]]) -> list[Row]:
    widths = np.array([_width(channel) for channel in channels.values()])
    count = math.ceil(widths.sum() / _ROW_WIDTH)
    places = ((np.cumsum(widths) - widths / 2) * count / widths.sum()).astype(int)
    groups: dict[int, dict[str, ChannelYields]] = {}
    for place, (name, channel) in zip(places.tolist(), channels.items(), strict=True):
        groups.setdefault(place, {})[name] = channel
    return [_row(group, layers) for group in groups.values()]


def _width(channel: ChannelYields) -> float:
    """Less than in proportion to the bins, so that a single bin keeps room for its name beside a hundred."""
    return float(min(len(channel.observed) ** 0.7, _ROW_WIDTH))


def _row(channels: Mapping[str, ChannelYields], layers: list[list[str]]) -> Row:
    parts = list(channels.values())
    borders = np.cumsum([0.0, *map(_width, parts)])
    lows = [np.linspace(borders[i], borders[i + 1], len(part.observed), endpoint=False) for i, part in enumerate(parts)]
    return Row(
        channels=list(channels),
        borders=borders,
        edges=np.concatenate([*lows, borders[-1:]]),
        observed=np.concatenate([part.observed for part in parts]),
        total=np.concatenate([part.total.values for part in parts]),
        errors=np.concatenate([part.total.errors for part in parts]),
        layers=np.array([np.concatenate([_contents(part, layer) for part in parts]) for layer in layers]),
    )


def _contents(channel: ChannelYields, samples: list[str]) -> Floats:
    present = (channel.samples[name].values for name in samples if name in channel.samples)
    return sum(present, np.zeros(len(channel.observed)))
