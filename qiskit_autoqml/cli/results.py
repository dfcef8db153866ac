"""A search's and an evaluation's results, as paragraphs, as JSON fields and as a report."""

import shutil
import sys
from argparse import Namespace
from typing import Any

import numpy as np

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import Console

_STOPS = {
    "generations": "as set",
    "stagnation": "when it no longer improved",
    "max_time": "at the time limit",
    "budget": "at its device budget",
    "quote": "at its quote",
    "interrupted": "on Ctrl-C",
}


def search_fields(model: Any) -> dict[str, Any]:
    front = model.pareto_front_
    return {
        "model": type(model).__name__,
        "protocol": model.protocol,
        "seed": model.random_state,
        "generations": len(model.history_),
        "stop_reason": model.stop_reason_,
        "pareto_front": front.to_dict("records"),
        "chosen": model.chosen_,
        "search_score": front["search_score"].iloc[model.chosen_],
        "circuit": aq.circuit_text(model),
    }


def search_paragraphs(model: Any) -> list[str]:
    front = model.pareto_front_.assign(chosen=np.where(model.pareto_front_["chosen"], "<--", ""))
    total = len(front)
    if "complexity" in front:
        # The paper's size objective grows with the score, which keeps many worse circuits of one size.
        best = front.groupby("complexity")["search_score"].transform("max")
        front = front[(front["search_score"] == best) | (front.index == model.chosen_)]
        front = front.drop(columns=["balance", "cost"])
    table = front.to_string(float_format="{:.3f}".format, formatters={"C": "{:.3g}".format})
    if len(front) < total:
        table += f"\nThese are the best at each complexity; --json lists all {total} rows."
    name, count = type(model).__name__ + ".paper()" * (model.protocol == "paper"), len(model.history_)
    return [
        f"{name} stopped after {count:,} generation{'s' * (count > 1)}, {_STOPS[model.stop_reason_]}.",
        "Pareto front (the search selected on search_score, so it is optimistic and not a test score):\n"
        + "\n".join(line.rstrip() for line in table.splitlines()),
        f"Chosen circuit:\n{drawing(model)}",
    ]


def drawing(model: Any) -> str:
    """The chosen circuit, folded to fit a terminal, which would otherwise break each wire separately."""
    if sys.stdout.isatty():
        return aq.circuit_text(model, width=shutil.get_terminal_size().columns)
    return aq.circuit_text(model)


def evaluation_fields(result: Any) -> dict[str, Any]:
    return {
        "metric": result.metric,
        "score": result.score,
        "interval": result.interval,
        "rows": len(result.predictions),
        "splits": len(result.split_scores),
        "models": result.table.to_dict("index"),
        "split_scores": result.split_scores.to_dict("list"),
        "verdict": result.verdict,
        "notes": result.notes,
    }


def score_lines(result: Any, rows: int | None = None) -> list[str]:
    """A heading, then the first ``rows`` models' scores."""
    table = result.table.iloc[:rows]
    splits, width = len(result.split_scores), max(map(len, table.index))
    lines = [
        f"Held-out {result.metric} on {len(result.predictions):,} rows that the search never saw"
        + (f", in {splits} splits" if splits > 1 else "")
        + " (95% interval):"
    ]
    for name, row in table.iterrows():
        lines.append(f"  {name:<{width}}  {row['score']:6.3f}  ({row['low']:.3f} to {row['high']:.3f})")
    return lines


def evaluation_paragraph(result: Any) -> str:
    return "\n".join([*score_lines(result), result.verdict, *result.notes])


def write_report(args: Namespace, console: Console, **content: Any) -> None:
    if args.report is not None:
        aq.write_report(path=args.report, overwrite=args.force, **content)
        console.note(f"Wrote the report to {args.report}.")
