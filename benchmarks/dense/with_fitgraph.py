"""The dense fit in fitgraph. Making the samples is off the clock, as writing the peer's file is."""

import fitgraph as fg
from benchmarks.dense.problem import make
from benchmarks.timing import Job, cold_and_warm, peak_bytes
from benchmarks.unbinned.workloads import answer


def time_fit(bins: int, systematics: int) -> dict:
    hf, (nominal, shifts, observed), samples = fg.histfactory, make(bins, systematics), []
    for name, contents in nominal.items():
        if name == "signal":
            # rabbit does not scale additive variations by the signal strength, so they get a sample of their own.
            samples.append(hf.Sample("scaled", contents, [hf.NormFactor("mu")]))
            contents = 0 * contents
        varied = [hf.HistoSys(f"s{i}", contents - shift, contents + shift) for i, shift in enumerate(shifts[name])]
        samples.append(hf.Sample(name, contents, varied))

    def build() -> Job:
        nll = fg.Workspace([hf.Channel("all", observed, samples)]).nll()

        def fit() -> dict:
            result = fg.fit(nll)
            return answer(result.valid, [("mu", result.values["mu"], result.errors["mu"])])

        return fit

    return cold_and_warm(build, budget_seconds=5) | {"peak_bytes": peak_bytes()}
