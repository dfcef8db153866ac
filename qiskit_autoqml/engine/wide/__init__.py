"""Circuits that entangle too many qubits for a state vector: light cones and matrix product states."""
