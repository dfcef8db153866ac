"""The three tasks of Qiskit Machine Learning's kernel tutorial, with its ZZ map and with searched maps."""

from collections import Counter

import numpy as np
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.datasets import ad_hoc_data
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.utils import algorithm_globals
from sklearn.cluster import SpectralClustering
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score
from timing import arguments, header, row

from qiskit_autoqml import AutoQSVC

# The first is the tutorial's own.
SEEDS = (12345, *range(100, 119))
# Unseen rows of each class. A search reads labels, so clustering is scored on these too.
UNSEEN = 25
SEARCHES = {"Default search": {}, "Without the library's maps": {"families": ["layouts", "terms"]}}


def classification(kernel, X, y, X_test, y_test):
    return QSVC(quantum_kernel=kernel).fit(X, y).score(X_test, y_test)


def clustering(kernel, X, y, X_test, y_test):
    spectral = SpectralClustering(2, affinity="precomputed", random_state=0)
    return normalized_mutual_info_score(y_test, spectral.fit_predict(kernel.evaluate(X_test)))


def kernel_pca(kernel, X, y, X_test, y_test):
    pca = KernelPCA(2, kernel="precomputed")
    classifier = LogisticRegression().fit(pca.fit_transform(kernel.evaluate(X)), y)
    return classifier.score(pca.transform(kernel.evaluate(X_test, X)), y_test)


# The tutorial's training rows of each class and its gap, and the tasks that use them.
TASKS = {(20, 0.3): [classification], (25, 0.6): [clustering, kernel_pca]}


def results(settings):
    """Each seed's score on each task, and the origins of the maps. ``None`` stands for the ZZ map."""
    scores, origins = [], Counter()
    for seed in SEEDS:
        for (rows, gap), tasks in TASKS.items():
            algorithm_globals.random_seed = seed
            X, y, X_test, y_test = ad_hoc_data(rows, UNSEEN, 2, gap=gap, one_hot=False)
            kernel = FidelityStatevectorKernel(feature_map=zz_feature_map(2, entanglement="linear"))
            if settings is not None:
                model = AutoQSVC(random_state=seed, **settings).fit(X, y)
                kernel, X, X_test = model.kernel_, model.encode(X), model.encode(X_test)
                origins[model.pareto_front_["origin"][model.chosen_]] += 1
            scores += [task(kernel, X, y, X_test, y_test) for task in tasks]
    return np.reshape(scores, (len(SEEDS), -1)), origins


if __name__ == "__main__":
    arguments(__doc__)
    header("Map", "Classification", "Clustering", "Kernel PCA", "Runs below the ZZ map", "Origins")
    zz, _ = results(None)
    row("The ZZ map", *zz.mean(axis=0), "", "")
    for name, settings in SEARCHES.items():
        scores, origins = results(settings)
        counts = ", ".join(f"{count} {origin}" for origin, count in origins.most_common())
        row(name, *scores.mean(axis=0), f"{(scores < zz - 1e-9).sum()} of {zz.size}", counts)
