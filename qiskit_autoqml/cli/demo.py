"""``demo``: the paper's search on scikit-learn's bundled digits."""

from argparse import Namespace

import numpy as np
from sklearn.datasets import load_digits

import qiskit_autoqml as aq
from qiskit_autoqml.cli import results
from qiskit_autoqml.cli.console import INTERRUPTED, Console

_LOOK_ALIKES = (3, 8)


def run(args: Namespace, console: Console) -> int:
    digits = load_digits()
    rows = np.isin(digits.target, _LOOK_ALIKES)
    model = aq.AutoQSVC.paper(random_state=args.seed, verbose=False if args.quiet else None)
    model.generations = args.generations or model.generations
    console.note(
        f"Evolving a circuit that tells handwritten 3s from 8s: {rows.sum()} images of 8 x 8 pixels, "
        f"{model.num_qubits} qubits by {model.num_layers} layers, {model.generations} generations.",
        "The first run on a machine also compiles the engine, which later runs reuse.",
    )
    result = aq.evaluate(model, digits.images[rows], digits.target[rows], random_state=args.seed, test=0.25)
    model = result.models[0]
    console.result(
        results.search_fields(model) | {"held_out": results.evaluation_fields(result)},
        [*results.search_paragraphs(model), results.evaluation_paragraph(result)],
    )
    console.note("\nNext, on your own data: qiskit-autoqml fit DATA --out model.aqml --report report.html")
    return INTERRUPTED if model.stop_reason_ == "interrupted" else 0
