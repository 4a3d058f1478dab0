"""The options of every plot: --plot, --style, --experiment and --luminosity."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from fitgraph.cli.groups import Group
from fitgraph.errors import InputError
from fitgraph.model.variables import unknown_name

_STYLE_HELP = "A matplotlib style or its file, or an experiment's style from mplhep, such as ATLAS or CMS."


@dataclass(frozen=True)
class Appearance:
    """The options as they were given."""

    style: Annotated[str | None, typer.Option(metavar="NAME", help=_STYLE_HELP)] = None
    experiment: Annotated[str | None, typer.Option(metavar="TEXT", help="Label the plot, as in 'CMS Preliminary'.")] = (
        None
    )
    luminosity: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Label the plot with its data, as in '138 fb$^{-1}$ (13 TeV)'.")
    ] = None


AppearanceOptions = Annotated[Appearance, Group(Appearance)]


class Plot(os.PathLike[str]):
    """The file to draw in. Its format and style are checked at once, since the work before it may take hours."""

    def __init__(self, path: Path, appearance: Appearance) -> None:
        from fitgraph.display.plots.figures import plot_file
        from fitgraph.display.plots.texts import check_label

        plot_file(path)
        labels = {"experiment": appearance.experiment, "luminosity": appearance.luminosity}
        self._path, self._labels = path, {key: text for key, text in labels.items() if text is not None}
        for key, text in self._labels.items():
            check_label(text, f"--{key}")
        self._style = {} if appearance.style is None else _style(appearance.style)

    def __fspath__(self) -> str:
        return str(self._path)

    def draw(self, subject: Any, **options: Any) -> None:
        import matplotlib.style

        with matplotlib.style.context(self._style):
            subject.plot(self._path, **self._labels, **options)


def _parsed(
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the result: .png, .pdf, .svg...")] = None,
    *,
    appearance: AppearanceOptions,
) -> Plot | None:
    if plot is None and appearance != Appearance():
        raise InputError("--style, --experiment and --luminosity change only the plot. Add --plot FILE.")
    return None if plot is None else Plot(plot, appearance)


PlotOptions = Annotated[Plot | None, Group(_parsed)]


def _style(name: str) -> Any:
    """What `matplotlib.style.context` takes."""
    import matplotlib.style

    own = ["default", *matplotlib.style.available]
    if name in own:
        return name
    if name.endswith(".mplstyle"):
        if not os.path.isfile(os.path.expanduser(name)):
            raise InputError(f"There is no style file '{name}'.")
        return matplotlib.rc_params_from_file(os.path.expanduser(name), use_default_template=False)
    try:
        import mplhep
    except ImportError:
        advice = "An experiment's style, such as ATLAS or CMS, needs the package mplhep: pip install mplhep."
        raise InputError(f"{unknown_name(name, own, 'matplotlib style')} {advice}") from None
    theirs = {key: each for key, each in vars(mplhep.style).items() if isinstance(each, dict) and key[0].isupper()}
    for key, style in theirs.items():
        if key.lower() == name.lower():
            return style
    raise unknown_name(name, [*theirs, *own], "style")
