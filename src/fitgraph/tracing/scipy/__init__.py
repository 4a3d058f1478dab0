"""Stand-ins for SciPy's distributions, solvers, splines and linear algebra. Each is imported when it is first met."""
