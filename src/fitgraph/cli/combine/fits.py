"""The methods that fit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fitgraph as fg
from fitgraph.cli import messages
from fitgraph.cli.assignments import assignments, finite
from fitgraph.cli.combine import files
from fitgraph.cli.combine.job import Job
from fitgraph.cli.combine.output import Output
from fitgraph.errors import InputError
from fitgraph.formats.datacard.lines import is_datacard
from fitgraph.formats.datacard.reader import signals_of
from fitgraph.inference.diagnostics.yields import totals
from fitgraph.inference.fit.result import Result
from fitgraph.inference.hypothesis.asymptotics import chi2_tail
from fitgraph.likelihood.cumulative import Binned
from fitgraph.likelihood.loss import Loss
from fitgraph.model.variables import unknown_name

_STATISTICS = {"saturated": "Best fit", "KS": "Kolmogorov-Smirnov", "AD": "Anderson-Darling"}


def multi_dim_fit(job: Job, loss: Loss, output: Output) -> None:
    flags = job.flags
    pois = job.chosen(",".join(flags.parameters)) or job.pois
    others = [name for name in job.pois if name not in pois]
    if flags.floatOtherPOIs is None:
        flags.floatOtherPOIs = flags.algo == "impact"
    if flags.algo != "none" and (frozen := job.held.intersection(pois)):
        raise InputError(f"'{min(frozen)}' is frozen, and is a parameter of interest.")
    options = job.options({} if flags.floatOtherPOIs else {name: job.values[name] for name in others})
    best = output.results["fit_mdf"] = output.checked(fg.fit(loss, **options))
    options["start"] = {name: best.values[name] for name in options["start"] or ()}
    saved = pois + others * bool(flags.saveInactivePOI or flags.algo == "impact")

    def add(values: Mapping[str, float], rise: float = 0.0, quantile: float = -1.0) -> None:
        more = {"nll": 0.0, "nll0": best.fval} if flags.saveNLL else {}
        output.add(quantile=quantile, branches={**{name: values[name] for name in saved}, "deltaNLL": rise, **more})

    def refit(fixed: Mapping[str, float]) -> Result:
        start = {name: each for name, each in (options["start"] or {}).items() if name not in fixed}
        return output.checked(fg.fit(loss, start=start, fixed={**options["fixed"], **fixed}, bounds=options["bounds"]))  # type: ignore[no-any-return]

    add(best.values)
    output.lines += [
        " --- MultiDimFit ---",
        "best fit parameter values"
        + " and profile-likelihood uncertainties" * (flags.algo in ("singles", "impact"))
        + ": ",
    ]
    if flags.algo in ("singles", "impact"):
        for name in pois if best.valid else ():
            low, high = best.minos(name)
            for shift, quantile in (low, -0.32), (high, 0.32):
                end = {name: best.values[name] + shift}
                if flags.algo == "impact":
                    add(refit(end).values, quantile=0.32)
                else:
                    add(dict(best.values) | end, quantile=quantile)
            output.lines.append(f"   {name} : {best.values[name]:+8.3f}   {low:+.3f}/{high:+.3f} (68%)")
        return
    output.lines += [f"   {name} : {best.values[name]:+8.3f}" for name in pois]
    if flags.algo == "fixed":
        given = assignments(
            "--fixedPointPOIs", flags.fixedPointPOIs.split(",") if flags.fixedPointPOIs else [], finite, "NAME=VALUE"
        )
        other = refit({name: job.values[name] for name in pois} | given)
        add(other.values, rise := other.fval - best.fval, chi2_tail(2 * rise, len(pois)))
    elif flags.algo == "grid":
        if len(pois) > 2 or (flags.saveInactivePOI and flags.floatOtherPOIs and others):
            rises = {point: refit(dict(zip(pois, point, strict=True))) for point in _points(job, pois)[1]}
            found = [(each.values, each.fval - best.fval) for each in rises.values()]
        else:
            axes, points = _points(job, pois)
            scan = output.checked(
                fg.scan(loss, pois if len(pois) > 1 else pois[0], axes if len(pois) > 1 else axes[0], **options)
            )
            grid = dict(zip(_product(axes), np.ravel(scan.twice_delta_nll).tolist(), strict=True))
            found = [(dict(best.values) | dict(zip(pois, point, strict=True)), grid[point] / 2) for point in points]
        for values, rise in found:
            add(values, rise, chi2_tail(2 * rise, len(pois) + len(others) * bool(flags.floatOtherPOIs)))


def _product(axes: Sequence[Any]) -> list[tuple[float, ...]]:
    return list(zip(*(each.ravel().tolist() for each in np.meshgrid(*axes, indexing="ij")), strict=True))


def _points(job: Job, pois: list[str]) -> tuple[list[Any], list[tuple[float, ...]]]:
    """The points from the first to the last, and the axes of the smallest grid that holds them."""
    flags, ranges = job.flags, [job.bounds[name] for name in pois]
    if not np.isfinite(ranges).all() or flags.points < 1:
        raise InputError("A grid takes --points, and parameters with finite ranges. Choose them with -P.")
    counts = (
        flags.gridPoints.split(",") if flags.gridPoints else [math.ceil(flags.points ** (1 / len(pois)))] * len(pois)
    )
    if len(counts) != len(pois) or not all(str(each).isdecimal() and int(each) for each in counts):
        raise InputError(f"--gridPoints takes a number of points for each of {', '.join(pois)}, joined by commas.")
    places = [np.linspace(0, 1, n) if flags.alignEdges else (np.arange(n) + 0.5) / n for n in map(int, counts)]
    axes = [low + (high - low) * each for (low, high), each in zip(ranges, places, strict=True)]
    # In Combine the last of two axes runs fastest, and the first of more.
    points = _product(axes) if len(axes) < 3 else [each[::-1] for each in _product(axes[::-1])]
    if not (points := points[flags.firstPoint : None if flags.lastPoint is None else flags.lastPoint + 1]):
        raise InputError("No point lies between --firstPoint and --lastPoint.")
    return [np.unique(each) for each in zip(*points, strict=True)], points


def fit_diagnostics(job: Job, loss: Loss, output: Output) -> None:
    flags, poi = job.flags, job.pois[0]
    if not flags.skipBOnlyFit:
        output.results["fit_b"] = output.checked(fg.fit(loss, **job.options({poi: 0.0})))
    best = output.results["fit_s"] = output.checked(fg.fit(loss, **job.options()))
    value, (low, high) = best.values[poi], best.minos(poi) if best.valid and poi not in job.held else (0.0, 0.0)
    for quantile, each in (0.5, value), (0.16, value + low), (0.84, value + high):
        output.add(each, quantile=quantile)
    output.add(value, max(-low, high))
    output.lines += [" --- FitDiagnostics ---", f"Best fit {poi}: {value:g}  {low:+g}/{high:+g}  (68% CL)"]
    for name, result in output.results.items():
        own = {
            "fit_status": 0 if result.valid else -1,
            "nll_min": result.fval,
            **result.values,
            f"{poi}Err": result.errors[poi],
        }
        output.fits["tree_fit_sb" if name == "fit_s" else "tree_fit_b"] = (
            own | {f"{poi}LoErr": -low, f"{poi}HiErr": high} if name == "fit_s" else own
        )
    if flags.saveShapes or flags.saveNormalizations:
        card = Path(job.model["source"])
        signals = signals_of(card, job.model["keywords"]) if is_datacard(card) else None
        for name, source in {"prefit": loss, **output.results}.items():
            parts = (
                {}
                if signals is None
                else {
                    "total_signal": signals.__contains__,
                    "total_background": lambda each: each not in (signals or ()),
                }
            )
            for channel, found in totals(source, job.values if name == "prefit" else None, parts).items():
                for label, each in {**found.samples, "total": found.total}.items():
                    errors = each.errors * flags.saveWithUncertainties
                    output.shapes[f"shapes_{name}/{channel}/{label}"] = files.histogram(each.values, errors)
                    output.results.setdefault("normalizations", {}).setdefault(f"norm_{name}", {})[
                        f"{channel}/{label}"
                    ] = [each.sum, each.sum_error]
                output.shapes[f"shapes_{name}/{channel}/data"] = files.graph(found.observed)


def _with_fixed_signal(job: Job) -> Any:
    value = job.flags.fixedSignalStrength
    return job.options({} if value is None else {job.pois[0]: value})


def goodness_of_fit(job: Job, loss: Loss, output: Output) -> None:
    result, by_channel = output.checked(fg.fit(loss, **_with_fixed_signal(job))), {}
    if job.flags.algo == "saturated":
        statistic = loss._deviance(result.values, set(result.fixed))[0]
    else:
        for channel, each in fg.yields(result).items():
            if channel in {term._title for term in loss._terms() if isinstance(term, fg.NLL)}:
                raise InputError(f"The channel '{channel}' is unbinned. Use 'fitgraph gof --statistic ks'.")
            bins = Binned(each.observed, each.total.values)
            by_channel[channel] = bins.ks() if job.flags.algo == "KS" else bins.ad()
        statistic = sum(by_channel.values())
    output.add(statistic, branches=by_channel)
    output.lines += [" --- GoodnessOfFit --- ", f"{_STATISTICS[job.flags.algo]} test statistic: {statistic:g}"]


def channel_compatibility(job: Job, loss: Loss, output: Output) -> None:
    flags, poi = job.flags, job.pois[0]
    if flags.toys or job.model["physics"]:
        raise InputError("ChannelCompatibilityCheck takes the observed data and the default physics model.")
    signals, strengths = signals_of(Path(job.model["source"]), job.model["keywords"]), dict[str, list[str]]()
    channels = fg.yields(loss)
    for group in (each for each in flags.group if not any(each in channel for channel in channels)):
        messages.warn(f"--group {group} is part of no channel's name. {unknown_name(group, channels, 'channel')}")
    for channel, own in channels.items():
        label = next((each for each in flags.group if each in channel), channel)
        strengths.setdefault(f"_ChannelCompatibilityCheck_{poi}_{label}", []).extend(
            f"{channel}/{each}" for each in own.samples if each in signals
        )
    strengths = {name: each for name, each in strengths.items() if each}
    other = job.workspace_with(strengths=strengths).nll()
    options: Any = {key: {n: v for n, v in own.items() if n in other.names} for key, own in job.options().items()}  # type: ignore[attr-defined]
    options["bounds"] |= {name: job.bounds[poi] for name in strengths if name in other.names}
    nominal = output.results["fit_nominal"] = output.checked(fg.fit(loss, **_with_fixed_signal(job)))
    alternate = output.results["fit_alternate"] = output.checked(fg.fit(other, **options))
    output.add(statistic := 2 * (nominal.fval - alternate.fval))
    output.lines += [
        " --- ChannelCompatibilityCheck --- ",
        f"Nominal fit  : {poi} = {nominal.values[poi]:7.4f}  +/- {nominal.errors[poi]:.4f}",
    ]
    for name in (each for each in strengths if each in other.names):
        value, error = alternate.values[name], alternate.errors[name]
        label = name.removeprefix(f"_ChannelCompatibilityCheck_{poi}_")
        output.lines.append(f"Alternate fit: {poi} = {value:7.4f}  +/- {error:.4f}   in channel {label}")
    output.lines.append(f"Chi2-like compatibility variable: {statistic:g}")


def generate_only(job: Job, loss: Loss, output: Output) -> None:
    if not job.flags.toys:
        raise InputError("GenerateOnly needs a number of toys, with -t.")
    output.add()
