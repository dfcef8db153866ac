"""``predict``: a saved model's answers as CSV."""

import csv
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

import qiskit_autoqml as aq
from qiskit_autoqml.cli import backends
from qiskit_autoqml.cli.console import Console, UsageError
from qiskit_autoqml.cli.model_input import image_size, table_rows, takes_images
from qiskit_autoqml.cli.reading import check_outputs
from qiskit_autoqml.cli.record import is_model_file, open_model

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Numbers, and labels such as "+" and "--", which no spreadsheet can run.
_HARMLESS = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]+")


def run(args: Namespace, console: Console) -> None:
    if is_model_file(args.data[0]) and not is_model_file(args.saved):
        raise UsageError(f"The model comes first: qiskit-autoqml predict {args.data[0]} {args.saved}")
    model, backend = open_model(args.saved, args), backends.chosen_backend(args)
    if args.proba and not hasattr(model, "classes_"):
        raise UsageError("--proba needs a classifier, and this model is a regressor.")
    backends.check_refit(model, args)
    check_outputs(backends.record_paths(args), [args.saved, *args.data], args.force)
    if takes_images(model):
        batches, empty = _image_batches(model, args, console), np.zeros(0, bool)
    else:
        X, empty = table_rows(model, args.data, args, console)
        batches = iter([(None, X)])
    if backend is not None:
        # One request, so that the whole cost is checked against the budget before the first job.
        model, (files, X) = backends.on_backend(model, backend, args), _joined(list(batches))
        cost, batches = model.estimate(X), iter([(files, X)])
        what = f"{len(X):,} row{'s' * (len(X) > 1)} on {args.backend}"
        if args.estimate:
            words = f"Predicting {what} would take {cost}. Nothing was submitted."
            return console.result({"backend": backends.cost_fields(cost, args)}, [words])
        console.note(f"Predicting {what} takes {cost}.")

    # Nothing is printed until every row has an answer, so a failure never leaves half a file.
    columns: dict[str, list[Any]] = {}
    fields = {}
    for files, X in batches:
        answers = {} if files is None else {"file": files}
        answers["prediction"] = model.predict(X)
        if backend is not None:
            fields["backend"] = backends.account_for(model, args, console)
            console.note(model.provenance)
        if args.proba:
            names = [f"proba_{label}" for label in model.classes_]
            answers |= zip(names, model.predict_proba(X).round(6).T, strict=True)
        for name, values in answers.items():
            columns.setdefault(name, []).extend(values.tolist())
    answered = zip(*columns.values(), strict=True)
    # An empty row keeps its line, so that the output lines up with the input.
    rows = ((None,) * len(columns) if skip else next(answered) for skip in empty) if empty.any() else answered
    if console.as_json:
        predictions = [dict(zip(columns, row, strict=True)) for row in rows]
        return console.result({"predictions": predictions, **fields}, [])
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(as_cell, row) for row in rows)


def as_cell(value: Any) -> Any:
    """``value``, with an apostrophe before text that a spreadsheet would take for a formula."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value)
    return f"'{value}" if is_formula else value


def _image_batches(model: Any, args: Namespace, console: Console) -> Iterator[tuple[Any, Any]]:
    """File names and their images."""
    options = {"size": image_size(model), "skip_unreadable": args.skip_unreadable, "n_jobs": args.jobs}
    with tqdm(unit=" images", disable=args.quiet or None, delay=2, leave=False) as bar:
        for batch in aq.load_image_batches(args.data, encoding=args.encoding, **options):
            console.note(*batch.notes)
            yield batch.filenames, batch.data
            bar.update(len(batch.data))


def _joined(batches: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    if len(batches) == 1:
        return batches[0]
    files, images = zip(*batches, strict=True)
    return np.concatenate(files), np.concatenate(images)
