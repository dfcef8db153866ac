"""Training rows in a form that does not depend on their order, or on how repeats are written."""

import numpy as np
import pandas as pd

from qiskit_autoqml.features.tables import TableEncoder
from qiskit_autoqml.model.inputs import TrainingData


def merged_rows(data: TrainingData) -> TrainingData:
    """A table's rows sorted, with exact copies within a group merged into one heavier row.

    A weight of two then gives the same model as a repeated row. Images are left as they are.
    """
    if data.X.ndim > 2:
        return data
    keys = [data.groups, data.y]
    if isinstance(data.X, pd.DataFrame):
        # The hash tells apart rows that differ only in text that the encoder ignores.
        keys.append(pd.util.hash_pandas_object(data.X, index=False).to_numpy())
        keys.extend(TableEncoder.fit(data.X).transform(data.X).T)
    else:
        keys.extend(data.X.T)
    order = np.lexsort(keys)
    differs = np.zeros(len(order) - 1, bool)
    for key in keys:
        differs |= key[order[1:]] != key[order[:-1]]
    starts = np.flatnonzero(np.r_[True, differs])
    first, weights = order[starts], np.add.reduceat(data.weights[order], starts)
    groups = pd.factorize(data.groups[first])[0]
    return TrainingData(data.rows(first), data.y[first], data.classes, weights, groups, data.strata[first])
