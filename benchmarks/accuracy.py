"""The default search on unseen rows, beside a tuned RBF SVM and trees on the same features and splits."""

import numpy as np
import pandas as pd
from data_sets import paper_sets, real_sets
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from timing import arguments, header, row, timed

from qiskit_autoqml import AutoQSVC, AutoQSVR, PretrainedEncoder
from qiskit_autoqml.evaluation.baselines import tuned_svm
from qiskit_autoqml.features.splits import hold_out, row_groups, target_strata
from qiskit_autoqml.features.tables import TableEncoder
from qiskit_autoqml.support.threads import map_threads, thread_count

SPLITS = 10
COLUMNS = ("AutoQSVC", "Tuned SVC", "Lead, points", "Qubits", "Gates", "CX")


def trial(X, y, test, seed, **settings):
    """Both test accuracies, and the chosen circuit's size."""
    model = AutoQSVC(random_state=seed, n_jobs=1, verbose=False, **settings).fit(X[~test], y[~test])
    features = model.features_.classical(model.features_.transform(X))
    codes = np.unique(y, return_inverse=True)[1]
    known = (features[~test], codes[~test], codes[~test], row_groups(X[~test]))
    svc = tuned_svm(*known, np.random.default_rng(seed))
    size = model.pareto_front_.loc[model.chosen_, ["qubits", "gates", "cx"]].tolist()
    return [model.score(X[test], y[test]), svc.score(features[test], codes[test]), *size]


def side_by_side(work, items):
    return np.array(map_threads(work, list(items), thread_count(None)))


def over_splits(X, y, distinct=False, **settings):
    """Ten stratified 75/25 splits that keep copies together, or of one image from each set of copies."""
    y, groups = np.asarray(y), row_groups(X)
    if distinct:
        first = np.unique(groups, return_index=True)[1]
        X, y, groups = X[first], y[first], groups[first]
    codes = np.unique(y, return_inverse=True)[1]
    tests = [hold_out(codes, groups, np.random.default_rng(seed)) for seed in range(SPLITS)]
    return side_by_side(lambda seed: trial(X, y, tests[seed], seed, **settings), range(SPLITS))


def report(name, trials, *more):
    ours, svc = trials[:, :2].mean(axis=0)
    error = np.std(trials[:, 0] - trials[:, 1], ddof=1) / np.sqrt(len(trials))
    sizes = [f"{np.median(size):g} ({size.min():g} to {size.max():g})" for size in trials[:, 2:].T]
    row(name, ours, svc, f"{100 * (ours - svc):+.1f} ± {100 * error:.1f}", *sizes, *more)
    return ours, svc


def real(folder):
    header("Data", *COLUMNS)
    ours, svc = np.mean(
        [report(name, over_splits(*load())) for name, load in real_sets(folder).items()], axis=0
    )
    row("Mean", ours, svc, f"{100 * (ours - svc):+.1f}", "", "", "")


def suite_fold(X, y, train, test, classify):
    """The scores of the default, of four qubits, of the SVM and of the trees; then the default's qubits."""
    table = TableEncoder.fit(X.iloc[train])
    numbers = StandardScaler().fit(table.transform(X.iloc[train])).transform(table.transform(X))
    strata, rng = y[train] if classify else target_strata(y[train]), np.random.default_rng(0)
    svm = tuned_svm(numbers[train], y[train], strata, np.arange(len(train)), rng, classify=classify)
    kind = "Classifier" if classify else "Regressor"
    trees = [
        getattr(ensemble, name + kind)(random_state=0).fit(numbers[train], y[train])
        for name in ("HistGradientBoosting", "RandomForest", "ExtraTrees")
    ]
    search = AutoQSVC if classify else AutoQSVR
    ours = [
        search(num_qubits=qubits, random_state=5, n_jobs=1, verbose=False).fit(X.iloc[train], y[train])
        for qubits in (None, 4)
    ]
    scores = [model.score(X.iloc[test], y[test]) for model in ours]
    scores += [model.score(numbers[test], y[test]) for model in (svm, *trees)]
    return [*scores, ours[0].feature_map_.num_qubits]


def suite(folder, task="classification"):
    classify = task == "classification"
    others = ("Tuned SVM", "Boosted trees", "Random forest", "Extra trees")
    header("Table", "AutoQSVC" if classify else "AutoQSVR", "With 4 qubits", *others, "Qubits")
    trials = []
    for path in sorted((folder / "suite" / task).glob("*.csv")):
        X = pd.read_csv(path)
        y = X.pop(X.columns[-1]).to_numpy()
        y = np.unique(y, return_inverse=True)[1] if classify else y.astype(float)
        folds = (StratifiedKFold if classify else KFold)(3, shuffle=True, random_state=5).split(X, y)
        trials.append(side_by_side(lambda fold, X=X, y=y: suite_fold(X, y, *fold, classify), folds))
        row(path.stem, *trials[-1][:, :-1].mean(axis=0), f"{np.median(trials[-1][:, -1]):g}")
    means = np.mean(trials, axis=1)[:, :-1]
    row("Mean", *means.mean(axis=0), f"{np.median(np.array(trials)[..., -1]):g}")
    leads = 100 * (means - means[:, [2]])
    errors = leads.std(axis=0, ddof=1) / np.sqrt(len(leads))
    row(
        "Points over the SVM",
        *(f"{a:+.1f} ± {b:.1f}" for a, b in zip(leads.mean(axis=0), errors, strict=True)),
        "",
    )
    row("On the worst table", *(f"{lead:+.1f}" for lead in leads.min(axis=0)), "")


def rare(folder):
    def one(rows, columns, share, seed):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(rows + 4000, columns)), rng.random(rows + 4000) < share
        direction = rng.normal(size=columns) * (np.arange(columns) < 3 + 3 * seed)
        X += 1.1 * y[:, None] * direction / np.linalg.norm(direction)
        models = AutoQSVC(random_state=seed, n_jobs=1, verbose=False), LogisticRegression()
        return [
            roc_auc_score(y[rows:], m.fit(X[:rows], y[:rows]).decision_function(X[rows:])) for m in models
        ]

    header("Rows", "Columns", "Positives", "AutoQSVC's AUC", "Logistic regression's")
    for case in ((300, 8, 0.1), (600, 5, 0.1), (600, 10, 0.05), (1000, 20, 0.05), (1000, 10, 0.03)):
        scores = side_by_side(lambda seed, case=case: one(*case, seed), range(5))
        row(*case[:2], f"{case[2]:.0%}", *scores.mean(axis=0))


def sparse(folder):
    def one(seed):
        X, y = make_classification(2250, 20 + seed % 11, n_informative=4, n_redundant=0, random_state=seed)
        return trial(X, y, np.arange(2250) >= 250, seed)

    header("Data", *COLUMNS)
    report("4 useful columns of 20 to 30", side_by_side(one, range(22)))


def bowles(folder):
    def one(path):
        data = np.load(path)
        X, y = (np.concatenate([data[f"{part}_train"], data[f"{part}_test"]]) for part in "Xy")
        return trial(X, y, np.arange(len(y)) >= len(data["y_train"]), 0)

    published = pd.read_csv(folder / "bowles" / "published.csv")
    published = published[published.param <= 10].groupby(["model", "family"]).mean_test_acc.mean().unstack()
    best = published.mean(axis=1).idxmax()
    header("Family", *COLUMNS, f"Best published ({best})")
    trials = []
    for family in published.columns:
        trials.append(side_by_side(one, [folder / "bowles" / f"{family}_{k}.npz" for k in range(2, 11)]))
        report(family, trials[-1], published.loc[best, family])
    report("All 54", np.concatenate(trials), published.loc[best].mean())


def pretrained(folder):
    header("Distinct images, dinov2-small", *COLUMNS)
    for name, load in paper_sets(folder).items():
        X, y = load()
        # Fills the embedding cache with both cores.
        PretrainedEncoder().fit_transform(X)
        report(name, over_splits(X, y, distinct=True, reducer=PretrainedEncoder()))


def fit_time(folder):
    header("Default fit on 250 rows, all cores", "Seconds", "Generations")
    for name, load in real_sets(folder).items():
        X, y = load()
        rows = np.isin(np.arange(len(y)), np.random.default_rng(0).permutation(len(y))[:250])
        if rows.sum() == 250:
            seconds, model = timed(
                lambda X=X[rows], y=y[rows]: AutoQSVC(random_state=0, verbose=False).fit(X, y)
            )
            row(name, f"{seconds:.1f}", len(model.history_))


if __name__ == "__main__":
    parts = {"suite": suite, "regression": lambda folder: suite(folder, "regression"), "real": real}
    parts |= {"sparse": sparse, "rare": rare, "bowles": bowles, "pretrained": pretrained, "time": fit_time}
    options = arguments(__doc__, parts)
    for name in options.only:
        if options.data or name not in ("suite", "regression", "bowles", "pretrained"):
            parts[name](options.data)
