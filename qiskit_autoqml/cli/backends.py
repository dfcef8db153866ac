"""From a backend's name to the backend, and a model that runs there."""

from argparse import Namespace
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import UsageError


def chosen_backend(args: Namespace) -> Any:
    """The backend of ``--backend``, or ``None`` for the exact engine."""
    if args.backend is not None:
        return find_backend(args.backend)
    needs_one = ["budget", "estimate", "search_on_backend"]
    for option in needs_one if getattr(args, "design_for", None) else [*needs_one, "shots"]:
        if (value := getattr(args, option, None)) is not None and value is not False:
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


def on_backend(model: Any, backend: Any, args: Namespace) -> Any:
    """A copy of ``model`` that runs on ``backend``. Nothing is submitted until it predicts."""
    budget = aq.Budget.for_backend(backend, args.budget)
    return model.on_backend(backend, shots=args.shots or 1024, budget=budget, seed=args.seed)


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
