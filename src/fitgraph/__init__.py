"""Likelihood fits from plain Python and NumPy, with exact derivatives compiled to vector machine code."""

import typing as _typing

import fitgraph._lazy as _lazy
from fitgraph._version import __version__

if _typing.TYPE_CHECKING:
    from fitgraph.display.diagrams.drawing import draw
    from fitgraph.display.diagrams.event_log import write_tensorboard
    from fitgraph.errors import FitgraphError, FitgraphWarning, InputError, TraceError
    from fitgraph.formats.events.reading import read_events
    from fitgraph.formats.histfactory.exclusions import exclusion
    from fitgraph.formats.histfactory.patchsets import load_patchset
    from fitgraph.formats.hs3.classes import roofit_class
    from fitgraph.formats.loading import load
    from fitgraph.formats.merging import merge
    from fitgraph.formats.onnx.network import from_onnx
    from fitgraph.formats.saving import save
    from fitgraph.inference.bayes.sampling import posterior
    from fitgraph.inference.diagnostics.fit_fractions import fit_fractions
    from fitgraph.inference.diagnostics.impacts import grouped_impacts, pulls, rank
    from fitgraph.inference.diagnostics.scans import scan
    from fitgraph.inference.diagnostics.sweights import sweights
    from fitgraph.inference.diagnostics.yields import yields
    from fitgraph.inference.fit.fitting import fit
    from fitgraph.inference.fit.result import Result
    from fitgraph.inference.fit.summary import unblind
    from fitgraph.inference.hypothesis.feldman_cousins import feldman_cousins
    from fitgraph.inference.hypothesis.goodness import goodness_of_fit
    from fitgraph.inference.hypothesis.hypotest import asimov, hypotest, significance
    from fitgraph.inference.hypothesis.limits import upper_limit
    from fitgraph.inference.toys.run import toys
    from fitgraph.likelihood import histfactory
    from fitgraph.likelihood.barlow_beeston import TemplateNLL
    from fitgraph.likelihood.binned import BinnedNLL, Chi2
    from fitgraph.likelihood.constraints import GaussianConstraint, PoissonConstraint
    from fitgraph.likelihood.histfactory.workspace import Workspace
    from fitgraph.likelihood.least_squares import LeastSquares
    from fitgraph.likelihood.loss import Loss
    from fitgraph.likelihood.ratio import RatioNLL
    from fitgraph.likelihood.skewed_constraints import (
        AsymmetricGaussianConstraint,
        GammaConstraint,
        LogNormalConstraint,
    )
    from fitgraph.likelihood.unbinned import NLL
    from fitgraph.model import pdf
    from fitgraph.model.density.blinding import blind
    from fitgraph.model.variables import Observable, Parameter, Value
    from fitgraph.session.nodes import Variable, constant, gradients, placeholder, scope
    from fitgraph.session.session import Session
    from fitgraph.system.models import implicit, outputs, rename
    from fitgraph.system.system import System
    from fitgraph.tracing import random as random
    from fitgraph.tracing.array import Array
    from fitgraph.tracing.batching import vmap
    from fitgraph.tracing.callbacks import custom_derivative, py_function
    from fitgraph.tracing.control import cond, while_loop
    from fitgraph.tracing.derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
    from fitgraph.tracing.function import cache_info, clear_cache, function
    from fitgraph.tracing.graphs import Graph
    from fitgraph.tracing.modes import mode, reset_mode, set_mode
    from fitgraph.tracing.printing import print as print

__all__ = [
    "NLL",
    "Array",
    "AsymmetricGaussianConstraint",
    "BinnedNLL",
    "Chi2",
    "FitgraphError",
    "FitgraphWarning",
    "GammaConstraint",
    "GaussianConstraint",
    "Graph",
    "InputError",
    "LeastSquares",
    "LogNormalConstraint",
    "Loss",
    "Observable",
    "Parameter",
    "PoissonConstraint",
    "RatioNLL",
    "Result",
    "Session",
    "System",
    "TemplateNLL",
    "TraceError",
    "Value",
    "Variable",
    "Workspace",
    "__version__",
    "asimov",
    "blind",
    "cache_info",
    "clear_cache",
    "cond",
    "constant",
    "custom_derivative",
    "draw",
    "exclusion",
    "feldman_cousins",
    "fit",
    "fit_fractions",
    "from_onnx",
    "function",
    "goodness_of_fit",
    "grad",
    "gradients",
    "grouped_impacts",
    "hessian",
    "histfactory",
    "hypotest",
    "implicit",
    "jacobian",
    "jvp",
    "load",
    "load_patchset",
    "merge",
    "mode",
    "outputs",
    "pdf",
    "placeholder",
    "posterior",
    "pulls",
    "py_function",
    "rank",
    "read_events",
    "rename",
    "reset_mode",
    "roofit_class",
    "save",
    "scan",
    "scope",
    "set_mode",
    "significance",
    "sweights",
    "toys",
    "unblind",
    "upper_limit",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
    "write_tensorboard",
    "yields",
]

# Each part is imported when one of its names is first used.
_HOMES = {
    "display.diagrams.drawing": "draw",
    "display.diagrams.event_log": "write_tensorboard",
    "errors": "FitgraphError FitgraphWarning InputError TraceError",
    "formats.events.reading": "read_events",
    "formats.histfactory.exclusions": "exclusion",
    "formats.histfactory.patchsets": "load_patchset",
    "formats.loading": "load",
    "formats.hs3.classes": "roofit_class",
    "formats.merging": "merge",
    "formats.onnx.network": "from_onnx",
    "formats.saving": "save",
    "inference.hypothesis.feldman_cousins": "feldman_cousins",
    "inference.bayes.sampling": "posterior",
    "inference.fit.fitting": "fit",
    "inference.hypothesis.goodness": "goodness_of_fit",
    "inference.hypothesis.hypotest": "asimov hypotest significance",
    "inference.diagnostics.fit_fractions": "fit_fractions",
    "inference.diagnostics.impacts": "grouped_impacts pulls rank",
    "inference.hypothesis.limits": "upper_limit",
    "inference.diagnostics.yields": "yields",
    "inference.fit.result": "Result",
    "inference.diagnostics.scans": "scan",
    "inference.fit.summary": "unblind",
    "inference.diagnostics.sweights": "sweights",
    "inference.toys.run": "toys",
    "likelihood": "histfactory",
    "model": "pdf",
    "likelihood.binned": "BinnedNLL Chi2",
    "model.density.blinding": "blind",
    "likelihood.constraints": "GaussianConstraint PoissonConstraint",
    "likelihood.histfactory.workspace": "Workspace",
    "likelihood.least_squares": "LeastSquares",
    "likelihood.loss": "Loss",
    "likelihood.skewed_constraints": "AsymmetricGaussianConstraint GammaConstraint LogNormalConstraint",
    "likelihood.unbinned": "NLL",
    "likelihood.ratio": "RatioNLL",
    "likelihood.barlow_beeston": "TemplateNLL",
    "model.variables": "Observable Parameter Value",
    "session.nodes": "Variable constant gradients placeholder scope",
    "session.session": "Session",
    "system.models": "implicit outputs rename",
    "system.system": "System",
    "tracing": "random",
    "tracing.array": "Array",
    "tracing.batching": "vmap",
    "tracing.callbacks": "custom_derivative py_function",
    "tracing.control": "cond while_loop",
    "tracing.derivatives": "grad hessian jacobian jvp value_and_grad vjp",
    "tracing.function": "cache_info clear_cache function",
    "tracing.graphs": "Graph",
    "tracing.modes": "mode reset_mode set_mode",
    "tracing.printing": "print",
}

if not _typing.TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.attributes(__name__, _HOMES)
