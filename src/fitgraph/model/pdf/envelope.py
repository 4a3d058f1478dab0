"""A choice among densities, which each fit makes anew."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.node import Node
from fitgraph.model.density.density import Density, Part
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.composite import Composite, Sum
from fitgraph.model.variables import Observable, Parameter, number, variables_in
from fitgraph.tracing.array import Array


class Envelope(Composite):
    """A choice among several densities that the fit makes, for a background whose form is not known.

    This is discrete profiling. Every fit, scan, limit and toy takes the density whose minimum is lowest once its
    penalty is added, so intervals include the uncertainty of the choice. The parameters of the others are listed as
    fixed. Combine calls it RooMultiPdf.

    Parameters
    ----------
    pdfs : list of Pdf
        Densities of the same observables. Either all have yields or none has, and none can hold another envelope.
    index : str, optional
        The name of the parameter that holds the position in `pdfs` of the chosen one, "pdf_index" by default. Fixing it
        turns the choice off. Envelopes that are given the same name choose together.
    penalty : float, default 0.5
        What each parameter of the chosen density adds to the negative log-likelihood, unless it was made with
        `fixed=True`. 0.5 is Combine's default, and 1 gives Akaike's criterion.
    name : str, optional
        The name in plots and messages.

    References
    ----------
    P. D. Dauncey, M. Kenzie, N. Wardle and G. J. Davies, JINST 10 (2015) P04015, arXiv:1408.6865.

    Examples
    --------
    >>> x = fg.Observable("x", 0, 10)
    >>> falling = fg.pdf.Exponential(x, fg.Parameter("slope", -0.3))
    >>> background = fg.pdf.Envelope([fg.pdf.Uniform(x), falling])
    >>> int(background.fit(falling.sample(500, seed=1)).values["pdf_index"])
    1
    """

    def __init__(self, pdfs: Sequence[Pdf], *, index: str | None = None, penalty: float = 0.5, name: str = "") -> None:
        if not isinstance(pdfs, list | tuple) or not pdfs or not all(isinstance(pdf, Pdf) for pdf in pdfs):
            raise InputError(f"The first argument of Envelope must be a list of densities, not {pdfs!r}.")
        if index is not None and not (isinstance(index, str) and index):
            raise InputError(f"The index of Envelope is a name, such as 'pdf_index', not {index!r}.")
        self.name, self.penalty, self._is_named = name, number(penalty, "The penalty of Envelope"), index is not None
        self.pdfs: tuple[Pdf, ...] = tuple(pdfs)
        self.index = Parameter(index or "pdf_index", 0, 0, len(pdfs) - 1)
        self._check()
        self.__post_init__()

    def _check(self) -> None:
        if not 0 <= self.penalty < math.inf:
            raise InputError(f"The penalty of Envelope must be finite and not negative, not {self.penalty:g}.")
        own = {x.name for x in self.observables}
        if (other := first_of(pdf for pdf in self.pdfs if {x.name for x in pdf.observables} != own)) is not None:
            first, second = (" and ".join(map(repr, pdf.observables)) for pdf in (self, other))
            raise InputError(f"Envelope needs densities of the same observables, not of {first} and {second}.")
        if len({pdf.extended for pdf in self.pdfs}) > 1:
            raise InputError("Either all densities of an Envelope have yields, or none has.")
        if any(map(envelopes_in, self.pdfs)):
            raise InputError("An Envelope cannot hold another. List all the densities in one.")

    @property
    def observables(self) -> tuple[Observable, ...]:
        return self.pdfs[0].observables

    @property
    def extended(self) -> bool:
        return self.pdfs[0].extended

    def _inner(self) -> Sequence[Pdf]:
        return self.pdfs

    def _if_chosen(self, position: int, value: Node | float) -> Node:
        return ops.where(ops.equal(self.index.node, position), value, 0.0)

    def _composed(self, inner: Sequence[Density]) -> Density:
        # A Sum checks that the densities are relative to one measure.
        Sum(self.pdfs, fractions=[0.0] * (len(inner) - 1))._composed(inner)
        parts = (
            Part(self._if_chosen(i, weight), factor) for i, each in enumerate(inner) for weight, factor in each.parts
        )
        return Density(self.label, tuple(parts), self.extended)

    @functools.cached_property
    def _penalised(self) -> frozenset[tuple[str, int, str]]:
        """The index, its value and the parameter, for each penalty."""
        pairs = ((position, p) for position, pdf in enumerate(self.pdfs) for p in pdf.parameters if not p.fixed)
        return frozenset((self.index.name, position, p.name) for position, p in pairs)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_penalised"}


def envelopes_in(model: Pdf) -> list[Envelope]:
    if isinstance(model, Envelope):
        return [model]
    return [envelope for each in model._arguments() if isinstance(each, Pdf) for envelope in envelopes_in(each)]


def names_in_use(model: Pdf, values: Mapping[str, float]) -> set[str]:
    """The parameters that the model depends on, with each envelope's index at its value."""
    if isinstance(model, Envelope):
        return {model.index.name} | names_in_use(model.pdfs[int(values[model.index.name])], values)
    if not envelopes_in(model):
        return {each.name for each in model.parameters}
    arguments = list(model._arguments())
    own = variables_in(Parameter, [each.node for each in arguments if isinstance(each, Array)])
    return {each.name for each in own}.union(*(names_in_use(pdf, values) for pdf in arguments if isinstance(pdf, Pdf)))


def by_index(envelopes: Sequence[Envelope]) -> dict[str, Envelope]:
    """The first with each index."""
    found: dict[str, Envelope] = {}
    for each in envelopes:
        first = found.setdefault(each.index.name, each)
        if first._penalised != each._penalised and not (first._is_named and each._is_named):
            raise InputError(
                f"Two envelopes have the index '{each.index.name}'. Give each its own with index=, or give both the "
                "same name if they are to choose together."
            )
    return found
