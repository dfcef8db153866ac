"""How an EQC finds its circuits, under either protocol."""

from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.eqc import settings
from qiskit_autoqml.eqc.breeding import breeding
from qiskit_autoqml.eqc.default import FINAL_ROWS, LINEAGES, DefaultSearch
from qiskit_autoqml.eqc.encoding import FixedEncoding
from qiskit_autoqml.eqc.paper import PaperBreeder
from qiskit_autoqml.eqc.readout import outcome_groups
from qiskit_autoqml.eqc.readout_model import EQCFront
from qiskit_autoqml.eqc.rows import merged_rows
from qiskit_autoqml.evolution.elitist import ElitistSearch
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.splits import check_splittable, hold_out
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.model.search_run import SearchRun
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.threads import thread_count

_GENERATIONS, _PATIENCE, PAPER_GENERATIONS = 60, 15, 3000
_SHARPNESS, _MOST_QUBITS = 4, 6
# Threads pay between these numbers of amplitudes: below, Python's share is too large, and above, memory.
_THREADED = range(2**15, 2**24)


def search_front(model: Any, data: TrainingData, run: SearchRun) -> tuple[FeatureExtractor, EQCFront, None]:
    """The features and the front. EQC never searches on a backend."""
    data = merged_rows(data)
    if model.num_qubits is not None:
        settings.check_enough_qubits(model.num_qubits, len(data.classes))
    search = _search_paper if model.protocol == "paper" else _search_default
    return *search(model, data, run), None


def _search_default(model: Any, data: TrainingData, run: SearchRun) -> tuple[FeatureExtractor, EQCFront]:
    setup, course = run.seeds().spawn(2)
    classes, rng = len(data.classes), np.random.default_rng(setup)
    try:
        check_splittable(data.y, data.classes, data.groups)
    except ValueError as error:
        if not hold_out(data.y, data.groups, rng).any():
            raise
        run.notes.append(f"The validation loss leaves out at least one class. {error}")
    least = (classes - 1).bit_length()
    most = max(_MOST_QUBITS, least + 2)
    most = model.num_qubits or max(least, min(most, settings.device_size(model.coupling_map) or most))
    settings.check_memory(most, 8, classes, "Lower num_qubits, or leave it unset.")
    edges = settings.allowed_edges(model.coupling_map, most)
    features, pool = FeatureExtractor.fit(
        data.X,
        data.y,
        groups=data.groups,
        reducer=model.reducer,
        seed=int(rng.integers(2**31)),
        device=model.device,
    )
    problem = DefaultSearch(
        features,
        pool,
        data.y,
        data.weights,
        data.groups,
        edges=edges,
        widths=range(least, most + 1),
        sharpness=int(model.sharpness or _SHARPNESS),
        device=model.device,
        rng=rng,
    )
    search = _strategy(model, problem.breeder, course, LINEAGES, problem.is_heavy)
    run.evolve(search, _GENERATIONS, _PATIENCE)
    if len(pool) > FINAL_ROWS:
        run.notes.append(f"The angles were tuned on a stratified {FINAL_ROWS:,} of the {len(pool):,} rows.")
    return features, EQCFront(*problem.front(search), int(model.num_qubits or least))


def _search_paper(model: Any, data: TrainingData, run: SearchRun) -> tuple[FeatureExtractor, EQCFront]:
    setup, course = run.seeds().spawn(2)
    classes, given = len(data.classes), "rx" if model.feature_map is None else model.feature_map
    encoding, features, values = FixedEncoding.fit(
        data.X,
        data.y,
        given,
        model.num_qubits,
        model.reducer,
        seed=int(setup.generate_state(1)[0]),
        device=model.device,
    )
    needed = given.num_qubits if isinstance(given, QuantumCircuit) else encoding.inputs
    width = int(model.num_qubits or needed)
    if width < needed:
        raise ValueError(f"num_qubits is {width}, but the feature map has {needed} qubits. Leave it unset.")
    settings.check_enough_qubits(width, classes, encoding.inputs)
    remedy = "Set a smaller num_qubits to encode that many principal components, or use the default EQC()."
    settings.check_memory(width, 4 * (len(values) + 4), classes, remedy)
    feature_map = encoding.feature_map(given, width)
    lowered = lower(feature_map)
    breeder = PaperBreeder(
        lowered,
        values,
        np.eye(classes)[data.y] * data.weights[:, None],
        outcome_groups(width, classes),
        settings.allowed_edges(model.coupling_map, width),
        settings.mutation_rates(model.mutation_rates),
        feature_map.size(),
        model.device,
    )
    search = _strategy(model, breeder, course, 1, len(values) << width in _THREADED)
    run.evolve(search, PAPER_GENERATIONS)
    # A copy, which later changes to the setting cannot reach.
    own_map = given.copy() if isinstance(given, QuantumCircuit) else None
    return features, EQCFront(*breeder.front(search), width, encoding, own_map)


def _strategy(
    model: Any, breeder: Any, seed: np.random.SeedSequence, lineages: int, threaded: bool
) -> ElitistSearch:
    threads = thread_count(model.n_jobs) if threaded and not uses_torch(model.device) else 1
    breed = breeding(breeder, threads, model.executor)
    return ElitistSearch(
        breed,
        seed,
        children=model.children,
        lineages=lineages,
        archiving=model.protocol == "paper",
        size_name="gates",
    )
