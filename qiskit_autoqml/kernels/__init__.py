"""Qiskit Machine Learning kernels over the engine or a backend."""
