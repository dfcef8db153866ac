"""Saving and loading fitted estimators."""

from typing import Any

from qiskit_autoqml.eqc.estimator import EQC
from qiskit_autoqml.kernel_search.auto_qsvc import AutoQSVC
from qiskit_autoqml.kernel_search.auto_qsvr import AutoQSVR
from qiskit_autoqml.model.kernel_model import KernelModel
from qiskit_autoqml.storage.migrations import migrated
from qiskit_autoqml.storage.model_values import built, from_data, map_records, to_data
from qiskit_autoqml.support.archive import read_archive, write_archive
from qiskit_autoqml.support.files import PathLike, check_writable

FORMAT = 2
_ESTIMATORS: dict[str, Any] = {kind.__name__: kind for kind in (AutoQSVC, AutoQSVR, EQC)}


def save_model(
    model: Any, path: PathLike, *, overwrite: bool = False, metadata: dict[str, Any] | None = None
) -> None:
    """Write a fitted ``AutoQSVC``, ``AutoQSVR`` or ``EQC`` to one data-only file, atomically.

    Backends, executors and functions among its settings are left out. A kernel model's file holds the
    features of its training rows, as its header says, so share it only as you would the data.
    ``metadata``, a dict of JSON values and arrays, comes back as the loaded model's ``metadata_``.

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
    settings, state = model.portable_state()
    check_writable(path, overwrite=overwrite)
    loaded_metadata = state.pop("metadata_", {})
    content = {"estimator": name, "settings": to_data(settings), "state": to_data(state)}
    content["metadata"] = to_data(loaded_metadata if metadata is None else metadata)
    write_archive(path, "model", FORMAT, content, _rows_notice(model))


def _rows_notice(model: Any) -> str:
    """What a model's file gives away of the data."""
    if not isinstance(model.model_, KernelModel):
        return "This file holds no training rows."
    return (
        f"This file holds the {'states' if model.model_.takes_states else 'features'} and targets of "
        f"{len(model.front_.y):,} training rows, which its "
        "kernel and select need. Share it only as you would the data."
    )


def load_model(path: PathLike) -> Any:
    """The estimator that :func:`save_model` wrote, on the exact engine. No code in the file is run."""
    stored, version = read_archive(path, "model", FORMAT)
    try:
        content = map_records(
            migrated({key: from_data(node) for key, node in stored.items()}, version), built
        )
        state = content["state"] | {"metadata_": content["metadata"]}
        return _ESTIMATORS[content["estimator"]].from_portable_state(content["settings"], state)
    except (
        ArithmeticError,
        AssertionError,
        LookupError,
        RecursionError,
        TypeError,
        AttributeError,
        ValueError,
    ) as error:
        raise ValueError(f"{path} does not hold a valid model ({type(error).__name__}: {error}).") from error
