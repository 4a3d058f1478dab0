"""Workspaces built in Python, with what pyhf cannot express."""

import gzip
import json

import boost_histogram as bh
import numpy as np
import pytest
from scipy import stats
from workspace_specs import assert_same_likelihood, pyhf_model, two_bins

import fitgraph as fg

hf = fg.histfactory


def workspace_of(*modifiers, nominal=(50, 52), observed=(51, 48), **options):
    return fg.Workspace([hf.Channel("SR", observed, [hf.Sample("top", nominal, list(modifiers))])], **options)


def test_from_arrays():
    top = [hf.ShapeSys("stat", np.array([3, 7])), hf.NormSys("xsec", 0.9, 1.1), hf.HistoSys("jes", (48, 51), [53, 54])]
    samples = [hf.Sample("signal", np.float32([12, 11]), [hf.NormFactor("mu")]), hf.Sample("top", [50, 52], top)]
    workspace = fg.Workspace([hf.Channel("SR", np.array([51, 48]), samples)], poi="mu")
    assert workspace.channels == fg.load(two_bins()).channels
    assert_same_likelihood(workspace.nll(), *pyhf_model(two_bins()))


def test_from_histograms():
    axes = bh.axis.Regular(2, 0, 2), bh.axis.Regular(2, 0, 2)
    x, y = [0.5, 0.5, 0.5, 1.5, 1.5, 9], [0.5, 0.5, 1.5, 0.5, 1.5, 9]
    simulated = bh.Histogram(*axes, storage=bh.storage.Weight()).fill(x, y, weight=[3, 4, 2, 1, 5, 100])
    built = workspace_of(hf.StatError("stat"), nominal=simulated, observed=bh.Histogram(*axes).fill(x, y))
    expected = workspace_of(hf.StatError("stat", [5, 2, 1, 5]), nominal=[7, 2, 1, 5], observed=[2, 1, 1, 1])
    assert built.channels == expected.channels


def test_a_staterror_needs_errors():
    with pytest.raises(fg.InputError, match="staterror 'stat' needs errors"):
        workspace_of(hf.StatError("stat"))


def test_a_scalar_expression():
    kappa = fg.Parameter("kappa", 1.5, 0, 5)
    nll = workspace_of(hf.Factor("coupling", kappa**2)).nll()
    assert nll([1.2]) == pytest.approx(-stats.poisson.logpmf([51, 48], 1.44 * np.array([50, 52])).sum(), rel=1e-12)
    result = fg.fit(nll)
    assert result.values["kappa"] == pytest.approx(np.sqrt(99 / 102), abs=1e-5)
    assert result.errors["kappa"] == pytest.approx(0.5 / np.sqrt(102), rel=1e-4)


def test_an_expression_for_each_bin():
    slope, centres = fg.Parameter("slope", 0.0), np.array([-1.0, 1.0])
    result = fg.fit(workspace_of(hf.NormFactor("k"), hf.Factor("tilt", np.exp(slope * centres))).nll())
    assert result.values["k"] * np.exp(result.values["slope"] * centres) * [50, 52] == pytest.approx([51, 48], rel=1e-5)


def test_an_expression_shares_a_modifiers_parameter():
    nll = workspace_of(hf.NormFactor("k"), hf.Factor("again", fg.Parameter("k", 3.0))).nll()
    assert list(nll.names) == ["k"]
    assert nll([1.1]) == pytest.approx(workspace_of(hf.NormFactor("k")).nll()([1.21]), rel=1e-12)


def test_an_expression_of_the_wrong_length():
    with pytest.raises(fg.InputError, match="2 bins, and its factor 'tilt' has 3"):
        workspace_of(hf.Factor("tilt", fg.Parameter("slope", 1.0) * np.ones(3)))


def test_a_poisson_staterror():
    samples = [
        hf.Sample("top", [30, 20], [hf.StatError("stat", [3, 3], "poisson")]),
        hf.Sample("Wjets", [20, 10], [hf.StatError("stat", [4, 4], "poisson")]),
    ]
    nll, gamma = fg.Workspace([hf.Channel("SR", [58, 24], samples)]).nll(), np.array([1.1, 0.9])
    total, tau = np.array([50, 30]), np.array([100, 36])
    expected = stats.poisson.logpmf([58, 24], gamma * total) + stats.poisson.logpmf(tau, gamma * tau)
    assert nll(gamma) == pytest.approx(-expected.sum(), rel=1e-12)
    assert list(fg.fit(nll).values.values()) == pytest.approx((tau + np.array([58, 24])) / (tau + total), abs=1e-5)


def test_many_factors_on_one_sample():
    nll = workspace_of(*(hf.NormFactor(f"k{i}") for i in range(6)), *(hf.ShapeFactor(f"s{i}") for i in range(3))).nll()
    assert nll([1.01] * 12) == pytest.approx(workspace_of(hf.NormFactor("k")).nll()([1.01**9]), rel=1e-12)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda w: w.prune(modifiers=["jez"]), "Did you mean 'jes'"),
        (lambda w: w.rename(samples={"top": "signal"}), "'signal' twice"),
        (lambda w: w.combine(w), "Both workspaces have a channel 'SR'"),
    ],
)
def test_bad_edits(edit, message):
    with pytest.raises(fg.InputError, match=message):
        edit(fg.load(two_bins()))


def test_merging_channels():
    whole = fg.load(two_bins())
    merged = whole.prune(samples=["top"]).combine(whole.prune(samples=["signal"]), merge_channels=True)
    assert merged.channels == whole.channels


class TestSaving:
    def test_gzipped_with_what_pyhf_needs_for_a_lumi(self, tmp_path):
        workspace = workspace_of(hf.Lumi(), settings=[hf.Setting("lumi", sigmas=0.02)])
        fg.save(workspace, tmp_path / "w.json.gz")
        spec = json.loads(gzip.decompress((tmp_path / "w.json.gz").read_bytes()))
        assert spec["version"] == "1.0.0"
        assert_same_likelihood(workspace.nll(), *pyhf_model(spec))

    def test_the_chosen_measurement_is_kept(self, tmp_path):
        measurements = [hf.Measurement("first", "a"), hf.Measurement("second", "b")]
        fg.save(workspace_of(measurements=measurements, measurement="second"), tmp_path / "w.json")
        assert fg.load(tmp_path / "w.json").poi == "b"
        assert fg.load(tmp_path / "w.json", measurement="first").poi == "a"

    @pytest.mark.parametrize(
        ("workspace", "message"),
        [
            (workspace_of(hf.Factor("f", fg.Parameter("x", 1.0) ** 2)), "factor 'f' of the sample 'top' in .* 'SR'"),
            (workspace_of(hf.StatError("stat", [1, 1], "poisson")), "staterror 'stat' .* Poisson"),
            (workspace_of(hf.Lumi("lumi_2018")), "lumi 'lumi_2018'"),
            (workspace_of(hf.NormFactor("k"), settings=[hf.Setting("k", bounds=(0, None))]), "infinite bounds of 'k'"),
            ({}, "Only a workspace"),
        ],
    )
    def test_what_pyhf_cannot_hold(self, workspace, message, tmp_path):
        with pytest.raises(fg.InputError, match=message):
            fg.save(workspace, tmp_path / "w.json")
        assert not list(tmp_path.iterdir())

    def test_interpolation_is_not_stored(self, tmp_path):
        with pytest.warns(fg.FitgraphWarning, match="interpolation=.*code1"):
            fg.save(workspace_of(interpolation="code1"), tmp_path / "w.json")

    def test_a_failed_write_leaves_the_old_file(self, tmp_path, monkeypatch):
        def full(_):
            raise OSError(28, "No space left on device")

        (tmp_path / "w.json").write_text("old")
        monkeypatch.setattr("os.fsync", full)
        with pytest.raises(fg.InputError, match=r"w\.json.*No space"):
            fg.save(workspace_of(), tmp_path / "w.json")
        assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

    @pytest.mark.parametrize(("name", "format"), [("w.xml", None), ("w.json", "yaml"), ("missing/w.json", None)])
    def test_bad_destinations(self, name, format, tmp_path):
        with pytest.raises(fg.InputError):
            fg.save(workspace_of(), tmp_path / name, format)


def test_renaming_a_modifier_reaches_the_expressions_that_use_it():
    h = fg.histfactory
    squared = h.Factor("squared", fg.Parameter("mu", 1) ** 2 * fg.Parameter("free[1]", 1))
    samples = [h.Sample("a", [5, 6], [h.NormFactor("mu"), h.ShapeFactor("free")]), h.Sample("b", [2, 3], [squared])]
    workspace = fg.Workspace([h.Channel("c", [9, 8], samples)])
    nll = workspace.rename(modifiers={"mu": "k", "free": "g"}).nll()
    assert sorted(nll.names) == ["g[0]", "g[1]", "k"]
    assert nll({"k": 1.7, "g[1]": 0.6}) == pytest.approx(workspace.nll()({"mu": 1.7, "free[1]": 0.6}), rel=1e-14)
