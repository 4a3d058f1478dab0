"""The diagram of a workspace: channels, their samples with the kinds of modifier, and the normalisation factors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from fitgraph.display.diagrams.boxes import MAX_BOXES, Arrow, Diagram, counted
from fitgraph.errors import InputError
from fitgraph.likelihood.histfactory.channels import Channel, Sample
from fitgraph.likelihood.histfactory.modifiers import NormFactor
from fitgraph.likelihood.histfactory.workspace import Workspace


def workspace_diagram(workspace: Workspace) -> Diagram:
    diagram = Diagram()
    root = diagram.add("result", workspace.measurement.name, *([f"poi: {workspace.poi}"] if workspace.poi else []))
    add_channels(diagram, workspace.channels, root)
    return diagram


def add_channels(diagram: Diagram, channels: Sequence[Channel], root: int) -> None:
    """Without the samples, if they are too many."""
    samples = [sample for channel in channels for sample in channel.samples]
    names = dict.fromkeys(name for sample in samples for name in _factors(sample))
    room = MAX_BOXES - len(diagram.boxes) - len(channels)
    if room < 0:
        raise InputError(f"There are {len(channels):,} channels, and at most {MAX_BOXES} boxes can be drawn in all.")
    is_whole = len(samples) + len(names) <= room
    factors = {name: diagram.add("input", name) for name in names if is_whole}
    for channel in channels:
        sizes = f"{counted(len(channel.observed), 'bin')}, {counted(len(channel.samples), 'sample')}"
        box = diagram.add("function", channel.name, sizes, f"{sum(channel.observed):.6g} observed")
        diagram.arrows.append(Arrow(box, root))
        for sample in channel.samples if is_whole else ():
            kinds = Counter(modifier.kind for modifier in sample.modifiers if not isinstance(modifier, NormFactor))
            listed = [kind if count == 1 else f"{count} {kind}" for kind, count in sorted(kinds.items())]
            own = diagram.add(
                "operation", sample.name, *(", ".join(listed[n : n + 4]) for n in range(0, len(listed), 4))
            )
            diagram.arrows += [Arrow(own, box), *(Arrow(factors[name], own) for name in _factors(sample))]


def _factors(sample: Sample) -> list[str]:
    return [modifier.name for modifier in sample.modifiers if isinstance(modifier, NormFactor)]
