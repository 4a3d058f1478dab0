import dataclasses

import numpy as np
import pytest
from matplotlib.text import Text

import fitgraph as fg
from fitgraph import histfactory as hf
from fitgraph.inference.fit.summary import Minimum

# Matplotlib would take this for a formula, fail to parse it, and leave it out of a legend.
ODD = r"_$\oops{$"


def texts(figure):
    figure.draw_without_rendering()
    return {text.get_text().replace(r"\$", "$") for text in figure.findobj(Text)}


def names_in(axes):
    return [label.get_text().replace(r"\$", "$") for label in axes.get_yticklabels()]


@pytest.fixture(scope="module")
def result():
    signal = hf.Sample("signal", [2, 6, 7], [hf.NormFactor("mu")])
    background = hf.Sample(ODD, [50, 20, 6], [hf.NormSys(ODD, 0.8, 1.2), hf.StatError("stat", [2, 1, 0.5])])
    empty = hf.Channel("empty", [0.3, 0], [hf.Sample("small", [0.5, 0]), hf.Sample("negative", [-0.1, 0])])
    return fg.fit(fg.Workspace([hf.Channel(ODD, [60, 30, 14], [signal, background]), empty], poi="mu").nll())


@pytest.mark.parametrize("prefit", [False, True])
def test_the_stack_band_and_ratio_are_the_yields(result, prefit):
    expected = fg.yields(result.loss if prefit else result)[ODD]
    figure = result.plot(prefit=prefit, channels=ODD)
    upper, lower = figure.axes
    *_, top_layer, total, band = (patch.get_data() for patch in upper.patches)
    assert top_layer.values == pytest.approx(expected.total.values)
    assert band.values - total.values == pytest.approx(expected.total.errors)
    assert np.array(lower.containers[0][0].get_ydata(), float) == pytest.approx(expected.observed / total.values)
    assert {ODD, "signal", "Data", "Before the fit" if prefit else "After the fit"} <= texts(figure)


@pytest.mark.parametrize("options", [{}, {"log": False, "lower": "pulls"}, {"channels": ["empty"], "log": True}])
def test_empty_fractional_and_negative_bins_are_drawn(result, options):
    assert "negative" in texts(result.plot(**options))


def test_many_channels_wrap_and_the_smallest_samples_merge():
    samples = [hf.Sample(f"s{i}", [i + 1.0], [hf.NormFactor("mu")]) for i in range(25)]
    figure = fg.fit(fg.Workspace([hf.Channel(f"c{i}", [300], samples) for i in range(53)]).nll()).plot()
    shown = texts(figure)
    assert len(figure.axes) == 4
    assert {"6 others", "s6", "s24", *(f"c{i}" for i in range(53))} <= shown and "s5" not in shown


def test_pulls_and_correlations_keep_the_most_telling_parameters(result):
    pulls = result.plot(kind="pulls", top=1)
    assert names_in(pulls.axes[0]) == [ODD]
    assert pulls.axes[0].containers[0][0].get_xdata()[0] == pytest.approx(fg.pulls(result)[ODD].value)
    assert any("of 4 constrained" in text for text in texts(pulls))
    assert set(names_in(result.plot(kind="correlations", top=2).axes[0])) == {ODD, "mu"}
    whole = result.plot(kind="correlations", top=None)
    assert np.asarray(whole.axes[0].images[0].get_array()) == pytest.approx(result.correlation)
    assert ODD in texts(whole)


def test_a_ranking_draws_its_shifts_in_order(result):
    ranking = fg.rank(result, "mu")
    figure = ranking.plot(top=3)
    assert names_in(figure.axes[0]) == list(ranking.names[:3])
    widths = [bar.get_width() for bar in figure.axes[0].containers[0]]
    assert widths == pytest.approx([ranking.shifts[name][1] for name in ranking.names[:3]])
    assert ODD in texts(figure)


def test_scans_are_drawn_from_points_in_any_order(result):
    scan = fg.scan(result.loss, "mu", [2, 0, 1])
    assert list(scan.plot().axes[0].lines[0].get_ydata()) == list(scan.twice_delta_nll[[1, 2, 0]])
    assert {"68%", "95%", ODD} <= texts(fg.scan(result.loss, ["mu", ODD], ([2, 0, 1], [-1, 0, 1, 2])).plot())


@pytest.mark.parametrize(("quantiles", "bands"), [(None, 2), ([0.9, 0.1], 1), ([0.5], 0)])
def test_the_curve_of_a_limit_crosses_the_level_there(result, quantiles, bands):
    limit = fg.upper_limit(result.loss, "mu", quantiles=quantiles)
    (axes,) = limit.plot().axes
    assert np.interp(limit.observed, *axes.lines[0].get_data()) == pytest.approx(0.05, rel=1e-3)
    assert len(axes.collections) == bands


@pytest.mark.parametrize("kind", ["yields", "pulls", "correlations"])
def test_an_invalid_fit_is_marked(result, kind):
    errors = dict.fromkeys(result.names, np.nan)
    invalid = dataclasses.replace(result, problems=("Bad.",), errors=errors, _covariance=result.covariance * np.nan)
    assert "Invalid fit" in texts(invalid.plot(kind=kind))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pull"}, "Did you mean 'pulls'"),
        ({"channels": ["emtpy"]}, "Did you mean 'empty'"),
        ({"lower": "residuals"}, "'ratio' or the 'pulls'"),
        ({"kind": "pulls", "top": 0}, "whole number"),
    ],
)
def test_bad_options_are_refused(result, options, message):
    with pytest.raises(fg.InputError, match=message):
        result.plot(**options)


def test_weighted_data_get_no_poisson_errors():
    model = fg.pdf.Exponential(fg.Observable("x", 0, 3), fg.Parameter("slope", -1))
    weighted = fg.fit(fg.BinnedNLL(model, [9.5, 4.2, -0.3], [0, 1, 2, 3], variances=[12, 5, 1]))
    with pytest.raises(fg.InputError, match="kind='curves'"):
        weighted.plot(kind="yields")


def test_the_table_lists_other_minima(result):
    other = Minimum(result.fval + 0.25, result.values | {"mu": 4.5})
    several = dataclasses.replace(result, minima=(*result.minima, other))
    assert "Other minima" not in repr(result)
    for shown in repr(several), several._repr_html_():
        assert "Other minima" in shown and "(+0.25), with mu = 4.5" in shown
