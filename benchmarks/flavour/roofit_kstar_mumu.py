"""The model of examples/kstar_mumu.py in RooFit. No angular term has a parameter, so each is integrated only once."""

import ROOT

from benchmarks.flavour.problem import Problem
from benchmarks.unbinned.with_roofit import time_model

ANGLES = "cos_l", "cos_k", "phi"
SIN2_L, SIN2_K = "(1-cos_l*cos_l)", "(1-cos_k*cos_k)"
ACCEPTANCE = "(1-0.3*cos_l*cos_l)*(1-0.2*cos_k-0.15*cos_k*cos_k)+0.05*cos_l*cos_l*cos(2*phi)"
# The function that each coefficient multiplies. FT is 1 - FL.
TERMS = {
    "FT": f"0.5*{SIN2_K}*(1+cos_l*cos_l)",
    "FL": f"2*cos_k*cos_k*{SIN2_L}",
    "AFB": f"4./3*{SIN2_K}*cos_l",
    "S3": f"{SIN2_K}*{SIN2_L}*cos(2*phi)",
    "S9": f"{SIN2_K}*{SIN2_L}*sin(2*phi)",
    "S4": f"4*cos_k*cos_l*sqrt({SIN2_K}*{SIN2_L})*cos(phi)",
    "S8": f"4*cos_k*cos_l*sqrt({SIN2_K}*{SIN2_L})*sin(phi)",
    "S5": f"2*cos_k*sqrt({SIN2_K}*{SIN2_L})*cos(phi)",
    "S7": f"2*cos_k*sqrt({SIN2_K}*{SIN2_L})*sin(phi)",
}


def time_fit(problem: Problem, backend: str) -> dict:
    x = {name: ROOT.RooRealVar(name, "", *limits) for name, limits in problem.ranges.items()}
    p = {name: ROOT.RooRealVar(name, "", *each) for name, each in problem.parameters.items()}
    angles = [x[name] for name in ANGLES]

    terms = [ROOT.RooFormulaVar(f"term_{name}", f"{term}*({ACCEPTANCE})", angles) for name, term in TERMS.items()]
    transverse = ROOT.RooFormulaVar("FT", "1-FL", [p["FL"]])
    coefficients = [p.get(name, transverse) for name in TERMS]
    if backend == "codegen":
        # The code generator cannot integrate in three dimensions, so it is given the integrals as constants.
        integrals = [ROOT.RooFit.RooConst(term.createIntegral(set(angles)).getVal()) for term in terms]
        total = ROOT.RooAddition("total", "", integrals, coefficients)
        shares = [ROOT.RooRatio(f"share_{each.GetName()}", "", each, total) for each in coefficients]
        rate = ROOT.RooRealSumFunc("rate", "", terms, shares)
        decay = ROOT.RooWrapperPdf("decay", "", rate, True)
    else:
        decay = ROOT.RooRealSumPdf("decay", "", terms, coefficients)
    peak = ROOT.RooGaussian("peak", "", x["mass"], p["m_B"], p["width"])
    signal = ROOT.RooProdPdf("signal", "", [decay, peak])

    shapes = [ROOT.RooChebychev(f"{name}_shape", "", x[name], [p[f"{name}_1"], p[f"{name}_2"]]) for name in ANGLES]
    shapes.append(ROOT.RooExponential("mass_shape", "", x["mass"], p["slope"]))
    background = ROOT.RooProdPdf("background", "", shapes)

    model = ROOT.RooAddPdf("model", "", [signal, background], [p["n_signal"], p["n_background"]])
    data = ROOT.RooDataSet.from_numpy(problem.events, list(x.values()))
    return time_model(model, data, p, problem.parameters, backend)
