"""The user's files: checking outputs early, and reading labelled data."""

import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import Console, UsageError


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None], force: bool) -> None:
    """Fail now, and not after the work, if an output cannot or must not be written."""
    taken = {Path(path).resolve() for path in inputs if path is not None}
    for path in outputs:
        if path is not None:
            if Path(path).resolve() in taken:
                raise UsageError(f"{path} is named twice, and would be overwritten. Choose another name.")
            taken.add(Path(path).resolve())
            aq.check_writable(path, overwrite=force)


def file_options(args: Namespace) -> dict[str, Any]:
    """How a table file is written, as far as the user has said."""
    names = ("header", "separator", "quote", "decimal", "day_first", "encoding", "sheet", "missing")
    options = {name: getattr(args, name) for name in names if getattr(args, name) not in (None, [])}
    return options | ({"separator": "\t"} if args.separator in ("\\t", "tab") else {})


def list_options(args: Namespace) -> dict[str, Any]:
    """The same for a table of image files, with its label column."""
    return file_options(args) | ({} if args.target is None else {"target": _column(args.target)})


def read_labelled(path: str, args: Namespace, console: Console, **overrides: Any) -> Any:
    """``load_data``'s result for the reading options, with its notes passed on."""
    if args.paper and args.colour:
        raise UsageError("The papers' protocols work in grey. Leave out --colour or --paper.")
    options: dict[str, Any] = {name: _column(getattr(args, name)) for name in ("target", "groups")}
    options |= {name: list(map(_column, getattr(args, name))) for name in ("keep", "drop", "text")}
    options |= {**file_options(args), "skip_unreadable": args.skip_unreadable, "n_jobs": args.jobs}
    options |= {"size": args.size or "auto", "class_folder": args.class_folder}
    options["colour"] = False if args.paper else "auto" if args.colour is None else args.colour
    data = aq.load_data(path, **options | overrides)
    if data.target is None:
        raise ValueError(
            f"{path} has no labels. Put each class's images in a folder of its own, or give a table of "
            "file names and labels."
        )
    if args.paper and data.kind == "images":
        data.notes.append("--paper reads every image in grey.")
    # Shorter to read, and a report that is passed on does not show the user's folders.
    prefix = re.compile(rf"(?<= ){re.escape(str(Path(path)))}[:/\\](?=\S)")
    data.notes = [prefix.sub("", console.spelt(note)) for note in data.notes]
    console.note(f"Read {described(data)} from {path}.", *data.notes)
    return data


def described(data: Any) -> str:
    count, shape = len(data.target), data.data.shape
    if data.kind == "images":
        return f"{count:,} {'colour ' * (len(shape) == 4)}images of {shape[2]} x {shape[1]} pixels"
    return f"{count:,} rows of {shape[1]:,} column{'s' * (shape[1] > 1)}"


def described_target(data: Any, model: Any) -> tuple[dict[str, Any], str]:
    """What ``model`` is to predict, as JSON fields and in words. A misread file shows here first."""
    name = "The target" if data.target_name is None else f"The target, column {data.target_name!r},"
    if isinstance(model, aq.AutoQSVR):
        words = f"{name} runs from {data.target.min():g} to {data.target.max():g}."
        return {"target": data.target_name, "classes": None}, words
    classes = dict(zip(*(part.tolist() for part in np.unique(data.target, return_counts=True)), strict=True))
    counts = ", ".join(f"{label} ({count:,})" for label, count in classes.items())
    words = f"{name} has {len(classes):,} class{'es' * (len(classes) > 1)}: {counts}."
    return {"target": data.target_name, "classes": classes}, words


def given_test_rows(data: Any, console: Console) -> np.ndarray | None:
    """The rows that the data's own split sets aside: its test rows, or failing those its validation rows."""
    present = set() if data.split is None else set(data.split.tolist())
    if len(present) < 2:
        return None
    name = "test" if "test" in present else "val"
    others = " and ".join(sorted(present - {name}))
    console.note(f"Using the data's own split: {name} is held out, and {others} trained on.")
    return data.split == name


def _column(text: Any) -> Any:
    return (
        int(text) if isinstance(text, str) and text.isascii() and text.removeprefix("-").isdigit() else text
    )
