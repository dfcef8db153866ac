"""How well the default search finds hidden circuits, and how much of that is evolution's doing."""

import hidden_maps
import numpy as np
import pandas as pd
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.datasets import ad_hoc_data
from qiskit_machine_learning.utils import algorithm_globals
from timing import arguments, header, row, timed

from qiskit_autoqml import AutoQSVC, ablate

PARTS = ["full search", "no evolution", "random search", "no entanglers", "best library map", "tuned RBF SVC"]


def ablation_table(tasks, seeds):
    """Mean test accuracy and seconds of each variant, by family of tasks."""
    records = []
    for family, task in tasks:
        X, y = (np.concatenate([task[f"{name}_train"], task[f"{name}_test"]]) for name in "Xy")
        is_test = np.arange(len(y)) >= len(task["y_train"])
        table = ablate(AutoQSVC(random_state=0, verbose=False), X, y, test=is_test, seeds=seeds).table
        seconds = table.loc[["full search", "random search"], "seconds"].add_suffix(", s")
        records.append(
            {"tasks": family, "hidden circuit": float(task["teacher"]), **table["score"][PARTS], **seconds}
        )
    frame = pd.DataFrame(records).set_index("tasks")
    header("Tasks", *frame.columns)
    for family, part in [*frame.groupby(level=0), ("Mean", frame)]:
        row(f"{family} ({len(part)})", *part.mean())


def structured(folder):
    if folder:
        paths = sorted((folder / "structured").glob("*.npz"))
        ablation_table(((path.stem.split("_")[0], np.load(path)) for path in paths), seeds=3)


def generated(folder):
    families = (hidden_maps.pauli_chain, hidden_maps.rotation_layers)
    tasks = (
        (f"{family.__name__}, {width} qubits", hidden_maps.task(family, width, 1000 + 10 * width + seed))
        for family in families
        for width in (3, 4)
        for seed in range(4)
    )
    ablation_table(tasks, seeds=1)


def ad_hoc(folder):
    header("Features", "Mean accuracy", "Least", "Seconds")
    for features in (2, 3):
        results = []
        for seed in range(5):
            algorithm_globals.random_seed = seed
            X, y, X_test, y_test = ad_hoc_data(100, 100, features, gap=0.3, one_hot=False)
            seconds, model = timed(lambda: AutoQSVC(random_state=seed, verbose=False).fit(X, y))  # noqa: B023
            results.append((model.score(X_test, y_test), seconds))
        scores, seconds = np.transpose(results)
        row(features, scores.mean(), scores.min(), seconds.mean())


def pruning(folder):
    own = zz_feature_map(6)
    header(
        "Task",
        "Families",
        "As given",
        "Chosen",
        f"Two-qubit gates, of {own.num_nonlocal_gates()}",
        "CX on a device",
    )
    for path in sorted((folder / "structured").glob("zz_*.npz")) if folder else ():
        task = np.load(path)
        for families in (None, []):
            model = AutoQSVC(initial_circuits=[own], families=families, random_state=0, verbose=False)
            front = model.fit(task["X_train"], task["y_train"]).pareto_front_
            given = model.select(front.query("origin == 'given'").index[0])
            scores = [each.score(task["X_test"], task["y_test"]) for each in (given, model)]
            sizes = model.feature_map_.num_nonlocal_gates(), front["cx"][model.chosen_]
            row(path.stem, "all" if families is None else "only the given map", *scores, *sizes)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (structured, generated, ad_hoc, pruning)}
    args = arguments(__doc__, parts)
    for name in args.only:
        parts[name](args.data)
