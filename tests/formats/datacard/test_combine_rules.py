"""Corners of Combine's own parser: what it skips, what its names and patterns mean, and where it looks for shapes."""

import pytest
from card_files import HISTOGRAMS, TEMPLATES, write_card, write_histograms

import fitgraph as fg

CARD = """\
imax 2
bin e+jets ejets
observation 31 44
bin e+jets e+jets e+jets ejets
process ttH tt W+jets tt
process 0 1 2 1
rate 3 20 7 40
pdf lnN 1.04 1.06 - 1.06
btag lnN - - 1.2 1.1
"""


@pytest.fixture
def load(tmp_path):
    return lambda text, **options: fg.load(write_card(tmp_path, text), **options)


def effects(card):
    """By parameter and column, the factor when the parameter is 1 above its start."""
    nll, found = card.nll(), {}
    for each in nll.parameters:
        for channel, moved in fg.yields(nll, {each.name: each.start + 1}).items():
            for process, sample in moved.samples.items():
                if (factor := round(sample.sum / fg.yields(nll)[channel].samples[process].sum, 9)) != 1:
                    found[each.name, channel, process] = factor
    return found


def frozen(card):
    return {each.name for each in card.nll().parameters if each.fixed}


@pytest.mark.parametrize(
    "lines", ["pdf{} lnN - - 1.3 -", "k{} rateParam * tt 1\nk param 1 0.1", "k rateParam * tt 1\nk{} param 1 0.1"]
)
def test_nofloat_is_no_part_of_a_name(load, lines):
    marked, plain = (load(CARD + lines.format(mark)).nll() for mark in ("[nofloat]", ""))
    point = dict.fromkeys(plain.names, 0.7)
    assert marked.names == plain.names and marked(point) == plain(point)


def test_names_that_begin_with_a_digit(load):
    text = CARD + "18lumi lnN 1.02 - - -\ntheta18lumi lnN - 1.03 - -\nyear group = theta18lumi\n"
    card = load(text + "nuisance edit freeze theta.*")
    assert card.groups["year"] == ("18lumi",) and frozen(card) == {"18lumi"}
    assert effects(load(text))["18lumi", "e+jets", "tt"] == 1.03


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("btag_sf rateParam * tt 1\nnuisance edit freeze b.*", {"btag_sf"}),
        ("btag_x extArg 2\nk rateParam * tt @0 btag_x\nnuisance edit freeze b.*", {"btag_x"}),
        ("btag_sf rateParam * tt 1\nnuisance edit freeze btag", {"btag"}),
        ("nuisance edit freeze b.*\nbtag_sf rateParam * tt 1", {"btag"}),
        ("btag flatParam\nnuisance edit freeze (btag|pdf)", {"btag"}),
        ("pdf2 lnN 1.1 - - -\nnuisance edit freeze (pdf|pdf2)", {"pdf", "pdf2"}),
    ],
)
def test_freeze_prefers_free_parameters(load, lines, expected):
    assert frozen(load(CARD + lines)) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("imax 2\n", "imax 2\nlepton plus jets, 2018\n", "line 2: The line is skipped"),
        ("imax 2\n", "imax 2\nRate of fakes neglected\n", "line 2: The line is skipped"),
        ("rate 3", "jer lnN 1.1 - - -\nrate 3", "put nuisances after the rates"),
        ("pdf lnN", "Nuisances:\npdf lnN", "line 8: The single word 'Nuisances:'"),
        *(
            ("1.2 1.1\n", f"1.2 1.1\nnuisance edit {edit}\n", "line 10: The edit changes nothing")
            for edit in (
                "add zz * new lnN 1.1",
                "add tt mujets new lnN 1.1",
                "drop ttH * btag",
                "drop * * absent",
                "rename ttH e+jets btag new",
                "merge ttH * pdf btag",
                "split ttH * btag one two 1.1 1.2",
                "changepdf absent lnU",
            )
        ),
        ("1.2 1.1\n", "1.2 1.1\nk rateParam ejets ttH 1\n", "'k' scales nothing"),
        ("1.2 1.1\n", "1.2 1.1\nmu* autoMCStats 0\n", "No channel matches"),
    ],
)
def test_lines_without_effect_warn(load, old, new, message):
    with pytest.warns(fg.FitgraphWarning, match=message):
        card = load(CARD.replace(old, new))
    assert effects(card) == effects(load(CARD))


def test_a_rate_parameter_for_a_channel_without_the_process(load):
    spelt_out = load(CARD + "k rateParam ejets W+jets 1 [0,4]\nk rateParam e+jets W+jets 1 [0,4]")
    assert effects(spelt_out) == effects(load(CARD)) | {("k", "e+jets", "W+jets"): 2}


@pytest.mark.parametrize("channel", ["e+jets", "e+j.*", r"e\+j.*"])
def test_a_plus_in_a_channel_is_no_repeat(load, channel):
    found = effects(load(CARD + f"nuisance edit drop tt {channel} pdf"))
    assert ("pdf", "e+jets", "tt") not in found and found["pdf", "ejets", "tt"] == 1.06


def test_the_first_alternative_decides(load):
    with pytest.warns(fg.FitgraphWarning, match="misses 'ttH'"):
        assert ("pdf", "e+jets", "ttH") in effects(load(CARD + "nuisance edit drop tt|ttH * pdf"))
    assert "pdf" not in load(CARD + "nuisance edit drop ttH|tt * pdf").nll().names


def test_renaming_replaces_the_new_names_entries(load):
    with pytest.warns(fg.FitgraphWarning, match="'btag' loses the effect"):
        found = effects(load(CARD + "nuisance edit rename * e+jets pdf btag"))
    expected = {("e+jets", "ttH"): 1.04, ("e+jets", "tt"): 1.06, ("ejets", "tt"): 1.1}
    assert {key[1:]: factor for key, factor in found.items() if key[0] == "btag"} == expected


@pytest.mark.parametrize("name", ["kt*kt", "kt^2", "1-f", "pow(kt,2)", "mu[1,0,5]", "0.5"])
def test_a_formula_is_no_strength(load, name):
    with pytest.raises(fg.InputError, match="reads as a formula"):
        load(CARD, strengths={name: "ttH"})


def test_strengths_keep_the_signs_of_their_processes(load):
    assert {"r_W+jets", "r_tt*"} <= set(load(CARD, strengths=["W+jets", "tt*"]).nll().names)


@pytest.mark.parametrize("kind", ["shape", "shape?"])
def test_a_file_for_each_variation(tmp_path, kind):
    expected = fg.load(write_card(tmp_path, TEMPLATES, HISTOGRAMS)).nll()
    for side in "jesUp", "jesDown":
        (tmp_path / side).mkdir()
        write_histograms(tmp_path / side / "shapes.root", {"a_bkg": HISTOGRAMS[f"a_bkg_{side}"]})
    text = TEMPLATES.replace("_$SYSTEMATIC", "").replace("jes shape", f"jes {kind}")
    found = fg.load(write_card(tmp_path, text.replace("shapes.root", "./$SYSTEMATIC/shapes.root"))).nll()
    assert found({"r": 1, "jes": 0.8}) == expected({"r": 1, "jes": 0.8})
    with pytest.warns(fg.FitgraphWarning, match="every Up and Down is one histogram"):
        fg.load(write_card(tmp_path, text))
