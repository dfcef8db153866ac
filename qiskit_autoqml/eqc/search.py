"""From an EQC's protocol and its kind of rows to the search that they ask for."""

from typing import Any

import numpy as np
import pandas as pd

from qiskit_autoqml.eqc import settings
from qiskit_autoqml.eqc.default import search_features, search_states
from qiskit_autoqml.eqc.paper.search import search_paper
from qiskit_autoqml.eqc.readout_model import EQCFront
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.features.tables import TableEncoder
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.model.search_run import SearchRun


def search_front(model: Any, data: TrainingData, run: SearchRun) -> tuple[Any, EQCFront, None]:
    """The features and the front. EQC never searches on a backend."""
    if isinstance(data.X, QuantumRows):
        if model.protocol == "paper":
            raise ValueError("The paper's protocol encodes numbers, and X holds quantum states. Use EQC().")
        return *search_states(model, data, run), None
    data = _merged_rows(data)
    if model.num_qubits is not None:
        settings.check_enough_qubits(model.num_qubits, int(data.y.max()) + 1)
    search = search_paper if model.protocol == "paper" else search_features
    return *search(model, data, run), None


def _merged_rows(data: TrainingData) -> TrainingData:
    """A table's rows sorted, with exact copies within a group merged into one heavier row.

    The model then does not depend on the rows' order, and a weight of two equals a repeated row.
    Images are left as they are.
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
