"""A density as a graph: its shapes, norms, checks and samples."""
