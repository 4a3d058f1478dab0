"""Iterations as loops of the graph, whose derivatives are those of the answer and not of the steps."""
