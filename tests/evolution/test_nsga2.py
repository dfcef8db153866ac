import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from qiskit_autoqml.evolution.nsga2 import Nsga2
from qiskit_autoqml.evolution.variation import cross_or_flip, two_point_crossover


class LeadingOnesTrailingZeros:
    def first_genomes(self, rng):
        return rng.random((20, 10)) < 0.5

    def vary(self, first, second, rng):
        return cross_or_flip(first, second, rng, crossover=0.3, flip=0.1)

    def values(self, genomes):
        return (
            -np.column_stack(
                [genomes.cumprod(axis=1).sum(axis=1), (~genomes[:, ::-1]).cumprod(axis=1).sum(axis=1)]
            )
            * 1.0
        )

    def summary(self, values, best):
        return {"search_score": -values[best, 0]}


def test_finds_a_known_front():
    search = Nsga2(LeadingOnesTrailingZeros(), size=20, children=10, seed=0)
    for _ in range(200):
        search.step()
    assert isinstance(search.algorithm, NSGA2)
    assert np.array_equal(search.algorithm.pop.get("X"), search.genomes)
    assert sorted(map(tuple, -search.values[search.front])) == [(k, 10 - k) for k in range(11)]


def test_ranks_and_crowding_match_pymoo():
    task = LeadingOnesTrailingZeros()
    task.values = lambda genomes: np.random.default_rng(0).random((len(genomes), 2))
    search = Nsga2(task, size=20, children=10, seed=1)
    search.step()
    for rank, front in enumerate(NonDominatedSorting().do(search.values)):
        assert (search.ranks[front] == rank).all()
        if len(front) > 2:
            np.testing.assert_allclose(
                search.crowding[front] / 2, calc_crowding_distance(search.values[front])
            )


def test_a_child_comes_from_crossover_or_mutation_not_both():
    zeros, rng = np.zeros((4000, 200), bool), np.random.default_rng(0)
    flipped = cross_or_flip(zeros, zeros, rng, crossover=0.7, flip=0.4).mean(axis=1)
    assert abs((flipped > 0).mean() - 0.3) < 0.03
    assert abs(flipped[flipped > 0].mean() - 0.4) < 0.01


def test_crossover_cuts_only_between_genes():
    zeros = np.zeros((50, 12), bool)
    genes = two_point_crossover(zeros, ~zeros, np.array([3, 6, 9, 12]), np.random.default_rng(0)).reshape(
        50, 4, 3
    )
    assert genes.any()
    assert np.array_equal(genes.all(axis=2), genes.any(axis=2))
