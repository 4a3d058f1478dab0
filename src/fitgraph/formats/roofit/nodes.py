"""Each density and function as an entry: of HS3's own type where it has one, and else as its class and members."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph.errors import InputError
from fitgraph.formats.roofit import objects
from fitgraph.formats.roofit.datasets import axes_of, axis_for
from fitgraph.formats.roofit.objects import items
from fitgraph.formats.root_io.records import RootObject
from fitgraph.model.formula.functions import CONSTANTS

Content = dict[str, Any]
_IN_FORMULA = re.compile(
    r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?:@|x\[)(?P<place>\d{1,9})\]?"
    r"|(?P<name>[A-Za-z_]\w*)(?:::(?P<inner>[\w:]+))?(?P<call>\s*\()?",
    re.ASCII,
)


class Node:
    """One object as it is translated. `helpers` collects the functions that its entry needs beside it."""

    def __init__(self, stored: RootObject) -> None:
        self.stored, self.name, self.helpers = stored, stored.name, list[Content]()

    def __getitem__(self, member: str) -> Any:
        """A proxy as a name or a number, a list of proxies as a list of those, and anything else as it is."""
        value = self.stored[member]
        if isinstance(value, RootObject) and value.is_a("RooArgProxy"):
            return reference_to(value["_arg"])
        is_list = isinstance(value, RootObject) and value.is_a("RooAbsCollection")
        return list(map(reference_to, items(value))) if is_list else value

    def get(self, member: str, default: Any = None) -> Any:
        return self[member] if member in self.stored else default

    def helper(self, kind: str, **content: Any) -> str:
        stem = re.sub(r"\W", "_", self.name, flags=re.ASCII)
        self.helpers.append({"name": f"fitgraph_{stem}_{len(self.helpers)}", "type": kind, **content})
        return str(self.helpers[-1]["name"])

    def in_formula(self, reference: Any) -> str:
        if not isinstance(reference, str):
            return f"({float(reference)!r})"
        is_usable = re.fullmatch(r"[A-Za-z_]\w*", reference, re.ASCII)
        return reference if is_usable else self.helper("sum", summands=[reference])

    def refuse(self, member: str, what: str) -> None:
        if self.get(member):
            raise InputError(f"It {what}, which is not supported.")


def reference_to(target: RootObject | None) -> Any:
    if target is not None and target.kind == "RooConstVar":
        return objects.value_of(target)
    return target and target.name


def entry_of(node: Node) -> Content:
    kind = node.stored.kind.removeprefix("RooStats::HistFactory::")
    if kind in _TYPED:
        name, members = _TYPED[kind]
        pairs = (each.split("=") if "=" in each else (each, each) for each in members.split())
        return {"type": name, **{key: node[member] for key, member in pairs}}
    return _TRANSLATED.get(kind, _by_members)(node)


def _by_members(node: Node) -> Content:
    """Members lose the underscores around their names."""
    stored, arguments, members = node.stored, dict[str, Any](), dict[str, Any]()
    is_density = stored.is_a("RooAbsPdf")
    for member in stored.own_members():
        key = member if member.strip("_") in arguments | members else member.strip("_")
        try:
            if isinstance(value := stored[member], RootObject) and value.is_a("RooAbsProxy"):
                arguments[key] = node[member]
            elif (plain := _plain(value)) is not None:
                members[key] = plain
        except InputError:
            # It is most likely a cache. A class that needs it is told that it is missing.
            continue
    arguments = {key: each for key, each in arguments.items() if each is not None}
    kind = "fitgraph_roofit_dist" if is_density else "fitgraph_roofit_function"
    return {"type": kind, "class": stored.kind, "arguments": arguments, "members": members}


def _plain(value: Any) -> Any:
    """As JSON can hold it, or None."""
    if isinstance(value, np.ndarray):
        return np.nan_to_num(value).tolist() if value.dtype.itemsize > 1 or value.dtype == bool else None
    if isinstance(value, list | tuple):
        found = list(map(_plain, value))
        return None if any(each is None for each in found) else found
    if isinstance(value, float):
        return float(np.nan_to_num(value))
    if not isinstance(value, RootObject):
        return value if isinstance(value, str | int) else None
    if value.is_a("RooDataHist"):
        return _bins(value)
    if value.kind in ("TSpline3", "TSpline5"):
        keys = "XYBCD" if value.kind == "TSpline3" else "XYBCDEF"
        return [[piece[f"f{key}"] for key in keys] for piece in value["fPoly"]]
    if value.kind == "TNamed":
        return value.name
    if value.kind.startswith(("TArray", "TMatrixTSym", "TVectorT")):
        return _plain(next(value[key] for key in ("array", "matrix", "fElements") if key in value))
    return None


def _bins(histogram: RootObject, names: Any = None) -> Content:
    """`names` are those of what takes the place of its variables. A category has a bin around each value."""
    axes, contents = axes_of(histogram), histogram["_wgt"]
    contents = contents.reshape([len(each) - (not isinstance(each, list)) for each in axes.values()])
    for place, (name, values) in enumerate(axes.items()):
        if isinstance(values, list):
            contents, ordered = contents.take(np.argsort(values), place), np.sort(values)
            axes[name] = np.concatenate([ordered[:1] - 0.5, (ordered[1:] + ordered[:-1]) / 2, ordered[-1:] + 0.5])
    listed = [axis_for((names or {}).get(name, name), each) for name, each in axes.items()]
    return {"axes": listed, "contents": contents.ravel().tolist()}


def _histogram(kind: str, member: str) -> Callable[[Node], Content]:
    def translated(node: Node) -> Content:
        node.refuse("_cdfBoundaries", "is interpolated as a distribution function")
        given = node[member]
        content = {"data": _bins(node["_dataHist"], dict(zip(node.get("_histObsList") or given, given, strict=True)))}
        if order := node["_intOrder"]:
            return {"type": f"fitgraph_interpolated_{kind}", "order": order, **content}
        return {"type": kind, **content}

    return translated


def _formula(kind: str) -> Callable[[Node], Content]:
    def translated(node: Node) -> Content:
        arguments = items(node.stored["_actualVars"])
        # An argument that was renamed as it was imported may still have its old name in the text.
        by_name = {dict(each["_stringAttrib"]).get("origName", each.name): each for each in arguments}
        by_name |= {each.name: each for each in arguments}

        def replaced(match: re.Match[str]) -> str:
            if match["place"] and int(match["place"]) >= len(arguments):
                raise InputError(f"Its formula has {match[0]}, and it has only {len(arguments)} arguments.")
            argument = arguments[int(match["place"])] if match["place"] else by_name.get(match["name"])
            if match["number"] or match["call"]:
                return match[0]
            if argument is None:
                if match[0] not in CONSTANTS:
                    raise InputError(f"Its formula has '{match[0]:.60}', which is not among its arguments.")
                return repr(CONSTANTS[match[0]])
            return (
                str(objects.states(argument)[match["inner"]])
                if match["inner"]
                else node.in_formula(reference_to(argument))
            )

        return {"type": kind, "expression": _IN_FORMULA.sub(replaced, node["_formExpr"])}

    return translated


def _exponential(node: Node) -> Content:
    rate = node["c"] if node.get("_negateCoefficient") else node.helper("product", factors=[-1.0, node["c"]])
    return {"type": "exponential_dist", "x": node["x"], "c": rate}


def _log_normal(node: Node) -> Content:
    mu, sigma = node["m0"], node["k"]
    if not node.get("_useStandardParametrization"):
        mu, sigma = (node.helper("generic_function", expression=f"log({node.in_formula(v)})") for v in (mu, sigma))
    return {"type": "lognormal_dist", "x": node["x"], "mu": mu, "sigma": sigma}


def _crystal_ball(node: Node) -> Content:
    members = {"m": "x_", "m0": "x0_"} | {
        f"{k}_{side}": f"{k}{side}_" for k in ("sigma", "alpha", "n") for side in "LR"
    }
    given = {key: node[member] for key, member in members.items()}
    return {"type": "crystalball_doublesided_dist", **{key: each for key, each in given.items() if each is not None}}


def _series(kind: str, first: float) -> Callable[[Node], Content]:
    def translated(node: Node) -> Content:
        if not 0 <= (lowest := node["_lowestOrder"]) <= 1000:
            raise InputError(f"Its lowest order is {lowest}.")
        skipped = [first if node["_coefList"] or kind != "polynomial" else 1.0, *[0.0] * lowest][:lowest]
        return {"type": kind, "x": node["_x"], "coefficients": skipped + node["_coefList"]}

    return translated


def _on_range(kind: str) -> Callable[[Node], Content]:
    def translated(node: Node) -> Content:
        x, name = node.stored["_x"]["_arg"], _plain(node.get("_refRangeName"))
        other = objects.named_binnings(x).get(name) if name and x.is_a("RooRealVar") else None
        if other and objects.ends(other) != objects.ends(x["_binning"]):
            raise InputError(f"Its polynomials are laid over the range '{name}', which is not supported.")
        return {"type": kind, "x": node["_x"], "coefficients": node["_coefList"]}

    return translated


def _mixture(node: Node) -> Content:
    summands, coefficients = node["_pdfList"], node["_coefList"]
    is_extended = not coefficients or (len(coefficients) == len(summands) and not node.get("_recursive"))
    content = {"type": "mixture_dist", "summands": summands, "coefficients": coefficients, "extended": is_extended}
    name = dict(node.stored["_stringAttrib"]).get("ref_coef_range") or _plain(node.get("_refCoefRangeName"))
    more = {"fitgraph_range": name, "fitgraph_normalised_over": node.get("_refCoefNorm")}
    return content | {key: each for key, each in more.items() if each and coefficients}


def _product(node: Node) -> Content:
    factors, sets = node["_pdfList"], items(node["_pdfNSetList"])
    content: Content = {"type": "product_dist", "factors": factors}
    for factor, own in zip(factors, sets, strict=False):
        if listed := objects.names(own):
            key = "conditional_on" if own["_name"] == "cset" else "normalised_over"
            content.setdefault(key, {})[factor] = listed
            content["type"] = "fitgraph_conditional_product_dist"
    return content


def _extended(node: Node) -> Content:
    content, name = {"type": "extend_pdf", "pdf": node["_pdf"], "norm": node["_n"]}, _plain(node["_rangeName"])
    return content | {"range": name} if name else content


def _sum_of_functions(kind: str) -> Callable[[Node], Content]:
    def translated(node: Node) -> Content:
        content = {"type": kind, "samples": node["_funcList"], "coefficients": node["_coefList"]}
        is_binned = objects.has_attribute(node.stored, "BinnedLikelihood")
        return content | {"extended": is_binned or node.get("_extended", False)} if kind.endswith("dist") else content

    return translated


def _addition(node: Node) -> Content:
    if "_set" in node.stored or not node["_set2"]:
        return {"type": "sum", "summands": node.get("_set", node.get("_set1"))}
    return {"type": "weighted_sum", "samples": node["_set1"], "coefficients": node["_set2"]}


def _convolution(node: Node) -> Content:
    if not node["_bufFrac"]:
        raise InputError("With no buffer its convolution is cyclic, which is not supported.")
    content = {"type": "fft_conv_pdf", "pdf1": node["_pdf1"], "pdf2": node["_pdf2"], "conv_var": node["_x"]}
    return content | {"ipOrder": node["_ipOrder"]} | ({"conv_func": node["_xprime"]} if node.get("_xprime") else {})


def _scaled(node: Node, value: str, factor: str) -> Any:
    own, scale = node.get(value, 0.0), node.get(factor, 1.0)
    return own if scale in (1, None) else node.helper("product", factors=[own, scale])


def _gauss_model(node: Node) -> Content:
    node.refuse("_flatSFInt", "takes its integral over the scale factor as flat")
    node.refuse("_asympInt", "is normalised as if its range were infinite")
    if node.stored.kind == "RooGaussModel":
        mean, sigma = _scaled(node, "mean", "msf"), _scaled(node, "sigma", "ssf")
        return {"type": "gauss_model_function", "x": node["x"], "mean": mean, "sigma": sigma}
    node.refuse("_nlo", "has a term of next order")
    shape = {"mean": _scaled(node, "_mean", "_meanSF"), "sigma": _scaled(node, "sigma", "ssf")}
    tail = {"lifetime": _scaled(node, "rlife", "rsf"), "side": 1 if node["_flip"] else -1}
    return {"type": "fitgraph_tailed_model", "x": node["x"], **shape, **tail}


def _decay(node: Node) -> Content:
    return {
        "type": "decay_dist",
        "t": node["_t"],
        "tau": node["_tau"],
        "resolutionModel": node["_model"],
        "decayType": node["_type"],
    }


def _codes(node: Node, count: int) -> list[int]:
    """Code 3 has become the same as 2."""
    return [2 if code == 3 else code for code in _plain(node.get("_interpCode")) or [0] * count]


def _flexible(node: Node) -> Content:
    if node.get("_interpBoundary", 1) != 1:
        raise InputError("Its interpolation does not end at ±1, which is not supported.")
    ends = {"nom": node["_nominal"], "low": node["_low"].tolist(), "high": node["_high"].tolist()}
    return {
        "type": "interpolation0d",
        "vars": node["_paramList"],
        **ends,
        "interpolationCodes": _codes(node, len(ends["low"])),
    }


def _piecewise(node: Node) -> Content:
    ends = {"nom": node["_nominal"], "low": node["_lowSet"], "high": node["_highSet"]}
    rules = {
        "interpolationCodes": _codes(node, len(ends["low"])),
        "positiveDefinite": node.get("_positiveDefinite", False),
    }
    return {"type": "interpolation", "vars": node["_paramSet"], **ends, **rules}


def _step(node: Node) -> Content:
    # Its own histogram keeps the bins, whatever has become of the variables.
    own = [objects.edges(each["_binning"]) for each in items(node.stored["_dataSet"]["_vars"])]
    axes = [axis_for(*each) for each in zip(node["_dataVars"], own, strict=True)]
    return {"type": "step", "variables": node["_dataVars"], "axes": axes, "parameters": node["_paramSet"]}


def _multivariate(node: Node) -> Content:
    return {
        "type": "multivariate_normal_dist",
        "x": node["_x"],
        "mean": node["_mu"],
        "covariances": _plain(node["_cov"]),
    }


def _linear(node: Node) -> Content:
    return {"type": "polynomial", "x": node["_var"], "coefficients": [node["_offset"], node["_slope"]]}


def _recursive_fraction(node: Node) -> Content:
    first, *others = map(node.in_formula, node["_list"])
    return {"type": "generic_function", "expression": "*".join([first, *(f"(1.-{each})" for each in others)])}


def _constant(node: Node) -> Content:
    if not math.isfinite(value := objects.value_of(node.stored)):
        raise InputError(f"Its value is {value}.")
    return {"type": "sum", "summands": [value]}


# The type, and each key with the member that it holds.
_TYPED = {
    "RooAddModel": ("mixture_model", "summands=_pdfList coefficients=_coefList"),
    "RooArgusBG": ("ARGUS_dist", "mass=m resonance=m0 slope=c power=p"),
    "RooBifurGauss": ("bifurkated_gaussian_dist", "x mean sigmaL sigmaR"),
    "RooBinSamplingPdf": ("binsampling_dist", "pdf=_pdf observable=_observable epsilon=_relEpsilon"),
    "RooBinWidthFunction": ("binwidth", "histogram=_histFunc divideByBinWidth=_divideByBinWidth"),
    "RooCBShape": ("crystalball_dist", "m m0 sigma alpha n"),
    "RooEffProd": ("efficiency_product_pdf_dist", "pdf=_pdf eff=_eff"),
    "RooGamma": ("gamma_dist", "x gamma beta mu"),
    "RooGaussian": ("gaussian_dist", "x mean sigma"),
    "RooLandau": ("landau_dist", "x mean sigma"),
    "RooNumConvPdf": ("fft_conv_pdf", "pdf1=_origPdf pdf2=_origModel conv_var=_origVar"),
    "RooPowerSum": ("power_sum_dist", "x=_x coefficients=_coefList exponents=_expList"),
    "RooProjectedPdf": ("projected_dist", "input_pdf=intpdf observables=intobs"),
    "RooTruthModel": ("truth_model_function", "x"),
    "RooUniform": ("uniform_dist", "x"),
    "RooWrapperPdf": ("density_function_dist", "function=_func"),
    "SimpleGaussianConstraint": ("gaussian_dist", "x mean sigma"),
}
_TRANSLATED: dict[str, Callable[[Node], Content]] = {
    "FlexibleInterpVar": _flexible,
    "ParamHistFunc": _step,
    "PiecewiseInterpolation": _piecewise,
    "RooAddition": _addition,
    "RooAddPdf": _mixture,
    "RooBernstein": _on_range("bernstein_poly_dist"),
    "RooChebychev": _on_range("chebychev_dist"),
    "RooConstVar": _constant,
    "RooCrystalBall": _crystal_ball,
    "RooDecay": _decay,
    "RooExponential": _exponential,
    "RooExtendPdf": _extended,
    "RooFFTConvPdf": _convolution,
    "RooFormulaVar": _formula("generic_function"),
    "RooGaussModel": _gauss_model,
    "RooGenericPdf": _formula("generic_dist"),
    "RooGExpModel": _gauss_model,
    "RooHistFunc": _histogram("histogram", "_depList"),
    "RooHistPdf": _histogram("histogram_dist", "_pdfObsList"),
    "RooLegacyExpPoly": _series("legacy_exp_poly_dist", 0.0),
    "RooLinearVar": _linear,
    "RooLognormal": _log_normal,
    "RooMultiVarGaussian": _multivariate,
    "RooPolynomial": _series("polynomial_dist", 1.0),
    "RooPolyVar": _series("polynomial", 0.0),
    "RooProduct": lambda node: {"type": "product", "factors": node["_compRSet"] + node["_compCSet"]},
    "RooRealSumFunc": _sum_of_functions("weighted_sum"),
    "RooRealSumPdf": _sum_of_functions("weighted_sum_dist"),
    "RooRecursiveFraction": _recursive_fraction,
    **dict.fromkeys(["RooProdPdf", "RooProdPdfOpt"], _product),
    **dict.fromkeys(
        ["RooPoisson", "SimplePoissonConstraint"],
        lambda node: {
            "type": "poisson_dist",
            "x": node["x"],
            "mean": node["mean"],
            "integer": not node.get("_noRounding"),
        },
    ),
}
