"""DataFrames with text, dates and gaps, as matrices of numbers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from qiskit_autoqml.features.association import target_columns

MAX_FLAGS = 32
# Past that many categories, one needs this share of the rows for a flag of its own.
_FLAG_SHARE = 0.01
# What people write in a gap among numbers or dates, in lower case.
_GAPS = ("", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "missing")
# A column of numbers may hold this many other words, which count as gaps, if it has more than
# _FEW_VALUES distinct numbers. With fewer, as in 1, 2, "3+", it holds categories.
_MOST_WORDS, _FEW_VALUES = 3, 10


@dataclass
class TableEncoder:
    """Numbers and dates with gaps filled by the training median, a flag for each category, then effects.

    A text value that occurs only once is no category, so names and ids add nothing. A column with more than
    ``MAX_FLAGS`` categories has flags for its commonest only, and in ``effects`` each category's shift of
    the mean target (target encoding). An unknown value sets no flag and has no effect.
    """

    labels: list[str]
    numbers: list[int]
    dates: list[int]
    texts: list[int]
    categories: list[list[str]]
    medians: np.ndarray
    # Files of format 1 lack the fields below.
    gaps: list[str] = field(default_factory=lambda: list(_GAPS))
    # A column's place, all its categories, and for each a row of effects.
    effects: list[tuple[int, list[str], list[list[float]]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> "TableEncoder":
        """An encoder whose effects have no columns until :meth:`fit_effects`."""
        encoder = cls([str(label) for label in frame.columns], [], [], [], [], np.empty(0))
        for place, dtype in enumerate(frame.dtypes):
            if types.is_complex_dtype(dtype):
                raise ValueError(f"Complex data not supported, as in column {encoder.labels[place]!r}.")
            if types.is_numeric_dtype(dtype):
                encoder.numbers.append(place)
            else:
                encoder._add_column(place, frame.iloc[:, place])
        measured = pd.DataFrame(encoder._measurements(frame))
        encoder.medians = measured.median().fillna(0.0).to_numpy()
        return encoder

    def fit_effects(self, frame: pd.DataFrame, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Learn the effects, and encode ``frame`` with each row's effects taken from the other folds."""
        targets, parts = target_columns(y), [self.transform(frame)]
        for index, (place, values, _) in enumerate(self.effects):
            codes, held_out = _codes(frame.iloc[:, place], values), np.zeros_like(targets)
            for test in (folds == fold for fold in np.unique(folds)):
                held_out[test] = _effects(codes[~test], targets[~test], len(values))[codes[test]]
            self.effects[index] = place, values, _effects(codes, targets, len(values))[1:].tolist()
            parts.append(held_out)
        return np.hstack(parts)

    @property
    def names(self) -> list[str]:
        """What each column of the result stands for."""
        names = [self.labels[place] for place in self.numbers + self.dates]
        for place, values in zip(self.texts, self.categories, strict=True):
            names += [f"{self.labels[place]}={value or '(missing)'}" for value in values]
        for place, _, (first, *_) in self.effects:
            suffixes = [f" on class {k}" if len(first) > 1 else "" for k in range(len(first))]
            names += [f"effect of {self.labels[place]}{suffix}" for suffix in suffixes]
        return names

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        parts = [self._filled(frame)]
        for place, values in zip(self.texts, self.categories, strict=True):
            parts.append(_codes(frame.iloc[:, place], values)[:, None] == np.arange(1, len(values) + 1))
        for place, values, effects in self.effects:
            parts.append(np.pad(effects, ((1, 0), (0, 0)))[_codes(frame.iloc[:, place], values)])
        return np.concatenate(parts, axis=1, dtype=np.float64)

    def ordinal(self, frame: pd.DataFrame) -> np.ndarray:
        """One number for each cell: a category becomes its position among the column's."""
        known = dict(zip(self.texts, self.categories, strict=True))
        known |= {place: values for place, values, _ in self.effects}
        codes = (_codes(frame.iloc[:, place], values) for place, values in known.items())
        return np.column_stack([self._filled(frame), *codes])

    def _add_column(self, place: int, column: pd.Series) -> None:
        label, kind = self.labels[place], types.infer_dtype(column)
        if kind.startswith("mixed"):
            kind = types.infer_dtype(self._without_gaps(column))
        if kind in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"):
            return self.numbers.append(place)
        if kind in ("datetime64", "datetime", "date", "timedelta64"):
            return self.dates.append(place)
        counts = pd.Series(_texts(column)).value_counts().sort_index()
        if kind != "categorical" and (words := _words_among_numbers(counts)) is not None:
            self.gaps += words
            if words:
                listed = ", ".join(map(repr, words))
                self.notes.append(f"Column {label!r} holds numbers, so {listed} counts as missing there.")
            return self.numbers.append(place)
        repeated = flagged = counts[counts > 1].sort_values(ascending=False, kind="stable")
        if len(repeated) > MAX_FLAGS:
            flagged = repeated[repeated >= max(5, _FLAG_SHARE * len(column))][:MAX_FLAGS]
            self.effects.append((place, sorted(repeated.index), [[] for _ in repeated]))
        elif repeated.empty:
            self.notes.append(f"Column {label!r} is left out: it holds text in which no value repeats.")
        self.texts.append(place)
        return self.categories.append(sorted(flagged.index))

    def _filled(self, frame: pd.DataFrame) -> np.ndarray:
        measured = self._measurements(frame)
        return np.where(np.isnan(measured), self.medians, measured)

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
        dates = (_days(self._without_gaps(frame.iloc[:, place])) for place in self.dates)
        return np.column_stack([values, *dates])

    def _numbers(self, column: pd.Series) -> np.ndarray:
        try:
            return pd.to_numeric(self._without_gaps(column)).to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {column.name!r} held numbers in training, but now: {error}.") from error

    def _without_gaps(self, column: pd.Series) -> pd.Series:
        if column.dtype.kind not in "OU":
            return column
        column = column.astype(object)
        return column.mask(column.astype(str).str.strip().str.lower().isin(self.gaps), None)


def _words_among_numbers(counts: pd.Series) -> list[str] | None:
    """The stray words of a column that holds numbers as text, or ``None`` if it holds categories.

    ``counts`` has the number of cells with each text.
    """
    texts = counts.index.to_series().str.strip().str.lower()
    values, is_gap = pd.to_numeric(texts, errors="coerce"), texts.isin(_GAPS)
    is_number = np.isfinite(values)
    words = sorted(set(texts[~is_number & ~is_gap]))
    # Leading zeros mark codes.
    if not is_number.any() or len(words) > _MOST_WORDS or texts[is_number].str.match(r"0\d").any():
        return None
    if words:
        return words if is_number.sum() > _FEW_VALUES else None
    # A marker such as "?" explains why numbers came as text. Without one, they may be meant as codes.
    is_varied = is_number.sum() > counts[is_number].sum() / 2 or (values[is_number] % 1 != 0).any()
    return [] if texts[is_gap].any() or (is_number.sum() > _FEW_VALUES and is_varied) else None


def _effects(codes: np.ndarray, targets: np.ndarray, categories: int) -> np.ndarray:
    """Each code's mean target less the overall one, shrunk as far as noise explains it. Code 0 has none."""
    centred, counts = targets - targets.mean(axis=0), np.bincount(codes, minlength=categories + 1)[:, None]
    sums = np.column_stack([np.bincount(codes, column, categories + 1) for column in centred.T])
    # A one-way analysis of variance splits the noise within categories from the spread between them.
    total, explained = np.square(centred).sum(), (np.square(sums) / np.maximum(counts, 1)).sum()
    within = (total - explained) / max(1, len(codes) - np.count_nonzero(counts))
    between = max(total / len(codes) - within, 0.01 * within, 1e-300)
    sums[0] = 0
    return sums / np.maximum(counts + within / between, 1)


def _days(column: pd.Series) -> np.ndarray:
    if not types.is_timedelta64_dtype(column):
        try:
            column = pd.to_datetime(column, utc=True, format="ISO8601") - pd.Timestamp(0, unit="s", tz="UTC")
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {column.name!r} held dates in training. Pass dates, or text such as 2024-12-31."
            ) from error
    return (column / pd.Timedelta(days=1)).to_numpy(np.float64, na_value=np.nan)


def _codes(column: pd.Series, values: list[str]) -> np.ndarray:
    """Each cell's position in ``values``, counted from 1, or 0 for any other text."""
    return pd.Index(values, dtype=object).get_indexer(_texts(column)) + 1


def _texts(column: pd.Series) -> np.ndarray:
    """Each cell as text; a missing one is empty."""
    codes, distinct = pd.factorize(column)
    return np.array([*map(_text, distinct), ""], dtype=object)[codes]


def _text(value: Any) -> str:
    # One gap turns a column of integer codes into floats, and 3.0 must stay category 3.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
