"""--blind: Asimov or toy data in place of the observed ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
import typer

from fitgraph.cli.assignments import assignments, finite
from fitgraph.cli.groups import Group
from fitgraph.errors import FitgraphError, InputError
from fitgraph.inference.fit.conditional_fits import FitOptions
from fitgraph.inference.fit.fitting import fit
from fitgraph.likelihood.histfactory.terms import with_other_data
from fitgraph.likelihood.loss import Loss
from fitgraph.optimize.problem import Problem

_AT_HELP = "Make them with this parameter here. The one of interest is by default 0 for a limit, and else at its start."


@dataclass(frozen=True)
class Blinding:
    data: str
    at: dict[str, float] = field(default_factory=dict)
    postfit: bool = False
    seed: int | None = None

    def values_for(self, loss: Loss, given: FitOptions, default: Mapping[str, float]) -> dict[str, float]:
        """Of all parameters. Only with `postfit` do the data have a say in them."""
        fixed = {**default, **given["fixed"], **self.at}
        # The bounds of the fit do not confine what the data are made at.
        held = FitOptions(fixed=fixed, bounds={**(given["bounds"] or {}), **dict.fromkeys(fixed, (None, None))})
        if not self.postfit:
            problem = Problem.of(loss, **(given | held))  # type: ignore[misc]
            return problem.named(problem.start)
        if not (result := fit(loss, **(given | held))).valid:
            raise FitgraphError(f"The fit that --blind-postfit starts from is not valid. {result.problems[0]}")
        return dict(result.values)

    def applied(self, loss: Loss, values: Mapping[str, float]) -> Loss:
        loss._require_model()
        if self.data == "asimov":
            return with_other_data(loss, values, lambda each, at: each._asimov(at))
        generator = np.random.default_rng(self.seed)
        return with_other_data(loss, values, lambda each, at: each._with_tables(each._toys(at)(generator)))

    def record(self, default: Mapping[str, float]) -> dict[str, Any]:
        return {"data": self.data, "at": {**default, **self.at}, "postfit": self.postfit, "seed": self.seed}


def _parsed(
    blind: Annotated[
        Literal["asimov", "toy"] | None, typer.Option(help="Use such data in place of the observed.")
    ] = None,
    blind_at: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help=_AT_HELP)] = None,
    blind_postfit: Annotated[
        bool, typer.Option("--blind-postfit", help="Take the other parameters from a fit to the observed data.")
    ] = False,
    blind_seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The seed of the toy: 0 by default.")
    ] = None,
) -> Blinding | None:
    if blind is None and (blind_at or blind_postfit or blind_seed is not None):
        raise InputError("--blind-at, --blind-postfit and --blind-seed need --blind asimov or --blind toy.")
    if blind == "asimov" and blind_seed is not None:
        raise InputError("Asimov data have no random numbers. Leave out --blind-seed, or use --blind toy.")
    at = assignments("--blind-at", blind_at, finite, "NAME=VALUE, such as mu=1")
    return blind and Blinding(blind, at, blind_postfit, (blind_seed or 0) if blind == "toy" else None)


BlindingOptions = Annotated[Blinding | None, Group(_parsed)]


def described(record: Mapping[str, Any]) -> str:
    data = "Asimov data" if record["data"] == "asimov" else f"the toy of seed {record['seed']}"
    at = "".join(f", {name} = {value:g}" for name, value in record["at"].items())
    return f"Blind: {data} {'after a fit to the observed data' if record['postfit'] else 'before any fit'}{at}"
