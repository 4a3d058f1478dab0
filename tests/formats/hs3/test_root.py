"""Both directions with ROOT. They run only if FITGRAPH_ROOT_PYTHON names a Python that has it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hs3_models import composed, points_near, simultaneous, templates
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph import pdf

PYTHON, REPOSITORY = os.environ.get("FITGRAPH_ROOT_PYTHON", ""), Path(__file__).parents[3]
pytestmark = pytest.mark.skipif(not PYTHON, reason="set FITGRAPH_ROOT_PYTHON to compare with ROOT")


def roofit(*arguments):
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    subprocess.run([PYTHON, REPOSITORY / "tools" / "roofit_hs3.py", *arguments], check=True, env=environment)


def assert_same_differences(ours, theirs):
    ours, theirs = (np.subtract(each[1:], each[0]) for each in (ours, theirs))
    print(f"largest relative difference: {abs(ours / theirs - 1).max():.1e}")
    assert_allclose(ours, theirs, rtol=1e-6)


def assert_root_reads(subject, folder):
    fg.save(subject, folder / "ours.json", format="hs3")
    loss = subject if isinstance(subject, fg.Loss) else subject.nll()
    points = points_near(loss, 4, spread=0.01)
    renamed = {
        own: name for name, own in json.loads((folder / "ours.json").read_text())["misc"]["fitgraph"]["names"].items()
    }
    named = [{renamed.get(k, k): v for k, v in point.items()} for point in points]
    (folder / "points.json").write_text(json.dumps(named))
    roofit("evaluate", folder / "ours.json", folder / "points.json", folder / "values.json")
    assert_same_differences(list(map(loss, points)), json.loads((folder / "values.json").read_text()))


def assert_we_read(file, poi):
    workspace, (points, theirs) = fg.load(file), json.loads(Path(f"{file}.points").read_text())
    loss, named = workspace.nll(), [{re.sub(r"_bin_(\d+)$", r"[\1]", k): v for k, v in p.items()} for p in points]
    assert {p.name for p in loss.parameters if not p.fixed} == set(named[0])
    assert workspace.poi == poi
    assert_same_differences(list(map(loss, named)), theirs)


def test_the_mass_model(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    from benchmarks.unbinned.with_fitgraph import build_nll
    from benchmarks.unbinned.workloads import WORKLOADS

    events = build_nll("mass", np.linspace(*WORKLOADS["mass"].limits, 10_000)).model.sample(10_000, seed=1)
    assert_root_reads(build_nll("mass", events), tmp_path)
    np.save(tmp_path / "events.npy", events)
    roofit("mass", tmp_path / "events.npy", tmp_path / "theirs.json")
    assert_we_read(tmp_path / "theirs.json", None)


def test_sbottom(shared_data, tmp_path):
    folder = shared_data / "histfactory" / "sbottom" / "RegionA"
    workspace = fg.load(folder / "BkgOnly.json", patches=[folder / "patch.sbottom_1300_205_60.json"])
    assert_root_reads(workspace, tmp_path)
    fg.save(workspace, tmp_path / "pyhf.json")
    pyhf = Path(sys.executable).with_name("pyhf")
    subprocess.run([pyhf, "json2xml", tmp_path / "pyhf.json", "--output-dir", tmp_path], check=True)
    subprocess.run([Path(PYTHON).with_name("hist2workspace"), "FitConfig.xml"], cwd=tmp_path, check=True)
    roofit("histfactory", next(tmp_path.rglob("*_combined_*_model.root")), tmp_path / "theirs.json")
    assert_we_read(tmp_path / "theirs.json", "mu_SIG")


def test_every_modifier(tmp_path):
    assert_root_reads(templates(), tmp_path)


@pytest.mark.parametrize("chosen", [(1,), (0, 1, 2)])
def test_constraints_weights_and_bins(tmp_path, chosen):
    assert_root_reads(sum(simultaneous()._terms()[each] for each in chosen), tmp_path)


def test_every_standard_type(tmp_path):
    x, m, s = fg.Observable("x", 0.5, 5), fg.Parameter("m", 2, 1.5, 3), fg.Parameter("s", 0.6, 0.1, 1)
    shapes = [
        *(pdf.Argus(x, 5.5, -s), pdf.Bernstein(x, [1, s, m]), pdf.BifurcatedGaussian(x, m, s, 1), pdf.Uniform(x)),
        *(pdf.BreitWigner(x, m, s), pdf.Chebyshev(x, [s]), pdf.CrystalBall(x, m, s, -1, 3), pdf.Decay(x, m, s, s)),
        *(pdf.Formula(x, "x > 0 ? 1 + erf(s*x)^2 : 0", s=s), pdf.Gamma(x, m, s), pdf.JohnsonSU(x, m, s, 0.3, 1.2)),
        *(pdf.Histogram(x, [1, 5, 2], [0.5, 1, 3, 5]), pdf.Landau(x, m, s), pdf.Legendre(x, [s, 0.2])),
        *(pdf.LogNormal(x, m, 1 + s), pdf.Polynomial(x, [s]), pdf.RelativisticBreitWigner(x, m, s)),
        *(pdf.StudentT(x, m, s, 3), pdf.Product([pdf.Gaussian(x, m, s), 1 + s * x])),
    ]
    model = pdf.Sum(shapes, fractions=[s / 8] * (len(shapes) - 1), recursive=True)
    assert_root_reads(fg.NLL(model, np.linspace(0.6, 4.9, 50)), tmp_path)


@pytest.mark.parametrize("name", composed())
def test_compositions(tmp_path, name):
    assert_root_reads(composed()[name], tmp_path)
