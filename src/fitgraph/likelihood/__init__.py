"""Losses: the terms of a likelihood, and their sums."""
