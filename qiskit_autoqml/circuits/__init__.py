"""Circuits as plain arrays: genomes, simplification and conversion to and from Qiskit."""
