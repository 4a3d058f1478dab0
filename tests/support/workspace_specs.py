"""Workspaces in pyhf's layout, made by hand or at random, and their comparison with pyhf."""

import warnings

import numpy as np
import pyhf
import pytest


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def sample(name, data, *modifiers):
    return {"name": name, "data": list(data), "modifiers": list(modifiers)}


def spec_of(channels, parameters=(), poi="mu"):
    """`channels` maps each name to the observation, followed by the samples."""
    return {
        "channels": [{"name": name, "samples": samples} for name, (_, *samples) in channels.items()],
        "observations": [{"name": name, "data": list(observed)} for name, (observed, *_) in channels.items()],
        "measurements": [{"name": "fit", "config": {"poi": poi, "parameters": list(parameters)}}],
        "version": "1.0.0",
    }


def two_bins():
    signal = sample("signal", [12.0, 11.0], modifier("mu", "normfactor"))
    background = sample(
        "top",
        [50.0, 52.0],
        modifier("stat", "shapesys", [3.0, 7.0]),
        modifier("xsec", "normsys", {"lo": 0.9, "hi": 1.1}),
        modifier("jes", "histosys", {"lo_data": [48.0, 51.0], "hi_data": [53.0, 54.0]}),
    )
    return spec_of({"SR": ([51, 48], signal, background)})


def random_spec(seed, prefix=""):
    rng = np.random.default_rng(seed)

    def some(items, chance):
        return [str(item) for item in rng.permutation(items) if rng.random() < chance]

    def random_sample(name, channel, bins, own):
        nominal = rng.uniform(5, 60, bins)
        if name not in ("top", "signal"):
            nominal[rng.random(bins) < 0.15] = 0

        def varied(centre, width):
            return (nominal * rng.normal(centre, width, bins)).tolist()

        def errors():
            return (nominal * rng.uniform(0.03, 0.2, bins) * (rng.random(bins) < 0.85)).tolist()

        modifiers = own + [modifier(each, "normfactor") for each in some(["k_top", "K_w"], 0.2)]
        modifiers += [modifier("lumi", "lumi") for _ in some(["lumi"], 0.5)]
        for each in some(["jes", "Xsec", "btag_10", "btag_2"], 0.4):
            modifiers.append(modifier(each, "normsys", {"lo": rng.normal(0.9, 0.06), "hi": rng.normal(1.1, 0.06)}))
        for each in some(["jes", "pdf", "btag_2"], 0.4):
            modifiers.append(modifier(each, "histosys", {"lo_data": varied(0.95, 0.03), "hi_data": varied(1.05, 0.03)}))
        modifiers += [modifier(each, "shapesys", errors()) for each in some([f"shape_{channel}_{name}"], 0.3)]
        modifiers += [modifier(each, "staterror", errors()) for each in some([f"staterror_{channel}"], 0.6)]
        modifiers += [modifier(each, "shapefactor") for each in some([f"free_{bins}"], 0.2)]
        return sample(name, nominal.tolist(), *(modifiers[i] for i in rng.permutation(len(modifiers))))

    channels = {}
    for channel in [prefix + name for name in ["SR", *some(["CR_b", "cr_a", "VR"], 0.5)]]:
        bins = int(rng.integers(1, 4))
        samples = [random_sample(name, channel, bins, []) for name in [*some(["Wjets", "fakes"], 0.6), "top"]]
        if not channels:
            samples.append(random_sample("signal", channel, bins, [modifier("mu", "normfactor")]))
        channels[channel] = (rng.poisson(np.sum([each["data"] for each in samples], axis=0)).tolist(), *samples)
    used = {m["name"]: (m["type"], len(s["data"])) for _, *ss in channels.values() for s in ss for m in s["modifiers"]}
    settings = [{"name": "lumi", "auxdata": [1.01], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.8, 1.2]]}]
    for name in some(sorted(used.keys() - {"lumi"}), 0.3):
        kind, bins = used[name]
        centre, count = (0, 1) if kind in ("normsys", "histosys") else (1, 1 if kind == "normfactor" else bins)
        fields = {
            "inits": rng.normal(centre, 0.05, count).tolist(),
            "bounds": [[centre - 0.7, centre + rng.uniform(1, 3)] for _ in range(count)],
        }
        if name != "mu":
            fields["fixed"] = bool(rng.random() < 0.5)
        if kind in ("normsys", "histosys", "staterror"):
            fields["auxdata"] = rng.normal(centre, 0.05, count).tolist()
        settings.append({"name": name} | {key: fields[key] for key in some(list(fields), 0.6)})
    return spec_of(channels, settings)


def pyhf_model(spec, normsys="code4", histosys="code4p", **options):
    """pyhf's model and data."""
    codes = {"normsys": {"interpcode": normsys}, "histosys": {"interpcode": histosys}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        workspace = pyhf.Workspace(spec)
        model = workspace.model(modifier_settings=codes, **options)
        return model, workspace.data(model)


def random_point(model, rng, reach=2.5):
    start = np.array(model.config.suggested_init(), float)
    is_shift = np.array(model.config.suggested_bounds())[:, 0] < 0
    return np.where(is_shift, rng.uniform(-reach, reach, len(start)), start * rng.uniform(0.8, 1.2, len(start)))


def twice_nll(model, data, point):
    return -2 * float(model.logpdf(np.asarray(point, float), np.asarray(data, float))[0])


def assert_same_likelihood(nll, model, data, reach=2.5):
    assert list(nll.names) == model.config.par_names
    rng = np.random.default_rng(0)
    assert 2 * nll({}) == pytest.approx(twice_nll(model, data, model.config.suggested_init()), rel=1e-11)
    for point in (random_point(model, rng, reach) for _ in range(3)):
        assert 2 * nll(point) == pytest.approx(twice_nll(model, data, point), rel=1e-11)
