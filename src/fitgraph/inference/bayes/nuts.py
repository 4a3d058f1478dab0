"""Chains of nutpie's No-U-Turn sampler, each on a thread of its own, through its interface for compiled densities."""

from __future__ import annotations

import contextlib
import ctypes
import math
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.codegen.layout import STATUS, THREADS
from fitgraph.codegen.llvm import log_density
from fitgraph.codegen.runtime.program import Bound
from fitgraph.errors import FitgraphError
from fitgraph.inference.bayes.posterior import imported

_POINTER = ctypes.POINTER(ctypes.c_double)
_LogDensity = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, _POINTER, _POINTER, _POINTER, ctypes.c_void_p)

_Draw = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, ctypes.c_uint64, _POINTER, _POINTER, ctypes.c_void_p)


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


class NativeDensity:
    """`bound` maps a point to the gradient and the value."""

    def __init__(self, bound: Bound) -> None:
        frame = self._frame = bound.new_frame()
        frame.slots[THREADS], arrays = 1, [frame.slots, frame.own_input(0), *frame.outputs]
        self.function, self.draw = log_density.log_density(), log_density.draw()
        self.addresses = np.array([_address(frame.kernel.call), *(each.ctypes.data for each in arrays)], np.int64)

    def raise_failure(self) -> None:
        if self._frame.slots[STATUS]:
            self._frame.raise_failure()


class PythonDensity:
    """An exception cannot pass through the sampler, so it is kept until the end."""

    def __init__(self, density: Callable[[Floats], tuple[float, Floats]], draws: int) -> None:
        self._density, self.function, self.addresses = density, _LogDensity(self._call), np.zeros(1, np.int64)
        self.draw, self._left, self._errors = _Draw(self._keep), draws, list[Exception]()
        self._state: int | None = None

    def _keep(self, size: int, _: int, point: Any, kept: Any, __: int) -> int:
        ctypes.memmove(kept, point, 8 * size)
        self._left -= 1
        if not self._left:
            ctypes.pythonapi.PyGILState_Release(self._state)
        return 0

    def _call(self, size: int, point: Any, gradient: Any, value: Any, _: int) -> int:
        if self._state is None:
            # Python would otherwise make a new state for this thread at each call, and each kernel a new frame.
            self._state = ctypes.pythonapi.PyGILState_Ensure()
            np.seterr(all="ignore")
        if self._errors:
            return log_density.NOT_FINITE
        try:
            ctypes.memmove((z := np.empty(size)).ctypes.data, point, 8 * size)
            value[0], slopes = self._density(z)
            ctypes.memmove(gradient, slopes.tobytes(), 8 * size)
            return 0 if math.isfinite(value[0] + slopes.sum()) else log_density.NOT_FINITE
        except Exception as error:
            self._errors.append(error)
            return log_density.NOT_FINITE

    def raise_failure(self) -> None:
        if self._errors:
            raise self._errors[0]


class Chain:
    """It starts at once, from a draw of a standard normal. Leaving its `with` block stops it."""

    def __init__(
        self, density: NativeDensity | PythonDensity, size: int, seed: int, settings: Mapping[str, Any]
    ) -> None:
        nutpie, self._density, self._size = imported("nutpie"), density, size
        model = nutpie.compile_pymc.CompiledPyMCModel(
            compiled_logp_func=SimpleNamespace(address=_address(density.function), owner=density),
            compiled_expand_func=SimpleNamespace(address=_address(density.draw)),
            initial_point_func=lambda own: np.random.default_rng(own).normal(0, 1, size),
            user_data=density.addresses,
            n_expanded=size,
            shape_info=(["z"], None, [(size,)]),
            _n_dim=size,
            _shapes={"z": (size,)},
            **dict.fromkeys(["dims", "shared_data", "logp_func", "expand_func", "_coords"]),
        )
        self._sampler = nutpie.sample(
            model, chains=1, cores=1, seed=seed, progress_bar=False, blocking=False, return_raw_trace=True, **settings
        )

    def __enter__(self) -> Chain:
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        if kind is not None:
            # One that has failed or finished has nothing to cancel.
            with contextlib.suppress(RuntimeError, ValueError):
                self._sampler.cancel()

    def result(self) -> tuple[Floats, Floats]:
        """The draws after the warm-up, and which of them diverged."""
        import pyarrow

        try:
            (draws,), (statistics,) = self._sampler.wait().get_arrow_trace()
        except RuntimeError as error:
            self._density.raise_failure()
            raise FitgraphError(f"The sampler failed: {error}") from None
        self._density.raise_failure()
        z = pyarrow.array(draws.column("z")).flatten().to_numpy().reshape(-1, self._size)
        tuning, diverging = (np.array(pyarrow.array(statistics.column(name))) for name in ("tuning", "diverging"))
        return z[~tuning], diverging[~tuning] * 1.0
