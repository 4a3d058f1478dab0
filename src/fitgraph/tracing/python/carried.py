"""The state of a loop that becomes graph: which values change from turn to turn, and their types.

That is found by running the body on placeholders until it gives back what it was given.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from fitgraph.graph import loops, ops
from fitgraph.graph.elementwise import cast, common_type
from fitgraph.graph.node import Node, constant, placeholder, toposort
from fitgraph.graph.shapes import broadcast_shapes
from fitgraph.graph.structural import broadcast_to, sum_to
from fitgraph.tracing.array import Array, cannot, is_complex, lift
from fitgraph.tracing.numpy.complex import Complex
from fitgraph.tracing.numpy.mutation import shadow
from fitgraph.tracing.python.choices import Unusable, is_numeric
from fitgraph.tracing.recording import Change, Recording, all_of
from fitgraph.tracing.scalars import kind_of, kind_of_either
from fitgraph.tracing.trees import flatten, unflatten

_MAX_PASSES = 12


def _parts(value: Any) -> tuple[Hashable, list[Any]]:
    leaves: list[Any] = []
    structure = flatten(value, leaves)
    return structure, leaves


def _zeros_like(value: Any) -> Any:
    structure, leaves = _parts(value)
    zeros = (
        Array(broadcast_to(cast(constant(0), lift(x).dtype), lift(x).shape), kind_of(x)) if is_numeric(x) else x
        for x in leaves
    )
    return unflatten(structure, zeros)


class Carried:
    """Make one, then in turn `enter`, run the body and `leave`, until that gives the results."""

    def __init__(self, trace: Recording, values: Mapping[str, Any], kept: Collection[str], first: Node, counted: bool):
        self._trace, self.mark, self._kept, self._counted = trace, trace.mark(), kept, counted
        self._first = all_of([*trace.path, first])
        self._initial: dict[Hashable, Any] = {name: _paired(value) for name, value in values.items()}
        # Places outside the variables that the body assigns to, and those that it assigned to in the last pass.
        self._places: dict[Hashable, Change] = {}
        self._touched: dict[Hashable, Change] | None = None
        self._passes = 0
        self._originals: dict[Any, Any] = {
            k: v for k, v in values.items() if isinstance(v, Array | np.ndarray) and v.ndim
        }

    def enter(self) -> dict[str, Any]:
        """The variables for a pass through the body."""
        self._going = placeholder(object(), (), "bool")
        self._trace.path, self._trace.effect = (self._going,), None
        self._states: dict[Hashable, list[Node | None]] = {}
        given = {}
        for key, value in self._initial.items():
            structure, leaves = _parts(value)
            nodes = [placeholder(object(), lift(x).shape, lift(x).dtype) if is_numeric(x) else None for x in leaves]
            self._states[key] = nodes
            given[key] = unflatten(
                structure, (Array(n, kind_of(x)) if n else x for n, x in zip(nodes, leaves, strict=True))
            )
        self._entered = {key: value for key, value in given.items() if isinstance(value, Array) and value.ndim}
        return self._placed(given)

    def _placed(self, values: dict[Hashable, Any]) -> dict[str, Any]:
        for key, change in self._places.items():
            assert change.get
            self._trace.changes.append(change._replace(old=change.get()))
            change.put(values.pop(key))
        return values  # type: ignore[return-value]

    def has_changed_objects(self) -> bool:
        """Whether this pass has changed anything in place other than the arrays that the loop carries."""
        own = set(map(id, self._entered.values()))
        return any(change.place not in own for change in self._trace.changes[self.mark.changes :])

    def leave(self, values: Mapping[str, Any], going: Node) -> dict[str, Any] | None:
        """The variables after the loop, or None if the body must be run again."""
        trace = self._trace
        stored = ((key, change.get and change.get()) for key, change in self._places.items())
        following: dict[Hashable, Any] = {key: _paired(value) for key, value in (*values.items(), *stored)}
        touched = {change.place: change for change in trace.changes[self.mark.changes :] if change.get}
        # An array that is changed in place and stays under its name is changed for its other names too.
        in_place = [key for key, array in self._entered.items() if id(array) in touched and key in self._originals]
        for key in in_place:
            if values[key] is not self._entered[key]:  # type: ignore[index]
                raise cannot(f"a traced loop that both changes '{key}' in place and assigns to it", "Do only one.")
            self._kept = {*self._kept, key}  # type: ignore[arg-type]
        following |= {key: Array(following[key].node) for key in in_place}
        effect = trace.effect
        trace.roll_back(self.mark)
        settled = [self._widen(key, value) for key, value in following.items()]
        # What is assigned to in two passes was there before the loop. The rest was made inside it.
        new = {key: change for key, change in touched.items() if key not in self._places}
        lasting = {key: change for key, change in new.items() if key in (self._touched or ())}
        first_sight, self._touched = self._touched is None and bool(new), touched
        self._places |= lasting
        self._initial |= {key: _paired(change.get and change.get()) for key, change in lasting.items()}
        if all(settled) and not lasting and not first_sight:
            results = self._finished(following, going, effect)
            for key in map(str, in_place):
                original = self._originals[key]
                original = shadow(original, create=True) if isinstance(original, np.ndarray) else original
                original[...], results[key] = results[key], original
            return results
        self._passes += 1
        if self._passes > _MAX_PASSES:
            raise cannot("a loop whose variables keep changing shape", "Give each one shape.")
        return None

    def _widen(self, key: Hashable, new: Any) -> bool:
        """Make the initial value fit what the body gives back, and say whether it did already."""
        old = self._initial.get(key, Unusable(""))
        if isinstance(old, Unusable):
            if isinstance(new, Unusable) or key not in self._kept or not any(map(is_numeric, _parts(new)[1])):
                return True
            self._initial[key] = _zeros_like(new)
            return False
        if isinstance(new, Complex) and is_numeric(old) and not isinstance(old, Complex):
            self._initial[key] = Complex.of(old)
            return False
        (structure, before), (same, after) = _parts(old), _parts(new)
        pairs = list(zip(before, after, strict=False))
        if structure != same or not all(a is b or (is_numeric(a) and is_numeric(b)) for a, b in pairs):
            self._initial[key] = Unusable(f"'{key}', which changes its kind or length in a traced loop", self._first)
            return False
        wider = [_fitting(lift(a), lift(b)) if is_numeric(a) else a for a, b in pairs]
        kinds = [kind_of_either(a, b) for a, b in pairs]
        arrays = (Array(x, kind) if isinstance(x, Node) else x for x, kind in zip(wider, kinds, strict=True))
        self._initial[key] = unflatten(structure, arrays)
        if self._trace.kinds_matter and any(kind is not kind_of(a) for kind, a in zip(kinds, before, strict=True)):
            return False
        states = zip(wider, self._states[key], strict=True)
        return all(state is None or (x.shape, x.dtype) == (state.shape, state.dtype) for x, state in states)

    def _finished(self, following: Mapping[Hashable, Any], going: Node, effect: Node | None) -> dict[str, Any]:
        trace = self._trace
        steps = {self._going: (self._first, going)}
        wanted = [self._going]
        for key, states in self._states.items():
            for state, old, new in zip(states, _parts(self._initial[key])[1], _parts(following[key])[1], strict=False):
                if state:
                    steps[state] = lift(old), broadcast_to(cast(lift(new), state.dtype), state.shape)
                    wanted += [state] if key in self._kept or key in self._places else []
        if effect:
            wanted.append(done := placeholder(object()))
            steps[done] = sum_to(trace.effect or constant(0.0), ()), ops.after(done, sum_to(effect, ()))
        while more := [n for n in toposort([steps[state][1] for state in wanted]) if n in steps and n not in wanted]:
            wanted += more
        initial, nexts = zip(*(steps[state] for state in wanted), strict=True)
        finals = dict(zip(wanted, loops.loop(initial, wanted, nexts, counted=self._counted), strict=True))
        trace.effect = finals[done] if effect else trace.effect
        results = {}
        for key, value in self._initial.items():
            structure, leaves = _parts(value)
            own = zip(self._states[key], leaves, strict=True)
            results[key] = unflatten(
                structure, (Array(finals[s], kind_of(leaf)) if s in finals else leaf for s, leaf in own)
            )
        return self._placed(results)


def _paired(value: Any) -> Any:
    """With plain complex numbers as pairs too."""
    structure, leaves = _parts(value)
    return unflatten(structure, (Complex.of(leaf) if is_complex(leaf) else leaf for leaf in leaves))


def _fitting(old: Node, new: Node) -> Node:
    return broadcast_to(cast(old, common_type([old, new])), broadcast_shapes(old.shape, new.shape))
