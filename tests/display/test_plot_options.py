"""What every plot shares: axes of the user's, styles, labels, the choice of components, and the numbers drawn."""

import pickle

import boost_histogram as bh
import matplotlib.style
import mplhep
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import fitgraph as fg
from fitgraph import histfactory as hf
from fitgraph.display.plots.texts import from_title, unit_in

HEADING = {"experiment": "CMS Preliminary", "luminosity": "138 fb$^{-1}$ (13 TeV)"}


def legend_of(figure):
    return [text.get_text() for text in (figure.axes[0].get_legend() or figure.legends[0]).get_texts()]


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


@pytest.fixture(scope="module")
def peak():
    m = fg.Observable("mass", 0, 10, label="$m$", unit="GeV")
    centre = fg.Parameter("centre", 5, 0, 10, label="$m_0$", unit="GeV")
    parts = [fg.pdf.Gaussian(m, centre, 0.5, name="signal"), fg.pdf.Exponential(m, -0.2, name="background")]
    model = fg.pdf.Sum(parts, yields=[fg.Parameter("s", 1000, 0), fg.Parameter("b", 2000, 0)])
    return model.fit(model.sample(seed=1))


def workspace(observed=(60, 30, 14)):
    signal = hf.Sample("signal", [2, 6, 7], [hf.NormFactor("mu")])
    top = hf.Sample("top", [50, 20, 6], [hf.NormFactor("k"), hf.NormSys("rate", 0.9, 1.1)])
    other = hf.Sample("other", [9, 4, 1], [hf.NormSys("theory", 0.8, 1.2)])
    return fg.Workspace([hf.Channel("SR", observed, [signal, top, other])], poi="mu")


@pytest.fixture(scope="module")
def search():
    return fg.fit(workspace().nll())


@pytest.fixture(scope="module")
def plots(peak, search):
    return {
        "curves": peak.plot,
        "yields": search.plot,
        "pulls": lambda **options: search.plot(kind="pulls", **options),
        "correlations": lambda **options: search.plot(kind="correlations", **options),
        "ranking": fg.rank(search, "mu", method="covariance").plot,
        "scan": fg.scan(search.loss, "mu", [0, 1, 2]).plot,
        "limit": lambda **options: fg.upper_limit(search.loss, "mu").plot(points=[0, 1, 3], **options),
    }


@pytest.mark.parametrize("kind", ["curves", "yields", "pulls", "correlations", "ranking", "scan", "limit"])
def test_a_plot_stays_in_the_users_axes_and_gives_its_numbers(plots, kind):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    before = right.get_position().bounds
    assert plots[kind](ax=right, title="Mine", **HEADING) is figure
    assert right.has_data() and not left.has_data() and right.get_position().bounds == before
    assert {"CMS", "Preliminary", HEADING["luminosity"], "Mine"} <= texts(figure)
    assert figure.get_layout_engine() is None and not figure.legends and not figure.texts
    assert all(len(pd.DataFrame(columns)) for panel in figure.data.values() for columns in panel.values())
    with pytest.raises(fg.InputError, match="Did you mean 'experiment'"):
        plots[kind](experimnt="CMS")


def test_pairs_of_axes(peak):
    upper, lower = Figure().subplots(2)
    peak.plot(ax=(upper, lower))
    assert (lower.get_ylabel(), lower.get_xlabel(), lower.get_xlim()) == ("Pull", "$m$ [GeV]", (0, 10))
    twice, grid = fg.fit(peak.loss + fg.NLL(peak.loss.model, [4.0, 5.0])), Figure().subplots(2, 2)
    assert list(twice.plot(ax=grid).data) == ["Term 1: mass", "Term 2: mass"]
    assert [axes.get_ylabel() for axes in grid[1]] == ["Pull", "Pull"]
    with pytest.raises(fg.InputError, match="2 panels, so ax= needs a list of 2"):
        twice.plot(ax=upper)
    with pytest.raises(fg.InputError, match="must be matplotlib axes"):
        peak.plot(ax=Figure())


@pytest.mark.parametrize("style", ["CMS", "ATLAS", "LHCb2"])
def test_a_style_is_followed_and_the_legend_clears_the_data(peak, style):
    with matplotlib.style.context(getattr(mplhep.style, style)):
        figure = peak.plot(**HEADING)
        figure.draw_without_rendering()
        assert figure.get_figwidth() == matplotlib.rcParams["figure.figsize"][0]
        upper, data = figure.axes[0], figure.data["mass"]["data"]
        assert (
            not upper.get_legend()
            .get_window_extent()
            .count_contains(upper.transData.transform(np.c_[data["x"], data["y"]]))
        )
        assert all(figure.bbox_inches.padded(0.01).contains(*corner) for corner in figure.get_tightbbox().corners())
        assert style != "CMS" or to_hex(upper.lines[1].get_color()) == "#5790fc"


def test_labels_and_units(peak):
    upper, lower = (figure := peak.plot(bins=20, labels={"signal": "$Z$", "Model": "Fit"})).axes
    assert (upper.get_ylabel(), lower.get_xlabel()) == ("Events / 0.5 GeV", "$m$ [GeV]")
    assert legend_of(figure) == ["Data", "Fit", "$Z$", "background"]
    assert peak.plot(kind="contour", parameters=("centre", "s"), points=8).axes[0].get_xlabel() == "$m_0$ [GeV]"


def test_a_label_is_no_part_of_what_a_variable_is():
    plain, first, second = (fg.Parameter("shared", 1, label=label) for label in (None, "A", "B"))
    assert plain.node is first.node is second.node
    assert (first.label, second.label, pickle.loads(pickle.dumps(first)).label) == ("A", "B", "A")
    loss = fg.GaussianConstraint(plain, 0, 1) + fg.Loss(lambda shared: shared**2, [second])
    assert [each.label for each in loss.parameters] == ["B"]
    assert fg.Parameter("heights", [1, 2], label="$h$", unit="mm")[1].label == "$h$[1]"
    assert fg.Observable.discrete("charge", [-1, 1], label="$q$").label == "$q$"
    with pytest.raises(fg.InputError, match="unit of 'x' must be text"):
        fg.Observable("x", 0, 1, unit=1)


def test_components_are_stacked_in_the_order_and_colours_given(peak):
    figure = peak.plot(stacked=True, components=["signal", "background"], colors={"signal": "red"})
    *_, bottom, top = figure.axes[0].collections
    curves = figure.data["mass"]
    assert bottom.get_paths()[0].vertices[:, 1].max() == pytest.approx(curves["signal"]["y"].max())
    assert top.get_paths()[0].vertices[:, 1].max() == pytest.approx(curves["model"]["y"].max())
    assert to_hex(bottom.get_facecolor()[0]) == "#ff0000"
    assert legend_of(peak.plot(components=[])) == ["Data", "Model"]


def test_a_signal_as_a_line_is_left_out_of_the_total(search):
    figure, samples = (
        search.plot(signal="line", signals="signal", components=["signal", "top", "other"]),
        fg.yields(search)["SR"].samples,
    )
    top, other, signal, total, _ = (patch.get_data().values for patch in figure.axes[0].patches)
    assert_allclose([top, signal], [samples["top"].values, samples["signal"].values])
    assert_allclose([total, figure.data["SR"]["background"]["y"]], [other, other])
    assert not any(patch.get_fill() for patch in search.plot(stacked=False).axes[0].patches)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": ["tpo"]}, "Did you mean 'top'"),
        ({"colors": {"top": "reddish"}}, "colour of 'top'"),
        ({"edges": [0, 1, 2]}, "needs 4 rising edges"),
        ({"signal": "above"}, "'top' of the stack"),
        ({"labels": {"top": 1}}, "must be text"),
    ],
)
def test_bad_options_are_refused(search, options, message):
    with pytest.raises(fg.InputError, match=message):
        search.plot(**options)


def test_edges_and_titles_come_from_histograms_and_are_saved(search, tmp_path):
    observed = bh.Histogram(bh.axis.Regular(3, 100, 250))
    observed.axes[0].label = "p_{T} [GeV]"
    observed[:] = [60, 30, 14]
    fg.save(workspace(observed), tmp_path / "saved.json", format="fitgraph")
    for each in workspace(observed), fg.load(tmp_path / "saved.json"):
        upper, lower = fg.fit(each.nll()).plot().axes
        assert (upper.get_ylabel(), lower.get_xlabel()) == ("Events / 50 GeV", r"$\mathrm{p_{T}}$ [GeV]")
        assert upper.patches[0].get_data().edges.tolist() == [100, 150, 200, 250]
    assert search.plot(edges={"SR": [0, 1, 2, 5]}).data["SR"]["data"]["x_high"].tolist() == [1, 2, 5]


def test_a_card_has_the_edges_of_its_shapes_and_knows_its_signal(shared_data):
    card = fg.load(shared_data / "combine/repository/data/tutorials/longexercise/datacard_part3_nocrs.txt", mass=200)
    figure = fg.fit(card.nll()).plot(signal="line")
    assert figure.data["signal_region"]["data"]["x_high"][-1] > 100
    assert legend_of(figure)[2] == "bbHtautau"


def test_the_titles_of_root():
    assert from_title("m_{#mu#mu} (GeV)") == r"$\mathrm{m_{\mu \mu }}$ (GeV)"
    assert from_title("#DeltaR of jet_1") == r"$\mathrm{\Delta R}$ of jet_1"
    assert [from_title(each) for each in ("# of jets", "a_{", r"$\oops$")] == ["# of jets", "a_{", r"\$\oops\$"]
    assert [unit_in(each) for each in ("m [GeV]", "m (GeV)", "cos (theta)")] == ["GeV", "GeV", ""]


def test_a_ranking_gives_the_fitted_values(search):
    figure = fg.rank(search, "mu", method="covariance").plot(labels={"mu": r"$\mu$"})
    for name, shown in ("mu", r"$\mu$"), ("k", "k"):
        assert f"{shown} = {search.values[name]:.2f} ± {search.errors[name]:.2f}" in texts(figure)
    assert figure.data["ranking"]["poi"]["value"] == search.values["mu"]


def test_a_blind_value_stays_blind(peak):
    x, mean = fg.Observable("x", -5, 5), fg.Parameter("mean", 0)
    model = fg.pdf.Gaussian(x, fg.blind(mean, "a phrase", 1), fg.Parameter("sigma", 1, 0.1, 5))
    result = model.fit(np.random.default_rng(1).normal(size=200))
    figure = fg.rank(result, "mean", method="covariance").plot()
    assert figure.data["ranking"]["poi"]["value"] == result.values["mean"]
    assert any(text.startswith("mean = ") and text.endswith("(blind)") for text in texts(figure))


def test_the_signal_is_what_the_parameter_of_interest_scales(search):
    assert list(search.plot(signal="line").data["SR"])[1] == "background"
    assert legend_of(search.plot(signal="top"))[2] == "signal"


def test_labels_stay_with_their_own_model():
    def fitted(**caption):
        x = fg.Observable("twin", -5, 5, **caption)
        return fg.pdf.Gaussian(x, fg.Parameter("mean", 0), 1).fit(np.linspace(-1, 1, 30))

    results = [fitted(), fitted(label="a", unit="MeV"), fitted(), fitted(label="b", unit="GeV")]
    assert [each.plot().axes[1].get_xlabel() for each in results] == ["twin", "a [MeV]", "twin", "b [GeV]"]


@pytest.mark.parametrize(
    ("title", "unit"),
    [("m [GeV]", "GeV"), ("m (GeV/c)", "GeV/c"), ("score [0, 1]", ""), ("jet[0]", ""), ("mass (gamma)", "")],
)
def test_only_a_unit_is_taken_for_one(peak, title, unit):
    assert peak.plot(bins=20, xlabel=title).axes[0].get_ylabel() == f"Events / 0.5 {unit or 'GeV'}"


def test_a_label_that_cannot_be_typeset_is_named(peak):
    with pytest.raises(fg.InputError, match="luminosity has mathematics"):
        peak.plot(luminosity=r"139 $\ifb$")


def test_a_scan_has_the_label_of_its_parameter(peak):
    assert fg.scan(peak.loss, "centre", [4.9, 5.1]).plot().axes[0].get_xlabel() == "$m_0$ [GeV]"


@pytest.mark.filterwarnings("ignore::fitgraph.FitgraphWarning")
def test_an_xml_workspace_has_the_edges_of_its_histograms(shared_data):
    workspace = fg.load(shared_data / "histfactory/xml/xmlimport_input/config/example.xml")
    assert fg.fit(workspace.nll()).plot().data["channel1"]["data"]["x_low"].tolist() == [1, 1.5]


def test_a_label_renames_an_axis_and_gives_its_unit(peak):
    observed = bh.Histogram(bh.axis.Regular(3, 100, 250))
    observed.axes[0].name, observed.axes[0].label = "obs_x", "pt [MeV]"
    observed[:] = [60, 30, 14]
    result = fg.fit(workspace(observed).nll())
    for labels, unit in ({"obs_x": "$p$ [GeV]"}, "GeV"), ({"pt [MeV]": "$p$"}, "MeV"):
        upper, lower = result.plot(labels=labels).axes
        assert (upper.get_ylabel(), lower.get_xlabel()) == (f"Events / 50 {unit}", f"$p$ [{unit}]")
    upper, lower = peak.plot(bins=20, labels={"mass": "$M$ [TeV]"}).axes
    assert (upper.get_ylabel(), lower.get_xlabel()) == ("Events / 0.5 TeV", "$M$ [TeV]")


def test_only_a_misspelt_label_warns(peak):
    with pytest.warns(fg.FitgraphWarning, match="'signl'.* Did you mean 'signal'"):
        peak.plot(labels={"signl": "Z"})
    peak.plot(labels={"ttbar": "t", "mu_background": "k", "signal": "Z", "signal2": "H"})


def test_unequal_bins_are_scaled_to_the_median_width(search):
    options = {"edges": [0, 10, 20, 60], "xlabel": "m [GeV]", "lower": "pulls"}
    scaled, plain = search.plot(**options), search.plot(per_width=False, **options)
    assert [each.axes[0].get_ylabel() for each in (scaled, plain)] == ["Events / 10 GeV", "Events / bin"]
    data = scaled.data["SR"]["data"]
    assert_allclose([data["y"], data["scale"]], [[60, 30, 14], [1, 1, 0.25]])
    for ours, counts in zip(scaled.axes[0].patches, plain.axes[0].patches, strict=True):
        assert_allclose(ours.get_data().values, data["scale"] * counts.get_data().values)
    bars = np.array(scaled.axes[0].collections[0].get_segments())
    assert_allclose(bars[:, 1, 1], data["scale"] * (data["y"] + data["error_high"]))
    assert_allclose(scaled.axes[1].lines[-1].get_ydata(), plain.axes[1].lines[-1].get_ydata())


def test_samples_with_one_label_are_one_layer(search):
    labels = {"top": "Both", "other": "Both"}
    figure = search.plot(labels=labels, components=["other"], colors={"top": "red"})
    layer, series = figure.axes[0].patches[0], figure.data["SR"]
    assert_allclose(layer.get_data().values, series["top"]["y"] + series["other"]["y"])
    assert to_hex(layer.get_facecolor()) == "#ff0000"
    figure = search.plot(labels=labels, signal="line", signals=["top", "other"])
    assert legend_of(figure) == ["Data", "Uncertainty", "Both", "signal"]
    assert_allclose(figure.axes[0].patches[1].get_data().values, layer.get_data().values)


def test_the_words_of_a_limit_and_a_ranking(plots):
    assert legend_of(plots["limit"]())[2:4] == ["Expected ±1σ", "Expected ±2σ"]
    figure = plots["limit"](labels={"Observed": "Obs.", "Expected": "Exp.", "Expected ±1σ": "68%"}, ylabel="p")
    assert [each.split(",")[0] for each in legend_of(figure)[:4]] == ["Obs.", "Exp.", "68%", "Exp. ±2σ"]
    assert figure.axes[0].get_ylabel() == "p"
    assert {"Bars: change in mu", "Points: pull, in widths of the constraint"} <= texts(plots["ranking"]())
    assert plots["ranking"](xlabel="Impact").axes[0].get_xlabel() == "Impact"


@pytest.mark.parametrize("style", ["default", mplhep.style.ATLAS, mplhep.style.CMS], ids=["default", "ATLAS", "CMS"])
def test_backgrounds_keep_their_colours_and_the_signal_stands_out(search, style):
    def colours(signal):
        figure = search.plot(signal=signal)
        handles = dict(zip(legend_of(figure), figure.legends[0].legend_handles, strict=True))
        return [handles[name] for name in ("top", "other", "signal")]

    with matplotlib.style.context(style):
        plain, on_top = ([each.get_facecolor() for each in colours(signal)] for signal in (None, "top"))
    assert plain == on_top
    assert abs(np.array(plain[:2]) - plain[2]).sum(axis=1).min() > 0.6


def test_the_y_labels_of_a_users_pair_are_aligned(peak):
    upper, lower = Figure().subplots(2)
    peak.plot(ax=(upper, lower)).draw_without_rendering()
    assert upper.yaxis.label.get_position()[0] == lower.yaxis.label.get_position()[0]


def test_channels_take_wildcards():
    sample = hf.Sample("s", [5], [hf.NormFactor("mu")])
    channels = [hf.Channel(name, [6], [sample]) for name in ("SR_low1", "CR", "SR_low2")]
    result = fg.fit(fg.Workspace(channels, poi="mu").nll())
    assert list(result.plot(channels="SR*").data) == ["SR_low1", "SR_low2"]
    assert list(result.plot(channels=["*1", "CR"], labels={"SR_low2": "Not shown"}).data) == ["SR_low1", "CR"]
    with pytest.raises(fg.InputError, match=r"no channel named 'VR\*'"):
        result.plot(channels="VR*")


def test_the_key_of_a_derived_variable_is_typeset(peak):
    (m,) = peak.loss.model.observables
    for options in {}, {"kind": "efficiency", "passed": m > 5}, {"kind": "asymmetry", "tag": m - 5}:
        assert peak.plot(observable={"$x^2$": (m - 4) ** 2}, bins=5, **options).axes[1].get_xlabel() == "$x^2$"
