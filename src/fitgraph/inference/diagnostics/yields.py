"""Expected yields, with uncertainties propagated linearly."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import reported
from fitgraph.inference.fit.result import Result
from fitgraph.likelihood.compiled.bound import value_and_jacobian
from fitgraph.likelihood.histfactory.terms import masked_in, predictions_of
from fitgraph.likelihood.loss import Loss
from fitgraph.model.density.blinding import refuse_offsets
from fitgraph.model.variables import complete, distinct
from fitgraph.optimize.problem import Problem


@dataclass(frozen=True, eq=False)
class Yield:
    """For each bin, and summed over the bins with their correlations."""

    values: Floats
    errors: Floats
    sum: float
    sum_error: float


@dataclass(frozen=True, eq=False)
class ChannelYields:
    """The data of one channel, beside what each sample and all together predict."""

    observed: Floats
    samples: dict[str, Yield]
    total: Yield


def yields(loss: Loss | Result, values: Mapping[Any, float] | None = None) -> dict[str, ChannelYields]:
    """By channel: after the fit if given a result, and before it if given a loss.

    Before the fit the parameters are at `values`, and vary independently by the widths of their constraints.
    An unbinned model has one bin, which is the fit range. A masked channel is predicted like any other. Of the
    parameters that only it has, the constrained ones vary by their widths, and the others stay at their start.
    """
    return totals(loss, values, {})


def totals(
    loss: Loss | Result, values: Mapping[Any, float] | None, groups: Mapping[str, Callable[[str], bool]]
) -> dict[str, ChannelYields]:
    """The same, with the sum of each group among the samples. A group says of a sample's name whether it has it."""
    result = loss if isinstance(loss, Result) else None
    if result is not None and values is not None:
        raise InputError("A result has its own values. For yields at other values, give its loss.")
    loss = loss.loss if isinstance(loss, Result) else Problem.of(loss).loss
    masked = masked_in(loss)
    unfitted = distinct([p for term in masked for p in term.parameters if p.name not in loss._positions])
    parameters = [*loss.parameters, *unfitted]
    auxiliaries = {name: auxiliary for term in (*masked, loss) for name, auxiliary in term._auxiliaries().items()}
    varied = {p.name: auxiliaries[p.name] for p in parameters if p.name in auxiliaries and not p.fixed}
    variances = np.array([varied[p.name].width ** 2 if p.name in varied else 0.0 for p in parameters])
    if result is None:
        theta, covariance = np.array(list(complete(parameters, values).values())), np.diag(variances)
    else:
        reported(list(result.problems))
        theta = np.append(result._point.x, [varied[p.name].centre if p.name in varied else p.start for p in unfitted])
        covariance = result.covariance
        if unfitted:
            covariance = np.diag(variances)
            covariance[: len(loss.names), : len(loss.names)] = result.covariance

    def estimate(contents: Floats, slopes: Floats) -> Yield:
        rows = np.vstack([slopes, slopes.sum(axis=0)])
        used = rows.any(axis=0)
        errors = np.sqrt(np.maximum(((rows[:, used] @ covariance[np.ix_(used, used)]) * rows[:, used]).sum(axis=1), 0))
        return Yield(contents, errors[:-1], float(contents.sum()), float(errors[-1]))

    found: dict[str, ChannelYields] = {}
    for node, places, observed in (each for term in (loss, *masked) for each in predictions_of(term)):
        refuse_offsets([node], "The yields")
        contents, slopes = value_and_jacobian(node, [each.name for each in parameters], theta)
        by_channel: dict[str, dict[str, slice]] = {channel: {} for channel in observed}
        for channel, sample, cells in places:
            by_channel[channel][_unused(sample, by_channel[channel])] = cells
        for channel, samples in by_channel.items():
            chosen = {sample: [cells] for sample, cells in samples.items()}
            chosen |= {name: [samples[each] for each in filter(has, samples)] for name, has in groups.items()}
            total, *listed = (
                estimate(*(np.sum([array[cells] for cells in own], axis=0) for array in (contents, slopes)))
                for own in (list(samples.values()), *filter(None, chosen.values()))
            )
            parts = dict(zip(filter(chosen.get, chosen), listed, strict=True))
            found[_unused(channel, found)] = ChannelYields(observed[channel], parts, total)
    if not found:
        raise InputError("This loss predicts no yields: it has neither bins nor a density.")
    return found


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if each not in taken)
