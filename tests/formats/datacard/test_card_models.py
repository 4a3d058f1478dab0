"""What a loaded card does: single rules, options, edits and inference."""

import json
import pickle

import numpy as np
import pytest
from card_files import COUNTING, HISTOGRAMS, TEMPLATES, write_card
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph.cli.app import app


@pytest.fixture
def load(tmp_path):
    return lambda text, histograms=None, **options: fg.load(write_card(tmp_path, text, histograms), **options)


def factor(card, channel, process, **values):
    nll = card.nll()
    return fg.yields(nll, values)[channel].samples[process].sum / fg.yields(nll)[channel].samples[process].sum


def test_asymmetric_lnn_is_smoothed_over_half_a_sigma(load):
    assert factor(load(COUNTING), "a", "bkg", xsec=0.25) == pytest.approx(1.066707, abs=5e-7)


@pytest.mark.parametrize(
    ("edit", "process", "values", "expected"),
    [
        ("add bkg b new lnN 1.2", "bkg", {"new": 1}, 1.2),
        ("add bkg b xsec lnN 1.2 overwrite", "bkg", {"xsec": 1}, 1.2),
        ("add bkg b xsec lnN 1.05 addq", "bkg", {"xsec": -1}, 1.05 ** -(2**0.5)),
        ("drop b.* b xsec", "bkg", {"xsec": 1}, 1),
        ("drop * * absent ifexists", "bkg", {"xsec": 1}, 1.05),
        ("rename * b xsec new", "bkg", {"new": 1, "xsec": 2}, 1.05),
        ("rename xsec new", "bkg", {"new": 1}, 1.05),
        ("merge sig b xsec lumi", "sig", {"xsec": 1, "lumi": 2}, 1.1),
        ("split bkg b xsec one two 1.03 1.04", "bkg", {"one": 1, "two": 2, "xsec": 1}, 1.03 * 1.04**2),
    ],
)
def test_edits(load, edit, process, values, expected):
    assert factor(load(f"{COUNTING}nuisance edit {edit}"), "b", process, **values) == pytest.approx(expected)


def test_freezing_and_changing_the_constraint(load):
    card = load(COUNTING + "nuisance edit freeze n.*\nnuisance edit changepdf lumi lnU\n")
    parameters = {each.name: each for each in card.nll().parameters}
    assert parameters["norm"].fixed and (parameters["lumi"].lower, parameters["lumi"].upper) == (-1, 1)
    card = load(COUNTING, freeze="theory")
    assert card.groups == {"theory": ("xsec", "lumi")}
    assert {each.name for each in card.nll().parameters if each.fixed} == {"xsec", "lumi"}


def test_masks_and_strengths(load):
    masked = load(COUNTING, mask="b")
    assert [channel.name for channel in masked.channels] == ["a"] and "norm" not in masked.nll().names
    card = load(COUNTING, strengths={"mu": "b/s*"})
    assert card.poi == "mu" and load(COUNTING, poi="norm").poi == "norm"
    assert [factor(card, name, "sig", mu=2, r=3) for name in "ab"] == pytest.approx([3, 2])


def test_formulas_of_constants_the_mass_and_other_formulas(load):
    more = "c extArg 3 [const]\nf rateParam b sig @0*@1/125 c,MH\ng rateParam a sig 2*f f\nh rateParam a sig (0.5) c"
    nll = load(COUNTING + more, mass=250).nll()
    assert [fg.yields(nll)[name].samples["sig"].sum for name in "ab"] == pytest.approx([24, 6])


def test_a_shape_and_a_lnn_of_one_name_share_one_constraint(load):
    card = load(TEMPLATES + "jes lnN - 1.1\njes param 0 1\n", HISTOGRAMS)
    assert card.nll().names == ("r", "jes")
    assert factor(card, "a", "bkg", jes=1) == pytest.approx(1.1 * 30 / 27)


def test_a_gmn_with_an_empty_sideband(load):
    nll = load(COUNTING.replace("rate 4 8", "rate 4 0").replace("gmN 4", "gmN 0")).nll()
    assert fg.yields(nll, {"side": 3})["a"].samples["bkg"].sum == pytest.approx(6)
    assert fg.fit(nll).valid


def test_an_empty_bin_pulls_its_total_down_to_zero_only(load):
    histograms = {"a_data_obs": [30, 0], "a_sig": ([5, 0], [0, 0]), "a_bkg": ([19, 8], [1, 4])}
    nll = load(TEMPLATES.replace("jes shape - 1", "* autoMCStats 0"), histograms).nll()
    result = fg.fit(nll)
    assert result.valid and result.values["prop_bina_bin1"] == pytest.approx(-2, abs=2e-3)
    assert fg.hypotest(nll, "r", 3).valid


def test_a_minimum_where_a_template_is_cut_off(load):
    histograms = {"a_data_obs": [30, 0], "a_sig": [5, 0], "a_bkg": [25, 2], "a_bkg_jesUp": [21, 6]}
    result = fg.fit(load(TEMPLATES, histograms | {"a_bkg_jesDown": [29, -2]}).nll())
    assert result.valid and result.values["jes"] == pytest.approx(-0.5, abs=1e-3)


def test_asimov_data_and_toys_with_an_asymmetric_constraint(load):
    nll = load(COUNTING.replace("kmax 3", "kmax 4") + "norm param 1 -0.1/+0.2\n").nll()
    truth = {"r": 2, "norm": 1.1, "side": 3, "xsec": 0.3, "lumi": 0}
    assert fg.fit(fg.asimov(nll, truth)).values == pytest.approx(truth, abs=1e-4)
    draw, generator = nll._toys(truth), np.random.default_rng(0)
    measured = np.array([draw(generator)[nll._observations[1].data][-1] for _ in range(2000)]) - 1.1
    assert np.mean(measured > 0) == pytest.approx(1 / 3, abs=0.04)
    assert np.sqrt(np.mean(measured[measured < 0] ** 2)) == pytest.approx(0.2, rel=0.1)
    assert pickle.loads(pickle.dumps(nll))(truth) == nll(truth)
    assert fg.goodness_of_fit(nll).ndof == 1 and set(fg.pulls(nll)) == {"norm", "side", "xsec", "lumi"}


def test_what_would_lose_the_rules_is_refused(load, tmp_path):
    card = load(COUNTING)
    other = fg.Workspace([fg.histfactory.Channel("c", [1], [fg.histfactory.Sample("s", [1])])])
    for format in "pyhf", "hs3":
        with pytest.raises(fg.InputError, match="Use the format 'fitgraph'"):
            fg.save(card, tmp_path / "w.json", format)
    with pytest.raises(fg.InputError, match="lacks its datacard's parameters"):
        fg.Workspace(card.channels).nll()
    with pytest.raises(fg.InputError, match="interpolations differ"):
        other.combine(card)


@pytest.mark.parametrize(
    "command",
    [
        "fit --plot fit.svg --minos mu",
        "cls",
        "limit",
        "significance",
        "scan --points 5",
        "rank",
        "toys -n 20 --seed 1",
        "inspect",
        "report -o page.html",
        "draw",
    ],
)
def test_commands(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    text = TEMPLATES.replace("shapes.root", "$F.root").replace("bin a\n", "shapes sig a $F.root sig$MASS\nbin a\n")
    write_card(tmp_path, text + "* autoMCStats 0\n", HISTOGRAMS | {"sig125": [1, 4]})
    options = "card.txt --mass 125 --keyword F=shapes --strength mu=sig --freeze autoMCStats"
    outcome = CliRunner().invoke(app, f"{command} {options}".split(), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    if command.startswith("fit"):
        assert json.loads(outcome.stdout)["fixed"] == ["prop_bina_bin0", "prop_bina_bin1"]


def test_options_are_refused_where_they_do_nothing(tmp_path):
    (tmp_path / "w.json").write_text("{}")
    card = write_card(tmp_path, COUNTING)
    for arguments in [tmp_path / "w.json", "--freeze", "a"], [card, "--measurement", "m"], [card, "--mask", "c"]:
        outcome = CliRunner().invoke(app, ["fit", *map(str, arguments)])
        assert outcome.exit_code == 2 and ("datacard" in outcome.output or "no channel named" in outcome.output)
    with pytest.raises(fg.InputError, match="A datacard takes mass"):
        fg.load(tmp_path / "w.json", mass=125)
