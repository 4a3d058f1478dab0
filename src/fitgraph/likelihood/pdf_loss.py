"""What the losses of a density share: the model, its constraints, and the checks that it makes sense."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.graph.node import Node, table
from fitgraph.likelihood.compiled.bound import grids_at
from fitgraph.likelihood.compiled.structure import on_grids
from fitgraph.likelihood.loss import Auxiliary, Loss, is_eager
from fitgraph.likelihood.sum import joint_auxiliaries
from fitgraph.model.density.checks import probes, problem_with, sign_witnesses
from fitgraph.model.density.density import Columns, Density
from fitgraph.model.density.positivity import PositivityCheck
from fitgraph.model.density.shape import Corner
from fitgraph.model.density.user_function import Formula
from fitgraph.model.integration.adaptive import parameters_in
from fitgraph.model.integration.cancellation import CancellationCheck
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.envelope import by_index, envelopes_in, names_in_use
from fitgraph.model.pdf.simultaneous import TableRows
from fitgraph.model.ranges import Region
from fitgraph.model.variables import Observable, distinct


class ModelLoss(Loss):
    """A subclass gives `_of_data` and `_total`. `_region` is the fit range, as far as the user has narrowed it."""

    model: Pdf
    constraints: tuple[Loss, ...]
    _region: Region
    _own_errordef = 0.5
    _has_curve = True
    # Its label, if it is one category of a simultaneous fit.
    _category = ""
    # The observable that chooses the category, and its value for this one.
    _category_value: tuple[Observable, float] | None = None
    # If its events came in one table with those of other categories. The terms of that table share the object.
    _table_rows: TableRows | None = None
    # The penalties of its envelopes that another term of a sum has.
    _counted_elsewhere: frozenset[tuple[str, int, str]] = frozenset()

    @property
    def _title(self) -> str:
        return self._category or self.model.name

    def _take(self, model: Pdf, constraints: Sequence[Loss]) -> Density:
        if not isinstance(model, Pdf):
            kinds = type(self).__name__, type(model).__name__
            raise InputError("The first argument of {} must be a density from fg.pdf, not {}.".format(*kinds))
        self.model, self.constraints = model, constraint_list(constraints)
        return model._density_for(eager=is_eager())

    def _build(self) -> None:
        self._density = self.model._density_for(eager=is_eager())
        self.constraints = tuple(constraint._up_to_date() for constraint in self.constraints)
        self._envelopes = tuple(envelopes_in(self.model))
        node = self._constrained(self._with_penalties(self._of_data()), [each._node for each in self.constraints])
        self._define(node, self.model._declared(), self._own_errordef)

    def _of_data(self) -> Node:
        raise NotImplementedError

    def _constrained(self, node: Node, terms: Sequence[Node]) -> Node:
        for constraint, term in zip(self.constraints, terms, strict=True):
            node += term * (self._own_errordef / constraint.errordef)
        return node

    def _with_penalties(self, node: Node) -> Node:
        by_index(self._envelopes)
        counted = self._counted_elsewhere
        for envelope in self._envelopes:
            choices = [choice for _, choice, _ in envelope._penalised - counted]
            for choice in range(len(envelope.pdfs)):
                penalty = 2 * self._own_errordef * envelope.penalty * choices.count(choice)
                node += envelope._if_chosen(choice, table(penalty))
            counted |= envelope._penalised
        return node

    def _penalising(self, counted: frozenset[tuple[str, int, str]]) -> Loss:
        shared = frozenset(each for envelope in self._envelopes for each in envelope._penalised & counted)
        if shared == self._counted_elsewhere:
            return self
        other = object.__new__(type(self))
        other.__setstate__(self.__getstate__() | {"_counted_elsewhere": shared})
        return other

    def _unused(self, values: Mapping[str, float]) -> frozenset[str]:
        known = vars(self).setdefault("_unused_by_choice", {(): frozenset()})
        if (choice := tuple(values[each.index.name] for each in self._envelopes)) not in known:
            constrained = (name for each in self.constraints for name in each.names)
            known[choice] = frozenset(self.names).difference(names_in_use(self.model, values), constrained)
        return known[choice]  # type: ignore[no-any-return]

    def _is_current(self) -> bool:
        is_same = self.model._density_for(eager=is_eager()) is self._density
        return is_same and all(constraint._is_current() for constraint in self.constraints)

    def _require_model(self) -> None:
        for constraint in self.constraints:
            if not constraint._is_bare:
                constraint._require_model()

    def _user_code(self) -> list[tuple[Formula, Mapping[str, Floats]]]:
        own = [(each, self._given() or self._probes) for each in self.model._user_formulas(eager=is_eager())]
        return [*own, *(each for constraint in self.constraints for each in constraint._user_code())]

    def _own_names(self) -> Sequence[str]:
        if not self.constraints:
            return self.names
        return [each.name for each in distinct([*self.model._declared(), *parameters_in(self._density.nodes())])]

    def _auxiliaries(self) -> dict[str, Auxiliary]:
        return joint_auxiliaries(self.constraints)

    def _why_not_finite(self, values: Mapping[str, float]) -> str | None:
        return next(filter(None, (each._why_not_finite(values) for each in self.constraints)), None)

    def _given(self) -> Columns:
        """The columns that the model is conditional on."""
        return {}

    def _given_weights(self) -> Floats | None:
        """Of the rows of `_given`."""
        return None

    def _total(self) -> float:
        """The sum of the data, to which a model with no yields is scaled."""
        raise NotImplementedError

    def _observable(self, name: str) -> Observable:
        return next(x for x in self.model.observables if x.name == name)

    def _plot_axes(self) -> list[str]:
        return [x.name for x in self.model.observables]

    def _linearised_curve(self, points: Floats, axis: str | None, values: Mapping[str, float]) -> tuple[Floats, Floats]:
        from fitgraph.likelihood.panels.density_curve import checked_observable, linearised_density

        return linearised_density(self, checked_observable(self, axis, points), points, values)

    @functools.cached_property
    def _probes(self) -> Columns:
        # Yields and fractions refer to the whole range, so with those it must not be negative outside the fit range.
        density = self._density
        return probes(density, {} if density.extended or len(density.parts) > 1 else self._region, self._given())

    def _typical_event(self) -> dict[str, float]:
        return {name: float(np.sort(each)[len(each) // 2]) for name, each in self._probes.items()}

    def _corners(self, values: Mapping[str, float]) -> list[Corner]:
        shapes = [shape for shape in self._density.shapes() if not shape.is_known_smooth]
        found = [corner for shape in shapes for corner in shape.corners(values, self._region, self._typical_event())]
        return found + self.model._kinks_at(values)

    @functools.cached_property
    def _positivity(self) -> PositivityCheck:
        return PositivityCheck(self._density.on(sign_witnesses(self._density), self._probes)[0])

    @functools.cached_property
    def _cancellation_checks(self) -> list[CancellationCheck]:
        shapes = [shape for shape in self._density.shapes() if shape.integrator.expansions]
        return [CancellationCheck(shape.integrator.expansions, shape.label) for shape in shapes]

    def _may_be_negative(self, points: Mapping[str, Floats]) -> Any:
        own = self._positivity(points)
        if own.any() and not self._density.conditions:
            suspects = {name: points[name][own] for name in self.names}
            nodes = self._density.on(sign_witnesses(self._density, of_sums=True), self._probes)[0]
            grids = grids_at(nodes, self.names, np.array([each[0] for each in suspects.values()]))
            own[own] = PositivityCheck(on_grids(nodes, grids)[: len(nodes)])(suspects)
        return functools.reduce(np.logical_or, (each._may_be_negative(points) for each in self.constraints), own)

    def _problems(self, values: Mapping[str, float]) -> list[str]:
        """A density that is positive at every event may still be negative between them."""
        found = [problem for constraint in self.constraints for problem in constraint._problems(values)]
        for shape in self._density.shapes():
            if not shape.trusted:
                found += filter(None, [shape.wrong_integral(values, self._typical_event())])
        for check in self._cancellation_checks:
            found += filter(None, [check.problem(values, self._probes)])
        if found or not self._positivity({name: np.array([values[name]]) for name in self.names}).any():
            return found
        return list(filter(None, [problem_with(self._density, values, self._probes)]))


def constraint_list(constraints: Any) -> tuple[Loss, ...]:
    listed = [constraints] if isinstance(constraints, Loss) else constraints or []
    if not isinstance(listed, list | tuple) or not all(isinstance(item, Loss) and item._has_scale for item in listed):
        raise InputError(f"The constraints must be a list such as [fg.GaussianConstraint(...)], not {constraints!r}.")
    for each in listed:
        if each._envelopes:
            raise InputError("A likelihood with an Envelope cannot be a constraint. Add it to the loss with +.")
        if each._is_weighted:
            raise InputError("A weighted likelihood cannot be a constraint. Add it to the loss with +.")
    return tuple(listed)
