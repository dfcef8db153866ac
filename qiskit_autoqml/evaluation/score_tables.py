"""From the outputs of each outer split to scores, intervals and a verdict."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer

from qiskit_autoqml.evaluation import uncertainty
from qiskit_autoqml.evaluation.outer_folds import OuterFolds
from qiskit_autoqml.evaluation.outer_splits import are_in_time_order
from qiskit_autoqml.evaluation.outputs import can_score, score_or_nan

_POOLED_NOTE = (
    "The score is undefined on a split, such as one that lacks a class, so it was computed on all splits' "
    "test rows together."
)


def score_tables(
    work: OuterFolds, outputs: Any, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Each split's scores, their means with intervals and paired tests, and notes."""
    scorer, is_accuracy = get_scorer(work.metric), work.metric == "accuracy"
    tested = np.concatenate([split.test for split in work.splits])
    truth, classes = work.truth[tested], work.data.classes
    group, distinct = pd.factorize(work.data.groups[tested])
    blocks = min(uncertainty.MOST_BLOCKS, len(distinct))
    if are_in_time_order(work.splits):
        # Neighbours in time err together, so they are left out together.
        blocks = min(blocks, uncertainty.BLOCKS_IN_TIME)
        block = group * blocks // len(distinct)
    else:
        block = rng.permutation(len(distinct))[group] % blocks
    split = np.repeat(range(len(outputs)), [len(split.test) for split in work.splits])

    def scores(name: str, masks: Iterable[np.ndarray]) -> np.ndarray:
        pooled = {key: np.concatenate([output[name][key] for output in outputs]) for key in outputs[0][name]}
        if is_accuracy:
            right = pooled["predict"] == truth
            return np.array([right[rows].mean() for rows in masks])
        parts = (({key: values[rows] for key, values in pooled.items()}, truth[rows]) for rows in masks)
        return np.array([score_or_nan(scorer, part, classes, labels) for part, labels in parts])

    # The scorer may need an output, such as margins, that a baseline does not have.
    names = [name for name, methods in outputs[0].items() if can_score(scorer, methods, work.truth, classes)]
    by_split = pd.DataFrame({name: scores(name, (split == k for k in range(len(outputs)))) for name in names})
    left_out = {name: scores(name, (block != k for k in range(blocks))) for name in names}
    means, notes = by_split.mean(), []
    if by_split.isna().any(axis=None):
        means, notes = pd.Series({name: scores(name, [split >= 0])[0] for name in names}), [_POOLED_NOTE]
    if means.isna().any():
        raise ValueError("The score is undefined on these test rows, which lack a class. Test more rows.")

    inflation = uncertainty.variance_inflation(len(np.unique(tested)), [len(s.train) for s in work.splits])
    table, ours = {}, names[0]
    for name, score in means.items():
        error = uncertainty.jackknife_error(left_out[name], inflation)
        low, high = uncertainty.score_interval(score, error, blocks)
        if is_accuracy:
            low, high = uncertainty.accuracy_interval(score, error, len(distinct) / inflation)
        table[name] = {"score": score, "low": low, "high": high}
        if name != ours:
            lead = means[ours] - score
            paired = uncertainty.jackknife_error(left_out[ours] - left_out[name], inflation)
            table[name] |= {"lead": lead, "p_value": uncertainty.p_value(lead, paired, blocks)}
    return by_split, pd.DataFrame.from_dict(table, orient="index"), notes


def verdict(table: pd.DataFrame) -> str:
    ours, rival = table.index[:2]
    lead, p = table.loc[rival, ["lead", "p_value"]]
    if p >= 1 - uncertainty.LEVEL:
        return f"{ours} and the {rival} are not significantly different ({lead:+.3f}, p = {p:.2f})."
    direction = "better" if lead > 0 else "worse"
    return f"{ours} is significantly {direction} than the {rival} ({lead:+.3f}, p = {p:.2g})."
