"""RooDataSet and RooDataHist as columns, and as HS3's data."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from fitgraph._typing import Floats, Mask
from fitgraph.errors import InputError
from fitgraph.formats.roofit import objects
from fitgraph.formats.roofit.objects import items
from fitgraph.formats.root_files import RootFile
from fitgraph.formats.root_io.records import RootObject

_LEAF_TYPES = {"TLeafD": ">f8", "TLeafF": ">f4", "TLeafI": ">i4"}
_MAX_NESTING, _MAX_BINS = 3, 10_000_000


class Table(NamedTuple):
    """`variables` are the dataset's own copies. A histogram has a row for each bin."""

    variables: dict[str, RootObject]
    columns: dict[str, Floats]
    weights: Floats | None
    variances: Floats | None = None

    def part(self, rows: Mask, kept: Collection[str]) -> Table:
        weights, variances = (None if each is None else each[rows] for each in (self.weights, self.variances))
        own = [name for name in self.columns if name in kept]
        return Table({n: self.variables[n] for n in own}, {n: self.columns[n][rows] for n in own}, weights, variances)


def table_of(data: RootObject, file: RootFile) -> Table:
    if "_dstore" not in data:
        raise InputError("It was written before ROOT 5.26, and such datasets are not read.")
    variables = {each.name: each for each in items(data["_vars"]) if not each.is_a("RooStringVar")}
    if data.is_a("RooDataHist"):
        axes = axes_of(data)
        places = [each if isinstance(each, list) else (each[1:] + each[:-1]) / 2 for each in axes.values()]
        columns = dict(zip(axes, (each.ravel() * 1.0 for each in np.meshgrid(*places, indexing="ij")), strict=True))
        return Table(variables, columns, data["_wgt"], _variances(data))
    columns, weights = _stored(data["_dstore"], file)
    weight = data.get("_wgtVar")
    kept = [name for name in variables if weight is None or name != weight.name]
    if len({len(each) for each in (*(columns[name] for name in kept), *([] if weights is None else [weights]))}) > 1:
        raise InputError("Its columns differ in length.")
    return Table({name: variables[name] for name in kept}, {name: columns[name] for name in kept}, weights)


def axes_of(histogram: RootObject) -> dict[str, Any]:
    """For each variable its edges, or a list of a category's values. The last runs fastest."""
    found: dict[str, Any] = {
        each.name: list(objects.states(each).values())
        if each.is_a("RooAbsCategory")
        else objects.edges(each["_binning"])
        for each in items(histogram["_vars"])
    }
    count = math.prod(len(each) - (not isinstance(each, list)) for each in found.values())
    if count != len(histogram["_wgt"]):
        raise InputError(f"It has {len(histogram['_wgt']):,} contents for {count:,} bins.")
    return found


def _variances(histogram: RootObject) -> Floats | None:
    """None for counts, and for expected counts, which are filled once with their weight or have no errors."""
    contents, squares = histogram["_wgt"], histogram["_sumw2"]
    if len(squares) != len(contents) or not (contents % 1).any() or not squares.any():
        return None
    return None if any(np.allclose(squares, each, 1e-5, 0) for each in (contents, contents**2)) else squares


def _stored(store: RootObject, file: RootFile, depth: int = 0) -> tuple[dict[str, Floats], Floats | None]:
    if store.is_a("RooCompositeDataStore") and depth < _MAX_NESTING:
        return _joined(store, file, depth)
    if store.is_a("RooVectorDataStore"):
        vectors = items(store["_realStoreList"]) + items(store["_realfStoreList"])
        columns = {each["_nativeReal"].name: np.asarray(each["_vec"], float) for each in vectors}
        for each in items(store["_catStoreList"]):
            values = each["_vec"] if isinstance(each["_vec"], np.ndarray) else [row["_value"] for row in each["_vec"]]
            columns[each["_cat"].name] = np.asarray(values, float)
    elif store.is_a("RooTreeDataStore"):
        columns = _of_tree(store, file)
    else:
        raise InputError(f"Its store, a {store.kind:.60}, cannot be read.")
    return columns, None if store["_wgtVar"] is None else columns[store["_wgtVar"].name]


def _joined(store: RootObject, file: RootFile, depth: int) -> tuple[dict[str, Floats], Floats | None]:
    """A part has the columns of its own category only."""
    parts = {index: _stored(each, file, depth + 1) for index, each in store["_dataMap"]}
    counts = [len(next(iter(columns.values()), ())) for columns, _ in parts.values()]
    listed = list(zip(parts.values(), counts, strict=True))
    columns = {
        name: np.concatenate([own.get(name, np.full(count, math.nan)) for (own, _), count in listed])
        for name in dict.fromkeys([*objects.names(store["_vars"]), *(n for own, _ in parts.values() for n in own)])
    }
    columns[store["_indexCat"].name] = np.repeat(np.array(list(parts), float), counts)
    if all(weights is None for _, weights in parts.values()):
        return columns, None
    return columns, np.concatenate([np.ones(count) if own is None else own for (_, own), count in listed])


def _of_tree(store: RootObject, file: RootFile) -> dict[str, Floats]:
    variables = [each for each in items(store["_varsww"]) if not each.is_a("RooStringVar")]
    # RooFit spells out the characters that a branch's name cannot have.
    spelling = str.maketrans(
        {"/": "D", "-": "M", "+": "P", "*": "X", "[": "L", "]": "R", "(": "L", ")": "R", "{": "L", "}": "R"}
    )
    branches = {
        each.name: (dict(each["_stringAttrib"]).get("BranchName") or each.name).translate(spelling)
        + "_idx" * each.is_a("RooAbsCategory")
        for each in variables
    }
    if store["_tree"] is None:
        found = file.branches(f"RooTreeDataStore_{store.name}_{store['fTitle']}", list(branches.values()))
    else:
        by_name = {each.name: each for each in items(store["_tree"]["fBranches"])}
        found = {name: _branch(by_name[name]) for name in branches.values()}
    return {name: found[branch].astype(float) for name, branch in branches.items()}


def _branch(branch: RootObject) -> Any:
    data = b"".join(each["data"] for each in items(branch["fBaskets"]))
    dtype = np.dtype(_LEAF_TYPES[items(branch["fLeaves"])[0].kind])
    if len(data) != branch["fEntries"] * dtype.itemsize:
        raise InputError(f"Not all the entries of its branch '{branch.name}' lie within it.")
    return np.frombuffer(data, dtype)


def axis_for(name: str, bins: Any) -> dict[str, Any]:
    """From edges, or from a list of a category's values."""
    if isinstance(bins, list):
        return {"name": name, "fitgraph_values": sorted(bins)}
    width = (bins[-1] - bins[0]) / (len(bins) - 1)
    if len(bins) == 2 or abs(bins - bins[0] - width * np.arange(len(bins))).max() <= 1e-12 * (bins[-1] - bins[0]):
        return {"name": name, "min": float(bins[0]), "max": float(bins[-1]), "nbins": len(bins) - 1}
    return {"name": name, "edges": bins.tolist()}


def content_of(table: Table, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Any]:
    """`ranges` are those of the workspace's variables, over which densities are normalised."""
    if binned := _as_bins(table, ranges):
        return binned
    axes = [
        axis_for(name, list(objects.states(each).values()))
        if each.is_a("RooAbsCategory")
        else {"name": name}
        | finite_ends(
            *(ranges.get(name) or (objects.ends(each["_binning"]) if "_binning" in each else (-math.inf, math.inf)))
        )
        for name, each in table.variables.items()
    ]
    entries = np.column_stack(list(table.columns.values())).tolist() if table.columns else []
    weights = {} if table.weights is None else {"weights": table.weights.tolist()}
    return {"type": "unbinned", "axes": axes, "entries": entries, **weights}


def finite_ends(low: float, high: float) -> dict[str, float]:
    return {key: end for key, end in (("min", low), ("max", high)) if math.isfinite(end)}


def _as_bins(table: Table, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Any] | None:
    """Weighted rows that each lie at the centre of another bin are a histogram, as those of HistFactory are."""
    if (
        table.weights is None
        or not table.columns
        or not all(each.is_a("RooRealVar") for each in table.variables.values())
    ):
        return None
    edges, places = {}, []
    for name, column in table.columns.items():
        if not np.isfinite(objects.ends(table.variables[name]["_binning"])).all():
            return None
        own = objects.edges(table.variables[name]["_binning"])
        (low, high), margin = ranges.get(name, own[[0, -1]]), 1e-6 * np.diff(own).min()
        if abs(own - low).min() > margin or abs(own - high).min() > margin:
            return None
        place = (own.searchsorted(column) - 1).clip(0, len(own) - 2)
        if not (abs(column - (own[place] + own[place + 1]) / 2) < 1e-4 * np.diff(own)[place]).all():
            return None
        edges[name] = own[(own > low - margin) & (own < high + margin)]
        places.append(place - int(abs(own - low).argmin()))
    shape = [len(each) - 1 for each in edges.values()]
    if not 0 < math.prod(shape) <= _MAX_BINS:
        return None
    inside = np.all([(each >= 0) & (each < count) for each, count in zip(places, shape, strict=True)], axis=0)
    flat = np.ravel_multi_index([each[inside] for each in places], shape)
    if len(np.unique(flat)) < len(flat):
        return None
    content = {"type": "binned", "axes": [axis_for(*each) for each in edges.items()]}
    for key, values in ("contents", table.weights), ("fitgraph_variances", table.variances):
        if values is not None:
            content[key] = np.bincount(flat, values[inside], math.prod(shape)).tolist()
    return content
