"""From a kernel estimator's settings to the search that they ask for."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.gate_sets import GateSet
from qiskit_autoqml.circuits.simplify import kernel_index
from qiskit_autoqml.evolution.multi_objective import brood_size
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.learned import RECIPES
from qiskit_autoqml.features.splits import hold_out, stratified_subset
from qiskit_autoqml.hardware.backend_kinds import is_local
from qiskit_autoqml.kernel_search.backend_source import BackendSource
from qiskit_autoqml.kernel_search.costs import Cost
from qiskit_autoqml.kernel_search.default import DefaultSearch
from qiskit_autoqml.kernel_search.family_settings import DEFAULT_MAX_QUBITS, families_for, narrow_cluster
from qiskit_autoqml.kernel_search.final_choice import final_choice, time_needed
from qiskit_autoqml.kernel_search.front import KernelFront
from qiskit_autoqml.kernel_search.maps import given
from qiskit_autoqml.kernel_search.paced import PacedSearch
from qiskit_autoqml.kernel_search.paper import PaperSearch
from qiskit_autoqml.kernel_search.paper_genome import PaperGenome
from qiskit_autoqml.kernel_search.quote import Extent
from qiskit_autoqml.kernel_search.settings import (
    PAPER_GENERATIONS,
    evolution_options,
    gram_source,
    search_data,
    setting,
)
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.model.search_run import SearchRun
from qiskit_autoqml.support.threads import thread_count
from qiskit_autoqml.term_maps.islands import MAX_ROWS

# Islands keep a search going for up to 30 generations without a gain. Under max_time, the clock decides.
_PERSISTENCE, _USUAL_ROWS, _TIMED_GENERATIONS = 30, 300, 10_000
# Views are learned from this many rows for each second of max_time, and from at least so many.
_VIEW_ROWS_A_SECOND, _LEAST_VIEW_ROWS = 500, 400
# On a billed backend, a default search with no length of its own is quoted this many generations of children.
_QUOTED_GENERATIONS = 6
# A child takes about this part of a first circuit's executions, as it shares clusters with its parents.
_NOVELTY = {"default": 0.5, "paper": 0.8}


def search_front(
    settings: Any, data: TrainingData, run: SearchRun
) -> tuple[FeatureExtractor, KernelFront, Any]:
    """The features, the front with its choice trained, and the choice's kernel if it is on a backend."""
    seeds = run.seeds()
    split_seed, search_seed = seeds.spawn(2)
    seed, paper = int(seeds.generate_state(1)[0]), settings.protocol == "paper"
    options = {"reducer": settings.reducer, "paper": paper, "seed": seed, "device": settings.device}
    trains = np.ones(len(data.y), bool)
    if paper:
        trains = ~hold_out(data.strata, data.groups, np.random.default_rng(split_seed))
        if trains.all() or len(np.unique(data.y[trains])) < len(np.unique(data.y)):
            raise ValueError("These groups leave no split with every class in training. Use finer groups.")
        run.attributes["validation_rows_"] = data.positions[~trains]
        options["train"] = trains
    else:
        options |= {"raw": True, "as_given": bool(given.listed(settings.initial_circuits))}
    features, pool = FeatureExtractor.fit(data.X, data.y, groups=data.groups, **options)
    deadline = run.deadline
    if not paper:
        few = _rows_for_views(data, settings.max_time, np.random.default_rng(split_seed))
        features.learn(pool[few], data.y[few], _recipes(settings), thread_count(settings.n_jobs))
        if settings.max_time is not None:
            deadline = deadline.shifted(-min(settings.max_time / 2, time_needed(len(pool))))

    kernel_kind = kernel_index(settings.kernel)
    source, entangler_weight = gram_source(settings, kernel_kind, seed)
    widest = min(narrow_cluster(settings), settings.num_qubits or DEFAULT_MAX_QUBITS)
    fields = {"gram_source": source, "widest_cluster": widest, "learned": features.learned}
    on_backend = settings.backend is not None
    rows = search_data(settings, data, pool, kernel_kind, deadline=deadline, on_backend=on_backend, **fields)
    common = evolution_options(settings)
    search: PaperSearch | DefaultSearch
    if paper:
        common |= {"flip": settings.flip, "entangler_weight": entangler_weight}
        search = PaperSearch(rows, _paper_genome(settings, features), ~trains, search_seed, **common)
    else:
        gate_set = GateSet.of(settings.gates)
        families = families_for(settings, features, pool, gate_set)
        cost = Cost(settings.cost, gate_set, entangler_weight, rows.kernel_kind)
        search = DefaultSearch(
            rows, families, cost, search_seed, persistence=_persistence(settings, len(pool)), **common
        )
        if run.progress.state_format == 1 and run.progress.state is not None:
            run.progress.state = search.from_format_1(run.progress.state)

    with source.interruptible(run.interrupt) if on_backend else nullcontext():
        is_timed = settings.max_time is not None and not paper and not on_backend
        paced = _paced(search, source, run, pool, trains) if on_backend else None
        run.evolve(
            paced or search.strategy,
            _TIMED_GENERATIONS if is_timed else common["generations"],
            setting(settings, "patience"),
            deadline,
        )
        if paced is not None:
            run.notes += paced.notes(run.attributes["stop_reason_"])
        if isinstance(search, PaperSearch):
            finalists, chosen = search.finalists()
        else:
            finalists, chosen, account = final_choice(search, run.deadline)
            run.notes += [*_linear_map_note(features, finalists[chosen].circuit.features), account]
        read = np.unique(np.concatenate([finalist.circuit.features for finalist in finalists]))
        training = features.from_pool(pool, read)[trains], data.y[trains], data.weights[trains]
        front = KernelFront(finalists, settings.kernel, read, *training, rows.tube, rows.huber)
        run.notes += front.notes
        shots = settings.shots if on_backend or settings.design_for is not None else None
        if warning := front.warning(chosen, shots, settings.n_jobs):
            run.notes.append(warning)
        if on_backend and (trained := source.trained(front, chosen, run.notes)):
            return features, trained[0], trained[1]
    return features, front.choose(chosen, settings.n_jobs, settings.device), None


def _paced(
    search: PaperSearch | DefaultSearch, source: BackendSource, run: SearchRun, pool: np.ndarray, trains: Any
) -> PacedSearch:
    """Quote a search on a backend, and pace it so that it keeps to that."""
    settings, done, is_paper = run.settings, run.progress.generations, isinstance(search, PaperSearch)
    length = most = setting(settings, "generations")
    is_open_ended = settings.generations is None or (is_paper and most == PAPER_GENERATIONS)
    if is_open_ended and settings.max_time is None and not is_local(settings.backend):
        # No quote can foresee stagnation, so this one is for the shortest search that may stagnate.
        length = min(most, 1 + (settings.patience or (most if is_paper else _QUOTED_GENERATIONS)))
    patience = setting(settings, "patience") if settings.generations is None else settings.patience
    broods, state = max(0, length - max(1, done)), run.progress.state or {}
    fewest = 0 if settings.max_time else max(0, (patience or math.inf) - state.get("stalled_for", 0))
    extent = Extent(
        broods, fewest, brood_size(search.strategy.algorithm), _NOVELTY[settings.protocol], settings.max_time
    )
    first = search.first_circuits(state.get("genomes"))
    quote = source.start(first, search.validator.pool, pool[trains], pool, extent=extent)

    def ending(stalled_for: int) -> str | None:
        if quote.broods < broods:
            return "max_time"
        return "quote" if length < most and stalled_for < (patience or math.inf) else None

    # The paper chooses its most accurate circuit. The default search scores its finalists afresh.
    choice = (lambda: search.finalists()[0][-1].circuit) if isinstance(search, PaperSearch) else None
    return PacedSearch(search.strategy, quote, done, ending, choice)


def _rows_for_views(
    data: TrainingData, max_time: float | None, rng: np.random.Generator
) -> np.ndarray | slice:
    """A short time limit takes away rows and not views, so that a checkpoint's genomes keep their meaning."""
    if max_time is None:
        return slice(None)
    size = max(_LEAST_VIEW_ROWS, int(min(_VIEW_ROWS_A_SECOND * max_time, len(data.y))))
    return stratified_subset(data.strata, size, rng, least=2)


def _recipes(settings: Any) -> list[str]:
    """The views of the data that layouts may read."""
    # A backend would have to measure a learned view's kernel again for every fold.
    if settings.backend is not None or (settings.families is not None and "layouts" not in settings.families):
        return []
    may_mix = not isinstance(settings.reducer, str | None) or settings.reducer not in (None, "pca")
    return [name for name, recipe in RECIPES.items() if may_mix or not recipe.mixes]


def _linear_map_note(features: FeatureExtractor, read: np.ndarray) -> list[str]:
    learned = features.learned
    if learned is not None and any(learned.views[view].mixes for view in learned.view_of(read) if view >= 0):
        what = "weighted sums of the features, which were learned from the targets"
    elif ((read >= features.num_columns) & (read < len(features.spreads))).any():
        what = "principal components"
    else:
        return []
    return [f"A classical linear map feeds the circuit that the search chose: its angles are {what}."]


def _paper_genome(settings: Any, features: FeatureExtractor) -> PaperGenome:
    qubits = settings.num_qubits or 6
    return PaperGenome(
        qubits, qubits * (settings.num_layers or 11), len(features.spreads), not features.num_columns
    )


def _persistence(settings: Any, rows: int) -> float:
    if settings.patience is not None or settings.backend is not None:
        return 0
    # More rows make a generation slower, and a hidden map easier to see.
    generations = _PERSISTENCE * _USUAL_ROWS / np.clip(rows, _USUAL_ROWS, MAX_ROWS)
    return generations if settings.max_time is None else math.inf
