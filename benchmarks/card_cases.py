"""A datacard with thousands of templates in a ROOT file."""

from pathlib import Path
from time import perf_counter

import numpy as np

PROCESSES, BINS = 30, 10


def write(folder: str, systematics: int) -> None:
    import uproot

    generator, edges = np.random.default_rng(0), np.linspace(0, 1, BINS + 1)
    nominal = {f"p{number}": generator.uniform(5, 50, BINS) for number in range(PROCESSES)}
    histograms = {"data_obs": sum(nominal.values()).round(), **nominal}
    for name, contents in nominal.items():
        for number in range(systematics):
            shift = generator.normal(0, 0.02, BINS) * contents
            histograms |= {f"{name}_s{number}Up": contents + shift, f"{name}_s{number}Down": contents - shift}
    with uproot.recreate(Path(folder, "shapes.root")) as file:
        file.update({name: (contents, edges) for name, contents in histograms.items()})
    lines = [
        "imax 1\njmax *\nkmax *\nshapes * * shapes.root $PROCESS $PROCESS_$SYSTEMATIC\nbin a\nobservation -1",
        "bin" + " a" * PROCESSES,
        "process " + " ".join(nominal),
        "process " + " ".join(map(str, range(PROCESSES))),
        "rate" + " -1" * PROCESSES,
        *(f"s{number} shape" + " 1" * PROCESSES for number in range(systematics)),
    ]
    Path(folder, "card.txt").write_text("\n".join(lines))


def time_fitgraph(folder: str) -> dict:
    import fitgraph as fg

    load, start = fg.load, perf_counter()
    (channel,) = load(Path(folder, "card.txt")).channels
    return {"seconds": perf_counter() - start, "total": sum(sum(sample.nominal) for sample in channel.samples)}


def time_uproot(folder: str) -> dict:
    import uproot

    start, file = perf_counter(), uproot.open(Path(folder, "shapes.root"))
    contents = {name: file[name].values() for name in file.keys(cycle=False)}
    return {"seconds": perf_counter() - start, "total": sum(contents[f"p{n}"].sum() for n in range(PROCESSES))}
