"""The one interface of a fitted model, which predictions, plots, diagnostics and exports all use."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.quantum_rows import StateFeatures
from qiskit_autoqml.model.encoding import Encoding
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.threads import map_threads, row_blocks, single_threaded_blas, thread_count

# Rows are encoded this many blocks at a time, because encoders work best on large batches.
_BLOCKS_PER_BATCH = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel(ABC):
    """A circuit, with the encoding in front of it and the trained weights behind it.

    ``values`` always means rows of ``encoding(X)``. They bind in order to the parameters of
    ``quantum_circuit``, and are the features of ``circuit``, which is the same circuit as arrays.
    A regressor's ``classes`` is ``None``. ``on_device`` measures the circuit on a backend, and is
    ``None`` while the model runs on the exact engine. ``training_provenance`` describes the kernel that
    the weights were solved on, unless that was exact.
    """

    encoding: Encoding
    circuit: Circuit
    quantum_circuit: QuantumCircuit
    classes: np.ndarray | None
    on_device: Any = None
    training_provenance: str | None = None
    n_jobs: int | None = None
    device: Any = "cpu"

    @property
    def takes_states(self) -> bool:
        """Whether rows are quantum states, which the circuit follows. ``values`` are then ``QuantumRows``."""
        return isinstance(self.encoding.features, StateFeatures)

    @property
    @abstractmethod
    def block_rows(self) -> int:
        """How many rows one thread answers at a time."""

    @abstractmethod
    def predict(self, values: np.ndarray) -> np.ndarray:
        """The class or the target of each row."""

    @abstractmethod
    def outputs(self, values: np.ndarray) -> np.ndarray:
        """Class probabilities (rows, classes), or a regressor's predictions as one column."""

    @abstractmethod
    def on_backend(self, backend: Any, shots: int, **options: Any) -> Self:
        """A copy with the same weights that measures on ``backend``."""

    @abstractmethod
    def estimate(self, values: np.ndarray) -> Any:
        """What predicting these rows would take on the backend."""

    @abstractmethod
    def rewired(self, circuit: Circuit, translate: Callable[[np.ndarray], np.ndarray]) -> Self:
        """A copy on the exact engine whose equivalent ``circuit`` reads ``translate(values)``."""

    @abstractmethod
    def metadata(self) -> dict[str, Any]:
        """JSON values that tell another program how to use ``quantum_circuit``."""

    @property
    def provenance(self) -> str:
        """How the latest predictions and the weights were made, in words."""
        latest = "Predicted by exact simulation." if self.on_device is None else self.on_device.provenance
        if self.training_provenance is None:
            return f"{latest} The model was trained by exact simulation."
        return f"{latest} The training kernel: {self.training_provenance}"

    def in_blocks(
        self, answer: Callable[[np.ndarray], np.ndarray], X: Any, encode: Callable[..., Any] | None = None
    ) -> np.ndarray:
        """``answer(encode(X))`` in constant memory beyond the result. ``encode`` defaults to ``encoding``."""
        encode, size = encode or self.encoding, self.block_rows
        # A backend gets all rows in one request, so that its budget is checked before the first job.
        if self.on_device is not None or len(X) <= size:
            return answer(encode(X))
        threads = 1 if uses_torch(self.device) else thread_count(self.n_jobs)
        out = None
        with single_threaded_blas():
            for batch in row_blocks(len(X), _BLOCKS_PER_BATCH * size):
                values = encode(X[batch])
                blocks = [values[block] for block in row_blocks(len(values), size)]
                answers = np.concatenate(map_threads(answer, blocks, threads))
                if out is None:
                    out = np.empty((len(X), *answers.shape[1:]), answers.dtype)
                out[batch] = answers
        assert out is not None
        return out


class Front(Protocol):
    """What a search leaves: circuits to choose from, and the choice. It is only data, and is saved whole."""

    @property
    def chosen(self) -> int: ...

    def table(self) -> list[dict[str, Any]]:
        """Each circuit's row of ``pareto_front_``."""

    def choose(self, index: int, n_jobs: int | None, device: Any) -> Self:
        """A copy in which circuit ``index`` is chosen and ready to predict."""

    def model(self, features: FeatureExtractor, classes: np.ndarray | None) -> FittedModel:
        """The chosen circuit's model. Nothing is trained."""
