"""The search for entangled feature maps of a few qubits, made of Pauli terms. Both methods use it."""
