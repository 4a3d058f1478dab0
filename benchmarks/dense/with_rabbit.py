"""The dense fit in rabbit, with its Krylov minimiser and no errors of the simulation."""

import argparse
import tempfile

import hist
import numpy as np
from rabbit import fitter, inputdata, tensorwriter, tfhelpers

from benchmarks.dense.problem import Problem, make
from benchmarks.timing import Job, cold_and_warm, peak_bytes
from benchmarks.unbinned.workloads import answer

SWITCHED_OFF = "globalImpactsDisableJVP", "covarianceFit", "chisqFit", "diagnostics"
SETTINGS = {
    "minimizerMethod": "trust-krylov",
    "POIMode": "mu",
    "expectSignal": 1.0,
    "allowNegativePOI": True,
    "noBinByBinStat": True,
    "binByBinStatMode": "lite",
    "binByBinStatType": "automatic",
    "prefitUnconstrainedNuisanceUncertainty": 0.0,
    **dict.fromkeys(SWITCHED_OFF, False),
    **{name: [] for name in ("freezeParameters", "setConstraintMinimum", "unblind")},
}


def _write(problem: Problem, folder: str) -> None:
    axis = hist.axis.Regular(len(problem.observed), 0, 1, name="x", flow=False)

    def filled(contents: np.ndarray) -> hist.Hist:
        made = hist.Hist(axis, storage=hist.storage.Weight())
        made.view().value = contents
        return made

    writer = tensorwriter.TensorWriter(systematic_type="normal")
    writer.add_channel([axis], "all")
    writer.add_data(filled(problem.observed), "all")
    for name, contents in problem.nominal.items():
        writer.add_process(filled(contents), name, "all", signal=name == "signal")
        for number, shift in enumerate(problem.shifts[name]):
            writer.add_systematic(filled(contents + shift), f"s{number}", name, "all")
    writer.write(outfolder=folder, outfilename="model")


def time_fit(bins: int, systematics: int) -> dict:
    def build() -> Job:
        model = inputdata.FitInputData(f"{folder}/model.hdf5")
        peer = fitter.Fitter(model, argparse.Namespace(**SETTINGS))

        def fit() -> dict:
            peer.defaultassign()
            peer.set_nobs(model.data_obs)
            peer.minimize()
            _, gradient, hessian = peer.loss_val_grad_hess()
            return answer(True, [("mu", peer.x[0], np.sqrt(tfhelpers.edmval_cov(gradient, hessian)[1][0, 0]))])

        return fit

    with tempfile.TemporaryDirectory() as folder:
        _write(make(bins, systematics), folder)
        return cold_and_warm(build, budget_seconds=5) | {"peak_bytes": peak_bytes()}
