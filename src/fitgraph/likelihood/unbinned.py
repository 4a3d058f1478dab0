"""The unbinned negative log-likelihood."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.codegen.cuda.gpu import checked_device
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.node import Node, is_constant, table
from fitgraph.graph.structural import stack, sum_along
from fitgraph.likelihood import cumulative, event_limits
from fitgraph.likelihood.loss import Draw, Loss, Prediction, Tables, all_of, is_eager
from fitgraph.likelihood.pdf_loss import ModelLoss
from fitgraph.likelihood.simultaneous import SimultaneousLoss
from fitgraph.model.data.columns import is_dask_data
from fitgraph.model.data.unbinned import Events, events_from
from fitgraph.model.density import log_sum_exp
from fitgraph.model.density.checks import problem_with
from fitgraph.model.density.coverage import uncovered
from fitgraph.model.density.density import Columns, Density
from fitgraph.model.density.log_scale import scaled
from fitgraph.model.density.sampling import sampler
from fitgraph.model.integration.adaptive import integrals_in
from fitgraph.model.integration.conditional import RowIntegral
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.simultaneous import Simultaneous
from fitgraph.model.ranges import checked_region, intervals_of

if TYPE_CHECKING:
    from fitgraph.likelihood.panels.panel import Panel, PanelRequest


class NLL(ModelLoss):
    r"""The unbinned negative log-likelihood of a density, for a sample of events.

    Parameters
    ----------
    model : Pdf
        A density from `fg.pdf`. If it has yields, the likelihood is extended.
    data : array_like, mapping or table
        The events: an array for one observable, or columns by the observables' names, such as a dict, a pandas or Dask
        data frame, or what `read_events` returns.
    weights : array_like or str, optional
        A weight for each event, or the name of the column that holds them.
    constraints : Loss or list of Loss, optional
        Terms to add, such as a `GaussianConstraint`.
    ranges : dict, optional
        By an observable's name, the interval or list of intervals to fit in. Events outside are left out and counted.
        Yields and fractions still refer to the observable's whole range. An end may be an expression of other columns,
        as in `{"t": (t_min, 10)}`, and yields are then those within the limits.
    device : str, default "cpu"
        Where to compute: "cpu", "cuda", or "cuda:1" and so on.

    Attributes
    ----------
    events : int
        The number of events in the fit.
    events_outside : int
        The number of events left out as outside the range.

    Notes
    -----
    For events :math:`x_i` with weights :math:`w_i`, and a density :math:`f` normalised on the fit range, the loss is

    .. math:: -\sum_i w_i \log f(x_i).

    If the model has yields, and expects :math:`\nu` events in the fit range, it is

    .. math:: \nu - \sum_i w_i \log\left(\nu f(x_i)\right).

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> nll = fg.NLL(model, [-1.0, 0.5, 2.0, 7.0])
    >>> nll.events, nll.events_outside
    (3, 1)
    >>> print(f"{fg.fit(nll).values['mean']:.2f}")
    0.50
    """

    _takes_bins = True

    def __new__(cls, model: Any = None, data: Any = None, *_: Any, **options: Any) -> Self:
        if isinstance(model, Simultaneous):
            split, rows = model._split(data, options.pop("weights", None))
            samples = [([own], {"weights": w}) for own, w in split]
            return SimultaneousLoss(NLL, model, samples, rows, **options)  # type: ignore[return-value]
        if cls is NLL and is_dask_data(data):
            from fitgraph.likelihood.dask_nll import PartitionedNLL

            return super().__new__(PartitionedNLL)  # type: ignore[return-value]
        return super().__new__(cls)

    def __init__(
        self,
        model: Pdf,
        data: Any,
        *,
        weights: Any = None,
        constraints: Sequence[Loss] = (),
        ranges: Mapping[Any, Any] | None = None,
        device: str = "cpu",
    ) -> None:
        self.device = checked_device(device)
        ranges, windows = event_limits.split_ranges(model, ranges)
        density = self._take_in_ranges(event_limits.within(model, windows) if windows else model, constraints, ranges)
        self._data = events_from(
            data,
            density.needs,
            weights,
            self._region,
            density.discrete,
            owner=self._title,
            may_be_empty=bool(self._category),
        )
        if windows:
            self._data = event_limits.events_within(density, self._data, windows)
        if problem := uncovered(density, self._data.columns):
            raise InputError(problem)
        self.events = len(self._data)
        self.events_outside = 0 if self._data.kept is None else len(self._data.kept) - self.events
        self._is_weighted = (
            self._data.weights is not None
            and not self._data.weights.min(initial=1) == self._data.weights.max(initial=1) == 1
        )
        self._build()

    def _take_in_ranges(self, model: Pdf, constraints: Sequence[Loss], ranges: Mapping[Any, Any] | None) -> Density:
        density = self._take(model, constraints)
        self._region = checked_region(density.needs, ranges, "The fit range")
        self.ranges = {x.name: list(intervals_of(x, self._region)) for x in density.needs}
        return density

    def _of_data(self) -> Node:
        density = self._density
        # A range that happens to be the whole one is treated like any other, so that a scan compiles once.
        logarithms, in_range = log_sum_exp.log_density(density.components()), density.weight_in(self._region)
        if not density.extended and not is_constant(in_range, 1):
            logarithms -= ops.log(in_range) if in_range.shape else scaled(in_range).log()
        (logarithms, in_range), self._tables = density.on(
            [logarithms, in_range], self._data.columns, interpolating=True
        )
        if density.extended and in_range.shape:
            raise InputError(
                f"'{self.model.label}' has yields and is conditional on '{density.conditions[0].name}', so it cannot "
                "take a fit range: the count in that depends on the column's distribution. Multiply by the column's "
                "density, use fractions, or narrow the Observable itself."
            )
        self._logarithms, self._in_range = logarithms, in_range
        self._weights = None if self._data.weights is None else table(self._data.weights, logarithms.shape)
        total = self._summed(logarithms, self._weights)
        return in_range - total if density.extended else -total

    @staticmethod
    def _summed(terms: Node, weights: Node | None) -> Node:
        """An event of no weight counts for nothing, even where the density is zero."""
        return sum_along(
            terms if weights is None else ops.where(ops.equal(weights, 0), 0, weights * terms), per_term=True
        )

    def _score_covariance(self, method: str) -> Node:
        if not self._is_weighted or self._weights is None:
            return self._node
        logarithms, squares = self._logarithms, self._weights * self._weights
        if method == "sandwich":
            # Zero, with the Hessian Σ w² g gᵀ, where g is the gradient of an event's logarithm.
            change = logarithms - ops.stop_gradient(logarithms)
            own = 0.5 * self._summed(change * change, squares)
        else:
            own = -self._summed(logarithms, squares)
            if self._density.extended:
                # The count is scaled to the sum of squares, so that the yields are still at their minimum.
                own += self._in_range * (sum_along(squares) / sum_along(self._weights))
        return self._constrained(own, [each._node for each in self.constraints])

    def _events(self) -> dict[Node, str]:
        return {node: name for name, node in self._tables.items()} | (
            {self._weights: "weights"} if self._weights else {}
        )

    def _given(self) -> Columns:
        return self._data.columns

    def _given_weights(self) -> Floats | None:
        return self._data.weights

    def _total(self) -> float:
        return self._data.total

    def _with(self, data: Events, constraints: Sequence[Loss]) -> NLL:
        other = NLL.__new__(NLL)
        state = {"_data": data, "constraints": tuple(constraints), "events_outside": 0, "_table_rows": None}
        other.__setstate__(self.__getstate__() | state | {"events": len(data)})
        return other

    def _asimov(self, values: Mapping[str, float]) -> NLL:
        """The events become quadrature points, weighted by the density."""
        density = self._density
        if (x := first_of(density.conditions)) is not None:
            raise InputError(f"Asimov data need a density for '{x.name}', which is conditional. Use toys.")
        columns, weights = density.weighted_points(values, self._region)
        if not len(weights):
            raise InputError("There are no Asimov data at these values, since no events are expected.")
        data = Events(dict(columns), weights if density.extended else weights * (self._data.total / weights.sum()))
        other = self._with(data, [constraint._asimov(values) for constraint in self.constraints])
        other.events, other._is_weighted = self.events, False
        return other

    def _toys(self, values: Mapping[str, float]) -> Draw:
        density, data, own = self._density, self._data, self._tables
        if problem := problem_with(density, values, self._probes):
            raise InputError(f"There are no toys at these values. {problem}")
        # The weights of Asimov data stand for counts, so its toys have none.
        weights = data.weights if self._is_weighted else None
        reused = {own[x.name]: data.columns[x.name] for x in density.conditions}
        mean = float(density.at(density.weight_in(self._region), values)) if density.extended else data.total
        mean /= 1.0 if weights is None else weights.mean()
        sample = sampler(density, values, self._region, compiled=not is_eager())

        def draw(generator: Generator) -> Tables:
            count = generator.poisson(mean) if density.extended else round(mean)
            tables, given = dict(reused), {}
            if self._weights:
                tables[self._weights] = np.ones(count) if weights is None else weights
            if density.extended and (reused or weights is not None):
                rows = generator.integers(len(data), size=count)
                tables = {
                    node: each if node is self._weights and weights is None else each[rows]
                    for node, each in tables.items()
                }
            for x in density.conditions:
                given[x.name] = tables[own[x.name]]
            for name, column in sample(count, generator, given).items():
                tables[own[name]] = column
            return tables

        return all_of([draw, *(constraint._toys(values) for constraint in self.constraints)])

    def _with_tables(self, tables: Tables) -> NLL:
        data = Events({name: tables[node] for name, node in self._tables.items()}, tables.get(self._weights))  # type: ignore[arg-type]
        return self._with(data, [constraint._with_tables(tables) for constraint in self.constraints])

    def _resampled(self) -> Draw:
        """Each event is taken a Poisson number of times."""
        columns, weights = {node: self._data.columns[name] for name, node in self._tables.items()}, self._data.weights

        def draw(generator: Generator) -> Tables:
            copies = generator.poisson(1, len(self._data))
            if self._weights is None or weights is None:
                return {node: np.repeat(column, copies) for node, column in columns.items()}
            return {node: node.attr.array for node in columns} | {self._weights: weights * copies}

        return all_of([draw, *(constraint._resampled() for constraint in self.constraints)])

    def _data_tables(self) -> dict[Hashable, Node]:
        return {(name, str(self.ranges.get(name))): node for node, name in self._events().items()}

    def _cumulatives(self, values: Mapping[str, float]) -> list[cumulative.Cumulatives]:
        if self._weights is not None and not (self._weights.attr.array == 1).all():
            raise InputError("The statistics 'ks' and 'ad' need events with no weights, which Asimov data have too.")
        return [cumulative.of_events(self._density, self._region, self._tables, values)]

    def _toys_share_graph(self) -> bool:
        """Not where the normalisation is laid out for these events' conditional columns, and toys have others."""
        density, rows = self._density, [each for each in integrals_in([self._node]) if isinstance(each, RowIntegral)]
        reused = set() if density.extended else {x.name for x in density.conditions}
        is_same = all(x.name in reused for each in rows for x in each.conditions)
        return is_same and all(each._toys_share_graph() for each in self.constraints)

    def _counted(self, share: Node) -> Node:
        """The events' sum of a share, which for a conditional density may differ between them."""
        if not share.shape:
            return share * table(self._data.total)
        return self._summed(share, None if self._data.weights is None else table(self._data.weights, share.shape))

    def _predictions(self) -> list[Prediction]:
        density, name = self._density, self._title or self.model.observable.name
        parts = [Density("", (part,), extended=True).weight_in(self._region) for part in density.parts]
        if not density.extended:
            in_range = density.weight_in(self._region)
            shares, _ = density.on([part / in_range for part in parts], self._data.columns)
            parts = [self._counted(share) for share in shares]
        places = [(name, part.factor.label, slice(i, i + 1)) for i, part in enumerate(density.parts)]
        return [Prediction(stack(parts), places, {name: np.array([self._data.total])})]

    def _panel(self, request: PanelRequest) -> Panel:
        from fitgraph.likelihood.panels.event_panel import event_panel

        return event_panel(self, request)

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        return problem_with(self._density, values, self._data.columns, self._data.locate) or super()._why_not_finite(
            values
        )
