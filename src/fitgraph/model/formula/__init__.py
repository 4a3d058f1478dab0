"""Formulas written as text, as RooFit and Combine take them."""
