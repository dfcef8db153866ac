"""A classifier that evolves its own variational circuit."""

from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from sklearn.utils import check_scalar

from qiskit_autoqml.eqc import settings
from qiskit_autoqml.eqc.calibration import Calibration
from qiskit_autoqml.eqc.paper.search import PAPER_GENERATIONS
from qiskit_autoqml.eqc.readout_model import EQCFront, ReadoutModel
from qiskit_autoqml.eqc.search import search_front
from qiskit_autoqml.model.classifier import EvolvedClassifier

if TYPE_CHECKING:
    from qiskit_machine_learning.neural_networks import EstimatorQNN


class EQC(EvolvedClassifier):
    """A variational classifier whose circuit is evolved, and measured against Pauli-Z observables.

    The default evolves the encoding with the circuit and tunes every angle. :meth:`paper` gives the
    protocol of "Evolutionary-enhanced quantum supervised learning model" (arXiv:2311.08081).

    Parameters
    ----------
    generations : int, optional
        Run exactly this many. By default the search stops when every family of circuits has stalled, or
        after 60.
    patience : int, optional
        Stop a family after this many generations without a gain. By default each has its own, at most 15.
    max_time : float, optional
        End the fit after about this many seconds, final tuning included.
    num_qubits : int, optional
        The width of ``circuit_``. By default it has as many qubits as earn their cost, up to 16 or, with
        more classes, one for each up to 64. Under the paper's protocol it has one for each feature.
    reducer : {"auto", "pca", "cae"}, None or a transformer
        "auto" offers circuits the principal components of images, and both the columns and the
        components of tables. ``None`` offers only the columns or pixels. A transformer is cloned.
    class_weight : dict or "balanced", optional
    coupling_map : CouplingMap or list of pairs, optional
        Evolved two-qubit gates stay on these edges. Qubit ``i`` of the circuit is qubit ``i`` of the map.
    sharpness : int, optional
        The power, from 1 to 16, to which the deep family's loss raises the expectation values. 1 is a
        smoothed cross entropy, and the default, 4, favours accuracy.
    children : int
        How many mutants each parent has in a generation.
    algorithm : None or "random"
        "random" draws each child afresh, as a control for evolution.
    protocol : {"default", "paper"}
    feature_map : {"rx", "zz"} or QuantumCircuit, optional
        The fixed encoding of the paper's protocol.
    mutation_rates : dict, optional
        The relative rates of "insert", "delete", "replace" and "modify" under the paper's protocol; equal
        by default. One that the dict leaves out never happens.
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
        "cpu", or "cuda" to simulate on a GPU through torch.
    verbose : bool, optional
        Show a progress bar. By default it shows on a terminal.
    random_state : int, optional

    Attributes
    ----------
    circuit_ : QuantumCircuit
        The chosen circuit, without measurements. :meth:`encode` gives its parameter values.
    observables_ : list of SparsePauliOp
        A sum of Z/I strings for each of ``classes_``. The class with the largest expectation is predicted.
    calibration_ : (scale, smoothing) or None
        The logits are ``scale * log(values + smoothing)``, or ``scale * values`` if ``smoothing`` is None.
    pareto_front_ : DataFrame
        A row for each circuit, from small to large, with its ``family`` and ``origin``. ``search_loss`` and
        ``search_score`` guided the search, and so are optimistic; :func:`evaluate` gives a test score.
    history_ : DataFrame
    stop_reason_ : str
    notes_ : list of str

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.1, random_state=0)
    >>> model = EQC(generations=10, random_state=0).fit(X[:150], y[:150])
    >>> model.score(X[150:], y[150:]) > 0.9
    True
    """

    # A class with a single row is trained on, and only left out of validation.
    _LEAST_OF_A_CLASS = 1
    _search = search_front

    num_qubits: int | None
    reducer: Any
    coupling_map: Any
    sharpness: int | None
    children: int
    algorithm: str | None
    feature_map: Any
    mutation_rates: dict[str, float] | None
    front_: EQCFront
    model_: ReadoutModel

    def __init__(
        self,
        *,
        generations: int | None = None,
        patience: int | None = None,
        max_time: float | None = None,
        num_qubits: int | None = None,
        reducer: Any = "auto",
        class_weight: Any = None,
        coupling_map: Any = None,
        sharpness: int | None = None,
        children: int = 4,
        algorithm: str | None = None,
        protocol: str = "default",
        feature_map: Any = None,
        mutation_rates: dict[str, float] | None = None,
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
    def paper(cls, feature_map: Any = "rx", **overrides: Any) -> Self:
        """The paper's protocol, with any setting overridden.

        One parent and four children evolve fixed-angle gates for 3000 generations, on the cross entropy
        of all rows. "rx" scales each feature into [0, 2 pi); "zz" and a ``QuantumCircuit`` take the columns
        unscaled, in the order of the circuit's ``parameters``.
        """
        published = {"protocol": "paper", "feature_map": feature_map, "generations": PAPER_GENERATIONS}
        return cls(**{**published, **overrides})

    @property
    def circuit_(self) -> QuantumCircuit:
        return self.model_.quantum_circuit

    @property
    def observables_(self) -> list[SparsePauliOp]:
        return self.model_.observables

    @property
    def calibration_(self) -> Calibration | None:
        return self.model_.calibration

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, (rows, classes).

        These are the :meth:`expectation_values` after ``calibration_``. The paper's protocol leaves them raw.
        """
        return self._answer(self.model_.outputs, X)

    def expectation_values(self, X: Any) -> np.ndarray:
        """The expectation values of ``observables_`` after ``circuit_``, (rows, classes). A row sums to 1."""
        return self._answer(self.model_.expectation_values, X)

    def to_qnn(
        self, feature_map: QuantumCircuit | None = None, **options: Any
    ) -> tuple["EstimatorQNN", np.ndarray]:
        """An ``EstimatorQNN`` over :meth:`encode`, and the weights at which it gives the expectation values.

        Every evolved rotation's offset is a free weight, and so is the factor of one that reads data. The
        options, such as ``estimator``, go to ``EstimatorQNN``; by default it is exact. A model of quantum
        rows needs a ``feature_map`` that prepares the states, whose parameters become the network's inputs.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = EQC(generations=1, num_qubits=2, random_state=0).fit(X, y)
        >>> network, weights = model.to_qnn()
        >>> np.allclose(network.forward(model.encode(X[:2]), weights), model.expectation_values(X[:2]))
        True
        """
        from qiskit_autoqml.eqc.network import estimator_qnn

        takes_states, (before, evolved) = self.model_.takes_states, self.front_.parts()
        if takes_states and getattr(feature_map, "num_qubits", None) != before.num_qubits:
            raise ValueError(
                "A network reads numbers, and this model's rows are quantum states. Pass feature_map=, "
                f"a circuit of {before.num_qubits} qubits whose parameters prepare them."
            )
        if feature_map is not None and not takes_states:
            raise ValueError("feature_map is for a model of quantum rows. This circuit has its own encoding.")
        return estimator_qnn(feature_map if takes_states else before, evolved, self.observables_, **options)

    def select(self, index: int) -> Self:
        """A fitted copy that uses row ``index`` of ``pareto_front_``. Nothing is searched or tuned again."""
        self._refuse_on_backend("select")
        return super().select(index)

    def ablations(self) -> dict[str, dict[str, Any]]:
        """For :func:`ablate`, the settings that take each part of this fit's search away, by name."""
        if self.protocol == "paper":
            return {"no evolution": {"generations": 1}}
        as_long = {"generations": len(self.history_), "patience": None}
        return {
            "no evolution": {"algorithm": "random", "children": 1, "generations": 1},
            "random search": {"algorithm": "random", **as_long},
            "no entanglers": {"coupling_map": []},
        }

    def _refuse_on_backend(self, action: str) -> None:
        if self.__sklearn_is_fitted__() and self.model_.on_device is not None:
            raise ValueError(
                f"This copy runs on a backend, and only predicts. Call {action} on the original model, "
                "and then on_backend on the result."
            )

    def _check_settings(self) -> None:
        self._refuse_on_backend("fit")
        super()._check_settings()
        self._check_counts("num_qubits")
        check_scalar(self.children, "children", Integral, min_val=1)
        if self.sharpness is not None:
            check_scalar(self.sharpness, "sharpness", Integral, min_val=1, max_val=16)
        settings.check_protocol_settings(self)
