import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import fitgraph as fg
from fitgraph.likelihood.panels.panel import PanelRequest

X = fg.Observable("x", 0, 10)
MEAN = fg.Parameter("mean", 5, 0, 10)


def peak_model(sigma=0.5, x=X, names=("signal", "background")):
    parts = [fg.pdf.Gaussian(x, MEAN, sigma, name=names[0]), fg.pdf.Exponential(x, -0.2, name=names[1])]
    return fg.pdf.Sum(parts, yields=[fg.Parameter("s", 1000, 0), fg.Parameter("b", 2000, 0)])


def starts(loss):
    return {parameter.name: parameter.start for parameter in loss.parameters}


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def area(panel, curve):
    return np.trapezoid(curve, panel.curve_x) / (panel.x[1] - panel.x[0])


@pytest.fixture(scope="module")
def result():
    return peak_model().fit(peak_model().sample(seed=1))


@pytest.fixture(scope="module")
def line():
    return fg.LeastSquares(lambda x, mean: mean * x**2, [3.0, 1.0, 2.0], [46.0, 4.0, 20.0], 2.0, [MEAN])


def test_the_plot_has_data_model_components_and_pulls(result, tmp_path):
    figure = result.plot(tmp_path / "fit.PNG", bins=20, log=True, title="A peak")
    upper, lower = figure.axes
    assert legend(upper) == ["Data", "Model", "signal", "background"]
    assert upper.containers[0][0].get_ydata().sum() == result.events
    assert (upper.get_ylabel(), upper.get_yscale(), lower.get_xlabel()) == ("Events / 0.5", "log", "x")
    assert len(lower.lines[-1].get_ydata()) == 20
    assert (tmp_path / "fit.PNG").read_bytes().startswith(b"\x89PNG")


def test_a_figure_shows_in_a_notebook_without_pyplot():
    code = (
        "import sys, fitgraph as fg\n"
        "result = fg.pdf.Exponential(fg.Observable('x', 0, 1), fg.Parameter('k', 0)).fit([0.1, 0.5])\n"
        "print(result.plot()._repr_png_()[1:4], 'matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "b'PNG' False\n"


@pytest.mark.parametrize("sigma", [0.5, 1e-5])
def test_pulls_use_the_integral_over_each_bin(sigma):
    model = peak_model(sigma)
    nll = fg.NLL(model, model.sample(seed=2))
    panel, edges = nll._panel(PanelRequest("x", starts(nll), bins=7)), np.linspace(0, 10, 8)
    expected = 3000 * np.array([model.integrate(*edges[i : i + 2]) for i in range(7)])
    deviance = 2 * (stats.poisson.logpmf(panel.y, panel.y) - stats.poisson.logpmf(panel.y, expected))
    np.testing.assert_allclose(panel.pulls, np.sign(panel.y - expected) * np.sqrt(deviance), atol=1e-4)


def test_error_bars_are_poisson_intervals():
    panel = fg.NLL(fg.pdf.Exponential(X, 0.0), [6.0])._panel(PanelRequest("x", {}, bins=2))
    np.testing.assert_allclose(panel.y_errors, [[0, 0.827], [1.841, 2.300]], atol=1e-3)


def test_components_of_a_nested_sum_hold_their_shares():
    inner = fg.pdf.Sum([fg.pdf.Gaussian(X, 3, 0.2), fg.pdf.Gaussian(X, 6, 0.4)], fractions=[0.5], name="peaks")
    model = fg.pdf.Sum([inner, fg.pdf.Uniform(X)], fractions=[0.25])
    panel = fg.NLL(model, np.linspace(0, 10, 400))._panel(PanelRequest("x", {}, bins=10))
    assert {label: area(panel, curve) for label, curve in panel.components} == pytest.approx(
        {"peaks": 100, "uniform": 300}, rel=1e-4
    )


@pytest.mark.parametrize("bins", [23, [0, 1, 2.5, 5, 8, 12]])
def test_no_bin_reaches_into_a_stretch_that_was_not_fitted(bins):
    nll = fg.NLL(fg.pdf.Uniform(X), np.linspace(0, 10, 10_001), ranges={"x": [(1, 4), (6.3, 10)]})
    panel = nll._panel(PanelRequest("x", {}, bins=bins))
    assert panel.gaps == [(4, 6.3)]
    assert abs(panel.pulls).max() < 0.1
    np.testing.assert_allclose(panel.y, panel.curve[0], rtol=0.01)


@pytest.mark.parametrize("ranges", [None, {"x": (4.5, 8)}])
def test_a_conditional_density_is_averaged_over_the_events(ranges):
    generator = np.random.default_rng(3)
    sigmas = generator.uniform(0.1, 1.5, 20_000)
    model = fg.pdf.Gaussian(X, 5, fg.Observable("error", 0.1, 1.5))
    nll = fg.NLL(model, {"x": generator.normal(5, sigmas), "error": sigmas}, ranges=ranges)
    panel = nll._panel(PanelRequest("x", {}, bins=30))
    assert area(panel, panel.curve) == pytest.approx(nll.events, rel=1e-3)
    assert np.mean(panel.pulls**2) < 1.8


def test_each_term_with_data_gets_a_panel(result, line):
    figure = fg.fit(result.loss + line + fg.GaussianConstraint(MEAN, 5, 1)).plot()
    assert [axes.get_ylabel() for axes in figure.axes] == ["Events / 0.25", "Pull", "y", "Pull"]


def test_constraints_get_no_panel(line):
    constraints = fg.PoissonConstraint(MEAN, 5) + fg.GaussianConstraint([MEAN, fg.Parameter("k", 0)], [5, 0], [1, 1])
    assert [axes.get_ylabel() for axes in fg.fit(line + constraints).plot().axes] == ["y", "Pull"]


def test_a_fit_imports_no_code_for_panels():
    code = (
        "import sys, fitgraph as fg\n"
        "fg.pdf.Exponential(fg.Observable('x', 0, 1), fg.Parameter('k', 0)).fit([0.1, 0.5])\n"
        "print('fitgraph.likelihood.panels' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_least_squares_has_a_smooth_curve_and_pulls(line):
    panel = line._panel(PanelRequest("", {"mean": 5.0}, free=1))
    assert panel.pulls.tolist() == [0.5, -0.5, 0]
    assert len(panel.curve) > 100
    np.testing.assert_allclose(panel.curve, 5 * panel.curve_x**2)


def test_least_squares_without_errors_takes_them_from_the_residuals(line):
    panel = fg.LeastSquares(line.function, line.x, line.y, None, [MEAN])._panel(PanelRequest("", {"mean": 5.0}, free=1))
    assert panel.pulls.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x, mean: mean * x * np.array([1.0, 2.0, 3.0]), [1.0, 2.0, 3.0]),
        (lambda x, mean: mean * x[0] * x[1], ([1.0, 2.0, 3.0], [1.0, 2.0, 3.0])),
    ],
)
def test_a_function_known_only_at_the_points_is_drawn_there(function, x):
    panel = fg.LeastSquares(function, x, [5.0, 20.0, 45.0], 1.0, [MEAN])._panel(PanelRequest("", {"mean": 5.0}, free=1))
    assert panel.curve.tolist() == [5, 20, 45]


def test_names_are_drawn_as_written():
    model = peak_model(x=fg.Observable(r"$\nonsense{$", 0, 10), names=("_hidden", "$^$"))
    figure = model.fit(model.sample(seed=1)).plot()
    assert legend(figure.axes[0])[2:] == ["_hidden", r"\$^\$"]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_bare_loss_cannot_be_plotted():
    with pytest.raises(fg.InputError, match="no data or model to draw"):
        fg.fit(fg.Loss(lambda mean: (mean - 1) ** 2, [MEAN])).plot()


@pytest.mark.parametrize(("name", "message"), [("a.xyz", "suffix"), ("a", "suffix"), ("b/a.png", "no folder")])
def test_a_path_that_cannot_be_written_is_named(result, tmp_path, name, message):
    with pytest.raises(fg.InputError, match=message):
        result.plot(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bins", [0, 2.5, "auto", [3, 1], [20, 30]])
def test_bad_bins_are_refused(result, bins):
    with pytest.raises(fg.InputError, match="bins"):
        result.plot(bins=bins)
