"""``demo``: the default search on bundled digits and on a hidden circuit, or the paper's search."""

from argparse import Namespace
from typing import Any

import numpy as np
from qiskit_machine_learning.datasets import ad_hoc_data
from qiskit_machine_learning.utils import algorithm_globals
from sklearn.datasets import load_digits

import qiskit_autoqml as aq
from qiskit_autoqml.cli import results
from qiskit_autoqml.cli.console import Console

_LOOK_ALIKES = (3, 8)
_ROWS_OF_A_CLASS, _USEFUL_COLUMNS, _NOISE_COLUMNS = 200, 2, 4


def run(args: Namespace, console: Console) -> None:
    settings = {"random_state": args.seed, "verbose": False if args.quiet else None}
    if args.generations is not None:
        settings["generations"] = args.generations
    (_paper if args.paper else _default)(settings, console)
    console.note("\nNext, on your own data: qiskit-autoqml fit DATA --out model.aqml --report report.html")


def _default(settings: dict[str, Any], console: Console) -> None:
    digits, seed = load_digits(), settings["random_state"]
    heading = f"1. Ordinary data: {len(digits.images):,} handwritten digits of 8 x 8 pixels, in ten classes."
    ordinary = aq.evaluate(aq.AutoQSVC(**settings), digits.images, digits.target, None, seed, test=0.25)
    if not console.as_json:
        console.result({}, [f"{heading}\n{_summary(ordinary)}\n"])

    hidden = aq.evaluate(aq.AutoQSVC(**settings), *_ad_hoc_among_noise(seed), None, seed, test=0.25)
    heading = (
        f"2. Qiskit's ad hoc data, labelled by a hidden ZZ circuit: {_USEFUL_COLUMNS} useful columns "
        f"(0 and 1) and {_NOISE_COLUMNS} of noise."
    )
    console.result(
        _fields(ordinary) | {"ad_hoc": _fields(hidden)},
        [
            f"{heading}\n{_summary(hidden)}",
            results.drawing(hidden.models[0]),
            "The second task is built for circuits. It shows that the search works, not a quantum advantage.",
        ],
    )


def _paper(settings: dict[str, Any], console: Console) -> None:
    digits, model = load_digits(), aq.AutoQSVC.paper(**settings)
    rows = np.isin(digits.target, _LOOK_ALIKES)
    console.note(
        f"The image paper's protocol on handwritten 3s and 8s: {rows.sum()} images of 8 x 8 pixels, "
        f"{model.num_qubits} qubits by {model.num_layers} layers, {model.generations} generations.",
        "It selects on few rows and tends to overfit. Leave out --paper for the default search.",
    )
    result = aq.evaluate(model, digits.images[rows], digits.target[rows], None, model.random_state, test=0.25)
    paragraphs = [*results.search_paragraphs(result.models[0]), results.evaluation_paragraph(result)]
    console.result(_fields(result), paragraphs)


def _ad_hoc_among_noise(seed: int) -> tuple[np.ndarray, np.ndarray]:
    algorithm_globals.random_seed = seed
    # Qiskit annotates the gap as an integer.
    X, y = ad_hoc_data(_ROWS_OF_A_CLASS, 1, _USEFUL_COLUMNS, gap=0.3, one_hot=False)[:2]  # type: ignore[arg-type]
    noise = np.random.default_rng(seed).uniform(0, 2 * np.pi, (len(X), _NOISE_COLUMNS))
    return np.hstack([X, noise]), y


def _fields(result: Any) -> dict[str, Any]:
    return results.search_fields(result.models[0]) | {"held_out": results.evaluation_fields(result)}


def _summary(result: Any) -> str:
    """The chosen circuit's size, and its held-out score beside the tuned SVC's."""
    model = result.models[0]
    chosen, generations = model.pareto_front_.iloc[model.chosen_], len(model.history_)
    source = "found a" if chosen["origin"] == "evolved" else "did not improve on a starting"
    size = f"{chosen['qubits']} qubits, {chosen['gates']} gates and {chosen['cx']} CX"
    lines = [
        f"In {generations} generation{'s' * (generations > 1)}, evolution {source} circuit of {size}.",
        *results.score_lines(result, rows=2),
        result.verdict,
    ]
    return "\n".join(f"   {line}" for line in lines)
