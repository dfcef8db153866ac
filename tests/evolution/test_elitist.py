"""The (1 + lambda) strategy, on a problem that has nothing quantum about it."""

import json

import numpy as np

from qiskit_autoqml.evolution.elitist import ElitistSearch, Individual


def towards_ten(births):
    steps = [(birth.parent.genes[0] if birth.parent else 0) + 2 * birth.dice[0] - 1 for birth in births]
    return [Individual([x], round(x), abs(x - 10), 1 + abs(x - 10), x) for x in steps]


def search(seed=0, breed=towards_ten):
    return ElitistSearch(breed, np.random.SeedSequence(seed), children=4, lineages=2, archiving=True)


def test_parents_only_improve_and_the_search_notices_when_they_stop():
    strategy = search()
    losses = [strategy.step()["search_loss"] for _ in range(100)]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 1.02
    assert 10 < strategy.stalled_for < 90
    assert strategy.parents[0] != strategy.parents[1]


def test_the_archive_has_the_fittest_of_each_size():
    seen = []

    def recording(births):
        seen.extend(children := towards_ten(births))
        return children

    strategy = search(breed=recording)
    for _ in range(30):
        strategy.step()
    assert len(seen) == 2 * (1 + 4 * 30)
    assert strategy.archive == {one.size: one for one in sorted(seen, key=lambda one: -one.fitness)}


def test_a_restored_search_continues_exactly():
    first, second = search(), search(seed=1)
    for _ in range(5):
        first.step()
    second.restore(json.loads(json.dumps(first.state())))
    assert [first.step() for _ in range(20)] == [second.step() for _ in range(20)]
    assert first.state() == second.state()
