"""Table I of the image paper at its full settings, scored its way and on distinct unseen images."""

import sys

import numpy as np
from data_sets import paper_sets
from timing import arguments, header, row

from qiskit_autoqml import AutoQSVC, paper_mlp
from qiskit_autoqml.features.splits import hold_out, row_groups

SEEDS = range(5)
# For each set: the search's probabilities, the MLP's learning rate, and the paper's three accuracies.
PUBLISHED = [
    ({"crossover": 0.7, "flip": 0.4}, 0.001, (0.859, 0.846, 0.684)),
    ({"crossover": 0.6, "flip": 0.3}, 0.01, (0.967, 0.919, 0.945)),
]


def spread(values):
    return f"{np.mean(values):.3f} ({np.min(values):.3f} to {np.max(values):.3f})"


def main(folder):
    header(
        "Data", "Model", "Paper", "Scored the paper's way", "Distinct unseen images", "Our default, unseen"
    )
    entanglers = []
    for (name, load), (rates, learning_rate, published) in zip(
        paper_sets(folder).items(), PUBLISHED, strict=True
    ):
        X, y = load()
        codes, first = np.unique(y, return_inverse=True)[1], np.unique(row_groups(X), return_index=True)[1]
        tests = [hold_out(codes[first], first, np.random.default_rng(seed)) for seed in SEEDS]

        def unseen(make, X=X[first], y=y[first], tests=tests):
            return [make(s).fit(X[~test], y[~test]).score(X[test], y[test]) for s, test in enumerate(tests)]

        default = spread(unseen(lambda seed: AutoQSVC(random_state=seed, verbose=False)))
        for reducer, expected in zip(("pca", "cae"), published, strict=False):

            def make(seed, reducer=reducer, rates=rates):
                return AutoQSVC.paper(reducer=reducer, random_state=seed, verbose=False, **rates)

            models = [make(seed).fit(X, y) for seed in SEEDS]
            selected = [model.pareto_front_.search_score.max() for model in models]
            label = f"{reducer.upper()} + QSVM"
            row(name, label, expected, spread(selected), spread(unseen(make)), default)
            start, end = np.mean([model.history_.mean_cx.iloc[[0, -1]] for model in models], axis=0)
            chosen = ", ".join(str(model.pareto_front_.cx[model.chosen_]) for model in models)
            entanglers.append((name, label, f"{start:.1f}", f"{end:.1f}", chosen))

        def mlp(seed, rate=learning_rate):
            return paper_mlp(64, rate, seed)

        held = [np.isin(np.arange(len(y)), model.validation_rows_) for model in models]
        scores = [mlp(seed).fit(X[~rows], y[~rows]).score(X[rows], y[rows]) for seed, rows in enumerate(held)]
        row(name, "PCA + MLP", published[2], spread(scores), spread(unseen(mlp)), default)

    header("Data", "Model", "Mean CX, first generation", "Mean CX, last", "CX in each chosen circuit")
    for cells in entanglers:
        row(*cells)


if __name__ == "__main__":
    main(arguments(__doc__).data or sys.exit("Name the data folder with --data."))
