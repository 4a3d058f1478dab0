"""What the plots share: figures that need no pyplot, labels, checks of options, and saving."""

from __future__ import annotations

import io
import numbers
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from fitgraph._typing import Floats
from fitgraph.display.text.columns import shortened
from fitgraph.errors import InputError
from fitgraph.model.variables import unknown_name

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, SKY, ORANGE = "#0072b2", "#d55e00", "#56b4e9", "#e69f00"
# The bands of one and two standard deviations, as they are usually drawn.
GREEN, YELLOW = "#7fcf8f", "#ffe680"
# For what is wrong.
RED = "#d62728"
_LONGEST_LABEL = 52


class NotebookFigure(Figure):
    """Shows in a notebook by itself, which a plain figure does only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return NotebookFigure(figsize=(width, height), dpi=110, layout="constrained")


def label(name: str) -> str:
    """A user's name, which matplotlib is to draw as it is written rather than as a formula."""
    return shortened(name, _LONGEST_LABEL).replace("$", r"\$")


def parameter_label(name: str, blind: Sequence[str], given: str | None) -> str:
    """For the axis of a parameter. A label that the user has `given` is marked too."""
    return (label(name) if given is None else given) + " (blind)" * (name in blind)


def label_axes(
    axes: Axes, names: Sequence[str], blind: Sequence[str], xlabel: str | None, ylabel: str | None, height: str
) -> None:
    """Each axis gets its parameter. With one parameter, the y axis shows `height`."""
    axes.set_xlabel(parameter_label(names[0], blind, xlabel))
    if len(names) == 1:
        axes.set_ylabel(height if ylabel is None else ylabel)
    else:
        axes.set_ylabel(parameter_label(names[1], blind, ylabel))


def legend(owner: Axes | Figure, entries: Sequence[tuple[Any, str]], **options: Any) -> Legend:
    # The texts are set afterwards, because some versions of matplotlib drop a label that starts with "_".
    box = owner.legend([handle for handle, _ in entries], ["-"] * len(entries), **{"frameon": False, **options})
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set_text(words)
    return box


def frame_pulls(axes: Axes, pulls: Floats) -> None:
    """The band, the limits and the label of a lower panel."""
    axes.axhspan(-2, 2, color=BLUE, alpha=0.1, linewidth=0)
    axes.axhline(0, color=BLUE, linewidth=1)
    reach = 1.15 * float(np.fmax.reduce(abs(pulls), initial=3.0))
    axes.set_ylim(-reach, reach)
    axes.set_ylabel("Pull")


def chosen_names(given: Any, known: Collection[str], kind: str) -> list[str]:
    """From a name, or something that has one, or a list of those."""
    listed = given if isinstance(given, list | tuple) and given else [given]
    names: list[Any] = [getattr(each, "name", each) for each in listed]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise unknown_name(name, known, kind)
    return names


def checked_top(top: int | None) -> int | None:
    if top is not None and (not isinstance(top, numbers.Integral) or top < 1):
        raise InputError(f"top must be a whole number from 1, or None for every parameter, not {top!r}.")
    return top


def finish(figure: Figure, path: str | os.PathLike[str] | None, title: str | None, valid: bool) -> Figure:
    """Add the title, mark a figure whose numbers cannot be trusted, and save it if there is a path."""
    if not valid:
        figure.supxlabel("Invalid fit", color=RED)
    if title:
        figure.suptitle(title)
    if path is not None:
        _save(figure, path)
    return figure


def plot_file(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The path of a plot must be a file name such as 'fit.png', not {path!r}.")
    # PGF needs a TeX installation even to be written.
    file, formats = Path(os.path.expanduser(path)), sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"})
    if file.suffix[1:].lower() not in formats:
        raise InputError(f"The plot '{file}' needs a suffix that names its format: .{', .'.join(formats)}.")
    return file


def _save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write the figure in the format that the path's suffix names."""
    file = plot_file(path)
    try:
        figure.savefig(file)
    except OSError as error:
        cause = (error.strerror or error) if file.parent.is_dir() else f"there is no folder '{file.parent}'"
        raise InputError(f"Cannot write the plot '{file}': {cause}.") from error
