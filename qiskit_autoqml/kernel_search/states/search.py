"""From a kernel estimator's settings to its search on quantum rows."""

from typing import Any, cast

import numpy as np

from qiskit_autoqml.circuits.gate_sets import GateSet
from qiskit_autoqml.circuits.gates import GATES, KINDS, NONE
from qiskit_autoqml.circuits.simplify import FIDELITY
from qiskit_autoqml.features.quantum_rows import QuantumRows, StateFeatures
from qiskit_autoqml.kernel_search.costs import Cost
from qiskit_autoqml.kernel_search.settings import evolution_options, gram_source, search_data, setting
from qiskit_autoqml.kernel_search.sources import ShotNoiseSource
from qiskit_autoqml.kernel_search.states.front import StateFront
from qiskit_autoqml.kernel_search.states.genome import BasisGenome
from qiskit_autoqml.kernel_search.states.problem import StateSearch
from qiskit_autoqml.kernels.states import check_state_kernel
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.model.search_run import SearchRun
from qiskit_autoqml.support.messages import Message, Setting

_DEFAULT_LAYERS = 6
_BACKEND_NOTE = (
    "The kernel was chosen on the exact states of the rows. Only the chosen one was measured on the backend."
)
_INTERRUPTED_NOTE = (
    "Nothing was submitted after Ctrl-C, so the model was trained, and predicts, by exact simulation."
)


def search_states(settings: Any, data: TrainingData, run: SearchRun) -> tuple[StateFeatures, StateFront, Any]:
    """The features, the front with its choice trained, and the choice's kernel if it is on a backend."""
    _check_settings(settings, data.X)
    width, gate_set = data.X.num_qubits, GateSet.of(settings.gates)
    layers, cluster = settings.num_layers or _DEFAULT_LAYERS, settings.max_cluster or width
    source, entangler_weight = gram_source(settings, FIDELITY, int(run.seeds().generate_state(1)[0]))
    options = evolution_options(settings)
    rows = search_data(settings, data, np.arange(len(data.y))[:, None], FIDELITY)
    search = StateSearch(
        rows,
        data.X.states,
        source if isinstance(source, ShotNoiseSource) else None,
        BasisGenome(width, layers, cluster, _gate_kinds(gate_set, width), settings.kernel),
        Cost(settings.cost, gate_set, entangler_weight),
        run.seeds(),
        **options,
    )
    run.evolve(search.strategy, options["generations"], setting(settings, "patience"))
    finalists, chosen, account = search.finalists()
    training = data.X, data.y, data.weights
    front = StateFront(finalists, settings.kernel, np.arange(0), *training, rows.tube, rows.huber)
    run.notes += [*front.notes, account]
    if settings.backend is not None and run.interrupt.received:
        run.notes.append(_INTERRUPTED_NOTE)
    elif settings.backend is not None:
        from qiskit_autoqml.kernels.backend_states import BackendStateKernel

        device = {name: value for name, value in source.options.items() if name != "kind"}
        measured = BackendStateKernel(
            *front.kernel_settings(chosen), seed=source.seed, budget=source.budget, **device
        )
        with source.interruptible(run.interrupt):
            source.start_training(measured, front.training_rows(chosen))
            if trained := source.trained(front, chosen, run.notes, measured):
                run.notes.append(_BACKEND_NOTE)
                return StateFeatures(width), cast(StateFront, trained[0]), measured
    return StateFeatures(width), front.choose(chosen, settings.n_jobs, settings.device), None


def _check_settings(settings: Any, X: QuantumRows) -> None:
    if settings.protocol == "paper":
        raise ValueError("The paper's protocol encodes numbers, and these rows are states. Use the default.")
    if settings.kernel != "auto":
        check_state_kernel(settings.kernel)
    for name in ("initial_circuits", "families"):
        if getattr(settings, name) is not None:
            raise ValueError(Message("Quantum rows need no feature map, so leave ", Setting(name), " unset."))
    if (settings.num_qubits or X.num_qubits) < X.num_qubits:
        limit = Setting("num_qubits", settings.num_qubits)
        raise ValueError(Message(f"The rows are states of {X.num_qubits} qubits, more than ", limit, "."))
    if settings.backend is not None:
        X.check_runs_on_backend()


def _gate_kinds(gate_set: GateSet, width: int) -> tuple[int, ...]:
    """The rotations and CX, or what stands in for them, and any gate of the table that the user named."""
    kinds = {*gate_set.substitutes.tolist(), *(KINDS.get(name, NONE) for name in gate_set.names or ())}
    return tuple(sorted(kind for kind in kinds - {NONE} if GATES[kind].num_qubits <= width))
