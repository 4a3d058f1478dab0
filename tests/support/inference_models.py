"""Small models for the tests of inference, with oracles that share no code with fitgraph."""

import contextlib
import math
import warnings

import numpy as np
from scipy import optimize, special, stats

import fitgraph as fg

hf = fg.histfactory
SIGMAS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])


def counting(signal, background, observed, bounds=(0, 10)):
    samples = [hf.Sample("signal", [signal], [hf.NormFactor("mu")]), hf.Sample("background", [background])]
    return fg.Workspace([hf.Channel("region", [observed], samples)], settings=[hf.Setting("mu", bounds=bounds)]).nll()


def deviance(observed, expected):
    return 2 * special.kl_div(observed, expected)


def counting_q(signal, background, observed, mu, lowest=0.0):
    """The one-sided statistic for limits, with the estimate kept above `lowest`."""
    best = max((observed - background) / signal, lowest)
    rise = deviance(observed, mu * signal + background) - deviance(observed, best * signal + background)
    return rise if best < mu else 0.0


def cls_of(q, q_asimov, tilde=True):
    root, asimov = math.sqrt(q), math.sqrt(q_asimov)
    z = (q + q_asimov) / (2 * asimov) if tilde and q > q_asimov else root
    return math.exp(stats.norm.logsf(z) - stats.norm.logsf(z - asimov))


def expected_cls_of(q_asimov, sigmas=SIGMAS):
    return stats.norm.sf(math.sqrt(q_asimov) - sigmas) / stats.norm.cdf(sigmas)


def counting_limits(signal, background, observed, level=0.95, sigmas=SIGMAS, lowest=0.0):
    """The observed limit and the expected ones, solved in numbers of signal events."""

    def q(events, count):
        return counting_q(1.0, background, count, events, lowest)

    def solve(cls):
        return optimize.brentq(lambda events: cls(events) - (1 - level), 1e-3, 1e7, xtol=1e-12) / signal

    expected = [solve(lambda s, n=n: expected_cls_of(q(s, background), n)) for n in sigmas]
    return solve(lambda s: cls_of(q(s, observed), q(s, background), lowest == 0)), expected


def search(observed=(62, 48, 31), bounds=(0, 10)):
    """A signal region and a control region, with six kinds of modifier, for fitgraph and in pyhf's format."""
    signal = [hf.NormFactor("mu"), hf.NormSys("theory", 0.9, 1.15)]
    top = [hf.NormFactor("k_top"), hf.HistoSys("jes", [37, 23, 7], [44, 28, 10]), hf.StatError("stat", [2, 1.5, 1])]
    fakes = [hf.NormSys("fake_rate", 0.7, 1.25), hf.ShapeSys("fake_shape", [3, 2, 1.5])]
    samples = [("signal", [4, 9, 12], signal), ("top", [40, 25, 8], top), ("fakes", [15, 10, 5], fakes)]
    control = [("top", [200], [hf.NormFactor("k_top"), hf.NormSys("jes", 0.97, 1.02)])]
    channels = [
        hf.Channel(name, counts, [hf.Sample(*sample) for sample in parts])
        for name, counts, parts in [("control", [215], control), ("signal", observed, samples)]
    ]
    return fg.Workspace(channels, poi="mu", settings=[hf.Setting("mu", bounds=bounds)])


def _modifier_data(modifier):
    if modifier.kind == "normsys":
        return {"lo": modifier.low, "hi": modifier.high}
    if modifier.kind == "histosys":
        return {"lo_data": list(modifier.low), "hi_data": list(modifier.high)}
    return list(modifier.errors) if modifier.binned else None


@contextlib.contextmanager
def in_pyhf(workspace):
    """pyhf itself, set to tight tolerances, with its model of the workspace and the data."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import pyhf

        def sample(each):
            modifiers = [{"name": m.name, "type": m.kind, "data": _modifier_data(m)} for m in each.modifiers]
            return {"name": each.name, "data": list(each.nominal), "modifiers": modifiers}

        spec = {
            "channels": [{"name": c.name, "samples": list(map(sample, c.samples))} for c in workspace.channels],
            "parameters": [{"name": s.name, "bounds": [list(s.bounds[0])]} for s in workspace.measurement.settings],
        }
        model = pyhf.Model(spec, poi_name=workspace.poi)
        data = [count for channel in workspace.channels for count in channel.observed] + model.config.auxdata
        pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-13))
        try:
            yield pyhf, model, data
        finally:
            pyhf.set_backend("numpy", "scipy")


def bump(width=0.4, *, extended=True, shape_fixed=True):
    """A Gaussian on an exponential."""
    x = fg.Observable("x", 0, 10)
    mean = fg.Parameter("mean", 4.3, 3, 6, fixed=shape_fixed)
    parts = [fg.pdf.Gaussian(x, mean, width), fg.pdf.Exponential(x, fg.Parameter("slope", -0.25, -2, 2))]
    if extended:
        return fg.pdf.Sum(parts, yields=[fg.Parameter("nsig", 30, 0, 500), fg.Parameter("nbkg", 600, 0, 5000)])
    return fg.pdf.Sum(parts, fractions=[fg.Parameter("fraction", 0.05, 0, 1)])


def bump_rate(x, nsig, nbkg, slope, width=0.4):
    peak = stats.norm(4.3, width)
    signal = peak.pdf(x) / (peak.cdf(10) - peak.cdf(0))
    return nsig * signal + nbkg * slope * np.exp(slope * x) / np.expm1(10 * slope)


def line(errors=0.5):
    """A straight-line fit, with its design matrix and data."""
    x = np.linspace(0, 4, 12)
    y = 1 + 0.2 * x + np.random.default_rng(3).normal(0, 0.5, len(x))
    parameters = [fg.Parameter("offset", 0), fg.Parameter("gradient", 0)]
    return fg.LeastSquares(lambda x, a, b: a + b * x, x, y, errors, parameters), np.column_stack([x**0, x]), y
