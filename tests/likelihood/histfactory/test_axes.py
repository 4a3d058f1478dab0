"""Channels in several observables."""

import pickle

import boost_histogram as bh
import numpy as np
import pytest
from scipy import stats

import fitgraph as fg
from fitgraph import histfactory as hf

NOMINAL = np.arange(1.0, 13).reshape(2, 3, 2)


def histogram(contents, names="xyz", high=1.0):
    axes = [bh.axis.Regular(n, 0, high if name == "y" else 1) for n, name in zip(contents.shape, names, strict=True)]
    found = bh.Histogram(*axes)
    found[...] = contents
    for axis, name in zip(found.axes, names, strict=True):
        axis.name = name
    return found


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.ndarray.tolist, histogram])
def test_any_number_of_observables(form, tmp_path):
    modifiers = [hf.NormFactor("mu"), hf.HistoSys("a", form(NOMINAL - 0.5), form(NOMINAL + 0.5))]
    channel = hf.Channel("c", form(NOMINAL[::-1].copy()), [hf.Sample("s", form(NOMINAL), modifiers)])
    expected = -stats.poisson.logpmf(NOMINAL[::-1], 1.2 * (NOMINAL + 0.15)).sum() - stats.norm.logpdf(0.3)
    workspace = pickle.loads(pickle.dumps(fg.Workspace([channel], poi="mu")))
    for format in "pyhf", "hs3", "fitgraph":
        fg.save(workspace, tmp_path / "w.json", format)
        assert fg.load(tmp_path / "w.json").nll()({"mu": 1.2, "a": 0.3}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (NOMINAL.reshape(3, 2, 2), "have 2 × 3 × 2 and 3 × 2 × 2 bins"),
        (histogram(NOMINAL, "zyx"), r"have the axes \(x, y, z\) and \(z, y, x\)"),
        (histogram(NOMINAL, high=3.0), "have an edge at 0.33333333 and at 1 on the axis 'y'"),
    ],
)
def test_axes_that_disagree_are_named(other, message):
    with pytest.raises(
        fg.InputError, match=f"channel 'c' .* the observation and the nominal contents of 's' {message}"
    ):
        hf.Channel("c", histogram(NOMINAL), [hf.Sample("s", other)])
    with pytest.raises(fg.InputError, match=f"the 'errors' of the shapesys 'e' of 's' {message}"):
        hf.Sample("s", histogram(NOMINAL), [hf.ShapeSys("e", other)])


def test_categories_must_be_in_one_order():
    first, second = (bh.Histogram(bh.axis.StrCategory(list(each))) for each in ("ab", "ba"))
    with pytest.raises(fg.InputError, match="the categories"):
        hf.Channel("c", first, [hf.Sample("s", second)])
