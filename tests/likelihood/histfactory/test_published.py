"""Published ATLAS workspaces give pyhf's numbers."""

import json
import warnings

import pytest

import fitgraph as fg
from fitgraph.codegen.runtime import kernels

WORKSPACES = [
    *(
        f"sbottom/Region{region}/BkgOnly.json+sbottom/Region{region}/patch.sbottom_{point}.json"
        for region, point in [("A", "1300_205_60"), ("A", "1400_950_60"), ("A", "1500_850_60"), ("B", "1400_550_60")]
    ),
    "DVmuon_2020/srmet_bkg.json.gz",
    "2Ljets_2022/ewk_high_bkg.json.gz",
    "2Ljets_2022/rjr_sr2l_low_bkg.json.gz",
    "3L_2021/offshell_bkg.json.gz",
    "1Ljets_2021/bkg.json.gz",
    "3Lresonance_2020/bkg.json.gz",
]


@pytest.fixture(scope="module")
def references(published):
    return json.loads((published / "reference.json").read_text())


def test_every_reference_is_tested(references):
    assert set(references) == set(WORKSPACES)


@pytest.mark.parametrize("key", WORKSPACES)
def test_reference(published, references, key):
    reference, (background, *patches) = references[key], key.split("+")
    workspace = fg.load(published / background, patches=[published / patch for patch in patches])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is fixed at 1, since the yield", fg.FitgraphWarning)
        nll = workspace.nll()
    assert len(nll.names) == reference["parameters"]
    assert 2 * nll({}) == pytest.approx(reference["twice_nll_at_init"], rel=1e-9)
    assert 2 * nll(reference["shifted"]) == pytest.approx(reference["twice_nll_at_shifted"], rel=1e-9)
    result = fg.fit(nll)
    assert result.valid, result.problems
    assert sum(error == 0 for error in result.errors.values()) == reference["fixed"]
    assert 2 * result.fval <= reference["twice_nll_at_minimum"] + 1e-4
    if "3Lresonance" in key:
        # Restarts from its higher minimum must find the lower.
        higher = fg.fit(nll, start=result.values | {"theory_scale_muRmuF_ttZ": -0.29, "mu_ttZ": 1.05})
        assert higher.valid and higher.fval > result.fval + 0.01
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*minim", fg.FitgraphWarning)
            again = fg.fit(nll, start=higher.values, restarts=10)
        assert again.valid and again.fval == pytest.approx(result.fval, abs=1e-6)
    if "CLs_obs" in reference:
        test = fg.hypotest(nll, workspace.poi, 1.0)
        assert [test.cls, *test.expected] == pytest.approx([reference["CLs_obs"], *reference["CLs_exp"]], abs=1e-5)


def test_every_point_of_a_patchset_with_one_compilation(published):
    archive = published / "1Lbb" / "1909.09226.tar.gz"
    expected = json.loads((published / "1Lbb" / "expected_CLs_results.json").read_text())
    patchset = fg.load_patchset(archive)
    assert len(patchset) == 125 and set(patchset) == set(expected) and patchset.labels == ("m1", "m2")
    differences, compilations = {}, set()
    for name, reference in expected.items():
        assert patchset[tuple(reference["mass_hypotheses"])].name == name
        workspace = patchset.apply(archive, name)
        test = fg.hypotest(workspace.nll(), workspace.poi, 1.0)
        pairs = zip([test.cls, *test.expected], [reference["CLs_obs"], *reference["CLs_exp"]], strict=True)
        differences[name] = max(abs(ours - theirs) for ours, theirs in pairs)
        compilations.add(kernels.counts["compilations"])
    assert {name: difference for name, difference in differences.items() if not difference <= 1e-4} == {}
    assert len(compilations) == 1


def test_a_background_alone_points_to_the_missing_patch(published):
    workspace = fg.load(published / "sbottom/RegionB/BkgOnly.json")
    with pytest.raises(fg.InputError, match="patch"):
        fg.hypotest(workspace.nll(), workspace.poi)


def test_a_patch_for_another_region_is_refused(published):
    patch = published / "sbottom/RegionA/patch.sbottom_1300_205_60.json"
    with pytest.raises(fg.InputError, match=r"patch\.sbottom_1300_205_60\.json"):
        fg.load(published / "sbottom/RegionB/BkgOnly.json", patches=[patch])
