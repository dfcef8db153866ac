"""The ``qiskit-autoqml`` command."""
