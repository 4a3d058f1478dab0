"""Stores RooFit's heights of templates, for tests/model/test_templates.py. Run it with a Python that has ROOT.

python tools/roofit_templates.py > tests/model/roofit_templates.json
"""

import json

import numpy as np
import ROOT

ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
ROOT.RooAbsReal.defaultIntegratorConfig().setEpsRel(1e-12)
ROOT.RooAbsReal.defaultIntegratorConfig().setEpsAbs(1e-12)
x, y, m = ROOT.RooRealVar("x", "", 0, 10), ROOT.RooRealVar("y", "", -3, 3), ROOT.RooRealVar("m", "", 4, 6)
generator = np.random.default_rng(1)
events = {"x": generator.normal(4, 1.5, 40).clip(0.1, 9.9).round(3)}
events["y"] = (generator.normal(0, 0.8, 40) + 0.2 * (events["x"] - 4)).round(3)
# RooKeysPdf interpolates between 1,000 points, so these are some of those.
points = {"x": np.linspace(0, 10, 1000)[[0, 130, 290, 400, 510, 640, 770]], "y": np.linspace(-1.5, 2.9, 7)}
counts = generator.integers(1, 20, (5, 4))


def heights(pdf, variables):
    found, normalised_over = [], ROOT.RooArgSet(*variables)
    for row in zip(*points.values(), strict=True):
        x.setVal(row[0]), y.setVal(row[1])
        found.append(pdf.getVal(normalised_over))
    return found


def histogram(variables):
    x.setBins(5), y.setBins(4)
    own = 1.0 * (counts if len(variables) == 2 else counts[:, 0])
    data = ROOT.RooDataHist.from_numpy(own.ravel(), variables, bins=own.shape, ranges=[(0, 10), (-3, 3)][: own.ndim])
    return heights(ROOT.RooHistPdf("h", "", ROOT.RooArgSet(*variables), data, 1), variables)


def keys(mirror, rho):
    data = ROOT.RooDataSet.from_numpy({"x": events["x"]}, [x])
    return heights(ROOT.RooKeysPdf("k", "", x, data, mirror, rho), [x])


def keys_of_two(options):
    data = ROOT.RooDataSet.from_numpy(events, [x, y])
    return heights(ROOT.RooNDKeysPdf("k", "", ROOT.RooArgList(x, y), data, options, 1.0, 30.0, False, False), [x, y])


def morphing(horizontal):
    fixed = ROOT.RooFit.RooConst
    shapes = [(4, 0.8, 1.2), (5, 1.2, 0.7), (6.5, 0.9, 1.4)]
    pdfs = [ROOT.RooBifurGauss(f"p{i}", "", x, *map(fixed, each)) for i, each in enumerate(shapes)]
    values = ROOT.RooArgList(*map(fixed, (4, 5, 6)))
    pdf = ROOT.RooMomentMorph(
        "p", "", m, ROOT.RooArgList(x), ROOT.RooArgList(*pdfs), values, ROOT.RooMomentMorph.Linear
    )
    pdf.useHorizontalMorphing(horizontal)
    m.setVal(5.3)
    return heights(pdf, [x])


found = {
    "histogram": histogram([x]),
    "histogram of two": histogram([x, y]),
    "keys": keys(ROOT.RooKeysPdf.NoMirror, 1.0),
    "wide keys": keys(ROOT.RooKeysPdf.NoMirror, 4.0),
    "mirrored keys": keys(ROOT.RooKeysPdf.MirrorBoth, 1.0),
    "wide mirrored keys": keys(ROOT.RooKeysPdf.MirrorLeft, 6.0),
    "fixed keys of two": keys_of_two(""),
    "keys of two": keys_of_two("a"),
    "horizontal": morphing(True),
    "vertical": morphing(False),
}
inputs = {"events": events, "points": points, "counts": counts}
print(json.dumps({"root": ROOT.__version__, **inputs, "heights": found}, default=np.ndarray.tolist))
