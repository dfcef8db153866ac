"""Plots of a search, a circuit and its results."""
