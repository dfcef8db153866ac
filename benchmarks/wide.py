"""Wide circuits: against NumPy and quimb, against the machine's limit, and Metcalf et al.'s kernel."""

import sys
from itertools import combinations

import numba
import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from timing import arguments, best_time, duration, header, ratio, row, run_process, timed

from qiskit_autoqml import ExactKernel
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.circuits.simplify import FIDELITY
from qiskit_autoqml.engine.paths import choose_paths
from qiskit_autoqml.engine.wide.mps import STATE_ERROR, Preparer
from qiskit_autoqml.engine.wide.overlaps import overlap_products
from qiskit_autoqml.engine.wide.products import LANES, read, write
from qiskit_autoqml.support.threads import row_blocks, single_threaded_blas

LAYERS = 2
rng = np.random.default_rng(7)


def metcalf_map(qubits, scale, distance=1, layers=LAYERS):
    """The feature map of arXiv:2411.09336, for features in [0, 2]."""
    x, circuit = ParameterVector("x", qubits), QuantumCircuit(qubits)
    circuit.h(range(qubits))
    for _ in range(layers):
        for i in range(qubits):
            circuit.rz(2 * scale * x[i], i)
        for i in range(qubits):
            for j in range(i + 1, min(qubits, i + distance + 1)):
                circuit.rxx(np.pi * scale**2 * (1 - x[i]) * (1 - x[j]), i, j)
    return circuit


def nearby_rows(count, qubits):
    """Rows around one point, so that strong couplings still leave entries large enough to compare."""
    return rng.uniform(0, 2, qubits) + rng.normal(size=(count, qubits)) / 20


def numpy_states(X, scale):
    """Each site's tensors, (rows, left, 2, right). RXX is cos I I - i sin X X, so a layer doubles a bond."""
    sites = [np.full((len(X), 1, 2, 1), 0.5**0.5, complex) for _ in X.T]
    for _ in range(LAYERS):
        for i, x in enumerate(X.T):
            sites[i] = sites[i] * np.exp(1j * scale * np.outer(x, [-1, 1]))[:, None, :, None]
        for i, half in enumerate(
            (np.pi / 2 * scale**2 * (1 - X[:, :-1]) * (1 - X[:, 1:])).T[..., None, None, None]
        ):
            sites[i] = np.concatenate(
                [np.cos(half) * sites[i], -1j * np.sin(half) * sites[i][:, :, ::-1]], axis=3
            )
            sites[i + 1] = np.concatenate([sites[i + 1], sites[i + 1][:, :, ::-1]], axis=1)
    return sites


def numpy_kernel(X, scale, block=50):
    """Two batched matrix products a site, on blocks of the lower triangle that stay in the cache."""
    sites, out = numpy_states(X, scale), np.zeros((len(X), len(X)))
    for rows in row_blocks(len(X), block):
        for columns in row_blocks(rows.stop, block):
            n, m = rows.stop - rows.start, columns.stop - columns.start
            environment = np.ones((m, n, 1), complex)
            for site in sites:
                left, right = site.shape[1], site.shape[3]
                half = environment @ site[columns].reshape(m, left, 2 * right)
                half = (
                    half.reshape(m, n, 2 * left, right).transpose(1, 2, 0, 3).reshape(n, 2 * left, m * right)
                )
                whole = site[rows].conj().reshape(n, 2 * left, right).mT @ half
                environment = whole.reshape(n * right, m, right).transpose(1, 0, 2)
            out[rows, columns] = np.abs(environment[:, :, 0].T) ** 2
    return np.tril(out) + np.tril(out, -1).T


def quimb_state(circuit, values):
    from quimb.tensor import CircuitMPS

    state = CircuitMPS(circuit.num_qubits, cutoff=1e-20)
    for step in (bound := circuit.assign_parameters(values)).data:
        state.apply_gate(step.name.upper(), *step.params, *(bound.find_bit(q).index for q in step.qubits))
    return state.psi


def quimb_seconds(circuit, X, expected, sample=8):
    """The time for all rows, scaled up from the states and the overlaps of the first few."""
    quimb_state(circuit, X[0]).overlap(quimb_state(circuit, X[1]))
    preparing, states = timed(lambda: [quimb_state(circuit, values) for values in X[:sample]])
    pairs = list(combinations(range(sample), 2))
    contracting, values = timed(lambda: [abs(states[i].overlap(states[j])) ** 2 for i, j in pairs])
    assert np.abs(values - expected[tuple(zip(*pairs, strict=True))]).max() < 1e-7
    return preparing / sample * len(X) + contracting / len(pairs) * len(X) * (len(X) - 1) / 2


def against_peers(qubits=100, rows=500, scale=0.5):
    circuit, X = metcalf_map(qubits, scale), nearby_rows(rows, qubits)
    expected = ExactKernel(feature_map=circuit).evaluate(X)
    ours = best_time(lambda: ExactKernel(feature_map=circuit, n_jobs=1).evaluate(X), 2)
    with single_threaded_blas():
        batched, values = timed(lambda: numpy_kernel(X, scale))
        quimb = quimb_seconds(circuit, X, expected)
    assert np.abs(values - expected).max() < 1e-8 < np.median(expected)
    header(f"{qubits} qubits, {rows} rows, bond dimension 4, one thread", "Time", "ExactKernel's lead")
    row("ExactKernel, built and evaluated", duration(ours), "")
    row("Batched NumPy", duration(batched), ratio(batched, ours))
    row("quimb, scaled up from 8 rows", duration(quimb), ratio(quimb, ours))
    for kind in ("overlap", "projected"):
        seconds = best_time(
            lambda kind=kind: ExactKernel(feature_map=circuit, kind=kind, n_jobs=1).evaluate(X)
        )
        row(f"ExactKernel, {kind}", duration(seconds), "")


def operations_of(circuit, X):
    """The floating-point operations in one overlap, at the bond dimensions of the first rows."""
    (part,) = choose_paths(lower(circuit), FIDELITY, len(X))
    columns = lower(circuit).columns(X[:16])
    chain = part.overlap_chain(columns, len(X) / 2, STATE_ERROR)
    bonds = Preparer(chain, columns, STATE_ERROR, 1).batch(columns).bonds.mean(axis=0)
    return 8 * overlap_products(chain, bonds)


@numba.njit
def multiply_and_add(values, count):
    """Nothing but fused multiply-adds on the widest registers, in enough chains to fill the pipelines."""
    a, b = read(values, 0)
    c0, c1, c2, c3, c4, c5, c6, c7, c8, c9 = a, a + 1, a + 2, a + 3, a + 4, b + 5, b + 6, b + 7, b + 8, b + 9
    for _ in range(count):
        c0, c1, c2, c3, c4 = c0 * a + b, c1 * a + b, c2 * a + b, c3 * a + b, c4 * a + b
        c5, c6, c7, c8, c9 = c5 * a + b, c6 * a + b, c7 * a + b, c8 * a + b, c9 * a + b
    write(values, 1, c0 + c1 + c2 + c3 + c4, c5 + c6 + c7 + c8 + c9)


def against_the_limit():
    """Rates of whole calls, in which only the overlaps' arithmetic counts as work."""
    values, count, square = np.full(4 * LANES, 0.5), 10**7, rng.normal(size=(1500, 1500))
    multiply_and_add(values, 1)
    limit = 20 * LANES * count / best_time(lambda: multiply_and_add(values, count))
    with single_threaded_blas():
        blas = 2 * 1500**3 / best_time(lambda: square @ square)
    header("100 qubits, one thread", "Rows", "GFLOP/s", "Share of the limit")
    row("Multiply-adds in registers (the limit)", "", f"{limit / 1e9:.0f}", "100%")
    row("BLAS on a large product", "", f"{blas / 1e9:.0f}", f"{blas / limit:.0%}")
    for layers, distance, rows in ((2, 1, 1500), (3, 1, 700), (2, 2, 500), (5, 1, 150)):
        circuit, X = metcalf_map(100, 1.0, distance, layers), rng.uniform(0, 2, (rows, 100))
        kernel, operations = ExactKernel(feature_map=circuit, n_jobs=1), operations_of(circuit, X)
        rate = operations * rows * (rows - 1) / 2 / best_time(lambda k=kernel, X=X: k.evaluate(X), 1.5)
        row(f"{layers} layers, distance {distance}", rows, f"{rate / 1e9:.0f}", f"{rate / limit:.0%}")


def metcalf():
    """Each run is a process of its own, so its time and memory include the imports."""
    header("165 qubits, all cores", "Rows", "Time", "Peak memory", "Scaled up to 6,400 rows")
    for distance, rows in ((1, 6400), (2, 6400), (4, 400)):
        seconds, memory, output = run_process(sys.executable, __file__, "run", distance, rows)
        whole = f"{float(output) / 60:.0f} min" if output else ""
        ran = f"{rows} and {2 * rows}" if output else rows
        row(f"Distance {distance}", ran, duration(seconds), f"{memory:.0f} MiB", whole)


def run_metcalf(distance, rows):
    kernel, X = ExactKernel(feature_map=metcalf_map(165, 0.1, distance)), rng.uniform(0, 2, (2 * rows, 165))
    kernel.evaluate(X[:2])
    seconds = timed(lambda: kernel.evaluate(X[:rows]))[0]
    if rows < 6400:
        # States take a time in proportion to the rows, and overlaps to their square.
        overlaps = (timed(lambda: kernel.evaluate(X))[0] - 2 * seconds) / 2
        print((seconds - overlaps) * 6400 / rows + overlaps * (6400 / rows) ** 2)


if __name__ == "__main__":
    if sys.argv[1:2] == ["run"]:
        sys.exit(run_metcalf(*map(int, sys.argv[2:])))
    parts = {"peers": against_peers, "limit": against_the_limit, "metcalf": metcalf}
    for name in arguments(__doc__, parts).only:
        parts[name]()
