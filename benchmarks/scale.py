"""How cost grows with rows, classes and qubits, and how it falls with threads and Dask workers."""

import json
import resource
import sys
from functools import partial

import numpy as np
from qiskit.circuit.library import efficient_su2
from sklearn.datasets import make_classification
from timing import arguments, duration, header, ratio, row, run_process, timed, traced_peak

from qiskit_autoqml import EQC, AutoQSVC, ExactKernel
from qiskit_autoqml.evaluation.baselines import tuned_svm

QUIET = {"random_state": 0, "verbose": False}


def table(rows):
    return make_classification(
        rows, 20, n_informative=10, n_redundant=4, n_clusters_per_class=3, random_state=3
    )


def one_fit(name, rows):
    """Runs in a process of its own, so that its peak memory is its own."""
    X, y = table(55_000)
    kind = {"AutoQSVC": AutoQSVC, "EQC": EQC}[name]
    kind(generations=1, **QUIET).fit(X[:50], y[:50])
    seconds, model = timed(lambda: kind(**QUIET).fit(X[:rows], y[:rows]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([seconds, peak, model.score(X[50_000:], y[50_000:])]))


def many_rows():
    X, y = table(55_000)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    header("Default fit", "Rows", "Time", "Step", "Peak memory", "Accuracy", "Tuned SVC")
    for name in ("AutoQSVC", "EQC"):
        before = None
        for rows in (500, 5000, 50_000):
            seconds, peak, score = json.loads(run_process(sys.executable, __file__, name, rows)[2])
            svc = ""
            if name == "AutoQSVC" and rows <= 5000:
                fitted = tuned_svm(X[:rows], y[:rows], y[:rows], np.arange(rows), np.random.default_rng(0))
                svc = fitted.score(X[50_000:], y[50_000:])
            step = ratio(seconds, before) if before else ""
            row(name, f"{rows:,}", duration(seconds), step, f"{peak:,.0f} MiB", score, svc)
            before = seconds


def many_predictions():
    model = AutoQSVC(generations=2, **QUIET).fit(*table(500))
    header("Rows predicted", "Time", "Memory beyond input and output")
    for rows in (100_000, 1_000_000):
        X = np.random.default_rng(0).normal(size=(rows, 20))
        extra = traced_peak(lambda X=X: model.predict(X)) - 8 * rows / 2**20
        row(f"{rows:,}", duration(timed(lambda X=X: model.predict(X))[0]), f"{extra:.0f} MiB")


def classes_and_qubits():
    rng = np.random.default_rng(0)
    header("Ten generations on 400 images of 32 x 32", "Time")
    for classes, qubits in ((2, None), (40, None), (2, 156)):
        y = np.arange(400) % classes
        X = rng.normal(size=(classes, 32, 32))[y] * 0.1 * classes**0.4 + rng.normal(size=(400, 32, 32))
        model = AutoQSVC(generations=10, num_qubits=qubits, **QUIET)
        row(
            f"{classes} classes, up to {qubits or 20} qubits",
            duration(timed(lambda m=model, X=X, y=y: m.fit(X, y))[0]),
        )

    header("ExactKernel", "Time", "Peak memory")
    pairs = [[qubit, qubit + 1] for qubit in range(0, 156, 2)]
    for name, circuit, rows in (
        ("156 qubits in pairs", efficient_su2(156, reps=1, entanglement=pairs), 2000),
        ("20 entangled qubits", efficient_su2(20, reps=1), 64),
    ):
        call = partial(
            ExactKernel(feature_map=circuit).evaluate, rng.normal(size=(rows, circuit.num_parameters)) / 20
        )
        row(f"{name}, {rows} rows", duration(timed(call)[0]), f"{traced_peak(call):,.0f} MiB")


def parallel():
    from distributed import Client, LocalCluster

    def fit_time(model, X, y):
        return min(timed(lambda: model.fit(X, y))[0] for _ in range(2))

    header("Search", "One", "Two", "Gain")
    heavy = {
        "generations": 12,
        "num_qubits": 10,
        "num_layers": 24,
        "kernel": "fidelity",
        "children": 40,
        **QUIET,
    }
    X, y = table(800)
    for name, make, rows in (
        ("Threads, default fit on 500 rows", lambda n: AutoQSVC(n_jobs=n, **QUIET), 500),
        ("Threads, 10 entangled qubits on 800 rows", lambda n: AutoQSVC.paper(n_jobs=n, **heavy), 800),
    ):
        one, two = (fit_time(make(threads), X[:rows], y[:rows]) for threads in (1, 2))
        row(name, duration(one), duration(two), f"{one / two:.2f}x")
    times = []
    for workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
            times.append(fit_time(AutoQSVC.paper(executor=client.get_executor(), **heavy), X, y))
    each = duration(times[0] / (50 + 11 * 40))
    row(
        f"Dask workers, the same ({each} an evaluation)", *map(duration, times), f"{times[0] / times[1]:.2f}x"
    )


if __name__ == "__main__":
    if sys.argv[1:2] in (["AutoQSVC"], ["EQC"]):
        one_fit(sys.argv[1], int(sys.argv[2]))
    else:
        parts = {
            "rows": many_rows,
            "predict": many_predictions,
            "wide": classes_and_qubits,
            "parallel": parallel,
        }
        for part in arguments(__doc__, parts).only:
            parts[part]()
