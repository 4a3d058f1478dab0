"""Legends, and room for them above what is drawn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from fitgraph._typing import Floats
from fitgraph.display.plots.style import font_size

Entries = Sequence[tuple[Any, str]]
OPAQUE: dict[str, Any] = {"frameon": True, "edgecolor": "none", "framealpha": 0.9}
_SHRINKING = (1.0, 0.85, 0.72, 0.6, 0.5)
# Of the axes.
_MAX_WIDTH, _MAX_HEIGHT = 0.96, 0.42


def legend(owner: Axes | Figure, entries: Entries, **options: Any) -> Legend:
    size = options.setdefault("fontsize", font_size("legend.fontsize"))
    options = {"frameon": False, "title_fontsize": size, "alignment": "left", "columnspacing": 1.0, **options}
    # The texts are set afterwards, because some versions of matplotlib drop a label that starts with "_".
    box = owner.legend([handle for handle, _ in entries], ["-"] * len(entries), **options)
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set_text(words)
    return box


def legend_above(axes: Axes, entries: Entries, x: Floats, y: Floats, **options: Any) -> None:
    """In the upper corner that needs least room, with the y axis extended until the points (x, y) lie below it."""
    if mpl.rcParams["legend.loc"] != "best":
        legend(axes, entries, **options)
        return
    # Reading the limits applies any pending autoscaling.
    axes.get_xlim(), (bottom := axes.get_ylim()[0])
    to_axes = axes.transScale + axes.transLimits
    across, up = to_axes.transform(np.column_stack([x, y])).T
    known = np.isfinite(across) & np.isfinite(up)
    across, up = across[known], np.minimum(up[known], 1)
    choices: list[Any] = []
    for factor in _SHRINKING:
        for columns in range(1, min(math.ceil(len(entries) / 3), 3) + 1):
            shape = {"fontsize": factor * font_size("legend.fontsize"), "ncols": columns}
            box = legend(axes, entries, loc="upper left", **shape, **options)
            left, low, width, height = box.get_window_extent().transformed(axes.transAxes.inverted()).bounds
            if (width + left > _MAX_WIDTH or height > _MAX_HEIGHT) and (factor != _SHRINKING[-1] or choices):
                continue
            for corner, distance in ("upper right", 1 - across), ("upper left", across):
                stretch = up[distance < left + width + 0.02].max(initial=0) / max(low - 0.02, 0.3)
                choices.append((max(stretch, 1), shape | {"loc": corner}))
        if choices:
            break
    stretch, best = min(choices, key=lambda choice: choice[0])
    legend(axes, entries, **best, **options)
    axes.set_ylim(bottom, to_axes.inverted().transform((0, stretch))[1])
