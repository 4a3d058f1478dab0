"""The commands on HS3 files, and `convert`."""

import json
import shlex

import numpy as np
import pytest
from hs3_models import templates
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph.cli.app import app


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fg.save(templates(), "pyhf.json")
    x = fg.Observable("x", 0, 8)
    parts = [fg.pdf.Gaussian(x, 4, 0.5), fg.pdf.Uniform(x)]
    model = fg.pdf.Sum(parts, yields=[fg.Parameter("signal", 5, 0, 50), fg.Parameter("rest", 30, 0, 100)])
    fg.save(fg.NLL(model, np.linspace(0.1, 7.9, 30)), "events.json")


def run(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line))
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def test_there_and_back():
    run("convert pyhf.json hs3.json.gz --format hs3")
    run("convert hs3.json.gz back.json --format pyhf")
    first, *others = (json.loads(run(f"cls {name}")) for name in ("pyhf.json", "hs3.json.gz", "back.json"))
    for other in others:
        assert other["CLs_obs"] == pytest.approx(first["CLs_obs"], rel=1e-6)


@pytest.mark.parametrize("command", ["fit", "limit", "rank", "scan --points 3", "toys -n 3", "report -o page.html"])
def test_inference_on_events(command):
    run(f"{command} events.json --poi signal")


def test_inspect_and_draw():
    assert ["gaussian", "gaussian_dist"] in json.loads(run("inspect events.json --json"))["distributions"]
    assert "likelihood (*)" in run("inspect events.json --table")
    assert "<svg" in run("draw events.json")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("events.json out.json --format pyhf", "holds only HistFactory channels"),
        ("pyhf.json out.json --interpolation code0", "does not store the interpolation"),
        ("pyhf.json out.json --format hs3 --interpolation code0", "no tests, toys or plots"),
        ("two.json out.json --format hs3", "keeps only 'one'"),
        ("pyhf.json pyhf.json", "pyhf.json"),
    ],
)
def test_what_would_lose_something_is_refused(tmp_path, line, message):
    measurements = [fg.histfactory.Measurement(name, "mu", templates().measurement.settings) for name in ("one", "two")]
    fg.save(fg.Workspace(templates().channels, measurements=measurements), "two.json")
    assert message in run(f"convert {line}", 2)
    assert not (tmp_path / "out.json").exists()
    run("convert two.json out.json --format hs3 --measurement two")
