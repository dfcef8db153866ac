"""``report``: an evaluation whose result is an HTML page."""

from argparse import Namespace

from qiskit_autoqml.cli import evaluate
from qiskit_autoqml.cli.console import Console


def run(args: Namespace, console: Console) -> None:
    evaluate.run(Namespace(**vars(args), report=args.out), console)
