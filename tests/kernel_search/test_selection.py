import numpy as np
import pytest

from qiskit_autoqml import AutoQSVC
from qiskit_autoqml.kernel_search import selection
from qiskit_autoqml.kernel_search.selection import EVOLVED, PLAIN, STANDARD


def noise(seed, rows=80, columns=12):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng.permutation(rows) % 2


def test_the_guard_keeps_evolution_from_fitting_random_labels(monkeypatch):
    def choices():
        search = {"generations": 25, "families": ["layouts"]}
        fronts = [AutoQSVC(random_state=seed, **search).fit(*noise(seed)).pareto_front_ for seed in range(3)]
        return [front[front.chosen].iloc[0] for front in fronts]

    guarded = choices()
    assert all(choice.origin == "layout" for choice in guarded)
    assert np.mean([choice.search_score for choice in guarded]) < 0.6
    # Without the guard the same search does fit them, so the above is the guard's doing.
    monkeypatch.setattr(selection, "optimism", lambda costs, rows: np.ones(len(costs)))
    monkeypatch.setattr(selection, "_BURDEN", 0)
    assert np.mean([choice.search_score for choice in choices()]) > 0.64


def test_a_few_rows_that_hold_all_the_loss_are_less_evidence():
    assert selection.row_worth(np.r_[np.ones(25), np.zeros(75)]) == pytest.approx(1)
    assert selection.row_worth(np.r_[np.ones(4), np.zeros(96)]) == pytest.approx(0.4)


def test_a_large_c_must_pay_its_way():
    np.testing.assert_allclose(
        selection.fragility(np.array([1.0, 16.0, 1024.0])), [1, 1, 1.014**6], rtol=1e-3
    )


def test_a_challenger_must_beat_the_best_standard_circuit_by_one_and_a_half_paired_errors():
    terms = np.random.default_rng(0).random((4, 100)) + np.array([[0.2], [0.1], [0], [0]])
    burden = selection.burden_of_proof(
        terms.mean(axis=1), terms, np.array([STANDARD, STANDARD, PLAIN, EVOLVED])
    )
    np.testing.assert_allclose(burden, [0, 0, *(1.5 * (terms[2:] - terms[1]).std(axis=1, ddof=1) / 10)])


@pytest.mark.parametrize(
    ("behind", "spread", "chosen"),
    [(0.001, 0.1, 1), (0.001, 0.001, 2), (0.02, 1.0, 2)],
    ids=["within the noise", "surely behind", "too far behind for noise to excuse"],
)
def test_a_smaller_circuit_wins_only_a_tie(behind, spread, chosen):
    terms = np.array([[0.5], [0.2 + behind], [0.2]]) + np.outer([0, spread, 0], np.resize([-1, 1], 100))
    assert selection.smallest_tied(terms.mean(axis=1), terms, np.array([8, 9, 10])) == chosen


def test_tuning_takes_the_middle_of_a_flat_valley_and_the_bottom_of_a_steep_one():
    places = np.arange(7.0)[:, None]
    flat = [0.4, 0.2, 0.201, 0.201, 0.201, 0.201, 0.4]
    steep = [0.4, 0.1, 0.2, 0.2, 0.2, 0.2, 0.4]
    # The middle of two valleys is a hill.
    two = [0.2, 0.3, 0.4, 0.4, 0.4, 0.3, 0.201]
    out_of_time = [[np.inf] * 7, [0.3, 0.2] + [np.inf] * 5]
    losses = np.array([flat, steep, two, *out_of_time])
    assert selection.most_central(losses, places, 300).tolist() == [3, 1, 0, 0, 1]
    # With very many rows, a slight lead is real.
    assert selection.most_central(losses[:1], places, 100_000) == 1


def test_a_solved_task_does_not_buy_a_huge_circuit_for_a_trifle():
    terms = np.array([[0.25], [0.003], [0.002]]) + np.outer([0, 0.02, 0], np.resize([-1, 1], 100))
    assert selection.smallest_tied(terms.mean(axis=1), terms, np.array([1, 15, 300])) == 1
