"""Wherever a user names a parameter, a misspelling is caught, with the name that was probably meant."""

import json
import pickle
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph.cli.app import app
from fitgraph.likelihood import loss as losses

hf = fg.histfactory
X, MEAN, SIGMA = fg.Observable("x", -5, 5), fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5)
MODEL, EVENTS = fg.pdf.Gaussian(X, MEAN, SIGMA), np.linspace(-2, 2, 21)
TYPO = fg.Parameter("sgima", 1, 0.1, 5)
SIGNAL = hf.Sample("signal", [5], [hf.NormFactor("strength")])
BACKGROUND = hf.Sample("background", [10], [hf.NormSys("rate", 0.9, 1.1)])
CHANNELS = [hf.Channel("search", [15], [SIGNAL, BACKGROUND])]
CARD = """imax 2
jmax 1
kmax 1
bin search control
observation 15 11
bin search search control control
process signal top signal top
process 0 1 0 1
rate 5 10 1 10
xsec lnN - 1.1 - 1.1
theory group = xsec
"""


def counting():
    return fg.Workspace(CHANNELS, poi="strength").nll()


def known(name, *numbers):
    return fg.GaussianConstraint(fg.Parameter(name, 0), *(numbers or (0, 1)))


ANALYSES = {
    "fit": fg.fit,
    "pulls": fg.pulls,
    "posterior": fg.posterior,
    "goodness_of_fit": fg.goodness_of_fit,
    "scan": lambda loss, **options: fg.scan(loss, "strength", [0, 1], **options),
    **{
        name: lambda loss, name=name, **options: getattr(fg, name)(loss, "strength", **options)
        for name in ["hypotest", "upper_limit", "significance", "feldman_cousins", "rank", "grouped_impacts"]
    },
}


@pytest.mark.parametrize("name", ANALYSES)
def test_start_fixed_and_bounds(name):
    for options in {"start": {"raet": 1}}, {"fixed": {"raet": 1}}, {"fixed": ["raet"]}, {"bounds": {"raet": (0, 1)}}:
        with pytest.raises(fg.InputError, match="Did you mean 'rate'"):
            ANALYSES[name](counting(), **options)


CALLS = {
    "call": lambda: counting()({"raet": 1}),
    "grad": lambda: counting().grad({"raet": 1}),
    "source": lambda: counting().source(values={"raet": 1}),
    "asimov": lambda: fg.asimov(counting(), {"raet": 1}),
    "yields": lambda: fg.yields(counting(), {"raet": 1}),
    "toys at": lambda: fg.toys(counting(), 2, values={"raet": 1}),
    "toys fixed": lambda: fg.toys(counting(), 2, fixed={"raet": 1}),
    "toys bounds": lambda: fg.toys(counting(), 2, bounds={"raet": (0, 1)}),
    "toys drawn from": lambda: fg.toys(counting(), 2, values={"raet": 1}, drawn_from=counting()),
    "poi": lambda: fg.upper_limit(counting(), "raet"),
    "scan": lambda: fg.scan(counting(), "raet", [0, 1]),
    "priors": lambda: fg.posterior(counting(), priors={"raet": lambda x: -x * x}),
    "search": lambda: fg.significance(counting(), "strength", search={"raet": (0, 1)}, toys=50),
    "minos": lambda: fg.fit(counting()).minos("raet"),
    "contour": lambda: fg.fit(counting()).contour("strength", "raet"),
    "covariance": lambda: fg.fit(counting()).covariance_of(["raet"]),
    "density": lambda: fg.pdf.Exponential(X, fg.Parameter("rate", 0)).pdf([0.0], {"raet": 1}),
    "sample": lambda: fg.pdf.Exponential(X, fg.Parameter("rate", 0)).sample(5, values={"raet": 1}),
    "prune": lambda: fg.Workspace(CHANNELS).prune(modifiers="raet"),
    "rename": lambda: fg.Workspace(CHANNELS).rename(modifiers={"raet": "other"}),
    "merge": lambda: fg.merge([fg.Workspace(CHANNELS)], poi="raet"),
}


@pytest.mark.parametrize("name", CALLS)
def test_other_arguments(name):
    with pytest.raises(fg.InputError, match="id you mean 'rate'"):
        CALLS[name]()


MISSPELT = {
    "added": lambda: fg.NLL(MODEL, EVENTS) + fg.GaussianConstraint(TYPO, 1, 0.1),
    "listed": lambda: fg.NLL(MODEL, EVENTS, constraints=[fg.GaussianConstraint(TYPO, 1, 0.1)]),
    "binned": lambda: fg.BinnedNLL(MODEL, np.histogram(EVENTS, 5, (-5, 5)), constraints=fg.GammaConstraint(TYPO, 1)),
    "first": lambda: sum([fg.LogNormalConstraint(TYPO, 1, 1.1), fg.NLL(MODEL, EVENTS)]),
    "expression": lambda: fg.NLL(MODEL, EVENTS) + fg.PoissonConstraint(100 * TYPO, 100),
    "correlated": lambda: fg.NLL(MODEL, EVENTS) + fg.GaussianConstraint([MEAN, TYPO], [0, 1], covariance=np.eye(2)),
    "counting": lambda: fg.PoissonConstraint(MEAN + SIGMA, 3) + fg.GaussianConstraint(TYPO, 1, 0.1),
    "pickled": lambda: pickle.loads(pickle.dumps(MISSPELT["listed"]())),
}


@pytest.mark.parametrize("name", MISSPELT)
def test_a_constraint_that_misses_its_parameter(name):
    loss = MISSPELT[name]()
    with pytest.warns(fg.FitgraphWarning, match=r"constraint on 'sgima' has no effect.*Did you mean 'sigma'") as caught:
        fg.fit(loss)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("name", ["hypotest", "upper_limit", "scan", "rank", "pulls"])
def test_analyses_warn_of_it_too(name):
    with pytest.warns(fg.FitgraphWarning, match="Did you mean 'rate'"):
        ANALYSES[name](counting() + known("raet"))


def masking_its_parameter():
    hidden = hf.Channel("hidden", [10], [hf.Sample("background", [10], [hf.NormFactor("rates")])])
    return fg.Workspace([*CHANNELS, hidden]).mask("hidden").nll() + known("rates", 1, 1)


def with_standalone_param():
    Path("card.txt").write_text(CARD.replace("kmax 1", "kmax *") + "xsecs param 0 1\n")
    return fg.load("card.txt").nll() + fg.GaussianConstraint(MEAN, 0, 1)


MEANT = {
    "constraints alone": lambda: fg.GaussianConstraint(SIGMA, 1, 1) + fg.GaussianConstraint(TYPO, 1, 1),
    "numbered": lambda: fg.NLL(fg.pdf.Gaussian(X, fg.Parameter("theta_1", 0), 1), EVENTS) + known("theta_2"),
    "unrelated": lambda: fg.NLL(MODEL, EVENTS) + known("luminosity"),
    "both constrained": lambda: fg.NLL(MODEL, EVENTS) + fg.GaussianConstraint([SIGMA, TYPO], [1, 1], [1, 1]),
    "step by step": lambda: MISSPELT["added"]() + fg.NLL(fg.pdf.Gaussian(X, MEAN, TYPO), EVENTS),
    "masked": masking_its_parameter,
    "standalone param": with_standalone_param,
}


@pytest.mark.parametrize("name", MEANT)
def test_a_parameter_of_a_constraint_alone_may_be_meant(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fg.fit(MEANT[name]()).valid


def test_a_loss_is_searched_once(monkeypatch):
    loss = fg.NLL(MODEL, EVENTS) + fg.GaussianConstraint(SIGMA, 1, 0.1)
    fg.fit(loss)
    monkeypatch.setattr(losses, "misspelt_constraints", None)
    assert fg.fit(loss).valid


@pytest.mark.parametrize(
    ("options", "meant"),
    [
        ({"settings": [hf.Setting("raet", fixed=True)]}, "Did you mean 'rate'"),
        ({"settings": [hf.Setting("k", fixed=True)]}, "The modifiers are: strength, rate"),
        ({"measurements": [hf.Measurement("own", settings=[hf.Setting("raet", fixed=True)])]}, "Did you mean 'rate'"),
        ({"poi": "strenght"}, "Did you mean 'strength'"),
    ],
)
def test_a_workspace_built_in_python(options, meant):
    with pytest.warns(fg.FitgraphWarning, match=meant):
        fg.Workspace(CHANNELS, **options)


def test_a_workspace_may_wait_for_its_signal():
    fg.Workspace([hf.Channel("search", [15], [BACKGROUND])], poi="mu", settings=[hf.Setting("mu", bounds=(0, 5))])


def test_a_file_may_have_settings_for_parameters_that_it_lacks(tmp_path):
    fg.save(fg.Workspace(CHANNELS, poi="strength"), path := tmp_path / "workspace.json")
    document = json.loads(path.read_text())
    document["measurements"][0]["config"]["parameters"].append({"name": "rates", "fixed": True})
    assert fg.fit(fg.load(document).nll()).valid


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("card.txt").write_text(CARD)
    fg.save(fg.Workspace(CHANNELS, poi="strength"), "w.json")
    np.savetxt("events.csv", EVENTS, header="x", comments="")
    return lambda line: CliRunner().invoke(app, shlex.split(line))


FLAGS = {
    "rate": [
        *(f"{command} w.json --fix raet=1" for command in ["fit", "cls", "limit", "gof", "scan", "rank", "toys"]),
        *(f"{command} w.json --poi raet" for command in ["fit", "cls", "limit", "scan", "rank", "report"]),
        "fit w.json --start raet=1",
        "fit w.json --bounds raet=0:1",
        "fit w.json --minos raet",
        "fit w.json --blind asimov --blind-at raet=1",
        "scan w.json --over raet=0:1",
        "toys w.json --at raet=1",
        "significance w.json --search raet=0:1",
        "posterior w.json --prior raet=norm",
        "prune w.json -m raet",
        "rename w.json -m raet other",
        "merge w.json --poi raet -o out.json",
        "merge w.json --rename raet=other -o out.json",
    ],
    "a:rate": ["merge a=w.json --rename a:raet=other -o out.json"],
    "sigma": ["fit events.csv --model gaussian --fix sgima=1", "fit events.csv --model gaussian --minos sgima"],
    "search": ["fit w.json --mask serach", "fit card.txt --mask serach", "prune w.json -c serach"],
    "signal": ["fit card.txt --strength singal"],
    "theory": ["fit card.txt --freeze theroy", "combine card.txt --freezeNuisanceGroups theroy"],
    "xsec": [
        "combine card.txt --setParameters xsce=1",
        "combine card.txt --setParameterRanges xsce=0,1",
        "combine card.txt --freezeParameters xsce",
        "combine card.txt --floatParameters xsce",
        "combine card.txt --redefineSignalPOIs xsce",
        "combine card.txt -M MultiDimFit -P xsce",
        "combine card.txt -M MultiDimFit --algo fixed --fixedPointPOIs xsce=1",
    ],
    "mask_search": [
        "combine card.txt --setParameters mask_serach=1",
        "combine card.txt --setParameters maks_search=1",
        "combine card.txt --freezeParameters mask_serach",
    ],
    "r": ["combine card.txt -M HybridNew --LHCmode LHC-limits --singlePoint rr=1"],
}


@pytest.mark.parametrize(("line", "meant"), [(line, meant) for meant, lines in FLAGS.items() for line in lines])
def test_flags(run, line, meant):
    found = run(line)
    assert found.exit_code == 2 and f"id you mean '{meant}'?" in found.stderr, found.stderr


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("convert w.json out.json --poi strenght", "strength"),
        ("combine card.txt -M ChannelCompatibilityCheck -g serach", "search"),
    ],
)
def test_flags_that_may_match_nothing(run, line, meant):
    found = run(line)
    assert found.exit_code == 0 and f"Did you mean '{meant}'?" in found.stderr, found.stderr


def test_styles(run, monkeypatch):
    assert "Did you mean 'ggplot'?" in run("fit w.json --plot fit.svg --style gplot").stderr
    assert "Did you mean 'ATLAS'?" in run("fit w.json --plot fit.svg --style ATLSA").stderr
    assert "Add --plot FILE" in run("fit w.json --style ggplot").stderr
    assert run("fit w.json --plot fit.svg --style missing.mplstyle").exit_code == 2
    monkeypatch.setitem(sys.modules, "mplhep", None)
    assert "pip install mplhep" in run("fit w.json --plot fit.svg --style ATLAS").stderr


@pytest.mark.parametrize("command", ["fit", "limit", "scan", "rank", "toys -n 20", "gof --toys 20"])
def test_a_style_and_labels_reach_the_plot(run, command):
    Path("own.mplstyle").write_text("svg.fonttype: none\naxes.facecolor: abcdef\n")
    found = run(f"{command} w.json --plot p.svg --style own.mplstyle --experiment 'CMS Private' --luminosity '9 pb'")
    assert found.exit_code == 0, found.exception
    assert all(each in Path("p.svg").read_text() for each in ["#abcdef", "CMS", "Private", "9 pb"])


def test_an_experiments_style(run):
    assert run("fit w.json --plot fit.png --style cms").exit_code == 0


def test_a_result_and_a_limit_say_what_was_meant():
    samples = [fg.histfactory.Sample(name, [9], [fg.histfactory.NormFactor(f"mu_{name}")]) for name in ("SIG", "W")]
    nll = fg.Workspace([fg.histfactory.Channel("a", [18], samples)], poi="mu_SIG").nll()
    with pytest.raises(fg.InputError, match="parameter of interest is 'mu_SIG'"):
        fg.upper_limit(nll, "mu")
    with pytest.raises(KeyError, match="Did you mean 'mu_SIG'"):
        fg.fit(nll, fixed=["mu_W"]).values["mu_sig"]
