"""The whole paper() fit against stock Qiskit and plain NumPy, on the same individuals."""

from unittest.mock import patch

import numpy as np
import peers
from data_sets import images
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.datasets import load_digits
from sklearn.svm import SVC
from timing import arguments, duration, header, ratio, row, timed

from qiskit_autoqml import AutoQSVC
from qiskit_autoqml.kernel_search.paper import PaperSearch


def recorded_fit(X, y):
    """The seconds of a whole fit, the model, and the decoder and bits of every individual."""
    seen, values = [], PaperSearch.values

    def record(search, genomes):
        seen.append((search.genome, genomes))
        return values(search, genomes)

    with patch.object(PaperSearch, "values", record):
        seconds, model = timed(lambda: AutoQSVC.paper(random_state=0, verbose=False).fit(X, y))
    return seconds, model, seen[0][0], np.concatenate([genomes for _, genomes in seen])


def main(folder):
    X, y = (
        images(folder / "brain_mri")
        if folder
        else (load_digits().images[:253], load_digits().target[:253] > 4)
    )
    AutoQSVC.paper(generations=2, verbose=False).fit(X, y)
    seconds, model, genome, individuals = recorded_fit(X, y)
    pool, held = model.features_.transform(X), np.isin(np.arange(len(y)), model.validation_rows_)

    def stock(circuit):
        kernel, rows = FidelityStatevectorKernel(feature_map=circuit.to_qiskit()), pool[:, circuit.features]
        return QSVC(quantum_kernel=kernel).fit(rows[~held], y[~held]).score(rows[held], y[held])

    def plain(circuit):
        states = peers.numpy_states(circuit, pool).view(float)
        K = states @ states[~held].T
        return SVC(kernel="precomputed").fit(K[~held], y[~held]).score(K[held], y[held])

    assert plain(model.front_.finalists[model.chosen_].circuit) == model.pareto_front_.search_score.max()
    ours = seconds / len(individuals)
    header(f"{len(y)} images, {len(individuals):,} individuals", "For each", "Whole search", "Our lead")
    row("AutoQSVC.paper(), PCA and pymoo included", duration(ours), duration(seconds), "")
    for name, fitness, count in (
        ("NumPy and SVC", plain, 300),
        ("FidelityStatevectorKernel and QSVC", stock, 12),
    ):
        designs = genome.decode(np.random.default_rng(0).permutation(individuals)[:count])
        each = sum(timed(lambda i=i, d=designs, f=fitness: f(d.circuit(i)))[0] for i in range(count)) / count
        row(
            f"{name}, {count} of them",
            duration(each),
            f"{each * len(individuals) / 60:.0f} min",
            ratio(each, ours),
        )


if __name__ == "__main__":
    main(arguments(__doc__).data)
