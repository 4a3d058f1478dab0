"""`fitgraph fit`, for a workspace or for a column of events."""

from typing import Annotated, Any, Literal

import typer

from fitgraph.cli import events, messages, options
from fitgraph.cli.answer import fit_answer, with_verdict
from fitgraph.cli.output import OutputOptions
from fitgraph.cli.plotting import Plot, PlotOptions
from fitgraph.cli.settings import SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import poi_index
from fitgraph.inference.fit.result import Result
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL


def fit(
    *,
    file: events.File = "-",
    patching: PatchingOptions,
    choices: ChoicesOptions,
    value: Annotated[bool, typer.Option("--value", help="Accepted as in pyhf: twice_nll is always given.")] = False,
    sample: events.EventsOptions,
    settings: SettingsOptions,
    minos: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Add this parameter's profile interval. Repeatable.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Also check the fit by restarts, profiles, differences, Minuit and toys.")
    ] = False,
    minimizer: options.Minimizer = "newton",
    plot: PlotOptions,
    plot_kind: Annotated[
        Literal["prefit", "pulls", "correlations"] | None, typer.Option(help="Draw this in place of the fitted model.")
    ] = None,
    bins: Annotated[int | None, typer.Option(min=1, metavar="N", help="The number of bins to draw events in.")] = None,
    log: Annotated[
        bool | None, typer.Option("--log/--linear", help="The plot's vertical axis.", show_default=False)
    ] = None,
    output: OutputOptions,
) -> None:
    """Fit a workspace, or a sum of shapes to one column of an event file."""
    source = Source(file, patching, choices)
    look = _plot_options(plot, plot_kind, bins, log)
    source.protect(plot, output.output_file)
    sample.check(source)
    with messages.progress("Fitting"):
        if sample.model is None:
            events.refuse(events.FOR_EVENTS, bins=bins)
            study = Study(source.load(), settings)
            if choices.poi is not None:
                poi_index(study.loss, choices.poi)  # The fit does not use it, so a misspelling would go unseen.
            result = study.fit(minimizer)
            extra: dict[str, Any] = {"mle_parameters": _by_modifier(result), "twice_nll": 2 * result.fval}
            blind = study.blind
        else:
            events.refuse(events.FOR_WORKSPACES, plot_kind=look.get("prefit"))
            result, extra = sample.fit(file, settings, minimizer)
            blind = settings.blind.record({}) if settings.blind else {}
        intervals = {each: result.minos(each) for each in minos or [] if result.valid}
        if plot is not None:
            plot.draw(result, **look)
        answer = fit_answer(result, extra, intervals)
        answer = with_verdict(answer, result.check()) if check else answer
    output.answer(answer.blinded(blind))


def _plot_options(plot: Plot | None, kind: str | None, bins: int | None, log: bool | None) -> dict[str, Any]:
    look: dict[str, Any] = {key: value for key, value in {"bins": bins, "log": log}.items() if value is not None}
    if plot is None and (look or kind):
        raise InputError("--plot-kind, --bins and --log change only the plot. Add --plot FILE, or leave them out.")
    if kind in (None, "prefit"):
        return look | ({"prefit": True} if kind else {})
    if look:
        raise InputError(f"--bins, --log and --linear do not apply to a plot of the {kind}.")
    return {"kind": kind}


def _by_modifier(result: Result) -> dict[str, list[float]]:
    """As pyhf groups them: a list for each modifier, with a value for each of its bins."""
    sets = result.loss._sets if isinstance(result.loss, WorkspaceNLL) else []
    owners = {parameter.name: each.name for each in sets for parameter in each.parameters()}
    grouped: dict[str, list[float]] = {}
    for name, value in result.values.items():
        grouped.setdefault(owners.get(name, name), []).append(value)
    return grouped
