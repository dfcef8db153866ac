"""Setting up the paper's search, and running it."""

from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.eqc import settings
from qiskit_autoqml.eqc.breeding import breeding
from qiskit_autoqml.eqc.paper.breeder import PaperBreeder
from qiskit_autoqml.eqc.paper.encoding import FixedEncoding
from qiskit_autoqml.eqc.readout import outcome_groups
from qiskit_autoqml.eqc.readout_model import EQCFront
from qiskit_autoqml.evolution.elitist import ElitistSearch
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.model.search_run import SearchRun
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.messages import Message, Setting
from qiskit_autoqml.support.threads import thread_count

PAPER_GENERATIONS = 3000
# Threads pay between these numbers of amplitudes: below, Python's share is too large, and above, memory.
_THREADED = range(2**15, 2**24)


def search_paper(model: Any, data: TrainingData, run: SearchRun) -> tuple[FeatureExtractor, EQCFront]:
    setup, course = run.seeds().spawn(2)
    classes, given = int(data.y.max()) + 1, "rx" if model.feature_map is None else model.feature_map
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
        problem = f" is {width}, but the feature map has {needed} qubits. Leave it unset."
        raise ValueError(Message(Setting("num_qubits"), problem))
    settings.check_enough_qubits(width, classes, encoding.inputs)
    remedy = Message(
        "Set a smaller ",
        Setting("num_qubits"),
        " to encode that many principal components, or use the default search.",
    )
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
    is_heavy = len(values) << width in _THREADED and not uses_torch(model.device)
    breed = breeding(breeder, thread_count(model.n_jobs) if is_heavy else 1, model.executor)
    search = ElitistSearch(breed, course, children=model.children, archiving=True, size_name="gates")
    run.evolve(search, PAPER_GENERATIONS)
    # A copy, which later changes to the setting cannot reach.
    own_map = given.copy() if isinstance(given, QuantumCircuit) else None
    return features, EQCFront(*breeder.front(search), width, encoding, own_map)
