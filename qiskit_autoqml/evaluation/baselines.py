"""The classical models that a quantum one has to be compared with."""

import warnings
from itertools import product
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring, euclidean_distances
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR

from qiskit_autoqml.features.splits import assign_folds, stratified_subset
from qiskit_autoqml.support.threads import map_threads

PENALTIES = (0.1, 1.0, 10.0, 100.0, 1000.0)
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
    """A fitted RBF SVM whose C and gamma won a five-fold grid search that keeps groups together."""
    unit = 1.0 if classify else y.std() or 1.0
    penalties, gammas = unit * np.array(PENALTIES), np.array(WIDTHS) / (X.var(axis=0).sum() or 1.0)

    def svm(**settings: Any) -> Any:
        model = (
            SVC(class_weight=class_weight, **settings) if classify else SVR(epsilon=0.05 * unit, **settings)
        )
        # Unseeded, libsvm's wrapper would draw from NumPy's global generator.
        model.random_state = 0
        return model

    rows = stratified_subset(strata, _MOST_TUNING_ROWS, rng)
    folds, truth = assign_folds(strata[rows], groups[rows], rng)[0], y[rows]
    distances, scorer = euclidean_distances(X[rows], squared=True), check_scoring(svm(), scoring)

    def scores(job: tuple[float, int]) -> list[float]:
        """GridSearchCV's scores, but with one kernel matrix for all values of C."""
        test = folds == job[1]
        K = np.exp(-job[0] * distances[:, ~test])
        known, unseen = K[~test], K[test]
        with config_context(assume_finite=True, skip_parameter_validation=True):
            fitted = (svm(kernel="precomputed", C=C).fit(known, truth[~test]) for C in penalties)
            return [scorer(model, unseen, truth[test]) for model in fitted]

    usable = [fold for fold in np.unique(folds) if len(np.unique(truth[folds != fold])) > classify]
    jobs = list(product(gammas, usable))
    table = np.reshape(map_threads(scores, jobs, threads), (len(gammas), len(usable), len(penalties)))
    # A score such as AUC is undefined on a fold that lacks a class.
    penalty, gamma = divmod(int(np.nan_to_num(table).mean(axis=1).T.argmax()), len(gammas))
    rows = stratified_subset(strata, _MOST_TRAINING_ROWS, rng)
    return svm(C=penalties[penalty], gamma=gammas[gamma]).fit(X[rows], y[rows])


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
    scoring: Any,
    class_weight: Any,
    threads: int,
) -> dict[str, Any]:
    """The tuned SVM, the paper's network and a constant prediction, by name."""
    options = {"classify": classify, "scoring": scoring, "class_weight": class_weight}
    svm = tuned_svm(X, y, strata, groups, np.random.default_rng(seed), threads=threads, **options)
    # Past a few thousand rows, small batches only add time.
    network = _small_network(
        SmallClassifier if classify else SmallRegressor, 0.01, seed, max(32, len(y) // 64)
    )
    if classify:
        constant = DummyClassifier(random_state=0).fit(X, y)
        return {"tuned RBF SVC": svm, "paper's MLP": network.fit(X, y), "majority class": constant}
    network = TransformedTargetRegressor(network, transformer=StandardScaler())
    return {"tuned RBF SVR": svm, "paper's MLP": network.fit(X, y), "mean": DummyRegressor().fit(X, y)}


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
