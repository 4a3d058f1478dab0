"""`fitgraph cls`, `limit` and `significance`, for one workspace or for each point of a patchset."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer

from fitgraph.cli import options
from fitgraph.cli.answer import Answer
from fitgraph.cli.asking import SharingOptions, ask, of_toys
from fitgraph.cli.assignments import assignments, interval
from fitgraph.cli.output import OutputOptions
from fitgraph.cli.plotting import Plot, PlotOptions
from fitgraph.cli.settings import SettingsOptions
from fitgraph.cli.source import ChoicesOptions, PatchingOptions, Source
from fitgraph.cli.study import Study
from fitgraph.display.text import summaries
from fitgraph.errors import InputError
from fitgraph.inference.hypothesis import hypotest, limits

_SEARCH_HELP = "Scan this parameter of the signal, and allow for looking elsewhere. Twice for two."
_SEARCH_TOYS = 1000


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
    sharing: SharingOptions,
    output: OutputOptions,
) -> None:
    """Compute CLs and its expected band, asymptotically or from toys."""
    question = functools.partial(cls_answer, value=test_poi, statistic=test_stat, toys=sharing.toy_options(toys, seed))
    ask(question, Source(workspace, patching, choices), settings, sharing, output, no_signal=True)


def limit(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    level: options.Level = 0.95,
    test_stat: options.TestStat = "qtilde",
    toys: options.Toys = None,
    seed: options.Seed = None,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    sharing: SharingOptions,
    plot: PlotOptions,
    output: OutputOptions,
) -> None:
    """Find the CLs upper limit and its expected band, asymptotically or from toys."""
    options.check_level(level)
    question = functools.partial(
        limit_answer, level=level, statistic=test_stat, plot=plot, toys=sharing.toy_options(toys, seed)
    )
    ask(question, Source(workspace, patching, choices), settings, sharing, output, no_signal=True)


def significance(
    *,
    workspace: options.Workspace = "-",
    patching: PatchingOptions,
    toys: options.Toys = None,
    seed: options.Seed = None,
    search: Annotated[list[str] | None, typer.Option(metavar="NAME=LOW:HIGH", help=_SEARCH_HELP)] = None,
    method: Annotated[
        Literal["toys", "upcrossings"] | None, typer.Option(help="For a search: count toys, or extrapolate from them.")
    ] = None,
    choices: ChoicesOptions,
    settings: SettingsOptions,
    sharing: SharingOptions,
    plot: PlotOptions,
    output: OutputOptions,
) -> None:
    """Compute the significance of an excess over the background."""
    if ranges := assignments("--search", search, interval, "NAME=LOW:HIGH, such as mass=110:150"):
        drawn = sharing.toy_options(toys or _SEARCH_TOYS, seed)
        question = functools.partial(_search, search=ranges, method=method, plot=plot, toys=drawn)
    elif plot or method:
        raise InputError("--plot and --method apply only to a search. Add --search NAME=LOW:HIGH.")
    else:
        question = functools.partial(_significance, toys=sharing.toy_options(toys, seed))
    ask(question, Source(workspace, patching, choices), settings, sharing, output)


def cls_answer(study: Study, *, value: float, statistic: str, toys: Mapping[str, Any]) -> Answer:
    test = hypotest.hypotest(
        study.loss, study.poi, value, statistic=statistic, **study.running, **study.options(), **toys
    )
    more, how = of_toys(toys, test.failed_toys)
    record = {"CLs_obs": test.cls, "CLs_exp": test.expected, "CLsb": test.p_value, "CLb": test.clb}
    record |= {"poi": study.poi, "test_poi": value, "test_stat": statistic, **more}
    record |= {"monte_carlo_error": test.error} if toys else {}
    band = summaries.band(test.cls, test.expected)
    heading = f"CLs for {study.poi} = {value:g}, by {statistic}{how}"
    return Answer.of(test, record, summaries.numbers(heading, band), band)


def limit_answer(
    study: Study,
    *,
    level: float = 0.95,
    statistic: str = "qtilde",
    plot: Plot | None = None,
    toys: Mapping[str, Any] = {},
) -> Answer:
    found = limits.upper_limit(
        study.loss, study.poi, level=level, statistic=statistic, **study.running, **study.options(), **toys
    )
    if plot is not None:
        plot.draw(found)
    more, how = of_toys(toys, found.failed_toys)
    record = {"observed": found.observed, "expected": found.expected, "quantiles": found.quantiles, "level": level}
    record |= {"poi": study.poi, "test_stat": statistic, **more}
    band = summaries.band(found.observed, found.expected)
    errors = [found.error, *found.expected_errors] if toys else []
    if toys:
        record |= {"monte_carlo_error": found.error, "expected_errors": found.expected_errors, "points": found.points}
    table = summaries.numbers(f"Upper limit on {study.poi} at {100 * level:g}% CL{how}", band, errors)
    return Answer.of(found, record, table, band)


def _significance(study: Study, *, toys: Mapping[str, Any]) -> Answer:
    found = hypotest.significance(study.loss, study.poi, **study.running, **study.options(), **toys)
    more, how = of_toys(toys, found.failed_toys)
    numbers = {"z": found.z, "p_value": found.p_value}
    record = {**numbers, "poi": study.poi, **more} | ({"monte_carlo_error": found.error} if toys else {})
    return Answer.of(found, record, summaries.numbers(f"Significance of {study.poi} above 0{how}", numbers), numbers)


def _search(
    study: Study, *, search: Mapping[str, Any], method: str | None, plot: Plot | None, toys: Mapping[str, Any]
) -> Answer:
    from fitgraph.inference.hypothesis.search import Search

    found = hypotest.significance(
        study.loss, study.poi, search=search, method=method, **study.running, **study.options(), **toys
    )
    assert isinstance(found, Search)
    if plot is not None:
        plot.draw(found)
    more, how = of_toys(toys, found.failed_toys)
    numbers = {"z": found.z, "p_value": found.p_value, "local_z": found.local_z, "local_p_value": found.local_p_value}
    best = {name: found.best[name] for name in (*found.names, study.poi)}
    record = {
        **numbers,
        "monte_carlo_error": found.error,
        "method": found.method,
        "poi": study.poi,
        "best": best,
        **more,
    }
    points = found.points.tolist() if len(found.names) == 1 else [each.tolist() for each in found.points]
    record |= {"names": found.names, "points": points, "local_p_values": found.local_p_values.tolist()}
    heading = f"Global significance of {study.poi} above 0{' by up-crossings' * (found.method != 'toys')}{how}"
    return Answer.of(found, record, summaries.numbers(heading, numbers | best), numbers | best)
