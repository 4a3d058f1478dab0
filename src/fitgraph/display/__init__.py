"""Results as tables and plots. A result reaches them only through the names here, each imported on first use."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fitgraph.display.plots.exclusion_plot import plot_exclusion as plot_exclusion
    from fitgraph.display.plots.goodness_plot import plot_goodness as plot_goodness
    from fitgraph.display.plots.interval_plot import plot_interval as plot_interval
    from fitgraph.display.plots.limit_plot import plot_limit as plot_limit
    from fitgraph.display.plots.posterior_plot import plot_posterior as plot_posterior
    from fitgraph.display.plots.ranking_plot import plot_ranking as plot_ranking
    from fitgraph.display.plots.result_plot import plot_result as plot_result
    from fitgraph.display.plots.scan_plot import plot_scan as plot_scan
    from fitgraph.display.plots.search_plot import plot_search as plot_search
    from fitgraph.display.plots.toy_plot import plot_toys as plot_toys
    from fitgraph.display.report.page import report_page as report_page
    from fitgraph.display.text.latex import as_latex as as_latex
    from fitgraph.display.text.summaries import check_table as check_table
    from fitgraph.display.text.summaries import exclusion_table as exclusion_table
    from fitgraph.display.text.summaries import fraction_table as fraction_table
    from fitgraph.display.text.summaries import posterior_table as posterior_table
    from fitgraph.display.text.tables import as_html as as_html
    from fitgraph.display.text.tables import as_text as as_text
    from fitgraph.display.text.tables import estimate_text as estimate_text
    from fitgraph.display.text.toy_tables import toy_table as toy_table

_HOMES = {
    "as_html": "text.tables",
    "as_latex": "text.latex",
    "as_text": "text.tables",
    "check_table": "text.summaries",
    "estimate_text": "text.tables",
    "exclusion_table": "text.summaries",
    "fraction_table": "text.summaries",
    "plot_exclusion": "plots.exclusion_plot",
    "plot_goodness": "plots.goodness_plot",
    "plot_interval": "plots.interval_plot",
    "plot_limit": "plots.limit_plot",
    "plot_posterior": "plots.posterior_plot",
    "plot_ranking": "plots.ranking_plot",
    "plot_result": "plots.result_plot",
    "plot_scan": "plots.scan_plot",
    "plot_search": "plots.search_plot",
    "plot_toys": "plots.toy_plot",
    "posterior_table": "text.summaries",
    "report_page": "report.page",
    "toy_table": "text.toy_tables",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
