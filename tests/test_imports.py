"""What a new process has to import."""

import importlib
import subprocess
import sys

import pytest

from fitgraph import _scipy

FIT = """
import sys, numpy as np, fitgraph as fg
x, hf = fg.Observable("x", 0, 1), fg.histfactory
assert fg.pdf.Gaussian(x, fg.Parameter("mean", 0.5), 0.2).fit(np.linspace(0.2, 0.9, 50)).valid
samples = [hf.Sample("s", [5.0], [hf.NormFactor("mu")]), hf.Sample("b", [50.0], [hf.ShapeSys("e", [5.0])])]
assert fg.hypotest(fg.Workspace([hf.Channel("c", [53.0], samples)]).nll(), "mu").valid
assert not {"scipy.linalg", "scipy.stats", "uproot", "pandas", "matplotlib"} & sys.modules.keys()
import scipy.linalg, scipy.special
assert scipy.linalg.cholesky([[4.0]]) == 2 and scipy.special.erf(0) == 0
"""


def test_a_fit_needs_no_heavy_package_and_leaves_scipy_in_order():
    subprocess.run([sys.executable, "-W", "error", "-c", FIT], check=True)


@pytest.mark.parametrize(
    ("routines", "names"),
    [("blas", "dtrsv daxpy"), ("lapack", "dpotrf dposv dtrtrs"), ("special", "erf gammaln gammaincc chdtrc")],
)
def test_routines_are_scipys_public_ones(routines, names):
    ours = getattr(_scipy, routines)
    for name in names.split():
        assert getattr(ours, name) is getattr(importlib.import_module(ours._public), name)
