"""Random workspaces agree with pyhf, and their Hessians with forward over reverse."""

import itertools
import json

import numpy as np
import pyhf
import pytest
from workspace_specs import assert_same_likelihood, pyhf_model, random_point, random_spec, twice_nll

import fitgraph as fg
from fitgraph.codegen.runtime import kernels

CODES = list(itertools.product(["code4", "code1"], ["code4p", "code0", "code2"]))


def test_the_workspaces_have_every_modifier():
    samples = [s for seed in range(6) for channel in random_spec(seed)["channels"] for s in channel["samples"]]
    assert len({m["type"] for s in samples for m in s["modifiers"]}) == 7


@pytest.mark.parametrize("seed", range(48))
def test_likelihood_parameters_and_hessian(seed):
    spec, codes = random_spec(seed), CODES[seed % len(CODES)]
    nll, (model, data) = fg.load(spec, interpolation=codes).nll(), pyhf_model(spec, *codes)
    assert_same_likelihood(nll, model, data, reach=1 if "code2" in codes else 2.5)
    config = model.config
    assert [p.start for p in nll.parameters] == config.suggested_init()
    assert [[p.lower, p.upper] for p in nll.parameters] == [list(pair) for pair in config.suggested_bounds()]
    assert [p.fixed for p in nll.parameters] == config.suggested_fixed()

    point, compiled = random_point(model, np.random.default_rng(seed)), nll._at_start
    assert compiled._hessian is not None
    products = np.array([compiled._hessian_times(point, direction)[0].copy() for direction in np.eye(len(point))])
    np.testing.assert_allclose(nll.hessian(point), products, rtol=1e-10, atol=1e-12 * abs(products).max())


OTHER_SIDE = pytest.mark.xfail(strict=True, reason="A kink has a minimum on each side, and the fit finds the higher.")
FITS = [(seed, determined, 0) for seed in range(100, 124) for determined in (True, False)]
FITS[FITS.index((118, True, 0))] = pytest.param(118, True, 0, marks=OTHER_SIDE)


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")
@pytest.mark.parametrize(("seed", "determined", "restarts"), [*FITS, (118, True, 4)])
def test_minimum(seed, determined, restarts):
    spec, codes = random_spec(seed), CODES[seed % len(CODES)]
    # So few bins often leave some combination of the free factors open.
    for sample in (sample for channel in spec["channels"] for sample in channel["samples"] if determined):
        sample["modifiers"] = [m for m in sample["modifiers"] if m["data"] or m["name"] in ("mu", "lumi")]
    model, data = pyhf_model(spec, *codes)
    bounds = dict(zip(model.config.par_names, model.config.suggested_bounds(), strict=True))
    if "code2" in codes:
        bounds = {
            name: (max(low, -1), min(high, 1)) if low < 0 else (low, high) for name, (low, high) in bounds.items()
        }
    result = fg.fit(fg.load(spec, interpolation=codes).nll(), bounds=bounds, restarts=restarts)
    assert result.valid or not determined, result.problems
    theirs = pyhf.infer.mle.fit(data, model, par_bounds=list(bounds.values()), tolerance=1e-9)
    assert 2 * result.fval == pytest.approx(twice_nll(model, data, list(result.values.values())), rel=1e-11)
    assert 2 * result.fval <= twice_nll(model, data, theirs) + 1e-4


def test_a_new_workspace_compiles_nothing():
    def use(seed):
        nll = fg.load(random_spec(seed)).nll()
        return nll({}), nll.grad({}), nll.hessian({})

    use(0)
    before = kernels.counts["compilations"]
    for seed in range(1, 20):
        use(seed)
    assert kernels.counts["compilations"] == before


@pytest.mark.parametrize("seed", range(6))
def test_saved_files_are_read_back_and_by_pyhf(seed, tmp_path):
    spec, path = random_spec(seed), tmp_path / "saved.json"
    workspace = fg.load(spec)
    fg.save(workspace, path)
    assert json.loads(path.read_text()) == spec
    again = fg.load(path)
    assert (again.channels, again.measurements) == (workspace.channels, workspace.measurements)
    assert_same_likelihood(again.nll(), *pyhf_model(json.loads(path.read_text())))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(6))
class TestEditing:
    def test_prune(self, seed):
        spec = random_spec(seed)
        samples = [s for channel in spec["channels"] for s in channel["samples"]]
        modifiers = [m for s in samples for m in s["modifiers"] if m["type"] != "normfactor"]
        cuts = {
            "channels": [channel["name"] for channel in spec["channels"][1:2]],
            "samples": sorted({s["name"] for s in samples} - {"top", "signal"})[:1],
            "modifiers": [modifiers[0]["name"]],
            "modifier_types": [modifiers[-1]["type"]],
        }
        assert_same_likelihood(fg.load(spec).prune(**cuts).nll(), *pyhf_model(pyhf.Workspace(spec).prune(**cuts)))

    def test_rename(self, seed):
        spec = random_spec(seed)
        configured = [each["name"] for each in spec["measurements"][0]["config"]["parameters"][1:]]
        names = {
            "channels": {"SR": "A"},
            "samples": {"top": "Top"},
            "modifiers": {name: f"a_{name}" for name in ["mu", *configured]},
            "measurements": {"fit": "renamed"},
        }
        ours = fg.load(spec).rename(**names)
        assert (ours.poi, ours.measurement.name) == ("a_mu", "renamed")
        assert_same_likelihood(ours.nll(), *pyhf_model(pyhf.Workspace(spec).rename(**names)))

    def test_combine(self, seed):
        first, second = random_spec(seed), random_spec(seed + 50, prefix="other_")
        del second["measurements"][0]["config"]["parameters"][1:]
        theirs = pyhf.Workspace.combine(pyhf.Workspace(first), pyhf.Workspace(second), join="outer")
        assert_same_likelihood(fg.load(first).combine(fg.load(second)).nll(), *pyhf_model(theirs))
