"""What shot noise and a device's noise do to a model's score."""

from typing import Any

import pandas as pd
from sklearn.metrics import check_scoring
from sklearn.utils.validation import check_is_fitted

from qiskit_autoqml.hardware.budget import Budget, BudgetError, Estimate
from qiskit_autoqml.hardware.connection import Connection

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
    model : AutoQSVC, AutoQSVR or EQC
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
    """
    check_is_fitted(model)
    score = check_scoring(model, scoring)
    shared = Budget.resolve(budget, billed=Connection(backend, options.get("sampler"), shots).billed)
    indices = list(range(len(model.pareto_front_))) if front else [model.chosen_]
    models = [model.select(index) for index in indices]
    device = {"backend": backend, "shots": shots, "seed": seed, **options}
    shared.check(sum((_cost(one, X, device) for one in models), Estimate()))

    sizes = model.pareto_front_.iloc[indices]
    table = sizes[[column for column in _SIZES if column in sizes]].copy()
    # The free scores come first, so that bad labels or a bad scorer cost nothing.
    table["ideal"] = [score(one, X, y) for one in models]
    method = {name: options[name] for name in _METHOD_OPTIONS if name in options}
    table["shot_noise"] = [score(one.on_backend(None, shots, seed=seed, **method), X, y) for one in models]
    scores, costs = [], []
    for one in models:
        before = shared.spent
        scores.append(score(one.on_backend(budget=shared, **device), X, y))
        costs.append(shared.spent - before)
    return table.assign(
        device_noise=scores,
        executions=[cost.executions for cost in costs],
        qpu_seconds=[cost.qpu_seconds for cost in costs],
    )


def _cost(model: Any, X: Any, device: dict[str, Any]) -> Estimate:
    try:
        return model.on_backend(budget=0, **device).estimate(X)
    except BudgetError as refit:
        # A refit measures at once, so its cost is read from the refusal of an empty budget.
        return refit.estimate + model.on_backend(**{**device, "refit": False}).estimate(X)
