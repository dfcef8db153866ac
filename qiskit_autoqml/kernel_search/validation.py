"""Cross-validating batches of circuits: on threads, on an executor, or on another kernel source."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.engine.batch import Outcomes, Splits, cross_validate_gram, cross_validate_queue
from qiskit_autoqml.engine.losses import LOSS, SCORE, SHARPNESS
from qiskit_autoqml.engine.paths import circuit_gram
from qiskit_autoqml.engine.smo import LANES
from qiskit_autoqml.engine.states import to_panels
from qiskit_autoqml.evolution.workers import Workers
from qiskit_autoqml.features.splits import assign_folds
from qiskit_autoqml.kernel_search.data import SearchData, target_units
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.model.scoring import OutOfFoldScorer, refined_sharpness
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.messages import Message, Setting
from qiskit_autoqml.support.threads import map_threads, row_blocks

# Given a Gram matrix, C and the splits, it fills one entry of the outcomes, as cross_validate_gram does.
Fitness = Callable[[np.ndarray, float, Splits, Outcomes, int], None]

_BATCHES = 8
_TOLERANCE, _MOST_REPEATS = 1e-2, 8
_JACKKNIFE_BLOCKS = 10
# Under a user's scorer, the smooth loss only breaks ties.
_TIE_BREAK = 1e-4


class Validator:
    """Scores circuits on fixed ``folds`` (repeats, rows), where -1 is a row that is never held out.

    ``fitness`` turns a circuit's Gram matrix into its outcomes. The default, the compiled SVM, runs on
    the engine's matrices without returning to Python.
    """

    def __init__(
        self,
        data: SearchData,
        folds: np.ndarray,
        *,
        tolerance: float,
        fitness: Fitness | None = None,
    ) -> None:
        self.fitness, self.data = fitness, replace(data, executor=None)
        classes, size = data.classes, len(data.y)
        order = np.arange(size) if classes is None else np.argsort(data.y, kind="stable")
        rows = data.subset(order)
        self.kernel_kind, self.source, self.threads = data.kernel_kind, data.gram_source, data.threads
        self.pool, self.columns = rows.pool, to_panels(rows.pool, np.float32)
        if classes is None:
            units, truth, starts = target_units(rows.y, rows.weights), rows.y, np.array([0, size])
        else:
            units, truth, starts = (
                (0.0, 1.0),
                classes[rows.y],
                np.searchsorted(rows.y, range(len(classes) + 1)),
            )
        folds = np.ascontiguousarray(folds[:, order], np.int32)
        self.splits = Splits(
            (rows.y - units[0]) / units[1], rows.weights, starts, folds, data.epsilon, tolerance
        )
        self.held = np.flatnonzero(folds[0] >= 0)
        self.decision_shape = (len(folds), max(1, (len(starts) - 1) * (len(starts) - 2) // 2), size)
        self.scorer = None
        if data.scoring is not None:
            self.scorer = OutOfFoldScorer(data.scoring, truth, rows.weights, classes, units)
        require_memory(
            self.threads
            * 8.0
            * (size * (size + 2.0**data.widest_cluster) + np.prod(self.decision_shape, dtype=float)),
            f"Scoring circuits that may entangle {data.widest_cluster} qubits on {size} rows",
            Message("Lower ", Setting("num_qubits"), " or ", Setting("max_cluster"), ", or use fewer rows."),
        )
        self.known: dict[int, np.ndarray] = {}
        self.workers: Workers | None = None
        if data.executor is not None and not getattr(self.source, "runs_in_main_process", False):
            self.workers = Workers(data.executor, self)

    def verdicts(self, designs: Designs) -> np.ndarray:
        """The loss, score and sharpness of each design. No circuit is scored twice."""
        keys = designs.keys()
        fresh = {key: index for index, key in enumerate(keys) if key not in self.known}
        if fresh:
            indices = np.fromiter(fresh.values(), np.int64)
            # The longest first, so that no thread is left with one at the end.
            indices = indices[np.argsort(-designs.entanglers[indices])]
            verdicts = self._spread("batch_verdicts", designs.take(indices))
            self.known.update(zip((keys[index] for index in indices), verdicts, strict=True))
        return np.array([self.known[key] for key in keys])

    def evidence(self, designs: Designs) -> tuple[np.ndarray, np.ndarray]:
        """The verdicts, and for each design independent terms whose mean varies as its loss does."""
        both = self._spread("batch_evidence", designs)
        return both[:, :3], both[:, 3:]

    def row_losses(self, designs: Designs) -> np.ndarray:
        """Each design's smooth loss on each row, whatever the scorer."""
        return self._outcomes(designs, self.threads, keep_decisions=True).row_losses

    def batch_verdicts(self, designs: Designs, threads: int = 1) -> np.ndarray:
        return self._outcomes(designs, threads, keep_decisions=self.scorer is not None).verdicts

    def batch_evidence(self, designs: Designs, threads: int = 1) -> np.ndarray:
        evidence = []
        # A few at a time, because many classes make the decision values large.
        for block in row_blocks(len(designs), 4 * threads):
            outcomes = self._outcomes(designs.take(block), threads, keep_decisions=True)
            for verdict, row_losses, decisions in zip(*outcomes, strict=True):
                terms = self._terms(row_losses, decisions, verdict[SHARPNESS])
                if len(self.splits.class_starts) > 3:
                    truth, weights = self.splits.targets.astype(int), self.splits.weights
                    verdict[SHARPNESS] = refined_sharpness(decisions, truth, weights, verdict[SHARPNESS])
                evidence.append(np.r_[verdict, terms])
        return np.array(evidence)

    def _terms(self, row_losses: np.ndarray, decisions: np.ndarray, sharpness: float) -> np.ndarray:
        if self.scorer is None:
            return row_losses * self.splits.weights / self.splits.weights.mean()
        # A score such as AUC has no term for each row, so use the jackknife's pseudo-values.
        blocks = min(_JACKKNIFE_BLOCKS, len(self.held))
        remainders = [np.delete(self.held, slice(block, None, blocks)) for block in range(blocks)]
        return np.nan_to_num([(blocks - 1) * self.scorer(decisions, sharpness, rows) for rows in remainders])

    def _spread(self, method: str, designs: Designs) -> np.ndarray:
        if self.workers is None:
            return getattr(self, method)(designs, self.threads)
        batches = [np.arange(start, len(designs), _BATCHES) for start in range(min(_BATCHES, len(designs)))]
        results = self.workers.map(method, [designs.take(batch) for batch in batches])
        return np.concatenate(results)[np.argsort(np.concatenate(batches))]

    def _exact_gram(self, circuit: Circuit, pool: np.ndarray, gamma: float) -> np.ndarray:
        return circuit_gram(circuit, self.kernel_kind, pool, gamma=gamma)

    def _outcomes(self, designs: Designs, threads: int, keep_decisions: bool) -> Outcomes:
        count, size = len(designs), len(self.pool)
        decisions = np.empty((count * keep_decisions, *self.decision_shape))
        outcomes = Outcomes(np.empty((count, 3)), np.empty((count, size)), decisions)
        if self.source is None and self.fitness is None and designs.is_elementary:
            queue, circuits = np.zeros(1, np.int64), (designs.gates, designs.angles, designs.Cs)
            arguments = (
                queue,
                *circuits,
                designs.num_qubits,
                self.kernel_kind,
                self.columns,
                self.splits,
                outcomes,
            )
            map_threads(lambda _: cross_validate_queue(*arguments), range(min(threads, count)), threads)
        else:
            # Designs that differ only in C share a Gram matrix.
            alike = defaultdict(list)
            for index, key in enumerate(designs.keys(with_C=False)):
                alike[key].append(index)

            def score(indices: list[int]) -> None:
                circuit, gamma = designs.circuit(indices[0]), designs.gamma(indices[0])
                K = np.zeros((len(self.columns) * LANES,) * 2, np.float32)
                K[:size, :size] = (self.source or self._exact_gram)(circuit, self.pool, gamma)
                np.fill_diagonal(K, 1.0)
                for index in indices:
                    (self.fitness or cross_validate_gram)(K, designs.Cs[index], self.splits, outcomes, index)

            map_threads(score, list(alike.values()), threads if self.source is None else 1)
        if self.scorer is not None:
            for verdict, values in zip(outcomes.verdicts, decisions, strict=True):
                verdict[SCORE] = self.scorer(values, verdict[SHARPNESS], self.held)
                if not np.isfinite(verdict[SCORE]):
                    raise ValueError(
                        f"The scorer returned {verdict[SCORE]}. Use one that is defined for any predictions."
                    )
                verdict[LOSS] = _TIE_BREAK * verdict[LOSS] + abs(self.scorer.perfect - verdict[SCORE])
        return outcomes


def cross_validator(rows: SearchData, predictions: int, rng: np.random.Generator) -> Validator:
    """A validator on fresh folds, which are repeated until about so many ``predictions`` are held out."""
    repeats = int(np.clip(round(predictions / len(rows.y)), 1, _MOST_REPEATS))
    folds = assign_folds(rows.strata, rows.groups, rng, repeats=repeats)
    return Validator(rows, folds, tolerance=_TOLERANCE)
