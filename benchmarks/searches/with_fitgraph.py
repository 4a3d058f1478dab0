"""Toy limits and posteriors in fitgraph, with its default settings."""

from time import perf_counter

import numpy as np

import fitgraph as fg
from benchmarks.timing import best_time

QUANTILES = [0.16, 0.5, 0.84]


def time_limit(path: str, toys: int) -> dict:
    start, workspace = perf_counter(), fg.load(path)
    limit = fg.upper_limit(workspace.nll(), workspace.poi, toys=toys, seed=1, quantiles=[])
    seconds = perf_counter() - start
    test = fg.hypotest(workspace.nll(), workspace.poi, limit.observed, toys=toys, seed=2)
    found = {"limit": limit.observed, "error": limit.error, "points": len(limit.points), "valid": limit.valid}
    return found | {"seconds": seconds, "q": test.q, "tails": [test.p_value, test.clb]}


def time_toy(path: str, toys: int, **options: float) -> dict:
    nll = fg.load(path, **options).nll()
    values = fg.fit(nll).values
    fg.toys(nll, 10, seed=1, values=values)
    seconds, study = best_time(lambda: fg.toys(nll, toys, seed=1, values=values), 3, 10)
    return {"seconds": seconds / toys, "parameters": len(nll.names), "failed": study.failed}


def time_posterior(path: str, draws: int, chains: int, saved: str) -> dict:
    nll = fg.load(path).nll()
    fg.posterior(nll, draws=draws, chains=chains, seed=0)
    start = perf_counter()
    found = fg.posterior(nll, draws=draws, chains=chains, seed=1)
    seconds = perf_counter() - start
    np.savez(saved, **{name: each.reshape(chains, -1) for name, each in found.draws.items()})
    return {"seconds": seconds, "divergences": found.divergences}


def judge(saved: str) -> dict:
    """Either tool's draws, by ArviZ: the effective number of each parameter, its quantiles, and their errors."""
    import arviz

    with np.load(saved) as draws:
        return {
            name: {
                "effective": float(arviz.ess(each)),
                "quantiles": np.quantile(each, QUANTILES).tolist(),
                "errors": [np.asarray(arviz.mcse(each, method="quantile", prob=p)).item() for p in QUANTILES],
            }
            for name, each in draws.items()
        }
