"""One fit, its errors and its result."""
