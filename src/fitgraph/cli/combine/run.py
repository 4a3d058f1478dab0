"""Runs a method on each dataset, prints its summary and writes its files."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import typer

import fitgraph as fg
from fitgraph import files as plain_files
from fitgraph.cli import messages
from fitgraph.cli.combine import files, fits, limits
from fitgraph.cli.combine.flags import parse
from fitgraph.cli.combine.job import Job
from fitgraph.cli.combine.output import Output
from fitgraph.likelihood.loss import Loss

_METHODS: dict[str, Callable[[Job, Loss, Output], None]] = {
    "AsymptoticLimits": limits.asymptotic_limits,
    "Significance": limits.significance,
    "HybridNew": limits.hybrid_new,
    "MarkovChainMC": limits.markov_chain,
    "MultiDimFit": fits.multi_dim_fit,
    "FitDiagnostics": fits.fit_diagnostics,
    "GoodnessOfFit": fits.goodness_of_fit,
    "ChannelCompatibilityCheck": fits.channel_compatibility,
    "GenerateOnly": fits.generate_only,
}
_RESULT_FILES = {
    "FitDiagnostics": "fitDiagnostics",
    "MultiDimFit": "multidimfit",
    "ChannelCompatibilityCheck": "compatibility",
}


def run(words: Sequence[str]) -> None:
    """A dataset whose result is not valid gets no rows, so that no script takes them for good."""
    job = Job(flags := parse(words))
    recipe = job.recipe() if flags.toys else None
    rows, outputs, objects, failed = list[files.Row](), list[Output](), dict[str, Any](), 0
    for number, loss in job.toys(recipe) if recipe else [(0, job.loss)]:
        output, start = Output(), (time.process_time(), time.perf_counter())
        _METHODS[flags.method](job, loss, output)
        minutes = {"t_cpu": (time.process_time() - start[0]) / 60, "t_real": (time.perf_counter() - start[1]) / 60}
        common = {"mh": flags.mass, "syst": 1, "iToy": number, "iSeed": job.seed, "iChannel": 0, **minutes}
        if flags.saveToys and recipe:
            folder = f"toys/toy_{'asimov' if number < 0 else number}"
            objects |= {
                f"{folder}/{name}": files.histogram(each.observed, np.sqrt(each.observed))
                for name, each in fg.yields(loss).items()
            }
        if output.problems:
            failed += 1
            messages.warn(
                f"{f'Toy {number}' if number > 0 else 'The result'} is not valid, and is left out. {output.problems[0]}"
            )
            continue
        rows += [each | common for each in output.rows]
        outputs.append(output)
        typer.echo("\n".join(["", *output.lines]), nl=bool(output.lines))
    if not outputs:
        raise typer.Exit(messages.INVALID_FIT)
    own: dict[str, Any] = {"toys": recipe} if flags.saveToys else {}
    if getattr(flags, "saveWorkspace", False):
        own["workspace"] = job.snapshot(outputs[-1].results["fit_mdf"].values)
    keywords = "".join(f".{word}{value}" for word, value in job.model["keywords"].items())
    seed = f".{job.seed}" if flags.toys > 0 or flags.seed is not None or flags.saveToys else ""
    quantile = f".quant{flags.expectedFromGrid:.3f}" if getattr(flags, "expectedFromGrid", None) else ""
    path = Path(f"higgsCombine{flags.name}.{flags.method}.mH{flags.mass:g}{keywords}{seed}{quantile}.root")
    files.write(path, {"limit": files.tree(rows)}, objects, own)
    if flags.method == "FitDiagnostics" or getattr(flags, "saveFitResult", False):
        _write_results(Path(getattr(flags, "out", "."), f"{_RESULT_FILES[flags.method]}{flags.name}"), outputs)
    if failed:
        raise typer.Exit(messages.INVALID_FIT)


def _write_results(stem: Path, outputs: Sequence[Output]) -> None:
    """The trees have a row for each dataset. The shapes and results are the last one's."""
    last = outputs[-1]
    if last.fits:
        trees = {
            name: files.tree([each.fits[name] for each in outputs], {"fit_status": "i4"}, "f8") for name in last.fits
        }
        files.write(Path(f"{stem}.root"), trees, last.shapes, {})
    for name, each in last.results.items():
        if isinstance(each, dict):
            plain_files.write(Path(f"{stem}.{name}.json"), json.dumps({"version": files.VERSION, **each}).encode())
        else:
            fg.save(each, f"{stem}.{name}.json")
