"""`fitgraph cls`, `limit` and `significance`, for one workspace or for each point of a patchset."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from fitgraph.cli import executors, messages, options
from fitgraph.cli.answer import Answer
from fitgraph.cli.output import Output, OutputOptions
from fitgraph.cli.settings import Settings, SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.display.text import summaries
from fitgraph.errors import InputError
from fitgraph.inference.hypothesis import hypotest, limits
from fitgraph.inference.toys.ensemble import checked_seed
from fitgraph.parallel import checkpoints


def cls(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    test_poi: Annotated[float, typer.Option(metavar="VALUE", help="The value to test.")] = 1.0,
    test_stat: options.TestStat = "qtilde",
    toys: options.Toys = None,
    seed: options.Seed = None,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    checkpoint: options.Checkpoint = None,
    output: OutputOptions,
) -> None:
    """Compute CLs and its expected band, asymptotically or from toys."""
    source = Source(workspace, patching, choices)
    source.protect(output.output_file, checkpoint)
    question = functools.partial(_cls, value=test_poi, statistic=test_stat, toys=_toy_options(toys, seed, checkpoint))
    _ask(question, source, settings, jobs, scheduler, checkpoint, output)


def limit(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    level: Annotated[float, typer.Option(metavar="CL", help="The confidence level.")] = 0.95,
    test_stat: options.TestStat = "qtilde",
    choices: ChoicesOptions,
    settings: SettingsOptions,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    checkpoint: options.Checkpoint = None,
    plot: options.Plot = None,
    output: OutputOptions,
) -> None:
    """Find the asymptotic CLs upper limit and its expected band."""
    source = Source(workspace, patching, choices)
    source.protect(plot, output.output_file, checkpoint)
    if plot is not None and source.is_whole_patchset:
        raise InputError("--plot draws one limit. Choose a point of the patchset with --name.")
    if not 0 < level < 1:
        raise InputError(f"--level must be between 0 and 1, such as 0.95, not {level:g}.")
    question = functools.partial(limit_answer, level=level, statistic=test_stat, plot=plot)
    _ask(question, source, settings, jobs, scheduler, checkpoint, output)


def significance(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    toys: options.Toys = None,
    seed: options.Seed = None,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    checkpoint: options.Checkpoint = None,
    output: OutputOptions,
) -> None:
    """Compute the significance of an excess over the background."""
    source = Source(workspace, patching, choices)
    source.protect(output.output_file, checkpoint)
    question = functools.partial(_significance, toys=_toy_options(toys, seed, checkpoint))
    _ask(question, source, settings, jobs, scheduler, checkpoint, output)


def _toy_options(toys: int | None, seed: int | None, checkpoint: Path | None) -> dict[str, Any]:
    """A new seed is chosen here, so that it can be reported, and so that every point of a patchset has the same."""
    if toys is None and seed is not None:
        raise InputError("--seed applies only to toys. Add --toys N.")
    if toys is None:
        return {}
    return {"toys": toys, "seed": checked_seed(checkpoints.seed_in(checkpoint) if seed is None else seed)}


def _of_toys(toys: Mapping[str, Any], failed: int) -> tuple[dict[str, Any], str]:
    """What toys add to the JSON, and to the table's heading."""
    if not toys:
        return {}, ""
    return {**toys, "failed_toys": failed}, f", from {toys['toys']:,} toys (seed {toys['seed']}, {failed:,} failed)"


def _ask(
    question: functools.partial[Answer],
    source: Source,
    settings: Settings,
    jobs: int | None,
    scheduler: str | None,
    checkpoint: Path | None,
    output: Output,
) -> None:
    if source.is_whole_patchset:
        from fitgraph.cli import batch

        with executors.resumable(checkpoint):
            found = batch.run(batch.Job(question, source.points(), settings), jobs, scheduler, checkpoint)
        batch.emit(found, output)
        return
    if checkpoint is not None:
        raise InputError("--checkpoint keeps the points of a whole patchset. Add --patchset FILE, without --name.")
    if scheduler is not None and not question.keywords.get("toys"):
        raise InputError("--scheduler shares out toys or the points of a whole patchset, and this has neither.")
    with executors.chosen(jobs, scheduler) as executor, messages.progress("Fitting"):
        answer = question(Study(source.load(), settings, executor))
    output.answer(answer)


def _cls(study: Study, *, value: float, statistic: str, toys: Mapping[str, Any] = {}) -> Answer:
    test = hypotest.hypotest(
        study.loss, study.poi, value, statistic=statistic, executor=study.executor, **study.options(), **toys
    )
    more, how = _of_toys(toys, test.failed_toys)
    record = {"CLs_obs": test.cls, "CLs_exp": test.expected, "CLsb": test.p_value, "CLb": test.clb}
    record |= {"poi": study.poi, "test_poi": value, "test_stat": statistic, **more}
    band = summaries.band(test.cls, test.expected)
    heading = f"CLs for {study.poi} = {value:g}, by {statistic}{how}"
    return Answer.of(test, record, summaries.numbers(heading, band), band)


def limit_answer(study: Study, *, level: float = 0.95, statistic: str = "qtilde", plot: Path | None = None) -> Answer:
    found = limits.upper_limit(study.loss, study.poi, level=level, statistic=statistic, **study.options())
    if plot is not None:
        found.plot(plot)
    record = {"observed": found.observed, "expected": found.expected, "quantiles": found.quantiles, "level": level}
    record |= {"poi": study.poi, "test_stat": statistic}
    band, heading = summaries.band(found.observed, found.expected), f"Upper limit on {study.poi} at {100 * level:g}% CL"
    return Answer.of(found, record, summaries.numbers(heading, band), band)


def _significance(study: Study, *, toys: Mapping[str, Any] = {}) -> Answer:
    found = hypotest.significance(study.loss, study.poi, executor=study.executor, **study.options(), **toys)
    more, how = _of_toys(toys, found.failed_toys)
    numbers = {"z": found.z, "p_value": found.p_value}
    table = summaries.numbers(f"Significance of {study.poi} above 0{how}", numbers)
    return Answer.of(found, {**numbers, "poi": study.poi, **more}, table, numbers)
