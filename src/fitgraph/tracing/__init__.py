"""Records ordinary NumPy code as a graph, and runs the result as a function."""

# These fill the tables that `Array` dispatches through.
from fitgraph.tracing.numpy import (  # noqa: F401
    array_functions,
    complex,
    complex_algebra,
    linear_algebra,
    lookup,
    rearranging,
    scipy_calls,
    spectra,
    ufuncs,
)
