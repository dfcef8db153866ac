"""``ablate``: held-out scores of the search, and of the search with each part taken away."""

from argparse import Namespace

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import Console
from qiskit_autoqml.cli.reading import described_target, given_test_rows, read_labelled
from qiskit_autoqml.cli.search import build_estimator, check_scoring, cluster


def run(args: Namespace, console: Console) -> None:
    check_scoring(args.scoring)
    data = read_labelled(args.data, args, console)
    test = given_test_rows(data, console) if args.splits is None else None
    model = build_estimator(args, data, console)
    target_fields, target = described_target(data, model)
    console.note(target)
    with cluster(args.scheduler) as executor:
        options = {"splits": args.splits or 5, "seeds": args.seeds, "test": test, "scoring": args.scoring}
        result = aq.ablate(
            model, data.data, data.target, data.groups, args.seed, executor=executor, **options
        )
    fields = {"metric": result.metric, "table": result.table.to_dict("index"), "verdict": result.verdict}
    fields |= {"run_scores": result.run_scores.to_dict("list"), "notes": data.notes + result.notes}
    console.result(fields | target_fields | {"seed": args.seed}, [repr(result)])
