"""Reading new rows the way that a saved model's training rows were read."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import Console, UsageError
from qiskit_autoqml.cli.reading import file_options


def takes_images(model: Any) -> bool:
    return hasattr(model, "image_size_")


def image_size(model: Any) -> tuple[int, int]:
    """The size to read image files at, if files can give this model the pixel values that it knows."""
    darkest, brightest = model.pixel_range_
    if darkest < -0.01 or brightest > 1.01:
        raise ValueError(
            f"This model was fitted on pixel values from {darkest:g} to {brightest:g}, and image files are "
            "read as 0 to 1. Predict in Python, or fit it on images from load_images."
        )
    return model.image_size_


def table_rows(model: Any, paths: list[str], args: Namespace, console: Console) -> Any:
    """Every row of a table, with the model's columns in the model's order."""
    if len(paths) > 1 or Path(paths[0]).is_dir():
        raise UsageError("This model was fitted on a table. Give it one table file, not several or a folder.")
    options = table_options(model, args)
    columns = model.metadata_.get("columns") or _python_columns(model, paths[0], options, console)
    table = aq.load_table(paths[0], columns=columns, **options)
    console.note(*table.notes)
    return table.data if hasattr(model, "feature_names_in_") else table.data.to_numpy()


def table_options(model: Any, args: Namespace) -> dict[str, Any]:
    return file_options(args) | {"missing": [*model.metadata_.get("missing", ()), *args.missing]}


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
