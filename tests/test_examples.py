"""The scripts in examples/ run from start to finish, and find what their events were made with."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import fitgraph as fg

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_script(name):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run_script


def test_mass_measurement(run, tmp_path, capsys):
    found = run("mass_measurement.py")
    result, weighted, study = found["result"], found["weighted"], found["study"]
    assert result.valid and weighted.valid and study.valid.all()
    assert abs(found["unblinded"] - found["TRUE_MASS"]) < 3 * result.errors["m_B"] < abs(result.values["m_B"] - 5279.6)
    assert abs(weighted.values["lifetime"] - found["TRUE_LIFETIME"]) < 3 * weighted.errors["lifetime"]
    assert abs(study.pulls["m_B"].std() - 1) < 0.2
    secret = f"{found['unblinded']:.2f}"
    assert capsys.readouterr().out.count(secret) == 1
    assert secret not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_lifetime_measurement(run):
    found = run("lifetime_measurement.py")
    result = found["result"]
    assert result.valid
    for name, truth in found["TRUE"].items():
        assert abs(result.values[name] - truth) < 3 * result.errors[name] < 0.2 * truth


def test_neural_likelihood(run):
    found = run("neural_likelihood.py")
    learned, exact = found["learned"], found["exact"]
    assert learned.valid and exact.valid
    assert abs(learned.values["theta"] - exact.values["theta"]) < exact.errors["theta"]
    assert learned.errors["theta"] == pytest.approx(exact.errors["theta"], rel=0.15)


@pytest.mark.parametrize("name", ["sin2beta", "phi_s", "kstar_mumu"])
def test_flavour_analyses(name, run, tmp_path):
    found = run(f"{name}.py")
    result = found["result"]
    assert result.valid and len(list(tmp_path.glob("*.png"))) >= 2
    for key, truth in found["TRUE"].items():
        assert abs(result.values[key] - truth) < 3.5 * result.errors[key]


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["sin2beta", "phi_s", "kstar_mumu"])
def test_pulls_of_flavour_analyses(name):
    example = SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))
    if name == "phi_s":
        decay = example.model()

        def loss(generator):
            """The whole chain, on events from NumPy."""
            events = example.generate(10_000, generator)
            measured = {key: generator.normal(example.TRUE[key], sigma) for key, sigma in example.CONTROL.items()}
            return example.likelihood(decay, events, fg.sweights(example.fit_mass(events))["signal"], measured)

    else:
        loss = example.likelihood(example.generate(8000, seed=1))
    yields = {"n_signal": 4800, "n_background": 3200} if name == "kstar_mumu" else {}
    study = fg.toys(loss, 1000, values=example.TRUE | yields, seed=1)
    pulls = {key: (each.mean(), each.std()) for key, each in study.pulls.items()}
    print(name, {key: f"{mean:+.2f} {width:.2f}" for key, (mean, width) in pulls.items()})
    assert study.valid.all() and all(abs(mean) < 0.15 and 0.9 < width < 1.1 for mean, width in pulls.values())
