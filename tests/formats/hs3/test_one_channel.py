"""RooFit's names for the whole of a model work where it has one channel."""

import pytest

import fitgraph as fg


def test_the_combined_dataset_of_one_channel(tmp_path):
    model = fg.pdf.Gaussian(fg.Observable("x", -5, 5), fg.Parameter("mean", 0), 1, name="model")
    fg.save(nll := fg.NLL(model, [-1.0, 0.5, 2.0]), tmp_path / "model.json")
    loaded = fg.load(tmp_path / "model.json").nll(pdf="model", data="observed")
    assert loaded({"mean": 0.3}) == pytest.approx(nll({"mean": 0.3}))
