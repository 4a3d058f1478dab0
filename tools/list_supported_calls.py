"""Print docs/supported-calls.md from the tables that tracing dispatches through.

python tools/list_supported_calls.py > docs/supported-calls.md
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from fitgraph.tracing.array import ARRAY_FUNCTIONS, UFUNCS
from fitgraph.tracing.numpy.complex import COMPLEX_UFUNCS, LINEAR_FUNCTIONS, OTHER_FUNCTIONS, WHOLE_FUNCTIONS
from fitgraph.tracing.numpy.scipy_calls import THROUGH_SCIPY
from fitgraph.tracing.python.replacements import ALWAYS, WHEN_TRACED
from fitgraph.tracing.scipy.dispatch import PACKAGES
from fitgraph.tracing.scipy.distributions import CONTINUOUS, DISCRETE

PAGE = """\
# Supported calls

These compile, with derivatives, in [custom code](functions.md). Most take their common arguments only.
`tools/list_supported_calls.py` writes this page from the code.

{everywhere}

`np.bincount` of traced indices needs `minlength`, and an index beyond it is an error.

## Where the source can be read

These are replaced when the calling function is rewritten.

{rewritten}

## Distributions

These of `scipy.stats`, frozen or not, have `pdf` or `pmf`, `cdf`, `sf`, and the logarithms of those: {distributions}.
`vonmises` and `multivariate_normal` have only the density. These also have `ppf`: {with_quantiles}.

SciPy's splines of one variable and `np.poly1d` can be called on traced values, and `np.r_` and `np.c_` take them.

## Computed by SciPy

Compiled code calls SciPy for these. Derivatives are exact in the last argument, and numerical in an order or a shape.

{through_scipy}

## On complex numbers

{on_complex}"""


def of_ufunc(name: str) -> str:
    return f"{'numpy' if isinstance(getattr(np, name, None), np.ufunc) else 'scipy.special'}.{name}"


def table(paths: Iterable[str]) -> str:
    modules = defaultdict(list)
    for module, _, name in sorted({path.rpartition(".") for path in paths}):
        modules[module].append(f"`{name}`")
    rows = (f"| `{module}` | {', '.join(names)} |" for module, names in modules.items())
    return "\n".join(["| Module | Functions |", "|---|---|", *rows])


def page() -> str:
    def paths(ufuncs: Iterable[str], functions: Iterable = ()) -> list[str]:
        return [*map(of_ufunc, ufuncs), *(f"{each.__module__}.{each.__name__}" for each in functions)]

    return PAGE.format(
        everywhere=table(paths(UFUNCS.keys() - THROUGH_SCIPY.keys(), ARRAY_FUNCTIONS)),
        rewritten=table(
            [*ALWAYS, *WHEN_TRACED, *(f"scipy.{k}.{n}" for k, (_, own) in PACKAGES.items() for n in own.split())]
        ),
        distributions=", ".join(f"`{name}`" for name in sorted(CONTINUOUS | DISCRETE)),
        with_quantiles=", ".join(f"`{name}`" for name, each in CONTINUOUS.items() if each.ppf),
        through_scipy=table(paths(THROUGH_SCIPY)),
        on_complex=table(paths(COMPLEX_UFUNCS, LINEAR_FUNCTIONS | OTHER_FUNCTIONS | WHOLE_FUNCTIONS.keys())),
    )


if __name__ == "__main__":
    print(page())
