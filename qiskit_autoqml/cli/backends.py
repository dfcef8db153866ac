"""From a backend's name to the backend, a model that runs there, and an account of the run."""

from argparse import Namespace
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import Console, UsageError

_NEED_A_BACKEND = (
    *("budget", "executions", "estimate", "search_on_backend", "refit", "mitigation", "textbook"),
    *("record", "journal", "abandon_jobs"),
)


def chosen_backend(args: Namespace) -> Any:
    """The backend of ``--backend``, or ``None`` for the exact engine."""
    if args.backend is not None:
        return find_backend(args.backend)
    for option in _NEED_A_BACKEND if getattr(args, "design_for", None) else [*_NEED_A_BACKEND, "shots"]:
        # False is a flag that was not given, except for --no-mitigation.
        value = getattr(args, option, None)
        if value is not None and (value is not False or option == "mitigation"):
            raise UsageError(f"--{option.replace('_', '-')} needs --backend, such as aer or fake_fez.")
    return None


def find_backend(name: str) -> Any:
    """Aer, a fake backend, or a device of the user's saved account. Only the last touches the network."""
    key = name.lower().replace("_", "").replace("-", "")
    if key in ("aer", "aersimulator"):
        from qiskit_aer import AerSimulator

        return AerSimulator()
    if key.startswith("fake"):
        kinds = vars(_runtime("qiskit_ibm_runtime.fake_provider")).values()
        fakes = {kind.backend_name: kind for kind in kinds if getattr(kind, "backend_name", None)}
        for known, kind in fakes.items():
            if key in (known.replace("_", ""), kind.__name__.lower()):
                return kind()
        near = get_close_matches(name.lower(), fakes, 3, 0)
        raise UsageError(f"There is no fake backend {name}. The closest are: {', '.join(near)}.")
    if not key.startswith("ibm"):
        raise UsageError(
            f"{name!r} is no backend's name. Use aer, a fake backend such as fake_fez, or a device of your "
            "IBM account such as ibm_fez."
        )
    from qiskit.exceptions import QiskitError

    try:
        return _runtime("qiskit_ibm_runtime").QiskitRuntimeService().backend(name)
    except QiskitError as error:
        raise ValueError(
            f"Cannot open {name} with your saved IBM account: {error.message} Check the name, and save an "
            "account once with QiskitRuntimeService.save_account(...) in Python."
        ) from error


def chosen_budget(backend: Any, args: Namespace) -> Any:
    return aq.Budget(aq.Budget.for_backend(backend, args.budget).seconds, executions=args.executions)


def backend_options(args: Namespace) -> dict[str, Any]:
    """The options that a search on a backend and a model there both take."""
    options = {"mitigation": args.mitigation, "journal": args.journal}
    options["method"] = "textbook" if args.textbook else None
    return {name: value for name, value in options.items() if value is not None}


def on_backend(model: Any, backend: Any, args: Namespace) -> Any:
    """A copy of ``model`` that runs on ``backend``. Nothing is submitted until it predicts."""
    options = backend_options(args) | ({"refit": True} if args.refit else {})
    options |= {"budget": chosen_budget(backend, args), "abandon_jobs": args.abandon_jobs}
    return model.on_backend(backend, shots=args.shots or 1024, seed=args.seed, **options)


def check_refit(model: Any, args: Namespace) -> None:
    if args.refit and isinstance(model, aq.EQC):
        raise UsageError("--refit solves an SVM again, and EQC has none. Leave it out.")


def record_paths(args: Namespace) -> list[str]:
    """Where the record of the predictions goes and, if it may be measured, that of the training kernel."""
    if args.record is None:
        return []
    path = Path(args.record)
    trains = args.refit or args.textbook or getattr(args, "search_on_backend", False)
    return [args.record, *[str(path.with_stem(f"{path.stem}-training"))] * trains]


def account_for(model: Any, args: Namespace, console: Console) -> dict[str, Any]:
    """What a model's latest predictions on a backend took, as JSON fields. It saves their ``--record``."""
    if (on_device := model.model_.on_device) is None:
        return {"provenance": model.provenance}
    runs = [run for run in (on_device.last_run, on_device.training_run) if run is not None]
    for training, (path, _) in enumerate(zip(record_paths(args), runs, strict=False)):
        try:
            model.record(training=bool(training)).save(path, overwrite=args.force)
        except OSError as error:
            # Not fatal, so that the predictions, which were paid for, are still printed.
            console.error(f"Cannot save the record to {path}: {error.strerror or error}.")
        else:
            console.note(f"Saved the record of the {'training' if training else 'predictions'} to {path}.")
    job_ids = list(dict.fromkeys(job_id for run in runs[::-1] for job_id in run.usage.job_ids))
    return cost_fields(on_device.budget.spent, args) | {"job_ids": job_ids, "provenance": model.provenance}


def cost_fields(estimate: Any, args: Namespace) -> dict[str, Any]:
    cost = {name: getattr(estimate, name) for name in ("executions", "jobs", "qpu_seconds")}
    return {"name": args.backend, "shots": args.shots or 1024, **cost, "submitted": not args.estimate}


def _runtime(module: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            'IBM\'s devices and fake backends need the ibm extra. In the checkout, run: pip install ".[ibm]"'
        ) from error
