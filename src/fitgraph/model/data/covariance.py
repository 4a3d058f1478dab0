"""Checks a covariance matrix that a user gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._scipy import lapack
from fitgraph._typing import Floats
from fitgraph.errors import InputError


def cholesky_of(given: Any, names: Sequence[str], what: str) -> Floats:
    """Its lower factor. `names` are those of its rows."""
    try:
        matrix = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a matrix of numbers, not {given!r}.") from None
    if matrix.shape != (len(names), len(names)):
        raise InputError(f"{what} must have the shape {(len(names), len(names))}, not {matrix.shape}.")
    if not np.isfinite(matrix).all():
        raise InputError(f"{what} has entries that are not finite.")
    sizes = np.sqrt(abs(matrix.diagonal()))
    if (entry := first_of(np.argwhere(abs(matrix - matrix.T) > 1e-8 * np.outer(sizes, sizes))[:1])) is not None:
        i, j = entry
        raise InputError(
            f"{what} is not symmetric: {matrix[i, j]:g} and {matrix[j, i]:g} for '{names[i]}' and '{names[j]}'."
        )
    lower, failed = lapack.dpotrf(matrix, lower=True)
    weak = [failed - 1] if failed else np.flatnonzero(lower.diagonal() < 1e-7 * sizes).tolist()
    if (i := first_of(weak)) is not None:
        raise InputError(
            f"{what} is not positive definite: given the rows before it, '{names[i]}' has no variance left."
        )
    return lower  # type: ignore[no-any-return]
