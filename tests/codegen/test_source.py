"""The code that `source` prints is run, and compared with the compiled function."""

import ctypes
import shutil
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from tracing.test_control_flow import FUNCTIONS, POINTS

import fitgraph as fg
from fitgraph import Parameter, histfactory, pdf


def as_python(code):
    exec(code, namespace := {})
    return namespace


@pytest.fixture
def as_c(tmp_path):
    def build(code, name):
        """The function, which takes numbers and arrays."""
        if sys.platform == "win32" or not shutil.which("cc"):
            pytest.skip("no C compiler for Unix")
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.c"
        path.write_text(code)
        flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-O1", "-shared", "-fPIC"]
        done = subprocess.run(
            ["cc", *flags, path, "-o", path.with_suffix(".so"), "-lm"], capture_output=True, text=True
        )
        assert not done.returncode, done.stderr
        function = getattr(ctypes.CDLL(path.with_suffix(".so")), name)
        function.restype = ctypes.c_double if f"double {name}(" in code else ctypes.c_int
        kinds = {float: ctypes.c_double, int: ctypes.c_longlong, np.ndarray: lambda a: ctypes.c_void_p(a.ctypes.data)}
        return lambda *args: function(*(kinds[type(arg)](arg) for arg in args))

    return build


def test_the_simplest_derivatives(as_c):
    def f(x, y):
        return x * x * y

    def g(v):
        return v[0] * v[0] * v[1]

    by_x, v, out = fg.grad(f, "x"), np.array([3.0, 4.0]), np.zeros(2)
    assert by_x(3.0, 4.0) == 24 and fg.grad(g)(v).tolist() == [24, 9]
    assert as_python(by_x.source(3.0, 4.0))["f_gradient_x"](3.0, 4.0) == 24
    assert by_x.source(3.0, 4.0).endswith("def f_gradient_x(x, y):\n    return y * (x + x)\n")
    assert as_python(fg.grad(g).source(v))["g_gradient_v"](v).tolist() == [24, 9]
    assert as_c(by_x.source(3.0, 4.0, language="c"), "f_gradient_x")(3.0, 4.0) == 24
    assert as_c(fg.grad(g).source(v, language="c"), "g_gradient_v")(2, v, out) == 0 and out.tolist() == [24, 9]
    llvm.parse_assembly(by_x.source(3.0, 4.0, language="llvm")).verify()


def specials(x, y):
    return (
        special.voigt_profile(x, 1 + y * y, 0.5)
        + special.wofz(x + 1j * y).imag
        + special.gammaln(3 + x)
        + special.exprel(x * y)
        + special.expit(y) / np.cosh(x)
        + np.sign(y) * np.maximum(x, y) ** 2
        + (2 + np.sin(x)) ** y
    )


@pytest.mark.parametrize("function", [*FUNCTIONS, specials])
def test_functions_with_their_gradients(function, as_c):
    both, name = fg.value_and_grad(function, (0, 1)), function.__name__
    python = as_python(both.source(1.0, 1.0))[both.__name__]
    c, by_x, by_y = (
        as_c(fg.function(function).source(1.0, 1.0, language="c"), f"{name}_and_gradient"),
        *np.zeros((2, 1)),
    )
    for x, y in POINTS[:5].tolist():
        value, slopes = both(x, y)
        assert_allclose(np.hstack(python(x, y)), [value, *slopes], 1e-11, 1e-13)
        assert_allclose([c(x, y, by_x, by_y), *by_x, *by_y], [value, *slopes], 1e-11, 1e-13)


def formula():
    x = fg.Observable("x", 0, 20)
    signal = pdf.Custom(
        x, lambda x, a: 1 + 0.1 * np.abs(x) + np.sin(np.sqrt(np.abs(a * x + 0.1))), a=Parameter("α", 4.8)
    )
    background = pdf.Chebyshev(x, [Parameter("double", 0.4), Parameter('*/ x\n""" 1', -0.1)])
    model = pdf.Sum([signal, background], yields=[Parameter("nsig", 700), Parameter("nbkg", 300)])
    data = model.sample(1000, seed=1)
    return fg.NLL(model, data), [data]


def workspace():
    h = histfactory
    modifiers = [h.NormSys("a", 0.8, 1.3), h.HistoSys("b", [45, 50], [55, 58]), h.StatError("c", [3, 7])]
    samples = [h.Sample("signal", [12, 11], [h.NormFactor("mu")]), h.Sample("background", [50, 52], modifiers)]
    return fg.Workspace([h.Channel("region", [51, 48], samples)]).nll(), []


@pytest.mark.parametrize("build", [formula, workspace])
def test_likelihoods(build, as_c):
    nll, columns = build()
    point = np.array([parameter.start for parameter in nll.parameters]) * 1.01 + 0.01
    value, slopes = as_python(nll.source())["nll_and_gradient"](point, *columns)
    assert_allclose([value, *slopes], [nll(point), *nll.grad(point)], 1e-9)
    c = as_c(nll.source(language="c"), "nll_and_gradient")
    value = c(*map(len, columns), point, *columns, slopes := np.zeros(len(point)))
    assert_allclose([value, *slopes], [nll(point), *nll.grad(point)], 1e-9)
    llvm.parse_assembly(nll.source("llvm")).verify()


def test_refusals():
    with pytest.raises(fg.InputError, match="calls back"):
        fg.function(lambda x: fg.py_function(np.sin, x)).source(1.0, language="c")
    with pytest.raises(fg.InputError, match="no language 'fortran'"):
        fg.function(np.sin).source(1.0, language="fortran")
