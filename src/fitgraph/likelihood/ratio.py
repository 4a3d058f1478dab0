"""The likelihood of simulation-based inference: events, and a function that gives each one's likelihood ratio."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from fitgraph._iterables import first_of
from fitgraph._typing import Floats
from fitgraph.codegen.cuda.gpu import checked_device
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.evaluate import evaluate
from fitgraph.graph.node import Node, table
from fitgraph.graph.rewrite import strip_markers
from fitgraph.graph.shapes import Dim, UnknownLengthError
from fitgraph.graph.structural import size, sum_along
from fitgraph.likelihood.loss import Draw, Loss, Tables, is_eager, parameter_list
from fitgraph.model.data.columns import finite_floats
from fitgraph.model.density.samples import Sample, SampleSum
from fitgraph.model.density.user_function import Formula, warn_of_order
from fitgraph.model.integration.adaptive import with_values
from fitgraph.model.variables import Parameter, Value, as_value, describe
from fitgraph.tracing.array import Array
from fitgraph.tracing.python.calls import call


class RatioNLL(Loss):
    r"""The negative log-likelihood of events, from a function that gives each one's likelihood ratio.

    This is the loss of simulation-based inference, where the function is often a network from `from_onnx`.

    Parameters
    ----------
    log_ratio : callable
        Called as `log_ratio(x, *parameters)`. For each event, it returns the logarithm of its density at these
        parameters over its density under a fixed reference hypothesis.
    x : array_like
        A number, or a row of features, for each event.
    parameters : list of Parameter
        What `log_ratio` takes after `x`, in that order.
    expected : Parameter or expression, optional
        The number of events that the parameters predict, which makes the likelihood extended.
    reference : array_like, optional
        Events drawn from the reference. The ratio is then normalised on them, and they give toys and Asimov data.
    device : str, default "cpu"
        Where to compute: "cpu", "cuda", or "cuda:1" and so on.

    Notes
    -----
    For :math:`N` events with ratios :math:`r(x_i)`, the loss is

    .. math:: -\sum_i \log r(x_i) + N \log \langle r \rangle + \nu - N \log \nu.

    The term with :math:`\langle r \rangle`, the mean ratio over the reference events, is there only with `reference`.
    Those with :math:`\nu` are there only with `expected`.

    Examples
    --------
    The ratio of a unit Gaussian at `shift` to one at 0:

    >>> nll = fg.RatioNLL(lambda x, shift: shift * x - shift**2 / 2, [0.2, 1.4, 0.5, 1.9], [fg.Parameter("shift", 0)])
    >>> result = fg.fit(nll)
    >>> print(f"{result.values['shift']:.2f} ± {result.errors['shift']:.2f}")
    1.00 ± 0.50
    """

    def __init__(
        self,
        log_ratio: Callable[..., Any],
        x: Any,
        parameters: Sequence[Parameter],
        *,
        expected: Value | None = None,
        reference: Any = None,
        device: str = "cpu",
    ) -> None:
        self.device = checked_device(device)
        self._function, self._listed = log_ratio, parameter_list(parameters, "RatioNLL")
        warn_of_order(log_ratio, self._listed, skipped=1)
        self.x, self.reference = _rows(x, "x"), None if reference is None else _rows(reference, "The reference sample")
        if self.reference is not None and self.reference.shape[1:] != self.x.shape[1:]:
            raise InputError(f"The reference sample has the shape {self.reference.shape}, and x has {self.x.shape}.")
        self.expected = None if expected is None else as_value(expected, "The expected number of events")
        self._counts: Floats | None = None
        self._build()

    def _at(self, rows: Floats) -> tuple[Formula, Node]:
        def per_event(x: Any, *parameters: Any) -> Any:
            found = call(self._function, x, *parameters)
            return found[:, 0] if np.ndim(found) == 2 and found.shape[1] == 1 else found

        per_event.__name__ = getattr(self._function, "__name__", "log_ratio")

        def traced(length: Any) -> tuple[Formula, Node]:
            leaf = table(rows, (length, *rows.shape[1:]))
            return Formula(per_event, [Array(leaf), *self._listed], (length,), is_eager()), leaf

        try:
            return traced(Dim(object()))
        except UnknownLengthError:
            return traced(len(rows))

    def _build(self) -> None:
        self._formula, leaf = self._at(self.x)
        terms, self._tables = self._formula.node, {"x": leaf}
        counts = None if self._counts is None else table(self._counts, terms.shape)
        node = -sum_along(terms if counts is None else counts * terms, per_term=True)
        total = size(terms.shape[0]) if counts is None else sum_along(counts)
        if self.reference is not None:
            self._logarithms = self._at(self.reference)[0].node
            ratios, count = ops.exp(self._logarithms), len(self.reference)
            sample = Sample({"x": self.reference}, np.ones(count))
            marker = SampleSum(np.zeros(()), ratios, sample, np.zeros(count, np.int64)).node()
            node += total * ops.log((sum_along(ratios, per_term=True) + marker) / table(float(count)))
        if self.expected is not None:
            node += self.expected.node - total * ops.log(self.expected.node)
        self._define(node, self._listed, 0.5)

    def _events(self) -> dict[Node, str]:
        return {self._tables["x"]: "x"}

    def _value(self, node: Node, values: Mapping[str, float]) -> Floats:
        return evaluate(strip_markers(with_values([node], values)), {})[0]

    def _require_model(self) -> None:
        if self.reference is None:
            raise InputError("Tests and toys of a RatioNLL need reference=, a sample to draw their data from.")

    def _means(self, values: Mapping[str, float]) -> Floats:
        """How often each event of the reference is expected."""
        ratios = np.exp(self._value(self._logarithms, values))
        count = len(self.x) if self._counts is None else self._counts.sum()
        means: Floats = (
            ratios / ratios.sum() * (count if self.expected is None else self._value(self.expected.node, values))
        )
        if not (means >= 0).all():
            raise InputError(f"The ratio, or the expected number of events, makes no sense{describe(values)}.")
        return means

    def _with(self, x: Any, counts: Floats | None) -> RatioNLL:
        other = RatioNLL.__new__(RatioNLL)
        other.__setstate__(self.__getstate__() | {"x": x, "_counts": counts})
        return other

    def _asimov(self, values: Mapping[str, float]) -> RatioNLL:
        return self._with(self.reference, self._means(values))

    def _toys(self, values: Mapping[str, float]) -> Draw:
        ends, reference = np.cumsum(self._means(values)), self.reference
        assert reference is not None

        def draw(generator: Generator) -> Tables:
            count = round(ends[-1]) if self.expected is None else generator.poisson(ends[-1])
            return {self._tables["x"]: reference[ends.searchsorted(generator.random(count) * ends[-1])]}

        return draw

    def _with_tables(self, tables: Tables) -> RatioNLL:
        return self._with(tables[self._tables["x"]], None)

    def _toys_share_graph(self) -> bool:
        """A toy of its own evaluates a network of the data once, where one in a group would at every step."""
        return False

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        assert self._formula
        if self.expected is not None and not (count := float(self._value(self.expected.node, values))) > 0:
            return f"The expected number of events is {count:g}{describe(values)}."
        terms = self._value(self._formula.node, values)
        if (row := first_of(np.flatnonzero(~np.isfinite(terms))[:1])) is not None:
            return f"The logarithm of the ratio is {terms[row]} at row {row} (counting from 0){describe(values)}."
        return None


def _rows(given: Any, what: str) -> Floats:
    if np.ndim(given) not in (1, 2) or not np.size(given):
        raise InputError(
            f"{what} must have a number, or a row of features, for each event. Its shape is {np.shape(given)}."
        )
    if np.ndim(given) == 1:
        return finite_floats(given, what)
    array = np.asarray(given)
    return finite_floats(array.ravel(), what, lambda i: f"row {i // array.shape[1]} (counting from 0)").reshape(
        array.shape
    )
