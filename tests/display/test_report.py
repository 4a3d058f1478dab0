"""The report, and the commands for reports and toys."""

import base64
import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph import histfactory as hf
from fitgraph.cli.app import app

AWKWARD = "<i>&amp;$\\b_$\"'</table>"


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


def counting(observed=9, name="SR", modifiers=()):
    samples = [hf.Sample("signal", [4.0], [hf.NormFactor("mu")]), hf.Sample(name, [5.0], list(modifiers))]
    return fg.Workspace([hf.Channel(name, [observed], samples)], poi="mu")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fg.save(counting(), "counting.json")


def run(line, status=0):
    outcome = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


def test_the_page_stands_alone_and_names_stay_text():
    result = fg.fit(counting(name=AWKWARD, modifiers=[hf.NormSys(AWKWARD, 0.9, 1.1)]).nll())
    text = result.report("page.html", title=AWKWARD, poi=AWKWARD)
    page = Parsed(text)
    assert Path("page.html").read_text(encoding="utf-8") == text
    assert ("meta", {"name": "format-version", "content": "1"}) in page.tags
    assert page.all("id") == ["data", "parameters", "yields", "pulls", "impacts", "correlations"]
    assert page.all("href") == [f"#{each}" for each in page.all("id")]
    for source in page.all("src"):
        assert base64.b64decode(source.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
    assert "i" not in dict(page.tags)
    assert page.text.count(AWKWARD) == 7
    assert "Valid fit" in page.text
    assert "Not shown" not in page.text
    assert len(repr(text)) < 80


def test_an_invalid_fit_is_reported_with_its_problems():
    fg.save(counting(modifiers=[hf.NormFactor("scale")]), "loose.json")
    assert "not valid" in run("report loose.json -o page.html", 1).stderr
    page = Parsed(Path("page.html").read_text(encoding="utf-8"))
    assert "INVALID fit" in page.text
    assert "only a combination" in page.text
    assert "Not shown. Impacts need a valid fit" in page.text
    assert len(page.all("src")) == 3


def test_a_report_of_events_goes_to_a_pipe():
    np.savetxt("events.txt", np.random.default_rng(1).exponential(1, 200))
    page = Parsed(run("report events.txt --model exponential --range 0 3").stdout)
    assert "n_exponential" in page.text
    assert "outside the range" in page.text


def test_toys_are_those_of_the_library_and_can_be_split():
    study = fg.toys(counting().nll(), 30, seed=5, values={"mu": 3})
    found = json.loads(run("toys counting.json -n 30 --seed 5 --at mu=3 --plot pulls.png").stdout)
    assert (found["valid"], found["toys"], found["seed"], found["truth"]) == (True, 30, 5, {"mu": 3})
    assert found["values"]["mu"] == pytest.approx(study.values["mu"])
    assert found["pulls"]["mu"]["mean"] == pytest.approx(study.pulls["mu"].mean())
    rest = json.loads(run("toys counting.json -n 10 --first 20 --seed 5 --at mu=3").stdout)
    assert rest["values"]["mu"] == pytest.approx(found["values"]["mu"][20:])
    assert run("toys counting.json -n 30 --seed 5 --at mu=3 --table").stdout.strip() == repr(study)
    assert Path("pulls.png").exists()


def test_tests_from_toys_match_poisson_sums():
    found = json.loads(run("cls counting.json --test-poi 2 --toys 3000 --seed 1").stdout)
    assert found["CLs_obs"] == pytest.approx(stats.poisson.cdf(9, 13) / stats.poisson.cdf(9, 5), abs=0.025)
    assert (found["toys"], found["seed"], found["failed_toys"]) == (3000, 1, 0)
    found = json.loads(run("significance counting.json --toys 3000 --seed 1").stdout)
    assert found["p_value"] == pytest.approx(stats.poisson.sf(8, 5), abs=0.015)


def test_a_new_seed_is_reported():
    found = json.loads(run("significance counting.json --toys 300").stdout)
    assert json.loads(run(f"significance counting.json --toys 300 --seed {found['seed']}").stdout) == found


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cls counting.json --seed 1", "Add --toys"),
        ("toys counting.json --at nu=1", "no parameter named 'nu'"),
        ("toys counting.json --plot pulls.txt", "suffix"),
        ("report counting.json -o page.pdf", "end in .html"),
        ("report counting.json -o counting.json", "input file"),
        ("report counting.json -o missing/page.html", "no folder"),
        ("report counting.json --poi nu", "'nu'"),
        ("report counting.json --column M", "only to events"),
    ],
)
def test_bad_input(line, message):
    assert message in run(line, 2).stderr
