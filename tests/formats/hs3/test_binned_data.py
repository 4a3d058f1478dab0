"""Histograms with several axes in HS3 files."""

import json

import numpy as np
import pytest

import fitgraph as fg
from fitgraph import pdf

X, Y, MEAN = fg.Observable("x", 0, 4), fg.Observable("y", 0, 2), fg.Parameter("mean", 2, 0, 4)
COUNTS, EDGES = np.arange(1.0, 7).reshape(3, 2), [[0, 1, 2.5, 4], [0, 0.5, 2]]
PRODUCT = pdf.Product([pdf.Gaussian(X, MEAN, 0.8), pdf.Exponential(Y, -0.7)])
CONDITIONAL = pdf.Product([pdf.Gaussian(X, MEAN + 0.3 * Y, 0.8), pdf.Exponential(Y, -0.7)])


@pytest.mark.filterwarnings("ignore:Only fitgraph will read")
@pytest.mark.parametrize("model", [PRODUCT, CONDITIONAL])
def test_round_trip(model, tmp_path):
    loss = fg.BinnedNLL(model, COUNTS, EDGES)
    fg.save(loss, tmp_path / "fit.json")
    loaded = fg.load(tmp_path / "fit.json").nll()
    assert isinstance(loaded, fg.BinnedNLL)
    assert loaded({"mean": 1.7}) == pytest.approx(loss({"mean": 1.7}), rel=1e-9)


def test_every_axis_must_be_integrated(tmp_path):
    fg.save(fg.BinnedNLL(PRODUCT, COUNTS, EDGES), path := tmp_path / "fit.json")
    document = json.loads(path.read_text())
    inner, outer = (each for each in document["distributions"] if each["type"] == "binsampling_dist")
    outer["pdf"] = inner["pdf"]
    path.write_text(json.dumps(document))
    with pytest.raises(fg.InputError, match="must be integrated along each"):
        fg.load(path).nll()


def test_what_the_standard_cannot_say(tmp_path):
    loss = fg.BinnedNLL(PRODUCT, COUNTS, EDGES, ranges={"x": (1, 4)})
    with pytest.warns(fg.FitgraphWarning, match="variances or a fit range"):
        fg.save(loss, tmp_path / "fit.json")
    assert fg.load(tmp_path / "fit.json").nll()() == pytest.approx(loss())
    with pytest.raises(fg.InputError, match="HS3 cannot hold this Chi2"):
        fg.save(fg.Chi2(CONDITIONAL, COUNTS, EDGES), tmp_path / "fit.json")
