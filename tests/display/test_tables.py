import dataclasses
import math

import numpy as np
import pytest

import fitgraph as fg
from fitgraph.display.text.rounding import rounded


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (90.776667, 0.028905, ("90.777", "0.029")),
        (9181.3, 124.0, ("9180", "120")),
        (1.23456, 0.0996, ("1.23", "0.10")),
        (-0.0001, 0.5, ("0.00", "0.50")),
        (1.5193e-12, 4.2e-15, ("1.5193e-12", "0.0042e-12")),
        (2.5e9, 3.1e7, ("2.500e9", "0.031e9")),
        (0.0, 2e-8, ("0.0e-8", "2.0e-8")),
        (1.23456789, 0.0, ("1.23457", "0")),
        (1.23456789, math.nan, ("1.23457", "nan")),
        (1.5, math.inf, ("1.5", "inf")),
        (math.nan, 1.0, ("nan", "1")),
        (2.0, 1e-30, ("2", "1e-30")),
        (0.0, 5e-324, ("0", "4.9e-324")),
    ],
)
def test_a_value_is_rounded_to_its_error(value, error, expected):
    assert rounded(value, error) == expected


def bowl(names=("a", "b", "c")):
    a, b, c = fg.Parameter(names[0], 0), fg.Parameter(names[1], 1, 0, 5), fg.Parameter(names[2], 2.4952, fixed=True)
    return fg.fit(fg.Loss(lambda a, b, c: (a - c) ** 2 + (b + 1) ** 2, [a, b, c], errordef=1))


def test_fixed_and_bounded_parameters_are_marked():
    result = bowl()
    rows = [line.split() for line in repr(result).splitlines()]
    assert rows[0][:4] == ["Valid", "fit:", "fval", "1,"]
    assert rows[-3:] == [["a", "2.5", "1.0"], ["b", "0.0", "1.0", "at", "bound"], ["c", "2.4952", "fixed"]]
    assert all(f">{text}<" in result._repr_html_() for text in ("Valid fit", "at bound", "fixed", "2.4952"))


def test_an_invalid_fit_lists_its_problems():
    result = fg.fit(fg.Loss(lambda a, b: (a + b) ** 2, [fg.Parameter("a", 1), fg.Parameter("b", 1)]))
    assert repr(result).startswith("INVALID fit")
    assert result.problems[0] in repr(result)
    assert "determine only a combination" in result._repr_html_()


def test_events_are_counted():
    model = fg.pdf.Exponential(fg.Observable("x", 0, 1), fg.Parameter("slope", 0))
    result = model.fit(np.linspace(0.0001, 1.5, 3000))
    assert "2,000 used, 1,000 left out" in repr(result)
    assert "2,000 used, 1,000 left out" in result._repr_html_()


def test_only_strong_correlations_are_listed():
    parameters = [fg.Parameter(name, 1) for name in "abc"]
    result = fg.fit(fg.Loss(lambda a, b, c: a * a + 1.8 * a * b + b * b + c * c, parameters))
    assert repr(result).endswith("Strong correlations:\n  -0.900  a, b")
    assert "Strong" not in repr(bowl())


def test_names_stay_text():
    result = bowl(["<b>x</b>", "[red]y[/red]", "two\nlines"])
    assert "&lt;b&gt;x&lt;/b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert [line.split()[0] for line in repr(result).splitlines()[-3:]] == ["<b>x</b>", "[red]y[/red]", r"two\nlines"]


def test_600_parameters_take_a_line_each_and_end_with_the_verdict():
    ones = {f"gamma[{index}]": 1.0 for index in range(600)}
    result = dataclasses.replace(bowl(), values=ones, errors=ones, _covariance=0.9 + 0.1 * np.eye(600))
    lines = repr(result).splitlines()
    assert 600 < len(lines) < 620
    assert lines[-1] == lines[0]
    assert "and 179,692 more" in lines[-3]
    assert "overflow:auto" in result._repr_html_()
