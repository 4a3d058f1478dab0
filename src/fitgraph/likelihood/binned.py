"""Fits of a density to a histogram. The density is integrated over each bin."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator

from fitgraph._typing import Floats
from fitgraph.codegen.cuda.gpu import checked_device
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.node import Node, table
from fitgraph.graph.structural import concatenate, sum_along
from fitgraph.likelihood import cumulative
from fitgraph.likelihood.category_histograms import histograms_of
from fitgraph.likelihood.loss import CountedBins, Draw, Loss, Prediction, Tables, all_of
from fitgraph.likelihood.observations import deviance_of_counts, poisson_deviance, summed
from fitgraph.likelihood.pdf_loss import ModelLoss
from fitgraph.likelihood.simultaneous import SimultaneousLoss
from fitgraph.model.data.binning import binned
from fitgraph.model.data.histogram import bins_from
from fitgraph.model.density.bin_contents import expected_in_bins
from fitgraph.model.density.checks import problem_with
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.simultaneous import Simultaneous
from fitgraph.model.ranges import intervals_of

if TYPE_CHECKING:
    from fitgraph.likelihood.panels.panel import Panel, PanelRequest


class BinnedLoss(ModelLoss):
    """`counts` and `variances` are those of the bins in the fit range, flat, with the last axis running fastest."""

    # Whether the variances were given as errors, and so do not follow the counts.
    _has_own_errors = False
    # Which count a χ² takes its variances from: "expected" or "observed". None for a Poisson likelihood.
    _errors: str | None = None

    def __new__(cls, model: Any = None, counts: Any = None, edges: Any = None, **options: Any) -> Self:
        if not isinstance(model, Simultaneous):
            return super().__new__(cls)
        given = {"counts": counts, "edges": edges} | {
            key: options.pop(key) for key in ("variances", "errors") if key in options
        }
        samples = histograms_of(model, given, options.get("ranges"))
        return SimultaneousLoss(cls, model, samples, **options)  # type: ignore[return-value]

    def __init__(
        self,
        model: Pdf,
        counts: Any,
        edges: Any = None,
        *,
        variances: Any = None,
        constraints: Sequence[Loss] = (),
        ranges: Mapping[Any, Any] | None = None,
        device: str = "cpu",
    ) -> None:
        self.device = checked_device(device)
        density = self._take(model, constraints)
        if density.conditions:
            name = density.conditions[0].name
            raise InputError(
                f"'{model.label}' is conditional on '{name}', whose value for each event a histogram does not keep. "
                f"Multiply it by a density of '{name}' with fg.pdf.Product, and give the histogram an axis for that."
            )
        bins = bins_from(counts, edges, variances, "The histogram")
        self._binning, self.counts, self.variances = binned(
            bins, model.observables, density.discrete, ranges, model.label
        )
        self._region = self._binning.region
        self.ranges = {x.name: list(intervals_of(x, self._region)) for x in model.observables}
        if not self.counts.sum() > 0 and not (self._category and not self.counts.any()):
            raise InputError(
                f"The histogram of '{self._channel}' is empty: its bins in the fit range sum to {self.counts.sum():g}."
            )
        self._prepare()
        self._build()

    @property
    def edges(self) -> Any:
        """An array for one observable, and a list of arrays for several."""
        edges = list(self._binning.edges.values())
        return edges[0] if len(edges) == 1 else edges

    @property
    def _channel(self) -> str:
        return self._title or "_".join(self._binning.edges)

    def _prepare(self) -> None:
        self._is_weighted = self.variances is not None

    def _of_data(self) -> Node:
        counts = table(self.counts)
        self._tables = {"counts": counts, "variances": table(self.counts if self.variances is None else self.variances)}
        total = None if self._density.extended else sum_along(counts)
        self._parts, self._expectation = expected_in_bins(self._density, self._binning, total)
        self._contents = self._expectation.value()
        return self._of_bins()

    def _of_bins(self) -> Node:
        raise NotImplementedError

    def _predicted(self, values: Mapping[str, float]) -> Floats:
        return self._density.at(self._contents, values)

    def _checked_prediction(self, values: Mapping[str, float], what: str) -> Floats:
        if problem := problem_with(self._density, values, self._probes):
            raise InputError(f"There are no {what} at these values. {problem}")
        return np.maximum(self._predicted(values), 0)

    def _with(self, counts: Floats, variances: Floats | None, constraints: Sequence[Loss]) -> Self:
        other = object.__new__(type(self))
        other.__setstate__(self.__getstate__() | {"counts": counts, "variances": variances, "constraints": constraints})
        return other

    def _asimov(self, values: Mapping[str, float]) -> Self:
        counts = self._checked_prediction(values, "Asimov data")
        variances = (
            counts * self._mean_weight() if self.variances is not None and not self._has_own_errors else self.variances
        )
        return self._with(counts, variances, [each._asimov(values) for each in self.constraints])

    def _mean_weight(self) -> float:
        """Events that all had this weight would give the total its variance."""
        return (
            1.0 if self.variances is None or not self.counts.any() else float(self.variances.sum() / self.counts.sum())
        )

    def _own_toys(self, means: Floats) -> Draw:
        weight, counts, variances = self._mean_weight(), self._tables["counts"], self._tables["variances"]
        total, shares = round(self.counts.sum() / weight), means / means.sum()

        def draw(generator: Generator) -> Tables:
            drawn: Any = (
                generator.poisson(means / weight) if self._density.extended else generator.multinomial(total, shares)
            )
            return {counts: weight * drawn, variances: weight**2 * drawn}

        return draw

    def _toys(self, values: Mapping[str, float]) -> Draw:
        own = self._own_toys(self._checked_prediction(values, "toys"))
        return all_of([own, *(each._toys(values) for each in self.constraints)])

    def _with_tables(self, tables: Tables) -> Self:
        variances = None if self.variances is None else tables.get(self._tables["variances"], self.variances)
        constraints = [each._with_tables(tables) for each in self.constraints]
        return self._with(tables[self._tables["counts"]], variances, constraints)

    def _resampled(self) -> Draw:
        """Each bin as events of one weight, which gives it its own variance."""
        counts, variances = self.counts, self.counts if self.variances is None else self.variances
        weights = np.divide(variances, counts, out=np.zeros(len(counts)), where=counts != 0)
        rates = np.divide(counts, weights, out=np.zeros(len(counts)), where=weights != 0)

        def draw(generator: Generator) -> Tables:
            drawn = np.where(weights != 0, weights * generator.poisson(rates), counts)
            return {self._tables["counts"]: drawn, self._tables["variances"]: variances}

        return all_of([draw, *(each._resampled() for each in self.constraints)])

    def _data_tables(self) -> dict[Hashable, Node]:
        bins = (*((name, each.tobytes()) for name, each in self._binning.edges.items()), self._binning.used.tobytes())
        return {(name, bins): node for name, node in self._tables.items()}

    def _cumulatives(self, values: Mapping[str, float]) -> list[cumulative.Cumulatives]:
        shape, used = self._binning.shape, self._binning.used
        return [cumulative.of_histogram(self._tables["counts"], self._contents, values, shape, used)]

    def _deviance(self, values: Mapping[str, float], fixed: set[str]) -> tuple[float, int]:
        own = float(self._density.at(self._of_bins(), values)) / self._own_errordef
        terms = [(own, len(self.counts) - (not self._density.extended))]
        deviances, counts = zip(*terms, *(each._deviance(values, fixed) for each in self.constraints), strict=True)
        return sum(deviances), sum(counts)

    def _counted_bins(self, values: Mapping[str, float]) -> list[CountedBins]:
        own = [] if self._has_own_errors else [CountedBins(self._predicted(values) / self._mean_weight(), self._term)]
        return own + [bins for each in self.constraints for bins in each._counted_bins(values)]

    def _term(self, counts: Floats, expected: Floats) -> Floats:
        return deviance_of_counts(counts, expected)

    def _predictions(self) -> list[Prediction]:
        name, count = self._channel, len(self.counts)
        labels = enumerate(part.factor.label for part in self._density.parts)
        places = [(name, label, slice(i * count, (i + 1) * count)) for i, label in labels]
        return [Prediction(concatenate(self._parts), places, {name: self.counts})]

    def _total(self) -> float:
        return float(self.counts.sum())

    def _panel(self, request: PanelRequest) -> Panel:
        from fitgraph.likelihood.panels.bin_panel import bin_panel

        return bin_panel(self, request)

    def _bin(self, index: int) -> str:
        return self._binning.describe(self._binning.used[index])

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        if problem := problem_with(self._density, values, self._probes):
            return problem
        expected = self._predicted(values)
        if (is_impossible := ~(expected > 0) & (self.counts != 0)).any():
            index = int(np.argmax(is_impossible))
            return f"The model expects {expected[index]:.3g} in {self._bin(index)}, which holds {self.counts[index]:g}."
        return super()._why_not_finite(values)


class BinnedNLL(BinnedLoss):
    r"""The binned Poisson negative log-likelihood of a density, for a histogram.

    Parameters
    ----------
    model : Pdf
        A density of any number of observables. If it has no yields, it is scaled to the histogram's total.
    counts : array_like or histogram
        An array with a dimension for each observable; what `np.histogram`, `np.histogram2d` or `np.histogramdd`
        returns; or a UHI histogram, whose named axes are matched to the observables by name. For a `Simultaneous`
        model, a dict of those by label, or one UHI histogram with a category axis.
    edges : array_like, list or dict, optional
        The bin edges, if `counts` is an array. For several observables, a list of arrays in the order of
        `model.observables`, or a dict by name in the order of the dimensions. None gives a discrete observable a
        bin for each value.
    variances : array_like, optional
        The sum of squared weights in each bin, in the shape of `counts`.
    constraints : Loss or list of Loss, optional
        Terms to add, such as a `GaussianConstraint`.
    ranges : dict, optional
        The fit range of each observable, by name. It must end on bin edges.
    device : str, default "cpu"
        Where to compute: "cpu", "cuda", or "cuda:1" and so on.

    Notes
    -----
    The density is integrated over each bin to give the expected count :math:`\mu_i`. For counts :math:`n_i`, the loss
    is half the Poisson deviance, which is 0 for a perfect prediction:

    .. math:: \sum_i \left(\mu_i - n_i + n_i \log\frac{n_i}{\mu_i}\right).

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> result = fg.fit(fg.BinnedNLL(model, [2, 24, 48, 24, 2], [-5, -3, -1, 1, 3, 5]))
    >>> print(f"{result.values['sigma']:.2f} ± {result.errors['sigma']:.2f}")
    1.50 ± 0.13
    """

    def _of_bins(self) -> Node:
        return 0.5 * summed(poisson_deviance(self._tables["counts"], self._expectation))

    def _score_covariance(self, method: str) -> Node:
        if not self._is_weighted:
            return self._node
        counts, variances, expected = self._tables["counts"], self._tables["variances"], self._contents
        logarithms = self._expectation.log()
        if method == "sandwich":
            change = logarithms - ops.stop_gradient(logarithms)
            own = 0.5 * summed(ops.where(variances > 0, variances * change * change, 0))
        else:
            ratio = sum_along(variances) / sum_along(counts)
            own = summed(ratio * expected - ops.where(variances > 0, variances * logarithms, 0))
        return self._constrained(own, [each._node for each in self.constraints])


class Chi2(BinnedLoss):
    r"""The χ² between a density and a histogram.

    Parameters
    ----------
    model : Pdf
        A density of any number of observables. If it has no yields, it is scaled to the histogram's total.
    counts : array_like or histogram
        An array with a dimension for each observable; what `np.histogram`, `np.histogram2d` or `np.histogramdd`
        returns; or a UHI histogram, whose named axes are matched to the observables by name. For a `Simultaneous`
        model, a dict of those by label, or one UHI histogram with a category axis.
    edges : array_like, list or dict, optional
        The bin edges, if `counts` is an array. For several observables, a list of arrays in the order of
        `model.observables`, or a dict by name in the order of the dimensions. None gives a discrete observable a
        bin for each value.
    errors : {"expected", "observed"} or array_like, optional
        Where each bin's variance comes from: the expected count (Pearson's χ²), the observed count (Neyman's), or an
        array of errors. By default it is the histogram's `variances`, or for plain counts the expected count.
    variances : array_like, optional
        The sum of squared weights in each bin, in the shape of `counts`.
    constraints : Loss or list of Loss, optional
        Terms to add, such as a `GaussianConstraint`.
    ranges : dict, optional
        The fit range of each observable, by name. It must end on bin edges.
    device : str, default "cpu"
        Where to compute: "cpu", "cuda", or "cuda:1" and so on.

    Notes
    -----
    The density is integrated over each bin to give the expected count :math:`\mu_i`. For counts :math:`n_i` with
    variances :math:`\sigma_i^2`, the loss is

    .. math:: \chi^2 = \sum_i \frac{(n_i - \mu_i)^2}{\sigma_i^2}.

    With few events in a bin this biases the fit, so prefer `BinnedNLL` for counts.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> result = fg.fit(fg.Chi2(model, [20, 240, 480, 240, 20], [-5, -3, -1, 1, 3, 5]))
    >>> print(f"sigma = {result.values['sigma']:.2f}, χ² = {result.fval:.1f}")
    sigma = 1.50, χ² = 1.8
    """

    _own_errordef = 1.0

    def __init__(
        self,
        model: Pdf,
        counts: Any,
        edges: Any = None,
        *,
        errors: Any = None,
        variances: Any = None,
        constraints: Sequence[Loss] = (),
        ranges: Mapping[Any, Any] | None = None,
        device: str = "cpu",
    ) -> None:
        if isinstance(errors, str) and errors not in ("expected", "observed"):
            raise InputError(f"errors must be 'expected', 'observed' or an array, not {errors!r}.")
        self._has_own_errors = errors is not None and not isinstance(errors, str)
        self._errors = "observed" if self._has_own_errors else errors
        if self._has_own_errors:
            if variances is not None:
                raise InputError("Chi2 takes errors for each bin or variances, not both.")
            variances = np.square(errors) * np.sign(errors)
        super().__init__(
            model, counts, edges, variances=variances, constraints=constraints, ranges=ranges, device=device
        )

    def _prepare(self) -> None:
        if self._errors == "expected" and self.variances is not None:
            raise InputError("The expected count is no variance for a histogram with weights. Leave out errors=.")
        if self._has_own_errors and self.variances is None:
            self.variances = self.counts
        self._errors = self._errors or ("expected" if self.variances is None else "observed")
        is_exact = (self.counts if self.variances is None else self.variances) == 0
        if self._errors != "expected" and is_exact.any():
            place = self._bin(int(np.argmax(is_exact)))
            raise InputError(f"There is no error in {place}. Merge bins, narrow the range, or use BinnedNLL.")

    def _of_bins(self) -> Node:
        counts, expected = self._tables["counts"], self._contents
        if self._errors != "expected":
            return summed((counts - expected) * (counts - expected) / self._tables["variances"])
        # An empty bin adds just what is expected, which may be 0.
        pearson = ops.where(expected > 0, (counts - expected) * (counts - expected) / expected, np.nan)
        return summed(ops.where(counts > 0, pearson, expected))

    def _term(self, counts: Floats, expected: Floats) -> Floats:
        return (counts - expected) ** 2 / (expected if self._errors == "expected" else counts)

    def _own_toys(self, means: Floats) -> Draw:
        if not self._has_own_errors or self.variances is None:
            return super()._own_toys(means)
        errors = np.sqrt(self.variances)
        return lambda generator: {self._tables["counts"]: means + errors * generator.standard_normal(len(means))}
