"""`fitgraph fit --weights`, against the same fit in the library."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import uproot
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph.cli.app import app
from fitgraph.cli.shapes.sample import read_sample


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Negative weights take away the larger of two peaks."""
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(1)
    parts = [generator.normal(7, 0.2, 400), generator.uniform(0, 10, 3000), generator.normal(3, 0.2, 1600)]
    weights = 1e-3 * np.repeat([1, 1, 1, -1], [400, 3000, 800, 800])
    table = pd.DataFrame({"M": np.concatenate(parts), "w": weights, "kind": "data"})
    table.to_csv("events.csv", index=False)
    return table


def test_search_errors_plot_and_json(table, tmp_path):
    done = run("fit events.csv --weights W --range 0 10 --model gaussian+uniform --minos mean --plot fit.svg")
    answer, x = json.loads(done.stdout), fg.Observable("M", 0, 10)
    shapes = [fg.pdf.Gaussian(x, fg.Parameter("mean", 7), fg.Parameter("sigma", 0.2)), fg.pdf.Uniform(x)]
    model = fg.pdf.Sum(shapes, yields=[fg.Parameter("n_gaussian", 0.4), fg.Parameter("n_uniform", 3)])
    result = model.fit(table, weights="w")
    assert (done.exit_code, answer["valid"], answer["column"], answer["weights"]) == (0, True, "M", "w")
    assert answer["values"] == pytest.approx(result.values, rel=1e-4)
    assert answer["errors"] == pytest.approx(result.errors, rel=1e-3)
    assert answer["minos"]["mean"] == pytest.approx(result.minos("mean"), rel=1e-3)
    assert "Weighted events" in (tmp_path / "fit.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["events.parquet", "events.npz", "events.npy", "events.root"])
def test_every_kind_of_file(table, tmp_path, name):
    columns = {key: table[key].to_numpy() for key in ("M", "w")}
    table.to_parquet("events.parquet")
    np.savez("events.npz", **columns)
    np.save("events.npy", table[["M", "w"]].to_records(index=False))
    with uproot.recreate("events.root") as file:
        file["tree"] = columns
    sample = read_sample(tmp_path / name, None, None, tree=None, decimal=None, weights="w")
    np.testing.assert_array_equal([sample.values, sample.weights], list(columns.values()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--weights sw", "'sw'"),
        ("--weights kind --column M", "'data' instead of a number"),
        ("--weights M --column M", "both the column to fit and the weights"),
    ],
)
def test_wrong_column_is_named(options, message):
    done = run(f"fit events.csv --model gaussian {options}")
    assert done.exit_code != 0
    assert message in " ".join(done.stderr.split())
