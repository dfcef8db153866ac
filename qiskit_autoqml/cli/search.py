"""Setting up a search: the data, the estimator that the options ask for, its splits and its workers."""

import inspect
import re
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

import numpy as np
from qiskit import qpy
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import TimeSeriesSplit

import qiskit_autoqml as aq
from qiskit_autoqml.cli.backends import find_backend
from qiskit_autoqml.cli.console import OPTION_NAMES, Console, UsageError
from qiskit_autoqml.cli.reading import described_target, given_test_rows, read_labelled

_ESTIMATORS = {"qsvc": "AutoQSVC", "qsvr": "AutoQSVR", "eqc": "EQC"}
_PASSED_ON = (
    "num_qubits",
    "num_layers",
    "n_jobs",
    "random_state",
    "generations",
    "patience",
    "max_time",
    "max_cluster",
    "initial_circuits",
    "gates",
    "cost",
    "families",
    "kernel",
    "feature_map",
    "class_weight",
    "device",
)
# Past this many values, a column of whole numbers may as well be a count as a set of classes.
_MOST_PLAIN_CLASSES = 20


def prepare(path: str, args: Namespace, console: Console) -> tuple[Any, Any]:
    """The labelled data in ``path``, and the unfitted estimator that the options ask for."""
    check_scoring(args.scoring)
    data = read_labelled(path, args, console)
    model = _estimator(args, data, console)
    console.note(described_target(data, model)[1])
    return data, model


def on_splits(score: Any, model: Any, data: Any, args: Namespace, console: Console, **options: Any) -> Any:
    """Call ``evaluate`` or ``ablate`` on the splits that the options, or else the data, ask for."""
    if getattr(args, "time_order", False):
        options["cv"] = TimeSeriesSplit(args.splits or 5)
    elif args.splits is None:
        options["test"] = given_test_rows(data, console)
    with cluster(args.scheduler) as executor:
        options |= {"splits": args.splits or 5, "scoring": args.scoring, "executor": executor}
        return score(model, data.data, data.target, data.groups, args.seed, **options)


def check_scoring(name: str | None) -> None:
    if name is not None and name not in get_scorer_names():
        near = get_close_matches(name, get_scorer_names(), 4, 0.4) or ["accuracy", "f1_macro", "r2"]
        raise UsageError(f"--scoring {name} is not one of scikit-learn's scorers. Try: {', '.join(near)}.")


def _estimator(args: Namespace, data: Any, console: Console) -> Any:
    """Fractional class labels in ``data`` become text."""
    kind = args.model or _kind_for_target(data, console)
    _fit_target_to(kind, data)
    _check_scoring_fits(args.scoring, kind, data.target)
    estimator = getattr(aq, _ESTIMATORS[kind])
    if args.paper and kind == "qsvr":
        raise UsageError("The papers have no regression protocol. Leave out --paper, or use --model qsvc.")
    if args.paper and args.max_cluster is not None:
        raise UsageError("--max-cluster does not apply to --paper, whose circuits may entangle every qubit.")
    if args.feature_map and not (args.paper and kind == "eqc"):
        raise UsageError("--feature-map is for --model eqc --paper; the other searches evolve their own.")
    settings: dict[str, Any] = {"verbose": False if args.quiet else None}
    for keyword in _PASSED_ON:
        option = OPTION_NAMES.get(keyword, keyword)
        if (value := getattr(args, option)) is not None:
            if keyword not in inspect.signature(estimator).parameters:
                raise UsageError(f"--{option.replace('_', '-')} does not apply to --model {kind}.")
            settings[keyword] = value
    if args.class_weight not in (None, "balanced"):
        settings["class_weight"] = _class_weights(args.class_weight, data.target)
    if args.initial_circuits is not None:
        settings["initial_circuits"] = _circuits(args.initial_circuits)
    if args.reducer is not None:
        settings["reducer"] = _reducer(args, data)
    if args.design_for is not None:
        device = find_backend(args.design_for)
        settings |= {"coupling_map": device.coupling_map} if kind == "eqc" else {"design_for": device}
    if kind != "eqc":
        settings |= {"scoring": args.scoring, "shots": getattr(args, "shots", None) or 1024}
    elif args.scoring is not None:
        console.note(f"EQC searches on its own loss; {args.scoring} applies to the held-out rows.")
    return estimator.paper(**settings) if args.paper else estimator(**settings)


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """An executor on the Dask scheduler at ``address``, or ``None``."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise ImportError('--scheduler needs Dask. In the checkout, run: pip install ".[dask]"') from error
    with Client(address, timeout=10, set_as_default=False) as client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError as error:
            raise OSError(f"The scheduler has no workers. Start one with: dask worker {address}") from error
        yield client.get_executor()


def _kind_for_target(data: Any, console: Console) -> str:
    if data.target.dtype.kind not in "iuf":
        return "qsvc"
    values, counts = np.unique(data.target, return_counts=True)
    is_whole = not (values % 1).any()
    if len(values) <= (_MOST_PLAIN_CLASSES if is_whole else 2):
        return "qsvc"
    if is_whole and counts.min() >= 3:
        if data.kind == "images":
            return "qsvc"
        raise UsageError(
            f"The target has {len(values)} different whole numbers, which may be classes or amounts. "
            "Say which: --model qsvc to classify, or --model qsvr for regression."
        )
    console.note(
        f"The target is continuous ({len(values):,} values from {values[0]:g} to {values[-1]:g}), so this is "
        "regression, with --model qsvr. To classify, say --model qsvc."
    )
    return "qsvr"


def _fit_target_to(kind: str, data: Any) -> None:
    target = data.target
    if kind == "qsvr":
        try:
            data.target = target.astype(float)
        except ValueError as error:
            raise ValueError(
                f"--model qsvr needs numbers as the target ({error}). Use --model qsvc."
            ) from error
    elif target.dtype.kind in "iuf":
        if (distinct := len(np.unique(target))) > max(_MOST_PLAIN_CLASSES, len(target) / 3):
            raise ValueError(
                f"The target has {distinct:,} different numbers in {len(target):,} rows, so it is continuous "
                "and cannot be classified. Use --model qsvr, or choose another column with --target."
            )
        if (target % 1).any():
            data.target = target.astype(str)


def _check_scoring_fits(name: str | None, kind: str, target: np.ndarray) -> None:
    """Try the scorer now, since its own errors speak of arguments that no option sets."""
    if name is None:
        return
    constant = (DummyRegressor() if kind == "qsvr" else DummyClassifier(random_state=0)).fit(target, target)
    try:
        with warnings.catch_warnings(action="ignore"):
            get_scorer(name)(constant, target, target)
    except (ValueError, AttributeError) as error:
        variants = [
            other for other in get_scorer_names() if re.fullmatch(f"{name}_(macro|weighted|ovr)", other)
        ]
        others = ["r2", "neg_mean_absolute_error"] if kind == "qsvr" else [*variants, "balanced_accuracy"]
        raise UsageError(f"--scoring {name} does not suit this target. Try: {', '.join(others)}.") from error


def _circuits(path: str) -> list[Any]:
    with open(path, "rb") as file:
        if file.read(len(b"QISKIT")) != b"QISKIT":
            raise ValueError(f"{path} is not a QPY file. Write one with qiskit.qpy.dump(circuits, file).")
        file.seek(0)
        return qpy.load(file)


def _class_weights(text: str, target: np.ndarray) -> dict[Any, float]:
    classes = {str(label): label for label in np.unique(target).tolist()}
    try:
        pairs = [item.rsplit("=", 1) for item in text.split(",")]
        weights = {classes[name.strip()]: float(weight) for name, weight in pairs}
    except (KeyError, ValueError):
        weights = {}
    if not weights or not all(0 < weight < np.inf for weight in weights.values()):
        raise UsageError(
            f"--class-weight takes balanced, or CLASS=WEIGHT,... with positive weights; got {text!r}. "
            f"The classes are: {', '.join(list(classes)[:30])}."
        )
    return dict.fromkeys(classes.values(), 1.0) | weights


def _reducer(args: Namespace, data: Any) -> Any:
    if args.reducer in ("cae", "pretrained") and data.kind != "images":
        raise UsageError(f"--reducer {args.reducer} is for images. For a table, use auto, pca or none.")
    if args.reducer == "pretrained":
        return aq.PretrainedEncoder(device=args.device, verbose=not args.quiet)
    return None if args.reducer == "none" else args.reducer
