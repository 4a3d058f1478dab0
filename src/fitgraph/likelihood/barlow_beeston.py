"""A fit of histograms from simulation to data, with the simulation's own statistical errors.

The prediction μ of a bin, with variance V, is worth k = μ²/V simulated events. It gets a factor β, with a Poisson
term for k, and the best β is (n + k)/(μ + k) for n events seen. This is the approximation to Barlow and Beeston's
likelihood by Dembinski and Abdelmotteleb, Eur. Phys. J. C 82 (2022) 1043.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator

from fitgraph._typing import Floats
from fitgraph.codegen.cuda.gpu import checked_device
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node, added, table
from fitgraph.graph.structural import concatenate, sum_along
from fitgraph.likelihood import cumulative
from fitgraph.likelihood.loss import CountedBins, Draw, Loss, Prediction, Tables
from fitgraph.likelihood.observations import deviance_of_counts, poisson_deviance, summed
from fitgraph.model.data.histogram import Bins, bin_number, bins_from
from fitgraph.model.density.blinding import shown
from fitgraph.model.density.positivity import PositivityCheck
from fitgraph.model.integration.adaptive import with_values
from fitgraph.model.variables import Parameter, Value, as_values, describe, variables_in

if TYPE_CHECKING:
    from fitgraph.likelihood.panels.panel import Panel, PanelRequest


class TemplateNLL(Loss):
    r"""The likelihood of a histogram as a sum of simulated templates, allowing for their own statistical errors.

    Parameters
    ----------
    counts : array_like or histogram
        The data, with any number of axes: an array, what `np.histogram`, `np.histogram2d` or `np.histogramdd` returns,
        or a UHI histogram.
    templates : list or dict
        Histograms with the same bins, in a list or by name. Named axes and categories are matched to those of the
        data by name.
    yields : list
        A parameter or an expression for each template. The template is scaled so that its bins sum to this.
    variances : list, optional
        For each template, the sum of squared weights in each bin.
    device : str, default "cpu"
        Where to compute: "cpu", "cuda", or "cuda:1" and so on.

    Notes
    -----
    A bin's prediction :math:`\mu`, with variance :math:`V`, is worth :math:`k = \mu^2 / V` simulated events. It gets
    a factor :math:`\beta`, whose best value for :math:`n` observed events is :math:`(n + k) / (\mu + k)`. Each bin
    adds

    .. math:: \beta\mu - n + n \log\frac{n}{\beta\mu} + k\,(\beta - 1 - \log\beta).

    This is the approximation to Barlow and Beeston's likelihood by Dembinski and Abdelmotteleb, Eur. Phys. J. C 82
    (2022) 1043.

    Examples
    --------
    >>> templates = {"signal": [10, 80, 10], "background": [100, 100, 100]}
    >>> yields = [fg.Parameter("n_signal", 40, 0), fg.Parameter("n_background", 100, 0)]
    >>> result = fg.fit(fg.TemplateNLL([45, 80, 45], templates, yields))
    >>> print(f"{result.values['n_signal']:.0f} ± {result.errors['n_signal']:.0f}")
    50 ± 17
    """

    _has_shapes = False

    def __init__(
        self,
        counts: Any,
        templates: Sequence[Any] | Mapping[str, Any],
        yields: Sequence[Value],
        *,
        variances: Sequence[Any] | None = None,
        device: str = "cpu",
    ) -> None:
        self.device = checked_device(device)
        self.yields = as_values(yields, "The yields of TemplateNLL")
        listed = list(templates.values() if isinstance(templates, Mapping) else templates)
        if not 0 < len(listed) == len(self.yields) == len(listed if variances is None else variances):
            raise InputError(f"Each of the {len(listed)} templates needs a yield, and variances if any has them.")
        default = (each.name if isinstance(each, Parameter) else f"template {i}" for i, each in enumerate(self.yields))
        self.labels = tuple(map(str, templates) if isinstance(templates, Mapping) else default)
        data = bins_from(counts, None, None, "The data")
        self.counts, self._axes, self._shape = data.counts.ravel(), data.axes, data.counts.shape
        if data.variances is not None:
            raise InputError("The data of a template fit must be plain counts, with no weights.")
        self.templates, self.variances = [], []
        own_variances = [None] * len(listed) if variances is None else variances
        for label, given, squares in zip(self.labels, listed, own_variances, strict=True):
            what = f"The template '{label}'"
            contents, axes, squares = _aligned(bins_from(given, None, squares, what), data, what)
            if all(axis.edges is None and not (axis.name or axis.categories) for axis in data.axes):
                # The data are a bare array, but the templates must still agree with each other.
                data = data._replace(axes=axes)
            if not contents.sum() > 0:
                raise InputError(f"The template '{label}' is empty: its bins sum to {contents.sum():g}.")
            self.templates.append(contents.ravel())
            self.variances.append((contents if squares is None else squares).ravel())
        if (is_unexplained := (self.counts > 0) & (np.max(self.templates, axis=0) <= 0)).any():
            index = int(np.argmax(is_unexplained))
            raise InputError(
                f"Bin {bin_number(index, self._shape)} holds {self.counts[index]:g} events, and no template has any. "
                "Merge bins."
            )
        self._build()

    def _build(self) -> None:
        counts, templates, variances = table(self.counts), [*map(table, self.templates)], [*map(table, self.variances)]
        self._tables = counts, templates, variances
        scales = [each.node / sum_along(contents) for each, contents in zip(self.yields, templates, strict=True)]
        self._parts = [scale * contents for scale, contents in zip(scales, templates, strict=True)]
        self._contents = expected = added(self._parts)
        variance = added(scale * scale * squares for scale, squares in zip(scales, variances, strict=True))
        worth = expected * expected / variance
        # β - 1, in a form that keeps its digits when k is huge.
        shift = (counts - expected) / (expected + worth)
        uncertain = poisson_deviance(counts, expected * (1 + shift)) + 2 * worth * (shift - ops.log1p(shift))
        terms = ops.where((variance > 0) & (expected > 0), uncertain, poisson_deviance(counts, expected))
        # Only a toy can have such a bin, which says nothing of the yields.
        is_blank = added(ops.absolute(each) for each in templates) <= 0
        declared = [parameter for each in self.yields for parameter in variables_in(Parameter, [each.node])]
        self._define(0.5 * summed(ops.where(is_blank, 0, terms)), declared, 0.5)

    def _at(self, node: Node, values: Mapping[str, float]) -> Floats:
        return evaluate(with_values([node], values), {})[0]

    def _with(self, **changes: Any) -> TemplateNLL:
        other = TemplateNLL.__new__(TemplateNLL)
        other.__setstate__(self.__getstate__() | changes)
        return other

    def _counted_bins(self, values: Mapping[str, float]) -> list[CountedBins]:
        return [CountedBins(self._at(self._contents, values), deviance_of_counts)]

    def _require_model(self) -> None:
        pass

    def _checked_prediction(self, values: Mapping[str, float], what: str) -> Floats:
        if problems := self._problems(values):
            raise InputError(f"There are no {what} at these values. {problems[0]}")
        return self._at(self._contents, values)

    def _asimov(self, values: Mapping[str, float]) -> TemplateNLL:
        return self._with(counts=self._checked_prediction(values, "Asimov data"))

    def _toys(self, values: Mapping[str, float]) -> Draw:
        """The templates fluctuate too, each bin as events of equal weight."""
        means, (counts, templates, variances) = self._checked_prediction(values, "toys"), self._tables
        contents, squares = np.array(self.templates), np.array(self.variances)
        random = (contents != 0) & (squares > 0)
        weights = np.divide(squares, contents, out=np.zeros_like(contents), where=random)
        rates = np.divide(contents, weights, out=np.zeros_like(contents), where=random)

        def draw(generator: Generator) -> Tables:
            seen, simulated = generator.poisson(means), generator.poisson(rates)
            drawn = {counts: seen.astype(float)}
            drawn.update(zip(templates, np.where(random, weights * simulated, contents), strict=True))
            drawn.update(zip(variances, np.where(random, weights**2 * simulated, squares), strict=True))
            return drawn

        return draw

    def _with_tables(self, tables: Tables) -> TemplateNLL:
        counts, templates, variances = self._tables
        return self._with(
            counts=tables[counts],
            templates=[tables[each] for each in templates],
            variances=[tables[each] for each in variances],
        )

    def _cumulatives(self, values: Mapping[str, float]) -> list[cumulative.Cumulatives]:
        def cumulatives(
            tables: Tables, fitted: Mapping[str, float]
        ) -> Sequence[cumulative.Binned | cumulative.Unbinned]:
            # Each toy has templates of its own.
            own = self._with_tables(tables) if tables else self
            return cumulative.of_histogram(own._tables[0], own._contents, fitted, self._shape)({}, fitted)

        return [cumulatives]

    def _deviance(self, values: Mapping[str, float], fixed: set[str]) -> tuple[float, int]:
        return 2 * float(self._at(self._node, values)), int(np.any(self.templates, axis=0).sum())

    def _predictions(self) -> list[Prediction]:
        count = len(self.counts)
        places = [("templates", label, slice(i * count, (i + 1) * count)) for i, label in enumerate(self.labels)]
        return [Prediction(concatenate(self._parts), places, {"templates": self.counts})]

    def _plot_axes(self) -> list[str]:
        """Of several axes, those with no name are x, y and z, or numbered if there are more."""
        if len(self._axes) == 1:
            return [self._axes[0].name or ""]
        default = "xyz" if len(self._axes) <= 3 else [f"x{place}" for place in range(len(self._axes))]
        return [axis.name or name for axis, name in zip(self._axes, default, strict=False)]

    def _panel(self, request: PanelRequest) -> Panel:
        from fitgraph.likelihood.panels.template_panel import template_panel

        return template_panel(self, request)

    def _may_be_negative(self, points: Mapping[str, Floats]) -> Any:
        return PositivityCheck([each.node for each in self.yields])(points) | (np.min(self.templates) < 0)

    def _problems(self, values: Mapping[str, float]) -> list[str]:
        expected, own = self._at(self._contents, values), describe({name: values[name] for name in self.names})
        bad = ~(expected >= 0) | ((expected == 0) & (self.counts > 0) & np.any(self.templates, axis=0))
        amounts = [(i, shown(expected[i], 4, [self._contents])) for i in np.flatnonzero(bad)[:1]]
        return [
            f"The templates add up to {amount} in bin {bin_number(int(i), self._shape)}{own}." for i, amount in amounts
        ]

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        return next(iter(self._problems(values)), None)


def _aligned(template: Bins, data: Bins, what: str) -> Bins:
    """The template with its axes and categories in the data's order."""
    names = [axis.name for axis in data.axes]
    if any(names) or len(template.axes) != len(names):
        template = template.in_order_of(names, what, "the data")
    for place, (own, axis) in enumerate(zip(template.axes, data.axes, strict=True)):
        if own.categories and axis.categories:
            # A category that was never filled may be missing from an axis that grows.
            is_same = set(own.categories) <= set(axis.categories)
            template = template.with_categories(place, axis.categories)
        else:
            is_same = template.counts.shape[place] == data.counts.shape[place] and (
                own.edges is None or axis.edges is None or np.allclose(own.edges, axis.edges, 1e-9, 0)
            )
        if not is_same:
            where = "" if len(names) == 1 else f" on the axis {axis.name!r}" if axis.name else f" on axis {place}"
            raise InputError(f"{what} has other bins than the data{where}.")
    return template
