"""What the settings that all kernel searches share stand for."""

from typing import Any

import numpy as np

from qiskit_autoqml.evolution.multi_objective import for_bit_strings
from qiskit_autoqml.kernel_search.backend_source import BackendSource
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.maps import given
from qiskit_autoqml.kernel_search.random_search import RandomSearch
from qiskit_autoqml.kernel_search.solvers import HUBER
from qiskit_autoqml.kernel_search.sources import ExactSource, ShotNoiseSource
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.threads import thread_count

PAPER_GENERATIONS = 2000
# What a setting left at None means, by default and in the paper.
_DEFAULTS = {
    "population": (40, 50),
    "children": (32, 20),
    "crossover": (0.15, 0.7),
    "generations": (100, PAPER_GENERATIONS),
    "patience": (12, None),
}


def setting(settings: Any, name: str) -> Any:
    value = getattr(settings, name)
    return _DEFAULTS[name][settings.protocol == "paper"] if value is None else value


def evolution_options(settings: Any) -> dict[str, Any]:
    """The arguments that every kernel search takes."""
    options = {
        name: setting(settings, name) for name in ("population", "children", "crossover", "generations")
    }
    algorithm = RandomSearch() if settings.algorithm == "random" else settings.algorithm
    is_ours = isinstance(algorithm, RandomSearch | None)
    return options | {"algorithm": algorithm if is_ours else for_bit_strings(algorithm)}


def search_data(
    settings: Any, data: TrainingData, pool: np.ndarray, kernel_kind: int, **fields: Any
) -> SearchData:
    # The paper's SVM, and the user's own map as given, are those of a stock QSVC.
    is_stock = settings.protocol == "paper" or given.listed(settings.initial_circuits)
    fields["huber"] = HUBER if (settings.loss or ("hinge" if is_stock else "huber")) == "huber" else 0.0
    fields |= {"epsilon": float(getattr(settings, "epsilon", 0.0)), "scoring": settings.scoring}
    fields |= {"threads": thread_count(settings.n_jobs), "executor": settings.executor}
    return SearchData(
        pool, data.y, data.classes, data.weights, data.groups, data.strata, kernel_kind, **fields
    )


def gram_source(settings: Any, kernel_kind: int, seed: int) -> tuple[Any, float]:
    """What replaces the compiled engine, if anything, and how many local gates a CX counts as."""
    if settings.backend is not None:
        options = {"shots": settings.shots, "kind": settings.kernel, "abandon_jobs": settings.abandon_jobs}
        options |= {"backend": settings.backend, **(settings.backend_options or {})}
        remembers = settings.protocol != "paper"
        return BackendSource(settings.shared_budget(), seed, remembers=remembers, **options), 2.0
    if settings.design_for is not None:
        from qiskit_autoqml.hardware.target import two_qubit_error

        error = two_qubit_error(settings.design_for)
        # One-qubit gates on today's devices err about once in 3,000.
        return ShotNoiseSource(kernel_kind, settings.shots, error, seed), float(np.clip(3000 * error, 2, 30))
    return ExactSource(kernel_kind, settings.device) if uses_torch(settings.device) else None, 2.0
