"""A small workspace that `tools/roofit_workspaces.py contents` wrote, against SciPy."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph.cli.app import app
from fitgraph.formats.hs3 import classes

FILE = Path(__file__).with_name("contents.root")
X = np.array([0.5, 2.5, 4.1, 4.8, 5.2, 5.5, 6.3, 9.0])
START, MOVED = {"m": 5, "a": 1.2, "b": 0.3, "c": -0.2}, {"m": 4.6, "a": 1.0, "b": 0.4, "c": -0.1}


def by_hand(m, a, b, c, x=X, weights=1.0, measured=1.3):
    peak = stats.truncnorm.pdf(x, -m / a, (10 - m) / a, m, a)
    slope = stats.truncexpon.pdf(x, -10 * c, scale=-1 / c)
    return -(weights * np.log(b * peak + (1 - b) * slope)).sum() + 0.5 * ((a - measured) / 0.1) ** 2


def rise(nll):
    return nll(MOVED) - nll(START)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("data", {}),
        ("tree", {}),
        ("weighted", {"weights": np.arange(8) + 0.5}),
        ("binned", {"x": np.arange(1, 10, 2), "weights": np.array([1, 1, 4, 1, 1])}),
        ("linked", {"x": np.r_[X, 6.3, 9.0]}),
        ("remeasured", {"measured": 1.1}),
    ],
)
def test_each_kind_of_data(data, options, tmp_path):
    nll, wanted = fg.load(FILE).nll(data=data), by_hand(**MOVED, **options) - by_hand(**START, **options)
    assert rise(nll) == pytest.approx(wanted, abs=1e-8)
    assert rise(pickle.loads(pickle.dumps(nll))) == pytest.approx(wanted, abs=1e-8)
    fg.save(nll, tmp_path / "loss.json")
    assert rise(fg.load(tmp_path / "loss.json").nll()) == pytest.approx(wanted, abs=1e-8)


def test_names_sets_ranges_and_snapshots():
    workspace = fg.load(f"{FILE}:w", snapshot="moved")
    assert (workspace.poi, workspace.sets["shape"], workspace.ranges) == ("b", ("m", "a"), {"signal": {"x": (4, 6)}})
    assert workspace.binnings["coarse"]["x"].tolist() == [0, 5, 10] and workspace.snapshots == ("moved",)
    assert {each.name: each.start for each in workspace.nll().parameters if not each.fixed} == START | {"m": 4.5}
    assert workspace.data("data")["x"].tolist() == X.tolist()


def test_a_stored_fit_is_ours():
    stored, result = fg.load(f"{FILE}:fit"), fg.fit(fg.load(FILE).nll(), fixed={"c": -0.2})
    for name in "m", "a":
        assert result.values[name] == pytest.approx(stored.values[name], abs=0.03 * stored.errors[name])


def test_a_merged_workspace_and_a_choice_of_shapes():
    assert rise(fg.merge({"one": fg.load(FILE)}).nll()) == pytest.approx(by_hand(**MOVED) - by_hand(**START))
    workspace = fg.load(FILE)
    fits = [fg.fit(workspace.nll(name, "data")).fval for name in ("g", "e", "either")]
    assert fits[2] == pytest.approx(min(fits[0] + 0.5 * 3, fits[1] + 0.5 * 2))


def test_a_class_that_is_lacking(monkeypatch):
    monkeypatch.setattr(classes, "_added", {})
    with pytest.raises(fg.InputError, match=r'(?s)lacking.*roofit_class\("RooNonCentralChiSquare"\).*x, k, lambda_'):
        fg.load(FILE).nll("lacking", "data")
    fg.roofit_class("RooNonCentralChiSquare")(lambda x, k, lambda_: k + lambda_ * x)
    assert fg.load(FILE).pdf("lacking").pdf(np.array([2.0])) == pytest.approx((1.2 + 0.6) / (12 + 15))


def test_commands(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)))

    listed = json.loads(run("inspect", FILE, "--json").stdout)
    assert [each[:2] for each in listed["unsupported"]] == [["lacking", "RooNonCentralChiSquare"]]
    with pytest.warns(fg.FitgraphWarning, match="either"):
        fg.save(fg.load(FILE), tmp_path / "w.json")
    assert run("convert", FILE, tmp_path / "w.json", "--snapshot", "moved").exit_code == 0
    assert fg.load(tmp_path / "w.json").nll()() == fg.load(FILE, snapshot="moved").nll()()
    fitted = json.loads(run("fit", FILE, "--measurement", "g:data", "--json").stdout)
    assert fitted["twice_nll"] == pytest.approx(2 * fg.fit(fg.load(FILE).nll("g", "data")).fval)
    copy = shutil.copy(FILE, tmp_path)
    assert "overwritten" in run("fit", f"{copy}:w", "--output-file", copy).stderr


@pytest.mark.parametrize("share", [0.001, 0.1, 0.5, 0.9])
def test_a_truncated_file(share, tmp_path):
    (tmp_path / "w.root").write_bytes(FILE.read_bytes()[: int(share * FILE.stat().st_size)])
    with pytest.raises(fg.InputError, match=r"w\.root"):
        fg.load(tmp_path / "w.root")
