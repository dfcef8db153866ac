"""ExactKernel against the fastest other simulator, and against the machine's floating-point limit."""

import numpy as np
import peers
from qiskit import transpile
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from qiskit_machine_learning.kernels import FidelityStatevectorKernel, TrainableFidelityStatevectorKernel
from qiskit_machine_learning.kernels.algorithms import QuantumKernelTrainer
from qiskit_machine_learning.optimizers import SPSA
from qiskit_machine_learning.utils import algorithm_globals
from sklearn.datasets import load_digits
from timing import arguments, best_time, duration, header, ratio, row, timed

from qiskit_autoqml import AutoQSVC, ExactKernel, decode_genome
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.circuits.simplify import FIDELITY
from qiskit_autoqml.engine import gram
from qiskit_autoqml.engine.plan import plan_circuit
from qiskit_autoqml.support.threads import single_threaded_blas

rng = np.random.default_rng(7)


def compare(label, circuits, rows):
    """One table row: total times over ``circuits``, after checking that all agree to 1e-10."""
    totals = dict.fromkeys(["ours", "Qulacs", "PennyLane"], 0.0)
    for circuit in circuits:
        X = rng.normal(size=(rows, circuit.num_parameters)) / circuit.num_qubits
        kernel, gates = ExactKernel(feature_map=circuit), peers.rotations(circuit, X)
        calls = {"ours": lambda kernel=kernel, X=X: kernel.evaluate(X)}
        calls["Qulacs"] = peers.qulacs_kernel(gates, circuit.num_qubits, rows)
        if circuit.num_qubits <= 10:
            calls["PennyLane"] = peers.pennylane_kernel(gates, circuit.num_qubits, rows)
        expected = calls["ours"]()
        for name, call in calls.items():
            seconds, values = timed(call)
            assert np.abs(values - expected).max() < 1e-10, name
            totals[name] += min(seconds, best_time(call, 0.3)) if seconds < 1 else seconds
    ours, *others = (total / len(circuits) for total in totals.values())
    cells = [duration(seconds) if seconds else "" for seconds in others]
    row(label, rows, duration(ours), *cells, ratio(min(filter(None, others)), ours))


def against_peers():
    digits = load_digits()
    images, labels = digits.images[:253], digits.target[:253] > 4
    evolved = [
        AutoQSVC.paper(generations=500, random_state=s).fit(images, labels).feature_map_ for s in range(4)
    ]
    unevolved = [decode_genome(rng.integers(0, 2, 462)) for _ in range(4)]
    header("Circuit", "Rows", "ExactKernel", "Qulacs", "PennyLane", "Lead over the faster")
    compare("Evolved, 6 qubits", evolved, 253)
    compare("Evolved, 6 qubits", evolved[:2], 2500)
    compare("Random genomes, 6 qubits", unevolved, 253)
    for qubits, rows in ((4, 253), (8, 253), (10, 1000), (12, 200), (14, 100), (16, 32), (18, 16)):
        compare(f"ZZ map, {qubits} qubits", [zz_feature_map(qubits)], rows)
        compare(f"Efficient SU(2), {qubits} qubits", [efficient_su2(qubits, reps=3)], rows)

    circuit = evolved[0]
    X = rng.normal(size=(253, circuit.num_parameters))
    stock = timed(lambda: FidelityStatevectorKernel(feature_map=circuit).evaluate(X))[0]
    header("Kind, built and evaluated on 253 rows", "ExactKernel", "Lead over FidelityStatevectorKernel")
    for kind in ("fidelity", "overlap", "projected"):
        seconds = best_time(lambda kind=kind: ExactKernel(feature_map=circuit, kind=kind).evaluate(X))
        row(kind, duration(seconds), ratio(stock, seconds))


def against_squlearn():
    """Both kernels beside sQUlearn's, on Qulacs. Its PennyLane path is level or far slower."""
    header("Circuit", "Kernel", "Rows", "ExactKernel", "sQUlearn", "Lead")
    for qubits, rows in ((4, 253), (10, 100)):
        circuit = transpile(zz_feature_map(qubits), basis_gates=["h", "rz", "cx"], optimization_level=0)
        X = rng.normal(size=(rows, qubits)) / qubits
        for kind in ("fidelity", "projected"):
            kernel, peer = (
                ExactKernel(feature_map=circuit, kind=kind),
                peers.squlearn_kernel(circuit, kind, X),
            )
            assert np.abs(peer() - kernel.evaluate(X)).max() < 1e-10
            ours, theirs = best_time(lambda kernel=kernel, X=X: kernel.evaluate(X)), best_time(peer)
            row(f"ZZ map, {qubits} qubits", kind, rows, duration(ours), duration(theirs), ratio(theirs, ours))


def trainer():
    """The stock trainer with each kernel, from one seed: a trained RY on each qubit, then a ZZ map."""
    header(
        "QuantumKernelTrainer, 200 rows, 10 SPSA steps",
        "ExactKernel",
        "Stock kernel",
        "Lead",
        "Parameters differ by",
    )
    for qubits in (2, 6):
        weights, X = real_amplitudes(qubits, reps=0), rng.uniform(0, 2, (200, qubits))
        settings = {
            "feature_map": weights.compose(zz_feature_map(qubits)),
            "training_parameters": weights.parameters,
        }

        def train(kind, settings=settings, X=X):
            algorithm_globals.random_seed = 0
            optimizer = SPSA(maxiter=10, learning_rate=0.01, perturbation=0.05)
            fitted = QuantumKernelTrainer(kind(**settings), optimizer=optimizer).fit(X, X[:, 0] > X[:, 1])
            return fitted.optimal_point

        stock, expected = timed(lambda train=train: train(TrainableFidelityStatevectorKernel))
        difference, ours = (
            np.abs(train(ExactKernel) - expected).max(),
            best_time(lambda train=train: train(ExactKernel)),
        )
        row(f"{qubits} qubits", duration(ours), duration(stock), ratio(stock, ours), f"{difference:.0e}")


def against_the_limit():
    """Floating-point rates on one thread. The limit is the best that BLAS reaches on a large product."""
    square = rng.normal(size=(1500, 1500))
    with single_threaded_blas():
        limit = 2 * 1500**3 / best_time(lambda: square @ square, 1.5)
    header("One thread", "GFLOP/s", "Share of the limit")
    row("BLAS matrix product (the limit)", f"{limit / 1e9:.1f}", "100%")
    for qubits in (6, 12):
        circuit, rows = efficient_su2(qubits, reps=8), 2 ** (16 - qubits) + 64
        plan = plan_circuit(lower(circuit), FIDELITY)
        X = rng.normal(size=(rows, circuit.num_parameters))
        # After the first layer, each fused pair of rotations costs 14 operations for each amplitude.
        rate = (
            14 * 8 * qubits * 2**qubits * rows / best_time(lambda plan=plan, X=X: gram.embed_rows(plan, X, 1))
        )
        row(f"States, {qubits} qubits", f"{rate / 1e9:.1f}", f"{rate / limit:.0%}")
        states, out = gram.embed_rows(plan, rng.normal(size=(512, X.shape[1])), 1), np.empty((512, 512))
        seconds = best_time(
            lambda plan=plan, s=states, out=out: gram.fill_block(plan, 1.0, s, s, False, out, 1)
        )
        rate = 8 * 2**qubits * out.size / seconds
        row(f"Gram matrix, {qubits} qubits", f"{rate / 1e9:.1f}", f"{rate / limit:.0%}")


if __name__ == "__main__":
    parts = {
        "peers": against_peers,
        "squlearn": against_squlearn,
        "trainer": trainer,
        "limit": against_the_limit,
    }
    for name in arguments(__doc__, parts).only:
        parts[name]()
