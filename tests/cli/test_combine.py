"""`fitgraph combine`, against Combine's own output and against the library."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import uproot
from scipy import stats
from typer.testing import CliRunner
from workspace_specs import two_bins

import fitgraph as fg
from fitgraph.cli.app import app

CARD = """
bin a b
observation 19 52
bin a a b b
process sig top sig top
process 0 1 0 1
rate 4 12 3 50
lumi lnN 1.03 - 1.03 -
jes lnN - 1.3 - 1.1
detector group = jes
"""
# Combine's tutorial gives 0.5986 for this card. The job has 0.482, from Asimov data whose best fit is r = 20.
CORRECTED = {"parametric-hist-limit": {"limit": [0.5986]}}
# Combine's own values once RooFit's integrals have a relative tolerance of 1e-11, in place of 1e-7.
CORRECTED["dimuon-envelope-fit"] = {"deltaNLL": [0, 4.96343, 1.40879, 0.01985, 0.86862, 3.67234, 7.95753]}
# The limit takes long, and has the model of the scan. The posterior has tests of its own.
SLOW = ("dimuon-limit", "counting-bayesian")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("card.txt").write_text(CARD)


def run(line, *words):
    return CliRunner().invoke(app, [*shlex.split(line), *map(str, words)])


def tree(flags, card="card.txt"):
    for old in Path().glob("higgsCombineTest*"):
        old.unlink()
    done = run(f"combine {flags}", card)
    assert done.exit_code == 0, done.output
    (path,) = Path().glob("higgsCombineTest*")
    return uproot.open(path)["limit"].arrays(library="np")


@pytest.mark.parametrize("group", range(4))
def test_the_published_jobs(shared_data, group):
    Path("data").symlink_to((repository := shared_data / "combine" / "repository") / "data")
    jobs = json.loads((repository.parent / "jobs.json").read_text())
    for name, job in [each for each in jobs.items() if not each[0].startswith(SLOW)][group::4]:
        found = tree(f"-m {job.get('mass', 125)} {job['flags']} {job.get('model', '')}", repository / job["card"])
        wanted = job["limit_tree"] | CORRECTED.get(name, {})
        spread = 3 * np.hypot(found["limitErr"], wanted["limitErr"]) * ("HybridNew" in job["flags"])
        for key in wanted.keys() - {"limitErr", *["quantileExpected", "r"] * name.startswith("dimuon")}:
            tolerance = np.maximum(0.01 * np.maximum(np.abs(wanted[key]), 1), spread)
            assert (abs(found[key] - wanted[key]) <= tolerance).all(), (name, key, found[key])


TAU = "data/ci/htt_multiple_regions.txt"


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("-M GoodnessOfFit --algo KS", {"limit": [0.074162], "htt_tt_1_8TeV": [0.026342]}),
        ("-M GoodnessOfFit --algo AD", {"limit": [1.258905]}),
        ("--singlePoint 1", {"limit": [0.0085313, 0.032939, 0.118026, 0.339041, 0.671037, 0.531357]}),
        # With no signal it has two minima, 0.02 apart. The valley from the free fit leads to the higher.
        ("--freezeParameters 'rgx{CMS_eff.*}'", {"limit": [0.67047, 0.91416, 1.32031, 1.94133, 2.76751, 2.94046]}),
    ],
)
def test_more_of_combines_results(shared_data, flags, wanted):
    """The values are those of Combine 10.6.0. Its distribution functions come from a scan, and are good to 5e-4."""
    found = tree(f"-m 125 {flags}", shared_data / "combine" / "repository" / TAU)
    for key, each in wanted.items():
        assert found[key] == pytest.approx(each, rel=0.01, abs=5e-4 * ("KS" in flags))


def test_a_grid_in_three_parameters():
    ranges = "--setParameterRanges r=0,2:jes=-1,1:lumi=-1,1"
    found = tree(f"-M MultiDimFit --algo grid -P r -P jes -P lumi --gridPoints 2,1,2 {ranges}")
    assert found["r"][1:].tolist() == [0.5, 1.5, 0.5, 1.5] and found["lumi"][1:].tolist() == [-0.5, -0.5, 0.5, 0.5]
    nll = fg.load("card.txt").nll()
    rise = nll({"r": 1.5, "jes": 0, "lumi": 0.5}) - fg.fit(nll, bounds={"r": (0, 2)}).fval
    assert found["deltaNLL"][4] == pytest.approx(rise, rel=1e-5)


def test_names_freezing_and_masks():
    assert run("combine card.txt -M Significance -n .x -m 125.5 -s 7").exit_code == 0
    assert uproot.open("higgsCombine.x.Significance.mH125.5.7.root")["limit"]["iSeed"].array(library="np") == 7
    wanted = fg.significance(fg.load("card.txt", freeze="jes", mask="b").nll(), "r").z
    for flags in "--freezeNuisanceGroups detector", "--freezeParameters 'rgx{j.{1,2}}'":
        assert tree(f"-M Significance {flags} --setParameters mask_b=1")["limit"] == pytest.approx([wanted], rel=1e-5)


def test_unknown_flags_are_errors_and_tuning_is_noted():
    for flags in (
        "--noSuchFlag",
        "--X-rtd SIMNLL_NO_LEE",
        "--points 3",
        "--toysFile x",
        "--bypassFrequentistFit",
        "--freezeParameters nothing",
    ):
        assert run(f"combine card.txt {flags}").exit_code == 2 and not list(Path().glob("*.root"))
    assert "--robustFit" in run("combine card.txt --robustFit 1").stderr


def test_a_snapshot_starts_a_later_job():
    frozen = "-M MultiDimFit --freezeParameters jes,MH --setParameters jes=2,mask_b=1 --rMin -1e1 -m 200"
    best = tree(frozen)["r"]
    run(f"combine card.txt {frozen} -n .s --saveWorkspace")
    flags = "-M MultiDimFit --snapshotName MultiDimFit "
    for more in "", "-t -1 --toysFrequentist":
        found = tree(flags + more, "higgsCombine.s.MultiDimFit.mH200.root")
        assert found["r"] == pytest.approx(best, rel=1e-4) and found["mh"] == 200


def test_a_nuisance_of_interest_loses_its_constraint():
    found = tree("-M MultiDimFit --redefineSignalPOIs jes --freezeParameters r,lumi --setParameters mask_b=1")
    assert found["jes"] == pytest.approx([np.log(15 / 12) / np.log(1.3)], rel=1e-4)


def test_toys_and_their_file():
    run("combine card.txt -M GenerateOnly -t 200 --saveToys --expectSignal 2 -n .g")
    file = uproot.open(name := "higgsCombine.g.GenerateOnly.mH120.123456.root")
    counts = np.array([file[f"toys/toy_{k + 1}/a"].values()[0] for k in range(200)])
    top = stats.lognorm(np.log(1.3), scale=12)
    assert counts.mean() == pytest.approx(8 + top.mean(), abs=1.2)
    assert counts.var() == pytest.approx(8 + top.mean() + top.var(), rel=0.3)
    again, read = (tree(f"-M GoodnessOfFit -t 3 {more}") for more in ("--expectSignal 2", f"--toysFile {name}"))
    assert again["limit"].tolist() == read["limit"].tolist() and read["iToy"].tolist() == [1, 2, 3]


def test_impacts_and_a_fixed_point():
    result = fg.fit(nll := fg.load("card.txt").nll())
    found, (low, _) = tree("-M MultiDimFit --algo impact -P jes"), result.minos("jes")
    assert found["r"][1] == pytest.approx(fg.fit(nll, fixed={"jes": result.values["jes"] + low}).values["r"], rel=1e-3)
    rise = fg.fit(nll, fixed={"r": 0}).fval - result.fval
    assert tree("-M MultiDimFit --algo fixed --fixedPointPOIs r=0")["deltaNLL"] == pytest.approx([0, rise], rel=1e-5)
    assert run("rank card.txt --impacts-file impacts.json").exit_code == 0
    first = json.loads(Path("impacts.json").read_text())["params"][0]
    assert (first["name"], first["type"], first["prefit"], first["groups"]) == (
        "jes",
        "Gaussian",
        [-1, 0, 1],
        ["detector"],
    )


def test_shapes():
    tree("-M FitDiagnostics --saveShapes --saveWithUncert")
    file, wanted = uproot.open("fitDiagnosticsTest.root"), fg.yields(fg.fit(fg.load("card.txt").nll()))["a"]
    assert file["shapes_prefit/a/total_signal"].values() == 4 and file["shapes_fit_b/a/total_signal"].values() == 0
    assert file["shapes_fit_s/a/total"].errors() == pytest.approx(wanted.total.errors, rel=1e-3)
    assert file["shapes_fit_s/a/data"].values()[1] == 19
    assert fg.load("fitDiagnosticsTest.fit_s.json").values["r"] == file["tree_fit_sb"]["r"].array(library="np")


@pytest.mark.parametrize("flags", ["--singlePoint 3", "--expectedFromGrid 0.5"])
def test_toys_agree_with_the_formulae(flags):
    nll = fg.load("card.txt").nll()
    wanted = fg.hypotest(nll, "r", 3).cls if "Point" in flags else fg.upper_limit(nll, "r").expected[2]
    assert tree(f"-M HybridNew --LHCmode LHC-limits {flags}")["limit"] == pytest.approx([wanted], rel=0.2)


def test_the_edits_of_pyhf():
    Path("w.json").write_text(json.dumps(two_bins()))
    pruned = json.loads(run("prune w.json -t shapesys").stdout)
    assert pruned["channels"][0]["samples"][1]["modifiers"] == two_bins()["channels"][0]["samples"][1]["modifiers"][1:]
    assert run("rename w.json -m mu strength -o other.json").exit_code == 0 and fg.load("other.json").poi == "strength"
    assert run("cls w.json --backend jax --optimizer minuit").stdout == run("cls w.json").stdout


def test_the_control_region_alone():
    Path("card.txt").write_text(CARD.replace("4 12 3 50", "4 12 0 50"))
    tree("-M FitDiagnostics --setParameters mask_a=1 --saveShapes")
    wanted = fg.fit(fg.load("card.txt", mask="a").nll()).values["jes"]
    assert fg.load("fitDiagnosticsTest.fit_b.json").values["jes"] == pytest.approx(wanted, rel=1e-4)
