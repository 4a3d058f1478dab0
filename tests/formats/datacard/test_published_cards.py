"""The results that Combine publishes for its own cards."""

import pytest

import fitgraph as fg


def test_counting_limit(shared_data):
    card = fg.load(shared_data / "combine/realistic-counting-experiment.txt")
    limit = fg.upper_limit(card.nll(), card.poi, quantiles=[0.025, 0.16, 0.5, 0.84, 0.975])
    assert limit.valid
    assert (limit.observed, *limit.expected) == pytest.approx([1.6281, 0.9640, 1.4329, 2.3281, 3.98, 6.6194], rel=0.01)


@pytest.mark.parametrize(
    ("name", "mass", "best", "down", "up"),
    [
        ("template-analysis_shapeInterp.txt", 200, 0.619, -0.601, 0.608),
        ("templ_datacard_largeYields.txt", None, 0.975, -0.083, 0.091),
    ],
)
def test_template_fits(shared_data, name, mass, best, down, up):
    result = fg.fit(fg.load(shared_data / "combine" / name, mass=mass).nll(), bounds={"r": (-5, 5)})
    r, (below, above) = result.values["r"], result.minos("r")
    assert result.valid
    assert (r, r + below, r + above) == pytest.approx([best, best + down, best + up], abs=0.005)


def test_toys_converge_where_templates_are_cut_off(shared_data):
    nll = fg.load(shared_data / "combine/template-analysis_shapeInterp.txt", mass=200).nll()
    assert all(fg.toys(nll, 10, seed=1).valid)


def test_separate_strengths(shared_data):
    card = fg.load(shared_data / "combine/toy-hgg-125.txt", strengths=["ggH", "qqH"])
    result = fg.fit(card.nll())
    assert result.valid and card.poi == "r_ggH" and "r" not in result.names
    assert (result.values["r_ggH"], result.values["r_qqH"]) == pytest.approx([0.882, 4.683], abs=0.005)
