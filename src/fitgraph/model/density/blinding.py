"""Blinding: the model sees a parameter minus a hidden offset, so that the fit finds the true value plus that offset."""

from __future__ import annotations

import hashlib
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.graph import ops
from fitgraph.graph.node import INPUT, TABLE, HiddenTable, Node, intern, toposort
from fitgraph.graph.opaque import HOST
from fitgraph.model.integration.adaptive import integrals_in
from fitgraph.model.variables import Parameter, number, parameter_leaves
from fitgraph.tracing.array import Array


def _digest(purpose: str, name: str, phrase: str) -> bytes:
    """This must never change: an analysis stays blind for longer than a release lasts."""
    if not isinstance(phrase, str) or not phrase.strip():
        raise InputError("The phrase of a blind parameter must be a string that is not empty.")
    text = "\0".join(["fitgraph.blind", purpose, name, phrase])
    # Two keyboards may spell one accent in different ways.
    return hashlib.sha256(unicodedata.normalize("NFC", text).encode("utf-8", "surrogatepass")).digest()


class Blinding(NamedTuple):
    """What may be shown and saved. `check` recognises the phrase, and says nothing of the offset."""

    name: str
    width: float
    check: str

    @classmethod
    def of(cls, name: str, phrase: str, width: float) -> Blinding:
        return cls(name, width, _digest("check", name, phrase)[:8].hex())

    def fits(self, phrase: str) -> bool:
        return self == Blinding.of(self.name, phrase, self.width)

    def offset(self, phrase: str) -> float:
        bits = int.from_bytes(_digest("offset", self.name, phrase)[:8], "big") >> 11
        return self.width * (bits / 2**52 - 1)


@dataclass(frozen=True, eq=False, repr=False)
class _Offset(HiddenTable):
    blinding: Blinding


def blind(parameter: Parameter, phrase: str, width: float) -> Array:
    """Hide the fitted value of a parameter behind a secret offset.

    Use what this returns wherever the parameter was, in constraints too. The fit then finds the true value plus the
    offset, with the true error. `fg.unblind` takes the offset away.

    Parameters
    ----------
    parameter : Parameter
        The parameter to hide. Its start value and bounds are those of the blind value, so leave `width` of room.
    phrase : str
        Any text that is not empty. Keep it, since `fg.unblind` needs it.
    width : float
        The largest size of the offset, which is uniform between -`width` and `width`.

    Returns
    -------
    Array
        An expression: the parameter minus the offset.

    Notes
    -----
    The offset depends only on the phrase, the parameter's name and the width, and is the same in every release. This
    guards against a glance, not against someone who means to look: a plot still shows where the data are.

    Examples
    --------
    >>> x, mean = fg.Observable("x", -5, 5), fg.Parameter("mean", 0)
    >>> model = fg.pdf.Gaussian(x, fg.blind(mean, "our phrase", width=1), 1)
    >>> result = model.fit(np.array([-0.5, 0.5, 1.5]))
    >>> print(f"{result.values['mean']:.2f}")
    -0.01
    >>> print(f"{fg.unblind(result, 'our phrase')['mean']:.2f}")
    0.50
    """
    # No message repeats an argument, which could be the phrase in the wrong place.
    if not isinstance(parameter, Parameter) or parameter.ndim:
        raise InputError(f"The first argument of blind must be a Parameter, not a {type(parameter).__name__}.")
    if isinstance(width, str | bytes) or not 0 < number(width, "The width of a blinding") < math.inf:
        raise InputError(f"The width of the blinding of '{parameter.name}' must be a positive, finite number.")
    blinding = Blinding.of(parameter.name, phrase, float(width))
    return Array(
        parameter.node - intern(TABLE, (), _Offset(np.array(blinding.offset(phrase)), blinding), (), "float64")
    )


def _with_integrals(nodes: Sequence[Node]) -> list[Node]:
    return toposort([*nodes, *(integral.shape for integral in integrals_in(nodes))])


def offsets_in(nodes: Sequence[Node]) -> list[Node]:
    return [node for node in _with_integrals(nodes) if isinstance(node.attr, _Offset)]


def refuse_offsets(nodes: Sequence[Node], what: str, advice: str = "") -> None:
    if (offset := first_of(offsets_in(nodes))) is not None:
        raise InputError(f"{what} would give away the blind parameter '{offset.attr.blinding.name}'. {advice}".strip())


def shown(value: float, digits: int, nodes: Sequence[Node]) -> str:
    """For a message. Beside the blind values that it came from, a number would tell their offset."""
    return "a hidden amount" if value and math.isfinite(value) and offsets_in(nodes) else f"{value:.{digits}g}"


def blindings_in(node: Node) -> tuple[Blinding, ...]:
    """Those of a loss, each of which must hold wherever its parameter is used, or the offset would bias the fit."""
    order, found = _with_integrals([node]), dict[str, Blinding]()
    for blinding in (each.attr.blinding for each in order if isinstance(each.attr, _Offset)):
        if found.setdefault(blinding.name, blinding) != blinding:
            raise InputError(f"'{blinding.name}' is blinded in two ways. Use one phrase and one width for it.")
    if not found:
        return ()
    blind_leaves = {leaf: name for leaf, names in parameter_leaves(order).items() for name in names if name in found}
    for user in order:
        # A call to Python takes the parameter and its offset apart.
        is_blind = user.op in (HOST, INPUT) or (user.op is ops.subtract and isinstance(user.args[1].attr, _Offset))
        if not is_blind and (name := first_of(blind_leaves[arg] for arg in user.args if arg in blind_leaves)):
            raise InputError(
                f"'{name}' is used both blind and as it is, so its offset would bias the fit. Use what fg.blind "
                "returned everywhere, in constraints too."
            )
    return tuple(found.values())
