"""The wide family: one layer of RY gates on many qubits, with no entanglement."""
