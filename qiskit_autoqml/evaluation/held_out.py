"""How well a model does on rows that its search never saw, beside classical baselines."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from qiskit_autoqml.evaluation.diagnostics import kernel_diagnostics
from qiskit_autoqml.evaluation.outer_folds import (
    OuterFolds,
    input_of_last_step,
    last_step,
    prepared_folds,
    run_folds,
)
from qiskit_autoqml.evaluation.score_tables import score_tables, verdict
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.kernel_search.estimator import KernelEstimator
from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.support.messages import counted
from qiskit_autoqml.support.threads import single_threaded_blas

_STATES_NOTE = "The baselines got each state's exact Pauli expectations on single and neighbouring qubits."


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of :func:`evaluate`. Every score but ``search_score`` is on unseen rows.

    Attributes
    ----------
    score : float
        The model's mean over the splits.
    interval : tuple of float
        Its 95% interval.
    verdict : str
        Whether it differs significantly from the tuned SVM.
    table : DataFrame
        For the model and each baseline: ``score``, ``low``, ``high``, the model's ``lead`` over it, and
        the ``p_value`` of that lead.
    split_scores : DataFrame
        A row for each split and a column for each model.
    predictions : DataFrame
        ``split``, ``true`` and ``predicted``, indexed by the position of each tested row.
    diagnostics : DataFrame
        For each split, ``search_score`` and what :func:`kernel_diagnostics` returns, where they apply.
    models : list
        The fitted model of each split.
    notes : list of str
    """

    metric: str
    score: float
    interval: tuple[float, float]
    verdict: str
    table: pd.DataFrame
    split_scores: pd.DataFrame
    predictions: pd.DataFrame
    diagnostics: pd.DataFrame
    models: list[Any]
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        rows, splits = self.predictions.index.nunique(), counted(len(self.split_scores), "split")
        heading = f"Held-out {self.metric} on {rows} rows in {splits}"
        table = self.table.to_string(float_format="{:.3f}".format, na_rep="")
        return "\n".join([f"{heading}, with 95% intervals:", table, self.verdict, *self.notes])


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    random_state: int | None = 0,
    *,
    splits: int = 5,
    test: Any = None,
    cv: Any = None,
    scoring: Any = None,
    executor: Any = None,
) -> Evaluation:
    """Fit ``model`` afresh on each split, search included, and score it on the rows left out.

    A tuned RBF SVM, the paper's MLP and a constant prediction get the same features and splits. Copies
    of a row, and rows with the same ``groups`` value, are never on both sides of a split.

    Parameters
    ----------
    model : estimator or Pipeline
        It is cloned, and not changed.
    X, y, groups
        As for ``fit``.
    random_state : int, optional
        Seeds the splits, the baselines, and the model unless it has its own seed.
    splits : int
        The number of stratified folds.
    test : float or boolean array, optional
        Use one split instead: this share of the rows, or these rows. The model's ``checkpoint`` then applies.
    cv : splitter or iterable of (train, test) positions, optional
        Use these splits instead, such as ``TimeSeriesSplit()`` for rows in time order. A test row with a
        copy or group mate among its training rows is not scored. A number is taken as ``splits``.
    scoring : str or scorer, optional
        By default the model's ``scoring``, or else accuracy or R^2.
    executor : concurrent.futures.Executor, optional
        Run the splits on its workers. By default the model's own.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from qiskit_autoqml import AutoQSVC
    >>> result = evaluate(AutoQSVC(generations=2), *load_iris(return_X_y=True), splits=2)
    >>> result.score > 0.9
    True
    """
    with single_threaded_blas():
        how = {"splits": splits, "test": test, "cv": cv}
        work, executor, rng, notes = prepared_folds(
            model, X, y, groups, random_state, scoring, executor, **how
        )
        models, outputs = zip(*run_folds(work, executor), strict=True)
        diagnostics = [_diagnose(fitted, work, fold) for fold, fitted in enumerate(models)]
    split_scores, table, more = score_tables(work, outputs, rng)
    notes += more + _model_notes(models) + [_STATES_NOTE] * isinstance(work.data.X, QuantumRows)
    warned = [(split, one.pop("warning")) for split, one in enumerate(diagnostics) if "warning" in one]
    notes += [f"Split {split}: " * (len(models) > 1) + warning for split, warning in warned[:1]]
    rows, name = np.concatenate([split.test for split in work.splits]), table.index[0]
    folds = np.repeat(range(len(work.splits)), [len(split.test) for split in work.splits])
    predicted = np.concatenate([output[name]["predict"] for output in outputs])
    predictions = pd.DataFrame({"split": folds, "true": work.truth[rows], "predicted": predicted}, rows)
    score, low, high = table.iloc[0, :3].tolist()
    frames = (table, split_scores, predictions.sort_index(kind="stable"), pd.DataFrame(diagnostics))
    return Evaluation(work.metric_name, score, (low, high), verdict(table), *frames, list(models), notes)


def _model_notes(models: tuple[Any, ...]) -> list[str]:
    """What the splits' models did to the data, and measured. Notes alike but for figures come once."""
    notes: dict[str, str] = {}
    for split, final in enumerate(map(last_step, models)):
        own = final.features_.notes if isinstance(final, EvolvedEstimator) else []
        is_on_backend = isinstance(final, KernelEstimator) and final.backend is not None
        for note in [*own, final.provenance] if is_on_backend else own:
            prefix = f"Split {split}: " * (len(models) > 1)
            notes.setdefault(re.sub(r"[\d,]+", "", note), prefix + note)
    return list(notes.values())


def _diagnose(model: Any, work: OuterFolds, fold: int) -> dict[str, Any]:
    final, test = last_step(model), work.splits[fold].test
    if not isinstance(final, EvolvedEstimator):
        return {}
    figures = {"search_score": final.pareto_front_["search_score"].iloc[final.chosen_]}
    if isinstance(final, KernelEstimator) and len(test) > 1:
        figures |= kernel_diagnostics(
            final, input_of_last_step(model, work.data.rows(test)), work.truth[test]
        )
    return figures
