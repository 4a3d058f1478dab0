"""Matches the axes that a user gives as `ax=` with the panels of a plot."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fitgraph.errors import InputError

# A panel's main axes, and those for its pulls or its ratio.
Place = tuple[Axes, Axes | None]


def places_in(given: Any, count: int, is_paired: bool, advice: str) -> list[Place]:
    listed = _from_grid(given, count) if isinstance(given, np.ndarray) else given
    listed = list(listed) if isinstance(listed, list | tuple) else [listed]
    if is_paired and count == 1 and len(listed) == 2 and all(isinstance(each, Axes) for each in listed):
        listed = [listed]
    groups = [list(each) if isinstance(each, list | tuple | np.ndarray) else [each] for each in listed]
    if not all(isinstance(each, Axes) for group in groups for each in group):
        raise InputError(f"ax= must be matplotlib axes, or a list of them, not {given!r:.60}.")
    if len(groups) != count or not all(0 < len(group) <= 1 + is_paired for group in groups):
        each = "one axes or a pair (upper, lower)" if is_paired else "one axes"
        wanted = f"one panel, so ax= needs {each}" if count == 1 else f"{count} panels, so ax= needs a list of {count}"
        more = "" if count == 1 else f", each {each}"
        raise InputError(f"This plot has {wanted}{more}. It got {sum(map(len, groups))} axes. {advice}".strip())
    if len({each.figure.figure for group in groups for each in group}) > 1:
        raise InputError("The axes in ax= must all belong to one figure.")
    return [(group[0], group[1] if len(group) == 2 else None) for group in groups]


def _from_grid(grid: Any, count: int) -> list[Any]:
    """In what `subplots` returns, the axes of a pair lie above each other."""
    if grid.ndim == 2 and grid.size == 2 * count and all(isinstance(each, Axes) for each in grid.flat):
        if grid.shape[1] == 2 and grid[0, 0].get_position().y0 > grid[0, 1].get_position().y1 - 1e-6:
            return list(grid)
        if len(grid) % 2 == 0:
            return list(zip(grid[::2].flat, grid[1::2].flat, strict=True))
    return list(grid.flat)
