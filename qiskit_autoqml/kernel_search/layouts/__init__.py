"""Circuits that lay features out on many qubits, whose kernels are near Gaussian."""
