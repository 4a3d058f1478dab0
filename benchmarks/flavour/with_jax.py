"""The φs fit with iminuit and JAX's gradient, with errors corrected for the weights by the sandwich formula."""

import jax
import numpy as np
from iminuit import Minuit

from benchmarks.flavour import jax_phi_s
from benchmarks.flavour.problem import Problem
from benchmarks.timing import Job, cold_and_warm
from benchmarks.unbinned.workloads import answer

jax.config.update("jax_enable_x64", True)


def time_fit(workload: str, sample: str, exact_errors: bool) -> dict:
    problem = Problem.read(sample)
    names, settings = list(problem.parameters), problem.parameters.values()
    centres, widths = np.transpose([problem.constraints.get(name, (0, np.inf)) for name in names])

    def log_densities(values, groups, nodes):
        return jax_phi_s.log_densities(dict(zip(names, values, strict=True)), groups, nodes)

    def nll(values, groups, nodes):
        logarithms = log_densities(values, groups, nodes)
        total = sum(group["weight"] @ each for group, each in zip(groups, logarithms, strict=True))
        return (((values - centres) / widths) ** 2).sum() / 2 - total

    def gradient_variance(values, groups, nodes):
        scores = jax.jacfwd(log_densities)(values, groups, nodes)
        weighted = [group["weight"][:, None] * each for group, each in zip(groups, scores, strict=True)]
        return sum(each.T @ each for each in weighted) + np.diag(widths**-2)

    def build() -> Job:
        given = jax_phi_s.prepare(problem)
        value, gradient, hessian, variance = map(jax.jit, (nll, jax.grad(nll), jax.hessian(nll), gradient_variance))

        def fit() -> dict:
            starts = np.array([each.start for each in settings])
            minuit = Minuit(lambda p: float(value(p, *given)), starts, grad=lambda p: np.asarray(gradient(p, *given)))
            minuit.errordef = Minuit.LIKELIHOOD
            minuit.limits = [(each.lower, each.upper) for each in settings]
            # Strategy 0 leaves out Minuit's numerical Hessian, which JAX's can replace.
            minuit.strategy = 0 if exact_errors else 1
            best = np.array(minuit.migrad().values)
            inverse = np.linalg.inv(hessian(best, *given)) if exact_errors else np.array(minuit.hesse().covariance)
            errors = np.sqrt((inverse @ np.asarray(variance(best, *given)) @ inverse).diagonal())
            return answer(minuit.valid, zip(names, best, errors, strict=True))

        return fit

    return cold_and_warm(build)
