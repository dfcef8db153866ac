"""Circuits of Pauli rotations that end in a measurement, with exact gradients."""
