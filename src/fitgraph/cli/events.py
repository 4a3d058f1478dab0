"""The options for fitting a column of events, which `fit` and `report` take in place of a workspace's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from fitgraph.cli.groups import Group
from fitgraph.cli.settings import Settings
from fitgraph.cli.source import Source
from fitgraph.errors import InputError
from fitgraph.formats.loading import is_workspace
from fitgraph.formats.sources import is_root
from fitgraph.inference.fit.conditional_fits import FitOptions
from fitgraph.inference.fit.fitting import fit
from fitgraph.inference.fit.result import Result

_FILE_HELP = "A workspace, or events in a CSV, text, Parquet, NumPy or ROOT file. By default, standard input."
_MODEL_HELP = (
    "For events: shapes joined by +, such as voigtian+exponential: gaussian, voigtian, crystalball, "
    "doublecrystalball, exponential, uniform, chebyshev (of degree 2; or chebyshev1, chebyshev3...)."
)

FOR_EVENTS, FOR_WORKSPACES = "events, with --model", "a workspace"

File = Annotated[str, typer.Argument(metavar="[FILE]", help=_FILE_HELP)]


@dataclass(frozen=True)
class Events:
    """The options as they were given. With no `model`, the file is to be a workspace."""

    model: Annotated[str | None, typer.Option(metavar="SHAPES", help=_MODEL_HELP)] = None
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column to fit, if there are several of numbers.")
    ] = None
    weights: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The events' weights, for which the errors are corrected.")
    ] = None
    fit_range: Annotated[
        tuple[float, float] | None,
        typer.Option("--range", metavar="LOW HIGH", help="By default, from the lowest value to the highest."),
    ] = None
    tree: Annotated[str | None, typer.Option(metavar="NAME", help="The tree of a ROOT file that has several.")] = None
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="'.' or ',', for a text file that leaves it in doubt.")
    ] = None

    def check(self, source: Source) -> None:
        file, patching, choices = source.workspace, source.patching, source.choices
        if self.model is None:
            if not is_workspace(file):
                raise InputError(f"'{file}' is not a workspace. To fit its events, name the shapes with --model.")
            refuse(FOR_EVENTS, column=self.column, range=self.fit_range, tree=self.tree, decimal=self.decimal)
            refuse(FOR_EVENTS, weights=self.weights)
            return
        refuse(FOR_WORKSPACES, patch=patching.patch, patchset=patching.patchset, measurement=choices.measurement)
        refuse(FOR_WORKSPACES, poi=choices.poi, interpolation=choices.interpolation, snapshot=choices.snapshot)
        # A ROOT file may hold a tree beside its workspace.
        if file == "-" or (is_workspace(file) and not is_root(file)):
            raise InputError("--model needs a file of events. A workspace has its own model.")

    def fit(self, file: str, settings: Settings, minimizer: str) -> tuple[Result, dict[str, Any]]:
        """The result, and what was fitted."""
        from fitgraph.cli.shapes.components import parse_model
        from fitgraph.cli.shapes.sample import read_sample
        from fitgraph.cli.shapes.search import fit_shapes

        if (blind := settings.blind) and not blind.postfit:
            raise InputError("The shapes of --model have no values until they are fitted. Add --blind-postfit.")
        components = parse_model(self.model or "")
        sample = read_sample(
            Path(file), self.column, self.fit_range, tree=self.tree, decimal=self.decimal, weights=self.weights
        )
        result, x = fit_shapes(components, sample, settings, minimizer), sample.observable
        if blind:
            given = FitOptions(start=result.values, fixed=settings.fixed, bounds=settings.bounds)
            values = blind.values_for(result.loss, given, {})
            result = fit(blind.applied(result.loss, values), minimizer=minimizer, **(given | FitOptions(start=values)))
        spelling = "+".join(part.spelling for part in components)
        weights = {"weights": sample.weights_column} if self.weights is not None else {}
        return result, {"model": spelling, "column": x.name, "range": [x.low, x.high], **weights}


EventsOptions = Annotated[Events, Group(Events)]


def refuse(purpose: str, **given: Any) -> None:
    """An option that would do nothing more likely shows a mistake."""
    for option, value in given.items():
        if value:
            spelt = "plot-kind prefit" if option == "plot_kind" else option
            raise InputError(f"--{spelt} applies only to {purpose}.")
