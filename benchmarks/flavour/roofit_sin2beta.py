"""The model of examples/sin2beta.py in RooFit, where every convolution and integral has a closed form."""

import ROOT

from benchmarks.flavour.problem import Problem
from benchmarks.unbinned.with_roofit import time_model


def time_fit(problem: Problem, decay: str, backend: str) -> dict:
    """The code generator has neither decay class."""
    constant = ROOT.RooFit.RooConst
    dt, error, mistag = (ROOT.RooRealVar(name, "", *problem.ranges[name]) for name in ("dt", "error", "mistag"))
    tag = ROOT.RooCategory("tag", "", {"B0": 1, "B0bar": -1})
    p = {name: ROOT.RooRealVar(name, "", *each) for name, each in problem.parameters.items()}
    zero, one, delta_m = constant(0), constant(1), constant(problem.constants["DELTA_M"])

    gaussians = [ROOT.RooGaussModel(f"{name}_model", "", dt, p["bias"], p[name], error) for name in ("tail", "core")]
    resolution = ROOT.RooAddModel("resolution", "", gaussians, [p["f_tail"]])
    if decay == "RooBDecay":
        sine = ROOT.RooFormulaVar("sine", "tag*(1-2*mistag)*S", [tag, mistag, p["S"]])
        cosine = ROOT.RooFormulaVar("cosine", "-tag*(1-2*mistag)*C", [tag, mistag, p["C"]])
        terms = p["lifetime"], zero, one, zero, cosine, sine, delta_m
        model = ROOT.RooBDecay("model", "", dt, *terms, resolution, ROOT.RooBDecay.DoubleSided)
    else:
        # This class knows that the oscillation cancels in the sum over the tags.
        terms = p["lifetime"], delta_m, mistag, p["C"], p["S"], zero, zero
        model = ROOT.RooBCPGenDecay("model", "", dt, tag, *terms, resolution, ROOT.RooBCPGenDecay.DoubleSided)

    constraints = [
        ROOT.RooGaussian(f"{name}_control", "", p[name], constant(centre), constant(width))
        for name, (centre, width) in problem.constraints.items()
    ]
    columns = problem.events | {"tag": problem.events["tag"].astype("int32")}
    data = ROOT.RooDataSet.from_numpy(columns, [dt, tag, error, mistag])
    options = {"ConditionalObservables": {error, mistag}, "ExternalConstraints": set(constraints)}
    return time_model(model, data, p, problem.parameters, backend, **options)
