"""The likelihood of a `Simultaneous` density: a sum with a term for each category."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fitgraph.errors import InputError
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.pdf_loss import ModelLoss, constraint_list
from fitgraph.likelihood.sum import LossSum
from fitgraph.model.pdf.simultaneous import Simultaneous
from fitgraph.model.ranges import checked_region, is_within
from fitgraph.model.variables import by_name, distinct


def histograms_of(model: Simultaneous, given: Mapping[str, Any]) -> list[tuple[Sequence[Any], Mapping[str, Any]]]:
    """Each category's arguments. The counts are a dict by label, and each other argument may be one."""
    labels = model.pdfs.keys()
    if not isinstance(given["counts"], Mapping):
        raise InputError(f"'{model.label}' is simultaneous, so it takes a dict with a histogram for each label.")
    by_label = {
        key for key, each in given.items() if isinstance(each, Mapping) and (key != "edges" or labels & each.keys())
    }
    for key in by_label:
        if odd := labels ^ given[key].keys():
            raise InputError(f"The {key} and the densities must have the same labels, and one lacks {odd.pop()!r}.")
    return [((), {key: each[label] if key in by_label else each for key, each in given.items()}) for label in labels]


class SimultaneousLoss(LossSum):
    """`kind` is the class of each term. `samples` has the arguments that follow the density, for each category."""

    def __init__(
        self,
        kind: type[ModelLoss],
        model: Simultaneous,
        samples: Sequence[tuple[Sequence[Any], Mapping[str, Any]]],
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
