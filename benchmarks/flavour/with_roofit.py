"""The sin 2β and K*μμ fits in RooFit."""

from pathlib import Path

import ROOT

from benchmarks.flavour import roofit_kstar_mumu, roofit_sin2beta
from benchmarks.flavour.problem import Problem

FITS = {"sin2beta": roofit_sin2beta.time_fit, "kstar-mumu": roofit_kstar_mumu.time_fit}


def _choose_vector_library() -> None:
    """Left to itself, ROOT 6.40 can load its unvectorised library on a processor that has AVX-512."""
    cpuinfo = Path("/proc/cpuinfo")
    flags = set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()
    if flags >= {"avx512f", "avx512cd", "avx512vl", "avx512bw", "avx512dq"}:
        ROOT.gEnv.SetValue("RooFit.BatchCompute", "avx512")
    elif "avx2" in flags:
        ROOT.gEnv.SetValue("RooFit.BatchCompute", "avx2")


def time_fit(workload: str, sample: str, **options: str) -> dict:
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    _choose_vector_library()
    return FITS[workload](Problem.read(sample), **options)
