"""`fitgraph exclusion`."""

from __future__ import annotations

import dataclasses
import functools
from typing import Annotated, Any

import numpy as np
import typer

from fitgraph.cli import options
from fitgraph.cli.answer import Answer
from fitgraph.cli.asking import SharingOptions
from fitgraph.cli.assignments import assignments, finite
from fitgraph.cli.commands.hypotheses import cls_answer
from fitgraph.cli.output import OutputOptions
from fitgraph.cli.plotting import PlotOptions
from fitgraph.cli.settings import SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.errors import InputError

_AXES_HELP = "Two labels of the patchset, or differences such as m1-m2. By default the first two that vary."
_WHERE_HELP = "Keep the points where a label, or a difference, has this value. Repeatable."


def exclusion(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    axes: Annotated[tuple[str, str] | None, typer.Option(metavar="X Y", help=_AXES_HELP)] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="LABEL=VALUE", help=_WHERE_HELP)] = None,
    level: options.Level = 0.95,
    toys: options.Toys = None,
    seed: options.Seed = None,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    sharing: SharingOptions,
    plot: PlotOptions,
    output: OutputOptions,
) -> None:
    """Compute CLs at each point of a patchset, and the contours of the region that is excluded."""
    from fitgraph.cli import batch
    from fitgraph.formats.histfactory.exclusions import problems_of_point
    from fitgraph.inference.hypothesis.exclusion import Plane, exclusion_of
    from fitgraph.inference.hypothesis.toy_limits import check_enough

    source, drawn = Source(workspace, patching, choices), sharing.toy_options(toys, seed)
    source.protect(plot, output.output_file, sharing.checkpoint)
    if not source.is_whole_patchset:
        raise InputError("Contours need a whole patchset. Add --patchset FILE, without --name.")
    options.check_level(level)
    if toys is not None:
        check_enough(toys, level, "A contour")
    points, chosen = source.points(), assignments("--where", where, finite, "LABEL=VALUE, such as m_neutralino=60")
    plane = Plane.of(points.labels, {name: each.values for name, each in points.signals.items()}, axes, chosen)
    points = dataclasses.replace(points, signals={name: points.signals[name] for name in plane.names})
    question = functools.partial(cls_answer, value=1.0, statistic="qtilde", toys=drawn)
    records = [each.answer.record for each in batch.run(batch.Job(question, points, settings, True), sharing).values()]
    rows = np.array([[each.get("CLs_obs"), *each.get("CLs_exp", [None] * 5)] for each in records], float)
    problems = [problems_of_point(each["problems"], each.get("CLb", 0), toys, level) for each in records]
    found = exclusion_of(
        plane, rows, {row: each for row, each in enumerate(problems) if each}, level, toys, drawn.get("seed")
    )
    if plot is not None:
        plot.draw(found)
    record = {
        "level": level,
        "axes": found.axes,
        "names": found.names,
        "coordinates": {label: each.tolist() for label, each in found.coordinates.items()},
        "CLs_obs": found.observed.tolist(),
        "CLs_exp": found.expected.tolist(),
        "excluded": found.excluded,
        "contour_obs": [line.tolist() for line in found.contour()],
        "contour_exp": [[line.tolist() for line in found.contour(sigmas)] for sigmas in range(-2, 3)],
        **drawn,
    }
    blind: dict[str, Any] = next((each["blind"] for each in records if "blind" in each), {})
    output.answer(Answer.of(found, record, repr(found)).blinded(blind))
