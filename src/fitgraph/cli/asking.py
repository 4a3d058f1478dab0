"""Puts a command's question to one workspace, or to each point of a patchset."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from fitgraph.cli import executors, messages, options
from fitgraph.cli.answer import Answer
from fitgraph.cli.groups import Group
from fitgraph.cli.output import Output
from fitgraph.cli.settings import Settings
from fitgraph.cli.source import Source
from fitgraph.cli.study import Study
from fitgraph.errors import InputError
from fitgraph.inference.toys.ensemble import checked_seed


@dataclass(frozen=True)
class Sharing:
    jobs: options.Jobs = None
    scheduler: options.Scheduler = None
    checkpoint: options.Checkpoint = None

    def toy_options(self, toys: int | None, seed: int | None) -> dict[str, Any]:
        """A new seed is chosen here, so that it can be reported, and so that every point of a patchset has the same."""
        if toys is None and seed is not None:
            raise InputError("--seed applies only to toys. Add --toys N.")
        return {} if toys is None else {"toys": toys, "seed": checked_seed(seed, self.checkpoint)}

    @contextlib.contextmanager
    def running(self, doing: str, has_bar: bool) -> Iterator[dict[str, Any]]:
        """The library's keywords for it. A spinner shows what it is `doing`, unless there is a bar."""
        with (
            executors.resumable(self.checkpoint),
            executors.chosen(self.jobs, self.scheduler) as executor,
            messages.progress(doing, hidden=has_bar),
        ):
            yield {"executor": executor, "checkpoint": self.checkpoint, "progress": sys.stderr.isatty()}


SharingOptions = Annotated[Sharing, Group(Sharing)]


def of_toys(toys: Mapping[str, Any], failed: int) -> tuple[dict[str, Any], str]:
    """What toys add to the JSON, and to the table's heading."""
    if not toys:
        return {}, ""
    return {**toys, "failed_toys": failed}, f", from {toys['toys']:,} toys (seed {toys['seed']}, {failed:,} failed)"


def ask(
    question: functools.partial[Answer],
    source: Source,
    settings: Settings,
    sharing: Sharing,
    output: Output,
    *,
    no_signal: bool = False,
) -> None:
    """The question's keyword `toys` has the options of any random numbers that it draws."""
    plot, has_toys = question.keywords.get("plot"), bool(question.keywords.get("toys"))
    source.protect(plot, output.output_file, sharing.checkpoint)
    if plot is not None and source.is_whole_patchset:
        raise InputError("--plot draws one point. Choose it with --name, or draw contours with 'exclusion'.")
    if source.is_whole_patchset:
        from fitgraph.cli import batch

        batch.emit(batch.run(batch.Job(question, source.points(), settings, no_signal), sharing), output)
        return
    if sharing.checkpoint is not None and not has_toys:
        raise InputError("--checkpoint keeps toys or the points of a whole patchset, and this has neither.")
    if sharing.scheduler is not None and not has_toys:
        raise InputError("--scheduler shares out toys or the points of a whole patchset, and this has neither.")
    with sharing.running("Fitting", has_toys) as running:
        study = Study(source.load(), settings, running, no_signal=no_signal)
        answer = study.marked(question(study))
    output.answer(answer)
