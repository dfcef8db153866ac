"""The commands and their options. Nothing heavy is imported, so that ``--help`` is instant."""

import argparse
from collections.abc import Callable
from typing import Any

from qiskit_autoqml import __version__

_DATA = (
    "a folder of class folders, a table (CSV, TSV, xlsx, Parquet, ARFF, KEEL, libsvm), "
    "a table of image files, or an .npz"
)
_EPILOG = """\
examples:
  qiskit-autoqml demo
  qiskit-autoqml fit scans/ --out scans.aqml --report scans.html
  qiskit-autoqml predict scans.aqml new_scans/ > predictions.csv

exit codes: 0 done, 1 bad input, 2 bad options, 3 over the device budget, 130 interrupted"""
# The options that shape a search. Each is None or False unless it is given.
SEARCH_OPTIONS = (
    *("model", "paper", "generations", "patience", "max_time", "qubits", "layers", "kernel", "reducer"),
    *("max_cluster", "feature_map", "class_weight", "design_for", "scheduler"),
    *("initial_circuits", "gates", "cost", "families"),
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="qiskit-autoqml",
        description="Design quantum classifiers by evolution.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"qiskit-autoqml {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", title="commands")

    def command(name: str, summary: str, usage: str, details: str = "") -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}. {details}"
        usage = f"qiskit-autoqml {name} {usage}[options]"
        return commands.add_parser(
            name, help=summary, description=description, usage=usage, prog=f"{parser.prog} {name}"
        )

    demo = command(
        "demo", "run the search on bundled digits, and on a hidden circuit", "", "It writes nothing."
    )
    demo.add_argument(
        "--paper", action="store_true", help="follow the image paper's protocol, on digits only"
    )
    demo.add_argument("--generations", type=_count, metavar="N", help="default: until the search stagnates")
    _seed(demo)

    fit = command(
        "fit",
        "evolve a circuit, and score it on held-out rows",
        "DATA ",
        "Ctrl-C ends the search early and keeps the best circuit so far.",
    )
    fit.add_argument("data", metavar="DATA", help=_DATA)
    fit.add_argument("-o", "--out", metavar="MODEL", help="save the model there")
    fit.add_argument("--report", metavar="FILE", help="write an HTML report there")
    fit.add_argument(
        "--holdout",
        type=_share,
        metavar="SHARE",
        help="the share of rows kept for testing; 0 trains on all (default: the data's own split, or 0.25)",
    )
    fit.add_argument("--checkpoint", metavar="FILE", help="keep progress there; the same command resumes")
    _search(fit)
    _backend(fit, "the held-out rows").add_argument(
        "--search-on-backend", action="store_true", help="measure every kernel of the search there too"
    )
    _reading(fit)

    predict = command("predict", "write a saved model's predictions as CSV", "MODEL DATA... ")
    predict.add_argument("saved", metavar="MODEL", help="a file from fit --out, or from save_model")
    predict.add_argument("data", metavar="DATA", nargs="+", help="a table, or image files and folders")
    predict.add_argument("--proba", action="store_true", help="add each class's probability")
    _seed(predict)
    _machine(predict)
    _backend(predict, "the predictions")
    _reading(predict, labelled=False)

    evaluate = command(
        "evaluate",
        "score the search, or a saved model, on unseen rows",
        "[MODEL] DATA ",
        "Without MODEL, it searches afresh on each split, beside classical baselines.",
    )
    evaluate.add_argument("--report", metavar="FILE", help="write an HTML report there")
    report = command(
        "report",
        "write a self-contained HTML report",
        "[MODEL] [DATA] ",
        "MODEL gives the circuit and the held-out scores of its fit, and DATA adds the plots that need rows. "
        "DATA alone is evaluated first.",
    )
    report.add_argument("-o", "--out", metavar="FILE", default="report.html", help="default: report.html")
    splits: dict[str, Any] = {"type": _number(int, 2), "metavar": "N"}
    splits["help"] = "folds (default: the data's own split, or 5)"
    for each in (evaluate, report):
        each.add_argument("paths", metavar="[MODEL] DATA", nargs="+", help=f"DATA is {_DATA}")
        each.add_argument("--splits", **splits)
        each.add_argument(
            "--time-order", action="store_true", help="train on earlier rows, test on later ones"
        )
        _search(each)
        _reading(each)

    ablate = command(
        "ablate",
        "score the search with each of its parts taken away",
        "DATA ",
        "It shows what evolution and entanglement add on your data, beside library maps and a tuned SVM.",
    )
    ablate.add_argument("data", metavar="DATA", help=_DATA)
    ablate.add_argument(
        "--seeds", type=_count, metavar="N", help="runs on each split (default: 1, or 3 on one)"
    )
    ablate.add_argument("--splits", **splits)
    _search(ablate)
    _reading(ablate)

    export = command("export", "write a model's circuit, or a NumPy-only predictor", "MODEL FILE... ")
    export.add_argument("saved", metavar="MODEL", help="a file from fit --out, or from save_model")
    export.add_argument(
        "files",
        metavar="FILE",
        nargs="*",
        help="by extension: .qpy, .qasm (OpenQASM 3), .png, .svg, .pdf, .tex, or .py (a NumPy predictor)",
    )
    export.add_argument("-o", "--out", metavar="FILE", action="append", default=[], help="the same as FILE")
    export.add_argument(
        "--format", choices=("qpy", "qasm", "picture", "numpy"), help="whatever the extension"
    )
    export.add_argument("--select", type=int, metavar="ROW", help="use this row of the Pareto front")

    for each in (demo, fit, predict, evaluate, ablate, report, export):
        output = each.add_argument_group("output")
        if each not in (demo, ablate):
            output.add_argument("--force", action="store_true", help="replace files that exist")
        output.add_argument("--json", action="store_true", help="print the result as JSON")
        output.add_argument("-q", "--quiet", action="store_true", help="no progress bar and no notes")
        output.add_argument("--debug", action="store_true", help="show an error's traceback")
    return parser


def _seed(group: Any) -> None:
    group.add_argument("--seed", type=_number(int, 0, 2**32), default=0, metavar="N", help="default: 0")


def _search(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("search")
    add = group.add_argument
    add("--model", choices=("qsvc", "qsvr", "eqc"), help="default: qsvc, or qsvr for a continuous target")
    add("--paper", action="store_true", help="follow the published protocol")
    _seed(group)
    add("--generations", type=_count, metavar="N", help="default: until the search stagnates")
    add("--patience", type=_count, metavar="N", help="stop after N generations without a gain")
    add("--max-time", type=_number(float, 1e-9), metavar="SECONDS", help="end the fit by about then")
    add("--qubits", type=_count, metavar="N", help="the most qubits")
    add("--layers", type=_count, metavar="N", help="the most gates on one qubit")
    add("--max-cluster", type=_count, metavar="N", help="the most qubits entangled together; 1 for none")
    add("--initial-circuits", metavar="FILE", help="a .qpy file of your own feature maps, to improve on")
    add("--gates", type=_names, metavar="NAMES", help="the only gates to use, such as ry,rz,cz")
    add("--cost", choices=("gates", "depth", "two_qubit_gates"), help="the second objective (default: gates)")
    add(
        "--families",
        type=_names,
        metavar="NAMES",
        help="some of layouts,terms,library,couplers, or '' for only yours",
    )
    add("--kernel", choices=("fidelity", "overlap", "projected"), help="default: fidelity; --paper: overlap")
    add(
        "--reducer",
        choices=("auto", "pca", "cae", "pretrained", "none"),
        help="cae and pretrained need torch",
    )
    add("--feature-map", choices=("rx", "zz"), help="the fixed encoding of --model eqc --paper")
    add("--scoring", metavar="NAME", help="a scikit-learn scorer, such as balanced_accuracy or roc_auc")
    add("--class-weight", metavar="WEIGHTS", help="balanced, or a list such as yes=3,no=1")
    add("--design-for", metavar="BACKEND", help="search on the engine, for this device's noise or wiring")
    _machine(parser).add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler, as tcp://host:8786"
    )


def _machine(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("machine")
    group.add_argument("--jobs", type=int, metavar="N", help="threads (default: every core)")
    group.add_argument("--device", default="cpu", help="cpu (default), cuda or cuda:N")
    return group


def _backend(parser: argparse.ArgumentParser, what: str) -> Any:
    group = parser.add_argument_group("quantum backend")
    add = group.add_argument
    add("--backend", metavar="NAME", help=f"run {what} on aer, fake_fez and the like, or your ibm_... device")
    add("--shots", type=_count, metavar="N", help="default: 1024")
    add("--budget", type=_number(float, 0), metavar="SECONDS", help="of device time (a real device: 120)")
    add("--executions", type=_number(int, 0), metavar="N", help="a limit on circuits times shots, as well")
    add("--refit", action="store_true", help="measure the training kernel too, and solve the SVM on it")
    add("--mitigation", action=argparse.BooleanOptionalAction, help="whether to correct noise (default: yes)")
    add(
        "--textbook",
        action="store_true",
        help="compute-uncompute for every entry; nothing simulated or corrected",
    )
    add("--record", metavar="FILE", help="save the circuits, job ids, counts and matrices there")
    add(
        "--journal",
        metavar="FOLDER",
        help="keep job ids and results there (a real device: your cache folder)",
    )
    add(
        "--abandon-jobs",
        metavar="ID",
        action="append",
        help="give up on an earlier job, and pay again; repeatable",
    )
    add("--estimate", "--estimate-only", action="store_true", help="print the cost, and submit nothing")
    return group


def _reading(parser: argparse.ArgumentParser, labelled: bool = True) -> None:
    add = parser.add_argument_group("reading").add_argument
    several: dict[str, Any] = {"action": "append", "default": []}
    if labelled:
        add(
            "--target",
            metavar="COL",
            help="the label column, by name or place from 0 (default: target or label, or else the last)",
        )
        add("--groups", metavar="COL", help="rows that share this column's value stay on one side of a split")
        add("--no-groups", dest="groups", action="store_false", default=None, help="although an id repeats")
        add("--drop", metavar="COL", help="leave a column out; repeatable", **several)
        add("--keep", metavar="COL", help="use a column that looks like an id; repeatable", **several)
        add("--text", metavar="COL", help="read a column as categories; repeatable", **several)
        add("--size", type=_count, metavar="N", help="read images at N x N (default: 250)")
        add(
            "--colour",
            "--color",
            action=argparse.BooleanOptionalAction,
            help="read images in colour (default: if the files have it, and not with --paper)",
        )
        add("--class-folder", metavar="NAME", help="one folder that is a class, if the layout leaves doubt")
    add("--missing", metavar="TEXT", help="a cell text that means no value; repeatable", **several)
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--day-first", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February")
    add("--separator", metavar="CHAR", help="between cells")
    add("--quote", metavar="CHAR", help="around cells")
    add("--decimal", choices=(".", ","), metavar="CHAR", help="the decimal mark")
    add("--encoding", metavar="NAME", help="such as cp1252")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--skip-unreadable", action="store_true", help="name damaged images and go on")


def _number(kind: type, least: float, below: float | None = None) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if (value := kind(text)) >= least and (below is None or value < below):
                return value
        except ValueError:
            pass
        lower = "above 0" if 0 < least < 1 else f"from {least}"
        upper = "" if below is None else f" to below {below}"
        raise argparse.ArgumentTypeError(
            f"expected a {'whole ' * (kind is int)}number {lower}{upper}, got {text!r}"
        )

    return parse


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


_count, _share = _number(int, 1), _number(float, 0, 1)
