"""Models that the tests of HS3 save."""

import numpy as np
from scipy import special

import fitgraph as fg
from fitgraph import histfactory as hf


def templates(**options):
    """With every kind of modifier, two staterrors in a channel, and names that ROOT would not take."""
    shared = hf.NormSys("jet-scale", 0.9, 1.15)
    signal = hf.Sample("signal", [5, 8, 0], [hf.NormFactor("mu"), hf.Lumi(), shared, hf.StatError("few", [1, 1.5, 0])])
    shape = hf.HistoSys("jet-scale", [47, 29, 11], [55, 30, 9])
    top = hf.Sample("top quarks", [50, 30, 10], [shape, hf.StatError("stat", [2, 1.5, 1]), hf.Lumi()])
    fakes = hf.Sample("fakes", [6, 4, 2], [hf.ShapeSys("fake_rate", [1, 1, 0.4])])
    other = hf.Sample("top quarks", [200, 120], [shared, hf.StatError("stat", [5, 4]), hf.ShapeFactor("free")])
    channels = [hf.Channel("SR 1", [66, 41, 13], [signal, top, fakes]), hf.Channel("CR", [210, 115], [other])]
    settings = [hf.Setting("lumi", sigmas=0.02), hf.Setting("mu", inits=0.8, bounds=(-1, 6))]
    return fg.Workspace(channels, poi="mu", settings=settings, **options)


def simultaneous(custom=False):
    """Weighted events and a histogram, with each kind of constraint."""
    x, generator = fg.Observable("x", 0, 8), np.random.default_rng(1)
    mean, width = fg.Parameter("mean", 4, 2, 6), fg.Parameter("width", 0.7, 0.1, 3)
    slope, count = fg.Parameter("slope", -0.3, -2, 0), fg.Parameter("count", 30, 0)
    peak = fg.pdf.Gaussian(x, mean, np.sqrt(width**2 + 1e-05))
    rest = fg.pdf.Custom(x, lambda x, c: np.exp(c * x) + 0.1, c=slope) if custom else fg.pdf.Exponential(x, slope)
    model = fg.pdf.Sum([peak, rest], yields=[count, fg.Parameter("rest", 20, 0, 100)])
    constraints = [fg.GaussianConstraint(width, 0.75, 0.1), fg.PoissonConstraint(2 * count, 55)]
    events = fg.NLL(model, generator.uniform(1, 7, 40), weights=generator.uniform(1, 2, 40), constraints=constraints)
    bins = fg.BinnedNLL(fg.pdf.Sum([peak, rest], yields=[2 * count, 25]), [9, 35, 30, 8], [0, 2, 4, 5, 8])
    return events + bins + fg.GaussianConstraint([mean, slope], [4.1, -0.25], covariance=[[0.04, 0.01], [0.01, 0.09]])


def composed():
    """Likelihoods for which ROOT has no type of the same form."""
    x, y, pdf = fg.Observable("x", 0, 8), fg.Observable("y", 0, 1), fg.pdf
    mean, width = fg.Parameter("mean", 4, 2, 6), fg.Parameter("width", 0.7, 0.1, 3)
    signal = pdf.Sum([pdf.Gaussian(x, mean, width)], yields=[fg.Parameter("signal", 9, 0, 50)])
    falling = pdf.Exponential(x, -0.2)
    rest = pdf.Sum([falling, pdf.Uniform(x)], yields=[fg.Parameter("rest", 20, 0, 90), 5 * width])
    steps = np.sign(width) + np.rint(width) + np.trunc(mean / 3) + np.fmod(mean, 3) + np.copysign(width, mean)
    models = {
        "sum of sums": pdf.Sum([signal, pdf.Sum([rest])]),
        "sum of products": pdf.Sum(
            [pdf.Product([signal, pdf.Polynomial(y, [2])]), pdf.Product([rest, pdf.Uniform(y)])]
        ),
        "logistic": pdf.Product([falling, 1 / (1 + np.exp((mean - x) / width))]),
        "softplus": pdf.Product([falling, np.logaddexp(x - mean, width) + np.cbrt(x + steps) + special.exprel(x / 9)]),
        "custom": pdf.Custom(x, lambda x, width: 1 + width * x * x, width=width),
    }
    events = {"x": np.linspace(0.1, 7.7, 30), "y": np.linspace(0.9, 0.1, 30)}
    return {name: fg.NLL(model, events) for name, model in models.items()}


def points_near(loss, count=3, spread=0.05):
    generator = np.random.default_rng(0)

    def moved(p):
        # Far enough for a systematic to pass ±1.
        step = generator.normal() * (spread * abs(p.start) or 0.8)
        return p.start if p.fixed else float(np.clip(p.start + step, p.lower, p.upper))

    return [{p.name: moved(p) for p in loss.parameters} for _ in range(count)]
