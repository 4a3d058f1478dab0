"""A peak on a falling background. Each variation is a ripple of 0.1%, the same up and down."""

from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    """By sample: the nominal contents, and a row of shifts for each systematic."""

    nominal: dict[str, np.ndarray]
    shifts: dict[str, np.ndarray]
    observed: np.ndarray


def make(bins: int, systematics: int) -> Problem:
    generator, x = np.random.default_rng(0), np.linspace(0, 1, bins)
    nominal = {"signal": 100 + 2e4 * np.exp(-50 * (x - 0.5) ** 2), "background": 3e4 * np.exp(-2 * x)}
    shifts = {name: np.empty((systematics, bins)) for name in nominal}
    for name, rows in shifts.items():
        for row in rows:
            row[:] = 1e-3 * nominal[name] * np.cos(generator.uniform(0, 400) * x + generator.uniform(0, 7))
    pulls = generator.normal(size=systematics)
    expected = sum(nominal[name] + pulls @ shifts[name] for name in nominal)
    return Problem(nominal, shifts, generator.poisson(expected).astype(float))
