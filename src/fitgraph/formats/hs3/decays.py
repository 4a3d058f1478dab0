"""Decays in time, and their resolution models."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitgraph.formats.hs3.entries import Entry
from fitgraph.formats.hs3.scope import Readers, Scope
from fitgraph.formats.hs3.shapes import is_plain, normalised
from fitgraph.model import pdf
from fitgraph.model.variables import Value
from fitgraph.tracing.numpy import special

# By 'decayType', the directions of time in which there is a decay.
_SIDES = {0: ("positive", (1,)), 1: ("both", (1, -1)), 2: ("negative", (-1,))}


class _Resolution(NamedTuple):
    """A Gaussian, or none if it has no `width`. A `tail` is the lifetime and the side of an exponential."""

    share: Any
    bias: Value
    width: Value | None
    tail: tuple[Any, float] | None = None


def _resolutions(scope: Scope, name: Any, user: Entry, t: Any) -> list[_Resolution]:
    entry = scope.index.find("distributions", name, user)
    with scope.inside(entry):
        found = _mixed_resolutions(scope, entry, t) if entry.type == "mixture_model" else [_resolution(scope, entry, t)]
    scope.count_use(name, user)
    return found


def _mixed_resolutions(scope: Scope, entry: Entry, t: Any) -> list[_Resolution]:
    entry.allow("extended")
    names, shares = entry.texts("summands"), scope.values(entry, "coefficients")
    shares += [1 - sum(shares)] * (len(shares) == len(names) - 1)
    if len(shares) != len(names):
        raise entry.error(f"It has {len(names)} summands and {len(shares)} coefficients.")
    if len(entry.get("coefficients")) == len(names):
        shares = [each / sum(shares) for each in shares]
    parts = zip(shares, (_resolutions(scope, each, entry, t) for each in names), strict=True)
    return [each._replace(share=share * each.share) for share, part in parts for each in part]


def _resolution(scope: Scope, entry: Entry, t: Any) -> _Resolution:
    if entry.type not in ("truth_model_function", "gauss_model_function", "fitgraph_tailed_model"):
        raise entry.error(f"The type {entry.content.get('class', entry.type)!r:.60} is not supported as a resolution.")
    if entry.get("x") != t:
        raise entry.error(f"Its 'x' must be the time of the decay, {t!r:.60}.")
    if entry.type == "truth_model_function":
        return _Resolution(1.0, 0.0, None)
    tail = (scope.value(entry, "lifetime"), entry.number("side")) if entry.type == "fitgraph_tailed_model" else None
    return _Resolution(1.0, scope.value(entry, "mean"), scope.value(entry, "sigma"), tail)


def _smeared_decay(t: Any, lifetime: Any, width: Any) -> Any:
    if width is None:
        return np.where(t >= 0, np.exp(-np.abs(t) / lifetime), 0.0)
    u, rate = t / width, width / lifetime
    z = (rate - u) / math.sqrt(2)
    early = np.exp(-0.5 * u * u) * special.erfcx(np.maximum(z, 0))
    return 0.5 * np.where(z > 0, early, np.exp(np.minimum(rate * (0.5 * rate - u), 0)) * special.erfc(z))


def _one_side(t: Any, lifetime: Any, side: int, resolution: _Resolution) -> Any:
    """Two exponentials convolve to their sum or their difference."""
    _, bias, width, tail = resolution
    own = _smeared_decay(side * (t - bias), lifetime, width)
    if tail is None:
        return own
    sign = -side * tail[1]
    return (own + sign * _smeared_decay(tail[1] * (t - bias), tail[0], width)) * lifetime / (lifetime + sign * tail[0])


def _built(scope: Scope, entry: Entry, model: str, kind: float, **terms: Any) -> pdf.Pdf:
    t: Any = scope.value(entry, "t")
    lifetime, parts = scope.value(entry, "tau"), _resolutions(scope, entry.get(model), entry, entry.get("t"))
    if kind not in _SIDES:
        raise entry.error("The type of the decay must be 0, 1 or 2.")
    word, sides = _SIDES[int(kind)]
    is_gaussian = not any(each.tail or (each.width is None and len(parts) > 1) for each in parts)
    if is_gaussian and is_plain(scope, t, lifetime, *(value for each in parts for value in each[:3])):
        smearing: Any = (
            {"resolution": [each[:3] for each in parts]}
            if parts[1:]
            else {"sigma": parts[0].width, "bias": parts[0].bias}
        )
        others = [x for x in scope.observed_in(*terms.values()) if x is not t]
        return pdf.Decay([t, *others] if others else t, lifetime, sides=word, name=entry.name, **smearing, **terms)  # type: ignore[arg-type]
    if terms:
        raise entry.error("With oscillations, the resolution must be Gaussians, conditional on any observable in them.")
    # The shares are those before the range cuts anything off, so the terms are normalised together.
    return normalised(
        scope, entry, sum(each.share * _one_side(t, lifetime, side, each) for each in parts for side in sides)
    )


def _tailed_model(scope: Scope, entry: Entry) -> pdf.Pdf:
    _, bias, width, (lifetime, side) = _resolution(scope, entry, entry.get("x"))  # type: ignore[misc]
    return normalised(scope, entry, _smeared_decay(side * (scope.value(entry, "x") - bias), lifetime, width) / lifetime)


def _with_terms(terms: Callable[..., dict[str, Any]], keys: str) -> Callable[[Scope, Entry], pdf.Pdf]:
    def read(scope: Scope, entry: Entry) -> pdf.Pdf:
        own = terms(*(scope.value(entry, key) for key in keys.split()))
        return _built(
            scope, entry, "model", entry.child("members").number("type"), delta_m=scope.value(entry, "dm"), **own
        )

    return read


def _general(c: Any, s: Any, mistag: Any, difference: Any, mu: Any, tag: Any) -> dict[str, Any]:
    diluted, unequal = tag * (1 - 2 * mistag), 1 - tag * difference
    return {"cosh": unequal + mu * diluted, "sin": (diluted + mu * unequal) * s, "cos": -(diluted + mu * unequal) * c}


def _effective(size: Any, phase: Any, sign: Any, mistag: Any, difference: Any, tag: Any) -> dict[str, Any]:
    diluted = tag * (1 - 2 * mistag)
    return {
        "cosh": (1 - tag * difference) * (1 + size * size) / 2,
        "sin": -diluted * sign * size * phase,
        "cos": -diluted * (1 - size * size) / 2,
    }


DECAYS: Readers = {
    "decay_dist": lambda scope, entry: _built(scope, entry, "resolutionModel", entry.number("decayType")),
    "fitgraph_tailed_model": _tailed_model,
}
# By RooFit's class.
B_DECAYS: Readers = {
    "RooBDecay": _with_terms(
        lambda *values: dict(zip(("delta_gamma", "cosh", "sinh", "cos", "sin"), values, strict=True)),
        "dgamma f0 f1 f2 f3",
    ),
    "RooBMixDecay": _with_terms(
        lambda mistag, difference, mixed, tag: {"cosh": 1 - tag * difference, "cos": mixed * (1 - 2 * mistag)},
        "mistag delMistag mixState tagFlav",
    ),
    "RooBCPGenDecay": _with_terms(_general, "avgC avgS avgMistag delMistag mu tag"),
    "RooBCPEffDecay": _with_terms(_effective, "absLambda argLambda CPeigenval avgMistag delMistag tag"),
}
