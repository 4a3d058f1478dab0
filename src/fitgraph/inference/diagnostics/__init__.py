"""Scans, impacts, yields, sWeights and checks of a fit."""
