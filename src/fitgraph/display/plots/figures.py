"""What the plots share: their options, their figure or the user's axes, labels, the numbers drawn, and saving."""

from __future__ import annotations

import difflib
import functools
import inspect
import io
import math
import numbers
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypedDict

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.display.plots.legends import Entries, legend_above
from fitgraph.display.plots.placement import Place, places_in
from fitgraph.display.plots.style import RED, font_size, main_colour, panel_size, scaled, thick
from fitgraph.display.plots.texts import check_label, literal, unit_in
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.model.variables import Caption, by_name, unknown_name

P = ParamSpec("P")


class Look(TypedDict, total=False):
    """The options that every plot takes."""

    ax: Any
    title: str | None
    experiment: str | None
    luminosity: str | None
    labels: Mapping[Any, str] | None


def options_of(function: Callable[..., Figure]) -> list[str]:
    own = inspect.signature(function).parameters.values()
    return [*(each.name for each in own if each.kind is each.KEYWORD_ONLY), *Look.__annotations__]


def plot(function: Callable[P, Figure]) -> Callable[P, Figure]:
    """Refuse a misspelt option, which `**look` would take in silence."""

    @functools.wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> Figure:
        known = options_of(function)
        if (option := first_of(name for name in options if name not in known)) is not None:
            raise unknown_name(option, known, "option")
        return function(*args, **options)

    return checked


class NotebookFigure(Figure):
    """Shows in a notebook by itself, which a plain figure does only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


class Canvas:
    """One plot in the making. It asks for `panels`, draws and records what they show, and calls `finish`."""

    figure: Figure

    def __init__(self, look: Look, captions: Mapping[str, Caption] | None = None, blind: Collection[str] = ()) -> None:
        self._look, self._captions, self._blind = look, captions or {}, blind
        self._labels = by_name(look.get("labels"), "{'mu': r'$\\mu$'}")
        texts = {key: each for key in ("experiment", "luminosity") if (each := look.get(key)) is not None}
        for key, text in (texts | {f"The label of {name!r}": each for name, each in self._labels.items()}).items():
            check_label(text, key)
        self.ax = look.get("ax")
        self.owns_figure, self.has_heading = self.ax is None, any(texts.values())
        # The axes that get the experiment's label, each with those that get the luminosity.
        self.headed: list[tuple[Axes, Axes]] = []
        self._used: set[str] = set()
        self._known: set[str] = set()
        self._places: list[Place] = []
        self._legends: list[Callable[[], None]] = []
        self._data: dict[str, dict[str, dict[str, Any]]] = {}

    def label(self, name: str, default: str | None = None) -> str:
        """What `labels=` or the variable itself says. Otherwise `default`, or the name as it is written."""
        self._used.add(name)
        own = self._captions.get(name, Caption()).label
        return str(self._labels.get(name, own or (literal(name) if default is None else default)))

    def know(self, names: Iterable[str]) -> None:
        """Names of the model, which are no misspellings in `labels=` even if this plot leaves them out."""
        self._known.update(names)

    def unit(self, name: str) -> str:
        return self._captions.get(name, Caption()).unit or ""

    def axis_label(self, name: str, given: str | None = None) -> str:
        """Such as "m [GeV]". For a blind parameter, a label that the user has `given` is marked too."""
        unit = "" if unit_in(self._labels.get(name, "")) else self.unit(name)
        return (self.label(name) + f" [{unit}]" * bool(unit) if given is None else given) + self.mark(name)

    def mark(self, name: str) -> str:
        return " (blind)" * (name in self._blind)

    def label_axes(self, axes: Axes, names: Sequence[str], xlabel: str | None, ylabel: str | None, height: str) -> None:
        """Each axis gets its parameter. With one parameter, the y axis shows `height`."""
        axes.set_xlabel(self.axis_label(names[0], xlabel))
        axes.set_ylabel(self.axis_label(names[1], ylabel) if len(names) > 1 else height if ylabel is None else ylabel)

    def axes(self, size: tuple[float, float] | None = None) -> Axes:
        """For a plot of one panel, by default of the style's size."""
        return self.panels([(0, 0)], size)[0][0]

    def panels(
        self,
        cells: Sequence[tuple[int, int]],
        size: tuple[float, float] | None = None,
        *,
        is_paired: bool = False,
        advice: str = "",
    ) -> list[Place]:
        """The user's axes, or new ones in these (row, column) cells of a grid. `size` is the figure's, in inches."""
        if self.owns_figure:
            rows, columns = (np.max(cells, axis=0) + 1).tolist()
            width, height = panel_size(1.1 if is_paired else 1)
            self.figure = NotebookFigure(figsize=size or (width * columns, height * rows), layout="constrained")
            grid = self.figure.add_gridspec(rows, columns)
            self._places = [self._new_place(grid[cell], is_paired) for cell in cells]
        else:
            self._places = places_in(self.ax, len(cells), is_paired, advice)
            self.figure = self._places[0][0].figure.figure
        self.headed = [(upper, upper) for upper, _ in self._places]
        return self._places

    def _new_place(self, cell: Any, is_paired: bool) -> Place:
        if not is_paired:
            return self.figure.add_subplot(cell), None
        parts = cell.subgridspec(2, 1, height_ratios=(3.5, 1), hspace=0)
        upper = self.figure.add_subplot(parts[0])
        return upper, self.figure.add_subplot(parts[1], sharex=upper)

    def colorbar(self, shades: Any, axes: Axes, label: str) -> None:
        """Beside a user's axes, it takes no room from them."""
        place: dict[str, Any] = {"ax": axes} if self.owns_figure else {"cax": axes.inset_axes((1.03, 0, 0.04, 1))}
        self.figure.colorbar(shades, **place).set_label(label)

    def legend(self, axes: Axes, entries: Entries, x: Any, y: Any, **options: Any) -> None:
        """One that stays clear of the points (x, y). It is placed at the end, when the size of the axes is known."""
        self._legends.append(lambda: legend_above(axes, entries, np.asarray(x, float), np.asarray(y, float), **options))

    def record(self, panel: str, series: str, **columns: Any) -> None:
        """Keep copies of the numbers drawn, for `figure.data`. A column that is None is left out."""
        own = self._data.setdefault(panel, {})
        own[unused(series, own)] = {key: np.array(each, ndmin=1) for key, each in columns.items() if each is not None}

    def finish(self, path: str | os.PathLike[str] | None, valid: bool, title: str | None = None) -> Figure:
        """Add the titles and legends, mark numbers that cannot be trusted, and save the figure if there is a path."""
        figure, first = self.figure, self._places[0][0]
        title = title if self._look.get("title") is None else self._look["title"]
        if self.owns_figure:
            if not valid:
                figure.supxlabel("Invalid fit", color=RED, fontsize=scaled(12))
            if title:
                figure.suptitle(title, fontsize=max(scaled(11), font_size("figure.titlesize")), wrap=True)
        else:
            if not valid:
                first.text(0.03, 0.04, "Invalid fit", color=RED, fontsize=scaled(12), transform=first.transAxes)
            if title:
                first.set_title(title, pad=scaled(22) if self.has_heading else None)
        every = [axes for place in self._places for axes in place if axes is not None]
        for axes in every:
            _without_offsets(axes)
            # Where ticks point inwards, the first numbers of the two axes would meet in the corner.
            axes.tick_params(axis="x", pad=max(mpl.rcParams["xtick.major.pad"], scaled(4.5)))
        headings = [self._heading(*pair) for pair in self.headed] if self.has_heading else []
        for upper, lower in self._places:
            upper.figure.align_ylabels([upper, lower] if lower else [])
        if self.owns_figure and (engine := figure.get_layout_engine()):
            engine.execute(figure)
        for axes in every:
            _fit_labels(axes)
            _thin_ticks(axes)
        for heading in headings:
            _fit_heading(*heading)
        for place_legend in self._legends:
            place_legend()
        # A user's figure may hold several plots.
        data = vars(figure).setdefault("data", {})
        for name, series in self._data.items():
            data[unused(name, data)] = series
        self._warn_of_misspellings()
        if path is not None:
            _save(figure, path)
        return figure

    def _warn_of_misspellings(self) -> None:
        """Other unused keys pass, since one dict of labels often serves several plots."""
        unlabelled = sorted(self._used - self._labels.keys())
        for key in (str(key) for key in self._labels if key not in self._used and key not in self._known):
            # A much longer name, as "mu_singletop" is beside "singletop", is that of something else.
            alike = {name.lower(): name for name in unlabelled if abs(len(name) - len(key)) <= 2}
            for close in difflib.get_close_matches(key.lower(), alike, 1, 0.8):
                message = f"labels= has '{key}', which this plot does not show. Did you mean '{alike[close]}'?"
                warnings.warn(message, FitgraphWarning, stacklevel=2)

    def _heading(self, left: Axes, right: Axes) -> tuple[Annotation, Annotation, Annotation]:
        """The experiment in bold, the rest of its label in italics, and the luminosity, above the axes."""
        name, _, status = (self._look.get("experiment") or "").partition(" ")
        if "$" in name:
            name, status = f"{name} {status}", ""
        common: dict[str, Any] = {"textcoords": "offset points", "va": "baseline", "annotation_clip": False}
        rise, above = scaled(4), "axes fraction"
        bold = left.annotate(name, (0, 1), (0, rise), above, size=scaled(13), weight="bold", **common)
        rest = left.annotate(status, (1, 1), (rise, rise), (bold, above), size=scaled(10.5), style="italic", **common)
        words = self._look.get("luminosity") or ""
        return bold, rest, right.annotate(words, (1, 1), (0, rise), above, size=scaled(10), ha="right", **common)


def _without_offsets(axes: Axes) -> None:
    """A common factor or offset is written where the experiment's label goes, and where some styles put the x label."""
    for axis in axes.xaxis, axes.yaxis:
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_powerlimits((-6, 7))
            low, high = axis.get_view_interval()
            formatter.set_useOffset(bool(abs(high - low) < 1e-5 * abs(high)))


def _fit_labels(axes: Axes) -> None:
    """Shrink a label that is longer than its axis."""
    for side, axis in enumerate((axes.xaxis, axes.yaxis)):
        if axis.label.get_text() and (excess := axis.label.get_window_extent().size[side] / axes.bbox.size[side]) > 1:
            axis.label.set_fontsize(float(axis.label.get_fontsize()) / min(excess, 2))


def _thin_ticks(axes: Axes) -> None:
    """matplotlib leaves room for numbers of about four digits on the x axis, and longer ones would overlap."""
    if isinstance(locator := axes.xaxis.get_major_locator(), MaxNLocator) and (labels := axes.get_xticklabels()):
        room = int(axes.bbox.width / (1.3 * max(each.get_window_extent().width for each in labels) or 1))
        if room < len(labels) - 2:
            locator.set_params(nbins=max(room, 2))


def _fit_heading(bold: Annotation, rest: Annotation, luminosity: Annotation) -> None:
    """Start after any power of ten of the y axis, and shrink the texts if they would meet."""
    assert isinstance(bold.axes, Axes) and isinstance(luminosity.axes, Axes)
    shift = scaled(32) if bold.axes.yaxis.get_major_formatter().get_offset() else 0
    bold.set_x(shift)
    texts = [each for each in (bold, rest, luminosity) if each.get_text()]
    room = luminosity.axes.bbox.x1 - bold.axes.bbox.x0 - (shift + scaled(16)) * bold.axes.figure.dpi / 72
    if (excess := sum(each.get_window_extent().width for each in texts) / max(room, 1)) > 1:
        for each in texts:
            each.set_fontsize(float(each.get_fontsize()) / min(excess, 2))


def grid_of(count: int, columns: int | None = None) -> list[tuple[int, int]]:
    """The cells of so many panels: up to three in a row, and more in a square."""
    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    return [divmod(index, columns) for index in range(count)]


def unused(name: str, taken: Collection[str]) -> str:
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if each not in taken)


def captions_of(outcome: Any) -> Mapping[str, Caption]:
    """Of the parameters behind a limit, a scan or the like. One from an older pickle has none."""
    return getattr(outcome, "_captions", {})


def frame_pulls(axes: Axes, pulls: Floats) -> None:
    """The band, the limits and the label of a lower panel."""
    axes.axhspan(-2, 2, color=main_colour(), alpha=0.1, linewidth=0)
    axes.axhline(0, color=main_colour(), linewidth=thick(1))
    reach = 1.15 * float(np.fmax.reduce(abs(pulls), initial=3.0))
    axes.set_ylim(-reach, reach)
    axes.locator_params(axis="y", nbins=4, steps=[1, 2, 3, 5, 10])
    axes.set_ylabel("Pull", loc="center")


def chosen_names(given: Any, known: Collection[str], kind: str) -> list[str]:
    """From a name, or something that has one, or a list of those."""
    listed = given if isinstance(given, list | tuple) and given else [given]
    names: list[Any] = [getattr(each, "name", each) or getattr(each, "label", each) for each in listed]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise unknown_name(name, known, kind)
    return names


def chosen_components(given: Any, known: Collection[str], kind: str) -> list[str] | None:
    """None if there is no choice, whereas an empty list chooses nothing."""
    if given is None:
        return None
    return (
        [] if isinstance(given, list | tuple) and not given else list(dict.fromkeys(chosen_names(given, known, kind)))
    )


def chosen_colours(given: Any, known: Collection[str], kind: str) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"colors= must be a mapping by name, such as {{'signal': 'red'}}, not {given!r:.60}.")
    colours = {chosen_names([key], known, kind)[0]: colour for key, colour in (given or {}).items()}
    if (name := first_of(name for name, colour in colours.items() if not is_color_like(colour))) is not None:
        raise InputError(f"The colour of '{name}', {colours[name]!r:.60}, is none that matplotlib knows.")
    return colours


def checked_top(top: int | None) -> int | None:
    if top is not None and (not isinstance(top, numbers.Integral) or top < 1):
        raise InputError(f"top must be a whole number from 1, or None for every parameter, not {top!r}.")
    return top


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
