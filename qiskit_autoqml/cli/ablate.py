"""``ablate``: held-out scores of the search, and of the search with each part taken away."""

from argparse import Namespace

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import Console
from qiskit_autoqml.cli.reading import described_target
from qiskit_autoqml.cli.search import on_splits, prepare


def run(args: Namespace, console: Console) -> None:
    data, model = prepare(args.data, args, console)
    result = on_splits(aq.ablate, model, data, args, console, seeds=args.seeds)
    fields = {"metric": result.metric, "table": result.table.to_dict("index"), "verdict": result.verdict}
    fields |= {"run_scores": result.run_scores.to_dict("list"), "notes": data.notes + result.notes}
    console.result(fields | described_target(data, model)[0] | {"seed": args.seed}, [repr(result)])
