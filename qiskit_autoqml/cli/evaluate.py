"""``evaluate``: held-out scores of the whole search, or of one saved model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

import qiskit_autoqml as aq
from qiskit_autoqml.cli import results
from qiskit_autoqml.cli.console import Console, UsageError
from qiskit_autoqml.cli.model_input import (
    as_fitted,
    image_size,
    remembered_options,
    table_options,
    takes_images,
)
from qiskit_autoqml.cli.parser import SEARCH_OPTIONS
from qiskit_autoqml.cli.reading import check_outputs, described, described_target, read_labelled
from qiskit_autoqml.cli.record import fingerprints, is_model_file, open_model, saved_evaluation
from qiskit_autoqml.cli.search import check_scoring, on_splits, prepare


def run(args: Namespace, console: Console) -> None:
    check_outputs([args.report], args.paths, args.force)
    if len(args.paths) > 2:
        raise UsageError(f"Give DATA, or MODEL and DATA; got {len(args.paths)} paths.")
    has_model = len(args.paths) == 2 or is_model_file(args.paths[0])
    fields, paragraphs, report = (_of_saved_model if has_model else _of_search)(args, console)
    # The scores are printed even if the report cannot be written.
    try:
        results.write_report(args, console, **report)
    finally:
        console.result(fields | {"report": args.report}, paragraphs)


def _of_search(args: Namespace, console: Console) -> tuple[dict[str, Any], list[str], dict[str, Any]]:
    """The JSON fields, the paragraphs to print, and the report's content."""
    data, model = prepare(args.paths[0], args, console)
    result = on_splits(aq.evaluate, model, data, args, console)
    fields = {
        "held_out": results.evaluation_fields(result),
        "diagnostics": result.diagnostics.to_dict("records"),
    }
    fields |= described_target(data, model)[0] | {"seed": args.seed, "notes": data.notes}
    diagnostics = result.diagnostics.T.add_prefix("split ").to_string(float_format="{:.3g}".format)
    circuits = f"The circuit of each split (search_score is not a test score):\n{diagnostics}"
    details = {"Data": f"{Path(args.paths[0]).resolve().name}: {described(data)}"}
    report = {"model": result, "X": data.data, "y": data.target, "notes": data.notes, "details": details}
    return fields, [results.evaluation_paragraph(result), circuits], report


def _of_saved_model(args: Namespace, console: Console) -> tuple[dict[str, Any], list[str], dict[str, Any]]:
    check_scoring(args.scoring)
    for option in (*SEARCH_OPTIONS, "splits", "time_order"):
        if getattr(args, option):
            raise UsageError(
                f"--{option.replace('_', '-')} shapes a new search. Leave out MODEL, or the option."
            )
    model = open_model(args.paths[0], args)
    record, result = model.metadata_, saved_evaluation(model)
    fields: dict[str, Any] = {"held_out": result and results.evaluation_fields(result)}
    paragraphs = [f"From the model's fit. {results.evaluation_paragraph(result)}"] if result else []
    details = {name.title(): record[name] for name in ("data", "training") if name in record}
    X, y, notes = None, None, list(record.get("notes", ()))
    if len(args.paths) == 2:
        X, y, more = _labelled_rows(model, args.paths[1], args, console)
        fields["data"], words = _score_unseen(model, X, y, args)
        notes, details["Scored again"] = list(dict.fromkeys(notes + more)), words
        paragraphs.append(words)
    report = {"model": model, "X": X, "y": y, "evaluation": result, "notes": notes, "details": details}
    if args.report is None and not paragraphs:
        raise UsageError(f"{args.paths[0]} holds no test score. Give labelled DATA after it.")
    return fields, paragraphs or ["The model holds no test score."], report


def _labelled_rows(
    model: Any, path: str, args: Namespace, console: Console
) -> tuple[Any, np.ndarray, list[str]]:
    if hasattr(model, "feature_names_in_"):
        options = table_options(model, path, args, console) | {"labelled": True}
    else:
        options = remembered_options(model, path, args, console) | {"kind": "table"}
    if takes_images(model):
        options |= {"kind": "images", "size": image_size(model), "colour": False}
    data = read_labelled(path, args, console, **options)
    X = data.data if takes_images(model) else as_fitted(model, data.data)
    if not hasattr(model, "classes_"):
        return X, data.target.astype(float), data.notes
    # A label may have been read as a number from one file and as text from another.
    known, labels = {str(label): label for label in model.classes_.tolist()}, data.target.astype(str).tolist()
    if foreign := sorted(set(labels) - set(known)):
        raise ValueError(
            f"{path} has labels that the model does not know: {', '.join(foreign[:10])}. "
            f"Its classes are: {', '.join(list(known)[:30])}."
        )
    return X, np.array([known[label] for label in labels], model.classes_.dtype), data.notes


def _score_unseen(model: Any, X: Any, y: np.ndarray, args: Namespace) -> tuple[dict[str, Any], str]:
    name, seen = Path(args.paths[1]).resolve().name, model.metadata_.get("seen")
    rows = np.arange(len(y)) if seen is None else np.flatnonzero(~np.isin(fingerprints(X), seen))
    usual = "accuracy" if hasattr(model, "classes_") else "r2"
    metric = args.scoring or getattr(model, "scoring", None) or usual
    fields = {
        "metric": metric,
        "score": None,
        "rows": len(rows),
        "seen_rows": None if seen is None else len(y) - len(rows),
    }
    if not len(rows):
        return fields, f"Every row of {name} was used in the model's fit, so none can test it."
    fields["score"] = score = get_scorer(metric)(model, _safe_indexing(X, rows), y[rows])
    words = f"On {len(rows):,} rows of {name}, the saved model has {metric} {score:.3f}."
    if seen is None:
        words += " Its file does not list its training rows, so this is a test score only if these are new."
    elif len(rows) < len(y):
        words += (
            f" The other {len(y) - len(rows):,} were left out: they are training rows, or copies of them."
        )
    else:
        words += " None is an exact copy of a training row; near copies and groups were not looked for."
    return fields, words
