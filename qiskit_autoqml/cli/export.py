"""``export``: a saved model's circuit, or a predictor that needs only NumPy."""

from argparse import Namespace
from pathlib import Path

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import Console, UsageError
from qiskit_autoqml.cli.reading import check_outputs
from qiskit_autoqml.cli.record import open_model

_FORMATS = {
    ".qpy": "qpy",
    ".py": "numpy",
    **dict.fromkeys((".qasm", ".qasm3"), "qasm"),
    **dict.fromkeys((".png", ".svg", ".pdf", ".tex"), "picture"),
}


def run(args: Namespace, console: Console) -> None:
    formats = {file: args.format or _FORMATS.get(Path(file).suffix.lower()) for file in args.files + args.out}
    if not formats or None in formats.values():
        raise UsageError(f"Name each file to write, ending in one of {', '.join(_FORMATS)}; or add --format.")
    check_outputs(list(formats), [args.saved], args.force)
    model = open_model(args.saved, args)
    if args.select is not None:
        if not 0 <= args.select < len(model.pareto_front_):
            raise UsageError(
                f"--select takes a row of the Pareto front, from 0 to {len(model.pareto_front_) - 1}."
            )
        model = model.select(args.select)
    # The predictor may be refused, and then nothing should have been written.
    for file in sorted(formats, key=lambda file: formats[file] != "numpy"):
        getattr(aq, f"export_{formats[file]}")(model, file, overwrite=args.force)
    console.result({"files": formats, "row": model.chosen_}, ["\n".join(formats)])
