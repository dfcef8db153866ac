"""``fit``: search, score on held-out rows, save, and run the held-out rows on a backend."""

import shutil
import signal
import tempfile
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

import qiskit_autoqml as aq
from qiskit_autoqml.cli import backends, results
from qiskit_autoqml.cli.console import FAILED, INTERRUPTED, Console, UsageError
from qiskit_autoqml.cli.reading import check_outputs, described_target, given_test_rows
from qiskit_autoqml.cli.record import make_record
from qiskit_autoqml.cli.search import cluster, prepare

_HOLDOUT = 0.25


def run(args: Namespace, console: Console) -> int:
    _check_options(args)
    backend = backends.chosen_backend(args)
    data, model = prepare(args.data, args, console)
    test = given_test_rows(data, console) if args.holdout is None else args.holdout or None
    test = _HOLDOUT if test is None and args.holdout is None else test
    target_fields, target = described_target(data, model)
    backends.check_refit(model, args)
    if args.search_on_backend:
        options = {"backend_options": backends.backend_options(args), "abandon_jobs": args.abandon_jobs}
        model.set_params(backend=backend, budget=backends.chosen_budget(backend, args), **options)
        if args.estimate:
            return _quote_search(model, data, test, args, console)
    elif backend is not None and _can_design_for_a_device(model):
        # The best circuit in exact arithmetic often has a large C, which amplifies shot noise.
        model.set_params(design_for=backend)
        console.note(f"Searching on the engine, for the noise of {args.backend} at {model.shots} shots.")
    if args.out is None:
        console.note("The model will not be saved. To keep it, add --out MODEL.")
    if args.checkpoint is not None and Path(args.checkpoint).exists():
        console.note(f"Resuming from {args.checkpoint}.")

    with cluster(args.scheduler) as executor, _patient_interrupt() as interrupted:
        model.set_params(
            checkpoint=args.checkpoint, executor=executor, callback=lambda _: interrupted.is_set()
        )
        model, result = _fit(model, data, test, args)
        if model.stop_reason_ == "callback":
            model.stop_reason_ = "interrupted"
        counts, training = _training_rows(model, data, test, result)
        record = make_record(data, args, result, training)
        saved, failure = _save(model, record, args, console)
    # The held-out scores come with their own notes.
    console.note(*(note for note in model.notes_ if result is None or note not in result.notes))

    fields = results.search_fields(model) | target_fields
    fields |= {
        "rows": counts,
        "notes": data.notes + list(map(console.spelt, model.notes_)),
        "held_out": result and results.evaluation_fields(result),
        "out": saved,
        "report": args.report,
    }
    paragraphs = results.search_paragraphs(model) + ([results.evaluation_paragraph(result)] if result else [])
    paragraphs.append(f"{target}\n{training}")
    device = None
    # The search's results are reported even if the backend refuses or fails.
    try:
        if args.search_on_backend:
            fields["backend"] = backends.account_for(model, args, console)
            spent = model.budget.spent
            fields["backend"] |= backends.cost_fields(spent, args)
            device = f"The search and its predictions on {args.backend} took {spent}."
            # An evaluation has the sentence among its notes.
            device += "" if result else f"\n{model.provenance}"
        elif backend is not None and not interrupted.is_set() and failure is None:
            fields["backend"], device = _run_held_out(
                backends.on_backend(model, backend, args), data, result, args, console
            )
    finally:
        try:
            console.result(fields, paragraphs + ([device] if device else []))
        finally:
            if failure is not None:
                console.error(failure)
            details = {"Data": record["data"], "Training": record["training"]}
            extras = {"evaluation": result, "notes": data.notes, "details": details, "device_cost": device}
            results.write_report(args, console, model=model, X=data.data, y=data.target, **extras)
    if model.stop_reason_ == "interrupted" and args.checkpoint is not None:
        console.note("To continue the search, repeat the command with --force.")
    return FAILED if failure else INTERRUPTED if interrupted.is_set() else 0


def _check_options(args: Namespace) -> None:
    check_outputs([args.checkpoint], [args.data], force=True)
    check_outputs(
        [args.out, args.report, *backends.record_paths(args)], [args.data, args.checkpoint], args.force
    )
    if args.search_on_backend and args.model == "eqc":
        raise UsageError("EQC searches on the engine only. Leave out --search-on-backend.")
    if args.backend is not None and args.holdout == 0 and not args.search_on_backend:
        raise UsageError(
            "--backend runs the held-out rows, and --holdout 0 leaves none. Use predict --backend."
        )


def _can_design_for_a_device(model: Any) -> bool:
    is_unset = model.get_params().get("design_for", "no such setting") is None
    return is_unset and model.protocol == "default" and model.device == "cpu"


def _fit(model: Any, data: Any, test: Any, args: Namespace) -> tuple[Any, Any]:
    """The fitted model, and its held-out evaluation unless ``test`` is ``None``."""
    if test is None:
        return model.fit(data.data, data.target, groups=data.groups), None
    result = aq.evaluate(
        model, data.data, data.target, data.groups, args.seed, test=test, scoring=args.scoring
    )
    return result.models[0], result


def _save(model: Any, record: dict, args: Namespace, console: Console) -> tuple[str | None, str | None]:
    """Where the model is, and what went wrong. If --out fails, the temporary folder may still have room."""
    if args.out is None:
        return None, None
    try:
        aq.save_model(model, args.out, overwrite=args.force, metadata=record)
    except OSError as error:
        failure = f"Cannot save the model to {args.out}: {error.strerror or error}."
    else:
        console.note(f"Saved the model to {args.out}.")
        return args.out, None
    try:
        with ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, folder := tempfile.mkdtemp(prefix="qiskit-autoqml-"))
            aq.save_model(model, spare := str(Path(folder, Path(args.out).name)), metadata=record)
            cleanup.pop_all()
    except OSError:
        return None, f"{failure} Make room, and repeat the command with --seed {model.progress_.seed}."
    return spare, f"{failure} It is in {spare} instead; move it from there."


def _training_rows(model: Any, data: Any, test: Any, result: Any) -> tuple[dict[str, int], str]:
    """How the rows were used, in numbers and in words."""
    total, tested = len(data.target), 0 if result is None else len(result.predictions)
    given = total - (int(test.sum()) if np.ndim(test) else tested)
    selection = len(getattr(model, "validation_rows_", ()))
    trained = given - selection
    words = f"The model was trained on {'all' if trained == total else f'{trained:,} of the'} {total:,} rows."
    if selection:
        words += f" Another {selection:,} chose its circuit, as in the paper."
    if result is None:
        words += " None was held out, so it has no test score; evaluate gives one."
    else:
        words += f" It never saw the {total - given:,} held-out rows; to use those too, pass --holdout 0."
    return {"total": total, "trained": trained, "selection": selection, "tested": tested}, words


def _run_held_out(model: Any, data: Any, result: Any, args: Namespace, console: Console) -> tuple[dict, str]:
    rows = result.predictions.index.to_numpy()
    X = _safe_indexing(data.data, rows)
    cost = model.estimate(X)
    where = f"the {len(rows):,} held-out rows on {args.backend}"
    if args.estimate:
        words = f"Predicting {where} would take {cost}. Nothing was submitted."
        return backends.cost_fields(cost, args), words
    console.note(f"Predicting {where} takes {cost}.")
    score = get_scorer(result.metric)(model, X, data.target[rows])
    words = (
        f"For {where}: {result.metric} {score:.3f} (exact: {result.score:.3f}), "
        f"in {model.model_.on_device.budget.spent}.\n{model.provenance}"
    )
    return backends.account_for(model, args, console) | {"score": score}, words


def _quote_search(model: Any, data: Any, test: Any, args: Namespace, console: Console) -> int:
    """Print a search's cost. An empty budget refuses it before the first job, with the estimate."""
    quote = aq.Estimate()
    try:
        _fit(model.set_params(budget=0), data, test, args)
    except aq.BudgetError as refusal:
        quote = refusal.estimate
    words = f"Searching and predicting on {args.backend} would take up to {quote}. Nothing was submitted."
    console.result({"backend": backends.cost_fields(quote, args)}, [words])
    return 0


@contextmanager
def _patient_interrupt() -> Iterator[threading.Event]:
    """Only note the first Ctrl-C, so that it loses no model while baselines run or the file is written."""
    interrupted = threading.Event()

    def note(number: int, frame: Any) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return
    previous = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
