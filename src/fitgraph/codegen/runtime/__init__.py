"""Caches compiled kernels, and runs them."""
