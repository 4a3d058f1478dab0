"""What a command has to say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fitgraph.cli.blinding import described
from fitgraph.display.text.summaries import minos_table
from fitgraph.display.text.tables import as_text

if TYPE_CHECKING:
    from fitgraph.inference.diagnostics.verification import Verdict
    from fitgraph.inference.fit.conditional_fits import Outcome
    from fitgraph.inference.fit.result import Result


@dataclass(frozen=True)
class Answer:
    """The content of the JSON, and the same as a table. `brief` is its row in the table of a whole patchset."""

    record: dict[str, Any]
    table: str
    brief: dict[str, float] | None = None
    warnings: Sequence[str] = ()

    @classmethod
    def of(cls, outcome: Outcome, record: dict[str, Any], table: str, brief: dict[str, float] | None = None) -> Answer:
        verdict = [] if outcome.valid else ["", "INVALID", *(f"Problem: {problem}" for problem in outcome.problems)]
        return cls(
            {"valid": outcome.valid, **record, "problems": outcome.problems}, "\n".join([table, *verdict]), brief
        )

    def blinded(self, blind: Mapping[str, Any]) -> Answer:
        """Saying what took the place of the data, if anything did."""
        if not blind:
            return self
        return replace(self, record=self.record | {"blind": blind}, table=f"{described(blind)}\n{self.table}")


def with_verdict(answer: Answer, verdict: Verdict) -> Answer:
    """A check that fails makes the fit invalid."""
    checks = [each._asdict() for each in verdict.comparisons]
    record = answer.record | {"valid": verdict.valid, "problems": verdict.problems, "checks": checks}
    failures = [each for each in verdict.problems if each not in answer.record["problems"]]
    return Answer(record, f"{answer.table}\n\n{verdict!r}", warnings=[*answer.warnings, *failures])


def fit_answer(result: Result, extra: Mapping[str, Any], minos: Mapping[str, tuple[float, float]]) -> Answer:
    """A fit with `extra` added to its JSON."""
    record = {
        "valid": result.valid,
        "values": result.values,
        "errors": result.errors,
        **({"minos": minos} if minos else {}),
        "fixed": result.fixed,
        "at_bound": result.at_bound,
        "problems": result.problems,
        "fval": result.fval,
        "edm": result.edm,
        "events": result.events,
        "events_outside": result.events_outside,
        "minimizer": result.minimizer,
        **extra,
        "other_minima": [minimum._asdict() for minimum in result.minima[1:]],
        "names": result.names,
        "covariance": result.covariance.tolist(),
    }
    warnings = [f"'{name}' is at its bound, {result.values[name]:g}." for name in result.at_bound]
    if not result.valid:
        warnings.append(f"The fit is not valid. {' '.join(result.problems)}")
    table = as_text(result) + (f"\n\n{minos_table(result, minos)}" if minos else "")
    return Answer(record, table, warnings=warnings)
