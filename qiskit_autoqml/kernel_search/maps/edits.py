"""Random edits to a map, by gates, terms, layers or features at a time."""

import numpy as np

from qiskit_autoqml.circuits.circuit import KIND
from qiskit_autoqml.kernel_search.maps.genome import (
    BANDWIDTH,
    BASE,
    DROPPED,
    GAMMA,
    LOG_C,
    STEPS_PER_OCTAVE,
    TURN,
    WEIGHT,
    Base,
    MapGenome,
)

_MOVES = {"bandwidth": 10, "C": 10, "drop": 36, "restore": 8, "weigh": 24, "turn": 12}
# Which gates a move applies to, starting from a random one.
_SCOPES = {"gate": 12, "term": 30, "feature": 28, "kind": 10, "before": 5, "after": 10, "run": 5}


def _draws(shares: dict[str, int], count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(list(shares), count, p=np.array(list(shares.values())) / sum(shares.values()))


def mutate(genome: MapGenome, bits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each genome after one move or, less and less often, more."""
    headers, all_genes = genome.unpack(bits)
    owners = np.repeat(np.arange(len(bits)), rng.geometric(0.7, len(bits)))
    moves, scopes = _draws(_MOVES, len(owners), rng), _draws(_SCOPES, len(owners), rng)
    for owner, move, scope, step in zip(
        owners, moves, scopes, rng.choice([-2, -1, 1, 2], len(owners)), strict=True
    ):
        base = genome.bases[headers[owner, BASE]]
        genes = all_genes[owner, : len(base.circuit)]
        candidates = np.flatnonzero(genes[:, DROPPED] == (move == "restore"))
        if move == "bandwidth" and genome.tunes_gamma and rng.random() < 0.5:
            headers[owner, GAMMA] += step
        elif move == "bandwidth":
            headers[owner, BANDWIDTH] += 2 * step
        elif move == "restore" and base.spare and rng.random() < 0.5:
            # A second layer turns the qubits further, so its angles may need to be smaller.
            genes[base.is_spare, DROPPED] = 0
            headers[owner, BANDWIDTH] -= rng.integers(STEPS_PER_OCTAVE + 1)
        elif move == "C" or not len(candidates):
            headers[owner, LOG_C] += step
        else:
            which = _scope(base, rng.choice(candidates), scope, rng)
            if move == "weigh":
                genes[which, WEIGHT] += step * rng.choice([1, 4])
            elif move == "turn":
                genes[which, TURN] = (genes[which, TURN] + abs(step)) % 3
            else:
                genes[which, DROPPED] = move == "drop"
    return genome.pack(headers, all_genes)


def _scope(base: Base, gate: int, scope: str, rng: np.random.Generator) -> np.ndarray:
    places, kinds = np.arange(len(base.circuit)), base.circuit.gates[:, KIND]
    if scope == "feature" and base.reads.size:
        read = np.flatnonzero(base.reads[gate])
        feature = rng.choice(read) if len(read) else rng.integers(base.reads.shape[1])
        return base.without_features(np.arange(base.reads.shape[1]) != feature)
    masks = {
        "term": base.terms == base.terms[gate],
        "kind": kinds == kinds[gate],
        "before": places <= gate,
        "after": places >= gate,
        "run": (places >= gate) & (places <= gate + rng.integers(1 + len(places) // 4)),
    }
    return masks.get(scope, places == gate)
