"""What a method gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from fitgraph.cli.combine.files import Row


@dataclass
class Output:
    """The rows of the tree `limit` and the summary, for one dataset; and what goes into files beside them."""

    rows: list[Row] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    results: dict[str, Any] = field(default_factory=dict)
    shapes: dict[str, Any] = field(default_factory=dict)
    fits: dict[str, Row] = field(default_factory=dict)

    def add(self, limit: float = 0.0, error: float = 0.0, quantile: float = -1.0, branches: Row | None = None) -> None:
        self.rows.append({"limit": limit, "limitErr": error, "quantileExpected": quantile, **(branches or {})})

    def checked(self, outcome: Any) -> Any:
        self.problems += outcome.problems
        return outcome
