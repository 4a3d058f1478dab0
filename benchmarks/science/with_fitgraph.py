"""Ordinary NumPy and SciPy code, in fitgraph."""

import numpy as np
import scipy.integrate
import scipy.optimize  # noqa: F401 (Imports are off the clock.)

import fitgraph as fg
from benchmarks.science import problems
from benchmarks.timing import Job, cold_and_warm


def time_gaussian_process(points: int) -> dict:
    def build() -> Job:
        both = fg.value_and_grad(problems.gaussian_process(points))
        return lambda: {"answer": np.hstack(both(problems.KERNEL_START)).tolist()}

    return cold_and_warm(build)


def time_ode() -> dict:
    y, parameters = problems.counted_prey(), list(map(fg.Parameter, "ab", problems.ODE_START))

    def build() -> Job:
        loss = fg.LeastSquares(problems.prey, problems.TIMES, y, problems.ODE_ERROR, parameters)
        return lambda: {"answer": list(fg.fit(loss).values.values())}

    return cold_and_warm(build)


def beam(count: int) -> "fg.System":
    """A cantilever of unit length and width 0.1, with a unit load on its tip."""
    step, loads = 1 / count, np.zeros(2 * count)
    lengths, loads[-2] = np.array([1, step, 1, step]), -1
    unit = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]) * np.outer(lengths, lengths)

    def stiffnesses(h):
        return (0.1 * h**3 / 12)[:, None, None] * unit / step**3

    def displacements(stiffnesses):
        matrix = np.zeros((2 * count + 2, 2 * count + 2))
        for i in range(count):
            matrix[2 * i : 2 * i + 4, 2 * i : 2 * i + 4] += stiffnesses[i]
        return np.linalg.solve(matrix[2:, 2:], loads)

    def compliance(displacements):
        return loads @ displacements

    def volume(h):
        return np.sum(h * 0.1 * step)

    return fg.System([stiffnesses, displacements, compliance, volume])


def time_beam(count: int) -> dict:
    limits = {"bounds": {"h": (0.01, 10)}, "constraints": {"volume": (0.01, 0.01)}, "tol": 1e-9}

    def build() -> Job:
        system = beam(count)
        return lambda: {"answer": [system.optimize("compliance", "h", {"h": np.ones(count)}, **limits).objective]}

    return cold_and_warm(build, budget_seconds=3)
