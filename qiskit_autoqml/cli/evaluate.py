"""``evaluate``: held-out scores of the whole search, or of one saved model."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import TimeSeriesSplit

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
from qiskit_autoqml.cli.reading import (
    check_outputs,
    described,
    described_target,
    given_test_rows,
    read_labelled,
    rows_of,
)
from qiskit_autoqml.cli.record import fingerprints, is_model_file, open_model, saved_evaluation
from qiskit_autoqml.cli.search import build_estimator, check_scoring, cluster


def run(args: Namespace, console: Console) -> None:
    check_scoring(args.scoring)
    check_outputs([args.report], args.paths, args.force)
    if len(args.paths) > 2:
        raise UsageError(f"Give DATA, or MODEL and DATA; got {len(args.paths)} paths.")
    if len(args.paths) == 2 or is_model_file(args.paths[0]):
        fields, paragraphs, write_report = _of_saved_model(args, console)
    else:
        fields, paragraphs, write_report = _of_search(args, console)
    # The scores are printed even if the report cannot be written.
    try:
        if args.report is not None:
            write_report()
            console.note(f"Wrote the report to {args.report}.")
    finally:
        console.result(fields | {"report": args.report}, paragraphs)


def _of_search(args: Namespace, console: Console) -> tuple[dict[str, Any], list[str], Callable[[], None]]:
    data = read_labelled(args.paths[0], args, console)
    test = given_test_rows(data, console) if args.splits is None and not args.time_order else None
    model = build_estimator(args, data, console)
    target_fields, target = described_target(data, model)
    console.note(target)
    with cluster(args.scheduler) as executor:
        options = {"splits": args.splits or 5, "test": test, "scoring": args.scoring, "executor": executor}
        options["cv"] = TimeSeriesSplit(args.splits or 5) if args.time_order else None
        result = aq.evaluate(model, data.data, data.target, data.groups, args.seed, **options)
    details = {"Data": f"{Path(args.paths[0]).resolve().name}: {described(data)}"}
    extras = {"evaluation": result, "notes": data.notes, "details": details, "overwrite": args.force}
    write_report = partial(aq.write_report, result.models[0], args.report, data.data, data.target, **extras)
    diagnostics = result.diagnostics.T.add_prefix("split ").to_string(float_format="{:.3g}".format)
    fields = {
        "held_out": results.evaluation_fields(result),
        "diagnostics": result.diagnostics.to_dict("records"),
    }
    return (
        fields | target_fields | {"seed": args.seed, "notes": data.notes},
        [
            results.evaluation_paragraph(result),
            f"The circuit of each split (search_score is not a test score):\n{diagnostics}",
        ],
        write_report,
    )


def _of_saved_model(
    args: Namespace, console: Console
) -> tuple[dict[str, Any], list[str], Callable[[], None]]:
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
    extras = {"evaluation": result, "notes": notes, "details": details, "overwrite": args.force}
    write_report = partial(aq.write_report, model, args.report, X, y, **extras)
    if args.report is None and not paragraphs:
        raise UsageError(f"{args.paths[0]} holds no test score. Give labelled DATA after it.")
    return fields, paragraphs or ["The model holds no test score."], write_report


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
    metric = (
        args.scoring
        or getattr(model, "scoring", None)
        or ("accuracy" if hasattr(model, "classes_") else "r2")
    )
    fields = {
        "metric": metric,
        "score": None,
        "rows": len(rows),
        "seen_rows": None if seen is None else len(y) - len(rows),
    }
    if not len(rows):
        return fields, f"Every row of {name} was used in the model's fit, so none can test it."
    fields["score"] = score = get_scorer(metric)(model, rows_of(X, rows), y[rows])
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
