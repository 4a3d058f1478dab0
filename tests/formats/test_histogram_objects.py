"""The axes and storages of other libraries' histograms."""

import awkward as ak
import boost_histogram as bh
import pytest
import uproot

import fitgraph as fg
from fitgraph.model.data.histogram import bins_from

COUNTS = [4.0, 9.0, 11.0, 3.0]
MODEL = fg.pdf.Gaussian(fg.Observable("n", 2, 6), fg.Parameter("mean", 4), 1.0)


def filled(axis):
    histogram = bh.Histogram(axis)
    histogram[...] = COUNTS
    return histogram


@pytest.mark.parametrize("axis", [bh.axis.Integer(2, 6), bh.axis.IntCategory([2, 3, 4, 5])])
def test_an_axis_of_integers(axis):
    assert fg.BinnedNLL(MODEL, filled(axis))() == fg.BinnedNLL(MODEL, COUNTS, [2, 3, 4, 5, 6])()


@pytest.mark.parametrize("axis", [bh.axis.StrCategory(["2", "3", "4", "5"]), bh.axis.IntCategory([2, 5, 3, 4])])
def test_categories_have_no_edges(axis):
    with pytest.raises(fg.InputError, match="needs the bin edges"):
        fg.BinnedNLL(MODEL, filled(axis))
    assert fg.BinnedNLL(MODEL, filled(axis), [2, 3, 4, 5, 6]).counts.tolist() == COUNTS


def test_a_labelled_th1_keeps_its_edges(tmp_path):
    with uproot.recreate(tmp_path / "h.root") as file:
        file["h"] = filled(bh.axis.StrCategory(["ee", "em", "mm", "tt"]))
    with uproot.open(tmp_path / "h.root") as file:
        found = bins_from(file["h"], None, None, "It")
    assert (found.counts.tolist(), found.axes[0].edges.tolist()) == (COUNTS, [0, 1, 2, 3, 4])


@pytest.mark.parametrize("storage", [bh.storage.Mean(), bh.storage.WeightedMean()])
@pytest.mark.parametrize(
    "use",
    [
        lambda profile: fg.BinnedNLL(MODEL, profile),
        lambda profile: fg.Chi2(MODEL, profile),
        lambda profile: fg.histfactory.Sample("s", profile),
        lambda profile: fg.histfactory.Channel("c", profile, [fg.histfactory.Sample("s", [1, 2])]),
    ],
)
def test_profiles_are_refused(storage, use):
    profile = bh.Histogram(bh.axis.Regular(2, 2, 6), storage=storage).fill([3, 3, 5, 5], sample=[7, 8, 9, 12])
    with pytest.raises(fg.InputError, match="means, not counts"):
        use(profile)


def test_integers_of_a_discrete_observable():
    model = fg.pdf.Poisson(fg.Observable.discrete("n", [2, 3, 4, 5]), fg.Parameter("mean", 3))
    assert (
        fg.BinnedNLL(model, filled(bh.axis.Integer(2, 6)))() == fg.BinnedNLL(model, COUNTS, [1.5, 2.5, 3.5, 4.5, 5.5])()
    )


def test_a_density_from_a_histogram_object():
    x = MODEL.observable
    assert fg.pdf.Histogram(x, filled(bh.axis.Integer(2, 6))).pdf(3.5) == pytest.approx(9 / 27)
    with pytest.raises(fg.InputError, match="means, not counts"):
        fg.pdf.Histogram(x, bh.Histogram(bh.axis.Regular(2, 2, 6), storage=bh.storage.Mean()))


def test_a_density_at_awkward_records():
    assert MODEL.pdf(ak.Array({"n": [3.0, 4.5], "w": [1, 2]})).tolist() == MODEL.pdf([3.0, 4.5]).tolist()
