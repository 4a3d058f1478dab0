"""What every RooFit job does before anything else."""

from pathlib import Path

import ROOT


def choose_vector_library() -> None:
    """Left to itself, ROOT 6.40 can load its unvectorised library on a processor that has AVX-512."""
    cpuinfo = Path("/proc/cpuinfo")
    flags = set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()
    if flags >= {"avx512f", "avx512cd", "avx512vl", "avx512bw", "avx512dq"}:
        ROOT.gEnv.SetValue("RooFit.BatchCompute", "avx512")
    elif "avx2" in flags:
        ROOT.gEnv.SetValue("RooFit.BatchCompute", "avx2")
