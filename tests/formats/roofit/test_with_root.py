"""Workspaces that ROOT writes now. These run only if FITGRAPH_ROOT_PYTHON names a Python that has it."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fitgraph as fg

PYTHON, REPOSITORY = os.environ.get("FITGRAPH_ROOT_PYTHON", ""), Path(__file__).parents[3]
pytestmark = pytest.mark.skipif(not PYTHON, reason="set FITGRAPH_ROOT_PYTHON to compare with ROOT")


def roofit(*arguments):
    environment = os.environ | {"PATH": f"{Path(PYTHON).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([PYTHON, REPOSITORY / "tools" / "roofit_workspaces.py", *arguments], check=True, env=environment)


def distances(path, *names):
    """From RooFit: the largest of the likelihood's differences, and of the fitted values in errors."""
    nll, wanted = fg.load(path).nll(*names), json.loads(path.with_suffix(".json").read_text())
    found = [np.ptp(np.subtract([nll(each) for each in wanted["points"]], wanted["nll"])), 0.0]
    if "fit" in wanted:
        result = fg.fit(nll)
        assert result.valid, path
        found[1] = max(abs(result.values[name] - value) / error for name, (value, error) in wanted["fit"].items())
    print(path.name, *found)
    return found


def test_each_class(tmp_path):
    roofit("classes", tmp_path)
    found = {path.stem: distances(path, "model", "data")[0] for path in tmp_path.glob("*.root")}
    assert len(found) > 30 and not {name: each for name, each in found.items() if not each < 0.002}


def test_random_models(tmp_path):
    roofit("random", tmp_path, "12")
    found = np.array([distances(tmp_path / f"{seed}.root", "model", "data") for seed in range(12)])
    assert (found < [0.002, 0.02]).all()


@pytest.mark.parametrize(("name", "poi"), [("sbottom", None), ("3L", "mu_OFF_WZ0j")])
def test_published_models(shared_data, tmp_path, monkeypatch, name, poi):
    monkeypatch.syspath_prepend(REPOSITORY)
    from benchmarks.binned import files

    files.write_json(name, poi, tmp_path / "model.json")
    files.write_xml(tmp_path / "model.json")
    roofit("histfactory", tmp_path / "model")
    assert distances(next(tmp_path.rglob("*_combined_*_model.root")))[1] < 0.02
