"""The binned fit in RooFit, on what hist2workspace makes of pyhf's XML."""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import ROOT

from benchmarks.timing import Job, cold_and_warm
from benchmarks.unbinned.workloads import answer


def write_root(path: str) -> None:
    folder = Path(path).with_suffix("")
    subprocess.run([Path(sys.executable).with_name("hist2workspace"), "FitConfig.xml"], cwd=folder, check=True)


def pyhf_name(name: str) -> str:
    if factor := re.fullmatch(r"gamma_(.*)_bin_(\d+)", name):
        return f"{factor[1]}[{factor[2]}]"
    return "lumi" if name == "Lumi" else name.removeprefix("alpha_")


def write_nodes(count: int, path: str) -> None:
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    workspace = ROOT.RooWorkspace("w")
    workspace.factory("x[0,10]")
    for i in range(count // 6):
        workspace.factory(f"SUM::s{i}(f{i}[0,1]*Gaussian::a{i}(x,m{i}[0,9],w{i}[1,2]),Gaussian::b{i}(x,m{i},w{i}))")
    workspace.writeToFile(path)


def time_job(job: str, path: str, budget: float, backend: str) -> dict:
    return cold_and_warm(builder(path, backend, pyhf_name), budget)


def run_once(path: str) -> dict:
    return builder(path, "cpu", str)()()


def builder(path: str, backend: str, renamed: Callable[[str], str]) -> Callable[[], Job]:
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    file = ROOT.TFile(str(next(Path(path).with_suffix("").rglob("*_combined_*_model.root"))))
    # The file owns the workspace, and must outlive this function.
    ROOT.SetOwnership(file, False)
    workspace = file["combined"]
    config, data = workspace["ModelConfig"], workspace["obsData"]
    parameters = config.GetPdf().getParameters(data)
    # With the errors that HistFactory sets, which give Minuit good first steps.
    start = parameters.snapshot()
    floating = {renamed(p.GetName()): p for p in parameters if not p.isConstant()}

    def build() -> Job:
        nll = config.GetPdf().createNLL(data, GlobalObservables=config.GetGlobalObservables(), EvalBackend=backend)

        def fit() -> dict:
            parameters.assign(start)
            minimizer = ROOT.RooMinimizer(nll)
            minimizer.setPrintLevel(-1)
            minimizer.setStrategy(0)
            # Without this, rounding puts Minuit's numerical Hessian 4% off.
            minimizer.setOffsetting(True)
            statuses = minimizer.minimize("Minuit2", "Migrad"), minimizer.hesse()
            # A parameter's own error is bent by Minuit's transformation near a bound, and the covariance is not.
            found = minimizer.save()
            covariance, order = found.covarianceMatrix(), found.floatParsFinal()
            errors = (covariance(*[order.index(p.GetName())] * 2) ** 0.5 for p in floating.values())
            values = (p.getVal() for p in floating.values())
            return answer(not any(statuses), zip(floating, values, errors, strict=True))

        return fit

    return build
