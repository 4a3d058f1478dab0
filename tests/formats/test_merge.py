"""Merging, editing, masking and saving workspaces of every format."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from card_files import COUNTING, HISTOGRAMS, TEMPLATES, write_card, write_histograms
from scipy import stats
from typer.testing import CliRunner

import fitgraph as fg
from fitgraph import histfactory as hf
from fitgraph.cli.app import app

HEAD = "bin {0}\nobservation {1}\nbin {0} {0}\nprocess sig bkg\nprocess 0 1\nrate {2} {3}\n"
FIRST = HEAD.format("SR", 12, 4, 8) + "lumi lnN 1.1 1.02\njes lnN - 0.8/1.3\nall group = lumi jes\n"
SECOND = HEAD.format("SR", 30, 1, 28) + "lumi lnN 1.2 -\nside gmN 14 - 2\nall group = side\n"
BOTH = """bin a_SR b_SR
observation 12 30
bin a_SR a_SR b_SR b_SR
process sig bkg sig bkg
process 0 1 0 1
rate 4 8 1 28
lumi lnN 1.1 1.02 1.2 -
jes lnN - 0.8/1.3 - -
side gmN 14 - - - 2
"""
RICH = (
    TEMPLATES
    + """lumi lnN 1.1 1.05
k extArg 1.1 [0,3]
k param 1.1 -0.1/+0.2
scale rateParam a bkg @0*@0 k
a autoMCStats 50
"""
)
EVENTS = np.random.default_rng(1).normal(0.2, 1, 40).clip(-4, 4)


@pytest.fixture
def card(tmp_path):
    write_histograms(tmp_path / "shapes.root", HISTOGRAMS)
    return lambda text, **options: fg.load(write_card(tmp_path, text), **options)


def spec(channel="SR", poi="r"):
    shape = {"name": "jes", "type": "histosys", "data": {"lo_data": [19.0, 9.5], "hi_data": [22.0, 11.0]}}
    norm = {"name": "xs", "type": "normsys", "data": {"lo": 0.85, "hi": 1.1}}
    stat = {"name": f"stat_{channel}", "type": "staterror", "data": [1.0, 1.5]}
    samples = [
        {"name": "sig", "data": [2.0, 5.0], "modifiers": [{"name": poi, "type": "normfactor", "data": None}]},
        {"name": "bkg", "data": [20.0, 10.0], "modifiers": [shape, norm, stat]},
    ]
    return {
        "channels": [{"name": channel, "samples": samples}],
        "observations": [{"name": channel, "data": [24.0, 16.0]}],
        "measurements": [{"name": "m", "config": {"poi": poi, "parameters": []}}],
        "version": "1.0.0",
    }


def peak(constraint="jes_constraint", sigma=1.0):
    """An HS3 file: unbinned events about `jes`, which is constrained."""
    distributions = [
        {"name": "peak", "type": "gaussian_dist", "x": "x", "mean": "jes", "sigma": "width"},
        {"name": constraint, "type": "gaussian_dist", "x": "jes", "mean": 0.0, "sigma": sigma},
    ]
    axis = {"name": "x", "min": -30.0, "max": 30.0}
    ranges = [axis, {"name": "jes", "min": -3.0, "max": 3.0}, {"name": "width", "min": 0.5, "max": 2.0}]
    starts = [{"name": "jes", "value": 0.0}, {"name": "width", "value": 1.0}]
    return {
        "metadata": {"hs3_version": "0.2"},
        "distributions": distributions,
        "data": [{"name": "events", "type": "unbinned", "axes": [axis], "entries": EVENTS[:, None].tolist()}],
        "likelihoods": [
            {"name": "l", "distributions": ["peak"], "data": ["events"], "aux_distributions": [constraint]}
        ],
        "domains": [{"name": "default_domain", "type": "product_domain", "axes": ranges}],
        "parameter_points": [{"name": "default_values", "parameters": starts}],
    }


def points(loss, count=3):
    generator = np.random.default_rng(0)
    for _ in range(count):
        yield {p.name: float(np.clip(p.start + 0.1 * generator.normal(), p.lower, p.upper)) for p in loss.parameters}


def at(loss, values):
    return loss({name: values[name] for name in loss.names})


def assert_same(found, expected):
    assert sorted(found.names) == sorted(expected.names)
    for values in points(expected):
        assert found(values) == pytest.approx(expected(values), rel=1e-11)


def reopened(workspace, folder):
    fg.save(workspace, folder / "saved.json")
    again = fg.load(folder / "saved.json")
    assert sorted(map(repr, again.nll().parameters)) == sorted(map(repr, workspace.nll().parameters))
    assert (again.poi, again.groups, again.interpolation) == (workspace.poi, workspace.groups, workspace.interpolation)
    assert_same(again.nll(), workspace.nll())
    return again


def test_cards_merge_into_the_card_written_by_hand(card, tmp_path):
    merged = fg.merge({"a": card(FIRST), "b": card(SECOND)})
    assert type(merged) is fg.Workspace and [each.name for each in merged.channels] == ["a_SR", "b_SR"]
    assert merged.poi == "r" and merged.groups == {"all": ("lumi", "jes", "side")}
    assert_same(reopened(merged, tmp_path).nll(), card(BOTH).nll())


def test_the_regions_of_combines_tutorial(tmp_path):
    folder = Path(os.environ.get("FITGRAPH_TEST_DATA", "../shared/data")).resolve()
    folder /= "combine/repository/data/tutorials/longexercise"
    if not folder.exists() and os.environ.get("CI") != "true":
        pytest.skip("needs the public data")
    paths = [folder / f"datacard_part3_{region}.txt" for region in ("nocrs", "ttbar_cr", "DY_cr")]
    # The three tables side by side, with a dash where a region lacks a line.
    tables = [[line.split() for line in path.read_text().splitlines() if line.strip("- ")][3:] for path in paths]
    shapes = [[*row[:3], str(folder / row[3]), *row[4:]] for rows in tables for row in rows if row[0] == "shapes"]
    tables = [[row for row in rows if row[0] not in ("shapes", "*")] for rows in tables]
    head = [[tables[0][n][0], *(word for rows in tables for word in rows[n][1:])] for n in range(6)]
    head[4][1:] = [
        str(sorted(set(head[3][1:])).index(name) + 1) if name != "bbHtautau" else "0" for name in head[3][1:]
    ]
    lines = [{tuple(row[:2]): row[2:] for row in rows[6:]} for rows in tables]
    body = [
        [
            *key,
            *(word for own, rows in zip(lines, tables, strict=True) for word in own.get(key, "-" * len(rows[2][1:]))),
        ]
        for key in {key: None for own in lines for key in own}
    ]
    text = "\n".join(map(" ".join, [["imax", "3"], *shapes, *head, *body, ["*", "autoMCStats", "0"]]))
    by_hand = fg.load(write_card(tmp_path, text), mass=200).nll()
    merged = reopened(fg.merge(paths, mass=200), tmp_path).nll()
    assert_same(merged, by_hand)
    assert sorted(map(repr, merged.parameters)) == sorted(map(repr, by_hand.parameters))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pyhf_workspaces_merge_as_pyhf_combines_them(tmp_path):
    pyhf = pytest.importorskip("pyhf")
    merged = fg.merge([spec("A"), fg.load(spec("B"))])
    oracle = pyhf.Workspace.combine(pyhf.Workspace(spec("A")), pyhf.Workspace(spec("B")), join="outer")
    model = oracle.model()
    for values in points(loss := merged.nll()):
        assert loss(values) == pytest.approx(
            -model.logpdf([values[n] for n in model.config.par_names], oracle.data(model))[0]
        )
    reopened(merged, tmp_path)
    pyhf.Workspace(json.loads((tmp_path / "saved.json").read_text()))


def mixture(card):
    parts = {"card": card(RICH), "new": fg.load(spec()), "old": fg.load(spec("CR"), interpolation=["code1", "code0"])}
    return parts | {"x": fg.load(peak()), "y": fg.load(peak("other_name"))}


def test_a_mixture_keeps_each_interpolation_and_counts_each_constraint_once(card, tmp_path):
    merged = fg.merge(parts := mixture(card))
    assert merged.interpolation == {"normsys": "mixed", "histosys": "mixed"}
    loss = pickle.loads(pickle.dumps(reopened(merged, tmp_path))).nll()
    assert {p.name: (p.lower, p.upper) for p in loss.parameters if p.name in ("r", "jes")} == {
        "r": (0, 10),
        "jes": (-3, 3),
    }
    for values in points(loss):
        own = {name.replace("bincard_", "bin"): value for name, value in values.items()}
        expected = at(parts["card"].nll(), own) + at(parts["new"].nll(), own) + at(parts["old"].nll(), own)
        expected += 2 * stats.norm.logpdf(own["jes"]) + stats.norm.logpdf(own["xs"])
        expected -= 2 * stats.norm.logpdf(EVENTS, own["jes"], own["width"]).sum()
        assert loss(values) == pytest.approx(expected, rel=1e-11)


def test_a_mixture_gives_fits_tests_toys_and_yields(card):
    loss = fg.merge({"card": card(RICH), "atlas": spec(), "x": peak()}).nll()
    result = fg.fit(loss)
    assert result.valid and list(fg.yields(result)) == ["card_a", "atlas_SR", "x_peak"]
    assert 0 < fg.hypotest(loss, "r", 2.0).cls < 1
    assert len(fg.toys(loss, 5, seed=1).values["r"]) == 5


def test_the_errors_of_bins_stay_apart(card):
    names = fg.merge({"a": card(RICH), "b": card(RICH), "c": spec(), "d": spec()}).nll().names
    assert {"prop_bina_a_bin0", "prop_binb_a_bin0", "c_stat_SR[0]", "d_stat_SR[0]"} <= set(names)
    with pytest.raises(fg.InputError, match="workspace 1 and workspace 2 have the bin-by-bin uncertainty 'stat_SR'"):
        fg.merge([spec(), fg.load(spec()).rename(channels={"SR": "CR"})])


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("x lnN 1.1 -", "x lnU 1.1 -", r"'x' is constrained by a Gaussian \(0 ± 1\) in 'a', and unconstrained in 'b'"),
        ("x lnN 1.1 -", "x rateParam * bkg 1", "'x' is constrained .* and unconstrained"),
        ("x lnU 1.1 -", "x rateParam * bkg 1", "'x' is a systematic's θ in 'a', and a factor in 'b'"),
        ("x param 0 1", "x param 0 2", r"'x' is .*0 ± 1.* and .*0 ± 2"),
        ("x gmN 4 - 2", "x gmN 8 - 1", r"'x' is constrained by a Poisson \(4"),
        (
            "x rateParam * bkg 1 [0,2]",
            "x rateParam * bkg 4 [3,5]",
            r"'x' is within \[3, 5\] in 'b', and within \[0, 2\]",
        ),
        ("x lnN 1.1 -", "x lnN 1.1 -\nnuisance edit freeze x", "'x' is free in 'a', and fixed at 0 in 'b'"),
        ("k extArg 1\nx rateParam * bkg @0 k", "k extArg 1\nx rateParam * bkg 2*@0 k", "The formula 'x' is @0 of k"),
        (
            "k extArg 1\nx rateParam * bkg @0 k",
            "x rateParam * bkg 1",
            "'x' is a formula in 'a', and a parameter in 'b'",
        ),
    ],
)
def test_parameters_that_clash_are_named(card, first, second, message):
    head = HEAD.format("SR", 12, 4, 8)
    with pytest.raises(fg.InputError, match=message):
        fg.merge({"a": card(head + first), "b": card(head + second)})


def test_other_clashes_and_bad_input(card):
    for given, message in [
        ([card(FIRST), spec()], "workspace 1 and workspace 2 have the channel 'SR'"),
        ({"a": card(FIRST), "b": peak(sigma=2.0)}, "different constraints on 'jes'"),
        ({"a": peak("own", 0.5), "b": peak()}, "different constraints on 'jes'"),
        ({"a": card(FIRST).nll()}, "'a' is a WorkspaceNLL"),
        ({2017: card(FIRST)}, "must be a string"),
        ([], "no workspaces"),
        ("card.txt", "takes a list"),
    ]:
        with pytest.raises(fg.InputError, match=message):
            fg.merge(given)
    with pytest.warns(fg.FitgraphWarning, match="'r', 'mu'"):
        assert fg.merge({"a": card(FIRST), "b": spec(poi="mu")}).poi == "r"
    assert fg.merge({"a": card(FIRST), "b": spec(poi="mu")}, poi="mu").poi == "mu"


def test_a_param_line_constrains_the_factor_of_another_workspace(card):
    other = card(HEAD.format("CR", 9, 1, 8) + "mu param 1 0.3")
    merged = fg.merge([other, atlas := fg.load(spec(poi="mu"))], poi="r")
    for values in points(merged.nll()):
        assert merged.nll()(values) == pytest.approx(at(other.nll(), values) + at(atlas.nll(), values))
        alone = at(atlas.nll(), values) - stats.norm.logpdf(values["mu"], 1, 0.3)
        assert at(merged.prune(channels="CR").nll(), values) == pytest.approx(alone)


@pytest.mark.parametrize("line", ["lumi", "side", "norm"])
def test_pruning_a_card_is_deleting_its_line(card, line, tmp_path):
    text = COUNTING.replace("kmax 3", "kmax *").replace("theory group = xsec lumi", "")
    shorter = "\n".join(each for each in text.splitlines() if not each.startswith(line))
    assert_same(reopened(card(text).prune(modifiers=[line]), tmp_path).nll(), card(shorter).nll())


def test_editing_a_card_is_editing_its_text(card, tmp_path):
    assert_same(card(BOTH).prune(channels=["b_SR"]).nll(), card(FIRST).nll())
    assert_same(
        card(RICH).prune(modifier_types=["autoMCStats"]).nll(), card(RICH.replace("Stats 50", "Stats -1")).nll()
    )
    renamed = card(RICH).rename(modifiers={"k": "kappa", "scale": "square", "r": "mu"})
    by_hand = card(RICH.replace("\nk ", "\nkappa ").replace(" k\n", " kappa\n"), strengths={"mu": "sig"})
    assert renamed.poi == "mu"
    assert_same(reopened(renamed, tmp_path).nll(), by_hand.nll())
    correlated = card(BOTH + "more lnN - - - 1.1").rename(modifiers={"more": "jes"})
    assert_same(correlated.nll(), card(BOTH.replace("1.3 - -", "1.3 - 1.1")).nll())
    with pytest.raises(fg.InputError, match="The parameter 'lumi'"):
        card(BOTH).rename(modifiers={"side": "lumi"})


def test_editing_densities(card, tmp_path):
    merged = fg.merge({"card": card(FIRST), "x": peak()})
    assert_same(reopened(merged.prune(channels=["card_SR"]), tmp_path).nll(), fg.load(peak()).nll())
    assert_same(merged.prune(channels=["x_peak"]).nll(), card(FIRST).nll())
    renamed = reopened(merged.rename(channels={"x_peak": "mass"}, modifiers={"jes": "scale", "width": "w"}), tmp_path)
    assert renamed.nll()({"scale": 0.3, "w": 1.2}) == pytest.approx(merged.nll()({"jes": 0.3, "width": 1.2}))
    assert list(fg.yields(renamed.nll())) == ["card_SR", "mass"]
    assert set(fg.load(peak()).rename(modifiers={"jes": "shift"}).nll().names) == {"shift", "width"}


def test_a_density_keeps_the_constraint_that_a_pruned_template_held(tmp_path):
    free = peak()
    del free["likelihoods"][0]["aux_distributions"]
    merged = fg.merge([spec(), free])
    for edited in merged.prune(channels="SR"), merged.mask("SR"):
        assert_same(reopened(edited, tmp_path).nll(), fg.load(peak()).nll())


def test_a_files_second_constraint_on_a_parameter_counts_once_more(tmp_path):
    own = fg.load(spec()).nll()
    jes = next(p for p in own.parameters if p.name == "jes")
    fg.save(own + fg.GaussianConstraint(jes, 0.5, 2.0), path := tmp_path / "hs3.json")
    loss = reopened(fg.merge({"a": path, "b": path}).prune(channels="b_SR"), tmp_path).nll()
    assert loss({"jes": 0.3}) == pytest.approx(own({"jes": 0.3}) - stats.norm.logpdf(0.3, 0.5, 2.0))


def test_renaming_a_channel_keeps_each_bins_constraint_with_it():
    sample = hf.Sample("s", [10], [hf.StatError("stat", [1]), hf.Factor("f", fg.Parameter("c", 1.0))])
    channels = [hf.Channel("A", [8], [sample]), hf.Channel("B", [15], [sample])]
    workspace = fg.Workspace(channels, settings=[hf.Setting("stat", sigmas=[0.1, 0.3])])
    renamed = workspace.rename(channels={"A": "Z"}, modifiers={"c": "d"})
    assert renamed.nll()({"stat[1]": 0.9, "d": 1.1}) == pytest.approx(workspace.nll()({"stat[0]": 0.9, "c": 1.1}))


def test_a_masked_channel_is_predicted_with_its_error(card, tmp_path):
    text = "bin SR CR\nobservation 70 100\nbin SR CR\nprocess top top\nprocess 1 1\nrate 10 50\n"
    text += "norm rateParam * top 1 [0,5]\ntransfer lnN 1.2 -\n"
    for workspace in card(text, mask="SR"), reopened(card(text).mask("SR"), tmp_path):
        result = fg.fit(workspace.nll())
        assert result.loss.names == ("norm",)
        found = fg.yields(result)["SR"]
        assert found.observed == [70] and found.total.sum == pytest.approx(20, rel=1e-4)
        assert found.total.sum_error == pytest.approx(20 * np.hypot(0.1, np.log(1.2)), rel=1e-3)
        assert fg.yields(workspace.nll(), {"transfer": 1.0})["SR"].total.sum == pytest.approx(12)
        assert_same(workspace.mask([]).nll(), card(text).nll())
    assert "SR (masked)" in [each.get_text() for each in result.plot().axes[1].get_xticklabels()]
    with pytest.raises(fg.InputError, match="Every channel"):
        workspace.mask(["SR", "CR"])


def test_masks_on_other_formats(card, tmp_path):
    fg.save(fg.merge({"a": spec(), "b": spec("CR"), "x": peak()}), tmp_path / "all.json")
    loss = fg.load(tmp_path / "all.json", mask=["a_*", "x_peak"]).nll()
    assert_same(loss, fg.load(spec("CR")).nll())
    assert set(fg.yields(fg.fit(loss))) == {"a_SR", "b_CR", "x_peak"}
    with pytest.warns(fg.FitgraphWarning, match="The masked channel 'b' cannot be read"):
        assert len(card(COUNTING.replace("rate 4 8 1 28", "rate 4 8 1 -1"), mask="b").channels) == 1


def test_python_only_modifiers_are_saved(card, tmp_path):
    factor = hf.Factor("tilt", 1 + fg.Parameter("jes", 0.0) * np.array([0.1, -0.1]) + fg.Parameter("c", 0.0, -1, 1))
    sample = hf.Sample("s", [5, 6], [factor, hf.StatError("e", [1, 1], "poisson"), hf.ShapeSys("u", [1, 2])])
    own = fg.Workspace([hf.Channel("own", [5, 7], [sample])])
    loss = reopened(fg.merge([own, first := card(FIRST)]), tmp_path).nll()
    for values in points(loss):
        assert loss(values) == pytest.approx(at(own.nll(), values) + at(first.nll(), values))


def test_a_stored_file_opens_and_a_damaged_one_is_refused(card):
    path = Path(__file__).parent / "version_1" / "workspace.json"
    assert_same(fg.load(path).nll(), fg.merge(mixture(card)).mask("old_CR").nll())
    for change, message in [
        (lambda d: d.update(version=2), "format version .* is 2"),
        (lambda d: d["parameters"].pop(0), r"channels\[0\].*no parameter named 'r'"),
        (lambda d: d["channels"][1]["samples"][0]["modifiers"][0].update(type="lnN"), "no modifier of the type 'lnN'"),
        (lambda d: d["masked"].append("nowhere"), "nowhere"),
        (lambda d: d["formulas"][0]["arguments"].clear(), "@0"),
    ]:
        change(document := json.loads(path.read_text()))
        with pytest.raises(fg.InputError, match=message):
            fg.load(document)


def test_the_command(card, tmp_path):
    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)))

    (a := tmp_path / "a.txt").write_text(FIRST.replace("jes", "JES"))
    (b := tmp_path / "b.txt").write_text(SECOND)
    out = tmp_path / "both.json"
    assert run("merge", f"a={a}", f"b={b}", "--rename", "a:JES=jes", "-o", out).exit_code == 0
    assert_same(fg.load(out).nll(), card(BOTH).nll())
    assert json.loads(run("inspect", out, "--mask", "a_SR", "--json").stdout)["masked"] == ["a_SR"]
    assert run("cls", out).exit_code == 0
    for words, message in [
        ([a, b, "-o", out], "the channel 'SR'"),
        ([f"a={a}", "-o", a], "would be overwritten"),
        ([a, "--rename", "none=x", "-o", out], "'none'"),
    ]:
        outcome = run("merge", *words)
        assert outcome.exit_code == 2 and message in outcome.output
