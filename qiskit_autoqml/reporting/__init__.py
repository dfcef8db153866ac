"""Held-out evaluation, plots and the HTML report."""
