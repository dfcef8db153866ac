"""Qiskit Machine Learning's kernel tutorial, whose 40 training rows often include a copy."""

import numpy as np
import pytest
from qiskit_machine_learning.datasets import ad_hoc_data
from qiskit_machine_learning.utils import algorithm_globals

from qiskit_autoqml import AutoQSVC


@pytest.mark.parametrize("families", [None, ["layouts", "terms"]])
def test_its_few_rows_are_enough_to_find_a_map(families):
    algorithm_globals.random_seed = 109
    X, y, X_test, y_test = ad_hoc_data(20, 25, 2, gap=0.3)
    assert len(np.unique(X, axis=0)) < len(X)
    assert AutoQSVC(families=families, random_state=109).fit(X, y).score(X_test, y_test) > 0.85
