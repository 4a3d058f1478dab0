"""What the plots of weighted, binned and simultaneous fits show, read back from their axes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitgraph as fg
from fitgraph import pdf

X, TAG = fg.Observable("x", 0, 4), fg.Observable.discrete("tag", [-1, 0, 3])
K, A, N = fg.Parameter("k", -0.5), fg.Parameter("a", 0.2, -0.3, 1), fg.Parameter("n", 300, 0)
FALLING = pdf.Sum([pdf.Exponential(X, K)], yields=[N])
EVENTS, EDGES = FALLING.sample(seed=1), np.array([0, 0.5, 1, 1.5, 2, 4])
AWKWARD = "_<a>&$\\b_$\"'"


def points(axes):
    """The heights, and the ends of the error bars."""
    line, _, (bars,) = axes.containers[0]
    return line.get_ydata(), np.array(bars.get_segments())[:, :, 1].T


def pulls(axes):
    return axes.lines[-1].get_ydata()


def expected(result, edges):
    return result.values["n"] * np.diff(
        stats.truncexpon.cdf(edges, -4 * result.values["k"], 0, -1 / result.values["k"])
    )


def test_weighted_events():
    weights, edges = np.where(EVENTS > 3.5, -0.5, 1 + EVENTS), np.linspace(0, 4, 9)
    result = FALLING.fit(EVENTS, weights=weights)
    sums, squares = (np.histogram(EVENTS, edges, weights=each)[0] for each in (weights, weights**2))
    upper, lower = result.plot(bins=8).axes
    heights, ends = points(upper)
    assert_allclose([heights, *ends], [sums, sums - np.sqrt(squares), sums + np.sqrt(squares)])
    assert_allclose(pulls(lower), (sums - expected(result, edges)) / np.sqrt(squares), rtol=1e-6)
    for axes in upper, result.plot(bins=8, log=True).axes[0]:
        assert axes.get_ylim()[0] < ends.min() < 0


@pytest.mark.parametrize("kind", ["poisson", "pearson", "neyman", "template"])
def test_the_pulls_of_a_binned_fit_add_up_to_its_minimum(kind):
    histogram = np.histogram(EVENTS, EDGES)
    loss = {
        "poisson": lambda: fg.BinnedNLL(FALLING, histogram),
        "pearson": lambda: fg.Chi2(FALLING, histogram),
        "neyman": lambda: fg.Chi2(FALLING, histogram, errors="observed"),
        "template": lambda: fg.TemplateNLL(histogram, {"one": [30, 20, 9, 8, 20], "two": [5] * 5}, [N, 40]),
    }[kind]()
    result = fg.fit(loss)
    upper, lower = result.plot(band=True).axes
    assert (pulls(lower) ** 2).sum() == pytest.approx(result.fval / loss.errordef)
    # The last bin is four times as wide as the others.
    assert_allclose(points(upper)[0], histogram[0] / [1, 1, 1, 1, 4])
    (channel,) = fg.yields(result).values()
    band = upper.collections[-1].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(channel.total.values[0] + channel.total.errors[0])
    assert "n" in fg.draw(loss).svg


@pytest.mark.parametrize("sample", [None, {"tag": [-1.0, 0, 3] * 5}])
def test_a_discrete_observable(sample):
    tags = np.repeat([-1.0, 0, 3], [20, 30, 50])
    result = pdf.Custom(TAG, lambda q, a: 1 + a * q, a=A, sample=sample).fit(tags)
    upper, _ = result.plot(band=True).axes
    shares = 1 + result.values["a"] * np.array([-1, 0, 3])
    curve = upper.lines[1].get_ydata()
    assert_allclose(curve[np.isfinite(curve)][::2], 100 * shares / shares.sum())
    assert (points(upper)[0].tolist(), upper.get_xticks().tolist()) == ([20, 30, 50], [-1, 0, 3])


def test_categories_and_observables_get_panels_and_names_stay_text(tmp_path):
    y = fg.Observable(AWKWARD, 0, 1)
    models = [pdf.Product([pdf.Exponential(X, K), pdf.Exponential(y, A)], name=name) for name in (AWKWARD, "")]
    result = fg.fit(sum(fg.NLL(model, model.sample(100, seed=1)) for model in models))
    axes, text = result.plot(tmp_path / "fit.png", bins={X: 5}).axes, AWKWARD.replace("$", r"\$")
    assert [each.get_title("left") for each in axes[::2]] == [text, text, "Term 2", "Term 2"]
    assert [each.get_xlabel() for each in axes[1::2]] == ["x", text] * 2
    assert [len(pulls(each)) for each in axes[1::2]] == [5, 20] * 2
    assert [each.get_xlabel() for each in result.plot(observable=y).axes[1::2]] == [text] * 2
    assert list(fg.yields(result)) == [AWKWARD, "x"]


def test_the_band_of_an_unbinned_fit_is_the_one_that_band_gives():
    result = FALLING.fit(EVENTS)
    at_zero = result.band([0.0])
    drawn = result.plot(band=True, bins=8).axes[0].collections[-1].get_paths()[0].vertices
    assert drawn[:, 1].max() == pytest.approx(0.5 * (at_zero.value + at_zero.error)[0])


def test_contours_take_an_array_of_levels():
    loss = fg.GaussianConstraint([fg.Parameter("a", 0), K], [1, 2], [0.5, 2])
    (axes,) = fg.fit(loss).plot(kind="contour", levels=np.array([0.9, 0.5]), points=8).axes
    reaches = [patch.get_xy()[:, 0].max() for patch in axes.patches]
    assert reaches == pytest.approx(1 + 0.5 * stats.chi.ppf([0.5, 0.9], 2), rel=1e-4)


def test_contours_and_toys_with_an_awkward_name(tmp_path):
    loss = fg.GaussianConstraint([fg.Parameter(AWKWARD, 0), K], [1, 2], [0.5, 2])
    (axes,) = fg.fit(loss).plot(tmp_path / "contour.png", kind="contour", levels=0.9, points=8).axes
    assert axes.patches[0].get_xy()[:, 0].max() == pytest.approx(1 + 0.5 * stats.chi.ppf(0.9, 2), rel=1e-4)
    study = fg.toys(loss, 200, seed=1)
    pull = study.pulls["k"]
    mean, width = (
        f"{pull.mean():+.3f} ± {stats.sem(pull):.3f}",
        f"{stats.tstd(pull):.3f} ± {stats.tstd(pull) / 398**0.5:.3f}",
    )
    assert repr(study).startswith("200 toys from seed 1, 0 failed")
    assert repr(study).split()[-7:] == f"{mean} {width} {np.mean(abs(pull) <= 1):.1%}".split()
    assert study.plot(tmp_path / "toys.png").axes[1].texts[0].get_text() == f"Mean {mean}\nWidth {width}"
    assert len(study.plot(top=1).axes) == len(study.plot(parameters=K).axes) == 1


def test_a_study_in_which_every_toy_failed():
    def undetermined(generator):
        return fg.Loss(lambda k, a: k**2, [K, A])

    with pytest.warns(fg.FitgraphWarning):
        study = fg.toys(undetermined, 2, seed=1, values={"k": 0, "a": 0})
    assert "2 failed" in repr(study)
    assert "Toy 1: " in repr(study)
    assert study.plot()._repr_png_()


def test_an_interval():
    interval = fg.feldman_cousins(fg.GaussianConstraint(K, 1, 1), K, toys=200, seed=1)
    (axes,) = interval.plot().axes
    assert_allclose(axes.lines[0].get_xydata().T, [interval.points, interval.p_values])
    assert axes.patches[0].get_x() == interval.lower


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observable": "y"}, "no observable named 'y'"),
        ({"bins": 3}, "only to unbinned"),
        ({"bands": True}, "Did you mean 'band'"),
        ({"kind": "contour", "parameters": "k"}, "two parameters"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fg.InputError, match=message):
        fg.fit(fg.BinnedNLL(FALLING, np.histogram(EVENTS, EDGES))).plot(**options)
