"""ExactKernel on a CUDA GPU against the same machine's CPU engine."""

import sys

import numpy as np
import torch
from qiskit.circuit.library import efficient_su2
from timing import best_time, duration, header, ratio, row

from qiskit_autoqml import ExactKernel


def main(device, sizes):
    header("Entangled qubits", "Rows", "CPU engine", "torch", "torch's lead", "Largest difference")
    for qubits, rows in sizes:
        circuit = efficient_su2(qubits, reps=3)
        X = np.random.default_rng(0).normal(size=(rows, circuit.num_parameters)) / qubits
        kernels = [ExactKernel(feature_map=circuit, device=where) for where in ("cpu", device)]
        difference = np.abs(kernels[0].evaluate(X) - kernels[1].evaluate(X)).max()
        cpu, gpu = (best_time(lambda kernel=kernel, X=X: kernel.evaluate(X)) for kernel in kernels)
        row(qubits, rows, duration(cpu), duration(gpu), ratio(cpu, gpu), f"{difference:.0e}")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA GPU.")
    main("cuda", [(qubits, rows) for qubits in (6, 10, 14, 18) for rows in (250, 2000)])
