"""Differentiable integrals of shapes that have no closed form."""
