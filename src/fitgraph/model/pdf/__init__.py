"""Probability densities. Arguments mean what they do in RooFit."""

import typing as _typing

from fitgraph._lazy import attributes as _attributes

if _typing.TYPE_CHECKING:
    from fitgraph.model.pdf.argus import Argus
    from fitgraph.model.pdf.backgrounds import Exponential, Uniform
    from fitgraph.model.pdf.base import Pdf
    from fitgraph.model.pdf.bukin import Bukin
    from fitgraph.model.pdf.composite import Sum
    from fitgraph.model.pdf.convolution import Convolution
    from fitgraph.model.pdf.custom import Custom
    from fitgraph.model.pdf.decay import Decay
    from fitgraph.model.pdf.dstar import DstarBackground
    from fitgraph.model.pdf.envelope import Envelope
    from fitgraph.model.pdf.formula import Formula
    from fitgraph.model.pdf.histogram import Histogram
    from fitgraph.model.pdf.hypatia import Hypatia
    from fitgraph.model.pdf.kernel_density import KernelDensity
    from fitgraph.model.pdf.landau import Landau
    from fitgraph.model.pdf.morphing import Morphing
    from fitgraph.model.pdf.multivariate import MultivariateNormal
    from fitgraph.model.pdf.peaks import CrystalBall, DoubleCrystalBall, Gaussian, Voigtian
    from fitgraph.model.pdf.polynomials import Bernstein, Chebyshev, Legendre, Polynomial
    from fitgraph.model.pdf.products import Product
    from fitgraph.model.pdf.projection import Projection
    from fitgraph.model.pdf.resonances import BreitWigner, RelativisticBreitWigner
    from fitgraph.model.pdf.simultaneous import Simultaneous
    from fitgraph.model.pdf.skewed import BifurcatedGaussian, JohnsonSU, LogNormal, Novosibirsk
    from fitgraph.model.pdf.statistical import Gamma, Poisson, StudentT
    from fitgraph.model.pdf.tabulated import Spline

__all__ = [
    "Argus",
    "Bernstein",
    "BifurcatedGaussian",
    "BreitWigner",
    "Bukin",
    "Chebyshev",
    "Convolution",
    "CrystalBall",
    "Custom",
    "Decay",
    "DoubleCrystalBall",
    "DstarBackground",
    "Envelope",
    "Exponential",
    "Formula",
    "Gamma",
    "Gaussian",
    "Histogram",
    "Hypatia",
    "JohnsonSU",
    "KernelDensity",
    "Landau",
    "Legendre",
    "LogNormal",
    "Morphing",
    "MultivariateNormal",
    "Novosibirsk",
    "Pdf",
    "Poisson",
    "Polynomial",
    "Product",
    "Projection",
    "RelativisticBreitWigner",
    "Simultaneous",
    "Spline",
    "StudentT",
    "Sum",
    "Uniform",
    "Voigtian",
]

_HOMES = {
    "argus": "Argus",
    "backgrounds": "Exponential Uniform",
    "base": "Pdf",
    "bukin": "Bukin",
    "composite": "Sum",
    "convolution": "Convolution",
    "custom": "Custom",
    "decay": "Decay",
    "dstar": "DstarBackground",
    "envelope": "Envelope",
    "formula": "Formula",
    "histogram": "Histogram",
    "hypatia": "Hypatia",
    "kernel_density": "KernelDensity",
    "landau": "Landau",
    "morphing": "Morphing",
    "multivariate": "MultivariateNormal",
    "peaks": "CrystalBall DoubleCrystalBall Gaussian Voigtian",
    "polynomials": "Bernstein Chebyshev Legendre Polynomial",
    "products": "Product",
    "projection": "Projection",
    "resonances": "BreitWigner RelativisticBreitWigner",
    "simultaneous": "Simultaneous",
    "skewed": "BifurcatedGaussian JohnsonSU LogNormal Novosibirsk",
    "statistical": "Gamma Poisson StudentT",
    "tabulated": "Spline",
}

if not _typing.TYPE_CHECKING:
    __getattr__, __dir__ = _attributes(__name__, _HOMES)
