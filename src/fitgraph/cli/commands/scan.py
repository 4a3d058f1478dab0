"""`fitgraph scan`."""

from typing import Annotated

import numpy as np
import typer

from fitgraph.cli import options
from fitgraph.cli.answer import Answer
from fitgraph.cli.asking import SharingOptions
from fitgraph.cli.assignments import assignments, interval
from fitgraph.cli.output import OutputOptions
from fitgraph.cli.plotting import PlotOptions
from fitgraph.cli.settings import SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.display.text.summaries import scan_table
from fitgraph.errors import InputError
from fitgraph.inference.diagnostics import scans
from fitgraph.inference.fit.result import Result

_OVER_HELP = "A parameter to scan; twice for a grid. By default the parameter of interest, within 3 errors of the fit."
_POINTS = {1: 41, 2: 21}
_ERRORS_EACH_WAY = 3


def scan(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    over: Annotated[list[str] | None, typer.Option(metavar="NAME[=LOW:HIGH]", help=_OVER_HELP)] = None,
    points: Annotated[
        int | None, typer.Option(min=2, max=1000, metavar="N", help="For each parameter: 41 for one, and 21 for two.")
    ] = None,
    toys: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Calibrate the rise with N toys, as a weighted fit needs.")
    ] = None,
    seed: options.Seed = None,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    sharing: SharingOptions,
    plot: PlotOptions,
    output: OutputOptions,
) -> None:
    """Profile the likelihood in one parameter or two."""
    source, drawn = Source(workspace, patching, choices), sharing.toy_options(toys, seed)
    source.protect(plot, output.output_file, sharing.checkpoint)
    ranges = assignments("--over", over, lambda text: interval(text or ":"), "NAME or NAME=LOW:HIGH, such as mu=0:5")
    if len(ranges) > 2:
        raise InputError(f"A scan takes one parameter or two, and --over names {len(ranges)}.")
    if sharing.checkpoint is not None and not drawn:
        raise InputError("--checkpoint keeps the toys of a scan. Add --toys N.")
    with sharing.running("Scanning", bool(drawn)) as running:
        study = Study(source.load(), settings)
        ranges = ranges or {study.poi: interval(":")}
        result, names = study.fit(), list(ranges)
        axes = [np.linspace(*_closed(result, *each), points or _POINTS[len(names)]) for each in ranges.items()]
        found = scans.scan(study.loss, names, axes, **running, **study.options(result), **drawn)
        if plot is not None:
            plot.draw(found)
    record = {
        "names": names,
        "points": axes[0].tolist() if len(axes) == 1 else [axis.tolist() for axis in axes],
        "twice_delta_nll": found.twice_delta_nll.tolist(),
        "best": {each: found.best[each] for each in names},
        **drawn,
    }
    output.answer(study.marked(Answer.of(found, record, scan_table(found))))


def _closed(result: Result, name: str, given: tuple[float, float]) -> tuple[float, float]:
    """A side that was left open comes from the fit, and stays within the bounds."""
    problem = result._problem
    index, reach = problem.index(name), _ERRORS_EACH_WAY * result.errors[name]
    around = np.clip(result.values[name] + np.array([-reach, reach]), problem.lower[index], problem.upper[index])
    low, high = np.where(np.isfinite(given), given, around).tolist()
    if not low < high:
        raise InputError(f"The fit suggests no range for '{name}'. Give both ends, as in --over {name}=LOW:HIGH.")
    return low, high
