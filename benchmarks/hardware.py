"""BackendKernel beside the stock FidelityQuantumKernel: device time, error, speed, bills and width."""

import logging
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit, generate_preset_pass_manager
from qiskit.circuit import ParameterVector
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeGuadalupeV2
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute
from scipy.ndimage import zoom
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC
from timing import arguments, duration, header, ratio, row, timed

from qiskit_autoqml import EQC, AutoQSVC, AutoQSVR, BackendKernel, BudgetError, ExactKernel, JobError
from qiskit_autoqml.hardware.budget import Estimate
from qiskit_autoqml.hardware.plan import MAX_EXECUTIONS

SHOTS = 1024


def feature_map(entangled):
    circuit, x = QuantumCircuit(6), ParameterVector("x", 6)
    for qubit in range(6):
        circuit.ry(x[qubit], qubit)
    for qubit in range(5 * entangled):
        circuit.cx(qubit, qubit + 1)
    for qubit in range(6):
        circuit.rx(x[(qubit + 1) % 6], qubit)
    return circuit


MAPS = {"product": feature_map(False), "entangled": feature_map(True)}


def rows(count):
    return np.random.default_rng(0).uniform(0, 1, (count, 6))


def rms_error(matrix, circuit, X):
    errors = matrix - ExactKernel(feature_map=circuit).evaluate(X)
    return float(np.sqrt(np.mean(errors[np.triu_indices(len(X), 1)] ** 2)))


def stock_kernel(circuit, sampler, pass_manager=None):
    # The stock projection onto positive semidefinite matrices can add error, so it is left off.
    fidelity = ComputeUncompute(sampler, pass_manager=pass_manager)
    return FidelityQuantumKernel(feature_map=circuit, fidelity=fidelity, enforce_psd=False)


def executions():
    """The stock kernel is given a noiseless device, on which its entries are binomial; ours is noisy."""
    backend, X = FakeFez(), rows(190)
    header("190 rows on FakeFez", "Executions", "Device time", "RMS error", "Fewer executions at equal error")
    for name, circuit in MAPS.items():
        exact = ExactKernel(feature_map=circuit).evaluate(X)[np.triu_indices(len(X), 1)]
        stock_error = np.sqrt(np.mean(exact * (1 - exact)) / SHOTS)
        jobs = -(-len(exact) * SHOTS // MAX_EXECUTIONS)
        # Its circuits are taken to last no time at all.
        stock = Estimate(len(exact) * SHOTS, jobs, 2 * jobs + len(exact) * SHOTS * backend.default_rep_delay)
        row(
            f"{name}, stock", f"{stock.executions:,}", f"{stock.qpu_seconds:,.0f} s", f"{stock_error:.4f}", ""
        )
        kernel = BackendKernel(feature_map=circuit, backend=backend, seed=0)
        error, cost = rms_error(kernel.evaluate(X), circuit, X), kernel.budget.spent
        saving = ratio(stock.executions * (stock_error / error) ** 2, cost.executions)
        row(f"{name}, ours", f"{cost.executions:,}", f"{cost.qpu_seconds:,.0f} s", f"{error:.4f}", saving)


def noise():
    """Both kernels run on Aer with its noise model of the whole device."""
    X = rows(10)
    header("10 rows, 1,024 shots", "Stock RMS error", "Ours", "Ratio", "Ours by pairs")
    for device in (FakeGuadalupeV2(), FakeFez()):
        simulator = AerSimulator.from_backend(device)
        pass_manager = generate_preset_pass_manager(2, device, seed_transpiler=0)
        for name, circuit in MAPS.items():
            stock = stock_kernel(circuit, SamplerV2.from_backend(simulator, seed=0), pass_manager)
            theirs = rms_error(stock.evaluate(X), circuit, X)
            ours, pairs = (
                rms_error(BackendKernel(feature_map=circuit, seed=0, **options).evaluate(X), circuit, X)
                for options in ({"backend": device}, {"backend": device, "method": "pairs"})
            )
            row(
                f"{name} on {device.name}",
                f"{theirs:.4f}",
                f"{ours:.4f}",
                f"{ours / theirs:.2f}",
                f"{pairs:.4f}",
            )


def aer():
    """The stock kernel runs 25 rows and its time is scaled by the entries, which favours it."""
    X, scale = rows(100), (100 * 99) / (25 * 24)
    header("100 rows on Aer", "Stock, scaled from 25 rows", "Ours", "Faster", "Stock RMS error", "Ours")
    for name, circuit in MAPS.items():
        # Compile outside the timing.
        BackendKernel(feature_map=circuit).estimate(X[:2])
        slow, theirs = timed(lambda c=circuit: stock_kernel(c, SamplerV2(seed=0)).evaluate(X[:25]))
        fast, ours = timed(lambda c=circuit: BackendKernel(feature_map=c, backend=AerSimulator()).evaluate(X))
        errors = (f"{rms_error(matrix, circuit, X[: len(matrix)]):.4f}" for matrix in (theirs, ours))
        row(name, duration(slow * scale), duration(fast), ratio(slow * scale, fast), *errors)


def accuracy():
    backend = FakeFez()
    header("Held-out accuracy, 2 splits x 3 seeds", "Ideal", "FakeFez", "FakeFez, refitted")
    for load in (load_iris, load_breast_cancer):
        features, labels = load(return_X_y=True)
        for estimator in (AutoQSVC, EQC):
            scores = []
            for split in range(2):
                X, X_test, y, y_test = train_test_split(
                    features, labels, test_size=0.3, stratify=labels, random_state=split
                )
                model = estimator(random_state=split, verbose=False).fit(X, y)
                ways = [{}] if estimator is EQC else [{}, {"refit": True}]
                for seed in range(3):
                    copies = [model, *(model.on_backend(backend, seed=seed, **way) for way in ways)]
                    scores.append([one.score(X_test, y_test) for one in copies])
            row(f"{estimator.__name__}, {load.__name__[5:]}", *[*np.mean(scores, axis=0), ""][:3])


@contextmanager
def ibm_devices():
    """IBM's own client against the tests' stand-in for its service, which bills by IBM's formula."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from ibm_service import DEVICES, IBMMock

    logging.getLogger("qiskit_ibm_runtime").setLevel(logging.ERROR)
    with IBMMock().installed() as ibm:
        yield ibm, {f"{family} (ibm_{name})": ibm.backend(name) for family, name in DEVICES.items()}


def reset(ibm):
    ibm.jobs, ibm.fates, ibm.slowdown, ibm.hook = {}, [], 1, lambda *request: None


def bill():
    troubles = {
        "none": lambda ibm: None,
        "a lost reply": lambda ibm: ibm.fail("after", "POST", "/jobs", TimeoutError(), skip=1),
        "a failed job": lambda ibm: ibm.fates.extend(["Completed", "Failed"]),
        "every job fails": lambda ibm: ibm.fates.extend(["Failed"] * 99),
        "five times slower": lambda ibm: setattr(ibm, "slowdown", 5),
    }
    tight = "five times slower, on the estimate"
    header("40 rows: bill / estimate, on a budget of twice that", "Estimate", *troubles, tight)
    options = {"feature_map": MAPS["entangled"], "journal": False, "max_executions_per_job": 16 * SHOTS}
    cases = [*((trouble, 2) for trouble in troubles.values()), (troubles["five times slower"], 1)]
    with ibm_devices() as (ibm, devices):
        for name, backend in devices.items():
            shares = []
            for trouble, room in cases:
                reset(ibm)
                kernel = BackendKernel(backend=backend, **options)
                quote = kernel.estimate(rows(40)).qpu_seconds
                kernel.budget.seconds = room * quote
                trouble(ibm)
                for _ in range(4):
                    with suppress(JobError, BudgetError):
                        kernel.evaluate(rows(40))
                shares.append(f"{ibm.bill / quote:.2f}")
            row(name, f"{quote:.0f} s", *shares)


def searches():
    """A fit on 30 rows of wine and predictions for 30 more, on a budget of the quote, in up to two tries."""
    X, y = load_wine(return_X_y=True)
    X, X_test, y, _ = train_test_split(X, y, train_size=30, test_size=30, stratify=y, random_state=0)
    small, paper = {"population": 6, "children": 4}, {"num_qubits": 4, "num_layers": 4}
    cases = {
        "Default length": (AutoQSVC, {}, None),
        "generations=4": (AutoQSVC, {"generations": 4}, None),
        "patience=2": (AutoQSVC, {"patience": 2}, None),
        "AutoQSVR, generations=4": (AutoQSVR, {"generations": 4}, None),
        "paper(), generations=4": (AutoQSVC.paper, {"generations": 4, **paper}, None),
        "generations=4, a lost reply": (
            *(AutoQSVC, {"generations": 4}),
            lambda ibm: ibm.fail("after", "POST", "/jobs", TimeoutError(), skip=8),
        ),
        "generations=4, a failed job": (
            *(AutoQSVC, {"generations": 4}),
            lambda ibm: ibm.fates.extend(["Completed"] * 8 + ["Failed"]),
        ),
        "generations=4, 1.5 times slower": (
            *(AutoQSVC, {"generations": 4}),
            lambda ibm: setattr(ibm, "slowdown", 1.5),
        ),
    }
    with ibm_devices() as (ibm, devices):
        header("Bill / quote (quote)", *devices)
        for label, (make, settings, trouble) in cases.items():
            cells = []
            for backend in devices.values():
                reset(ibm)
                with tempfile.TemporaryDirectory() as journal:
                    options = {"backend_options": {"journal": journal}, "random_state": 0, "verbose": False}
                    model = make(backend=backend, shots=256, **small, **settings, **options)
                    quote = model.estimate_fit(X, y).qpu_seconds
                    model.set_params(budget=quote)
                    if trouble:
                        trouble(ibm)
                    outcome = ", no predictions"
                    for _ in range(2):
                        with suppress(JobError, BudgetError):
                            model.fit(X, y).predict(X_test)
                            outcome = ""
                            break
                cells.append(f"{ibm.bill / quote:.2f} ({quote:.0f} s{outcome})")
            row(label, *cells)


def chain_map(width, scale):
    """Two layers of rotations and nearest-neighbour RZZ gates, which join all qubits."""
    circuit, x = QuantumCircuit(width), ParameterVector("x", width)
    circuit.h(range(width))
    for _ in range(2):
        for qubit in range(width):
            circuit.rz(scale * x[qubit], qubit)
        for qubit in [*range(0, width - 1, 2), *range(1, width - 1, 2)]:
            circuit.rzz(scale * x[qubit] * x[qubit + 1], qubit, qubit + 1)
        circuit.rx(np.pi / 4, range(width))
    return circuit


def wide():
    """Digits at 10 x 10 pixels on a chain of 100 qubits, with scale, gamma and C chosen on the engine."""
    digits, width, train = load_digits(), 100, 200
    chosen = np.random.default_rng(0).permutation(len(digits.target))[: train + 150]
    X, y = (
        zoom(digits.images[chosen] / 16, (1, 1.25, 1.25), order=1).reshape(-1, width),
        digits.target[chosen],
    )
    designs = []
    for scale in (0.5, 1, 2):
        for gamma in (0.01, 0.04):
            kernel = ExactKernel(feature_map=chain_map(width, scale), kind="projected", gamma=gamma)
            search = GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 4, 16]})
            search.fit(kernel.evaluate(X[:train]), y[:train])
            designs.append((search.best_score_, search.best_params_["C"], kernel))
    _, C, exact = max(designs, key=lambda design: design[0])
    header("100 qubits, 200 + 150 digits", "Accuracy", "Device time", "Simulated in")
    row(
        "Exact", QSVC(quantum_kernel=exact, C=C).fit(X[:train], y[:train]).score(X[train:], y[train:]), "", ""
    )
    options = {"feature_map": exact.feature_map, "kind": "projected", "gamma": exact.gamma}
    kernel = BackendKernel(backend=FakeFez(), budget=600, seed=0, **options)
    model = QSVC(quantum_kernel=kernel, C=C)
    seconds, score = timed(lambda: model.fit(X[:train], y[:train]).score(X[train:], y[train:]))
    row(
        "FakeFez, training and test rows",
        score,
        f"{kernel.budget.spent.qpu_seconds:.0f} s",
        duration(seconds),
    )
    print(f"\n{kernel.provenance}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (executions, noise, aer, accuracy, bill, searches, wide)}
    for name in arguments(__doc__, parts).only:
        parts[name]()
