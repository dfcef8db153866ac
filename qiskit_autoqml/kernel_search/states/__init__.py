"""The kernel search for rows that are quantum states: the fidelity kernel, or a basis to project in."""
