"""The sin 2β and K*μμ fits in RooFit."""

import ROOT

from benchmarks.flavour import roofit_kstar_mumu, roofit_sin2beta
from benchmarks.flavour.problem import Problem

FITS = {"sin2beta": roofit_sin2beta.time_fit, "kstar-mumu": roofit_kstar_mumu.time_fit}


def time_fit(workload: str, sample: str, **options: str) -> dict:
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    return FITS[workload](Problem.read(sample), **options)
