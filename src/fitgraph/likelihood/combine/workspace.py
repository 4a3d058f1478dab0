"""`Datacard`: a workspace that follows Combine's rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fitgraph.errors import InputError
from fitgraph.likelihood.combine.likelihood import CardNLL
from fitgraph.likelihood.combine.parts import CardParameter, Formula
from fitgraph.likelihood.histfactory.channels import Channel
from fitgraph.likelihood.histfactory.measurement import Measurement
from fitgraph.likelihood.histfactory.workspace import Workspace
from fitgraph.likelihood.loss import Loss


class Datacard(Workspace):
    """`groups` has the names of the parameters in each group."""

    def __init__(
        self,
        channels: Sequence[Channel],
        parameters: Sequence[CardParameter],
        formulas: Mapping[str, Formula],
        groups: Mapping[str, tuple[str, ...]],
        poi: str | None,
    ) -> None:
        super().__init__(channels, measurements=[Measurement("datacard", poi)])
        self._parameters, self._formulas, self.groups = tuple(parameters), dict(formulas), dict(groups)
        self.interpolation = dict.fromkeys(self.interpolation, "Combine")

    def nll(self, *, device: str = "cpu") -> Loss:
        """The negative log-likelihood, constants included."""
        return CardNLL(self.channels, self._parameters, self._formulas).to(device)

    def _parameter_sets(self) -> Sequence[CardParameter]:
        return self._parameters

    def _with(self, channels: Sequence[Channel], measurements: Sequence[Measurement], chosen: str = "") -> Workspace:
        raise InputError(
            "A datacard cannot be pruned, renamed or combined. Load it with mask= or freeze=, add 'nuisance edit' "
            "lines to it, or add its nll() to another."
        )
