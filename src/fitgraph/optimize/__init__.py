"""Minimisers with bounds, and the checks of what they find."""
