"""A workspace made ready for inference, with what the user said about its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fitgraph.cli.answer import Answer
from fitgraph.cli.settings import Settings
from fitgraph.inference.fit.conditional_fits import FitOptions, poi_index
from fitgraph.inference.fit.fitting import fit

if TYPE_CHECKING:
    from fitgraph.inference.fit.result import Result
    from fitgraph.likelihood.histfactory.workspace import Workspace


class Study:
    """`running` has the executor, checkpoint and progress of toys. Blind data for a limit have `no_signal`."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        running: Mapping[str, Any] | None = None,
        *,
        no_signal: bool = False,
    ) -> None:
        self.running, self.blind = running or {}, dict[str, Any]()
        self.loss, self._poi, self._restarts = workspace.nll(device=settings.device), workspace.poi, settings.restarts
        self._given = FitOptions(start=settings.start, fixed=settings.fixed, bounds=settings.bounds)
        if blind := settings.blind:
            default = {self.poi: 0.0 if no_signal else self._start_of(self.poi)} if self.has_poi else {}
            self.loss = blind.applied(self.loss, blind.values_for(self.loss, self._given, default))
            self.blind = blind.record(
                default | {name: value for name, value in settings.fixed.items() if name in default}
            )

    def _start_of(self, name: str) -> float:
        return float((self._given["start"] or {}).get(name, self.loss._table[name].start))

    def marked(self, answer: Answer) -> Answer:
        return answer.blinded(self.blind)

    @property
    def poi(self) -> str:
        """Refuses a workspace that lacks it, before any time goes into fits."""
        return self.loss.names[poi_index(self.loss, self._poi)]

    @property
    def has_poi(self) -> bool:
        return self._poi in self.loss.names

    def fit(self, minimizer: str = "newton", held: Mapping[str, float] | None = None) -> Result:
        own = FitOptions(restarts=self._restarts, fixed={**self._given["fixed"], **(held or {})})
        return fit(self.loss, minimizer=minimizer, **(self._given | own))

    def options(self, start: Result | None = None) -> FitOptions:
        """For an analysis of many fits, which with restarts begins at the lowest minimum that they find."""
        start = start or (self.fit() if self._restarts else None)
        return self._given if start is None else self._given | FitOptions(start=start.values)
