"""A density for each category of events."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitgraph.errors import InputError
from fitgraph.model.data.columns import column_labels, raw_column
from fitgraph.model.data.unbinned import column_of
from fitgraph.model.density.density import Density
from fitgraph.model.pdf.base import Pdf, Values
from fitgraph.model.variables import Observable, Parameter, complete, distinct
from fitgraph.tracing.array import Array

# The rows that each category has in one table of events, by its title.
TableRows = dict[str, NDArray[np.int64]]


class Simultaneous(Pdf):
    """A model with a density for each category of events, such as each year or decay channel.

    The densities may share parameters, which one fit then measures from all categories. It must be the outermost
    density of a model. RooFit calls it RooSimultaneous.

    Parameters
    ----------
    category : Observable
        The category, made by `Observable.discrete`.
    pdfs : dict
        A density for each label or value of `category`. If all have yields, those also give each category's share of
        the events. Otherwise the model is conditional on the category.
    name : str, optional
        The name in plots and messages.

    Notes
    -----
    The data of a fit are one table with the category as a column, or a dict with a sample for each label.

    Examples
    --------
    >>> x, year = fg.Observable("x", -5, 5), fg.Observable.discrete("year", ["2017", "2018"])
    >>> mean = fg.Parameter("mean", 0)
    >>> peaks = {"2017": fg.pdf.Gaussian(x, mean, 1), "2018": fg.pdf.Gaussian(x, mean, 0.5)}
    >>> fg.pdf.Simultaneous(year, peaks).pdf({"x": [0, 0], "year": ["2017", "2018"]}).round(3)
    array([0.399, 0.798])
    """

    def __init__(self, category: Observable, pdfs: Mapping[Any, Pdf], *, name: str = "") -> None:
        if not isinstance(category, Observable) or not category.values:
            raise InputError(f"The first argument of Simultaneous must be an Observable.discrete, not {category!r}.")
        if not isinstance(pdfs, Mapping) or not all(isinstance(each, Pdf) for each in pdfs.values()):
            raise InputError(f"Simultaneous takes a dict with a density for each label of '{category.name}'.")
        keys: tuple[Any, ...] = category.labels or category.values
        if missing := [key for key in keys if key not in pdfs]:
            raise InputError(f"Simultaneous has no density for {missing[0]!r}, a label of '{category.name}'.")
        if others := pdfs.keys() - set(keys):
            raise InputError(f"Simultaneous has a density for {others.pop()!r}, which '{category.name}' cannot be.")
        self.name, self.category, self.pdfs = name, category, {key: pdfs[key] for key in keys}
        if category.name in (x.name for x in self._measured):
            raise InputError(f"'{category.name}' chooses the density, so it cannot be an observable of one.")
        self.__post_init__()

    @property
    def _measured(self) -> tuple[Observable, ...]:
        return distinct(x for pdf in self.pdfs.values() for x in pdf.observables)

    @property
    def observables(self) -> tuple[Observable, ...]:
        return (*self._measured, self.category)

    @property
    def extended(self) -> bool:
        return all(pdf.extended for pdf in self.pdfs.values())

    def _take_sample(self, data: Any, weights: Any) -> None:
        raise InputError("Simultaneous takes no sample. Give each category's density its own.")

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return distinct(each for pdf in self.pdfs.values() for each in pdf.parameters)

    def _density_for(self, *, eager: bool) -> Density:
        raise InputError(
            f"'{self.label}' is simultaneous, which must be the outermost density. Put the rest inside each category."
        )

    def _titles(self) -> list[str]:
        return [key if isinstance(key, str) else f"{self.category.name} = {key:.15g}" for key in self.pdfs]

    def _rows(self, codes: NDArray[Any]) -> list[NDArray[np.int64]]:
        """Those of each category."""
        allowed = np.array(self.category.values)
        if not (is_known := np.isin(codes, allowed)).all():
            row = int(is_known.argmin())
            raise InputError(f"'{self.category.name}' is {codes[row]:g} in event {row:,}, which has no density.")
        order = np.argsort(codes, kind="stable")
        return np.split(order, np.searchsorted(codes[order], allowed[1:]))

    def _split(self, data: Any, weights: Any) -> tuple[list[tuple[Any, Any]], TableRows | None]:
        """The events and weights of each category, from a dict of samples by label, or from one table and its rows."""
        if isinstance(data, Mapping) and self.category.name not in data and not self.pdfs.keys().isdisjoint(data):
            if odd := self.pdfs.keys() ^ data.keys():
                raise InputError(f"The data and the densities must have the same labels, and one lacks {odd.pop()!r}.")
            if not isinstance(weights, Mapping | str | None):
                raise InputError(
                    "With a sample for each label, the weights are a dict by label too, or a column's name."
                )
            by_label = weights if isinstance(weights, Mapping) else dict.fromkeys(self.pdfs, weights)
            return [(data[key], by_label.get(key)) for key in self.pdfs], None
        codes, known = column_of(data, self.category), dict[str, Any]()
        if weights is not None:
            weights = raw_column(data, weights) if isinstance(weights, str) else np.asarray(weights)
            if len(weights) != len(codes):
                raise InputError(f"There are {len(weights):,} weights for {len(codes):,} events.")
        groups, samples = self._rows(codes), []
        for pdf, rows in zip(self.pdfs.values(), groups, strict=True):
            for x in (needs := pdf._density.needs):
                if x.name not in known and len(known.setdefault(x.name, raw_column(data, x.name))) != len(codes):
                    raise InputError(f"The columns '{x.name}' and '{self.category.name}' differ in length.")
            samples.append(({x.name: known[x.name][rows] for x in needs}, None if weights is None else weights[rows]))
        return samples, dict(zip(self._titles(), groups, strict=True))

    def _shares(self, values: Mapping[str, float]) -> NDArray[np.float64]:
        counts = np.array([pdf.expected(values) for pdf in self.pdfs.values()])
        return counts / counts.sum()  # type: ignore[no-any-return]

    def pdf(self, x: ArrayLike | Mapping[str, ArrayLike], values: Values = None) -> Any:
        """Return the density of each event's category, times that category's share if the model has yields."""
        chosen, name, table = complete(self.parameters, values), self.category.name, x
        if name not in (labels := column_labels(x) or []):
            raise InputError(f"The density '{self.label}' needs a dict of values, with the category '{name}'.")
        columns = dict(zip(labels, np.broadcast_arrays(*(table[each] for each in labels)), strict=True))  # type: ignore[index]
        codes = column_of({name: columns[name].ravel()}, self.category).reshape(columns[name].shape)
        heights, shares = np.zeros(codes.size), self._shares(chosen) if self.extended else np.ones(len(self.pdfs))
        for pdf, rows, share in zip(self.pdfs.values(), self._rows(codes.ravel()), shares, strict=True):
            if len(rows):
                heights[rows] = share * pdf.pdf({key: each.ravel()[rows] for key, each in columns.items()}, chosen)
        return heights.reshape(codes.shape)[()]

    def expected(self, values: Values = None) -> float:
        chosen = complete(self.parameters, values)
        return sum(pdf.expected(chosen) for pdf in self.pdfs.values())

    def between(self, low: Any, high: Any) -> Array:
        """Return the yield between `low` and `high` in all categories together, as an expression of the parameters."""
        if not self.extended:
            raise InputError(f"'{self.label}' has no yields to weigh its categories by. Integrate one of its `pdfs`.")
        return functools.reduce(operator.add, (pdf.between(low, high) for pdf in self.pdfs.values()))

    def integrate(self, low: Any, high: Any, values: Values = None) -> float:
        chosen = complete(self.parameters, values)
        return float(self._shares(chosen) @ [pdf.integrate(low, high, chosen) for pdf in self.pdfs.values()])

    def sample(self, n: int | None = None, values: Values = None, *, seed: Any = None, given: Any = None) -> Any:
        """Draw events as a dict of columns, in which an observable that a category lacks is NaN.

        Without yields, `given` has the category of each event. It also has any column that a density is conditional on.
        """
        generator, chosen, name = np.random.default_rng(seed), complete(self.parameters, values), self.category.name
        if n is not None and not (isinstance(n, int | float | np.number) and n >= 0 and n % 1 == 0):
            raise InputError(f"The number of events must be a whole number, 0 or more, not {n!r}.")
        sources = [given] * len(self.pdfs)
        if has_rows := name in (column_labels(given) or ()):
            groups = self._rows(column_of(given, self.category))
            columns = {key: raw_column(given, key) for key in column_labels(given) or ()}
            sources = [{key: each[rows] for key, each in columns.items()} for rows in groups]
        if self.extended:
            total = generator.poisson(self.expected(chosen)) if n is None else int(n)
            counts = generator.multinomial(total, self._shares(chosen))
        elif has_rows:
            counts = np.array([len(rows) for rows in groups])
            counts = counts if n in (None, counts.sum()) else generator.multinomial(int(n), counts / counts.sum())
        else:
            raise InputError(f"'{self.label}' has no yields to choose categories by. Add given={{'{name}': labels}}.")
        parts = []
        for pdf, count, source in zip(self.pdfs.values(), counts.tolist(), sources, strict=True):
            events = pdf.sample(count, chosen, seed=generator, given=source) if count else {}
            parts.append(events if isinstance(events, dict) else {pdf.observable.name: events})
        names = dict.fromkeys([*(x.name for x in self._measured), *(key for part in parts for key in part)])
        table = {
            key: np.concatenate([part.get(key, np.full(n, np.nan)) for part, n in zip(parts, counts, strict=True)])
            for key in names
        }
        table[name] = np.repeat(list(self.pdfs), counts)
        if has_rows and counts.tolist() == [len(rows) for rows in groups]:
            order = np.argsort(np.concatenate(groups))
        else:
            order = generator.permutation(counts.sum())
        return {key: each[order] for key, each in table.items()}
