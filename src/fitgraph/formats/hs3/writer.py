"""A density or a loss as an HS3 document."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fitgraph.errors import FitgraphWarning, LossyWarning
from fitgraph.formats.hs3.density_writer import Densities
from fitgraph.formats.hs3.draft import Draft, Inexpressible, check_storable, refuse_blind
from fitgraph.formats.hs3.template_writer import TemplateWriter, name_bins
from fitgraph.likelihood.binned import BinnedNLL
from fitgraph.likelihood.centred import CentredNLL
from fitgraph.likelihood.constraints import GaussianConstraint, PoissonConstraint
from fitgraph.likelihood.histfactory.likelihood import WorkspaceNLL
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.skewed_constraints import AsymmetricGaussianConstraint, GammaConstraint, LogNormalConstraint
from fitgraph.likelihood.unbinned import NLL
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.simultaneous import Simultaneous
from fitgraph.model.variables import Parameter, distinct, variables_in
from fitgraph.tracing import modes


def document_of(subject: Pdf | Loss, poi: str | None = None) -> tuple[dict[str, Any], list[FitgraphWarning]]:
    """Also what a reader of it will lack, or must know."""
    draft = Draft()
    with modes.mode(graph=True):
        if isinstance(subject, Loss):
            refuse_blind([subject._up_to_date()._node])
            _Likelihood(draft, subject._up_to_date()).finish(poi)
            return draft.finished(), draft.warnings
        pdfs = list(subject.pdfs.values()) if isinstance(subject, Simultaneous) else [subject]
        densities = [each._density_for(eager=False) for each in pdfs]
        refuse_blind([node for each in densities for node in each.nodes()])
        for parameter in subject.parameters:
            draft.parameter(parameter)
        names = list(map(Densities(draft).write, pdfs))
        if isinstance(subject, Simultaneous):
            joined = _index_category(draft, subject) | {"distributions": names}
            draft.misc["ROOT_internal"] = {"combined_distributions": {draft.fresh(subject.label): joined}}
        return draft.finished(distinct(x for each in densities for x in each.needs)), draft.warnings


def _index_category(draft: Draft, model: Simultaneous) -> dict[str, Any]:
    """As ROOT stores that of a RooSimultaneous. Numbers that have no labels are kept in a key of our own."""
    x, count = model.category, len(model.pdfs)
    labels = list(x.labels or (f"{x.name}{i}" for i in range(count)))
    joined = {"index_cat": draft.fresh(x.name, x.name), "labels": labels, "indices": list(range(count))}
    return joined if x.labels else joined | {"fitgraph_values": list(model.pdfs)}


class _Likelihood:
    def __init__(self, draft: Draft, loss: Loss) -> None:
        self._draft, self._densities, self._loss = draft, Densities(draft), loss
        # For each channel: its name, that of its distribution, and its data.
        self._channels: list[tuple[str, str, dict[str, Any]]] = []
        self._extra: list[str] = []
        self._has_templates = False
        terms = list(_terms_in(loss))
        for templates in (each for each in terms if type(each) is WorkspaceNLL):
            name_bins(draft, templates)
        # First, so that parameters keep their names.
        for parameter in loss.parameters:
            draft.parameter(parameter)
        for term in terms:
            self._write(term)

    def _write(self, term: Loss) -> None:
        try:
            if type(term) not in _WRITERS:
                raise Inexpressible("the standard has no such type")
            _WRITERS[type(term)](self, term)
        except Inexpressible as reason:
            self._as_graph(term, reason)

    def _channel(self, distribution: str, data: dict[str, Any], term: Any) -> None:
        label = getattr(term, "_category", "")
        is_usable = re.fullmatch(r"\w+", label, re.ASCII) and all(label != each for each, _, _ in self._channels)
        self._channels.append((label if is_usable else f"channel{len(self._channels)}", distribution, data))
        for constraint in (each for own in term.constraints for each in _terms_in(own)):
            self._write(constraint)

    def _unbinned(self, term: NLL) -> None:
        needs, events = term._density.needs, term._data
        data = {"type": "unbinned", "axes": list(map(self._draft.axis, needs))}
        data["entries"] = np.column_stack([events.columns[x.name] for x in needs]).tolist()
        if events.weights is not None:
            data["weights"] = events.weights.tolist()
        if term._region:
            data |= {"type": "fitgraph_unbinned", "ranges": term._region}  # type: ignore[dict-item]
        self._channel(self._densities.write(term.model), data, term)

    def _binned(self, term: BinnedNLL) -> None:
        observables, binning = term.model.observables, term._binning
        if term.variances is not None or len(term.counts) < np.prod(binning.shape):
            raise Inexpressible("it has variances or a fit range")
        if binning.region or any(x.values for x in observables):
            raise Inexpressible("its bins do not span its observable's range")
        # ROOT keeps one binning for each variable, so no other data can share these.
        draft = self._draft.apart()
        axes = [{"name": draft.observable(x), "edges": binning.edges[x.name].tolist()} for x in observables]
        wrapped = Densities(draft).write(term.model)
        # Without this, RooFit takes the density at the centres. Each integrates along one axis.
        for axis in axes:
            content = {"type": "binsampling_dist", "pdf": wrapped, "observable": axis["name"]}
            wrapped = self._draft.add("distributions", f"{term.model.label}_in_bins", **content, epsilon=1e-10)
        self._channel(wrapped, {"type": "binned", "axes": axes, "contents": term.counts.tolist()}, term)

    def _centred(self, term: CentredNLL) -> None:
        draft, binning = self._draft.apart(), term._binning
        if term.variances is not None or len(term.counts) < np.prod(binning.shape):
            raise Inexpressible("it has variances or a fit range")
        axes = [{"name": draft.observable(x), "edges": binning.edges[x.name].tolist()} for x in term.model.observables]
        data = {"type": "binned", "axes": axes, "contents": term.counts.tolist()}
        self._channel(Densities(draft).write(term.model), data, term)

    def _templates(self, term: WorkspaceNLL) -> None:
        if self._has_templates:
            raise Inexpressible("it is a second workspace, whose constraints would be merged with the first one's")
        if term._dropped:
            raise Inexpressible("another term has some of its constraints")
        self._channels += TemplateWriter(self._draft, term).write()
        self._has_templates = True

    def _constraint(self, term: Any) -> None:
        draft, label = self._draft, "_".join(term.names[:1])
        subjects = draft.values(term._subjects, f"{label}_constrained")
        measured = [draft.measurement(label, each.centre) for each in term._measured()]
        if isinstance(term, PoissonConstraint):
            for subject, rate, count in zip(term._subjects, subjects, measured, strict=True):
                poisson = {"type": "poisson_dist", "x": count, "mean": rate, "integer": False}
                self._auxiliary(label, poisson, [subject], [count])
            return
        content: dict[str, Any]
        if len(subjects) == 1:
            content = {"type": "gaussian_dist", "x": subjects[0], "mean": measured[0], "sigma": term._widths.item()}
        else:
            lower = term._covariance_root()
            content = {"type": "multivariate_normal_dist", "x": subjects, "mean": measured}
            content["covariances"] = (lower @ lower.T).tolist()
        self._auxiliary(label, content, term._subjects, measured)

    def _skewed_constraint(self, term: AsymmetricGaussianConstraint | GammaConstraint | LogNormalConstraint) -> None:
        draft, label, (subject,) = self._draft, "_".join(term.names[:1]), term._subjects
        logged: Any = np.log(subject)
        own = draft.value(logged if isinstance(term, LogNormalConstraint) else subject, f"{label}_constrained")
        content: dict[str, Any]
        if isinstance(term, GammaConstraint):
            # The count is no global observable here, since RooGamma is not normalised over it.
            count = float(term._observations[0].array)
            content = {"type": "gamma_dist", "x": own, "gamma": count + 1, "beta": term._scale, "mu": 0.0}
            self._auxiliary(label, content, [subject], [])
            return
        measured = draft.measurement(label, term._measured()[0].centre)
        if isinstance(term, LogNormalConstraint):
            content = {"type": "lognormal_dist", "x": measured, "mu": own, "sigma": term._sigma}
        else:
            content = {"type": "bifurkated_gaussian_dist", "x": own, "mean": measured}
            content |= {"sigmaL": term._below, "sigmaR": term._above}
        self._auxiliary(label, content, [subject], [measured])

    def _auxiliary(self, label: str, content: dict[str, Any], subjects: list[Any], measured: list[str]) -> None:
        draft = self._draft
        self._extra.append(draft.add("distributions", f"{label}_constraint", **content))
        # ROOT 6.40 finds no global observables in a likelihood's auxiliary distributions.
        if any(sum(not p.fixed for p in variables_in(Parameter, [each.node])) > 1 for each in subjects):
            message = (
                f"'{self._extra[-1]}' constrains a function of several parameters, and RooFit's integral over those "
                f"can fail. In ROOT, fit with ModelConfig::fitTo, or give GlobalObservables({', '.join(measured)})."
            )
            draft.warnings.append(FitgraphWarning(message))

    def _as_graph(self, term: Loss, reason: Inexpressible) -> None:
        kind = type(term).__name__
        check_storable(term._node, f"this {kind} ({reason}) even as a graph")
        content = self._draft.graph(term._node)
        self._extra.append(
            self._draft.add("distributions", "loss", type="fitgraph_graph_loss", errordef=term.errordef, **content)
        )
        if type(term) is not Loss:
            message = (
                f"HS3 cannot express this {kind}, since {reason}. As a graph it keeps its values, for fits and scans, "
                "but only fitgraph reads it, and it gives no tests, toys or plots."
            )
            self._draft.warnings.append(LossyWarning(message))

    def finish(self, poi: str | None) -> None:
        draft, channels = self._draft, self._channels
        name, data = draft.fresh("likelihood"), draft.fresh("observed")
        content = {"name": name, "distributions": [each for _, each, _ in channels]}
        content["data"] = [draft.add("data", f"{data}_{label}", **each) for label, _, each in channels]
        draft.sections["likelihoods"].append(content | ({"aux_distributions": self._extra} if self._extra else {}))
        pois = [] if poi is None else [draft.name_for(poi)]
        free = [key for key, each in draft.parameters.items() if not each.fixed and key not in pois]
        groups = {"nuisance_parameters": free, "global_observables": draft.measured}
        # A background-only workspace names a parameter of interest that it lacks.
        groups["parameters_of_interest"] = [each for each in pois if each in draft.parameters]
        domains = [draft.domain(f"{name}_{key}", names) for key, names in groups.items() if names]
        analysis = {"name": name, "likelihood": name, "parameters_of_interest": pois, "domains": domains}
        draft.sections["analyses"].append(analysis)
        # ROOT joins the channels into one distribution and one dataset by these.
        joined = {"index_cat": draft.fresh("channel"), "labels": [label for label, _, _ in channels]}
        joined["indices"] = list(range(len(channels)))  # type: ignore[arg-type]
        model = draft.fresh("simPdf")
        draft.misc["ROOT_internal"] = {
            "ModelConfigs": {name: {"mcName": "ModelConfig", "pdfName": model}},
            "combined_datasets": {data: joined},
            "combined_distributions": {model: joined | {"distributions": content["distributions"]}},
        }


def _terms_in(loss: Loss) -> Iterator[Loss]:
    for term in loss._terms():
        yield from [term] if term is loss else _terms_in(term)


_WRITERS: dict[type, Any] = {
    NLL: _Likelihood._unbinned,
    BinnedNLL: _Likelihood._binned,
    CentredNLL: _Likelihood._centred,
    WorkspaceNLL: _Likelihood._templates,
    GaussianConstraint: _Likelihood._constraint,
    PoissonConstraint: _Likelihood._constraint,
    AsymmetricGaussianConstraint: _Likelihood._skewed_constraint,
    GammaConstraint: _Likelihood._skewed_constraint,
    LogNormalConstraint: _Likelihood._skewed_constraint,
}
