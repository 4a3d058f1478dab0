"""Expected yields, with uncertainties propagated linearly."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.fit.conditional_fits import reported
from fitgraph.inference.fit.result import Result
from fitgraph.inference.frames import frame
from fitgraph.likelihood.compiled.bound import value_and_jacobian
from fitgraph.likelihood.histfactory.terms import masked_in, predictions_of
from fitgraph.likelihood.loss import Loss
from fitgraph.model.density.blinding import refuse_offsets
from fitgraph.model.variables import complete, distinct
from fitgraph.optimize.problem import Problem

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Yield:
    """The expected number of events in each bin of a channel, and in all its bins together.

    Attributes
    ----------
    values : numpy.ndarray
        The expected events in each bin.
    errors : numpy.ndarray
        Their errors.
    sum : float
        The expected events in all bins.
    sum_error : float
        The error of that sum, which allows for the correlations between bins.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> expected = fg.yields(nll)["region"].samples["background"]
    >>> print(expected.values, f"{expected.sum:.0f} ± {expected.sum_error:.0f}")
    [50. 60.] 110 ± 11
    """

    values: Floats
    errors: Floats
    sum: float
    sum_error: float


@dataclass(frozen=True, eq=False)
class ChannelYields:
    """The data of one channel, beside what each sample and all of them together predict.

    Attributes
    ----------
    observed : numpy.ndarray
        The data in each bin.
    samples : dict of str to Yield
        The prediction of each sample.
    total : Yield
        The sum of the samples.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> region = fg.yields(nll)["region"]
    >>> print(region.observed, region.total.values)
    [66. 62.] [62. 66.]
    """

    observed: Floats
    samples: dict[str, Yield]
    total: Yield
    _problems: tuple[str, ...] = field(default=(), repr=False)

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each bin.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            Indexed by the bin's number. Each sample has a column of its name and one that ends in `_error`. Then come
            `total`, `total_error`, `observed` and `valid`, which is that of the fit, or True before one. `attrs` has
            `valid` and `problems`.

        Examples
        --------
        >>> hf = fg.histfactory
        >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
        >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
        >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
        >>> table = fg.yields(fg.fit(nll))["region"].to_pandas()
        >>> table[["signal", "background", "total", "total_error", "observed"]].round(1)
             signal  background  total  total_error  observed
        bin
        0      15.1        48.9   64.0          7.2      66.0
        1       7.6        58.6   66.2          4.5      62.0
        """
        named = [
            column
            for name, sample in self.samples.items()
            for column in ((name, sample.values), (f"{name}_error", sample.errors))
        ]
        columns = {"total": self.total.values, "total_error": self.total.errors, "observed": np.ravel(self.observed)}
        return frame(columns, self._problems, named=named, index=("bin", range(len(self.total.values))))


def yields(loss: Loss | Result, values: Mapping[Any, float] | None = None) -> dict[str, ChannelYields]:
    """Return the pre-fit or post-fit expected yields of each channel, with their errors.

    Parameters
    ----------
    loss : Loss or Result
        A result for the yields after the fit, or a loss for those before it.
    values : mapping, optional
        With a loss, the parameters' values by name. Those left out have their start values.

    Returns
    -------
    dict of str to ChannelYields
        By the name of the channel. An unbinned model has one bin, which is its fit range.

    Notes
    -----
    Errors are propagated linearly. After a fit they come from its covariance. Before it, the parameters vary
    independently by the widths of their constraints.

    A masked channel is predicted like any other. Of the parameters that only it has, the constrained ones vary by
    their widths, and the others stay at their start.

    Examples
    --------
    >>> hf = fg.histfactory
    >>> signal = hf.Sample("signal", [12, 6], [hf.NormFactor("mu")])
    >>> background = hf.Sample("background", [50, 60], [hf.NormSys("rate", 0.9, 1.1)])
    >>> nll = fg.Workspace([hf.Channel("region", [66, 62], [signal, background])]).nll()
    >>> for source in nll, fg.fit(nll):
    ...     expected = fg.yields(source)["region"].samples["background"]
    ...     print(f"{expected.sum:.1f} ± {expected.sum_error:.1f}")
    110.0 ± 11.0
    107.5 ± 10.5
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
    problems = () if result is None else reported(list(result.problems))
    if result is None:
        theta, covariance = np.array(list(complete(parameters, values).values())), np.diag(variances)
    else:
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
            found[_unused(channel, found)] = ChannelYields(observed[channel], parts, total, problems)
    if not found:
        raise InputError("This loss predicts no yields: it has neither bins nor a density.")
    return found


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if each not in taken)
