"""Limits from toys, and posteriors."""

import numpy as np

from benchmarks.bench import Bench
from benchmarks.binned.files import DATA
from benchmarks.report import Table, at_least, at_most, duration

CARDS = DATA.parent / "combine" / "repository" / "data"
# In standard errors. Among two hundred comparisons, one of 3 is to be expected.
TOLERANCE = 4.5


def _sbottom(bench: Bench, table: Table) -> str | None:
    if not DATA.is_dir():
        table.notes.append(f"Not run: there are no workspaces at {DATA}. Set FITGRAPH_TEST_DATA.")
        return None
    path = str(bench.folder / "searches-sbottom.json")
    bench.measure("fitgraph", "binned.files:write_json", workspace="sbottom", poi=None, path=path)
    return path


def run_limit(bench: Bench) -> Table:
    toys, fewer = max(bench.scaled(5000), 1000), max(bench.scaled(100), 20)
    table = Table(f"toy-limit: sbottom A, {toys:,} toys for each hypothesis", ["Tool", "Time", "q", "CLs+b", "CLb"])
    if not (path := _sbottom(bench, table)):
        return table
    ours = bench.measure("fitgraph", "searches.with_fitgraph:time_limit", path=path, toys=toys)
    table.add("fitgraph", duration(ours["seconds"]), *(f"{each:.3f}" for each in (ours["q"], *ours["tails"])))
    table.notes.append(f"The limit is {ours['limit']:.3f} ± {ours['error']:.3f}, from {ours['points']} points.")
    table.failures += ["the limit is not valid"] * (not ours["valid"])
    if "pyhf" in bench.peers:
        peer = bench.measure("pyhf", "searches.with_pyhf:time_point", path=path, value=ours["limit"], toys=fewer)
        seconds, tails = peer["seconds"] * toys * ours["points"], np.array(ours["tails"])
        table.add("pyhf + JAX", duration(seconds), *(f"{each:.3f}" for each in (peer["q"], *peer["tails"])))
        ratio = seconds / ours["seconds"]
        table.notes.append(
            f"pyhf's time is scaled up from {fewer} toys at one point: {ratio:.0f}×; {at_least(ratio, 100)}"
        )
        off = abs(peer["tails"] - tails) / np.sqrt(tails * (1 - tails) / fewer)
        table.failures += ["pyhf disagrees"] * bool(off.max() > TOLERANCE or abs(peer["q"] - ours["q"]) > 0.01)
    return table


def run_cards(bench: Bench) -> Table:
    table = Table("toys-card: one toy, drawn and fitted with errors", ["Model", "Parameters", "Warm", "Failed"])
    if not (path := _sbottom(bench, table)):
        return table
    models = {
        "sbottom A": {"path": path},
        "htt_multiple_regions": {"path": str(CARDS / "ci/htt_multiple_regions.txt"), "mass": 125},
    }
    found = [
        bench.measure("fitgraph", "searches.with_fitgraph:time_toy", toys=max(bench.scaled(1000), 50), **each)
        for each in models.values()
    ]
    for name, each in zip(models, found, strict=True):
        table.add(name, str(each["parameters"]), duration(each["seconds"]), str(each["failed"]))
    ratio = found[1]["seconds"] / found[0]["seconds"]
    table.notes.append(f"The card takes {ratio:.2f} times as long; {at_most(ratio, 2)}")
    return table


def run_posterior(bench: Bench) -> Table:
    columns = ["Tool", "Time", "Divergences", "Effective draws a second: least", "median"]
    table = Table("posterior: sbottom A, 4 chains of 4,000 draws", columns)
    if not (path := _sbottom(bench, table)):
        return table
    judged, rates = [], []
    for tool, label in {"fitgraph": "fitgraph", "pyhf": "NumPyro on pyhf + JAX"}.items():
        if tool == "fitgraph" or tool in bench.peers:
            saved = str(bench.folder / f"{tool}.npz")
            run = bench.measure(
                tool, f"searches.with_{tool}:time_posterior", path=path, draws=4000, chains=4, saved=saved
            )
            judged.append(bench.measure("fitgraph", "searches.with_fitgraph:judge", saved=saved))
            rates.append(np.quantile([each["effective"] for each in judged[-1].values()], [0, 0.5]) / run["seconds"])
            table.add(label, duration(run["seconds"]), str(run["divergences"]), *(f"{each:.1f}" for each in rates[-1]))
    if len(judged) == 2:
        ours, peer = (
            {key: np.array([own[name][key] for name in judged[0]]) for key in ("quantiles", "errors")} for own in judged
        )
        off = (abs(ours["quantiles"] - peer["quantiles"]) / np.hypot(ours["errors"], peer["errors"])).max()
        least, median = rates[0] / rates[1]
        table.notes.append(
            f"{least:.0f}× for the least, and {median:.0f}× for the median; {at_least(min(least, median), 10)}"
        )
        table.notes.append(f"The quantiles at 16%, 50% and 84% differ by at most {off:.1f} standard errors.")
        table.failures += ["the quantiles disagree"] * bool(off > TOLERANCE)
    return table
