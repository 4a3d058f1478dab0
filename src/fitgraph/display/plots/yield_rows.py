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
    #: What each bin's contents are multiplied by when they are drawn.
    scale: Floats

    @property
    def centres(self) -> Floats:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @property
    def is_even(self) -> bool:
        """Whether the bins have one width, within the rounding of a file's edges."""
        return bool(np.allclose(np.diff(self.edges), self.edges[1] - self.edges[0], 1e-4, 0))


def layers_of(
    channels: Mapping[str, ChannelYields], chosen: list[str] | None, signals: Collection[str], labels: Mapping[str, str]
) -> list[list[str]]:
    """The samples in each layer, from the bottom. Those that have the same label share one, and signals come last.

    Unless they are `chosen`, the smallest come first, where a logarithmic axis shows them.
    """
    keys = {name: (name in signals, label) for name, label in labels.items()}
    members: dict[tuple[bool, str], list[str]] = {}
    for name, key in keys.items():
        members.setdefault(key, []).append(name)
    if chosen is not None:
        return [members[key] for key in sorted(dict.fromkeys(keys[name] for name in chosen), key=lambda key: key[0])]
    # By their shares of each bin, so that a large control region does not decide alone.
    shares: dict[tuple[bool, str], float] = {}
    for channel in channels.values():
        whole = np.sum([abs(sample.values) for sample in channel.samples.values()], axis=0)
        for name, sample in channel.samples.items():
            share = float((abs(sample.values) / np.where(whole > 0, whole, 1)).sum())
            shares[keys[name]] = shares.get(keys[name], 0) + share
    groups = [members[key] for key in sorted(shares, key=lambda key: (not key[0], -shares[key]))]
    kept = len(groups) if len(groups) <= MAX_SAMPLES else max(MAX_SAMPLES - 1, sum(key[0] for key in shares))
    others = [name for group in groups[kept:] for name in group]
    return [layer for layer in (others, *reversed(groups[:kept])) if layer]


def rows_of(channels: Mapping[str, ChannelYields], layers: Sequence[Layer]) -> list[Row]:
    widths = np.array([_width(channel) for channel in channels.values()])
    count = math.ceil(widths.sum() / _ROW_WIDTH)
    places = ((np.cumsum(widths) - widths / 2) * count / widths.sum()).astype(int)
    groups: dict[int, dict[str, ChannelYields]] = {}
    for place, (name, channel) in zip(places.tolist(), channels.items(), strict=True):
        groups.setdefault(place, {})[name] = channel
    return [_row(group, layers) for group in groups.values()]


def row_of(name: str, channel: ChannelYields, layers: Sequence[Layer], axis: Axis | None, per_width: bool) -> Row:
    """One channel on its own axis, or else with its bins numbered from 0."""
    edges = np.array(np.arange(len(channel.observed) + 1) - 0.5 if axis is None else axis.edges, np.float64)
    row = replace(_row({name: channel}, layers), edges=edges, borders=edges[[0, -1]])
    widths = np.diff(edges)
    return replace(row, scale=np.round(np.median(widths) / widths, 9)) if per_width and not row.is_even else row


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
        scale=np.ones(sum(map(len, lows))),
    )


def _contents(channel: ChannelYields, samples: list[str]) -> Floats:
    present = (channel.samples[name].values for name in samples if name in channel.samples)
    return sum(present, np.zeros(len(channel.observed)))
