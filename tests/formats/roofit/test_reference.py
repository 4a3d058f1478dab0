"""The shared workspaces, against RooFit's own likelihood at four points."""

import json

import numpy as np
import pytest
import uproot
from scipy import integrate, stats

import fitgraph as fg
from fitgraph.formats.hs3.classes import unsupported_in
from fitgraph.formats.loading import is_workspace
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL

GROUPS = 8


@pytest.fixture(scope="module")
def references(shared_data):
    return json.loads((shared_data / "roofit" / "reference.json").read_text())


def _landau(x, ml, sl, sg):
    shifts, weights = np.polynomial.hermite_e.hermegauss(120)
    return stats.landau.pdf(x[:, None] + sg * shifts, ml + sl * np.log(np.pi / 2), sl * np.pi / 2) @ weights


def _parabolas(x):
    heights = np.pad([0, 5, 44, 275, 689, 671, 258, 56, 2, 0], 2, "symmetric")
    middle = np.floor(x + 1.5).astype(int)
    below, at, above, t = heights[middle - 1], heights[middle], heights[middle + 1], x + 1.5 - middle
    return np.maximum(at + t * (above - below) / 2 + t * t * (above + below - 2 * at) / 2, 0)


def _normalised(function, x, low=0, high=10):
    grid = np.linspace(low, high, 4001)
    return function(x) / integrate.simpson(function(grid), x=grid)


# RooFit convolves on a coarse grid, and normalises an interpolated histogram by its contents.
MORE_EXACT = {
    "fft_landau_gauss": lambda x, **p: _normalised(lambda x: _landau(x, **p), x),
    "fft_gauss_gauss_offcentre": lambda x, mg, ml, sg, sl: _normalised(
        stats.norm(mg + ml, np.hypot(sg, sl)).pdf, x, 80, 100
    ),
    "histpdf_interpolated": lambda x, c, f: (
        f * _normalised(_parabolas, x) + (1 - f) * _normalised(lambda x: np.exp(c * x), x)
    ),
}


def rises(nll, points):
    values = np.array([nll(each) for each in points])
    return values[1:] - values[0]


@pytest.mark.filterwarnings("ignore:HS3 has no way")
@pytest.mark.parametrize("group", range(GROUPS))
def test_differences_of_the_likelihood(shared_data, references, group, tmp_path):
    for name, reference in list(references.items())[group::GROUPS]:
        workspace = fg.load(shared_data / "roofit" / f"{name}.root")
        nll = workspace.nll() if reference["model_config"] else workspace.nll(reference["pdf"], reference["data"])
        wanted = np.array(reference["nll"][1:]) - reference["nll"][0]
        if name in MORE_EXACT:
            (x,) = workspace.data("data").values()
            wanted = rises(lambda point: -np.log(MORE_EXACT[name](x, **point)).sum(), reference["points"])  # noqa: B023
        np.testing.assert_allclose(found := rises(nll, reference["points"]), wanted, 0, 0.002, err_msg=name)
        assert {each.name for each in nll.parameters if not each.fixed} == set(reference["points"][0]), name
        assert not name.startswith("hf_") or isinstance(nll._terms()[0], WorkspaceNLL), name
        fg.save(workspace, tmp_path / "saved.json")
        again = fg.load(tmp_path / "saved.json").nll(reference["pdf"], reference["data"])
        np.testing.assert_allclose(rises(again, reference["points"]), found, 0, 1e-9, err_msg=name)


def test_the_workspaces_of_combine_decode(shared_data):
    paths = [path for path in (shared_data / "combine" / "repository").rglob("*.root") if is_workspace(path)]
    assert paths
    keys = (
        f"{path}:{key}"
        for path in paths
        for key in uproot.open(path).keys(filter_classname="RooWorkspace", cycle=False)
    )
    for path in keys:
        index = fg.load(path)._index
        assert index.sections["distributions"] or index.sections["data"] or index.variables(None), path
        assert not [each for each in unsupported_in(index) if "not as RooFit writes" in each[2]], path
