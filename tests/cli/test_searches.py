"""The commands for toys, searches, posteriors and contours; and blind running of every command."""

import hashlib
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from inference_models import counting_limits
from typer.testing import CliRunner
from workspace_specs import modifier, sample, spec_of, two_bins

import fitgraph as fg
from fitgraph.cli.app import app

BACKGROUND = spec_of({"SR": ([104], sample("background", [100.0]))})


def events_at(first, second):
    return 200 * np.exp(-(first + 2 * second) / 200)


def write_patchset(points, labels=("first", "second")):
    def patch(values):
        signal = sample("signal", [events_at(*values[:2])], modifier("mu", "normfactor"))
        return [{"op": "add", "path": "/channels/0/samples/0", "value": signal}]

    digests = {"sha256": hashlib.sha256(json.dumps(BACKGROUND, sort_keys=True).encode()).hexdigest()}
    metadata = {"references": {"hepdata": "ins1"}, "description": "", "digests": digests, "labels": list(labels)}
    named = [{"metadata": {"name": "p_" + "_".join(map(str, p)), "values": p}, "patch": patch(p)} for p in points]
    Path("points.json").write_text(json.dumps({"metadata": metadata, "patches": named, "version": "1.0.0"}))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("background.json").write_text(json.dumps(BACKGROUND))
    Path("two.json").write_text(json.dumps(two_bins()))
    write_patchset([[first, second] for first in range(100, 601, 50) for second in range(0, 101, 25)])


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def answer(line):
    done = run(f"{line} --json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_each_command_gives_the_librarys_answer():
    nll = fg.load("two.json").nll()
    found, wanted = (
        answer("limit two.json --toys 1000 --seed 1 --plot limit.png"),
        fg.upper_limit(nll, "mu", toys=1000, seed=1),
    )
    assert (found["observed"], found["monte_carlo_error"]) == pytest.approx((wanted.observed, wanted.error))
    found = answer("gof two.json --statistic ks --toys 200 --seed 1 --plot gof.png")
    assert found["p_value"] == fg.goodness_of_fit(nll, statistic="ks", toys=200, seed=1).p_value
    found = answer("scan two.json --toys 200 --seed 1 --points 3 --fix xsec=0 --bounds mu=-5:5")
    assert found["seed"] == 1 and Path("limit.png").exists() and Path("gof.png").exists()


def test_a_posterior_takes_priors():
    stats = pytest.importorskip("nutpie") and pytest.importorskip("scipy.stats")
    found = answer("posterior two.json --prior mu=expon:0,0.5 --seed 1 --draws 1000 --plot corner.png")
    wanted = fg.posterior(fg.load("two.json").nll(), priors={"mu": stats.expon(0, 0.5)}, seed=1, draws=1000)
    assert found["upper_limit"] == pytest.approx(wanted.upper_limit("mu")) and Path("corner.png").exists()
    assert "--prior takes" in run("posterior two.json --prior mu=poisson:3").stderr


def test_a_search_and_a_bias_study():
    x, edges = fg.Observable("x", 0, 10), np.linspace(0, 10, 31)
    peak, yields = (
        fg.pdf.Gaussian(x, fg.Parameter("mass", 5, 1, 9), 0.5),
        [fg.Parameter("ns", 30, -200, 500), fg.Parameter("nb", 600, 0, 5000)],
    )
    shapes = {"flat": fg.pdf.Uniform(x), "falling": fg.pdf.Exponential(x, fg.Parameter("slope", -0.1, -1, 1))}
    models = {name: fg.pdf.Sum([peak, each], yields=yields) for name, each in shapes.items()}
    counts = np.histogram(models["falling"].sample(seed=1), edges)[0]
    losses = {name: fg.BinnedNLL(each, counts, edges) for name, each in models.items()}
    for name, each in losses.items():
        fg.save(each, f"{name}.json", format="hs3")
    found = answer("significance falling.json --poi ns --search mass=2:8 --toys 100 --seed 1 --plot p.png")
    wanted = fg.significance(losses["falling"], "ns", search={"mass": (2, 8)}, toys=100, seed=1)
    assert (found["p_value"], found["local_z"]) == pytest.approx((wanted.p_value, wanted.local_z))
    found = answer(
        "toys flat.json --poi ns --drawn-from falling.json --fix mass=2 --at ns=0 --at mass=2 -n 50 --seed 1"
    )
    assert found["truth"]["ns"] == 0 and np.mean(found["values"]["ns"]) > 10


def test_contours_lie_where_the_signal_equals_the_limit():
    found = fg.exclusion(fg.load_patchset("points.json"), "background.json")
    observed, expected = counting_limits(1, 100, 104)
    assert (
        found.valid and found.axes == ("first", "second") and "p_100_0" in found.excluded and "p_100_0" in repr(found)
    )
    for sigmas, limit in (None, observed), (-1, expected[1]), (2, expected[4]):
        (line,) = found.contour(sigmas)
        np.testing.assert_allclose(events_at(*line.T), limit, rtol=0.04)
    record = answer("exclusion background.json --patchset points.json --jobs 1 --plot contour.png")
    np.testing.assert_allclose(record["contour_obs"], found.contour())
    assert record["coordinates"]["second"] == found.coordinates["second"].tolist()


def test_a_plane_is_chosen_among_three_labels():
    write_patchset([[a, b, c] for a in (300, 500) for b in (0, 100) for c in (1, 2)], ["a", "b", "c"])
    patchset = fg.load_patchset("points.json")
    with pytest.raises(fg.InputError, match="one plane"):
        fg.exclusion(patchset, "background.json")
    found = fg.exclusion(patchset, "background.json", where={"c": 2}, axes=["a", "a-b"])
    assert found.coordinates["a-b"].tolist() == [300, 200, 500, 400]


COMMANDS = [
    "fit",
    "cls",
    "cls --toys 200 --seed 1",
    "limit",
    "significance",
    "gof --toys 50 --seed 1",
    "scan --points 3",
    "rank",
    "toys -n 5 --seed 1",
]


@pytest.mark.parametrize("blind", ["asimov", "toy --blind-seed 3 --blind-at mu=2"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_blind_answer_does_not_depend_on_the_observed_counts(command, blind):
    other = two_bins()
    other["observations"][0]["data"] = [90, 77]
    Path("other.json").write_text(json.dumps(other))
    first, second = (answer(f"{command} {file} --blind {blind}") for file in ("two.json", "other.json"))
    assert first == second and first["blind"]["data"] == blind.split()[0]


def test_a_blind_report_does_not_hold_the_observed_counts():
    pages = []
    for counts in [51, 48], [90, 77]:
        spec = two_bins()
        spec["observations"][0]["data"] = counts
        Path("two.json").write_text(json.dumps(spec))
        assert run("report two.json --blind asimov -o page.html").exit_code == 0
        pages.append(Path("page.html").read_text())
    assert pages[0] == pages[1] and "Blind: Asimov data" in pages[0]


def test_blind_data_are_what_was_asked_for():
    nll = fg.load("two.json").nll()
    assert answer("fit two.json --blind asimov --blind-at mu=2.5")["values"]["mu"] == pytest.approx(2.5, abs=1e-4)
    limit = answer("limit two.json --blind asimov")
    assert limit["observed"] == pytest.approx(limit["expected"][2], rel=1e-4)
    after = answer("limit two.json --blind asimov --blind-postfit")
    assert after["observed"] == pytest.approx(fg.upper_limit(nll, "mu").expected[2], rel=1e-4)
    assert "need --blind" in run("fit two.json --blind-at mu=1").stderr


@pytest.mark.parametrize("command", ["cls", "limit", "significance"])
def test_a_patchsets_checkpoint_of_version_1_resumes(command):
    write_patchset([[400, 0], [500, 0]])
    shutil.copy(Path(__file__).with_name(f"version-1-{command}.checkpoint"), "kept")
    wanted = answer(f"{command} background.json --patchset points.json --jobs 1")
    before = Path("kept").read_bytes()
    found = answer(f"{command} background.json --patchset points.json --jobs 1 --checkpoint kept")
    key = {"cls": "CLs_obs", "limit": "observed", "significance": "z"}[command]
    assert found["p_500_0"][key] == pytest.approx(wanted["p_500_0"][key], rel=1e-5)
    assert Path("kept").read_bytes() == before
