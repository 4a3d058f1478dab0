"""Finds the stand-in for a function, a method or an object of SciPy's."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

from fitgraph.tracing.array import cannot, holds_traced
from fitgraph.tracing.recording import active

# By SciPy's package: the module here, and the names that it stands in for.
PACKAGES = {
    "fft": ("signal", "fft ifft irfft rfft"),
    "integrate": ("integrate", "cumulative_trapezoid odeint quad simpson solve_ivp trapezoid"),
    "interpolate": ("interpolate", "CubicSpline interp1d make_interp_spline splev"),
    "linalg": (
        "linalg",
        "cho_factor cho_solve cholesky det eigh eigvalsh expm inv lstsq norm pinv solve "
        "solve_discrete_lyapunov solve_triangular svd svdvals",
    ),
    "ndimage": ("signal", "gaussian_filter gaussian_filter1d"),
    "optimize": ("optimize", "bisect brenth brentq fsolve newton ridder root root_scalar toms748"),
    "signal": ("signal", "convolve fftconvolve oaconvolve"),
}
# They call a function, in which traced values may hide.
_SOLVERS = frozenset(["odeint", "quad", "solve_ivp", *PACKAGES["optimize"][1].split()])


def _module(name: str) -> Any:
    return importlib.import_module(f"fitgraph.tracing.scipy.{name}")


def of(function: Any) -> Callable[..., Any] | None:
    owner, name = getattr(function, "__self__", function), getattr(function, "__name__", "")
    if (package := type(owner).__module__.split(".")[:2]) in (["scipy", "stats"], ["scipy", "interpolate"]):
        is_usable = package[1] == "stats" or owner is function
        return functools.partial(_of_object, function, package[1]) if is_usable else None
    if isinstance(name, str) and str(getattr(function, "__module__", "")).startswith("scipy."):
        for own, (module, names) in PACKAGES.items():
            if name in names.split() and getattr(sys.modules.get(f"scipy.{own}"), name, None) is function:
                return functools.partial(_of_function, function, f"scipy.{own}.{name}", module)
    return None


def _of_object(function: Any, module: str, /, *args: Any, **kwargs: Any) -> Any:
    rule = _module(module).stand_in(function) if holds_traced([*args, *kwargs.values()]) else None
    return (rule or function)(*args, **kwargs)


class _HoldsTraced(Exception):
    pass


def _plain(argument: Any) -> Any:
    """A solver whose function has no traced value stays SciPy's own."""
    from fitgraph.tracing.python.calls import call

    def checked(*args: Any) -> Any:
        if holds_traced([result := call(argument, *args)]):
            raise _HoldsTraced
        return result

    return checked if callable(argument) else argument


def _of_function(function: Any, path: str, module: str, /, *args: Any, **kwargs: Any) -> Any:
    if not holds_traced([*args, *kwargs.values()]):
        if function.__name__ not in _SOLVERS or (trace := active.get()) is None:
            return function(*args, **kwargs)
        mark = trace.mark()
        with contextlib.suppress(_HoldsTraced):
            return function(*(_plain(each) for each in args), **{key: _plain(each) for key, each in kwargs.items()})
        trace.roll_back(mark)
    rule = _module(module).STAND_INS[function.__name__]
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError as error:
        raise cannot(f"this call of {path} ({error})", "Leave that argument out.") from None
    return rule(*args, **kwargs)
