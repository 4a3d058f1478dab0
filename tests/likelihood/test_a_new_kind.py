"""A new kind of likelihood is one class, as CONTRIBUTING.md shows, and every analysis works on it."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import fitgraph as fg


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
    assert result.plot(tmp_path / "fit.png").axes
