"""A classifier that evolves its own quantum feature map."""

from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from qiskit_autoqml.kernel_search.estimator import KernelEstimator
from qiskit_autoqml.model.classifier import EvolvedClassifier
from qiskit_autoqml.model.scoring import decision_values


class AutoQSVC(EvolvedClassifier, KernelEstimator):
    """A ``QSVC`` whose feature map is evolved by NSGA-II, trading accuracy against circuit size.

    The defaults need no tuning. :meth:`paper` gives the protocol of Altares-López, García-Ripoll and
    Ribeiro, "AutoQML: Automatic generation and training of robust quantum-inspired classifiers by using
    genetic algorithms on grayscale images" (arXiv:2208.13246).

    Parameters
    ----------
    generations : int, optional
        Run exactly this many. By default the search stops when it stagnates, or after 100.
    patience : int, optional
        Stop after this many generations without a gain (12 unless ``generations`` is set).
    max_time : float, optional
        Seconds for the whole fit. The least that a fit must do takes a second or two.
    num_qubits : int, optional
        The most qubits a circuit may use, up to 156. By default 6 for each feature, and at most 20.
    num_layers : int, optional
        The most gates on one qubit. By default layouts have 6, and other circuits what they need.
    max_cluster : int, optional
        The most qubits that may be entangled with each other. By default 4, and 8 in Qiskit's library
        maps. Projected maps along a device's couplers have no default limit.
        Not used by the paper's protocol.
    initial_circuits : list of QuantumCircuit, optional
        Your own feature maps. They stand on the front as given, and are tuned, pruned and evolved. Their
        ``parameters``, which Qiskit sorts by name, bind in that order to the columns as given, or to the
        outputs of a transformer in ``reducer``.
    gates : list of str, optional
        Qiskit's names of the only gates that the front's circuits may have.
    cost : {"gates", "depth", "two_qubit_gates"} or a function of a QuantumCircuit
        The second objective. "gates" counts 1 for a qubit, 1 for a one-qubit gate and 2 for a CX.
    families : list of {"layouts", "terms", "library", "couplers"}, optional
        The kinds of circuit to search, by default all: wide circuits with near-Gaussian kernels, small
        entangled maps of Pauli terms, Qiskit's Z, ZZ and Pauli maps and, with ``design_for``, shallow maps
        along the device's couplers. With ``[]``, only your own maps.
    algorithm : a multi-objective algorithm of pymoo, or "random", optional
        NSGA-II by default. pymoo's algorithms bring their own population size. "random" draws every
        circuit afresh, as a yardstick.
    kernel : {"auto", "fidelity", "overlap", "projected"}
        "auto" is the fidelity kernel or, for quantum rows, the better of that and the projected one.
    reducer : {"auto", "pca", "cae"}, None or a transformer
        "auto" offers circuits a table's columns and ranks, principal components, and directions that are
        learned from the targets. ``None`` offers nothing that mixes columns. A transformer is cloned.
    loss : {"huber", "hinge"}, optional
        The SVM's loss. The modified Huber loss, the default, ranks rare classes far better. The hinge loss
        is a stock ``QSVC``'s, and the default with ``initial_circuits`` and in the paper's protocol.
    scoring : str or scorer, optional
        What the search maximises. By default it minimises a smooth loss and reports accuracy.
    class_weight : dict or "balanced", optional
    population, children : int, optional
        NSGA-II's mu and lambda; 40 and 32 by default.
    crossover : float, optional
        The share of children made by two-point crossover, 0.15 by default; the rest are mutants.
    flip : float
        The chance that a mutation flips each bit, under the paper's protocol.
    protocol : {"default", "paper"}
    backend : BackendV2, optional
        Measure every kernel of the search, and of the fitted model, there.
    design_for : BackendV2, optional
        Search on the engine, but with this device's CX cost and the noise of ``shots`` in the fitness.
    shots : int
    budget : float or Budget, optional
        The seconds of device time on ``backend`` for all fits and predictions of this estimator and its
        clones; 120 by default on a real service.
    abandon_jobs : list of str, optional
        Ids of earlier jobs whose results cannot be fetched, so that their circuits are submitted again.
    backend_options : dict, optional
        Further options of :class:`BackendKernel` for ``backend``, such as ``journal`` or ``sampler_options``.
    checkpoint : path, optional
        Save progress there about once a second. The same call resumes from it.
    warm_start : bool
        Continue the previous ``fit``'s search, up to ``generations`` in all.
    callback : callable, optional
        Gets each generation's row of ``history_`` as a dict, and stops the search by returning True.
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.
    executor : concurrent.futures.Executor, optional
        Score circuits on its workers. The result does not depend on it.
    device : str
        "cpu", or "cuda" to compute kernels and the autoencoder on a GPU.
    verbose : bool, optional
        Show a progress bar. By default it shows on a terminal.
    random_state : int, optional

    Attributes
    ----------
    feature_map_ : QuantumCircuit
        The chosen circuit. :meth:`encode` gives its parameter values.
    qsvc_ : QSVC
        The model that predicts, from encoded rows.
    pareto_front_ : DataFrame
        A row for each circuit, from small to large. ``search_score`` is what the search selected on, and
        so is optimistic; :func:`evaluate` gives a test score.
    history_ : DataFrame
    stop_reason_ : str
    notes_ : list of str
    validation_rows_ : ndarray
        Under the paper's protocol, the rows that scored circuits and were not trained on.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.1, random_state=0)
    >>> model = AutoQSVC(generations=5, random_state=0).fit(X[:150], y[:150])
    >>> model.score(X[150:], y[150:]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        generations: int | None = None,
        patience: int | None = None,
        max_time: float | None = None,
        num_qubits: int | None = None,
        num_layers: int | None = None,
        max_cluster: int | None = None,
        initial_circuits: Any = None,
        gates: Any = None,
        cost: Any = "gates",
        families: Any = None,
        algorithm: Any = None,
        kernel: str = "auto",
        reducer: Any = "auto",
        loss: str | None = None,
        scoring: Any = None,
        class_weight: Any = None,
        population: int | None = None,
        children: int | None = None,
        crossover: float | None = None,
        flip: float = 0.4,
        protocol: str = "default",
        backend: Any = None,
        design_for: Any = None,
        shots: int = 1024,
        budget: Any = None,
        abandon_jobs: Any = None,
        backend_options: dict[str, Any] | None = None,
        checkpoint: Any = None,
        warm_start: bool = False,
        callback: Any = None,
        n_jobs: int | None = None,
        executor: Any = None,
        device: Any = "cpu",
        verbose: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep_settings(locals())

    @classmethod
    def paper(cls, **settings: Any) -> Self:
        """The image paper's protocol, with any setting overridden.

        It evolves 6 qubits by 11 layers for 2000 generations of 50 + 20, with the overlap kernel and
        C = 1, trains on 75% of the rows and selects on the accuracy of the rest. The probabilities are
        those of the paper's brain run; its COVID run has ``crossover=0.6, flip=0.3``.
        """
        published = {"generations": 2000, "num_qubits": 6, "num_layers": 11, "kernel": "overlap"}
        return cls(**{"protocol": "paper", **published, **settings})

    @property
    def qsvc_(self) -> Any:
        return self.model_.stock_model

    def decision_function(self, X: Any) -> np.ndarray:
        """The margin for ``classes_[1]``; with more classes, each one's worst margin against another."""
        return self._answer(lambda values: decision_values(self.model_.class_scores(values)), X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities, calibrated on the search's held-out rows. The likeliest is the prediction."""
        return self._answer(self.model_.outputs, X)

    def to_qsvc(self) -> Pipeline:
        """A fitted pipeline of :meth:`encode` and a stock ``QSVC``, which predicts as this model does."""
        return self._pipeline("qsvc")
