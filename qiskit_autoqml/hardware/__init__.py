"""Running circuits on a Qiskit backend: transpiling, tiling, jobs and cost."""
