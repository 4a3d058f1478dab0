"""The shared workspaces, against RooFit's own likelihood at four points."""

import json

import numpy as np
import pytest

import fitgraph as fg
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL

GROUPS = 8


@pytest.fixture(scope="module")
def references(shared_data):
    return json.loads((shared_data / "roofit" / "reference.json").read_text())


def rises(nll, points):
    values = np.array([nll(each) for each in points])
    return values[1:] - values[0]


@pytest.mark.parametrize("group", range(GROUPS))
def test_differences_of_the_likelihood(shared_data, references, group, tmp_path):
    for name, reference in list(references.items())[group::GROUPS]:
        workspace = fg.load(shared_data / "roofit" / f"{name}.root")
        nll = workspace.nll() if reference["model_config"] else workspace.nll(reference["pdf"], reference["data"])
        wanted = np.array(reference["nll"][1:]) - reference["nll"][0]
        np.testing.assert_allclose(found := rises(nll, reference["points"]), wanted, 0, 0.002, err_msg=name)
        assert {each.name for each in nll.parameters if not each.fixed} == set(reference["points"][0]), name
        assert not name.startswith("hf_") or isinstance(nll._terms()[0], WorkspaceNLL), name
        fg.save(workspace, tmp_path / "saved.json")
        again = fg.load(tmp_path / "saved.json").nll(reference["pdf"], reference["data"])
        np.testing.assert_allclose(rises(again, reference["points"]), found, 0, 1e-9, err_msg=name)
