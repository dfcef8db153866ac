import numpy as np
import pytest
from pymoo.algorithms.moo.age import AGEMOEA
from pymoo.algorithms.moo.ctaea import CTAEA
from pymoo.algorithms.moo.gde3 import GDE3
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2, binary_tournament
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.omni import OmniOptimizer
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.evaluator import Evaluator
from pymoo.core.individual import Individual
from pymoo.core.population import Population
from pymoo.operators.crossover.pntx import TwoPointCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.selection.tournament import TournamentSelection
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from pymoo.optimize import minimize
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting
from pymoo.util.ref_dirs import get_reference_directions

from qiskit_autoqml.evolution.multi_objective import MultiObjectiveSearch, check_algorithm, for_bit_strings
from qiskit_autoqml.evolution.nsga2 import ArrayMating, ArrayNSGA2, ArrayRankAndCrowding
from qiskit_autoqml.evolution.pareto import ranked
from qiskit_autoqml.evolution.problem import BitStringProblem
from qiskit_autoqml.evolution.variation import cross_or_flip, two_point_crossover
from qiskit_autoqml.support.archive import read_archive, write_archive

BITS = 6
DIRECTIONS = get_reference_directions("das-dennis", 2, n_partitions=15)
ALGORITHMS = {
    "ours": lambda: ArrayNSGA2(20, 10),
    "NSGA2": lambda: for_bit_strings(NSGA2(pop_size=16)),
    "NSGA3": lambda: for_bit_strings(NSGA3(DIRECTIONS)),
    "SMSEMOA": lambda: for_bit_strings(SMSEMOA(pop_size=24)),
    "MOEAD": lambda: for_bit_strings(MOEAD(DIRECTIONS, n_neighbors=5)),
    "RVEA": lambda: for_bit_strings(RVEA(DIRECTIONS)),
    "CTAEA": lambda: for_bit_strings(CTAEA(DIRECTIONS)),
    "Omni": lambda: for_bit_strings(OmniOptimizer(pop_size=24)),
    "own operators": lambda: for_bit_strings(
        NSGA2(16, crossover=TwoPointCrossover(), mutation=BitflipMutation())
    ),
}


class LeadingOnesTrailingZeros(BitStringProblem):
    def first_genomes(self, rng):
        return rng.random((20, self.n_var)) < 0.5

    def vary(self, first, second, rng):
        return cross_or_flip(first, second, rng, crossover=0.3, flip=0.15)

    def values(self, genomes):
        ones, zeros = genomes.cumprod(axis=1), (~genomes[:, ::-1]).cumprod(axis=1)
        return -1.0 * np.column_stack([ones.sum(axis=1), zeros.sum(axis=1)])

    def summary(self, values, best):
        return {"search_score": -values[best, 0]}


def search_with(name, bits=BITS):
    return MultiObjectiveSearch(LeadingOnesTrailingZeros(bits), ALGORITHMS[name](), seed=0)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_finds_a_known_front(name):
    search = search_with(name)
    for _ in range(40):
        search.step()
    assert sorted(map(tuple, -search.values[search.front])) == [(k, BITS - k) for k in range(BITS + 1)]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_best_genome_is_never_lost(name):
    # A loss and a cost are on very different scales, as here.
    search, seen = search_with(name, 30), []
    plain = search.problem.values
    search.problem.values = lambda genomes: seen.append(plain(genomes) * (0.001, 1)) or seen[-1]
    for _ in range(10):
        search.step()
        assert search.values[search.front, 0].min() == np.concatenate(seen)[:, 0].min()


def test_the_search_is_what_pymoos_minimize_runs():
    search = search_with("ours", 30)
    for _ in range(15):
        search.step()
    result = minimize(LeadingOnesTrailingZeros(30), ArrayNSGA2(20, 10), ("n_gen", 15), seed=0)
    assert np.array_equal(result.pop.get("X"), search.genomes)
    assert result.algorithm.evaluator.n_eval == 20 + 14 * 10
    assert set(map(tuple, result.F)) == set(map(tuple, search.values[search.front]))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_restored_search_goes_on_as_an_unbroken_one(name, tmp_path):
    whole, resumed = search_with(name, 30), search_with(name, 30)
    for _ in range(4):
        whole.step()
    write_archive(tmp_path / "state", "checkpoint", 1, whole.state())
    resumed.restore(read_archive(tmp_path / "state", "checkpoint", 1)[0])
    assert [resumed.step() for _ in range(5)] == [whole.step() for _ in range(5)]
    assert np.array_equal(resumed.genomes, whole.genomes)


@pytest.mark.parametrize("wrong", [GA(), NSGA2, "nsga2"])
def test_only_multi_objective_algorithms_are_taken(wrong):
    check_algorithm(AGEMOEA())
    with pytest.raises(ValueError, match="multi-objective"):
        check_algorithm(wrong)


def test_differential_evolution_is_refused():
    with pytest.raises(ValueError, match="GDE3, which varies real numbers"):
        check_algorithm(GDE3())


def random_population(objectives, seed):
    problem = BitStringProblem(3, objectives)
    problem.values = lambda genomes: np.random.default_rng(seed).random((len(genomes), objectives))
    return problem, Evaluator().eval(problem, Population.new(X=np.zeros((60, 3), bool)))


@pytest.mark.parametrize("objectives", [2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_survival_is_pymoos(objectives, seed):
    def survivors(survival):
        kept = survival.do(*random_population(objectives, seed), n_survive=40)
        return sorted(zip(kept.get("rank"), kept.get("crowding"), strict=True)), kept

    (ours, our_points), (theirs, their_points) = (
        survivors(ArrayRankAndCrowding()),
        survivors(RankAndCrowding()),
    )
    np.testing.assert_allclose(np.array(ours) / [1, objectives], theirs)
    inner = [
        {tuple(one.F) for one in points if np.isfinite(one.get("crowding"))}
        for points in (our_points, their_points)
    ]
    assert inner[0] == inner[1]


@pytest.mark.parametrize("objectives", [2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_ranks_are_pymoos_among_ties_and_repeats(objectives, seed):
    points = np.random.default_rng(seed).integers(5, size=(60, objectives)).astype(float)
    _, ranks, crowding = ranked(points)
    assert np.array_equal(ranks, NonDominatedSorting().do(points, return_rank=True)[1])
    assert set(np.flatnonzero(crowding >= 0)) == set(np.unique(points, axis=0, return_index=True)[1])


def test_children_are_new_and_are_individuals_as_pymoo_makes_them():
    search = search_with("ours")
    search.step()
    children = search.algorithm.ask()
    assert len(np.unique(np.r_[search.genomes, children.get("X")], axis=0)) == len(search.genomes) + 10
    for child in children:
        stock = Individual(X=child.X, n_gen=2, n_iter=2)
        np.testing.assert_equal(vars(child), vars(stock))
    assert children[0].data is not children[1].data
    assert children[0].evaluated is not children[1].evaluated


def test_tournaments_favour_each_rank_as_pymoos_do():
    problem, population = random_population(2, 0)
    population, rng = ArrayRankAndCrowding().do(problem, population), np.random.default_rng(0)
    stock = NSGA2()
    stock.tournament_type, stock.random_state = "comp_by_rank_and_crowding", rng
    selection = TournamentSelection(binary_tournament)
    theirs = selection.do(problem, population, 3000, 2, to_pop=False, algorithm=stock, random_state=rng)
    ranks = population.get("rank")
    ours, theirs = (
        np.bincount(ranks[chosen.ravel()], minlength=ranks.max() + 1) / 6000
        for chosen in (ArrayMating().parents(population, 3000, rng), theirs)
    )
    np.testing.assert_allclose(ours, theirs, atol=0.025)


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
