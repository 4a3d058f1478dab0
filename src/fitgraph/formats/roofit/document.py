"""A RooWorkspace as an HS3 document. What cannot be read becomes an entry that is refused if it is needed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph._typing import Mask
from fitgraph._version import __version__
from fitgraph.errors import InputError
from fitgraph.formats.hs3.index import EXTENSION_VERSION, HS3_VERSION, SECTIONS, UNREADABLE, Index
from fitgraph.formats.hs3.pairing import paired
from fitgraph.formats.roofit import objects
from fitgraph.formats.roofit.datasets import Table, content_of, finite_ends, table_of
from fitgraph.formats.roofit.nodes import Content, Node, entry_of
from fitgraph.formats.roofit.objects import items
from fitgraph.formats.root_files import RootFile
from fitgraph.formats.root_io.records import RootObject

MAX_NODES = 2_000_000
# What observed data are usually called.
_OBSERVED = ("obsData", "combData", "data_obs", "observed", "data")
# A damaged file can put any kind of object in any place.
DAMAGE = (InputError, LookupError, TypeError, ValueError, AttributeError, OverflowError)


def _attempted(translate: Callable[[], Content], kind: str) -> Content:
    try:
        return translate()
    except DAMAGE as error:
        problem = str(error) if isinstance(error, InputError) else "Its members are not as RooFit writes them."
        return {"type": UNREADABLE, "class": kind, "problem": problem}


class Translation:
    def __init__(self, workspace: RootObject, file: RootFile, label: str) -> None:
        self._workspace, self._file, self._label = workspace, file, label
        self._sections: dict[str, list[Content]] = {key: [] for key in SECTIONS}
        self._combined: dict[str, Content] = {"combined_distributions": {}, "combined_datasets": {}}
        self._own: dict[str, Any] = {"configs": {}, "ranges": {}, "binnings": {}, "categories": {}, "moving_ranges": []}
        self._ranges: dict[str, tuple[float, float]] = {}
        self._datasets = set(objects.names(workspace["_dataList"]))
        # By the name of the category that a RooSimultaneous is split by.
        self._indices: dict[str, RootObject] = {}

    def document(self) -> dict[str, Any]:
        if len(nodes := items(self._workspace["_allOwnedNodes"])) > MAX_NODES:
            raise InputError(f"It is over the limit of {MAX_NODES:,} variables, functions and densities.")
        variables = [each for each in nodes if each.is_a("RooRealVar") or each.is_a("RooCategory")]
        self._own["sets"] = {name: objects.names(each) for name, each in self._workspace.get("_namedSets", [])}
        self._add_variables(variables)
        for each in (each for each in nodes if not each.is_a("RooRealVar") and not each.is_a("RooCategory")):
            self._add_node(each)
        for each in items(self._workspace.get("_snapshots")):
            self._sections["parameter_points"].append({"name": each["_name"], "parameters": _point(items(each))})
        index = Index(self._finished(), self._label)
        for each in items(self._workspace["_dataList"]):
            self._add_data(each, index)
        index = Index(self._finished(), self._label)
        stored = items(self._workspace.get("_genObjects"))
        stored = [
            inner for each in stored for inner in (items(each["_list"]) if each.kind == "RooTObjWrap" else [each])
        ]
        configs = [each for each in stored if each.is_a("RooStats::ModelConfig")]
        for each in sorted(configs, key=lambda each: each.name != "ModelConfig"):
            self._add_config(each, index)
        return self._finished()

    def _finished(self) -> dict[str, Any]:
        return {
            "metadata": {"hs3_version": HS3_VERSION, "packages": [{"name": "fitgraph", "version": __version__}]},
            **{key: listed for key, listed in self._sections.items() if listed},
            "misc": {"ROOT_internal": self._combined, "fitgraph": {"version": EXTENSION_VERSION, "roofit": self._own}},
        }

    def _add_variables(self, variables: list[RootObject]) -> None:
        for each in variables:
            if each.is_a("RooCategory"):
                self._own["categories"][each.name] = states = objects.states(each)
                self._ranges[each.name] = min(states.values(), default=0), max(states.values(), default=0)
                continue
            self._ranges[each.name] = objects.ends(each["_binning"])
            self._own["moving_ranges"] += [each.name] * (each["_binning"].kind == "RooParamBinning")
            for name, binning in objects.named_binnings(each).items():
                if binning.kind == "RooRangeBinning":
                    ends = [end if math.isfinite(end) else None for end in objects.ends(binning)]
                    self._own["ranges"].setdefault(name, {})[each.name] = ends
                elif binning.kind == "RooUniformBinning" and name != "cache":
                    own = finite_ends(*objects.ends(binning)) | {"nbins": binning["_nbins"]}
                    self._own["binnings"].setdefault(name, {})[each.name] = own
                elif binning.kind == "RooBinning" and np.isfinite(objects.ends(binning)).all():
                    self._own["binnings"].setdefault(name, {})[each.name] = {"edges": objects.edges(binning).tolist()}
        axes = [{"name": name, **finite_ends(*ends)} for name, ends in self._ranges.items() if finite_ends(*ends)]
        self._sections["domains"].append({"name": "default_domain", "type": "product_domain", "axes": axes})
        self._sections["parameter_points"].append({"name": "default_values", "parameters": _point(variables)})

    def _add_node(self, stored: RootObject) -> None:
        if stored.is_a("RooSimultaneous"):
            category = stored["_indexCat"]["_arg"]
            pdfs = {each.name: each["_arg"].name for each in items(stored["_pdfProxyList"])}
            labels = [label for label in objects.states(category) if label in pdfs]
            self._indices[category.name] = category
            self._combined["combined_distributions"][stored.name] = _joined(category, labels) | {
                "distributions": [pdfs[label] for label in labels]
            }
            return
        if stored.kind == "RooConstVar" and not (stored.name[:1].isalpha() or stored.name[:1] == "_"):
            return
        node = Node(stored)
        entry = _attempted(lambda: _checked_entry(node), stored.kind)
        section = "distributions" if stored.is_a("RooAbsPdf") or not stored.is_described else "functions"
        self._sections[section].append({"name": node.name, **entry})
        self._sections["functions"] += node.helpers

    def _add_data(self, data: RootObject, index: Index) -> None:
        def translated() -> Content:
            table = table_of(data, self._file)
            stored = items(data.get("_globalObservables"))
            more = (
                {"fitgraph_global_observables": {each.name: objects.value_of(each) for each in stored}}
                if stored
                else {}
            )
            category = first_of(each for each in self._indices.values() if _inputs(each).keys() <= table.columns.keys())
            if category is None:
                return content_of(table, self._ranges) | more
            parts = self._split(table, category, index)
            if taken := {f"{data.name}_{label}" for label in parts} & self._datasets:
                raise InputError(f"One of its categories needs the name '{min(taken)}', which another dataset has.")
            self._datasets.update(f"{data.name}_{label}" for label in parts)
            self._sections["data"] += [
                {"name": f"{data.name}_{label}", **each, **more} for label, each in parts.items()
            ]
            self._combined["combined_datasets"][data.name] = _joined(category, list(parts))
            return {}

        if content := _attempted(translated, data.kind):
            self._sections["data"].append({"name": data.name, **content})

    def _split(self, table: Table, category: RootObject, index: Index) -> dict[str, Content]:
        """Each part loses the columns that only the densities of the others depend on."""
        used: dict[str, set[str]] = {label: set() for label in objects.states(category)}
        for each in self._combined["combined_distributions"].values():
            for label, name in zip(each["labels"], each["distributions"], strict=True):
                if each["index_cat"] == category.name:
                    used[label] |= index.names_behind(name)
        by_any = set(_inputs(category)).union(*used.values())
        spare = [name for name in table.columns if name not in by_any and table.weights is None]
        return {
            label: content_of(
                table.part(rows, {*spare, *(used[label] or table.columns.keys() - _inputs(category).keys())}),
                self._ranges,
            )
            for label, rows in _rows_by_label(table, category).items()
        }

    def _add_config(self, stored: RootObject, index: Index) -> None:
        def listed(member: str) -> list[str]:
            return list(self._own["sets"].get(stored.get(member), []))

        config = {
            "pdf": stored["fPdfName"],
            "parameters_of_interest": listed("fPOIName"),
            "global_observables": listed("fGlobalObsName"),
            "conditional_observables": listed("fConditionalObsName"),
            "constraints": listed("fExtConstraintsName"),
        }
        self._own["configs"][stored.name] = config
        datasets = objects.names(self._workspace["_dataList"])
        usual = [name for name in (stored.get("fDataName"), *_OBSERVED) if name in datasets]
        others = [name for name in datasets if "asimov" not in name.lower()]
        if data := first_of(usual or (others if len(others) == 1 else [])):
            likelihood = _attempted(lambda: paired(index, config["pdf"], data, config), stored.kind)
            if likelihood.get("type") != UNREADABLE:
                self._sections["likelihoods"].append({"name": stored.name, **likelihood})
                pois = {"parameters_of_interest": config["parameters_of_interest"], "domains": ["default_domain"]}
                self._sections["analyses"].append({"name": stored.name, "likelihood": stored.name, **pois})


def _checked_entry(node: Node) -> Content:
    if not node.stored.is_described:
        raise InputError("The file does not describe its class.")
    if node.stored.is_a("RooAbsCategory"):
        raise InputError("A category that is derived from others is not supported here.")
    if name := node.get("_normRange"):
        raise InputError(f"It is normalised in the range '{name:.60}', which is not supported. Fit it with ranges=.")
    return entry_of(node)


def _point(variables: list[RootObject]) -> list[Content]:
    """As in RooFit, a value is kept within its range."""
    found = []
    for each in (each for each in variables if each.is_a("RooRealVar") or each.is_a("RooCategory")):
        value, is_constant = objects.value_of(each), objects.has_attribute(each, "Constant")
        if each.is_a("RooRealVar") and not is_constant:
            low, high = objects.ends(each["_binning"])
            value = min(max(value, low), high)
        found.append(
            {"name": each.name, "value": float(np.nan_to_num(value))} | ({"const": True} if is_constant else {})
        )
    return found


def _joined(category: RootObject, labels: list[str]) -> Content:
    states = objects.states(category)
    return {"index_cat": category.name, "labels": labels, "indices": [states[label] for label in labels]}


def _inputs(category: RootObject) -> dict[str, RootObject]:
    """The columns that tell its state."""
    if category.kind == "RooSuperCategory" and "_multiCat" in category:
        category = category["_multiCat"]["_arg"]
    listed = items(category["_catSet"]) if "_catSet" in category else [category]
    return {each.name: each for each in listed}


def _rows_by_label(table: Table, category: RootObject) -> dict[str, Mask]:
    """A dataset may number the states otherwise than the workspace, so they are matched by label."""
    inputs, wanted = _inputs(category), objects.states(category)
    states = [objects.states(table.variables[name]).items() for name in inputs]
    if math.prod(map(len, states)) > 100_000:
        raise InputError("Its categories have over 100,000 states.")
    found = {label: np.zeros(len(table.columns[next(iter(inputs))]), bool) for label in wanted}
    for choice in itertools.product(*states):
        label = choice[0][0] if category.name in inputs else "{" + ";".join(own for own, _ in choice) + "}"
        if label in found:
            found[label] = np.all([table.columns[n] == value for n, (_, value) in zip(inputs, choice, strict=True)], 0)
    return found
