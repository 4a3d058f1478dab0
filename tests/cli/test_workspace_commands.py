import dataclasses
import hashlib
import json
import os
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph.cli import batch
from fitgraph.cli.app import app
from fitgraph.cli.asking import Sharing
from fitgraph.cli.commands import hypotheses
from fitgraph.cli.settings import Settings
from fitgraph.cli.source import Choices, Patching, Source

BACKGROUND = {
    "version": "1.0.0",
    "channels": [
        {
            "name": "SR",
            "samples": [
                {
                    "name": "background",
                    "data": [50.0, 20.0],
                    "modifiers": [
                        {"name": "scale", "type": "normsys", "data": {"lo": 0.9, "hi": 1.15}},
                        {"name": "scale", "type": "histosys", "data": {"lo_data": [49, 21], "hi_data": [52, 19]}},
                        {"name": "stat", "type": "shapesys", "data": [3.0, 2.0]},
                    ],
                }
            ],
        }
    ],
    "observations": [{"name": "SR", "data": [56, 28]}],
    "measurements": [
        {"name": "free", "config": {"poi": "mu", "parameters": []}},
        {"name": "held", "config": {"poi": "mu", "parameters": [{"name": "scale", "fixed": True}]}},
    ],
}
WORKSPACE = "background.json -p signal.json"


def signal(*contents):
    sample = {"name": "signal", "data": contents, "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]}
    return [{"op": "add", "path": "/channels/0/samples/0", "value": sample}]


def write_patchset(name, **patches):
    digest = hashlib.sha256(json.dumps(BACKGROUND, sort_keys=True).encode()).hexdigest()
    metadata = {"references": {"hepdata": "ins1"}, "description": "", "digests": {"sha256": digest}, "labels": ["m"]}
    points = [{"metadata": {"name": n, "values": [i]}, "patch": patch} for i, (n, patch) in enumerate(patches.items())]
    Path(name).write_text(json.dumps({"metadata": metadata, "patches": points, "version": "1.0.0"}))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("background.json").write_text(json.dumps(BACKGROUND))
    Path("signal.json").write_text(json.dumps(signal(5, 8)))
    write_patchset("points.json", light=signal(5, 8), heavy=signal(1, 4))
    fg.save(fg.load("background.json", patches=["signal.json"]), "whole.json")


def run(line, **options):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False, **options)


def answer(line, **options):
    done = run(line, **options)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def pyhfs_answer(line):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import pyhf.cli

        try:
            pyhf.cli.cli.main([*shlex.split(line), "--output-file", "pyhf.json"], standalone_mode=False)
        finally:
            pyhf.set_backend("numpy", "scipy")
    return json.loads(Path("pyhf.json").read_text())


@pytest.mark.parametrize("flags", ["", "--test-poi 2.5 --measurement held"])
def test_cls_is_pyhfs(flags):
    ours, theirs = answer(f"cls {WORKSPACE} {flags}"), pyhfs_answer(f"cls {WORKSPACE} {flags}")
    assert theirs.keys() == {"CLs_obs", "CLs_exp"}
    for key, value in theirs.items():
        assert ours[key] == pytest.approx(value, abs=1e-4)


def test_fit_is_pyhfs():
    ours = answer(f"fit {WORKSPACE} --value")
    theirs = pyhfs_answer(f"fit {WORKSPACE} --value --optconf tolerance=1.0e-12")
    assert ours["twice_nll"] == pytest.approx(theirs["twice_nll"], abs=1e-6)
    assert ours["mle_parameters"] == {name: pytest.approx(v, abs=1e-3) for name, v in theirs["mle_parameters"].items()}


def test_inspect_is_pyhfs():
    assert answer("inspect whole.json") == {"format_version": 1, **pyhfs_answer("inspect whole.json")}
    assert answer("inspect background.json --patchset points.json")["points"] == ["light", "heavy"]


@pytest.mark.parametrize("line", ["cls", "cls -", "fit"])
def test_the_workspace_can_be_piped(line):
    assert answer(f"{line} -p signal.json", input=json.dumps(BACKGROUND)) == answer(f"{line[:3]} {WORKSPACE}")


@pytest.mark.parametrize("command", ["fit", "cls", "limit", "significance", "scan", "rank", "inspect"])
def test_every_command_takes_a_point_and_prints_a_table(command):
    done = run(f"{command} background.json --patchset points.json --name light --table --output-file out.json")
    assert (done.exit_code, done.stderr) == (0, "")
    assert "mu" in done.stdout and "{" not in done.stdout
    assert json.loads(Path("out.json").read_text()) == answer(f"{command} {WORKSPACE}")


def test_the_commands_give_the_librarys_numbers():
    nll = fg.load("whole.json", interpolation=["code1", "code0"]).nll()
    line, options = "whole.json --interpolation code1 --interpolation code0 --fix scale=0.5", {"fixed": {"scale": 0.5}}
    limit = answer(f"limit {line} --level 0.9 --restarts 2")
    assert limit["observed"] == pytest.approx(fg.upper_limit(nll, "mu", level=0.9, **options).observed, rel=1e-5)
    assert answer(f"significance {line}")["z"] == pytest.approx(fg.significance(nll, "mu", **options).z)
    assert answer(f"rank {line}")["impacts"] == pytest.approx(fg.rank(nll, "mu", **options).impacts)
    assert answer(f"fit {line} --minos 'stat[0]'")["minos"] == {
        "stat[0]": pytest.approx(fg.fit(nll, **options).minos("stat[0]"))
    }
    assert answer(f"rank {line} --poi 'stat[1]'")["poi"] == "stat[1]"
    scan = answer(f"scan {line} --over mu=0:2 --points 3")
    assert scan["twice_delta_nll"] == pytest.approx(fg.scan(nll, "mu", [0, 1, 2], **options).twice_delta_nll)
    with pytest.warns(fg.FitgraphWarning):
        expected = fg.hypotest(nll, "mu", 1.4, statistic="q", **options).cls
    assert answer(f"cls {line} --test-poi 1.4 --test-stat q")["CLs_obs"] == pytest.approx(expected)


def test_a_scan_takes_open_ends_from_the_fit():
    fit, scan = answer("fit whole.json"), answer("scan whole.json --over mu --over scale=-1: --points 2")
    ends = [fit["values"][name] + 3 * fit["errors"][name] for name in ("mu", "scale")]
    assert scan["points"] == [pytest.approx([0, ends[0]]), pytest.approx([-1, ends[1]])]


@pytest.mark.parametrize("line", ["fit", "fit --plot-kind prefit", "fit --plot-kind pulls", "limit", "scan", "rank"])
def test_plots_are_written(line):
    answer(f"{line} whole.json --plot a.svg")
    assert "<svg" in Path("a.svg").read_text()


@pytest.mark.parametrize(("command", "jobs"), [("cls", 2), ("limit", 1)])
def test_a_failing_point_loses_none_of_the_others(command, jobs):
    write_patchset("points.json", light=signal(5, 8), broken=signal(1), heavy=signal(1, 4))
    environment = dict(os.environ)
    done = run(f"{command} background.json --patchset points.json --jobs {jobs}")
    points = json.loads(done.stdout)
    assert (done.exit_code, list(points), dict(os.environ)) == (2, ["light", "broken", "heavy"], environment)
    alone = answer(f"{command} {WORKSPACE}")
    assert points["light"] == {key: pytest.approx(value) for key, value in alone.items()}
    assert (points["heavy"]["valid"], points["broken"]["valid"]) == (True, False)
    assert f"broken: {points['broken']['error']}" in done.stderr
    assert "FAILED" in run(f"{command} background.json --patchset points.json --jobs 1 --table").stdout


def test_a_worker_that_dies_costs_only_its_own_point():
    class Fatal:
        def __reduce__(self):
            return os._exit, (1,)

    points = Source("background.json", Patching(patchset="points.json"), Choices()).points()
    points = dataclasses.replace(points, signals={"fatal": Fatal(), **points.signals})
    reports = batch.run(batch.Job(hypotheses.limit_answer, points, Settings()), Sharing(jobs=2))
    assert {name: report.status for name, report in reports.items()} == {"fatal": 1, "light": 0, "heavy": 0}


def test_a_published_archive_is_both_workspace_and_patchset(shared_data):
    folder, point = shared_data / "histfactory" / "1Lbb", "C1N2_Wh_hbb_1000_0"
    archive = shlex.quote(str(folder / "1909.09226.tar.gz"))
    expected = json.loads((folder / "expected_CLs_results.json").read_text())[point]
    found = answer(f"cls {archive} --patchset {archive} --name {point}")
    assert [found["CLs_obs"], *found["CLs_exp"]] == pytest.approx([expected["CLs_obs"], *expected["CLs_exp"]], abs=1e-4)


def test_an_invalid_fit_exits_with_1():
    twin = {"name": "twin", "type": "normfactor", "data": None}
    Path("twin.json").write_text(
        json.dumps([{"op": "add", "path": "/channels/0/samples/0/modifiers/-", "value": twin}])
    )
    fit, rank = run(f"fit {WORKSPACE} -p twin.json --minos mu --plot a.png"), run(f"rank {WORKSPACE} -p twin.json")
    assert (fit.exit_code, json.loads(fit.stdout)["valid"], Path("a.png").exists()) == (1, False, True)
    assert (rank.exit_code, rank.stdout) == (1, "")
    assert "need a valid fit" in rank.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cls background.json", "signal patch is probably missing"),
        ("cls absent.json", "absent.json"),
        ("cls", "empty"),
        ("cls -p -", "only once"),
        ("cls whole.json --measurement fre", "Did you mean 'free'?"),
        ("cls whole.json --interpolation code3", "no interpolation"),
        ("cls whole.json --test-poi nan", "tested value"),
        ("cls whole.json --name light", "Add --patchset"),
        ("cls whole.json --patchset points.json", "for another workspace"),
        ("cls background.json --patchset points.json --name lihgt", "Did you mean 'light'?"),
        ("cls background.json --patchset points.json --output-file absent/a.json", "no folder"),
        (f"cls {WORKSPACE} --output-file signal.json", "is the input file"),
        ("limit whole.json --level 95", "between 0 and 1"),
        ("limit background.json --patchset points.json --plot a.png", "--name"),
        ("rank background.json --patchset points.json", "--name"),
        ("scan whole.json --over nu", "no parameter named 'nu'"),
        ("scan whole.json --over mu=3", "LOW:HIGH"),
        ("scan whole.json --over mu=-1:1", "outside the bounds"),
        ("scan whole.json --over a --over b --over c", "one parameter or two"),
        ("fit whole.json --model gaussian", "has its own model"),
        ("fit whole.json --column M", "only to events"),
        ("fit events.csv --model gaussian -p signal.json", "only to a workspace"),
        ("fit whole.json --minos nu", "no parameter named 'nu'"),
        ("fit whole.json --plot a.png --plot-kind pulls --log", "do not apply"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(line, message):
    done = run(line)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_piping_json_loads_nothing_that_it_does_not_need():
    command = [sys.executable, "-X", "importtime", "-m", "fitgraph", "cls", "whole.json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not loaded & {"matplotlib", "pandas", "rich", "pyarrow", "uproot"}
