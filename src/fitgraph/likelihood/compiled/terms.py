"""A sum of losses, each compiled by itself. Terms of one structure are rows of arguments to one kernel."""

from __future__ import annotations

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitgraph._typing import Floats, Mask
from fitgraph.autodiff.hessian.sparse_hessian import HessianTerm
from fitgraph.codegen.runtime.batch import Batch
from fitgraph.graph.node import Node
from fitgraph.likelihood.compiled.bound import Compiled
from fitgraph.linalg.assembly import Piece, as_arrowhead, as_dense, as_products, local_variables
from fitgraph.linalg.sparse_hessian import LargeHessian

Indices = NDArray[np.int64]
# Fewer terms than this are not worth a native loop.
_MIN_BATCH = 8
# By program, how many of its outputs are derivatives.
_DERIVATIVES = {"value": 0, "gradient": 1, "hessian": 2}


class CompiledTerm(NamedTuple):
    """`places` has the position in the sum of each of the term's parameters."""

    compiled: Compiled
    places: Indices
    weight: float


class _Group:
    """Terms of one structure. Each array has a row for each."""

    def __init__(self, terms: Sequence[CompiledTerm], numbers: Sequence[int]) -> None:
        self.numbers, self.compiled = numbers, [terms[n].compiled for n in numbers]
        self.places = np.array([terms[n].places for n in numbers])
        self.weight, self._local = terms[numbers[0]].weight, threading.local()

    def run(self, program: str, theta: Floats) -> list[Floats]:
        """The program's outputs, of which all but the errors of quadratures are weighted."""
        if batch := self._batch(program):
            outputs = batch(np.arange(len(self.places)), theta[self.places])
        elif len(self.places) == 1:
            outputs = [each[None] for each in getattr(self.compiled[0], program)(theta[self.places[0]])]
        else:
            rows = (getattr(each, program)(x) for each, x in zip(self.compiled, theta[self.places], strict=True))
            outputs = [np.array(each) for each in zip(*([*map(np.copy, row)] for row in rows), strict=True)]
        count = _DERIVATIVES[program] + 1
        return outputs if self.weight == 1 else [*(self.weight * each for each in outputs[:count]), *outputs[count:]]

    def _batch(self, program: str) -> Batch | None:
        if len(self.places) < _MIN_BATCH:
            return None
        if program not in vars(self._local):
            bounds: list[Any] = [each.kernel(program) for each in self.compiled]
            setattr(self._local, program, Batch.of_bounds(bounds) if all(bounds) else None)
        return getattr(self._local, program)  # type: ignore[no-any-return]


class CompiledSum:
    """It serves as a `Compiled` does. Its outputs end with the largest error of each term that has quadratures."""

    skips_hessian = None

    def __init__(self, terms: Sequence[CompiledTerm], width: int) -> None:
        self.terms, self._width = terms, width
        self.grids = {integral: grid for term in terms for integral, grid in term.compiled.grids.items()}
        self.with_grids = [number for number, term in enumerate(terms) if term.compiled.grids]
        self._on_devices: dict[str, CompiledSum] = {}

    def _changed(self, change: Callable[[Compiled], Compiled]) -> CompiledSum:
        return CompiledSum([term._replace(compiled=change(term.compiled)) for term in self.terms], self._width)

    def on(self, device: str) -> CompiledSum:
        if all(group.compiled[0].on(device) is group.compiled[0] for group in self._groups):
            return self
        if device not in self._on_devices:
            self._on_devices[device] = self._changed(lambda each: each.on(device))
        return self._on_devices[device]

    @property
    def tables(self) -> list[Node]:
        return list(dict.fromkeys(node for term in self.terms for node in term.compiled.tables))

    def with_tables(self, replacements: Mapping[Node, Node]) -> CompiledSum:
        return self._changed(lambda each: each.with_tables(replacements))

    def approximated(self) -> list[str]:
        return list(dict.fromkeys(name for group in self._groups for name in group.compiled[0].approximated()))

    @functools.cached_property
    def gauss_newton(self) -> CompiledSum:
        is_same = all(group.compiled[0].gauss_newton is group.compiled[0] for group in self._groups)
        return self if is_same else self._changed(lambda each: each.gauss_newton)

    @functools.cached_property
    def iterates(self) -> bool:
        return any(group.compiled[0].iterates for group in self._groups)

    @functools.cached_property
    def is_large(self) -> bool:
        return any(term.compiled.is_large for term in self.terms)

    @functools.cached_property
    def _is_local(self) -> Mask | None:
        return None if self.is_large else local_variables([term.places for term in self.terms], self._width)

    @functools.cached_property
    def _groups(self) -> list[_Group]:
        found = defaultdict(list)
        for number, (compiled, places, weight) in enumerate(self.terms):
            sharing = None if self._is_local is None else self._is_local[places].tobytes()
            found[id(compiled.structure), compiled.device, len(places), weight, sharing].append(number)
        return [_Group(self.terms, numbers) for numbers in found.values()]

    def _summed(self, program: str, theta: Floats) -> tuple[Floats, list[Piece], list[Any]]:
        """The gradient, the pieces of the Hessian, and the value with the errors. A large term gives no piece."""
        gradient, pieces, value, errors = np.zeros(self._width), [], 0.0, dict[int, Any]()
        for group in self._groups:
            own = "gradient" if program == "hessian" and group.compiled[0].is_large else program
            outputs, count = group.run(own, theta), _DERIVATIVES[own]
            if count:
                gradient += np.bincount(group.places.ravel(), outputs[0].ravel(), self._width)
            if count == 2:
                pieces.append(Piece(group.places, outputs[1]))
            value += outputs[count].sum()
            if outputs[count + 1 :]:
                errors.update(zip(group.numbers, np.max(outputs[count + 1 :], axis=0), strict=True))
        return gradient, pieces, [value, *(errors[number] for number in self.with_grids)]

    def value(self, theta: Floats) -> list[Any]:
        return self._summed("value", theta)[2]

    def gradient(self, theta: Floats) -> list[Any]:
        gradient, _, rest = self._summed("gradient", theta)
        return [gradient, *rest]

    def hessian(self, theta: Floats) -> list[Any]:
        gradient, operator, *rest = self.curvature(theta, {})
        return [gradient, np.asarray(operator), *rest]

    def curvature(self, theta: Floats, shared: dict[str, Any]) -> list[Any]:
        """With the Hessian in the form that suits the terms: an array, an `Arrowhead` or a `LargeHessian`."""
        gradient, pieces, rest = self._summed("hessian", theta)
        if self.is_large:
            return [gradient, self._large_hessian(theta.copy(), gradient, pieces, shared), *rest]
        # Only an array keeps the NaN of a parameter that is held out of the others' products.
        if self._is_local is None or not all(np.isfinite(piece.values.sum()) for piece in pieces):
            return [gradient, as_dense(pieces, self._width), *rest]
        return [gradient, as_arrowhead(pieces, self._is_local), *rest]

    def _large_hessian(
        self, theta: Floats, gradient: Floats, pieces: Sequence[Piece], shared: dict[str, Any]
    ) -> LargeHessian:
        large = [term for term in self.terms if term.compiled.is_large]
        # A NaN would spread to every product. Its variable's slope is NaN instead, which counts only if that is free.
        for places, values in pieces:
            broken = ~np.isfinite(values)
            own = broken.diagonal(axis1=1, axis2=2)
            gradient[places[own | (broken & ~own[:, None, :]).any(axis=2)]] = np.nan
        pieces = [Piece(places, np.where(np.isfinite(values), values, 0)) for places, values in pieces]

        def times(direction: Floats) -> Floats:
            product = self._times(large, theta, direction)
            for places, values in pieces:
                product += np.bincount(places.ravel(), (values @ direction[places, None]).ravel(), self._width)
            return product

        def widened(rows: Any, places: Indices) -> Any:
            rows = rows.tocsr()
            return type(rows)((rows.data, places[rows.indices], rows.indptr), (rows.shape[0], self._width))

        def products(squares_only: bool) -> Iterator[HessianTerm]:
            for compiled, places, weight in large:
                placed = functools.partial(widened, places=places)
                for left, weights, right in compiled.hessian_terms(theta[places], squares_only):
                    yield left.with_columns(placed), weight * weights, right and right.with_columns(placed)
            yield from (as_products(piece, self._width) for piece in pieces)

        return LargeHessian(times, products, self._width, shared)

    def hessian_times(self, theta: Floats, direction: Floats) -> Floats:
        return self._times(self.terms, theta, direction)

    def _times(self, terms: Sequence[CompiledTerm], theta: Floats, direction: Floats) -> Floats:
        product = np.zeros(self._width)
        for compiled, places, weight in terms:
            product[places] += weight * compiled.hessian_times(theta[places], direction[places])
        return product

    @functools.cached_property
    def subsampled(self) -> tuple[CompiledSum, CompiledSum, float] | None:
        """In the form of `Compiled.subsampled`, with each large sample's scale in the weights of its terms."""
        if self.grids or self.is_large or self._is_local is not None:
            return None
        terms = []
        for term in self.terms:
            if parts := term.compiled.subsampled:
                some, none, scale = parts
                terms.append(CompiledTerm(some, term.places, term.weight * scale))
                term = CompiledTerm(none, term.places, term.weight * (1 - scale))
            terms.append(term)
        if len(terms) == len(self.terms):
            return None
        return CompiledSum(terms, self._width), CompiledSum([], self._width), 1.0

    def batch(self, toys: Sequence[Mapping[Node, Floats]]) -> Callable[[Indices, Floats], list[Floats]] | None:
        """As `Compiled.batch`, while the Hessian is small enough to be an array for each toy."""
        if self.is_large or self._is_local is not None:
            return None
        batches: list[Any] = [term.compiled.batch(toys) for term in self.terms]
        count, width = len(toys), self._width
        gradient, hessian, value = np.empty((count, width)), np.empty((count, width, width)), np.empty(count)

        def run(rows: Indices, x: Floats) -> list[Floats]:
            totals, errors = [np.zeros((len(rows), *each.shape[1:])) for each in (gradient, hessian, value)], []
            for batch, (_, places, weight) in zip(batches, self.terms, strict=True):
                outputs = batch(rows, x[:, places])
                totals[0][:, places] += weight * outputs[0][rows]
                totals[1][:, places[:, None], places] += weight * outputs[1][rows]
                totals[2] += weight * outputs[2][rows]
                errors += outputs[3:]
            gradient[rows], hessian[rows], value[rows] = totals
            return [gradient, hessian, value, *errors]

        return run if all(batches) else None


AnyCompiled = Compiled | CompiledSum
