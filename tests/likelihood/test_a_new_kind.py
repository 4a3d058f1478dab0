"""A new kind of likelihood is one class, as CONTRIBUTING.md shows, and every analysis works on it."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import fitgraph as fg
from fitgraph.display.plots.fit_plot import panels_of
from fitgraph.graph.node import table
from fitgraph.likelihood.observations import Observation, ObservedLoss


class Source(ObservedLoss):
    """Counts in four detectors, two readings of the activity, and a count in a monitor."""

    def __init__(self, activity, counts, readings, monitor):
        self.parameters = [activity]
        self._observations = (
            Observation(table(counts), activity.node * table(np.array([1.0, 2, 3, 4]))),
            Observation(table(readings), activity.node, table([5.0, 5.0])),
            Observation(table(monitor), activity.node * 0.5),
        )
        self._build()


def test_observations_alone_give_toys_asimov_data_goodness_of_fit_and_a_plot():
    counts, readings = np.array([110.0, 190, 310, 385]), np.array([96.0, 107])
    loss = Source(fg.Parameter("activity", 80, 1), counts, readings, 44.0)
    result = fg.fit(loss)
    assert fg.fit(fg.asimov(loss, {"activity": 70})).values["activity"] == pytest.approx(70)
    assert abs(fg.toys(loss, 300, seed=1).pulls["activity"].std() - 1) < 0.15

    data, slopes = np.array([*counts, *readings, 44]), np.array([1, 2, 3, 4, 1, 1, 0.5])
    expected = slopes * result.values["activity"]
    deviances = 2 * (stats.poisson.logpmf(data, data) - stats.poisson.logpmf(data, expected))
    deviances[4:6] = ((readings - expected[4:6]) / 5) ** 2
    assert fg.goodness_of_fit(result).statistic == pytest.approx(deviances.sum())

    (panel,) = panels_of(result, band=True)
    assert panel.curve[::2] == pytest.approx(expected)
    assert panel.band[::2] == pytest.approx(slopes * result.errors["activity"])
    assert panel.y_errors[:, 4:6].tolist() == [[5, 5], [5, 5]]
    upper, lower = result.plot().axes
    assert upper.containers[0][0].get_ydata().tolist() == data.tolist()
    assert lower.lines[-1].get_ydata() == pytest.approx(np.sign(data - expected) * np.sqrt(deviances))


def test_the_example_in_the_guide(tmp_path):
    guide = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text(encoding="utf-8")
    exec(re.search(r"## Adding a kind of likelihood.*?```python\n(.*?)```", guide, re.S)[1], names := {})
    counts, exposures, rate = np.array([110.0, 190, 420]), np.array([1.0, 2, 4]), fg.Parameter("rate", 50, 1)
    loss = names["CountsAtRate"](rate, counts, exposures)
    result, expected = fg.fit(loss), counts.sum() / exposures.sum() * exposures
    assert result.values["rate"] == pytest.approx(720 / 7)
    assert fg.goodness_of_fit(result).p_value == pytest.approx(
        stats.power_divergence(counts, expected, lambda_=0, ddof=0)[1]
    )
    assert fg.fit(fg.asimov(loss, {"rate": 7})).values["rate"] == pytest.approx(7)
    assert abs(fg.toys(loss, 300, seed=1).pulls["rate"].std() - 1) < 0.15
    assert fg.yields(result)["runs"].total.values == pytest.approx(expected)
    assert [axes.get_ylabel() for axes in result.plot(tmp_path / "fit.png").axes] == ["Events", "Pull"]
    assert result.plot(kind="yields").axes
