"""The classical models that a quantum one has to be compared with."""

import warnings
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances, get_scorer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR

from qiskit_autoqml.evaluation.outputs import can_score, outputs_of, score_or_nan
from qiskit_autoqml.features.splits import assign_folds, stratified_subset
from qiskit_autoqml.support.threads import map_threads

C_VALUES = (0.1, 1.0, 10.0, 100.0, 1000.0)
# Multiples of scikit-learn's gamma="scale".
WIDTHS = (1 / 64, 1 / 16, 1 / 4, 1.0, 4.0, 16.0)
_MOST_TUNING_ROWS, _MOST_TRAINING_ROWS = 2000, 20_000


def tuned_svm(
    X: np.ndarray,
    y: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray,
    rng: np.random.Generator,
    *,
    classify: bool = True,
    scoring: Any = None,
    class_weight: Any = None,
    threads: int = 1,
) -> Any:
    """A fitted RBF SVM whose C and gamma won a five-fold grid search that keeps groups together.

    If the scorer needs probabilities, they are Platt's: a logistic regression on out-of-fold margins.
    """
    unit = 1.0 if classify else y.std() or 1.0
    Cs, gammas = unit * np.array(C_VALUES), np.array(WIDTHS) / (X.var(axis=0).sum() or 1.0)

    def svm(**settings: Any) -> Any:
        model = (
            SVC(class_weight=class_weight, **settings) if classify else SVR(epsilon=0.05 * unit, **settings)
        )
        # Unseeded, libsvm's wrapper would draw from NumPy's global generator.
        model.random_state = 0
        return model

    rows = stratified_subset(strata, _MOST_TUNING_ROWS, rng)
    # If all rows are in one group, the folds have to split it.
    together = groups[rows] if np.ptp(groups[rows]) else rows
    folds, truth = assign_folds(strata[rows], together, rng)[0], y[rows]
    default = "accuracy" if classify else "r2"
    distances, scorer = euclidean_distances(X[rows], squared=True), get_scorer(scoring or default)
    classes = np.unique(y) if classify else None
    methods = ("predict",) if scoring is None else ("predict", "decision_function")

    def outputs(job: tuple[float, np.ndarray]) -> list[dict[str, np.ndarray]]:
        """One fold's outputs at each C, from one kernel matrix."""
        gamma, test = job
        K = np.exp(-gamma * distances[:, ~test])
        known, unseen = K[~test], K[test]
        with config_context(assume_finite=True, skip_parameter_validation=True):
            fitted = (svm(kernel="precomputed", C=C).fit(known, truth[~test]) for C in Cs)
            return [outputs_of(model, unseen, methods, classes) for model in fitted]

    tests = [folds == fold for fold in np.unique(folds) if len(np.unique(truth[folds != fold])) > classify]
    results = np.reshape(map_threads(outputs, list(product(gammas, tests)), threads), (-1, len(Cs)))
    # A row for each C and gamma, in GridSearchCV's order, and a column for each fold.
    by_setting, truths = results.T.reshape(-1, len(tests)), [truth[test] for test in tests]
    calibrators = None
    with config_context(skip_parameter_validation=True):
        if can_score(scorer, methods, y, classes):
            scores = [_mean_score(scorer, parts, classes, truths) for parts in by_setting]
        else:
            scores, calibrators = zip(*(_platt(scorer, parts, truths) for parts in by_setting), strict=True)
    best = int(np.argmax(scores))
    C, gamma = list(product(Cs, gammas))[best]
    rows = stratified_subset(strata, _MOST_TRAINING_ROWS, rng)
    model = svm(C=C, gamma=gamma).fit(X[rows], y[rows])
    if calibrators is None:
        return model
    return make_pipeline(FunctionTransformer(partial(_margins, model)), calibrators[best])


def _mean_score(scorer: Any, parts: Any, classes: np.ndarray | None, truths: list[np.ndarray]) -> float:
    scores = [score_or_nan(scorer, part, classes, truth) for part, truth in zip(parts, truths, strict=True)]
    # If the score is undefined on a fold, it is so for every setting, and a zero favours none.
    return float(np.nan_to_num(scores).mean())


def _platt(scorer: Any, parts: Any, truths: list[np.ndarray]) -> tuple[float, LogisticRegression]:
    """The score of the folds' margins as probabilities, and the regression that makes those."""
    truth = np.concatenate(truths)
    margins = np.concatenate([part["decision_function"] for part in parts]).reshape(len(truth), -1)
    calibrator = LogisticRegression(C=100.0, solver="newton-cholesky").fit(margins, truth)
    return scorer(calibrator, margins, truth), calibrator


def _margins(model: SVC, X: np.ndarray) -> np.ndarray:
    return model.decision_function(X).reshape(len(X), -1)


class _HundredEpochs:
    def fit(self, X: Any, y: Any) -> Any:
        # The paper stops at 100 epochs on purpose, and shrinks its batch to a small training set.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "Got `batch_size`")
            return super().fit(X, y)  # type: ignore[misc]


class SmallClassifier(_HundredEpochs, MLPClassifier):
    pass


class SmallRegressor(_HundredEpochs, MLPRegressor):
    pass


def _small_network(kind: type, learning_rate: float, seed: int, batch_size: int = 32) -> Any:
    training = {"max_iter": 100, "n_iter_no_change": 100, "batch_size": batch_size, "alpha": 0.0}
    return kind(hidden_layer_sizes=(6,), learning_rate_init=learning_rate, random_state=seed, **training)


def fit_baselines(
    X: np.ndarray,
    y: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray,
    seed: int,
    *,
    classify: bool,
    svm_only: bool,
    **options: Any,
) -> dict[str, Any]:
    """The :func:`tuned_svm` with its ``options``, the paper's network and a constant prediction, by name."""
    svm = tuned_svm(X, y, strata, groups, np.random.default_rng(seed), classify=classify, **options)
    name = "tuned RBF SVC" if classify else "tuned RBF SVR"
    if svm_only:
        return {name: svm}
    # Past a few thousand rows, small batches only add time.
    network = _small_network(
        SmallClassifier if classify else SmallRegressor, 0.01, seed, max(32, len(y) // 64)
    )
    if classify:
        constant = DummyClassifier(random_state=0).fit(X, y)
        return {name: svm, "paper's MLP": network.fit(X, y), "majority class": constant}
    network = TransformedTargetRegressor(network, transformer=StandardScaler())
    return {name: svm, "paper's MLP": network.fit(X, y), "mean": DummyRegressor().fit(X, y)}


def _flatten(X: Any) -> np.ndarray:
    return np.asarray(X).reshape(len(X), -1)


def paper_mlp(components: int = 64, learning_rate: float = 0.001, random_state: int = 0) -> Pipeline:
    """The image paper's classical baseline, unfitted: PCA, then six ReLU units trained for 100 epochs.

    Parameters
    ----------
    components : int
        At most the number of rows and of pixels or columns.
    learning_rate : float
        Adam's. The paper uses 0.001 for its brain images and 0.01 for its X-rays.
    random_state : int
    """
    return make_pipeline(
        FunctionTransformer(_flatten),
        MinMaxScaler((-1, 1)),
        PCA(components, random_state=random_state),
        _small_network(SmallClassifier, learning_rate, random_state),
    )
