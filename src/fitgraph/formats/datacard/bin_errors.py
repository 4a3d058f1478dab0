"""autoMCStats: which bins get one parameter for their total, and which get one for each process."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from fitgraph._typing import Floats
from fitgraph.formats.hs3.scope import at_start
from fitgraph.likelihood.combine.parts import (
    BinErrors,
    CardParameter,
    Process,
    Sideband,
    bin_parameter,
    counted,
    normal,
)
from fitgraph.likelihood.histfactory.modifiers import Factor, NormFactor


def with_bin_errors(
    channel: str,
    processes: Sequence[Process],
    errors: Mapping[str, Floats],
    starts: Mapping[str, float],
    threshold: float,
    left_out: set[str],
) -> tuple[list[Process], list[CardParameter]]:
    """The processes `left_out` do not count towards the threshold, but their errors are in the model."""
    prefix, bins = bin_parameter(channel), len(processes[0].nominal)
    contents = np.array([each.nominal for each in processes]).clip(0)
    spreads = np.array([errors.get(each.name, np.zeros(bins)) for each in processes])
    weights = np.array([[0.0 if each.name in left_out else _start_factor(each, starts)] for each in processes])
    with np.errstate(all="ignore"):
        totals, total_errors = (weights * contents).sum(axis=0), np.linalg.norm(weights * spreads, axis=0)
        total_events, events = _events(totals, total_errors), _events(contents, spreads)
    parameters: list[CardParameter] = []
    shared: dict[int, str] = {}
    own: list[dict[int, str]] = [{} for _ in processes]
    for place in np.flatnonzero(total_errors > 0).tolist():
        if total_events[place] > threshold:
            shared[place] = bin_parameter(channel, place)
            parameters.append(_unit_normal(shared[place]))
            continue
        for row in np.flatnonzero(spreads[:, place] > 0).tolist():
            name = own[row][place] = bin_parameter(channel, place, processes[row].name)
            count = float(events[row, place])
            # An error above the content is less than one event, which no count can describe.
            is_count = contents[row, place] >= 0.999 * spreads[row, place] and count <= threshold
            parameters.append(counted(name, count, count) if is_count else _unit_normal(name))
    changed = [
        dataclasses.replace(process, modifiers=[*process.modifiers, BinErrors(prefix, spread, shared, names)])
        for process, spread, names in zip(processes, spreads, own, strict=True)
    ]
    return changed, parameters


def _start_factor(process: Process, starts: Mapping[str, float]) -> float:
    scales = (float(np.mean(at_start(m.expression))) for m in process.modifiers if isinstance(m, Factor))
    return math.prod([*scales, *(starts[m.name] for m in process.modifiers if isinstance(m, NormFactor | Sideband))])


def _events(contents: Floats, errors: Floats) -> Floats:
    """The number of unweighted events that has this relative error."""
    return np.floor((contents / errors) ** 2 + 0.5)


def _unit_normal(name: str) -> CardParameter:
    return normal(name, 0.0, 1.0, 1.0, (-7.0, 7.0))
