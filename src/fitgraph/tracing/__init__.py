"""Records ordinary NumPy code as a graph, and runs the result as a function."""

# These fill the tables that `Array` dispatches through.
from fitgraph.tracing.numpy import array_functions, complex, linear_algebra, lookup, scipy_calls, ufuncs  # noqa: F401
