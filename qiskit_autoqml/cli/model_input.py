"""Reading new rows the way that a saved model's training rows were read."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import Console, UsageError
from qiskit_autoqml.cli.reading import file_options


def takes_images(model: Any) -> bool:
    return hasattr(model, "image_size_")


def image_size(model: Any) -> tuple[int, ...]:
    """The size to read image files at, if files can give this model the pixel values that it knows."""
    darkest, brightest = model.pixel_range_
    if darkest < -0.01 or brightest > 1.01:
        raise ValueError(
            f"This model was fitted on pixel values from {darkest:g} to {brightest:g}, and image files are "
            "read as 0 to 1. Predict in Python, or fit it on images from load_images."
        )
    return model.image_size_


def table_rows(model: Any, paths: list[str], args: Namespace, console: Console) -> tuple[Any, Any]:
    """A table's rows in the model's columns, and a mask of its empty rows, which are not among them."""
    if len(paths) > 1 or Path(paths[0]).is_dir():
        raise UsageError("This model was fitted on a table. Give it one table file, not several or a folder.")
    table = aq.load_table(paths[0], **table_options(model, paths[0], args, console))
    console.note(*table.notes)
    if empty := table.empty.sum():
        console.note(f"{empty:,} of the {len(table.empty):,} rows are empty, and get an empty prediction.")
    return as_fitted(model, table.data[~table.empty]), table.empty


def as_fitted(model: Any, frame: Any) -> Any:
    return frame if hasattr(model, "feature_names_in_") else frame.to_numpy()


def table_options(model: Any, path: str, args: Namespace, console: Console) -> dict[str, Any]:
    """The keywords that read the model's columns from ``path``."""
    options = remembered_options(model, path, args, console)
    columns = model.metadata_.get("columns") or _python_columns(model, path, options, console)
    return options | {"columns": columns}


def remembered_options(model: Any, path: str, args: Namespace, console: Console) -> dict[str, Any]:
    """The reading options of the model's fit that apply to ``path``, unless the user gives others."""
    if Path(path).is_dir() or Path(path).suffix.lower() == ".npz":
        return {}
    # Files of format 1 record only the missing values.
    saved = dict(model.metadata_.get("reading") or {"missing": model.metadata_.get("missing", [])})
    if "encoding" in saved and _is_utf_8(path):
        del saved["encoding"]
    saved = {
        name: value for name, value in saved.items() if vars(args).get(name) is None or name == "missing"
    }
    if shown := [aq.Setting(*item) for item in saved.items() if item[0] in console.options - {"missing"}]:
        console.note(f"Reading as in the fit, with {' '.join(map(console.as_option, shown))}.")
    return saved | file_options(args) | {"missing": [*saved.get("missing", ()), *args.missing]}


def _is_utf_8(path: str) -> bool:
    """A code page would read UTF-8 without an error, and garble each accented category."""
    with open(path, "rb") as file:
        start = file.read(2**20)
    return not start.isascii() and "\ufffd" not in start.decode(errors="replace")[:-1]


def _python_columns(model: Any, path: str, options: dict[str, Any], console: Console) -> Any:
    """The columns of a model that was fitted in Python, where no file was recorded."""
    if hasattr(model, "feature_names_in_"):
        table, kinds = model.features_.table, dict.fromkeys(model.feature_names_in_)
        if table is not None:
            kinds |= {table.labels[place]: "number" for place in table.numbers}
            kinds |= {table.labels[place]: "text" for place in table.texts}
        return kinds
    width, names = model.n_features_in_, list(aq.load_table(path, target=0, **options).columns)
    if len(names) not in (width, width + 1):
        raise ValueError(
            f"This model was fitted on {width} unnamed columns, and {path} has {len(names)}. "
            "Give exactly those, in the same order, with any label last."
        )
    console.note(f"The model's columns have no names, so it takes the first {width} in order.")
    return dict.fromkeys(names[:width], "number")
