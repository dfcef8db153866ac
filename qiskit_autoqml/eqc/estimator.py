"""A classifier that evolves its own variational circuit."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from qiskit.circuit import QuantumCircuit
from sklearn.base import ClassifierMixin

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.engine.variational.simulators import simulator_for
from qiskit_autoqml.eqc.encoding import FixedEncoding
from qiskit_autoqml.eqc.front import Candidate
from qiskit_autoqml.eqc.readout import observables
from qiskit_autoqml.eqc.search import PAPER_GENERATIONS, EQCSearchEstimator
from qiskit_autoqml.support.threads import row_blocks

# Predictions hold at most this much at a time.
_BLOCK_ROWS, _BLOCK_AMPLITUDES = 8192, 2**18


class EQC(ClassifierMixin, EQCSearchEstimator):
    """A variational classifier whose circuit is evolved, and measured against Pauli-Z observables.

    The default evolves the encoding with the circuit and tunes every angle. :meth:`paper` gives the
    protocol of "Evolutionary-enhanced quantum supervised learning model" (arXiv:2311.08081).

    Parameters
    ----------
    generations : int, optional
        Run exactly this many. By default the search stops when the validation loss stalls, or after 60.
    patience : int, optional
        Stop after this many generations without a gain (15 by default, unless ``generations`` is set).
    max_time : float, optional
        Start no new generation after this many seconds.
    num_qubits : int, optional
        The width of ``circuit_``. By default it has as many qubits as earn their cost, up to 6 or two more
        than the classes need; under the paper's protocol, one for each feature.
    reducer : {"auto", "pca", "cae"}, None or a transformer
        "auto" offers circuits the principal components of images, and both the columns and the
        components of tables. ``None`` offers only the columns or pixels. A transformer is cloned.
    class_weight : dict or "balanced", optional
    coupling_map : CouplingMap or list of pairs, optional
        Evolved two-qubit gates stay on these edges. Qubit ``i`` of the circuit is qubit ``i`` of the map.
    sharpness : int, optional
        The power, from 1 to 16, to which the default's loss raises the probabilities. 1 is a smoothed cross
        entropy; the default, 4, favours accuracy and leaves :meth:`predict_proba` cautious.
    children : int
        How many mutants each parent has in a generation.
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
        A sum of Z/I strings for each of ``classes_``, whose expectation value is that class's probability.
    pareto_front_ : DataFrame
        A row for each circuit, from small to large. ``search_loss`` and ``search_score`` come from rows
        that the circuit was tuned on, and so are optimistic; :func:`evaluate` gives a test score.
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

    _sampler: Any = None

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
    def pareto_front_(self) -> pd.DataFrame:  # type: ignore[override]
        self._check_fitted()
        return pd.DataFrame(
            {
                "search_loss": candidate["search_loss"],
                "search_score": candidate["search_score"],
                "qubits": (circuit := self._to_qiskit(candidate)).num_qubits,
                "gates": circuit.size(),
                "two_qubit_gates": circuit.num_nonlocal_gates(),
                "depth": circuit.depth(),
                "features": circuit.num_parameters,
                "chosen": index == self.chosen_,
            }
            for index, candidate in enumerate(self._candidates)
        )

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        return self._in_blocks(X, lambda probabilities: self.classes_[probabilities.argmax(axis=1)])

    def predict_proba(self, X: Any) -> np.ndarray:
        """The expectation values of ``observables_`` after ``circuit_``, (rows, classes)."""
        return self._in_blocks(X, lambda probabilities: probabilities)

    def encode(self, X: Any) -> np.ndarray:
        """The values of ``circuit_.parameters`` for each row."""
        return self._encoded(self._checked(X))

    def select(self, index: int) -> Self:
        """A fitted copy that uses row ``index`` of ``pareto_front_``. Nothing is searched or tuned again."""
        self._refuse_on_backend("select")
        other = self._choosing(index)
        other._use_chosen()
        return other

    def on_backend(self, backend: Any = None, shots: int = 1024, **options: Any) -> Self:
        """A fitted copy whose predictions are measured on ``backend``.

        The options, such as ``seed``, ``budget`` and ``mitigation``, are those of :class:`BackendKernel`.
        """
        from qiskit_autoqml.hardware.outcomes import OutcomeSampler

        self._check_fitted()
        other = copy.copy(self)
        other._sampler = OutcomeSampler(
            self._runnable.over_columns(), range(self._circuit.num_qubits), backend, shots=shots, **options
        )
        return other

    def estimate(self, X: Any) -> Any:
        """The executions, jobs and seconds that predicting ``X`` would take on the backend."""
        if self._sampler is None:
            raise ValueError(
                "This model runs on the exact engine. Use model.on_backend(backend).estimate(X)."
            )
        return self._sampler.estimate(self._runnable.columns(self.encode(X)))

    def _refuse_on_backend(self, action: str) -> None:
        if self._sampler is not None:
            raise ValueError(
                f"This copy runs on a backend, and only predicts. Call {action} on the original model, "
                "and then on_backend on the result."
            )

    def _check_settings(self) -> None:
        self._refuse_on_backend("fit")
        super()._check_settings()

    def _build(self) -> None:
        self._fixed = FixedEncoding(**self._encoding) if self._encoding else None
        self._map = self._fixed.feature_map(self._own_map, self._width) if self._fixed else None
        self._lowered = Circuit.from_gates(1, []) if self._map is None else lower(self._map)
        self._use_chosen()

    def _to_qiskit(self, candidate: Candidate) -> QuantumCircuit:
        evolved = candidate["circuit"]
        circuit = Circuit(max(self._width, evolved.num_qubits), evolved.gates, evolved.angles).to_qiskit()
        return circuit if self._map is None else self._map.compose(circuit)

    def _use_chosen(self) -> None:
        chosen, first = self._candidates[self.chosen_], self._lowered
        self.circuit_ = self._to_qiskit(chosen)
        self.observables_ = observables(chosen["readout"], self.circuit_.num_qubits)
        self._circuit = Circuit.from_gates(
            chosen["circuit"].num_qubits, [*first, *chosen["circuit"]], first.formulas
        )
        self._inputs = chosen["circuit"].features if self._fixed is None else np.arange(self._fixed.inputs)
        # What the engine and devices run: it reads the columns of `encode`.
        self._runnable = self._circuit.with_dense_features() if self._fixed is None else self._circuit
        self._elementary = self._runnable.elementary()

    def _read_features(self) -> np.ndarray:
        return self._inputs

    def _encoded(self, X: Any) -> np.ndarray:
        features = self.features_.transform(X, self._inputs)
        return features if self._fixed is None else self._fixed.values(features)

    def _in_blocks(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """``finish`` of the class probabilities, a block of rows at a time."""
        X = self._checked(X)
        readout = self._candidates[self.chosen_]["readout"]
        if self._sampler is not None:
            # All at once, so that the budget is checked before the first job.
            return finish(self._sampler.probabilities(self._runnable.columns(self._encoded(X))) @ readout)
        simulator, out = simulator_for(self.device), finish(np.ones((1, len(self.classes_))))
        out = np.empty((len(X), *out.shape[1:]), out.dtype)
        blocks = row_blocks(len(X), max(4, min(_BLOCK_ROWS, _BLOCK_AMPLITUDES // len(readout))))
        for block in blocks:
            columns = self._encoded(X if len(blocks) == 1 else X[block])
            out[block] = finish((simulator.outcomes(self._elementary, columns) @ readout).clip(0, 1))
        return out
