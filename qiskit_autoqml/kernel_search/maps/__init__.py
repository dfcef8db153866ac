"""Feature maps that exist before the search: Qiskit's library maps and the user's own."""
