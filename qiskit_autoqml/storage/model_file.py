"""Saving and loading fitted estimators."""

from math import comb
from numbers import Integral
from typing import Any

from qiskit_autoqml.eqc.estimator import EQC
from qiskit_autoqml.kernel_search.auto_qsvc import AutoQSVC
from qiskit_autoqml.kernel_search.auto_qsvr import AutoQSVR
from qiskit_autoqml.storage.model_values import from_data, to_data
from qiskit_autoqml.support.archive import read_archive, write_archive
from qiskit_autoqml.support.files import PathLike, check_writable

FORMAT = 1
_ESTIMATORS: dict[str, Any] = {kind.__name__: kind for kind in (AutoQSVC, AutoQSVR, EQC)}
# These belong to one machine or account, and are back at their defaults after loading.
_LOCAL_SETTINGS = ("checkpoint", "device", "budget")


def save_model(
    model: Any, path: PathLike, *, overwrite: bool = False, metadata: dict[str, Any] | None = None
) -> None:
    """Write a fitted ``AutoQSVC``, ``AutoQSVR`` or ``EQC`` to one data-only file, atomically.

    Backends, executors and functions among its settings are left out. A kernel model's file holds the
    features of its training rows, so share it only as you would the data. ``metadata``, a dict of JSON
    values and arrays, comes back as the loaded model's ``metadata_``.

    Examples
    --------
    >>> import os, tempfile
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoQSVC(generations=1, random_state=0).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(model, path := os.path.join(folder, "iris.aqml"))
    ...     bool((load_model(path).predict(X) == model.predict(X)).all())
    True
    """
    name = type(model).__name__
    if type(model) is not _ESTIMATORS.get(name):
        raise TypeError(
            f"save_model takes an {', '.join(_ESTIMATORS)}, got {name}. "
            "To save a pipeline's transformers too, pass them as the estimator's reducer."
        )
    model._check_fitted()
    check_writable(path, overwrite=overwrite)
    settings = {
        key: value
        for key, value in model.get_params(deep=False).items()
        if key not in (*model._CONNECTIONS, *_LOCAL_SETTINGS)
        and not (key == "scoring" and callable(value))
        and not (key == "random_state" and not isinstance(value, Integral))
    }
    state = {key: vars(model)[key] for key in model._SAVED if key in vars(model)}
    content = {"estimator": name, "settings": to_data(settings), "state": to_data(state)}
    content["metadata"] = to_data(getattr(model, "metadata_", {}) if metadata is None else metadata)
    write_archive(path, "model", FORMAT, content)


def load_model(path: PathLike) -> Any:
    """The estimator that :func:`save_model` wrote, on the exact engine. No code in the file is run."""
    content = read_archive(path, "model", FORMAT)
    try:
        model = _ESTIMATORS[content["estimator"]](**from_data(content["settings"]))
        state = from_data(content["state"])
        vars(model).update({key: state[key] for key in model._SAVED if key in state})
        model.metadata_ = from_data(content["metadata"]) if "metadata" in content else {}
        model._build()
        _check_shapes(model)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"{path} does not hold a valid model ({type(error).__name__}: {error}).") from error
    return model


def _check_shapes(model: Any) -> None:
    """libsvm trusts its arrays to agree with each other."""
    if (support := getattr(model, "_support", None)) is None:
        return
    rows, classes = len(support.rows), len(getattr(model, "classes_", range(2)))
    counted = support.counts.sum() == rows or not hasattr(model, "classes_")
    shapes = support.counts.shape, support.dual_coef.shape, support.intercept.shape
    if (
        not counted
        or support.counts.min() < 0
        or shapes != ((classes,), (classes - 1, rows), (comb(classes, 2),))
    ):
        raise ValueError("the support vectors do not match their coefficients")
