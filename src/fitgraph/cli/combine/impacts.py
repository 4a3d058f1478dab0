"""The JSON that Combine's plotImpacts.py reads."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fitgraph import files
from fitgraph.cli.combine.files import VERSION
from fitgraph.inference.diagnostics.impacts import Ranking


def write_impacts(path: Path, ranking: Ranking, groups: Mapping[str, Collection[str]]) -> None:
    result, poi = ranking.result, ranking.poi
    constraints, best = result.loss._auxiliaries(), result.values[poi]
    laws = {each.parameters: each.law[0] for each in result.loss._named_constraints()}

    def around(centre: float, width: float) -> list[float]:
        return [centre - width, centre, centre + width]

    def parameter(name: str) -> dict[str, Any]:
        fitted, (low, high) = around(result.values[name], result.errors[name]), ranking.shifts[name]
        is_count = str(laws.get((name,))).lower() == "poisson"
        return {
            "name": name,
            "type": "Unconstrained" if name not in constraints else "Poisson" if is_count else "Gaussian",
            "groups": [group for group, members in groups.items() if name in members],
            "prefit": around(*constraints[name]) if name in constraints else [result.values[name]] * 3,
            "fit": fitted,
            poi: [best + low, best, best + high],
            f"impact_{poi}": max(abs(low), abs(high)),
        }

    low, high = result.minos(poi)
    content = {"version": VERSION, "method": "default", "POIs": [{"name": poi, "fit": [best + low, best, best + high]}]}
    files.write(path, json.dumps(content | {"params": list(map(parameter, ranking.names))}, indent=2).encode())
