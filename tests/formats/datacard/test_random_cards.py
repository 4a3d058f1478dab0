"""Random cards with every directive, against Combine's documented formulas written out one bin at a time."""

import math

import numpy as np
import pytest
from card_files import write_card
from scipy import stats

import fitgraph as fg
from fitgraph.graph.node import toposort

# "plain" has histograms, "auto" has them with autoMCStats, and "count" has none.
CHANNELS, PROCESSES = ("plain", "auto", "count"), ("sig", "top", "wjets")
COLUMNS = [(channel, process) for channel in CHANNELS for process in PROCESSES]
THRESHOLD, SIDEBAND = 10, 6


class RandomCard:
    def __init__(self, seed, bins=5):
        rng = self.rng = np.random.default_rng(seed)
        self.includes_signal = seed % 2
        self.nominal = {c: rng.uniform(2, 30, 1 if c[0] == "count" else bins) for c in COLUMNS}
        precision = np.resize([0.03, 0.6, 0.9, 1.4, 0.25], bins)
        self.errors = {c: v * precision[: len(v)] * rng.uniform(0.3, 1.3, len(v)) for c, v in self.nominal.items()}
        self.errors["auto", "sig"][1:3] = 0, 0.1
        self.nominal["plain", "top"][0] = self.nominal["plain", "wjets"][1] = 0
        self.data = {ch: rng.poisson(sum(self.nominal[ch, p] for p in PROCESSES)) for ch in CHANNELS}
        self.alpha = {c: self.nominal[c].sum() / SIDEBAND for c in COLUMNS if c[1] == "wjets"}
        self.kappas = {
            name: {c: self._kappas() for c in COLUMNS if rng.random() < 0.7} for name in ("lumi", "xsec", "flat")
        }
        self.kappas["either"] = {c: self._kappas() for c in COLUMNS if c[0] == "count" or c[1] == "top"}
        self.morphs = {
            name: {c: self._morph(c) for c in COLUMNS if c[0] != "count" and c[1] in processes}
            for name, processes in {"jes": ("sig", "top"), "either": ("sig",), "logs": ("wjets",)}.items()
        }

    def _kappas(self):
        low, high = self.rng.uniform(0.7, 1.4, 2).tolist()
        return (low, high) if self.rng.random() < 0.5 else (None, high)

    def _morph(self, column):
        nominal = self.nominal[column]
        down, up = nominal * self.rng.uniform(0.5, 1.5, (2, len(nominal))) + self.rng.uniform(0, 1, len(nominal))
        return float(self.rng.choice([1, 1, 0.5, 2])), down, up

    def _entry(self, name, column):
        if column in self.morphs.get(name, {}):
            return str(self.morphs[name][column][0])
        return "/".join(str(each) for each in self.kappas.get(name, {}).get(column, ["-"]) if each)

    def write(self, folder):
        histograms = {f"{ch}/data_obs": self.data[ch] for ch in CHANNELS[:2]}
        histograms |= {"/".join(c): (self.nominal[c], self.errors[c]) for c in COLUMNS if c[0] != "count"}
        for name, morphs in self.morphs.items():
            for (channel, process), (_, down, up) in morphs.items():
                histograms |= {f"{channel}/{process}_{name}Down": down, f"{channel}/{process}_{name}Up": up}
        kinds = {"lumi": "lnN", "xsec": "lnN", "flat": "lnU", "jes": "shape", "either": "shape?", "logs": "shapeN"}
        lines = [
            "imax 3\njmax 2\nkmax *",
            "shapes * * $FILE.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC\nshapes * count FAKE",
            f"bin plain auto count\nobservation -1 {self.data['auto'].sum()} {self.data['count'][0]}",
            "bin " + " ".join(channel for channel, _ in COLUMNS),
            "process " + " ".join(process for _, process in COLUMNS),
            "process" + " 0 1 2" * 3,
            "rate " + " ".join("-1" if c[0] == "auto" else str(self.nominal[c].sum()) for c in COLUMNS),
            *(f"{name} {kind} " + " ".join(self._entry(name, c) for c in COLUMNS) for name, kind in kinds.items()),
            f"side gmN {SIDEBAND} " + " ".join(str(self.alpha.get(c, "-")) for c in COLUMNS),
            "norm rateParam * t* 1.5 [0,4]\nnorm flatParam",
            "outer rateParam count sig @0*TMath::Exp(0.1*@1) inner,lumi",
            "inner rateParam plain wjets @0/@1 eff,ext\nother rateParam count top @0/@1 ext,tilt",
            "ext extArg 2 [1,3]\neff param 1.8 0.1\ntilt param 1 -0.1/+0.2 [0.5,2]",
            f"auto autoMCStats {THRESHOLD} {self.includes_signal}",
            "theory group = xsec\ntheory group += jes",
            "nuisance edit rename top auto jes jes_top",
        ]
        return fg.load(write_card(folder, "\n".join(lines), histograms), keywords={"FILE": "shapes"})

    def _process(self, column, v):
        """Its contents, and the factor on both them and their errors."""
        (channel, process), nominal = column, self.nominal[column]
        factor = {"sig": v["r"], "top": v["norm"], "wjets": v["side"] / SIDEBAND}[process]
        inner = v["eff"] / v["ext"]
        formulas = {("count", "sig"): inner * math.exp(0.1 * v["lumi"]), ("plain", "wjets"): inner}
        factor *= (formulas | {("count", "top"): v["ext"] / v["tilt"]}).get(column, 1)
        for name, kappas in self.kappas.items():
            if column in kappas:
                low, high = kappas[column]
                factor *= power(v[name], low or 1 / high, high)
        morphs = {name: each[column] for name, each in self.morphs.items() if column in each}
        q, shift = min([1, *(scale for scale, _, _ in morphs.values())]), np.zeros(len(nominal))
        for name, (scale, *ends) in morphs.items():
            x = v["jes_top" if (name, column) == ("jes", ("auto", "top")) else name]
            ratios = [end.sum() / nominal.sum() for end in ends]
            if max(abs(ratio - 1) for ratio in ratios) >= 1e-3:
                factor *= power(x, ratios[0] ** scale, ratios[1] ** scale)
            for b, content in enumerate(nominal):
                down, up = (end[b] / ratio for end, ratio in zip(ends, ratios, strict=True))
                if name != "logs":
                    shift[b] += vertical(x * scale, down - content, up - content, q)
                elif content:
                    shift[b] += vertical(x * scale, math.log(down / content), math.log(up / content), q)
        contents = nominal * np.exp(shift) if "logs" in morphs else np.maximum(nominal + shift, 0)
        if channel == "plain" or "logs" in morphs:
            contents *= nominal.sum() / contents.sum()
        return contents, factor

    def nll(self, v):
        """And the names of the bins' parameters that it needs."""
        normals = ["lumi", "xsec", "jes", "jes_top", "either", "logs"]
        log = stats.norm.logpdf(v["eff"], 1.8, 0.1) + stats.poisson.logpmf(SIDEBAND, v["side"])
        log -= 0.5 * ((v["tilt"] - 1) / (0.1 if v["tilt"] < 1 else 0.2)) ** 2 + math.log(0.15 * math.sqrt(2 * math.pi))
        at_start, names = {"sig": self.includes_signal, "top": 1.5, "wjets": (SIDEBAND + 1) / SIDEBAND}, []
        for channel in CHANNELS:
            parts = {p: self._process((channel, p), v) for p in PROCESSES}
            for b, count in enumerate(self.data[channel]):
                rate = sum(contents[b] * factor for contents, factor in parts.values())
                n, e = ({p: table[channel, p][b] for p in PROCESSES} for table in (self.nominal, self.errors))
                events = sum(n[p] * at_start[p] for p in n) ** 2 / sum((e[p] * at_start[p]) ** 2 for p in e)
                if channel == "auto" and round(events) > THRESHOLD:
                    names.append(name := f"prop_binauto_bin{b}")
                    normals.append(name)
                    rate += v[name] * math.hypot(*(e[p] * parts[p][1] for p in e))
                elif channel == "auto":
                    for p in (p for p in PROCESSES if e[p]):
                        names.append(name := f"prop_binauto_bin{b}_{p}")
                        if n[p] >= 0.999 * e[p] and (own := round((n[p] / e[p]) ** 2)) <= THRESHOLD:
                            rate += (v[name] / own - 1) * parts[p][0][b] * parts[p][1]
                            log += stats.poisson.logpmf(own, v[name])
                        else:
                            normals.append(name)
                            rate += v[name] * e[p] * parts[p][1]
                log += stats.poisson.logpmf(count, rate)
        return -log - sum(stats.norm.logpdf(v[name]) for name in normals), names


def power(x, low, high):
    if abs(x) >= 0.5:
        return (high if x > 0 else 1 / low) ** x
    smooth = 48 * x**5 - 40 * x**3 + 15 * x
    return math.exp(0.5 * (math.log(high / low) + 0.25 * math.log(high * low) * smooth)) ** x


def vertical(x, down, up, q):
    if abs(x) >= q:
        return x * up if x > 0 else -x * down
    return 0.5 * x * (up - down + (up + down) * (3 * (x / q) ** 5 - 10 * (x / q) ** 3 + 15 * x / q) / 8)


def random_point(nll, rng):
    return {
        p.name: p.start * rng.uniform(0.8, 1.2) if p.start else rng.uniform(-1, 1) * (0.2 if "bin" in p.name else 1.5)
        for p in nll.parameters
    } | {"flat": rng.uniform(-1, 1)}


@pytest.mark.parametrize("seed", range(6))
def test_likelihood_is_the_documented_one(tmp_path, seed):
    twin = RandomCard(seed)
    nll = twin.write(tmp_path).nll()
    for _ in range(5):
        point = random_point(nll, twin.rng)
        expected, names = twin.nll(point)
        assert nll(point) == pytest.approx(expected, rel=1e-11)
        assert names == [name for name in nll.names if name.startswith("prop_")]


def test_derivatives(tmp_path):
    twin = RandomCard(1)
    nll = twin.write(tmp_path).nll()
    point = random_point(nll, twin.rng)
    x = np.array([point[name] for name in nll.names])
    steps = 1e-6 * np.eye(len(x))
    assert nll.grad(x) == pytest.approx([(nll(x + h) - nll(x - h)) / 2e-6 for h in steps], rel=1e-5, abs=1e-5)
    differences = np.array([(nll.grad(x + h) - nll.grad(x - h)) / 2e-6 for h in steps])
    assert nll.hessian(x) == pytest.approx(differences, rel=1e-5, abs=1e-5)


def test_the_graph_does_not_grow(tmp_path):
    small, large = (RandomCard(0, bins).write(tmp_path).nll() for bins in (5, 60))
    assert len(large.names) > len(small.names) + 50
    assert len(toposort([large._node])) == len(toposort([small._node]))
