"""What ``fit`` saves beside a model, for the commands that use it later."""

import hashlib
import zipfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import UsageError
from qiskit_autoqml.cli.reading import described, list_options

_FRAMES = ("table", "split_scores", "predictions", "diagnostics")


def make_record(data: Any, args: Namespace, result: Any, training: str) -> dict[str, Any]:
    """The ``metadata`` of a model file. ``result`` is the held-out evaluation, if there was one."""
    tested = [] if result is None else result.predictions.index
    return {
        "data": f"{Path(args.data).resolve().name}: {described(data)}",
        "columns": data.columns,
        "reading": data.options if data.kind == "table" else list_options(args),
        "notes": data.notes,
        "training": training,
        "seen": np.sort(np.delete(fingerprints(data.data), tested)),
        "evaluation": None if result is None else _evaluation_data(result),
    }


def fingerprints(X: Any) -> np.ndarray:
    """A 64-bit hash of each row."""
    if isinstance(X, pd.DataFrame):
        return pd.util.hash_pandas_object(X, index=False).to_numpy()
    digests = b"".join(hashlib.sha256(image.tobytes()).digest()[:8] for image in X)
    return np.frombuffer(digests, "<u8")


def saved_evaluation(model: Any) -> Any:
    """The held-out evaluation of the ``fit`` that saved ``model``, or ``None``."""
    if (saved := model.metadata_.get("evaluation")) is None:
        return None
    frames = {name: pd.DataFrame(**saved[name]) for name in _FRAMES}
    return aq.Evaluation(**saved | frames, models=[model])


def is_model_file(path: str) -> bool:
    if Path(path).suffix == ".aqml":
        return True
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "manifest.json" in archive.namelist()


def open_model(path: str, args: Namespace) -> Any:
    if Path(path).is_dir():
        raise UsageError(f"{path} is a folder, where a model file belongs. MODEL comes before DATA.")
    model = aq.load_model(path)
    model.n_jobs, model.device = getattr(args, "jobs", None), getattr(args, "device", "cpu")
    return model


def _evaluation_data(result: Any) -> dict[str, Any]:
    fields = {name: getattr(result, name) for name in ("metric", "score", "interval", "verdict", "notes")}
    return fields | {name: getattr(result, name).to_dict("split") for name in _FRAMES}
