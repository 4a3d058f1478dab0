"""CLs, a fit and a ranking on published HistFactory workspaces, in fitgraph and in each peer that does the job."""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.agreement import Tolerance, differences
from benchmarks.bench import Bench, NoResult
from benchmarks.binned.files import DATA
from benchmarks.report import Speedup, Table, at_least, at_most, duration

# No warm repeat begins after this.
BUDGET_SECONDS = 3
NEW_PROCESSES = 4
# Of CLs, relative; and of a shift, in errors of the parameter of interest.
CLS_TOLERANCE, SHIFT_TOLERANCE = 0.01, 0.05


@dataclass(frozen=True)
class Entry:
    label: str
    tool: str
    options: dict = field(default_factory=dict)
    limit_seconds: int = 90


OURS, PYHF, NEXTSTAT = Entry("fitgraph", "fitgraph"), Entry("pyhf + JAX", "pyhf"), Entry("NextStat", "nextstat")
# Its fit with errors takes a minute or more, far behind the other peers.
PYHF_CAPPED = Entry(PYHF.label, PYHF.tool, limit_seconds=40)
NEXTSTAT_CAPPED = Entry(NEXTSTAT.label, NEXTSTAT.tool, limit_seconds=240)
ROOFIT = tuple(Entry(f"RooFit, {backend}", "roofit", {"backend": backend}) for backend in ("cpu", "codegen"))


@dataclass(frozen=True)
class Task:
    """`target` is for the last of `phases`, against the fastest correct peer."""

    title: str
    job: str
    workspace: str
    peers: tuple[Entry, ...]
    target: float
    poi: str | None = None
    phases: tuple[str, ...] = ("cold", "warm")


TASKS = {
    "cls-sbottom": Task("CLs on sbottom A", "cls", "sbottom", (PYHF, NEXTSTAT), 60),
    "cls-1lbb": Task("CLs on 1Lbb", "cls", "1Lbb", (PYHF, NEXTSTAT), 40),
    "fit-327": Task(
        "a fit with errors, 327 parameters", "fit", "3L", (PYHF_CAPPED, NEXTSTAT, *ROOFIT), 60, "mu_OFF_WZ0j"
    ),
    "fit-1500": Task("a fit with errors, 1,500 parameters", "fit", "combination", (PYHF_CAPPED, NEXTSTAT_CAPPED), 30),
    # The signal strength stays on its bound in every refit, so its shifts are all 0 and would check nothing.
    # The refits do not depend on which unconstrained parameter is read off them.
    "ranking": Task("ranking on sbottom A", "rank", "sbottom", (NEXTSTAT,), 30, "mu_ttbar"),
    "new-process": Task("file to CLs on sbottom A", "cls", "sbottom", (PYHF, NEXTSTAT), 1, phases=("first", "later")),
}


def run(bench: Bench, name: str) -> Table:
    task = TASKS[name]
    table = Table(f"{name}: {task.title}", ["Tool", *map(str.capitalize, task.phases), "Off by", "Answer"])
    if not DATA.is_dir():
        table.notes.append(f"Not run: there are no workspaces at {DATA}. Set FITGRAPH_TEST_DATA.")
        return table
    path = str(bench.folder / f"{name}.json")
    bench.measure("fitgraph", "binned.files:write_json", workspace=task.workspace, poi=task.poi, path=path)
    results = {}
    for entry in OURS, *(peer for peer in task.peers if peer.tool in bench.peers):
        try:
            results[entry.label] = _measure(bench, task, entry, path)
        except NoResult as reason:
            (table.failures if entry is OURS else table.notes).append(f"{entry.label} {reason}")

    ours, correct = results.get(OURS.label), {}
    for label, result in results.items():
        cells = ["", "valid" if result["valid"] else "not valid"]
        if ours and result is not ours:
            distance, agrees = _compare(task.job, result, ours)
            cells = [distance, "agrees" if agrees else "differs: not counted"]
            correct |= {label: result} if agrees else {}
        table.add(label, *(duration(result[phase]) for phase in task.phases), *cells)
    if ours and not ours["valid"]:
        table.failures.append("fitgraph's result is not valid")
    elif ours and correct:
        _add_ratios(table, name, ours, correct)
    elif ours and len(results) > 1:
        table.failures.append("no peer confirms fitgraph's answer")
    elif ours:
        table.notes.append("No peer finished, so the answer is unchecked.")
    return table


def run_root(bench: Bench) -> Table:
    table = Table(
        "root-file: the 327-parameter model from hist2workspace, fitted with errors", ["Tool", "New process", "Warm"]
    )
    if not DATA.is_dir() or "roofit" not in bench.peers:
        table.notes.append(f"Not run: it needs the peer roofit, and the workspaces at {DATA}.")
        return table
    path = str(bench.folder / "root-file.json")
    bench.measure("fitgraph", "binned.files:write_json", workspace="3L", poi="mu_OFF_WZ0j", path=path)
    bench.measure("fitgraph", "binned.files:write_xml", path=path)
    bench.measure("roofit", "binned.with_roofit:write_root", path=path)
    file, times, answers = str(next((bench.folder / "root-file").rglob("*_combined_*_model.root"))), {}, {}
    for label, own in {"ROOT file": file, "JSON": path}.items():
        answers[label], seconds = bench.measure_process(
            "fitgraph", "binned.with_fitgraph:run_once", job="fit", path=own
        )
        warm = bench.measure("fitgraph", "binned.with_fitgraph:time_job", job="fit", path=own, budget=BUDGET_SECONDS)[
            "warm"
        ]
        times[label] = seconds, warm
        table.add(f"fitgraph, {label}", duration(seconds), duration(warm))
    peer, seconds = bench.measure_process("roofit", "binned.with_roofit:run_once", path=path)
    table.add("RooFit", duration(seconds), "")
    ratio, slowing = seconds / times["ROOT file"][0], times["ROOT file"][1] / times["JSON"][1]
    table.notes.append(f"A new process is {ratio:.2f}× as fast as ROOT's; {at_least(ratio, 5)}")
    table.notes.append(f"A warm fit takes {slowing:.2f} times as long as from JSON; {at_most(slowing, 1.2)}")
    distance, agrees = _compare("fit", peer, answers["ROOT file"])
    table.notes.append(f"RooFit differs by: {distance}.")
    table.failures += ["RooFit disagrees"] * (not agrees)
    return table


def run_reading(bench: Bench) -> Table:
    table, seconds = Table("root-reading: a workspace of sums of Gaussians", ["Nodes", "Reading"]), []
    for nodes in (bench.scaled(3000), bench.scaled(30_000)) if "roofit" in bench.peers else ():
        path = str(bench.folder / f"{nodes}.root")
        bench.measure("roofit", "binned.with_roofit:write_nodes", count=nodes, path=path)
        seconds.append(bench.measure("fitgraph", "binned.with_fitgraph:time_reading", path=path))
        table.add(f"{nodes:,}", duration(seconds[-1]))
    if seconds:
        ratio = seconds[1] / seconds[0]
        table.notes.append(f"Ten times the nodes take {ratio:.1f} times as long; {at_most(ratio, 15)}")
    return table


def _measure(bench: Bench, task: Task, entry: Entry, path: str) -> dict:
    module, arguments = f"binned.with_{entry.tool}", {"job": task.job, "path": path, "limit": entry.limit_seconds}
    if "later" in task.phases:
        (result, first), *later = (
            bench.measure_process(entry.tool, f"{module}:run_once", cache="new-process", **arguments)
            for _ in range(2 if entry is PYHF else NEW_PROCESSES)
        )
        return result | {"first": first, "later": min(seconds for _, seconds in later)}
    if entry.tool == "roofit" and not any(bench.folder.rglob("*_combined_*_model.root")):
        bench.measure("fitgraph", "binned.files:write_xml", path=path)
        bench.measure("roofit", f"{module}:write_root", path=path)
    return bench.measure(entry.tool, f"{module}:time_job", budget=BUDGET_SECONDS, **arguments, **entry.options)


def _compare(job: str, result: dict, ours: dict) -> tuple[str, bool]:
    """How far a peer's answer is from fitgraph's, and whether that is near enough."""
    if job == "cls":
        off = abs(result["cls"] / ours["cls"] - 1)
        return f"{off:.4%}", off <= CLS_TOLERANCE
    key = "estimates" if job == "fit" else "shifts"
    if result[key].keys() != ours[key].keys():
        return "other parameters", False
    if job == "fit":
        values, errors = differences(result, ours)
        return f"values {values:.3f} σ, errors {errors:.2%}", Tolerance().agree(result, ours)
    off = np.max(np.abs([np.subtract(result[key][name], shifts) for name, shifts in ours[key].items()])) / ours["error"]
    return f"{off:.4f} σ in {2 * len(ours[key])} refits", off <= SHIFT_TOLERANCE


def _add_ratios(table: Table, name: str, ours: dict, correct: dict[str, dict]) -> None:
    task, ratios, peers = TASKS[name], [], []
    for phase in task.phases:
        seconds, fastest = min((result[phase], label) for label, result in correct.items())
        ratios.append(ratio := seconds / ours[phase])
        peers.append(fastest)
        verdict = at_least(ratio, task.target if phase == task.phases[-1] else None)
        table.notes.append(f"{phase}: {ratio:.3g}× as fast as {fastest}; {verdict}")
    table.speedups.append(Speedup(name, ", then ".join(dict.fromkeys(peers)), *ratios))
