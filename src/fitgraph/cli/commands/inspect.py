"""`fitgraph inspect`."""

from typing import Any

from fitgraph.cli import options
from fitgraph.cli.cards import Card
from fitgraph.cli.output import OutputOptions, versioned
from fitgraph.cli.source import Choices, PatchingOptions, Source
from fitgraph.display.text.columns import aligned
from fitgraph.likelihood.histfactory.workspace import Workspace

_CONSTRAINTS = {None: "unconstrained", "gaussian": "constrained_by_normal", "poisson": "constrained_by_poisson"}


def inspect(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    measurement: options.Measurement = None,
    card: Card = None,
    output: OutputOptions,
) -> None:
    """List a workspace's channels, samples, parameters and measurements."""
    source = Source(workspace, patching, Choices(measurement, card))
    source.protect(output.output_file)
    points = source.points() if source.is_whole_patchset else None
    found = source.load() if points is None else points.load(None)
    if not isinstance(found, Workspace):
        from fitgraph.cli.commands.inspect_hs3 import contents

        record, table = contents(found)
    else:
        record = _contents(found) | ({} if points is None else {"points": list(points.signals)})
        table = _table(record, found.measurement.name)
    output.emit(versioned(record), table)


def _contents(workspace: Workspace) -> dict[str, Any]:
    """As pyhf lists them."""
    channels = sorted(workspace.channels, key=lambda channel: channel.name)
    samples = [sample for channel in channels for sample in channel.samples]
    modifiers = sorted({(modifier.name, modifier.kind) for sample in samples for modifier in sample.modifiers})
    parameters = sorted((each.name, _CONSTRAINTS[each.constraint]) for each in workspace._parameter_sets())
    kinds: dict[str, list[str]] = {}
    for name, kind in modifiers:
        kinds.setdefault(name, []).append(kind)
    contents = workspace._contents
    densities = [name for each in contents.densities for name in each.channels.values() if name not in contents.masked]
    extras = {"densities": densities, "masked": sorted(contents.masked)}
    return {key: names for key, names in extras.items() if names} | {
        "channels": [(channel.name, len(channel.observed)) for channel in channels],
        "samples": sorted({sample.name for sample in samples}),
        "modifiers": dict(modifiers),
        "parameters": parameters,
        "systematics": [(name, constraint, kinds.get(name, [])) for name, constraint in parameters],
        "measurements": [(m.name, m.poi or "", [s.name for s in m.settings]) for m in workspace.measurements],
    }


def _table(record: dict[str, Any], chosen: str) -> str:
    counted = [key for key in ("channels", "samples", "parameters", "measurements", "points") if key in record]
    parameters = [(name, constraint, ", ".join(kinds)) for name, constraint, kinds in record["systematics"]]
    measurements = [
        (name + " (*)" * (name == chosen), poi, ", ".join(names)) for name, poi, names in record["measurements"]
    ]
    blocks = [
        aligned([(key, str(len(record[key]))) for key in counted], "<>"),
        aligned([("channel", "bins"), *((name, str(bins)) for name, bins in record["channels"])], "<>"),
        aligned([[name] for name in ("sample", *record["samples"])], "<"),
        aligned([("parameter", "constraint", "modifiers"), *parameters], "<<<"),
        aligned([("measurement", "poi", "settings"), *measurements], "<<<"),
    ]
    for key, heading in {"densities": "density", "masked": "masked channel", "points": "point"}.items():
        if key in record:
            blocks.append(aligned([[name] for name in (heading, *record[key])], "<"))
    return "\n\n".join(blocks)
