"""Inputs that grow along one axis. Each case writes its files in the working directory, and returns what reads them."""

import contextlib
import gc
import hashlib
import json
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pyarrow
import uproot

import fitgraph as fg

Reader = Callable[[], Any]
X = fg.Observable("x", 0, 1)


def written(content: Any, name: str = "input.json") -> str:
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content, sort_keys=True))
    return name


def loss_of(path: str, **options: Any) -> Reader:
    return lambda: fg.load(path, **options).nll()


def write_histograms(names: list[str], bins: int) -> None:
    with uproot.recreate("shapes.root") as file:
        file.update(dict.fromkeys(names, (np.full(bins, 5.0), np.arange(bins + 1.0))))


def formula(terms: int = 1, parameters: int = 1) -> Reader:
    text = "+".join(f"a{i % parameters}*x^{i}" for i in range(max(terms, parameters)))
    given = {f"a{i}": fg.Parameter(f"a{i}", 1.0) for i in range(parameters)}
    return lambda: fg.NLL(fg.pdf.Formula(X, text, **given), np.array([0.5]))


def card_text(channels: int, processes: int, lines: list[str], rate: int = 5) -> str:
    columns = [(c, p) for c in range(channels) for p in range(processes)]
    rows = {
        "bin": [f"c{c}" for c in range(channels)],
        "observation": [-1 if rate < 0 else 5 * processes] * channels,
        "bin ": [f"c{c}" for c, _ in columns],
        "process": [f"p{p}" for _, p in columns],
        "process ": [p for _, p in columns],
        "rate": [rate] * len(columns),
    }
    return "\n".join([*(" ".join(map(str, [key, *row])) for key, row in rows.items()), *lines])


def card(line: str, channels: int = 1, processes: int = 2, lines: int = 1) -> Reader:
    """`line` is repeated for whichever is most numerous, with {0} for its number."""
    repeated = [line.format(i) for i in range(max(channels, processes, lines))]
    return loss_of(written(card_text(channels, processes, repeated), "card.txt"))


def template_card(channels: int = 1, bins: int = 2, shapes: int = 1) -> Reader:
    ends = [f"_s{i}{end}" for i in range(shapes) for end in ("Up", "Down")]
    write_histograms([f"c{c}_{p}" for c in range(channels) for p in ("data_obs", "p0", *ends)], bins)
    lines = [*(f"s{i} shape" + " 1" * channels for i in range(shapes)), "* autoMCStats 10"]
    head = "shapes * * shapes.root $CHANNEL_$PROCESS $CHANNEL__$SYSTEMATIC\n"
    return loss_of(written(head + card_text(channels, 1, lines, rate=-1), "card.txt"))


def workspace(channels: int = 1, samples: int = 1, bins: int = 2, modifiers: int = 1, measurements: int = 1) -> dict:
    def sample(channel: int, number: int) -> dict:
        kinds = {"normsys": {"lo": 0.9, "hi": 1.1}, "histosys": {"lo_data": [4.0] * bins, "hi_data": [6.0] * bins}}
        found = [(f"m{number}_{i}", kind, data) for i in range(modifiers) for kind, data in kinds.items()]
        found += [("mu", "normfactor", None), (f"stat{channel}", "staterror", [1.0] * bins)]
        listed = [dict(zip(("name", "type", "data"), each, strict=True)) for each in found]
        return {"name": f"s{number}", "data": [5.0] * bins, "modifiers": listed}

    config = {"poi": "mu", "parameters": [{"name": f"m0_{i}", "inits": [0.1]} for i in range(modifiers)]}
    return {
        "channels": [{"name": f"c{c}", "samples": [sample(c, s) for s in range(samples)]} for c in range(channels)],
        "observations": [{"name": f"c{c}", "data": [5.0] * bins} for c in range(channels)],
        "measurements": [{"name": f"m{i}", "config": config} for i in range(measurements)],
        "version": "1.0.0",
    }


def pyhf_json(**sizes: int) -> Reader:
    return loss_of(written(workspace(**sizes)))


def pyhf_xml(channels: int = 1, samples: int = 1, bins: int = 2, modifiers: int = 1) -> Reader:
    write_histograms([f"h{i}" for i in range(max(channels, samples))], bins)
    inner = "".join(f'<OverallSys Name="m{i}" Low="0.9" High="1.1"/>' for i in range(modifiers))
    inner += '<NormFactor Name="mu" Val="1" Low="0" High="5"/><StatError Activate="True"/>'
    for c in range(channels):
        Path(f"c{c}").mkdir()
        body = "".join(f'<Sample Name="s{s}" HistoName="h{s}">{inner}</Sample>' for s in range(samples))
        written(f'<Channel Name="c{c}" InputFile="shapes.root"><Data HistoName="h{c}"/>{body}</Channel>', f"c{c}/c.xml")
    inputs = "".join(f"<Input>c{c}/c.xml</Input>" for c in range(channels))
    measurement = '<Measurement Name="m" Lumi="1" LumiRelErr="0.1"><POI>mu</POI></Measurement>'
    return loss_of(written(f"<Combination>{inputs}{measurement}</Combination>", "top.xml"))


def addition(number: int) -> dict:
    sample = {"name": f"new{number}", "data": [1.0, 2.0], "modifiers": []}
    return {"op": "add", "path": "/channels/0/samples/-", "value": sample}


def patches(operations: int = 1, files: int = 1) -> Reader:
    paths = [written([addition(f * operations + i) for i in range(operations)], f"{f}.json") for f in range(files)]
    return loss_of(written(workspace()), patches=paths)


def patchset(points: int) -> Reader:
    background = written(workspace())
    metadata = {"digests": {"md5": hashlib.md5(Path(background).read_bytes()).hexdigest()}, "labels": ["mass"]}
    listed = [{"metadata": {"name": f"p{i}", "values": [i]}, "patch": [addition(i)]} for i in range(points)]
    path = written({"metadata": metadata, "patches": listed}, "patchset.json")
    return lambda: fg.load_patchset(path).map(lambda each: each.poi, background)


def saved(subject: Any, **options: Any) -> str:
    fg.save(subject, "saved.json", **options)
    return "saved.json"


def hs3_templates(**sizes: int) -> Reader:
    return loss_of(saved(fg.load(workspace(**sizes)), format="hs3"))


def hs3(summands: int = 1, functions: int = 1, datasets: int = 1, constraints: int = 1, events: int = 1) -> Reader:
    def gaussian(name: str, x: str, mean: Any) -> dict:
        return {"name": name, "type": "gaussian_dist", "x": x, "mean": mean, "sigma": 1.0}

    def numbered(stem: str, count: int) -> list[str]:
        return [f"{stem}{i}" for i in range(count)]

    peaks, terms, others = numbered("peak", summands), numbered("term", functions), numbered("aux", constraints)
    models, names = numbered("model", datasets), numbered("a", max(summands, functions, constraints, datasets))
    axes, mixture = [{"name": "x", "min": 0, "max": 1}], {"type": "mixture_dist", "summands": ["first", *peaks]}
    document = {
        "metadata": {"hs3_version": "0.2"},
        "distributions": [
            gaussian("first", "x", "total"),
            *(gaussian(name, "x", f"a{i}") for i, name in enumerate(peaks)),
            *(gaussian(name, f"a{i}", 0.5) for i, name in enumerate(others)),
            *({"name": name, "coefficients": [f"a{i}"] * (summands + 1)} | mixture for i, name in enumerate(models)),
        ],
        "functions": [
            {"name": "total", "type": "sum", "summands": terms},
            *({"name": name, "type": "generic_function", "expression": f"a{i}^2"} for i, name in enumerate(terms)),
        ],
        "data": [{"name": name, "type": "unbinned", "axes": axes, "entries": [[0.5]] * events} for name in models],
        "likelihoods": [{"name": "all", "distributions": models, "data": models, "aux_distributions": others}],
        "parameter_points": [{"name": "start", "parameters": [{"name": name, "value": 0.01} for name in names]}],
    }
    return loss_of(written(document))


def graph(nodes: int = 1, inputs: int = 1, values: int = 1, states: int = 1) -> Reader:
    def record(op: str, *args: int, dtype: str = "float64", **more: Any) -> dict:
        return {"op": op, "args": args, "shape": [], "dtype": dtype} | more

    leaves = [record("input", dtype="bool"), *[record("input")] * max(inputs, states)]
    state = list(range(states + 1))
    body = {"nodes": leaves[: states + 1], "inputs": state, "outputs": state, "counted": False}
    records = [*leaves, record("loop", *state, dtype="object", attr=body)]
    records += [record("result", len(leaves), attr=i) for i in state[1:]]
    records += [record("add", len(records) - 1 + i, 1) for i in range(nodes)]
    records.append(record("table", shape=[values], values=[0.5] * values))
    ends = {"inputs": list(range(len(leaves))), "outputs": list(range(len(leaves) + 1, len(records)))}
    return partial(fg.load, written({"format": "fitgraph.graph", "version": 1, "nodes": records} | ends))


def result(covariances: int = 1, minima: int = 1) -> Reader:
    names = [f"a{i}" for i in range(round(covariances**0.5))]
    fitted = fg.fit(fg.Loss(lambda a: a * a, [fg.Parameter("a", 1.0)]))
    values = dict.fromkeys(names, 0.5)
    changes = {"names": names, "values": values, "errors": values, "covariance": np.eye(len(names)).tolist()}
    document = json.loads(fitted.to_json()) | changes | {"other_minima": [{"fval": 1, "values": values}] * minima}
    return partial(fg.load, written(json.dumps(document)))


def csv(rows: int = 10, columns: int = 3, comments: int = 0, digits: int = 3) -> Reader:
    header = ",".join(f"c{i}" for i in range(columns))
    row = ",".join(["0.125"] * (columns - 1) + ["1" * digits + "x"])
    path = written("# A remark.\n" * comments + "\n".join([header, *[row] * rows]), "events.csv")
    return lambda: dict(fg.read_events(path))


def growing(
    reader: str, write: Callable[..., Reader], **sizes: int
) -> dict[str, tuple[Callable[..., Reader], str, int]]:
    return {f"{reader}: {axis}": (write, axis, size) for axis, size in sizes.items()}


RENAMING = "n{0} lnN 1.1 -\nnuisance edit rename n{0} m{0}\nnuisance edit freeze m{0}\ng{0} group = m{0}"
ADDING = "nuisance edit add * c{0} n{0} lnN 1.1\nnuisance edit rename p0 c{0} n{0} m{0}"

# The function, the argument that grows, and its smaller value.
CASES = {
    **growing("formula", formula, terms=500, parameters=300),
    **growing("datacard, no nuisances", partial(card, "# {0}"), channels=300, processes=500),
    **growing("datacard, lnN", partial(card, "n{0} lnN 1.1 0.9/1.2"), lines=500),
    **growing("datacard, param", partial(card, "n{0} param 0 1"), lines=500),
    **growing("datacard, rateParam", partial(card, "n{0} rateParam c0 p1 1"), lines=300),
    **growing("datacard, rateParam by channel", partial(card, "n{0} rateParam c{0} * 1"), channels=300),
    **growing("datacard, rateParam by process", partial(card, "n{0} rateParam * p{0} 1"), processes=300),
    **growing("datacard, formulas", partial(card, "a{0} extArg 1\nn{0} rateParam c{0} p1 2*@0 a{0}"), channels=200),
    **growing("datacard, autoMCStats", partial(card, "c{0} autoMCStats 10"), channels=300),
    **growing("datacard, edits of names", partial(card, RENAMING), lines=300),
    **growing("datacard, edits by channel", partial(card, ADDING), channels=200),
    **growing("datacard, templates", template_card, channels=20, bins=500, shapes=50),
    **growing("pyhf JSON", pyhf_json, channels=300, samples=300, modifiers=500, bins=2000, measurements=1000),
    **growing("XML", pyhf_xml, channels=50, samples=50, modifiers=500, bins=2000),
    **growing("patches", patches, operations=500, files=300),
    **growing("patchset", patchset, points=300),
    **growing("HS3 templates", hs3_templates, channels=100, samples=100, modifiers=200, bins=500),
    **growing("HS3", hs3, summands=30, functions=300, datasets=20, constraints=100, events=20_000),
    **growing("graph JSON", graph, nodes=2000, inputs=2000, values=100_000, states=300),
    **growing("result JSON", result, covariances=100_000, minima=5000),
    **growing("CSV", csv, rows=100_000, columns=300, comments=20_000, digits=10_000),
}


def names() -> list[str]:
    return list(CASES)


def cost(write: Callable[..., Reader], axis: str, size: int) -> dict:
    """The least processor time of two warm reads, and the most memory that Python, NumPy and Arrow hold in one."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        read, times = write(**{axis: size}), []
        read()
        gc.collect()
        # Otherwise only the larger input would set off a collection of the libraries' own objects.
        gc.freeze()
        for _ in range(2):
            # Nodes that are still alive would be found again, not built.
            gc.collect()
            start = process_time()
            read()
            times.append(process_time() - start)
        gc.collect()
        tracemalloc.start()
        read()
        peak = tracemalloc.get_traced_memory()[1] + pyarrow.default_memory_pool().max_memory()
        tracemalloc.stop()
    return {"size": size, "seconds": min(times), "bytes": peak}


def measure(case: str, scale: float) -> list[dict]:
    """The smaller comes first, since Arrow's peak cannot be reset."""
    write, axis, size = CASES[case]
    size = max(1, round(size * scale))
    return [cost(write, axis, size), cost(write, axis, 10 * size)]
