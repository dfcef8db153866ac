"""What shot noise and a device's noise do to a model's score."""

from typing import Any

import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from qiskit_autoqml.hardware.budget import Budget, Estimate
from qiskit_autoqml.hardware.connection import Connection
from qiskit_autoqml.model.adapters import adapted, checked_input, fitted_model
from qiskit_autoqml.model.labels import plain_labels

_SIZES = ["qubits", "gates", "cx", "two_qubit_gates", "depth", "chosen"]
# The options that change what is measured, rather than where, and so apply to shot noise too.
_METHOD_OPTIONS = ("method", "precision", "known_rows", "enforce_psd", "refit")


def compare_noise(
    model: Any,
    X: Any,
    y: Any,
    backend: Any,
    shots: int = 1024,
    front: bool = False,
    *,
    scoring: Any = None,
    budget: Budget | float | None = None,
    seed: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Score a fitted model exactly, with shot noise alone, and on ``backend``.

    Parameters
    ----------
    model : AutoQSVC, AutoQSVR, EQC, QSVC or QSVR
        A stock SVM keeps its weights, and its circuit runs in place of its own kernel.
    X, y
        Rows that the model was not fitted on. If you choose a circuit by these scores, test it on others.
    backend : BackendV2
    shots : int
    front : bool
        Score every row of ``model.pareto_front_``, not only the chosen one.
    scoring : str or callable, optional
        As in scikit-learn. The default is the model's ``score``.
    budget : float or Budget, optional
        Seconds of device time for all circuits together, checked before the first job.
    seed : int, optional
        Makes local simulation repeatable.
    **options
        Passed to ``model.on_backend``, for example ``refit=True``.

    Returns
    -------
    DataFrame
        Indexed like ``pareto_front_``: each circuit's size, its scores ``ideal``, ``shot_noise`` and
        ``device_noise``, and the ``executions`` and ``qpu_seconds`` that it was charged.
        ``attrs["provenance"]`` says, for each row, what was measured for ``device_noise``.
    """
    model = adapted(model)
    score = check_scoring(model, scoring)
    # Only a model that was fitted on one-hot labels predicts them.
    if is_classifier(model) and not hasattr(model, "one_hot_classes_"):
        y = plain_labels(y)
    if fitted_model(model).takes_states:
        X = checked_input(model, X)
    connection = Connection(backend, options.get("sampler"), shots)
    shared = Budget.resolve(budget, billed=connection.billed)
    indices = list(range(len(model.pareto_front_))) if front else [model.chosen_]
    models = [model.select(index) for index in indices]
    measured = [one.on_backend(backend, shots, seed=seed, budget=shared, **options) for one in models]
    shared.check(sum((one.estimate(X) for one in measured), Estimate()), by_shot=connection.bills_by_shot)

    sizes = model.pareto_front_.iloc[indices]
    table = sizes[[column for column in _SIZES if column in sizes]].copy()
    # The free scores come first, so that bad labels or a bad scorer cost nothing.
    table["ideal"] = [score(one, X, y) for one in models]
    method = {name: options[name] for name in _METHOD_OPTIONS if name in options}
    table["shot_noise"] = [score(one.on_backend(None, shots, seed=seed, **method), X, y) for one in models]
    scores, costs = [], []
    for one in measured:
        before = shared.spent
        scores.append(score(one, X, y))
        costs.append(shared.spent - before)
    table.attrs["provenance"] = dict(zip(indices, (one.model_.provenance for one in measured), strict=True))
    return table.assign(
        device_noise=scores,
        executions=[cost.executions for cost in costs],
        qpu_seconds=[cost.qpu_seconds for cost in costs],
    )
