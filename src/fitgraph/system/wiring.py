"""Finds the order of models, and their cycles. It depends on their names alone, not on the order they came in."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from fitgraph.errors import InputError
from fitgraph.system.models import Model


class Block(NamedTuple):
    """One model, or a cycle of them. `feedback` has the variables that are read before they are computed."""

    models: tuple[Model, ...]
    feedback: tuple[str, ...] = ()


def producers(models: Iterable[Model]) -> dict[str, Model]:
    found: dict[str, Model] = {}
    for model in models:
        for name in model.outputs:
            if (other := found.setdefault(name, model)) is not model:
                first, second = (getattr(each.function, "__name__", each.name) for each in (other, model))
                raise InputError(f"Both '{first}' and '{second}' compute '{name}'. Rename or replace one.")
    return found


def _sorted(before: Mapping[str, Collection[str]]) -> list[str]:
    """The names that no cycle holds up, with ties in alphabetical order.

    networkx has this too, but importing it takes longer than wiring thousands of models.
    """
    waiting = {name: len(needs) for name, needs in before.items()}
    after: dict[str, list[str]] = {name: [] for name in before}
    for name, needs in before.items():
        for need in needs:
            after[need].append(name)
    ready, order = sorted(name for name, count in waiting.items() if not count), []
    while ready:
        order.append(name := heapq.heappop(ready))
        for follower in after[name]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    return order


def blocks(models: Sequence[Model], producer: Mapping[str, Model], guessed: Collection[str]) -> list[Block]:
    by_name = {model.name: model for model in models}
    if len(by_name) < len(models):
        name = next(model.name for model in models if by_name[model.name] is not model)
        raise InputError(f"Two models are named '{name}'. Give them in a dict, under different names.")
    before = {m.name: {producer[v].name for v in m.inputs.values() if v in producer} for m in models}
    order = _sorted(before)
    if len(order) == len(models):
        return [Block((by_name[name],)) for name in order]
    import networkx

    groups = {min(group): group for group in networkx.strongly_connected_components(networkx.DiGraph(before))}
    leader = {name: first for first, group in groups.items() for name in group}
    outer = {
        first: {leader[need] for name in group for need in before[name]} - {first} for first, group in groups.items()
    }
    return [_torn([by_name[name] for name in groups[first]], guessed) for first in _sorted(outer)]


def _torn(models: list[Model], guessed: Collection[str]) -> Block:
    """Next comes the model that needs the fewest values which are neither computed yet nor guessed."""
    missing = {name for model in models for name in model.outputs}
    order, feedback = [], dict[str, None]()

    def cost(model: Model) -> tuple[int, int, str]:
        needs = missing.intersection(model.inputs.values()) - feedback.keys()
        return len(needs.difference(guessed)), len(needs), model.name

    while models:
        models.remove(model := min(models, key=cost))
        feedback |= dict.fromkeys(variable for variable in model.inputs.values() if variable in missing)
        missing -= set(model.outputs)
        order.append(model)
    return Block(tuple(order), tuple(feedback))


def needed_for(all_blocks: Sequence[Block], names: Iterable[str]) -> list[Block]:
    wanted, kept = set(names), []
    for block in reversed(all_blocks):
        if any(name in wanted for model in block.models for name in model.outputs):
            wanted.update(variable for model in block.models for variable in model.inputs.values())
            kept.append(block)
    return kept[::-1]
