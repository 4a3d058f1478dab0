"""Untidy cards read as clean ones do, and faulty ones are refused with their line."""

import math

import pytest
from card_files import COUNTING, HISTOGRAMS, TEMPLATES, write_card, write_histograms

import fitgraph as fg


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("cards")
    odd = {"a_bkg_longUp": [1, 2, 3], "a_bkg_longDown": [1, 2], "a_bkg_noneUp": [0, 0], "a_bkg_noneDown": [1, 2]}
    odd |= {"a_bkg_logUp": [19, 9], "a_bkg_logDown": [17, 9], "a_bkg_halfUp": [19, 9], "a_nan": [1, float("nan")]}
    write_histograms(path / "shapes.root", HISTOGRAMS | odd)
    return path


@pytest.mark.parametrize(
    "text",
    [
        COUNTING.replace(" ", "\t"),
        COUNTING.replace("\n", "\r\n"),
        COUNTING.replace("\n", "\r"),
        COUNTING.replace("\n", "  # 5 € lnN\n\n  "),
        COUNTING.replace("imax 2", "imax 2 number of channels").replace("1.1 -\n", "1.1 -  10% on the signal\n"),
        COUNTING.replace("[0,5]", "[0, 5] from the control region").replace("1 28", "1 28 events"),
        COUNTING.replace("process sig bkg sig bkg\nprocess 0 1 0 1", "process 0 1 0 1\nprocess sig bkg sig bkg"),
        COUNTING.replace("bin a b\nobservation 12 30", "bin b a\nObservation 30.0 1.2e1"),
        COUNTING.replace("bin a b\n", "").replace("1.1 - 1.1 -", "1.1 0 1.1 1.0"),
        "Combination of a.txt b.txt\nshapes * * FAKE\n" + COUNTING,
        COUNTING.encode("utf-8-sig"),
        COUNTING.encode("utf-16"),
        ("# µ\n" + COUNTING).encode("latin-1"),
    ],
    ids=range(13),
)
def test_untidy_cards(folder, text):
    clean, untidy = (fg.load(write_card(folder, each)).nll() for each in (COUNTING, text))
    point = {"r": 1.3, "lumi": 0.4, "xsec": -0.3, "side": 3, "norm": 1.2}
    assert untidy.names == clean.names and untidy(point) == pytest.approx(clean(point), rel=1e-14)


def refused(folder, text, line, message):
    with pytest.raises(fg.InputError) as caught:
        fg.load(write_card(folder, text))
    assert f"card.txt', line {line}: " in str(caught.value) and message in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("imax 2", "imax 3", 1, "number of channels is 2"),
        ("jmax 1", "jmax 2", 2, "jmax is 2"),
        ("kmax 3", "kmax 2", 3, "number of nuisances is 3"),
        ("kmax 3", "imax 2", 3, "too many"),
        ("12 30", "12", 6, "1 observations for 2 channels"),
        ("12 30", "12 -3", 6, "negative"),
        ("12 30", "12 -1", 6, "needs an observation"),
        ("bin a b\n", "bin a c\n", 8, "'b' is not among"),
        ("sig bkg sig bkg", "sig bkg sig", 9, "3 processes for the 4 bins"),
        ("sig bkg sig bkg", "sig sig sig bkg", 9, "two columns"),
        ("0 1 0 1", "0 1 1 1", 10, "a signal in one channel"),
        ("1 28", "1 28 3", 11, "5 rates for 4 columns"),
        ("1 28", "1 nan", 11, "not 'nan'"),
        ("1 28", "1 -1", 11, "sum of a histogram"),
        ("1 28", "0 0", 11, "Every rate"),
        ("1.1 - 1.1 -", "1.1 - 1.1", 13, "3 entries for 4 columns"),
        ("1.1 - 1.1 -", "1.1 - 1.1 - -", 13, "5 entries for 4 columns"),
        ("1.1 - 1.1 -", "1.1 - 1,1 -", 13, "and then '1,1'"),
        ("0.8/1.3", "0/1.3", 14, "must be positive"),
        ("gmN 4", "gmN 9", 15, "not 9 × 2"),
        ("gmN 4", "gmN 4.5", 15, "whole number"),
        ("[0,5]", "[2,5]", 16, "outside its bounds"),
        ("[0,5]", "[5,0]", 16, "backwards"),
        ("[0,5]", "0 5", 16, "Write a range"),
    ],
)
def test_faults_in_a_line(folder, old, new, line, message):
    refused(folder, COUNTING.replace(old, new), line, message)


@pytest.mark.parametrize(
    ("added", "message"),
    [
        *((f"x {kind} 1 1 1 1", "is not supported") for kind in ("dFD", "shapeL")),
        ("x shape 1 - - -", "No 'shapes' line says"),
        ("x shape 0.9/1.1 - - -", "asymmetric"),
        ("x gmN 4 - 2 - -", "a second gmN"),
        ("lumi lnU 2 - - -", "another constraint"),
        ("r param 1 1", "signal strength"),
        ("x param 1", "Expected"),
        ("x param 1 0.1/0.2", "-0.1/+0.2"),
        ("x rateParam c bkg 1", "No column"),
        ("norm rateParam * bkg 1 [0,5]", "already scales"),
        ("x rateParam a bkg @0 y", "no parameter named 'y'"),
        ("x rateParam a bkg @1 norm", "'@1'"),
        ("x rateParam a bkg @0 x", "circle"),
        ("x rateParam a bkg 1/@0 lumi", "is inf at the start"),
        ("x rateParam a bkg __import__('os') norm", "formula"),
        ("x rateParam a bkg w.root:w", "no file"),
        ("x extArg w.root:w", "no file"),
        ("g group = lumy", "Did you mean 'lumi'"),
        ("theory group = side", "Use +="),
        ("c autoMCStats 0", "no channel named 'c'"),
        ("* autoMCStats 0 0 3", "the mode 1 or 2"),
        ("nuisance edit flip * * lumi", "is not supported"),
        ("nuisance edit drop * a lumy", "matches nothing"),
        ("nuisance edit rename * * lumy x", "matches nothing"),
        ("nuisance edit rename zz * lumi x", "matches nothing"),
        ("nuisance edit freeze lumy", "matches nothing"),
        ("nuisance edit drop * *", "Expected"),
        ("nuisance edit freeze (a+)+b", "too many repeats"),
        ("nuisance edit freeze *lumi", "not a regular expression"),
        ("nuisance edit add sig a lumi lnN 1.2", "already affects"),
        ("nuisance edit add sig a lumi lnN 0.9 addq", "opposite ways"),
        ("nuisance edit changepdf side lnN", "cannot change"),
    ],
)
def test_faulty_directives(folder, added, message):
    refused(folder, COUNTING.replace("kmax 3", "kmax *") + added, 18, message)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("shapes.root", "absent.root", 2, "no file 'absent.root'"),
        ("shapes.root", "card.txt", 2, "as a ROOT file"),
        ("root $CHANNEL_$PROCESS", "root w:$PROCESS", 2, "no RooWorkspace 'w'"),
        ("root $CHANNEL_$PROCESS", "root $PROCESS$MASS", 2, "needs a mass"),
        ("root $CHANNEL_$PROCESS", "root $ERA", 2, "$ERA has no value"),
        ("shapes * *", "shapes bkg *", 8, "No 'shapes' line covers"),
        ("sig bkg", "zh bkg", 2, "no histogram 'a_zh'"),
        ("sig bkg", "nan bkg", 2, "not finite"),
        ("observation 30", "observation 31", 4, "histogram holds 30"),
        ("-1 27", "-1 28", 8, "histogram holds 27"),
        ("jes shape", "jer shape", 9, "no histogram 'a_bkg_jerDown'"),
        ("jes shape", "half shape?", 9, "no histogram 'a_bkg_halfDown'"),
        ("jes shape", "long shape", 9, "3 in its longUp"),
        ("jes shape", "none shape", 9, "cannot be interpolated"),
        ("- 1\n", "- 1\nlog shapeN - 1\n", 10, "Both shape and shapeN"),
    ],
)
def test_faulty_shapes(folder, old, new, line, message):
    refused(folder, TEMPLATES.replace(old, new), line, message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COUNTING.replace("1.1 -\n", "1.1 - 10 percent\n"), "line 13: '10' is past the last column"),
        (COUNTING + "x flatParam", "line 18: The flatParam 'x'"),
        (COUNTING + "norm rateParam a bkg 2", "line 18: 'norm' keeps the start"),
    ],
    ids=range(3),
)
def test_doubtful_lines_warn(folder, text, message):
    with pytest.warns(fg.FitgraphWarning, match=message):
        fg.load(write_card(folder, text))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nuisance edit freeze .*.*.*x", "too many ways to match a name of 500 characters"),
        ("nuisance edit freeze " + f"({'n|' * 300}n)" * 3 + "x", "too many ways"),
        ("x rateParam * " + "[" * 50_000 + " 1", "No column"),
    ],
    ids=range(3),
)
def test_patterns_that_would_take_too_long(folder, line, message):
    refused(folder, COUNTING.replace("lumi", "n" * 500) + line, 18, message)


def test_a_log_normal_becomes_a_truncated_gaussian_of_its_logarithm(folder):
    head = "imax 1\njmax 1\nkmax *\nbin a\nobservation 9\nbin a a\nprocess s b\nprocess 0 1\nrate 2 10\n"
    nll = fg.load(write_card(folder, head + "x lnN - 1.2\nnuisance edit changepdf x trG\n")).nll()
    assert fg.yields(nll, {"x": 1.5})["a"].samples["b"].sum == pytest.approx(10 * (1 + 1.5 * math.log(1.2)))


def test_a_path_takes_cmssw_base_from_the_environment(folder, monkeypatch):
    card = write_card(folder, TEMPLATES.replace("shapes.root", "$CMSSW_BASE/shapes.root"))
    monkeypatch.delenv("CMSSW_BASE", raising=False)
    with pytest.raises(fg.InputError, match="CMSSW_BASE has no value"):
        fg.load(card)
    monkeypatch.setenv("CMSSW_BASE", str(folder))
    assert fg.load(card).nll()({}) == fg.load(write_card(folder, TEMPLATES)).nll()({})
