"""EQC: the paper's experiments, the default's accuracy, scaling and speed."""

import time
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
from eqc_peers import BatchedVQC, VQCAfterStates, dense_numpy_search, stock_vqc
from matplotlib.figure import Figure
from qiskit.primitives import StatevectorEstimator
from qiskit_machine_learning.datasets import ad_hoc_data, phase_of_matter_data
from qiskit_machine_learning.utils import algorithm_globals
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_iris,
    load_wine,
    make_blobs,
    make_classification,
)
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from timing import arguments, best_time, duration, header, ratio, row, timed, traced_peak

from qiskit_autoqml import EQC
from qiskit_autoqml.evaluation.baselines import tuned_svm

SPLITS = 10
IMAGES = Path(__file__).parent.parent / "docs" / "images"


def split(X, y, seed):
    """The paper's 65% and 35% of each class."""
    return train_test_split(X, y, test_size=0.35, stratify=y, random_state=seed)


def ad_hoc(qubits, seed):
    """100 distinct rows a class. The seed also picks the labelling rule."""
    algorithm_globals.random_seed = seed
    X, y, more_X, more_y = ad_hoc_data(150, 1, qubits, gap=0.3, one_hot=False)
    # The grid is drawn with replacement, which would put training rows among the test rows.
    X, first = np.unique(np.vstack([X, more_X]), axis=0, return_index=True)
    y, order = np.concatenate([y, more_y])[first], np.random.default_rng(seed).permutation(len(X))
    kept = np.concatenate([order[y[order] == label][:100] for label in (0, 1)])
    return X[kept], y[kept]


def qiskit_error(model, X):
    pub = (model.circuit_, [[observable] for observable in model.observables_], model.encode(X))
    return np.abs(
        StatevectorEstimator().run([pub]).result()[0].data.evs.T - model.expectation_values(X)
    ).max()


def save(figure, name):
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / name, dpi=80)


def paper(_):
    """VQC runs twice: with EQC's feature map, and with its own default on features scaled to [0, 1]."""
    sets = {
        "iris": ("rx", lambda seed: load_iris(return_X_y=True)),
        "ad hoc, 2 qubits": ("zz", lambda seed: ad_hoc(2, seed)),
        "ad hoc, 3 qubits": ("zz", lambda seed: ad_hoc(3, seed)),
    }
    figure = Figure((10, 2.8), layout="constrained")
    header(
        "Data",
        "EQC.paper()",
        "gates",
        "VQC, same map",
        "VQC, ZZ map on [0, 1]",
        "SVC",
        "error against Qiskit",
        "batched VQC against stock",
    )
    for axes, (name, (feature_map, load)) in zip(figure.subplots(1, 3), sets.items(), strict=True):
        results, curves, vqc_curves = [], [], []
        for seed in range(SPLITS):
            X, test, y, truth = split(*load(seed), seed)
            model = EQC.paper(feature_map, n_jobs=1, random_state=seed).fit(X, y)
            same = BatchedVQC(feature_map, X.shape[1], seed).fit(model.encode(X), y)
            scaler = MinMaxScaler().fit(X)
            usual = BatchedVQC("zz", X.shape[1], seed).fit(scaler.transform(X), y)
            results.append(
                [
                    model.score(test, truth),
                    model.circuit_.size(),
                    same.score(model.encode(test), truth),
                    usual.score(scaler.transform(test), truth),
                    make_pipeline(StandardScaler(), SVC()).fit(X, y).score(test, truth),
                    qiskit_error(model, test[:3]),
                    same.error_against_stock(model.encode(X[:8]), y[:8]),
                ]
            )
            curves.append(model.history_.search_loss)
            vqc_curves.append(
                np.interp(4 * model.history_.generation, 1 + np.arange(len(same.curve)), same.curve)
            )
        means, worst = np.mean(results, axis=0), np.max(results, axis=0)
        row(name, means[0], f"{means[1]:.0f}", *means[2:5], *(f"{error:.0e}" for error in worst[5:]))
        axes.plot(4 * model.history_.generation, np.mean(curves, axis=0), label="EQC.paper()")
        axes.plot(4 * model.history_.generation, np.mean(vqc_curves, axis=0), label="VQC, same map")
        axes.set(title=name, xlabel="loss evaluations", ylabel="training cross entropy", xscale="log")
    axes.legend()
    save(figure, "eqc_loss_curves.png")


def default(_):
    header(
        "Data",
        "EQC()",
        "standard error",
        "gates",
        "most gates",
        "qubits",
        "SVC",
        "fit",
        "error against Qiskit",
    )
    sets = {"iris": load_iris, "wine": load_wine, "breast cancer": load_breast_cancer, "digits": load_digits}
    for name, load in sets.items():
        results = []
        for seed in range(SPLITS):
            X, test, y, truth = split(*load(return_X_y=True), seed)
            model, seconds = fitted(X, y, seed)
            circuit = model.circuit_
            svc = make_pipeline(StandardScaler(), SVC()).fit(X, y).score(test, truth)
            results.append(
                [
                    model.score(test, truth),
                    circuit.size(),
                    circuit.num_qubits,
                    svc,
                    seconds,
                    qiskit_error(model, test[:3]),
                ]
            )
        scores, gates, qubits, svc, seconds, errors = np.transpose(results)
        sizes = f"{gates.mean():.1f}", int(gates.max()), f"{qubits.mean():.1f}"
        error = scores.std(ddof=1) / np.sqrt(SPLITS)
        row(
            name,
            scores.mean(),
            error,
            *sizes,
            svc.mean(),
            duration(np.median(seconds)),
            f"{errors.max():.0e}",
        )


def fitted(X, y, seed=0, **settings):
    """A default model on one thread, and the processor seconds that it took."""
    started = time.process_time()
    return EQC(n_jobs=1, random_state=seed, **settings).fit(X, y), time.process_time() - started


def svc_score(X, y, test, truth):
    scaler = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit(X)
    codes = np.unique(y, return_inverse=True)[1]
    svc = tuned_svm(scaler.transform(X), y, codes, np.arange(len(y)), np.random.default_rng(0))
    return svc.score(scaler.transform(test), truth)


def compared(X, y, test, truth):
    model, seconds = fitted(X, y)
    sizes = model.circuit_.num_qubits, model.circuit_.size()
    return model.score(test, truth), svc_score(X, y, test, truth), *sizes, seconds


def comparison(title, results):
    """The mean of each group of results from :func:`compared`, and the mean of all."""
    header(title, "EQC()", "tuned SVC", "qubits", "gates", "fit")
    seen = []
    for name, group in chain(results, [("mean", seen)]):
        *scores, qubits, gates, seconds = np.mean(group, axis=0)
        row(name, *scores, f"{qubits:.1f}", f"{gates:.1f}", duration(seconds))
        seen += group


def suite(data):
    if data is None:
        print("\nThe suite needs --data.")
        return

    def folds(path):
        table = pd.read_csv(path)
        X, y = pd.get_dummies(table.iloc[:, :-1]), pd.factorize(table.iloc[:, -1], sort=True)[0]
        splits = StratifiedKFold(3, shuffle=True, random_state=5).split(X, y)
        return [compared(X.iloc[known], y[known], X.iloc[unseen], y[unseen]) for known, unseen in splits]

    paths = sorted((data / "suite" / "classification").glob("*.csv"))
    comparison("Table", ((path.stem, folds(path)) for path in paths))


def hidden(data):
    """Tasks that a hidden circuit labels. They favour circuits by construction."""

    def ad_hoc_task(width, seed):
        algorithm_globals.random_seed = seed
        X, y, test, truth = ad_hoc_data(100, 200, width, gap=0.3, one_hot=False)
        # The grid is drawn with replacement, so some test rows are training rows.
        is_new = ~(test[:, None] == X).all(axis=2).any(axis=1)
        return compared(X, y, test[is_new], truth[is_new])

    tasks = ((f"{width} features", [ad_hoc_task(width, seed) for seed in range(5)]) for width in (2, 3))
    comparison("Ad hoc data, 200 rows", tasks)
    if data is not None:
        paths = groupby(sorted((data / "structured").glob("*.npz")), lambda path: path.stem.split("_")[0])
        parts = itemgetter("X_train", "y_train", "X_test", "y_test")
        comparison("Structured", ((name, [compared(*parts(np.load(p))) for p in own]) for name, own in paths))


def phases(_):
    """Ground states of 8 qubits with random global phases; 80 training rows, and the mean of three seeds."""
    header("Model", "EQC()", "gates", "two-qubit gates", "measured qubits", "fit", "VQC", "VQC's gates")
    for name in ("heisenberg", "haldane", "annni", "cluster"):
        results = []
        for seed in range(3):
            X, y, test, truth = phase_of_matter_data(80, 120, 8, model=name, seed=seed)
            y, truth, rng = y.argmax(axis=1), truth.argmax(axis=1), np.random.default_rng(seed)
            X, test = (states * np.exp(2j * np.pi * rng.random((len(states), 1))) for states in (X, test))
            (model, seconds), vqc = fitted(X, y, seed), VQCAfterStates(8, seed).fit(X, y)
            sizes = model.circuit_.size(), model.circuit_.num_nonlocal_gates(), model.model_.measured.size
            results.append([model.score(test, truth), *sizes, seconds, vqc.score(test, truth)])
        score, *sizes, seconds, rival = np.mean(results, axis=0)
        row(name, score, *(f"{size:.1f}" for size in sizes), duration(seconds), rival, vqc.ansatz.size())


def deadlines(_):
    """Wall-clock time, so run it on a quiet machine."""
    EQC(generations=3).fit(*ad_hoc(2, 0)).predict_proba([[0.0, 0.0]])
    header("Rows", "columns", "classes", "max_time", "fit", "accuracy")
    for count, columns, classes in (
        (960, 20, 8),
        (960, 20, 80),
        (10_000, 100, 2),
        (10_000, 100, 8),
        (10_000, 100, 100),
    ):
        X, y = make_blobs(
            count + 2000, columns, centers=classes, cluster_std=columns**0.5 * 1.5, random_state=0
        )
        for limit in (1, 4):
            seconds, model = timed(partial(EQC(max_time=limit, random_state=0).fit, X[:count], y[:count]))
            row(
                f"{count:,}",
                columns,
                classes,
                f"{limit} s",
                duration(seconds),
                model.score(X[count:], y[count:]),
            )


def bowles(data):
    if data is None:
        print("\nThe bowles sets need --data.")
        return
    results = []
    for path in sorted((data / "bowles").glob("*.npz")):
        rows = np.load(path)
        model = EQC(n_jobs=1, random_state=0).fit(rows["X_train"], rows["y_train"])
        results.append(
            (path.stem.rsplit("_", 1)[0], model.score(rows["X_test"], rows["y_test"]), model.circuit_.size())
        )
    table = pd.DataFrame(results, columns=["family", "EQC()", "gates"]).groupby("family").mean()
    published = pd.read_csv(data / "bowles" / "published.csv").query("param <= 10")
    peers = published.pivot_table("mean_test_acc", "family", "model")
    table = table.join(peers[["DataReuploadingClassifier", "IQPVariationalClassifier", "SVC"]])
    table.loc["mean"] = table.mean()
    header("Family", *table.columns)
    for family, (score, gates, *others) in table.iterrows():
        row(family, score, f"{gates:.1f}", *others)


def qubits(_):
    """Both models read the RX map of tight clusters and are measured by parity: only the ansatz differs."""
    widths, evaluations, results = range(2, 13, 2), 600, []
    header(
        "Qubits",
        "EQC: loss change of an insertion",
        "ansatz: loss change of a new angle",
        f"EQC: loss after {evaluations} evaluations",
        "ansatz with COBYLA: the same",
    )
    for width in widths:
        runs = []
        for seed in range(3):
            rng = np.random.default_rng(seed)
            y = np.arange(32) % 2
            X = rng.uniform(0, 2 * np.pi, (2, width))[y] + rng.normal(0, 0.1, (32, width))
            ansatz = BatchedVQC("rx", width, seed)
            settings = {"feature_map": ansatz.feature_map, "n_jobs": 1, "random_state": seed}
            evolved = EQC.paper(generations=evaluations // 4, **settings).fit(X, y)
            ansatz.fit(X, y, optimiser="COBYLA", evaluations=evaluations)
            changes = ansatz.insertion_change(rng), ansatz.angle_change(rng)
            runs.append([*changes, evolved.history_.search_loss.iloc[-1], ansatz.curve[-1]])
        results.append(np.mean(runs, axis=0))
        row(width, *(f"{value:.2g}" for value in results[-1]))
    figure = Figure((8, 2.8), layout="constrained")
    titles = "mean loss change of one move, at the start", f"cross entropy after {evaluations} evaluations"
    for axes, title, values in zip(
        figure.subplots(1, 2), titles, np.hsplit(np.array(results), 2), strict=True
    ):
        axes.plot(widths, values, marker="o", label=["EQC.paper()", "fixed ansatz"])
        axes.set(title=title, xlabel="qubits")
    figure.axes[0].set_yscale("log")
    axes.legend()
    save(figure, "eqc_scaling.png")


def rows(_):
    X, y = make_classification(55_000, 10, n_informative=5, random_state=0)
    EQC(generations=1).fit(X[:100], y[:100])
    header("Rows", "EQC() fit", "accuracy", "gates")
    for count in (500, 5000, 50_000):
        model = EQC(n_jobs=1, random_state=0)
        seconds, _ = timed(partial(model.fit, X[:count], y[:count]))
        row(f"{count:,}", duration(seconds), model.score(X[50_000:], y[50_000:]), model.circuit_.size())
    header("Rows predicted", "time", "memory beyond the result")
    for count in (1, 100_000, 1_000_000):
        many = np.resize(X, (count, 10))
        seconds = best_time(partial(model.predict, many), 0.2)
        extra = traced_peak(partial(model.predict, many)) - count * model.classes_.itemsize / 2**20
        row(f"{count:,}", duration(seconds), f"{extra:.1f} MiB")


def speed(_):
    X, _, y, _ = split(*load_iris(return_X_y=True), 0)
    ours = dense = difference = 0.0
    for seed in range(5):
        model = EQC.paper(n_jobs=1, random_state=seed).fit(X, y)
        angles, evaluations = model.encode(X), 5 * (1 + 4 * len(model.history_))
        ours += best_time(partial(model.fit, X, y), 0.3) / evaluations
        search = partial(dense_numpy_search, angles, y, len(model.history_), seed)
        dense += best_time(search, 0.6) / evaluations
        difference = max(difference, abs(search() - model.history_.search_loss.iloc[-1]))
    network = stock_vqc(BatchedVQC("rx", 4, 0), 3).neural_network
    stock = best_time(lambda: network.forward(angles, np.ones(network.num_weights)), 3)
    header("One loss evaluation on iris", "time", "EQC is faster by")
    row("EQC.paper(), a whole fit over its evaluations", duration(ours), "")
    row("The same search in dense NumPy", duration(dense), ratio(dense, ours))
    row("VQC's forward pass", duration(stock), ratio(stock, ours))
    print(f"\nThe two searches end on losses within {difference:.0e} of each other.")


if __name__ == "__main__":
    every = paper, default, suite, hidden, phases, deadlines, bowles, qubits, rows, speed
    parts = {part.__name__: part for part in every}
    options = arguments(__doc__, parts)
    for name in options.only:
        parts[name](options.data)
