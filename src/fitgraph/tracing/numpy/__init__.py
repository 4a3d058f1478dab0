"""The NumPy and SciPy calls that can be traced."""
