"""How well a model does on rows that its search never saw, beside classical baselines."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils import check_consistent_length, check_scalar
from tqdm import tqdm

from qiskit_autoqml.estimators.base import EvolvedEstimator
from qiskit_autoqml.estimators.inputs import TrainingData, checked_features, checked_target
from qiskit_autoqml.estimators.kernel_model import KernelEstimator
from qiskit_autoqml.features.splits import (
    assign_folds,
    check_splittable,
    hold_out,
    linked_rows,
    target_strata,
)
from qiskit_autoqml.reporting import uncertainty
from qiskit_autoqml.reporting.diagnostics import kernel_diagnostics
from qiskit_autoqml.reporting.outer_folds import OuterFolds, input_of_last_step, last_step
from qiskit_autoqml.search.scoring import score_outputs
from qiskit_autoqml.search.workers import Workers
from qiskit_autoqml.support.threads import single_threaded_blas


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
        splits = len(self.split_scores)
        heading = (
            f"Held-out {self.metric} on {len(self.predictions)} rows in {splits} split{'s' * (splits > 1)}"
        )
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
    model, seed = clone(model), int(np.random.default_rng(random_state).integers(2**31))
    final, rng = last_step(model), np.random.default_rng(seed)
    scoring = getattr(final, "scoring", None) if scoring is None else scoring
    metric = scoring or ("accuracy" if is_classifier(model) else "r2")
    scorer = get_scorer(metric)
    if isinstance(final, EvolvedEstimator):
        executor = executor or final.executor
        if test is None:
            # Each split is another search, so none may resume from another's file.
            final.set_params(checkpoint=None, warm_start=False, executor=None)
        else:
            # A lone split would busy one worker, so its search gets them instead.
            final.set_params(warm_start=False, executor=executor)
            executor = None
        if getattr(final, "backend", None) is not None:
            from qiskit_autoqml.hardware.budget import Budget

            executor = None
            final.set_params(budget=Budget.for_backend(final.backend, final.budget))  # type: ignore[attr-defined]

    with single_threaded_blas():
        data = _checked_data(model, X, y, groups)
        folds, notes = _outer_folds(data, splits, test, rng)
        work = OuterFolds(model, data, folds, scoring, seed, groups is not None)
        models, outputs = zip(*_run(work, executor), strict=True)
        diagnostics = [_diagnose(fitted, work, fold) for fold, fitted in enumerate(models)]
    split_scores, table = _tables(scorer, metric == "accuracy", work, outputs, rng)
    tested = [np.flatnonzero(folds == fold) for fold in range(len(models))]
    rows, name = np.concatenate(tested), table.index[0]
    predicted = np.concatenate([output[name]["predict"] for output in outputs])
    predictions = pd.DataFrame({"split": folds[rows], "true": work.truth[rows], "predicted": predicted}, rows)
    score, low, high = table.iloc[0, :3].tolist()
    described = metric if isinstance(metric, str) else "score"
    frames = (table, split_scores, predictions.sort_index(), pd.DataFrame(diagnostics))
    return Evaluation(described, score, (low, high), _verdict(table), *frames, list(models), notes)


def _checked_data(model: Any, X: Any, y: Any, groups: Any) -> TrainingData:
    # A pipeline may begin with an imputer.
    has_gaps = (
        model is not last_step(model) and isinstance(X, np.ndarray) and X.ndim == 2 and pd.isna(X).any()
    )
    X = X if has_gaps else checked_features(X)
    y, classes = checked_target(y, is_classifier(model), "evaluate")
    check_consistent_length(X, y)
    links = linked_rows(pd.DataFrame(X) if has_gaps else X, groups)
    return TrainingData(X, y, classes, np.ones(len(y)), links, target_strata(y) if classes is None else y)


def _outer_folds(
    data: TrainingData, splits: int, test: Any, rng: np.random.Generator
) -> tuple[np.ndarray, list[str]]:
    independent = len(np.unique(data.links))
    notes = []
    if independent < len(data.links):
        notes.append(
            f"The {len(data.links)} rows count as {independent}: copies and groups were kept together."
        )
    if test is not None and np.ndim(test):
        test = np.asarray(test)
        if test.dtype != bool or test.shape != data.y.shape:
            raise ValueError(f"test must be a share, or {len(data.y)} booleans that mark the test rows.")
        leaked = test & np.isin(data.links, data.links[~test])
        if leaked.any():
            notes.append(
                f"{leaked.sum()} test rows were not scored: a copy or group mate is in the training rows."
            )
        folds = np.where(leaked, -2, np.where(test, 0, -1))
    else:
        if data.classes is not None:
            check_splittable(data.y, data.classes, data.links, least=3)
        if test is None:
            check_scalar(splits, "splits", Integral, min_val=2, max_val=independent)
            return assign_folds(data.strata, data.links, rng, splits)[0], notes
        check_scalar(test, "test", float, min_val=0, max_val=1, include_boundaries="neither")
        folds = np.where(hold_out(data.strata, data.links, rng, test), 0, -1)
    if len(np.unique(data.links[folds == 0])) < 2 or not (folds == -1).any():
        raise ValueError(
            "The split leaves too few independent rows to train on or to test. Hold out another share."
        )
    return folds, notes


def _run(work: OuterFolds, executor: Any) -> list[Any]:
    folds = range(work.folds.max() + 1)
    if executor is not None:
        return Workers(executor, work).map("run", folds)
    verbose, results = getattr(last_step(work.model), "verbose", False), []
    silent = len(folds) == 1 or (None if verbose is None else not verbose)
    for fold in tqdm(folds, unit="split", disable=silent):
        results.append(work.run(fold))
        # Ctrl-C ends a lone search early and keeps its best; here it must end them all.
        if len(folds) > 1 and getattr(last_step(results[-1][0]), "stop_reason_", None) == "interrupted":
            raise KeyboardInterrupt
    return results


def _diagnose(model: Any, work: OuterFolds, fold: int) -> dict[str, float]:
    final, test = last_step(model), work.folds == fold
    if not isinstance(final, EvolvedEstimator):
        return {}
    figures = {"search_score": final.pareto_front_["search_score"].iloc[final.chosen_]}
    if isinstance(final, KernelEstimator) and test.sum() > 1:
        figures |= kernel_diagnostics(
            final, input_of_last_step(model, work.data.rows(test)), work.truth[test]
        )
    return figures


def _tables(
    scorer: Any, is_accuracy: bool, work: OuterFolds, outputs: Any, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each split's scores, and their means with intervals and paired tests."""
    tested = [np.flatnonzero(work.folds == fold) for fold in range(len(outputs))]
    truth, classes = work.truth[np.concatenate(tested)], work.data.classes
    groups, group = np.unique(work.data.links[np.concatenate(tested)], return_inverse=True)
    blocks = min(uncertainty.MOST_BLOCKS, len(groups))
    block, split = rng.permutation(len(groups))[group] % blocks, work.folds[np.concatenate(tested)]

    split_scores, left_out = {}, {}
    for name, methods in outputs[0].items():
        pooled = {method: np.concatenate([output[name][method] for output in outputs]) for method in methods}
        if is_accuracy:
            right = pooled["predict"] == truth
        scores = []
        try:
            for rows in [split == k for k in range(len(outputs))] + [block != k for k in range(blocks)]:
                part = {method: values[rows] for method, values in pooled.items()}
                scores.append(
                    right[rows].mean() if is_accuracy else score_outputs(scorer, part, classes, truth[rows])
                )
        except AttributeError:
            if not split_scores:
                raise
            # The scorer needs an output, such as probabilities, that this baseline does not have.
            continue
        split_scores[name], left_out[name] = scores[: len(outputs)], np.array(scores[len(outputs) :])

    table, means = {}, pd.DataFrame(split_scores).mean()
    ours = means.index[0]
    for name, score in means.items():
        error = uncertainty.jackknife_error(left_out[name], len(outputs))
        low, high = uncertainty.score_interval(score, error, blocks)
        if is_accuracy:
            trials = len(groups) / uncertainty.variance_inflation(len(outputs))
            low, high = uncertainty.accuracy_interval(score, error, trials)
        table[name] = {"score": score, "low": low, "high": high}
        if name != ours:
            lead, paired = (
                means[ours] - score,
                uncertainty.jackknife_error(left_out[ours] - left_out[name], len(outputs)),
            )
            table[name] |= {"lead": lead, "p_value": uncertainty.p_value(lead, paired, blocks)}
    return pd.DataFrame(split_scores), pd.DataFrame.from_dict(table, orient="index")


def _verdict(table: pd.DataFrame) -> str:
    ours, rival = table.index[:2]
    lead, p = table.loc[rival, ["lead", "p_value"]]
    if p >= 1 - uncertainty.LEVEL:
        return f"{ours} and the {rival} are not significantly different ({lead:+.3f}, p = {p:.2f})."
    direction = "better" if lead > 0 else "worse"
    return f"{ours} is significantly {direction} than the {rival} ({lead:+.3f}, p = {p:.2g})."
