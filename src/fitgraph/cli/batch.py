"""Answers one question for every point of a patchset, on all cores or on a cluster."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import typer

from fitgraph.cli import executors, messages
from fitgraph.cli.answer import Answer
from fitgraph.cli.asking import Sharing
from fitgraph.cli.blinding import described
from fitgraph.cli.output import Output, versioned
from fitgraph.cli.settings import Settings
from fitgraph.cli.source import Points
from fitgraph.cli.study import Study
from fitgraph.codegen.runtime.cores import thread_limit
from fitgraph.display.text.columns import aligned, printable
from fitgraph.errors import FitgraphError, FitgraphWarning
from fitgraph.formats.histfactory.exclusions import digest
from fitgraph.formats.histfactory.patches import Patch
from fitgraph.parallel import checkpoints
from fitgraph.parallel.executors import WorkerDiedError, Workers

_MAX_NAMED = 3
# The filters of warnings are global, and a worker may test points on several threads.
_catching = threading.Lock()


class Report(NamedTuple):
    """What became of one point, with its exit status and the warnings on the way."""

    answer: Answer
    status: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    question: Callable[[Study], Answer]
    points: Points
    settings: Settings
    no_signal: bool = False

    def reporter(self) -> Callable[[tuple[str, Patch]], Report]:
        return lambda point: self.report(*point)

    def report(self, name: str, signal: Patch) -> Report:
        points = dataclasses.replace(self.points, signals={name: signal})
        with _catching, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FitgraphWarning)
            try:
                study = Study(points.load(name), self.settings, no_signal=self.no_signal)
                answer = study.marked(self.question(study))
            # Whatever goes wrong with one point must not cost the others.
            except Exception as error:
                cause = str(error) if isinstance(error, FitgraphError) else f"{type(error).__name__}: {error}"
                return _failure(cause, messages.status_of(error))
        status = 0 if answer.record["valid"] else messages.INVALID_FIT
        return Report(answer, status, tuple(dict.fromkeys(str(warning.message) for warning in caught)))


def run(job: Job, sharing: Sharing) -> dict[str, Report]:
    """In the order of the patchset."""
    names, hidden = list(job.points.signals), not sys.stderr.isatty()
    jobs, scheduler, checkpoint = sharing.jobs, sharing.scheduler, sharing.checkpoint
    with (
        executors.resumable(checkpoint),
        checkpoints.opened(checkpoint, _fingerprint(job) if checkpoint else {}) as kept,
    ):
        found = {
            each["point"]: Report(Answer(**each["answer"]), each["status"], tuple(each["notes"]))
            for each in kept.records()
        }
        left = [name for name in names if name not in found]
        # No estimate of the time left: the first points, which wait for the workers to start, would throw it far off.
        bar = typer.progressbar(
            length=len(names), label="Points", hidden=hidden, show_pos=True, show_eta=False, file=sys.stderr
        )
        with bar, contextlib.closing(_reports(job, left, jobs, scheduler)) as reports:
            bar.update(len(found))
            for name, report in reports:
                found[name] = report
                # A failure may be the machine's, so a resumed run tries it again.
                if "error" not in report.answer.record:
                    kept.add({"point": name, **report._asdict(), "answer": dataclasses.asdict(report.answer)})
                bar.update(1)
    died = _failure("The process for this point died, perhaps for lack of memory.", messages.INVALID_FIT)
    return {name: found.get(name, died) for name in names}


def _fingerprint(job: Job) -> dict[str, Any]:
    question, points, choices = job.question, job.points, job.points.choices
    assert isinstance(question, functools.partial)
    keywords = dict(question.keywords)
    toys, model = keywords.pop("toys", {}), [choices.measurement, choices.poi, choices.interpolation]
    if mask := (choices.card or {}).get("mask"):
        model.append(list(mask))
    return {
        "kind": "patchset",
        "command": question.func.__name__.strip("_").removesuffix("_answer"),
        "seed": toys.get("seed"),
        "workspace": digest(points.background._text, *(patch.text for patch in points.patches)),
        "patchset": digest(*(part for name, patch in points.signals.items() for part in (name.encode(), patch.text))),
        "options": [keywords, toys.get("toys"), *model, job.settings.restarts],
        "parameters": {key: getattr(job.settings, key) for key in ("start", "fixed", "bounds")},
        "blinding": job.settings.blind and dataclasses.asdict(job.settings.blind),
    }


def emit(reports: Mapping[str, Report], output: Output) -> None:
    """Print every point, and then what went wrong."""
    records = {name: versioned(report.answer.record) for name, report in reports.items()}
    blind = [described(each["blind"]) for each in records.values() if "blind" in each]
    output.emit(records, "\n".join([*blind[:1], _table(reports)]))
    warn_of(reports)


def warn_of(reports: Mapping[str, Report]) -> None:
    """And exit with the highest status among them."""
    concerned: dict[str, list[str]] = {}
    for name, report in reports.items():
        for note in report.notes:
            concerned.setdefault(note, []).append(printable(name))
    for note, names in concerned.items():
        more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
        messages.note(f"{', '.join(names[:_MAX_NAMED])}{more}: {note}")
    if statuses := [report.status for report in reports.values() if report.status]:
        messages.warn(f"{len(statuses)} of {len(reports)} points failed or are not valid.")
        raise typer.Exit(max(statuses))


def _failure(cause: str, status: int) -> Report:
    return Report(Answer({"valid": False, "error": cause, "problems": [cause]}, ""), status, (cause,))


def _table(reports: Mapping[str, Report]) -> str:
    columns = next((list(report.answer.brief) for report in reports.values() if report.answer.brief), [])
    rows = [["point", *columns, ""]]
    for name, (answer, status, _) in reports.items():
        cells = [f"{answer.brief[column]:.4g}" if answer.brief else "" for column in columns]
        rows.append([name, *cells, "" if not status else "INVALID" if answer.brief else "FAILED"])
    return aligned(rows, f"<{'>' * len(columns)}<")


def _reports(
    job: Job, names: Sequence[str], jobs: int | None, scheduler: str | None
) -> Generator[tuple[str, Report], None, None]:
    """Without the points that kill their workers."""
    count = min(jobs or thread_limit(), len(names))
    if scheduler is not None or count <= 1:
        with executors.chosen(jobs if scheduler is not None or jobs == 1 else None, scheduler) as executor:
            yield from _until_a_death(job, names, executor)
        return
    # A process that dies takes its pool along, so the points then under way are tried one by one to find the cause.
    left = dict.fromkeys(names)
    while left:
        with executors.processes(count) as pool:
            for name, report in _until_a_death(job, list(left), pool):
                del left[name]
                yield name, report
        for name in list(left)[:count]:
            del left[name]
            with executors.processes(1) as pool:
                yield from _until_a_death(job, [name], pool)


def _until_a_death(job: Job, names: Sequence[str], executor: Any) -> Iterator[tuple[str, Report]]:
    shared = dataclasses.replace(job, points=dataclasses.replace(job.points, signals={}))
    points = [(name, job.points.signals[name]) for name in names]
    with contextlib.suppress(WorkerDiedError):
        for (name, _), report in Workers(executor, shared.reporter).map(points):
            yield name, report
