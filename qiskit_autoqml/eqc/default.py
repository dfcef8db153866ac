"""Setting up the default search for a table, for images or for quantum states, and running it."""

import math
from functools import partial
from typing import Any

import numpy as np

from qiskit_autoqml.eqc import settings
from qiskit_autoqml.eqc.basis.breeder import BasisBreeder
from qiskit_autoqml.eqc.deep.breeder import DeepBreeder
from qiskit_autoqml.eqc.family import EQCFamily, Lineages
from qiskit_autoqml.eqc.folds import Folds, LinearInputs
from qiskit_autoqml.eqc.front import EVOLVED, FIRST, RANDOM, Candidate
from qiskit_autoqml.eqc.mapped import MappedFamily
from qiskit_autoqml.eqc.readout_model import EQCFront
from qiskit_autoqml.eqc.strategy import PATIENCE, DefaultStrategy
from qiskit_autoqml.eqc.wide.breeder import WideBreeder
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.quantum_rows import StateFeatures
from qiskit_autoqml.features.splits import check_splittable, hold_out, stratified_subset
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.model.search_run import SearchRun
from qiskit_autoqml.support.deadline import Deadline
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.messages import Message, Setting
from qiskit_autoqml.support.threads import thread_count
from qiskit_autoqml.term_maps.islands import MAX_ROWS, MIN_ROWS
from qiskit_autoqml.term_maps.space import TermSpace

_GENERATIONS, _SHARPNESS = 60, 4
# The deep family's qubits, by default and if the user asks for more.
_DEEP_QUBITS, _MOST_DEEP_QUBITS = 6, 8
# The wide family has up to 16 qubits, which a state vector still holds, or one for each class up to 64.
_WIDE_QUBITS = 16, 64
# The deep and the mapped family need an outcome for each class, and their readouts grow with the square.
_MOST_ENTANGLED_CLASSES = 8
# A fold trains on at most 1,500 rows, or up to 3,000 if there are so many classes that each has under 50.
_SEARCH_ROWS, _ROWS_OF_A_CLASS, _FINAL_ROWS = (1500, 3000), 50, 20_000
# States of many qubits get fewer rows, to stay within this many amplitudes, but no fewer than so many.
# Each pair is for a fold, and for the final tuning.
_AMPLITUDES, _LEAST_STATES = np.array([2**18, 2**21]), (150, 500)
# Below this many amplitudes, most of the time goes to Python, which threads cannot share.
_THREADED = 2**14
# Under max_time, the search leaves this share for the final tuning. Each gets at least half a second.
_FINAL_SHARE, _LEAST_SECONDS = 0.2, 0.5
# A fall of the loss by less than this share is no improvement.
_WORTHWHILE = 0.01


def search_features(model: Any, data: TrainingData, run: SearchRun) -> tuple[FeatureExtractor, EQCFront]:
    """The wide family and, with few classes, the deep and the mapped one."""
    setup, *seeds = run.seeds().spawn(4)
    classes, rng = int(data.y.max()) + 1, np.random.default_rng(setup)
    least, device_size = (classes - 1).bit_length(), settings.device_size(model.coupling_map) or math.inf
    deep_widths, wide_widths = (
        range(least, int(model.num_qubits or max(least, min(most, device_size))) + 1)
        for most in (_DEEP_QUBITS, int(np.clip(classes, *_WIDE_QUBITS)))
    )
    settings.allowed_edges(model.coupling_map, wide_widths[-1])
    deep_widths = deep_widths[: max(1, _MOST_DEEP_QUBITS + 1 - least)]
    edges = settings.allowed_edges(model.coupling_map, deep_widths[-1])
    features, pool = FeatureExtractor.fit(
        data.X,
        data.y,
        groups=data.groups,
        reducer=model.reducer,
        seed=int(rng.integers(2**31)),
        device=model.device,
        raw=classes <= _MOST_ENTANGLED_CLASSES,
    )
    search_rows = int(np.clip(_ROWS_OF_A_CLASS * classes, *_SEARCH_ROWS))
    positions, inputs = _folds(data, search_rows, _FINAL_ROWS, rng, run), LinearInputs.of(features)
    folds, deadline = positions.reading(lambda rows: inputs.columns(pool[rows])), _search_deadline(run)
    # On fewer rows, most of the time goes to Python, which threads cannot share.
    start = partial(_lineages, model, len(pool) * classes >= 1000)

    families: dict[str, EQCFamily] = {
        "wide": start(WideBreeder(folds, inputs, wide_widths, deadline), seeds[0])
    }
    # A search from format 1 had deep lineages for any number of classes, and keeps them.
    saved = run.progress.state
    if classes <= _MOST_ENTANGLED_CLASSES or (saved and "deep" in saved.get("families", ["deep"])):
        tuning = int(model.sharpness or _SHARPNESS), model.device, deadline
        families["deep"] = start(DeepBreeder(folds, inputs, edges, deep_widths, *tuning), seeds[1])
    if classes <= _MOST_ENTANGLED_CLASSES:
        rows = np.unique(data.groups, return_index=True)[1]
        rows = rng.permutation(rows[stratified_subset(data.y[rows], MAX_ROWS, rng)])[:MAX_ROWS]
        if len(rows) >= MIN_ROWS and np.ptp(data.y[rows]):
            families["mapped"] = MappedFamily(
                TermSpace.over(features, pool, max_width=deep_widths[-1] if edges else 1),
                pool,
                data.y,
                rows,
                positions,
                edges,
                lambda states, seed: _lineages(model, False, BasisBreeder(states, edges, deadline), seed),
                seeds[2],
                thread_count(model.n_jobs),
                deadline,
                model.algorithm == RANDOM,
            )
    candidates, chosen = _front(folds, families, deadline, run)
    if any(formula.count("+") for formula in candidates[chosen]["circuit"].formulas):
        run.notes.append("A classical linear map feeds the circuit: some angles are weighted sums.")
    return features, EQCFront(candidates, chosen, int(model.num_qubits or least))


def search_states(model: Any, data: TrainingData, run: SearchRun) -> tuple[StateFeatures, EQCFront]:
    """The one family that follows the rows' own states."""
    (setup, course), width = run.seeds().spawn(2), data.X.num_qubits
    if model.num_qubits not in (None, width):
        given = Setting("num_qubits", model.num_qubits)
        raise ValueError(
            Message(f"The rows have {width} qubits, so ", given, " cannot apply. Leave it unset.")
        )
    edges = settings.allowed_edges(model.coupling_map, width)
    search_rows, final_rows = np.clip(
        _AMPLITUDES >> width, _LEAST_STATES, [_SEARCH_ROWS[0], _FINAL_ROWS]
    ).tolist()
    # Each fold holds its rows twice over, and tuning needs a few more copies.
    held = 16 * min(len(data.y), search_rows) + 8 * min(len(data.y), final_rows)
    settings.check_memory(width, held, int(data.y.max()) + 1, "Use fewer rows.")
    positions = _folds(data, search_rows, final_rows, np.random.default_rng(setup), run)
    folds, deadline = positions.reading(lambda rows: data.X.states[rows]), _search_deadline(run)
    family = _lineages(model, len(data.y) << width >= _THREADED, BasisBreeder(folds, edges, deadline), course)
    return StateFeatures(width), EQCFront(*_front(folds, {"basis": family}, deadline, run), width)


def _folds(data: TrainingData, search_rows: int, final_rows: int, rng: Any, run: SearchRun) -> Folds:
    assert data.classes is not None
    try:
        check_splittable(data.y, data.classes, data.groups)
    except ValueError as error:
        if not hold_out(data.y, data.groups, rng).any():
            raise
        run.notes.append(f"The validation loss leaves out at least one class. {error}")
    if len(data.y) > final_rows:
        run.notes.append(f"The angles were tuned on a stratified {final_rows:,} of the {len(data.y):,} rows.")
    return Folds.split(data.y, data.weights, data.groups, search_rows, final_rows, rng)


def _lineages(model: Any, is_heavy: bool, breeder: Any, seed: np.random.SeedSequence) -> Lineages:
    threads = thread_count(model.n_jobs) if is_heavy and not uses_torch(model.device) else 1
    return Lineages(breeder, seed, model.children, threads, model.executor, model.algorithm == RANDOM)


def _search_deadline(run: SearchRun) -> Deadline:
    return Deadline(max(_LEAST_SECONDS, (1 - _FINAL_SHARE) * run.deadline.seconds_left))


def _front(
    folds: Folds, families: dict[str, EQCFamily], deadline: Deadline, run: SearchRun
) -> tuple[list[Candidate], int]:
    strategy = DefaultStrategy(folds, families, run.settings.patience, deadline)
    run.evolve(strategy, _GENERATIONS, PATIENCE, deadline)
    candidates, chosen = strategy.front(Deadline(max(_LEAST_SECONDS, run.deadline.seconds_left)))
    if is_random := run.settings.algorithm == RANDOM:
        for candidate in candidates:
            candidate["origin"] = candidate["origin"].replace(EVOLVED, RANDOM)
    firsts = [family.search.first_loss for family in families.values() if isinstance(family, Lineages)]
    if known := [loss for loss in firsts if loss is not None]:
        name = "Random search" if is_random else "Evolution"
        run.notes.append(_improvement_note(name, candidates[chosen], min(known)))
    return candidates, chosen


def _improvement_note(search: str, chosen: Candidate, first_loss: float) -> str:
    """Whether the search did better than the circuits that it began with."""
    first, loss = f"{first_loss:.3f}", f"{chosen['search_loss']:.3f}"
    if chosen["origin"] == FIRST:
        return f"{search} did not improve on the first circuits: the chosen one is among them."
    if chosen["search_loss"] < (1 - _WORTHWHILE) * first_loss:
        return f"{search} improved on the first circuits: the search loss fell from {first} to {loss}."
    return f"{search} did not lower the first circuits' search loss, {first}. The chosen circuit has {loss}."
