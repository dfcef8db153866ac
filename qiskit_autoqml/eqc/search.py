"""How an EQC finds its circuits, under either protocol."""

from numbers import Integral
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from sklearn.utils import check_scalar

from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.eqc import settings
from qiskit_autoqml.eqc.breeding import breeding
from qiskit_autoqml.eqc.default import FINAL_ROWS, LINEAGES, DefaultSearch
from qiskit_autoqml.eqc.encoding import FixedEncoding
from qiskit_autoqml.eqc.front import Candidate
from qiskit_autoqml.eqc.paper import PaperBreeder
from qiskit_autoqml.eqc.readout import outcome_groups
from qiskit_autoqml.eqc.rows import merged_rows
from qiskit_autoqml.evolution.elitist import ElitistSearch
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.splits import check_splittable, hold_out
from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.threads import thread_count

_GENERATIONS, _PATIENCE, PAPER_GENERATIONS = 60, 15, 3000
_SHARPNESS, _MOST_QUBITS = 4, 6
# Threads pay between these numbers of amplitudes: below, Python's share is too large, and above, memory.
_THREADED = range(2**15, 2**24)


class EQCSearchEstimator(EvolvedEstimator):
    """The searching half of ``EQC``."""

    num_qubits: int | None
    reducer: Any
    coupling_map: Any
    sharpness: int | None
    children: int
    feature_map: Any
    mutation_rates: dict[str, float] | None

    _SAVED = (*EvolvedEstimator._SAVED, "_candidates", "_encoding", "_own_map", "_width")
    # A class with a single row is trained on, and only left out of validation.
    _LEAST_OF_A_CLASS = 1
    _candidates: list[Candidate]
    # The fields of a FixedEncoding, under the paper's protocol.
    _encoding: dict[str, Any] | None
    # A copy of the user's feature map, which later changes to the setting cannot reach.
    _own_map: QuantumCircuit | None
    _width: int

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_counts("num_qubits")
        check_scalar(self.children, "children", Integral, min_val=1)
        if self.sharpness is not None:
            check_scalar(self.sharpness, "sharpness", Integral, min_val=1, max_val=16)
        settings.check_protocol_settings(self)

    def _search(self, data: TrainingData, seeds: np.random.SeedSequence) -> None:
        data = merged_rows(data)
        self._own_map = self.feature_map.copy() if isinstance(self.feature_map, QuantumCircuit) else None
        if self.num_qubits is not None:
            settings.check_enough_qubits(self.num_qubits, len(self.classes_))
        (self._search_paper if self.protocol == "paper" else self._search_default)(data, *seeds.spawn(2))

    def _search_default(
        self, data: TrainingData, setup: np.random.SeedSequence, course: np.random.SeedSequence
    ) -> None:
        classes, rng = len(self.classes_), np.random.default_rng(setup)
        try:
            check_splittable(data.y, self.classes_, data.links)
        except ValueError as error:
            if not hold_out(data.y, data.links, rng).any():
                raise
            self.notes_.append(f"The validation loss leaves out at least one class. {error}")
        least = (classes - 1).bit_length()
        most = max(_MOST_QUBITS, least + 2)
        most = self.num_qubits or max(least, min(most, settings.device_size(self.coupling_map) or most))
        settings.check_memory(most, 8, classes, "Lower num_qubits, or leave it unset.")
        edges = settings.allowed_edges(self.coupling_map, most)
        self.features_, pool = FeatureExtractor.fit(
            data.X, data.y, reducer=self.reducer, seed=int(rng.integers(2**31)), device=self.device
        )
        problem = DefaultSearch(
            self.features_,
            pool,
            data.y,
            data.weights,
            data.links,
            edges=edges,
            widths=range(least, most + 1),
            sharpness=int(self.sharpness or _SHARPNESS),
            device=self.device,
            rng=rng,
        )
        search = self._strategy(problem.breeder, course, LINEAGES, problem.is_heavy)
        self._evolve(search, _GENERATIONS, _PATIENCE)
        self._candidates, self.chosen_ = problem.front(search)
        self._encoding, self._width = None, int(self.num_qubits or least)
        if len(pool) > FINAL_ROWS:
            self.notes_.append(
                f"The angles were tuned on a stratified {FINAL_ROWS:,} of the {len(pool):,} rows."
            )

    def _search_paper(
        self, data: TrainingData, setup: np.random.SeedSequence, course: np.random.SeedSequence
    ) -> None:
        classes, given = len(self.classes_), "rx" if self.feature_map is None else self.feature_map
        encoding, self.features_, values = FixedEncoding.fit(
            data.X,
            data.y,
            given,
            self.num_qubits,
            self.reducer,
            seed=int(setup.generate_state(1)[0]),
            device=self.device,
        )
        needed = given.num_qubits if isinstance(given, QuantumCircuit) else encoding.inputs
        width = int(self.num_qubits or needed)
        self._encoding, self._width = vars(encoding), width
        if width < needed:
            raise ValueError(
                f"num_qubits is {width}, but the feature map has {needed} qubits. Leave it unset."
            )
        settings.check_enough_qubits(width, classes, encoding.inputs)
        remedy = (
            "Set a smaller num_qubits to encode that many principal components, or use the default EQC()."
        )
        settings.check_memory(width, 4 * (len(values) + 4), classes, remedy)
        feature_map = encoding.feature_map(given, width)
        lowered = lower(feature_map)
        breeder = PaperBreeder(
            lowered,
            values,
            np.eye(classes)[data.y] * data.weights[:, None],
            outcome_groups(width, classes),
            settings.allowed_edges(self.coupling_map, width),
            settings.mutation_rates(self.mutation_rates),
            feature_map.size(),
            self.device,
        )
        search = self._strategy(breeder, course, 1, len(values) << width in _THREADED)
        self._evolve(search, PAPER_GENERATIONS)
        self._candidates, self.chosen_ = breeder.front(search)

    def _strategy(
        self, breeder: Any, seed: np.random.SeedSequence, lineages: int, threaded: bool
    ) -> ElitistSearch:
        threads = thread_count(self.n_jobs) if threaded and not uses_torch(self.device) else 1
        breed = breeding(breeder, threads, self.executor)
        return ElitistSearch(
            breed,
            seed,
            children=self.children,
            lineages=lineages,
            archiving=self.protocol == "paper",
            size_name="gates",
        )
