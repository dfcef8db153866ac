"""Cross-validating batches of circuits: on threads, on an executor, or on another kernel source."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import inf, prod
from operator import call

import numpy as np

from qiskit_autoqml.engine.batch import Outcomes, cross_validate_gram, cross_validate_queue, gram_room
from qiskit_autoqml.engine.losses import LOSS, SCORE, SLOPE, UNOPPOSED
from qiskit_autoqml.engine.smo import Splits
from qiskit_autoqml.evolution.workers import Workers
from qiskit_autoqml.features.splits import assign_folds
from qiskit_autoqml.kernel_search.data import SearchData, target_units
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.fold_features import FoldFeatures
from qiskit_autoqml.kernel_search.sources import ExactSource
from qiskit_autoqml.model.scoring import OutOfFoldScorer, refined_slope
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.messages import Message, Setting
from qiskit_autoqml.support.threads import map_threads, row_blocks

# Given a Gram matrix, C and the splits, it fills one entry of the outcomes, as cross_validate_gram does.
Fitness = Callable[[np.ndarray, float, Splits, Outcomes, int, int, int], None]

_BATCHES, _PREDICTIONS_AT_ONCE, _DECISIONS_AT_ONCE = 8, 3000, 1_000_000
_TOLERANCE, _MOST_REPEATS = 1e-2, 8
_JACKKNIFE_BLOCKS = 10
# Under a user's scorer, the smooth loss only breaks ties.
_TIE_BREAK = 1e-4
# Further columns of the verdicts from ``evidence``.
_SMOOTH_LOSS, _BASE_SHARE, _EVIDENCE_COLUMNS = 3, 4, 5
# Fitting the slope costs a parameter, as in Akaike's criterion. Some slope stays, to keep the rows' order.
_SLOPE_COST, _LEAST_TRUST = 2.0, 0.02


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
        rows = self.data.subset(order)
        self.kernel_kind, self.source, self.threads = data.kernel_kind, data.gram_source, data.threads
        if classes is None:
            units, truth, starts = target_units(rows.y, rows.weights), rows.y, np.array([0, size])
        else:
            units = (0.0, 1.0)
            truth = classes[rows.y]
            starts = np.searchsorted(rows.y, range(len(classes) + 1))
        folds = np.ascontiguousarray(folds[:, order], np.int32)
        targets = (rows.y - units[0]) / units[1]
        self.splits = Splits(targets, rows.weights, starts, folds, data.epsilon, data.huber, tolerance)
        self.pool, self.features = rows.pool, FoldFeatures(rows, folds)
        self.held = np.flatnonzero(folds[0] >= 0)
        self.decision_shape = (len(folds), max(1, (len(starts) - 1) * (len(starts) - 2) // 2), size)
        self.scorer = None
        if data.scoring is not None:
            self.scorer = OutOfFoldScorer(data.scoring, truth, rows.weights, classes, units)
        require_memory(
            self.threads * 8.0 * (size * (size + 2.0**data.widest_cluster) + prod(self.decision_shape)),
            f"Scoring circuits that may entangle {data.widest_cluster} qubits on {size} rows",
            Message("Lower ", Setting("num_qubits"), " or ", Setting("max_cluster"), ", or use fewer rows."),
        )
        self.known: dict[int, np.ndarray] = {}
        self.seconds = 0.0
        self.workers: Workers | None = None
        # A backend's budget, job queue and credentials are in this process.
        if data.executor is not None and not data.on_backend:
            self.workers = Workers(data.executor, self)

    def verdicts(self, designs: Designs) -> np.ndarray:
        """The loss, score and calibration slope of each design. No circuit is scored twice."""
        keys = designs.keys()
        fresh = {key: index for index, key in enumerate(keys) if key not in self.known}
        if fresh:
            indices = np.fromiter(fresh.values(), np.int64)
            # The longest first, so that no thread is left with one at the end.
            indices = indices[(-designs.entanglers[indices]).argsort()]
            started = time.monotonic()
            verdicts = self._spread("batch_verdicts", designs.take(indices))
            self.seconds += time.monotonic() - started
            self.known.update(zip([keys[index] for index in indices.tolist()], verdicts, strict=True))
        return np.array([self.known[key] for key in keys])

    def losses_in_time(self, designs: Designs) -> np.ndarray:
        """Each design's loss, or infinity for those that are not reached before the data's deadline."""
        if not self.data.deadline.is_set:
            return self.verdicts(designs)[:, LOSS]
        losses = np.full(len(designs), inf)
        for block in row_blocks(len(designs), self.designs_at_once):
            if not self.data.deadline.has_passed:
                losses[block] = self.verdicts(designs.take(block))[:, LOSS]
        return losses

    @property
    def designs_at_once(self) -> int:
        """How many designs keep every thread busy for a moment, between looks at the clock."""
        predictions = self.splits.folds.size
        return (_BATCHES if self.workers else self.threads) * max(1, _PREDICTIONS_AT_ONCE // predictions)

    def evidence(self, designs: Designs) -> tuple[np.ndarray, np.ndarray]:
        """The verdicts, and for each design independent terms whose mean varies as its loss does.

        These verdicts have the further columns that :meth:`trust` reads.
        """
        both = self._spread("batch_evidence", designs)
        return both[:, :_EVIDENCE_COLUMNS], both[:, _EVIDENCE_COLUMNS:]

    def trust(self, verdicts: np.ndarray, optimism: np.ndarray) -> np.ndarray:
        """The share of each design's slope to keep, if its loss is too low by the factor ``optimism``.

        The best of many circuits has some skill even on noise. The slope shrinks as that skill does when
        the optimism is taken back, down to the slope that only gives the classes' base rates.
        """
        if self.data.classes is None:
            return np.ones(len(verdicts))
        shares = (
            np.add.reduceat(self.splits.weights, self.splits.class_starts[:-1]) / self.splits.weights.sum()
        )
        chance, loss, floor = (1 - shares @ shares) / 2, verdicts[:, _SMOOTH_LOSS], verdicts[:, _BASE_SHARE]
        honest = loss * optimism * np.exp(_SLOPE_COST / self.data.independent_rows)
        kept = np.maximum(chance - honest, 0) / np.maximum(chance - loss, 1e-12)
        return np.maximum(floor + kept * (1 - floor), _LEAST_TRUST)

    def calibrations(self, designs: Designs) -> np.ndarray:
        """For three classes or more: the verdicts from every pair, with the calibration slope for a model."""
        return self._spread("batch_calibrations", designs)

    def row_losses(self, designs: Designs) -> np.ndarray:
        """Each design's smooth loss on each row, whatever the scorer."""
        return self._outcomes(designs, self.threads).row_losses

    def batch_verdicts(self, designs: Designs, threads: int = 1) -> np.ndarray:
        # The paper's single split is scored by libsvm's vote, exactly as the fitted model would predict.
        by_vote = len(self.held) < len(self.pool) and len(self.splits.class_starts) > 3
        return self._outcomes(designs, threads, by_vote).verdicts

    def batch_evidence(self, designs: Designs, threads: int = 1) -> np.ndarray:
        return np.array(
            [
                np.r_[
                    verdict,
                    np.average(row_losses, weights=self.splits.weights),
                    self._base_share(margins),
                    self._terms(row_losses, decisions, verdict[SLOPE]),
                ]
                for verdict, row_losses, margins, decisions in self._each(designs, threads, every_pair=False)
            ]
        )

    def batch_calibrations(self, designs: Designs, threads: int = 1) -> np.ndarray:
        verdicts, truth, weights = [], self.splits.targets.astype(int), self.splits.weights
        for verdict, _, _, decisions in self._each(designs, threads, every_pair=True):
            verdict[SLOPE] = refined_slope(decisions, truth, weights, verdict[SLOPE])
            verdicts.append(verdict)
        return np.array(verdicts)

    def _each(self, designs: Designs, threads: int, every_pair: bool) -> Iterator[tuple[np.ndarray, ...]]:
        # Many classes make the decision values large.
        at_once = max(2 * threads, _DECISIONS_AT_ONCE // prod(self.decision_shape))
        for block in row_blocks(len(designs), at_once):
            yield from zip(*self._outcomes(designs.take(block), threads, every_pair), strict=True)

    def _base_share(self, margins: np.ndarray) -> float:
        """The share of the mean margin for a row's own class that shuffled labels would get too."""
        weights, starts = self.splits.weights, self.splits.class_starts[:-1]
        means = np.where(margins == UNOPPOSED, 0, margins).mean(axis=0)
        sums = np.add.reduceat(means * weights[:, None], starts)
        sizes = np.add.reduceat(weights, starts)[:, None]
        shuffled = sizes * (sums - sums.T) / (sizes + sizes.T)
        return float(np.clip(shuffled.sum() / sums.sum(), 0, 1)) if sums.sum() > 0 else 1.0

    def _terms(self, row_losses: np.ndarray, decisions: np.ndarray, slope: float) -> np.ndarray:
        if self.scorer is None:
            return row_losses * self.splits.weights / self.splits.weights.mean()
        # A score such as AUC has no term for each row, so use the jackknife's pseudo-values.
        blocks = min(_JACKKNIFE_BLOCKS, len(self.held))
        remainders = [np.delete(self.held, slice(block, None, blocks)) for block in range(blocks)]
        return np.nan_to_num([(blocks - 1) * self.scorer(decisions, slope, rows) for rows in remainders])

    def _spread(self, method: str, designs: Designs) -> np.ndarray:
        if self.workers is None:
            return getattr(self, method)(designs, self.threads)
        batches = [np.arange(start, len(designs), _BATCHES) for start in range(min(_BATCHES, len(designs)))]
        results = self.workers.map(method, [designs.take(batch) for batch in batches])
        return np.concatenate(results)[np.argsort(np.concatenate(batches))]

    def _jobs(
        self, designs: Designs, view: int, readers: np.ndarray, outcomes: Outcomes, threads: int
    ) -> list[Callable[[], None]]:
        """Calls that together fill the outcomes of ``readers``, the indices of designs that read one view."""
        size = len(self.pool)
        if self.source is None and self.fitness is None and designs.is_elementary:
            circuits = (designs.gates, designs.angles, designs.Cs, designs.num_qubits, self.kernel_kind)
            rows = (self.features.panels(view, threads), self.splits)
            drain = partial(cross_validate_queue, readers, np.zeros(1, np.int64), *circuits, *rows, outcomes)
            return [lambda: drain(gram_room(size))] * min(threads, len(readers))
        pools, fitness = self.features.pools(view, threads), self.fitness or cross_validate_gram
        # Designs that differ only in C share a Gram matrix.
        alike = defaultdict(list)
        for index, key in zip(readers.tolist(), designs.take(readers).keys(with_C=False), strict=True):
            alike[key].append(index)

        def score(indices: list[int]) -> None:
            circuit, gamma = designs.circuit(indices[0]), designs.gamma(indices[0])
            K = gram_room(size)
            for part, pool in enumerate(pools):
                K[:size, :size] = (self.source or ExactSource(self.kernel_kind))(circuit, pool, gamma)
                for index in indices:
                    fitness(K, designs.Cs[index], self.splits, outcomes, index, part, len(pools))

        return [partial(score, indices) for indices in alike.values()]

    def _outcomes(self, designs: Designs, threads: int, every_pair: bool = False) -> Outcomes:
        (repeats, pairs, size), count = self.decision_shape, len(designs)
        margins = np.full((count, repeats, size, len(self.splits.class_starts) - 1), UNOPPOSED, np.float32)
        decisions = np.empty((count, repeats * (every_pair or self.scorer is not None), pairs, size))
        outcomes = Outcomes(np.empty((count, 3)), np.empty((count, size)), margins, decisions)
        designs, views = self.features.by_view(designs)
        # All views share the threads, so that none waits at the end of each.
        jobs = [job for group in views.items() for job in self._jobs(designs, *group, outcomes, threads)]
        map_threads(call, jobs, threads if self.source is None else 1)
        if self.scorer is not None:
            for verdict, values in zip(outcomes.verdicts, decisions, strict=True):
                verdict[SCORE] = self.scorer(values, verdict[SLOPE], self.held)
                if not np.isfinite(verdict[SCORE]):
                    raise ValueError(
                        f"The scorer returned {verdict[SCORE]}. Use one that is defined for any predictions."
                    )
                verdict[LOSS] = _TIE_BREAK * verdict[LOSS] + abs(self.scorer.perfect - verdict[SCORE])
        return outcomes


def cross_validator(rows: SearchData, predictions: int, rng: np.random.Generator) -> Validator:
    """A validator on fresh folds, which are repeated until they hold out about ``predictions`` rows."""
    repeats = int(np.clip(round(predictions / len(rows.y)), 1, _MOST_REPEATS))
    folds = assign_folds(rows.strata, rows.groups, rng, repeats=repeats)
    return Validator(rows, folds, tolerance=_TOLERANCE)
