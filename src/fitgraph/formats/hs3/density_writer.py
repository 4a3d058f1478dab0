"""Densities as distributions: by the standard's own type, or else as a formula, or else in the extension."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.formats.hs3.draft import Draft, check_storable
from fitgraph.formats.hs3.extension import CLASSES
from fitgraph.formats.hs3.formula_text import formula_text, number_in
from fitgraph.graph.elementwise import cast
from fitgraph.model import pdf
from fitgraph.model.observable_leaves import observables_in
from fitgraph.model.variables import Parameter, as_value
from fitgraph.tracing.array import Array

Content = dict[str, Any]
# ROOT reads no type for these, but for the last, which it would normalise without regard to the ranges.
_AS_FORMULA = (
    pdf.BreitWigner,
    pdf.RelativisticBreitWigner,
    pdf.JohnsonSU,
    pdf.StudentT,
    pdf.Legendre,
    pdf.MultivariateNormal,
)


class Densities:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._names: dict[tuple[pdf.Pdf, bool], str] = {}

    def write(self, model: pdf.Pdf, *, with_axes: bool = False) -> str:
        """`with_axes` is for a part of a distribution whose observables need not be those of the data."""
        if (model, with_axes) not in self._names:
            content = None if with_axes or model._simulated else self._standard(model)
            content = content or (self._built_in if _is_built_in(model) else self._graph)(model)
            if sample := model._simulated:
                rows = np.column_stack([sample.columns[x.name] for x in model.observables])
                content["sample"] = {"entries": rows.tolist(), "weights": sample.weights.tolist()}
            self._names[model, with_axes] = self.draft.add("distributions", model.label, **content)
        return self._names[model, with_axes]

    def _standard(self, model: pdf.Pdf) -> Content | None:
        density = model._density_for(eager=False)
        if type(model) in _COMPOSITES:
            return _COMPOSITES[type(model)](self, model)
        if density.conditions or any(x.values for x in model.observables):
            return None
        if type(model) in _AS_FORMULA or not _is_built_in(model):
            check_storable(heights := density.shapes()[0].heights, f"'{model.label}'")
            is_whole = len(observables_in([heights])) == len(model.observables)
            text = formula_text(heights, self.draft.leaf) if is_whole else None
            return {"type": "generic_dist", "expression": text} if text else None
        expressions = [each.node for each in model._arguments() if isinstance(each, Array)]
        if type(model) not in _SHAPES or observables_in(expressions[len(model.observables) :]):
            return None
        if (content := _SHAPES[type(model)](self, model)) is None:
            return None
        return {key: self._referred(value, f"{model.label}_{key}") for key, value in content.items()}

    def _referred(self, value: Any, wanted: str) -> Any:
        if isinstance(value, list | tuple):
            return [self._referred(each, f"{wanted}_{place}") for place, each in enumerate(value)]
        return self.draft.value(value, wanted) if isinstance(value, Array) else value

    def _built_in(self, model: Any) -> Content:
        given = {field.name: getattr(model, field.name) for field in dataclasses.fields(model) if field.name != "name"}
        given |= _ARGUMENTS[type(model)](model) if type(model) in _ARGUMENTS else {}
        kinds, arguments = CLASSES[type(model).__name__], {}
        for key, value in ((key, value) for key, value in given.items() if value is not None):
            wanted = f"{model.label}_{key}"
            if kinds.get(key) == "pdf":
                arguments[key] = self.write(value, with_axes=True)
            elif kinds.get(key) == "templates":
                names = [self.write(each, with_axes=True) for each in value.values()]
                arguments[key] = {"values": list(value), "pdfs": names}  # type: ignore[assignment]
            elif kinds.get(key) == "factors":
                arguments[key] = [  # type: ignore[assignment]
                    self.write(each, with_axes=True) if isinstance(each, pdf.Pdf) else self.draft.value(each, wanted)
                    for each in value
                ]
            else:
                arguments[key] = self._referred(value.tolist() if isinstance(value, np.ndarray) else value, wanted)
        return {"type": "fitgraph_dist", "class": type(model).__name__, **self._axes(model), "arguments": arguments}

    def _axes(self, model: pdf.Pdf) -> Content:
        return {"axes": list(map(self.draft.axis, model._density_for(eager=False).needs))}

    def _graph(self, model: pdf.Pdf) -> Content:
        if isinstance(model, pdf.KernelDensity) and len(model.observables) > 1:
            raise InputError(
                f"HS3 cannot hold '{model.label}', a KernelDensity of several observables. Use a Histogram."
            )
        (shape,) = model._density_for(eager=False).shapes()
        check_storable(shape.heights, f"'{model.label}'")
        content = {"type": "fitgraph_graph_dist", "x": list(map(self.draft.observable, model.observables))}
        return content | self._axes(model) | self.draft.graph(cast(shape.heights, "float64"))

    def _sum(self, model: pdf.Sum) -> Content | None:
        parts, weights = model.pdfs, list[Any](model.yields or model.fractions or [])
        if model.extended and not model.yields:
            # ROOT reads no mixture without coefficients.
            if (terms := _with_yields(model)) is None:
                return None
            parts, weights = tuple(part for part, _ in terms), [count for _, count in terms]
        if model._reference or observables_in([each.node for each in weights]):
            return None
        if model._recursive:
            weights = [functools.reduce(lambda a, b: a * (1 - b), weights[:i], each) for i, each in enumerate(weights)]
        content = {"type": "mixture_dist", "summands": list(map(self.write, parts)), "extended": model.extended}
        return content | ({"coefficients": self.draft.values(weights, f"{model.label}_share")} if weights else {})

    def _product(self, model: pdf.Product) -> Content | None:
        efficiencies = [each for each in model.factors if isinstance(each, Array)]
        factors = [each for each in model.factors if isinstance(each, pdf.Pdf)]
        # RooEffProd has no yield, and would be normalised over a conditional observable too.
        if efficiencies and (
            model.extended or any(each._density_for(eager=False).conditions for each in (model, *factors))
        ):
            return None
        names = list(map(self.write, factors))
        content = {"type": "product_dist", "factors": names}
        if not efficiencies:
            return content
        shape = self.draft.add("distributions", f"{model.label}_factors", **content) if len(names) > 1 else names[0]
        efficiency = self.draft.value(functools.reduce(operator.mul, efficiencies), f"{model.label}_efficiency")
        return {"type": "efficiency_product_pdf_dist", "pdf": shape, "eff": efficiency}

    def _histogram(self, model: pdf.Histogram) -> Content | None:
        pairs = list(zip(model.observables, model._all_edges, strict=True))
        if isinstance(model.counts, list) or model.order or model.density or model._moving():
            return None
        if any((edges[0], edges[-1]) != (x.low, x.high) for x, edges in pairs):
            return None
        axes = [{"name": self.draft.observable(x), "edges": edges.tolist()} for x, edges in pairs]
        return {"type": "histogram_dist", "data": {"axes": axes, "contents": model.counts.ravel().tolist()}}

    def _decay(self, model: pdf.Decay) -> Content | None:
        arguments: list[Any] = [model.bias, model.sigma, model.lifetime]
        # ROOT takes only variables there, not numbers or functions.
        if model._has != {"cosh"} or not all(isinstance(each, Parameter) for each in arguments):
            return None
        if number_in(as_value(model.cosh, "cosh").node) != 1 or len(model.observables) > 1:
            return None
        t, mean, sigma = self.draft.values([model.observable, *arguments[:2]], model.label)
        resolution = self.draft.add(
            "distributions", f"{model.label}_resolution", type="gauss_model_function", x=t, mean=mean, sigma=sigma
        )
        kind = ["positive", "both", "negative"].index(model.sides)
        return {"type": "decay_dist", "t": t, "tau": model.lifetime, "resolutionModel": resolution, "decayType": kind}


def _with_yields(model: pdf.Pdf) -> list[tuple[pdf.Pdf, Array]] | None:
    """An extended density as one flat sum. Nested, a part whose yields are all 0 would be 0 / 0."""
    if type(model) is pdf.Sum and not model._reference:
        if model.yields:
            return list(zip(model.pdfs, model.yields, strict=True))
        inner = [_with_yields(each) for each in model.pdfs]
        return None if None in inner else [term for terms in inner for term in terms or ()]
    if type(model) is pdf.Product:
        extended = next(each for each in model._inner() if each.extended)
        others = [each for each in model._flat() if each is not extended]
        if terms := _with_yields(extended):
            return [(pdf.Product([part, *others], name=model.name), count) for part, count in terms]
    return None


def _histogram_arguments(model: pdf.Histogram) -> Content:
    """Only the options that are used, which a reader that does not know them refuses."""
    counts: list[Any] = model.counts if isinstance(model.counts, list) else model.counts.ravel().tolist()
    for edges in model._all_edges[:0:-1]:
        counts = [counts[start : start + len(edges) - 1] for start in range(0, len(counts), len(edges) - 1)]
    all_edges = [each.tolist() for each in model._all_edges]
    given = {"x": model.x, "counts": counts, "edges": all_edges if len(all_edges) > 1 else all_edges[0]}
    motions = {"shift": model.shift, "scale": model.scale, "about": model.about}
    given |= {key: values for key, values in motions.items() if any(each is not None for each in values)}
    return given | {"order": model.order or None, "density": model.density or None, "smear": model.smear}


def _morphing_arguments(model: pdf.Morphing) -> Content:
    # As a graph it would be read back as a formula, which is 0 beyond its range.
    if (table := first_of(each for each in model._tables_to_move() if not _is_built_in(each))) is not None:
        raise InputError(f"HS3 cannot hold a horizontal Morphing of '{table.label}'. Use Histogram(..., order=1).")
    return {"parameter": model.parameter, "templates": model.templates, "method": model.method}


def _is_built_in(model: pdf.Pdf) -> bool:
    return type(model).__name__ in CLASSES and getattr(pdf, type(model).__name__) is type(model)


def _typed(kind: str, **fields: str) -> Callable[[Densities, Any], Content]:
    """Each keyword is a key of the type, and its value the field that it holds."""
    return lambda _, model: {"type": kind} | {key: getattr(model, field) for key, field in fields.items()}


_COMPOSITES: dict[type, Callable[[Densities, Any], Content | None]] = {
    pdf.Sum: Densities._sum,
    pdf.Product: Densities._product,
}
_SHAPES: dict[type, Callable[[Densities, Any], Content | None]] = {
    pdf.Argus: _typed("ARGUS_dist", mass="x", resonance="endpoint", slope="slope", power="power"),
    pdf.Bernstein: _typed("bernstein_poly_dist", x="x", coefficients="coefficients"),
    pdf.BifurcatedGaussian: _typed(
        "bifurkated_gaussian_dist", x="x", mean="mean", sigmaL="sigma_low", sigmaR="sigma_high"
    ),
    pdf.Chebyshev: _typed("chebychev_dist", x="x", coefficients="coefficients"),
    pdf.CrystalBall: _typed("crystalball_dist", m="x", m0="mean", sigma="sigma", alpha="alpha", n="n"),
    pdf.Decay: Densities._decay,
    pdf.DoubleCrystalBall: _typed(
        "crystalball_doublesided_dist",
        m="x",
        m0="mean",
        sigma_L="sigma",
        sigma_R="sigma",
        alpha_L="alpha_low",
        n_L="n_low",
        alpha_R="alpha_high",
        n_R="n_high",
    ),
    pdf.Exponential: lambda _, model: {"type": "exponential_dist", "x": model.x, "c": -model.slope},
    pdf.Gamma: _typed("gamma_dist", x="x", gamma="gamma", beta="beta", mu="mu"),
    pdf.Gaussian: _typed("gaussian_dist", x="x", mean="mean", sigma="sigma"),
    pdf.Histogram: Densities._histogram,
    pdf.Landau: _typed("landau_dist", x="x", mean="mean", sigma="sigma"),
    pdf.LogNormal: lambda _, m: {"type": "lognormal_dist", "x": m.x, "mu": np.log(m.median), "sigma": np.log(m.k)},
    pdf.Poisson: lambda _, model: {"type": "poisson_dist", "x": model.x, "mean": model.mean, "integer": True},
    pdf.Polynomial: lambda _, m: {"type": "polynomial_dist", "x": m.x, "coefficients": [1.0, *m.coefficients]},
    pdf.Uniform: lambda _, model: {"type": "uniform_dist", "x": [model.x]},
}
# Of the classes whose arguments are not their fields.
_ARGUMENTS: dict[type, Callable[[Any], Content]] = {
    pdf.Convolution: lambda m: {"signal": m.signal, "kernel": m.kernel, "x": m.x, "points": m.points},
    pdf.Decay: lambda m: {
        "resolution": m.resolution and m._of_resolution,
        "sides": None if m.sides == "positive" else m.sides,
    },
    pdf.Envelope: lambda m: {"pdfs": m.pdfs, "index": m.index.name, "penalty": m.penalty},
    pdf.Histogram: _histogram_arguments,
    pdf.Morphing: _morphing_arguments,
    pdf.Product: lambda m: {"factors": m.factors},
    pdf.Projection: lambda m: {"pdf": m.source, "x": m.x},
    pdf.Sum: lambda m: {
        "pdfs": m.pdfs,
        "yields": m.yields,
        "fractions": m.fractions,
        "recursive": m._recursive,
        "reference": m._reference or None,
    },
}
