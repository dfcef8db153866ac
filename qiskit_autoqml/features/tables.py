"""DataFrames with text, dates and gaps, as matrices of numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

MAX_CATEGORIES = 32


@dataclass
class TableEncoder:
    """Numbers and dates first, with gaps filled by the training median; then one column a category.

    A text column keeps its ``MAX_CATEGORIES`` most frequent values that occur more than once, so names
    and ids add nothing. Any other value, seen in training or not, sets none of its columns.
    """

    labels: list[str]
    numbers: list[int]
    dates: list[int]
    texts: list[int]
    categories: list[list[str]]
    medians: np.ndarray

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> "TableEncoder":
        encoder = cls([str(label) for label in frame.columns], [], [], [], [], np.empty(0))
        for place, dtype in enumerate(frame.dtypes):
            if types.is_complex_dtype(dtype):
                raise ValueError(f"Complex data not supported, as in column {encoder.labels[place]!r}.")
            kind = "floating" if types.is_numeric_dtype(dtype) else types.infer_dtype(frame.iloc[:, place])
            if kind in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"):
                encoder.numbers.append(place)
            elif kind in ("datetime64", "datetime", "date", "timedelta64"):
                encoder.dates.append(place)
            else:
                counts = pd.Series(_texts(frame.iloc[:, place])).value_counts().sort_index()
                frequent = counts[counts > 1].sort_values(ascending=False, kind="stable")
                encoder.texts.append(place)
                encoder.categories.append(sorted(frequent.index[:MAX_CATEGORIES]))
        measured = pd.DataFrame(encoder._measurements(frame))
        encoder.medians = measured.median().fillna(0.0).to_numpy()
        return encoder

    @property
    def names(self) -> list[str]:
        """What each column of the result stands for."""
        return [self.labels[place] for place in self.numbers + self.dates] + [
            f"{self.labels[place]}={value or '(missing)'}"
            for place, values in zip(self.texts, self.categories, strict=True)
            for value in values
        ]

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        measured = self._measurements(frame)
        parts = [np.where(np.isnan(measured), self.medians, measured)]
        for place, values in zip(self.texts, self.categories, strict=True):
            parts.append(_texts(frame.iloc[:, place])[:, None] == np.array(values, dtype=object))
        return np.concatenate(parts, axis=1, dtype=np.float64)

    def _measurements(self, frame: pd.DataFrame) -> np.ndarray:
        numeric = frame if len(self.numbers) == frame.shape[1] else frame.take(self.numbers, axis=1)
        try:
            values = numeric.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            values = np.column_stack([self._numbers(frame.iloc[:, place]) for place in self.numbers])
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise ValueError(
                f"Column {self.labels[self.numbers[column]]!r} contains infinity in row {row}. "
                "Replace it with a number, or with NaN to have it imputed."
            )
        return np.column_stack([values, *(_days(frame.iloc[:, place]) for place in self.dates)])

    @staticmethod
    def _numbers(column: pd.Series) -> np.ndarray:
        try:
            return pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {column.name!r} held numbers in training, but now: {error}.") from error


def _days(column: pd.Series) -> np.ndarray:
    if not types.is_timedelta64_dtype(column):
        try:
            column = pd.to_datetime(column, utc=True, format="ISO8601") - pd.Timestamp(0, unit="s", tz="UTC")
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {column.name!r} held dates in training. Pass dates, or text such as 2024-12-31."
            ) from error
    return (column / pd.Timedelta(days=1)).to_numpy(np.float64, na_value=np.nan)


def _texts(column: pd.Series) -> np.ndarray:
    """Each cell as text; a missing one is empty."""
    codes, distinct = pd.factorize(column)
    return np.array([*map(_text, distinct), ""], dtype=object)[codes]


def _text(value: Any) -> str:
    # One gap turns a column of integer codes into floats, and 3.0 must stay category 3.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
