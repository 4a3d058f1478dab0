"""The parts of a report, each as HTML, or "" if the fit has nothing of the kind."""

from __future__ import annotations

import math
import warnings

import numpy as np

from fitgraph.display.plots.correlation_plot import plot_correlations
from fitgraph.display.plots.fit_panels import has_panels, panels_of
from fitgraph.display.plots.fit_plot import canvas_for, draw_panels
from fitgraph.display.plots.pull_plot import plot_pulls
from fitgraph.display.plots.yield_plot import is_stacked, plot_yields
from fitgraph.display.report import markup
from fitgraph.display.text.rounding import rounded
from fitgraph.display.text.tables import other_minima, parameter_rows, strong_correlations
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.diagnostics import impacts
from fitgraph.inference.diagnostics.yields import Yield
from fitgraph.inference.diagnostics.yields import yields as yields_of
from fitgraph.inference.fit.result import Result
from fitgraph.inference.hypothesis import goodness

_MAX_OPEN_CHANNELS = 4
_MAX_PULLS = 50
_MAX_CORRELATIONS = 25


def facts(result: Result, poi: str | None) -> list[tuple[str, str]]:
    found = []
    if poi is not None:
        name, value, error, note = parameter_rows(result)[result.names.index(poi)]
        found.append((name, value + f" ± {error}" * bool(error) + f" ({note})" * bool(note)))
    fixed = len(result.fixed)
    found.append(("Parameters", f"{len(result.names) - fixed:,} free" + f", {fixed:,} fixed" * bool(fixed)))
    if result.events:
        found.append(("Events", f"{result.events:,}"))
    found += [("Minimum", f"{result.fval:.10g}"), ("Distance to it (edm)", f"{result.edm:.2g}")]
    return [*found, ("Minimizer", result.minimizer), *_goodness(result)]


def _goodness(result: Result) -> list[tuple[str, str]]:
    if not result.valid:
        return []
    try:
        with warnings.catch_warnings(action="ignore", category=FitgraphWarning):
            test = goodness.goodness_of_fit(result)
    except InputError:  # It is for bins without weights.
        return []
    if not math.isfinite(test.p_value):
        return []
    source = f" from {test.toys:,} toys" if test.toys else ""
    return [("Goodness of fit", f"{test.statistic:.1f} / {test.ndof:,} dof, p = {test.p_value:.2g}{source}")]


def warnings_of(result: Result) -> str:
    notes = list(result.notes)
    if result.blind:
        notes.insert(0, f"Blind: the values of {', '.join(result.blind)} include a hidden offset. Plots show the data.")
    if result.at_bound:
        notes.append(f"At a bound, where a symmetric error can mislead: {', '.join(result.at_bound)}.")
    if result.events_outside:
        notes.append(f"Events left out as outside the range: {result.events_outside:,}.")
    notes += [f"Another minimum: {line}" for line in other_minima(result)]
    return markup.bullets(result.problems, "problems") + markup.bullets(notes, "notes")


def data_and_model(result: Result) -> str:
    """A figure for each panel, so that they wrap on a narrow screen."""
    panels = panels_of(result, band=result.valid) if has_panels(result) else []
    figures = [draw_panels(canvas_for(result, {}), [each]).finish(None, result.valid) for each in panels]
    images = [markup.image(figure, f"The fit in {each.x_label}") for figure, each in zip(figures, panels, strict=True)]
    parts = [f'<div class="figures">{"".join(images)}</div>'] if images else []
    if is_stacked(result):
        parts.append(markup.image(plot_yields(result), "Data and samples after the fit"))
        before = markup.image(plot_yields(result, prefit=True), "Data and samples before the fit")
        parts.append(markup.folded("Before the fit", before, is_open=not result.valid))
    return "".join(parts)


def parameters(result: Result) -> str:
    return markup.table(("Parameter", "Value", "Error", ""), parameter_rows(result), "<>><")


def yields(result: Result) -> str:
    if not result.loss._predictions():
        return ""
    channels, parts = yields_of(result), []
    for name, channel in channels.items():
        rows = [(label, *_count(each)) for label, each in [*channel.samples.items(), ("Total", channel.total)]]
        observed = f"{channel.observed.sum():.8g}"
        table = markup.table(("Sample", "Yield", "Error"), [*rows, ("Data", observed, "")], "<>>")
        summary = f"{name}: {observed} seen, {' ± '.join(rows[-1][1:])} fitted"
        parts.append(markup.folded(summary, table, is_open=len(channels) <= _MAX_OPEN_CHANNELS))
    return f'<div class="channels">{"".join(parts)}</div>'


def _count(each: Yield) -> tuple[str, str]:
    """A total that is scaled to the data has an error of mere rounding."""
    return rounded(each.sum, 0.0 if each.sum_error < 1e-9 * abs(each.sum) else each.sum_error)


def pulls(result: Result) -> str:
    if not (found := impacts._pulls(result)):
        return ""
    order = sorted(found, key=lambda name: -np.nan_to_num(abs(found[name].value)))
    rows = [(name, f"{found[name].value:+z.2f}", f"{found[name].error:.2f}") for name in order]
    table = markup.table(("Parameter", "Pull", "Error / constraint"), rows, "<>>")
    plot = markup.image(plot_pulls(result, top=_MAX_PULLS), "Pulls of the constrained parameters")
    return plot + markup.folded("Every pull, largest first", table, is_open=False)


def ranking(result: Result, poi: str | None) -> str:
    if poi is None or len(result.names) - len(result.fixed) < 2:
        return ""
    figure = impacts.rank(result, poi, method="covariance").plot()
    aside = "From the covariance, with no refits."
    if poi in result.at_bound:
        aside += f" '{poi}' is fitted on its bound, where these say little. Widen its bounds."
    return markup.paragraph(aside) + markup.image(figure, f"Impacts on {poi}")


def correlations(result: Result) -> str:
    if len(result.names) - len(result.fixed) < 2:
        return ""
    plot = markup.image(plot_correlations(result, top=_MAX_CORRELATIONS), "The correlation matrix")
    return markup.bullets(strong_correlations(result), "plain") + plot
