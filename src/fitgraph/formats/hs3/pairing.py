"""The likelihood of a distribution and a dataset, either of which may be made of categories."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitgraph.formats.hs3.data import Dataset, dataset_of
from fitgraph.formats.hs3.index import Index


def paired(index: Index, pdf: Any, data: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """`config` is what a ModelConfig says of that distribution."""
    if isinstance(pdf, list | tuple) or isinstance(data, list | tuple):
        pdfs, datasets = (list(each) if isinstance(each, list | tuple) else [each] for each in (pdf, data))
        return {"distributions": pdfs, "data": datasets}
    pdf, constraints = _without_constraints(index, pdf)
    content: dict[str, Any] = {"distributions": [pdf], "data": [data]}
    is_split = data not in index.sections["data"] and data in index.combined("datasets").content
    if pdf not in index.sections["distributions"] and pdf in index.combined("distributions").content:
        own = index.combined("distributions").child(pdf)
        if not is_split:
            index.find("data", data)
        if not is_split or index.combined("datasets").child(data).get("index_cat") != own.get("index_cat"):
            raise index.root.error(f"'{pdf}' is split by '{own.get('index_cat')}', and the dataset '{data}' is not.")
        content = {
            "distributions": own.texts("distributions"),
            "data": [f"{data}_{each}" for each in own.texts("labels")],
        }
        content["fitgraph_labels"] = own.texts("labels")
    elif is_split:
        content["data"] = [joined_data(index, data, pdf)]
    more = {
        "aux_distributions": [*constraints, *config.get("constraints", [])],
        "fitgraph_global_observables": config.get("global_observables"),
        "fitgraph_conditional_observables": config.get("conditional_observables"),
    }
    return content | {key: listed for key, listed in more.items() if listed}


def _without_constraints(index: Index, name: Any) -> tuple[Any, list[str]]:
    """Of a product of a simultaneous density and others, that one and the others."""
    entry = index.sections["distributions"].get(name) if isinstance(name, str) else None
    if entry is not None and entry.content.get("type") == "product_dist":
        factors = entry.texts("factors")
        if len(whole := [each for each in factors if each in index.combined("distributions")]) == 1:
            return whole[0], [each for each in factors if each != whole[0]]
    return name, []


def parts_of(index: Index, name: str) -> list[tuple[float, Dataset]]:
    """Of a dataset in categories, each one's number and its data, unless it has no columns."""
    entry, variables = index.combined("datasets").child(name), index.variables(None)
    labels = entry.texts("labels")
    parts = (index.find("data", f"{name}_{label}", entry) for label in labels)
    pairs = zip(entry.numbers("indices", len(labels)).tolist(), parts, strict=True)
    return [(number, dataset_of(each, index, variables)) for number, each in pairs if each.get("axes")]


def joined_columns(index: Index, name: str) -> tuple[dict[str, Any], Any]:
    """The columns, with the category's last and NaN where a category lacks one; and the weights, if there are any."""
    parts = parts_of(index, name)
    counts = [len(next(iter(each.columns.values()))) for _, each in parts]
    sized = list(zip((each for _, each in parts), counts, strict=True))
    columns = {
        key: np.concatenate([each.columns.get(key, np.full(count, np.nan)) for each, count in sized])
        for key in dict.fromkeys(key for each, _ in sized for key in each.columns)
    }
    columns[index.combined("datasets").child(name).text("index_cat")] = np.repeat([n for n, _ in parts], counts)
    if all(each.weights is None for each, _ in sized):
        return columns, None
    return columns, np.concatenate([np.ones(count) if each.weights is None else each.weights for each, count in sized])


def joined_data(index: Index, name: str, pdf: str) -> dict[str, Any]:
    """As one dataset, of the columns that all its categories have."""
    (columns, weights), entry = joined_columns(index, name), index.combined("datasets").child(name)
    axes = {entry.text("index_cat"): {"name": entry.text("index_cat"), "fitgraph_values": sorted(entry.get("indices"))}}
    for label in entry.texts("labels"):
        axes |= {axis.name: axis.content for axis in index.find("data", f"{name}_{label}").children("axes")}
    kept = [key for key, each in columns.items() if not np.isnan(each).any()]
    if lost := index.names_behind(pdf).intersection(columns).difference(kept):
        raise entry.error(f"'{pdf}' depends on '{min(lost)}', which only some categories of the dataset '{name}' have.")
    if len(entry.get("indices")) == 1:
        # A category of one value tells nothing.
        kept.remove(entry.text("index_cat"))
    content = {"name": name, "type": "unbinned", "axes": [axes[key] for key in kept]}
    content["entries"] = np.column_stack([columns[key] for key in kept]).tolist()
    return content if weights is None else content | {"weights": weights.tolist()}
