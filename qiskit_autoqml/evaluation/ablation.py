"""What each part of a search adds, measured by taking it away."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_scalar

from qiskit_autoqml.evaluation.outer_folds import (
    OuterFolds,
    input_of_last_step,
    last_step,
    prepared_folds,
    run_folds,
)
from qiskit_autoqml.evaluation.outputs import outputs_of
from qiskit_autoqml.evaluation.score_tables import score_tables
from qiskit_autoqml.evaluation.uncertainty import LEVEL
from qiskit_autoqml.kernel_search.family_settings import NoCircuitError
from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.support.messages import counted
from qiskit_autoqml.support.threads import single_threaded_blas

FULL, AS_GIVEN = "full search", "your map as given"
_SIZES = ["qubits", "gates", "cx"]
_SEEDS_FOR_ONE_SPLIT = 3


@dataclass(frozen=True, repr=False)
class Ablation:
    """The result of :func:`ablate`. Every score is on unseen rows.

    Attributes
    ----------
    table : DataFrame
        A row for the full search, for each part taken away and for the tuned SVM: the mean ``score``, its
        95% interval from ``low`` to ``high``, the full search's ``lead`` with its ``p_value``, and the
        medians of the chosen circuit's ``qubits``, ``gates`` and ``cx`` and of the fit's ``seconds``.
    run_scores : DataFrame
        A row for each split and seed, and a column for each row of ``table``.
    verdict : str
        Which rows the full search differs from significantly.
    notes : list of str
    """

    metric: str
    table: pd.DataFrame
    run_scores: pd.DataFrame
    verdict: str
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        sizes = dict.fromkeys(_SIZES, "{:g}".format) | {"seconds": "{:.1f}".format}
        table = self.table.to_string(float_format="{:.3f}".format, formatters=sizes, na_rep="")
        heading = f"Held-out {self.metric} over {counted(len(self.run_scores), 'run')}, with 95% intervals:"
        return "\n".join([heading, *map(str.rstrip, table.splitlines()), self.verdict, *self.notes])


def ablate(
    model: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    random_state: int | None = 0,
    *,
    splits: int = 5,
    seeds: int | None = None,
    test: Any = None,
    cv: Any = None,
    scoring: Any = None,
    executor: Any = None,
) -> Ablation:
    """Score ``model`` on held-out rows as it is, and with each part of its search taken away.

    The rows are "no evolution" (the first population alone), "random search" (as much work, with
    every circuit drawn afresh), "no entanglers", "no linear map" (a table's own columns only), "best library
    map" (Qiskit's Z, ZZ and Pauli maps, tuned), "your map as given" and the tuned SVM, where they apply.

    Parameters
    ----------
    seeds : int, optional
        Runs on each split. Every run has its own seed. By default 1, or 3 if there is one split.
    model, X, y, groups, random_state, splits, test, cv, scoring, executor
        As for :func:`evaluate`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from qiskit_autoqml import AutoQSVC
    >>> result = ablate(AutoQSVC(generations=2), *make_moons(60, noise=0.1, random_state=0), splits=2)
    >>> result.table.index[:3].tolist()
    ['full search', 'no evolution', 'random search']
    """
    if not isinstance(last_step(model), EvolvedEstimator):
        raise TypeError(f"ablate takes an AutoQSVC, AutoQSVR or EQC, got {type(last_step(model)).__name__}.")
    if seeds is not None:
        check_scalar(seeds, "seeds", Integral, min_val=1)
    with single_threaded_blas():
        how = {"splits": splits, "test": test, "cv": cv}
        work, executor, rng, notes = prepared_folds(
            model, X, y, groups, random_state, scoring, executor, **how
        )
        last_step(work.model).set_params(checkpoint=None)
        repeats = seeds or (_SEEDS_FOR_ONE_SPLIT if len(work.splits) == 1 else 1)
        runs = _AblationFolds(**vars(replace(work, splits=work.splits * repeats)))
        figures, outputs = zip(*run_folds(runs, executor), strict=True)
    shared = [name for name in outputs[0] if all(name in output for output in outputs)]
    run_scores, table, more = score_tables(runs, [{name: o[name] for name in shared} for o in outputs], rng)
    table = table.join(pd.concat(figures).groupby(level=0).median())
    return Ablation(runs.metric_name, table, run_scores, _verdict(table), notes + more)


class _AblationFolds(OuterFolds):
    def run(self, fold: int) -> tuple[pd.DataFrame, dict[str, dict[str, np.ndarray]]]:
        """The size and time of each variant's fit, and its outputs on the split's test rows."""
        own_seed = last_step(self.model).random_state
        seed = int(own_seed if isinstance(own_seed, Integral) else self.seed) + fold
        unseen, figures, outputs = self.data.rows(self.splits[fold].test), {}, {}

        def record(name: str, final: Any, model: Any, seconds: float) -> None:
            rows = input_of_last_step(model, unseen)
            outputs[name] = outputs_of(final, rows, self.methods, self.data.classes)
            sizes = final.pareto_front_.iloc[final.chosen_].reindex(_SIZES).astype(float)
            figures[name] = {**sizes, "seconds": seconds}

        def fit(name: str, changes: dict[str, Any]) -> Any:
            model, started = clone(self.model), time.perf_counter()
            last_step(model).set_params(random_state=seed, verbose=False, **changes)
            self.fit(model, fold)
            record(name, last_step(model), model, time.perf_counter() - started)
            return model

        final = last_step(full := fit(FULL, {}))
        for name, changes in final.ablations().items():
            # A row does not apply if the model's limits leave it no circuit.
            with suppress(NoCircuitError):
                fit(name, changes)
        front = final.pareto_front_
        if len(given := front[front["origin"] == "given"]):
            record(AS_GIVEN, final.select(given["search_loss"].idxmin()), full, np.nan)
        outputs |= self.baseline_outputs(full, fold, svm_only=True)
        return pd.DataFrame.from_dict(figures, orient="index"), outputs


def _verdict(table: pd.DataFrame) -> str:
    clear = table[table["p_value"] < 1 - LEVEL]
    sides = {"ahead of": clear.index[clear["lead"] > 0], "behind": clear.index[clear["lead"] < 0]}
    parts = [f"{side}: {', '.join(names)}" for side, names in sides.items() if len(names)]
    if not parts:
        return "The full search does not differ significantly from any other row."
    return f"The full search is significantly {'; and '.join(parts)}."
