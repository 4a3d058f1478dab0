"""`fitgraph demo`."""

from pathlib import Path
from typing import Annotated

import typer

from fitgraph.cli import messages, output
from fitgraph.cli.answer import Answer, fit_answer
from fitgraph.cli.commands.hypotheses import limit_answer
from fitgraph.cli.plotting import AppearanceOptions, Plot
from fitgraph.cli.settings import Settings
from fitgraph.cli.study import Study
from fitgraph.likelihood import histfactory as hf
from fitgraph.likelihood.histfactory.workspace import Workspace

_MODEL = "voigtian+exponential"
_TRUTH = {"mean": 91.19, "width": 2.5, "sigma": 1.4, "slope": -0.05, "n_voigtian": 40_000, "n_exponential": 20_000}


def demo(
    *,
    plot: Annotated[Path, typer.Option(metavar="FILE", help="Where to draw the fit.")] = Path("fitgraph-demo.png"),
    appearance: AppearanceOptions,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The seed of the generated sample.")] = 1,
    as_json: output.JsonOption = None,
) -> None:
    """Generate, fit and draw a Z peak; then set a limit in a small search."""
    from fitgraph.cli.shapes.components import build_model, parse_model
    from fitgraph.cli.shapes.sample import Sample
    from fitgraph.cli.shapes.search import fit_shapes
    from fitgraph.model.variables import Observable

    picture = Plot(plot, appearance)
    components, mass = parse_model(_MODEL), Observable("M", 70, 110)
    with messages.progress("Fitting"):
        events = build_model(components, mass, _TRUTH).sample(seed=seed)
        result = fit_shapes(components, Sample(mass, events), Settings())
        picture.draw(result, xlabel="M [GeV]")
        limit = limit_answer(Study(_search(), Settings()))
    truth = ", ".join(f"{name} = {value:g}" for name, value in _TRUTH.items())
    messages.note(f"Generated {len(events):,} events from {_MODEL} with {truth}.")
    messages.note(f"Wrote the plot to {plot.expanduser().resolve()}\n")
    fit = fit_answer(result, {"model": _MODEL, "generated": _TRUTH, "plot": str(plot), "limit": limit.record}, {})
    table = f"{fit.table}\n\nA search in three bins, with a control region.\n{limit.table}"
    record = fit.record | {"valid": result.valid and limit.record["valid"]}
    output.Output(as_json).answer(Answer(record, table, warnings=fit.warnings))


def _search() -> Workspace:
    """A control region measures the background's normalisation for the signal region."""
    norm = hf.NormFactor("background_norm")
    shape = hf.HistoSys("energy_scale", low=[49.0, 19.0, 5.0], high=[55.0, 23.0, 7.5])
    signal = hf.Sample("signal", [2.0, 6.0, 7.0], [hf.NormFactor("mu"), hf.NormSys("efficiency", 0.9, 1.1)])
    background = hf.Sample("background", [52.0, 21.0, 6.0], [norm, shape, hf.StatError("stat", [2.0, 1.3, 0.7])])
    control = hf.Channel("control", [412], [hf.Sample("background", [400.0], [norm])])
    return Workspace([hf.Channel("search", [55, 24, 7], [signal, background]), control], poi="mu")
