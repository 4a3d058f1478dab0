"""Blocks of variations as matrices give what the same variations give one by one, and what pyhf gives."""

import dataclasses
import json
import pickle

import numpy as np
import pyhf
import pytest

import fitgraph as fg
from fitgraph.likelihood.histfactory import variations

hf = fg.histfactory


def channels(bins=24, count=20):
    """Two groups of systematics, some symmetric, among every other kind of modifier."""
    generator, u, found = np.random.default_rng(1), np.linspace(0, 1, bins), []
    for channel, group in ("a", "s"), ("b", "s"), ("c", "t"):
        samples = []
        for number, name in enumerate(["signal", "top", "fakes"]):
            nominal = 300 * np.exp((1 - number) * u)
            modifiers = [hf.NormFactor("mu")] if number == 0 else [hf.StatError(f"stat_{channel}", 0.03 * nominal)]
            modifiers.append(hf.NormSys(f"{group}{number}", 0.97, 1.04))
            for i in generator.permutation(count)[: 3 if name == "fakes" else count - number]:
                shift = 0.02 * nominal * np.cos(generator.uniform(0, 30) * u)
                modifiers.append(hf.HistoSys(f"{group}{i}", nominal - (1 if i % 2 else 0.7) * shift, nominal + shift))
            samples.append(hf.Sample(name, nominal, modifiers))
        found.append(hf.Channel(channel, generator.poisson(np.sum([s.nominal for s in samples], axis=0)), samples))
    return found


def card(folder, bins=24):
    rows = ["channel,process,systematic,bin,sum_w,sum_ww"]
    (channel, *_), names = channels(bins), set()
    histograms = [("data_obs", "nominal", channel.observed)]
    for sample in channel.samples:
        histograms.append((sample.name, "nominal", sample.nominal))
        for each in (each for each in sample.modifiers if isinstance(each, hf.HistoSys)):
            histograms += [(sample.name, f"{each.name}Down", each.low), (sample.name, f"{each.name}Up", each.high)]
            names.add((each.name, sample.name))
    rows += [f"a,{p},{s},{i},{w},{0.1 * w}" for p, s, contents in histograms for i, w in enumerate(contents)]
    (folder / "shapes.csv").write_text("\n".join(rows))
    lines = [
        "imax 1\njmax 2\nkmax *",
        "shapes * * shapes.csv $CHANNEL:$PROCESS:nominal,sum_w:sum_ww $CHANNEL:$PROCESS:$SYSTEMATIC,sum_w:sum_ww",
        "bin a\nobservation -1\nbin a a a\nprocess signal top fakes\nprocess 0 1 2\nrate -1 -1 -1",
    ]
    for name in sorted({name for name, _ in names}):
        scales = {"signal": 1, "top": 0.5 if name == "s4" else 1, "fakes": 1}
        lines.append(f"{name} shape " + " ".join(str(s) if (name, p) in names else "-" for p, s in scales.items()))
    (folder / "card.txt").write_text("\n".join([*lines, "a autoMCStats 0"]))
    return fg.load(folder / "card.txt")


@pytest.fixture(params=["workspace", "card"])
def pair(request, tmp_path, monkeypatch):
    workspace = card(tmp_path) if request.param == "card" else fg.Workspace(channels(), poi="mu")
    listed = workspace.nll()
    monkeypatch.setattr(variations, "MIN_ELEMENTS", 100)
    blocked = workspace.nll()
    assert any(each.ndim == 2 for each in blocked._at_start.tables) and blocked._at_start.is_large
    return workspace, listed, blocked


def test_derivatives_fits_and_yields_are_the_same(pair):
    workspace, listed, blocked = pair
    start = np.array([p.start for p in listed.parameters])
    x = start + np.random.default_rng(2).normal(size=len(start)) * np.where(start == 0, 0.9, 0.02)
    assert blocked(x) == pytest.approx(listed(x), rel=1e-12)
    np.testing.assert_allclose(blocked.grad(x), listed.grad(x), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(blocked.hessian(x), listed.hessian(x), rtol=1e-8, atol=1e-8)
    extra = fg.GaussianConstraint(listed.parameters[listed.names.index("s3")], 0.5, 0.4)
    for change in (lambda loss: loss), (lambda loss: loss + extra):
        one, other = (fg.fit(change(loss), fixed={"s5": 0.3}) for loss in (listed, blocked))
        assert one.valid and other.valid
        for name in one.names:
            assert other.values[name] == pytest.approx(one.values[name], abs=1e-4 * one.errors[name])
        np.testing.assert_allclose(other.covariance, one.covariance, rtol=1e-3, atol=1e-5)
    first, second = (fg.yields(each)["a"] for each in (one, other))
    np.testing.assert_allclose(second.total.errors, first.total.errors, rtol=1e-3)
    tests = [fg.hypotest(loss, workspace.poi, 1.1) for loss in (listed, blocked)]
    assert tests[1].cls == pytest.approx(tests[0].cls, rel=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_value_is_pyhfs(tmp_path, monkeypatch):
    monkeypatch.setattr(variations, "MIN_ELEMENTS", 100)
    workspace = fg.Workspace(channels(bins=130), poi="mu")
    fg.save(workspace, tmp_path / "workspace.json")
    theirs = pyhf.Workspace(json.loads((tmp_path / "workspace.json").read_text()))
    model = theirs.model()
    x = model.config.suggested_init() + np.random.default_rng(3).uniform(-0.1, 1.5, model.config.npars)
    values = dict(zip(model.config.par_names, x, strict=True))
    assert workspace.nll()(values) == pytest.approx(-model.logpdf(x, theirs.data(model))[0], rel=1e-11)


def test_long_variations_are_saved_in_every_format(tmp_path):
    workspace = fg.Workspace(channels(bins=130, count=4), poi="mu")
    for original, kind in (card(tmp_path, bins=130), "fitgraph"), (workspace, "fitgraph"), (workspace, "hs3"):
        fg.save(original, tmp_path / "saved.json", format=kind)
        point = {"s1": 0.7, "s2": -1.3}
        one, other = (each.nll() for each in (original, fg.load(tmp_path / "saved.json")))
        assert other(point) - other({}) == pytest.approx(one(point) - one({}), rel=1e-9)


@pytest.mark.parametrize("shape", [(300,), (30, 10)])
def test_long_variations_still_read_as_tuples(shape):
    low, high = np.arange(300.0).reshape(shape), np.ones(shape)
    modifier = hf.HistoSys("s", low, high)
    low[...] = -1
    assert modifier.low == tuple(range(300)) and isinstance(modifier.high, tuple)
    copies = pickle.loads(pickle.dumps(modifier)), dataclasses.replace(modifier), hf.HistoSys("s", range(300), high)
    assert all(each == modifier and hash(each) == hash(modifier) for each in copies)
    with pytest.raises(dataclasses.FrozenInstanceError):
        modifier.low = high
    with pytest.raises(fg.InputError, match="NaN in bin 0"):
        hf.HistoSys("s", low * np.nan, high)
    with pytest.raises(fg.InputError, match="axes disagree"):
        hf.Sample("a", np.ones((10, 30)), [hf.HistoSys("s", np.ones((30, 10)), high)])


def test_a_free_factor_leaves_the_parameters_of_single_bins_to_be_eliminated():
    ones = np.ones(900)
    samples = [hf.Sample("s", ones, [hf.NormFactor("mu")]), hf.Sample("b", 9 * ones, [hf.StatError("stat", ones)])]
    result = fg.fit(fg.Workspace([hf.Channel("a", 10 * ones, samples)]).nll())
    assert result._point.hessian.exact.shared.shape == (1, 1)
    assert result.errors["mu"] == pytest.approx(np.sqrt((10 + 1) / 900))
