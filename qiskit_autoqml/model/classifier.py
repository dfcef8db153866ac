"""What the evolved classifiers share: answering in the form that their labels came in."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.labels import plain_labels


class EvolvedClassifier(ClassifierMixin, EvolvedEstimator):
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row. It is one-hot if the labels in ``fit`` were, as a VQC's is."""
        labels = self._answer(self.model_.predict, X)
        columns = getattr(self, "one_hot_classes_", None)
        return labels if columns is None else (labels[:, None] == columns).astype(int)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on these rows, whose labels may be plain or one-hot."""
        predicted = self._answer(self.model_.predict, X)
        return accuracy_score(plain_labels(y), predicted, sample_weight=sample_weight)
