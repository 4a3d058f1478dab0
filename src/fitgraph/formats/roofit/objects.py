"""RooFit's collections, proxies, variables and binnings, whichever version of ROOT wrote them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.formats.root_io.records import RootObject

# Older versions of RooFit write this for infinity.
_INFINITE = 1e30
_MAX_BINS = 10_000_000


def items(collection: Any) -> list[RootObject]:
    """Of a RooArgSet, a list proxy, one of ROOT's lists, or a vector of pointers."""
    if isinstance(collection, RootObject):
        collection = collection.get("_list", collection)
    listed = collection["items"] if isinstance(collection, RootObject) else collection
    return [each for each in listed or () if each is not None]


def names(collection: Any) -> list[str]:
    return [each.name for each in items(collection)]


def has_attribute(node: RootObject, attribute: str) -> bool:
    return attribute in node["_boolAttrib"]


def states(category: RootObject) -> dict[str, int]:
    """By label, in the order in which they were defined."""
    if "_stateNames" not in category:
        return {_text(each["_label"]): each["_value"] for each in items(category["_types"])}
    found = dict(category["_stateNames"])
    return {label: found[label] for label in category["_insertionOrder"] if label in found} | found


def _text(characters: Any) -> str:
    return bytes(characters).partition(b"\0")[0].decode(errors="replace")


def value_of(variable: RootObject) -> float:
    value = variable["_currentIndex" if "_currentIndex" in variable else "_value"]
    return float(value["_value"] if isinstance(value, RootObject) else value)


def ends(binning: RootObject) -> tuple[float, float]:
    """Those that other variables set are taken at the values that they were saved with."""
    if binning.kind == "RooParamBinning":
        low, high = map(value_of, items(binning["_lp"]))
    else:
        low, high = (
            binning["_range"].tolist() if binning.kind == "RooRangeBinning" else (binning["_xlo"], binning["_xhi"])
        )
    return -math.inf if low <= -_INFINITE else low, math.inf if high >= _INFINITE else high


def edges(binning: RootObject) -> Floats:
    low, high = ends(binning)
    if not -math.inf < low < high < math.inf:
        raise InputError(f"A binning from {low:g} to {high:g} has no edges.")
    if binning.kind == "RooBinning":
        inner = np.array(sorted(binning["_boundaries"]), float)
        margin = 1e-12 * (high - low)
        return np.concatenate([[low], inner[(inner > low + margin) & (inner < high - margin)], [high]])
    if not 0 < (count := binning.get("_nbins", 1)) <= _MAX_BINS:
        raise InputError(f"A binning must have from 1 to {_MAX_BINS:,} bins, not {count:,}.")
    return np.append(low + (high - low) / count * np.arange(count), high)


def named_binnings(variable: RootObject) -> dict[str, RootObject]:
    """Named ranges are among them."""
    stored = variable["_sharedProp"].get("_altBinning", [])
    found = {each.name: each for each in items(stored)} if isinstance(stored, RootObject) else dict(stored)
    return {name: each for name, each in found.items() if each is not None}
