"""Cards with shapes from workspaces, physics models, and the rarer directives."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import fitgraph as fg

WORKSPACE = Path(__file__).parents[1] / "roofit" / "contents.root"
X = np.array([0.5, 2.5, 4.1, 4.8, 5.2, 5.5, 6.3, 9.0])
COUNTED = "bin a\nobservation 9\nbin a a a\nprocess ggH_hww qqH_hww top\nprocess -1 0 1\nrate 2 1 5\n"
MIXED = f"""A title
shapes data_obs a {WORKSPACE} w:DATA
shapes sig a {WORKSPACE} w:g
shapes bkg a {WORKSPACE} w:BACKGROUND
shapes * b FAKE
bin a b
observation -1 7
bin a a b
process sig bkg bkg
process 0 1 1
rate 3 5 6
lumi lnN 1.1 0.9/1.2 1.05
m param 5 -0.2/+0.3
"""


def load(tmp_path, text, **options):
    (tmp_path / "card.txt.gz").write_bytes(gzip.compress(text.encode()))
    return fg.load(tmp_path / "card.txt.gz", **options)


def assert_rises(nll, by_hand, first, second):
    assert nll(second) - nll(first) == pytest.approx(by_hand(**second) - by_hand(**first), abs=1e-7)


@pytest.mark.parametrize(("data", "background"), [("data", "e"), ("binned", "e"), ("data", "binned")])
def test_densities_beside_a_counted_channel(tmp_path, data, background):
    x, weights = (X, 1) if data == "data" else (np.arange(1, 10, 2), np.array([1, 1, 4, 1, 1]))
    text, rate = MIXED.replace("DATA", data).replace("BACKGROUND", background), 8 if background == "binned" else 5

    def by_hand(k, lumi, m):
        signal, other, counted = 3 * k**2 * 1.1**lumi, rate * (1.2**lumi if lumi > 0 else 0.9**-lumi), 6 * 1.05**lumi
        slope = stats.truncexpon.pdf(x, 2, scale=5) if background == "e" else np.where(abs(x - 5) < 1, 0.25, 1 / 16)
        heights = signal * stats.truncnorm.pdf(x, -m / 1.2, (10 - m) / 1.2, m, 1.2) + other * slope
        pulls = lumi**2 + ((m - 5) / (0.3 if m > 5 else 0.2)) ** 2
        return signal + other - (weights * np.log(heights)).sum() - stats.poisson.logpmf(7, counted) + pulls / 2

    card = load(
        tmp_path, text.replace("3 5 6", f"3 {rate} 6"), scale={"sig": "k**2"}, parameters=[fg.Parameter("k", 1, 0, 5)]
    )
    fg.save(card, tmp_path / "saved.json")
    for each in card, fg.load(tmp_path / "saved.json"), fg.merge({"one": card}), card.rename(channels={"a": "c"}):
        assert_rises(each.nll(), by_hand, {"k": 1, "lumi": 0.8, "m": 4.8}, {"k": 1.5, "lumi": -1.2, "m": 5.4})
    assert card.poi == "k" and {"sig", "bkg"} == fg.yields(card.nll())["a"].samples.keys()


@pytest.mark.parametrize(
    ("line", "factor", "constraint"),
    [
        ("n gmM - - 0.3", lambda n: n, lambda n: -stats.gamma.logpdf(n, 1 / 0.09, scale=0.09)),
        ("n trG - - -0.3", lambda n: 1 - 0.3 * n, lambda n: n * n / 2),
        ("n unif 0 2 - - 0.3", lambda n: 1 + 0.3 * n, lambda n: 0),
        ("n rateParam a top 1 [0,3]\nc constr @0*@0-1 {n} 0.2", lambda n: n, lambda n: ((n * n - 1) / 0.2) ** 2 / 2),
    ],
)
def test_rarer_directives(tmp_path, line, factor, constraint):
    def by_hand(n):
        return constraint(n) - stats.poisson.logpmf(9, 3 + 5 * factor(n))

    assert_rises(load(tmp_path, COUNTED + line).nll(), by_hand, {"n": 0.7}, {"n": 1.2})


def test_each_way_to_give_a_kappa_model(tmp_path):
    kf, kv = fg.Parameter("kF", 1, 0, 3), fg.Parameter("kV", 1, 0, 3)
    maps = ['map=.*/ggH.*:s=expr;;s("@0*@0*@1*@1",kF[1,0,3],kV[1,0,3])', "map=.*/qqH.*:t=prod;;t(kV,kV)"]
    for options in (
        {"scale": {"ggH*": "kF**2 * kV**2", "qqH*": lambda kV: kV**2}, "parameters": [kf, kv]},
        {"scale": {"ggH*": (kf * kv) ** 2, "a/qqH*": kv * kv * np.ones(1)}},
        {"physics": "multiSignalModel", "physics_options": maps},
    ):
        fg.save(load(tmp_path, COUNTED, **options), tmp_path / "saved.json")
        nll = fg.load(tmp_path / "saved.json").nll()
        assert set(nll.names) == {"kF", "kV"}
        assert nll({"kF": 0.5, "kV": 2}) == pytest.approx(-stats.poisson.logpmf(9, 2 + 4 + 5))


def test_a_table_of_shapes_in_mode_two(tmp_path):
    rows = {"data_obs,nominal": (5, 9), "sig,nominal": (4, 6), "sig,sUp": (5, 9), "sig,sDown": (3, 5)}
    lines = (f"a,{key},{k},{value},0" for key, values in rows.items() for k, value in enumerate(values))
    (tmp_path / "t.csv").write_text("\ufeffchannel,process,systematic,bin,sum_w,sum_ww\r\n" + "\r\n".join(lines))
    text = "shapes * * t.csv $CHANNEL:$PROCESS $CHANNEL:$PROCESS:$SYSTEMATIC\nbin a\nobservation -1\n"
    nll = load(tmp_path, text + "bin a\nprocess sig\nprocess 0\nrate -1\ns shape 1\na autoMCStats 0 0 2").nll()
    assert fg.yields(nll, {"s": 2})["a"].total.values == pytest.approx([6, 12])


def test_published_values(shared_data):
    folder = shared_data / "combine" / "repository" / "data" / "benchmarks"
    limit = fg.upper_limit(fg.load(folder / "gammas" / "counting-B5p5-Obs6-Syst30B-gmM.txt").nll(), "r")
    assert (limit.observed, limit.expected[2]) == pytest.approx((7.307, 6.469), rel=0.02)
    nll = fg.load(folder / "summer11" / "hgg" / "hgg_8cats.txt", mass=115).nll()
    limit = fg.upper_limit(nll, "r", quantiles=[0.5])
    assert (limit.observed, *limit.expected, fg.significance(nll, "r").z) == pytest.approx(
        (3.164, 2.867, 0.263), rel=0.02
    )
