"""RooFit's side of tests/formats/hs3/test_root.py, to be run by a Python that has ROOT.

    roofit_hs3.py evaluate FILE POINTS OUT    the likelihood of an HS3 file at some points
    roofit_hs3.py mass EVENTS FILE            export the benchmarks' mass model
    roofit_hs3.py histfactory ROOTFILE FILE   export what hist2workspace made

The model of an export is also evaluated at points near its start, which go to FILE.points with its values.
"""

import json
import sys
from pathlib import Path

import numpy as np
import ROOT


def model_of(workspace):
    return workspace["ModelConfig"].GetPdf() if workspace.obj("ModelConfig") else workspace["model"]


def likelihood(workspace, data: str, points: list[dict[str, float]]) -> list[float]:
    config = workspace.obj("ModelConfig")
    # RooFit raises a negative yield of a histosys to 0, which neither HS3 nor pyhf does.
    for function in workspace.allFunctions():
        if isinstance(function, ROOT.PiecewiseInterpolation):
            function.setPositiveDefinite(False)
    options = {key: getattr(config, f"Get{key}")() for key in ("GlobalObservables", "ExternalConstraints") if config}
    nll = model_of(workspace).createNLL(workspace[data], **{key: each for key, each in options.items() if each})
    found = []
    for point in points:
        for name, value in point.items():
            workspace[name].setVal(value)
        found.append(nll.getVal())
    return found


def evaluate(file: str, points: str, out: str) -> None:
    # RooFit's default of 1e-7 would hide differences of that size.
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsRel(1e-11)
    ROOT.RooAbsReal.defaultIntegratorConfig().setEpsAbs(1e-11)
    workspace = ROOT.RooWorkspace("workspace")
    if not ROOT.RooJSONFactoryWSTool(workspace).importJSON(file):
        sys.exit(f"ROOT cannot read {file}")
    Path(out).write_text(json.dumps(likelihood(workspace, "observed", json.loads(Path(points).read_text()))))


def export(workspace, data: str, file: str) -> None:
    ROOT.RooJSONFactoryWSTool(workspace).exportJSON(file)
    generator = np.random.default_rng(0)
    free = [p for p in model_of(workspace).getParameters(workspace[data]) if not p.isConstant()]
    steps = [{p: generator.normal() * (0.01 * p.getVal() or 0.8) for p in free} for _ in range(4)]
    points = [{p.GetName(): p.getVal() + step for p, step in each.items()} for each in steps]
    Path(f"{file}.points").write_text(json.dumps([points, likelihood(workspace, data, points)]))


def mass(events: str, file: str) -> None:
    from benchmarks.unbinned.with_roofit import build_components
    from benchmarks.unbinned.workloads import WORKLOADS

    sample, workspace = np.load(events), ROOT.RooWorkspace("workspace")
    x = ROOT.RooRealVar("x", "", *WORKLOADS["mass"].limits)
    p = {name: ROOT.RooRealVar(name, "", *each) for name, each in WORKLOADS["mass"].parameters(len(sample)).items()}
    components = build_components("mass", x, p)
    workspace.Import(ROOT.RooAddPdf("model", "", components, [p["nsig"], p["nbkg"]]))
    workspace.Import(ROOT.RooDataSet.from_numpy({"x": sample}, [x], name="events"))
    # ROOT 6.40 crashes on exporting the ModelConfig of a model that is not simultaneous, so there is none.
    export(workspace, "events", file)


def histfactory(made: str, file: str) -> None:
    with ROOT.TFile(made) as opened:
        export(opened["combined"], "obsData", file)


if __name__ == "__main__":
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    {"evaluate": evaluate, "mass": mass, "histfactory": histfactory}[sys.argv[1]](*sys.argv[2:])
