"""The likelihood of a `Simultaneous` density: a sum with a term for each category."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fitgraph.errors import InputError
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.pdf_loss import ModelLoss, constraint_list
from fitgraph.likelihood.sum import LossSum
from fitgraph.model.pdf.simultaneous import Simultaneous, TableRows
from fitgraph.model.ranges import checked_region, is_within
from fitgraph.model.variables import by_name, distinct


class SimultaneousLoss(LossSum):
    """`kind` is the class of each term. `samples` has the arguments that follow the density, for each category."""

    def __init__(
        self,
        kind: type[ModelLoss],
        model: Simultaneous,
        samples: Sequence[tuple[Sequence[Any], Mapping[str, Any]]],
        rows: TableRows | None = None,
        /,
        *,
        constraints: Sequence[Loss] = (),
        ranges: Mapping[Any, Any] | None = None,
        **options: Any,
    ) -> None:
        category, pdfs = model.category, model.pdfs.values()
        needs = distinct([*(x for pdf in pdfs for x in pdf._density.needs), category])
        kept, terms = checked_region(needs, ranges, "The fit range").get(category.name), list[Loss]()
        for code, title, pdf, (data, more) in zip(category.values or (), model._titles(), pdfs, samples, strict=True):
            own = {x.name for x in pdf._density.needs}
            if category.name in own:
                raise InputError(f"The density for {title} depends on '{category.name}'. Give it that value instead.")
            if kept is None or is_within(code, kept):  # type: ignore[arg-type]
                term: Any = object.__new__(kind)
                term._category, narrowed = title, {n: each for n, each in by_name(ranges).items() if n in own}
                term._table_rows, term._category_value = rows, (category, code)
                term.__init__(pdf, *data, ranges=narrowed, **more, **options)
                terms.append(term)
        self.model = model
        super().__init__([*terms, *constraint_list(constraints)])

    @property
    def events(self) -> int:
        return sum(getattr(term, "events", 0) for term in self.terms)

    @property
    def events_outside(self) -> int:
        return sum(getattr(term, "events_outside", 0) for term in self.terms)
