"""From the outputs of each outer split to scores, intervals and a verdict."""

from typing import Any

import numpy as np
import pandas as pd

from qiskit_autoqml.evaluation import uncertainty
from qiskit_autoqml.evaluation.outer_folds import OuterFolds
from qiskit_autoqml.model.scoring import score_outputs


def score_tables(
    scorer: Any, is_accuracy: bool, work: OuterFolds, outputs: Any, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each split's scores, and their means with intervals and paired tests."""
    tested = [np.flatnonzero(work.folds == fold) for fold in range(len(outputs))]
    truth, classes = work.truth[np.concatenate(tested)], work.data.classes
    distinct, group = np.unique(work.data.groups[np.concatenate(tested)], return_inverse=True)
    blocks = min(uncertainty.MOST_BLOCKS, len(distinct))
    block, split = rng.permutation(len(distinct))[group] % blocks, work.folds[np.concatenate(tested)]

    split_scores: dict[str, list[float]] = {}
    left_out = {}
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
            trials = len(distinct) / uncertainty.variance_inflation(len(outputs))
            low, high = uncertainty.accuracy_interval(score, error, trials)
        table[name] = {"score": score, "low": low, "high": high}
        if name != ours:
            lead, paired = (
                means[ours] - score,
                uncertainty.jackknife_error(left_out[ours] - left_out[name], len(outputs)),
            )
            table[name] |= {"lead": lead, "p_value": uncertainty.p_value(lead, paired, blocks)}
    return pd.DataFrame(split_scores), pd.DataFrame.from_dict(table, orient="index")


def verdict(table: pd.DataFrame) -> str:
    ours, rival = table.index[:2]
    lead, p = table.loc[rival, ["lead", "p_value"]]
    if p >= 1 - uncertainty.LEVEL:
        return f"{ours} and the {rival} are not significantly different ({lead:+.3f}, p = {p:.2f})."
    direction = "better" if lead > 0 else "worse"
    return f"{ours} is significantly {direction} than the {rival} ({lead:+.3f}, p = {p:.2g})."
