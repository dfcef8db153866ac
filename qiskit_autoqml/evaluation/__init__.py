"""Held-out scores, baselines and diagnostics."""
