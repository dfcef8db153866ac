"""A model as one Python file: the source of ``runtime.py``, then its weights."""

import base64
import io
import json
import warnings
from importlib.resources import files
from itertools import combinations
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.formulas import evaluate, features_of
from qiskit_autoqml.circuits.simplify import clusters, kernel_index, without_dead_gates
from qiskit_autoqml.features.autoencoder import ConvAutoencoder
from qiskit_autoqml.features.colour import LUMA
from qiskit_autoqml.features.pixel_scale import pixel_limits
from qiskit_autoqml.model.adapters import evolved
from qiskit_autoqml.model.kernel_model import KernelModel
from qiskit_autoqml.storage.export.linear_form import linear_form
from qiskit_autoqml.storage.export.runtime import cluster_states, joined_states
from qiskit_autoqml.support.files import PathLike, check_writable, write_atomically

# The predictor holds a cluster's whole state, which at this width is 1 MiB for each row.
_MAX_CLUSTER = 16


def export_numpy(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write one ``.py`` file whose ``predict`` and ``predict_proba`` take raw rows and need only NumPy.

    Labels and column names are stored as data, never as source. Where a kernel needs the features of
    its support vectors, which are training rows, the export warns and the file's first lines say so.

    Raises
    ------
    ValueError
        If the rows are quantum states, a kernel entangles more than 16 qubits with each other, or the
        reducer is neither PCA nor the autoencoder.

    Examples
    --------
    >>> import os, runpy, tempfile
    >>> from sklearn.datasets import load_iris
    >>> from qiskit_autoqml import AutoQSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoQSVC(generations=1, random_state=0).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_numpy(model, path := os.path.join(folder, "iris.py"))
    ...     bool((runpy.run_path(path)["predict"](X) == model.predict(X)).all())
    True
    """
    fitted: Any = evolved(model).model_
    if fitted.takes_states:
        raise ValueError("The NumPy predictor takes tables and images. Use save_model for quantum rows.")
    check_writable(path, overwrite=overwrite)
    values = _inputs(fitted, model.n_features_in_)
    if hasattr(model, "pixel_range_"):
        values |= {"image_size": model.image_size_, "pixel_range": model.pixel_range_}
        values["pixel_limits"] = pixel_limits(*model.pixel_range_)
    circuit = fitted.circuit.elementary()
    if isinstance(fitted, KernelModel):
        parts = _kernel_clusters(without_dead_gates(circuit, kernel_index(fitted.kernel_kind)))
        values |= _svm(fitted)
    else:
        wires = [_entangled_with(register, circuit) for register in fitted.measured]
        parts = list(map(circuit.on_qubits, wires))
        values["measured"] = np.array(list(map(np.searchsorted, wires, fitted.measured)))
        values |= {"readout": fitted.readout, "calibration": fitted.calibration}
    values["clusters"] = [
        {"qubits": part.num_qubits, "gates": part.gates.tolist(), "angles": part.angles.tolist()}
        for part in parts
    ]
    values["formulas"] = list(map(_formula_tree, circuit.formulas))
    notice = "This file holds no training rows."
    if "support" in values:
        values = _with_rows_summed(values)
    if "support" in values:
        notice = (
            f"This file holds the features of {len(values['support']):,} training rows, which its kernel is "
            "measured against. Share it only as you would the data."
        )
        warnings.warn(f"{path}: {notice}", stacklevel=2)
    values["classes"] = None if fitted.classes is None else fitted.classes.tolist()
    arrays: Any = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    rest = json.dumps({name: value for name, value in values.items() if name not in arrays}, default=str)
    np.savez_compressed(buffer := io.BytesIO(), json=np.frombuffer(rest.encode(), np.uint8), **arrays)
    source = files(__package__).joinpath("runtime.py").read_bytes()
    with write_atomically(path) as file:
        file.write(f"# {notice}\n".replace(". ", ".\n# ").encode())
        file.write(source + b'\n\n_load("""\n' + base64.encodebytes(buffer.getvalue()) + b'""")\n')


def _kernel_clusters(circuit: Circuit) -> list[Circuit]:
    """The circuit of each cluster. A circuit without gates counts as one qubit."""
    parts = list(map(circuit.on_qubits, clusters(circuit))) or [circuit.without_idle_qubits()]
    if (widest := max(part.num_qubits for part in parts)) > _MAX_CLUSTER:
        raise ValueError(
            f"The NumPy predictor simulates up to {_MAX_CLUSTER} qubits that are entangled with each other, "
            f"and this circuit entangles {widest}. Choose a smaller row of the Pareto front with "
            "model.select(row) or --select ROW, or use save_model."
        )
    return parts


def _entangled_with(register: np.ndarray, circuit: Circuit) -> np.ndarray:
    """The register's qubits and all that gates join to them, ascending."""
    joined = [cluster for cluster in clusters(circuit) if np.isin(cluster, register).any()]
    return np.unique(np.concatenate([register, *joined]))


class _Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """Records the NumPy functions that are applied to it."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "_Traced":  # type: ignore[override]
        return _Traced([ufunc.__name__, *(getattr(operand, "tree", operand) for operand in operands)])


def _formula_tree(formula: str) -> Any:
    """A formula as JSON values, which the predictor evaluates without running any text."""
    traced = evaluate(formula, {feature: _Traced(feature) for feature in features_of(formula)})
    return getattr(traced, "tree", traced)


def _inputs(model: Any, width: int) -> dict[str, Any]:
    """The way from raw rows to the features that the circuit reads."""
    features, read = model.encoding.features, model.encoding.inputs
    values = {"width": width, "image_shape": features.image_shape, "labels": None}
    values |= linear_form(features, read)
    if model.encoding.scaling is not None:
        values["scaling"] = model.encoding.scaling
    if features.paper and features.image_shape is not None:
        values["luma"] = LUMA
    if features.table is not None:
        values |= vars(features.table)
    if isinstance(encoder := features.reducer, ConvAutoencoder):
        values["levels"] = encoder.pixel_range_
        for layer in range(3):
            values |= {f"filters{layer}": encoder.weights_[layer], f"biases{layer}": encoder.biases_[layer]}
    elif encoder is not None:
        raise ValueError(
            f"The NumPy predictor cannot contain the reducer {type(encoder).__name__}, which needs its own "
            "library. Fit with the reducer auto, pca, cae or none."
        )
    return values


def _svm(model: KernelModel) -> dict[str, Any]:
    """A column of weights for each pair of classes, whose margin is positive for the first."""
    support = model.svm
    weights, bias = support.dual_coef.T, support.intercept
    if (classes := 0 if model.classes is None else len(model.classes)) == 2:
        weights, bias = -weights, -bias
    elif classes:
        owner = np.repeat(np.arange(classes), support.counts)
        pairs = combinations(range(classes), 2)
        weights = np.column_stack(
            [(owner == a) * weights[:, b - 1] + (owner == b) * weights[:, a] for a, b in pairs]
        )
    values = {"support": support.rows, "weights": weights, "bias": bias, "gamma": float(model.gamma)}
    return values | {"kernel": model.kernel_kind, "calibration_slope": float(support.calibration_slope)}


def _with_rows_summed(values: dict[str, Any]) -> dict[str, Any]:
    """``values`` with a weighted sum of states for each margin in place of the support vectors.

    The projected kernel has no such sum. Nor is one used if it has as many numbers as the rows, since they
    could then be worked out from it.
    """
    rest = dict(values)
    support, weights, is_overlap = rest.pop("support"), rest.pop("weights"), values["kernel"] == "overlap"
    qubits = sum(cluster["qubits"] for cluster in values["clusters"])
    numbers = 2 << qubits if is_overlap else 4**qubits
    if values["kernel"] == "projected" or numbers * weights.shape[1] >= support.size > 0:
        return values
    states = joined_states(cluster_states(support, values))
    sums = weights.T @ states if is_overlap else np.array([(states.T * w) @ states.conj() for w in weights.T])
    return rest | {"sums": sums}
