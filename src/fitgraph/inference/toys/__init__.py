"""Pseudo-experiments."""
